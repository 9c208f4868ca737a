/* Finds the stores of accumulators that can go through shared memory and TMA. */
#include "codegen/plan/plan.h"

/* The tensor-core dot whose accumulators have this layout, or NULL. */
static const ct_dot_plan *dot_laid_out_as(const ct_plan *plan, const ct_layout *layout,
                                          const ct_axes *axes)
{
    for (int i = 0; i < plan->dots.count; i++) {
        const ct_dot_plan *dot = plan->ops[plan->dots.at[i]->id].dot;
        if (dot->kind == CT_DOT_WGMMA && ct_axes_has(axes, dot->m) && ct_axes_has(axes, dot->n) &&
            ct_layouts_agree(&dot->result, layout, axes))
            return dot;
    }
    return NULL;
}

/* TMA writes are not ordered with the block's other accesses, so none may follow or race them. */
static bool is_last_access(const ct_plan *plan, const ct_op *store)
{
    for (const ct_op *outer = store->parent->owner; outer; outer = outer->parent->owner)
        if (outer->code != CT_OP_IF)
            return false;
    bool passed = false;
    for (ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op)) {
        unsigned flags = ct_op_flags(op->code);
        bool touches = flags & (CT_READS | CT_WRITES) && op->param == store->param;
        if (op != store && ((touches && (passed || flags & CT_WRITES)) || op->ordered))
            return false;
        passed |= op == store;
    }
    return true;
}

static ct_obstacle tma_obstacle(const ct_plan *plan, const ct_op *store, const ct_dot_plan *dot)
{
    const ct_param *param = &plan->kernel->params.at[store->param];
    ct_axes axes = ct_working_axes(store);
    int dims[CT_MAX_AXES], bytes = ct_dtype_bytes(param->type);
    ct_bits mask;
    if (plan->maps.count + CT_STORE_SHAPES > CT_MAX_TENSOR_MAPS)
        return CT_TOO_MANY_MAPS;
    if (axes.count != 2)
        return CT_NOT_ONE_MATRIX;
    if (param->mode == CT_ATOMIC)
        return CT_ATOMIC_TARGET;
    if (param->type == CT_BOOL || bytes > 4)
        return CT_UNSTAGED_TYPE;
    if (!ct_is_constant(store->operands[param->rank + 1], &mask) || !mask)
        return CT_MASKED;
    ct_obstacle obstacle = ct_box_obstacle(plan->facts, store, dims);
    if (obstacle)
        return obstacle;
    if (!plan->key->tensors[store->param].whole_vectors)
        return CT_RAGGED_ROWS;
    if (ct_contiguity_of(plan->facts, store).axis != dot->n)
        return CT_STORED_ACROSS;
    if (dot->m->width != dot->m_size || dot->n->width != dot->n_size ||
        dot->n_share * bytes % CT_VECTOR_BYTES || ct_copy_digits(&dot->result, &axes))
        return CT_PARTIAL_INSTRUCTIONS;
    for (int d = 0; d < param->rank; d++)
        if (ct_facts_of(plan->facts, store->operands[d])->range.lo < 0)
            return CT_MAY_BE_NEGATIVE;
    if (!ct_range_ends_with_tensor(plan->facts, store, dims[0]) ||
        !ct_range_ends_with_tensor(plan->facts, store, dims[1]))
        return CT_RANGE_ENDS_EARLY;
    return is_last_access(plan, store) ? CT_NO_OBSTACLE : CT_NOT_LAST_ACCESS;
}

static bool can_load_late(const ct_plan *plan, const ct_op *load, const ct_op *store)
{
    if (plan->kernel->params.at[load->param].mode == CT_IN)
        return !plan->ops[load->id].stream;
    for (int d = 0; load->param == store->param && d < load->operand_count; d++)
        if (load->operands[d] != store->operands[d])
            return false;
    return load->param == store->param;
}

static bool only_feeds(const ct_plan *plan, const ct_op *op, const ct_op *store)
{
    const ct_value *value = op->results[0];
    const ct_value_facts *known = ct_facts_of(plan->facts, value);
    for (int i = 0; i < known->users.count; i++)
        if (known->users.at[i] != store && plan->ops[known->users.at[i]->id].sliced_by != store)
            return false;
    return !known->cheap &&
           ct_axes_has(&value->axes, plan->ops[store->id].staged_store->shapes[0].panel.inner) &&
           ct_stays_laid_out_as(plan, value, plan->ops[store->id].layout);
}

/* A crew's sums leave no room for a second tile, so it makes what it stores a slice at a time. */
static void slice_epilogue(ct_plan *plan, const ct_op *store)
{
    for (const ct_op *op = store->prev; op && !op->regions[0] && op->code != CT_OP_DOT;
         op = op->prev) {
        bool is_elementwise = op->code == CT_OP_MAP || op->code == CT_OP_BROADCAST ||
                              op->code == CT_OP_CALL ||
                              (op->code == CT_OP_LOAD && can_load_late(plan, op, store));
        if (is_elementwise && !plan->ops[op->id].score && only_feeds(plan, op, store))
            plan->ops[op->id].sliced_by = store;
    }
}

static void shape_boxes(ct_plan *plan, const ct_op *store, const ct_dot_plan *dot)
{
    ct_staged_store *staged = plan->ops[store->id].staged_store = CT_NEW(plan->c, ct_staged_store);
    ct_dtype type = plan->kernel->params.at[store->param].type;
    for (int left = ct_bytes_of(type, dot->n_share), bytes = 128; left; left %= bytes, bytes /= 2) {
        if (left < bytes)
            continue;
        ct_panel panel = {type,   ct_working_axes(store),   dot->n,
                          dot->m, ct_lanes_in(type, bytes), CT_STORE_ROWS,
                          bytes};
        staged->shapes[staged->shape_count++] = (struct ct_box_shape){
            panel, ct_add_tensor_map(plan, store, &panel, CT_STORE_ROWS), left / bytes};
        plan->store_box_bytes = ct_max(plan->store_box_bytes, (int)ct_panel_bytes(&panel));
    }
}

void ct_plan_staged_stores(ct_plan *plan)
{
    for (ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op)) {
        if (op->code != CT_OP_STORE)
            continue;
        ct_axes axes = ct_working_axes(op);
        const ct_dot_plan *dot = dot_laid_out_as(plan, plan->ops[op->id].layout, &axes);
        if (!dot)
            continue;
        plan->ops[op->id].obstacle = tma_obstacle(plan, op, dot);
        if (plan->ops[op->id].obstacle)
            continue;
        shape_boxes(plan, op, dot);
        if (plan->crews > 1)
            slice_epilogue(plan, op);
    }
}
