/* Stores accumulators through TMA. Each warp stages its own boxes, so warps need no barrier, and
 * the next tile's dots start while the last boxes drain. */
#include "codegen/lower/lowering.h"

typedef struct {
    const ct_op *op;
    const ct_shared_layout *shape;
    const ct_value *value;
    ct_point held; /* in the accumulators' layout */
    int row, column;
} box;

/* Two neighbouring elements of this thread, at offsets within the box. */
static void get_pair(ct_lowerer *l, box *b, int row, int column, ct_reg **pair)
{
    ct_move(&b->held, b->shape->outer, b->row + row);
    for (int i = 0; i < 2; i++) {
        ct_move(&b->held, b->shape->inner, b->column + column + i);
        pair[i] = ct_element(l, b->value, &b->held);
    }
}

static ct_reg *address_in_box(ct_lowerer *l, const box *b, ct_reg *buffer, ct_reg *lane_row,
                              ct_reg *lane_column, int row, int column)
{
    ct_point point = ct_first_point(l, NULL, &b->shape->axes);
    ct_rebase(&point, b->shape->outer, ct_m_cast(l->m, CT_I32, lane_row), 0);
    ct_rebase(&point, b->shape->inner, ct_m_cast(l->m, CT_I32, lane_column), 0);
    ct_move(&point, b->shape->outer, row);
    ct_move(&point, b->shape->inner, column);
    return ct_swizzled_address(l, b->shape, buffer, &point);
}

static void write_matrices(ct_lowerer *l, box *b, ct_reg *buffer)
{
    ct_reg *lane_row = ct_m_with(l->m, CT_REM, ct_lane(l), CT_STORE_ROWS);
    ct_reg *lane_column =
        ct_m_with(l->m, CT_MUL, ct_m_with(l->m, CT_DIV, ct_lane(l), CT_STORE_ROWS), 8);
    for (int column = 0; column < b->shape->inner_size; column += 16) {
        ct_reg *words[4], *pair[2];
        for (int w = 0; w < 4; w++) {
            get_pair(l, b, w % 2 * 8, column + w / 2 * 8, pair);
            words[w] = ct_m_pack(l->m, pair);
        }
        ct_m_stmatrix(l->m, address_in_box(l, b, buffer, lane_row, lane_column, 0, column), false,
                      4, words);
    }
}

static void write_pairs(ct_lowerer *l, box *b, ct_reg *buffer)
{
    ct_reg *lane_row = ct_m_with(l->m, CT_DIV, ct_lane(l), 4), *pair[2];
    ct_reg *lane_column = ct_m_with(l->m, CT_MUL, ct_m_with(l->m, CT_REM, ct_lane(l), 4), 2);
    for (int column = 0; column < b->shape->inner_size; column += 8) {
        for (int row = 0; row < CT_STORE_ROWS; row += 8) {
            get_pair(l, b, row, column, pair);
            ct_m_store(l->m, CT_SPACE_SHARED,
                       address_in_box(l, b, buffer, lane_row, lane_column, row, column),
                       ct_bool(l, true), 2, pair);
        }
    }
}

static void send(ct_lowerer *l, const box *b, ct_reg *buffer)
{
    ct_point corner = ct_first_point(l, NULL, &b->shape->axes);
    for (int i = 0; i < corner.axes.count; i++)
        ct_rebase(&corner, corner.axes.at[i],
                  ct_thread_offset(l, b->held.layout, corner.axes.at[i], CT_LANE_DIGITS), 0);
    ct_move(&corner, b->shape->outer, b->row);
    ct_move(&corner, b->shape->inner, b->column);
    ct_box_place to = ct_box_place_of(
        l, b->op, ct_map_number(l, ct_map_for(l->facts, b->op, b->shape, CT_STORE_ROWS)), &corner);
    ct_m_tma_store(l->m, buffer, to.map, to.rank, to.coordinates);
}

static int boxes_down(const box *b)
{
    return ct_slot_count(b->held.layout, b->shape->outer) / 2;
}

/* Makes the values of the boxes in one column. */
static void lower_slice(ct_lowerer *l, const box *b)
{
    l->slice.axis = b->shape->inner;
    l->slice.first = b->column;
    l->slice.end = b->column + b->shape->inner_size;
    ct_emit_region(l, b->op->regions[0]);
    ct_locate(l, b->op);
    l->slice.axis = NULL;
}

/* Moves to the warp's box number `index`, and gives its buffer. */
static ct_reg *go_to(ct_lowerer *l, box *b, int index, int buffers)
{
    const ct_buffer *staging = b->op->gpu->buffer;
    b->row = ct_slot_offset(b->held.layout, b->shape->outer, index % boxes_down(b) * 2);
    const struct ct_staged_boxes *shape = b->op->gpu->staging->at;
    int across = index / boxes_down(b), lanes = 0;
    for (; across >= shape->across; across -= shape++->across)
        lanes += shape->across * shape->shape.inner_size;
    b->shape = &shape->shape;
    b->column = ct_slot_offset(b->held.layout, b->shape->inner,
                               (lanes + across * b->shape->inner_size) / 4);
    ct_reg *own = ct_m_binary(l->m, CT_ADD, ct_shared_at(l, staging->offset),
                              ct_m_with(l->m, CT_MUL, l->block_warp, ct_buffer_bytes(staging)));
    return ct_m_with(l->m, CT_ADD, own, (int64_t)(index % buffers) * staging->stage_bytes);
}

void ct_emit_store_async(ct_lowerer *l, const ct_op *op)
{
    const ct_staging *staged = op->gpu->staging;
    const ct_shared_layout *shape = &staged->at[0].shape;
    const ct_layout *layout = op->gpu->layout;
    box b = {.op = op,
             .shape = shape,
             .value = op->regions[0]->last->operands[0],
             .held = ct_first_point(l, layout, &shape->axes)};
    /* Boxes go in batches, which share a fence. One batch drains while the next is written. */
    int count = 0, room = op->gpu->buffer->stages;
    for (int i = 0; i < staged->count; i++)
        count += boxes_down(&b) * staged->at[i].across;
    int batch = ct_max(count <= room ? count : room / 2, 1), batches = room / batch;
    for (int first = 0; first < count; first += batch) {
        int end = ct_min(first + batch, count);
        if (first == 0 || first >= batches * batch) {
            ct_m_tma_wait(l->m, first ? batches - 1 : 0, true);
            ct_m_sync_warp(l->m);
        }
        for (int i = first; i < end; i++) {
            ct_reg *buffer = go_to(l, &b, i, batches * batch);
            if (b.row == 0)
                lower_slice(l, &b);
            (ct_dtype_bytes(shape->type) == 2 && b.shape->inner_size % 16 == 0
                 ? write_matrices
                 : write_pairs)(l, &b, buffer);
        }
        ct_m_fence_async_shared(l->m);
        ct_m_sync_warp(l->m);
        ct_m_branch *branch = ct_m_if(l->m, ct_m_elect(l->m));
        for (int i = first; i < end; i++)
            send(l, &b, go_to(l, &b, i, batches * batch));
        ct_m_tma_commit(l->m);
        ct_m_end_if(l->m, branch, 0, NULL);
    }
}
