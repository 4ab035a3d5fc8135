#include "gtest/gtest.h"
#include "mishaps.h"

TEST(sums, passes) { EXPECT_EQ(4, 2 + 2); }
TEST(sums, fails) { EXPECT_EQ(5, 2 + 2); /* fails */ }
TEST(sums, crashes) { crash(); }
TEST(sums, is_ignored) { GTEST_SKIP(); }
TEST(sums, hangs) { hang(); }
TEST(sums, passes_last) { EXPECT_TRUE(true); }

class Sizes : public testing::TestWithParam<int> {};
TEST_P(Sizes, are_small) { EXPECT_LT(GetParam(), 10); }
INSTANTIATE_TEST_SUITE_P(extra, Sizes, testing::Values(1, 99));
TEST(extra, holds) {}
TEST(extra, DISABLED_is_left_out) {}

class Unready : public testing::Test {
protected:
    static void SetUpTestSuite() { FAIL() << "no set-up"; }
};
TEST_F(Unready, is_extra) {}

int main(int argc, char **argv)
{
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
