/* The bugs that need FreeRTOS. They run in a task. */
#include "FreeRTOS.h"
#include "queue.h"
#include "task.h"

#include "mistakes.h"

enum { KERNEL_IRQ = 7 };

BUG kernel_block_overrun(void)
{
    uint8_t *message = pvPortMalloc(WRONG_OR_RIGHT(10, 12));
    memset(message, 0, opaque(12)); /* guilty: kernel_block_overrun. */
    vPortFree(message);
}

static QueueHandle_t mail;

static void reader(void *unused)
{
    uint32_t *message;
    (void)unused;
    xQueueReceive(mail, &message, portMAX_DELAY);
    sink = *message; /* guilty: sender_frees_message. */
    vTaskDelete(NULL);
}

BUG sender_frees_message(void)
{
    uint32_t *message = pvPortMalloc(sizeof *message);
    *message = 1;
    mail = xQueueCreate(1, sizeof message);
    xTaskCreate(reader, TEXT("reader"), 128, NULL, 1, NULL);
    xQueueSend(mail, &message, 0);
    if (is_twin) {
        vTaskDelay(2);
    }
    vPortFree(message);
    vTaskDelay(2);
}

BUG queue_used_after_delete(void)
{
    QueueHandle_t queue = xQueueCreate(1, 4);
    if (!is_twin) {
        vQueueDelete(queue);
    }
    sink = uxQueueMessagesWaiting(queue); /* guilty: queue_used_after_delete. */
}

OPAQUE static void format_log(void) { char text[600]; use(text); } /* guilty: small_task_stack. */

/* The array's far end is never written, so the kernel's own check sees nothing. Measuring the stack is fine. */
static void logger(void *unused)
{
    (void)unused;
    format_log();
    sink = uxTaskGetStackHighWaterMark(NULL);
    vTaskDelete(NULL);
}

BUG small_task_stack(void)
{
    xTaskCreate(logger, TEXT("logger"), WRONG_OR_RIGHT(128, 256), NULL, 2, NULL);
    vTaskDelay(2);
}

static volatile uint32_t balance;

static void depositor(void *unused)
{
    (void)unused;
    vTaskDelay(1);
    balance += 10;
    vTaskDelete(NULL);
}

BUG tasks_share_balance(void)
{
    xTaskCreate(depositor, TEXT("depositor"), 128, NULL, 2, NULL);
    vTaskDelay(WRONG_OR_RIGHT(0, 3));
    uint32_t before = balance;
    vTaskDelay(3);
    balance = before + 1; /* guilty: tasks_share_balance. */
}

static volatile bool uses_task_call;

void IRQ7_Handler(void)
{
    uint32_t event = 1;
    if (uses_task_call) {
        xQueueSend(mail, &event, 0); /* guilty: task_call_in_interrupt. */
    } else {
        xQueueSendFromISR(mail, &event, NULL); /* guilty: interrupt_too_urgent. */
    }
}

static void interrupt_at(uint32_t priority)
{
    mail = xQueueCreate(1, sizeof(uint32_t));
    NVIC_IPR(KERNEL_IRQ) = priority << 4 << KERNEL_IRQ % 4 * 8;
    raise_interrupt(KERNEL_IRQ);
}

BUG interrupt_too_urgent(void)
{
    interrupt_at(WRONG_OR_RIGHT(2, configMAX_SYSCALL_INTERRUPT_PRIORITY >> 4));
}

BUG task_call_in_interrupt(void)
{
    uses_task_call = !is_twin;
    interrupt_at(8);
}
