#include <stdint.h>
#include <string.h>

extern char _estack[], _sidata[], _sdata[], _edata[], _sbss[], _ebss[];
int main(void);
void SysTick_Handler(void);

void Reset_Handler(void)
{
    memcpy(_sdata, _sidata, (uintptr_t)_edata - (uintptr_t)_sdata);
    memset(_sbss, 0, (uintptr_t)_ebss - (uintptr_t)_sbss);
    main();
    for (;;) {
    }
}

void HardFault_Handler(void)
{
    for (;;) {
    }
}

__attribute__((section(".isr_vector"), used)) static void (*const vectors[16])(void) = {
    [0] = (void (*)(void))_estack, [1] = Reset_Handler, [3] = HardFault_Handler, [15] = SysTick_Handler,
};
