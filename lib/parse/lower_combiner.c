/* `scan` and `reduce` with a combiner, over one value or over the leaves of a struct. */
#include "parse/lower.h"

/* What is combined: a struct's leaves, or else one value. */
typedef struct {
    const ct_struct *type;
    int count;
    ct_value *at[CT_MAX_FIELDS];
} row;

static row *row_of(ct_lowering *l, ct_operand x)
{
    row *r = CT_NEW(l->c, row);
    r->type = x.kind == CT_IS_STRUCT ? x.fields->type : NULL;
    r->count = r->type ? r->type->leaves.count : 1;
    for (int i = 0; i < r->count; i++)
        r->at[i] = r->type ? x.fields->leaves[i] : x.value;
    return r;
}

static ct_operand operand_of(ct_lowering *l, const row *r, ct_value *const *values, ct_loc loc)
{
    return r->type ? ct_struct_operand(l, r->type, values, loc) : ct_value_operand(values[0], loc);
}

static ct_operand call_combiner(ct_lowering *l, const row *x, ct_region *region,
                                ct_operand combiner)
{
    ct_builder outside = l->b;
    const ct_mask *mask = l->mask;
    l->b.region = region;
    l->mask = NULL;
    l->in_combiner = true;

    ct_operand result =
        ct_call_combiner(l, combiner, operand_of(l, x, region->arguments, combiner.loc),
                         operand_of(l, x, region->arguments + x->count, combiner.loc));
    if (!x->type)
        result = ct_value_operand(ct_convert(l, result, x->at[0]->type), result.loc);
    else if (result.kind == CT_IS_VALUE)
        result = ct_error(l, combiner.loc, "this combiner must return struct '%s', but returns %s",
                          x->type->name->text, ct_type_text(l, result));
    else if (!ct_check_struct(l, result, x->type))
        result = ct_value_operand(NULL, result.loc);
    if (result.kind != CT_IS_INVALID)
        ct_build_yield(&l->b, x->count, row_of(l, result)->at);

    l->in_combiner = false;
    l->mask = mask;
    l->b = outside;
    return result;
}

ct_operand ct_lower_scan(ct_lowering *l, ct_loc loc, ct_operand operand, ct_axis *axis,
                         ct_operand combiner)
{
    row *x = row_of(l, operand);
    ct_op *scan = ct_build_scan_of(ct_at(l, loc), x->count, x->at, axis);
    if (call_combiner(l, x, scan->regions[0], combiner).kind == CT_IS_INVALID)
        return ct_value_operand(NULL, loc);
    ct_widen_scan(l->kernel, scan);
    return operand_of(l, x, scan->results, loc);
}

/* The last position of a scan. */
ct_operand ct_lower_fold(ct_lowering *l, ct_loc loc, ct_operand operand, const ct_span *span,
                         ct_operand combiner, ct_operand identity)
{
    ct_operand scanned = ct_lower_scan(l, loc, operand, span->axis, combiner);
    if (scanned.kind == CT_IS_INVALID)
        return scanned;
    row *x = row_of(l, scanned);
    const row *if_empty = row_of(l, identity);
    ct_builder *b = &l->b;
    for (int i = 0; i < x->count; i++) {
        ct_value *last = ct_build_binary(b, CT_SUB, span->end, ct_build_int(b, CT_I64, 1));
        ct_value *total = ct_build_reindex(b, x->at[i], &(ct_axes){1, {span->axis}}, &last);
        x->at[i] = ct_build_ternary(b, CT_SELECT, ct_build_binary(b, CT_LT, span->start, span->end),
                                    total, if_empty->at[i]);
    }
    return operand_of(l, x, x->at, loc);
}
