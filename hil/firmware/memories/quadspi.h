/* The QUADSPI of an STM32L4, with a NOR flash on one line. The simulated flash needs no pins. */
#pragma once
#include <stdint.h>

#define QUADSPI(offset) (*(volatile uint32_t *)(0xA0001000 + (offset)))
#define CR QUADSPI(0x00)
#define DCR QUADSPI(0x04)
#define SR QUADSPI(0x08)
#define DLR QUADSPI(0x10)
#define CCR QUADSPI(0x14)
#define AR QUADSPI(0x18)
#define DR (*(volatile uint8_t *)0xA0001020)

enum { INSTRUCTION = 1 << 8, ADDRESS = 1 << 10 | 2 << 12, DATA = 1 << 24, READING = 1 << 26, MAPPED = 3 << 26 };

/* Also ends memory mapping. */
static inline void quadspi_start(void)
{
    *(volatile uint32_t *)0x40021050 |= 1 << 8; /* RCC_AHB3ENR */
    CR = 3; /* enable, abort */
    DCR = 23 << 16; /* 16 MiB */
    CCR = 0;
}

static inline void quadspi_map(void)
{
    CCR = MAPPED | INSTRUCTION | ADDRESS | DATA | 0x03;
}
