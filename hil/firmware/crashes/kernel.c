/* The gallery on FreeRTOS: the task that runs a bug, and the bugs that need the kernel. */
#include "FreeRTOS.h"
#include "queue.h"
#include "task.h"

#include "gallery.h"

static void worker(void *bug)
{
    ((void (*)(void))bug)();
    vTaskDelete(NULL);
}

void run_in_task(void (*bug)(void))
{
    xTaskCreate(worker, "worker", 256, bug, 1, NULL);
    vTaskStartScheduler();
}

OPAQUE void vApplicationStackOverflowHook(TaskHandle_t task, char *name)
{
    sink = (uint32_t)task + (uint32_t)name;
    sleep_for_ever();
}

OPAQUE void vApplicationMallocFailedHook(void)
{
    sleep_for_ever();
}

QueueHandle_t events;

BUG queue_never_created(void)
{
    uint32_t event = 1;
    xQueueSend(events, &event, 0); /* guilty: queue_never_created. */
    sink++;
}

BUG heap_exhausted(void)
{
    sink = (uint32_t)pvPortMalloc(60000); /* guilty: heap_exhausted. */
}

static const char blinker_name[] = "blinker", reporter_name[] = "reporter";

static void blink_once(void *unused)
{
    sink = (uint32_t)unused;
}

BUG task_returns(void)
{
    xTaskCreate(blink_once, blinker_name, 128, NULL, 2, NULL);
    sink++;
}

OPAQUE static void format_report(void) { /* guilty: task_stack_too_small. */
    volatile uint32_t report[150];
    for (unsigned n = 0; n < 150; n++) {
        report[n] = n;
    }
    vTaskDelay(1);
    sink = report[0];
}

static void reporter(void *unused)
{
    (void)unused;
    for (;;) {
        format_report();
    }
}

BUG task_stack_too_small(void)
{
    sink = (uint32_t)pvPortMalloc(512); /* what the overflow lands on */
    xTaskCreate(reporter, reporter_name, 128, NULL, 2, NULL);
    sink++;
}
