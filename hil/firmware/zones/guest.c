/* The Non-secure half of a TrustZone pair. */
#include "zones.h"

#define SECURE_RAM 0x30000000u

/* The one gateway. */
#define secure_service ((uint32_t (*)(enum request, function_t))0x0C03E001)

static uint32_t choice;
static volatile uint32_t zero;
static volatile float real = 1.5f;

SEPARATE static void call_back(void)
{
    secure_service(WORK, 0);
    sink++;
}

void PendSV_Handler(void)
{
    call_back();
    sink++;
}

SEPARATE static void peek(volatile uint32_t *pointer)
{
    sink = *pointer; /* guilty: READS_SECURE_RAM, guilty: NULL_POINTER */
}

SEPARATE static void call(function_t function)
{
    function(); /* guilty: SKIPS_THE_GATEWAY, guilty: NULL_CALL */
    sink++;
}

SEPARATE static void recurse(uint32_t depth)
{
    if (depth > 0) {
        recurse(depth - 1); /* guilty: GUEST_STACK_LIMIT, guilty: GUEST_STACK_IN_SECURE_RAM */
    }
    sink++;
}

SEPARATE static void scale(void)
{
    real *= 3; /* guilty: FPU_WITHHELD */
}

SEPARATE static void guest_work(void)
{
    switch (choice & 0xFF) {
    case READS_SECURE_RAM:
        peek((uint32_t *)SECURE_RAM);
        break;
    case NULL_POINTER:
        peek(0);
        break;
    case SKIPS_THE_GATEWAY:
        call((function_t)secure_service(GET_PRIVATE_FUNCTION, 0));
        break;
    case NULL_CALL:
        call(0);
        break;
    case GUEST_DIVIDES_BY_ZERO:
        REGISTER(0xE000ED14) |= 1u << 4;
        sink = sink / zero; /* guilty: GUEST_DIVIDES_BY_ZERO */
        break;
    case GUEST_STACK_LIMIT:
        limit_stack(choice & GUEST_ON_PROCESS_STACK);
        recurse(1000);
        break;
    case GUEST_STACK_IN_SECURE_RAM:
        recurse(1000000);
        break;
    case FPU_WITHHELD:
        scale();
        break;
    default:
        secure_service(WORK, call_back);
    }
    sink++;
}

int main(void)
{
    choice = secure_service(GET_CHOICE, 0); /* guilty: GATEWAY_NOT_CALLABLE */
    if (choice & GUEST_ON_PROCESS_STACK) {
        use_process_stack();
    }
    if (choice & USE_FPU) {
        scale();
    }
    guest_work();
    for (;;) {
    }
}
