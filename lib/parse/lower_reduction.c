/* The built-ins that work over axes: reductions, scans, sorts and dots. */
#include "parse/lower.h"

/* One call, with the axes between its angle brackets. */
typedef struct {
    ct_lowering *l;
    const ct_builtin *builtin;
    ct_loc loc;
    ct_axes over;
    const ct_span *spans[CT_MAX_AXES]; /* in the order written */
} reduction;

static bool takes_one_axis(const ct_builtin *builtin)
{
    return builtin->kind == CT_BUILTIN_POSITION || builtin->kind == CT_BUILTIN_CUMULATIVE ||
           builtin->kind == CT_BUILTIN_SCAN || builtin->kind == CT_BUILTIN_SORT ||
           builtin->kind == CT_BUILTIN_ARGSORT;
}

static bool takes_ranks(const ct_builtin *builtin)
{
    return builtin->kind == CT_BUILTIN_TOP || builtin->kind == CT_BUILTIN_ARGTOP;
}

static bool lower_axes(reduction *r, const ct_expr *call)
{
    if (takes_ranks(r->builtin) && call->generics.count != 2) {
        ct_error(r->l, call->loc,
                 "'%s' takes the axis to search and an axis for the results, as in 'axis k: 8;' "
                 "and '%s<n, k>(x)'",
                 r->builtin->name, r->builtin->name);
        return false;
    }
    int most = takes_one_axis(r->builtin) ? 1 : CT_MAX_AXES;
    if (call->generics.count > most) {
        ct_error(r->l, call->generics.at[most]->loc, "'%s' works over at most %d %s",
                 r->builtin->name, most, most == 1 ? "axis" : "axes");
        return false;
    }
    for (int i = 0; i < call->generics.count; i++) {
        ct_operand named = ct_lower_expr(r->l, call->generics.at[i]);
        ct_axis *axis = ct_as_axis(r->l, named);
        if (!axis)
            return false;
        if (ct_axes_has(&r->over, axis)) {
            ct_error(r->l, named.loc, "axis '%s' is given twice", axis->name);
            return false;
        }
        ct_axes_add(&r->over, axis);
        r->spans[i] = named.span;
    }
    if (takes_ranks(r->builtin))
        r->over = (ct_axes){1, {r->spans[0]->axis}};
    return true;
}

/* An operand as `type`, which must have the axes. A constant takes them, as in `sum<j>(1)`. */
static ct_value *operand_over(const reduction *r, ct_operand x, ct_dtype type)
{
    ct_lowering *l = r->l;
    ct_value *value = ct_convert(l, x, type);
    ct_builder *b = ct_at(l, r->loc);
    if (ct_axes_within(&r->over, &value->axes) || ct_given_by(value, CT_OP_CONST))
        return ct_build_broadcast(b, value, &r->over);
    ct_error(l, x.loc, "'%s' works over axis '%s', but '%s' %s%s", r->builtin->name,
             ct_axes_without(&r->over, &value->axes).at[0]->name, ct_excerpt(l->c, x.loc),
             value->axes.count ? "has only " : "is a scalar",
             value->axes.count ? ct_describe_axes(l, &value->axes) : "");
    return NULL;
}

static bool can_multiply(ct_dtype x, ct_dtype y)
{
    if (x == CT_BOOL || y == CT_BOOL)
        return false;
    return x == y || (ct_dtype_bits(x) == 8 && ct_dtype_bits(y) == 8 && x != CT_F8E8M0 &&
                      y != CT_F8E8M0 && ct_dtype_is_float(x) == ct_dtype_is_float(y));
}

static ct_value *lower_dot(const reduction *r, ct_operand left, ct_operand right)
{
    if (!ct_check_value(r->l, right))
        return NULL;
    ct_value *x = operand_over(r, left, ct_own_type(left));
    ct_value *y = operand_over(r, right, ct_own_type(right));
    if (!x || !y)
        return NULL;
    if (!can_multiply(x->type, y->type)) {
        bool casts_left =
            x->type == CT_BOOL || (y->type != CT_BOOL && !ct_suits_tensor_cores(x->type));
        ct_dtype target = casts_left ? y->type : x->type;
        ct_error(r->l, r->loc,
                 "'dot' needs numbers of one type, but has %s and %s; cast one, as in '(%s)(%s)'",
                 ct_dtype_name(x->type), ct_dtype_name(y->type),
                 ct_dtype_name(target == CT_BOOL ? CT_I8 : target),
                 ct_excerpt(r->l->c, casts_left ? left.loc : right.loc));
        return NULL;
    }
    ct_warn_of_widened_dot(r->l, r->loc, x, y);
    if (x->type == CT_F8E8M0) { /* it has no zero to pad a tile with */
        x = ct_build_cast(&r->l->b, CT_F32, x);
        y = ct_build_cast(&r->l->b, CT_F32, y);
    }
    return ct_build_dot(ct_at(r->l, r->loc), x, y, NULL, &r->over);
}

/* The lowest position that holds the extreme. Lanes keep the second reduction in 32 bits, and its
 * identity, all ones, is the -1 of an empty axis. */
static ct_value *build_position(const reduction *r, ct_value *x)
{
    ct_builder *b = &r->l->b;
    const ct_span *span = r->spans[0];
    ct_value *matches =
        ct_build_binary(b, CT_EQ, x, ct_build_reduce(b, r->builtin->fn, x, &r->over));
    if (ct_dtype_is_float(x->type)) /* any NaN is the extreme, and then nothing is equal to it */
        matches = ct_build_binary(b, CT_OR, matches, ct_build_unary(b, CT_ISNAN, x));
    ct_value *lanes = ct_build_binary(b, CT_SUB, span->axis->op->results[0], span->start);
    lanes = ct_build_cast(b, CT_U32, lanes);
    lanes = ct_build_ternary(b, CT_SELECT, matches, lanes, ct_build_int(b, CT_U32, -1));
    ct_value *lane = ct_build_cast(b, CT_I32, ct_build_reduce(b, CT_MIN, lanes, &r->over));
    lane = ct_build_cast(b, CT_I64, lane);
    ct_value *is_empty = ct_build_binary(b, CT_LT, lane, ct_build_int(b, CT_I64, 0));
    return ct_build_ternary(b, CT_SELECT, is_empty, lane,
                            ct_build_binary(b, CT_ADD, lane, span->start));
}

static ct_value *build_cumulative(const reduction *r, ct_value *x)
{
    ct_op *scan = ct_build_scan(&r->l->b, x, r->spans[0]->axis);
    ct_value **pair = scan->regions[0]->arguments;
    ct_builder inside = {r->l->kernel, scan->regions[0], NULL, r->loc};
    ct_value *combined = ct_build_binary(&inside, r->builtin->fn, pair[0], pair[1]);
    ct_build_yield(&inside, 1, &combined);
    return scan->results[0];
}

/* The type that a combiner works in: its declared result's, else that of the operands. */
static bool combining_type(const reduction *r, const ct_definition *function, int count,
                           const ct_operand *xs, ct_dtype *type)
{
    if (function && function->result.kind == CT_TYPE_FIXED)
        return ct_value_type(r->l, &function->result, type);
    return ct_common_type(r->l, r->loc, count, xs, type);
}

/* One field must have each axis, unless all are constants. The others then take it. */
static ct_operand struct_over(const reduction *r, ct_operand x)
{
    ct_lowering *l = r->l;
    const ct_struct *type = x.fields->type;
    ct_axes axes = ct_axes_of(l, x);
    bool is_constant = true;
    for (int i = 0; i < type->leaves.count; i++)
        is_constant &= ct_given_by(x.fields->leaves[i], CT_OP_CONST) != NULL;
    if (!is_constant && !ct_axes_within(&r->over, &axes))
        return ct_error(l, x.loc, "'%s' works over axis '%s', but no field of '%s' has it",
                        r->builtin->name, ct_axes_without(&r->over, &axes).at[0]->name,
                        ct_excerpt(l->c, x.loc));
    ct_value **leaves = ct_new_leaves(l, type);
    for (int i = 0; i < type->leaves.count; i++)
        leaves[i] = ct_build_broadcast(ct_at(l, r->loc), x.fields->leaves[i], &r->over);
    return ct_check_tile_size(l, x.loc, &axes) ? ct_struct_operand(l, type, leaves, x.loc)
                                               : ct_value_operand(NULL, x.loc);
}

/* Gives the operand, and any identity, the type that the combiner works in. */
static bool prepare_combined(const reduction *r, ct_operand combiner, ct_operand *x,
                             ct_operand *identity)
{
    ct_lowering *l = r->l;
    if (combiner.kind != CT_IS_FUNCTION)
        return false;
    const ct_definition *function = combiner.function->function;
    const ct_struct *structure = function && function->result.structure ? function->result.structure
                                 : x->kind == CT_IS_STRUCT              ? x->fields->type
                                                                        : NULL;
    if (structure) {
        if (!ct_check_struct(l, *x, structure) ||
            (identity && !ct_check_struct(l, *identity, structure)))
            return false;
        *x = struct_over(r, *x);
        return x->kind != CT_IS_INVALID;
    }
    ct_dtype type = CT_BOOL;
    if (!ct_check_value(l, *x) ||
        !combining_type(r, function, identity ? 2 : 1,
                        (ct_operand[]){*x, identity ? *identity : *x}, &type))
        return false;
    if (identity &&
        (*identity = ct_value_operand(ct_convert(l, *identity, type), identity->loc)).kind ==
            CT_IS_INVALID)
        return false;
    *x = ct_value_operand(operand_over(r, *x, type), x->loc);
    return x->kind != CT_IS_INVALID;
}

/* `reduce` folds each axis in turn; the first one written is outermost. */
static ct_operand lower_combined(const reduction *r, const ct_operand *arguments)
{
    ct_lowering *l = r->l;
    bool scans = r->builtin->kind == CT_BUILTIN_SCAN;
    ct_operand x = arguments[0], combiner = arguments[1], identity = arguments[2];
    if (!prepare_combined(r, combiner, &x, scans ? NULL : &identity))
        return ct_value_operand(NULL, r->loc);
    if (scans)
        return ct_lower_scan(l, r->loc, x, r->spans[0]->axis, combiner);
    ct_axes axes = ct_axes_of(l, identity);
    if (axes.count > 0)
        return ct_error(l, identity.loc, "an identity must be a scalar, but this has axes %s",
                        ct_describe_axes(l, &axes));
    for (int i = r->over.count - 1; i >= 0 && x.kind != CT_IS_INVALID; i--)
        x = ct_lower_fold(l, r->loc, x, r->spans[i], combiner, identity);
    return x;
}

static ct_value *lower_plain(const reduction *r, ct_operand operand)
{
    const ct_builtin *builtin = r->builtin;
    bool is_logical =
        builtin->kind == CT_BUILTIN_COUNT || builtin->fn == CT_AND || builtin->fn == CT_OR;
    ct_dtype own = ct_own_type(operand);
    if (takes_ranks(builtin))
        return ct_lower_top(r->l, builtin, r->loc, operand_over(r, operand, own), r->spans[0]->axis,
                            r->spans[1]->axis);
    ct_value *x = operand_over(r, operand, is_logical ? CT_BOOL : ct_promoted(own));
    if (!x)
        return NULL;
    ct_builder *b = &r->l->b;
    switch (builtin->kind) {
    case CT_BUILTIN_COUNT:
        return ct_build_cast(b, CT_I64,
                             ct_build_reduce(b, CT_ADD, ct_build_cast(b, CT_I32, x), &r->over));
    case CT_BUILTIN_POSITION:
        return build_position(r, x);
    case CT_BUILTIN_CUMULATIVE:
        return build_cumulative(r, x);
    case CT_BUILTIN_ARGSORT:
        return ct_build_argsort(b, x, r->spans[0]->axis);
    case CT_BUILTIN_SORT: {
        ct_value *order = ct_build_argsort(b, x, r->spans[0]->axis);
        return ct_build_reindex(b, operand_over(r, operand, own), &r->over, &order);
    }
    default:
        if (builtin->fn == CT_ADD)
            ct_warn_of_summed_product(r->l, r->loc, x, &r->over);
        return ct_build_reduce(b, builtin->fn, x, &r->over);
    }
}

static ct_operand lower_any(const reduction *r, const ct_operand *arguments)
{
    if (ct_builtin_takes_combiner(r->builtin))
        return lower_combined(r, arguments);
    if (!ct_check_value(r->l, arguments[0]))
        return ct_value_operand(NULL, r->loc);
    bool is_dot = r->builtin->kind == CT_BUILTIN_DOT;
    return ct_value_operand(
        is_dot ? lower_dot(r, arguments[0], arguments[1]) : lower_plain(r, arguments[0]), r->loc);
}

ct_operand ct_lower_over_axes(ct_lowering *l, const ct_builtin *builtin, const ct_expr *call,
                              const ct_operand *arguments)
{
    reduction r = {.l = l, .builtin = builtin, .loc = call->loc};
    if (!lower_axes(&r, call))
        return ct_value_operand(NULL, call->loc);
    ct_operand result = lower_any(&r, arguments);
    ct_at(l, call->loc);
    if (result.kind == CT_IS_STRUCT) {
        int count = result.fields->type->leaves.count;
        for (int i = 0; i < count; i++)
            ct_check_for_nan(l, result.fields->leaves[i], count, arguments[0].fields->leaves,
                             &r.over);
        return result;
    }
    ct_value *operands[2] = {0};
    int count = 0;
    for (int i = 0; i < (builtin->kind == CT_BUILTIN_DOT ? 2 : 1); i++)
        if (arguments[i].kind == CT_IS_VALUE)
            operands[count++] = arguments[i].value;
    ct_check_for_nan(l, result.kind == CT_IS_VALUE ? result.value : NULL, count, operands, &r.over);
    return result;
}
