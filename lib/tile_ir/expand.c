/* Scans and sorts as exchanges between positions. No existing position's result depends on what a
 * position past the axis's end holds, and widths need not be powers of two. */
#include "tile_ir/internal.h"

typedef struct {
    ct_builder b;
    ct_axis *axis;
    ct_value *positions, *start, *end, *lane;
    ct_mapping *scratch;
} expansion;

/* What is sorted: a key, then the lane it came from. `lane` is NULL when the key has room for both.
 */
typedef struct {
    ct_value *key, *lane;
} sort_item;

static ct_value *with_int(ct_builder *b, ct_arith fn, ct_value *x, int64_t y)
{
    return ct_build_binary(b, fn, x, ct_build_int(b, x->type, y));
}

static ct_value *read_at(expansion *e, ct_value *x, ct_value *positions)
{
    return ct_build_reindex(&e->b, x, &(ct_axes){1, {e->axis}}, &positions);
}

static bool is_straight_line(const ct_region *combiner)
{
    for (const ct_op *op = combiner->first; op->code != CT_OP_YIELD; op = op->next)
        if (op->code != CT_OP_CONST && op->code != CT_OP_MAP && op->code != CT_OP_LOOKUP)
            return false;
    return true;
}

/* An operand with other axes than the result is one that the result does not depend on. */
static ct_value *apply(expansion *e, const ct_op *scan, ct_value *const *pairs, int result)
{
    ct_value **operands = CT_NEW_ARRAY(e->b.kernel->c, ct_value *, 2 * scan->operand_count);
    for (int i = 0; i < 2 * scan->operand_count; i++)
        operands[i] = ct_axes_within(&pairs[i]->axes, &scan->results[result]->axes)
                          ? pairs[i]
                          : ct_build_int(&e->b, pairs[i]->type, 0);
    return ct_build_apply(&e->b, scan->regions[0], operands, result, e->scratch);
}

/* `pairs` holds the earlier values, then the later ones. */
static void combine(expansion *e, const ct_op *scan, ct_value *const *pairs, ct_value **results)
{
    const ct_region *combiner = scan->regions[0];
    if (!is_straight_line(combiner)) {
        for (int i = 0; i < scan->result_count; i++)
            results[i] = apply(e, scan, pairs, i);
        return;
    }
    ct_compilation *c = e->b.kernel->c;
    for (int i = 0; i < combiner->argument_count; i++)
        ct_map_value(c, e->scratch, combiner->arguments[i], pairs[i]);
    for (const ct_op *op = combiner->first; op->code != CT_OP_YIELD; op = op->next) {
        const ct_value *old = op->results[0];
        ct_value *operands[3] = {0};
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = ct_mapped_value(e->scratch, op->operands[i]);
        ct_map_value(c, e->scratch, old,
                     op->code == CT_OP_CONST    ? ct_build_const(&e->b, old->type, op->bits)
                     : op->code == CT_OP_LOOKUP ? ct_build_lookup(&e->b, op->table, operands[0])
                                                : ct_build_map(&e->b, op->fn, old->type, operands));
    }
    for (int i = 0; i < scan->result_count; i++)
        results[i] = ct_mapped_value(e->scratch, combiner->last->operands[i]);
}

/* Hillis and Steele's scan. */
static ct_value **expand_scan(expansion *e, const ct_op *scan)
{
    ct_builder *b = &e->b;
    int count = scan->operand_count;
    ct_value **earlier = CT_NEW_ARRAY(b->kernel->c, ct_value *, 3 * count);
    ct_value **xs = earlier + count, **combined = xs + count;
    for (int i = 0; i < count; i++)
        xs[i] = scan->operands[i];
    for (uint64_t distance = 1; distance < (uint64_t)e->axis->width; distance *= 2) {
        ct_value *positions = with_int(b, CT_SUB, e->positions, (int64_t)distance);
        for (int i = 0; i < count; i++)
            earlier[i] = read_at(e, xs[i], positions);
        combine(e, scan, earlier, combined);
        ct_value *is_done = with_int(b, CT_LT, e->lane, (int64_t)distance);
        for (int i = 0; i < count; i++)
            xs[i] = ct_build_ternary(b, CT_SELECT, is_done, xs[i], combined[i]);
    }
    return xs;
}

/* An integer that orders as the float sorts. */
static ct_value *float_key(ct_builder *b, ct_value *x)
{
    bool is_wide = x->type == CT_F64;
    int64_t largest = is_wide ? INT64_MAX : INT32_MAX;
    x = ct_build_cast(b, is_wide ? CT_F64 : CT_F32, x);
    ct_value *bits = ct_build_bitcast(b, is_wide ? CT_I64 : CT_I32, x);
    ct_value *magnitude = with_int(b, CT_AND, bits, largest);
    ct_value *is_negative = with_int(b, CT_LT, bits, 0);
    ct_value *negated = ct_build_unary(b, CT_NEG, magnitude);
    ct_value *key = ct_build_ternary(b, CT_SELECT, is_negative, negated, magnitude);
    ct_value *is_nan = ct_build_unary(b, CT_ISNAN, x);
    return ct_build_ternary(b, CT_SELECT, is_nan, ct_build_int(b, key->type, largest), key);
}

static sort_item make_item(expansion *e, ct_value *x)
{
    ct_builder *b = &e->b;
    ct_value *key = ct_dtype_is_float(x->type) ? float_key(b, x) : x;
    if (ct_dtype_bits(key->type) == 64)
        return (sort_item){key, ct_build_broadcast(b, ct_build_cast(b, CT_I32, e->lane), &x->axes)};
    ct_dtype packed = key->type == CT_U32 ? CT_U64 : CT_I64;
    ct_value *high = with_int(b, CT_SHL, ct_build_cast(b, packed, key), 32);
    return (sort_item){ct_build_binary(b, CT_OR, high, ct_build_cast(b, packed, e->lane)), NULL};
}

static ct_value *sorts_before(ct_builder *b, sort_item x, sort_item y)
{
    ct_value *is_less = ct_build_binary(b, CT_LT, x.key, y.key);
    if (!x.lane)
        return is_less;
    ct_value *is_tied = ct_build_binary(b, CT_EQ, x.key, y.key);
    ct_value *is_earlier = ct_build_binary(b, CT_LT, x.lane, y.lane);
    return ct_build_binary(b, CT_OR, is_less, ct_build_binary(b, CT_AND, is_tied, is_earlier));
}

/* Lanes that differ by `mask`, whose top bit is `top`, put the smaller item in the lower lane. A
 * missing partner is a higher lane, and acts as an item above all others: nothing moves. */
static sort_item exchange(expansion *e, sort_item mine, uint64_t mask, uint64_t top)
{
    ct_builder *b = &e->b;
    ct_value *partner =
        ct_build_binary(b, CT_ADD, e->start, with_int(b, CT_XOR, e->lane, (int64_t)mask));
    sort_item theirs = {read_at(e, mine.key, partner), NULL};
    if (mine.lane)
        theirs.lane = read_at(e, mine.lane, partner);

    /* No two items are equal, so one comparison serves both lanes. */
    ct_value *is_upper = with_int(b, CT_NE, with_int(b, CT_AND, e->lane, (int64_t)top), 0);
    ct_value *is_misplaced = ct_build_binary(b, CT_XOR, sorts_before(b, theirs, mine), is_upper);
    ct_value *length = ct_build_binary(b, CT_SUB, e->end, e->start);
    ct_value *exists =
        ct_build_binary(b, CT_LT, with_int(b, CT_XOR, e->lane, (int64_t)mask), length);
    ct_value *swaps = ct_build_binary(b, CT_AND, is_misplaced, exists);

    mine.key = ct_build_ternary(b, CT_SELECT, swaps, theirs.key, mine.key);
    if (mine.lane)
        mine.lane = ct_build_ternary(b, CT_SELECT, swaps, theirs.lane, mine.lane);
    return mine;
}

/* A bitonic network whose merges begin by mirroring, so that every comparator points one way. */
static ct_value *expand_argsort(expansion *e, ct_value *x)
{
    ct_builder *b = &e->b;
    sort_item item = make_item(e, x);
    for (uint64_t run = 1; run < (uint64_t)e->axis->width; run *= 2) {
        item = exchange(e, item, 2 * run - 1, run);
        for (uint64_t distance = run / 2; distance > 0; distance /= 2)
            item = exchange(e, item, distance, distance);
    }
    ct_value *lane = item.lane ? item.lane : ct_build_cast(b, CT_I32, item.key);
    return ct_build_binary(b, CT_ADD, e->start, ct_build_cast(b, CT_I64, lane));
}

void ct_expand_scans_and_sorts(ct_kernel *kernel)
{
    ct_mapping replaced = {0};
    ct_mapping scratch = {0};
    CT_LIST(ct_op *) found = {0};
    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op))
        if (op->code == CT_OP_SCAN || op->code == CT_OP_ARGSORT)
            CT_PUSH(kernel->c, found, op);

    for (int i = 0; i < found.count; i++) {
        ct_op *op = found.at[i];
        const ct_op *axis_op = op->axis->op;
        if (op->axis->width <= 0)
            ct_fault(kernel->c, "axis '%s' has no width to expand over", op->axis->name);
        expansion e = {
            .b = ct_builder_before(kernel, op),
            .axis = op->axis,
            .positions = axis_op->results[0],
            .start = axis_op->operands[0],
            .end = axis_op->results[1],
            .scratch = &scratch,
        };
        e.lane = ct_build_binary(&e.b, CT_SUB, e.positions, e.start);
        ct_value **scanned = op->code == CT_OP_SCAN ? expand_scan(&e, op) : NULL;
        for (int r = 0; r < op->result_count; r++)
            ct_map_value(kernel->c, &replaced, op->results[r],
                         scanned ? scanned[r] : expand_argsort(&e, op->operands[0]));
        ct_remove_op(op);
    }
    if (found.count)
        ct_replace_values(kernel, &replaced);
}
