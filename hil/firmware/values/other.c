/* A second file, with names that the first has too. */
#include "values.h"

#define LEVEL 2

struct hidden {
    uint8_t key[4];
    state_t state;
};

static struct hidden storage = {{1, 2, 3, 4}, FAILED};
KEEP struct hidden *secret = &storage;
KEEP volatile int sink;
KEEP static int twin = 22;
int unused_variable = 9;

/* The C++ program refers to these for its type information, which nothing reads. */
KEEP void *_ZTVN10__cxxabiv117__class_type_infoE[3];
KEEP void *_ZTVN10__cxxabiv120__si_class_type_infoE[3];
KEEP void *_ZTVN10__cxxabiv121__vmi_class_type_infoE[3];

NOINLINE static int helper(int value)
{
    twin += value; /* in the second helper */
    return twin;
}

int unused_function(int value)
{
    return value * unused_variable; /* never linked */
}

NOINLINE int consume(int value)
{
    sink = sink + value; /* in consume */
    /* Whatever a call may destroy is destroyed. */
    __asm volatile("movs r0, #0\n movs r1, #1\n movs r2, #2\n movs r3, #3" ::: "r0", "r1", "r2", "r3", "cc");
    return sink;
}

NOINLINE int other_work(int count)
{
    int total = 0;
    for (int index = 0; index < count; index++) { /* the loop's head */
        total += clamp(index * 3, 5);
        total += helper(index); /* the loop's body */
    }
    return total;
}

NOINLINE float scale(float factor, double offset, int shift)
{
    float product = factor * (float)shift;
    consume(shift);
    sink = (int)product; /* in scale */
    consume(offset > 1.0);
    return product + factor;
}
