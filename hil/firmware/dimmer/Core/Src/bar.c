#include "bar.h"

void bar_draw(char *text, unsigned percent)
{
    unsigned length = percent / 5;
    for (unsigned i = 0; i < length; i++) {
        text[i] = '#';
    }
    text[length] = '\0';
}
