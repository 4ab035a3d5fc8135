#pragma once
#include <stdint.h>

#define OPAQUE __attribute__((noipa))
#define REG(address) (*(volatile uint32_t *)(address))

extern volatile uint32_t sink;

void rtx_overflow(void);
void k_oops_here(void);
void rt_thread_assertion(void);
void rt_thread_overflow(void);
void threadx_overflow(void);
void embassy_executor(void);
void AsyncTaskExecutor(void);
void rtic(void);
