/* Types and inline functions that both files of the program use. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* The linker keeps one section whole, though the program reads little of it. */
#define KEEP __attribute__((used, section(".data.kept")))
#define NOINLINE __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))

typedef enum { IDLE, RUNNING = 257, FAILED = -3 } state_t;
enum colour { RED, GREEN, BLUE };

struct point {
    int16_t x, y;
};

struct node {
    int value;
    struct node *next;
};

struct hidden;

typedef struct {
    volatile uint32_t SR, DR, BRR;
} uart_t;

#define PERIPHERALS 0x40000000UL
#define UART_BASE (PERIPHERALS + 0x4400UL)
#define UART ((uart_t *)UART_BASE)
#define UNSIGNED(number) number##UL
#define BIT(position) (UNSIGNED(1) << (position))
#define READY BIT(5)
#define SUM 1 + 2

#ifdef __cplusplus
extern "C" {
#endif
extern volatile int sink;
extern struct hidden *secret;
int consume(int value);
int other_work(int count);
float scale(float factor, double offset, int shift);
#ifdef __cplusplus
}
#endif

INLINE int clamp(int value, int limit)
{
    int bounded = value > limit ? limit : value;
    sink = bounded; /* in clamp */
    return bounded;
}
