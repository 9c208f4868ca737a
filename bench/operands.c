#include "operands.h"

#include <math.h>

enum { ALIGNMENT = 1024, MAX_COPIES = 256 };

void *operand_address(const operands *o, int copy, int tensor)
{
    return o->memory + (size_t)copy * o->copy_bytes + o->offsets[tensor];
}

cutile_tensor operand_view(const operands *o, int copy, int tensor)
{
    const shape *s = &o->problem.shapes[tensor];
    void *data = operand_address(o, copy, tensor);
    return cutile_tensor_view(o->device, data, CUTILE_BF16, s->rank, s->extents);
}

static bool fill_input(const operands *o, int copy, int tensor, failure *why)
{
    bf16 *to = operand_address(o, copy, tensor);
    int64_t left = shape_elements(&o->problem.shapes[tensor]);
    for (int64_t start = noise_start(tensor, copy); left > 0; start = 0) {
        int64_t count = left < NOISE_PERIOD - start ? left : NOISE_PERIOD - start;
        if (!LIBRARY(why, cutile_copy_to_device, o->device, to, o->problem.noise + start,
                     (size_t)count * sizeof *to, o->stream))
            return false;
        to += count;
        left -= count;
    }
    return true;
}

bool operands_create(operands *o, const problem *p, cutile_device *device, cutile_stream stream,
                     double least_bytes, failure *why)
{
    *o = (operands){.problem = *p, .device = device, .stream = stream};
    o->copies = (int)fmin(fmax(ceil(least_bytes / p->bytes), 1), MAX_COPIES);
    for (int t = 0; t < p->tensor_count; t++) {
        size_t bytes = (size_t)shape_elements(&p->shapes[t]) * sizeof(bf16);
        o->offsets[t] = o->copy_bytes;
        o->copy_bytes += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    }
    void *memory;
    if (!LIBRARY(why, cutile_allocate, device, o->copy_bytes * (size_t)o->copies, &memory))
        return false;
    o->memory = memory;
    for (int copy = 0; copy < o->copies; copy++)
        for (int t = 1; t < p->tensor_count; t++)
            if (!fill_input(o, copy, t, why))
                return false;
    return true;
}

void operands_destroy(operands *o)
{
    if (o->memory)
        cutile_free(o->device, o->memory);
    o->memory = NULL;
}
