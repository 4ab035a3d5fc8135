/* Firmware that gives up, hangs or is reset, mostly without any fault. */
#include <assert.h>
#include <stdlib.h>

#include "gallery.h"

OPAQUE _Noreturn void Error_Handler(void)
{
    __asm volatile("cpsid i");
    sleep_for_ever();
}

OPAQUE static int start_peripheral(int number)
{
    return number == 1;
}

BUG init_fails(void)
{
    if (start_peripheral(1) != 0) {
        Error_Handler(); /* guilty: init_fails. */
    }
    sink++;
}

/* The optimiser makes the three calls one. */
BUG second_init_fails(void)
{
    if (start_peripheral(0) != 0) {
        Error_Handler();
    }
    if (start_peripheral(1) != 0) {
        Error_Handler(); /* guilty: second_init_fails. */
    }
    if (start_peripheral(2) != 0) {
        Error_Handler();
    }
    sink++;
}

/* As in a CubeMX main.c, where the optimiser inlines it. */
static void _Error_Handler(void)
{
    __asm volatile("cpsid i");
    while (1) {
    }
}

BUG inlined_error_handler(void)
{
    if (start_peripheral(0) != 0) {
        _Error_Handler();
    }
    if (start_peripheral(1) != 0) {
        _Error_Handler(); /* guilty: inlined_error_handler. */
    }
    if (start_peripheral(2) != 0) {
        _Error_Handler();
    }
    sink++;
}

/* In place of the C library's, which brings all of stdio with it. */
OPAQUE void __assert_func(const char *file, int line, const char *function, const char *expression)
{
    sink = (uint32_t)file + (uint32_t)line + (uint32_t)function + (uint32_t)expression;
    abort();
}

OPAQUE void _exit(int status)
{
    sink = (uint32_t)status;
    sleep_for_ever();
}

OPAQUE static void set_duty(unsigned percent)
{
    assert(percent <= 100); /* guilty: assertion_fails. */
    sink = percent;
}

BUG assertion_fails(void)
{
    set_duty(140);
    sink++;
}

/* As CubeMX writes it in FreeRTOSConfig.h: no call is left to find. */
#define configASSERT(condition) if (!(condition)) { __asm volatile("cpsid i"); for (;;) {} }

OPAQUE static void select_channel(unsigned channel)
{
    configASSERT(channel < 4); /* guilty: looping_assertion_fails. */
    sink = channel;
}

BUG looping_assertion_fails(void)
{
    select_channel(9);
    sink++;
}

BUG aborts(void)
{
    if (start_peripheral(1) != 0) {
        abort(); /* guilty: aborts. */
    }
    sink++;
}

OPAQUE static uint32_t mode_divisor(unsigned mode)
{
    if (mode > 2) {
        __builtin_trap(); /* guilty: unreachable_reached. */
    }
    return mode + 1;
}

BUG unreachable_reached(void)
{
    sink = mode_divisor(5);
}

BUG breakpoint_left_in(void)
{
    __asm volatile("bkpt 1"); /* guilty: breakpoint_left_in. */
    sink++;
}

BUG watchdog_starved(void)
{
    REGISTER(0x40003000) = 0xCCCC; /* start */
    REGISTER(0x40003000) = 0x5555; /* unlock */
    REGISTER(0x40003008) = 8;      /* a millisecond */
    REGISTER(0x40003000) = 0xAAAA; /* reload */
}

volatile uint32_t conversion_done;

BUG waits_for_ever(void)
{
    while (!conversion_done) {} /* guilty: waits_for_ever. */
    sink++;
}
