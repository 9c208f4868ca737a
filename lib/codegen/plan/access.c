/* The shapes of global accesses: how wide they can be, and whether TMA can make them. */
#include "codegen/plan/plan.h"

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

ct_contiguity ct_contiguity_of(const ct_facts *facts, const ct_op *access)
{
    const ct_param *param = &facts->kernel->params.at[access->param];
    const ct_tensor_class *class = &facts->key->tensors[access->param];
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

int ct_vector_in(ct_contiguity near, const ct_layout *layout)
{
    return near.axis ? ct_min(near.vector, ct_register_run(layout, near.axis)) : 1;
}

/* TMA bounds whole bytes, so it would not zero the spare half of a 4-bit row's last byte. */
static bool may_read_spare_half(const ct_facts *facts, const ct_op *access)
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
    if (may_read_spare_half(facts, access))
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

int ct_add_tensor_map(ct_plan *plan, const ct_op *access, const ct_panel *panel, int rows)
{
    const ct_param *param = &plan->kernel->params.at[access->param];
    int unit = plan->key->tensors[access->param].unit_dim;
    ct_tensor_map map = {.param = access->param,
                         .rank = 1,
                         .swizzle_bytes = panel->swizzle > CT_VECTOR_BYTES ? panel->swizzle : 0};
    map.dims[0] = unit;
    map.box[0] = panel->swizzle / ct_dtype_bytes(panel->type);
    for (int d = param->rank; d-- > 0;) {
        if (d == unit)
            continue;
        map.dims[map.rank] = d;
        map.box[map.rank++] = ct_axes_has(&access->operands[d]->axes, panel->outer) ? rows : 1;
    }
    CT_PUSH(plan->c, plan->maps, map);
    return plan->maps.count - 1;
}
