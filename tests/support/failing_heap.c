#include "failing_heap.h"

#include <stdatomic.h>
#include <stddef.h>

void *real_alloc(size_t size) __asm__("__real_ct_heap_alloc");
void real_free(void *block) __asm__("__real_ct_heap_free");
void *counted_alloc(size_t size) __asm__("__wrap_ct_heap_alloc");
void counted_free(void *block) __asm__("__wrap_ct_heap_free");

static atomic_long allocations, live_blocks;
static atomic_long doomed = -1;

void heap_fail_after(long successes)
{
    doomed = successes < 0 ? -1 : allocations + successes;
}

bool heap_has_failed(void)
{
    return doomed >= 0 && allocations > doomed;
}

long heap_live_blocks(void)
{
    return live_blocks;
}

long heap_allocation_count(void)
{
    return allocations;
}

void *counted_alloc(size_t size)
{
    void *block = allocations++ == doomed ? NULL : real_alloc(size);
    if (block)
        live_blocks++;
    return block;
}

void counted_free(void *block)
{
    if (block)
        live_blocks--;
    real_free(block);
}
