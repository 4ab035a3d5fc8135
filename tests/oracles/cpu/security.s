@ The frame around a TrustZone scenario. It starts in the Secure state. Code after `guest_code` is Non-secure, and
@ starts at `guest`. Every exception reports what its security state can see. A Secure handler goes on to `then`.
@ A Non-secure one adds 100 to its number, and goes on to `guest_then` if there is one, or else returns.
@ A report uses no stack, and keeps r4 to r11.

.set ALIAS, 0x10000000
.set PROCESS_STACK, MAIN_STACK - 0x100
.set GUEST_CODE, 0x8000
.set GATEWAYS, ALIAS + 0x10000
.set GUEST_RAM, 0x28000000
.set GUEST_STACK, GUEST_RAM + 0x1000
.set SYST_CSR, 0xE000E010
.set ISER, 0xE000E100
.set ISPR, 0xE000E200
.set ITNS, 0xE000E380
.set IPR, 0xE000E400
.set ICSR, SCB + 0x04
.set AIRCR, SCB + 0x0C
.set SHPR3, SCB + 0x20
.set SHCSR, SCB + 0x24
.set CFSR, SCB + 0x28
.set CPACR, SCB + 0x88
.set NSACR, SCB + 0x8C
.set SAU, SCB + 0xD0
.set SFSR, SAU + 0x14
.set FPCCR, 0xE000EF34
@ Added to a register's address, gives the Non-secure one.
.set NS, 0x20000

.macro special name, value
    ldr r7, =\value
    msr \name, r7
    isb
.endm

.macro enable_faults
    poke SHCSR, 15 << 16
    poke SHCSR + NS, 7 << 16
.endm

.macro enable_fpu fpccr=0xC0000004
    poke CPACR, 0xF << 20
    poke CPACR + NS, 0xF << 20
    poke NSACR, 3 << 10
    poke FPCCR, \fpccr
.endm

.macro only_in number
    mrs r0, IPSR
    cmp r0, #\number
    beq 9f
    ldr r0, =exit
    bx r0
9:
.endm

.macro call_guest instruction=blxns
    ldr r0, =GUEST_CODE + 0x400
    \instruction r0
.endm

.macro call_gateway offset=0
    ldr r0, =GATEWAYS + \offset + 1
    blx r0
.endm

.macro guest_code
    .text 1
.endm

.macro keep address, mask=-1
    ldr r1, =\address
    ldr r1, [r1]
    ldr r2, =\mask
    ands r1, r2
    stm r0!, {r1}
.endm

.macro keep_special names:vararg
.irp name, \names
    mrs r1, \name
    stm r0!, {r1}
.endr
.endm

@ Writes r3 bytes at r2 through the block in Non-secure RAM.
.macro send address, length
    ldr r1, =GUEST_RAM
    ldr r2, =\address
    ldr r3, =\length
    strd r2, r3, [r1, #4]
    movs r0, #5
    bkpt 0xAB
.endm

@ The second word is the SFSR if that says anything, or else both CFSRs.
.macro report number, other_stack
    ldr r0, =GUEST_RAM + 0x108
    stm r0!, {r1, r4, r8, r9, r11, r12, lr}
    mrs r1, IPSR
    adds r1, #\number
    ldr r3, =CFSR
    ldr r2, [r3, #SFSR - CFSR]
    cbnz r2, 8f
    ldr r2, [r3]
    add r3, #NS
    ldr r3, [r3]
    orrs r2, r3
8:  strd r1, r2, [r0, #-36]
    keep_special MSP, PSP, CONTROL, MSP_NS, PSP_NS, CONTROL_NS, FAULTMASK, FAULTMASK_NS
    keep CFSR
    keep CFSR + NS
    keep SHCSR
    keep SHCSR + NS
    keep ICSR, ~0x800
    keep SCB + 0x2C, (\number == 0)
    keep SFSR + 4
    keep ISPR
    keep 0xE000E300
    keep AIRCR
    keep FPCCR
    keep FPCCR + NS, ~0x40000000
    keep FPCCR + 4
    keep FPCCR + NS + 4
    keep SAU
    send GUEST_RAM + 0x100, 32 * 4
    send GUEST_STACK - 0x80, 0x80
    send \other_stack - 0x180, 0x180
.endm

.macro attribute number, first, last, kind
    poke SAU + 8, \number
    poke SAU + 12, \first
    poke SAU + 16, (\last & ~31) + \kind
.endm

.text 1
.balign GUEST_CODE
.word GUEST_STACK, 0
.rept 46
    .word GUEST_CODE + 0x101
.endr
.balign 0x100
    report 100, GUEST_STACK
    ldr r0, =guest_then
    cbz r0, 1f
    b.w guest_then
1:  bx lr
.weak guest_then
.ltorg
.balign 0x400
guest:

@ The first gateway leads to `entry`. The second lacks its `sg`.
.text 2
.balign GUEST_CODE
    sg
    b.w entry
    nop.w
    b.w entry
.weak entry

.text 0
.thumb_func
handler:
    report 0, MAIN_STACK
    b then
.ltorg

.thumb_func
main:
    @ QEMU's board has bus filters, which must open the Non-secure memory and allow gateways. Ours has none, and
    @ BFHFNMIGN lets these stores fail there.
    cpsid f
    poke SCB + 0x14, 0x301
    poke 0x58007018, 1
    poke 0x5800701C, -1
    poke 0x5800801C, -1
    poke 0x50080014, 1
    poke SCB + 0x14, 0x201
    poke CFSR, -1
    cpsie f
    attribute 0, GUEST_CODE, (2 * GUEST_CODE - 1), 1
    attribute 1, GUEST_RAM, (GUEST_RAM + 0x1FFF), 1
    attribute 2, GATEWAYS, GATEWAYS, 3
    poke SAU, 1
    ldr r0, =WRITE_BLOCK
    ldr r0, [r0]
    ldr r1, =GUEST_RAM
    str r0, [r1]
    poke SCB + NS + 8, GUEST_CODE
    special MSP_NS, GUEST_STACK
    b 1f
.ltorg
1:  movs r1, #1
    movs r2, #2
    movs r3, #3
    movs r4, #4
    mov r11, #11
    mov r12, #12
