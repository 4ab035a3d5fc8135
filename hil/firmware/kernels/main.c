/* Stand-ins for the data of four kernels that no package registry has: only the members that a debugger reads, in an
   order of our own. Nothing is scheduled. `left` and `right` each wait for the other's mutex, and `sleeper` for 70 ticks. */
#include <stdint.h>
#include <string.h>

enum { LEFT, RIGHT, SLEEPER, THREADS, STACK_WORDS = 64 };

static const char *const names[THREADS] = {"left", "right", "sleeper"};
static uint32_t stacks[THREADS][STACK_WORDS];

__attribute__((noipa)) void body(int argument)
{
    for (;;) {
        __asm volatile("" ::"r"(argument));
    }
}

/* Fills a stack, and returns its pointer with `saved` words below an exception frame that enters `body`. */
static uint32_t *prepare(int thread, int fill, int saved)
{
    uint32_t *frame = &stacks[thread][STACK_WORDS - 8];
    memset(stacks[thread], fill, sizeof stacks[thread]);
    memset(frame - saved, 0, 4 * (saved + 8));
    frame[0] = 40 + thread;
    frame[5] = UINT32_MAX;
    frame[6] = (uint32_t)body & ~1u;
    frame[7] = 1 << 24;
    return frame - saved;
}

#if defined THREADX

typedef struct TX_THREAD_STRUCT {
    const char *tx_thread_name;
    uint32_t tx_thread_id, tx_thread_state, tx_thread_priority;
    void *tx_thread_stack_ptr, *tx_thread_stack_start, *tx_thread_suspend_control_block;
    struct {
        uint32_t tx_timer_internal_remaining_ticks;
        void **tx_timer_internal_list_head;
    } tx_thread_timer;
    struct TX_THREAD_STRUCT *tx_thread_created_next;
} TX_THREAD;

typedef struct {
    TX_THREAD *tx_mutex_owner;
    const char *tx_mutex_name;
} TX_MUTEX;

static TX_THREAD threads[THREADS];
static TX_MUTEX mutexes[] = {{&threads[RIGHT], "spi"}, {&threads[LEFT], "i2c"}};
static void *wheel[32];
TX_THREAD *volatile _tx_thread_current_ptr, *volatile _tx_thread_created_ptr;
void **volatile _tx_timer_current_ptr;

static void create(int n)
{
    uint32_t *sp = prepare(n, 0xEF, 9);
    *sp = 0xFFFFFFFD;
    threads[n] = (TX_THREAD){names[n], 0x54485244, 13, 5, sp, stacks[n], &mutexes[n % 2], {0, 0}, &threads[(n + 1) % THREADS]};
    if (n == SLEEPER) {
        threads[n].tx_thread_state = 4;
        threads[n].tx_thread_timer.tx_timer_internal_remaining_ticks = 100;
        threads[n].tx_thread_timer.tx_timer_internal_list_head = &wheel[0];
    }
    _tx_thread_current_ptr = NULL;
    _tx_thread_created_ptr = threads;
    _tx_timer_current_ptr = &wheel[31];
}

#elif defined RTX5

typedef struct thread {
    uint8_t id, state, stack_frame;
    const char *name;
    int8_t priority;
    uint32_t delay;
    void *sp, *stack_mem, *thread_prev;
    struct thread *delay_next;
} osRtxThread_t;

typedef struct {
    uint8_t id;
    const char *name;
    osRtxThread_t *owner_thread;
} osRtxMutex_t;

typedef struct {
    struct {
        uint8_t state;
    } kernel;
    struct {
        osRtxThread_t *delay_list, *wait_list;
    } thread;
} osRtxInfo_t;

static osRtxThread_t threads[THREADS];
static osRtxMutex_t mutexes[] = {{0xF5, "spi", &threads[RIGHT]}, {0xF5, "i2c", &threads[LEFT]}};
volatile osRtxInfo_t osRtxInfo;

static void create(int n)
{
    threads[n] = (osRtxThread_t){0xF1, 0x53, 0xFD, names[n], 5, 70, prepare(n, 0xCC, 8), stacks[n], &mutexes[n % 2], 0};
    stacks[n][0] = 0xE25A2EA5;
    threads[LEFT].delay_next = &threads[RIGHT];
    threads[SLEEPER].state = 0x13;
    threads[SLEEPER].thread_prev = NULL;
    osRtxInfo = (osRtxInfo_t){{2}, {&threads[SLEEPER], &threads[LEFT]}};
}

#else

typedef struct node {
    struct node *next;
} node_t;

static void link_in(node_t *head, node_t *node)
{
    node->next = head->next ? head->next : head;
    head->next = node;
}

#if defined ZEPHYR

struct k_thread {
    struct {
        void *pended_on;
        uint8_t thread_state;
        int8_t prio;
        struct {
            node_t node;
            void (*fn)(void);
            int64_t dticks;
        } timeout;
    } base;
    struct {
        uint32_t v1, others[7], psp;
    } callee_saved;
    struct {
        void *start;
    } stack_info;
};

struct k_mutex {
    uint32_t lock_count;
    node_t wait_q;
    struct k_thread *owner;
};

struct k_thread _k_thread_obj_left, _k_thread_obj_right, sleeper;
struct k_mutex spi = {.owner = &_k_thread_obj_right}, i2c = {.owner = &_k_thread_obj_left};
node_t timeout_list;
volatile struct {
    struct {
        struct k_thread *current;
    } cpus[1];
} _kernel;

__attribute__((noipa)) void z_thread_timeout(void) {}
__attribute__((noipa)) void z_thread_entry(void) {}

static void create(int n)
{
    struct k_thread *thread = (struct k_thread *[]){&_k_thread_obj_left, &_k_thread_obj_right, &sleeper}[n];
    (void)names;
    thread->base.prio = 5;
    thread->base.thread_state = n == SLEEPER ? 4 : 2;
    thread->base.pended_on = n == LEFT ? &spi.wait_q : &i2c.wait_q;
    thread->callee_saved.psp = (uint32_t)prepare(n, 0xAA, 0);
    thread->stack_info.start = stacks[n];
    if (n == SLEEPER) {
        thread->base.timeout.fn = z_thread_timeout;
        thread->base.timeout.dticks = 70;
        link_in(&timeout_list, &thread->base.timeout.node);
    }
    _kernel.cpus[0].current = NULL;
    z_thread_entry();
}

#elif defined RT_THREAD

struct rt_object {
    char name[8];
    uint8_t flag;
    node_t list;
};

struct rt_thread {
    struct rt_object parent;
    node_t tlist;
    void *sp, *stack_addr;
    uint8_t current_priority;
    struct {
        struct rt_object parent;
        void *parameter;
        uint32_t timeout_tick;
    } thread_timer;
};

struct rt_mutex {
    struct {
        struct rt_object parent;
        node_t suspend_thread;
    } parent;
    struct rt_thread *owner;
};

static struct rt_thread threads[THREADS];
static struct rt_mutex mutexes[] = {
    {.parent.parent.name = "spi", .owner = &threads[RIGHT]},
    {.parent.parent.name = "i2c", .owner = &threads[LEFT]},
};
struct {
    enum { RT_Object_Class_Thread = 1, RT_Object_Class_Mutex = 3 } type;
    node_t object_list;
} _object_container[] = {{.type = RT_Object_Class_Thread}, {.type = RT_Object_Class_Mutex}};
volatile node_t rt_thread_priority_table[1];
struct rt_thread *volatile rt_current_thread;
volatile uint32_t rt_tick;

static void create(int n)
{
    struct rt_thread *thread = &threads[n];
    *thread = (struct rt_thread){.tlist = {&thread->tlist}, prepare(n, '#', 9), stacks[n], 5, {.parameter = thread, 100}};
    strcpy(thread->parent.name, names[n]);
    link_in(&_object_container[0].object_list, &thread->parent.list);
    if (n == SLEEPER) {
        thread->thread_timer.parent.flag = 1;
    } else {
        link_in(&_object_container[1].object_list, &mutexes[n].parent.parent.list);
        link_in(&mutexes[n].parent.suspend_thread, &thread->tlist);
    }
    rt_thread_priority_table[0].next = NULL;
    rt_current_thread = NULL;
    rt_tick = 30;
}

#endif
#endif

__attribute__((noipa)) void settled(void)
{
    for (;;) {
    }
}

int main(void)
{
    for (int thread = 0; thread < THREADS; thread++) {
        create(thread);
    }
    settled();
}
