/* The Secure image under main.c, when that is built for TrustZone: it starts it, and offers its tasks two calls. */
#include <arm_cmse.h>
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define GUEST_FLASH 0x08040000u

typedef void __attribute__((cmse_nonsecure_call)) (*guest_function_t)(void);

static volatile uint32_t calls;

__attribute__((cmse_nonsecure_entry)) void allow_interrupts(void)
{
    __asm volatile("msr primask_ns, %0\n isb" ::"r"(0));
    calls++;
}

__attribute__((cmse_nonsecure_entry)) void call_back(void (*callback)(void))
{
    ((guest_function_t)cmse_nsfptr_create(callback))();
    calls++;
}

int main(void)
{
    /* The SAU's base and limit for the guest's flash, its RAM, and the gateways. */
    static const uint32_t regions[3][2] = {{GUEST_FLASH, 0x0807FFE1}, {0x20018000, 0x2002FFE1}, {0x0C03E000, 0x0C03E0E3}};
    for (uint32_t index = 0; index < 3; index++) {
        REGISTER(0xE000EDD8) = index;
        REGISTER(0xE000EDDC) = regions[index][0];
        REGISTER(0xE000EDE0) = regions[index][1];
    }
    REGISTER(0xE000EDD0) = 1;
    REGISTER(0xE000ED8C) = 3u << 10; /* NSACR: the guest may use the FPU */
    REGISTER(0xE002ED08) = GUEST_FLASH;
    __asm volatile("msr msp_ns, %0" ::"r"(REGISTER(GUEST_FLASH)));
    ((guest_function_t)cmse_nsfptr_create((void (*)(void))REGISTER(GUEST_FLASH + 4)))();
}
