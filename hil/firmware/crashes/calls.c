/* Calls and returns that go astray. */
#include <string.h>

#include "gallery.h"

struct transfer {
    uint32_t length;
    void (*on_done)(uint32_t length);
};

OPAQUE static void finish(struct transfer *transfer)
{
    transfer->on_done(transfer->length); /* guilty: null_callback. guilty: freed_callback. */
    sink++;
}

BUG healthy(void)
{
    sink++;
}

BUG null_callback(void)
{
    static struct transfer transfer = {.length = 12};
    finish(&transfer);
    sink++;
}

BUG freed_callback(void)
{
    static struct transfer transfer;
    memset(&transfer, 0xDD, sizeof transfer); /* as a debugging allocator does on free */
    finish(&transfer);
    sink++;
}

uint32_t (*volatile filter_hook)(uint32_t sample);

OPAQUE static uint32_t filter(uint32_t sample)
{
    return filter_hook(sample + 1); /* guilty: null_tail_call. */
}

BUG null_tail_call(void)
{
    sink = filter(3);
}

OPAQUE static void start_application(uint32_t entry)
{
    void (*application)(void) = (void (*)(void))entry;
    application(); /* guilty: even_entry_address. guilty: erased_application. guilty: code_in_no_execute_ram. */
    sink++;
}

BUG even_entry_address(void)
{
    start_application((uint32_t)healthy & ~1u);
    sink++;
}

BUG erased_application(void)
{
    start_application(0x0800F001);
    sink++;
}

BUG code_in_no_execute_ram(void)
{
    static volatile uint16_t patch[128] __attribute__((aligned(256)));
    patch[0] = 0x4770; /* bx lr */
    protect(patch, NO_EXECUTE);
    start_application((uint32_t)patch | 1);
    sink++;
}

static const char long_name[] = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

OPAQUE static uint32_t first_letter(const char *text)
{
    char name[8];
    strcpy(name, text); /* guilty: string_smashes_return. */
    return *(volatile char *)name;
}

BUG string_smashes_return(void)
{
    sink = first_letter(long_name);
}

OPAQUE static void fill(volatile uint32_t *words, unsigned count)
{
    while (count--) {
        *words++ = 0x55555555;
    }
}

OPAQUE static uint32_t average(void)
{
    volatile uint32_t readings[4];
    fill(readings, 8); /* guilty: loop_smashes_return. */
    return readings[0];
}

BUG loop_smashes_return(void)
{
    sink = average();
}

uintptr_t __stack_chk_guard = 0x5AFE5AFE;

OPAQUE void __stack_chk_fail(void)
{
    sleep_for_ever();
}

OPAQUE __attribute__((stack_protect)) static uint32_t parse_header(const char *packet, unsigned length)
{
    char header[8];
    memcpy(header, packet, length); /* guilty: canary_overwritten. */
    return *(volatile char *)header;
}

BUG canary_overwritten(void)
{
    sink = parse_header(long_name, 12);
}

OPAQUE static uint32_t walk(uint32_t depth)
{
    volatile uint32_t path[60];
    path[0] = depth;
    if (depth == UINT32_MAX) {
        return 0;
    }
    uint32_t below = walk(depth + 1); /* guilty: endless_recursion. */
    return below + path[0];
}

BUG endless_recursion(void)
{
    sink = walk(0);
}

#if __ARM_ARCH >= 8
BUG recursion_with_stack_limit(void)
{
    __asm volatile("mov r0, sp\n sub r0, #4096\n msr msplim, r0" ::: "r0");
    sink = walk(0);
}
#endif

OPAQUE static uint32_t render(void) { /* guilty: huge_local_array. */
    volatile uint32_t frame_buffer[320 * 240];
    fill(frame_buffer, 4);
    return frame_buffer[0];
}

BUG huge_local_array(void)
{
    sink = render();
}

BUG interrupt_without_handler(void)
{
    raise_interrupt(23);
    sink++;
}

BUG empty_vector(void)
{
    static volatile uint32_t ram_vectors[64] __attribute__((aligned(512)));
    const volatile uint32_t *flash_vectors = &REGISTER(0x08000000);
    for (unsigned n = 0; n < 16 + 7; n++) {
        ram_vectors[n] = flash_vectors[n];
    }
    VTOR = (uint32_t)ram_vectors;
    raise_interrupt(23);
    sink++;
}

BUG supervisor_call_while_masked(void)
{
    __asm volatile("cpsid i");
    __asm volatile("svc 1"); /* guilty: supervisor_call_while_masked. */
    sink++;
}

struct driver {
    int *status;
    const struct operations {
        void (*open)(int);
    } *operations;
} *volatile unprobed;

BUG call_through_null_object(void)
{
    unprobed->operations->open(1); /* guilty: call_through_null_object. */
    sink++;
}
