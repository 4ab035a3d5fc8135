/* Both cores of an H745 or a WL55. They add to one total under a semaphore, and each crashes when told to.
 * The first core starts the second as ST's projects do. Built with -DSECOND for the second. */
#include "rtt.h"
#include "tick.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SCR REGISTER(0xE000ED10)
#define NVIC_ISER(irq) REGISTER(0xE000E100 + (irq) / 32 * 4)
#define LOCK (1u << 31)
#define ROUNDS 2000

#ifdef STM32H7
#define RCC_CR REGISTER(0x58024400)
#define D2CKRDY (1u << 15)
#define ENABLE_CLOCKS() (REGISTER(0x580244E0) |= 1u << 25)
#define HSEM 0x58026400
#define SHARED 0x38000000
static const uint32_t core_ids[] = {3, 1};
#else
#define ENABLE_CLOCKS() (REGISTER(0x58000050) |= 1u << 19 | 1u << 20, REGISTER(0x58000150) |= 1u << 19 | 1u << 20)
#define PWR_CR4 REGISTER(0x5800040C)
#define C2BOOT (1u << 15)
#define HSEM 0x58001400
#define IPCC 0x58000C00
#define SHARED 0x2000FF00
static const uint32_t core_ids[] = {4, 8};
#endif

#ifdef SECOND
#define CORE 1
#define NAME "second"
#else
#define CORE 0
#define NAME "first"
#endif

struct totals {
    uint32_t total, finished[2];
};
#define shared (*(volatile struct totals *)SHARED)

volatile uint32_t beats;
volatile uint32_t must_crash;
volatile uint32_t messages;

static void take(unsigned semaphore)
{
    while (REGISTER(HSEM + 0x80 + 4 * semaphore) != (LOCK | core_ids[CORE] << 8)) {
    }
}

static void give(unsigned semaphore)
{
    REGISTER(HSEM + 4 * semaphore) = core_ids[CORE] << 8;
}

#if defined(STM32WL) && defined(SECOND)
/* IPCC's interrupt. */
void IRQ18_Handler(void)
{
    REGISTER(IPCC + 0x18) = 1;
    messages++;
}
#endif

static void meet(void)
{
#if defined(STM32H7) && defined(SECOND)
    REGISTER(HSEM + 0x110) = 1;
    SCR |= 4;
    __asm volatile("sev\n wfe\n wfe");
    SCR &= ~4u;
    REGISTER(HSEM + 0x114) = 1;
    REGISTER(HSEM + 0x110) = 0;
#elif defined(STM32H7)
    while (RCC_CR & D2CKRDY) {
    }
    shared = (struct totals){0};
    ENABLE_CLOCKS();
    take(0);
    give(0);
    while (!(RCC_CR & D2CKRDY)) {
    }
#elif defined(SECOND)
    REGISTER(IPCC + 0x14) = ~1u;
    REGISTER(IPCC + 0x10) = 1;
    NVIC_ISER(18) = 1u << 18;
    while (!messages) {
    }
#else
    shared = (struct totals){0};
    ENABLE_CLOCKS();
    PWR_CR4 |= C2BOOT;
    REGISTER(IPCC + 0x08) = 1u << 16;
    while (REGISTER(IPCC + 0x0C)) {
    }
#endif
}

__attribute__((noinline)) void beat(void)
{
    beats++;
    if (must_crash) {
        __builtin_trap(); /* crash */
    }
}

int main(void)
{
    rtt_init();
#ifdef SECOND
    ENABLE_CLOCKS();
#endif
    meet();
    rtt_print(NAME " ready\n");
    for (unsigned round = 0; round < ROUNDS; round++) {
        take(1);
        shared.total++;
        give(1);
    }
    shared.finished[CORE] = 1;
    while (!shared.finished[!CORE]) {
    }
    rtt_print(NAME " sees ");
    rtt_print_number(shared.total);
    rtt_print("\n");
    tick_start();
    for (;;) {
        delay_ms(1);
        beat();
    }
}
