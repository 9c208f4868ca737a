/* The producer warp's filling of one slot of a TMA ring. */
#include "codegen/emit/emitter.h"

/* TMA zeroes only what is outside the tensor, so it cannot load a summed range that ends inside. */
static ct_reg *ends_inside(ct_emitter *e, const ct_stream *stream)
{
    const ct_op *load = stream->load;
    const ct_param *param = &e->kernel->params.at[load->param];
    ct_point origin = ct_first_point(e, NULL, &stream->panel.axes);
    ct_reg *any = ct_bool(e, false);
    for (int d = 0; d < param->rank; d++) {
        if (ct_ends_with_tensor(e->plan, stream, d))
            continue;
        const ct_axis *axis = load->operands[d]->axes.at[0];
        ct_reg *length = e->lengths[axis->id];
        ct_reg *end =
            ct_m_binary(e->m, CT_ADD, ct_element_as(e, CT_I64, load->operands[d], &origin),
                        ct_m_cast(e->m, CT_I64, length));
        ct_reg *is_inside =
            ct_m_binary(e->m, CT_LT, end, ct_element_as(e, CT_I64, param->extents[d], NULL));
        /* An empty tile has no first position to work from. */
        is_inside = ct_m_binary(e->m, CT_OR, is_inside, ct_m_with(e->m, CT_EQ, length, 0));
        any = ct_m_binary(e->m, CT_OR, any,
                          ct_and(e, ct_m_with(e->m, CT_LT, length, axis->width), is_inside));
    }
    return any;
}

static int box_bytes(const ct_stream *stream)
{
    return stream->box_rows * stream->panel.swizzle;
}

static void load_boxes(ct_emitter *e, const ct_stream *stream, ct_reg *barrier, int first, int end,
                       ct_reg *receivers)
{
    const ct_panel *panel = &stream->panel;
    ct_axes plane_axes = ct_plane_axes(panel);
    ct_point point = ct_first_point(e, NULL, &panel->axes),
             planes = ct_first_point(e, NULL, &plane_axes);
    ct_reg *map = ct_kernel_argument(e, (ct_slot){CT_SLOT_TENSOR_MAP, stream->map, 0});
    int across = ct_boxes_across(stream), per_plane = ct_box_count(stream) / planes.count;
    for (int box = first; box < end; box++) {
        ct_seek(&planes, box / per_plane);
        ct_follow(&point, &planes);
        ct_move(&point, panel->inner, box % across * ct_lanes_in(panel->type, panel->swizzle));
        ct_move(&point, panel->outer, box % per_plane / across * stream->box_rows);
        ct_reg *coordinates[CT_MAX_RANK];
        ct_box_coordinates(e, stream->load, stream->map, &point, coordinates);
        ct_m_tma_load(e->m, ct_panel_address(e, panel, ct_stream_buffer(e, stream), &point), map,
                      barrier, e->plan->maps.at[stream->map].rank, coordinates, receivers);
    }
}

static void load_stream(ct_emitter *e, const ct_stream *stream, ct_reg *barrier)
{
    int count = ct_box_count(stream);
    if (stream->team < 0) {
        load_boxes(e, stream, barrier, 0, count, NULL);
        return;
    }
    ct_reg *partners = ct_team_partners(e, stream->team);
    ct_m_branch *alone = ct_m_if(e->m, ct_m_with(e->m, CT_EQ, ct_team_width(e, stream->team), 1));
    load_boxes(e, stream, barrier, 0, count, NULL);
    ct_m_else(e->m, alone, 0, NULL);
    ct_m_branch *first = ct_m_if(e->m, ct_m_with(e->m, CT_EQ, ct_team_place(e, stream->team), 0));
    load_boxes(e, stream, barrier, 0, count / 2, partners);
    ct_m_else(e->m, first, 0, NULL);
    load_boxes(e, stream, barrier, count / 2, count, partners);
    ct_m_end_if(e->m, first, 0, NULL);
    ct_m_end_if(e->m, alone, 0, NULL);
}

static void fill_with_tma(ct_emitter *e, const ct_ring *ring, ct_reg *full)
{
    int bytes = 0;
    for (int i = 0; i < ring->streams.count; i++)
        bytes += ct_box_count(ring->streams.at[i]) * box_bytes(ring->streams.at[i]);
    ct_m_branch *branch = ct_m_if(e->m, ct_m_elect(e->m));
    ct_m_mbarrier_expect(e->m, full, bytes);
    for (int i = 0; i < ring->streams.count; i++)
        load_stream(e, ring->streams.at[i], full);
    ct_m_end_if(e->m, branch, 0, NULL);
}

static void fill_with_copies(ct_emitter *e, const ct_ring *ring, ct_reg *full)
{
    for (int i = 0; i < ring->streams.count; i++)
        ct_copy_stream(e, ring->streams.at[i], ct_stream_buffer(e, ring->streams.at[i]), ct_lane(e),
                       CT_WARP);
    ct_m_copy_commit(e->m);
    ct_m_copy_wait(e->m, 0);
    ct_m_fence_async_shared(e->m);
    ct_m_sync_warp(e->m);
    ct_m_mbarrier_arrive(e->m, full, ct_m_elect(e->m));
}

static void fill(ct_emitter *e, const ct_ring *ring)
{
    ct_reg *full = ct_ring_barrier(e, ring, e->rings[ring->id].held_slot, false);
    ct_reg *is_ragged = ct_bool(e, false);
    for (int i = 0; i < ring->streams.count; i++)
        is_ragged = ct_m_binary(e->m, CT_OR, is_ragged, ends_inside(e, ring->streams.at[i]));
    ct_bits always;
    if (ct_reg_is_constant(is_ragged, &always) && !always) {
        fill_with_tma(e, ring, full);
        return;
    }
    ct_m_branch *branch = ct_m_if(e->m, is_ragged);
    fill_with_copies(e, ring, full);
    ct_m_else(e->m, branch, 0, NULL);
    fill_with_tma(e, ring, full);
    ct_m_end_if(e->m, branch, 0, NULL);
}

/* Opens a branch for the warp that fills the ring, in which its next slot is free. */
static ct_m_branch *claim_slot(ct_emitter *e, const ct_ring *ring)
{
    /* A new barrier counts as having completed the phase before its first. */
    ct_reg *freed = ct_m_with(e->m, CT_XOR, e->rings[ring->id].phase, 1);
    ct_advance_ring(e, ring);
    ct_m_branch *branch = ct_m_if(e->m, ct_m_with(e->m, CT_EQ, e->producer, ring->producer));
    ct_m_mbarrier_wait(e->m, ct_ring_barrier(e, ring, e->rings[ring->id].held_slot, true), freed);
    return branch;
}

void ct_produce(ct_emitter *e, const ct_ring *ring)
{
    ct_m_branch *branch = claim_slot(e, ring);
    fill(e, ring);
    ct_m_end_if(e->m, branch, 0, NULL);
}

void ct_produce_piece(ct_emitter *e, const ct_stream *piece)
{
    ct_m_branch *branch = claim_slot(e, piece->ring);
    ct_m_branch *elected = ct_m_if(e->m, ct_m_elect(e->m));
    ct_reg *full = ct_ring_barrier(e, piece->ring, e->rings[piece->ring->id].held_slot, false);
    ct_m_mbarrier_expect(e->m, full, (piece->end_slab - piece->first_slab) * box_bytes(piece));
    load_boxes(e, piece, full, piece->first_slab, piece->end_slab, NULL);
    ct_m_end_if(e->m, elected, 0, NULL);
    ct_m_end_if(e->m, branch, 0, NULL);
}

/* All blocks end their loops together, so the slabs are spread over the trips. */
void ct_prefetch_pieces(ct_emitter *e, const ct_op *loop, const ct_counters *at)
{
    enum { TRIPS_APART = 4 };
    const ct_stream *piece = e->plan->ops[loop->id].prefetched;
    if (!piece || !e->is_producer)
        return;
    const ct_panel *panel = &piece->panel;
    int slabs = ct_boxes_across(piece);
    ct_m_branch *late = ct_m_if(
        e->m, ct_m_unary(e->m, CT_NOT, ct_has_more_trips(e, loop, at, slabs * TRIPS_APART + 1)));
    ct_reg *elected = ct_m_elect(e->m);
    for (int slab = 0; slab < slabs; slab++) {
        ct_reg *is_due = ct_has_trips_left(e, loop, at, (slabs - slab) * TRIPS_APART);
        ct_m_branch *due = ct_m_if(e->m, ct_and(e, is_due, elected));
        ct_point point = ct_first_point(e, NULL, &panel->axes);
        ct_move(&point, panel->inner, slab * ct_lanes_in(panel->type, panel->swizzle));
        ct_reg *coordinates[CT_MAX_RANK];
        ct_box_coordinates(e, piece->load, piece->map, &point, coordinates);
        ct_m_tma_prefetch(e->m, ct_kernel_argument(e, (ct_slot){CT_SLOT_TENSOR_MAP, piece->map, 0}),
                          e->plan->maps.at[piece->map].rank, coordinates);
        ct_m_end_if(e->m, due, 0, NULL);
    }
    ct_m_end_if(e->m, late, 0, NULL);
}

void ct_finish_producing(ct_emitter *e)
{
    for (int i = 0; i < e->plan->rings.count; i++) {
        const ct_ring *ring = e->plan->rings.at[i];
        for (int slot = 0; ring->is_shared && slot < ring->slots; slot++)
            ct_m_end_if(e->m, claim_slot(e, ring), 0, NULL);
    }
}
