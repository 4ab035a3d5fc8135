@ The frame around random sequences. Each is `bl load_state`, the state, the instructions, and `bl report_state`.
@ Loads and stores work in the 128 bytes above the stack pointer.

.thumb_func
handler:
    bl exit

.thumb_func
load_state:
    mov r0, lr
    subs r0, #1
.if CORE >= 4
    ldm r0!, {r1}
    vmsr fpscr, r1
    vldm r0!, {s0-s7}
.endif
    ldm r0!, {r1-r6}
    mov r8, r2
    mov r9, r3
    mov r10, r4
    mov r11, r5
    mov r12, r6
    movs r2, #33
    add r2, r0
    mov lr, r2
.if CORE >= 4
    msr APSR_nzcvqg, r1
.else
    msr APSR_nzcvq, r1
.endif
    ldm r0, {r0-r7}
    bx lr

.thumb_func
report_state:
    push {r0-r7}
    mov r7, sp
    mrs r1, APSR
    mov r2, r8
    mov r3, r9
    mov r4, r10
    mov r5, r11
    mov r6, r12
    push {r1-r6}
.if CORE >= 4
    vmrs r1, fpscr
    vpush {s0-s7}
    push {r1}
.endif
    push {r7}
    mov r2, sp
    ldr r3, =MAIN_STACK
    subs r3, r2
    emit
    adds r7, #32
    mov sp, r7
    bx lr
.ltorg

.thumb_func
main:
.if CORE >= 4
    poke SCB + 0x88, 0xF << 20
.endif
    sub sp, #128
    b 1f
.ltorg
1:
