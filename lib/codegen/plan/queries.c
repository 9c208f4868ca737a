/* Questions about ops and panels that several steps ask. */
#include "codegen/plan/plan.h"

enum { SEARCH_DEPTH = 12 };

ct_axes ct_working_axes(const ct_op *op)
{
    switch (op->code) {
    case CT_OP_REDUCE:
        return op->operands[0]->axes;
    case CT_OP_STORE:
    case CT_OP_ATOMIC:
    case CT_OP_PRINT:
    case CT_OP_ASSERT:
        return ct_operand_axes(op);
    case CT_OP_IF:
    case CT_OP_FOR:
    case CT_OP_LOOP:
    case CT_OP_YIELD:
    case CT_OP_WATCH:
        return (ct_axes){0};
    default:
        return op->results[0]->axes;
    }
}

ct_op *ct_ancestor_in(const ct_region *region, ct_op *op)
{
    while (op && op->parent != region)
        op = op->parent->owner;
    return op;
}

bool ct_is_counted_loop(const ct_op *op)
{
    ct_bits again;
    return op && op->code == CT_OP_FOR &&
           ct_is_constant(op->regions[0]->last->operands[0], &again) && again;
}

int ct_slab_bytes(const ct_panel *panel)
{
    return panel->outer_size * panel->swizzle;
}

int ct_plane_bytes(const ct_panel *panel)
{
    return panel->outer_size * ct_bytes_of(panel->type, panel->inner_size);
}

ct_axes ct_plane_axes(const ct_panel *panel)
{
    ct_axes within = {0};
    ct_axes_add(&within, panel->inner);
    ct_axes_add(&within, panel->outer);
    return ct_axes_without(&panel->axes, &within);
}

int64_t ct_panel_bytes(const ct_panel *panel)
{
    ct_axes planes = ct_plane_axes(panel);
    int64_t bytes = ct_tile_size(&planes) * ct_plane_bytes(panel);
    return (bytes + CT_PANEL_ALIGNMENT - 1) / CT_PANEL_ALIGNMENT * CT_PANEL_ALIGNMENT;
}

ct_op *ct_only_user(const ct_plan *plan, const ct_value *value)
{
    const ct_value_facts *known = ct_facts_of(plan->facts, value);
    return known->users.count == 1 ? known->users.at[0] : NULL;
}

static const ct_op *dot_behind(const ct_value *value, int depth)
{
    const ct_op *op = value->op, *found = NULL;
    if (value->is_argument || depth == 0)
        return NULL;
    if (op->code == CT_OP_DOT)
        return op;
    if (op->code == CT_OP_IF)
        return dot_behind(op->regions[0]->last->operands[value->index], depth - 1);
    bool is_elementwise = op->code == CT_OP_MAP || op->code == CT_OP_CALL;
    for (int i = 0; is_elementwise && !found && i < op->operand_count; i++)
        if (op->operands[i]->axes.count == value->axes.count)
            found = dot_behind(op->operands[i], depth - 1);
    return found;
}

const ct_op *ct_follows_dot(const ct_value *value)
{
    return dot_behind(value, SEARCH_DEPTH);
}

bool ct_stays_laid_out_as(const ct_plan *plan, const ct_value *value, const ct_layout *layout)
{
    const ct_value_plan *known = &plan->values[value->id];
    for (int i = 0; i < known->demands.count; i++)
        if (!ct_layouts_agree(known->demands.at[i], layout, &value->axes))
            return false;
    return ct_layouts_agree(known->layout, layout, &value->axes);
}

bool ct_is_settled(const ct_plan *plan, const ct_op *load)
{
    return !plan->key->overlapped || plan->key->settled >> load->param & 1;
}

bool ct_starts_early(const ct_plan *plan)
{
    if (!plan->key->overlapped)
        return false;
    for (const ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op))
        if (op->code == CT_OP_LOAD && plan->ops[op->id].feeds_producer &&
            !plan->ops[op->id].stream && !ct_is_settled(plan, op))
            return false;
    for (int i = 0; i < plan->rings.count; i++)
        if (plan->rings.at[i]->kind == CT_RING_TMA && plan->rings.at[i]->is_settled)
            return true;
    return false;
}
