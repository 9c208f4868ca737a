/* Gives each whole axis its variant's width.
 *
 *     axis n: N, launched with N = 1000     ->     axis n: N, of width 1024 */
#include "codegen/passes/passes.h"

static void bind_axis(ct_kernel *kernel, ct_op *op, ct_length_class length, ct_mapping *constants)
{
    ct_value *start = op->operands[0], *limit = op->operands[1];
    op->axis->width = length.width;
    op->axis->whole_index = -1;
    if (!length.exact)
        return;
    /* With a constant start, every other use of the limit learns its value too. */
    ct_bits first;
    if (ct_is_constant(start, &first) && ct_mapped_value(constants, limit) == limit) {
        ct_builder top = ct_builder_before(kernel, kernel->body->first);
        ct_map_value(kernel->c, constants, limit,
                     ct_build_int(&top, CT_I64, (int64_t)first + length.width));
    }
    ct_builder b = ct_builder_before(kernel, op);
    op->operands[1] = ct_build_binary(&b, CT_ADD, start, ct_build_int(&b, CT_I64, length.width));
}

bool ct_bind_variant(ct_gpu_kernel *g)
{
    ct_kernel *kernel = g->kernel;
    ct_mapping constants = {0};
    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op))
        if (op->code == CT_OP_AXIS && op->axis->width == 0)
            bind_axis(kernel, op, g->key->whole_axes[op->axis->whole_index], &constants);
    kernel->whole_axes.count = 0;
    ct_replace_values(kernel, &constants);
    ct_simplify(kernel);
    return true;
}
