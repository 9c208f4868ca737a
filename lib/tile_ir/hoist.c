/* Loop-invariant code motion. No op but a CALL can trap, so one may leave a loop that never runs.
 * Nothing leaves an IF, where it might be costly and rare. */
#include "tile_ir/passes.h"

static bool can_move(const ct_kernel *kernel, const ct_op *op)
{
    if (op->code == CT_OP_LOAD)
        return ct_array(kernel, op->param)->mode == CT_IN;
    if (op->code == CT_OP_CALL)
        return false;
    return op->code == CT_OP_AXIS || ct_op_flags(op->code) & CT_PURE;
}

/* `op` is directly in `body`, so what it uses is either there too or outside the loop. */
static bool is_invariant(const ct_op *op, const ct_region *body)
{
    for (int i = 0; i < op->operand_count; i++) {
        const ct_op *source = op->operands[i]->op;
        if (source == body->owner || source->parent == body)
            return false;
    }
    const ct_axes *axes = &op->results[0]->axes;
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i]->op != op && axes->at[i]->op->parent == body)
            return false;
    return true;
}

static void hoist_within(ct_kernel *kernel, ct_region *region)
{
    for (ct_op *op = region->first; op; op = op->next)
        for (int r = 0; r < CT_COUNT_OF(op->regions) && op->regions[r]; r++)
            hoist_within(kernel, op->regions[r]);
    if (!region->owner || !ct_is_loop(region->owner))
        return;

    ct_builder b = ct_builder_before(kernel, region->owner);
    for (ct_op *op = region->first, *next; op; op = next) {
        next = op->next;
        if (can_move(kernel, op) && is_invariant(op, region))
            ct_move_op(&b, op);
    }
}

void ct_hoist_invariants(ct_kernel *kernel)
{
    hoist_within(kernel, kernel->body);
}
