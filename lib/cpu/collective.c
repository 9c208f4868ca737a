/* The ops that combine or exchange elements along axes, other than dot. */
#include "cpu/program.h"

#include <stdlib.h>

/* Combines the upper half of `x` along `axis` with the lower half, into `data`, and shortens the
 * axis to match. An odd element in the middle is carried over. */
static ct_tile halve(const ct_frame *frame, ct_loop *loop, ct_tile x, const ct_axis *axis,
                     char *data)
{
    ct_axis_state *state = ct_state_of(frame, axis);
    int64_t pairs = state->length / 2;
    int64_t kept = state->length - pairs;
    ct_tile out = x;
    state->length = kept;
    ct_cpu_lay_out(frame, &out, data, &x);

    ct_tile upper = x;
    upper.data += kept * ct_cpu_step_along(&x, axis);
    state->length = pairs;
    ct_cpu_map_tiles(frame, loop, &out, 2, (const ct_tile *[]){&x, &upper});
    if (kept > pairs) {
        ct_tile middle = out;
        middle.data += pairs * ct_cpu_step_along(&out, axis);
        x.data += pairs * ct_cpu_step_along(&x, axis);
        state->length = 1;
        ct_cpu_copy_tile(frame, &middle, &x);
    }
    state->length = kept;
    return out;
}

/* Pairwise, so rounding errors grow with the logarithm of the length. The pairs depend only on the
 * lengths, not on strides. */
void ct_cpu_run_reduce(ct_frame *frame, const ct_op *op)
{
    ct_dtype type = op->results[0]->type;
    ct_tile x = *ct_tile_of(frame, op->operands[0]);
    const ct_tile *out = ct_cpu_place(frame, op->results[0], &x);
    int64_t count = ct_cpu_count_positions(frame, x.axes);
    if (count == 0) {
        CT_EACH_POSITION (frame, out->axes)
            ct_set_element(frame, op->results[0], ct_arith_identity(op->fn, type));
        return;
    }

    ct_loop *loop = ct_cpu_find_loop(op->fn, type, type, type);
    int64_t lengths[CT_MAX_AXES];
    int turn = 0;
    for (int i = 0; i < op->over.count; i++) {
        const ct_axis_state *state = ct_state_of(frame, op->over.at[i]);
        lengths[i] = state->length;
        for (; state->length > 1; turn ^= 1)
            x = halve(frame, loop, x, op->over.at[i], frame->scratch + turn * count * x.bytes);
    }
    ct_cpu_copy_tile(frame, out, &x);
    for (int i = 0; i < op->over.count; i++)
        ct_state_of(frame, op->over.at[i])->length = lengths[i];
}

static ct_bits combine(ct_frame *frame, const ct_region *combiner, ct_bits x, ct_bits y)
{
    ct_tile_of(frame, combiner->arguments[0])->bits = x;
    ct_tile_of(frame, combiner->arguments[1])->bits = y;
    ct_cpu_run_region(frame, combiner);
    return ct_tile_of(frame, combiner->last->operands[0])->bits;
}

/* Pairwise too: `totals` holds one total for each set bit of the number of elements so far. */
static void scan_row(ct_frame *frame, const ct_op *op, int64_t length)
{
    const ct_tile *x = ct_tile_of(frame, op->operands[0]);
    const ct_tile *out = ct_tile_of(frame, op->results[0]);
    const char *from = ct_address(frame, x);
    char *to = ct_address(frame, out);
    int64_t from_step = ct_cpu_step_along(x, op->axis);
    int64_t to_step = ct_cpu_step_along(out, op->axis);
    ct_bits totals[64] = {0};
    for (int64_t i = 0; i < length; i++) {
        ct_bits total = ct_read_element(from + i * from_step, x->bytes);
        int level = 0;
        for (; i >> level & 1; level++)
            total = combine(frame, op->regions[0], totals[level], total);
        totals[level] = total;
        int64_t before = i - (INT64_C(1) << level);
        if (before >= 0)
            total = combine(frame, op->regions[0], ct_read_element(to + before * to_step, x->bytes),
                            total);
        ct_write_element(to + i * to_step, x->bytes, total);
    }
}

void ct_cpu_run_scan(ct_frame *frame, const ct_op *op)
{
    const ct_tile *out = ct_cpu_place(frame, op->results[0], ct_tile_of(frame, op->operands[0]));
    ct_rows rows = ct_cpu_rows_along(frame, out->axes, op->axis);
    CT_EACH_POSITION (frame, &rows.outer)
        scan_row(frame, op, rows.length);
}

void ct_cpu_run_apply(ct_frame *frame, const ct_op *op)
{
    const ct_tile *out = ct_cpu_place(frame, op->results[0], NULL);
    CT_EACH_POSITION (frame, out->axes)
        ct_set_element(frame, op->results[0],
                       combine(frame, op->regions[0], ct_element_of(frame, op->operands[0]),
                               ct_element_of(frame, op->operands[1])));
}

static uint64_t sort_key(ct_dtype type, ct_bits bits)
{
    const uint64_t middle = UINT64_C(1) << 63;
    if (!ct_dtype_is_float(type))
        return ct_dtype_is_signed(type) ? (uint64_t)ct_sign_extend(type, bits) + middle : bits;
    double value = ct_bits_to_double(type, bits);
    if (isnan(value))
        return UINT64_MAX;
    uint64_t magnitude = ct_f64_bits(fabs(value));
    return value < 0 ? middle - magnitude : middle + magnitude;
}

static int compare_entries(const void *left, const void *right)
{
    const ct_sort_entry *a = left;
    const ct_sort_entry *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

void ct_cpu_run_argsort(ct_frame *frame, const ct_op *op)
{
    const ct_tile *x = ct_tile_of(frame, op->operands[0]);
    const ct_tile *out = ct_cpu_place(frame, op->results[0], x);
    ct_rows rows = ct_cpu_rows_along(frame, x->axes, op->axis);
    int64_t start = ct_state_of(frame, op->axis)->start;
    int64_t step = ct_cpu_step_along(x, op->axis);
    ct_sort_entry *entries = (void *)frame->scratch;
    CT_EACH_POSITION (frame, &rows.outer) {
        const char *row = ct_address(frame, x);
        for (int64_t i = 0; i < rows.length; i++) {
            ct_bits bits = ct_read_element(row + i * step, x->bytes);
            entries[i] = (ct_sort_entry){sort_key(op->operands[0]->type, bits), start + i};
        }
        qsort(entries, (size_t)rows.length, sizeof *entries, compare_entries);
        ct_cpu_copy_row(rows.length, out->bytes, ct_address(frame, out),
                        ct_cpu_step_along(out, op->axis),
                        frame->scratch + offsetof(ct_sort_entry, position), sizeof *entries);
    }
}

static ct_bits reindexed_element(const ct_frame *frame, const ct_op *op)
{
    const ct_tile *x = ct_tile_of(frame, op->operands[0]);
    int64_t offset = 0;
    for (int i = 0, moved = 0; i < x->axes->count; i++) {
        const ct_axis_state *state = ct_state_of(frame, x->axes->at[i]);
        uint64_t lane = (uint64_t)state->lane;
        if (moved < op->over.count && op->over.at[moved] == x->axes->at[i])
            lane = ct_element_of(frame, op->operands[++moved]) - (uint64_t)state->start;
        if (lane >= (uint64_t)state->length)
            return 0;
        offset += (int64_t)lane * x->steps[i];
    }
    return ct_read_element(x->data + offset, x->bytes);
}

void ct_cpu_run_reindex(ct_frame *frame, const ct_op *op)
{
    const ct_tile *out = ct_cpu_place(frame, op->results[0], NULL);
    CT_EACH_POSITION (frame, out->axes)
        ct_set_element(frame, op->results[0], reindexed_element(frame, op));
}
