/* A producer warp's filling of one stage. */
#include "codegen/lower/lowering.h"

#define EACH_COPY(copy, commit)             \
    CT_EACH_OP (copy, (commit)->regions[0]) \
        if ((copy)->code == CT_OP_COPY_ASYNC)

/* TMA zeroes only what is outside the tensor, so it cannot load a summed range that ends inside,
 * unless its boxes are clipped. */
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

/* The rows that one thread block loads of a box. A pair loads half each. */
static ct_reg *own_rows(ct_lowerer *l, const ct_box *box)
{
    ct_reg *rows = ct_m_const(l->m, CT_I32, (ct_bits)box->rows);
    if (!box->multicast)
        return rows;
    return ct_m_select(l->m, ct_m_with(l->m, CT_EQ, ct_multicast_width(l, box->multicast - 1), 1),
                       rows, ct_m_with(l->m, CT_SHR, rows, 1));
}

/* A cropped copy loads the tensor's last box, which may be short, in place of any from there on. */
typedef struct {
    ct_reg *row, *rows;
} last_box;

static last_box find_last_box(ct_lowerer *l, const ct_op *copy)
{
    ct_machine *m = l->m;
    const ct_box *box = &copy->gpu->box;
    int dim = ct_row_dimension(copy, &copy->gpu->shape);
    ct_reg *extent = ct_element_as(l, CT_I32, l->kernel->params.at[copy->param].extents[dim], NULL);
    ct_reg *last = ct_m_cast(m, CT_U32, ct_m_with(m, CT_SUB, extent, 1));
    ct_reg *beyond = ct_m_cast(m, CT_I32, ct_m_with(m, CT_REM, last, box->rows));
    ct_reg *rows = own_rows(l, box);
    if (box->multicast)
        beyond = ct_m_select(m, ct_m_binary(m, CT_LT, beyond, rows), beyond,
                             ct_m_binary(m, CT_SUB, beyond, rows));
    rows = ct_m_with(m, CT_ADD, beyond, 1);
    return (last_box){ct_m_binary(m, CT_SUB, extent, rows), rows};
}

/* What multicast and cropping make of a box. None of it changes within the copy's loop. */
typedef struct {
    ct_reg *skipped_rows, *skipped_bytes, *receivers; /* the last is NULL without multicast */
    ct_reg *row, *map;                                /* both NULL unless it is cropped */
} box_part;

static box_part own_part(ct_lowerer *l, const ct_op *copy, const ct_point *corner)
{
    ct_machine *m = l->m;
    const ct_gpu_op *own = copy->gpu;
    int entry = own->box.multicast - 1;
    ct_reg *place = entry < 0 ? ct_u32(l, 0) : ct_multicast_place(l, entry);
    box_part part = {
        .skipped_rows = ct_m_cast(m, CT_I32, ct_m_with(m, CT_MUL, place, own->box.rows / 2)),
        .skipped_bytes =
            ct_m_with(m, CT_MUL, place, (int64_t)own->box.rows / 2 * own->shape.swizzle),
        .receivers = entry < 0 ? NULL : ct_m_cast(m, CT_U16, ct_multicast_partners(l, entry))};
    if (!own->box.is_cropped)
        return part;
    ct_reg *maps[2], *last_row = find_last_box(l, copy).row;
    for (int is_last = 0; is_last < 2; is_last++) {
        int number = ct_map_number(l, ct_map_for_copy(l->g, copy, is_last));
        maps[is_last] = ct_kernel_argument(l, (ct_slot){CT_SLOT_TENSOR_MAP, number, 0});
    }
    const ct_value *index = copy->operands[ct_row_dimension(copy, &own->shape)];
    ct_reg *row =
        ct_m_binary(m, CT_ADD, ct_element_as(l, CT_I32, index, corner), part.skipped_rows);
    part.map = ct_m_select(m, ct_m_binary(m, CT_LT, row, last_row), maps[0], maps[1]);
    part.row = ct_m_binary(m, CT_MIN, row, last_row);
    return part;
}

static void load_box(ct_lowerer *l, const ct_op *copy, int box, ct_reg *barrier)
{
    ct_point corner = corner_of(l, copy->gpu, box);
    box_part part = own_part(l, copy, &corner);
    ct_box_place from =
        ct_box_place_of(l, copy, ct_map_number(l, ct_map_for_copy(l->g, copy, false)), &corner);
    ct_reg *to = ct_swizzled_address(
        l, &copy->gpu->shape, ct_scalar(l, copy->operands[copy->operand_count - 1]), &corner);
    ct_reg **row = &from.coordinates[ct_map_for_copy(l->g, copy, true).rows_at];
    *row = part.row ? part.row : ct_m_binary(l->m, CT_ADD, *row, part.skipped_rows);
    ct_m_tma_load(l->m, ct_m_binary(l->m, CT_ADD, to, part.skipped_bytes),
                  part.map ? part.map : from.map, barrier, from.rank, from.coordinates,
                  part.receivers);
}

/* From this thread block's loads and its partner's. */
static ct_reg *arriving_bytes(ct_lowerer *l, const ct_op *copy)
{
    ct_machine *m = l->m;
    const ct_gpu_op *own = copy->gpu;
    int all_rows = (end_box(own) - own->box.first_atom) * own->box.rows;
    if (!own->box.is_cropped)
        return ct_u32(l, (int64_t)all_rows * own->shape.swizzle);
    int height = ct_round_up(ct_width(own->shape.outer), own->box.rows);
    ct_point origin = ct_first_point(l, NULL, &own->shape.axes);
    ct_reg *top =
        ct_element_as(l, CT_I32, copy->operands[ct_row_dimension(copy, &own->shape)], &origin);
    ct_reg *rows = own_rows(l, &own->box), *total = ct_m_const(m, CT_I32, 0), *none = total;
    last_box last = find_last_box(l, copy);
    for (int down = 0; down < height; down += own->box.rows >> (own->box.multicast != 0)) {
        ct_reg *is_whole = ct_m_binary(m, CT_LT, ct_m_with(m, CT_ADD, top, down), last.row);
        ct_reg *loaded = ct_m_select(m, is_whole, rows, last.rows);
        if (down % own->box.rows) /* without a partner, there is no second half */
            loaded = ct_m_select(m, ct_m_with(m, CT_EQ, rows, own->box.rows), none, loaded);
        total = ct_m_binary(m, CT_ADD, total, loaded);
    }
    return ct_m_with(m, CT_MUL, ct_m_cast(m, CT_U32, total),
                     (int64_t)all_rows / height * own->shape.swizzle);
}

static ct_reg *stage_bytes(ct_lowerer *l, const ct_op *commit)
{
    ct_reg *bytes = ct_u32(l, 0);
    EACH_COPY(copy, commit)
    bytes = ct_m_binary(l->m, CT_ADD, bytes, arriving_bytes(l, copy));
    return bytes;
}

/* A producer is one warp, so its loop takes as long as its instructions' latencies together. */
void ct_prepare_copies(ct_lowerer *l, const ct_op *loop)
{
    CT_EACH_OP (commit, loop->regions[0]) {
        if (commit->code != CT_OP_COMMIT || !ct_is_on(commit, CT_TMA_PIPELINE))
            continue;
        stage_bytes(l, commit);
        EACH_COPY(copy, commit)
        for (int box = copy->gpu->box.first_atom; box < end_box(copy->gpu); box++) {
            ct_point corner = corner_of(l, copy->gpu, box);
            own_part(l, copy, &corner);
        }
    }
}

static void fill_with_tma(ct_lowerer *l, const ct_op *commit, ct_reg *full)
{
    ct_reg *bytes = stage_bytes(l, commit);
    ct_m_branch *branch = ct_m_if(l->m, ct_m_elect(l->m));
    ct_m_mbarrier_expect(l->m, full, bytes);
    EACH_COPY(copy, commit)
    for (int box = copy->gpu->box.first_atom; box < end_box(copy->gpu); box++)
        load_box(l, copy, box, full);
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
    ct_box_place from = ct_box_place_of(
        l, op, ct_map_number(l, ct_map_for(l->facts, op, &op->gpu->shape, op->gpu->box.rows)),
        &corner);
    ct_m_tma_prefetch(l->m, from.map, from.rank, from.coordinates);
    ct_m_end_if(l->m, branch, 0, NULL);
}
