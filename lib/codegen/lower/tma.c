/* A producer warp's filling of one stage. */
#include "codegen/lower/lowering.h"

#define EACH_COPY(copy, commit)             \
    CT_EACH_OP (copy, (commit)->regions[0]) \
        if ((copy)->code == CT_OP_COPY_ASYNC)

/* TMA zeroes only what is outside the tensor, so it cannot load a summed range that ends inside. */
static ct_reg *ends_inside(ct_lowerer *l, const ct_op *copy)
{
    const ct_param *param = &l->kernel->params.at[copy->param];
    ct_point origin = ct_first_point(l, NULL, &copy->gpu->shape.axes);
    ct_reg *any = ct_bool(l, false);
    for (int d = 0; d < param->rank; d++) {
        if (ct_is_zero_filled(l->facts, copy, d))
            continue;
        const ct_axis *axis = copy->operands[d]->axes.at[0];
        ct_reg *length = l->lengths[axis->id];
        ct_reg *end =
            ct_m_binary(l->m, CT_ADD, ct_element_as(l, CT_I64, copy->operands[d], &origin),
                        ct_m_cast(l->m, CT_I64, length));
        ct_reg *is_inside =
            ct_m_binary(l->m, CT_LT, end, ct_element_as(l, CT_I64, param->extents[d], NULL));
        /* An empty tile has no first position to work from. */
        is_inside = ct_m_binary(l->m, CT_OR, is_inside, ct_m_with(l->m, CT_EQ, length, 0));
        any = ct_m_binary(l->m, CT_OR, any,
                          ct_and(l, ct_m_with(l->m, CT_LT, length, axis->width), is_inside));
    }
    return any;
}

static int end_box(const ct_gpu_op *copy)
{
    return copy->box.end_atom ? copy->box.end_atom : ct_box_count(&copy->shape, copy->box.rows);
}

/* The first position of a tile's box number `box`. */
static ct_point corner_of(ct_lowerer *l, const ct_gpu_op *copy, int box)
{
    const ct_shared_layout *shape = &copy->shape;
    ct_axes plane_axes = ct_plane_axes(shape);
    ct_point point = ct_first_point(l, NULL, &shape->axes);
    ct_point planes = ct_first_point(l, NULL, &plane_axes);
    int across = ct_atoms_across(shape);
    int per_plane = ct_box_count(shape, copy->box.rows) / planes.count;
    ct_seek(&planes, box / per_plane);
    ct_follow(&point, &planes);
    ct_move(&point, shape->inner, box % across * ct_lanes_in(shape->type, shape->swizzle));
    ct_move(&point, shape->outer, box % per_plane / across * copy->box.rows);
    return point;
}

static void load_boxes(ct_lowerer *l, const ct_op *copy, ct_reg *barrier, int first, int end,
                       ct_reg *receivers)
{
    const ct_shared_layout *shape = &copy->gpu->shape;
    int map = ct_map_number(l, copy, shape, copy->gpu->box.rows);
    ct_reg *view = ct_scalar(l, copy->operands[copy->operand_count - 1]);
    for (int box = first; box < end; box++) {
        ct_point corner = corner_of(l, copy->gpu, box);
        ct_box_place from = ct_box_place_of(l, copy, map, &corner);
        ct_m_tma_load(l->m, ct_swizzled_address(l, shape, view, &corner), from.map, barrier,
                      from.rank, from.coordinates, receivers);
    }
}

static void load_tile(ct_lowerer *l, const ct_op *copy, ct_reg *barrier)
{
    int count = end_box(copy->gpu), entry = copy->gpu->box.multicast - 1;
    if (entry < 0) {
        load_boxes(l, copy, barrier, copy->gpu->box.first_atom, count, NULL);
        return;
    }
    ct_reg *partners = ct_multicast_partners(l, entry);
    ct_m_branch *alone = ct_m_if(l->m, ct_m_with(l->m, CT_EQ, ct_multicast_width(l, entry), 1));
    load_boxes(l, copy, barrier, 0, count, NULL);
    ct_m_else(l->m, alone, 0, NULL);
    ct_m_branch *first = ct_m_if(l->m, ct_m_with(l->m, CT_EQ, ct_multicast_place(l, entry), 0));
    load_boxes(l, copy, barrier, 0, count / 2, partners);
    ct_m_else(l->m, first, 0, NULL);
    load_boxes(l, copy, barrier, count / 2, count, partners);
    ct_m_end_if(l->m, first, 0, NULL);
    ct_m_end_if(l->m, alone, 0, NULL);
}

static void fill_with_tma(ct_lowerer *l, const ct_op *commit, ct_reg *full)
{
    int bytes = 0;
    EACH_COPY(copy, commit)
    bytes += (end_box(copy->gpu) - copy->gpu->box.first_atom) * copy->gpu->box.rows *
             copy->gpu->shape.swizzle;
    ct_m_branch *branch = ct_m_if(l->m, ct_m_elect(l->m));
    ct_m_mbarrier_expect(l->m, full, ct_u32(l, bytes));
    EACH_COPY(copy, commit)
    load_tile(l, copy, full);
    ct_m_end_if(l->m, branch, 0, NULL);
}

static void fill_with_cp_async(ct_lowerer *l, const ct_op *commit, ct_reg *full)
{
    EACH_COPY(copy, commit)
    ct_copy_by_threads(l, copy, ct_lane(l), CT_WARP);
    ct_m_copy_commit(l->m);
    ct_m_copy_wait(l->m, 0);
    ct_m_fence_async_shared(l->m);
    ct_m_sync_warp(l->m);
    ct_m_mbarrier_arrive(l->m, full, ct_m_elect(l->m));
}

void ct_emit_tma_commit(ct_lowerer *l, const ct_op *op)
{
    ct_reg *full = ct_mbarrier(l, op->gpu->buffer, ct_scalar(l, op->operands[0]), false);
    ct_reg *is_ragged = ct_bool(l, false);
    for (const ct_op *inner = op->regions[0]->first; inner->next; inner = inner->next)
        if (inner->code == CT_OP_COPY_ASYNC)
            is_ragged = ct_m_binary(l->m, CT_OR, is_ragged, ends_inside(l, inner));
        else
            ct_emit_op(l, inner);
    ct_bits always;
    if (ct_reg_is_constant(is_ragged, &always) && !always) {
        fill_with_tma(l, op, full);
        return;
    }
    ct_m_branch *branch = ct_m_if(l->m, is_ragged);
    fill_with_cp_async(l, op, full);
    ct_m_else(l->m, branch, 0, NULL);
    fill_with_tma(l, op, full);
    ct_m_end_if(l->m, branch, 0, NULL);
}

void ct_emit_prefetch(ct_lowerer *l, const ct_op *op)
{
    ct_reg *guard = ct_scalar(l, op->operands[op->operand_count - 1]);
    ct_m_branch *branch = ct_m_if(l->m, ct_and(l, guard, ct_m_elect(l->m)));
    ct_point corner = corner_of(l, op->gpu, op->gpu->box.first_atom);
    ct_box_place from =
        ct_box_place_of(l, op, ct_map_number(l, op, &op->gpu->shape, op->gpu->box.rows), &corner);
    ct_m_tma_prefetch(l->m, from.map, from.rank, from.coordinates);
    ct_m_end_if(l->m, branch, 0, NULL);
}
