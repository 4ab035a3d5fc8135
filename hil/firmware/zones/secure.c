/* The Secure half of a TrustZone pair: it divides the memory, starts the guest, and serves it. */
#include <arm_cmse.h>

#include "zones.h"

#define GUEST_FLASH 0x08040000u
#define GATEWAYS 0x0C03E000u
#define GUEST_RAM 0x20018000u

typedef void __attribute__((cmse_nonsecure_call)) (*guest_function_t)(void);

__attribute__((section(".noinit"))) volatile uint32_t choice;
__attribute__((aligned(512))) static function_t vectors[16];

static void secure_fault(void)
{
    for (;;) {
    }
}

SEPARATE static void private_function(void)
{
    sink++;
}

SEPARATE static void descend(uint32_t depth)
{
    if (depth > 0) {
        descend(depth - 1); /* guilty: SECURE_STACK_LIMIT */
    }
    sink++;
}

SEPARATE static void secure_work(function_t callback)
{
    switch (choice & 0xFF) {
    case NESTED_CALLS:
        ((guest_function_t)cmse_nsfptr_create(callback))();
        break;
    case INTERRUPT_OF_SECURE_CODE:
        REGISTER(0xE002ED04) = 1u << 28; /* The guest's PendSV. */
        __asm volatile("dsb\n isb");
        break;
    case PLAIN_CALL_OF_GUEST:
        callback(); /* guilty: PLAIN_CALL_OF_GUEST */
        break;
    case SECURE_STACK_LIMIT:
        limit_stack(choice & SECURE_ON_PROCESS_STACK);
        descend(1000);
        break;
    }
    sink++;
}

__attribute__((cmse_nonsecure_entry)) uint32_t secure_service(enum request request, function_t callback)
{
    if (request == WORK && callback) {
        secure_work(callback);
    } else if (request == WORK) {
        private_function();
    }
    return request == GET_CHOICE ? choice : (uint32_t)private_function;
}

static void attribute(uint32_t region, uint32_t first, uint32_t bytes, uint32_t is_callable)
{
    REGISTER(0xE000EDD8) = region;
    REGISTER(0xE000EDDC) = first;
    REGISTER(0xE000EDE0) = (first + bytes - 32) | is_callable << 1 | 1;
}

/* Enters the guest as its reset would. */
SEPARATE static void start_guest(void)
{
    REGISTER(0xE002ED08) = GUEST_FLASH;
    __asm volatile("msr msp_ns, %0" ::"r"(REGISTER(GUEST_FLASH)));
    ((guest_function_t)cmse_nsfptr_create((function_t)REGISTER(GUEST_FLASH + 4)))();
}

int main(void)
{
    for (uint32_t index = 0; index < 16; index++) {
        vectors[index] = index == 7 ? secure_fault : (function_t)REGISTER(0x0C000000 + 4 * index);
    }
    REGISTER(0xE000ED08) = (uint32_t)vectors;
    attribute(0, GUEST_FLASH, 0x40000, 0);
    attribute(1, GUEST_RAM, 0x18000, 0);
    if ((choice & 0xFF) != GATEWAY_NOT_CALLABLE) {
        attribute(2, GATEWAYS, 32, 1);
    }
    REGISTER(0xE000EDD0) = 1;
    REGISTER(0xE000ED8C) = (choice & 0xFF) == FPU_WITHHELD ? 0 : 3u << 10;
    if (choice & OWN_HANDLERS) {
        REGISTER(0xE000ED24) = 15u << 16;
        REGISTER(0xE002ED24) = 5u << 16;
    }
    if (choice & USE_FPU) {
        REGISTER(0xE000EF34) |= 1u << 26; /* FPCCR.TS: s16 to s31 are stacked too. */
    }
    if (choice & SECURE_ON_PROCESS_STACK) {
        use_process_stack();
    }
    start_guest();
    for (;;) {
    }
}
