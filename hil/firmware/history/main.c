/* Bugs that show long after their cause, for an STM32F401. A test writes a bug's name over `scenario`. */
#include <assert.h>
#include <string.h>

#include "history.h"
#include "rtt.h"
#include "tick.h"

#define IWDG_KR REG(0x40003000)
#define WWDG_CR REG(0x40002C00)
#define TIM2_SR REG(0x40000010)
#define DMA2_STREAM1(offset) REG(0x40026428 + (offset))

const char scenario[32] = "no scenario has been chosen yet";

struct {
    char name[8];
    uint32_t limit;
} settings;
volatile uint32_t total, mode, sink, from_timer;
static volatile uint32_t never_set __attribute__((section(".noinit")));
static volatile bool sensor_is_ready = true;

OPAQUE static bool is(const char *name)
{
    const char *volatile chosen = scenario;
    return !strcmp(chosen, name);
}

OPAQUE void __assert_func(const char *file, int line, const char *function, const char *condition)
{
    (void)file, (void)line, (void)function, (void)condition;
    for (;;) {
    }
}

static void start_timer(uint32_t cycles)
{
    REG(0x40023840) |= 1;
    REG(0x4000002C) = cycles - 1;
    REG(0x4000000C) = 1;
    REG(0xE000E100) = 1u << 28;
    REG(0x40000000) = 1;
}

void IRQ28_Handler(void)
{
    TIM2_SR = 0;
    from_timer++;
    total += 100; /* timer adds */
}

OPAQUE static void set_name(const char *name, uint32_t length)
{
    memcpy(settings.name, name, length); /* overrun */
}

/* Four writers in turn, and then a long time with none. */
static void write_the_limit(void)
{
    static const uint32_t by_dma = 77;
    settings.limit = 10; /* first limit */
    delay_ms(5);
    REG(0x40023830) |= 1u << 22;
    DMA2_STREAM1(4) = 1;
    DMA2_STREAM1(8) = (uint32_t)&by_dma;
    DMA2_STREAM1(12) = (uint32_t)&settings.limit;
    DMA2_STREAM1(0) = 0x5081;
    delay_ms(5);
    set_name("greenhouse", 9);
    start_timer(160000);
    for (;;) {
        mode = ticks < 2000 ? 1 : 2; /* mode */
        delay_ms(1);
    }
}

__attribute__((optimize("O0"))) static uint32_t factorial(uint32_t n)
{
    uint32_t product = 1; /* factorial starts */
    if (n > 1) {
        product = n * factorial(n - 1); /* recurses */
    }
    sink = product; /* factorial ends */
    return product;
}

OPAQUE static void walk(void)
{
    mode = 1; /* step one */
    total = factorial(4); /* step two */
    while (ticks < 300) sink++; /* step three */
    mode = 2; /* step four */
    REG(0xF0000000) = REG(0xF0000004); /* faults */
}

OPAQUE static void refresh(void)
{
    IWDG_KR = 0xAAAA; /* refresh */
}

OPAQUE static void read_sensor(void)
{
    while (!sensor_is_ready) sink++; /* starves */
}

static void starve_the_watchdog(void)
{
    IWDG_KR = 0x5555;
    REG(0x40003008) = 399; /* 50 ms */
    IWDG_KR = 0xCCCC;
    for (;;) {
        refresh();
        sensor_is_ready = ticks < 100;
        read_sensor();
        delay_ms(10);
    }
}

/* Two tasks that PendSV swaps at each yield. */
static uint32_t stacks[2][128] __attribute__((aligned(8)));
uint32_t *other_stack;

__attribute__((naked)) void PendSV_Handler(void)
{
    __asm volatile("mrs r0, psp\n stmdb r0!, {r4-r11}\n ldr r1, =other_stack\n ldr r2, [r1]\n str r0, [r1]\n"
                   "ldmia r2!, {r4-r11}\n msr psp, r2\n bx lr");
}

OPAQUE static void work_and_yield(uint32_t duration)
{
    for (uint32_t start = ticks; ticks - start < duration;) {
    }
    REG(0xE000ED04) = 1u << 28;
    __asm volatile("isb");
}

OPAQUE static void mask_for(uint32_t cycles)
{
    volatile uint32_t deep[50];
    deep[0] = 0;
    __asm volatile("cpsid i");
    while (REG(0xE000E018) > 100) {
    }
    while (REG(0xE000E018) <= 100 || REG(0xE000E018) > CORE_HZ / 1000 - cycles) {
    }
    __asm volatile("cpsie i");
    sink = deep[0];
}

static void light_task(void)
{
    for (;;) {
        work_and_yield(1);
    }
}

static void heavy_task(void)
{
    for (;;) {
        mask_for(CORE_HZ / 4000);
        work_and_yield(2);
    }
}

static void start_tasks(void)
{
    other_stack = &stacks[1][128 - 16];
    other_stack[14] = (uint32_t)light_task;
    other_stack[15] = 1u << 24;
    __asm volatile("msr psp, %0\n msr control, %1\n isb\n bx %2" ::"r"(&stacks[0][128]), "r"(2), "r"(heavy_task));
}

/* The timer strikes once, a little after the additions are over unless the core is slow. */
static void race(bool is_guarded)
{
    start_timer(1000);
    while (REG(0x40000024) < 960) {
    }
    REG(0x40000034) = 0;
    if (is_guarded) {
        __asm volatile("cpsid i");
    }
    total++; /* races */
    __asm volatile("cpsie i");
    while (!from_timer) {
    }
    REG(0x40000000) = 0;
    assert(total == 1 + 100 * from_timer); /* lost */
}

int main(void)
{
    rtt_init();
    tick_start();
    if (is("writers")) {
        write_the_limit();
    } else if (is("walk")) {
        walk(); /* walks */
    } else if (is("starved")) {
        starve_the_watchdog();
    } else if (is("too early")) {
        REG(0x40023840) |= 1u << 11;
        REG(0x40002C04) = 0x50;
        WWDG_CR = 0xFF; /* starts the window */
        delay_ms(2);
        WWDG_CR = 0xFF; /* too early */
    } else if (is("tasks")) {
        start_tasks();
    } else if (is("race") || is("guarded")) {
        race(is("guarded"));
    } else if (is("noise")) {
        assert(never_set % 8 != 0);
    } else if (is("torn") || is("committed")) {
        count_in_flash(is("committed"));
    }
    rtt_print("done\n");
    for (;;) {
        delay_ms(1000);
    }
}
