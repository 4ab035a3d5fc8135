/* Stand-ins for the fatal handlers of four kernels: their names and arguments, and nothing else. */
#include <stdint.h>

#include "scenarios.h"

static void halt(void)
{
    __asm volatile("cpsid i");
    for (;;) {
    }
}

OPAQUE uint32_t osRtxErrorNotify(uint32_t code, void *object_id)
{
    (void)code, (void)object_id;
    for (;;) {
    }
}

void rtx_overflow(void)
{
    static struct {
        uint32_t kind_and_state;
        const char *name;
    } thread = {1, "sensor"};
    osRtxErrorNotify(1, &thread);
}

OPAQUE void arch_system_halt(unsigned reason)
{
    (void)reason;
    halt();
}

OPAQUE void k_oops_here(void)
{
    __asm volatile("svc 2"); /* oops */
}

void SVC_Handler(void)
{
    arch_system_halt(3);
    sink = 0;
}

OPAQUE void rt_assert_handler(const char *ex_string, const char *func, unsigned line)
{
    (void)ex_string, (void)func, (void)line;
    halt();
}

void rt_thread_assertion(void)
{
    rt_assert_handler("mutex != RT_NULL", __func__, __LINE__); /* asserts */
    sink = 0;
}

struct rt_thread {
    char name[8];
    volatile uint32_t is_overrun;
};

OPAQUE void rt_scheduler_stack_check(struct rt_thread *thread)
{
    while (thread->is_overrun) {
    }
}

void rt_thread_overflow(void)
{
    static struct rt_thread thread = {"tshell", 1};
    rt_scheduler_stack_check(&thread);
}

struct tx_thread {
    const char *tx_thread_name;
};

void (*volatile _tx_thread_application_stack_error_handler)(struct tx_thread *);

OPAQUE static void on_stack_error(struct tx_thread *thread_ptr)
{
    (void)thread_ptr;
    halt();
}

OPAQUE void _tx_thread_stack_error_handler(struct tx_thread *thread_ptr)
{
    _tx_thread_application_stack_error_handler(thread_ptr);
}

void threadx_overflow(void)
{
    static struct tx_thread thread = {"logger"};
    _tx_thread_application_stack_error_handler = on_stack_error;
    _tx_thread_stack_error_handler(&thread);
}

/* Named after the part of each Rust path that tells what runs a task. */
#define RUNS_FOR_EVER(name) OPAQUE void name(void) { for (;;) sink++; }
RUNS_FOR_EVER(embassy_executor)
RUNS_FOR_EVER(AsyncTaskExecutor)
RUNS_FOR_EVER(rtic)
