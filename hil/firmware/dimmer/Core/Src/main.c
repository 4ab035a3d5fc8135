/* Turns the LED up in four steps, and prints a bar for each. */
#include "bar.h"
#include "board.h"

static unsigned brightness;
static char bar[BAR_SIZE];

int main(void)
{
    board_init();
    uart_print("dimmer ready\r\n");
    while (brightness < 100) {
        delay_ms(200);
        brightness += 25;
        led_set(brightness);
        bar_draw(bar, brightness);
        uart_print(bar);
        uart_print("\r\n");
    }
    uart_print("fully on\r\n");
    for (;;) {
        delay_ms(1000);
    }
}
