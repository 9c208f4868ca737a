/* Laying tiles out in memory, and walking over them. */
#include "cpu/program.h"

#include <assert.h>
#include <stdalign.h>

enum {
    SHORT_ROW = 8,
    CHUNK = 512, /* elements that are staged at once, when they are not adjacent */
};

int64_t ct_cpu_count_positions(const ct_frame *frame, const ct_axes *axes)
{
    int64_t count = 1;
    for (int i = 0; i < axes->count; i++)
        if (__builtin_mul_overflow(count, ct_state_of(frame, axes->at[i])->length, &count))
            count = INT64_MAX;
    return count;
}

bool ct_cpu_advance(const ct_frame *frame, const ct_axes *axes)
{
    assert(axes->count >= 0 && axes->count <= CT_MAX_AXES);
    for (int i = axes->count - 1; i >= 0; i--) {
        ct_axis_state *state = ct_state_of(frame, axes->at[i]);
        if (++state->lane < state->length)
            return true;
        state->lane = 0;
    }
    return false;
}

int64_t ct_cpu_step_along(const ct_tile *tile, const ct_axis *axis)
{
    for (int i = 0; i < tile->axes->count; i++)
        if (tile->axes->at[i] == axis)
            return tile->steps[i];
    return 0;
}

uint64_t ct_cpu_slope_along(const ct_tile *tile, const ct_axis *axis)
{
    int place = ct_axes_find(tile->axes, axis);
    return place < 0 ? 0 : tile->slopes[place];
}

uint64_t ct_cpu_affine_element(const ct_frame *frame, const ct_tile *tile)
{
    uint64_t value = tile->bits;
    for (int i = 0; i < tile->axes->count; i++)
        value += (uint64_t)ct_state_of(frame, tile->axes->at[i])->lane * tile->slopes[i];
    return value;
}

/* A step's size, where 0 counts as the largest. */
static uint64_t sparseness(int64_t step)
{
    return (step < 0 ? 0 - (uint64_t)step : (uint64_t)step) - 1;
}

ct_rows ct_cpu_rows_along(const ct_frame *frame, const ct_axes *axes, const ct_axis *axis)
{
    ct_rows rows = {.axis = axis, .length = axis ? ct_state_of(frame, axis)->length : 1};
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i] != axis || rows.length == 0) /* no row is empty: then there are none */
            rows.outer.at[rows.outer.count++] = axes->at[i];
    return rows;
}

ct_rows ct_cpu_rows_of(const ct_frame *frame, const ct_tile *tile)
{
    const ct_axis *best = NULL;
    int64_t best_length = -1;
    uint64_t best_sparseness = 0;
    for (int i = 0; i < tile->axes->count; i++) {
        int64_t length = ct_state_of(frame, tile->axes->at[i])->length;
        length = length < SHORT_ROW ? length : SHORT_ROW;
        if (length > best_length ||
            (length == best_length && sparseness(tile->steps[i]) <= best_sparseness)) {
            best = tile->axes->at[i];
            best_length = length;
            best_sparseness = sparseness(tile->steps[i]);
        }
    }
    return ct_cpu_rows_along(frame, tile->axes, best);
}

void ct_cpu_lay_out(const ct_frame *frame, ct_tile *tile, char *data, const ct_tile *like)
{
    const ct_axes *axes = tile->axes;
    uint64_t order[CT_MAX_AXES] = {0};
    for (int i = 0; like && i < axes->count; i++)
        order[i] = sparseness(ct_cpu_step_along(like, axes->at[i]));
    for (int i = 0; i < axes->count; i++) {
        int64_t step = tile->bytes;
        for (int other = 0; other < axes->count; other++)
            if (order[other] < order[i] || (order[other] == order[i] && other > i))
                step *= ct_state_of(frame, axes->at[other])->length;
        tile->steps[i] = step;
    }
    tile->data = data;
}

ct_tile *ct_cpu_place(const ct_frame *frame, const ct_value *value, const ct_tile *like)
{
    ct_tile *tile = ct_tile_of(frame, value);
    if (value->axes.count)
        ct_cpu_lay_out(frame, tile, frame->buffers[frame->program->values[value->id].buffer], like);
    return tile;
}

CT_INLINE void copy_elements(int64_t count, int bytes, char *restrict to, int64_t to_step,
                             const char *from, int64_t from_step)
{
    if (from_step == 0 && to_step == bytes) {
        ct_bits bits = ct_read_element(from, bytes);
        for (int64_t i = 0; i < count; i++)
            ct_write_element(to + i * bytes, bytes, bits);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        ct_write_element(to + i * to_step, bytes, ct_read_element(from + i * from_step, bytes));
}

void ct_cpu_copy_row(int64_t count, int bytes, char *to, int64_t to_step, const char *from,
                     int64_t from_step)
{
    if (to_step == bytes && from_step == bytes)
        memcpy(to, from, (size_t)(count * bytes));
    else if (bytes == 1)
        copy_elements(count, 1, to, to_step, from, from_step);
    else if (bytes == 2)
        copy_elements(count, 2, to, to_step, from, from_step);
    else if (bytes == 4)
        copy_elements(count, 4, to, to_step, from, from_step);
    else
        copy_elements(count, 8, to, to_step, from, from_step);
}

/* Tiles that are walked together, the output first. */
typedef struct {
    int count;
    const ct_tile *tiles[4];
    int64_t steps[4];
    ct_rows rows;
} walk;

static bool continues_rows(const walk *w, const ct_axis *axis)
{
    for (int i = 0; i < w->count; i++)
        if (ct_cpu_step_along(w->tiles[i], axis) != w->steps[i] * w->rows.length)
            return false;
    return true;
}

/* Chooses the rows, and lengthens them with each axis that carries on where they end. */
static void plan_rows(const ct_frame *frame, walk *w)
{
    w->rows = ct_cpu_rows_of(frame, w->tiles[0]);
    for (int i = 0; i < w->count; i++)
        w->steps[i] = ct_cpu_step_along(w->tiles[i], w->rows.axis);
    ct_axes *outer = &w->rows.outer;
    for (int i = outer->count - 1; i >= 0; i--) {
        int64_t length = ct_state_of(frame, outer->at[i])->length;
        if (length > 0 && continues_rows(w, outer->at[i])) {
            w->rows.length *= length;
            *outer = ct_axes_without(outer, &(ct_axes){1, {outer->at[i]}});
        }
    }
}

void ct_cpu_copy_tile(const ct_frame *frame, const ct_tile *out, const ct_tile *in)
{
    walk w = {.count = 2, .tiles = {out, in}};
    plan_rows(frame, &w);
    CT_EACH_POSITION (frame, &w.rows.outer)
        ct_cpu_copy_row(w.rows.length, out->bytes, ct_address(frame, out), w.steps[0],
                        ct_address(frame, in), w.steps[1]);
}

static void map_row(const ct_frame *frame, ct_loop *loop, const walk *w)
{
    alignas(64) char staged[4][CHUNK * sizeof(ct_bits)];
    for (int64_t done = 0; done < w->rows.length; done += CHUNK) {
        int64_t count = w->rows.length - done < CHUNK ? w->rows.length - done : CHUNK;
        const char *in[3] = {0};
        for (int i = 1; i < w->count; i++) {
            int bytes = w->tiles[i]->bytes;
            const char *at = ct_address(frame, w->tiles[i]) + done * w->steps[i];
            in[i - 1] = w->steps[i] == bytes ? at : staged[i];
            if (w->steps[i] != bytes && (w->steps[i] != 0 || done == 0))
                ct_cpu_copy_row(count, bytes, staged[i], bytes, at, w->steps[i]);
        }
        int bytes = w->tiles[0]->bytes;
        char *out = ct_address(frame, w->tiles[0]) + done * w->steps[0];
        loop(count, w->steps[0] == bytes ? out : staged[0], in);
        if (w->steps[0] != bytes)
            ct_cpu_copy_row(count, bytes, out, w->steps[0], staged[0], bytes);
    }
}

void ct_cpu_map_tiles(const ct_frame *frame, ct_loop *loop, const ct_tile *out, int count,
                      const ct_tile *const *in)
{
    walk w = {.count = 1 + count, .tiles = {out}};
    for (int i = 0; i < count; i++)
        w.tiles[1 + i] = in[i];
    plan_rows(frame, &w);
    CT_EACH_POSITION (frame, &w.rows.outer)
        map_row(frame, loop, &w);
}

void ct_cpu_read_operands(const ct_frame *frame, const ct_op *op, ct_bits *operands)
{
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = ct_element_of(frame, op->operands[i]);
}
