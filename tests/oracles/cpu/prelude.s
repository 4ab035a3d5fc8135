@ What every program starts with. It defines `main` and `handler`, to which all vectors lead. CORE is 0, 3, 4 or 7, or 8
@ for the Cortex-M33.
.syntax unified
.thumb

.set RAM, 0x20000000
.set WRITE_BLOCK, RAM
.set MAIN_STACK, RAM + 0x1000
.set SCB, 0xE000ED00

@ Writes r3 bytes at r2 to the host. Clobbers r0 and r1, and needs no stack.
.macro emit
    ldr r1, =WRITE_BLOCK
    str r2, [r1, #4]
    str r3, [r1, #8]
    movs r0, #5
    bkpt 0xAB
.endm

@ Clobbers r6 and r7.
.macro poke address, value
    ldr r6, =\address
    ldr r7, =\value
    str r7, [r6]
    dsb
    isb
.endm

.word MAIN_STACK, reset
.rept 46
    .word handler
.endr

.thumb_func
reset:
    movs r0, #1
    adr r1, open_block
    bkpt 0xAB
    ldr r1, =WRITE_BLOCK
    str r0, [r1]
    movs r0, #0
    movs r1, #0
    bl main
.thumb_func
exit:
    movs r0, #0x18
    ldr r1, =0x20026
    bkpt 0xAB
.balign 4
open_block: .word 1f, 4, 3
1:  .asciz ":tt"
.ltorg
