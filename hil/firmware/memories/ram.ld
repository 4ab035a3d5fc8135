/* Everything in RAM, with variables that are loaded in place and lie below the vector table. */
ENTRY(Reset_Handler)
_estack = 0x20000000 + RAM_SIZE;

SECTIONS
{
  .data 0x20000000 : { _sdata = .; *(.data .data.*) . = ALIGN(4); _edata = .; }
  _sidata = _sdata;
  .isr_vector : ALIGN(512) { KEEP(*(.isr_vector)) }
  .text : { *(.text .text.* .rodata .rodata.*) }
  __init_array_start = .;
  __init_array_end = .;
  .bss (NOLOAD) : ALIGN(4) { _sbss = .; *(.bss .bss.* COMMON) . = ALIGN(4); _ebss = .; }
}
