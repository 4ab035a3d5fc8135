#include "mishaps.h"
#include "unity_fixture.h"

TEST_GROUP(sums);
TEST_SETUP(sums) {}
TEST_TEAR_DOWN(sums) {}

TEST(sums, passes) { TEST_ASSERT_EQUAL(4, 2 + 2); }
TEST(sums, fails) { TEST_ASSERT_EQUAL(5, 2 + 2); /* fails */ }
TEST(sums, crashes) { crash(); }
IGNORE_TEST(sums, is_ignored) {}
TEST(sums, hangs) { hang(); }
TEST(sums, passes_last) { TEST_ASSERT_TRUE(1); }

static void run_all(void)
{
    RUN_TEST_CASE(sums, passes);
    RUN_TEST_CASE(sums, fails);
    RUN_TEST_CASE(sums, crashes);
    RUN_TEST_CASE(sums, is_ignored);
    RUN_TEST_CASE(sums, hangs);
    RUN_TEST_CASE(sums, passes_last);
}

int main(int argc, const char **argv)
{
    return UnityMain(argc, argv, run_all);
}
