/* Hands over to newlib's start-up code, which gives main its arguments, and adds the calls that newlib lacks. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

extern uint32_t __stack, _sidata, _sdata, _edata;
void _start(void);

void Reset_Handler(void)
{
    memcpy(&_sdata, &_sidata, (uintptr_t)&_edata - (uintptr_t)&_sdata);
    _start();
}

void Default_Handler(void)
{
    for (;;) {
    }
}

__attribute__((section(".isr_vector"), used)) static void (*const vectors[])(void) = {
    (void (*)(void)) &__stack, Reset_Handler, Default_Handler, Default_Handler,
};

char *getcwd(char *buffer, size_t size)
{
    return strncpy(buffer, "/", size);
}

int mkdir(const char *path, unsigned mode)
{
    (void)path, (void)mode;
    return -1;
}
