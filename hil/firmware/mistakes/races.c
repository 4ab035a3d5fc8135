/* Updates that an interrupt breaks into. */
#include "mistakes.h"

enum { ROUNDS = 900 };

static void (*volatile on_tick)(void);

void SysTick_Handler(void)
{
    on_tick();
}

/* Has SysTick call `hook` every few hundred cycles, or with NULL stops it. */
static void interrupt_often(void (*hook)(void))
{
    REGISTER(0xE000E010) = 0;
    if (hook) {
        on_tick = hook;
        REGISTER(0xE000E014) = 330;
        REGISTER(0xE000E018) = 0;
        REGISTER(0xE000E010) = 7;
    }
}

/* Runs `update` again and again, at every phase of the interrupt. The twin masks it meanwhile. */
static void contend(void (*update)(void), void (*interrupt)(void))
{
    interrupt_often(interrupt);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        for (uint32_t pause = round * round % 7; pause > 0; pause--) {
            use(NULL);
        }
        if (is_twin) {
            __asm volatile("cpsid i" ::: "memory");
        }
        update();
        __asm volatile("cpsie i" ::: "memory");
    }
    interrupt_often(NULL);
}

volatile uint32_t waiting;

static void produce(void)
{
    waiting++;
}

static void consume(void)
{
    waiting--; /* guilty: shared_counter. */
}

BUG shared_counter(void)
{
    contend(consume, produce);
}

volatile uint8_t events;

static void raise_event(void)
{
    events ^= 0x10;
}

static void toggle_busy(void)
{
    events ^= 1; /* guilty: shared_flags. */
}

BUG shared_flags(void)
{
    contend(toggle_busy, raise_event);
}

static volatile struct {
    unsigned received : 4;
    unsigned sent : 4;
} link;

static void count_received(void)
{
    link.received++;
}

static void count_sent(void)
{
    link.sent++; /* guilty: neighbouring_bit_fields. */
}

BUG neighbouring_bit_fields(void)
{
    contend(count_sent, count_received);
}

static void take_some(void)
{
    uint32_t before = waiting;
    act();
    waiting = before - 2; /* guilty: stale_copy_written_back. */
}

BUG stale_copy_written_back(void)
{
    contend(take_some, produce);
}

#ifdef __ARM_FP
static volatile float energy;

static void charge(void)
{
    energy += 2.5f;
}

static void discharge(void)
{
    energy -= 0.25f; /* guilty: shared_float. */
}

BUG shared_float(void)
{
    contend(discharge, charge);
}
#endif

#ifdef STM32F4
#define GPIOA_ODR REGISTER(0x40020014)

static void blink_fast(void)
{
    GPIOA_ODR ^= 2;
}

static void blink_slowly(void)
{
    GPIOA_ODR ^= 1; /* guilty: shared_port. */
}

BUG shared_port(void)
{
    REGISTER(0x40023830) |= 1;
    contend(blink_slowly, blink_fast);
}
#endif
