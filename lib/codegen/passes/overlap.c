/* Lets the tensor cores work across the end of a loop's iteration.
 *
 * A dot that only accumulates stays in flight, and its stage is released an iteration late:
 *
 *     tensor cores     | dot 0 | dot 1 | dot 2 |
 *     threads          issue 1, wait 0, release 0 | issue 2, wait 1, release 1 | …
 *
 * A dot that multiplies a function of an earlier dot is rotated behind that dot's next instance,
 * and then runs while the function is computed. The first iteration is peeled:
 *
 *     tensor cores     | QK 0 |           | QK 1 | PV 0 |      | QK 2 | PV 1 |      | PV 2 |
 *     threads                 | softmax 0 |      | softmax 1   |      | softmax 2   | */
#include "codegen/passes/passes.h"

enum { SEARCH_DEPTH = 8, NO_STAGE = 0xFFFF };

static bool is_from_before(const ct_value *value, const ct_op *loop)
{
    return value->op != loop && !ct_is_inside(value->op, loop);
}

/* Loads that share a pipeline must take and release its stages in the producer's order. */
static bool shares_pipeline(const ct_op *acquire, const ct_op *loop)
{
    CT_EACH_OP_INSIDE (op, loop)
        if (op != acquire && op->code == CT_OP_ACQUIRE && op->gpu->buffer == acquire->gpu->buffer)
            return true;
    return false;
}

/* Whether no write can reach a view before the loop's next iteration has waited for its reader. */
static bool stays_in_place(const ct_gpu_kernel *g, const ct_value *view, const ct_op *loop)
{
    const ct_buffer *buffer = ct_buffer_of(view);
    const ct_value *stage = ct_stage_of(view);
    if (buffer->kind != CT_TMA_PIPELINE)
        return buffer->kind != CT_CONVERSION_BUFFER && !ct_writes_inside(loop, buffer);
    return is_from_before(stage, loop) ||
           (buffer->stages > 1 && !ct_is_read_by_threads(g->facts, stage) &&
            !shares_pipeline(stage->op, loop));
}

/* Whether `value` can be made only once the carried `total` is complete, or by adding to it. */
static bool comes_after(const ct_value *value, const ct_value *total, int depth)
{
    const ct_op *op = value->op;
    if (value->is_argument || op->parent != total->op->regions[0] || depth == 0)
        return value == total;
    if (ct_is_mma(op))
        return op->operand_count > 2 && comes_after(op->operands[2], total, depth - 1);
    for (int i = 0; (op->code == CT_OP_MAP || op->code == CT_OP_LOOKUP) && i < op->operand_count;
         i++)
        if (comes_after(op->operands[i], total, depth - 1))
            return true;
    return ct_is_control(op);
}

static bool has_lasting_operands(const ct_gpu_kernel *g, const ct_op *op)
{
    const ct_op *loop = op->parent->owner, *pack = ct_given_by(op->operands[0], CT_OP_PACK);
    /* Registers being read must not be rewritten; waiting for a later wgmma rules that out. */
    const ct_op *source = pack ? ct_follows_dot(pack->operands[0]) : NULL;
    bool a_lasts =
        pack ? source && source->parent == op->parent && source->gpu->mma->kind == CT_DOT_WGMMA
             : stays_in_place(g, op->operands[0], loop);
    return a_lasts && op->gpu->mma->fills_instructions && stays_in_place(g, op->operands[1], loop);
}

static bool can_stay(const ct_gpu_kernel *g, const ct_op *op)
{
    const ct_value *result = op->results[0];
    const ct_op *user = ct_only_user(g->facts, result);
    if (op->code != CT_OP_MMA_ASYNC || !user || !has_lasting_operands(g, op))
        return false;
    if (user != op->parent->last)
        return user->parent == op->parent && ct_attributes(user)->stays_in_flight &&
               !user->gpu->mma->a.in_registers && ct_can_continue(user, op);
    /* Any other addend could be written to the registers that the last iteration is still using. */
    return op->operand_count == 2 ||
           comes_after(op->operands[2], ct_carried_as(op->parent->owner, result), SEARCH_DEPTH);
}

static ct_op *release_of(const ct_gpu_kernel *g, const ct_value *stage)
{
    const ct_value_facts *known = ct_facts_of(g->facts, stage);
    for (int u = 0; u < known->users.count; u++)
        if (known->users.at[u]->code == CT_OP_RELEASE)
            return known->users.at[u];
    return NULL;
}

static void release_late(ct_gpu_kernel *g, ct_op *loop, ct_value *stage)
{
    ct_op *release = stage && !is_from_before(stage, loop) ? release_of(g, stage) : NULL;
    if (!release || release->operands[0] != stage)
        return;
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_value *none = ct_build_u32(&b, NO_STAGE), *earlier = ct_carry_more(g, loop, none, stage);
    b = ct_builder_before(g->kernel, loop->regions[0]->first);
    release->operands[0] = earlier;
    ct_add_operand(g->kernel, release, ct_build_binary(&b, CT_NE, earlier, none));
    ct_move_op(&b, release);
    b = ct_builder_after(g, loop);
    ct_build_on(&b, CT_OP_RELEASE, release->gpu->buffer, ct_result_for(earlier));
}

static const char *why_awaited(const ct_gpu_kernel *g, const ct_op *op)
{
    const ct_op *user = ct_only_user(g->facts, op->results[0]);
    if (!ct_is_loop(op->parent->owner))
        return "it is under a condition";
    if (!user || (user != op->parent->last && !ct_is_mma(user)))
        return g->options->precise && user && user->code == CT_OP_MAP && user->fn == CT_ADD
                   ? "precise code adds its result apart"
                   : "the iteration uses its result";
    if (!op->gpu->mma->fills_instructions)
        return "its tile does not fill whole instructions";
    if (!has_lasting_operands(g, op))
        return "the next iteration overwrites an operand that is not in a TMA stage of its own";
    return "a later dot or branch, or the next iteration's addend, must wait for it";
}

/* wgmma groups finish in order, so only a loop's last ones can stay. */
static bool keep_in_flight(ct_gpu_kernel *g, ct_op *loop)
{
    bool any = false;
    for (ct_op *op = loop->regions[0]->last; op && !ct_is_control(op); op = op->prev) {
        if (ct_is_mma(op) && op->gpu->mma->kind == CT_DOT_WGMMA && !can_stay(g, op))
            break;
        if (op->code == CT_OP_MMA_ASYNC)
            any = op->gpu->stays_in_flight = true;
    }
    CT_EACH_OP_INSIDE (op, loop)
        if (op->code == CT_OP_MMA_ASYNC && !op->gpu->stays_in_flight && ct_loop_of(op) == loop)
            ct_add_remark(g, op, "not in flight: %s", why_awaited(g, op));
    CT_EACH_OP (op, loop->regions[0])
        for (int side = 0; ct_attributes(op)->stays_in_flight && side < 2; side++)
            release_late(g, loop, ct_stage_of(op->operands[side]));
    return any;
}

typedef struct {
    ct_op *loop, *leader, *follower;
    ct_value *stage;   /* that the follower reads */
    bool shares_stage; /* with an earlier dot, which acquires it */
} rotation;

static bool is_handing_over(const ct_op *op)
{
    return op->code == CT_OP_VIEW || op->code == CT_OP_ACQUIRE || op->code == CT_OP_RELEASE;
}

/* The last of the loop's first run of dots, if no barrier can be needed within the run. */
static ct_op *find_leader(const ct_gpu_kernel *g, const rotation *r)
{
    ct_op *op = r->loop->regions[0]->first, *leader = NULL;
    while (!ct_is_mma(op))
        op = op->next;
    for (; op != r->follower && (ct_is_mma(op) || is_handing_over(op)); op = op->next) {
        if (!ct_is_mma(op))
            continue;
        if (op->code != CT_OP_MMA_ASYNC || !stays_in_place(g, op->operands[1], r->loop) ||
            (!op->gpu->mma->a.in_registers && !stays_in_place(g, op->operands[0], r->loop)))
            return NULL;
        leader = op;
    }
    return leader;
}

static bool is_used_by(const ct_gpu_kernel *g, const ct_value *value, const ct_op *last)
{
    const ct_value_facts *known = ct_facts_of(g->facts, value);
    for (int u = 0; u < known->users.count; u++) {
        const ct_op *user = ct_ancestor_in(last->parent, known->users.at[u]);
        for (const ct_op *early = last; early; early = early->prev)
            if (early == user)
                return true;
    }
    return false;
}

/* Why the loop's last dot cannot be rotated; "" if it is no such dot, and NULL if it can. */
static const char *plan_rotation(const ct_gpu_kernel *g, rotation *r)
{
    ct_op *op = r->loop->regions[0]->last;
    while (op && !ct_is_mma(op))
        op = op->prev;
    if (!op || op->code != CT_OP_MMA_ASYNC || !op->gpu->mma->a.in_registers ||
        op->operand_count < 3 || !ct_follows_dot(op->operands[0]->op->operands[0]))
        return "";
    r->follower = op;
    r->stage = ct_stage_of(op->operands[1]);
    const ct_buffer *pipeline = ct_buffer_of(op->operands[1]);
    if (r->loop->code != CT_OP_FOR)
        return "only a loop over a range can be rotated";
    if (pipeline->kind != CT_TMA_PIPELINE || is_from_before(r->stage, r->loop))
        return "its right operand does not come through a TMA pipeline of this loop";
    r->shares_stage = ct_facts_of(g->facts, r->stage)->users.count > 2;
    if (pipeline->stages < 2 + r->shares_stage)
        return "its pipeline has too few stages";
    if (!can_stay(g, op) || op->over.count != 1)
        return "the iteration needs its result, or its tile does not fill whole instructions";
    r->leader = find_leader(g, r);
    if (!r->leader || is_used_by(g, ct_carried_as(r->loop, op->results[0]), r->leader))
        return "the loop's first dot waits for it, or for a barrier";
    if (ct_peak_registers(g->facts, r->loop) + ct_words_of(op->operands[0]) +
            CT_REGISTERS_BESIDE_TILES >
        ct_consumer_registers(g))
        return "two iterations' tiles would not fit in registers";
    return NULL;
}

/* Issues the follower on what the last iteration left, and gives the new total. */
static ct_value *issue(ct_gpu_kernel *g, ct_builder *b, const rotation *r, ct_value *fragments,
                       ct_value *total, ct_value *stage)
{
    const ct_op *view = r->follower->operands[1]->op;
    b->loc = r->follower->loc;
    if (!stage)
        stage = ct_build_stage(b, CT_OP_ACQUIRE, view->gpu->buffer);
    ct_value *own_view = ct_build_view(b, view->gpu->buffer, stage, view->gpu->offset);
    ct_op *mma = CT_BUILD(b, CT_OP_MMA_ASYNC, fragments, own_view, total);
    *mma->gpu = *r->follower->gpu;
    mma->gpu->addend_is_tied = true;
    mma->fn = r->follower->fn;
    mma->over = r->follower->over;
    ct_build_on(b, CT_OP_RELEASE, view->gpu->buffer, stage);
    return ct_add_like(g, mma, r->follower->results[0], total->layout);
}

/* Leaves the follower's operands to the next iteration, and gives the arguments that take them. */
static void leave_to_next_iteration(ct_gpu_kernel *g, const rotation *r, ct_value **fragments,
                                    ct_value **stage)
{
    ct_op *op = r->follower;
    ct_builder b = ct_builder_before(g->kernel, r->loop);
    ct_value *nothing = ct_build_u32(&b, 0);
    *fragments = ct_carry_more(g, r->loop, nothing, op->operands[0]);
    *stage = r->shares_stage ? ct_carry_more(g, r->loop, nothing, r->stage) : NULL;
    b = ct_builder_before(g->kernel, op);
    ct_op *tie = CT_BUILD(&b, CT_OP_TIE, op->operands[2]);
    tie->gpu->layout = op->gpu->layout;
    ct_replace_from(op->next, op->results[0],
                    ct_add_like(g, tie, op->results[0], op->results[0]->layout));
    ct_remove_op(release_of(g, r->stage));
    ct_remove_op(op);
    ct_remove_op(op->operands[1]->op);
    if (!r->shares_stage)
        ct_remove_op(r->stage->op);
}

static void peel(ct_gpu_kernel *g, ct_op *loop)
{
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_value *no = ct_build_const(&b, CT_BOOL, false);
    ct_op *first = ct_clone_ops(g, &b, loop, loop->next, &(ct_mapping){0});
    for (int i = 0; i < loop->result_count; i++)
        loop->operands[2 + i] = first->results[i];
    ct_op *yield = first->regions[0]->last;
    if (!ct_is_counted_loop(loop)) {
        ct_value *again = ct_result_for(ct_carry_more(g, first, no, yield->operands[0]));
        loop->operands[1] =
            ct_build_ternary(&b, CT_SELECT, again, loop->operands[1], loop->operands[0]);
    }
    yield->operands[0] = no;
    loop->gpu->is_not_empty = false;
    loop->gpu->count = 1;
}

static void rotate(ct_gpu_kernel *g, const rotation *r)
{
    ct_value *total = ct_carried_as(r->loop, r->follower->results[0]), *fragments, *stage;
    ct_op *pack = r->follower->operands[0]->op, *rest = r->loop->next;
    leave_to_next_iteration(g, r, &fragments, &stage);
    peel(g, r->loop);

    ct_op *later = r->leader->next;
    while (later->code == CT_OP_RELEASE)
        later = later->next;
    ct_builder b = ct_builder_before(g->kernel, later);
    ct_replace_from(later, total, issue(g, &b, r, fragments, total, stage));
    /* The last iteration's fragments are read until here, so their registers must last. */
    b = ct_builder_before(g->kernel, pack);
    ct_add_like(g, CT_BUILD(&b, CT_OP_TIE, fragments), fragments, NULL);

    b = ct_builder_after(g, r->loop);
    ct_replace_from(rest, ct_result_for(total),
                    issue(g, &b, r, ct_result_for(fragments), ct_result_for(total),
                          stage ? ct_result_for(stage) : NULL));
}

static bool overlap_in(ct_gpu_kernel *g, ct_op *loop)
{
    rotation r = {.loop = loop};
    const char *obstacle = plan_rotation(g, &r);
    if (!obstacle) {
        rotate(g, &r);
        return true;
    }
    if (*obstacle)
        ct_add_remark(g, r.follower, "not rotated into the next iteration: %s", obstacle);
    return keep_in_flight(g, loop);
}

bool ct_overlap_dots(ct_gpu_kernel *g)
{
    const ct_op *changed = NULL;
    CT_EACH_NESTED_OP (op, g->kernel) {
        /* From the end of its body, so that inner loops come first. */
        ct_op *loop = op->code == CT_OP_YIELD ? op->parent->owner : NULL;
        if (!loop || !ct_is_loop(loop) || !ct_contains(loop, CT_OP_MMA_ASYNC))
            continue;
        if (changed && ct_is_inside(changed, loop))
            g->facts = ct_analyse(g->kernel, g->key);
        changed = overlap_in(g, loop) ? loop : changed;
    }
    return changed != NULL;
}
