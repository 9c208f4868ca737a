/* Keeps the tensor cores busy in a loop of mma.sync, whose warps do their own loading. A dot is a
 * series of steps along k, and each step waits for the fragments that ldmatrix reads for it.
 *
 *     barrier                    barrier
 *     copies                     step 3 of the last iteration; read the fragments of step 0
 *     steps 0, 1, 2, 3     ->    copies
 *                                steps 0, 1, 2; read the fragments of step 3
 *
 * A left operand that no iteration changes is read just once, if registers can hold it. */
#include "codegen/passes/passes.h"

static bool is_mma_sync(const ct_op *op)
{
    return op->code == CT_OP_MMA && op->gpu->mma->kind == CT_DOT_MMA_SYNC;
}

static bool is_one_matrix_product(const ct_mma *dot)
{
    return dot->a.axes.count == 2 && dot->b.axes.count == 2;
}

/* A dot's first reads go ahead of the copies that come just before it, as they are needed first.
 * Groups of copies are counted, so these may pass no others, and no wait. */
static void delay_copies(ct_op *dot)
{
    ct_op *op = dot->prev;
    while (op && (is_mma_sync(op) || (!op->regions[0] && !(ct_op_flags(op->code) & CT_EFFECT))))
        op = op->prev;
    if (op && op->code == CT_OP_COMMIT && ct_is_on(op, CT_CP_ASYNC_PIPELINE) &&
        !op->gpu->is_delayed && ct_buffer_of(dot->operands[1])) {
        op->gpu->is_delayed = true;
        dot->gpu->copies = op;
    }
}

static ct_mma *steps_of(ct_gpu_kernel *g, const ct_mma *dot, int first, int end)
{
    ct_mma *part = CT_NEW(g->c, ct_mma);
    *part = *dot;
    part->k_first = first;
    part->k_size = end;
    return part;
}

static ct_value *read_fragments(ct_gpu_kernel *g, ct_builder *b, ct_mma *dot, int side,
                                ct_value *view)
{
    ct_op *read = CT_BUILD(b, CT_OP_READ_FRAGMENTS, view);
    read->gpu->mma = dot;
    read->gpu->count = side;
    ct_value *fragments = ct_add_result(g->kernel, read, CT_U32, NULL);
    fragments->name = "fragments";
    return fragments;
}

static bool hold_operand(ct_gpu_kernel *g, ct_op *loop, ct_op *op, int *spare)
{
    ct_mma *dot = op->gpu->mma;
    ct_buffer *buffer = ct_buffer_of(op->operands[0]);
    int words = ct_fragment_words(dot, 0);
    if (!buffer || ct_stage_of(op->operands[0]) || ct_writes_inside(loop, buffer) ||
        !ct_is_filled_by_threads(buffer) || words > *spare)
        return false;
    *spare -= words;
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_value *view = ct_build_view(&b, buffer, NULL, op->operands[0]->op->gpu->offset);
    op->operands[0] = read_fragments(g, &b, dot, 0, view);
    return true;
}

static ct_value *build_step(ct_gpu_kernel *g, ct_builder *b, const ct_op *like, ct_mma *step,
                            ct_value *const *fragments, ct_value *addend)
{
    ct_op *op = CT_BUILD(b, CT_OP_MMA, fragments[0], fragments[1], addend);
    op->fn = like->fn;
    op->over = like->over;
    *op->gpu = (ct_gpu_op){.layout = like->gpu->layout, .mma = step};
    return ct_add_like(g, op, like->results[0], like->results[0]->layout);
}

static bool only_accumulates(const ct_facts *facts, const ct_op *loop, const ct_op *op)
{
    return op->operand_count == 3 && ct_only_user(facts, op->operands[2]) == op &&
           ct_only_user(facts, op->results[0]) == loop->regions[0]->last &&
           ct_carried_as(loop, op->results[0]) == op->operands[2];
}

/* The first iteration multiplies fragments of zeros. */
static bool delay_last_step(ct_gpu_kernel *g, ct_op *loop, ct_op *first, ct_op *op, int spare)
{
    ct_mma *dot = op->gpu->mma;
    int last = dot->k_size - ct_step_depth(dot);
    ct_mma *step = steps_of(g, dot, last, dot->k_size);
    if (!last || dot->promoted || !ct_buffer_of(op->operands[0]) ||
        !only_accumulates(g->facts, loop, op) ||
        ct_words_of(op->results[0]) < CT_LEAST_DELAYED_ACCUMULATORS ||
        ct_fragment_words(step, 0) + ct_fragment_words(step, 1) > spare)
        return false;
    ct_builder before = ct_builder_before(g->kernel, loop), b = ct_builder_after(g, op);
    ct_value *carried[2], *left[2], *total = ct_result_for(op->operands[2]);
    for (int side = 0; side < 2; side++) {
        carried[side] = ct_carry_more(g, loop, read_fragments(g, &before, step, side, NULL),
                                      read_fragments(g, &b, step, side, op->operands[side]));
        left[side] = ct_result_for(carried[side]);
    }
    op->gpu->mma = steps_of(g, dot, 0, last);
    b = ct_builder_before(g->kernel, first);
    op->operands[2] = build_step(g, &b, op, step, carried, op->operands[2]);
    b = ct_builder_after(g, loop);
    ct_op *rest = loop->next;
    ct_replace_from(rest, total, build_step(g, &b, op, step, left, total));
    return true;
}

static bool interleave(ct_gpu_kernel *g, ct_op *loop)
{
    ct_op *first = NULL, *last = NULL;
    CT_EACH_OP (op, loop->regions[0]) {
        first = !first && is_mma_sync(op) ? op : first;
        last = is_mma_sync(op) ? op : last;
    }
    if (!first || ct_contains(loop, CT_OP_MMA_ASYNC))
        return false;
    int spare =
        ct_consumer_registers(g) - ct_peak_registers(g->facts, loop) - CT_REGISTERS_BESIDE_MMA_SYNC;
    bool changed = false;
    CT_EACH_OP (op, loop->regions[0])
        if (is_mma_sync(op) && is_one_matrix_product(op->gpu->mma))
            changed |= hold_operand(g, loop, op, &spare);
    if (is_one_matrix_product(last->gpu->mma))
        changed |= delay_last_step(g, loop, first, last, spare);
    CT_EACH_OP (op, loop->regions[0])
        if (is_mma_sync(op) && is_one_matrix_product(op->gpu->mma))
            delay_copies(op);
    return changed;
}

bool ct_interleave_mma_sync(ct_gpu_kernel *g)
{
    bool changed = false;
    if (g->options->debug)
        return false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (op->code != CT_OP_FOR || !ct_attributes(op)->is_not_empty || ct_runs_at_most_once(op) ||
            !interleave(g, op))
            continue;
        ct_remove_dead_code(g->kernel);
        g->facts = ct_analyse(g->kernel, g->key);
        changed = true;
    }
    return changed;
}
