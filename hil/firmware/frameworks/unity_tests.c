/* The same tests as for the other frameworks, with files and arguments too. */
#include <stdio.h>

#include "mishaps.h"
#include "unity.h"

static int argument_count;
static char **arguments;

void setUp(void) {}
void tearDown(void) {}

static void passes(void) { TEST_ASSERT_EQUAL(4, 2 + 2); }
static void fails(void) { TEST_ASSERT_EQUAL(5, 2 + 2); /* fails */ }
static void crashes(void) { crash(); }
static void is_ignored(void) { TEST_IGNORE(); }
static void hangs(void) { hang(); }
static void passes_last(void) { TEST_ASSERT_TRUE(1); }

static void copies_a_file(void)
{
    TEST_ASSERT_EQUAL(3, argument_count);
    FILE *from = fopen(arguments[1], "rb"), *to = fopen(arguments[2], "wb");
    TEST_ASSERT_TRUE_MESSAGE(from && to, "cannot open");
    fseek(from, -5, SEEK_END);
    for (int byte; (byte = getc(from)) != EOF;) {
        putc(byte, to);
    }
    TEST_ASSERT_EQUAL(0, fclose(from) | fclose(to) | remove(arguments[1]));
}

int main(int argc, char **argv)
{
    argument_count = argc, arguments = argv;
    UNITY_BEGIN();
    if (argc > 1) {
        RUN_TEST(copies_a_file);
        return UNITY_END();
    }
    RUN_TEST(passes);
    RUN_TEST(fails);
    RUN_TEST(crashes);
    RUN_TEST(is_ignored);
    RUN_TEST(hangs);
    RUN_TEST(passes_last);
    return UNITY_END();
}
