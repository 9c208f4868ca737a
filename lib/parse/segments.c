/* Ragged partitions: `m: segments(offsets, M) by W`, and `b: segments(offsets, M)`. */
#include <string.h>

#include "parse/lower.h"

static bool calls_segments(const ct_expr *expr)
{
    if (expr->kind != CT_EXPR_CALL || expr->left->kind != CT_EXPR_NAME)
        return false;
    const ct_name *name = expr->left->name;
    bool is_hidden = name->function || (name->decl && name->decl->kind == CT_DECL_FN_GENERIC);
    return !is_hidden && strcmp(name->text, "segments") == 0;
}

void ct_recognise_segments(ct_compilation *c, ct_decl *range)
{
    const ct_expr *call = range->hi;
    if (range->lo || !calls_segments(call))
        return;
    int count = call->arguments.count;
    if (count != 2 || call->generics.count)
        ct_source_error(c, call->loc,
                        "'segments' takes a vector of offsets and the number of positions that "
                        "they cut, as in 'segments(offsets, M)'");
    range->offsets = count > 0 ? call->arguments.at[0] : NULL;
    range->hi = count > 1 ? call->arguments.at[1] : NULL;
}

/* The parameter that `expr` names; -1 after an error. */
static int find_offsets(ct_lowering *l, const ct_expr *expr)
{
    ct_operand named = ct_lower_expr(l, expr);
    const char *text = ct_excerpt(l->c, expr->loc);
    if (named.kind != CT_IS_TENSOR) {
        if (named.kind == CT_IS_TABLE)
            ct_error(l, expr->loc,
                     "the offsets of 'segments' must be a tensor, but '%s' is a table; pass its "
                     "values as a parameter",
                     text);
        else if (named.kind != CT_IS_INVALID)
            ct_error(l, expr->loc,
                     "the offsets of 'segments' must be a whole tensor, such as 'i32 offsets[G + "
                     "1]', but '%s' is not one",
                     text);
        return -1;
    }
    const ct_param *offsets = ct_array(l->kernel, named.param);
    if (offsets->rank != 1)
        ct_error(l, expr->loc,
                 "the offsets of 'segments' must be a vector, but '%s' has %d dimensions", text,
                 offsets->rank);
    else if (!ct_dtype_is_integer(offsets->type))
        ct_error(l, expr->loc, "the offsets of 'segments' must be integers, but '%s' holds %s",
                 text, ct_dtype_name(offsets->type));
    else if (offsets->is_absent)
        ct_error(l, expr->loc,
                 "the offsets of 'segments' make the grid, so '%s' cannot be left out", text);
    else if (offsets->mode != CT_IN)
        ct_error(
            l, expr->loc,
            "the offsets of 'segments' decide what each block owns, so they must be read-only, "
            "but the kernel can write '%s'; compute them in an earlier kernel",
            text);
    else
        return named.param;
    return -1;
}

bool ct_lower_segments(ct_lowering *l, const ct_decl *decl, ct_range *range,
                       ct_partition *dimension)
{
    if (l->kernel->kind == CT_EXTERN_KERNEL) {
        ct_error(l, decl->offsets->loc,
                 "an 'extern kernel' cannot have 'segments': its grid is made on the host, and the "
                 "offsets are read on the device");
        return false;
    }
    int offsets = find_offsets(l, decl->offsets), index = l->kernel->partition.count;
    if (offsets < 0)
        return false;
    ct_builder *b = ct_at(l, decl->loc);
    dimension->offsets = 1 + offsets;
    if (decl->width) {
        dimension->op = ct_build_segment_tile(b, index, offsets, range->hi, range->width);
        ct_value *const *place = dimension->op->results;
        range->segment =
            (ct_segment){place[CT_SEGMENT_NUMBER], place[CT_SEGMENT_START], place[CT_SEGMENT_END]};
    } else {
        ct_value *values = l->kernel->params.at[offsets].extents[0];
        if (!values) /* its size had an error */
            return false;
        ct_value *count = ct_build_binary(b, CT_SUB, values, ct_build_int(b, CT_I64, 1));
        dimension->op = ct_build_partition(b, index, range->lo, count, 1);
        ct_value *const *cuts = ct_build_segment(b, dimension->op, offsets, range->hi)->results;
        range->segment = (ct_segment){dimension->op->results[1], cuts[0], cuts[1]};
    }
    range->lo = range->segment.start;
    range->hi = range->segment.end;
    return true;
}
