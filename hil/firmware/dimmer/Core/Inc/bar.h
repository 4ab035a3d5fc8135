#pragma once

#define BAR_SIZE 16

/* Writes one '#' for each 5 percent into `text`, which has BAR_SIZE bytes. */
void bar_draw(char *text, unsigned percent);
