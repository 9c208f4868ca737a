/* Addresses within panels, and filling them with cp.async. */
#include "codegen/emit/emitter.h"

enum { SWIZZLE_ROWS = 8, MAX_UNROLLED_COPIES = 16 };

static ct_reg *scaled_base(ct_emitter *e, const ct_point *point, int i, int offset, int scale)
{
    ct_reg *lane = ct_m_with(e->m, CT_ADD, ct_m_cast(e->m, CT_U32, point->base[i]), offset);
    return ct_m_with(e->m, CT_MUL, lane, scale);
}

ct_offset ct_panel_offset(ct_emitter *e, const ct_panel *panel, const ct_point *point,
                          bool swizzled)
{
    int per_slab = ct_lanes_in(panel->type, panel->swizzle);
    int outer = ct_axes_find(&point->axes, panel->outer),
        inner = ct_axes_find(&point->axes, panel->inner);
    /* Whole slabs and groups of rows leave the swizzle alone, so they stay constants. */
    int row = swizzled ? point->offset[outer] % SWIZZLE_ROWS : 0;
    int column = swizzled ? point->offset[inner] % per_slab : 0;
    int fixed_columns = point->offset[inner] - column;
    ct_offset offset = {.constant = (point->offset[outer] - row) * panel->swizzle +
                                    fixed_columns / per_slab * ct_slab_bytes(panel) +
                                    ct_bytes_of(panel->type, fixed_columns % per_slab)};

    ct_reg *across = scaled_base(e, point, inner, column, ct_dtype_bytes(panel->type));
    if (ct_dtype_bits(panel->type) < 8)
        across = ct_m_with(e->m, CT_SHR, across, 1);
    ct_reg *down = scaled_base(e, point, outer, row, panel->swizzle);
    ct_reg *within = ct_m_with(e->m, CT_REM, across, panel->swizzle);
    if (swizzled)
        within = ct_m_binary(e->m, CT_XOR, within,
                             ct_m_with(e->m, CT_AND, ct_m_with(e->m, CT_SHR, down, 3),
                                       panel->swizzle - CT_VECTOR_BYTES));
    ct_reg *slab = ct_m_with(e->m, CT_MUL, ct_m_with(e->m, CT_DIV, across, panel->swizzle),
                             ct_slab_bytes(panel));
    offset.variable = ct_m_binary(e->m, CT_ADD, ct_m_binary(e->m, CT_ADD, down, slab), within);

    ct_axes planes = ct_plane_axes(panel);
    for (int i = planes.count, stride = ct_plane_bytes(panel); i-- > 0;
         stride *= ct_width(planes.at[i])) {
        int at = ct_axes_find(&point->axes, planes.at[i]);
        offset.variable =
            ct_m_binary(e->m, CT_ADD, offset.variable, scaled_base(e, point, at, 0, stride));
        offset.constant += point->offset[at] * stride;
    }
    return offset;
}

ct_reg *ct_panel_address(ct_emitter *e, const ct_panel *panel, ct_reg *buffer,
                         const ct_point *point)
{
    ct_offset offset = ct_panel_offset(e, panel, point, true);
    return ct_m_with(e->m, CT_ADD, ct_m_binary(e->m, CT_ADD, buffer, offset.variable),
                     offset.constant);
}

/* How many elements, up to `vector`, exist from a point on and are inside the tensor: a u32. */
static ct_reg *elements_left(ct_emitter *e, const ct_stream *stream, const ct_point *point,
                             const ct_place *place, int vector)
{
    const ct_op *load = stream->load;
    const ct_axis *inner = stream->panel.inner;
    ct_reg *left = ct_u32(e, vector);
    if (ct_axes_has(&stream->summed, inner) && ct_length_divisor(e->facts, inner) < vector) {
        int i = ct_axes_find(&point->axes, inner);
        ct_reg *lane = ct_m_with(e->m, CT_ADD, point->base[i], point->offset[i]);
        left = ct_m_binary(
            e->m, CT_MIN, left,
            ct_m_cast(e->m, CT_U32, ct_m_binary(e->m, CT_SUB, e->lengths[inner->id], lane)));
    }
    if (!ct_bounds_are_steady(e, load, vector)) {
        int unit = e->plan->key->tensors[load->param].unit_dim;
        ct_reg *extent =
            ct_element_as(e, CT_I64, e->kernel->params.at[load->param].extents[unit], NULL);
        ct_reg *room =
            ct_m_binary(e->m, CT_SUB, extent, ct_m_cast(e->m, CT_I64, place->unit_index));
        left = ct_m_binary(e->m, CT_MIN, left,
                           ct_m_cast(e->m, CT_U32, ct_m_with(e->m, CT_MIN, room, vector)));
    }
    return left;
}

static void copy_vector(ct_emitter *e, const ct_stream *stream, ct_reg *buffer,
                        const ct_point *point)
{
    int bytes = ct_dtype_bytes(stream->panel.type);
    ct_place place = ct_place_of(e, stream->load, point);
    ct_reg *left = elements_left(e, stream, point, &place, CT_VECTOR_BYTES / bytes);
    ct_m_copy_async(
        e->m, ct_panel_address(e, &stream->panel, buffer, point), place.address,
        ct_m_select(e->m, place.guard, ct_m_with(e->m, CT_MUL, left, bytes), ct_u32(e, 0)));
}

/* Places the point at the `index`th vector of the panel, of which it has `count`. */
static void place_vector(ct_emitter *e, const ct_panel *panel, ct_point *point, ct_reg *index,
                         int count)
{
    int vector = CT_VECTOR_BYTES / ct_dtype_bytes(panel->type);
    ct_axes planes = ct_plane_axes(panel);
    for (int i = 0; i < 2 + planes.count; i++) {
        const ct_axis *axis = i == 0 ? panel->inner : i == 1 ? panel->outer : planes.at[i - 2];
        int size = i == 0   ? panel->inner_size / vector
                   : i == 1 ? panel->outer_size
                            : ct_width(axis);
        int scale = i == 0 ? vector : 1;
        ct_reg *digit = count == 1      ? ct_u32(e, 0)
                        : count <= size ? index
                                        : ct_m_with(e->m, CT_REM, index, size);
        ct_rebase(point, axis, ct_m_cast(e->m, CT_I32, ct_m_with(e->m, CT_MUL, digit, scale)),
                  (ct_min(size, count) - 1) * scale);
        index = ct_m_with(e->m, CT_DIV, index, size);
        count = ct_ceil_div(count, size);
    }
}

void ct_copy_stream(ct_emitter *e, const ct_stream *stream, ct_reg *buffer, ct_reg *thread,
                    int threads)
{
    const ct_panel *panel = &stream->panel;
    ct_axes planes = ct_plane_axes(panel);
    int per_row = panel->inner_size * ct_dtype_bytes(panel->type) / CT_VECTOR_BYTES;
    int per_plane = per_row * panel->outer_size, count = per_plane * (int)ct_tile_size(&planes);
    ct_point point = ct_first_point(e, NULL, &panel->axes);

    if (threads % per_row == 0 && per_plane % threads == 0 &&
        count <= MAX_UNROLLED_COPIES * threads && !e->is_producer) {
        ct_point plane = ct_first_point(e, NULL, &planes);
        place_vector(e, panel, &point, thread, threads);
        for (int first = 0; first < count; first += threads) {
            ct_seek(&plane, first / per_plane);
            ct_follow(&point, &plane);
            ct_move(&point, panel->outer, first % per_plane / per_row);
            copy_vector(e, stream, buffer, &point);
        }
        return;
    }
    ct_reg *index = thread;
    ct_m_loop *loop = ct_m_begin_loop(e->m, 1, &index);
    ct_m_loop_while(e->m, loop, ct_m_with(e->m, CT_LT, index, count));
    place_vector(e, panel, &point, index, count);
    copy_vector(e, stream, buffer, &point);
    index = ct_m_with(e->m, CT_ADD, index, threads);
    ct_m_end_loop(e->m, loop, &index);
}
