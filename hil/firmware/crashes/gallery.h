/* The crash gallery: each function marked BUG holds one mistake, and its guilty line says "guilty: NAME". */
#pragma once
#include <stdint.h>

/* Nothing refers to a bug, so the linker keeps it only for its section's R flag. The @ hides the compiler's flags. */
#ifdef __clang__
#define BUG __attribute__((retain, used, noinline)) void
#else
#define BUG __attribute__((section(".text.bugs,\"axR\",%progbits @"), used, noipa)) void
#endif
/* Stands for a function in another file, which the optimiser cannot see into. */
#define OPAQUE __attribute__((noipa))

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define NVIC_ISER(irq) REGISTER(0xE000E100 + (irq) / 32 * 4)
#define NVIC_ISPR(irq) REGISTER(0xE000E200 + (irq) / 32 * 4)
#define NVIC_IPR(irq) REGISTER(0xE000E400 + (irq) / 4 * 4)
#define VTOR REGISTER(0xE000ED08)
#define CCR REGISTER(0xE000ED14)
#define SHCSR REGISTER(0xE000ED24)
#define CPACR REGISTER(0xE000ED88)

/* Results go here, so that the optimiser keeps the work. */
extern volatile uint32_t sink;

enum protection { NO_ACCESS = 0x10000000, READ_ONLY = 0x06000000, NO_EXECUTE = 0x13000000 };

/* Puts an MPU region of 256 bytes over `address`. */
void protect(const volatile void *address, enum protection protection);
void raise_interrupt(unsigned irq);
void barrier(void);
_Noreturn void sleep_for_ever(void);

/* Runs `bug` in a FreeRTOS task if the image has the kernel, and otherwise in thread mode on the process stack. */
void run_in_task(void (*bug)(void));
void healthy(void);
