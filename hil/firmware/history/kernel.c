/* FreeRTOS tasks, one of which refreshes the watchdog until another keeps its mutex or, with -DHOG, the core. */
#include "FreeRTOS.h"
#include "semphr.h"
#include "task.h"

#include "history.h"

#define IWDG_KR REG(0x40003000)

SemaphoreHandle_t bus_lock;
volatile uint32_t owner, sink;

static void feeder(void *unused)
{
    IWDG_KR = 0x5555;
    REG(0x40003008) = 399;
    IWDG_KR = 0xCCCC;
    for ((void)unused;; vTaskDelay(10)) {
        xSemaphoreTake(bus_lock, portMAX_DELAY); /* waits */
        owner = 1;
        IWDG_KR = 0xAAAA; /* refresh */
        xSemaphoreGive(bus_lock);
    }
}

static void logger(void *unused)
{
    vTaskDelay(105);
    owner = 2;
#ifdef HOG
    while (owner) sink++; /* hogs */
#endif
    xSemaphoreTake(bus_lock, portMAX_DELAY);
    vTaskDelay(100000);
    vTaskDelete(unused);
}

void vApplicationStackOverflowHook(TaskHandle_t task, char *name)
{
    configASSERT(task == NULL && name == NULL);
}

void vApplicationMallocFailedHook(void)
{
    configASSERT(0);
}

int main(void)
{
    bus_lock = xSemaphoreCreateMutex();
    xTaskCreate(feeder, "feeder", 160, NULL, 2, NULL);
    xTaskCreate(logger, "logger", 160, NULL, 3, NULL);
    vTaskStartScheduler();
}
