/* More tasks than a result lists, of which the last two are deadlocked. With NEIGHBOURS, two tasks instead, of which one
   overflows into the other's stack. */
#include "FreeRTOS.h"
#include "semphr.h"
#include "task.h"

#define OPAQUE __attribute__((noipa))

volatile uint32_t sink;

OPAQUE void settled(void)
{
    for (;;) {
        __asm volatile("wfi");
    }
}

void vApplicationMallocFailedHook(void)
{
    configASSERT(0);
}

static void monitor(void *unused)
{
    vTaskDelay(20);
    settled();
    vTaskDelete(unused);
}

#ifdef NEIGHBOURS

static struct {
    StackType_t spare[64], lower[128], upper[128];
} stacks;
static StaticTask_t blocks[2];

OPAQUE static void dig(uint32_t levels)
{
    volatile uint32_t filler[14];
    for (uint32_t index = 0; index < 14; index++) {
        filler[index] = 0x70000000 + index;
    }
    if (levels > 0) {
        dig(levels - 1);
    }
    sink += filler[0];
}

static void digger(void *unused)
{
    vTaskDelay(1);
    dig(9);
    vTaskSuspend(unused);
}

static void victim(void *unused)
{
    vTaskDelay(NEIGHBOURS);
    vTaskSuspend(unused);
}

static void create_tasks(void)
{
    xTaskCreateStatic(victim, "victim", 128, NULL, 2, stacks.lower, &blocks[0]);
    xTaskCreateStatic(digger, "digger", 128, NULL, 2, stacks.upper, &blocks[1]);
}

#else

SemaphoreHandle_t locks[2];

static void take_both(void *first)
{
    xSemaphoreTake(locks[first != NULL], portMAX_DELAY);
    vTaskDelay(2);
    xSemaphoreTake(locks[first == NULL], portMAX_DELAY);
}

static void create_tasks(void)
{
    locks[0] = xSemaphoreCreateMutex();
    locks[1] = xSemaphoreCreateMutex();
    for (int count = 0; count < 300; count++) {
        xTaskCreate((TaskFunction_t)vTaskSuspend, "extra", 48, NULL, 3, NULL);
    }
    xTaskCreate(take_both, "left", 128, NULL, 2, NULL);
    xTaskCreate(take_both, "right", 128, locks, 2, NULL);
}

#endif

int main(void)
{
    create_tasks();
    xTaskCreate(monitor, "monitor", 128, NULL, 1, NULL);
    vTaskStartScheduler();
}
