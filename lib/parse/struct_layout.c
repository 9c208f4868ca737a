/* A struct as a row of leaves: its fields of element types, with those of nested structs in place.
 */
#include <string.h>

#include "parse/ast.h"
#include "parse/report.h"
#include "parse/source_limits.h"

const ct_decl *ct_find_field(const ct_struct *structure, const char *name)
{
    for (int i = 0; i < structure->fields.count; i++)
        if (strcmp(structure->fields.at[i]->name->text, name) == 0)
            return structure->fields.at[i];
    return NULL;
}

static void add_leaves(ct_compilation *c, ct_struct *structure, ct_decl *field)
{
    const ct_struct *inner = field->type.structure;
    const char *name = field->name->text;
    field->slot = structure->leaves.count;
    if (!inner) {
        CT_PUSH(c, structure->leaves, ((ct_leaf){name, field->type.fixed}));
        return;
    }
    for (int i = 0; i < inner->leaves.count; i++) {
        ct_leaf leaf = {ct_format(c, "%s.%s", name, inner->leaves.at[i].path),
                        inner->leaves.at[i].type};
        CT_PUSH(c, structure->leaves, leaf);
    }
    if (inner->depth >= structure->depth)
        structure->depth = inner->depth + 1;
}

void ct_lay_out_struct(ct_compilation *c, ct_struct *structure)
{
    const char *name = structure->name->text;
    for (int i = 0; i < structure->fields.count; i++) {
        ct_decl *field = structure->fields.at[i];
        const ct_type_ref *type = &field->type;
        const ct_decl *first = ct_find_field(structure, field->name->text);
        if (first != field && ct_source_error(c, field->loc, "'%s' already has a field '%s'", name,
                                              field->name->text))
            ct_report(c, CT_NOTE, first->loc, "it is declared here");
        if (type->structure == structure)
            ct_fail(c, type->loc, "'%s' cannot hold itself", name);
        if (type->structure && !type->structure->leaves.count)
            ct_fail(c, type->loc, "'%s' must be defined before '%s', which holds it",
                    type->structure->name->text, name);
        if (type->kind == CT_TYPE_FIXED && type->fixed != ct_dtype_loaded(type->fixed))
            ct_source_error(c, type->loc, "%s is only for read-only tensors, which load as %s",
                            ct_dtype_name(type->fixed),
                            ct_dtype_name(ct_dtype_loaded(type->fixed)));
        add_leaves(c, structure, field);
        if (structure->leaves.count > CT_MAX_FIELDS)
            ct_fail(c, field->loc,
                    "'%s' has too many fields: with those of nested structs, the limit is %d", name,
                    CT_MAX_FIELDS);
        if (structure->depth >= CT_MAX_STRUCT_DEPTH)
            ct_fail(c, type->loc, "structs can nest at most %d deep", CT_MAX_STRUCT_DEPTH);
    }
}
