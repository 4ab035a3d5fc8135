/* Shows that it starts with fresh variables and takes interrupts, wherever it is linked. */
#include "quadspi.h"
#include "rtt.h"
#include "tick.h"

uint32_t starts = 41;
volatile uint32_t wants_reset;

#ifdef EXTERNAL
__attribute__((section(".external"), long_call))
#endif
__attribute__((noinline)) uint32_t count_start(void)
{
    return ++starts;
}

int main(void)
{
#ifdef EXTERNAL
    quadspi_start();
    quadspi_map();
#endif
    rtt_init();
    tick_start();
    delay_ms(1);
    rtt_print("start ");
    rtt_print_number(count_start());
    rtt_print("\n");
    while (!wants_reset) {
        delay_ms(1);
    }
    *(volatile uint32_t *)0xE000ED0C = 0x05FA0004;
}
