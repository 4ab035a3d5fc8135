/* Loads, stores and arithmetic that the core refuses. */
#include <stddef.h>
#include <string.h>

#include "gallery.h"

struct port {
    uint32_t flags;
    uint32_t timeout_ms;
    uint32_t baud;
};

OPAQUE static void set_baud(struct port *port, uint32_t baud)
{
    port->baud = baud; /* guilty: null_member_write. */
}

BUG null_member_write(void)
{
    protect(NULL, NO_ACCESS);
    set_baud(NULL, 9600);
    sink++;
}

OPAQUE static uint32_t name_length(const char *name)
{
    return strlen(name) + 1; /* guilty: null_string. */
}

BUG null_string(void)
{
    protect(NULL, NO_ACCESS);
    sink = name_length(NULL);
}

struct node {
    struct node *next;
    uint32_t value;
};

OPAQUE static uint32_t second_value(const struct node *list)
{
    return list->next->value; /* guilty: freed_node. guilty: empty_list. */
}

BUG freed_node(void)
{
    static struct node node;
    memset(&node, 0xDC, sizeof node);
    sink = second_value(&node);
}

/* Address 0 mirrors flash, so the first load succeeds and yields the initial stack pointer. */
BUG empty_list(void)
{
    sink = second_value(NULL);
}

uint32_t samples[16];

OPAQUE static uint32_t sample_at(uint16_t index)
{
    return samples[index]; /* guilty: index_out_of_bounds. */
}

BUG index_out_of_bounds(void)
{
    sink = sample_at((uint16_t)-1);
}

struct record {
    uint32_t crc;
    uint8_t payload[1020];
};

struct record records[1];

OPAQUE static uint32_t total_crc(const struct record *record, size_t count)
{
    uint32_t total = 0;
    while (count--) {
        total += record++->crc; /* guilty: count_underflow. */
    }
    return total;
}

BUG count_underflow(void)
{
    size_t stored = 0;
    sink = total_crc(records, stored - 1);
}

OPAQUE static void draw_pixel(volatile uint32_t *screen, uint32_t colour)
{
    *screen = colour; /* guilty: write_to_absent_sdram. */
    __asm volatile("nop\n nop\n nop\n nop\n nop\n nop\n nop\n nop");
}

BUG write_to_absent_sdram(void)
{
    draw_pixel((uint32_t *)0xD0000000, 0xFF00FF);
    sink++;
}

OPAQUE static void load_settings(void *settings, const void *stored, size_t size)
{
    memcpy(settings, stored, size); /* guilty: copy_from_absent_flash. */
    sink++;
}

BUG copy_from_absent_flash(void)
{
    load_settings(samples, (const void *)0x70000000, sizeof samples);
    sink++;
}

static uint8_t packet[16] __attribute__((aligned(8)));

OPAQUE static uint32_t timestamp(const uint8_t *bytes)
{
    uint64_t time = *(const volatile uint64_t *)(bytes + 1); /* guilty: misaligned_cast. */
    return (uint32_t)time ^ (uint32_t)(time >> 32);
}

BUG misaligned_cast(void)
{
    sink = timestamp(packet);
}

OPAQUE static uint32_t field(const uint32_t *word)
{
    return *word; /* guilty: misaligned_word. */
}

BUG misaligned_word(void)
{
    CCR |= 1 << 3;
    sink = field((const uint32_t *)(packet + 2));
}

uint32_t calibration[64] __attribute__((aligned(256)));

OPAQUE static void recalibrate(uint32_t gain)
{
    calibration[3] = gain; /* guilty: write_to_protected_table. */
}

BUG write_to_protected_table(void)
{
    protect(calibration, READ_ONLY);
    recalibrate(7);
    sink++;
}

BUG write_to_protected_peripheral(void)
{
    protect(&REGISTER(0x40004400), NO_ACCESS);
    REGISTER(0x40004400) = 1; /* guilty: write_to_protected_peripheral. */
    sink++;
}

#if __ARM_ARCH >= 7
OPAQUE static uint32_t mean(uint32_t total, uint32_t count)
{
    return total / count; /* guilty: divide_by_zero. */
}

BUG divide_by_zero(void)
{
    CCR |= 1 << 4;
    sink = mean(100, 0);
}

BUG unprivileged_system_access(void)
{
    __asm volatile("mrs r0, control\n orr r0, #1\n msr control, r0\n isb" ::: "r0");
    sink = REGISTER(0xE000E018); /* guilty: unprivileged_system_access. */
}
#endif

#ifdef __ARM_FP
OPAQUE static uint32_t to_millivolts(uint32_t counts)
{
    return (uint32_t)((float)counts * 0.8f); /* guilty: fpu_left_off. */
}

BUG fpu_left_off(void)
{
    CPACR = 0;
    barrier();
    sink = to_millivolts(100);
}
#endif
