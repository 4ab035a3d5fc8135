/* Speaks like Unity, over RTT, for the tests that may need no compiler. It runs two suites, and never exits. */
#include "mishaps.h"
#include "rtt.h"

static int count, failures;
static const char *complaint;

__attribute__((noipa)) void UnityBegin(void)
{
    count = failures = 0;
}

__attribute__((noipa)) void UnityDefaultTestRun(void (*test)(void), const char *name, int line)
{
    complaint = 0;
    count++;
    test();
    failures += complaint != 0;
    rtt_print("stand_in.c:"), rtt_print_number(line), rtt_print(":"), rtt_print(name);
    rtt_print(complaint ? ":FAIL: " : ":PASS"), rtt_print(complaint ? complaint : ""), rtt_print("\n");
}

static void UnityEnd(void)
{
    rtt_print_number(count), rtt_print(" Tests "), rtt_print_number(failures), rtt_print(" Failures 0 Ignored \n");
}

#define RUN_TEST(test) UnityDefaultTestRun(test, #test, __LINE__)

static __attribute__((noipa)) int clamp(int value)
{
    if (value > 9) { /* decision */
        rtt_print("too large\n"); /* never */
    }
    return value; /* twice */
}

int samples[4];

static __attribute__((noipa)) void fill(int *values, int length)
{
    for (int index = 0; index < length; index++) {
        values[index] = 0; /* overruns */
    }
}

static void passes(void) { clamp(clamp(1)); }
static void fails(void) { rtt_print("its \033[31mown\001 text\n"), complaint = "Expected <5> & \"more\""; }
static void crashes(void) { crash(); }
static void hangs(void) { hang(); }
static void resets(void) { *(volatile unsigned *)0xE000ED0C = 0x05FA0004, hang(); }
static void overruns(void) { fill(samples, 5); }
static void passes_last(void) {}

int main(void)
{
    rtt_init();
    UnityBegin();
    RUN_TEST(passes);
    UnityEnd();

    UnityBegin();
    RUN_TEST(fails); /* fails */
    RUN_TEST(crashes);
    RUN_TEST(hangs);
    RUN_TEST(resets);
    RUN_TEST(overruns);
    RUN_TEST(passes_last);
    UnityEnd();
}
