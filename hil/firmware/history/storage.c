/* A count in a sector of flash: once in a way that a power cut tears, and once in a way that it cannot. */
#include <assert.h>

#include "history.h"

#define FLASH_KEYR REG(0x40023C04)
#define FLASH_SR REG(0x40023C0C)
#define FLASH_CR REG(0x40023C10)
#define ERASED 0xFFFFFFFFu
#define COMMITTED 0u
#define RECORDS 12

struct record {
    uint32_t count, inverse, mark;
};

static volatile struct record *const records = (volatile struct record *)0x0800C000;

OPAQUE static void program(volatile uint32_t *word, uint32_t value)
{
    FLASH_CR = 0x201;
    *word = value; /* program */
    while (FLASH_SR & 1u << 16) {
    }
}

static bool is_blank(volatile struct record *record)
{
    return (record->count & record->inverse & record->mark) == ERASED;
}

void count_in_flash(bool survives_cuts)
{
    FLASH_KEYR = 0x45670123;
    FLASH_KEYR = 0xCDEF89AB;
    for (uint32_t index = 0; index < RECORDS; index++) {
        volatile struct record *record = &records[index];
        if (record->mark == COMMITTED) {
            assert(record->count == ~record->inverse); /* torn */
        } else if (is_blank(record)) {
            if (!survives_cuts) {
                program(&record->mark, COMMITTED);
            }
            program(&record->count, index);
            program(&record->inverse, ~index);
            if (survives_cuts) {
                program(&record->mark, COMMITTED);
            }
        }
    }
}
