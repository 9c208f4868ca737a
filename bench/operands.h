/* A problem's tensors on a device, in several copies so that successive launches miss the cache. */
#ifndef BENCH_OPERANDS_H
#define BENCH_OPERANDS_H

#include "failure.h"
#include "workload.h"

typedef struct operands {
    problem problem;
    cutile_device *device;
    cutile_stream stream;
    int copies;
    char *memory;
    size_t copy_bytes, offsets[MAX_TENSORS];
} operands;

/* Makes enough copies to fill `least_bytes`. Destroy the operands even if this fails. */
bool operands_create(operands *o, const problem *p, cutile_device *device, cutile_stream stream,
                     double least_bytes, failure *why);
void operands_destroy(operands *o);

void *operand_address(const operands *o, int copy, int tensor);
cutile_tensor operand_view(const operands *o, int copy, int tensor);

/* Something to time: `launch` queues one run over one copy of the operands. */
typedef struct contender {
    const char *name;
    const operands *operands;
    bool (*launch)(const struct contender *self, int copy, failure *why);
    void *state;
} contender;

#endif
