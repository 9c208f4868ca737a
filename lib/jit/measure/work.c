/* Counts a launch's bytes and operations by running only the scalars that steer each block: no tile
 * is computed, and each op counts once for every position that its axes have. */
#include "cpu/segments.h"
#include "jit/measure/measure.h"
#include "runtime/elements.h"

#include <math.h>

/* Steps, each of which is about one op. A long launch is counted from a sample of its blocks. */
enum { SAMPLE_STEPS = 1 << 22, MOST_STEPS = 1 << 25, STEPS_PER_COPY = 1 << 10 };

typedef struct {
    bool steers; /* a loop, branch or axis may depend on it */
    bool is_known;
    ct_bits bits;
} scalar;

typedef struct {
    const ct_checked_launch *launch;
    cutile_stream stream;
    cutile_error **error;
    cutile_status status;

    scalar *values;  /* by id */
    scalar *yielded; /* room for the most values that a loop carries */
    double *lengths; /* by axis */
    ct_cpu_grid grid;
    int64_t block[CT_MAX_PARTITION], lane[CT_MAX_PARTITION];
    int64_t steps;
    cutile_count_kind kind;
    double flops, dot_flops;
    double loaded[CT_MAX_PARAMS], stored[CT_MAX_PARAMS]; /* in elements */
} counter;

static scalar *scalar_of(const counter *k, const ct_value *value)
{
    return &k->values[value->id];
}

static bool mark(const counter *k, const ct_value *value)
{
    bool is_new = value->axes.count == 0 && !scalar_of(k, value)->steers;
    scalar_of(k, value)->steers |= is_new;
    return is_new;
}

/* Whether a branch's result, or a value that a loop carries, steers. */
static bool passes_steering(const counter *k, const ct_op *owner, int i)
{
    return scalar_of(k, owner->results[i])->steers ||
           (ct_is_loop(owner) &&
            scalar_of(k, owner->regions[0]->arguments[ct_first_carried(owner) + i])->steers);
}

static bool operand_steers(const counter *k, const ct_op *op, int i)
{
    if (op->code == CT_OP_AXIS || op->code == CT_OP_PARTITION || ct_reads_offsets(op) ||
        op->code == CT_OP_IF)
        return true;
    if (ct_is_loop(op))
        return i < ct_first_carried(op) || passes_steering(k, op, i - ct_first_carried(op));
    if (op->code == CT_OP_YIELD) {
        int first = ct_is_loop(op->parent->owner);
        return i < first || passes_steering(k, op->parent->owner, i - first);
    }
    return op->result_count > 0 && scalar_of(k, op->results[0])->steers;
}

static void set(const counter *k, const ct_value *value, bool is_known, ct_bits bits)
{
    scalar_of(k, value)->is_known = is_known;
    scalar_of(k, value)->bits = bits;
}

static void guess(counter *k)
{
    if (k->kind == CUTILE_COUNT_EXACT)
        k->kind = CUTILE_COUNT_ESTIMATED;
}

static bool has_stopped(const counter *k)
{
    return k->kind == CUTILE_COUNT_UNKNOWN || k->status != CUTILE_OK;
}

static double positions(const counter *k, const ct_axes *axes)
{
    double count = 1;
    for (int i = 0; i < axes->count; i++)
        count *= k->lengths[axes->at[i]->id];
    return count;
}

static double operand_positions(const counter *k, const ct_op *op)
{
    ct_axes axes = ct_operand_axes(op);
    return positions(k, &axes);
}

static void run_axis(counter *k, const ct_op *op)
{
    const scalar *start = scalar_of(k, op->operands[0]), *limit = scalar_of(k, op->operands[1]);
    const ct_axis *axis = op->axis;
    bool is_known = start->is_known && limit->is_known;
    int64_t length = axis->width;
    if (axis->width == 0)
        length = k->launch->call.launch.whole_lengths[axis->whole_index];
    else if (is_known)
        length = ct_axis_length((int64_t)start->bits, (int64_t)limit->bits, axis->width);
    else
        guess(k);
    k->lengths[axis->id] = (double)length;
    set(k, op->results[1], is_known, start->bits + (ct_bits)length);
}

static bool is_arithmetic(ct_arith fn)
{
    return fn != CT_SELECT && fn != CT_CAST && fn != CT_BITCAST &&
           !(ct_arith_flags(fn) & CT_GIVES_BOOL);
}

static void run_map(counter *k, const ct_op *op)
{
    const ct_value *result = op->results[0];
    if (ct_dtype_is_float(result->type) && is_arithmetic(op->fn))
        k->flops += (op->fn == CT_FMA ? 2 : 1) * positions(k, &result->axes);
    if (!scalar_of(k, result)->steers)
        return;
    ct_dtype types[3] = {0};
    ct_bits bits[3] = {0};
    bool is_known = true;
    for (int i = 0; i < op->operand_count; i++) {
        types[i] = op->operands[i]->type;
        bits[i] = scalar_of(k, op->operands[i])->bits;
        is_known &= scalar_of(k, op->operands[i])->is_known;
    }
    set(k, result, is_known, is_known ? ct_arith_eval(op->fn, result->type, types, bits) : 0);
}

/* Only for memory that the launch cannot change. */
static bool is_readable(const ct_call *call, int p)
{
    bool is_aliased = false;
    for (int q = 0; q < call->contract->param_count; q++)
        is_aliased |= q != p && call->key.tensors[q].same_as == call->key.tensors[p].same_as;
    const ct_contract_param *param = &call->contract->params[p];
    return param->mode == CT_IN && !is_aliased && !ct_is_packed(param->type);
}

static void fetch_element(counter *k, const ct_op *load)
{
    const struct ct_launch_arg *arg = &k->launch->call.launch.args[load->param];
    const ct_value *result = load->results[0];
    bool is_known = is_readable(&k->launch->call, load->param), is_inside = true;
    int64_t offset = 0, size = ct_dtype_bytes(result->type);
    for (int d = 0; d < load->operand_count; d++) {
        const scalar *index = scalar_of(k, load->operands[d]);
        is_known &= index->is_known;
        is_inside &= index->bits < (ct_bits)arg->shape[d];
        offset += is_inside ? (int64_t)index->bits * arg->strides[d] : 0;
    }
    ct_bits bits = 0;
    if (is_known && is_inside) {
        k->status = cutile_copy_to_host(k->launch->device, &bits, (char *)arg->data + offset * size,
                                        (size_t)size, k->stream, k->error);
        k->steps += STEPS_PER_COPY;
    }
    set(k, result, is_known, result->type == CT_BOOL ? bits != 0 : bits);
}

static void count_dot(counter *k, const ct_op *op)
{
    double flops = 2 * positions(k, &op->results[0]->axes) * positions(k, &op->over);
    k->flops += flops;
    k->dot_flops += flops;
}

static void run_region(counter *k, const ct_region *region);

/* `to` and `from` may share values. */
static void pass_values(const counter *k, ct_value *const *to, ct_value *const *from, int count)
{
    for (int i = 0; i < count; i++)
        k->yielded[i] = *scalar_of(k, from[i]);
    for (int i = 0; i < count; i++)
        set(k, to[i], k->yielded[i].is_known, k->yielded[i].bits);
}

static void run_if(counter *k, const ct_op *op)
{
    scalar condition = *scalar_of(k, op->operands[0]);
    const ct_region *chosen = op->regions[condition.is_known && !condition.bits];
    if (!condition.is_known)
        guess(k);
    run_region(k, chosen);
    pass_values(k, op->results, chosen->last->operands, op->result_count);
    for (int i = 0; i < op->result_count; i++)
        scalar_of(k, op->results[i])->is_known &= condition.is_known;
}

/* Between iterations, a loop's results hold the carried values. True if another may follow. */
static bool run_iteration(counter *k, const ct_op *loop)
{
    const ct_region *body = loop->regions[0];
    pass_values(k, body->arguments + ct_first_carried(loop), loop->results, loop->result_count);
    run_region(k, body);
    pass_values(k, loop->results, body->last->operands + 1, loop->result_count);
    const scalar *again = scalar_of(k, body->last->operands[0]);
    if (!again->is_known || k->steps > MOST_STEPS)
        k->kind = CUTILE_COUNT_UNKNOWN;
    return !has_stopped(k) && again->bits;
}

static void run_loop(counter *k, const ct_op *op)
{
    pass_values(k, op->results, op->operands + ct_first_carried(op), op->result_count);
    if (op->code == CT_OP_LOOP) {
        while (run_iteration(k, op))
            continue;
        return;
    }
    scalar lo = *scalar_of(k, op->operands[0]), hi = *scalar_of(k, op->operands[1]);
    if (!lo.is_known || !hi.is_known) {
        k->kind = CUTILE_COUNT_UNKNOWN;
        return;
    }
    for (int64_t iteration = 0, start = (int64_t)lo.bits; start < (int64_t)hi.bits; iteration++) {
        set(k, op->regions[0]->arguments[0], true, (ct_bits)iteration);
        set(k, op->regions[0]->arguments[1], true, (ct_bits)start);
        if (!run_iteration(k, op) || __builtin_add_overflow(start, op->width, &start))
            break;
    }
}

static void run_segment(counter *k, const ct_op *op)
{
    int64_t results[CT_SEGMENT_TILE_RESULTS];
    ct_cpu_find_segment(&k->grid, op, k->block[op->index],
                        (int64_t)scalar_of(k, op->operands[1])->bits, results);
    for (int i = 0; i < op->result_count; i++)
        set(k, op->results[i], true, (ct_bits)results[i]);
}

static void run_op(counter *k, const ct_op *op)
{
    const ct_launch *launch = &k->launch->call.launch;
    switch (op->code) {
    case CT_OP_CONST:
        set(k, op->results[0], true, op->bits);
        break;
    case CT_OP_SCALAR:
        set(k, op->results[0], true, launch->args[op->param].scalar);
        break;
    case CT_OP_EXTENT:
        set(k, op->results[0], true, (ct_bits)launch->extents[op->index]);
        break;
    case CT_OP_PARTITION:
        set(k, op->results[0], true, (ct_bits)k->block[op->index]);
        set(k, op->results[1], true,
            scalar_of(k, op->operands[0])->bits + (ct_bits)(k->block[op->index] * op->width));
        break;
    case CT_OP_SEGMENT:
    case CT_OP_SEGMENT_TILE:
        run_segment(k, op);
        break;
    case CT_OP_LANE:
        set(k, op->results[0], true, (ct_bits)k->lane[op->index]);
        break;
    case CT_OP_AXIS:
        run_axis(k, op);
        break;
    case CT_OP_MAP:
        run_map(k, op);
        break;
    case CT_OP_LOOKUP:
        if (scalar_of(k, op->results[0])->steers)
            set(k, op->results[0], scalar_of(k, op->operands[0])->is_known,
                ct_table_at(op->table, scalar_of(k, op->operands[0])->bits));
        break;
    case CT_OP_LOAD:
        k->loaded[op->param] += operand_positions(k, op);
        if (scalar_of(k, op->results[0])->steers &&
            op->param < k->launch->call.contract->param_count)
            fetch_element(k, op);
        break;
    case CT_OP_ATOMIC:
        k->loaded[op->param] += operand_positions(k, op);
        k->stored[op->param] += operand_positions(k, op);
        break;
    case CT_OP_STORE:
        k->stored[op->param] += operand_positions(k, op);
        break;
    case CT_OP_REDUCE:
    case CT_OP_SCAN:
        if (ct_dtype_is_float(op->results[0]->type))
            k->flops += positions(k, &op->operands[0]->axes);
        break;
    case CT_OP_DOT:
        count_dot(k, op);
        break;
    case CT_OP_IF:
        run_if(k, op);
        break;
    case CT_OP_FOR:
    case CT_OP_LOOP:
        run_loop(k, op);
        break;
    default:
        break;
    }
}

static void run_region(counter *k, const ct_region *region)
{
    for (const ct_op *op = region->first; op && !has_stopped(k); op = op->next, k->steps++)
        run_op(k, op);
}

static int64_t greatest_divisor(int64_t a, int64_t b)
{
    return b ? greatest_divisor(b, a % b) : a;
}

static cutile_status count_along(counter *k, const ct_kernel *kernel, int dimension)
{
    const ct_call *call = &k->launch->call;
    int param = kernel->partition.at[dimension].offsets - 1;
    char *copy = NULL, *offsets = NULL;
    cutile_status status = CUTILE_OK;
    if (param >= 0) {
        const char *data = call->launch.args[param].data;
        uintptr_t first, end;
        ct_tensor_span(ct_call_tensor(call, param), &first, &end);
        if (!(copy = ct_heap_alloc(end - first)))
            return ct_no_memory(k->error);
        size_t before = (uintptr_t)data - first;
        status = cutile_copy_to_host(k->launch->device, copy, data - before, end - first, k->stream,
                                     k->error);
        offsets = copy + before;
    }
    if (status == CUTILE_OK &&
        !ct_cpu_count_blocks(kernel, &call->launch, dimension, offsets, &k->grid))
        status = ct_no_memory(k->error);
    ct_heap_free(copy);
    return status;
}

/* The launch knows only the most that a ragged range can have. */
static int64_t count_blocks(counter *k, const ct_kernel *kernel)
{
    int64_t count = k->launch->call.block_count != 0;
    for (int d = 0; d < kernel->partition.count && count; d++) {
        k->status = count_along(k, kernel, d);
        count *= k->status == CUTILE_OK ? k->grid.blocks[d] : 0;
    }
    return count;
}

/* Steps of the golden ratio visit every block once, or every thread of a per-thread kernel, and
 * spread any first few evenly. Gives how many there are for each one visited. */
static double run_blocks(counter *k, const ct_kernel *kernel)
{
    const ct_call *call = &k->launch->call;
    bool has_lanes = kernel->kind == CT_SIMT_KERNEL;
    int64_t total = count_blocks(k, kernel) * (has_lanes ? ct_block_threads(kernel) : 1);
    if (total == 0)
        return 1;
    int64_t step = (int64_t)((double)total * 0.6180339887), visited = 0;
    while (greatest_divisor(total, step) != 1)
        step++;
    for (int64_t number = 0; visited < total && k->steps < SAMPLE_STEPS && !has_stopped(k);
         visited++, number = (number + step) % total) {
        int64_t rest = number;
        for (int d = kernel->partition.count - 1; d >= 0; d--) {
            int64_t lanes = has_lanes ? call->contract->partition[d].width : 1;
            k->lane[d] = rest % lanes;
            rest /= lanes;
            /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): it is a factor of `total` */
            k->block[d] = rest % k->grid.blocks[d];
            rest /= k->grid.blocks[d];
        }
        run_region(k, kernel->body);
    }
    if (visited < total)
        guess(k);
    return (double)total / (double)visited;
}

/* A stride of 0 repeats one element. */
static double distinct_elements(const ct_call *call, int p)
{
    const struct ct_launch_arg *arg = &call->launch.args[p];
    double count = arg->data ? 1 : 0;
    for (int d = 0; d < call->contract->params[p].rank; d++)
        count *= arg->strides[d] ? (double)arg->shape[d] : 1;
    return count;
}

static double count_bytes(const counter *k, double scale)
{
    const ct_call *call = &k->launch->call;
    double bytes = 0;
    for (int p = 0; p < call->contract->param_count; p++) {
        const ct_contract_param *param = &call->contract->params[p];
        if (param->mode == CT_SCALAR)
            continue;
        double all = distinct_elements(call, p);
        double moved = fmin(k->loaded[p] * scale, all) + fmin(k->stored[p] * scale, all);
        if (ct_holds_offsets(call->contract, p))
            moved = all;
        else if (k->kind == CUTILE_COUNT_UNKNOWN)
            moved = all * ((param->mode != CT_OUT) + (param->mode != CT_IN));
        bytes += moved * ct_dtype_bits(param->type) / 8;
    }
    return bytes;
}

static void count_launch(counter *k, const ct_kernel *kernel, cutile_measurement *work)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op))
            for (int i = 0; i < op->operand_count; i++)
                changed |= operand_steers(k, op, i) && mark(k, op->operands[i]);
    }
    double scale = 1;
    if (kernel->kind == CT_EXTERN_KERNEL)
        k->kind = CUTILE_COUNT_UNKNOWN;
    else
        scale = run_blocks(k, kernel);
    bool is_counted = k->kind != CUTILE_COUNT_UNKNOWN;
    work->count_kind = k->kind;
    work->bytes = count_bytes(k, scale);
    work->flops = is_counted ? k->flops * scale : 0;
    work->dot_flops = is_counted ? k->dot_flops * scale : 0;
}

cutile_status ct_count_work(const ct_checked_launch *launch, cutile_stream stream,
                            cutile_measurement *work, cutile_error **error)
{
    const ct_kernel *kernel = ct_instance_ir(launch->instance);
    counter k = {
        .launch = launch,
        .stream = stream,
        .error = error,
        .values = ct_heap_alloc(2 * (size_t)kernel->value_count * sizeof(scalar)),
        .lengths = ct_heap_alloc((size_t)kernel->axis_count * sizeof(double)),
    };
    if (k.values && k.lengths) {
        k.yielded = k.values + kernel->value_count;
        count_launch(&k, kernel, work);
    } else {
        k.status = ct_no_memory(error);
    }
    ct_cpu_free_grid(&k.grid);
    ct_heap_free(k.values);
    ct_heap_free(k.lengths);
    return k.status;
}
