@ The frame around an exception scenario. Every exception reports the core's state and both stacks, and goes on to
@ `then`. The report uses no stack, and keeps only r8 to r12.

.set REPORT, RAM + 0x100
.set PROCESS_STACK, MAIN_STACK - 0x100
.set GUARDED, RAM + 0x1800
.set UNMAPPED, 0x70000000
.set ACTLR, 0xE000E008
.set SYST_CSR, 0xE000E010
.set ISER, 0xE000E100
.set ISPR, 0xE000E200
.set IPR, 0xE000E400
.set ICSR, SCB + 0x04
.set VTOR, SCB + 0x08
.set AIRCR, SCB + 0x0C
.set CCR, SCB + 0x14
.set SHPR2, SCB + 0x1C
.set SHPR3, SCB + 0x20
.set SHCSR, SCB + 0x24
.set CFSR, SCB + 0x28
.set STIR, 0xE000EF00
.set FPCCR, 0xE000EF34

.macro enable_faults
    poke SHCSR, 7 << 16
.endm

.macro enable_fpu
    poke SCB + 0x88, 0xF << 20
.endm

.macro special name, value
    ldr r7, =\value
    msr \name, r7
    isb
.endm

.macro process_stack top=PROCESS_STACK, control=2
    special PSP, \top
    special CONTROL, \control
.endm

@ An ARMv8-M region, and the MPU on. Its rights are the AP and XN bits.
.macro region number, first, last, rights, control=5
    poke SCB + 0xC0, 0x44
    poke SCB + 0x98, \number
    poke SCB + 0x9C, \first + \rights
    poke SCB + 0xA0, (\last & ~31) + 1
    poke SCB + 0x94, \control
.endm

@ On ARMv7-M, region 0 opens the first gigabyte to all, and region 1 is given.
.macro protect base, attributes, control=5
    poke SCB + 0x9C, 0x10
    poke SCB + 0xA0, 0x0303003B
    poke SCB + 0x9C, \base + 0x11
    poke SCB + 0xA0, \attributes
    poke SCB + 0x94, \control
.endm

@ Goes on only in this exception. Any other returns.
.macro only_in number
    mrs r0, IPSR
    cmp r0, #\number
    beq 9f
    bx lr
9:
.endm

.macro keep address, mask=-1
    ldr r1, =\address
    ldr r1, [r1]
    ldr r2, =\mask
    ands r1, r2
    stm r0!, {r1}
.endm

.thumb_func
handler:
    ldr r0, =REPORT
    mrs r1, IPSR
    stm r0!, {r1}
.if CORE == 0
    movs r1, #0
    stm r0!, {r1}
.else
    keep CFSR
.endif
    mov r1, lr
    mrs r2, MSP
    mrs r3, PSP
    mrs r4, CONTROL
    mrs r5, PRIMASK
    stm r0!, {r1-r5}
    keep ISPR
.if CORE == 0
    keep ICSR, ~0x800
.else
    keep ICSR
    @ QEMU's VECTPENDING ignores BASEPRI, which the Cortex-M4 guide says it heeds.
    mrs r2, BASEPRI
    cmp r2, #0
    bicne r1, #0x1FC000
    bicne r1, #0x3000
    str r1, [r0, #-4]
    keep SHCSR
    keep SCB + 0x2C
    keep 0xE000E300
    ldr r3, =CFSR
    ldr r4, [r3]
    ands r1, r4, #0x80
    ldrne r1, [r3, #12]
    ands r2, r4, #0x8000
    ldrne r2, [r3, #16]
    mrs r3, BASEPRI
    mrs r4, FAULTMASK
    stm r0!, {r1-r4}
.endif
.if CORE >= 4
    keep FPCCR, 0xC000017B | (CORE / 8) * 0x3C000684
    keep FPCCR + 4
.endif
    mov r1, r8
    mov r2, r9
    stm r0!, {r1, r2}
    ldr r2, =REPORT
    subs r3, r0, r2
    emit
    ldr r2, =MAIN_STACK - 0x200
    ldr r3, =0x200
    emit
    b then
.ltorg

.thumb_func
main:
.if CORE != 0
    poke CCR, 0x200
.endif
    movs r2, #2
    movs r3, #3
    mov r12, r3
