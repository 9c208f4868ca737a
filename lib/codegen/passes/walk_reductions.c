/* Beside dots, whose warps are few, or a long row's `top`, a reduction of a large tile of inputs
 * becomes a loop over its pieces. Tiles that no thread block could hold are then refused.
 *
 *     s = sum<k>(x[m, k] * x[m, k])     ->     for k by 256 (s) { s += sum<k>(x[m, k] * x[m, k]) }
 */
#include "codegen/passes/passes.h"

enum { MAX_TILE_ELEMENTS = 1 << 19, MAX_DEPTH = 8 };

/* Whether any piece of `value` along `axis` can be made on its own, at a later place. */
static bool is_remakeable(const ct_kernel *kernel, const ct_value *value, const ct_axis *axis,
                          int depth)
{
    const ct_op *op = value->op;
    if (!ct_axes_has(&value->axes, axis) || op == axis->op)
        return true;
    bool is_plain =
        depth > 0 &&
        (op->code == CT_OP_MAP || op->code == CT_OP_LOOKUP || op->code == CT_OP_BROADCAST ||
         (op->code == CT_OP_LOAD && kernel->params.at[op->param].mode == CT_IN));
    for (int i = 0; is_plain && i < op->operand_count; i++)
        is_plain = is_remakeable(kernel, op->operands[i], axis, depth - 1);
    return is_plain;
}

static ct_value *remake(ct_builder *b, ct_value *value, const ct_axis *axis, ct_mapping *pieces)
{
    if (ct_axes_has(&value->axes, axis) && ct_mapped_value(pieces, value) == value) {
        for (int i = 0; i < value->op->operand_count; i++)
            remake(b, value->op->operands[i], axis, pieces);
        ct_clone_op(b, value->op, pieces);
    }
    return ct_mapped_value(pieces, value);
}

static ct_value *first_total(ct_builder *b, const ct_op *reduce, ct_value *start, ct_value *end)
{
    const ct_value *result = reduce->results[0];
    ct_value *total = ct_build_const(b, result->type, ct_arith_identity(reduce->fn, result->type));
    /* A sum of nothing is +0, though only -0 leaves every sum alone. */
    if (reduce->fn == CT_ADD && ct_dtype_is_float(result->type))
        total = ct_build_ternary(
            b, CT_SELECT, ct_build_binary(b, CT_LT, start, end),
            ct_build_const(b, result->type, ct_bits_from_double(result->type, -0.0)), total);
    return ct_build_broadcast(b, total, &result->axes);
}

static void walk(ct_kernel *kernel, ct_op *reduce, int64_t width)
{
    const ct_axis *axis = reduce->over.at[0];
    ct_value *start = axis->op->operands[0], *end = axis->op->results[1];
    ct_builder b = ct_builder_before(kernel, reduce);
    ct_value *first = first_total(&b, reduce, start, end);
    ct_op *loop = ct_build_for(&b, start, end, width);
    ct_value *total = ct_add_carried(kernel, loop, first);

    b = (ct_builder){kernel, loop->regions[0], NULL, reduce->loc};
    ct_axis *piece = ct_build_axis(&b, axis->name, loop->regions[0]->arguments[1], end, width);
    ct_mapping pieces = {0};
    ct_map_axis(kernel->c, &pieces, axis, piece);
    ct_map_value(kernel->c, &pieces, axis->op->results[0], piece->op->results[0]);
    ct_value *part = ct_build_reduce(&b, reduce->fn, remake(&b, reduce->operands[0], axis, &pieces),
                                     &(ct_axes){1, {piece}});
    total = ct_build_binary(&b, reduce->fn, total, part);
    ct_build_yield(&b, 2, (ct_value *[]){ct_build_const(&b, CT_BOOL, true), total});
    ct_replace_from(reduce, reduce->results[0], loop->results[0]);
}

/* The width of the pieces in which to walk `op`; or 0. */
static int64_t piece_width(const ct_kernel *kernel, const ct_op *op)
{
    if (op->code != CT_OP_REDUCE || op->over.count != 1 ||
        ct_tile_size(&op->operands[0]->axes) <= CT_MOST_REDUCED_BESIDE_DOTS ||
        !is_remakeable(kernel, op->operands[0], op->over.at[0], MAX_DEPTH))
        return 0;
    int64_t width = CT_MOST_REDUCED_BESIDE_DOTS / 2 / ct_tile_size(&op->results[0]->axes);
    return width ? ct_power_below(width) : 0;
}

/* An axis that no tile has any more would still count as the kernel's largest tile. */
static void dissolve_axes(ct_kernel *kernel)
{
    bool *is_used = CT_NEW_ARRAY(kernel->c, bool, kernel->axis_count);
    CT_EACH_NESTED_OP (op, kernel)
        for (int i = 0; i < op->operand_count; i++)
            for (int a = 0; a < op->operands[i]->axes.count; a++)
                is_used[op->operands[i]->axes.at[a]->id] = true;
    CT_EACH_NESTED_OP (op, kernel) {
        if (op->code != CT_OP_AXIS || is_used[op->axis->id])
            continue;
        ct_builder b = ct_builder_before(kernel, op);
        ct_value *start = op->operands[0];
        ct_value *span =
            ct_build_binary(&b, CT_SUB, ct_build_binary(&b, CT_MAX, start, op->operands[1]), start);
        span = ct_build_with(&b, CT_MIN, ct_build_cast(&b, CT_U64, span), op->axis->width);
        ct_replace_from(op, op->results[1],
                        ct_build_binary(&b, CT_ADD, start, ct_build_cast(&b, CT_I64, span)));
    }
    ct_remove_dead_code(kernel);
}

bool ct_walk_reductions(ct_gpu_kernel *g)
{
    bool has_dots = false, changed = false;
    CT_EACH_NESTED_OP (op, g->kernel)
        has_dots |= op->code == CT_OP_DOT;
    CT_EACH_NESTED_OP (op, g->kernel) {
        int64_t width = has_dots || g->walks_rows ? piece_width(g->kernel, op) : 0;
        if (width)
            walk(g->kernel, op, width);
        changed |= width > 0;
    }
    if (changed)
        ct_remove_dead_code(g->kernel);
    if (g->walks_rows)
        dissolve_axes(g->kernel);

    CT_EACH_NESTED_OP (op, g->kernel) {
        ct_axes axes = ct_working_axes(op);
        if (ct_tile_size(&axes) > MAX_TILE_ELEMENTS)
            ct_refuse_tile(g->c, op,
                           ct_format(g->c, "%lld elements, and the limit is %d",
                                     (long long)ct_tile_size(&axes), MAX_TILE_ELEMENTS));
    }
    return changed || g->walks_rows;
}
