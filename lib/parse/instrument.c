/* Ops for a debugger and for the CPU's checking mode. They are made while lowering, when variables
 * and conditions are still as the source has them: later, a guarded load looks like any other. */
#include "parse/lower.h"

static bool wants(const ct_lowering *l, ct_instrumentation kind)
{
    return l->instrumentation == kind && l->in_body && !l->in_combiner;
}

void ct_watch(ct_lowering *l, ct_variable *variable, ct_loc loc)
{
    if (!wants(l, CT_WATCHED) || variable->held.kind != CT_IS_VALUE ||
        variable->held.value->axes.count > 0)
        return;
    if (!variable->watch_number)
        variable->watch_number = ++l->watched_count;
    ct_build_watch(ct_at(l, loc), variable->watch_number - 1, variable->decl->name->text,
                   variable->held.value);
}

void ct_unwatch_since(ct_lowering *l, int count)
{
    if (l->watched_count > count)
        ct_build_watch(&l->b, count, NULL, NULL);
    l->watched_count = count;
}

/* Whether `x` holds anywhere along its axes outside `kept`. */
static ct_value *any_outside(ct_builder *b, ct_value *x, const ct_axes *kept)
{
    ct_axes others = ct_axes_without(&x->axes, kept);
    return ct_build_reduce(b, CT_OR, x, &others);
}

/* The positions of `axes` that the enclosing tile conditions choose. */
static ct_value *chosen_positions(ct_lowering *l, const ct_axes *axes)
{
    ct_value *chosen = ct_build_const(&l->b, CT_BOOL, 1);
    for (const ct_mask *mask = l->mask; mask; mask = mask->outer) {
        ct_value *one =
            mask->is_negated ? ct_build_unary(&l->b, CT_NOT, mask->condition) : mask->condition;
        chosen = ct_build_binary(&l->b, CT_AND, chosen, any_outside(&l->b, one, axes));
    }
    return chosen;
}

void ct_check_access(ct_lowering *l)
{
    if (!wants(l, CT_CHECKED))
        return;
    const ct_op *access = l->b.region->last;
    int rank = ct_array(l->kernel, access->param)->rank;
    ct_axes axes = ct_operand_axes(access);
    ct_value *mask =
        access->code == CT_OP_LOAD ? chosen_positions(l, &axes) : access->operands[rank + 1];
    ct_op *check = ct_build_check(&l->b, access->code, mask, rank, access->operands);
    check->param = access->param;
    check->ordered = access->ordered;
}

static ct_value *build_is_nan(ct_builder *b, ct_value *x)
{
    return ct_build_unary(b, CT_ISNAN, ct_build_cast(b, ct_promoted(x->type), x));
}

void ct_check_for_nan(ct_lowering *l, ct_value *result, int count, ct_value *const *operands,
                      const ct_axes *over)
{
    if (!wants(l, CT_CHECKED) || !result || !ct_dtype_is_float(result->type))
        return;
    ct_builder *b = &l->b;
    ct_axes kept = over ? ct_axes_without(&result->axes, over) : result->axes;
    ct_value *is_made =
        ct_build_binary(b, CT_AND, build_is_nan(b, result), chosen_positions(l, &result->axes));
    for (int i = 0; i < count; i++) {
        if (!ct_dtype_is_float(operands[i]->type))
            continue;
        ct_value *is_given = any_outside(b, build_is_nan(b, operands[i]), &kept);
        is_made = ct_build_binary(b, CT_AND, is_made, ct_build_unary(b, CT_NOT, is_given));
    }
    ct_build_check(b, over ? CT_OP_REDUCE : CT_OP_MAP, is_made, over ? 0 : count, operands);
}
