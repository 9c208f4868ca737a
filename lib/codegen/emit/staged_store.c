/* Stores accumulators through TMA. Each warp stages its own boxes, so warps need no barrier, and
 * the next tile's dots start while the last boxes drain. */
#include "codegen/emit/emitter.h"

typedef struct {
    const ct_op *op;
    const ct_panel *panel;
    const ct_value *value;
    ct_point held; /* in the accumulators' layout */
    int map, row, column;
} box;

/* Two neighbouring elements of this thread, at offsets within the box. */
static void get_pair(ct_emitter *e, box *b, int row, int column, ct_reg **pair)
{
    ct_move(&b->held, b->panel->outer, b->row + row);
    for (int i = 0; i < 2; i++) {
        ct_move(&b->held, b->panel->inner, b->column + column + i);
        pair[i] = ct_element(e, b->value, &b->held);
    }
}

static ct_reg *address_in_box(ct_emitter *e, const box *b, ct_reg *buffer, ct_reg *lane_row,
                              ct_reg *lane_column, int row, int column)
{
    ct_point point = ct_first_point(e, NULL, &b->panel->axes);
    ct_rebase(&point, b->panel->outer, ct_m_cast(e->m, CT_I32, lane_row), 0);
    ct_rebase(&point, b->panel->inner, ct_m_cast(e->m, CT_I32, lane_column), 0);
    ct_move(&point, b->panel->outer, row);
    ct_move(&point, b->panel->inner, column);
    return ct_panel_address(e, b->panel, buffer, &point);
}

static void write_matrices(ct_emitter *e, box *b, ct_reg *buffer)
{
    ct_reg *lane_row = ct_m_with(e->m, CT_REM, ct_lane(e), CT_STORE_ROWS);
    ct_reg *lane_column =
        ct_m_with(e->m, CT_MUL, ct_m_with(e->m, CT_DIV, ct_lane(e), CT_STORE_ROWS), 8);
    for (int column = 0; column < b->panel->inner_size; column += 16) {
        ct_reg *words[4], *pair[2];
        for (int w = 0; w < 4; w++) {
            get_pair(e, b, w % 2 * 8, column + w / 2 * 8, pair);
            words[w] = ct_m_pack(e->m, pair);
        }
        ct_m_stmatrix(e->m, address_in_box(e, b, buffer, lane_row, lane_column, 0, column), false,
                      4, words);
    }
}

static void write_pairs(ct_emitter *e, box *b, ct_reg *buffer)
{
    ct_reg *lane_row = ct_m_with(e->m, CT_DIV, ct_lane(e), 4), *pair[2];
    ct_reg *lane_column = ct_m_with(e->m, CT_MUL, ct_m_with(e->m, CT_REM, ct_lane(e), 4), 2);
    for (int column = 0; column < b->panel->inner_size; column += 8) {
        for (int row = 0; row < CT_STORE_ROWS; row += 8) {
            get_pair(e, b, row, column, pair);
            ct_m_store(e->m, CT_SPACE_SHARED,
                       address_in_box(e, b, buffer, lane_row, lane_column, row, column),
                       ct_bool(e, true), 2, pair);
        }
    }
}

static void send(ct_emitter *e, const box *b, ct_reg *buffer)
{
    int map = b->map;
    ct_point corner = ct_first_point(e, NULL, &b->panel->axes);
    for (int i = 0; i < corner.axes.count; i++)
        ct_rebase(&corner, corner.axes.at[i],
                  ct_thread_offset(e, b->held.layout, corner.axes.at[i], CT_LANE_DIGITS), 0);
    ct_move(&corner, b->panel->outer, b->row);
    ct_move(&corner, b->panel->inner, b->column);
    ct_reg *coordinates[CT_MAX_RANK];
    ct_box_coordinates(e, b->op, map, &corner, coordinates);

    ct_m_tma_store(e->m, buffer, ct_kernel_argument(e, (ct_slot){CT_SLOT_TENSOR_MAP, map, 0}),
                   e->plan->maps.at[map].rank, coordinates);
}

static int boxes_down(const box *b)
{
    return ct_slot_count(b->held.layout, b->panel->outer) / 2;
}

/* Makes the values of the boxes in one column. */
static void emit_slice(ct_emitter *e, const box *b)
{
    e->slice.axis = b->panel->inner;
    e->slice.first = b->column;
    e->slice.end = b->column + b->panel->inner_size;
    CT_EACH_OP (op, b->op->parent) {
        if (e->plan->ops[op->id].sliced_by != b->op || !ct_is_emitted(e->plan, op))
            continue;
        ct_locate(e, op);
        if (op->code == CT_OP_LOAD)
            ct_emit_load(e, op);
        else
            (op->code == CT_OP_CALL ? ct_emit_call : ct_emit_map)(e, op);
    }
    ct_locate(e, b->op);
    e->slice.axis = NULL;
}

/* Moves to the warp's box number `index`, and gives its buffer. */
static ct_reg *go_to(ct_emitter *e, box *b, int index, int buffers)
{
    const ct_plan *plan = e->plan;
    b->row = ct_slot_offset(b->held.layout, b->panel->outer, index % boxes_down(b) * 2);
    const struct ct_box_shape *shape = plan->ops[b->op->id].staged_store->shapes;
    int across = index / boxes_down(b), lanes = 0;
    for (; across >= shape->across; across -= shape++->across)
        lanes += shape->across * shape->panel.inner_size;
    b->panel = &shape->panel;
    b->map = shape->map;
    b->column = ct_slot_offset(b->held.layout, b->panel->inner,
                               (lanes + across * b->panel->inner_size) / 4);
    ct_reg *own = ct_m_binary(
        e->m, CT_ADD, ct_shared_at(e, plan->store_offset),
        ct_m_with(e->m, CT_MUL, e->block_warp, (int64_t)plan->store_boxes * plan->store_box_bytes));
    return ct_m_with(e->m, CT_ADD, own, (int64_t)(index % buffers) * plan->store_box_bytes);
}

void ct_emit_staged_store(ct_emitter *e, const ct_op *op)
{
    const ct_staged_store *staged = e->plan->ops[op->id].staged_store;
    const ct_panel *panel = &staged->shapes[0].panel;
    const ct_layout *layout = e->plan->ops[op->id].layout;
    box b = {.op = op,
             .panel = panel,
             .value = op->operands[e->kernel->params.at[op->param].rank],
             .held = ct_first_point(e, layout, &panel->axes)};
    ct_order_access(e, op);
    /* Boxes go in batches, which share a fence. One batch drains while the next is written. */
    int count = 0, room = e->plan->store_boxes;
    for (int i = 0; i < staged->shape_count; i++)
        count += boxes_down(&b) * staged->shapes[i].across;
    int batch = ct_max(count <= room ? count : room / 2, 1), batches = room / batch;
    for (int first = 0; first < count; first += batch) {
        int end = ct_min(first + batch, count);
        if (first == 0 || first >= batches * batch) {
            ct_m_tma_wait(e->m, first ? batches - 1 : 0, true);
            ct_m_sync_warp(e->m);
        }
        for (int i = first; i < end; i++) {
            ct_reg *buffer = go_to(e, &b, i, batches * batch);
            if (b.row == 0)
                emit_slice(e, &b);
            (ct_dtype_bytes(panel->type) == 2 && b.panel->inner_size % 16 == 0
                 ? write_matrices
                 : write_pairs)(e, &b, buffer);
        }
        ct_m_fence_async_shared(e->m);
        ct_m_sync_warp(e->m);
        ct_m_branch *branch = ct_m_if(e->m, ct_m_elect(e->m));
        for (int i = first; i < end; i++)
            send(e, &b, go_to(e, &b, i, batches * batch));
        ct_m_tma_commit(e->m);
        ct_m_end_if(e->m, branch, 0, NULL);
    }
}
