/* Chooses the loads that are copied to shared memory ahead of their use, and by which engine. A
 * dot's operands go first. Then, while two stages still fit, come the tiles from which a loop
 * computes its operands, and every tile of a loop that has a `stages` hint.
 *
 *     for k { t += dot<k>(a[m, k], (bf16)w[n, k] * s[n]) }
 *
 *     a     by_tma, in the swizzled layout that the dot reads
 *     w     by_tma, for threads to read and convert
 *     s     direct: it is outside the loop */
#include "codegen/passes/passes.h"

enum { MAX_LOAD_MAPS = CT_MAX_TENSOR_MAPS / 2 }; /* the rest are for stores and multicast */

typedef struct {
    ct_gpu_kernel *g;
    ct_slicer slicer;
    bool *feeds_dot, *feeds_vector_product; /* by op */
    int64_t *loop_bytes;                    /* by outermost loop, with two stages */
    int64_t other_bytes;
} chooser;

static int size_along(const ct_mma *dot, const ct_axis *axis)
{
    return axis == dot->k ? dot->k_size : axis == dot->m ? dot->m_size : dot->n_size;
}

/* Makes the layout large enough for `dot`. */
static void fit(ct_shared_layout *shape, const ct_mma *dot)
{
    int bytes = ct_dtype_bytes(shape->type), row = size_along(dot, shape->inner) * bytes;
    if (shape->inner != dot->k) /* unread padding is cheaper than narrow atoms */
        row = ct_round_up(row, row > CT_WIDEST_SWIZZLE / 2 ? CT_WIDEST_SWIZZLE : CT_MMA_K_BYTES);
    shape->inner_size = ct_max(shape->inner_size, row / bytes);
    shape->outer_size = ct_max(shape->outer_size, size_along(dot, shape->outer));
    shape->swizzle = ct_power_dividing((int64_t)shape->inner_size * bytes, CT_WIDEST_SWIZZLE);
}

static int64_t *bytes_round(chooser *c, const ct_op *op)
{
    const ct_op *outermost = NULL;
    while ((op = ct_loop_of(op)))
        outermost = op;
    return outermost ? &c->loop_bytes[outermost->id] : &c->other_bytes;
}

static void shape_operand(chooser *c, const ct_op *op, int side)
{
    ct_mma *dot = op->gpu->mma;
    ct_mma_operand *operand = side ? &dot->b : &dot->a;
    ct_axis *own = side ? dot->n : dot->m;
    ct_axis *inner = ct_operand_inner(c->g->facts, op->operands[side], own, dot->k);
    operand->shape =
        ct_swizzled_layout(operand->type, &operand->axes, inner, inner == own ? dot->k : own);
    fit(&operand->shape, dot);

    ct_op *load = ct_given_by(op->operands[side], CT_OP_LOAD);
    ct_gpu_op *copy = load ? ct_edit(c->g, load) : NULL;
    ct_obstacle obstacle = load ? ct_operand_obstacle(c->g->facts, load, inner) : CT_NO_OBSTACLE;
    if (load && !copy->shape.swizzle && obstacle)
        copy->obstacle = obstacle;
    else if (load && !copy->shape.swizzle)
        *copy = (ct_gpu_op){.shape = operand->shape};
    operand->is_copied = load && !obstacle && copy->shape.outer == operand->shape.outer;
    if (!operand->is_copied) {
        *bytes_round(c, op) += ct_shared_tile_bytes(&operand->shape);
        return;
    }
    fit(&copy->shape, dot);
    ct_axes_unite(&copy->box.summed, &op->over);
    if (dot->k_size != dot->k->width)
        copy->obstacle = CT_PADDED_SUM;
}

static ct_obstacle tma_obstacle(chooser *c, const ct_op *load, const ct_shared_layout *shape)
{
    ct_gpu_kernel *g = c->g;
    int dims[CT_MAX_AXES];
    if (!ct_has(&g->target, CT_HAS_TMA))
        return CT_TARGET_LACKS_IT;
    if (g->config.warps > CT_MOST_CONSUMER_WARPS)
        return CT_NO_ROOM_FOR_PRODUCER;
    ct_obstacle obstacle = shape->outer ? ct_box_obstacle(g->facts, load, dims) : CT_NOT_ONE_MATRIX;
    if (obstacle)
        return obstacle;
    if (!ct_can_run_ahead(&c->slicer, load, NULL))
        return CT_UNKNOWN_AHEAD;
    for (int i = 0; i < shape->axes.count && !load->gpu->box.clipped; i++)
        if (!ct_is_zero_filled(g->facts, load, dims[i]) && ct_can_clip(g->facts, load, dims[i]))
            load->gpu->box.clipped = 1 + dims[i];
    return ct_reserve_map(g, load, shape, ct_box_rows(shape), MAX_LOAD_MAPS) ? CT_NO_OBSTACLE
                                                                             : CT_TOO_MANY_MAPS;
}

static ct_copy_engine best_engine(chooser *c, ct_op *load, const ct_shared_layout *shape)
{
    const ct_op *loop = ct_loop_of(load);
    if (load->gpu->obstacle != CT_PADDED_SUM)
        load->gpu->obstacle = tma_obstacle(c, load, shape);
    if (!load->gpu->obstacle)
        return CT_BY_TMA;
    return loop && loop->code == CT_OP_FOR && ct_can_run_ahead(&c->slicer, load, loop)
               ? CT_BY_CP_ASYNC_AHEAD
               : CT_BY_CP_ASYNC;
}

static void take(chooser *c, ct_op *load, ct_copy_engine engine, const ct_shared_layout *shape)
{
    load->gpu->engine = engine;
    load->gpu->shape = *shape;
    load->gpu->box.rows = engine == CT_BY_TMA ? ct_box_rows(shape) : 0;
    if (engine != CT_BY_TMA)
        load->gpu->box.clipped = 0;
    *bytes_round(c, load) += (ct_loop_of(load) ? 2 : 1) * ct_shared_tile_bytes(shape);
}

static bool is_elementwise(const ct_op *op)
{
    return op->code == CT_OP_MAP || op->code == CT_OP_BROADCAST || op->code == CT_OP_CALL ||
           op->code == CT_OP_LOOKUP;
}

/* Backward, so that one walk marks whole chains. */
static void mark_sources(chooser *c, const ct_region *region, bool has_dots)
{
    for (const ct_op *op = region->last; op; op = op->prev) {
        for (int r = 2; r-- > 0;)
            if (ct_is_control(op) && op->regions[r])
                mark_sources(c, op->regions[r], has_dots);
        const ct_op *owner = op->parent->owner;
        bool is_dot = op->code == CT_OP_DOT && op->gpu->mma->kind != CT_DOT_FMA;
        bool is_vector_product = !has_dots && op->code == CT_OP_REDUCE && op->fn == CT_ADD &&
                                 ct_mapped_by(op->operands[0], CT_MUL);
        const ct_op *through = is_elementwise(op)                                            ? op
                               : op->code == CT_OP_YIELD && owner && owner->code == CT_OP_IF ? owner
                                                                                             : NULL;
        for (int i = 0; i < (is_dot ? 2 : op->operand_count); i++) {
            const ct_op *source = op->operands[i]->op;
            if (op->operands[i]->is_argument || !op->operands[i]->axes.count)
                continue;
            c->feeds_dot[source->id] |= is_dot || (through && c->feeds_dot[through->id]);
            c->feeds_vector_product[source->id] |=
                is_vector_product || (through && c->feeds_vector_product[through->id]);
        }
    }
}

/* Pads the rows to those of the dots that will take them, which saves a test in each read. */
static void pad_rows(const ct_op *loop, ct_shared_layout *shape)
{
    CT_EACH_OP_INSIDE (op, loop)
        if (op->code == CT_OP_DOT && shape->outer && op->gpu->mma->m == shape->outer)
            shape->outer_size = ct_max(shape->outer_size, op->gpu->mma->m_size);
}

static void copy_for_threads(chooser *c, ct_op *load, const ct_op *loop)
{
    ct_gpu_kernel *g = c->g;
    bool is_wanted = c->feeds_dot[load->id] || loop->stages || g->kernel->stages;
    const ct_axis *near = ct_contiguity_of(g->facts, load).axis;
    if ((!is_wanted && !c->feeds_vector_product[load->id]) || !near || g->config.cluster > 1) {
        if (near && !ct_attributes(load)->obstacle)
            ct_add_remark(g, load, "no pipeline: %s",
                          g->config.cluster > 1
                              ? "a cluster shares the tile"
                              : "it feeds no dot, and its loop has no 'stages' hint");
        return;
    }
    ct_obstacle *obstacle = &ct_edit(g, load)->obstacle, earlier = *obstacle;
    ct_shared_layout shape = ct_layout_for_threads(g->facts, load);
    int64_t elements = ct_tile_size(&shape.axes);
    pad_rows(loop, &shape);
    if (elements * ct_dtype_bits(shape.type) / 8 <
        (is_wanted ? CT_LEAST_PIPELINED_BYTES : CT_LEAST_VECTOR_PRODUCT_BYTES))
        *obstacle = CT_SMALL_TILE;
    else if (c->other_bytes + *bytes_round(c, load) + 2 * ct_shared_tile_bytes(&shape) +
                 CT_UNSHARED_BYTES / 2 >
             g->target.shared_limit)
        *obstacle = CT_NO_ROOM_FOR_STAGES;
    else
        *obstacle = ct_copy_obstacle(g->facts, load, near);
    ct_copy_engine engine = *obstacle ? CT_DIRECT : best_engine(c, load, &shape);
    /* A vector product has enough thread blocks to hide what cp.async's barriers would. */
    if (engine == CT_BY_TMA || (engine == CT_BY_CP_ASYNC_AHEAD && is_wanted))
        take(c, load, engine, &shape);
    else if (earlier)
        *obstacle = earlier;
}

bool ct_choose_copies(ct_gpu_kernel *g)
{
    int count = g->kernel->op_count;
    chooser c = {.g = g,
                 .slicer = ct_make_slicer(g->facts),
                 .feeds_dot = CT_NEW_ARRAY(g->c, bool, count),
                 .feeds_vector_product = CT_NEW_ARRAY(g->c, bool, count),
                 .loop_bytes = CT_NEW_ARRAY(g->c, int64_t, count)};
    bool has_dots = false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        has_dots |= op->code == CT_OP_DOT;
        if (op->code == CT_OP_DOT && op->gpu->mma->kind != CT_DOT_FMA)
            for (int side = op->gpu->mma->a.in_registers; side < 2; side++)
                shape_operand(&c, op, side);
    }
    CT_EACH_NESTED_OP (op, g->kernel)
        if (op->code == CT_OP_LOAD && ct_attributes(op)->shape.swizzle)
            take(&c, op, best_engine(&c, op, &op->gpu->shape), &op->gpu->shape);
    mark_sources(&c, g->kernel->body, has_dots);
    CT_EACH_NESTED_OP (op, g->kernel)
        if (op->code == CT_OP_LOAD && ct_attributes(op)->engine == CT_DIRECT && ct_loop_of(op))
            copy_for_threads(&c, op, ct_loop_of(op));
    return false;
}
