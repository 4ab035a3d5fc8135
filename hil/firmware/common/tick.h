/* A millisecond tick from SysTick, on the clock that the chip starts with. Include it in one file of a program. */
#pragma once
#include <stdint.h>

#ifdef STM32F1
#define CORE_HZ 8000000u
#else
#define CORE_HZ 16000000u
#endif

volatile uint32_t ticks;

void SysTick_Handler(void)
{
    ticks++;
}

static inline void tick_start(void)
{
    volatile uint32_t *systick = (volatile uint32_t *)0xE000E010;
    systick[1] = CORE_HZ / 1000 - 1;
    systick[2] = 0;
    systick[0] = 7; /* core clock, interrupt, enable */
}

__attribute__((noinline, unused)) static void delay_ms(uint32_t duration)
{
    uint32_t start = ticks;
    while (ticks - start < duration) {
        __asm volatile("wfi");
    }
}
