/* The ways in which a test can end a boot. */
static __attribute__((noinline)) int crash(void)
{
    return *(volatile int *)0xF0000000; /* crashes */
}

static __attribute__((noinline)) void hang(void)
{
    static volatile int ready;
    while (!ready) { /* hangs */
    }
}
