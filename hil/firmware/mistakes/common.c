#include "mistakes.h"

__attribute__((section(".noinit"))) volatile uint32_t is_twin;

struct choice {
    uint32_t chosen, bug, context, options;
};
extern volatile struct choice choice;

/* A test that cannot use a debugger writes the bug's address, its context and `is_twin` after the first word. */
static volatile uint32_t preset[4] = {0xB0665E7};

__attribute__((constructor)) static void choose_preset(void)
{
    if (preset[1]) {
        choice = (struct choice){0x600DC0DE, preset[1], preset[2], 0};
        is_twin = preset[3];
    }
}

OPAQUE uint32_t opaque(uint32_t value)
{
    return value;
}

OPAQUE void use(const volatile void *memory)
{
    __asm volatile("" : : "r"(memory) : "memory");
}

OPAQUE void act(void)
{
    sink++;
}

void healthy(void)
{
}
