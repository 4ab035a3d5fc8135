#include "board.h"

#include <stdint.h>

#define REG(address) (*(volatile uint32_t *)(address))
#define CLOCK_HZ 16000000u
#define TXE (1u << 7)

typedef struct {
    volatile uint32_t SR, DR, BRR, CR1;
} Usart;

static Usart *uart;
static volatile uint32_t ticks;

void board_init(void)
{
    REG(0x40023830) |= 1u;            /* RCC_AHB1ENR: GPIOA */
    REG(0x40023840) |= 1u | 1u << 17; /* RCC_APB1ENR: TIM2 and USART2 */
    (void)REG(0x40023840);            /* The clocks take two cycles to arrive. */
    REG(0x40020020) |= 0x00107700;    /* GPIOA_AFRL: USART2 on PA2 and PA3, TIM2 on PA5 */
    REG(0x40020000) |= 0x000008A0;    /* GPIOA_MODER: their alternate functions */

    uart = (Usart *)0x40004400;
    uart->BRR = (CLOCK_HZ + 115200 / 2) / 115200;
    uart->CR1 = 0x200C; /* UE, TE and RE */

    REG(0x40000028) = 159;  /* TIM2_PSC: 100 kHz */
    REG(0x4000002C) = 99;   /* TIM2_ARR: one count for each percent */
    REG(0x40000018) = 0x60; /* TIM2_CCMR1: PWM on channel 1 */
    REG(0x40000020) = 1;    /* TIM2_CCER: its output */
    REG(0x40000000) = 1;    /* TIM2_CR1: count */

    REG(0xE000E014) = CLOCK_HZ / 1000 - 1; /* SYST_RVR */
    REG(0xE000E018) = 0;                   /* SYST_CVR */
    REG(0xE000E010) = 7;                   /* SYST_CSR: interrupt each millisecond */
}

void led_set(unsigned percent)
{
    REG(0x40000034) = percent; /* TIM2_CCR1 */
}

void uart_put(char character)
{
    while (!(uart->SR & TXE)) {
    }
    uart->DR = (uint8_t)character;
}

void uart_print(const char *text)
{
    while (*text) {
        uart_put(*text++);
    }
}

void SysTick_Handler(void)
{
    ticks++;
}

void delay_ms(unsigned milliseconds)
{
    uint32_t start = ticks;
    while (ticks - start < milliseconds) {
    }
}
