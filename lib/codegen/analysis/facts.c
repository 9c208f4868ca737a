/* One forward pass over the kernel. Nothing is assumed of loop-carried values. */
#include "codegen/ir/gpu_ir.h"

/* These bound the work, and the recursion, of remaking a value. */
enum { CHEAP_DEPTH = 10, RECOMPUTABLE_DEPTH = 24 };

typedef struct {
    ct_facts *facts;
    bool *launch_bounded; /* by value: the launch has checked its magnitude */
    int *launch_divisor;  /* by value, from the tensors' classes; or 0 */
    int order;
} analysis;

int ct_run_along(const ct_facts *facts, const ct_value *value, const ct_axis *axis)
{
    int at = ct_axes_find(&value->axes, axis);
    return at < 0 ? 1 : ct_facts_of(facts, value)->run[at];
}

int ct_steady_along(const ct_facts *facts, const ct_value *value, const ct_axis *axis)
{
    int at = ct_axes_find(&value->axes, axis);
    return at < 0 ? CT_UNBOUNDED_RUN : ct_facts_of(facts, value)->steady[at];
}

static int divisor_of(const ct_facts *facts, const ct_value *value)
{
    return ct_facts_of(facts, value)->divisor;
}

int ct_length_divisor(const ct_facts *facts, const ct_axis *axis)
{
    int divisor = ct_power_dividing(axis->width, CT_UNBOUNDED_RUN);
    if (facts->axis_is_full[axis->id])
        return divisor;
    return ct_min(divisor, ct_min(divisor_of(facts, axis->op->operands[0]),
                                  divisor_of(facts, axis->op->operands[1])));
}

bool ct_is_narrow(const ct_facts *facts, const ct_value *value)
{
    ct_range range = ct_facts_of(facts, value)->range;
    return range.lo >= INT32_MIN + CT_NARROW_MARGIN && range.hi <= INT32_MAX - CT_NARROW_MARGIN;
}

ct_dtype ct_held_type(const ct_facts *facts, const ct_value *value)
{
    ct_range range = ct_facts_of(facts, value)->range;
    bool fits = range.lo >= INT32_MIN && range.hi <= INT32_MAX;
    /* Positions need the margin, as lanes past the end are added to them too. */
    if (ct_positions_axis(value))
        fits = ct_is_narrow(facts, value);
    return value->type == CT_I64 && fits ? CT_I32 : value->type;
}

ct_axis *ct_positions_axis(const ct_value *value)
{
    const ct_op *op = ct_given_by(value, CT_OP_AXIS);
    return op && value->index == 0 ? op->axis : NULL;
}

ct_axis *ct_shifted_axis(const ct_facts *facts, const ct_value *index)
{
    const ct_linear *form = &ct_facts_of(facts, index)->linear;
    ct_axis *found = NULL;
    for (int i = 0; i < form->count; i++) {
        if (form->terms[i].atom->axes.count == 0)
            continue;
        if (found || form->terms[i].factor != 1)
            return NULL;
        found = ct_positions_axis(form->terms[i].atom);
        if (!found)
            return NULL;
    }
    return found;
}

static ct_value_facts *begin_value(analysis *a, ct_value *value)
{
    ct_value_facts *known = &a->facts->values[value->id];
    known->range = ct_range_of_type(value->type);
    known->linear = ct_linear_atom(value);
    known->divisor = 1;
    known->order = ++a->order;
    for (int i = 0; i < value->axes.count; i++)
        known->run[i] = known->steady[i] = 1;
    return known;
}

static void narrow_range(ct_range *range, int64_t lo, int64_t hi)
{
    range->lo = range->lo > lo ? range->lo : lo;
    range->hi = range->hi < hi ? range->hi : hi;
    if (range->hi < range->lo) /* never reached at run time, so any range is true */
        range->hi = range->lo;
}

static int64_t saturating_add(int64_t x, int64_t y)
{
    int64_t sum;
    return __builtin_add_overflow(x, y, &sum) ? (y > 0 ? INT64_MAX : INT64_MIN) : sum;
}

static int64_t launch_limit(const ct_facts *facts)
{
    return facts->key->wide ? CT_MAX_EXTENT : CT_NARROW_LIMIT - 1;
}

/* The block or iteration number, and the start, of a PARTITION or FOR. */
static void learn_range(ct_facts *facts, const ct_op *op, ct_value *const *pair)
{
    const ct_value_facts *lo = ct_facts_of(facts, op->operands[0]);
    ct_range hi = ct_facts_of(facts, op->operands[1])->range;
    ct_value_facts *number = &facts->values[pair[0]->id], *start = &facts->values[pair[1]->id];
    narrow_range(&start->range, lo->range.lo, saturating_add(hi.hi, -1));
    start->divisor = ct_min(lo->divisor, ct_power_dividing(op->width, CT_UNBOUNDED_RUN));
    uint64_t last = ((uint64_t)start->range.hi - (uint64_t)start->range.lo) / (uint64_t)op->width;
    number->range = (ct_range){0, last > INT64_MAX ? INT64_MAX : (int64_t)last};
}

/* A segment's start and end, which are an op's last results. */
static void learn_cuts(ct_facts *facts, const ct_op *op)
{
    int64_t limit = ct_facts_of(facts, op->operands[1])->range.hi;
    for (int i = op->result_count - 2; i < op->result_count; i++)
        narrow_range(&facts->values[op->results[i]->id].range, 0, limit);
}

static void learn_segment_tile(ct_facts *facts, const ct_op *op)
{
    learn_range(facts, op, op->results);
    facts->values[op->results[1]->id].divisor = 1;
    facts->values[op->results[CT_SEGMENT_NUMBER]->id].range = (ct_range){0, launch_limit(facts)};
    learn_cuts(facts, op);
}

static void learn_share(ct_facts *facts, const ct_op *op)
{
    const ct_value_facts *lo = ct_facts_of(facts, op->operands[0]);
    ct_range hi = ct_facts_of(facts, op->operands[1])->range;
    learn_range(facts, op, (ct_value *[]){op->results[2], op->results[0]});
    ct_range *start = &facts->values[op->results[0]->id].range;
    start->hi = start->hi > lo->range.hi ? start->hi : lo->range.hi;
    facts->values[op->results[1]->id].range =
        (ct_range){lo->range.lo < hi.lo ? lo->range.lo : hi.lo, hi.hi};
}

static void learn_axis(ct_facts *facts, const ct_op *op)
{
    ct_value *first = op->operands[0], *bound = op->operands[1];
    const ct_value_facts *start = ct_facts_of(facts, first), *limit = ct_facts_of(facts, bound);
    ct_value_facts *positions = &facts->values[op->results[0]->id];
    ct_value_facts *end = &facts->values[op->results[1]->id];
    int64_t width = op->axis->width;
    int common = ct_min(start->divisor, limit->divisor);

    narrow_range(&positions->range, start->range.lo, saturating_add(start->range.hi, width - 1));
    narrow_range(&positions->range, INT64_MIN, saturating_add(limit->range.hi, -1));
    positions->run[0] = start->divisor;
    positions->cheap = positions->recomputable = true;

    int64_t past_last = saturating_add(positions->range.hi, 1);
    end->range =
        (ct_range){start->range.lo, past_last > start->range.hi ? past_last : start->range.hi};
    facts->axis_is_full[op->axis->id] =
        ct_proves_at_most(facts, first, common % width == 0 ? 1 : width, bound);
    end->divisor = ct_min(start->divisor, ct_length_divisor(facts, op->axis));
}

static bool constant_of(const ct_facts *facts, const ct_value *value, int64_t *constant)
{
    ct_range range = ct_facts_of(facts, value)->range;
    *constant = range.lo;
    return range.lo == range.hi;
}

static bool combine_linear(const ct_facts *facts, const ct_op *op, ct_linear *sum)
{
    const ct_linear *x = &ct_facts_of(facts, op->operands[0])->linear;
    const ct_value *last = op->operands[op->operand_count - 1];
    const ct_linear *y = &ct_facts_of(facts, last)->linear;
    int64_t constant;
    switch (op->fn) {
    case CT_ADD:
    case CT_SUB:
        return ct_linear_add(sum, x, 1) && ct_linear_add(sum, y, op->fn == CT_ADD ? 1 : -1);
    case CT_NEG:
        return ct_linear_add(sum, x, -1);
    case CT_MUL:
        if (constant_of(facts, op->operands[0], &constant))
            return ct_linear_add(sum, y, constant);
        return constant_of(facts, last, &constant) && ct_linear_add(sum, x, constant);
    case CT_SHL:
        return constant_of(facts, last, &constant) && constant >= 0 && constant < 31 &&
               ct_linear_add(sum, x, INT64_C(1) << constant);
    case CT_CAST:
        return sum->exact && ct_dtype_is_integer(last->type) && ct_linear_add(sum, x, 1);
    default:
        return false;
    }
}

static int map_divisor(const ct_facts *facts, const ct_op *op)
{
    const ct_value *last = op->operands[op->operand_count - 1];
    int64_t x = divisor_of(facts, op->operands[0]), y = divisor_of(facts, last), constant;
    switch (op->fn) {
    case CT_ADD:
    case CT_SUB:
    case CT_NEG:
    case CT_OR:
    case CT_XOR:
    case CT_REM:
    case CT_MIN:
    case CT_MAX:
        return (int)(x < y ? x : y);
    case CT_AND:
        return (int)(x > y ? x : y);
    case CT_MUL:
        return ct_power_dividing(x * y, CT_UNBOUNDED_RUN);
    case CT_SHL:
        if (constant_of(facts, last, &constant) && constant >= 0 && constant < 31)
            x <<= constant;
        return ct_power_dividing(x, CT_UNBOUNDED_RUN);
    case CT_DIV:
        return constant_of(facts, last, &constant) && constant > 0 && x % constant == 0
                   ? (int)(x / constant)
                   : 1;
    case CT_SELECT:
        return ct_min(divisor_of(facts, op->operands[1]), (int)y);
    case CT_CAST:
        return ct_dtype_is_integer(last->type) ? (int)x : 1;
    default:
        return 1;
    }
}

/* Over groups of this many lanes, x counts up and y is one multiple of the group's size. */
static int run_beside(const ct_facts *facts, const ct_value *x, const ct_value *y,
                      const ct_axis *axis)
{
    return ct_min(ct_run_along(facts, x, axis),
                  ct_min(ct_steady_along(facts, y, axis), divisor_of(facts, y)));
}

static int map_run(const ct_facts *facts, const ct_op *op, const ct_axis *axis)
{
    const ct_value *x = op->operands[0], *y = op->operands[op->operand_count - 1];
    int64_t mask;
    switch (op->fn) {
    case CT_ADD:
    case CT_OR:
    case CT_XOR:
        return ct_max(run_beside(facts, x, y, axis), run_beside(facts, y, x, axis));
    case CT_SUB:
        return run_beside(facts, x, y, axis);
    case CT_REM:
        return ct_facts_of(facts, x)->range.lo >= 0 ? run_beside(facts, x, y, axis) : 1;
    case CT_AND:
        return constant_of(facts, y, &mask) ? ct_power_dividing(~mask, ct_run_along(facts, x, axis))
                                            : 1;
    case CT_SELECT:
        return ct_min(
            ct_steady_along(facts, x, axis),
            ct_min(ct_run_along(facts, op->operands[1], axis), ct_run_along(facts, y, axis)));
    case CT_CAST: /* aligned groups of 128 survive any truncation */
        return ct_min(ct_run_along(facts, x, axis), 128);
    default:
        return 1;
    }
}

/* How long a function of a counting operand stays the same. */
static int map_steady(const ct_facts *facts, const ct_op *op, const ct_axis *axis)
{
    const ct_value *x = op->operands[0], *y = op->operands[op->operand_count - 1];
    int64_t count;
    switch (op->fn) {
    case CT_DIV:
        return ct_facts_of(facts, x)->range.lo >= 0 ? run_beside(facts, x, y, axis) : 1;
    case CT_SHR:
        return constant_of(facts, y, &count) && count >= 0 && count < 20
                   ? ct_min(ct_run_along(facts, x, axis), 1 << count)
                   : 1;
    case CT_AND:
    case CT_LT:
        return run_beside(facts, x, y, axis);
    case CT_LE:
        return run_beside(facts, y, x, axis);
    default:
        return 1;
    }
}

/* For an op whose result at a position depends only on its operands there. */
static void learn_elementwise(ct_facts *facts, const ct_op *op)
{
    const ct_value *result = op->results[0];
    ct_value_facts *known = &facts->values[result->id];
    for (int i = 0; i < result->axes.count; i++) {
        known->steady[i] = CT_UNBOUNDED_RUN;
        for (int j = 0; j < op->operand_count; j++)
            known->steady[i] = ct_min(known->steady[i],
                                      ct_steady_along(facts, op->operands[j], result->axes.at[i]));
    }
    if (result->axes.count == 0)
        return;
    known->recomputable = true;
    known->cheap =
        op->code == CT_OP_BROADCAST || (op->code == CT_OP_MAP && !ct_dtype_is_float(result->type));
    for (int i = 0; i < op->operand_count; i++) {
        if (op->operands[i]->axes.count == 0)
            continue;
        const ct_value_facts *operand = ct_facts_of(facts, op->operands[i]);
        known->cheap &= operand->cheap;
        known->recomputable &= operand->recomputable;
        known->depth = ct_max(known->depth, operand->depth + 1);
    }
    known->cheap &= known->depth <= CHEAP_DEPTH;
    known->recomputable &= known->depth <= RECOMPUTABLE_DEPTH;
}

static void learn_map(ct_facts *facts, const ct_op *op)
{
    ct_value *result = op->results[0];
    ct_value_facts *known = &facts->values[result->id];
    bool is_integer = ct_dtype_is_integer(result->type);
    learn_elementwise(facts, op);
    for (int i = 0; i < result->axes.count; i++) {
        known->steady[i] = ct_max(known->steady[i], map_steady(facts, op, result->axes.at[i]));
        known->run[i] = is_integer ? map_run(facts, op, result->axes.at[i]) : 1;
    }
    if (!is_integer)
        return;
    bool wraps;
    known->range = ct_map_range(facts, op, &wraps);
    known->divisor = map_divisor(facts, op);
    ct_linear sum = {.exact = !wraps};
    if ((!wraps || result->type == CT_I64) && combine_linear(facts, op, &sum))
        known->linear = sum;
}

static void learn_broadcast(ct_facts *facts, const ct_op *op)
{
    const ct_value *result = op->results[0];
    const ct_value_facts *source = ct_facts_of(facts, op->operands[0]);
    ct_value_facts *known = &facts->values[result->id];
    learn_elementwise(facts, op);
    known->range = source->range;
    known->linear = source->linear;
    known->divisor = source->divisor;
    for (int i = 0; i < result->axes.count; i++)
        known->run[i] = ct_run_along(facts, op->operands[0], result->axes.at[i]);
}

static void learn_constant(ct_facts *facts, const ct_op *op)
{
    ct_dtype type = op->results[0]->type;
    ct_value_facts *known = &facts->values[op->results[0]->id];
    if (!ct_dtype_is_integer(type) || (type == CT_U64 && op->bits > INT64_MAX))
        return;
    int64_t value = ct_bits_to_int(type, op->bits);
    known->range = (ct_range){value, value};
    known->linear = (ct_linear){.constant = value, .exact = true};
    known->divisor = ct_power_dividing(value, CT_UNBOUNDED_RUN);
}

/* The tile that a WRITE has put in a view; or NULL. */
static const ct_value *written_to(const ct_facts *facts, const ct_value *view)
{
    const ct_value_facts *known = ct_facts_of(facts, view);
    for (int i = 0; i < known->users.count; i++)
        if (known->users.at[i]->code == CT_OP_WRITE)
            return known->users.at[i]->operands[1];
    return NULL;
}

static void learn_read(ct_facts *facts, const ct_op *op)
{
    const ct_value *source = written_to(facts, op->operands[0]), *result = op->results[0];
    ct_value_facts *known = &facts->values[result->id];
    if (!source) {
        known->range = ct_range_of_type(op->gpu->shape.type);
        return;
    }
    const ct_value_facts *same = ct_facts_of(facts, source);
    known->range = same->range;
    known->divisor = same->divisor;
    for (int i = 0; i < result->axes.count; i++) {
        known->run[i] = same->run[i];
        known->steady[i] = same->steady[i];
    }
}

int64_t ct_step_of(const ct_value *argument)
{
    const ct_op *loop = argument->op;
    const ct_op *next = ct_given_by(
        loop->regions[0]->last->operands[1 + argument->index - ct_first_carried(loop)], CT_OP_MAP);
    if (!next || (next->fn != CT_ADD && next->fn != CT_SUB) || argument->axes.count ||
        !ct_dtype_is_integer(argument->type))
        return 0;
    int side = next->fn == CT_ADD && next->operands[1] == argument;
    ct_bits bits;
    if (next->operands[side] != argument || !ct_is_constant(next->operands[1 - side], &bits))
        return 0;
    int64_t step = ct_bits_to_int(argument->type, bits);
    return step <= -CT_NARROW_MARGIN || step >= CT_NARROW_MARGIN ? 0
           : next->fn == CT_ADD                                  ? step
                                                                 : -step;
}

/* Wrapping keeps a power of two that divides both the first value and the step. */
static void learn_steps(ct_facts *facts, const ct_op *loop)
{
    for (int i = ct_first_carried(loop); i < loop->operand_count; i++) {
        const ct_value *argument = loop->regions[0]->arguments[i];
        if (ct_step_of(argument))
            facts->values[argument->id].divisor = ct_power_dividing(
                ct_step_of(argument), ct_facts_of(facts, loop->operands[i])->divisor);
    }
}

static void learn_results(ct_facts *facts, const ct_op *op)
{
    ct_value_facts *first = op->result_count ? &facts->values[op->results[0]->id] : NULL;
    switch (op->code) {
    case CT_OP_CONST:
        learn_constant(facts, op);
        break;
    case CT_OP_EXTENT:
        first->range = (ct_range){0, launch_limit(facts)};
        break;
    case CT_OP_PARTITION:
        learn_range(facts, op, op->results);
        break;
    case CT_OP_SEGMENT:
        learn_cuts(facts, op);
        break;
    case CT_OP_SEGMENT_TILE:
        learn_segment_tile(facts, op);
        break;
    case CT_OP_FOR:
        learn_range(facts, op, op->regions[0]->arguments);
        learn_steps(facts, op);
        break;
    case CT_OP_LOOP:
        learn_steps(facts, op);
        break;
    case CT_OP_SHARE:
        learn_share(facts, op);
        break;
    case CT_OP_AXIS:
        learn_axis(facts, op);
        break;
    case CT_OP_MAP:
        learn_map(facts, op);
        break;
    case CT_OP_BROADCAST:
        learn_broadcast(facts, op);
        break;
    case CT_OP_LOAD:
        first->range = ct_range_of_type(ct_array(facts->kernel, op->param)->type);
        if (ct_array(facts->kernel, op->param)->mode == CT_IN)
            learn_elementwise(facts, op);
        break;
    case CT_OP_LOOKUP:
        ct_bound_table(op->table, &first->range.lo, &first->range.hi);
        break;
    case CT_OP_LANE:
        first->range = (ct_range){0, facts->kernel->partition.at[op->index].op->width - 1};
        break;
    case CT_OP_READ:
        learn_read(facts, op);
        break;
    case CT_OP_WARPGROUP:
        first->range = (ct_range){0, CT_WARP / CT_WARPGROUP - 1};
        break;
    case CT_OP_REINDEX:
    case CT_OP_GATHER: {
        const ct_value *x = op->operands[0];
        ct_range source =
            ct_facts_of(facts, op->code == CT_OP_GATHER ? written_to(facts, x) : x)->range;
        first->range = (ct_range){source.lo < 0 ? source.lo : 0, source.hi > 0 ? source.hi : 0};
        break;
    }
    default:
        break;
    }
}

static void note_launch_checks(analysis *a)
{
    const ct_kernel *kernel = a->facts->kernel;
    for (int p = 0; p < kernel->params.count; p++) {
        const ct_param *param = &kernel->params.at[p];
        const ct_tensor_class *class = &a->facts->key->tensors[p];
        for (int d = 0; d < param->rank; d++)
            a->launch_bounded[param->extents[d]->id] = true;
        if (param->rank && class->whole_vectors) {
            int *divisor = &a->launch_divisor[param->extents[class->unit_dim]->id];
            /* 4-bit elements share bytes only along the last dimension. */
            int bits = class->unit_dim == param->rank - 1 ? ct_dtype_bits(param->type)
                                                          : 8 * ct_dtype_bytes(param->type);
            *divisor = ct_max(*divisor, 128 / bits);
        }
    }
    for (int d = 0; d < kernel->partition.count; d++)
        for (int i = 0; i < 2; i++)
            a->launch_bounded[kernel->partition.at[d].op->operands[i]->id] = true;
}

ct_facts *ct_analyse(const ct_kernel *kernel, const ct_variant_key *key)
{
    ct_compilation *c = kernel->c;
    ct_facts *facts = CT_NEW(c, ct_facts);
    *facts = (ct_facts){kernel, key, CT_NEW_ARRAY(c, ct_value_facts, kernel->value_count),
                        CT_NEW_ARRAY(c, bool, kernel->axis_count)};
    analysis a = {facts, CT_NEW_ARRAY(c, bool, kernel->value_count),
                  CT_NEW_ARRAY(c, int, kernel->value_count), 0};
    note_launch_checks(&a);

    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        for (int i = 0; i < op->operand_count; i++)
            CT_PUSH(c, facts->values[op->operands[i]->id].users, op);
        for (int i = 0; op->regions[0] && i < op->regions[0]->argument_count; i++)
            begin_value(&a, op->regions[0]->arguments[i]);
        for (int i = 0; i < op->result_count; i++)
            begin_value(&a, op->results[i]);
        learn_results(facts, op);
        for (int i = 0; i < op->result_count; i++) {
            int id = op->results[i]->id;
            if (a.launch_bounded[id])
                narrow_range(&facts->values[id].range, -launch_limit(facts), launch_limit(facts));
            facts->values[id].divisor = ct_max(facts->values[id].divisor, a.launch_divisor[id]);
        }
    }
    return facts;
}
