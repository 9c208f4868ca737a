/* Finds `total += sum<k>(…)` in loops. Each thread can then keep its own partial sum, and threads
 * add theirs together once, after the loop. */
#include "codegen/plan/plan.h"

static ct_op *only_user(const ct_plan *plan, const ct_value *value)
{
    const ct_value_facts *known = ct_facts_of(plan->facts, value);
    return known->users.count == 1 ? known->users.at[0] : NULL;
}

static bool is_laid_out_as(const ct_plan *plan, const ct_value *value, const ct_layout *layout)
{
    return ct_layouts_agree(plan->values[value->id].layout, layout, &value->axes);
}

static void try_to_defer(ct_plan *plan, const ct_op *loop, int index)
{
    const ct_region *body = loop->regions[0];
    const ct_value *total = body->arguments[ct_first_carried(loop) + index];
    const ct_value *next = body->last->operands[1 + index];
    const ct_op *add = ct_mapped_by(next, CT_ADD);
    if (!add || only_user(plan, total) != add || only_user(plan, next) != body->last ||
        (plan->options->precise && ct_dtype_is_float(total->type)))
        return;
    const ct_value *term = add->operands[add->operands[0] == total];
    const ct_op *sum = ct_given_by(term, CT_OP_REDUCE);
    if (!sum || sum->fn != CT_ADD || sum->parent != body || only_user(plan, term) != add ||
        !ct_axes_equal(&term->axes, &total->axes))
        return;
    const ct_layout *layout = plan->ops[sum->id].layout;
    if (is_laid_out_as(plan, total, layout) && is_laid_out_as(plan, next, layout)) {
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
