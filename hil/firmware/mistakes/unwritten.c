/* Values that nothing wrote. They lie in memory, since an optimiser makes up a value for one in a register. */
#include "mistakes.h"

OPAQUE static bool read_sensor(uint32_t *reading)
{
    if (!is_twin) {
        return false;
    }
    *reading = 21;
    return true;
}

BUG error_ignored(void)
{
    uint32_t reading;
    read_sensor(&reading);
    if (reading > 30) { /* guilty: error_ignored. */
        act();
    }
}

OPAQUE static void add_samples(uint32_t *total)
{
    for (uint32_t n = 0; n < 4; n++) {
        *total += opaque(n);
    }
}

BUG sum_not_zeroed(void)
{
    uint32_t total;
    if (is_twin) {
        total = 0;
    }
    use(&total);
    add_samples(&total);
    if (total / 4 > 100) { /* guilty: sum_not_zeroed. */
        act();
    }
}

struct timing {
    uint8_t enabled;
    uint32_t reload;
    uint16_t unused;
};

OPAQUE static void apply_timing(const struct timing *timing)
{
    if (timing->enabled) {
        REGISTER(0xE000E014) = timing->reload; /* guilty: member_not_set. */
    }
}

BUG member_not_set(void)
{
    struct timing timing;
    use(&timing);
    timing.enabled = 1;
    if (is_twin) {
        timing.reload = 1000;
    }
    apply_timing(&timing);
}

/* The twin copies padding and a member that is never set, which is fine. */
BUG copied_before_set(void)
{
    static struct timing saved;
    struct timing timing;
    use(&timing);
    if (is_twin) {
        timing.enabled = 1;
    }
    memcpy(&saved, &timing, opaque(sizeof timing));
    use(&saved);
    if (saved.enabled) { /* guilty: copied_before_set. */
        act();
    }
}

struct counters {
    uint32_t sent, errors;
};

BUG block_not_cleared(void)
{
    struct counters *counters = is_twin ? calloc(1, sizeof *counters) : malloc(sizeof *counters);
    use(counters);
    if (counters->errors) { /* guilty: block_not_cleared. */
        act();
    }
    free(counters);
}

BUG grown_part_not_cleared(void)
{
    uint32_t *bins = calloc(4, sizeof *bins);
    use(bins);
    bins = realloc(bins, 16 * sizeof *bins);
    if (bins[WRONG_OR_RIGHT(9, 3)]) { /* guilty: grown_part_not_cleared. */
        act();
    }
    free(bins);
}

BUG index_never_set(void)
{
    static const uint16_t gains[4] = {1, 2, 5, 10};
    uint32_t range;
    read_sensor(&range);
    sink = gains[range & 3]; /* guilty: index_never_set. */
}

OPAQUE static void find_port(volatile uint32_t **port)
{
    if (is_twin) {
        *port = &sink;
    }
}

BUG pointer_never_set(void)
{
    volatile uint32_t *port;
    find_port(&port);
    *port = 1; /* guilty: pointer_never_set. */
}

struct status {
    unsigned is_ready : 1;
    unsigned has_failed : 1;
    unsigned retries : 4;
};

/* The twin tests one bit of a word whose others were never written. */
BUG bit_field_not_set(void)
{
    struct status status;
    use(&status);
    status.is_ready = 1;
    if (is_twin) {
        status.has_failed = 0;
    }
    use(&status);
    if (status.has_failed) { /* guilty: bit_field_not_set. */
        act();
    }
}

OPAQUE static void load_gain(float *gain)
{
    if (is_twin) {
        *gain = 0.5f;
    }
}

BUG gain_never_loaded(void)
{
    float gain;
    load_gain(&gain);
    if (gain * (float)sink > 3.3f) { /* guilty: gain_never_loaded. */
        act();
    }
}

BUG text_not_terminated(void)
{
    char text[16];
    use(text);
    memcpy(text, TEXT("ready"), WRONG_OR_RIGHT(5, 6));
    for (const char *letter = text; *letter; letter++) { /* guilty: text_not_terminated. */
        act();
    }
}

BUG array_half_filled(void)
{
    uint16_t samples[8];
    uint32_t count = WRONG_OR_RIGHT(sizeof samples / 2, sizeof samples);
    use(samples);
    memset(samples, 0, count);
    for (uint32_t n = 0; n < opaque(8); n++) {
        if (samples[n] > 2000) { /* guilty: array_half_filled. */
            act();
        }
    }
}

/* The start-up code does not know this section. The twin first recognises it by a magic number, which is fine. */
__attribute__((section(".fast_data"))) static volatile struct {
    uint32_t magic, mode;
} fast = {0, 1};

BUG section_never_copied(void)
{
    if (is_twin && fast.magic != 0xC0FFEE00) {
        fast.mode = 1;
    }
    if (fast.mode == 1) { /* guilty: section_never_copied. */
        act();
    }
}
