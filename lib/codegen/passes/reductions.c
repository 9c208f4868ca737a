/* Splits each reduction into its steps: within each thread, across lanes, then across warps and
 * blocks through shared memory. Every thread ends with the same bits, so the result may steer
 * control flow; but an `any` that only guards masked work stops at the warp, and needs no barrier.
 * A loop's `total += sum(…)` keeps a partial total in each thread instead.
 *
 *     for k {                           total = split_sum total
 *         total += sum<k>(x)      ->    for k { total += reduce x }
 *     }                                 total = reduce_lanes total
 *                                       write_partials total; total = read_partials */
#include "codegen/analysis/reductions.h"
#include "codegen/passes/passes.h"

typedef struct {
    ct_gpu_kernel *g;
    bool *is_deferred, *stops_at_warp; /* by op */
    int mbarriers;
} splitter;

static ct_value *add_step(ct_gpu_kernel *g, ct_op *step, const ct_op *reduce, const ct_value *like)
{
    step->fn = reduce->fn;
    step->gpu->layout = reduce->gpu->layout;
    step->gpu->digits = ct_digits_along(reduce->gpu->layout, &reduce->over);
    step->gpu->count = (int)ct_register_count(reduce->gpu->layout, &reduce->over);
    step->gpu->origin = reduce;
    return like ? ct_add_like(g, step, like, like->layout) : NULL;
}

static ct_value *reduce_across_warps(splitter *s, ct_builder *b, const ct_op *reduce, ct_value *x)
{
    ct_gpu_kernel *g = s->g;
    const ct_layout *layout = reduce->gpu->layout;
    unsigned lanes = ct_digits_along(layout, &reduce->over) & CT_LANE_MASK;
    int64_t bytes = ct_register_count(layout, &x->axes) *
                    ct_digit_values(layout, ((1U << layout->count) - 1) & ~lanes) *
                    ct_dtype_bytes(x->type == CT_BOOL ? CT_U32 : x->type);
    ct_buffer *buffer = ct_add_buffer(g, CT_CONVERSION_BUFFER, reduce, bytes, CT_VECTOR_BYTES);
    ct_value *view = ct_build_view(b, buffer, NULL, 0);
    buffer->has_mbarrier = g->config.cluster > 1 && !ct_loop_of(view->op) &&
                           !ct_loops_over_tiles(g) && s->mbarriers++ < CT_MOST_CLUSTER_REDUCTIONS;
    add_step(g, CT_BUILD(b, CT_OP_WRITE_PARTIALS, view, x), reduce, NULL);
    return add_step(g, CT_BUILD(b, CT_OP_READ_PARTIALS, view), reduce, x);
}

/* Finishes `partial`, which `giver` gives. */
static void finish(splitter *s, ct_op *giver, const ct_op *reduce, ct_value *partial,
                   ct_mapping *finished)
{
    unsigned digits = ct_digits_along(reduce->gpu->layout, &reduce->over);
    ct_builder b = ct_builder_after(s->g, giver);
    ct_value *x = partial;
    while (b.before->code == CT_OP_RELEASE)
        b.before = b.before->next;
    b.loc = reduce->loc;
    if (digits & CT_LANE_MASK)
        x = add_step(s->g, CT_BUILD(&b, CT_OP_REDUCE_LANES, x), reduce, x);
    if (digits & ~CT_LANE_MASK && !s->stops_at_warp[reduce->id])
        x = reduce_across_warps(s, &b, reduce, x);
    ct_map_value(s->g->c, finished, partial, x);
}

/* `total`, or its product with a decay, which each thread can apply to its own share. */
static const ct_value *after_decay(const ct_facts *facts, const ct_value *total)
{
    const ct_op *user = ct_only_user(facts, total);
    bool decays = user && user->code == CT_OP_MAP && user->fn == CT_MUL &&
                  ct_is_decay(user->operands[user->operands[0] == total]);
    return decays ? user->results[0] : total;
}

/* The REDUCE that a loop only adds to its carried value `index`; or NULL. */
static const ct_op *sum_into(const ct_gpu_kernel *g, const ct_op *loop, int index)
{
    const ct_region *body = loop->regions[0];
    const ct_value *total = body->arguments[ct_first_carried(loop) + index];
    const ct_value *next = body->last->operands[1 + index], *kept = after_decay(g->facts, total);
    const ct_op *add = ct_mapped_by(next, CT_ADD);
    if (!add || ct_only_user(g->facts, kept) != add || ct_only_user(g->facts, next) != body->last ||
        (g->options->precise && ct_dtype_is_float(total->type)))
        return NULL;
    const ct_value *term = add->operands[add->operands[0] == kept];
    const ct_op *sum = ct_given_by(term, CT_OP_REDUCE);
    return sum && sum->fn == CT_ADD && sum->parent == body && ct_only_user(g->facts, term) == add &&
                   ct_axes_equal(&term->axes, &total->axes)
               ? sum
               : NULL;
}

typedef struct {
    ct_op *loop;
    int index;
    const ct_op *sum;
} deferred_sum;

bool ct_split_reductions(ct_gpu_kernel *g)
{
    int old_ops = g->kernel->op_count;
    splitter s = {.g = g,
                  .is_deferred = CT_NEW_ARRAY(g->c, bool, old_ops),
                  .stops_at_warp = CT_NEW_ARRAY(g->c, bool, old_ops)};
    CT_LIST(deferred_sum) deferred = {0};
    CT_EACH_NESTED_OP (op, g->kernel) {
        ct_op *branch = op->code == CT_OP_REDUCE ? ct_branch_for_warps(g, op) : NULL;
        if (branch)
            s.stops_at_warp[op->id] = ct_edit(g, branch)->is_per_warp = true;
        for (int i = 0; ct_is_loop(op) && i < op->result_count; i++) {
            const ct_op *sum = sum_into(g, op, i);
            if (!sum)
                continue;
            s.is_deferred[sum->id] = true;
            CT_PUSH(g->c, deferred, ((deferred_sum){op, i, sum}));
        }
    }
    ct_mapping finished = {0};
    for (const deferred_sum *d = deferred.at; d && d < deferred.at + deferred.count; d++)
        finish(&s, d->loop, d->sum, d->loop->results[d->index], &finished);
    CT_EACH_NESTED_OP (op, g->kernel)
        if (op->code == CT_OP_REDUCE && !s.is_deferred[op->id])
            finish(&s, op, op, op->results[0], &finished);
    CT_EACH_NESTED_OP (op, g->kernel)
        for (int i = 0; op->id < old_ops && i < op->operand_count; i++)
            op->operands[i] = ct_mapped_value(&finished, op->operands[i]);

    for (const deferred_sum *d = deferred.at; d && d < deferred.at + deferred.count; d++) {
        ct_builder b = ct_builder_before(g->kernel, d->loop);
        ct_value **initial = &d->loop->operands[ct_first_carried(d->loop) + d->index];
        *initial = add_step(g, CT_BUILD(&b, CT_OP_SPLIT_SUM, *initial), d->sum,
                            d->loop->results[d->index]);
    }
    return g->kernel->op_count > old_ops;
}
