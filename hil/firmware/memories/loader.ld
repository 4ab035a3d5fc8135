/* A loader's code, and after it the description of its memory. The build defines LOADER_START. */
ENTRY(Init)

SECTIONS
{
  PrgCode LOADER_START : { KEEP(*(.text .text.*)) }
  DevDscr : { KEEP(*(DevDscr)) }
}
