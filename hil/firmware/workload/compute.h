// Work for measuring the simulated core: a sort, a matrix product and a checksum.
#pragma once
#include <stdint.h>

#ifndef NUMBER
#define NUMBER uint32_t
#endif

enum { SIDE = 12, COUNT = SIDE * SIDE };

static __attribute__((noinline)) uint32_t crc32(const uint8_t *bytes, int length) {
  uint32_t crc = 0xFFFFFFFF;
  while (length-- > 0) {
    crc ^= *bytes++;
    for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xEDB88320 : crc >> 1;
  }
  return ~crc;
}

static __attribute__((noinline)) void sort(NUMBER *values) {
  for (int done = 1; done < COUNT; done++) {
    NUMBER value = values[done];
    int at = done;
    for (; at > 0 && values[at - 1] > value; at--) values[at] = values[at - 1];
    values[at] = value;
  }
}

static __attribute__((noinline)) NUMBER dot(const NUMBER *row, const NUMBER *column) {
  NUMBER sum = 0;
  for (int at = 0; at < SIDE; at++) sum += row[at] * column[at * SIDE];
  return sum;
}

// Returns the next round's seed. Each array holds COUNT numbers.
static uint32_t compute(uint32_t seed, NUMBER *values, NUMBER *product) {
  for (int at = 0; at < COUNT; at++) values[at] = (seed = seed * 1664525 + 1013904223) >> 8;
  sort(values);
  for (int at = 0; at < COUNT; at++) product[at] = dot(&values[at - at % SIDE], &values[at % SIDE]);
  return seed ^ crc32((const uint8_t *)product, COUNT * sizeof *product);
}
