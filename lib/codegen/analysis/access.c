#include "codegen/analysis/access.h"

#include <string.h>

enum { TMA_MAX_RANK = 5 };

/* The axis along which an index moves least. */
static ct_axis *nearest_axis(const ct_facts *facts, const ct_value *index)
{
    const ct_linear *form = &ct_facts_of(facts, index)->linear;
    for (int i = 0; i < index->axes.count; i++)
        if (ct_run_along(facts, index, index->axes.at[i]) > 1)
            return index->axes.at[i];
    for (int i = 0; i < form->count; i++)
        if (ct_positions_axis(form->terms[i].atom) &&
            (form->terms[i].factor == 1 || form->terms[i].factor == -1))
            return ct_positions_axis(form->terms[i].atom);
    return index->axes.count ? index->axes.at[index->axes.count - 1] : NULL;
}

static ct_contiguity contiguity_in(const ct_facts *facts, const ct_op *access,
                                   const ct_tensor_class *class)
{
    const ct_param *param = &facts->kernel->params.at[access->param];
    int unit = class->unit_dim >= 0 ? class->unit_dim : param->rank - 1;
    ct_contiguity result = {nearest_axis(facts, access->operands[unit]), 1};
    bool packed_across = ct_dtype_bits(param->type) < 8 && unit != param->rank - 1;
    if (!result.axis || !class->aligned || packed_across || access->code == CT_OP_ATOMIC)
        return result;

    result.vector = ct_min(8 * CT_VECTOR_BYTES / ct_dtype_bits(param->type),
                           ct_run_along(facts, access->operands[unit], result.axis));
    for (int d = 0; d < param->rank; d++)
        if (d != unit)
            result.vector =
                ct_min(result.vector, ct_steady_along(facts, access->operands[d], result.axis));
    return result;
}

ct_contiguity ct_contiguity_of(const ct_facts *facts, const ct_op *access)
{
    return contiguity_in(facts, access, &facts->key->tensors[access->param]);
}

ct_contiguity ct_contiguity_for_layout(const ct_gpu_kernel *g, const ct_op *access)
{
    static const ct_tensor_class row_major = {.unit_dim = -1, .aligned = true};
    return g->options->batch_invariant ? contiguity_in(g->facts, access, &row_major)
                                       : ct_contiguity_of(g->facts, access);
}

int ct_vector_in(ct_contiguity near, const ct_layout *layout)
{
    return near.axis ? ct_min(near.vector, ct_register_run(layout, near.axis)) : 1;
}

bool ct_may_read_spare_half(const ct_facts *facts, const ct_op *access)
{
    const ct_param *param = &facts->kernel->params.at[access->param];
    ct_value *extent = param->extents[param->rank - 1];
    return ct_dtype_bits(param->type) < 8 && ct_facts_of(facts, extent)->divisor == 1 &&
           !ct_proves_at_most(facts, access->operands[param->rank - 1], 1, extent);
}

ct_obstacle ct_box_obstacle(const ct_facts *facts, const ct_op *access, int *dims)
{
    const ct_param *param = &facts->kernel->params.at[access->param];
    ct_axes axes = ct_working_axes(access), seen = {0};
    if (facts->key->wide)
        return CT_WIDE_LAUNCH;
    if (param->rank > TMA_MAX_RANK)
        return CT_TOO_MANY_DIMENSIONS;
    if (ct_may_read_spare_half(facts, access))
        return CT_ODD_PACKED_ROWS;
    if (ct_contiguity_of(facts, access).vector != ct_lanes_in(param->type, CT_VECTOR_BYTES))
        return CT_NARROW_VECTORS;
    for (int d = 0; d < param->rank; d++) {
        const ct_value *index = access->operands[d];
        if (index->axes.count == 0)
            continue;
        ct_axis *axis = ct_shifted_axis(facts, index);
        if (!axis || index->axes.count > 1 || ct_axes_has(&seen, axis) ||
            !ct_facts_of(facts, index)->cheap)
            return CT_NOT_A_BOX;
        ct_axes_add(&seen, axis);
        dims[ct_axes_find(&axes, axis)] = d;
    }
    return seen.count == axes.count ? CT_NO_OBSTACLE : CT_NOT_A_BOX;
}

bool ct_range_ends_with_tensor(const ct_facts *facts, const ct_op *access, int dim)
{
    ct_value *index = access->operands[dim];
    const ct_axis *axis = ct_shifted_axis(facts, index);
    ct_value *extent = facts->kernel->params.at[access->param].extents[dim];
    ct_linear overhang = {.exact = true}; /* the index at the range's limit, less the extent */
    return facts->axis_is_full[axis->id] ||
           (ct_linear_add_value(facts, &overhang, index, 1) &&
            ct_linear_add_value(facts, &overhang, axis->op->results[0], -1) &&
            ct_linear_add_value(facts, &overhang, axis->op->operands[1], 1) &&
            ct_linear_add_value(facts, &overhang, extent, -1) &&
            ct_proves_nonnegative(facts, &overhang));
}

bool ct_can_clip(const ct_facts *facts, const ct_op *access, int dim)
{
    return facts->kernel->params.at[access->param].rank + CT_CLIP_DIMENSIONS <= TMA_MAX_RANK &&
           dim != facts->key->tensors[access->param].unit_dim &&
           ct_facts_of(facts, access->operands[dim])->range.lo >= 0;
}

bool ct_is_zero_filled(const ct_facts *facts, const ct_op *copy, int dim)
{
    const ct_axes *axes = &copy->operands[dim]->axes;
    return !axes->count || !ct_axes_has(&copy->gpu->box.summed, axes->at[0]) ||
           copy->gpu->box.clipped == 1 + dim || ct_range_ends_with_tensor(facts, copy, dim);
}

bool ct_is_settled(const ct_variant_key *key, const ct_op *load)
{
    return !key->overlapped || key->settled >> load->param & 1;
}

bool ct_can_use_spare(const ct_facts *facts, const ct_op *atomic)
{
    const ct_value *old = atomic->results[0];
    return ct_is_shared(facts->kernel, atomic->param) && ct_dtype_bits(old->type) == 32 &&
           ct_dtype_is_integer(old->type) && ct_facts_of(facts, old)->users.count == 0;
}

ct_axis *ct_operand_inner(const ct_facts *facts, const ct_value *operand, ct_axis *own, ct_axis *k)
{
    const ct_op *load = ct_given_by(operand, CT_OP_LOAD);
    /* Only 16-bit operands can be read transposed. */
    bool is_transposed =
        load && ct_contiguity_of(facts, load).axis == own && ct_dtype_bytes(operand->type) == 2;
    return is_transposed ? own : k;
}

ct_obstacle ct_copy_obstacle(const ct_facts *facts, const ct_op *load, const ct_axis *inner)
{
    const ct_param *param = &facts->kernel->params.at[load->param];
    ct_contiguity near = ct_contiguity_of(facts, load);
    if (!ct_facts_of(facts, load->results[0])->recomputable)
        return param->mode == CT_IN ? CT_UNKNOWN_AHEAD : CT_WRITABLE_SOURCE;
    if (ct_may_read_spare_half(facts, load))
        return CT_ODD_PACKED_ROWS;
    if (near.axis != inner)
        return CT_CONTIGUOUS_ELSEWHERE;
    return near.vector == ct_lanes_in(param->type, CT_VECTOR_BYTES) ? CT_NO_OBSTACLE
                                                                    : CT_NARROW_VECTORS;
}

ct_obstacle ct_operand_obstacle(const ct_facts *facts, const ct_op *load, const ct_axis *inner)
{
    return facts->kernel->params.at[load->param].type != load->results[0]->type
               ? CT_PACKED_SOURCE
               : ct_copy_obstacle(facts, load, inner);
}

ct_shared_layout ct_layout_for_threads(const ct_facts *facts, const ct_op *load)
{
    const ct_axes *axes = &load->results[0]->axes;
    ct_axis *inner = ct_contiguity_of(facts, load).axis, *outer = NULL;
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i] != inner && (!outer || axes->at[i]->width > outer->width))
            outer = axes->at[i];
    ct_shared_layout shape =
        ct_swizzled_layout(facts->kernel->params.at[load->param].type, axes, inner, outer);
    shape.inner_size = ct_round_up(ct_width(inner), ct_lanes_in(shape.type, 32));
    shape.outer_size = outer ? ct_round_up(ct_width(outer), CT_SWIZZLE_ROWS) : 1;
    shape.swizzle = ct_power_dividing(ct_bytes_of(shape.type, shape.inner_size), CT_WIDEST_SWIZZLE);
    return shape;
}

int ct_box_rows(const ct_shared_layout *shape)
{
    int all = ct_round_up(ct_width(shape->outer), CT_SWIZZLE_ROWS), rows = ct_min(all, CT_MAX_BOX);
    while (all % rows)
        rows -= CT_SWIZZLE_ROWS;
    return rows;
}

int ct_box_count(const ct_shared_layout *shape, int rows)
{
    ct_axes planes = ct_plane_axes(shape);
    return (int)ct_tile_size(&planes) * ct_atoms_across(shape) *
           ct_ceil_div(ct_width(shape->outer), rows);
}

ct_tensor_map ct_map_for(const ct_facts *facts, const ct_op *access, const ct_shared_layout *shape,
                         int rows)
{
    int unit = facts->key->tensors[access->param].unit_dim;
    ct_tensor_map map = {.param = access->param,
                         .rank = 1,
                         .dims = {unit},
                         .box = {shape->swizzle / ct_dtype_bytes(shape->type)},
                         .swizzle_bytes = shape->swizzle > CT_VECTOR_BYTES ? shape->swizzle : 0};
    for (int d = facts->kernel->params.at[access->param].rank; d-- > 0;) {
        if (d == unit)
            continue;
        map.dims[map.rank] = d;
        if (ct_attributes(access)->box.clipped == 1 + d)
            map.clipped_at = map.rank;
        map.box[map.rank++] = ct_axes_has(&access->operands[d]->axes, shape->outer) ? rows : 1;
    }
    return map;
}

int ct_find_map(const ct_tensor_map *maps, int count, const ct_tensor_map *map)
{
    int index = 0;
    while (index < count && memcmp(&maps[index], map, sizeof *map) != 0)
        index++;
    return index;
}

int ct_row_dimension(const ct_op *access, const ct_shared_layout *shape)
{
    int dim = 0;
    while (!ct_axes_has(&access->operands[dim]->axes, shape->outer))
        dim++;
    return dim;
}

ct_tensor_map ct_map_for_copy(const ct_gpu_kernel *g, const ct_op *copy, bool is_last)
{
    const ct_gpu_op *own = copy->gpu;
    ct_tensor_map map = ct_map_for(g->facts, copy, &own->shape, own->box.rows);
    map.is_last = is_last;
    if (own->box.multicast)
        map.multicast = 1 + g->config.multicast.at[own->box.multicast - 1];
    while ((is_last || map.multicast) &&
           map.dims[map.rows_at] != ct_row_dimension(copy, &own->shape))
        map.rows_at++;
    return map;
}

static bool reserve(ct_gpu_kernel *g, ct_tensor_map map, int limit)
{
    if (ct_find_map(g->reserved_maps.at, g->reserved_maps.count, &map) < g->reserved_maps.count)
        return true;
    if (g->reserved_maps.count >= limit)
        return false;
    CT_PUSH(g->c, g->reserved_maps, map);
    return true;
}

bool ct_reserve_map(ct_gpu_kernel *g, const ct_op *access, const ct_shared_layout *shape, int rows,
                    int limit)
{
    return reserve(g, ct_map_for(g->facts, access, shape, rows), limit);
}

bool ct_reserve_map_like(ct_gpu_kernel *g, ct_tensor_map map)
{
    return reserve(g, map, CT_MAX_TENSOR_MAPS);
}
