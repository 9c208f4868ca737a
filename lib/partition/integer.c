#include "partition/integer.h"

enum { MAX_MASK_RUNS = 4, MAX_DISTRIBUTED_CHOICES = 2 };

/* Labels of defined variables. */
enum { BOUNDED, WRAPPED, WRAP_COUNT, CHOICE, FLOOR, MODULO, QUOTIENT, REMAINDER };
/* A second label, for a division whose signs are known. */
enum { NATURAL = 1 };
/* Labels of functions, apart from the translation's, which are not negative. */
enum { BITWISE_AND = -1 };

static const ct_interval anything = {-CT_UNBOUNDED, CT_UNBOUNDED};

ct_interval ct_type_range(ct_dtype type)
{
    if (type == CT_BOOL)
        return (ct_interval){0, 1};
    ct_wide size = (ct_wide)1 << ct_dtype_bits(type);
    return ct_dtype_is_signed(type) ? (ct_interval){-size / 2, size / 2 - 1}
                                    : (ct_interval){0, size - 1};
}

static ct_var *defined(ct_logic *l, int what, int detail, const ct_sum *a, const ct_sum *b,
                       ct_interval range)
{
    const ct_sum *arguments[] = {a, b};
    ct_var_key key = {CT_VAR_DEFINED, {what, detail}, b ? 2 : 1, arguments};
    return ct_variable(l, key, range, NULL);
}

const ct_sum *ct_bounded(ct_logic *l, const ct_sum *a, ct_interval range)
{
    if (ct_interval_within(ct_range(a), range))
        return a;
    const ct_sum *arguments[] = {a, ct_number(l, range.lo), ct_number(l, range.hi)};
    ct_var_key key = {CT_VAR_DEFINED, {BOUNDED}, 3, arguments};
    ct_var *var = ct_variable(l, key, ct_interval_meet(range, ct_range(a)), NULL);
    if (!var->definition)
        var->definition = ct_equal(l, ct_sum_of(l, var), a);
    return ct_sum_of(l, var);
}

static ct_interval divide_range(ct_interval range, ct_wide positive)
{
    return (ct_interval){
        range.lo <= -CT_UNBOUNDED ? range.lo : ct_floor_divide(range.lo, positive),
        range.hi >= CT_UNBOUNDED ? range.hi : ct_floor_divide(range.hi, positive),
    };
}

const ct_sum *ct_wrap(ct_logic *l, const ct_sum *a, ct_dtype type)
{
    ct_interval whole = ct_type_range(type);
    ct_wide size = whole.hi - whole.lo + 1;
    ct_interval shifted = ct_interval_add(ct_range(a), (ct_interval){-whole.lo, -whole.lo});
    ct_interval wraps = divide_range(shifted, size);
    if (wraps.lo == wraps.hi)
        return ct_offset(l, a, -wraps.lo * size);
    ct_var *var = defined(l, WRAPPED, type, a, NULL, whole);
    if (!var->definition) {
        const ct_sum *count = ct_sum_of(l, defined(l, WRAP_COUNT, type, a, NULL, wraps));
        var->definition = ct_equal(l, ct_add_scaled(l, ct_sum_of(l, var), size, count), a);
    }
    return ct_sum_of(l, var);
}

static const ct_sum *choose_within(ct_logic *l, ct_formula *condition, const ct_sum *a,
                                   const ct_sum *b, ct_interval range)
{
    /* A product's launch bound may come from the operand not chosen, and then holds only where
     * that operand exists. So the result keeps its own variable unless that is everywhere. */
    if (a == b || (condition == &l->always && b->is_shared))
        return a;
    if (condition == &l->never && a->is_shared)
        return b;
    ct_var *var = defined(l, CHOICE, condition->id, a, b, range);
    var->is_shared &= condition->sum ? condition->sum->is_shared : !condition->parts[0];
    const ct_sum *result = ct_sum_of(l, var);
    if (!var->definition) {
        ct_formula *first = ct_equal(l, result, a);
        var->definition = ct_if_else(l, condition, first, ct_equal(l, result, b));
    }
    return result;
}

const ct_sum *ct_choose(ct_logic *l, ct_formula *condition, const ct_sum *a, const ct_sum *b)
{
    if (condition == &l->always || condition == &l->never)
        return condition == &l->always ? a : b;
    return choose_within(l, condition, a, b, ct_interval_join(ct_range(a), ct_range(b)));
}

const ct_sum *ct_minimum(ct_logic *l, const ct_sum *a, const ct_sum *b)
{
    ct_interval x = ct_range(a), y = ct_range(b);
    ct_interval range = {ct_interval_join(x, y).lo, ct_interval_meet(x, y).hi};
    return choose_within(l, ct_at_most(l, a, b), a, b, range);
}

const ct_sum *ct_maximum(ct_logic *l, const ct_sum *a, const ct_sum *b)
{
    ct_interval x = ct_range(a), y = ct_range(b);
    ct_interval range = {ct_interval_meet(x, y).lo, ct_interval_join(x, y).hi};
    return choose_within(l, ct_at_most(l, b, a), a, b, range);
}

static const ct_sum *distribute(ct_logic *l, const ct_sum *a, const ct_sum *factor, int depth)
{
    const ct_sum *total = ct_scale(l, a->constant, factor);
    for (int i = 0; i < a->count; i++) {
        ct_var *var = a->addends[i].var;
        const ct_sum *term = ct_sum_of(l, var), *const *arms = var->key.arguments;
        bool is_exact;
        if (depth > 0 && var->key.kind == CT_VAR_DEFINED && var->key.label[0] == CHOICE) {
            const ct_sum *first = distribute(l, arms[0], factor, depth - 1);
            const ct_sum *second = distribute(l, arms[1], factor, depth - 1);
            term = ct_choose(l, ct_equal(l, term, arms[0]), first, second);
        } else {
            term = ct_multiply(l, term, factor, &is_exact);
        }
        total = ct_add_scaled(l, total, a->addends[i].factor, term);
    }
    return total;
}

const ct_sum *ct_distribute(ct_logic *l, const ct_sum *a, ct_var *factor)
{
    return distribute(l, a, ct_sum_of(l, factor), MAX_DISTRIBUTED_CHOICES);
}

ct_division ct_divide_floor(ct_logic *l, const ct_sum *a, ct_wide positive)
{
    ct_interval range = divide_range(ct_range(a), positive);
    if (range.lo == range.hi)
        return (ct_division){ct_number(l, range.lo), ct_offset(l, a, -range.lo * positive)};
    if (ct_content(a) % positive == 0)
        return (ct_division){ct_divide_exactly(l, a, positive), ct_number(l, 0)};
    const ct_sum *divisor = ct_number(l, positive);
    ct_var *quotient = defined(l, FLOOR, 0, a, divisor, range);
    ct_var *remainder = defined(l, MODULO, 0, a, divisor, (ct_interval){0, positive - 1});
    ct_division result = {ct_sum_of(l, quotient), ct_sum_of(l, remainder)};
    if (!quotient->definition)
        quotient->definition = remainder->definition =
            ct_equal(l, ct_add_scaled(l, result.remainder, positive, result.quotient), a);
    return result;
}

/* The remainder has the sign of `a`, and is smaller than `size`. */
static ct_formula *remainder_fits(ct_logic *l, const ct_sum *remainder, const ct_sum *a,
                                  const ct_sum *size)
{
    const ct_sum *zero = ct_number(l, 0);
    ct_formula *above = ct_at_most(l, zero, remainder);
    above = ct_both(l, above, ct_less(l, remainder, size));
    ct_formula *below = ct_at_most(l, remainder, zero);
    below = ct_both(l, below, ct_less(l, ct_scale(l, -1, size), remainder));
    return ct_if_else(l, ct_at_most(l, zero, a), above, below);
}

ct_division ct_divide(ct_logic *l, const ct_sum *a, const ct_sum *b)
{
    const ct_sum *zero = ct_number(l, 0);
    ct_interval x = ct_range(a), y = ct_range(b);
    if (b == zero)
        return (ct_division){zero, a};
    if (b->count == 0 && y.lo > 0 && x.lo >= 0)
        return ct_divide_floor(l, a, y.lo);

    ct_interval towards_zero = ct_interval_join(x, (ct_interval){0, 0});
    ct_interval signs = {y.lo < 0 ? -1 : 1, 1};
    ct_interval sizes = ct_interval_multiply(y, (ct_interval){-1, 1});
    ct_var *quotient = defined(l, QUOTIENT, 0, a, b, ct_interval_multiply(towards_zero, signs));
    ct_var *remainder =
        defined(l, REMAINDER, 0, a, b,
                ct_interval_meet(towards_zero, y.lo > 0 || y.hi < 0 ? sizes : anything));
    ct_division result = {ct_sum_of(l, quotient), ct_sum_of(l, remainder)};
    if (quotient->definition)
        return result;

    bool is_exact;
    const ct_sum *product = b->count == 0 ? ct_scale(l, b->constant, result.quotient)
                                          : ct_multiply(l, result.quotient, b, &is_exact);
    ct_formula *by_positive = remainder_fits(l, result.remainder, a, b);
    ct_formula *by_negative = remainder_fits(l, result.remainder, a, ct_scale(l, -1, b));
    ct_formula *by_zero = ct_equal(l, result.quotient, zero);
    by_zero = ct_both(l, by_zero, ct_equal(l, product, zero));
    ct_formula *cases = ct_if_else(l, ct_less(l, b, zero), by_negative, by_zero);
    cases = ct_if_else(l, ct_less(l, zero, b), by_positive, cases);
    quotient->definition = remainder->definition =
        ct_both(l, cases, ct_equal(l, ct_plus(l, product, result.remainder), a));
    return result;
}

ct_division ct_divide_naturals(ct_logic *l, const ct_sum *a, const ct_sum *b)
{
    if (b->count == 0 && b->constant > 0)
        return ct_divide_floor(l, a, b->constant);
    ct_interval range = {0, ct_interval_join(ct_range(a), (ct_interval){0, 0}).hi};
    ct_interval sizes = ct_interval_join(ct_range(b), (ct_interval){0, 0});
    ct_var *quotient = defined(l, QUOTIENT, NATURAL, a, b, range);
    ct_var *remainder = defined(l, REMAINDER, NATURAL, a, b, ct_interval_meet(range, sizes));
    ct_division result = {ct_sum_of(l, quotient), ct_sum_of(l, remainder)};
    if (quotient->definition)
        return result;
    bool is_exact;
    const ct_sum *whole = ct_multiply(l, result.quotient, b, &is_exact);
    ct_formula *fits = ct_less(l, result.remainder, b);
    fits = ct_both(l, fits, ct_at_most(l, result.quotient, whole));
    quotient->definition = remainder->definition =
        ct_both(l, fits, ct_equal(l, ct_plus(l, whole, result.remainder), a));
    return result;
}

const ct_sum *ct_divide_ceiling(ct_logic *l, const ct_sum *a, const ct_sum *b)
{
    if (b->count == 0 && b->constant > 0)
        return ct_divide_floor(l, ct_offset(l, a, b->constant - 1), b->constant).quotient;
    const ct_sum *zero = ct_number(l, 0);
    ct_division truncated = ct_divide(l, a, b);
    ct_formula *positive = ct_less(l, zero, b), *negative = ct_less(l, b, zero);
    positive = ct_both(l, positive, ct_less(l, zero, truncated.remainder));
    negative = ct_both(l, negative, ct_less(l, truncated.remainder, zero));
    ct_formula *rounds_up = ct_either(l, positive, negative);
    return ct_plus(l, truncated.quotient, ct_choose(l, rounds_up, ct_number(l, 1), zero));
}

static const ct_sum *low_bits(ct_logic *l, const ct_sum *a, int count)
{
    return ct_divide_floor(l, a, (ct_wide)1 << count).remainder;
}

/* Adds up the runs of ones in `mask`. NULL if there are too many. */
static const ct_sum *and_constant(ct_logic *l, const ct_sum *a, ct_wide mask)
{
    const ct_sum *result = mask < 0 ? a : ct_number(l, 0);
    bool in_run = false;
    for (int bit = 0, edges = 0; bit <= 64; bit++) {
        if (((mask >> bit) & 1) == in_run)
            continue;
        if (++edges > 2 * MAX_MASK_RUNS)
            return NULL;
        result = ct_add_scaled(l, result, in_run ? 1 : -1, low_bits(l, a, bit));
        in_run = !in_run;
    }
    return result;
}

/* Whether `low` has bits only where `high` has trailing zeros. */
static bool fits_under(const ct_sum *low, const ct_sum *high)
{
    ct_wide content = ct_content(high);
    return ct_interval_within(ct_range(low), (ct_interval){0, (content & -content) - 1});
}

const ct_sum *ct_bitwise_and(ct_logic *l, const ct_sum *a, const ct_sum *b, ct_dtype type)
{
    if (fits_under(a, b) || fits_under(b, a))
        return ct_number(l, 0);
    ct_interval x = ct_range(a), y = ct_range(b), range = ct_type_range(type);
    if (x.lo >= 0)
        range = ct_interval_meet(range, (ct_interval){0, x.hi});
    if (y.lo >= 0)
        range = ct_interval_meet(range, (ct_interval){0, y.hi});
    const ct_sum *masked = b->count == 0   ? and_constant(l, a, b->constant)
                           : a->count == 0 ? and_constant(l, b, a->constant)
                                           : NULL;
    if (masked)
        return ct_bounded(l, masked, range);

    const ct_sum *arguments[] = {a, b};
    ct_var *var =
        ct_variable(l, (ct_var_key){CT_VAR_FUNCTION, {BITWISE_AND}, 2, arguments}, range, NULL);
    const ct_sum *result = ct_sum_of(l, var);
    if (!var->definition) {
        ct_formula *under_a = x.lo >= 0 ? ct_at_most(l, result, a) : &l->always;
        var->definition = ct_both(l, under_a, y.lo >= 0 ? ct_at_most(l, result, b) : &l->always);
    }
    return result;
}

const ct_sum *ct_cut(ct_logic *l, int offsets, ct_dtype type, const ct_sum *index,
                     const ct_sum *limit)
{
    const ct_sum *arguments[] = {index, limit}, *zero = ct_number(l, 0);
    ct_interval range = {0, ct_interval_join(ct_range(limit), (ct_interval){0, 0}).hi};
    ct_var *var = ct_variable(l, (ct_var_key){CT_VAR_CUT, {offsets}, 2, arguments},
                              ct_interval_meet(range, ct_type_range(type)), NULL);
    const ct_sum *cut = ct_sum_of(l, var);
    if (!var->definition) {
        ct_formula *is_inside = ct_at_most(l, cut, limit);
        var->definition =
            ct_range(limit).lo >= 0 ? is_inside : ct_either(l, is_inside, ct_equal(l, cut, zero));
    }
    return cut;
}

static bool is_natural_quotient(const ct_var *var)
{
    return var->key.kind == CT_VAR_DEFINED && var->key.label[0] == QUOTIENT &&
           var->key.label[1] == NATURAL;
}

static ct_formula *relate_quotient_to_product(ct_logic *l, ct_var *quotient, ct_var *product)
{
    const ct_sum *dividend = quotient->key.arguments[0], *divisor = quotient->key.arguments[1];
    if (divisor->count == 0)
        return &l->always;
    bool is_exact;
    const ct_sum *whole = ct_multiply(l, ct_sum_of(l, quotient), divisor, &is_exact);
    return ct_relate_multiple(l, whole, dividend, product);
}

/* Cuts of one range never fall. */
static ct_formula *relate_cuts(ct_logic *l, ct_var *a, ct_var *b)
{
    if (a->key.label[0] != b->key.label[0] || a->key.arguments[1] != b->key.arguments[1])
        return &l->always;
    const ct_sum *i = a->key.arguments[0], *j = b->key.arguments[0];
    const ct_sum *x = ct_sum_of(l, a), *y = ct_sum_of(l, b);
    ct_formula *rises = ct_at_most(l, x, y), *falls = ct_at_most(l, y, x);
    rises = ct_implies(l, ct_at_most(l, i, j), rises);
    return ct_both(l, rises, ct_implies(l, ct_at_most(l, j, i), falls));
}

static const ct_sum *exclusive_or(ct_logic *l, ct_var *conjunction)
{
    const ct_sum *sum = ct_plus(l, conjunction->key.arguments[0], conjunction->key.arguments[1]);
    return ct_add_scaled(l, sum, -2, ct_sum_of(l, conjunction));
}

/* If x ^ y is the same for two pairs, and so is one operand, so is the other. */
static ct_formula *relate_exclusive_ors(ct_logic *l, ct_var *a, ct_var *b)
{
    ct_formula *first = ct_equal(l, a->key.arguments[0], b->key.arguments[0]);
    ct_formula *second = ct_equal(l, a->key.arguments[1], b->key.arguments[1]);
    ct_formula *agree = ct_if_else(l, first, second, ct_negate(l, second));
    const ct_sum *of_a = exclusive_or(l, a);
    return ct_implies(l, ct_equal(l, of_a, exclusive_or(l, b)), agree);
}

static bool is_truncated_quotient(const ct_var *var)
{
    if (!var || var->key.kind != CT_VAR_DEFINED)
        return false;
    return var->key.label[0] == QUOTIENT ||
           (var->key.label[0] == FLOOR && ct_range(var->key.arguments[0]).lo >= 0);
}

/* Whether `whole` is x / (b * c), and `stepwise` is x / c / b, which is the same. */
static bool divides_in_steps(ct_logic *l, const ct_var *whole, const ct_var *stepwise)
{
    if (!is_truncated_quotient(whole) || !is_truncated_quotient(stepwise))
        return false;
    const ct_var *first = ct_lone_variable(stepwise->key.arguments[0]);
    if (!is_truncated_quotient(first) || first->key.arguments[0] != whole->key.arguments[0])
        return false;
    bool is_exact;
    const ct_sum *both =
        ct_multiply(l, first->key.arguments[1], stepwise->key.arguments[1], &is_exact);
    return is_exact && both == whole->key.arguments[1];
}

ct_formula *ct_relate(ct_logic *l, ct_var *a, ct_var *b)
{
    ct_var_kind kind = a->key.kind;
    if (is_natural_quotient(a) && b->key.kind == CT_VAR_PRODUCT)
        return relate_quotient_to_product(l, a, b);
    if (is_natural_quotient(b) && kind == CT_VAR_PRODUCT)
        return relate_quotient_to_product(l, b, a);
    if (kind != b->key.kind)
        return &l->always;
    if (kind == CT_VAR_PRODUCT)
        return ct_relate_products(l, a, b);
    if (kind == CT_VAR_CUT)
        return relate_cuts(l, a, b);
    if (divides_in_steps(l, a, b) || divides_in_steps(l, b, a)) {
        const ct_sum *quotient = ct_sum_of(l, a);
        return ct_equal(l, quotient, ct_sum_of(l, b));
    }
    if ((kind != CT_VAR_FUNCTION && kind != CT_VAR_LOAD) || a->key.label[0] != b->key.label[0] ||
        a->key.label[1] != b->key.label[1] || a->key.label[2] != b->key.label[2])
        return &l->always;
    ct_formula *same_arguments = &l->always;
    for (int i = 0; i < a->key.argument_count; i++)
        same_arguments =
            ct_both(l, same_arguments, ct_equal(l, a->key.arguments[i], b->key.arguments[i]));
    const ct_sum *first = ct_sum_of(l, a);
    ct_formula *facts = ct_implies(l, same_arguments, ct_equal(l, first, ct_sum_of(l, b)));
    if (kind == CT_VAR_FUNCTION && a->key.label[0] == BITWISE_AND)
        facts = ct_both(l, facts, relate_exclusive_ors(l, a, b));
    return facts;
}
