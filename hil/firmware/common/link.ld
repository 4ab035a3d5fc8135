/* One layout for every chip. The build defines FLASH_SIZE and RAM_SIZE, and for a second core where they start. */
MEMORY
{
  FLASH (rx) : ORIGIN = DEFINED(FLASH_START) ? FLASH_START : 0x08000000, LENGTH = FLASH_SIZE
  RAM (rwx) : ORIGIN = DEFINED(RAM_START) ? RAM_START : 0x20000000, LENGTH = RAM_SIZE
}

ENTRY(Reset_Handler)
PROVIDE(_estack = ORIGIN(RAM) + LENGTH(RAM));

SECTIONS
{
  .isr_vector : { KEEP(*(.isr_vector)) } > FLASH
  .text : { *(.text .text.*) } > FLASH
  .rodata : ALIGN(4) { *(.rodata .rodata.*) } > FLASH
  .ARM.extab : { *(.ARM.extab*) } > FLASH
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > FLASH
  .init_array : ALIGN(4) { __init_array_start = .; KEEP(*(.init_array*)) __init_array_end = .; } > FLASH

  .data : ALIGN(4) { _sdata = .; *(.ramfunc*) *(.data .data.* privileged_data) . = ALIGN(4); _edata = .; } > RAM AT > FLASH
  _sidata = LOADADDR(.data);
  .bss (NOLOAD) : ALIGN(4) { _sbss = .; *(.bss .bss.* COMMON) . = ALIGN(4); _ebss = .; } > RAM
  /* Keeps its contents over a reset. */
  .noinit (NOLOAD) : ALIGN(4) { *(.noinit*) . = ALIGN(8); end = .; } > RAM
}
