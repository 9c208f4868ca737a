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

enum { MOST_SCANNED = 64, MOST_LEVELS = 49 /* for an axis of 2^48 */ };

/* Replaces `later` with the combination of the two. */
static void combine(ct_frame *frame, const ct_region *combiner, int count, const ct_bits *earlier,
                    ct_bits *later)
{
    for (int i = 0; i < count; i++) {
        ct_tile_of(frame, combiner->arguments[i])->bits = earlier[i];
        ct_tile_of(frame, combiner->arguments[count + i])->bits = later[i];
    }
    ct_cpu_run_region(frame, combiner);
    for (int i = 0; i < count; i++)
        later[i] = ct_tile_of(frame, combiner->last->operands[i])->bits;
}

static void read_at(const ct_frame *frame, ct_value *const *values, int count, uint64_t empty,
                    ct_bits *bits)
{
    for (int i = 0; i < count; i++)
        bits[i] = empty >> i & 1 ? 0 : ct_element_of(frame, values[i]);
}

/* Pairwise too: `totals` holds one total for each set bit of the number of elements so far. */
static void scan_row(ct_frame *frame, const ct_op *op, int64_t length, uint64_t empty)
{
    int count = op->operand_count;
    int64_t *lane = &ct_state_of(frame, op->axis)->lane;
    ct_bits totals[MOST_LEVELS][MOST_SCANNED], total[MOST_SCANNED], earlier[MOST_SCANNED];
    for (int64_t i = 0; i < length; i++) {
        *lane = i;
        read_at(frame, op->operands, count, empty, total);
        int level = 0;
        for (; i >> level & 1; level++)
            combine(frame, op->regions[0], count, totals[level], total);
        memcpy(totals[level], total, (size_t)count * sizeof *total);
        *lane = i - (INT64_C(1) << level);
        if (*lane >= 0) {
            read_at(frame, op->results, count, empty, earlier);
            combine(frame, op->regions[0], count, earlier, total);
        }
        *lane = i;
        for (int r = 0; r < count; r++)
            if (!(empty >> r & 1))
                ct_set_element(frame, op->results[r], total[r]);
    }
    *lane = 0;
}

/* A result with fewer axes than the others is written again, with the same bits. */
void ct_cpu_run_scan(ct_frame *frame, const ct_op *op)
{
    ct_axes axes = {0};
    uint64_t empty = 0;
    for (int i = 0; i < op->result_count; i++) {
        const ct_tile *out =
            ct_cpu_place(frame, op->results[i], ct_tile_of(frame, op->operands[i]));
        if (ct_cpu_count_positions(frame, out->axes) > 0)
            ct_axes_unite(&axes, out->axes);
        else
            empty |= UINT64_C(1) << i;
    }
    if (axes.count == 0)
        return;
    ct_rows rows = ct_cpu_rows_along(frame, &axes, op->axis);
    CT_EACH_POSITION (frame, &rows.outer)
        scan_row(frame, op, rows.length, empty);
}

void ct_cpu_run_apply(ct_frame *frame, const ct_op *op)
{
    const ct_region *region = op->regions[0];
    const ct_tile *out = ct_cpu_place(frame, op->results[0], NULL);
    CT_EACH_POSITION (frame, out->axes) {
        for (int i = 0; i < op->operand_count; i++)
            ct_tile_of(frame, region->arguments[i])->bits = ct_element_of(frame, op->operands[i]);
        ct_cpu_run_region(frame, region);
        ct_set_element(frame, op->results[0], ct_tile_of(frame, region->last->operands[0])->bits);
    }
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

/* Gathers the entries that could be among the first `wanted`, and cuts them back to that many
 * whenever there are twice as many. Gives their number. */
static int64_t select_largest(ct_sort_entry *entries, int64_t wanted, ct_dtype type,
                              const char *row, int64_t step, const ct_axis_state *axis)
{
    int64_t count = 0;
    bool is_cut = false;
    for (int64_t i = 0; i < axis->length && wanted > 0; i++) {
        uint64_t key = ~sort_key(type, ct_read_element(row + i * step, ct_dtype_bytes(type)));
        if (!is_cut || key < entries[wanted - 1].key)
            entries[count++] = (ct_sort_entry){key, axis->start + i};
        if (count == 2 * wanted || i == axis->length - 1) {
            qsort(entries, (size_t)count, sizeof *entries, compare_entries);
            count = count < wanted ? count : wanted;
            is_cut = true;
        }
    }
    return count;
}

void ct_cpu_run_argtop(ct_frame *frame, const ct_op *op)
{
    const ct_tile *x = ct_tile_of(frame, op->operands[0]);
    const ct_tile *out = ct_cpu_place(frame, op->results[0], NULL);
    const ct_axis *axis = op->over.at[0], *ranks = op->operands[1]->axes.at[0];
    ct_rows rows = ct_cpu_rows_along(frame, out->axes, ranks);
    ct_sort_entry *entries = (void *)frame->scratch;
    int64_t step = ct_cpu_step_along(out, ranks);
    ct_state_of(frame, axis)->lane = 0;
    CT_EACH_POSITION (frame, &rows.outer) {
        int64_t found =
            select_largest(entries, rows.length, op->operands[0]->type, ct_address(frame, x),
                           ct_cpu_step_along(x, axis), ct_state_of(frame, axis));
        char *row = ct_address(frame, out);
        for (int64_t i = 0; i < rows.length; i++)
            ct_write_element(row + i * step, out->bytes,
                             (ct_bits)(i < found ? entries[i].position : -1));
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
