/* A small program whose debug information is written by hand, with the habits of Keil's and IAR's compilers. */
    .file "dialects.S"
    .syntax unified
    .thumb

    .text
    .global main
    .type main, %function
main:                                   /* Keil: USER\main.c */
.Lmain:
    push {r4, lr}                       /* 10 */
.Lmain_11:
    movs r4, #7                         /* 11 */
.Lmain_12:
    movs r0, #0x55                      /* 12 */
    bl iar_leaf
.Lmain_14:
    b .Lmain_14                         /* 14 */
.Lmain_end:
    .size main, . - main

    .global iar_leaf
    .type iar_leaf, %function
iar_leaf:                               /* IAR: D:\work\Src\leaf.c; its first row is a statement */
.Lleaf:
    ldr r1, =mode                       /* 5 */
    strb r0, [r1, #1]
.Lleaf_6:
    bx lr                               /* 6 */
    .ltorg
.Lleaf_end:
    .size iar_leaf, . - iar_leaf

    .macro datum name, size
    .global \name
    .type \name, %object
    .size \name, \size
\name:
    .endm

    .data
    datum mode, 1
    .byte -14, 0, 0, 0
    datum device, 12
    .short 0xbeef, 0
    .word 0x00050000
    .word mode
    datum anything, 4
    .word device

/* Abbreviations: one table for every unit. */
    .macro abbreviation code, tag, children, pairs:vararg
    .uleb128 \code, \tag, \children, \pairs, 0, 0
    .endm
    .equ ADDR, 0x01; .equ DATA4, 0x06; .equ STRING, 0x08; .equ BLOCK1, 0x0a; .equ DATA1, 0x0b; .equ SDATA, 0x0d
    .equ REF_ADDR, 0x10; .equ REF2, 0x12; .equ INDIRECT, 0x16; .equ SEC_OFFSET, 0x17; .equ SIG8, 0x20
    .equ LOCATION, 0x02; .equ NAME, 0x03; .equ SIZE, 0x0b; .equ LINES, 0x10; .equ LOW, 0x11; .equ HIGH, 0x12
    .equ LANGUAGE, 0x13; .equ PRODUCER, 0x25; .equ OFFSET, 0x38; .equ FILE, 0x3a; .equ LINE, 0x3b; .equ TYPE, 0x49
    .equ FOLDER, 0x1b; .equ MACROS, 0x43; .equ FRAME_BASE, 0x40; .equ START_SCOPE, 0x2c

    .section .debug_abbrev
.Labbreviations:
    abbreviation 1, 0x11, 1, NAME, STRING, PRODUCER, STRING, LANGUAGE, DATA1, MACROS, DATA4, LINES, DATA4
    abbreviation 2, 0x11, 1, NAME, STRING, PRODUCER, STRING, LANGUAGE, DATA1, FOLDER, STRING, LOW, ADDR, 0x55, DATA4, LINES, DATA4
    abbreviation 3, 0x11, 1, NAME, STRING, PRODUCER, STRING, LANGUAGE, DATA1, LINES, SEC_OFFSET, 0x2766, DATA4
    abbreviation 4, 0x24, 0, SIZE, DATA1, 0x3e, DATA1, NAME, STRING                               /* base type */
    abbreviation 5, 0x3b, 0, NAME, STRING                                                         /* Keil's void */
    abbreviation 6, 0x0f, 0, TYPE, INDIRECT                                                       /* pointer */
    abbreviation 7, 0x13, 1, NAME, STRING, SIZE, DATA1                                            /* struct */
    abbreviation 8, 0x0d, 0, NAME, STRING, TYPE, INDIRECT, OFFSET, BLOCK1                         /* member */
    abbreviation 9, 0x0d, 0, NAME, STRING, TYPE, INDIRECT, OFFSET, BLOCK1, SIZE, DATA1, 0x0d, DATA1, 0x0c, DATA1
    abbreviation 10, 0x34, 0, NAME, STRING, TYPE, INDIRECT, LOCATION, BLOCK1                      /* variable */
    abbreviation 11, 0x34, 0, NAME, STRING, TYPE, INDIRECT, LOCATION, BLOCK1, START_SCOPE, DATA1
    abbreviation 12, 0x2e, 1, NAME, STRING, FILE, DATA1, LINE, DATA1, LOW, ADDR, HIGH, ADDR, FRAME_BASE, INDIRECT
    abbreviation 13, 0x05, 0, NAME, STRING, TYPE, INDIRECT, LOCATION, SEC_OFFSET                  /* parameter */
    abbreviation 14, 0x41, 1, LANGUAGE, DATA1                                                     /* type unit */
    abbreviation 15, 0x04, 1, NAME, STRING, SIZE, DATA1                                           /* enum */
    abbreviation 16, 0x28, 0, NAME, STRING, 0x1c, SDATA                                           /* enumerator */
    abbreviation 17, 0x0b, 1, LOW, ADDR, HIGH, ADDR                                               /* block */
    .byte 0

    .macro unit name, version
.L\name: .word .L\name\()_end - . - 4
    .short \version
    .word .Labbreviations
    .byte 4
    .endm
    .macro named code, name
    .byte \code
    .asciz "\name"
    .endm
    .macro near unit, label
    .byte REF2
    .short \label - .L\unit
    .endm
    .macro far label
    .byte REF_ADDR
    .word \label
    .endm
    .macro at address
    .byte 5, 0x03
    .word \address
    .endm

    .section .debug_info
/* Keil gives each header a unit of its own, which holds its types and macros. */
    unit header, 3
    named 1, "..\\USER\\device.h"
    .asciz "Component: ARM Compiler 5.06"
    .byte 1
    .word .Lmacros, .Lheader_lines
.Lshort: .byte 4, 2, 7; .asciz "unsigned short"
.Lint: .byte 4, 4, 5; .asciz "int"
.Lvoid: named 5, "void"
.Lvoid_pointer: .byte 6; near header, .Lvoid
.Ldevice: named 7, "device"; .byte 12
    named 8, "id"; near header, .Lshort; .byte 2, 0x23, 0
    named 9, "level"; near header, .Lint; .byte 2, 0x23, 4, 4, 3, 13    /* three bits, thirteen from the top */
    named 8, "owner"; near header, .Lvoid_pointer; .byte 2, 0x23, 8
    .byte 0
    .byte 0, 0, 0, 0                                                    /* padded with null entries */
.Lheader_end:

    unit keil, 3
    named 2, "main.c"
    .asciz "Component: ARM Compiler 5.06"
    .byte 1
    .asciz "E:\\\312\265\321\351\\USER"                                 /* a folder named in GBK */
    .word .Lmain, .Lranges, .Lkeil_lines
    named 10, "device"; far .Ldevice; at device
    named 12, "main"; .byte 1, 9; .word .Lmain, .Lmain_end; .byte DATA4; .word .Lframe_base
    .byte 17; .word .Lmain_11, .Lmain_end
    named 11, "count"; far .Lint; .byte 1, 0x54, .Lmain_12 - .Lmain      /* r4, from line 12 on: not counted from its block */
    .byte 0
    named 10, "saved_lr"; far .Lvoid_pointer; .byte 2, 0x91, 0x7c      /* 4 below the frame base */
    .byte 0, 0, 0
.Lkeil_end:

/* This unit states no ranges, and names its file by an absolute path. */
    unit iar, 4
    named 3, "D:\\work\\Src\\leaf.c"
    .asciz "IAR ANSI C/C++ Compiler V8.30"
    .byte 12
    .word .Liar_lines, 0
.Lbyte: .byte 4, 1, 8; .asciz "unsigned char"
.Liar_void: .byte 4, 0, 5; .asciz "void"
.Liar_pointer: .byte 6; near iar, .Liar_void
    named 10, "anything"; near iar, .Liar_pointer; at anything
    named 10, "mode"; .byte SIG8; .quad 0x1122334455667788; at mode
    named 12, "dropped"; .byte 1, 20; .word 0, 4; .byte BLOCK1, 1, 0x5d, 0
    named 12, "iar_leaf"; .byte 1, 4; .word .Lleaf + 1, .Lleaf_end; .byte BLOCK1, 1, 0x5d   /* with the Thumb bit */
    named 13, "code"; near iar, .Lbyte; .word .Lcode
    .byte 0, 0
.Liar_end:

    .section .debug_types
    unit types, 4
    .quad 0x1122334455667788
    .word .Lenum - .Ltypes
    .byte 14, 12
.Lenum: named 15, "IRQn"; .byte 1                                       /* signed, but only its values say so */
    named 16, "NonMaskableInt_IRQn"; .sleb128 -14
    named 16, "WWDG_IRQn"; .sleb128 0
    .byte 0, 0
.Ltypes_end:

    .section .debug_loc
.Lframe_base:
    .word 0, .Lmain_11 - .Lmain; .short 2; .byte 0x7d, 0
    .word .Lmain_11 - .Lmain, .Lmain_end - .Lmain; .short 2; .byte 0x7d, 8
    .word 0, 0
.Lcode:
    .word .Lleaf, .Lleaf_6; .short 4; .byte 0x50, 0x9d, 8, 0            /* eight bits of r0 */
    .word .Lleaf_6, .Lleaf_end; .short 0                                /* then an empty expression */
    .word 0, 0

/* Keil's linker leaves zeros for a discarded function, which read as the end of the list. */
    .section .debug_ranges
.Lranges:
    .word 0, 0, 0, .Lmain_end - .Lmain, 0, 0

    .section .debug_macinfo
.Lmacros:
    .byte 3, 0, 1
    .byte 1, 3; .asciz "DEVICE ((struct device *)&device)"
    .byte 4, 0

    .macro lines name, folder, file
.L\name\()_lines: .word .L\name\()_lines_end - . - 4
    .short 3
    .word .L\name\()_rows - . - 4
    .byte 1, 1, 0, 6, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1
    .asciz "\folder"; .byte 0
    .asciz "\file"; .byte 1, 0, 0, 0
.L\name\()_rows:
    .endm
    .macro row address, lines_on
    .byte 0, 5, 2; .word \address
    .byte 3, \lines_on, 1
    .endm
    .macro last_row address
    .byte 0, 5, 2; .word \address
    .byte 0, 1, 1
    .endm

    .section .debug_line
    lines header, "..\\USER\\", "device.h"
.Lheader_lines_end:
    lines keil, "..\\USER\\", "./main.c"
    row .Lmain, 9; row .Lmain_11, 1; row .Lmain_12, 1; row .Lmain_14, 2; last_row .Lmain_end
.Lkeil_lines_end:
    lines iar, "D:\\work\\Src", "leaf.c"
    row 0, 20; last_row 4
    row .Lleaf, 4; row .Lleaf_6, 1; last_row .Lleaf_end
.Liar_lines_end:
