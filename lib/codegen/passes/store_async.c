/* Turns the stores that have staging boxes into STORE_ASYNCs. With two consumer groups, the
 * accumulators leave no room for a second tile, so the epilogue moves inside, and is made one box
 * at a time.
 *
 *     y = gelu(t + bias); store y     ->     store_async { yield gelu(t + bias) } */
#include "codegen/passes/passes.h"

static bool can_load_late(const ct_gpu_kernel *g, const ct_op *load, const ct_op *store)
{
    if (g->kernel->params.at[load->param].mode == CT_IN)
        return true;
    for (int d = 0; load->param == store->param && d < load->operand_count; d++)
        if (load->operands[d] != store->operands[d])
            return false;
    return load->param == store->param;
}

static bool only_feeds(const ct_gpu_kernel *g, const ct_value *value, const ct_op *store)
{
    const ct_value_facts *known = ct_facts_of(g->facts, value);
    for (int i = 0; i < known->users.count; i++)
        if (known->users.at[i] != store && known->users.at[i]->parent != store->regions[0])
            return false;
    return value->layout && ct_axes_has(&value->axes, store->gpu->staging->at[0].shape.inner);
}

static void take_epilogue(ct_gpu_kernel *g, ct_op *store)
{
    for (ct_op *op = store->prev, *earlier; op && !op->regions[0] && !ct_is_mma(op); op = earlier) {
        earlier = op->prev;
        bool is_elementwise = op->code == CT_OP_MAP || op->code == CT_OP_BROADCAST ||
                              op->code == CT_OP_CALL || op->code == CT_OP_LOOKUP ||
                              (op->code == CT_OP_LOAD && can_load_late(g, op, store));
        if (is_elementwise && only_feeds(g, op->results[0], store)) {
            ct_builder b = ct_builder_before(g->kernel, store->regions[0]->first);
            ct_move_op(&b, op);
        }
    }
}

bool ct_stage_stores(ct_gpu_kernel *g)
{
    bool changed = false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (op->code != CT_OP_STORE || !op->gpu->staging)
            continue;
        if (!op->gpu->buffer->stages) {
            *op->gpu = (ct_gpu_op){.layout = op->gpu->layout,
                                   .inside_dims = op->gpu->inside_dims,
                                   .obstacle = CT_NO_ROOM_FOR_STAGES};
            continue;
        }
        op->gpu->origin = ct_copy_as_origin(g, op);
        op->code = CT_OP_STORE_ASYNC;
        op->operand_count = g->kernel->params.at[op->param].rank;
        ct_add_operand(g->kernel, ct_builder_for_region(g, op).before,
                       op->operands[op->operand_count]);
        if (g->config.consumer_groups > 1)
            take_epilogue(g, op);
        changed = true;
    }
    return changed;
}
