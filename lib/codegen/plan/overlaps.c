/* Lets the tensor cores work across the end of a loop's iteration. A dot that only accumulates
 * stays in flight. One that multiplies a function of an earlier dot is postponed behind that dot's
 * next instance, and then runs while the function is computed. */
#include "codegen/plan/plan.h"

enum { SEARCH_DEPTH = 8, MOST_STAGGERED_TRIPS = 3 };

static bool stays_in_place(const ct_dot_operand *operand, const ct_op *loop)
{
    const ct_ring *ring = operand->stream ? operand->stream->ring : NULL;
    if (!ring || !ct_is_inside(operand->stream->load, loop))
        return ring != NULL;
    return ring->kind == CT_RING_TMA && ring->slots > 1;
}

/* Whether `value` can be made only once the carried `sums` have landed, or by adding to them. */
static bool comes_after(const ct_value *value, const ct_value *sums, int depth)
{
    const ct_op *op = value->op;
    if (value->is_argument || op->parent != sums->op->regions[0] || depth == 0)
        return value == sums;
    if (op->code == CT_OP_DOT)
        return op->operand_count > 2 && comes_after(op->operands[2], sums, depth - 1);
    for (int i = 0; op->code == CT_OP_MAP && i < op->operand_count; i++)
        if (comes_after(op->operands[i], sums, depth - 1))
            return true;
    return op->regions[0] != NULL;
}

static bool can_overlap(const ct_plan *plan, const ct_op *op)
{
    const ct_dot_plan *dot = plan->ops[op->id].dot;
    const ct_value *result = op->results[0];
    const ct_op *loop = op->parent->owner;
    if (!dot->fills_instructions || dot->promoted || !loop || loop->code != CT_OP_FOR ||
        ct_only_user(plan, result) != op->parent->last ||
        !ct_stays_laid_out_as(plan, result, &dot->result))
        return false;
    /* Any other addend could be written to the registers that the last trip is still using. */
    if (op->operand_count > 2 && !comes_after(op->operands[2], ct_carried_as(op), SEARCH_DEPTH))
        return false;
    /* Registers being read must not be rewritten; waiting for a later wgmma rules that out. */
    const ct_op *source = ct_follows_dot(dot->a.value);
    bool a_is_safe = dot->a.in_registers ? source && source->parent == op->parent &&
                                               plan->ops[source->id].dot->kind == CT_DOT_WGMMA
                                         : stays_in_place(&dot->a, loop);
    return a_is_safe && stays_in_place(&dot->b, loop);
}

const ct_value *ct_carried_as(const ct_op *dot)
{
    const ct_region *body = dot->parent;
    int index = 0;
    while (body->last->operands[1 + index] != dot->results[0])
        index++;
    return body->arguments[ct_first_carried(body->owner) + index];
}

/* The first dot of the loop's body, if `op` could be issued behind it with no barrier between. */
static const ct_op *leader_of(const ct_plan *plan, const ct_op *op)
{
    const ct_value *sums = ct_carried_as(op);
    const ct_op *first = op->parent->first;
    while (!plan->ops[first->id].dot)
        first = first->next;
    const ct_dot_plan *dot = plan->ops[first->id].dot;
    if (first == op || dot->kind != CT_DOT_WGMMA || dot->promoted || !dot->b.stream ||
        (!dot->a.stream && !dot->a.in_registers))
        return NULL;
    const ct_value_facts *known = ct_facts_of(plan->facts, sums);
    for (int i = 0; i < known->users.count; i++) {
        const ct_op *user = ct_ancestor_in(op->parent, known->users.at[i]);
        for (const ct_op *early = first; early; early = early->prev)
            if (early == user)
                return NULL;
    }
    return first;
}

static void try_to_postpone(ct_plan *plan, const ct_op *op)
{
    ct_dot_plan *dot = plan->ops[op->id].dot;
    const ct_op *loop = op->parent->owner;
    if (!dot->overlaps || !dot->a.in_registers || op->operand_count < 3 ||
        !ct_stays_laid_out_as(plan, ct_carried_as(op), &dot->result))
        return;
    const ct_ring *ring = dot->b.stream->ring;
    const ct_op *leader = leader_of(plan, op);
    if (!leader || ring->loop != loop || ring->first_use != op || ring->last_use != op)
        return;
    CT_EACH_OP (other, op->parent)
        if (plan->ops[other->id].dot)
            plan->ops[other->id].dot->overlaps = false;
    dot->postponed = true;
    plan->ops[leader->id].dot->leads = plan->ops[loop->id].postponed = op;
    plan->takes_turns = plan->warps > CT_WARPGROUP;
}

static bool only_accumulates(const ct_plan *plan, const ct_op *op)
{
    const ct_dot_plan *dot = plan->ops[op->id].dot;
    return dot->overlaps && !dot->a.in_registers && op->operand_count > 2 &&
           op->operands[2] == ct_carried_as(op) && ct_only_user(plan, op->operands[2]) == op &&
           ct_stays_laid_out_as(plan, op->operands[2], &dot->result);
}

static bool lie_end_to_end(const ct_dot_plan *dot, const ct_stream *first, const ct_stream *second)
{
    int bytes = dot->n_share * first->panel.swizzle;
    return first->ring == second->ring && first->panel.type == second->panel.type &&
           first->panel.inner == dot->k && second->panel.inner == dot->k &&
           ct_panel_bytes(&first->panel) == bytes && ct_panel_bytes(&second->panel) == bytes &&
           second->offset == first->offset + bytes;
}

/* The left operand is then read from shared memory half as often. */
static void try_to_join(ct_plan *plan, const ct_op *first, const ct_op *second)
{
    ct_dot_plan *x = plan->ops[first->id].dot, *y = plan->ops[second->id].dot;
    CT_EACH_OP (op, first->parent)
        if (op->regions[0] || (plan->ops[op->id].dot && op != first && op != second))
            return;
    if (second->parent == first->parent && only_accumulates(plan, first) &&
        only_accumulates(plan, second) && x->a.stream == y->a.stream && x->m == y->m &&
        x->n == y->n && x->k == y->k && ct_axes_equal(&first->over, &second->over) &&
        ct_axes_equal(&first->results[0]->axes, &second->results[0]->axes) &&
        x->n_share == x->n_size && 2 * x->n_share <= ct_widest_wgmma(plan) &&
        x->b.stream->ring->last_use == second && x->a.stream->ring == x->b.stream->ring &&
        lie_end_to_end(x, x->b.stream, y->b.stream)) {
        x->twin = second;
        y->twin = first;
        x->is_first_twin = true;
    }
}

/* The one ring of a loop that does nothing but add up dots, and so has no barrier; or NULL. */
static const ct_ring *ring_of_plain_sums(const ct_plan *plan, const ct_op *loop)
{
    const ct_ring *ring = NULL;
    int dots = 0;
    CT_EACH_OP (op, loop->regions[0]) {
        const ct_op_plan *chosen = &plan->ops[op->id];
        if (chosen->stream) {
            if (chosen->stream->read_by_threads || (ring && ring != chosen->stream->ring))
                return NULL;
            ring = chosen->stream->ring;
        } else if (chosen->dot) {
            if (!only_accumulates(plan, op))
                return NULL;
            dots++;
        } else if (op->code != CT_OP_AXIS && op->code != CT_OP_YIELD &&
                   (!(ct_op_flags(op->code) & CT_PURE) ||
                    (ct_working_axes(op).count && ct_is_emitted(plan, op)))) {
            return NULL;
        }
    }
    return dots == loop->result_count ? ring : NULL;
}

/* Each warpgroup then has a part of its epilogue beside the other's dots. */
static void stagger_warpgroups(ct_plan *plan)
{
    const ct_op *loop = plan->last_ring_user;
    bool is_alone = loop && loop == plan->first_ring_user && ct_is_counted_loop(loop);
    const ct_ring *ring = is_alone ? ring_of_plain_sums(plan, loop) : NULL;
    plan->staggered_trips = 0;
    if (!ring || ring->kind != CT_RING_TMA || plan->warps != 2 * CT_WARPGROUP)
        return;
    /* The follower holds a slot meanwhile, and an epilogue's pieces should have one too. */
    int spare = ring->slots - 1 - (plan->ops[loop->id].prefetched != NULL);
    plan->staggered_trips = ct_min(spare, MOST_STAGGERED_TRIPS);
    plan->staggered_ring = ring;
}

void ct_choose_overlaps(ct_plan *plan)
{
    plan->takes_turns = plan->crews > 1;
    for (int i = 0; i < plan->dots.count; i++) {
        const ct_op *op = plan->dots.at[i];
        ct_dot_plan *dot = plan->ops[op->id].dot;
        dot->overlaps = can_overlap(plan, op);
        dot->postponed = false;
        dot->leads = dot->twin = NULL;
        dot->is_first_twin = false;
        if (op->parent->owner)
            plan->ops[op->parent->owner->id].postponed = NULL;
    }
    for (int i = 0; i < plan->dots.count; i++)
        try_to_postpone(plan, plan->dots.at[i]);
    for (int i = 1; i < plan->dots.count; i++)
        try_to_join(plan, plan->dots.at[i - 1], plan->dots.at[i]);
    stagger_warpgroups(plan);
}
