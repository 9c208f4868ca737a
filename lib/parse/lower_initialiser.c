/* Initialisers in braces, by C's rules. The object is a row of leaves, and a cursor moves along it,
 * so inner braces can be left out, and a designator only moves the cursor. */
#include <inttypes.h>

#include "parse/lower.h"

/* The object being initialised, or a row, element or field of it. */
typedef struct {
    ct_object_type type;
    int first; /* leaf */
} part;

typedef struct {
    ct_lowering *l;
    ct_leaves leaves; /* NULL for a zero */
} filler;

int ct_leaf_count(const ct_object_type *type)
{
    int count = type->structure ? type->structure->leaves.count : 1;
    for (int d = 0; d < type->rank; d++)
        count *= type->extents[d];
    return count;
}

static bool is_leaf(const part *p)
{
    return p->type.rank == 0 && !p->type.structure;
}

static part row_of(const part *p, int index)
{
    part row = *p;
    row.type.rank--;
    row.type.extents++;
    row.first += index * ct_leaf_count(&row.type);
    return row;
}

static part field_of(const part *p, const ct_decl *field)
{
    return (part){{.element = field->type.fixed, .structure = field->type.structure},
                  p->first + field->slot};
}

static part child_with(const part *p, int leaf)
{
    if (p->type.rank > 0)
        return row_of(p, (leaf - p->first) / (ct_leaf_count(&p->type) / p->type.extents[0]));
    const ct_decls *fields = &p->type.structure->fields;
    int i = fields->count - 1;
    while (p->first + fields->at[i]->slot > leaf)
        i--;
    return field_of(p, fields->at[i]);
}

/* The largest part inside `whole` that starts at `leaf`. */
static part next_part(const part *whole, int leaf)
{
    part p = is_leaf(whole) ? *whole : child_with(whole, leaf);
    while (p.first != leaf)
        p = child_with(&p, leaf);
    return p;
}

static const char *describe(ct_lowering *l, const part *p)
{
    if (p->type.rank > 0)
        return ct_format(l->c, "an extent of %d", p->type.extents[0]);
    return p->type.structure ? ct_format(l->c, "'%s'", p->type.structure->name->text)
                             : ct_format(l->c, "one %s", ct_dtype_name(p->type.element));
}

static bool designate(ct_lowering *l, const ct_expr *designator, part *p)
{
    if (designator->kind == CT_EXPR_FIELD) {
        const ct_decl *field = NULL;
        if (p->type.rank > 0 || !p->type.structure)
            ct_error(l, designator->loc, "only a struct has fields, and this initialises %s",
                     p->type.rank > 0 ? "a table" : describe(l, p));
        else if ((field =
                      ct_require_field(l, p->type.structure, designator->name, designator->loc)))
            *p = field_of(p, field);
        return field != NULL;
    }
    int64_t index = 0;
    if (p->type.rank == 0) {
        ct_error(l, designator->loc, "only a table has indices, and this initialises %s",
                 describe(l, p));
        return false;
    }
    if (!ct_as_compile_time(l, ct_lower_expr(l, designator), "a designator", &index))
        return false;
    if (index < 0 || index >= p->type.extents[0]) {
        ct_error(l, designator->loc, "index %" PRId64 " is outside %s", index, describe(l, p));
        return false;
    }
    *p = row_of(p, (int)index);
    return true;
}

static void set_leaf(filler *f, int leaf, ct_value *value)
{
    while (f->leaves.count <= leaf)
        CT_PUSH(f->l->c, f->leaves, NULL);
    f->leaves.at[leaf] = value;
}

/* Gives the value to `p`, or to its first part that can take it, which `p` becomes. */
static bool fill_with_value(filler *f, const ct_expr *expr, part *p)
{
    ct_operand x = ct_lower_expr(f->l, expr);
    const ct_struct *structure = x.kind == CT_IS_STRUCT ? x.fields->type : NULL;
    while (!is_leaf(p) && (p->type.rank > 0 || p->type.structure != structure))
        *p = child_with(p, p->first);
    if (is_leaf(p)) {
        set_leaf(f, p->first, ct_convert(f->l, x, p->type.element));
        return f->leaves.at[p->first] != NULL;
    }
    for (int i = 0; i < structure->leaves.count; i++)
        set_leaf(f, p->first + i, x.fields->leaves[i]);
    return true;
}

static bool fill_with_braces(filler *f, const ct_expr *braces, const part *whole);

static bool fill_with_items(filler *f, const ct_expr *braces, const part *whole)
{
    ct_lowering *l = f->l;
    int cursor = whole->first, end = whole->first + ct_leaf_count(&whole->type);
    for (int i = cursor; i < end && i < f->leaves.count; i++)
        f->leaves.at[i] = NULL;
    for (int i = 0; i < braces->arguments.count; i++) {
        const ct_expr *item = braces->arguments.at[i];
        part p = *whole;
        if (item->kind == CT_EXPR_DESIGNATED) {
            for (int d = 0; d < item->arguments.count; d++)
                if (!designate(l, item->arguments.at[d], &p))
                    return false;
            item = item->right;
        } else if (cursor < end) {
            p = next_part(whole, cursor);
        } else {
            ct_error(l, item->loc, "too many values for %s", describe(l, whole));
            return false;
        }
        if (item->kind == CT_EXPR_BRACES && is_leaf(whole)) {
            ct_error(l, item->loc, "too many braces for %s", describe(l, whole));
            return false;
        }
        if (!(item->kind == CT_EXPR_BRACES ? fill_with_braces(f, item, &p)
                                           : fill_with_value(f, item, &p)))
            return false;
        cursor = p.first + ct_leaf_count(&p.type);
        if (f->leaves.count < cursor)
            set_leaf(f, cursor - 1, NULL);
    }
    return true;
}

static bool fill_with_braces(filler *f, const ct_expr *braces, const part *whole)
{
    ct_step_in(f->l, braces->loc);
    bool is_valid = fill_with_items(f, braces, whole);
    f->l->depth--;
    return is_valid;
}

bool ct_lower_leaves(ct_lowering *l, const ct_expr *braces, const ct_object_type *type,
                     ct_leaves *leaves)
{
    filler f = {.l = l};
    bool is_valid = fill_with_braces(&f, braces, &(part){*type, 0});
    *leaves = f.leaves;
    return is_valid;
}

ct_operand ct_lower_braces(ct_lowering *l, const ct_expr *braces, const ct_type_ref *ref)
{
    if (ref->kind == CT_TYPE_AUTO)
        return ct_error(l, braces->loc,
                        "'auto' cannot tell what braces make; write the struct's name instead");
    ct_object_type type = {.structure = ct_struct_named(l, ref)};
    ct_leaves given;
    if ((!type.structure && !ct_value_type(l, ref, &type.element)) ||
        !ct_lower_leaves(l, braces, &type, &given))
        return ct_value_operand(NULL, braces->loc);
    ct_value **leaves = CT_NEW_ARRAY(l->c, ct_value *, ct_leaf_count(&type));
    for (int i = 0; i < ct_leaf_count(&type); i++) {
        ct_dtype element = type.structure ? type.structure->leaves.at[i].type : type.element;
        leaves[i] = i < given.count && given.at[i]
                        ? given.at[i]
                        : ct_build_int(ct_at(l, braces->loc), element, 0);
    }
    return type.structure ? ct_struct_operand(l, type.structure, leaves, braces->loc)
                          : ct_value_operand(leaves[0], braces->loc);
}
