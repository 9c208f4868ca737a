/* Starts an epilogue's loads early, so that they arrive while the tensor cores work. A large tile
 * follows the loop's own through its ring. A small one is loaded before the loop. */
#include "codegen/plan/plan.h"
#include "tile_ir/builder.h"

enum { LEAST_BORROWING_BYTES = 16 * 1024 };

/* Of a thread's registers, those that the loop's own work leaves free. */
static int spare_registers(const ct_plan *plan, const ct_op *loop)
{
    enum { WITH_WGMMA = 192, WITH_MMA = 96 };
    int spare = 0;
    for (const ct_op *op = loop->regions[0]->first; ct_is_inside(op, loop); op = ct_next_op(op)) {
        const ct_dot_plan *dot = plan->ops[op->id].dot;
        if (ct_op_flags(op->code) & CT_WRITES || (dot && !(dot->a.stream && dot->b.stream)))
            return 0;
        if (dot)
            spare = dot->kind == CT_DOT_WGMMA && !dot->promoted ? WITH_WGMMA : WITH_MMA;
    }
    if (plan->crews > 1 || plan->warps > 2 * CT_WARPGROUP)
        return 0;
    for (int i = 0; i < loop->result_count; i++)
        spare -= (int)ct_register_count(plan->values[loop->results[i]->id].layout,
                                        &loop->results[i]->axes);
    return spare;
}

static bool is_placed_before(const ct_plan *plan, const ct_op *load, const ct_op *loop)
{
    int start = ct_facts_of(plan->facts, loop->regions[0]->arguments[0])->order;
    for (int d = 0; d < load->operand_count; d++)
        if (load->operands[d]->op == loop ||
            ct_facts_of(plan->facts, load->operands[d])->order > start)
            return false;
    return true;
}

static void try_to_raise(ct_plan *plan, ct_op *load, ct_op *loop, int *spare)
{
    const ct_layout *layout = plan->ops[load->id].layout;
    int vector = ct_vector_in(ct_contiguity_of(plan->facts, load), layout);
    int words = (int)ct_register_count(layout, &load->results[0]->axes) / vector *
                ct_ceil_div(vector * ct_dtype_bytes(load->results[0]->type), 4);
    if (words <= *spare && is_placed_before(plan, load, loop) &&
        ct_stays_laid_out_as(plan, load->results[0], layout)) {
        ct_builder b = ct_builder_before(plan->kernel, loop);
        ct_move_op(&b, load);
        *spare -= words;
    }
}

static ct_ring *ring_to_borrow(const ct_plan *plan, const ct_op *loop, const ct_op *load)
{
    if (plan->crews > 1 || ct_starts_early(plan))
        return NULL;
    for (const ct_op *op = plan->kernel->body->first; op != load; op = ct_next_op(op))
        if (ct_op_flags(op->code) & CT_WRITES)
            return NULL;
    for (int i = 0; i < plan->rings.count; i++)
        if (plan->rings.at[i]->loop == loop && plan->rings.at[i]->kind == CT_RING_TMA)
            return plan->rings.at[i];
    return NULL;
}

/* Whether, in every thread, each register lies in the same piece of that many lanes. */
static bool splits_into(const ct_layout *layout, const ct_axis *axis, int lanes)
{
    for (int slot = 0; slot < ct_slot_count(layout, axis); slot++)
        if (ct_slot_offset(layout, axis, slot) % lanes + ct_thread_spread(layout, axis) >= lanes)
            return false;
    return true;
}

static bool try_to_borrow(ct_plan *plan, ct_op *load, const ct_op *loop)
{
    int dims[CT_MAX_AXES];
    ct_op_plan *chosen = &plan->ops[load->id];
    if (load->results[0]->axes.count != 2 || ct_box_obstacle(plan->facts, load, dims))
        return false;
    ct_stream piece = {.load = load,
                       .panel = ct_panel_for_threads(plan, load),
                       .ring = ring_to_borrow(plan, loop, load),
                       .team = -1};
    const ct_panel *panel = &piece.panel;
    int slabs = piece.ring ? piece.ring->slot_bytes / ct_slab_bytes(panel) : 0;
    if (slabs == 0 || ct_plane_bytes(panel) < LEAST_BORROWING_BYTES ||
        panel->outer_size > CT_MAX_BOX || ct_dtype_bits(panel->type) < 8 ||
        plan->maps.count == CT_MAX_TENSOR_MAPS ||
        !splits_into(chosen->layout, panel->inner,
                     slabs * ct_lanes_in(panel->type, panel->swizzle)) ||
        !ct_produce_addresses(plan, load))
        return false;
    piece.box_rows = panel->outer_size;
    piece.map = ct_add_tensor_map(plan, load, panel, piece.box_rows);
    for (; piece.first_slab < ct_boxes_across(&piece); piece.first_slab += slabs) {
        piece.end_slab = ct_min(piece.first_slab + slabs, ct_boxes_across(&piece));
        piece.offset = -piece.first_slab * ct_slab_bytes(panel);
        CT_PUSH(plan->c, chosen->pieces, piece);
    }
    if (is_placed_before(plan, load, loop))
        plan->ops[loop->id].prefetched = chosen->pieces.at;
    return true;
}

static void hasten_after(ct_plan *plan, ct_op *loop)
{
    int spare = spare_registers(plan, loop);
    for (ct_op *op = loop->next, *next; op; op = next) {
        next = op->next;
        if (op->regions[0] || ct_op_flags(op->code) & CT_WRITES)
            return;
        if (op->code == CT_OP_LOAD && plan->kernel->params.at[op->param].mode != CT_ATOMIC &&
            !plan->ops[op->id].stream && !plan->ops[op->id].feeds_producer &&
            ct_is_emitted(plan, op) && !try_to_borrow(plan, op, loop))
            try_to_raise(plan, op, loop, &spare);
    }
}

void ct_hasten_epilogue_loads(ct_plan *plan)
{
    CT_EACH_OP (op, plan->kernel->body)
        if (op->code == CT_OP_FOR)
            hasten_after(plan, op);
}
