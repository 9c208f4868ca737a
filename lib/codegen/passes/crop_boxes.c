/* Leaves out of a loop's TMA loads the rows that lie past the tensor's end. TMA would fill them
 * with zeros, which no result needs, and more slowly than it loads real rows.
 *
 *     x[m, k] with M = 689, in boxes of 128 rows     ->     the last work tile loads boxes of 49 */
#include "codegen/passes/passes.h"

/* Whether its tiles start at multiples of its width, so that only the last box can be short. */
static bool starts_on_boxes(const ct_axis *axis, int rows)
{
    const ct_value *start = axis->op->operands[0];
    const ct_op *partition = ct_given_by(start, CT_OP_PARTITION);
    ct_bits first;
    if (!partition)
        return ct_is_constant(start, &first) && first == 0;
    return start == partition->results[1] && partition->width % rows == 0 &&
           ct_is_constant(partition->operands[0], &first) && first == 0;
}

static bool can_crop(const ct_gpu_kernel *g, const ct_op *copy)
{
    const ct_gpu_op *own = copy->gpu;
    const ct_axis *axis = own->shape.outer;
    int dim = ct_row_dimension(copy, &own->shape);
    return !ct_is_inside(axis->op, ct_loop_of(copy)) && !ct_axes_has(&own->box.summed, axis) &&
           own->inside_dims >> dim & 1 && ct_positions_axis(copy->operands[dim]) == axis &&
           starts_on_boxes(axis, own->box.rows) &&
           (!g->facts->axis_is_full[axis->id] || axis->width % own->box.rows) && !own->box.end_atom;
}

bool ct_crop_boxes(ct_gpu_kernel *g)
{
    CT_EACH_NESTED_OP (op, g->kernel)
        if (op->code == CT_OP_COPY_ASYNC && op->gpu->box.rows && ct_loop_of(op) && can_crop(g, op))
            op->gpu->box.is_cropped = ct_reserve_map_like(g, ct_map_for_copy(g, op, true));
    return false;
}
