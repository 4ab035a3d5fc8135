/* FreeRTOS tasks in every state, two of them deadlocked. `settled` is called once they all are. */
#include "FreeRTOS.h"
#include "event_groups.h"
#include "queue.h"
#include "semphr.h"
#include "task.h"

#define OPAQUE __attribute__((noipa))

SemaphoreHandle_t spi_lock, i2c_lock, data_ready;
EventGroupHandle_t link_events;
TaskHandle_t filter_task;
volatile uint32_t sink;

/* The kernel's own answers, to compare with. */
volatile uint32_t filter_words_free, heap_bytes_free;

OPAQUE static void take_both(SemaphoreHandle_t first, SemaphoreHandle_t second)
{
    xSemaphoreTake(first, portMAX_DELAY);
    vTaskDelay(1);
    xSemaphoreTake(second, portMAX_DELAY); /* waits: second lock */
    sink++;
}

static void sensor(void *unused)
{
    take_both(i2c_lock, spi_lock);
    vTaskDelete(unused);
}

static void display(void *unused)
{
    take_both(spi_lock, i2c_lock);
    vTaskDelete(unused);
}

static void logger(void *queue)
{
    for (uint32_t line;;) {
        xQueueReceive(queue, &line, portMAX_DELAY); /* waits: logger */
    }
}

/* Keeps a float across the switch, so that its saved context is the long kind. */
OPAQUE static void smooth(uint32_t window)
{
    float level = (float)window * 0.5f;
#ifdef __ARM_FP
    __asm volatile("" : "+w"(level)); /* or the optimiser works it out only after the wait */
#endif
    xSemaphoreTake(data_ready, 1000000); /* waits: filter */
    sink = (uint32_t)(level * (float)sink) + window;
}

static void filter(void *unused)
{
    smooth(5);
    vTaskDelete(unused);
}

static void network(void *unused)
{
    xEventGroupWaitBits(link_events, 4, pdTRUE, pdTRUE, portMAX_DELAY);
    vTaskDelete(unused);
}

static void button(void *unused)
{
    ulTaskNotifyTake(pdTRUE, portMAX_DELAY);
    vTaskDelete(unused);
}

#ifdef WITH_TRUSTZONE
/* Both are in secure.c. */
void allow_interrupts(void);
void call_back(void (*callback)(void));

OPAQUE static void sleeper_callback(void)
{
    vTaskDelay(1000000);
    sink++;
}
#endif

static void paused(void *unused)
{
#ifdef WITH_TRUSTZONE
    /* The switch is put off until the task is in Secure code. */
    portALLOCATE_SECURE_CONTEXT(512);
    __asm volatile("cpsid i");
    vTaskSuspend(NULL);
    allow_interrupts();
#endif
    vTaskSuspend(NULL);
    vTaskDelete(unused);
}

static void sleeper(void *unused)
{
#ifdef WITH_TRUSTZONE
    portALLOCATE_SECURE_CONTEXT(512);
    call_back(sleeper_callback);
#endif
    vTaskDelay(1000000);
    vTaskDelete(unused);
}

OPAQUE void settled(void)
{
    for (;;) {
        __asm volatile("wfi");
    }
}

static void monitor(void *unused)
{
    vTaskDelay(4);
    filter_words_free = uxTaskGetStackHighWaterMark(filter_task);
    heap_bytes_free = xPortGetFreeHeapSize();
    settled();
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

#ifdef WITH_MPU
/* Most tasks are unprivileged, and so enter the kernel by system calls. */
static void create(TaskFunction_t code, const char *name, void *argument, UBaseType_t priority, TaskHandle_t *handle)
{
    static StackType_t stacks[7][256] __attribute__((aligned(1024), section(".noinit")));
    static int used;
    if (handle != NULL || code == monitor || code == paused) {
        xTaskCreate(code, name, 200, argument, priority | portPRIVILEGE_BIT, handle);
        return;
    }
    extern char __SRAM_segment_start__[];
#if __ARM_ARCH == 8
    MemoryRegion_t variables = {__SRAM_segment_start__, (char *)stacks - __SRAM_segment_start__, tskMPU_REGION_READ_WRITE};
#elif __ARM_ARCH == 7
    MemoryRegion_t variables = {__SRAM_segment_start__, 0x8000, portMPU_REGION_READ_WRITE};
#else
    MemoryRegion_t variables = {__SRAM_segment_start__, 0x8000, portMPU_REGION_PRIV_RW_UNPRIV_RW};
#endif
    TaskParameters_t task = {code, name, 256, argument, priority, stacks[used++], {variables}};
    xTaskCreateRestricted(&task, NULL);
}
#undef xTaskCreate
#define xTaskCreate(code, name, words, argument, priority, handle) create(code, name, argument, priority, handle)
#endif

int main(void)
{
    spi_lock = xSemaphoreCreateMutex();
    i2c_lock = xSemaphoreCreateMutex();
    data_ready = xSemaphoreCreateBinary();
    link_events = xEventGroupCreate();
    QueueHandle_t lines = xQueueCreate(4, sizeof(uint32_t));
    vQueueAddToRegistry(lines, "log lines");

    xTaskCreate(sensor, "sensor", 160, NULL, 2, NULL);
    xTaskCreate(display, "display", 160, NULL, 2, NULL);
    xTaskCreate(logger, "logger", 160, lines, 3, NULL);
    xTaskCreate(filter, "filter", 200, NULL, 3, &filter_task);
    xTaskCreate(network, "network", 160, NULL, 2, NULL);
    xTaskCreate(button, "button", 160, NULL, 4, NULL);
    xTaskCreate(paused, "paused", 160, NULL, 2, NULL);
    xTaskCreate(sleeper, "sleeper", 160, NULL, 2, NULL);
    xTaskCreate(monitor, "monitor", 160, NULL, 1, NULL);
    vTaskStartScheduler();
}
