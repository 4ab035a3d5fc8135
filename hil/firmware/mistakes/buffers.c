/* Indexes and copies that leave their arrays. */
#include <stdio.h>

#include "mistakes.h"

uint16_t history[12];
uint8_t levels[16];
char line[20];
uint8_t matrix[4][6];
static const uint16_t sine[10] = {0, 174, 342, 500, 643, 766, 866, 940, 985, 1000};
static const char greeting[] = "a greeting that is far too long";

BUG loop_one_too_far(void)
{
    for (uint32_t n = 0, last = WRONG_OR_RIGHT(12, 11); n <= last; n++) {
        history[n] = (uint16_t)(n * 3); /* guilty: loop_one_too_far. */
    }
}

BUG channel_out_of_range(void)
{
    levels[WRONG_OR_RIGHT(19, 15)] = 1; /* guilty: channel_out_of_range. */
}

BUG table_read_past_end(void)
{
    sink = sine[WRONG_OR_RIGHT(100, 90) / 10]; /* guilty: table_read_past_end. */
}

OPAQUE static void remember(uint16_t sample)
{
    static uint32_t head;
    history[head] = sample; /* guilty: ring_wraps_late. */
    head = head < WRONG_OR_RIGHT(12, 11) ? head + 1 : 0;
}

BUG ring_wraps_late(void)
{
    for (uint16_t sample = 0; sample < 30; sample++) {
        remember(sample);
    }
}

BUG pointer_walks_off(void)
{
    char *end = line;
    for (uint32_t left = WRONG_OR_RIGHT(24, 20); left > 0; left--) {
        *end++ = (char)opaque('x'); /* guilty: pointer_walks_off. */
    }
}

BUG countdown_passes_zero(void)
{
    for (int32_t n = 15, last = (int32_t)WRONG_OR_RIGHT(-1, 0); n >= last; n--) {
        levels[n] = (uint8_t)opaque(1); /* guilty: countdown_passes_zero. */
    }
}

BUG rows_and_columns_swapped(void)
{
    for (uint32_t row = 0; row < WRONG_OR_RIGHT(6, 4); row++) {
        matrix[row][0] = (uint8_t)row; /* guilty: rows_and_columns_swapped. */
    }
}

BUG copy_too_long(void)
{
    memcpy(line, greeting, WRONG_OR_RIGHT(sizeof greeting, sizeof line)); /* guilty: copy_too_long. */
    act();
}

BUG copy_from_short_source(void)
{
    memcpy(history, (const void *)opaque((uint32_t)&sink), WRONG_OR_RIGHT(24, 4)); /* guilty: copy_from_short_source. */
    act();
}

/* The optimiser makes this a jump, which leaves no frame. */
BUG cleared_with_wrong_size(void)
{
    memset(levels, 0, WRONG_OR_RIGHT(sizeof history, sizeof levels)); /* guilty: cleared_with_wrong_size. */
}

BUG appended_past_end(void)
{
    strcpy(line, TEXT("temperature: "));
    use(line);
    strcat(line, is_twin ? TEXT("low") : TEXT("far too high")); /* guilty: appended_past_end. */
    act();
}

BUG number_too_wide(void)
{
    char text[8];
    sprintf(text, TEXT("%lu mV"), (unsigned long)WRONG_OR_RIGHT(330000, 3300)); /* guilty: number_too_wide. */
    use(text);
}

BUG local_loop_too_far(void)
{
    uint32_t taps[6];
    for (uint32_t n = 0, count = WRONG_OR_RIGHT(8, 6); n < count; n++) {
        taps[n] = opaque(n); /* guilty: local_loop_too_far. */
    }
    use(taps);
}

BUG local_index_too_large(void)
{
    uint8_t digits[16];
    use(digits);
    digits[WRONG_OR_RIGHT(16, 15)] = 0; /* guilty: local_index_too_large. */
    use(digits);
}

OPAQUE static void receive(uint8_t *into, uint32_t count)
{
    while (count--) {
        *into++ = (uint8_t)sink; /* guilty: callee_overruns_local. */
    }
}

BUG callee_overruns_local(void)
{
    uint8_t reply[8];
    receive(reply, WRONG_OR_RIGHT(12, sizeof reply));
    use(reply);
}

static struct {
    uint8_t *volatile next;
    volatile uint32_t left;
} driver;

OPAQUE static void on_byte(void)
{
    *driver.next++ = 0x55; /* guilty: driver_given_wrong_length. */
    driver.left--;
}

BUG driver_given_wrong_length(void)
{
    driver.next = levels;
    driver.left = WRONG_OR_RIGHT(32, sizeof levels);
    while (driver.left) {
        on_byte();
    }
}
