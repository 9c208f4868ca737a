/* Finds the stores of accumulators that could go through shared memory and TMA, and shapes their
 * boxes. They do if `allocate` finds room.
 *
 *     store c[m: 128, n: 208] of bf16     each warp: 16 rows, as 3 boxes of 128 bytes and 1 of 32
 */
#include "codegen/passes/passes.h"

/* The wgmma whose accumulators have this layout, or NULL. */
static const ct_mma *dot_laid_out_as(const ct_gpu_kernel *g, const ct_layout *layout,
                                     const ct_axes *axes)
{
    CT_EACH_NESTED_OP (op, g->kernel) {
        const ct_mma *dot = ct_is_mma(op) ? op->gpu->mma : NULL;
        if (dot && dot->kind == CT_DOT_WGMMA && ct_axes_has(axes, dot->m) &&
            ct_axes_has(axes, dot->n) && ct_layouts_agree(dot->result, layout, axes))
            return dot;
    }
    return NULL;
}

/* TMA writes are not ordered with the block's other accesses, so none may follow or race them. */
static bool is_last_access(const ct_gpu_kernel *g, const ct_op *store)
{
    bool passed = false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        bool touches = ct_is_access(op) && op->param == store->param;
        if (op != store &&
            ((touches && (passed || ct_op_flags(op->code) & CT_WRITES)) || op->ordered))
            return false;
        passed |= op == store;
    }
    return !ct_loop_of(store);
}

static ct_obstacle tma_obstacle(const ct_gpu_kernel *g, const ct_op *store, const ct_mma *dot)
{
    const ct_param *param = &g->kernel->params.at[store->param];
    ct_axes axes = ct_working_axes(store);
    int dims[CT_MAX_AXES], bytes = ct_dtype_bytes(param->type);
    ct_bits mask;
    if (g->reserved_maps.count + CT_STORE_SHAPES > CT_MAX_TENSOR_MAPS)
        return CT_TOO_MANY_MAPS;
    if (axes.count != 2)
        return CT_NOT_ONE_MATRIX;
    if (param->mode == CT_ATOMIC)
        return CT_ATOMIC_TARGET;
    if (param->type == CT_BOOL || bytes > 4)
        return CT_UNSTAGED_TYPE;
    if (!ct_is_constant(store->operands[param->rank + 1], &mask) || !mask)
        return CT_MASKED;
    ct_obstacle obstacle = ct_box_obstacle(g->facts, store, dims);
    if (obstacle)
        return obstacle;
    if (!g->key->tensors[store->param].whole_vectors)
        return CT_RAGGED_ROWS;
    if (ct_contiguity_of(g->facts, store).axis != dot->n)
        return CT_STORED_ACROSS;
    if (dot->m->width != dot->m_size || dot->n->width != dot->n_size ||
        dot->n_share * bytes % CT_VECTOR_BYTES || ct_copy_digits(dot->result, &axes))
        return CT_PARTIAL_INSTRUCTIONS;
    for (int d = 0; d < param->rank; d++)
        if (ct_facts_of(g->facts, store->operands[d])->range.lo < 0)
            return CT_MAY_BE_NEGATIVE;
    for (int i = 0; i < axes.count; i++)
        if (!ct_range_ends_with_tensor(g->facts, store, dims[i]) &&
            !ct_can_clip(g->facts, store, dims[i]))
            return CT_RANGE_ENDS_EARLY;
    return is_last_access(g, store) ? CT_NO_OBSTACLE : CT_NOT_LAST_ACCESS;
}

static void shape_boxes(ct_gpu_kernel *g, ct_op *store, const ct_mma *dot, ct_buffer *buffer)
{
    ct_staging *staging = store->gpu->staging = CT_NEW(g->c, ct_staging);
    ct_dtype type = g->kernel->params.at[store->param].type;
    ct_axes axes = ct_working_axes(store);
    store->gpu->buffer = buffer;
    for (int d = 0; d < g->kernel->params.at[store->param].rank; d++)
        if (store->operands[d]->axes.count && !ct_range_ends_with_tensor(g->facts, store, d))
            store->gpu->box.clipped = 1 + d;
    for (int left = ct_bytes_of(type, dot->n_share), bytes = CT_WIDEST_SWIZZLE; left;
         left %= bytes, bytes /= 2) {
        if (left < bytes)
            continue;
        ct_shared_layout shape = ct_swizzled_layout(type, &axes, dot->n, dot->m);
        shape.inner_size = ct_lanes_in(type, bytes);
        shape.outer_size = CT_STORE_ROWS;
        shape.swizzle = bytes;
        ct_reserve_map(g, store, &shape, CT_STORE_ROWS, CT_MAX_TENSOR_MAPS);
        staging->at[staging->count++] = (struct ct_staged_boxes){shape, left / bytes};
        buffer->stage_bytes = ct_max(buffer->stage_bytes, (int)ct_shared_tile_bytes(&shape));
    }
}

bool ct_choose_staging(ct_gpu_kernel *g)
{
    ct_buffer *buffer = NULL;
    bool has_dots = false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        has_dots |= ct_is_mma(op);
        if (op->code != CT_OP_STORE || !has_dots)
            continue;
        ct_axes axes = ct_working_axes(op);
        const ct_mma *dot = dot_laid_out_as(g, op->gpu->layout, &axes);
        op->gpu->obstacle = dot ? tma_obstacle(g, op, dot) : CT_NO_OBSTACLE;
        if (!dot || op->gpu->obstacle)
            continue;
        if (!buffer) {
            buffer = ct_add_buffer(g, CT_STORE_BUFFER, op, 0, CT_SWIZZLE_ALIGNMENT);
            buffer->most_stages = CT_MOST_STORE_BOXES;
        }
        shape_boxes(g, op, dot, buffer);
    }
    return false;
}
