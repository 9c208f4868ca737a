#include "partition/multiply.h"

enum { MAX_FACTORS = 6, SMALL = 1 << 20 };

typedef struct {
    int count;
    const ct_sum *at[2 * MAX_FACTORS];
} factors;

/* Takes a small constant out of a radix or a product, so that 2 * H and -H share the factor H. A
 * digit keeps its own, so that 2 * b compares with 2 * b + 1. */
static ct_wide take_constant(ct_logic *l, const ct_sum **a)
{
    ct_wide content = ct_content(*a);
    bool is_product = (*a)->count == 1 && (*a)->addends[0].var->key.kind == CT_VAR_PRODUCT;
    if (content > INT32_MAX || !((*a)->is_shared || is_product))
        return 1;
    if ((*a)->addends[0].factor < 0 && ct_range(*a).hi <= 0)
        content = -content;
    *a = ct_divide_exactly(l, *a, content);
    return content;
}

static void insert_factor(factors *all, const ct_sum *factor)
{
    int at = all->count++;
    for (; at > 0 && all->at[at - 1]->id > factor->id; at--)
        all->at[at] = all->at[at - 1];
    all->at[at] = factor;
}

static void insert_factors_of(factors *all, const ct_sum *a)
{
    const ct_var *var = ct_lone_variable(a);
    if (!var || var->key.kind != CT_VAR_PRODUCT) {
        insert_factor(all, a);
        return;
    }
    for (int i = 0; i < var->key.argument_count; i++)
        insert_factor(all, var->key.arguments[i]);
}

static const ct_sum *product_of(ct_logic *l, const factors *all)
{
    if (all->count == 1)
        return all->at[0];
    ct_interval range = {1, 1};
    for (int i = 0; i < all->count; i++)
        range = ct_interval_multiply(range, ct_range(all->at[i]));
    ct_var_key key = {CT_VAR_PRODUCT, {0}, all->count, all->at};
    return ct_sum_of(l, ct_variable(l, key, range, NULL));
}

static bool scales_within_i64(const ct_sum *a, ct_wide factor)
{
    for (int i = 0; i <= a->count; i++) {
        ct_wide scaled, part = i < a->count ? a->addends[i].factor : a->constant;
        if (__builtin_mul_overflow(part, factor, &scaled) || scaled != (int64_t)scaled)
            return false;
    }
    return true;
}

const ct_sum *ct_multiply(ct_logic *l, const ct_sum *a, const ct_sum *b, bool *is_exact)
{
    if (a->count == 0 || b->count == 0) {
        ct_wide factor = a->count == 0 ? a->constant : b->constant;
        const ct_sum *other = a->count == 0 ? b : a;
        *is_exact = scales_within_i64(other, factor);
        return ct_add_scaled_modular(l, ct_number(l, 0), factor, other);
    }
    *is_exact = true;
    ct_wide constant = take_constant(l, &a);
    constant *= take_constant(l, &b);
    factors all = {0};
    insert_factors_of(&all, a);
    insert_factors_of(&all, b);
    if (all.count > MAX_FACTORS) {
        all.count = 0;
        insert_factor(&all, a);
        insert_factor(&all, b);
    }
    return ct_scale(l, constant, product_of(l, &all));
}

/* Relates p = x * radix to q = y * radix. */
static ct_formula *order_products(ct_logic *l, const ct_sum *radix, const ct_sum *x,
                                  const ct_sum *p, const ct_sum *y, const ct_sum *q)
{
    const ct_sum *distance = ct_minus(l, y, x);
    ct_wide step = ct_content(distance);
    if (step > SMALL)
        step = 1;
    else if (distance->count == 0)
        return ct_equal(l, ct_add_scaled(l, p, distance->constant, radix), q);

    const ct_sum *p_next = ct_add_scaled(l, p, step, radix);
    const ct_sum *q_next = ct_add_scaled(l, q, step, radix);
    ct_formula *same = ct_equal(l, x, y), *less = ct_less(l, x, y), *more = ct_less(l, y, x);
    same = ct_both(l, same, ct_equal(l, p, q));
    ct_formula *rising = ct_at_most(l, ct_number(l, 0), radix);
    ct_formula *if_rising = ct_at_most(l, p_next, q);
    less = ct_both(l, less, ct_if_else(l, rising, if_rising, ct_at_most(l, q, p_next)));
    if_rising = ct_at_most(l, q_next, p);
    more = ct_both(l, more, ct_if_else(l, rising, if_rising, ct_at_most(l, p, q_next)));
    return ct_either(l, same, ct_either(l, less, more));
}

static factors without_factor(const ct_var *product, int place)
{
    factors rest = {0};
    for (int i = 0; i < product->key.argument_count; i++)
        if (i != place)
            rest.at[rest.count++] = product->key.arguments[i];
    return rest;
}

const ct_sum *ct_replace_factor(ct_logic *l, const ct_var *product, int place, const ct_sum *factor)
{
    factors all = without_factor(product, place);
    insert_factor(&all, factor);
    return product_of(l, &all);
}

const ct_sum *ct_replaced_factor(ct_logic *l, const ct_var *product, int place, const ct_var *other)
{
    factors kept = without_factor(product, place), own = {0};
    int matched = 0;
    for (int i = 0; i < other->key.argument_count; i++) {
        if (matched < kept.count && other->key.arguments[i] == kept.at[matched])
            matched++;
        else
            own.at[own.count++] = other->key.arguments[i];
    }
    return matched == kept.count && own.count > 0 ? product_of(l, &own) : NULL;
}

/* If `product` is x * (x + gap), for a constant gap that is not negative, gives x. */
static const ct_sum *root_of_quadratic(ct_logic *l, const ct_var *product, ct_wide *gap)
{
    const ct_sum *const *both = product->key.arguments;
    const ct_sum *apart = ct_minus(l, both[1], both[0]);
    if (product->key.argument_count != 2 || apart->count != 0)
        return NULL;
    *gap = apart->constant < 0 ? -apart->constant : apart->constant;
    return both[apart->constant < 0];
}

/* Two values of one quadratic differ by (y - x) * (x + y + gap). */
static ct_formula *relate_quadratics(ct_logic *l, ct_var *a, ct_var *b)
{
    ct_wide gap = 0, other_gap = 0;
    const ct_sum *x = root_of_quadratic(l, a, &gap), *y = root_of_quadratic(l, b, &other_gap);
    if (!x || !y || gap != other_gap)
        return &l->always;
    const ct_sum *p = ct_sum_of(l, a), *q = ct_sum_of(l, b);
    return order_products(l, ct_offset(l, ct_plus(l, x, y), gap), x, p, y, q);
}

static bool has_product(const ct_sum *a)
{
    for (int i = 0; i < a->count; i++)
        if (a->addends[i].var->key.kind == CT_VAR_PRODUCT)
            return true;
    return false;
}

/* One factor each; or several for one that has a product, as b * H and b * H + 1. */
static bool are_comparable(const factors *x, const factors *y)
{
    return x->count == 1 && (y->count == 1 || (y->count > 1 && has_product(x->at[0])));
}

typedef struct {
    factors common, own[2];
} compared_factors;

static compared_factors compare_factors(const ct_var *a, const ct_var *b)
{
    compared_factors f = {0};
    for (int i = 0, j = 0; i < a->key.argument_count || j < b->key.argument_count;) {
        const ct_sum *x = i < a->key.argument_count ? a->key.arguments[i] : NULL;
        const ct_sum *y = j < b->key.argument_count ? b->key.arguments[j] : NULL;
        if (x == y) {
            f.common.at[f.common.count++] = x;
            i++;
            j++;
        } else if (x && (!y || x->id < y->id)) {
            f.own[0].at[f.own[0].count++] = a->key.arguments[i++];
        } else {
            f.own[1].at[f.own[1].count++] = b->key.arguments[j++];
        }
    }
    return f;
}

/* Orders `scale * a` and `b` by the factors that they do not have in common. */
static ct_formula *order_by_own_factors(ct_logic *l, const compared_factors *f, ct_wide scale,
                                        ct_var *a, ct_var *b)
{
    const ct_sum *p = ct_scale(l, scale, ct_sum_of(l, a)), *q = ct_sum_of(l, b);
    const ct_sum *radix = product_of(l, &f->common);
    const ct_sum *x = ct_scale(l, scale, product_of(l, &f->own[0]));
    return order_products(l, radix, x, p, product_of(l, &f->own[1]), q);
}

ct_formula *ct_relate_products(ct_logic *l, ct_var *a, ct_var *b)
{
    compared_factors f = compare_factors(a, b);
    if (f.common.count > 0 &&
        (are_comparable(&f.own[0], &f.own[1]) || are_comparable(&f.own[1], &f.own[0])))
        return order_by_own_factors(l, &f, 1, a, b);
    return a->key.argument_count == b->key.argument_count ? relate_quadratics(l, a, b) : &l->always;
}

static bool has_addend(const ct_sum *a, const ct_var *var)
{
    for (int i = 0; i < a->count; i++)
        if (a->addends[i].var == var)
            return true;
    return false;
}

/* A dividend b * m + a compares with q * g * n by way of n * m, which this brings in. */
static ct_formula *bridge_products(ct_logic *l, ct_var *dividend, const ct_var *whole)
{
    ct_formula *facts = &l->always;
    const ct_sum *const *own = dividend->key.arguments;
    int digit = own[0]->is_shared;
    if (dividend->key.argument_count != 2 || own[0]->is_shared == own[1]->is_shared)
        return facts;
    for (int i = 0; i < whole->key.argument_count; i++) {
        const ct_sum *n = whole->key.arguments[i], *p = ct_sum_of(l, dividend);
        if (n->is_shared) {
            const ct_sum *bridge = ct_replace_factor(l, dividend, digit, n);
            facts = ct_both(l, facts, order_products(l, own[!digit], own[digit], p, n, bridge));
        }
    }
    return facts;
}

ct_formula *ct_relate_multiple(ct_logic *l, const ct_sum *whole, const ct_sum *dividend,
                               ct_var *product)
{
    ct_wide scale = whole->addends[0].factor;
    ct_var *own = whole->addends[0].var;
    compared_factors f = compare_factors(own, product);
    bool is_in_dividend = has_addend(dividend, product);
    if (f.common.count == 0)
        return is_in_dividend ? bridge_products(l, product, own) : &l->always;
    if (f.own[0].count == 0 || f.own[1].count == 0 || (scale == 1 && f.own[0].count == 1))
        return &l->always;
    if (!product->is_shared && !is_in_dividend &&
        product_of(l, &f.own[1]) != ct_scale(l, scale, product_of(l, &f.own[0])))
        return &l->always;
    return order_by_own_factors(l, &f, scale, own, product);
}

ct_formula *ct_product_facts(ct_logic *l, ct_var *product)
{
    int place = 0;
    while (place + 1 < product->key.argument_count && product->key.arguments[place]->is_shared)
        place++;
    factors rest = without_factor(product, place);
    const ct_sum *radix = product_of(l, &rest), *digit = product->key.arguments[place];
    const ct_sum *p = ct_sum_of(l, product), *zero = ct_number(l, 0);
    ct_formula *facts = order_products(l, radix, zero, zero, digit, p);
    if (product->is_shared) {
        ct_formula *has_no_radix = ct_equal(l, radix, zero);
        facts = ct_both(l, facts, ct_implies(l, has_no_radix, ct_equal(l, p, zero)));
    }
    ct_wide top = ct_range(digit).hi;
    if (top > 0 && top <= SMALL) {
        const ct_sum *most = ct_scale(l, top, radix);
        facts = ct_both(l, facts, order_products(l, radix, digit, p, ct_number(l, top), most));
    }
    return facts;
}
