/* Finds `total += sum<k>(…)` in loops. Each thread can then keep its own partial sum, and threads
 * add theirs together once, after the loop. */
#include "codegen/plan/plan.h"

static bool is_laid_out_as(const ct_plan *plan, const ct_value *value, const ct_layout *layout)
{
    return ct_layouts_agree(plan->values[value->id].layout, layout, &value->axes);
}

/* Whether `factor` is exp(x - max(x, y)), and so never infinite. */
static bool is_decay(const ct_value *factor)
{
    const ct_op *power = ct_mapped_by(factor, CT_EXP);
    power = power ? power : ct_mapped_by(factor, CT_EXP2);
    const ct_op *difference = power ? ct_mapped_by(power->operands[0], CT_SUB) : NULL;
    const ct_op *larger = difference ? ct_mapped_by(difference->operands[1], CT_MAX) : NULL;
    return larger && (larger->operands[0] == difference->operands[0] ||
                      larger->operands[1] == difference->operands[0]);
}

/* `total`, or its product with a decay, which each thread can apply to its own share. */
static const ct_value *after_decay(const ct_plan *plan, const ct_value *total)
{
    const ct_op *user = ct_only_user(plan, total);
    bool decays = user && user->code == CT_OP_MAP && user->fn == CT_MUL &&
                  is_decay(user->operands[user->operands[0] == total]);
    return decays ? user->results[0] : total;
}

static void try_to_defer(ct_plan *plan, const ct_op *loop, int index)
{
    const ct_region *body = loop->regions[0];
    const ct_value *total = body->arguments[ct_first_carried(loop) + index];
    const ct_value *next = body->last->operands[1 + index];
    const ct_op *add = ct_mapped_by(next, CT_ADD);
    const ct_value *kept = after_decay(plan, total);
    if (!add || ct_only_user(plan, kept) != add || ct_only_user(plan, next) != body->last ||
        (plan->options->precise && ct_dtype_is_float(total->type)))
        return;
    const ct_value *term = add->operands[add->operands[0] == kept];
    const ct_op *sum = ct_given_by(term, CT_OP_REDUCE);
    if (!sum || sum->fn != CT_ADD || sum->parent != body || ct_only_user(plan, term) != add ||
        !ct_axes_equal(&term->axes, &total->axes))
        return;
    const ct_layout *layout = plan->ops[sum->id].layout;
    if (is_laid_out_as(plan, total, layout) && is_laid_out_as(plan, kept, layout) &&
        is_laid_out_as(plan, next, layout)) {
        plan->ops[sum->id].deferred_sum = true;
        plan->values[loop->results[index]->id].deferred_sum = sum;
    }
}

void ct_defer_sums(ct_plan *plan)
{
    for (ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op))
        for (int i = 0; op->code == CT_OP_FOR && i < op->result_count; i++)
            try_to_defer(plan, op, i);
}
