/* Stacks that grow into other memory, with no fault to say so. */
#include "mistakes.h"

extern char end;

/* A call could be what crosses the limit. */
#define KEEP(memory) __asm volatile("" : : "r"(memory) : "memory")

/* Enough to pass the end of any stack here, and little enough to stay in RAM. */
static uint32_t too_many_bytes(void)
{
    uint32_t sp = (uint32_t)__builtin_frame_address(0);
    return sp > (uint32_t)&end ? (sp - (uint32_t)&end + 64) | 1 : 1200;
}

BUG length_from_packet(void)
{
    uint8_t payload[WRONG_OR_RIGHT(too_many_bytes(), 64)]; /* guilty: length_from_packet. */
    use(payload);
}

/* One line, since the optimiser mixes the prologue with the first statement. */
OPAQUE static void descend(uint32_t depth) { uint32_t path[20]; KEEP(path); /* guilty: recursion_too_deep. */
    if (depth > 0) {
        descend(depth - 1);
    }
    KEEP(path);
}

BUG recursion_too_deep(void)
{
    descend(WRONG_OR_RIGHT(too_many_bytes() / 80, 3));
}
