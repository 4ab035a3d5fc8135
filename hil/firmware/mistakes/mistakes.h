/* The gallery's bugs that do not crash where they happen. Each has a healthy twin: the same code with `is_twin` set. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "gallery.h"

/* The compiler finds some of these bugs too. */
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuse-after-free"
#else
#undef OPAQUE
#define OPAQUE __attribute__((noinline))
#endif

/* A debugger writes this while the core is held at reset. */
extern volatile uint32_t is_twin;
#define WRONG_OR_RIGHT(wrong, right) opaque(is_twin ? (right) : (wrong))

/* A plain string would be put in a section that is named after the bug's. */
#define TEXT(letters) ({ static const char held[] = letters; (const char *)opaque((uint32_t)held); })

/* Hide a number, and what becomes of some memory, from the optimiser. */
uint32_t opaque(uint32_t value);
void use(const volatile void *memory);
/* Something that the optimiser cannot turn into arithmetic. */
void act(void);
