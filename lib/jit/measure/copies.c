/* Private copies of a launch's tensors. They spare the caller's memory, and launches that take
 * turns on them find a GPU's cache cold. */
#include "jit/measure/measure.h"

#include <math.h>

enum {
    ALIGNMENT = 256,
    CACHE_MULTIPLE = 4,
    MAX_COPIES = 256,
    COPIES_WITH_STATE = 16, /* so that a graph's own cost is shared among launches */
    SHARE_OF_MEMORY = 32,   /* that copies after the first may take */
};

static bool is_writable(ct_param_mode mode)
{
    return mode != CT_SCALAR && mode != CT_IN;
}

/* Unites `span` with those that it meets, and puts it in their place. */
static void add_span(ct_copies *copies, ct_span span)
{
    int kept = 0;
    for (int s = 0; s < copies->span_count; s++) {
        ct_span other = copies->spans[s];
        if (other.first >= span.end || other.end <= span.first) {
            copies->spans[kept++] = other;
            continue;
        }
        span.first = other.first < span.first ? other.first : span.first;
        span.end = other.end > span.end ? other.end : span.end;
        span.is_written |= other.is_written;
    }
    copies->spans[kept] = span;
    copies->span_count = kept + 1;
}

static void find_spans(ct_copies *copies, const ct_call *call)
{
    uintptr_t firsts[CT_MAX_PARAMS] = {0};
    for (int p = 0; p < copies->arg_count; p++) {
        ct_param_mode mode = call->contract->params[p].mode;
        ct_span span = {.is_written = is_writable(mode)};
        if (mode != CT_SCALAR)
            ct_tensor_span(ct_call_tensor(call, p), &span.first, &span.end);
        if (span.first == span.end)
            continue;
        add_span(copies, span);
        firsts[p] = span.first;
        copies->has_state |=
            mode == CT_INOUT || mode == CT_ATOMIC || call->key.tensors[p].same_as != p;
    }
    for (int p = 0; p < copies->arg_count; p++) {
        copies->span_of[p] = -1;
        for (int s = 0; s < copies->span_count; s++)
            if (firsts[p] >= copies->spans[s].first && firsts[p] < copies->spans[s].end)
                copies->span_of[p] = s;
    }
    for (int s = 0; s < copies->span_count; s++) {
        ct_span *span = &copies->spans[s];
        span->pitch = (span->end - span->first / ALIGNMENT * ALIGNMENT + ALIGNMENT - 1) /
                      ALIGNMENT * ALIGNMENT;
    }
}

static void choose_count(ct_copies *copies, bool warm)
{
    const cutile_device_info *info = &copies->device->info;
    double copy_bytes = 1, wanted = 1;
    for (int s = 0; s < copies->span_count; s++)
        copy_bytes += (double)copies->spans[s].pitch;
    if (!warm && info->cache_bytes > 0) {
        wanted = ceil(CACHE_MULTIPLE * (double)info->cache_bytes / fmax(copies->work.bytes, 1));
        copies->count_for_cold = (int)fmin(wanted, MAX_COPIES + 1);
    }
    if (copies->has_state && ct_is_gpu(copies->device)) {
        double that_stay_warm = floor((double)info->cache_bytes / CACHE_MULTIPLE / copy_bytes);
        wanted = fmax(wanted, warm ? fmin(COPIES_WITH_STATE, that_stay_warm) : COPIES_WITH_STATE);
    }
    double affordable = 1 + floor((double)info->memory_bytes / SHARE_OF_MEMORY / copy_bytes);
    copies->count = (int)fmin(fmin(wanted, affordable), MAX_COPIES);
}

static int first_private_copy(const ct_span *span)
{
    return span->is_written ? 0 : 1;
}

static char *span_in_copy(const ct_span *span, int copy)
{
    if (copy < first_private_copy(span))
        return (char *)span->first;
    return span->memory + (size_t)(copy - first_private_copy(span)) * span->pitch +
           span->first % ALIGNMENT;
}

static void free_memory(ct_copies *copies)
{
    for (int s = 0; s < copies->span_count; s++) {
        cutile_free(copies->device, copies->spans[s].memory);
        copies->spans[s].memory = NULL;
    }
}

static cutile_status allocate_memory(ct_copies *copies, cutile_error **error)
{
    for (int s = 0; s < copies->span_count; s++) {
        ct_span *span = &copies->spans[s];
        void *memory;
        size_t bytes = (size_t)(copies->count - first_private_copy(span)) * span->pitch;
        cutile_status status = cutile_allocate(copies->device, bytes, &memory, error);
        if (status != CUTILE_OK) {
            free_memory(copies);
            return status;
        }
        span->memory = memory;
    }
    return CUTILE_OK;
}

static cutile_status fill(const ct_copies *copies, int count, bool only_written,
                          cutile_error **error)
{
    for (int copy = 0; copy < count; copy++) {
        for (int s = 0; s < copies->span_count; s++) {
            const ct_span *span = &copies->spans[s];
            if (span->is_written || (!only_written && copy > 0))
                CT_TRY(cutile_copy_async(copies->device, span_in_copy(span, copy),
                                         (void *)span->first, span->end - span->first,
                                         copies->launch.stream, error));
        }
    }
    return CUTILE_OK;
}

cutile_status ct_make_copies(ct_copies *copies, const ct_checked_launch *launch, bool warm,
                             cutile_error **error)
{
    copies->device = launch->device;
    copies->originals = launch->call.args;
    copies->arg_count = launch->call.contract->param_count;
    copies->launch = launch->options;
    copies->launch.size = sizeof copies->launch;
    CT_TRY(cutile_stream_create(copies->device, &copies->launch.stream, error));
    CT_TRY(ct_count_work(launch, copies->launch.stream, &copies->work, error));

    find_spans(copies, &launch->call);
    choose_count(copies, warm);
    while (copies->count > 1 && allocate_memory(copies, NULL) != CUTILE_OK)
        copies->count /= 2;
    if (copies->count == 1)
        CT_TRY(allocate_memory(copies, error));
    return fill(copies, copies->count, false, error);
}

void ct_release_copies(ct_copies *copies)
{
    /* After a failure, work may still be queued. */
    if (copies->launch.stream && ct_is_gpu(copies->device))
        (void)CT_IN_CONTEXT(copies->device, cuStreamSynchronize(copies->launch.stream));
    free_memory(copies);
    cutile_stream_destroy(copies->device, copies->launch.stream);
    *copies = (ct_copies){0};
}

cutile_status ct_reset_copies(const ct_copies *copies, int count, cutile_error **error)
{
    return fill(copies, count, true, error);
}

void *ct_copied_address(const ct_copies *copies, int copy, int param, uintptr_t original)
{
    const ct_span *span = &copies->spans[copies->span_of[param]];
    return span_in_copy(span, copy) + (original - span->first);
}

void ct_copied_arguments(const ct_copies *copies, int copy, ct_copied_args *copied)
{
    for (int p = 0; p < copies->arg_count; p++) {
        copied->args[p] = copies->originals[p];
        if (copies->span_of[p] < 0)
            continue;
        cutile_tensor *tensor = &copied->tensors[p];
        *tensor = *copies->originals[p].value.tensor;
        tensor->data = ct_copied_address(copies, copy, p, (uintptr_t)tensor->data);
        copied->args[p].value.tensor = tensor;
    }
}
