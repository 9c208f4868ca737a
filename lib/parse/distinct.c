/* Supposes that two positions of the tile name one element, so that they agree on every index, and
 * deduces axis by axis that they are the same position. An axis on which they are known to agree is
 * "settled", and so is a value that has only such axes. */
#include "parse/distinct.h"

#include <stdlib.h>

enum { MAX_TERMS = 16, MAX_STEPS = 512 };

/* Whole axes have no width yet, but no tile is this long. */
#define LONGEST_AXIS (INT64_C(1) << 31)
/* Larger factors are not followed, so sums of their products with lengths cannot overflow. */
#define LARGEST_FACTOR (INT64_C(1) << 27)

typedef struct {
    ct_axes settled;
    int steps_left;
} deduction;

typedef struct {
    int64_t factor;
    const ct_value *atom;
} term;

/* A value as a sum of terms, less what is settled. */
typedef struct {
    int count;
    term at[MAX_TERMS];
    bool has_32_bit_step; /* so it is known only modulo 2^32 */
} sum;

static bool is_settled(const deduction *d, const ct_value *value)
{
    return ct_axes_within(&value->axes, &d->settled);
}

static bool is_integer_constant(const ct_value *value, int64_t *number)
{
    ct_bits bits = 0;
    if (!ct_is_constant(value, &bits))
        return false;
    *number = ct_bits_to_int(value->type, bits);
    return true;
}

static bool is_same(deduction *d, const ct_value *x, const ct_value *y)
{
    if (x == y)
        return true;
    if (--d->steps_left < 0 || x->type != y->type || x->op->code != y->op->code)
        return false;
    if (x->op->code == CT_OP_CONST)
        return x->op->bits == y->op->bits;
    if (x->op->code != CT_OP_MAP || x->op->fn != y->op->fn)
        return false;
    for (int i = 0; i < x->op->operand_count; i++)
        if (!is_same(d, x->op->operands[i], y->op->operands[i]))
            return false;
    return true;
}

static bool add_atom(sum *s, const ct_value *atom, int64_t factor)
{
    int place = 0;
    while (place < s->count && s->at[place].atom != atom)
        place++;
    if (place == MAX_TERMS)
        return false;
    if (place == s->count)
        s->at[s->count++] = (term){0, atom};
    s->at[place].factor += factor;
    if (s->at[place].factor == 0)
        s->at[place] = s->at[--s->count];
    return llabs(s->at[place].factor) <= LARGEST_FACTOR;
}

static bool is_wide_integer(ct_dtype type)
{
    return ct_dtype_is_integer(type) && ct_dtype_bits(type) >= 32;
}

static bool add_value(deduction *d, sum *s, const ct_value *value, int64_t factor)
{
    if (is_settled(d, value))
        return true;
    if (--d->steps_left < 0 || llabs(factor) > LARGEST_FACTOR)
        return false;
    s->has_32_bit_step |= ct_dtype_bits(value->type) == 32;
    ct_value *const *operands = value->op->operands;
    if (ct_given_by(value, CT_OP_BROADCAST) ||
        (ct_mapped_by(value, CT_CAST) && is_wide_integer(operands[0]->type)))
        return add_value(d, s, operands[0], factor);
    if (ct_mapped_by(value, CT_NEG) || ct_mapped_by(value, CT_NOT))
        return add_value(d, s, operands[0], -factor);
    if (ct_mapped_by(value, CT_ADD) || ct_mapped_by(value, CT_SUB))
        return add_value(d, s, operands[0], factor) &&
               add_value(d, s, operands[1], value->op->fn == CT_ADD ? factor : -factor);

    int64_t by = 0;
    if (ct_mapped_by(value, CT_MUL) && is_integer_constant(operands[1], &by) &&
        by >= -LARGEST_FACTOR && by <= LARGEST_FACTOR)
        return add_value(d, s, operands[0], factor * by);
    if (ct_mapped_by(value, CT_SHL) && is_integer_constant(operands[1], &by) && by >= 0 && by < 32)
        return add_value(d, s, operands[0], factor * (INT64_C(1) << by));
    return add_atom(s, value, factor);
}

static ct_axis *axis_of(const ct_value *atom)
{
    return ct_given_by(atom, CT_OP_AXIS) ? atom->op->axis : NULL;
}

/* Whether the axis lies in 0..limit, where `limit` is its own upper bound. */
static bool has_no_negative_position(const ct_axis *axis)
{
    const ct_value *start = axis->op->operands[0];
    bool is_step = start->index == 1 && (ct_is_partition(start->op) ||
                                         (start->op->code == CT_OP_FOR && start->is_argument));
    int64_t lowest = 0;
    return is_integer_constant(is_step ? start->op->operands[0] : start, &lowest) && lowest >= 0;
}

static int64_t most_positions(const ct_axis *axis)
{
    int64_t most = axis->width ? axis->width : LONGEST_AXIS;
    int64_t limit = 0;
    if (has_no_negative_position(axis) && is_integer_constant(axis->op->operands[1], &limit) &&
        limit > 0 && limit < most)
        return limit;
    return most;
}

/* Whether two positions of the axis always differ by less than `modulus`. */
static bool is_digit_below(deduction *d, const ct_axis *axis, const ct_value *modulus)
{
    int64_t number = 0;
    if (is_integer_constant(modulus, &number))
        return number >= most_positions(axis);
    return has_no_negative_position(axis) && is_same(d, axis->op->operands[1], modulus);
}

/* As in `64 * m + n`: each factor exceeds all that the terms with smaller factors can add up to. */
static bool settle_constant_radix(deduction *d, const sum *s)
{
    int64_t total = 0;
    for (int i = 0; i < s->count; i++)
        if (!axis_of(s->at[i].atom))
            return false;
    for (int i = 0; i < s->count; i++) {
        int64_t factor = llabs(s->at[i].factor), below = 0;
        for (int j = 0; j < s->count; j++)
            if (j != i && llabs(s->at[j].factor) <= factor)
                below += llabs(s->at[j].factor) * (most_positions(axis_of(s->at[j].atom)) - 1);
        if (below >= factor)
            return false;
        total += factor * (most_positions(axis_of(s->at[i].atom)) - 1);
    }
    if (s->has_32_bit_step && total > (int64_t)UINT32_MAX)
        return false;
    for (int i = 0; i < s->count; i++)
        ct_axes_add(&d->settled, axis_of(s->at[i].atom));
    return true;
}

static void learn_sum(deduction *d, const sum *s);

static void learn(deduction *d, const ct_value *value)
{
    sum s = {0};
    if (add_value(d, &s, value, 1))
        learn_sum(d, &s);
}

/* As in `m * N + n`, with `n` in 0..N: every term but `digit` is a multiple of N. */
static bool settle_lowest_digit(deduction *d, const sum *s, int digit)
{
    ct_axis *axis = axis_of(s->at[digit].atom);
    if (!axis || llabs(s->at[digit].factor) != 1 || s->has_32_bit_step)
        return false;
    sum quotient = {0};
    for (int i = 0; i < s->count; i++) {
        const ct_op *product = ct_mapped_by(s->at[i].atom, CT_MUL);
        if (i == digit)
            continue;
        if (!product || !has_no_negative_position(axis))
            return false;
        int radix = is_same(d, product->operands[1], axis->op->operands[1]);
        if (!is_same(d, product->operands[radix], axis->op->operands[1]) ||
            !add_value(d, &quotient, product->operands[1 - radix], s->at[i].factor))
            return false;
    }
    ct_axes_add(&d->settled, axis);
    learn_sum(d, &quotient);
    return true;
}

/* Permutations: `d ^ 1`, `(d + 1) % D` and an argsort. */
static void learn_atom(deduction *d, const ct_value *atom)
{
    const ct_op *op = atom->op;
    if (ct_mapped_by(atom, CT_XOR)) {
        if (is_settled(d, op->operands[0]) || is_settled(d, op->operands[1]))
            learn(d, op->operands[is_settled(d, op->operands[0])]);
    } else if (ct_mapped_by(atom, CT_REM) && is_settled(d, op->operands[1])) {
        sum s = {0};
        if (add_value(d, &s, op->operands[0], 1) && s.count == 1 && !s.has_32_bit_step &&
            llabs(s.at[0].factor) == 1 && axis_of(s.at[0].atom) &&
            is_digit_below(d, axis_of(s.at[0].atom), op->operands[1]))
            ct_axes_add(&d->settled, axis_of(s.at[0].atom));
    } else if (ct_given_by(atom, CT_OP_ARGSORT)) {
        ct_axes open = ct_axes_without(&atom->axes, &d->settled);
        if (open.count == 1 && open.at[0] == op->axis)
            ct_axes_add(&d->settled, op->axis);
    }
}

static void learn_sum(deduction *d, const sum *s)
{
    if (--d->steps_left < 0 || settle_constant_radix(d, s))
        return;
    if (s->count == 1 && !s->has_32_bit_step)
        learn_atom(d, s->at[0].atom);
    for (int digit = 0; s->count > 1 && digit < s->count; digit++)
        if (settle_lowest_digit(d, s, digit))
            return;
}

/* `i / n` and `i % n` together give `i`. */
static void learn_pair(deduction *d, const ct_value *x, const ct_value *y)
{
    const ct_op *quotient = ct_mapped_by(x, CT_DIV), *remainder = ct_mapped_by(y, CT_REM);
    if (quotient && remainder && is_settled(d, quotient->operands[1]) &&
        is_same(d, quotient->operands[0], remainder->operands[0]) &&
        is_same(d, quotient->operands[1], remainder->operands[1]))
        learn(d, quotient->operands[0]);
}

bool ct_indices_are_distinct(ct_value *const *indices, int rank, const ct_axes *axes)
{
    deduction d = {.steps_left = MAX_STEPS};
    for (int i = 0; i < axes->count; i++)
        if (most_positions(axes->at[i]) == 1)
            ct_axes_add(&d.settled, axes->at[i]);
    for (int before = -1; before < d.settled.count;) {
        before = d.settled.count;
        for (int i = 0; i < rank; i++) {
            learn(&d, indices[i]);
            for (int j = 0; j < rank; j++)
                learn_pair(&d, indices[i], indices[j]);
        }
    }
    return ct_axes_within(axes, &d.settled);
}
