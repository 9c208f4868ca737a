/* Finds branches that each warp can decide alone. */
#include "codegen/analysis/reductions.h"
#include "codegen/analysis/uses.h"

static bool implies(const ct_value *condition, const ct_value *mask)
{
    const ct_op *both = ct_mapped_by(condition, CT_AND);
    for (int i = 0; both && i < 2; i++)
        if (both->operands[i] == mask)
            return true;
    return condition == mask;
}

/* Whether `value` is `old` at the positions where `mask` is false. */
static bool keeps(const ct_value *value, const ct_value *old, const ct_value *mask)
{
    while (value != old) {
        const ct_op *op = value->op, *select = ct_mapped_by(value, CT_SELECT);
        if (select && implies(select->operands[0], mask)) {
            value = select->operands[2];
            continue;
        }
        if (value->is_argument || !ct_is_loop(op))
            return false;
        const ct_region *body = op->regions[0];
        int carried = ct_first_carried(op) + value->index;
        if (!keeps(body->last->operands[1 + value->index], body->arguments[carried], mask))
            return false;
        value = op->operands[carried];
    }
    return true;
}

bool ct_stays_in_warp(const ct_gpu_kernel *g, const ct_op *op)
{
    switch (op->code) {
    case CT_OP_LOAD:
        return g->kernel->params.at[op->param].mode == CT_IN && op->gpu->engine == CT_DIRECT;
    case CT_OP_REDUCE:
        return !(ct_digits_along(op->gpu->layout, &op->over) & ~CT_LANE_MASK);
    case CT_OP_CONST:
    case CT_OP_SCALAR:
    case CT_OP_EXTENT:
    case CT_OP_AXIS:
    case CT_OP_MAP:
    case CT_OP_LOOKUP:
    case CT_OP_BROADCAST:
    case CT_OP_SPLIT_SUM:
    case CT_OP_REDUCE_LANES:
    case CT_OP_YIELD:
        return true;
    default:
        return ct_is_control(op);
    }
}

ct_op *ct_branch_for_warps(const ct_gpu_kernel *g, const ct_op *reduce)
{
    const ct_value *mask = reduce->operands[0];
    ct_op *branch = ct_only_user(g->facts, reduce->results[0]);
    /* A mask that is not held is made anew for each use, in any layout. */
    if (reduce->fn != CT_OR || !mask->layout || !branch || branch->code != CT_OP_IF)
        return NULL;
    CT_EACH_OP_INSIDE (op, branch)
        if (!ct_stays_in_warp(g, op))
            return NULL;
    for (int i = 0; i < branch->result_count; i++)
        if (!keeps(branch->regions[0]->last->operands[i], branch->regions[1]->last->operands[i],
                   mask))
            return NULL;
    return branch;
}
