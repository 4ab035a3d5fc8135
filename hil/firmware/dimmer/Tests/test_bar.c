#include "bar.h"
#include "board.h"
#include "unity.h"

/* Unity prints through this. */
int (putchar)(int character)
{
    uart_put((char)character);
    return character;
}

void setUp(void) {}
void tearDown(void) {}

static void half_is_ten_marks(void)
{
    char text[BAR_SIZE];
    bar_draw(text, 50);
    TEST_ASSERT_EQUAL_STRING("##########", text);
}

static void full_is_twenty_marks(void)
{
    char text[BAR_SIZE];
    bar_draw(text, 100);
    TEST_ASSERT_EQUAL_STRING("####################", text);
}

int main(void)
{
    board_init();
    UNITY_BEGIN();
    RUN_TEST(half_is_ten_marks);
    RUN_TEST(full_is_twenty_marks);
    return UNITY_END();
}
