/* A loader for 16 MiB of NOR flash: with -DCMSIS as a pack's .FLM, and otherwise as ST's .stldr. */
#include "quadspi.h"

#define START 0x90000000u
#define BYTES (16u << 20)
#define SECTOR 4096u
#define PAGE 256u

static void wait_until_ready(void)
{
    DLR = 0;
    do {
        CCR = READING | INSTRUCTION | DATA | 0x05;
    } while (DR & 1);
}

static void start(void)
{
    quadspi_start();
    wait_until_ready();
}

static void erase(uint32_t address)
{
    CCR = INSTRUCTION | 0x06;
    CCR = INSTRUCTION | ADDRESS | 0x20;
    AR = address - START;
    wait_until_ready();
}

static void program(uint32_t address, uint32_t size, const uint8_t *data)
{
    while (size > 0) {
        uint32_t room = PAGE - address % PAGE, count = size < room ? size : room;
        CCR = INSTRUCTION | 0x06;
        DLR = count - 1;
        CCR = INSTRUCTION | ADDRESS | DATA | 0x02;
        AR = address - START;
        for (address += count, size -= count; count > 0; count--) {
            DR = *data++;
        }
        wait_until_ready();
    }
}

#ifdef CMSIS

__attribute__((section("DevDscr"))) const struct {
    uint16_t version;
    char name[128];
    uint16_t type;
    uint32_t start, size, page, reserved;
    uint8_t erased;
    uint32_t program_ms, erase_ms, sectors[2][2];
} FlashDevice = {0x101, "NOR", 5, START, BYTES, PAGE, 0, 0xFF, 100, 3000, {{SECTOR, 0}, {~0u, ~0u}}};

int Init(uint32_t address, uint32_t clock, uint32_t purpose)
{
    (void)address, (void)clock;
    start();
    if (purpose == 3) {
        quadspi_map();
    }
    return 0;
}

int EraseSector(uint32_t address)
{
    erase(address);
    return 0;
}

int ProgramPage(uint32_t address, uint32_t size, const uint8_t *data)
{
    program(address, size, data);
    return 0;
}

#else

__attribute__((section("DevDscr"))) const struct {
    char name[100];
    uint16_t type;
    uint32_t start, size, page;
    uint8_t erased;
    uint32_t sectors[10][2];
} StorageInfo = {"NOR", 3, START, BYTES, PAGE, 0xFF, {{BYTES / SECTOR, SECTOR}}};

/* This one never maps the flash, so it must be read through Read. */
int Init(void)
{
    start();
    return 1;
}

int Read(uint32_t address, uint32_t size, uint8_t *data)
{
    DLR = size - 1;
    CCR = READING | INSTRUCTION | ADDRESS | DATA | 0x03;
    AR = address - START;
    while (size--) {
        *data++ = DR;
    }
    return 1;
}

int SectorErase(uint32_t first, uint32_t last)
{
    for (; first <= last; first += SECTOR) {
        erase(first);
    }
    return 1;
}

int Write(uint32_t address, uint32_t size, const uint8_t *data)
{
    program(address, size, data);
    return 1;
}

#endif
