// Endless computation for a core with no peripherals. It needs no start-up code. PRODUCT can name another RAM.
#include "compute.h"

#ifndef PRODUCT
#define PRODUCT 0x20000000
#endif

void work(void) {
#ifdef __ARM_FP
  *(volatile uint32_t *)0xE000ED88 = 0xF << 20;
  __asm__ volatile("isb" ::: "memory");
#endif
  NUMBER values[COUNT];
  for (uint32_t seed = 1;;) seed = compute(seed, values, (NUMBER *)PRODUCT);
}

__attribute__((section(".init"), used)) static void (*const vectors[])(void) = {(void (*)(void))0x20002000, work};
