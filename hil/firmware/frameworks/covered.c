/* Code whose coverage is compared with gcov's. It builds for the host too. */
#include <stdio.h>

static volatile int sink;

static inline int twice(int value)
{
    return 2 * value;
}

static __attribute__((noinline)) int classify(int value)
{
    switch (value) { /* switch */
    case 0:
        sink = 3;
        break;
    case 1:
        sink += 5;
        break;
    case 2:
        sink ^= 9;
        break;
    case 3:
        sink *= 7;
        break;
    case 4:
        sink -= 11;
        break;
    default:
        puts("out of range");
        break;
    }
    return sink;
}

static __attribute__((noinline)) int limit(int value, int most)
{
    int spare = most;
    if (value > spare) { /* one way */
        sink = value;
    }
    if (value & 1) { /* both ways */
        sink = twice(value);
    } else {
        puts("even");
    }
    return value;
}

__attribute__((noinline)) void unused(void)
{
    if (sink) { /* not reached */
        puts("unused");
    }
}

int main(void)
{
    int total = 0;
    for (int index = sink; index < 3; index++) {
        total += limit(index, 100 + sink);
        total += classify(index);
    }
    if (sink == 12345) {
        unused();
    }
    sink = total;
    puts("covered.c:1:runs:PASS\n1 Tests 0 Failures 0 Ignored");
    return 0;
}
