/* One RTT channel each way. */
#pragma once
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void rtt_init(void);
/* Drops text that does not fit; with -DRTT_BLOCKING it waits instead. */
void rtt_print(const char *text);
void rtt_print_number(uint32_t number);
/* The next byte from the host, or -1. */
int rtt_read_byte(void);

#ifdef __cplusplus
}
#endif
