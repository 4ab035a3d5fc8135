/* What the Secure image and its Non-secure guest share. A test writes a scenario to `choice` before the start. */
#pragma once
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SEPARATE __attribute__((noipa))

enum scenario {
    NESTED_CALLS,
    INTERRUPT_OF_SECURE_CODE,
    READS_SECURE_RAM,
    NULL_POINTER,
    SKIPS_THE_GATEWAY,
    GATEWAY_NOT_CALLABLE,
    NULL_CALL,
    PLAIN_CALL_OF_GUEST,
    GUEST_DIVIDES_BY_ZERO,
    GUEST_STACK_LIMIT,
    SECURE_STACK_LIMIT,
    GUEST_STACK_IN_SECURE_RAM,
    FPU_WITHHELD,
};

/* Added to a scenario. */
enum option { OWN_HANDLERS = 0x100, GUEST_ON_PROCESS_STACK = 0x200, SECURE_ON_PROCESS_STACK = 0x400, USE_FPU = 0x800 };

enum request { GET_CHOICE, GET_PRIVATE_FUNCTION, WORK };

typedef void (*function_t)(void);

static volatile uint32_t sink;

/* Goes on with the same stack as the process stack, and gives handlers a new one below it. */
static inline __attribute__((always_inline)) void use_process_stack(void)
{
    __asm volatile("mov r0, sp\n msr psp, r0\n mrs r1, control\n orr r1, #2\n msr control, r1\n isb\n"
                   "sub r0, #0x2000\n msr msp, r0" ::: "r0", "r1", "memory");
}

/* Leaves the stack in use 512 more bytes. */
static inline void limit_stack(int is_process)
{
    uint32_t limit = (uint32_t)__builtin_frame_address(0) - 512;
    if (is_process) {
        __asm volatile("msr psplim, %0" ::"r"(limit));
    } else {
        __asm volatile("msr msplim, %0" ::"r"(limit));
    }
}
