/* USART2 on PA2 and PA3 at 115200 baud, which a Nucleo-64 board wires to its ST-Link's serial port. */
#pragma once
#include <stdint.h>

void uart_init(uint32_t clock_hz);
void uart_print(const char *text);
/* The next byte from the host, or -1. */
int uart_read_byte(void);
