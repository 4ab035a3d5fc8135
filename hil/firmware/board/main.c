/* Starts a chip in the order that ST's HAL does, with every wait for a ready flag, then echoes lines on USART2. */
#include <stdint.h>

#define REG(address) (*(volatile uint32_t *)(address))
#define USART2 0x40004400u
#define BAUD 115200u

#if defined(STM32F4)
#define RCC 0x40023800u
#define FLASH_ACR REG(0x40023C00u)
#define CFGR REG(RCC + 0x08)
#define APB1ENR REG(RCC + 0x40)
#define CORE_HZ 84000000u
#define APB1_HZ 42000000u
#elif defined(STM32F1)
#define CFGR REG(RCC + 0x04)
#define APB1ENR REG(RCC + 0x1C)
#define CORE_HZ 72000000u
#define APB1_HZ 36000000u
#elif defined(STM32G4)
#define CFGR REG(RCC + 0x08)
#define APB1ENR REG(RCC + 0x58)
#define CORE_HZ 170000000u
#define APB1_HZ CORE_HZ
#else
#define CFGR REG(RCC + 0x08)
#define APB1ENR REG(RCC + 0x3C)
#define CORE_HZ 64000000u
#define APB1_HZ CORE_HZ
#endif

#ifndef STM32F4
#define RCC 0x40021000u
#define FLASH_ACR REG(0x40022000u)
#endif

#if defined(STM32F1) || defined(STM32F4)
#define STATUS REG(USART2 + 0x00)
#define RECEIVED REG(USART2 + 0x04)
#define TO_SEND REG(USART2 + 0x04)
#else
#define STATUS REG(USART2 + 0x1C)
#define RECEIVED REG(USART2 + 0x24)
#define TO_SEND REG(USART2 + 0x28)
#endif

#ifdef STM32G0
#define USART2_IRQ 28
#define USART2_Handler IRQ28_Handler
#else
#define USART2_IRQ 38
#define USART2_Handler IRQ38_Handler
#endif

#define WAIT_FOR(condition) do { } while (!(condition))

static volatile uint32_t ticks;
static char line[32];
static volatile uint32_t line_length;
static volatile uint32_t has_line;

void SysTick_Handler(void)
{
    ticks++;
}

void USART2_Handler(void)
{
    char byte = (char)RECEIVED;
    if (byte == '\n') {
        has_line = 1;
    } else if (line_length < sizeof line - 1) {
        line[line_length++] = byte;
    }
}

static void start_clocks(void)
{
    APB1ENR |= 1u << 28;
#if defined(STM32F1) || defined(STM32F4)
    REG(RCC) |= 1u << 16;
    WAIT_FOR(REG(RCC) & 1u << 17);
#else
    WAIT_FOR(!(REG(0x40007014u) & 1u << 10)); /* PWR_SR2.VOSF */
#endif
#if defined(STM32F4)
    REG(RCC + 0x04) = 0x07415408; /* 8 MHz / 8 * 336 / 4 */
    CFGR = 4u << 10;
#elif defined(STM32F1)
    CFGR = 0x001D0400; /* 8 MHz * 9 */
#elif defined(STM32G4)
    REG(RCC + 0x0C) = 0x01005532; /* 16 MHz / 4 * 85 / 2 */
#else
    REG(RCC + 0x0C) = 0x30000802; /* 16 MHz * 8 / 2 */
#endif
    REG(RCC) |= 1u << 24;
    WAIT_FOR(REG(RCC) & 1u << 25);
    const uint32_t latency = CORE_HZ / 34000000u;
    FLASH_ACR = (FLASH_ACR & ~7u) | latency;
    WAIT_FOR((FLASH_ACR & 7) == latency);
#if defined(STM32G4)
    CFGR |= 3;
    WAIT_FOR((CFGR >> 2 & 3) == 3);
#elif defined(STM32G0)
    CFGR |= 2;
    WAIT_FOR((CFGR >> 3 & 7) == 2);
#else
    CFGR |= 2;
    WAIT_FOR((CFGR >> 2 & 3) == 2);
#endif
    REG(0xE000E014u) = CORE_HZ / 1000 - 1;
    REG(0xE000E010u) = 7;
}

static void start_uart(void)
{
    APB1ENR |= 1u << 17;
#if defined(STM32F1)
    REG(RCC + 0x18) |= 1u << 2;
    REG(0x40010800u) = 0x44444B44;
#else
#if defined(STM32F4)
    const uint32_t gpioa = 0x40020000u, gate = 0x30, functions = 0x7700;
#elif defined(STM32G4)
    const uint32_t gpioa = 0x48000000u, gate = 0x4C, functions = 0x7700;
#else
    const uint32_t gpioa = 0x50000000u, gate = 0x34, functions = 0x1100;
#endif
    REG(RCC + gate) |= 1;
    REG(gpioa + 0x20) = functions;
    REG(gpioa) = (REG(gpioa) & ~0xF0u) | 0xA0;
#endif
#if defined(STM32F1) || defined(STM32F4)
    REG(USART2 + 0x08) = APB1_HZ / BAUD;
    REG(USART2 + 0x0C) = 0x202C;
#else
    REG(USART2 + 0x0C) = APB1_HZ / BAUD;
    REG(USART2) = 0x2D;
    WAIT_FOR((STATUS >> 21 & 3) == 3);
#endif
    REG(0xE000E100u + USART2_IRQ / 32 * 4) = 1u << USART2_IRQ % 32;
}

static void print(const char *text)
{
    for (; *text; text++) {
        WAIT_FOR(STATUS & 1u << 7);
        TO_SEND = (uint8_t)*text;
    }
}

int main(void)
{
    start_clocks();
    start_uart();
    while (ticks < 20) {
        __asm volatile("wfi");
    }
    print("up\n");
    for (;;) {
        while (!has_line) {
            __asm volatile("wfi");
        }
        line[line_length] = 0;
        print(line);
        print("!\n");
        line_length = has_line = 0;
    }
}
