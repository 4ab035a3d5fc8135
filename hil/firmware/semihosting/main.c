/* Uses newlib's own semihosting library: prints, fails to open a file, reads a number and exits with it. */
#include <stdio.h>
#include <stdlib.h>

void initialise_monitor_handles(void);

void _fini(void)
{
}

int main(void)
{
    initialise_monitor_handles();
    printf("hello from newlib %d\n", 6 * 7);
    fputs(fopen("stolen.txt", "w") ? "opened a file\n" : "no files\n", stderr);
    puts("number?");
    char line[16];
    exit(fgets(line, sizeof line, stdin) ? atoi(line) : 99);
}
