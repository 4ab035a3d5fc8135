/* Counts for ever and never crashes: something to halt, step and watch. */
#include "rtt.h"
#include "tick.h"

volatile uint32_t counter;
uint32_t initialised = 0x12345678;
volatile uint32_t total;
uint8_t scratch[64];

__attribute__((noinline)) uint32_t factorial(uint32_t n)
{
    if (n <= 1) {
        return 1;
    }
    uint32_t rest = factorial(n - 1); /* recurse */
    return n * rest; /* multiply */
}

__attribute__((noinline, long_call, section(".ramfunc"))) uint32_t twice_in_ram(uint32_t value)
{
    return value * 2;
}

static inline __attribute__((always_inline)) void add(uint32_t amount)
{
    total += amount; /* inlined */
}

__attribute__((noinline)) void count(uint32_t step)
{
    counter += step; /* increment */
    scratch[counter % sizeof scratch] = (uint8_t)initialised;
}

void never_called(void)
{
    counter = 0;
}

int main(void)
{
    rtt_init();
    tick_start();
    rtt_print("counter ready\n");
    for (;;) {
        count(1); /* first call */

        add(factorial(4)); /* second call */
        add(twice_in_ram(counter));
        delay_ms(2); /* delay */
        rtt_print("count "); /* after the delay */
        rtt_print_number(counter);
        rtt_print("\n");
    }
}
