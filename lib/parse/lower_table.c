/* Constant tables. A table of structs is one table for each leaf. */
#include <inttypes.h>

#include "parse/lower.h"

static bool find_extents(ct_lowering *l, const ct_decl *decl, int leaves, int *extents)
{
    int room = (CT_MAX_TABLE_VALUES - l->table_values) / leaves;
    for (int d = decl->dimensions.count - 1; d >= 0; d--) {
        const ct_expr *expr = decl->dimensions.at[d];
        int64_t extent = room; /* for `[]`, until the values are counted */
        if (expr && !ct_as_compile_time(l, ct_lower_expr(l, expr), "a table's extent", &extent))
            return false;
        if (expr && extent < 1) {
            ct_error(l, expr->loc, "an extent of '%s' must be positive, but is %" PRId64,
                     decl->name->text, extent);
            return false;
        }
        if (extent > room || room == 0)
            ct_fail(l->c, decl->loc,
                    "'%s' is too large: a source's tables can hold %d values together; pass it as "
                    "a tensor",
                    decl->name->text, CT_MAX_TABLE_VALUES);
        extents[d] = (int)extent;
        room /= extents[d];
    }
    return true;
}

static bool fill_tables(ct_lowering *l, ct_decl *decl, const ct_object_type *type,
                        const ct_leaves *given)
{
    const ct_struct *structure = type->structure;
    int leaves = structure ? structure->leaves.count : 1, count = ct_leaf_count(type) / leaves;
    ct_table *tables = CT_NEW_ARRAY(l->c, ct_table, leaves);
    for (int f = 0; f < leaves; f++) {
        ct_dtype element = structure ? structure->leaves.at[f].type : decl->type.fixed;
        ct_bits *bits = CT_NEW_ARRAY(l->c, ct_bits, count);
        for (int i = 0; i < count; i++) {
            const ct_value *value =
                i * leaves + f < given->count ? given->at[i * leaves + f] : NULL;
            if (value && !ct_given_by(value, CT_OP_CONST)) {
                ct_error(l, decl->loc,
                         "the values of '%s' must be known at compile time, so they cannot need a "
                         "loop, a tile or an extern function",
                         decl->name->text);
                return false;
            }
            bits[i] = value ? value->op->bits : 0;
            if (value && element != value->type)
                bits[i] = ct_bits_cast(ct_dtype_loaded(element), element,
                                       ct_bits_cast(element, value->type, bits[i]));
        }
        tables[f] = (ct_table){decl->name->text, ct_dtype_loaded(element), count, bits};
    }
    l->table_values += count * leaves;
    decl->constant.structure = structure;
    decl->constant.extents = type->extents;
    decl->constant.tables = tables;
    return true;
}

bool ct_evaluate_table(ct_lowering *l, ct_decl *decl)
{
    ct_object_type type = {.element = decl->type.fixed, .structure = decl->type.structure};
    /* No value has a packed type, so its elements are rounded from a wide one. */
    if (type.element != ct_dtype_loaded(type.element))
        type.element = ct_dtype_is_float(type.element) ? CT_F64 : CT_I64;
    int *extents = CT_NEW_ARRAY(l->c, int, decl->dimensions.count);
    ct_leaves given;
    if (!find_extents(l, decl, ct_leaf_count(&type), extents))
        return false;
    type.rank = decl->dimensions.count;
    type.extents = extents;
    if (!ct_lower_leaves(l, decl->initial, &type, &given))
        return false;
    if (!decl->dimensions.at[0]) {
        int row = ct_leaf_count(&type) / extents[0];
        extents[0] = (given.count + row - 1) / row;
    }
    if (extents[0] > 0)
        return fill_tables(l, decl, &type, &given);
    ct_error(l, decl->loc, "'%s' needs at least one value", decl->name->text);
    return false;
}

ct_operand ct_table_operand(ct_lowering *l, const ct_decl *decl)
{
    ct_table_row *all = CT_NEW(l->c, ct_table_row);
    all->decl = decl;
    return (ct_operand){.kind = CT_IS_TABLE, .row = all};
}

static bool is_inside(const ct_value *index, int extent)
{
    return ct_given_by(index, CT_OP_CONST) && index->op->bits < (ct_bits)extent;
}

/* The place of an element among those from dimension `first` on, or else one outside them. */
static ct_value *build_position(ct_builder *b, const ct_table_row *row, int first)
{
    const int *extents = row->decl->constant.extents;
    ct_value *position = row->indices[first], *inside = ct_build_const(b, CT_BOOL, 1);
    for (int d = first; row->count - first > 1 && d < row->count; d++) {
        ct_value *index = row->indices[d], *extent = ct_build_int(b, CT_I64, extents[d]);
        inside = ct_build_binary(b, CT_AND, inside,
                                 ct_build_binary(b, CT_LE, ct_build_int(b, CT_I64, 0), index));
        inside = ct_build_binary(b, CT_AND, inside, ct_build_binary(b, CT_LT, index, extent));
        if (d > first)
            position =
                ct_build_binary(b, CT_ADD, ct_build_binary(b, CT_MUL, position, extent), index);
    }
    return ct_build_ternary(b, CT_SELECT, inside, position, ct_build_int(b, CT_I64, -1));
}

/* Constant indices at the front choose a smaller table, which may fit in registers. */
static ct_operand look_up(ct_lowering *l, const ct_table_row *row, ct_loc loc)
{
    const ct_decl *decl = row->decl;
    const ct_struct *structure = decl->constant.structure;
    int first = 0, start = 0, count = decl->constant.tables[0].count;
    for (; first < row->count - 1 && is_inside(row->indices[first], decl->constant.extents[first]);
         first++) {
        count /= decl->constant.extents[first];
        start += (int)row->indices[first]->op->bits * count;
    }
    ct_builder *b = ct_at(l, loc);
    ct_value *position = build_position(b, row, first), *element = NULL;
    ct_value **leaves = structure ? ct_new_leaves(l, structure) : &element;
    for (int f = 0; f < (structure ? structure->leaves.count : 1); f++) {
        ct_table part = decl->constant.tables[f];
        part.bits += start;
        part.count = count;
        leaves[f] = ct_build_lookup(b, &part, position);
    }
    return structure ? ct_struct_operand(l, structure, leaves, loc)
                     : ct_value_operand(element, loc);
}

ct_operand ct_index_table(ct_lowering *l, const ct_expr *expr, const ct_table_row *base)
{
    const ct_decl *decl = base->decl;
    int rank = decl->dimensions.count, count = base->count + expr->arguments.count;
    if (count > rank)
        return ct_error(l, expr->loc, "'%s' has %d dimension%s, but %d indices are given",
                        decl->name->text, rank, ct_plural(rank), count);
    ct_table_row *row = CT_NEW(l->c, ct_table_row);
    *row = *base;
    for (int i = 0; i < expr->arguments.count; i++) {
        const ct_expr *written = expr->arguments.at[i];
        if (ct_is_reindexing(written))
            return ct_error(l, written->loc,
                            "'%s' is a table, so its indices go by position; only a tile is read "
                            "as 'v[j = e]'",
                            decl->name->text);
        ct_operand x = ct_lower_expr(l, written);
        ct_value *index = ct_as_i64(l, x, "an index");
        if (!index)
            return ct_value_operand(NULL, expr->loc);
        if (x.kind == CT_IS_LITERAL && !is_inside(index, decl->constant.extents[row->count]))
            ct_source_warning(l->c, x.loc, "index %s is outside '%s', so this is 0",
                              ct_excerpt(l->c, x.loc), decl->name->text);
        row->indices[row->count++] = index;
    }
    return count == rank ? look_up(l, row, expr->loc)
                         : (ct_operand){.kind = CT_IS_TABLE, .row = row};
}
