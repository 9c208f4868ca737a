/* Runs one block: control flow, axes and per-element ops. */
#include "cpu/program.h"

static ct_bits scalar_of(const ct_frame *frame, const ct_value *value)
{
    return ct_tile_of(frame, value)->bits;
}

static void set_scalar(const ct_frame *frame, const ct_value *value, ct_bits bits)
{
    ct_tile_of(frame, value)->bits = bits;
}

static void store_if_needed(const ct_frame *frame, const ct_value *affine)
{
    if (frame->program->values[affine->id].buffer == CT_NO_BUFFER)
        return;
    const ct_tile *tile = ct_cpu_place(frame, affine, NULL);
    ct_rows rows = ct_cpu_rows_of(frame, tile);
    int64_t step = ct_cpu_step_along(tile, rows.axis);
    uint64_t slope = ct_cpu_slope_along(tile, rows.axis);
    CT_EACH_POSITION (frame, &rows.outer) {
        char *row = ct_address(frame, tile);
        uint64_t value = ct_cpu_affine_element(frame, tile);
        for (int64_t i = 0; i < rows.length; i++, value += slope)
            ct_write_element(row + i * step, sizeof value, value);
    }
}

static void run_partition(const ct_frame *frame, const ct_op *op)
{
    ct_bits block = (ct_bits)frame->block[op->index];
    set_scalar(frame, op->results[0], block);
    set_scalar(frame, op->results[1],
               scalar_of(frame, op->operands[0]) + block * (ct_bits)op->width);
}

static void run_segment(const ct_frame *frame, const ct_op *op)
{
    int64_t results[CT_SEGMENT_TILE_RESULTS];
    ct_cpu_find_segment(frame->grid, op, frame->block[op->index],
                        (int64_t)scalar_of(frame, op->operands[1]), results);
    for (int i = 0; i < op->result_count; i++)
        set_scalar(frame, op->results[i], (ct_bits)results[i]);
}

static void run_axis(const ct_frame *frame, const ct_op *op)
{
    const ct_axis *axis = op->axis;
    ct_axis_state *state = ct_state_of(frame, axis);
    state->start = (int64_t)scalar_of(frame, op->operands[0]);
    state->length =
        axis->width
            ? ct_axis_length(state->start, (int64_t)scalar_of(frame, op->operands[1]), axis->width)
            : frame->launch->whole_lengths[axis->whole_index];
    ct_tile *positions = ct_tile_of(frame, op->results[0]);
    positions->bits = (ct_bits)state->start;
    positions->slopes[0] = 1;
    store_if_needed(frame, op->results[0]);
    set_scalar(frame, op->results[1], (ct_bits)(state->start + state->length));
}

/* A sum, a negation, a broadcast, or a scaling by a scalar. */
static void run_affine(const ct_frame *frame, const ct_op *op)
{
    const ct_tile *x = ct_tile_of(frame, op->operands[0]);
    const ct_tile *y = ct_tile_of(frame, op->operands[op->operand_count - 1]);
    uint64_t x_factor = 1;
    uint64_t y_factor = 0;
    if (op->code == CT_OP_MAP) {
        if (op->fn == CT_ADD || op->fn == CT_SUB) {
            y_factor = op->fn == CT_ADD ? 1 : UINT64_MAX;
        } else if (op->fn == CT_NEG) {
            x_factor = UINT64_MAX;
        } else if (op->fn == CT_SHL) {
            x_factor = y->bits < 64 ? UINT64_C(1) << y->bits : 0;
        } else if (y->axes->count == 0) {
            x_factor = y->bits;
        } else {
            x_factor = 0;
            y_factor = x->bits;
        }
    }
    ct_tile *out = ct_tile_of(frame, op->results[0]);
    out->bits = x_factor * x->bits + y_factor * y->bits;
    for (int i = 0; i < out->axes->count; i++)
        out->slopes[i] = x_factor * ct_cpu_slope_along(x, out->axes->at[i]) +
                         y_factor * ct_cpu_slope_along(y, out->axes->at[i]);
    store_if_needed(frame, op->results[0]);
}

static void run_lookup(ct_frame *frame, const ct_op *op)
{
    const ct_tile *out = ct_cpu_place(frame, op->results[0], NULL);
    CT_EACH_POSITION (frame, out->axes)
        ct_set_element(frame, op->results[0],
                       ct_table_at(op->table, ct_element_of(frame, op->operands[0])));
}

static void run_scalar_map(const ct_frame *frame, const ct_op *op)
{
    ct_dtype types[3] = {0};
    ct_bits bits[3] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        types[i] = op->operands[i]->type;
        bits[i] = scalar_of(frame, op->operands[i]);
    }
    set_scalar(frame, op->results[0], ct_arith_eval(op->fn, op->results[0]->type, types, bits));
}

static void run_tile_map(const ct_frame *frame, const ct_op *op)
{
    const ct_tile *in[3];
    const ct_tile *largest = ct_tile_of(frame, op->operands[0]);
    for (int i = 0; i < op->operand_count; i++) {
        in[i] = ct_tile_of(frame, op->operands[i]);
        /* A select follows its values rather than its condition. */
        if (in[i]->axes->count + (op->fn == CT_SELECT) > largest->axes->count)
            largest = in[i];
    }
    ct_loop *loop = ct_cpu_find_loop(op->fn, op->results[0]->type, op->operands[0]->type,
                                     op->operands[op->operand_count - 1]->type);
    ct_cpu_map_tiles(frame, loop, ct_cpu_place(frame, op->results[0], largest), op->operand_count,
                     in);
}

static void assign(const ct_frame *frame, const ct_value *to, const ct_value *from)
{
    const ct_tile *source = ct_tile_of(frame, from);
    if (to->axes.count)
        ct_cpu_copy_tile(frame, ct_cpu_place(frame, to, source), source);
    else
        set_scalar(frame, to, source->bits);
}

static void run_per_element(const ct_frame *frame, const ct_op *op)
{
    const ct_value *result = op->results[0];
    if (frame->program->values[result->id].is_affine)
        run_affine(frame, op);
    else if (op->code == CT_OP_BROADCAST)
        assign(frame, result, op->operands[0]);
    else if (result->axes.count)
        run_tile_map(frame, op);
    else
        run_scalar_map(frame, op);
}

void ct_cpu_fail_assert(const ct_frame *frame, const ct_op *op)
{
    uint32_t none = 0;
    if (frame->status)
        __atomic_compare_exchange_n(&frame->status->failed_at, &none, op->loc.offset + 1, false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static void run_assert(const ct_frame *frame, const ct_op *op)
{
    bool holds = true;
    CT_EACH_POSITION (frame, &op->operands[0]->axes)
        holds &= ct_element_of(frame, op->operands[0]) != 0;
    if (!holds)
        ct_cpu_fail_assert(frame, op);
}

static void assign_results(const ct_frame *frame, const ct_op *op, ct_value *const *values,
                           int first)
{
    for (int i = 0; i < op->result_count; i++)
        assign(frame, op->results[i], values[first + i]);
}

static void run_if(ct_frame *frame, const ct_op *op)
{
    const ct_region *chosen = op->regions[scalar_of(frame, op->operands[0]) ? 0 : 1];
    ct_cpu_run_region(frame, chosen);
    assign_results(frame, op, chosen->last->operands, 0);
}

/* Between iterations, a loop's results hold the carried values. Gives `again`. */
static bool run_iteration(ct_frame *frame, const ct_op *loop)
{
    const ct_region *body = loop->regions[0];
    for (int i = 0; i < loop->result_count; i++) {
        const ct_value *result = loop->results[i];
        const ct_value *argument = body->arguments[ct_first_carried(loop) + i];
        if (result->axes.count == 0) {
            assign(frame, argument, result);
            continue;
        }
        char **held = &frame->buffers[frame->program->values[result->id].buffer];
        char **spare = &frame->buffers[frame->program->values[argument->id].buffer];
        *ct_tile_of(frame, argument) = *ct_tile_of(frame, result);
        char *filled = *held;
        *held = *spare;
        *spare = filled;
    }
    ct_cpu_run_region(frame, body);
    assign_results(frame, loop, body->last->operands, 1);
    return scalar_of(frame, body->last->operands[0]) != 0;
}

static void run_for(ct_frame *frame, const ct_op *op)
{
    int64_t start = (int64_t)scalar_of(frame, op->operands[0]);
    int64_t limit = (int64_t)scalar_of(frame, op->operands[1]);
    assign_results(frame, op, op->operands, ct_first_carried(op));
    for (ct_bits iteration = 0; start < limit; iteration++) {
        set_scalar(frame, op->regions[0]->arguments[0], iteration);
        set_scalar(frame, op->regions[0]->arguments[1], (ct_bits)start);
        if (!run_iteration(frame, op) || __builtin_add_overflow(start, op->width, &start))
            break;
    }
}

static void run_loop(ct_frame *frame, const ct_op *op)
{
    assign_results(frame, op, op->operands, 0);
    for (bool again = true; again;)
        again = run_iteration(frame, op);
}

static void run_op(ct_frame *frame, const ct_op *op)
{
    switch (op->code) {
    case CT_OP_CONST:
        set_scalar(frame, op->results[0], op->bits);
        break;
    case CT_OP_SCALAR:
        set_scalar(frame, op->results[0], frame->launch->args[op->param].scalar);
        break;
    case CT_OP_EXTENT:
        set_scalar(frame, op->results[0], (ct_bits)frame->launch->extents[op->index]);
        break;
    case CT_OP_PARTITION:
        run_partition(frame, op);
        break;
    case CT_OP_SEGMENT:
    case CT_OP_SEGMENT_TILE:
        run_segment(frame, op);
        break;
    case CT_OP_AXIS:
        run_axis(frame, op);
        break;
    case CT_OP_MAP:
    case CT_OP_BROADCAST:
        run_per_element(frame, op);
        break;
    case CT_OP_LOOKUP:
        run_lookup(frame, op);
        break;
    case CT_OP_LOAD:
        ct_cpu_run_load(frame, op);
        break;
    case CT_OP_STORE:
        ct_cpu_run_store(frame, op);
        break;
    case CT_OP_ATOMIC:
        ct_cpu_run_atomic(frame, op);
        break;
    case CT_OP_REDUCE:
        ct_cpu_run_reduce(frame, op);
        break;
    case CT_OP_DOT:
        ct_cpu_run_dot(frame, op);
        break;
    case CT_OP_SCAN:
        ct_cpu_run_scan(frame, op);
        break;
    case CT_OP_APPLY:
        ct_cpu_run_apply(frame, op);
        break;
    case CT_OP_ARGSORT:
        ct_cpu_run_argsort(frame, op);
        break;
    case CT_OP_ARGTOP:
        ct_cpu_run_argtop(frame, op);
        break;
    case CT_OP_TOP:
    case CT_OP_REINDEX:
        ct_cpu_run_reindex(frame, op);
        break;
    case CT_OP_PRINT:
        ct_cpu_run_print(frame, op);
        break;
    case CT_OP_ASSERT:
        run_assert(frame, op);
        break;
    case CT_OP_CHECK:
        ct_cpu_run_check(frame, op);
        break;
    case CT_OP_IF:
        run_if(frame, op);
        break;
    case CT_OP_FOR:
        run_for(frame, op);
        break;
    case CT_OP_LOOP:
        run_loop(frame, op);
        break;
    default:
        break;
    }
}

void ct_cpu_run_region(ct_frame *frame, const ct_region *region)
{
    CT_EACH_OP (op, region)
        run_op(frame, op);
}
