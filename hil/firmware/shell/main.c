/* Obeys one command a line, from RTT or the UART, and answers where it was asked. It sleeps in between. */
#include <stdbool.h>
#include <string.h>

#include "rtt.h"
#include "tick.h"
#include "uart.h"

#define REG(address) (*(volatile uint32_t *)(address))

struct terminal {
    int (*read_byte)(void);
    void (*print)(const char *text);
    char line[48];
    uint32_t length;
};

struct settings {
    int16_t offset;
    float gain;
    bool enabled;
};

volatile struct settings settings = {.offset = -5, .gain = 1.5f, .enabled = true};
volatile uint32_t sawtooth; /* 0 to 99 every 100 ms */
volatile uint32_t bumps;
volatile uint32_t work_done;
uint8_t scratch[16];
static bool working;

/* Words of the control block, which are the up channel's. */
extern volatile uint32_t _SEGGER_RTT[];
enum { UP_BUFFER = 7, UP_SIZE, UP_WRITE, UP_READ, UP_MODE };

static uint32_t semihost(uint32_t operation, const void *argument)
{
    register uint32_t r0 __asm("r0") = operation;
    register const void *r1 __asm("r1") = argument;
    __asm volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static void itm_print(const char *text)
{
    for (; *text && (REG(0xE0000E80) & 1) && (REG(0xE0000E00) & 1); text++) {
        while (REG(0xE0000000) == 0) {
        }
        *(volatile char *)0xE0000000 = *text;
    }
}

static uint32_t parse_number(const char *text)
{
    uint32_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++) {
        number = number * 10 + (uint32_t)(*text - '0');
    }
    return number;
}

/* Counts in text, which is much quicker than dividing. */
static void flood(uint32_t lines)
{
    char line[] = "0000000\n";
    while (lines--) {
        rtt_print(line);
        for (char *digit = &line[6]; ++*digit > '9'; digit--) {
            *digit = '0';
        }
    }
}

/* Offers a buffer full of dots the moment that the last one has been taken. */
static void fill(uint32_t times)
{
    memset((void *)_SEGGER_RTT[UP_BUFFER], '.', _SEGGER_RTT[UP_SIZE]);
    while (times--) {
        uint32_t read = _SEGGER_RTT[UP_WRITE];
        while (_SEGGER_RTT[UP_READ] != read) {
        }
        _SEGGER_RTT[UP_WRITE] = (read ? read : _SEGGER_RTT[UP_SIZE]) - 1;
    }
}

__attribute__((noinline)) void bump(void)
{
    bumps++; /* bump */
}

__attribute__((noinline)) void heavy_work(void)
{
    for (uint32_t i = 0; i < 900; i++) {
        work_done++; /* heavy */
    }
}

__attribute__((noinline)) void light_work(void)
{
    for (uint32_t i = 0; i < 100; i++) {
        work_done += 2;
    }
}

__attribute__((noinline)) void load_from_nowhere(void)
{
    bumps = REG(0x30000000); /* bad load */
}

__attribute__((noinline)) void call_nothing(void (*volatile callback)(void))
{
    callback(); /* null call */
    bumps = 0;
}

__attribute__((noinline)) void Error_Handler(void)
{
    for (;;) {
    }
}

static void obey(const struct terminal *terminal, const char *command, const char *argument)
{
    if (!strcmp(command, "echo")) {
        terminal->print(argument);
        terminal->print("\n");
    } else if (!strcmp(command, "offset")) {
        rtt_print(settings.offset < 0 ? "offset is negative\n" : "offset is not negative\n");
    } else if (!strcmp(command, "block")) {
        _SEGGER_RTT[UP_MODE] = 2;
    } else if (!strcmp(command, "flood")) {
        flood(parse_number(argument));
    } else if (!strcmp(command, "fill")) {
        fill(parse_number(argument));
    } else if (!strcmp(command, "bump")) {
        bump();
    } else if (!strcmp(command, "work")) {
        working = true;
    } else if (!strcmp(command, "itm")) {
        itm_print(argument);
        itm_print("\n");
    } else if (!strcmp(command, "semihost")) {
        semihost(4, argument);
        semihost(3, "\n");
    } else if (!strcmp(command, "exit")) {
        semihost(0x20, (const uint32_t[]){0x20026, parse_number(argument)});
    } else if (!strcmp(command, "load")) {
        load_from_nowhere();
    } else if (!strcmp(command, "fail")) {
        Error_Handler();
    } else if (!strcmp(command, "null")) {
        call_nothing(0);
    } else if (!strcmp(command, "reset")) {
        REG(0xE000ED0C) = 0x05FA0004; /* AIRCR */
        for (;;) {
        }
    } else if (!strcmp(command, "watchdog")) {
        REG(0x40003000) = 0xCCCC; /* IWDG_KR: half a second, and nobody feeds it */
    } else {
        terminal->print("unknown command\n"); /* unknown */
    }
    terminal->print("done\n");
}

static void serve(struct terminal *terminal)
{
    for (int byte; (byte = terminal->read_byte()) >= 0;) {
        if (byte == '\n') {
            terminal->line[terminal->length] = '\0';
            terminal->length = 0;
            char *space = strchr(terminal->line, ' ');
            if (space) {
                *space = '\0';
            }
            obey(terminal, terminal->line, space ? space + 1 : "");
        } else if (byte != '\r' && terminal->length < sizeof terminal->line - 1) {
            terminal->line[terminal->length++] = (char)byte;
        }
    }
}

int main(void)
{
    static struct terminal rtt = {.read_byte = rtt_read_byte, .print = rtt_print};
    static struct terminal uart = {.read_byte = uart_read_byte, .print = uart_print};
    rtt_init();
    uart_init(CORE_HZ);
    tick_start();
    scratch[0] = 1;
    uart_print("uart ready\n");
    rtt_print("shell ready\n");
    for (;;) {
        serve(&rtt);
        serve(&uart);
        sawtooth = ticks % 100;
        if (working) {
            heavy_work();
            light_work();
        } else {
            delay_ms(1);
        }
    }
}
