/* Issues a loop's cp.async copies for later iterations. With three stages:
 *
 *     prologue        copy 0 | copy 1
 *     iteration 0     wait for copy 0 | copy 2 | compute 0
 *     iteration 1     wait for copy 1 | copy 3 | compute 1
 *
 * Each iteration commits one group, even an empty one, so that groups can be counted.
 *
 * One stage can do too, if dots read its two parts in turn:
 *
 *     iteration 0     wait for k 0 | copy v 0 | read k 0 | wait for v 0 | copy k 1 | read v 0 */
#include "codegen/passes/passes.h"

static bool is_copy_into(const ct_op *op, const void *pipeline)
{
    const ct_op *commit = op->code == CT_OP_COPY_ASYNC ? op->parent->owner : op;
    return commit->code == CT_OP_COMMIT && commit->gpu->buffer == pipeline;
}

/* Gives the pipeline's views inside `loop` a stage, and takes its commits out. The copies stay only
 * if `keeps_copies`. */
static void use_stage(ct_gpu_kernel *g, ct_op *loop, const ct_buffer *pipeline, ct_value *stage,
                      bool keeps_copies)
{
    const ct_op *end = loop->regions[0]->last;
    for (ct_op *op = loop->regions[0]->first, *next; op != end; op = next) {
        next = ct_next_op(op);
        if (ct_attributes(op)->buffer != pipeline)
            continue;
        if (op->code == CT_OP_VIEW) {
            if (stage)
                ct_add_operand(g->kernel, op, stage);
            continue;
        }
        ct_builder b = ct_builder_before(g->kernel, op);
        while (keeps_copies && op->regions[0]->first != op->regions[0]->last)
            ct_move_op(&b, op->regions[0]->first);
        next = keeps_copies ? next : op->next;
        ct_remove_op(op);
    }
}

/* A FOR over the same iterations, which only copies. Its values are dead, as copies need none. */
static ct_op *copying_loop(ct_gpu_kernel *g, ct_builder *b, const ct_op *loop, ct_buffer *pipeline)
{
    ct_op *copy = ct_clone_ops(g, b, loop, loop->next, &(ct_mapping){0});
    ct_keep_only(copy->regions[0], is_copy_into, pipeline);
    return copy;
}

/* Moves all of a loop's body into one COMMIT at its end. */
static void commit_body(ct_gpu_kernel *g, ct_op *loop, ct_buffer *pipeline)
{
    ct_region *body = loop->regions[0];
    ct_op *first = body->first;
    ct_builder b = ct_builder_before(g->kernel, first);
    ct_value *stage = ct_build_cast(&b, CT_U32, body->arguments[0]);
    use_stage(g, loop, pipeline, stage, true);
    body->last->operands[0] =
        ct_build_with(&(ct_builder){g->kernel, body, stage->op->next, loop->loc}, CT_LT, stage,
                      pipeline->stages - 2);
    b = ct_builder_after(g, body->last->operands[0]->op);
    ct_op *commit = ct_build_on(&b, CT_OP_COMMIT, pipeline, stage);
    b = ct_builder_for_region(g, commit);
    while (commit->next != body->last)
        ct_move_op(&b, commit->next);
    for (int i = 0; i < loop->result_count; i++)
        body->last->operands[1 + i] = body->arguments[2 + i];
}

static void add_prologue(ct_gpu_kernel *g, ct_op *loop, ct_buffer *pipeline)
{
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_value *zero = ct_build_int(&b, CT_I64, 0);
    ct_op *first = copying_loop(g, &b, loop, pipeline);
    commit_body(g, first, pipeline);
    ct_builder inside = ct_builder_in(g, first->regions[0], loop->loc);
    ct_value *done = ct_result_for(ct_carry_more(
        g, first, zero, ct_build_with(&inside, CT_ADD, first->regions[0]->arguments[0], 1)));

    /* A loop that is shorter than the pipeline gets empty groups for the rest. */
    done = ct_build_cast(&b, CT_I64, ct_build_cast(&b, CT_U8, done));
    ct_op *rest = ct_build_for(&b, done, ct_build_int(&b, CT_I64, pipeline->stages - 1), 1);
    inside = (ct_builder){g->kernel, rest->regions[0], NULL, loop->loc};
    ct_builder_for_region(g, ct_build_on(&inside, CT_OP_COMMIT, pipeline, NULL));
    ct_build_yield(&inside, 1, (ct_value *[]){ct_build_const(&inside, CT_BOOL, true)});
}

/* The copies of the iteration that is `distance` ahead, if there is one; not yet in a stage. */
static ct_op *later_copies(ct_gpu_kernel *g, ct_op *loop, ct_buffer *pipeline, int distance)
{
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_op *later = copying_loop(g, &b, loop, pipeline);
    ct_region *body = later->regions[0];
    ct_op *first = body->first;
    b = ct_builder_before(g->kernel, first);
    ct_replace_from(first, body->arguments[0],
                    ct_build_with(&b, CT_ADD, loop->regions[0]->arguments[0], distance));
    body->last->operands[0] = ct_build_const(&b, CT_BOOL, false);
    later->operands[0] = loop->regions[0]->arguments[1];
    later->gpu->is_not_empty = false;
    later->gpu->count = distance;
    return later;
}

static void pipeline_loop(ct_gpu_kernel *g, ct_op *loop, ct_buffer *pipeline)
{
    add_prologue(g, loop, pipeline);
    ct_op *later = later_copies(g, loop, pipeline, pipeline->stages - 1);
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_value *zero = ct_build_u32(&b, 0), *last = ct_build_u32(&b, pipeline->stages - 1);
    ct_region *body = loop->regions[0];
    ct_value *stage = ct_carry_more(g, loop, zero, zero);
    stage->name = "stage";
    use_stage(g, loop, pipeline, stage, false);

    b = ct_builder_before(g->kernel, body->first);
    ct_build_on(&b, CT_OP_WAIT_COPIES, pipeline, NULL)->gpu->count = pipeline->stages - 2;
    ct_value *freed = ct_build_ternary(&b, CT_SELECT, ct_build_binary(&b, CT_EQ, stage, zero), last,
                                       ct_build_with(&b, CT_SUB, stage, 1));
    ct_builder inside = ct_builder_for_region(g, ct_build_on(&b, CT_OP_COMMIT, pipeline, freed));
    ct_move_op(&inside, later);
    use_stage(g, later, pipeline, freed, true);
    body->last->operands[loop->result_count] =
        ct_build_ternary(&b, CT_SELECT, ct_build_binary(&b, CT_EQ, stage, last), zero,
                         ct_build_with(&b, CT_ADD, stage, 1));
    if (!ct_is_counted_loop(loop)) {
        b = ct_builder_after(g, loop);
        ct_build_on(&b, CT_OP_WAIT_COPIES, pipeline, NULL);
    }
}

/* Puts a FOR of copies for a pipeline with one stage into a COMMIT. */
static ct_op *commit_before(ct_gpu_kernel *g, ct_op *op, ct_op *copies, ct_buffer *pipeline)
{
    ct_builder b = ct_builder_before(g->kernel, op);
    ct_op *commit = ct_build_on(&b, CT_OP_COMMIT, pipeline, NULL);
    b = ct_builder_for_region(g, commit);
    ct_move_op(&b, copies);
    use_stage(g, copies, pipeline, NULL, true);
    copies->gpu->is_not_empty = !copies->gpu->count;
    return commit;
}

/* An iteration's own copies still go out together, at its start. */
static ct_op *gather_copies(ct_gpu_kernel *g, ct_op *loop, ct_buffer *pipeline)
{
    ct_op *own = later_copies(g, loop, pipeline, 0);
    use_stage(g, loop, pipeline, NULL, false);
    return commit_before(g, loop->regions[0]->first, own, pipeline);
}

/* Makes a pipeline of its own of the stage's bytes from `offset` on. */
static ct_buffer *split_stage(ct_gpu_kernel *g, const ct_op *loop, ct_buffer *first, int offset)
{
    ct_buffer *second = CT_NEW(g->c, ct_buffer);
    first->is_split = true;
    *second = *first;
    second->id = g->buffers.count;
    second->offset += offset;
    second->stage_bytes -= offset;
    first->stage_bytes = offset;
    CT_PUSH(g->c, g->buffers, second);
    CT_EACH_OP_INSIDE (op, loop) {
        if (op->code != CT_OP_VIEW || op->gpu->buffer != first || op->gpu->offset < offset)
            continue;
        op->gpu->buffer = second;
        op->gpu->offset -= offset;
        if (op->parent->owner->code == CT_OP_COMMIT)
            op->parent->owner->gpu->buffer = second;
    }
    return second;
}

/* One barrier tells both that a part has landed, and that the other is free for the `commit`. */
static void wait_before(ct_gpu_kernel *g, ct_op *commit, ct_buffer *part)
{
    ct_builder b = ct_builder_before(g->kernel, commit);
    ct_build_on(&b, CT_OP_WAIT_COPIES, part, NULL);
    ct_build_barrier(&b);
}

static void fill_one_stage(ct_gpu_kernel *g, ct_op *loop, ct_buffer *first)
{
    ct_op *reader = NULL;
    int offset = ct_second_part(loop, first, &reader);
    if (!offset) {
        gather_copies(g, loop, first);
        return;
    }
    ct_buffer *second = split_stage(g, loop, first, offset);
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_op *prologue = copying_loop(g, &b, loop, first), *next = later_copies(g, loop, first, 1);
    prologue->regions[0]->last->operands[0] = next->regions[0]->last->operands[0] =
        ct_build_const(&(ct_builder){g->kernel, loop->parent, prologue, loop->loc}, CT_BOOL, false);
    commit_before(g, loop, prologue, first);
    use_stage(g, loop, first, NULL, false);
    wait_before(g, gather_copies(g, loop, second), first);
    wait_before(g, commit_before(g, reader->next, next, first), second);
}

bool ct_copy_ahead(ct_gpu_kernel *g)
{
    ct_op **loops = CT_NEW_ARRAY(g->c, ct_op *, g->buffers.count);
    int *commits = CT_NEW_ARRAY(g->c, int, g->buffers.count);
    bool changed = false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (op->code == CT_OP_COMMIT && ct_is_on(op, CT_CP_ASYNC_PIPELINE)) {
            loops[op->gpu->buffer->id] = ct_loop_of(op);
            commits[op->gpu->buffer->id]++;
        }
    }
    for (int i = 0, count = g->buffers.count; i < count; i++) {
        ct_buffer *pipeline = g->buffers.at[i];
        if (!loops[i] || (pipeline->stages == 1 && commits[i] == 1))
            continue;
        (pipeline->stages > 1 ? pipeline_loop : fill_one_stage)(g, loops[i], pipeline);
        if (!pipeline->is_in_loop) /* or copies of nested loops would multiply */
            ct_remove_dead_code(g->kernel);
        changed = true;
    }
    if (changed)
        ct_remove_dead_code(g->kernel);
    return changed;
}
