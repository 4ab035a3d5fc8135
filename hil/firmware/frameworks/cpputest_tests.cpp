#include "CppUTest/CommandLineTestRunner.h"
#include "CppUTest/TestHarness.h"
#include "mishaps.h"

TEST_GROUP(sums){};

// CppUTest runs the last one first.
TEST(sums, passes_last) { CHECK(true); }
TEST(sums, hangs) { hang(); }
IGNORE_TEST(sums, is_ignored) {}
TEST(sums, crashes) { crash(); }
TEST(sums, fails) { LONGS_EQUAL(5, 2 + 2); /* fails */ }
TEST(sums, passes) { LONGS_EQUAL(4, 2 + 2); }

int main(int argc, char **argv)
{
    return CommandLineTestRunner::RunAllTests(argc, argv);
}
