/* Loads, stores and atomics. A tile that is a plain window on a read-only tensor is not copied. */
#include "cpu/program.h"

#include <assert.h>

/* An index along one row: stored elements if `data` is set, else `first` and `slope`. */
typedef struct {
    const char *data;
    int64_t step;
    uint64_t first, slope;
} row_index;

typedef struct {
    const ct_frame *frame;
    const ct_op *op;
    const ct_param *param;
    const struct ct_launch_arg *tensor;
    int bytes;
    bool is_packed;
    ct_axes axes;
    /* Steps through the tensor; for an index that is not affine, a guess that it counts by ones. */
    ct_tile window;
    row_index indices[CT_MAX_RANK];
} access;

static bool is_affine(const ct_frame *frame, const ct_value *index)
{
    return index->axes.count == 0 || frame->program->values[index->id].is_affine;
}

static void begin_access(access *a, const ct_frame *frame, const ct_op *op)
{
    a->frame = frame;
    a->op = op;
    a->param = &frame->program->kernel->params.at[op->param];
    a->tensor = &frame->launch->args[op->param];
    a->bytes = ct_dtype_bytes(a->param->type);
    a->is_packed = ct_width_of(a->param->type) < 8;
    a->axes = ct_operand_axes(op);
    a->window = (ct_tile){.axes = &a->axes, .bytes = a->bytes};
    for (int i = 0; i < a->axes.count; i++) {
        const ct_axis *axis = a->axes.at[i];
        uint64_t step = 0;
        for (int dim = 0; dim < a->param->rank && ct_state_of(frame, axis)->length > 1; dim++) {
            const ct_value *index = op->operands[dim];
            uint64_t slope = is_affine(frame, index)
                                 ? ct_cpu_slope_along(ct_tile_of(frame, index), axis)
                                 : ct_axes_has(&index->axes, axis);
            step += slope * (uint64_t)a->tensor->strides[dim];
        }
        a->window.steps[i] = (int64_t)(step * (uint64_t)a->bytes);
    }
}

/* Widens [*low, *high] to take in `length` lanes of `slope`; false if that overflows. */
static bool extend_span(int64_t *low, int64_t *high, uint64_t slope, int64_t length)
{
    int64_t reach;
    if (__builtin_mul_overflow((int64_t)slope, length - 1, &reach))
        return false;
    int64_t *moved = reach < 0 ? low : high;
    return !__builtin_add_overflow(*moved, reach, moved);
}

/* Sets the window's data, if every index is affine and stays inside the tensor. */
static bool find_window(access *a)
{
    int64_t offset = 0;
    if (a->is_packed || ct_cpu_count_positions(a->frame, &a->axes) == 0)
        return false;
    for (int dim = 0; dim < a->param->rank; dim++) {
        if (!is_affine(a->frame, a->op->operands[dim]))
            return false;
        const ct_tile *index = ct_tile_of(a->frame, a->op->operands[dim]);
        int64_t low = (int64_t)index->bits;
        int64_t high = low;
        for (int i = 0; i < index->axes->count; i++)
            if (!extend_span(&low, &high, index->slopes[i],
                             ct_state_of(a->frame, index->axes->at[i])->length))
                return false;
        if (low < 0 || high >= a->tensor->shape[dim])
            return false;
        offset += (int64_t)index->bits * a->tensor->strides[dim];
    }
    a->window.data = (char *)a->tensor->data + offset * a->bytes;
    return true;
}

static void begin_row(access *a, const ct_axis *axis)
{
    for (int dim = 0; dim < a->param->rank; dim++) {
        const ct_value *index = a->op->operands[dim];
        const ct_tile *tile = ct_tile_of(a->frame, index);
        if (is_affine(a->frame, index))
            a->indices[dim] = (row_index){.first = ct_cpu_affine_element(a->frame, tile),
                                          .slope = ct_cpu_slope_along(tile, axis)};
        else if (ct_axes_has(&index->axes, axis))
            a->indices[dim] = (row_index){.data = ct_address(a->frame, tile),
                                          .step = ct_cpu_step_along(tile, axis)};
        else
            a->indices[dim] = (row_index){.first = ct_element_of(a->frame, index)};
    }
}

static inline uint64_t index_at(const row_index *index, int64_t lane)
{
    return index->data ? ct_read_element(index->data + lane * index->step, sizeof(int64_t))
                       : index->first + (uint64_t)lane * index->slope;
}

/* NULL outside the tensor. */
static inline char *locate(const access *a, int64_t lane)
{
    uint64_t offset = 0;
    for (int dim = 0; dim < a->param->rank; dim++) {
        uint64_t index = index_at(&a->indices[dim], lane);
        if (index >= (uint64_t)a->tensor->shape[dim])
            return NULL;
        if (a->is_packed && dim == a->param->rank - 1)
            index /= 2;
        offset += index * (uint64_t)a->tensor->strides[dim];
    }
    char *data = a->tensor->data;
    return data ? data + (int64_t)offset * a->bytes : NULL;
}

/* The row's first element, if the row is evenly spaced inside the tensor; else NULL. */
static char *locate_row(const access *a, int64_t length, int64_t *step)
{
    if (a->is_packed || a->param->mode == CT_ATOMIC)
        return NULL;
    for (int dim = 0; dim < a->param->rank; dim++) {
        int64_t low = (int64_t)a->indices[dim].first;
        int64_t high = low;
        if (a->indices[dim].data || !extend_span(&low, &high, a->indices[dim].slope, length) ||
            low < 0 || high >= a->tensor->shape[dim])
            return NULL;
    }
    char *first = locate(a, 0);
    *step = length > 1 ? locate(a, 1) - first : 0;
    return first;
}

static inline ct_bits load_element(const access *a, int64_t lane)
{
    const char *at = locate(a, lane);
    if (!at)
        return 0;
    ct_bits bits = a->param->mode == CT_ATOMIC ? ct_cpu_load_atomically(at, a->bytes)
                                               : ct_read_element(at, a->bytes);
    if (!a->is_packed)
        return a->param->type == CT_BOOL ? bits != 0 : bits;
    assert(a->param->rank >= 1 && a->param->rank <= CT_MAX_RANK);
    return ct_unpack(a->param->type, bits, index_at(&a->indices[a->param->rank - 1], lane));
}

/* The only dimension whose index changes along the row, or -1. */
static int moving_dimension(const access *a)
{
    int moving = -1;
    for (int dim = 0; dim < a->param->rank; dim++) {
        if (!a->indices[dim].data && a->indices[dim].slope == 0)
            continue;
        if (moving >= 0)
            return -1;
        moving = dim;
    }
    return moving;
}

/* Elements of a line through the tensor, which starts at `line`, picked by one index. */
CT_INLINE void gather_line(ct_dtype type, const char *line, int64_t stride, uint64_t extent,
                           row_index index, int64_t length, char *restrict row, int64_t step)
{
    int bytes = (ct_width_of(type) + 7) / 8;
    for (int64_t i = 0; i < length; i++) {
        uint64_t at = index_at(&index, i);
        ct_bits bits = 0;
        if (at < extent && ct_width_of(type) < 8)
            bits = ct_unpack(type, (uint8_t)line[(int64_t)(at / 2) * stride], at);
        else if (at < extent)
            bits = ct_read_element(line + (int64_t)at * stride * bytes, bytes);
        ct_write_element(row + i * step, type == CT_F4E2M1 ? 2 : bytes, bits);
    }
}

/* A quicker load_element for a whole row. Gives false if it does not apply. */
static bool gather_row(access *a, int64_t length, char *row, int64_t step)
{
    int dim = moving_dimension(a);
    if (dim < 0 || a->param->mode == CT_ATOMIC || (a->is_packed && dim != a->param->rank - 1))
        return false;
    row_index index = a->indices[dim];
    a->indices[dim] = (row_index){0};
    const char *line = locate(a, 0);
    a->indices[dim] = index;
    if (!line)
        return false;

#define GATHER(type)                                                                         \
    gather_line(type, line, a->tensor->strides[dim], (uint64_t)a->tensor->shape[dim], index, \
                length, row, step)
    if (a->param->type == CT_I4)
        GATHER(CT_I4);
    else if (a->param->type == CT_U4)
        GATHER(CT_U4);
    else if (a->param->type == CT_F4E2M1)
        GATHER(CT_F4E2M1);
    else if (a->bytes == 1)
        GATHER(CT_U8);
    else if (a->bytes == 2)
        GATHER(CT_U16);
    else if (a->bytes == 4)
        GATHER(CT_U32);
    else
        GATHER(CT_U64);
    return true;
}

void ct_cpu_run_load(ct_frame *frame, const ct_op *op)
{
    access a;
    begin_access(&a, frame, op);
    ct_tile *out = ct_tile_of(frame, op->results[0]);
    bool is_verbatim = a.param->type != CT_BOOL; /* any byte but 0 is true */
    if (is_verbatim && a.param->mode == CT_IN && a.axes.count && find_window(&a)) {
        out->data = a.window.data;
        memcpy(out->steps, a.window.steps, sizeof out->steps);
        return;
    }

    ct_cpu_place(frame, op->results[0], &a.window);
    ct_rows rows = ct_cpu_rows_of(frame, out);
    int64_t out_step = ct_cpu_step_along(out, rows.axis);
    CT_EACH_POSITION (frame, &rows.outer) {
        char *row = ct_address(frame, out);
        int64_t step = 0;
        begin_row(&a, rows.axis);
        const char *source = is_verbatim ? locate_row(&a, rows.length, &step) : NULL;
        if (source)
            ct_cpu_copy_row(rows.length, a.bytes, row, out_step, source, step);
        else if (!is_verbatim || !gather_row(&a, rows.length, row, out_step))
            for (int64_t i = 0; i < rows.length; i++)
                ct_write_element(row + i * out_step, out->bytes, load_element(&a, i));
    }
}

static void store_row(access *a, const ct_rows *rows, const ct_tile *value, const ct_tile *mask)
{
    const char *values = ct_address(a->frame, value);
    const char *masks = ct_address(a->frame, mask);
    int64_t value_step = ct_cpu_step_along(value, rows->axis);
    int64_t mask_step = ct_cpu_step_along(mask, rows->axis);
    int64_t step = 0;
    begin_row(a, rows->axis);
    char *target = mask_step == 0 && *masks ? locate_row(a, rows->length, &step) : NULL;
    if (target) {
        ct_cpu_copy_row(rows->length, a->bytes, target, step, values, value_step);
        return;
    }
    for (int64_t i = 0; i < rows->length; i++) {
        char *at = masks[i * mask_step] ? locate(a, i) : NULL;
        ct_bits bits = ct_read_element(values + i * value_step, a->bytes);
        if (at && a->param->mode == CT_ATOMIC)
            ct_cpu_store_atomically(at, a->bytes, bits);
        else if (at)
            ct_write_element(at, a->bytes, bits);
    }
}

void ct_cpu_run_store(ct_frame *frame, const ct_op *op)
{
    access a;
    begin_access(&a, frame, op);
    ct_rows rows = ct_cpu_rows_of(frame, &a.window);
    CT_EACH_POSITION (frame, &rows.outer)
        store_row(&a, &rows, ct_tile_of(frame, op->operands[a.param->rank]),
                  ct_tile_of(frame, op->operands[a.param->rank + 1]));
}

void ct_cpu_run_atomic(ct_frame *frame, const ct_op *op)
{
    access a;
    begin_access(&a, frame, op);
    ct_cpu_place(frame, op->results[0], NULL);
    ct_value *const *extra = op->operands + a.param->rank;
    CT_EACH_POSITION (frame, &a.axes) {
        begin_row(&a, NULL);
        char *at = ct_element_of(frame, extra[1]) ? locate(&a, 0) : NULL;
        ct_bits value = ct_element_of(frame, extra[0]);
        ct_bits expected = op->atomic == CT_ATOMIC_CAS ? ct_element_of(frame, extra[2]) : 0;
        ct_set_element(frame, op->results[0],
                       at ? ct_cpu_update_atomically(op, at, value, expected) : 0);
    }
}
