/* The regions that FreeRTOS's MPU ports ask for. On Armv8-M they must not overlap. Each end is the last byte. */
INCLUDE common/link.ld

__FLASH_segment_start__ = ORIGIN(FLASH);
__FLASH_segment_end__ = ORIGIN(FLASH) + LENGTH(FLASH) - 1;
__SRAM_segment_start__ = ORIGIN(RAM);
__SRAM_segment_end__ = ORIGIN(RAM) + LENGTH(RAM) - 1;
__unprivileged_flash_start__ = ORIGIN(FLASH);
__unprivileged_flash_end__ = ORIGIN(FLASH) + 48K - 1;
__syscalls_flash_start__ = ORIGIN(FLASH) + 48K;
__syscalls_flash_end__ = ORIGIN(FLASH) + 64K - 1;
__privileged_functions_start__ = ORIGIN(FLASH) + 64K;
__privileged_functions_end__ = ORIGIN(FLASH) + 128K - 1;

/* Every task may use nearly all of RAM, so only the top of the main stack is the kernel's own. */
__privileged_data_start__ = __SRAM_segment_end__ - 255;
__privileged_data_end__ = __SRAM_segment_end__;
__privileged_sram_start__ = __privileged_data_start__;
__privileged_sram_end__ = __privileged_data_end__;

SECTIONS
{
  .system_calls ORIGIN(FLASH) + 48K : { *(freertos_system_calls) }
  .kernel ORIGIN(FLASH) + 64K : { *(privileged_functions) }
}
