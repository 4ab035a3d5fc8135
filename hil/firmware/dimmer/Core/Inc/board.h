/* A NUCLEO-F401RE on its 16 MHz internal clock: the LED on PA5, and USART2 to the ST-Link at 115200 baud. */
#pragma once

void board_init(void);
void led_set(unsigned percent);
void uart_put(char character);
void uart_print(const char *text);
void delay_ms(unsigned milliseconds);
