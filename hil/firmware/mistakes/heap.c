/* Mistakes with the C library's heap. */
#include "mistakes.h"

BUG no_room_for_terminator(void)
{
    const char *name = TEXT("pressure");
    char *copy = malloc(strlen(name) + WRONG_OR_RIGHT(0, 1));
    strcpy(copy, name); /* guilty: no_room_for_terminator. */
    use(copy);
    free(copy);
}

struct job {
    struct job *next;
    uint32_t id;
    uint32_t deadline;
};

BUG size_of_pointer(void)
{
    struct job *job = malloc(WRONG_OR_RIGHT(sizeof job, sizeof *job));
    job->deadline = 5; /* guilty: size_of_pointer. */
    use(job);
    free(job);
}

BUG count_for_bytes(void)
{
    volatile uint16_t *samples = malloc(WRONG_OR_RIGHT(10, 10 * sizeof *samples));
    for (uint32_t n = 0; n < 10; n++) {
        samples[n] = (uint16_t)n; /* guilty: count_for_bytes. */
    }
    free((void *)samples);
}

BUG header_before_block(void)
{
    uint8_t *frame = malloc(20), *payload = frame + WRONG_OR_RIGHT(0, 1);
    payload[-1] = 0x7E; /* guilty: header_before_block. */
    use(frame);
    free(frame);
}

BUG read_past_block(void)
{
    uint8_t *packet = calloc(6, 1);
    use(packet);
    sink = packet[WRONG_OR_RIGHT(6, 5)]; /* guilty: read_past_block. */
    free(packet);
}

BUG block_was_shrunk(void)
{
    uint8_t *line = malloc(40);
    use(line);
    line = realloc(line, WRONG_OR_RIGHT(30, 36));
    line[32] = 0; /* guilty: block_was_shrunk. */
    use(line);
    free(line);
}

OPAQUE static struct job *new_job(struct job *next)
{
    struct job *job = malloc(sizeof *job);
    *job = (struct job){next, 7, 100};
    return job;
}

OPAQUE static void finish(struct job *job)
{
    free(job); /* guilty: freed_twice. guilty: freed_by_both_owners. */
    act();
}

OPAQUE static void finish_too_soon(struct job *job)
{
    if (!is_twin) {
        finish(job);
    }
}

BUG read_after_free(void)
{
    struct job *job = new_job(NULL);
    finish_too_soon(job);
    sink = job->id; /* guilty: read_after_free. */
}

static struct job *volatile current;

BUG write_after_free(void)
{
    current = new_job(NULL);
    finish_too_soon(current);
    current->deadline = 0; /* guilty: write_after_free. */
}

BUG list_freed_while_walked(void)
{
    struct job *job = new_job(new_job(NULL));
    while (job) {
        struct job *next = job->next;
        finish(job);
        job = is_twin ? next : job->next; /* guilty: list_freed_while_walked. */
    }
}

BUG stale_after_realloc(void)
{
    uint32_t *table = calloc(4, 4), *entry = (uint32_t *)opaque((uint32_t)&table[1]);
    use(new_job(NULL));
    table = realloc(table, 200);
    if (is_twin) {
        entry = &table[1];
    }
    *entry = 3; /* guilty: stale_after_realloc. */
    use(table);
}

/* The address is valid again, but for another block. The pointer has also been copied a byte at a time. */
BUG block_was_reused(void)
{
    struct job *old = new_job(NULL), *queued;
    memcpy(&queued, &old, opaque(sizeof old));
    finish_too_soon(old);
    use(new_job(NULL));
    queued->id = 9; /* guilty: block_was_reused. */
    use(queued);
}

BUG freed_twice(void)
{
    struct job *job = new_job(NULL);
    finish_too_soon(job);
    finish(job);
}

BUG freed_by_both_owners(void)
{
    struct job *first = new_job(new_job(NULL)), second = *first;
    if (is_twin) {
        second.next = NULL;
    }
    use(&second);
    finish(first->next);
    finish(second.next);
}

OPAQUE static bool send(uint8_t *message)
{
    if (!is_twin) {
        free(message);
    }
    return false;
}

BUG freed_on_error_path(void)
{
    uint8_t *message = malloc(12);
    if (!send(message)) {
        free(message); /* guilty: freed_on_error_path. */
    }
    act();
}
