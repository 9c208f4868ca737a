#include "partition/operators.h"

#include "partition/products.h"

const ct_sum *ct_exact_form(ct_logic *l, ct_symbolic *value)
{
    if (!value->exact && value->residue)
        value->exact = ct_wrap(l, value->residue, value->type);
    if (!value->exact) {
        const ct_sum *one = ct_number(l, 1);
        value->exact = ct_choose(l, value->truth, one, ct_number(l, 0));
    }
    return value->exact;
}

const ct_sum *ct_residue_form(ct_logic *l, ct_symbolic *value)
{
    return value->residue ? value->residue : ct_exact_form(l, value);
}

ct_formula *ct_truth_form(ct_logic *l, ct_symbolic *value)
{
    if (!value->truth) {
        const ct_sum *zero = ct_number(l, 0), *exact = ct_exact_form(l, value);
        value->truth = ct_negate(l, ct_equal(l, exact, zero));
    }
    return value->truth;
}

const ct_sum *ct_constant_form(ct_logic *l, ct_symbolic *value)
{
    const ct_sum *sum = value->exact ? value->exact : value->residue;
    bool is_constant =
        sum ? sum->count == 0 : value->truth == &l->always || value->truth == &l->never;
    return is_constant ? ct_exact_form(l, value) : NULL;
}

static ct_symbolic exactly(const ct_sum *sum)
{
    return (ct_symbolic){.exact = sum};
}

/* Reducing the factors here keeps them small through any chain of operators. */
static ct_symbolic wrapping(ct_logic *l, const ct_sum *a, ct_wide factor, const ct_sum *b)
{
    return (ct_symbolic){.residue = ct_add_scaled_modular(l, a, factor, b)};
}

static ct_symbolic low_bits_of(ct_logic *l, const ct_sum *a)
{
    return wrapping(l, ct_number(l, 0), 1, a);
}

static ct_formula *logical(ct_logic *l, ct_arith fn, ct_symbolic *const *x)
{
    ct_formula *a = ct_truth_form(l, x[0]), *b = x[1] ? ct_truth_form(l, x[1]) : a;
    switch (fn) {
    case CT_NOT:
        return ct_negate(l, a);
    case CT_AND:
        return ct_both(l, a, b);
    case CT_OR:
        return ct_either(l, a, b);
    case CT_XOR:
        return ct_if_else(l, a, ct_negate(l, b), b);
    case CT_SELECT:
        return ct_if_else(l, a, b, ct_truth_form(l, x[2]));
    case CT_CAST:
        return a;
    default:
        return NULL;
    }
}

static ct_formula *compare(ct_logic *l, ct_arith fn, ct_symbolic *const *x)
{
    const ct_sum *a = ct_exact_form(l, x[0]), *b = ct_exact_form(l, x[1]);
    if (fn == CT_LT || fn == CT_LE)
        return fn == CT_LT ? ct_less(l, a, b) : ct_at_most(l, a, b);
    return fn == CT_EQ ? ct_equal(l, a, b) : ct_negate(l, ct_equal(l, a, b));
}

const ct_sum *ct_bound_product(ct_logic *l, const ct_sum *product)
{
    ct_interval limit = {-CT_PRODUCT_LIMIT, CT_PRODUCT_LIMIT};
    ct_learn_ranges(ct_in_range(l, product, limit));
    return ct_bounded(l, product, limit);
}

static ct_symbolic multiply(ct_logic *l, ct_symbolic *x, ct_symbolic *y, bool is_bounded)
{
    bool is_exact;
    const ct_sum *a = ct_residue_form(l, x), *b = ct_residue_form(l, y);
    if (is_bounded || (a->count != 0 && b->count != 0)) {
        a = ct_exact_form(l, x);
        b = ct_exact_form(l, y);
    }
    const ct_sum *product = ct_multiply(l, a, b, &is_exact);
    if (!is_bounded || !is_exact)
        return low_bits_of(l, product);
    return exactly(ct_bound_product(l, product));
}

static ct_symbolic bitwise(ct_logic *l, ct_arith fn, ct_dtype type, const ct_sum *a,
                           const ct_sum *b)
{
    const ct_sum *common = ct_bitwise_and(l, a, b, type);
    if (fn == CT_AND)
        return exactly(common);
    const ct_sum *result = ct_add_scaled(l, ct_plus(l, a, b), fn == CT_OR ? -1 : -2, common);
    /* The result needs no more bits than the operands do. */
    ct_interval both =
        ct_interval_meet(ct_interval_join(ct_range(a), ct_range(b)), ct_type_range(type));
    ct_wide size = 1;
    while (size <= both.hi || -size > both.lo)
        size *= 2;
    return exactly(ct_bounded(l, result, (ct_interval){both.lo < 0 ? -size : 0, size - 1}));
}

/* Equal operands give equal results, and no more is known. */
static ct_symbolic uninterpreted(ct_logic *l, ct_arith fn, ct_dtype type, ct_symbolic *const *x)
{
    const ct_sum *arguments[3] = {ct_exact_form(l, x[0])};
    ct_var_key key = {CT_VAR_FUNCTION, {fn, type}, ct_arith_arity(fn), arguments};
    for (int i = 1; i < key.argument_count; i++)
        arguments[i] = ct_exact_form(l, x[i]);
    ct_interval range = ct_type_range(type);
    if (fn == CT_POPCOUNT || fn == CT_CLZ)
        range = (ct_interval){0, ct_dtype_bits(type)};
    if (fn == CT_SHR)
        range = ct_interval_join(ct_range(arguments[0]), (ct_interval){0, 0});
    return exactly(ct_sum_of(l, ct_variable(l, key, range, NULL)));
}

static ct_symbolic shift(ct_logic *l, ct_arith fn, ct_dtype type, ct_symbolic *const *x,
                         bool is_bounded)
{
    const ct_sum *count = ct_exact_form(l, x[1]);
    if (count->count != 0)
        return uninterpreted(l, fn, type, x);
    int width = ct_dtype_bits(type);
    int places = count->constant < 0 || count->constant > width ? width : (int)count->constant;
    ct_wide factor = (ct_wide)1 << places;
    if (fn == CT_SHR)
        return exactly(ct_divide_floor(l, ct_exact_form(l, x[0]), factor).quotient);
    ct_symbolic multiplier = exactly(ct_number(l, factor));
    return multiply(l, x[0], &multiplier, is_bounded);
}

static ct_symbolic on_exact_operands(ct_logic *l, ct_arith fn, ct_dtype type, ct_symbolic *const *x)
{
    const ct_sum *a = ct_exact_form(l, x[0]), *b = x[1] ? ct_exact_form(l, x[1]) : a;
    switch (fn) {
    case CT_DIV:
        return low_bits_of(l, ct_divide(l, a, b).quotient);
    case CT_CDIV:
        return low_bits_of(l, ct_divide_ceiling(l, a, b));
    case CT_REM:
        return exactly(ct_divide(l, a, b).remainder);
    case CT_AND:
    case CT_OR:
    case CT_XOR:
        return bitwise(l, fn, type, a, b);
    case CT_ABS:
        return low_bits_of(l, ct_maximum(l, a, ct_scale(l, -1, a)));
    case CT_MIN:
        return exactly(ct_minimum(l, a, b));
    case CT_MAX:
        return exactly(ct_maximum(l, a, b));
    default:
        return uninterpreted(l, fn, type, x);
    }
}

static ct_symbolic choose(ct_logic *l, ct_symbolic *const *x)
{
    ct_formula *condition = ct_truth_form(l, x[0]);
    const ct_sum *chosen = ct_exact_form(l, x[1]);
    return exactly(ct_choose(l, condition, chosen, ct_exact_form(l, x[2])));
}

/* NULL unless every operand is a constant. */
static const ct_sum *fold(ct_logic *l, ct_arith fn, ct_dtype type, ct_symbolic *const *x)
{
    ct_dtype types[3] = {0};
    ct_bits bits[3] = {0};
    for (int i = 0; i < 3 && x[i]; i++) {
        const ct_sum *constant = ct_constant_form(l, x[i]);
        if (!constant)
            return NULL;
        types[i] = x[i]->type;
        bits[i] = ct_bits_from_int(types[i], (int64_t)constant->constant);
    }
    return ct_wrap(l, ct_number(l, ct_arith_eval(fn, type, types, bits)), type);
}

ct_symbolic ct_apply_operator(ct_logic *l, ct_arith fn, ct_dtype type, ct_symbolic *const *operands,
                              bool is_bounded)
{
    ct_symbolic *x = operands[0];
    const ct_sum *constant = fold(l, fn, type, operands);
    if (constant)
        return exactly(constant);
    if (fn == CT_EQ || fn == CT_NE || fn == CT_LT || fn == CT_LE)
        return (ct_symbolic){.truth = compare(l, fn, operands)};
    if (type == CT_BOOL)
        return (ct_symbolic){.truth = logical(l, fn, operands)};
    switch (fn) {
    case CT_ADD:
    case CT_SUB: {
        const ct_sum *left = ct_residue_form(l, x);
        return wrapping(l, left, fn == CT_ADD ? 1 : -1, ct_residue_form(l, operands[1]));
    }
    case CT_NEG:
    case CT_NOT: {
        const ct_sum *base = ct_number(l, fn == CT_NOT ? -1 : 0);
        return wrapping(l, base, -1, ct_residue_form(l, x));
    }
    case CT_MUL:
        return multiply(l, x, operands[1], is_bounded);
    case CT_SHL:
    case CT_SHR:
        return shift(l, fn, type, operands, is_bounded);
    case CT_SELECT:
        return choose(l, operands);
    case CT_CAST:
    case CT_BITCAST:
        if (ct_dtype_bits(type) <= ct_dtype_bits(x->type))
            return low_bits_of(l, ct_residue_form(l, x));
        return low_bits_of(l, ct_exact_form(l, x));
    default:
        return on_exact_operands(l, fn, type, operands);
    }
}
