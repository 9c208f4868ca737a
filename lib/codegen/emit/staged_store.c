/* Stores accumulators through TMA. Each warp stages its own boxes, so warps need no barrier, and
 * the next tile's dots start while the last boxes drain. */
#include "codegen/emit/emitter.h"

typedef struct {
    const ct_op *op;
    const ct_panel *panel;
    const ct_value *value;
    ct_point held; /* in the accumulators' layout */
    int row, column;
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
    int map = e->plan->ops[b->op->id].staged_store->map;
    ct_point corner = ct_first_point(e, NULL, &b->panel->axes);
    for (int i = 0; i < corner.axes.count; i++)
        ct_rebase(&corner, corner.axes.at[i],
                  ct_thread_offset(e, b->held.layout, corner.axes.at[i], CT_LANE_DIGITS), 0);
    ct_move(&corner, b->panel->outer, b->row);
    ct_move(&corner, b->panel->inner, b->column);
    ct_reg *coordinates[CT_MAX_RANK];
    ct_box_coordinates(e, b->op, map, &corner, coordinates);

    ct_m_fence_async_shared(e->m);
    ct_m_sync_warp(e->m);
    ct_m_branch *branch = ct_m_if(e->m, ct_m_elect(e->m));
    ct_m_tma_store(e->m, buffer, ct_kernel_argument(e, (ct_slot){CT_SLOT_TENSOR_MAP, map, 0}),
                   e->plan->maps.at[map].rank, coordinates);
    ct_m_tma_commit(e->m);
    ct_m_end_if(e->m, branch, 0, NULL);
}

void ct_emit_staged_store(ct_emitter *e, const ct_op *op)
{
    const ct_plan *plan = e->plan;
    const ct_panel *panel = &plan->ops[op->id].staged_store->panel;
    const ct_layout *layout = plan->ops[op->id].layout;
    box b = {op,
             panel,
             op->operands[e->kernel->params.at[op->param].rank],
             ct_first_point(e, layout, &panel->axes),
             0,
             0};
    ct_order_access(e, op);
    ct_reg *own = ct_m_binary(
        e->m, CT_ADD, ct_shared_at(e, plan->store_offset),
        ct_m_with(e->m, CT_MUL, e->warp, (int64_t)plan->store_boxes * plan->store_box_bytes));
    int sent = 0, slots_per_box = panel->inner_size / 4;
    for (int row = 0; row < ct_slot_count(layout, panel->outer); row += 2) {
        for (int column = 0; column < ct_slot_count(layout, panel->inner);
             column += slots_per_box, sent++) {
            b.row = ct_slot_offset(layout, panel->outer, row);
            b.column = ct_slot_offset(layout, panel->inner, column);
            if (sent == 0 || sent >= plan->store_boxes) {
                ct_m_tma_wait(e->m, sent ? plan->store_boxes - 1 : 0, true);
                ct_m_sync_warp(e->m);
            }
            ct_reg *buffer = ct_m_with(e->m, CT_ADD, own,
                                       (int64_t)(sent % plan->store_boxes) * plan->store_box_bytes);
            if (ct_dtype_bytes(panel->type) == 2)
                write_matrices(e, &b, buffer);
            else
                write_pairs(e, &b, buffer);
            send(e, &b, buffer);
        }
    }
}
