/* Turns each copied load into a copy, a stage and its readers, and each tensor-core dot into an
 * MMA. Loads that are used together share a stage, and loops in sequence share a pipeline.
 *
 *     a = load; b = load          s = reserve @0; commit s { copy_async a; copy_async b }
 *     t = dot(a, b, t)      ->    s = acquire @0
 *                                 t = mma_async(view s, view s + 16384, t)
 *                                 release s
 *
 * Producer and consumer are still one program here. cp.async has just the commit. */
#include <stdlib.h>

#include "codegen/passes/passes.h"

/* The loads that fill one stage. */
typedef struct {
    ct_copy_engine engine;
    ct_op *loop;
    bool is_inner;               /* it has a loop, and that holds no loop with copies */
    ct_op *first_use, *last_use; /* in the loads' own region */
    bool is_settled;
    CT_LIST(ct_op *) loads;
    int64_t bytes;
    ct_buffer *buffer;
} stage_group;

typedef struct {
    ct_gpu_kernel *g;
    ct_slicer slicer;
    const ct_span *spans;
    CT_LIST(stage_group *) groups;
    CT_LIST(int) busy_until; /* by buffer: the place of its last use so far */
    int64_t bytes_outside_loops;
    bool threads_convert; /* some loop computes a dot's operand from a stage */
} builder;

static bool is_copied(const ct_op *op)
{
    return op->code == CT_OP_LOAD && ct_attributes(op)->engine != CT_DIRECT;
}

static bool reads_copy(const ct_op *dot, int side, const ct_op *load)
{
    const ct_mma *mma = ct_attributes(dot)->mma;
    return mma && (side ? &mma->b : &mma->a)->is_copied && dot->operands[side] == load->results[0];
}

/* The far end of a run of dots with only their loads between them. */
static ct_op *end_of_run(ct_op *dot, bool forward)
{
    for (ct_op *op = dot; op; op = forward ? op->next : op->prev) {
        const ct_mma *mma = ct_attributes(op)->mma;
        if (mma && mma->a.is_copied && mma->b.is_copied)
            dot = op;
        else if (!is_copied(op) || ct_is_materialised(op))
            break;
    }
    return dot;
}

static bool is_settled(builder *p, const ct_op *load)
{
    if (!p->g->key->overlapped || !ct_can_run_ahead(&p->slicer, load, NULL))
        return false;
    for (int i = 0; i < p->slicer.ops.count; i++)
        if (p->slicer.ops.at[i]->code == CT_OP_LOAD &&
            !ct_is_settled(p->g->key, p->slicer.ops.at[i]))
            return false;
    return true;
}

static stage_group describe(builder *p, ct_op *load)
{
    stage_group group = {.engine = load->gpu->engine, .loop = ct_loop_of(load)};
    if (group.engine != CT_BY_TMA)
        return group;
    group.is_settled = is_settled(p, load);
    if (ct_is_materialised(load))
        group.first_use = group.last_use = load;
    const ct_value_facts *known = ct_facts_of(p->g->facts, load->results[0]);
    for (int u = 0; u < known->users.count; u++) {
        if (reads_copy(known->users.at[u], 0, load) || reads_copy(known->users.at[u], 1, load)) {
            group.last_use = ct_ancestor_in(load->parent, known->users.at[u]);
            group.first_use = group.first_use ? group.first_use : group.last_use;
        }
    }
    if (group.loop && group.first_use) {
        group.first_use = end_of_run(group.first_use, false);
        group.last_use = end_of_run(group.last_use, true);
    }
    return group;
}

static bool is_same_stage(const stage_group *a, const stage_group *b)
{
    return a->engine == b->engine && a->engine != CT_BY_CP_ASYNC && a->loop == b->loop &&
           a->first_use == b->first_use && a->last_use == b->last_use &&
           a->is_settled == b->is_settled;
}

static bool is_unused(const builder *p, const ct_op *load)
{
    const ct_value_facts *known = ct_facts_of(p->g->facts, load->results[0]);
    for (int u = 0; u < known->users.count; u++)
        if (reads_copy(known->users.at[u], 0, load) || reads_copy(known->users.at[u], 1, load))
            return false;
    return !ct_is_materialised(load);
}

static void add_to_group(builder *p, ct_op *load)
{
    stage_group wanted = describe(p, load), *group = NULL;
    for (int i = 0; i < p->groups.count; i++)
        if (is_same_stage(p->groups.at[i], &wanted))
            group = p->groups.at[i];
    if (!group) {
        group = CT_NEW(p->g->c, stage_group);
        *group = wanted;
        CT_PUSH(p->g->c, p->groups, group);
    }
    CT_PUSH(p->g->c, group->loads, load);
    group->bytes += ct_shared_tile_bytes(&load->gpu->shape);
}

static bool is_inner(const builder *p, const ct_op *loop)
{
    for (int i = 0; loop && i < p->groups.count; i++)
        if (p->groups.at[i]->loop && ct_is_inside(p->groups.at[i]->loop, loop))
            return false;
    return loop != NULL;
}

static ct_span span_of(const builder *p, const stage_group *group)
{
    if (group->is_inner)
        return p->spans[group->loop->id];
    return (ct_span){p->spans[group->first_use->id].first, p->spans[group->last_use->id].last};
}

/* A pipeline that is idle by now, and whose stages are nearest in size. Outside loops, sharing one
 * delays the loads, so it waits until memory gets scarce. */
static ct_buffer *idle_pipeline(const builder *p, const stage_group *group)
{
    const ct_gpu_kernel *g = p->g;
    ct_buffer *best = NULL;
    if (group->bytes > g->target.shared_limit ||
        (!group->is_inner && 2 * (p->bytes_outside_loops + group->bytes) <= g->target.shared_limit))
        return NULL;
    for (int i = 0; i < g->buffers.count; i++) {
        ct_buffer *buffer = g->buffers.at[i];
        if (buffer->kind == CT_TMA_PIPELINE && buffer->is_in_loop == group->is_inner &&
            buffer->is_settled == group->is_settled &&
            p->busy_until.at[i] < span_of(p, group).first &&
            (!best ||
             llabs(buffer->stage_bytes - group->bytes) < llabs(best->stage_bytes - group->bytes)))
            best = buffer;
    }
    return best;
}

static int most_stages(const builder *p, const stage_group *group)
{
    if (group->engine == CT_BY_CP_ASYNC)
        return 1;
    if (!group->is_inner) /* the second is for the next work tile, or outer iteration */
        return group->loop || group->last_use->regions[0] || p->groups.count == 1 ? 2 : 1;
    if (p->threads_convert)
        return CT_MOST_CONVERTED_STAGES;
    return group->engine == CT_BY_TMA ? CT_MOST_TMA_STAGES : CT_MOST_CP_ASYNC_STAGES;
}

static void give_buffer(builder *p, stage_group *group)
{
    static const ct_buffer_kind kinds[] = {[CT_BY_TMA] = CT_TMA_PIPELINE,
                                           [CT_BY_CP_ASYNC] = CT_CP_ASYNC_BUFFER,
                                           [CT_BY_CP_ASYNC_AHEAD] = CT_CP_ASYNC_PIPELINE};
    ct_gpu_kernel *g = p->g;
    ct_buffer *buffer = group->engine == CT_BY_TMA ? idle_pipeline(p, group) : NULL;
    if (!buffer) {
        buffer = ct_add_buffer(g, kinds[group->engine], group->loads.at[group->loads.count - 1],
                               group->bytes, CT_SWIZZLE_ALIGNMENT);
        CT_PUSH(g->c, p->busy_until, 0);
        p->bytes_outside_loops += group->is_inner ? 0 : group->bytes;
    }
    group->buffer = buffer;
    buffer->stage_bytes = ct_max(buffer->stage_bytes, (int)group->bytes);
    buffer->is_in_loop = group->is_inner;
    buffer->is_settled = group->is_settled;
    buffer->most_stages = ct_max(buffer->most_stages, most_stages(p, group));
    if (group->is_inner && group->engine != CT_BY_CP_ASYNC)
        buffer->hinted_stages = ct_max(
            buffer->hinted_stages, group->loop->stages ? group->loop->stages : g->kernel->stages);
    if (group->engine == CT_BY_TMA)
        p->busy_until.at[buffer->id] = span_of(p, group).last;
}

/* A copy remakes its indices at its own positions, from ops that no later pass puts in registers.
 */
static ct_value *private_index(builder *p, ct_builder *b, ct_value *index, ct_mapping *copies)
{
    if (!index->axes.count || ct_facts_of(p->g->facts, index)->cheap ||
        ct_mapped_value(copies, index) != index)
        return ct_mapped_value(copies, index);
    for (int i = 0; i < index->op->operand_count; i++)
        private_index(p, b, index->op->operands[i], copies);
    ct_op *copy = ct_clone_op(b, index->op, copies);
    copy->gpu = NULL;
    copy->results[0]->layout = NULL;
    return copy->results[0];
}

static void build_copy(builder *p, ct_builder *b, const ct_op *load, ct_value *view)
{
    ct_mapping copies = {0};
    ct_value *operands[CT_MAX_RANK + 1];
    b->loc = load->loc;
    for (int d = 0; d < load->operand_count; d++)
        operands[d] = private_index(p, b, load->operands[d], &copies);
    operands[load->operand_count] = view;
    ct_op *copy = ct_build_gpu(b, CT_OP_COPY_ASYNC, load->operand_count + 1, operands);
    copy->param = load->param;
    *copy->gpu = (ct_gpu_op){.shape = load->gpu->shape,
                             .box = load->gpu->box,
                             .obstacle = load->gpu->obstacle,
                             .origin = load->gpu->origin};
}

static void fill_stage(builder *p, const stage_group *group)
{
    ct_builder b =
        ct_builder_before(p->g->kernel, group->first_use ? group->first_use : group->loads.at[0]);
    ct_value *stage = NULL;
    ct_op *commit = NULL;
    if (group->engine == CT_BY_TMA) {
        stage = ct_build_stage(&b, CT_OP_RESERVE, group->buffer);
        commit = ct_build_on(&b, CT_OP_COMMIT, group->buffer, stage);
        b = ct_builder_for_region(p->g, commit);
    }
    for (int i = 0, offset = 0; i < group->loads.count; i++) {
        ct_op *load = group->loads.at[i];
        load->gpu->offset = offset;
        if (!stage) {
            b = ct_builder_before(p->g->kernel, load);
            b = ct_builder_for_region(p->g, ct_build_on(&b, CT_OP_COMMIT, group->buffer, NULL));
        }
        build_copy(p, &b, load, ct_build_view(&b, group->buffer, stage, offset));
        offset += (int)ct_shared_tile_bytes(&load->gpu->shape);
    }
}

static void read_from_stage(builder *p, ct_op *load, ct_buffer *buffer, ct_value *stage)
{
    ct_gpu_kernel *g = p->g;
    const ct_value_facts *known = ct_facts_of(g->facts, load->results[0]);
    for (int u = 0; u < known->users.count; u++) {
        ct_op *dot = known->users.at[u];
        for (int side = 0; side < 2; side++) {
            if (!reads_copy(dot, side, load))
                continue;
            ct_builder b = ct_builder_before(g->kernel, dot);
            (side ? &dot->gpu->mma->b : &dot->gpu->mma->a)->shape = load->gpu->shape;
            dot->operands[side] = ct_build_view(&b, buffer, stage, load->gpu->offset);
            buffer->read_by_wgmma |= dot->gpu->mma->kind == CT_DOT_WGMMA;
        }
    }
    if (!ct_is_materialised(load))
        return;
    ct_builder b = ct_builder_before(g->kernel, load);
    load->code = CT_OP_READ;
    load->operands[0] = ct_build_view(&b, buffer, stage, load->gpu->offset);
    load->operand_count = 1;
    *load->gpu = (ct_gpu_op){
        .layout = load->gpu->layout, .shape = load->gpu->shape, .origin = load->gpu->origin};
}

static void use_stage(builder *p, const stage_group *group)
{
    ct_value *stage = NULL;
    if (group->engine == CT_BY_TMA) {
        ct_builder b = ct_builder_before(p->g->kernel, group->first_use);
        while (b.before->prev && b.before->prev->code == CT_OP_VIEW)
            b.before = b.before->prev;
        stage = ct_build_stage(&b, CT_OP_ACQUIRE, group->buffer);
        b = ct_builder_after(p->g, group->last_use);
        while (b.before->code == CT_OP_RELEASE)
            b.before = b.before->next;
        ct_build_on(&b, CT_OP_RELEASE, group->buffer, stage);
    }
    for (int i = 0; i < group->loads.count; i++)
        read_from_stage(p, group->loads.at[i], group->buffer, stage);
}

/* Settled pipelines have a warp of their own, which need not wait for the earlier kernel. */
static void add_producers(ct_gpu_kernel *g)
{
    bool has[2] = {false, false};
    for (int i = 0; i < g->buffers.count; i++)
        has[g->buffers.at[i]->is_settled] |= g->buffers.at[i]->kind == CT_TMA_PIPELINE;
    g->config.producer_warps = has[0] + has[1];
    g->config.persistent |= has[0] || has[1];
    /* Registers can move between whole warpgroups only, and few warps need none moved. */
    int consumers = ct_consumer_warps(&g->config);
    if (g->config.producer_warps && consumers >= 2 * CT_WARPGROUP &&
        consumers % CT_WARPGROUP == 0 && ct_has(&g->target, CT_HAS_SETMAXNREG))
        g->config.producer_warps = CT_WARPGROUP;
}

static void make_mma(ct_gpu_kernel *g, ct_op *dot)
{
    ct_mma *mma = dot->gpu->mma;
    mma->most_columns =
        ct_min(mma->promoted ? CT_PROMOTED_COLUMNS : CT_MAX_WGMMA_N, ct_widest_wgmma(g));
    dot->code = mma->kind == CT_DOT_WGMMA && !mma->promoted ? CT_OP_MMA_ASYNC : CT_OP_MMA;
}

bool ct_form_pipelines(ct_gpu_kernel *g)
{
    builder p = {.g = g, .slicer = ct_make_slicer(g->facts), .spans = ct_number_ops(g->kernel)};
    bool has_dots = false, has_reads = false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (is_copied(op) && is_unused(&p, op)) /* only other copies' indices need it */
            op->gpu->engine = CT_DIRECT;
        if (is_copied(op) || op->code == CT_OP_DOT)
            op->gpu->origin = ct_copy_as_origin(g, op);
        if (is_copied(op))
            add_to_group(&p, op);
        has_dots |= op->code == CT_OP_DOT;
        has_reads |= is_copied(op) && ct_is_materialised(op) && !op->gpu->box.summed.count;
    }
    p.threads_convert = has_dots && has_reads;
    for (int i = 0; i < p.groups.count; i++) {
        p.groups.at[i]->is_inner = is_inner(&p, p.groups.at[i]->loop);
        give_buffer(&p, p.groups.at[i]);
    }
    add_producers(g);
    /* All copies come first, as their indices may be other copied loads. */
    for (int i = 0; i < p.groups.count; i++)
        fill_stage(&p, p.groups.at[i]);
    for (int i = 0; i < p.groups.count; i++)
        use_stage(&p, p.groups.at[i]);
    CT_EACH_NESTED_OP (op, g->kernel)
        if (op->code == CT_OP_DOT && op->gpu->mma->kind != CT_DOT_FMA)
            make_mma(g, op);
    if (p.groups.count)
        ct_remove_dead_code(g->kernel);
    return has_dots || p.groups.count;
}
