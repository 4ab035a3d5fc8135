/* Peripherals and DMA, on an STM32F407 or an STM32H745. */
#include "mistakes.h"

#if defined(STM32F4) || defined(STM32H7)
#ifdef STM32F4
#define DMA 0x40026400u
#define SWITCH_DMA_ON() (REGISTER(0x40023830) |= 1u << 22)
#define UNREACHABLE_RAM ((uint32_t *)0x10000000)
#define REACHABLE_RAM ((uint32_t *)0x20010000)
#else
#define DMA 0x40020000u
#define SWITCH_DMA_ON() (REGISTER(0x580244D8) |= 1)
#define UNREACHABLE_RAM ((uint32_t *)0x20010000)
#define REACHABLE_RAM ((uint32_t *)0x24000000)
#endif

enum { WORDS = 96 };
static const uint32_t pattern[WORDS] = {1, 2, 3, 4};

OPAQUE static void start_copy(uint32_t *to, const uint32_t *from)
{
    SWITCH_DMA_ON();
    REGISTER(DMA + 0x14) = WORDS;
    REGISTER(DMA + 0x18) = (uint32_t)from; /* guilty: dma_from_dead_frame. guilty: cache_not_cleaned. */
    REGISTER(DMA + 0x1C) = (uint32_t)to; /* guilty: dma_cannot_reach. guilty: dma_to_dead_frame. */
    REGISTER(DMA + 0x10) = 0x5681; /* words from memory to memory, stepping both */
}

OPAQUE static void finish_copy(void)
{
    while (REGISTER(DMA + 0x10) & 1) {
    }
}

BUG dma_cannot_reach(void)
{
    start_copy(is_twin ? REACHABLE_RAM : UNREACHABLE_RAM, pattern);
    finish_copy();
}
#endif

#ifdef STM32F4
#define RCC_AHB1ENR REGISTER(0x40023830)
#define RCC_APB1ENR REGISTER(0x40023840)

BUG port_without_clock(void)
{
    RCC_AHB1ENR |= WRONG_OR_RIGHT(1, 8);
    REGISTER(0x40020C00) = 1 << 24; /* guilty: port_without_clock. */
}

BUG timer_read_without_clock(void)
{
    RCC_APB1ENR |= WRONG_OR_RIGHT(2, 1);
    for (uint32_t tries = 0; tries < 50; tries++) sink = REGISTER(0x40000024); /* guilty: timer_read_without_clock. */
}

OPAQUE static void fetch_pattern(void)
{
    uint32_t copy[WORDS];
    start_copy(copy, pattern);
    if (is_twin) {
        finish_copy();
        sink = copy[WORDS - 1] ? opaque(1) : 2;
    }
}

BUG dma_to_dead_frame(void)
{
    fetch_pattern();
    finish_copy();
}

OPAQUE static void send_report(void)
{
    uint32_t report[WORDS] = {0};
    start_copy(REACHABLE_RAM, report);
    if (is_twin) {
        finish_copy();
    }
}

BUG dma_from_dead_frame(void)
{
    send_report();
    finish_copy();
}
#endif

#ifdef STM32H7
#define INVALIDATE_LINE REGISTER(0xE000EF5C)
#define CLEAN_LINE REGISTER(0xE000EF68)

static void switch_cache_on(void)
{
    CCR |= 1 << 16;
    barrier();
}

BUG cache_not_cleaned(void)
{
    switch_cache_on();
    REACHABLE_RAM[0] = 0x12345678;
    barrier();
    if (is_twin) {
        CLEAN_LINE = (uint32_t)REACHABLE_RAM;
    }
    start_copy(REACHABLE_RAM + 256, REACHABLE_RAM);
    finish_copy();
}

BUG cache_not_invalidated(void)
{
    volatile uint32_t *received = REACHABLE_RAM + 512 + 128 * is_twin;
    received[0] = 0;
    switch_cache_on();
    sink = received[0];
    start_copy((uint32_t *)received, pattern);
    finish_copy();
    if (is_twin) {
        INVALIDATE_LINE = (uint32_t)received;
    }
    sink = received[0]; /* guilty: cache_not_invalidated. */
}
#endif
