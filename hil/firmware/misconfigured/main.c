/* Sets an STM32F407 up for a UART with DMA, a PWM output, I2C, SPI and a button, making the one mistake that the
 * debugger has put in `mistake`. Addresses and bits are from RM0090, not from the product's table. */
#include <stdint.h>

enum mistake {
    NONE,
    NO_UART_CLOCK,
    UART_IN_RESET,
    UART_NOT_ENABLED,
    TRANSMITTER_OFF,
    NO_PORT_CLOCK,
    TX_PIN_IS_OUTPUT,
    WRONG_ALTERNATE_FUNCTION,
    BAUD_FROM_RESET_CLOCK,
    UART_NOT_IN_NVIC,
    BUTTON_NOT_IN_NVIC,
    BUTTON_WITHOUT_EDGE,
    TIMER_WITHOUT_HANDLER,
    NEVER_READS,
    NO_DMA_CLOCK,
    WRONG_DMA_REQUEST,
    WRONG_DMA_STREAM,
    DMA_NOT_STARTED,
    DMA_FROM_CCM,
    TOO_FEW_WAIT_STATES,
    APB1_NOT_DIVIDED,
    TIMER_NOT_STARTED,
    NO_MAIN_OUTPUT,
    CHANNEL_NOT_ENABLED,
    I2C_PUSH_PULL,
    I2C_WRONG_FREQ,
    SPI_WITHOUT_SCK,
};

__attribute__((section(".noinit"))) volatile enum mistake mistake;
volatile uint8_t received;
char greeting[] = "hello\r\n";

#define REG(address) (*(volatile uint32_t *)(address))
#define RCC(offset) REG(0x40023800u + (offset))
#define USART2(offset) REG(0x40004400u + (offset))
#define TIM1(offset) REG(0x40010000u + (offset))
#define I2C1(offset) REG(0x40005400u + (offset))
#define GPIOA 0x40020000u
#define GPIOB 0x40020400u
#define UNLESS(which, value) (mistake == (which) ? 0u : (value))

static void enable_interrupt(unsigned number)
{
    REG(0xE000E100u + number / 32 * 4) = 1u << number % 32;
}

static void route(uint32_t port, unsigned pin, unsigned function)
{
    REG(port + 0x20 + pin / 8 * 4) |= function << pin % 8 * 4;
    REG(port) |= 2u << 2 * pin;
}

/* 84 MHz from HSI, with APB1 at 42 MHz. */
static void set_up_clocks(void)
{
    REG(0x40023C00u) = 2;
    RCC(0x04) = 16u | 336u << 6 | 1u << 16 | 7u << 24;
    RCC(0x00) |= 1u << 24;
    while (!(RCC(0x00) & 1u << 25)) {
    }
    RCC(0x08) = 4u << 10 | 2u;
    while ((RCC(0x08) & 0xC) != 8) {
    }
    RCC(0x30) |= UNLESS(NO_PORT_CLOCK, 1u) | 2u | UNLESS(NO_DMA_CLOCK, 1u << 21);
    RCC(0x40) |= UNLESS(NO_UART_CLOCK, 1u << 17) | 1u << 21;
    RCC(0x44) |= 1u | 1u << 12;
}

static void set_up_uart(void)
{
    if (mistake == TX_PIN_IS_OUTPUT) {
        REG(GPIOA) |= 1u << 4;
    } else {
        route(GPIOA, 2, mistake == WRONG_ALTERNATE_FUNCTION ? 8 : 7);
    }
    route(GPIOA, 3, 7);
    USART2(0x08) = (mistake == BAUD_FROM_RESET_CLOCK ? 16000000 : 42000000) / 115200;
    USART2(0x0C) = UNLESS(UART_NOT_ENABLED, 1u << 13) | UNLESS(NEVER_READS, 1u << 5) | UNLESS(TRANSMITTER_OFF, 8u) | 4u;
    if (mistake != UART_NOT_IN_NVIC) {
        enable_interrupt(38);
    }

    /* USART2_TX is channel 4 of DMA1's stream 6. */
    uint32_t stream = 0x40026010u + 0x18 * (mistake == WRONG_DMA_STREAM ? 3 : 6);
    REG(stream + 0x04) = sizeof greeting - 1;
    REG(stream + 0x08) = (uint32_t)&USART2(0x04);
    REG(stream + 0x0C) = mistake == DMA_FROM_CCM ? 0x10000000u : (uint32_t)greeting;
    REG(stream) = (mistake == WRONG_DMA_REQUEST ? 5u : 4u) << 25 | 1u << 10 | 1u << 6 | UNLESS(DMA_NOT_STARTED, 1u);
    USART2(0x14) = 1u << 7;
    if (mistake == UART_IN_RESET) {
        RCC(0x20) |= 1u << 17;
    }
}

/* 1 kHz on PA8. */
static void set_up_pwm(void)
{
    route(GPIOA, 8, 1);
    TIM1(0x28) = 84 - 1;
    TIM1(0x2C) = 1000 - 1;
    TIM1(0x34) = 250;
    TIM1(0x18) = 6u << 4;
    TIM1(0x20) = UNLESS(CHANNEL_NOT_ENABLED, 1u);
    TIM1(0x44) = UNLESS(NO_MAIN_OUTPUT, 1u << 15);
    TIM1(0x00) = UNLESS(TIMER_NOT_STARTED, 1u);
    if (mistake == TIMER_WITHOUT_HANDLER) {
        enable_interrupt(27);
    }
}

static void set_up_buses(void)
{
    /* I2C1 at 100 kHz on PB8 and PB9. */
    REG(GPIOB + 0x04) |= UNLESS(I2C_PUSH_PULL, 1u << 8) | 1u << 9;
    route(GPIOB, 8, 4);
    route(GPIOB, 9, 4);
    I2C1(0x04) = mistake == I2C_WRONG_FREQ ? 16 : 42;
    I2C1(0x1C) = 210;
    I2C1(0x00) = 1;

    /* SPI1 as master at PCLK2 / 16 on PA5 to PA7. */
    for (unsigned pin = mistake == SPI_WITHOUT_SCK ? 6 : 5; pin <= 7; pin++) {
        route(GPIOA, pin, 5);
    }
    REG(0x40013000u) = 1u << 9 | 1u << 8 | 1u << 6 | 3u << 3 | 1u << 2;
}

void IRQ38_Handler(void)
{
    received = (uint8_t)USART2(0x04);
}

void IRQ6_Handler(void)
{
    REG(0x40013C14u) = 1;
}

__attribute__((noinline)) void configured(void)
{
    __asm volatile("");
}

int main(void)
{
    set_up_clocks();
    set_up_uart();
    set_up_pwm();
    set_up_buses();
    /* A button on PA0. */
    REG(0x40013C00u) = 1;
    REG(0x40013C0Cu) = UNLESS(BUTTON_WITHOUT_EDGE, 1);
    if (mistake != BUTTON_NOT_IN_NVIC) {
        enable_interrupt(6);
    }
    /* These come last because a real chip may not run on for long. */
    if (mistake == APB1_NOT_DIVIDED) {
        RCC(0x08) &= ~(7u << 10);
    }
    if (mistake == TOO_FEW_WAIT_STATES) {
        REG(0x40023C00u) = 1;
    }
    configured();
    for (;;) {
        __asm volatile("wfi");
    }
}
