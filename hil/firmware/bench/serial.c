/* USART2 on PA2 and PA3, at 115200 baud. */
#include "chip.h"

#define USART_SR REGISTER(0x40004400)
#define USART_DR REGISTER(0x40004404)
#define USART_BRR REGISTER(0x40004408)
#define USART_CR1 REGISTER(0x4000440C)

static volatile char received[64];
static volatile uint32_t head;

void IRQ38_Handler(void)
{
    received[head++ % sizeof received] = (char)USART_DR;
}

void serial_start(void)
{
    RCC_APB1ENR |= 1u << 17;
    USART_BRR = 139;
    USART_CR1 = 1u << 13 | 1u << 5 | 1u << 3 | 1u << 2; /* UE, RXNEIE, TE, RE */
    pin_mode(PORT_A, 2, ALTERNATE, 7);
    pin_mode(PORT_A, 3, ALTERNATE, 7);
    NVIC_ENABLE(38);
}

const char *serial_read_line(void)
{
    static char line[32];
    static uint32_t tail;
    for (unsigned length = 0;;) {
        /* With interrupts masked, a byte that comes between the test and the sleep still ends the sleep. */
        __asm volatile("cpsid i" ::: "memory");
        if (tail == head) {
            __asm volatile("wfi");
        }
        __asm volatile("cpsie i" ::: "memory");
        if (tail == head) {
            continue;
        }
        char next = received[tail++ % sizeof received];
        if (next == '\n') {
            line[length] = 0;
            return line;
        }
        if (next >= ' ' && length + 1 < sizeof line) {
            line[length++] = next;
        }
    }
}

void print(const char *text)
{
    for (; *text; text++) {
        await(&USART_SR, 1u << 7);
        USART_DR = (uint8_t)*text;
    }
}

void print_value(const char *name, int32_t value)
{
    char digits[13] = {[11] = '\n'};
    char *first = &digits[11];
    uint32_t rest = value < 0 ? -(uint32_t)value : (uint32_t)value;
    do {
        *--first = (char)('0' + rest % 10);
    } while (rest /= 10);
    print(name);
    print(value < 0 ? "=-" : "=");
    print(first);
}
