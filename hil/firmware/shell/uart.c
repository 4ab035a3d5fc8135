#include "uart.h"

#define REG(address) (*(volatile uint32_t *)(address))

#if defined(STM32F4)
#define PORT_CLOCKS REG(0x40023830)
#define USART_CLOCKS REG(0x40023840)
#define GPIOA 0x40020000
#elif defined(STM32F1)
#define PORT_CLOCKS REG(0x40021018)
#define USART_CLOCKS REG(0x4002101C)
#define GPIOA 0x40010800
#elif defined(STM32G4)
#define PORT_CLOCKS REG(0x4002104C)
#define USART_CLOCKS REG(0x40021058)
#define GPIOA 0x48000000
#else
#define PORT_CLOCKS REG(0x40021034)
#define USART_CLOCKS REG(0x4002103C)
#define GPIOA 0x50000000
#endif

#ifdef STM32G0
#define PIN_FUNCTION 1u
#define INTERRUPT 28u
#define USART2_Handler IRQ28_Handler
#else
#define PIN_FUNCTION 7u
#define INTERRUPT 38u
#define USART2_Handler IRQ38_Handler
#endif

#if defined(STM32F4) || defined(STM32F1)
#define STATUS REG(0x40004400)
#define RECEIVED REG(0x40004404)
#define TRANSMIT REG(0x40004404)
#define DIVISOR REG(0x40004408)
#define CONTROL REG(0x4000440C)
#define ENABLE (1u << 13)
#else
#define CONTROL REG(0x40004400)
#define DIVISOR REG(0x4000440C)
#define STATUS REG(0x4000441C)
#define CLEAR REG(0x40004420)
#define RECEIVED REG(0x40004424)
#define TRANSMIT REG(0x40004428)
#define ENABLE 1u
#endif

#define OVERRUN (1u << 3)
#define RXNE (1u << 5)
#define TXE (1u << 7)
#define RECEIVER_AND_TRANSMITTER 0xCu

static volatile uint8_t queue[256];
static volatile uint8_t queue_in, queue_out;

void uart_init(uint32_t clock_hz)
{
    USART_CLOCKS |= 1u << 17;
#ifdef STM32F1
    PORT_CLOCKS |= 1u << 2;
    REG(GPIOA) = (REG(GPIOA) & ~0xF00u) | 0xB00u; /* CRL: PA2 is an alternate push-pull output */
#else
    PORT_CLOCKS |= 1u;
    (void)PORT_CLOCKS; /* The clock takes two cycles to arrive. */
    REG(GPIOA + 0x20) |= PIN_FUNCTION << 8 | PIN_FUNCTION << 12; /* AFRL */
    REG(GPIOA) = (REG(GPIOA) & ~0xF0u) | 0xA0u; /* MODER */
#endif
    DIVISOR = (clock_hz + 115200 / 2) / 115200;
    CONTROL = ENABLE | RECEIVER_AND_TRANSMITTER | RXNE;
    REG(0xE000E100 + INTERRUPT / 32 * 4) = 1u << INTERRUPT % 32; /* NVIC_ISER */
}

void USART2_Handler(void)
{
    if (STATUS & (RXNE | OVERRUN)) {
        queue[queue_in] = (uint8_t)RECEIVED;
        queue_in++;
    }
#ifdef CLEAR
    CLEAR = OVERRUN;
#endif
}

void uart_print(const char *text)
{
    for (; *text; text++) {
        while (!(STATUS & TXE)) {
        }
        TRANSMIT = (uint8_t)*text;
    }
}

int uart_read_byte(void)
{
    return queue_in == queue_out ? -1 : queue[queue_out++];
}
