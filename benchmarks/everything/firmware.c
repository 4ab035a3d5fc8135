/* Firmware in which all that a debugger reads grows with SCALE: flash, tasks, frames, an array and the log. */
#include "FreeRTOS.h"
#include "rtt.h"
#include "task.h"

#define OPAQUE __attribute__((noipa))

const uint8_t table[40000 * SCALE] = {[0 ... 40000 * SCALE - 1] = 0x5A};
struct sample {
    uint32_t time;
    int16_t value;
} samples[100 * SCALE];
volatile uint32_t counter, should_crash;
void (*volatile callback)(void);

void vApplicationMallocFailedHook(void)
{
    configASSERT(0);
}

OPAQUE void tick(void)
{
    samples[counter % (100 * SCALE)] = (struct sample){counter, table[counter % sizeof table]};
    counter++;
    if (should_crash) {
        callback();
    }
}

OPAQUE void descend(uint32_t levels)
{
    if (levels > 0) {
        descend(levels - 1);
    }
    while (counter < UINT32_MAX) {
        tick();
        vTaskDelay(1);
    }
}

static void worker(void *unused)
{
    for (uint32_t line = 0; line < 100 * SCALE; line++) {
        rtt_print("the sensor answered with ");
        rtt_print_number(line);
        rtt_print("\n");
    }
    rtt_print("ready\n");
    descend(10 * SCALE);
    vTaskDelete(unused);
}

static void sleeper(void *unused)
{
    (void)unused;
    for (;;) {
        vTaskDelay(100);
    }
}

int main(void)
{
    rtt_init();
    for (int count = 0; count < 10 * SCALE; count++) {
        xTaskCreate(sleeper, "sleeper", 96, NULL, 1, NULL);
    }
    xTaskCreate(worker, "worker", 1024, NULL, 2, NULL);
    vTaskStartScheduler();
}
