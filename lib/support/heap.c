/* Alone in its file, so that a test can intercept both functions with the linker's --wrap. */
#include "support/compilation.h"

#include <stdlib.h>

void *ct_heap_alloc(size_t size)
{
    return size > PTRDIFF_MAX ? NULL : calloc(1, size ? size : 1);
}

void ct_heap_free(void *block)
{
    free(block);
}
