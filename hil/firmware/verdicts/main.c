/* Firmware that is healthy or broken in one way, for an STM32F103. A test writes the way's name over `scenario`. */
#include <stdbool.h>
#include <string.h>

#include "rtt.h"
#include "scenarios.h"
#include "tick.h"

#define RCC_CR REG(0x40021000)
#define RCC_CFGR REG(0x40021004)
#define RCC_APB2ENR REG(0x40021018)
#define RCC_APB1ENR REG(0x4002101C)
#define I2C1_CR1 REG(0x40005400)
#define I2C1_SR1 REG(0x40005414)
#define SMBALERT 0x8000
#define SCR REG(0xE000ED10)

const char scenario[32] = "no scenario has been chosen yet";
volatile uint32_t sink;
static void (*volatile in_timer)(void);
static void (*volatile in_pend_sv)(void);

OPAQUE static bool is(const char *name)
{
    const char *volatile chosen = scenario;
    return !strcmp(chosen, name);
}

OPAQUE void Error_Handler(void)
{
    for (;;) {
    }
}

static void reset(void)
{
    REG(0xE000ED0C) = 0x05FA0004;
    for (;;) {
    }
}

static void start_watchdog(uint32_t reload)
{
    REG(0x40003000) = 0x5555;
    REG(0x40003008) = reload; /* in tenths of a millisecond */
    REG(0x40003000) = 0xCCCC;
    REG(0x40003000) = 0xAAAA;
}

/* TIM2 interrupts every millisecond, at SysTick's priority. */
static void start_timer(void (*handler)(void))
{
    in_timer = handler;
    RCC_APB1ENR |= 1;
    REG(0x4000002C) = CORE_HZ / 1000 - 1;
    REG(0x4000000C) = 1;
    REG(0x40000000) = 1;
    REG(0xE000E100) = 1u << 28;
}

void IRQ28_Handler(void)
{
    in_timer();
    sink = 0;
}

void PendSV_Handler(void)
{
    in_pend_sv();
    sink = 0;
}

/* At SysTick's priority too. */
static void raise_pend_sv(void (*handler)(void))
{
    in_pend_sv = handler;
    REG(0xE000ED04) = 1u << 28;
}

static void sleep_for_ever(void)
{
    for (;;) {
        __asm volatile("wfi");
    }
}

static void acknowledge(void)
{
    REG(0x40000010) = 0;
}

static void wait_for_a_tick(void)
{
    acknowledge();
    delay_ms(2);
}

static void spin_until_a_tick(void)
{
    for (uint32_t start = ticks; ticks == start;) {
    }
}

static void sleep_until_a_tick(void)
{
    acknowledge();
    for (uint32_t start = ticks; ticks == start;) {
        __asm volatile("wfi");
    }
}

static void start_smbus(void)
{
    RCC_APB1ENR |= 1u << 21;
    I2C1_CR1 = 3;
}

static bool smbus_starts_and_then_a_timer(void)
{
    start_smbus();
    for (uint32_t start = ticks; !(I2C1_SR1 & SMBALERT) && ticks - start < 20;) {
    }
    bool has_started = I2C1_SR1 & SMBALERT;
    start_timer(acknowledge);
    return has_started;
}

static void start_spi(void)
{
    RCC_APB2ENR |= 1u << 12 | 1u << 2;
    REG(0x40010800) = 0xB4B44444; /* PA5 and PA7 */
    REG(0x40013000) = 0x37C;
}

static uint32_t exchange(void)
{
    REG(0x4001300C) = 0xFF;
    while (!(REG(0x40013008) & 1)) {
    }
    return REG(0x4001300C);
}

static void wait_for_a_card(void)
{
    acknowledge();
    while (exchange() != 0xFF) {
    }
}

static void stop_for_the_debugger(void)
{
    __asm volatile("bkpt");
}

static void forget_to_acknowledge(void)
{
}

static void work_nearly_all_the_time(void)
{
    acknowledge();
    while (REG(0x40000024) < CORE_HZ / 1000 - 80) {
    }
}

static void uart_print(const char *text)
{
    RCC_APB2ENR |= 1u << 14 | 1u << 2;
    REG(0x40010804) = 0x444444B4; /* PA9 */
    REG(0x40013808) = CORE_HZ / 115200;
    REG(0x4001380C) = 0x2008;
    for (; *text; text++) {
        while (!(REG(0x40013800) & 0x80)) {
        }
        REG(0x40013804) = (uint8_t)*text;
    }
}

static void switch_swd_off(void)
{
    RCC_APB2ENR |= 1;
    REG(0x40010004) = 4u << 24;
    delay_ms(30);
    uart_print("still here\n");
}

static void start_pll(uint32_t configuration)
{
    RCC_CR |= 1u << 16;
    while (!(RCC_CR & 1u << 17)) {
    }
    RCC_CFGR = configuration;
    RCC_CR |= 1u << 24;
    while (!(RCC_CR & 1u << 25)) {
    }
    RCC_CFGR |= 2;
}

static void before_ready(void)
{
    if (is("reset once") && REG(0x20004000) != 0x600DB007) {
        REG(0x20004000) = 0x600DB007;
        reset();
    } else if (is("no wait states")) {
        start_pll(7u << 18 | 1u << 16 | 4u << 8);
    } else if (is("too few wait states")) {
        REG(0x40022000) = 0x31; /* enough for nine times a 4 MHz crystal */
        start_pll(7u << 18 | 1u << 16 | 4u << 8);
    } else if (is("waits for smbus")) {
        start_smbus();
        while (!(I2C1_SR1 & SMBALERT)) {
        }
    } else if (is("gives up on smbus")) {
        start_smbus();
        for (uint32_t start = ticks; !(I2C1_SR1 & SMBALERT);) {
            if (ticks - start > 20) {
                Error_Handler();
            }
        }
    } else if (is("waits slowly for smbus")) {
        start_smbus();
        while (!(I2C1_SR1 & SMBALERT)) {
            delay_ms(40);
        }
    } else if (is("gives up on smbus later")) {
        if (!smbus_starts_and_then_a_timer()) {
            Error_Handler();
        }
    } else if (is("does without smbus")) {
        smbus_starts_and_then_a_timer();
    } else if (is("half a line")) {
        rtt_print("failures: 1");
        delay_ms(8);
        rtt_print("0\n");
    } else if (is("burst")) {
        for (uint32_t line = 0; line < 600; line++) {
            rtt_print_number(line);
            rtt_print(" of a burst\n");
        }
    } else if (is("itm")) {
        for (const char *text = "over itm\n"; *text && (REG(0xE0000E80) & REG(0xE0000E00) & 1); text++) {
            *(volatile char *)0xE0000000 = *text;
        }
    } else if (is("hides")) {
        rtt_print("\x1b[8ma\x1b[1;8mb\x1b[30;40mc\xc2\x9b" "8md\x1b[31me\n");
    }
}

static void after_ready(void)
{
    if (is("late fault")) {
        delay_ms(10);
        sink = REG(0x30000000);
    } else if (is("late error")) {
        start_smbus(); /* It has no model, and is not why this gives up. */
        delay_ms(10);
        Error_Handler();
    } else if (is("late reset")) {
        uart_print("going down\n");
        delay_ms(10);
        reset();
    } else if (is("boot loop")) {
        delay_ms(60);
        reset();
    } else if (is("jumps to the start") || (is("jumps to the start once") && REG(0x20004000) != 0x600DB007)) {
        REG(0x20004000) = 0x600DB007;
        delay_ms(60);
        ((void (*)(void))REG(0x08000004))();
    } else if (is("ends in a bkpt")) {
        __asm volatile("bkpt");
    } else if (is("bkpt in a handler")) {
        start_timer(stop_for_the_debugger);
    } else if (is("handler waits for a card")) {
        start_spi();
        start_timer(wait_for_a_card);
    } else if (is("delay in a handler after spi")) {
        start_spi();
        exchange();
        start_timer(wait_for_a_tick);
    } else if (is("watchdog loop")) {
        start_watchdog(400);
    } else if (is("standby")) {
        start_watchdog(3000);
        delay_ms(10);
        REG(0xE000E010) = 0;
        RCC_APB1ENR |= 1u << 28;
        REG(0x40007000) |= 2;
        SCR = 4;
    } else if (is("delay in a handler")) {
        start_timer(wait_for_a_tick);
    } else if (is("delay in pendsv")) {
        raise_pend_sv(spin_until_a_tick);
    } else if (is("sleeping delay in pendsv")) {
        raise_pend_sv(sleep_until_a_tick);
    } else if (is("idles in pendsv")) {
        REG(0xE000ED20) = 0xF0u << 16;
        raise_pend_sv(sleep_for_ever);
    } else if (is("delay with sleep on exit")) {
        SCR = 2;
        start_timer(sleep_until_a_tick);
    } else if (is("glances at smbus")) {
        start_smbus();
        for (RCC_APB1ENR |= 1;; delay_ms(40)) {
            REG(0x40000034) = I2C1_SR1; /* TIM2's duty cycle */
        }
    } else if (is("masked delay")) {
        __asm volatile("cpsid i");
        spin_until_a_tick();
    } else if (is("critical sections")) {
        for (;;) {
            __asm volatile("cpsid i");
            for (sink = 0; sink < 100; sink++) {
            }
            __asm volatile("cpsie i\n isb");
        }
    } else if (is("embassy task")) {
        start_timer(embassy_executor);
    } else if (is("rtic async task")) {
        start_timer(AsyncTaskExecutor);
    } else if (is("rtic hardware task")) {
        start_timer(rtic);
    } else if (is("prompt")) {
        rtt_print("> ");
    } else if (is("masked sleep")) {
        __asm volatile("cpsid i");
        REG(0xE000E010) = 0;
        sleep_for_ever();
    } else if (is("interrupt storm")) {
        start_timer(forget_to_acknowledge);
        for (;;) {
            sink++;
        }
    } else if (is("busy handler")) {
        start_timer(work_nearly_all_the_time);
    } else if (is("sleep on exit")) {
        SCR = 2;
        start_timer(work_nearly_all_the_time);
    } else if (is("masked idle")) {
        for (;;) {
            __asm volatile("cpsid i\n wfi\n cpsie i\n isb");
        }
    } else if (is("parks")) {
        __asm volatile("cpsid i");
        for (;;) {
        }
    } else if (is("repeats")) {
        for (;;) {
            rtt_print("on\noff\n");
            delay_ms(10);
        }
    } else if (is("swd off")) {
        switch_swd_off();
    } else if (is("swd off, then an error")) {
        switch_swd_off();
        Error_Handler();
    } else if (is("rtx")) {
        rtx_overflow();
    } else if (is("zephyr")) {
        k_oops_here();
    } else if (is("rt-thread assertion")) {
        rt_thread_assertion();
    } else if (is("rt-thread overflow")) {
        rt_thread_overflow();
    } else if (is("threadx")) {
        threadx_overflow();
    }
}

int main(void)
{
    rtt_init();
    tick_start();
    before_ready();
    rtt_print("ready\n");
    after_ready();
    for (;;) {
        __asm volatile("wfi"); /* idles */
    }
}
