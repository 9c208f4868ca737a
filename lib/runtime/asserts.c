#include "runtime/asserts.h"

static cutile_status take_failure(const ct_assert_watch *watch, cutile_error **error)
{
    if (__atomic_load_n(&watch->record->failed_at, __ATOMIC_RELAXED) == 0)
        return CUTILE_OK;
    uint32_t offset = __atomic_exchange_n(&watch->record->failed_at, 0, __ATOMIC_RELAXED) - 1;
    ct_loc loc = offset < watch->source->length ? (ct_loc){offset, 1} : (ct_loc){0};
    return ct_error_at(error, CUTILE_ASSERT_FAILED, watch->source, loc, "assert failed");
}

void ct_watch_asserts(cutile_device *device, ct_assert_watch *watch)
{
    pthread_mutex_lock(&device->asserts_lock);
    watch->next = device->watches;
    device->watches = watch;
    pthread_mutex_unlock(&device->asserts_lock);
}

void ct_unwatch_asserts(cutile_device *device, ct_assert_watch *watch)
{
    pthread_mutex_lock(&device->asserts_lock);
    ct_assert_watch **link = &device->watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    if (!device->orphaned_assert)
        (void)take_failure(watch, &device->orphaned_assert);
    pthread_mutex_unlock(&device->asserts_lock);
}

cutile_status ct_report_asserts(cutile_device *device, cutile_error **error)
{
    pthread_mutex_lock(&device->asserts_lock);
    cutile_status status = ct_pass_error(device->orphaned_assert, error);
    device->orphaned_assert = NULL;
    for (const ct_assert_watch *watch = device->watches; watch && status == CUTILE_OK;
         watch = watch->next)
        status = take_failure(watch, error);
    pthread_mutex_unlock(&device->asserts_lock);
    return status;
}
