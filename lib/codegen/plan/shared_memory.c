/* Decides what lives in shared memory, and where: rings, staged stores, barriers, then scratch. */
#include "codegen/plan/plan.h"

enum { MAX_TMA_SLOTS = 8, MAX_PIPELINED_SLOTS = 4, MAX_MEETINGS = 8, MAX_STORE_BOXES = 4 };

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

static bool tma_can_store(const ct_plan *plan, const ct_op *store, const ct_dot_plan *dot)
{
    const ct_param *param = &plan->kernel->params.at[store->param];
    ct_axes axes = ct_working_axes(store);
    int dims[CT_MAX_AXES], bytes = ct_dtype_bytes(param->type);
    ct_bits mask;
    if (axes.count != 2 || param->mode == CT_ATOMIC || param->type == CT_BOOL || bytes > 4 ||
        !plan->key->tensors[store->param].whole_vectors ||
        !ct_is_constant(store->operands[param->rank + 1], &mask) || !mask ||
        !ct_is_box(plan->facts, store, dims) ||
        ct_contiguity_of(plan->facts, store).axis != dot->n || dot->m->width != dot->m_size ||
        dot->n->width != dot->n_size || dot->n_share * bytes % 32 ||
        ct_copy_digits(&dot->result, &axes))
        return false;
    for (int d = 0; d < param->rank; d++)
        if (ct_facts_of(plan->facts, store->operands[d])->range.lo < 0)
            return false;
    return ct_range_ends_with_tensor(plan->facts, store, dims[0]) &&
           ct_range_ends_with_tensor(plan->facts, store, dims[1]) && is_last_access(plan, store);
}

void ct_plan_staged_stores(ct_plan *plan)
{
    for (ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op)) {
        if (op->code != CT_OP_STORE)
            continue;
        ct_axes axes = ct_working_axes(op);
        const ct_dot_plan *dot = dot_laid_out_as(plan, plan->ops[op->id].layout, &axes);
        if (!dot || !tma_can_store(plan, op, dot))
            continue;
        ct_staged_store *staged = plan->ops[op->id].staged_store = CT_NEW(plan->c, ct_staged_store);
        ct_dtype type = plan->kernel->params.at[op->param].type;
        int swizzle = ct_power_dividing((int64_t)dot->n_share * ct_dtype_bytes(type), 128);
        staged->panel = (ct_panel){
            type, axes, dot->n, dot->m, swizzle / ct_dtype_bytes(type), CT_STORE_ROWS, swizzle};
        staged->map = ct_add_tensor_map(plan, op, &staged->panel, CT_STORE_ROWS);
        plan->store_box_bytes = ct_max(plan->store_box_bytes, (int)ct_panel_bytes(&staged->panel));
    }
}

static int most_slots(const ct_plan *plan, const ct_ring *ring)
{
    if (ring->kind == CT_RING_SINGLE)
        return 1;
    if (!ring->loop) /* the second slot is for the next work item */
        return ring->last_use->regions[0] || plan->rings.count == 1 ? 2 : 1;
    int hint = ring->loop->stages ? ring->loop->stages : plan->kernel->stages;
    return hint                        ? hint
           : ring->kind == CT_RING_TMA ? KNOB(SLOTS, MAX_TMA_SLOTS)
                                       : MAX_PIPELINED_SLOTS;
}

/* Lays everything out with at most `slots` in a ring, and gives the bytes that this takes. */
static int64_t lay_out(ct_plan *plan, int slots, int store_boxes)
{
    int64_t end = 0;
    for (int i = 0; i < plan->rings.count; i++) {
        ct_ring *ring = plan->rings.at[i];
        ring->slots = ct_min(slots, most_slots(plan, ring));
        ring->offset = (int)end;
        end += (int64_t)ring->slots * ring->slot_bytes;
    }
    plan->store_boxes = plan->store_box_bytes ? store_boxes : 0;
    plan->store_offset = (int)end;
    end += (int64_t)plan->store_boxes * plan->store_box_bytes * plan->warps;
    for (int i = 0; i < plan->rings.count; i++) {
        ct_ring *ring = plan->rings.at[i];
        ring->barriers = (int)end;
        end += ring->kind == CT_RING_TMA ? 2 * ring->slots * CT_BARRIER_BYTES : 0;
    }
    plan->meeting_offset = (int)end;
    end += (int64_t)plan->meetings * CT_BARRIER_BYTES;
    plan->scratch_offset = (int)end;
    return end;
}

void ct_allocate_shared(ct_plan *plan, int scratch_bytes)
{
    int room = plan->options->target.shared_limit - scratch_bytes, slots = 1;
    plan->meetings = 0;
    for (ct_op *op = plan->kernel->body->first; op && plan->cluster > 1; op = ct_next_op(op))
        plan->meetings += op->code == CT_OP_REDUCE && plan->meetings < MAX_MEETINGS;
    if (KNOB(HALF, 0))
        room = 112 * 1024;
    for (int i = 0; i < plan->rings.count; i++)
        slots = ct_max(slots, most_slots(plan, plan->rings.at[i]));
    while (slots > 1 && lay_out(plan, slots, slots > 2 ? 2 : 1) > room)
        slots--;
    int boxes = MAX_STORE_BOXES;
    while (lay_out(plan, slots, boxes) > room && boxes > 0)
        boxes /= 2;
}
