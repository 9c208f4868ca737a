/* Fills a swizzled layout with cp.async, 16 bytes at a time. */
#include "codegen/lower/lowering.h"

enum { MAX_UNROLLED_COPIES = 16 };

/* How many elements, up to `vector`, exist from a point on and are inside the tensor: a u32. */
static ct_reg *elements_left(ct_lowerer *l, const ct_op *copy, const ct_point *point,
                             const ct_place *place, int vector)
{
    const ct_axis *inner = copy->gpu->shape.inner;
    ct_reg *left = ct_u32(l, vector);
    if (ct_axes_has(&copy->gpu->box.summed, inner) && ct_length_divisor(l->facts, inner) < vector) {
        int i = ct_axes_find(&point->axes, inner);
        ct_reg *lane = ct_m_with(l->m, CT_ADD, point->base[i], point->offset[i]);
        left = ct_m_binary(
            l->m, CT_MIN, left,
            ct_m_cast(l->m, CT_U32, ct_m_binary(l->m, CT_SUB, l->lengths[inner->id], lane)));
    }
    if (!ct_bounds_are_steady(l, copy, vector)) {
        int unit = l->key->tensors[copy->param].unit_dim;
        ct_reg *extent =
            ct_element_as(l, CT_I64, l->kernel->params.at[copy->param].extents[unit], NULL);
        ct_reg *room =
            ct_m_binary(l->m, CT_SUB, extent, ct_m_cast(l->m, CT_I64, place->unit_index));
        left = ct_m_binary(l->m, CT_MIN, left,
                           ct_m_cast(l->m, CT_U32, ct_m_with(l->m, CT_MIN, room, vector)));
    }
    return left;
}

/* Whether only the length of the outer axis can cut off the rows below one that is copied. */
static bool has_unchecked_rows(const ct_op *copy)
{
    for (int d = 0; d < copy->operand_count - 1; d++)
        if (ct_axes_has(&copy->operands[d]->axes, copy->gpu->shape.outer) &&
            !(copy->gpu->inside_dims >> d & 1))
            return false;
    return true;
}

/* The guard of a point, in a form that takes one comparison for each of a thread's rows. */
static ct_reg *row_guard(ct_lowerer *l, const ct_op *copy, const ct_point *point)
{
    const ct_axis *outer = copy->gpu->shape.outer;
    int i = ct_axes_find(&point->axes, outer);
    ct_point top = *point;
    ct_move(&top, outer, 0);
    ct_reg *rows = ct_m_select(l->m, ct_place_of(l, copy, &top).guard,
                               ct_m_binary(l->m, CT_SUB, l->lengths[outer->id], point->base[i]),
                               ct_m_int(l->m, CT_I32, 0));
    return ct_m_binary(l->m, CT_LT, ct_m_int(l->m, CT_I32, point->offset[i]), rows);
}

static void copy_vector(ct_lowerer *l, const ct_op *copy, const ct_point *point)
{
    const ct_shared_layout *shape = &copy->gpu->shape;
    ct_place place = ct_place_of(l, copy, point);
    if (shape->outer && ct_offset_along(point, shape->outer) && has_unchecked_rows(copy) &&
        !ct_reg_is_constant(l->lengths[shape->outer->id], NULL))
        place.guard = row_guard(l, copy, point);
    ct_reg *left = elements_left(l, copy, point, &place, ct_lanes_in(shape->type, CT_VECTOR_BYTES));
    ct_reg *bytes = ct_dtype_bits(shape->type) < 8
                        ? ct_m_with(l->m, CT_SHR, ct_m_with(l->m, CT_ADD, left, 1), 1)
                        : ct_m_with(l->m, CT_MUL, left, ct_dtype_bytes(shape->type));
    ct_reg *view = ct_scalar(l, copy->operands[copy->operand_count - 1]);
    ct_m_copy_async(l->m, ct_swizzled_address(l, shape, view, point), place.address,
                    ct_m_select(l->m, place.guard, bytes, ct_u32(l, 0)));
}

/* Places the point at the `index`th vector of the layout, of which it has `count`. */
static void place_vector(ct_lowerer *l, const ct_shared_layout *shape, ct_point *point,
                         ct_reg *index, int count)
{
    int vector = ct_lanes_in(shape->type, CT_VECTOR_BYTES);
    for (int i = 0; i < shape->axes.count; i++) {
        const ct_axis *axis = i == 0 ? shape->inner : i == 1 ? shape->outer : shape->planes[i - 2];
        int size = i == 0   ? shape->inner_size / vector
                   : i == 1 ? shape->outer_size
                            : ct_width(axis);
        int scale = i == 0 ? vector : 1;
        ct_reg *digit = count == 1      ? ct_u32(l, 0)
                        : count <= size ? index
                                        : ct_m_with(l->m, CT_REM, index, size);
        ct_rebase(point, axis, ct_m_cast(l->m, CT_I32, ct_m_with(l->m, CT_MUL, digit, scale)),
                  (ct_min(size, count) - 1) * scale);
        index = ct_m_with(l->m, CT_DIV, index, size);
        count = ct_ceil_div(count, size);
    }
}

/* How many threads share a row. A gathered row's address costs a load and several registers, so
 * each thread then takes as few rows as it can while they still fill cache lines together. */
static int threads_across(const ct_lowerer *l, const ct_op *copy, int per_row, int threads)
{
    bool gathers = false;
    for (int d = 0; d < copy->operand_count - 1; d++)
        gathers |=
            copy->operands[d]->axes.count && !ct_facts_of(l->facts, copy->operands[d])->cheap;
    int across = per_row;
    while (gathers && across % (2 * CT_LINE_BYTES / CT_VECTOR_BYTES) == 0 &&
           copy->gpu->shape.outer_size % (2 * threads / across) == 0)
        across /= 2;
    return across;
}

void ct_copy_by_threads(ct_lowerer *l, const ct_op *copy, ct_reg *thread, int threads)
{
    const ct_shared_layout *shape = &copy->gpu->shape;
    ct_axes planes = ct_plane_axes(shape);
    int per_row = ct_bytes_of(shape->type, shape->inner_size) / CT_VECTOR_BYTES;
    int per_plane = per_row * shape->outer_size, count = per_plane * (int)ct_tile_size(&planes);
    ct_point point = ct_first_point(l, NULL, &shape->axes);

    /* A producer has too few registers to unroll. */
    if (shape->outer && threads % per_row == 0 && per_plane % threads == 0 &&
        count <= MAX_UNROLLED_COPIES * threads && !copy->gpu->box.rows) {
        ct_point plane = ct_first_point(l, NULL, &planes);
        int across = threads_across(l, copy, per_row, threads), steps = per_row / across;
        int width = across * ct_lanes_in(shape->type, CT_VECTOR_BYTES);
        ct_shared_layout strip = *shape;
        strip.inner_size = width;
        place_vector(l, &strip, &point, thread, threads);
        for (int first = 0; first < count; first += threads) {
            int step = first % per_plane / threads;
            ct_seek(&plane, first / per_plane);
            ct_follow(&point, &plane);
            ct_move(&point, shape->outer, step / steps * (threads / across));
            ct_move(&point, shape->inner, step % steps * width);
            copy_vector(l, copy, &point);
        }
        return;
    }
    ct_reg *index = thread;
    ct_m_loop *loop = ct_m_begin_loop(l->m, 1, &index);
    ct_m_loop_while(l->m, loop, ct_m_with(l->m, CT_LT, index, count));
    place_vector(l, shape, &point, index, count);
    copy_vector(l, copy, &point);
    index = ct_m_with(l->m, CT_ADD, index, threads);
    ct_m_end_loop(l->m, loop, &index);
}
