/* Runs the bug that a debugger chose by writing `choice` while the core was held at reset. */
#include "gallery.h"

enum { CHOSEN = 0x600DC0DE, GALLERY_IRQ = 6 };
enum context { IN_MAIN, IN_INTERRUPT, IN_TASK };
enum option { USE_FPU = 1, OWN_FAULT_HANDLERS = 2, HANDLER_FAULTS = 4 };

__attribute__((section(".noinit"))) volatile struct {
    uint32_t chosen;
    void (*bug)(void);
    uint32_t context;
    uint32_t options;
} choice;

volatile uint32_t sink;

OPAQUE void barrier(void)
{
    __asm volatile("dsb\n isb" ::: "memory");
}

OPAQUE void sleep_for_ever(void)
{
    for (;;) {
        __asm volatile("wfi");
    }
}

void protect(const volatile void *address, enum protection protection)
{
    REGISTER(0xE000ED98) = 0;
    REGISTER(0xE000ED9C) = (uint32_t)address;
    REGISTER(0xE000EDA0) = protection | 7 << 1 | 1;
    REGISTER(0xE000ED94) = 5; /* on, with the default map behind it */
    barrier();
}

void raise_interrupt(unsigned irq)
{
    NVIC_ISER(irq) = 1u << irq % 32;
    NVIC_ISPR(irq) = 1u << irq % 32;
    barrier();
}

OPAQUE static void log_fault(void)
{
    if (choice.options & HANDLER_FAULTS) {
        sink = REGISTER(0x70000000);
    }
    sleep_for_ever();
}

void HardFault_Handler(void)
{
    log_fault();
}

void MemManage_Handler(void) __attribute__((alias("HardFault_Handler")));
void BusFault_Handler(void) __attribute__((alias("HardFault_Handler")));
void UsageFault_Handler(void) __attribute__((alias("HardFault_Handler")));

OPAQUE static void run_chosen(void)
{
#ifdef __ARM_FP
    if (choice.options & USE_FPU) {
        sink = (uint32_t)((float)sink * 1.5f);
    }
#endif
    choice.bug();
    sleep_for_ever();
}

void IRQ6_Handler(void)
{
    run_chosen();
}

__attribute__((weak)) void run_in_task(void (*bug)(void))
{
    static uint64_t thread_stack[128];
    __asm volatile("msr psp, %0\n msr control, %1\n isb\n mov lr, %2\n bx %3"
                   :
                   : "r"(&thread_stack[128]), "r"(2), "r"(0xFFFFFFFF), "r"(bug)
                   : "lr");
}

int main(void)
{
    if (choice.chosen != CHOSEN) {
        choice.bug = healthy;
        choice.context = IN_MAIN;
        choice.options = 0;
    }
    choice.chosen = 0;
    if (choice.options & OWN_FAULT_HANDLERS) {
        SHCSR |= 7 << 16;
    }
    if (choice.context == IN_INTERRUPT) {
        NVIC_IPR(GALLERY_IRQ) = 0xC0u << GALLERY_IRQ % 4 * 8;
        raise_interrupt(GALLERY_IRQ);
    } else if (choice.context == IN_TASK) {
        run_in_task(run_chosen);
    }
    run_chosen();
}
