/* Stands between the library and its heap, in a test that links the static layers and
 * failing_heap_dep. Thread-safe. */
#ifndef TESTS_SUPPORT_FAILING_HEAP_H
#define TESTS_SUPPORT_FAILING_HEAP_H

#include <stdbool.h>

/* Fails one allocation, after `successes` more have succeeded; none if that is negative. */
void heap_fail_after(long successes);
/* Whether the allocation chosen by the last heap_fail_after has been refused. */
bool heap_has_failed(void);
long heap_live_blocks(void);
long heap_allocation_count(void);

#endif
