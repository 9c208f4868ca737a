/* Compiling on the host's cores. */
#include "jit/jit.h"

enum { MOST_THREADS = 16 };

typedef struct {
    void (*work)(void *data, int index);
    void *data;
    atomic_int next;
    int count;
} batch;

int ct_count_compiling_threads(void)
{
    cutile_device_info host = {.size = sizeof host, .processors = 1};
    (void)cutile_device_describe_at(0, &host, NULL);
    return host.processors < MOST_THREADS ? host.processors : MOST_THREADS;
}

static void *take_work(void *data)
{
    batch *b = data;
    for (int i; (i = atomic_fetch_add(&b->next, 1)) < b->count;)
        b->work(b->data, i);
    return NULL;
}

void ct_run_in_parallel(int count, int threads, void (*work)(void *data, int index), void *data)
{
    batch b = {work, data, 0, count};
    pthread_t helpers[MOST_THREADS];
    int started = 0;
    while (started + 1 < count && started + 1 < threads && started < MOST_THREADS &&
           pthread_create(&helpers[started], NULL, take_work, &b) == 0)
        started++;
    take_work(&b);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}
