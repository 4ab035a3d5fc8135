/* Values of every shape, for a debugger to read. It is valid C and C++; comments mark where the tests stop. */
#include "values.h"

#define LEVEL 1

struct flags {
    unsigned ready : 1;
    bool armed : 1;
    int trim : 5;
    enum colour colour : 3;
    unsigned : 0;
    uint32_t wide : 27;
    uint64_t huge : 40;
    int8_t last : 3;
};

struct __attribute__((packed)) frame {
    uint8_t kind;
    uint32_t length;
    uint16_t low : 11;
    uint32_t straddling : 30;
    double scale;
};

struct message {
    char name[8];
    union {
        uint32_t word;
        uint8_t bytes[4];
        struct {
            uint16_t low, high;
        };
    };
    struct point corners[2];
    const char *text;
    int (*handler)(int);
};

KEEP int8_t i8 = -128;
KEEP uint8_t u8 = 200;
KEEP int16_t i16 = -12345;
KEEP uint16_t u16 = 65535;
KEEP int32_t i32 = -2000000000;
KEEP uint32_t u32 = 4000000000u;
KEEP int64_t i64 = -1234567890123456789LL;
KEEP uint64_t u64 = 0xfedcba9876543210ULL;
KEEP float single = 0.1f;
KEEP double precise = -2.718281828459045;
KEEP bool truth = true;
KEEP char letter = 'q';
KEEP state_t state = RUNNING;
KEEP state_t failed = FAILED;
KEEP struct flags flags = {1, true, -7, BLUE, 0x5abcdef, 0x123456789aULL, -2};
KEEP struct frame frame = {7, 0x11223344, 0x5a5, 0x2badf00d, 1.5};
KEEP struct message message = {"uart", {0x04030201}, {{1, -2}, {3, -4}}, "say \"hi\"\n", consume};
KEEP int grid[2][3][2] = {{{1, 2}, {3, 4}, {5, 6}}, {{7, 8}, {9, 10}, {11, 12}}};
KEEP const char *names[3] = {"one", "två", 0};
KEEP uint8_t line[8] = "AT+OK";
KEEP uint16_t samples[600];
extern struct node first;
KEEP struct node second = {2, &first};
struct node first = {1, &second};
KEEP int *cursor = &grid[1][0][0];
KEEP volatile uint32_t *data_register = &UART->DR;
KEEP volatile char *data_character = (volatile char *)&UART->DR;
KEEP static int twin = 11;
KEEP volatile uint32_t laps;
static const int folded = 77;

NOINLINE static int helper(int value)
{
    static int calls;
    calls++;

    /* no code here */
    twin += value + calls; /* in the first helper */
    return twin;
}

NOINLINE static int factorial(int n)
{
    if (n <= 1) {
        return consume(n); /* at the bottom */
    }
    int below = factorial(n - 1);
    return consume(below * n) + n;
}

/* Its arguments are dead after the first call, so only the caller knows them. */
NOINLINE int forgetful(int lost, int doubled)
{
    consume(lost + doubled);
    sink = 1; /* arguments forgotten */
    return consume(2) + 1;
}

NOINLINE int64_t in_pieces(struct point by_value, int64_t wide, uint8_t narrow, int16_t on_stack, const char *text)
{
    struct point moved = {(int16_t)(by_value.x + narrow), (int16_t)(by_value.y - on_stack)};
    int64_t sum = wide + consume(moved.x);
    const int *pointer = &folded;
    state_t local_state = narrow > 100 ? FAILED : RUNNING;
    consume(moved.y + *pointer); /* in pieces */
    consume(local_state + text[0]);
    return sum + moved.x;
}

NOINLINE int shadows(int depth)
{
    int name = consume(depth);
    {
        int name = consume(depth + 10);
        char buffer[6] = "inner";
        __asm volatile("" ::"r"(buffer) : "memory");
        consume(name); /* in the inner block */
    }
    return consume(name) + 1;
}

INLINE int twice_clamped(int value)
{
    int doubled = value * 2;
    return clamp(doubled, 50) + consume(doubled);
}

NOINLINE int inlining(int seed)
{
    int result = twice_clamped(seed); /* calls an inlined function */
    result += clamp(result, 7);
    return consume(result) + 1;
}

NOINLINE int variable_length(int count)
{
#ifdef __cplusplus
    int squares[4];
#else
    int squares[count];
#endif
    for (int index = 0; index < count; index++) {
        squares[index] = index * index;
    }
    __asm volatile("" ::"r"(squares) : "memory");
    return consume(squares[count - 1]) + count; /* array filled */
}

NOINLINE int choose(enum colour colour)
{
    switch (colour) {
    case RED:
        return consume(10) + 1;
    case GREEN:
        sink = 20;
        break;
    default:
        sink = 30;
    }
    return message.handler(3) + 2;
}

#ifndef __cplusplus
static void use_classes(void)
{
}
#endif

NOINLINE int main(void)
{
    struct point start = {(int16_t)(sink + 5), -6};
    int three = consume(3); /* first statement */
    helper(three);
    other_work(three);
    factorial(three + 1);
    forgetful(three, 42);
    in_pieces(start, i64, u8, i16, names[0]);
    scale(single * 25, precise, three);
    shadows(three);
    inlining(three + 30);
    variable_length(three + 1);
    choose((enum colour)(three - 2));
    use_classes();
    consume(first.value + three); /* last statement */
    for (;;) {
        laps = laps + 1;
    }
}
