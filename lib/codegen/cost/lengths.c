/* Guesses the lengths of a kernel's ranges from its named extents. Only estimates rest on these.
 *
 *     k: K / 2                        K / 2
 *     j: min(past + i.end, L)         L, and it grows along i
 *     k: s * share..(s + 1) * share   the tensor's K, over the S blocks that share it */
#include "codegen/analysis/uses.h"
#include "codegen/cost/cost.h"

enum { SEARCH_DEPTH = 8, LARGEST_FACTOR = 1 << 30, UNKNOWN_LENGTH = 1024 };

static const ct_amount unknown = {0};

static bool is_known(ct_amount x)
{
    return x.divisor != 0;
}

static bool is_constant(ct_amount x)
{
    return is_known(x) && !x.times && !x.over;
}

static ct_amount constant(int64_t value)
{
    return (ct_amount){.factor = value, .divisor = 1};
}

ct_amount ct_multiply_amounts(ct_amount x, ct_amount y)
{
    uint64_t times = x.times | y.times, over = x.over | y.over;
    if (x.factor > LARGEST_FACTOR || y.factor > LARGEST_FACTOR || x.divisor > LARGEST_FACTOR ||
        y.divisor > LARGEST_FACTOR)
        return x;
    return (ct_amount){x.factor * y.factor, x.divisor * y.divisor, times & ~over, over & ~times};
}

static ct_amount divide(ct_amount x, ct_amount y)
{
    return ct_multiply_amounts(x, (ct_amount){y.divisor, y.factor, y.over, y.times});
}

/* Of two terms, the one that says more. */
static ct_amount either(ct_amount x, ct_amount y)
{
    return !is_known(y) || (is_known(x) && !is_constant(x)) ? x : y;
}

static ct_amount at_most(const ct_value *value, int depth);

static ct_amount of_map(const ct_op *op, int depth)
{
    ct_amount x = at_most(op->operands[op->fn == CT_SELECT], depth);
    ct_amount y = op->operand_count > 1 ? at_most(op->operands[op->operand_count - 1], depth) : x;
    switch (op->fn) {
    case CT_MUL:
        return ct_multiply_amounts(x, y);
    case CT_DIV:
    case CT_CDIV:
        return divide(x, y);
    case CT_SHL:
    case CT_SHR:
        if (!is_constant(y) || y.factor > 30)
            return unknown;
        return (op->fn == CT_SHL ? ct_multiply_amounts : divide)(x, constant(1 << y.factor));
    case CT_MIN:
    case CT_CAST:
        return either(x, y);
    case CT_ADD:
    case CT_MAX:
    case CT_SELECT:
        return is_constant(either(x, y)) ? unknown : either(x, y);
    case CT_SUB:
        return x;
    default:
        return unknown;
    }
}

static ct_amount at_most(const ct_value *value, int depth)
{
    const ct_op *op = value->op;
    if (value->is_argument || depth-- == 0)
        return unknown;
    switch (op->code) {
    case CT_OP_CONST:
        return op->bits < CT_MAX_EXTENT ? constant((int64_t)op->bits) : unknown;
    case CT_OP_EXTENT:
        return (ct_amount){.factor = 1, .divisor = 1, .times = UINT64_C(1) << op->index};
    case CT_OP_PARTITION:
    case CT_OP_SEGMENT:
    case CT_OP_SEGMENT_TILE:
    case CT_OP_AXIS:
        return at_most(op->operands[1], depth);
    case CT_OP_MAP:
        return of_map(op, depth);
    default:
        return unknown;
    }
}

ct_amount ct_guess_amount(const ct_value *value)
{
    ct_amount amount = at_most(value, SEARCH_DEPTH);
    return is_known(amount) ? amount : constant(UNKNOWN_LENGTH);
}

ct_amount ct_guess_blocks(const ct_op *partition)
{
    ct_bits lo, hi;
    if (ct_is_constant(partition->operands[0], &lo) && ct_is_constant(partition->operands[1], &hi))
        return constant((int64_t)lo < (int64_t)hi && hi - lo < CT_MAX_EXTENT ? (int64_t)(hi - lo)
                                                                             : 0);
    return ct_guess_amount(partition->operands[1]);
}

ct_amount ct_guess_segments(const ct_kernel *kernel, const ct_op *segment_tile)
{
    const ct_value *offsets = kernel->params.at[segment_tile->param].extents[0];
    ct_amount count = ct_guess_amount(offsets);
    return is_constant(count) && count.factor > count.divisor
               ? constant(count.factor / count.divisor - 1)
               : count;
}

/* The extent of the first tensor's dimension that a tiled loop walks. */
static ct_amount walked_extent(const ct_kernel *kernel, const ct_op *loop)
{
    CT_EACH_OP_INSIDE (op, loop) {
        for (int d = 0; ct_is_access(op) && d < ct_array(kernel, op->param)->rank; d++) {
            const ct_axis *axis = ct_positions_axis(op->operands[d]);
            if (axis && axis->op->operands[0] == loop->regions[0]->arguments[1])
                return ct_guess_amount(ct_array(kernel, op->param)->extents[d]);
        }
    }
    return constant(loop->width > 1 ? UNKNOWN_LENGTH : 1);
}

/* Whether `value` is `base` plus a constant. */
static bool is_offset_from(const ct_value *value, const ct_value *base, ct_bits *offset)
{
    const ct_op *least = ct_mapped_by(value, CT_MIN), *sum = ct_mapped_by(value, CT_ADD);
    for (int i = 0; i < 2; i++) {
        const ct_op *inner = least ? ct_mapped_by(least->operands[i], CT_ADD) : sum;
        for (int side = 0; inner && side < 2; side++)
            if (inner->operands[side] == base && ct_is_constant(inner->operands[!side], offset))
                return *offset < CT_MAX_EXTENT;
    }
    return false;
}

ct_amount ct_guess_length(const ct_kernel *kernel, const unsigned *depends, const ct_op *loop,
                          bool *is_triangular)
{
    const ct_value *lo = loop->operands[0], *hi = loop->operands[1];
    ct_bits offset;
    *is_triangular = false;
    if (is_offset_from(hi, lo, &offset))
        return constant((int64_t)offset);
    ct_amount length = at_most(hi, SEARCH_DEPTH);
    /* Between two bounds that data gives, a scalar loop is likely to pick a few of many. */
    if (loop->width == 1 && !ct_is_constant(lo, &offset) && !ct_reads_offsets(lo->op))
        return constant(1);
    if (!is_known(length))
        length = walked_extent(kernel, loop);
    for (int d = 0; d < kernel->partition.count; d++) {
        const ct_partition *dimension = &kernel->partition.at[d];
        if (depends[lo->id] & ct_segment_bit(d))
            length = divide(length, ct_guess_segments(kernel, dimension->op));
        if (dimension->axis)
            *is_triangular |= (depends[lo->id] | depends[hi->id]) >> d & 1;
        else if (depends[lo->id] >> d & 1 && d == 31 - __builtin_clz(depends[lo->id]))
            length = divide(length, ct_guess_blocks(dimension->op));
    }
    return is_known(length) ? length : constant(UNKNOWN_LENGTH);
}
