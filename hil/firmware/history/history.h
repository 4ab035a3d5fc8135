/* What the files of this program share. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define REG(address) (*(volatile uint32_t *)(address))
#define OPAQUE __attribute__((noipa))

/* Counts up in flash, and fails an assertion if it ever finds a count that it did not write. */
void count_in_flash(bool survives_cuts);
