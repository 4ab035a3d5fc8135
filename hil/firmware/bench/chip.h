/* The few registers of an STM32F4 that this program uses, on the clock that it starts with. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define RCC_AHB1ENR REGISTER(0x40023830)
#define RCC_APB1ENR REGISTER(0x40023840)
#define RCC_APB2ENR REGISTER(0x40023844)
#define NVIC_ENABLE(interrupt) (REGISTER(0xE000E100 + (interrupt) / 32 * 4) = 1u << (interrupt) % 32)

enum { PORT_A = 0x40020000, PORT_B = 0x40020400 };
enum { MODER = 0x00, OTYPER = 0x04, IDR = 0x10, BSRR = 0x18, AFRL = 0x20 };
enum mode { INPUT, OUTPUT, ALTERNATE, ANALOG };

static inline void pin_mode(uint32_t port, unsigned pin, enum mode mode, uint32_t function)
{
    volatile uint32_t *functions = &REGISTER(port + AFRL + pin / 8 * 4);
    *functions = (*functions & ~(15u << pin % 8 * 4)) | function << pin % 8 * 4;
    REGISTER(port + MODER) = (REGISTER(port + MODER) & ~(3u << pin * 2)) | (uint32_t)mode << pin * 2;
}

static inline void pin_write(uint32_t port, unsigned pin, bool high)
{
    REGISTER(port + BSRR) = 1u << (high ? pin : pin + 16);
}

/* Waits for a bit, but not for ever, since the instrument at the other end may be missing. */
static inline bool await(volatile uint32_t *status, uint32_t mask)
{
    for (int tries = 0; tries < 4000; tries++) {
        if (*status & mask) {
            return true;
        }
    }
    return false;
}

void serial_start(void);
/* Sleeps until a whole line has come. */
const char *serial_read_line(void);
void print(const char *text);
void print_value(const char *name, int32_t value);

/* In hundredths of a degree and in pascals. False if no sensor answers. */
bool bmp280_read(int32_t *temperature, int32_t *pressure);

void pwm_start(uint32_t percent);
int32_t adc_millivolts(void);
/* As the master, sends a flash chip's "read identity" command. */
void spi_send(void);
/* As a slave, answers each byte with the one before it plus one. */
void spi_listen(void);
/* Answers frame 0x123 with frame 0x124, each byte plus one. False if the chip has no CAN. */
bool can_start(void);
void can_send(uint32_t id, uint32_t length, uint32_t low, uint32_t high);
