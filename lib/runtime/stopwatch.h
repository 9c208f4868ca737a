/* Timing work on a device. A GPU's clocks drift with load and heat, so contenders take turns. */
#ifndef CT_RUNTIME_STOPWATCH_H
#define CT_RUNTIME_STOPWATCH_H

#include "runtime/device.h"

/* Queues work on the stream. On a GPU it is called once, and captured in a graph. */
typedef cutile_status ct_queue_work(void *data, cutile_error **error);

typedef struct {
    ct_queue_work *set_up; /* runs untimed before each turn; may be NULL */
    ct_queue_work *timed;
    void *data;
} ct_contender;

/* Sets seconds[contender * rounds + round]. `stream` is not the default one. Ends as
 * cutile_synchronize does. */
cutile_status ct_time_turns(cutile_device *device, cutile_stream stream,
                            const ct_contender *contenders, int count, int rounds, double *seconds,
                            cutile_error **error);

/* A clock that never runs backwards. */
double ct_host_seconds(void);

#endif
