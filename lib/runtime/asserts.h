/* Failed asserts: running code writes a status record, and the next synchronisation reports it. */
#ifndef CT_RUNTIME_ASSERTS_H
#define CT_RUNTIME_ASSERTS_H

#include "runtime/device.h"
#include "support/variant.h"

typedef struct ct_assert_watch {
    struct ct_assert_watch *next;
    const ct_source *source;
    ct_status_record *record; /* host memory that the device can write */
} ct_assert_watch;

/* The device borrows `watch` until it is removed. A failure not yet reported outlasts that. */
void ct_watch_asserts(cutile_device *device, ct_assert_watch *watch);
void ct_unwatch_asserts(cutile_device *device, ct_assert_watch *watch);

/* Reports one failure, and forgets it. */
cutile_status ct_report_asserts(cutile_device *device, cutile_error **error);

#endif
