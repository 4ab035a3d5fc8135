#include "rtt.h"

#ifndef RTT_UP_SIZE
#define RTT_UP_SIZE 1024
#endif
#ifdef RTT_BLOCKING
#define RTT_MODE 2
#else
#define RTT_MODE 0
#endif

struct rtt_channel {
    const char *name;
    volatile char *buffer;
    uint32_t size;
    volatile uint32_t write;
    volatile uint32_t read;
    volatile uint32_t mode;
};

struct rtt_control_block {
    volatile char id[16];
    uint32_t up_count;
    uint32_t down_count;
    struct rtt_channel up;
    struct rtt_channel down;
} _SEGGER_RTT;

static char up_buffer[RTT_UP_SIZE];
static char down_buffer[64];

static void open_channel(struct rtt_channel *channel, char *buffer, uint32_t size)
{
    channel->name = "Terminal";
    channel->buffer = buffer;
    channel->size = size;
    channel->mode = RTT_MODE;
}

void rtt_init(void)
{
    _SEGGER_RTT.up_count = 1;
    _SEGGER_RTT.down_count = 1;
    open_channel(&_SEGGER_RTT.up, up_buffer, sizeof up_buffer);
    open_channel(&_SEGGER_RTT.down, down_buffer, sizeof down_buffer);
    __asm volatile("" ::: "memory");
    /* The signature goes in last, and backwards, so that a scan finds neither a half-made block nor this string. */
    static const char reversed[] = "TTR REGGES";
    for (unsigned i = 0; i < 10; i++) {
        _SEGGER_RTT.id[9 - i] = reversed[i];
    }
}

static uint32_t after(const struct rtt_channel *channel, uint32_t offset)
{
    return offset + 1 == channel->size ? 0 : offset + 1;
}

void rtt_print(const char *text)
{
    struct rtt_channel *up = &_SEGGER_RTT.up;
    uint32_t write = up->write;
    for (; *text; text++) {
        while (after(up, write) == up->read) {
            if (up->mode != 2) {
                return;
            }
            up->write = write;
        }
        up->buffer[write] = *text;
        write = after(up, write);
    }
    up->write = write;
}

void rtt_print_number(uint32_t number)
{
    char digits[11];
    char *first = &digits[10];
    *first = '\0';
    do {
        *--first = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    rtt_print(first);
}

int rtt_read_byte(void)
{
    struct rtt_channel *down = &_SEGGER_RTT.down;
    if (down->read == down->write) {
        return -1;
    }
    unsigned char byte = (unsigned char)down->buffer[down->read];
    down->read = after(down, down->read);
    return byte;
}
