/* The vector table and C start-up. Interrupt n calls IRQn_Handler, since the names differ between chips. */
#include <stdint.h>

typedef void (*handler_t)(void);

extern uint32_t _estack, _sidata, _sdata, _edata, _sbss, _ebss;
extern handler_t __init_array_start[], __init_array_end[];
int main(void);

void Default_Handler(void)
{
    for (;;) {
    }
}

void Reset_Handler(void)
{
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: allow the FPU */
    __asm volatile("dsb\n isb");
#endif
    /* Volatile, or the compiler calls the C library for these loops. */
    const uint32_t *initial = &_sidata;
    for (volatile uint32_t *word = &_sdata; word < &_edata; word++) {
        *word = *initial++;
    }
    for (volatile uint32_t *word = &_sbss; word < &_ebss; word++) {
        *word = 0;
    }
    for (handler_t *constructor = __init_array_start; constructor < __init_array_end; constructor++) {
        (*constructor)();
    }
    main();
    for (;;) {
    }
}

#define TEN(X, tens) X(IRQ##tens##0) X(IRQ##tens##1) X(IRQ##tens##2) X(IRQ##tens##3) X(IRQ##tens##4) \
                     X(IRQ##tens##5) X(IRQ##tens##6) X(IRQ##tens##7) X(IRQ##tens##8) X(IRQ##tens##9)
#define INTERRUPTS(X) TEN(X, ) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5) TEN(X, 6) TEN(X, 7) TEN(X, 8)
#define WEAK(name) void name##_Handler(void) __attribute__((weak, alias("Default_Handler")));
#define VECTOR(name) name##_Handler,

WEAK(NMI) WEAK(HardFault) WEAK(MemManage) WEAK(BusFault) WEAK(UsageFault)
WEAK(SVC) WEAK(DebugMon) WEAK(PendSV) WEAK(SysTick)
INTERRUPTS(WEAK)

__attribute__((section(".isr_vector"), used)) static const handler_t vectors[] = {
    (handler_t)&_estack, Reset_Handler, NMI_Handler, HardFault_Handler,
    MemManage_Handler, BusFault_Handler, UsageFault_Handler, 0,
    0, 0, 0, SVC_Handler,
    DebugMon_Handler, 0, PendSV_Handler, SysTick_Handler,
    INTERRUPTS(VECTOR)
};
