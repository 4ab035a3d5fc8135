/* A thermostat that warms up, raises an alarm, and crashes because nobody set the alarm's handler. */
#include "rtt.h"
#include "tick.h"

struct thermostat {
    uint32_t limit_c;
    void (*on_alarm)(uint32_t temperature_c);
};

struct thermostat boiler = {.limit_c = 80};
uint32_t sample_count;

static uint32_t read_temperature(void)
{
    return 20 + 15 * sample_count++;
}

__attribute__((noinline)) static void raise_alarm(const struct thermostat *thermostat, uint32_t temperature_c)
{
    rtt_print("too hot: raising the alarm\n");
    thermostat->on_alarm(temperature_c);
    rtt_print("alarm raised\n");
}

__attribute__((noinline)) static void check(const struct thermostat *thermostat)
{
    uint32_t temperature_c = read_temperature();
    rtt_print("temperature ");
    rtt_print_number(temperature_c);
    rtt_print(" C\n");
    if (temperature_c > thermostat->limit_c) {
        raise_alarm(thermostat, temperature_c);
    }
}

int main(void)
{
    rtt_init();
    tick_start();
    rtt_print("thermostat ready\n");
    for (;;) {
        check(&boiler);
        delay_ms(20);
    }
}
