/* Structs, which never reach the IR. A value is one IR value for each leaf, each with its own axes,
 * and a variable is one variable for each leaf, so choices and loops need know little of them. */
#include "parse/lower.h"

ct_value **ct_new_leaves(ct_lowering *l, const ct_struct *type)
{
    l->inlined_nodes += l->frame->caller ? type->leaves.count : 0;
    return CT_NEW_ARRAY(l->c, ct_value *, type->leaves.count);
}

ct_operand ct_struct_operand(ct_lowering *l, const ct_struct *type, ct_value *const *leaves,
                             ct_loc loc)
{
    for (int i = 0; i < type->leaves.count; i++)
        if (!leaves[i] || !ct_check_tile_size(l, loc, &leaves[i]->axes))
            return ct_value_operand(NULL, loc);
    ct_fields *fields = CT_NEW(l->c, ct_fields);
    *fields = (ct_fields){type, leaves};
    return (ct_operand){.kind = CT_IS_STRUCT, .loc = loc, .fields = fields};
}

const ct_struct *ct_struct_named(const ct_lowering *l, const ct_type_ref *ref)
{
    if (ref->kind != CT_TYPE_GENERIC)
        return ref->structure;
    ct_operand setting = l->frame->slots[ref->generic->slot]->held;
    return setting.kind == CT_IS_STRUCT_TYPE ? setting.structure : NULL;
}

const char *ct_type_text(ct_lowering *l, ct_operand x)
{
    if (x.kind == CT_IS_STRUCT || x.kind == CT_IS_STRUCT_TYPE)
        return ct_format(l->c, "struct '%s'",
                         (x.kind == CT_IS_STRUCT ? x.fields->type : x.structure)->name->text);
    return ct_dtype_name(x.kind == CT_IS_TYPE ? x.type : ct_own_type(x));
}

bool ct_check_struct(ct_lowering *l, ct_operand x, const ct_struct *type)
{
    if (x.kind == CT_IS_STRUCT && x.fields->type == type)
        return true;
    if (x.kind != CT_IS_STRUCT && !ct_check_value(l, x))
        return false;
    const char *name = type->name->text;
    int errors = ct_error_count(l->c);
    ct_error(l, x.loc, "struct '%s' is needed here, but '%s' is %s; make one with '(%s){...}'",
             name, ct_excerpt(l->c, x.loc), ct_type_text(l, x), name);
    /* Two files may each have a struct of one name. */
    if (x.kind == CT_IS_STRUCT && ct_error_count(l->c) > errors) {
        ct_report(l->c, CT_NOTE, type->loc, "this is needed");
        ct_report(l->c, CT_NOTE, x.fields->type->loc, "this is given");
    }
    return false;
}

ct_operand ct_convert_to(ct_lowering *l, ct_operand x, const ct_type_ref *ref)
{
    if (ref->kind == CT_TYPE_AUTO)
        return x.kind == CT_IS_STRUCT ? x : ct_value_operand(ct_as_value(l, x), x.loc);
    const ct_struct *structure = ct_struct_named(l, ref);
    if (structure)
        return ct_check_struct(l, x, structure) ? x : ct_value_operand(NULL, x.loc);
    ct_dtype type = CT_BOOL;
    return ct_value_operand(ct_value_type(l, ref, &type) ? ct_convert(l, x, type) : NULL, x.loc);
}

ct_axes ct_axes_of(ct_lowering *l, ct_operand x)
{
    ct_axes axes = x.kind == CT_IS_VALUE ? x.value->axes : (ct_axes){0};
    for (int i = 0; x.kind == CT_IS_STRUCT && i < x.fields->type->leaves.count; i++)
        if (!ct_axes_unite(&axes, &x.fields->leaves[i]->axes))
            ct_fail(l->c, x.loc, "a struct's fields can have at most %d axes together",
                    CT_MAX_AXES);
    return axes;
}

const ct_decl *ct_require_field(ct_lowering *l, const ct_struct *type, const ct_name *name,
                                ct_loc loc)
{
    const ct_decl *field = ct_find_field(type, name->text);
    if (field)
        return field;
    ct_speller speller = {.written = name->text};
    ct_text all = {0};
    for (int i = 0; i < type->fields.count; i++) {
        ct_speller_offer(&speller, type->fields.at[i]->name->text);
        ct_append(l->c, &all, "%s'%s'", i ? ", " : "; it has ", type->fields.at[i]->name->text);
    }
    ct_error(l, loc, "'%s' has no field '%s'%s", type->name->text, name->text,
             speller.best ? ct_speller_advice(l->c, &speller) : all.data);
    return NULL;
}

ct_operand ct_lower_field(ct_lowering *l, const ct_expr *member, ct_operand base)
{
    const ct_decl *field = ct_require_field(l, base.fields->type, member->name, member->op_loc);
    if (!field)
        return ct_value_operand(NULL, member->loc);
    ct_value *const *leaves = base.fields->leaves + field->slot;
    return field->type.structure ? ct_struct_operand(l, field->type.structure, leaves, member->loc)
                                 : ct_value_operand(leaves[0], member->loc);
}

const ct_struct *ct_choice_struct(ct_lowering *l, ct_loc loc, ct_operand x, ct_operand y)
{
    if (x.kind == CT_IS_INVALID || y.kind == CT_IS_INVALID)
        return NULL;
    const ct_struct *type = (x.kind == CT_IS_STRUCT ? x : y).fields->type;
    if (x.kind == CT_IS_NOTHING || y.kind == CT_IS_NOTHING ||
        (x.kind == y.kind && y.fields->type == type))
        return type;
    ct_error(l, loc, "this chooses between %s and %s, which must be one type", ct_type_text(l, x),
             ct_type_text(l, y));
    return NULL;
}

ct_operand ct_select_struct(ct_lowering *l, ct_loc loc, ct_value *condition, ct_operand x,
                            ct_operand y)
{
    const ct_struct *type = ct_choice_struct(l, loc, x, y);
    if (!type)
        return ct_value_operand(NULL, loc);
    ct_value **leaves = ct_new_leaves(l, type);
    for (int i = 0; i < type->leaves.count; i++)
        leaves[i] = ct_build_ternary(ct_at(l, loc), CT_SELECT, condition, x.fields->leaves[i],
                                     y.fields->leaves[i]);
    return ct_struct_operand(l, type, leaves, loc);
}

/* A declaration whose name, such as "s.decay", diagnostics and debuggers show. */
static const ct_decl *declaration_of(ct_lowering *l, const ct_decl *whole, const char *path)
{
    ct_decl *decl = CT_NEW(l->c, ct_decl);
    *decl = *whole;
    decl->name = CT_NEW(l->c, ct_name);
    decl->name->text = ct_format(l->c, "%s.%s", whole->name->text, path);
    decl->initial = NULL;
    return decl;
}

void ct_declare_leaves(ct_lowering *l, ct_variable *variable)
{
    const ct_fields *fields = variable->held.fields;
    variable->leaves = CT_NEW_ARRAY(l->c, ct_variable *, fields->type->leaves.count);
    for (int i = 0; i < fields->type->leaves.count; i++)
        variable->leaves[i] =
            ct_new_variable(l, declaration_of(l, variable->decl, fields->type->leaves.at[i].path),
                            ct_value_operand(fields->leaves[i], variable->held.loc));
    /* Each leaf costs about as much as an expression that is inlined. */
    l->inlined_nodes += fields->type->leaves.count;
}

int ct_leaf_variables(ct_variable *const *variable, ct_variable *const **leaves)
{
    *leaves = (*variable)->leaves ? (*variable)->leaves : variable;
    return (*variable)->leaves ? (*variable)->held.fields->type->leaves.count : 1;
}

ct_operand ct_read_variable(ct_lowering *l, const ct_variable *variable)
{
    ct_follow_variable(l, variable);
    if (!variable->leaves)
        return variable->held;
    const ct_struct *type = variable->held.fields->type;
    ct_value **leaves = ct_new_leaves(l, type);
    for (int i = 0; i < type->leaves.count; i++) {
        ct_operand held = ct_read_variable(l, variable->leaves[i]);
        leaves[i] = held.kind == CT_IS_VALUE ? held.value : NULL;
    }
    return ct_struct_operand(l, type, leaves, variable->held.loc);
}

ct_variable *ct_field_variable(ct_lowering *l, const ct_variable *whole, const ct_expr *member)
{
    const ct_decl *field = ct_find_field(whole->held.fields->type, member->name->text);
    if (!field->type.structure)
        return whole->leaves[field->slot];
    ct_variable *inner = CT_NEW(l->c, ct_variable);
    *inner = *whole;
    inner->held = ct_lower_field(l, member, whole->held);
    inner->leaves += field->slot;
    return inner;
}
