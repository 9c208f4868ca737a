/* Binds every name to its declaration, and finds the variables that each loop changes. This needs
 * no generics, so it also checks functions that nothing calls. */
#include "parse/ast.h"
#include "parse/report.h"

typedef struct enclosing_loop {
    struct enclosing_loop *outer;
    ct_stmt *stmt;
    int number; /* from 1, in the order that loops begin */
} enclosing_loop;

typedef struct {
    ct_compilation *c;
    const ct_lexed *lexed;
    ct_definition *definition;
    ct_decls visible;
    int scope_depth, loop_count;
    enclosing_loop *loop;
    bool in_size;            /* of a kernel's tensor */
    const ct_expr *auto_use; /* the last name that follows an auto generic */
    uint32_t followed;       /* by the names since this was cleared */
} resolver;

static void resolve_expr(resolver *r, ct_expr *expr);
static void resolve_stmt(resolver *r, ct_stmt *stmt);

static void declare(resolver *r, ct_decl *decl)
{
    ct_decl *old = decl->name->decl;
    if (old && old->scope_depth == r->scope_depth && !old->is_stand_in && old->name == decl->name &&
        ct_source_error(r->c, decl->loc, "'%s' is already declared", decl->name->text))
        ct_report(r->c, CT_NOTE, old->loc, "it is declared here");
    if (r->scope_depth == 0)
        decl->name->rival_constant = NULL;
    decl->shadowed = old;
    decl->scope_depth = r->scope_depth;
    decl->loops_before = r->loop_count;
    if (r->definition)
        decl->slot = r->definition->slot_count++;
    decl->name->decl = decl;
    CT_PUSH(r->c, r->visible, decl);
}

static void leave_scope(resolver *r)
{
    while (r->visible.count > 0) {
        ct_decl *decl = r->visible.at[r->visible.count - 1];
        if (decl->scope_depth < r->scope_depth)
            break;
        decl->name->decl = decl->shadowed;
        r->visible.count--;
    }
    r->scope_depth--;
}

static ct_decl *find_generic(const ct_name *name, ct_decl_kind kind)
{
    ct_decl *decl = name->decl;
    while (decl && decl->kind != kind)
        decl = decl->shadowed;
    return decl;
}

static bool names_function(const ct_name *name)
{
    return name->function || name->builtin || find_generic(name, CT_DECL_FN_GENERIC);
}

static bool names_type(const ct_name *name)
{
    return name->kind == CT_TOKEN_TYPE || name->structure ||
           find_generic(name, CT_DECL_TYPE_GENERIC);
}

static bool names_value(const ct_name *name)
{
    return (name->decl && !name->decl->is_stand_in) || name->literal;
}

static const char *advice_for(const resolver *r, const ct_name *name,
                              bool (*is_candidate)(const ct_name *))
{
    const char *advice =
        ct_habit_advice(name->text, r->definition && r->definition->kind == CT_SIMT_KERNEL);
    if (advice)
        return advice;
    ct_speller speller = {.written = name->text};
    for (int i = 0; i < r->lexed->names.count; i++)
        if (is_candidate(r->lexed->names.at[i]))
            ct_speller_offer(&speller, r->lexed->names.at[i]->text);
    return ct_speller_advice(r->c, &speller);
}

static void refuse_clash(resolver *r, ct_loc use, ct_loc first, ct_loc second)
{
    if (!ct_source_error(r->c, use,
                         "'%s' is ambiguous, as two imported files define it; rename one, or "
                         "define it in this file",
                         ct_excerpt(r->c, use)))
        return;
    ct_report(r->c, CT_NOTE, first, "one is here");
    ct_report(r->c, CT_NOTE, second, "the other is here");
}

static void resolve_type(resolver *r, ct_type_ref *type)
{
    if (type->kind == CT_TYPE_VOID)
        ct_source_error(r->c, type->loc, "only a function's result can be 'void'");
    if (type->kind != CT_TYPE_GENERIC)
        return;
    type->generic = find_generic(type->name, CT_DECL_TYPE_GENERIC);
    if (type->generic)
        return;
    type->structure = type->name->structure;
    if (type->name->rival_struct)
        refuse_clash(r, type->loc, type->structure->loc, type->name->rival_struct->loc);
    if (type->structure) {
        type->kind = CT_TYPE_STRUCT;
        return;
    }
    const char *advice = advice_for(r, type->name, names_type);
    if (!*advice && r->definition)
        advice = ct_format(r->c, "; a generic type is declared '<type %s>'", type->name->text);
    ct_source_error(r->c, type->loc, "unknown type '%s'%s", type->name->text, advice);
    type->kind = CT_TYPE_AUTO;
}

/* Where a name stands, which suggests what it was meant to be. */
typedef enum { AS_OPERAND, AS_TARGET, AS_AXIS, AS_WIDTH } name_use;

static const char *advice_for_value(const resolver *r, const ct_name *name, name_use use)
{
    const char *text = name->text, *advice = advice_for(r, name, names_value);
    if (r->in_size && !*advice)
        return ct_format(r->c, "; an extent must stand alone in some tensor's size, as in 'x[%s]'",
                         text);
    /* Beside an extent `K`, a `k` that is assigned or used as an axis is no misspelling of it. */
    bool is_single_letter = text[1] == '\0';
    bool has_no_axes = use == AS_AXIS && r->definition && r->definition->kind == CT_SIMT_KERNEL;
    if (use == AS_OPERAND || has_no_axes || (*advice && (!is_single_letter || use == AS_WIDTH)))
        return advice;
    if (use == AS_TARGET)
        return "; a new variable starts with its type, or 'auto'";
    if (use == AS_WIDTH)
        return ct_format(r->c, "; declare it as a generic, as in 'kernel k<int %s = 128>'", text);
    return ct_format(r->c,
                     "; an axis is declared by 'partition(%s: N by 128)', 'for (%s: N by 128)' or "
                     "'axis %s: N;'",
                     text, text, text);
}

static void resolve_name(resolver *r, ct_expr *expr, name_use use)
{
    ct_name *name = expr->name;
    expr->decl = name->decl;
    if (name->rival_constant && name->decl->name != name)
        refuse_clash(r, expr->loc, name->decl->loc, name->rival_constant->loc);
    if (expr->decl && expr->decl->auto_generics) {
        r->auto_use = expr;
        r->followed |= expr->decl->auto_generics;
    }
    if (expr->decl)
        return;
    if (names_function(name)) {
        ct_source_error(r->c, expr->loc, "'%s' is a function, not a value; call it, as in '%s%s'",
                        name->text, name->text,
                        name->builtin && !name->function ? name->builtin->usage : "(x)");
        return;
    }
    if (name->structure) {
        ct_source_error(r->c, expr->loc, "'%s' is a struct, not a value; make one with '(%s){...}'",
                        name->text, name->text);
        return;
    }
    ct_source_error(r->c, expr->loc, "unknown name '%s'%s", name->text,
                    advice_for_value(r, name, use));
    /* Declare it, so that its other uses are not errors too. */
    ct_decl *stand_in = CT_NEW(r->c, ct_decl);
    stand_in->kind = CT_DECL_VARIABLE;
    stand_in->name = name;
    stand_in->loc = expr->loc;
    declare(r, stand_in);
    stand_in->is_stand_in = true;
}

static void resolve_as(resolver *r, ct_expr *expr, name_use use)
{
    if (expr && expr->kind == CT_EXPR_NAME)
        resolve_name(r, expr, use);
    else
        resolve_expr(r, expr);
}

static void resolve_function(resolver *r, ct_expr *expr)
{
    if (expr->kind != CT_EXPR_NAME) {
        ct_source_error(r->c, expr->loc, "expected the name of a function");
        return;
    }
    const ct_name *name = expr->name;
    expr->decl = find_generic(name, CT_DECL_FN_GENERIC);
    if (expr->decl)
        return;
    if (name->rival_function)
        refuse_clash(r, expr->loc, name->function->loc, name->rival_function->loc);
    if (name->function && r->definition)
        CT_PUSH(r->c, r->definition->callees, name->function);
    if (names_function(name))
        expr->kind = CT_EXPR_FUNCTION;
    else if (name->kernel)
        ct_source_error(r->c, expr->loc, "'%s' is a kernel; only the host can launch it",
                        name->text);
    else if (name->structure)
        ct_source_error(r->c, expr->loc, "a struct is made with '(%s){...}'", name->text);
    else if (find_generic(name, CT_DECL_TYPE_GENERIC))
        ct_source_error(r->c, expr->loc, "a cast is written '(%s)x'", name->text);
    else if (name->decl && name->decl->mode != CT_SCALAR && r->definition->is_kernel)
        ct_source_error(r->c, expr->loc, "'%s' is a tensor; index it with brackets, as in '%s[i]'",
                        name->text, name->text);
    else
        ct_source_error(r->c, expr->loc, "unknown function '%s'%s", name->text,
                        advice_for(r, name, names_function));
}

static void resolve_generic_value(resolver *r, ct_decl_kind kind, ct_expr *expr)
{
    if (kind == CT_DECL_FN_GENERIC) {
        resolve_function(r, expr);
    } else if (kind == CT_DECL_TYPE_GENERIC && expr->kind == CT_EXPR_NAME) {
        ct_type_ref type = {.kind = CT_TYPE_GENERIC, .loc = expr->loc, .name = expr->name};
        resolve_type(r, &type);
        expr->decl = type.generic;
        if (type.structure) {
            expr->kind = CT_EXPR_TYPE;
            expr->type = CT_NEW(r->c, ct_type_ref);
            *expr->type = type;
        }
    } else {
        resolve_as(r, expr, kind == CT_DECL_AXIS_GENERIC ? AS_AXIS : AS_OPERAND);
    }
}

/* Records that `target` may change, in every loop that began after its declaration. */
static void note_assignment(resolver *r, const ct_expr *target)
{
    while (target->kind == CT_EXPR_INDEX || target->kind == CT_EXPR_MEMBER)
        target = target->left;
    ct_decl *decl = target->kind == CT_EXPR_NAME ? target->name->decl : NULL;
    if (!decl || (decl->kind != CT_DECL_VARIABLE && decl->kind != CT_DECL_PARAMETER))
        return;
    decl->assignment_count++;
    for (enclosing_loop *loop = r->loop; loop; loop = loop->outer) {
        if (loop->number <= decl->loops_before || loop->number <= decl->last_assigning_loop)
            break;
        CT_PUSH(r->c, loop->stmt->assigned, decl);
    }
    decl->last_assigning_loop = r->loop_count;
}

static void resolve_call(resolver *r, ct_expr *call)
{
    resolve_function(r, call->left);
    bool is_known = call->left->kind == CT_EXPR_FUNCTION;
    const ct_definition *function = is_known ? call->left->name->function : NULL;
    const ct_builtin *builtin = is_known && !function ? call->left->name->builtin : NULL;

    for (int i = 0; i < call->generics.count; i++) {
        ct_decl_kind kind = CT_DECL_AXIS_GENERIC;
        if (function && i < function->generics.count)
            kind = function->generics.at[i]->kind;
        else if (builtin && builtin->kind == CT_BUILTIN_BITCAST)
            kind = CT_DECL_TYPE_GENERIC;
        resolve_generic_value(r, kind, call->generics.at[i]);
    }
    for (int i = 0; i < call->arguments.count; i++) {
        ct_expr *argument = call->arguments.at[i];
        if (i == 1 && builtin && ct_builtin_takes_combiner(builtin)) {
            resolve_function(r, argument);
            continue;
        }
        resolve_expr(r, argument);
        /* A `fn` generic may turn out to have `inout` parameters. */
        if (!is_known || (function && i < function->parameters.count &&
                          function->parameters.at[i]->mode == CT_INOUT))
            note_assignment(r, argument);
    }
}

static void resolve_exprs(resolver *r, const ct_exprs *exprs)
{
    for (int i = 0; i < exprs->count; i++)
        resolve_expr(r, exprs->at[i]);
}

static void resolve_assignment(resolver *r, ct_expr *expr)
{
    resolve_expr(r, expr->right);
    resolve_as(r, expr->left, expr->op == CT_TOKEN_ASSIGN ? AS_TARGET : AS_OPERAND);
    note_assignment(r, expr->left);
}

static void resolve_expr(resolver *r, ct_expr *expr)
{
    if (!expr)
        return;
    switch (expr->kind) {
    case CT_EXPR_NAME:
        resolve_name(r, expr, AS_OPERAND);
        return;
    case CT_EXPR_CALL:
        resolve_call(r, expr);
        return;
    case CT_EXPR_ASSIGN:
        resolve_assignment(r, expr);
        return;
    case CT_EXPR_CAST:
        resolve_type(r, expr->type);
        break;
    case CT_EXPR_BRACES:
    case CT_EXPR_DESIGNATED:
        resolve_exprs(r, &expr->arguments);
        break;
    default:
        break;
    }
    resolve_expr(r, expr->condition);
    resolve_expr(r, expr->left);
    resolve_expr(r, expr->right);
    for (int i = 0; expr->kind == CT_EXPR_INDEX && i < expr->arguments.count; i++)
        resolve_as(r, expr->arguments.at[i], AS_AXIS);
    for (int i = 0; expr->kind == CT_EXPR_CHAIN && i < expr->links.count; i++)
        resolve_expr(r, expr->links.at[i].operand);
}

/* What a variable's or range's declaration uses. Its own name is not yet visible there. */
static void resolve_uses(resolver *r, ct_decl *decl)
{
    resolve_type(r, &decl->type);
    for (int i = 0; i < decl->dimensions.count; i++)
        resolve_as(r, decl->dimensions.at[i],
                   decl->kind == CT_DECL_SHARED     ? AS_WIDTH
                   : decl->kind == CT_DECL_CONSTANT ? AS_OPERAND
                                                    : AS_AXIS);
    resolve_expr(r, decl->initial);
    resolve_expr(r, decl->offsets);
    resolve_expr(r, decl->lo);
    resolve_expr(r, decl->hi);
    resolve_as(r, decl->width, AS_WIDTH);
    if (ct_is_auto(decl->width))
        CT_PUSH(r->c, r->definition->auto_ranges, decl);
}

static void resolve_decls(resolver *r, const ct_decls *decls)
{
    for (int i = 0; i < decls->count; i++) {
        resolve_uses(r, decls->at[i]);
        declare(r, decls->at[i]);
    }
}

static void resolve_scope(resolver *r, ct_stmt *first)
{
    r->scope_depth++;
    for (ct_stmt *stmt = first; stmt; stmt = stmt->next)
        resolve_stmt(r, stmt);
    leave_scope(r);
}

static void resolve_loop(resolver *r, ct_stmt *stmt)
{
    resolve_expr(r, stmt->hints.stages);
    r->scope_depth++;
    if (stmt->setup)
        resolve_stmt(r, stmt->setup);
    resolve_decls(r, &stmt->decls);

    enclosing_loop loop = {r->loop, stmt, ++r->loop_count};
    r->loop = &loop;
    resolve_expr(r, stmt->expr);
    resolve_expr(r, stmt->step);
    resolve_scope(r, stmt->body);
    r->loop = loop.outer;
    leave_scope(r);
}

static void resolve_return(resolver *r, ct_stmt *stmt)
{
    const ct_definition *definition = r->definition;
    bool is_void = definition->result.kind == CT_TYPE_VOID;
    if (stmt->expr && definition->is_kernel)
        ct_source_error(r->c, stmt->expr->loc,
                        "a kernel returns no value; store the result in an 'out' tensor");
    else if (stmt->expr && is_void)
        ct_source_error(r->c, stmt->expr->loc, "'%s' is 'void', so it returns no value",
                        definition->name->text);
    else if (!stmt->expr && !is_void)
        ct_source_error(r->c, stmt->loc, "'%s' must return a value", definition->name->text);
    resolve_expr(r, stmt->expr);
    for (enclosing_loop *loop = r->loop; loop; loop = loop->outer)
        loop->stmt->exits_early = true;
}

static void resolve_stmt(resolver *r, ct_stmt *stmt)
{
    switch (stmt->kind) {
    case CT_STMT_BLOCK:
    case CT_STMT_EXPRESSION:
    case CT_STMT_IF:
        resolve_expr(r, stmt->expr);
        resolve_scope(r, stmt->body);
        resolve_scope(r, stmt->otherwise);
        break;
    case CT_STMT_VARIABLES:
    case CT_STMT_AXES:
    case CT_STMT_SHARED:
        resolve_decls(r, &stmt->decls);
        break;
    case CT_STMT_RANGE_LOOP:
    case CT_STMT_LOOP:
        resolve_loop(r, stmt);
        break;
    case CT_STMT_BREAK:
    case CT_STMT_CONTINUE:
        if (!r->loop)
            ct_source_error(r->c, stmt->loc, "'%s' is not inside a loop",
                            ct_excerpt(r->c, stmt->loc));
        else if (stmt->kind == CT_STMT_BREAK)
            r->loop->stmt->exits_early = true;
        break;
    case CT_STMT_RETURN:
        resolve_return(r, stmt);
        break;
    }
}

/* A new name that stands alone as a tensor's extent declares that extent. */
static void declare_extents(resolver *r, const ct_decl *tensor)
{
    for (int i = 0; i < tensor->dimensions.count; i++) {
        const ct_expr *extent = tensor->dimensions.at[i];
        if (extent->kind != CT_EXPR_NAME || extent->name->decl)
            continue;
        if (r->definition->extents.count == CT_MAX_EXTENTS)
            ct_source_error(r->c, extent->loc, "too many named extents: the limit is %d",
                            CT_MAX_EXTENTS);
        ct_decl *decl = CT_NEW(r->c, ct_decl);
        decl->kind = CT_DECL_EXTENT;
        decl->name = extent->name;
        decl->loc = extent->loc;
        declare(r, decl);
        CT_PUSH(r->c, r->definition->extents, decl);
    }
}

static void resolve_generics(resolver *r, const ct_decls *generics)
{
    /* The tuner's choices are listed before any generic is set, so they can use none. */
    for (int i = 0; i < generics->count; i++)
        resolve_exprs(r, &generics->at[i]->choices);
    for (int i = 0; i < generics->count; i++) {
        ct_decl *generic = generics->at[i];
        r->followed = (uint32_t)ct_is_auto(generic->initial) << i;
        if (generic->initial && generic->choices.count == 0)
            resolve_generic_value(r, generic->kind, generic->initial);
        generic->auto_generics = r->followed;
        declare(r, generic);
    }
}

static void resolve_parameter(resolver *r, ct_decl *parameter)
{
    r->followed = 0;
    r->in_size = r->definition->is_kernel;
    resolve_uses(r, parameter);
    r->in_size = false;
    if (r->definition->is_kernel && parameter->type.structure)
        ct_source_error(r->c, parameter->type.loc,
                        "a kernel's parameter cannot be a struct; pass each field by itself");
    if (!r->followed)
        return;
    const ct_decl *generic = r->auto_use->decl;
    ct_source_error(r->c, r->auto_use->loc,
                    "the size of '%s' cannot use '%s', which %s; name an extent here, or give "
                    "'%s' a number, as in 'int %s = 128'",
                    parameter->name->text, generic->name->text,
                    ct_is_auto(generic->initial) ? "the compiler chooses"
                                                 : "follows an 'auto' generic",
                    generic->name->text, generic->name->text);
}

static void resolve_requirement(resolver *r, ct_expr *condition)
{
    r->followed = 0;
    resolve_expr(r, condition);
    condition->follows_auto = r->followed != 0;
}

static void resolve_definition(resolver *r, ct_definition *definition)
{
    const ct_decls *parameters = &definition->parameters;
    if (definition->is_extern && !definition->is_kernel)
        return;
    r->definition = definition;
    r->scope_depth++;
    resolve_generics(r, &definition->generics);
    resolve_expr(r, definition->hints.warps);
    resolve_expr(r, definition->hints.stages);
    if (definition->result.kind != CT_TYPE_VOID)
        resolve_type(r, &definition->result);
    for (int i = 0; i < parameters->count; i++)
        declare(r, parameters->at[i]);
    for (int i = 0; i < parameters->count; i++)
        declare_extents(r, parameters->at[i]);
    for (int i = 0; i < parameters->count; i++)
        resolve_parameter(r, parameters->at[i]);
    for (int i = 0; i < definition->requirements.count; i++)
        resolve_requirement(r, definition->requirements.at[i]);
    for (int i = 0; i < definition->partition.count; i++)
        ct_recognise_segments(r->c, definition->partition.at[i]);
    resolve_decls(r, &definition->partition);
    for (ct_stmt *stmt = definition->body->body; stmt; stmt = stmt->next)
        resolve_stmt(r, stmt);
    leave_scope(r);
}

static void define(resolver *r, ct_definition **place, ct_definition *definition)
{
    if (!definition->is_kernel)
        definition->name->rival_function = NULL;
    /* An imported definition has its own file's name. */
    if (!*place || (*place)->name != definition->name)
        *place = definition;
    else if (ct_source_error(r->c, definition->loc, "%s '%s' is already defined",
                             definition->is_kernel ? "kernel" : "function", definition->name->text))
        ct_report(r->c, CT_NOTE, (*place)->loc, "it is defined here");
}

static void define_struct(resolver *r, ct_name *name, const ct_struct *structure)
{
    const ct_struct *old = name->structure;
    if (old && old != structure && (old->name == name || old->tag == name) &&
        ct_source_error(r->c, structure->loc, "struct '%s' is already defined", name->text))
        ct_report(r->c, CT_NOTE, old->loc, "it is defined here");
    name->structure = structure;
    name->rival_struct = NULL;
}

static void resolve_structs(resolver *r, const struct ct_unit *unit)
{
    for (int i = 0; i < unit->structs.count; i++) {
        const ct_struct *structure = unit->structs.at[i];
        define_struct(r, structure->name, structure);
        if (structure->tag)
            define_struct(r, structure->tag, structure);
    }
    for (int i = 0; i < unit->structs.count; i++) {
        ct_struct *structure = unit->structs.at[i];
        for (int f = 0; f < structure->fields.count; f++)
            resolve_type(r, &structure->fields.at[f]->type);
        ct_lay_out_struct(r->c, structure);
    }
}

void ct_resolve_names(ct_compilation *c, const ct_lexed *lexed, struct ct_unit *unit)
{
    resolver r = {.c = c, .lexed = lexed};
    resolve_structs(&r, unit);
    for (int i = 0; i < unit->functions.count; i++)
        define(&r, &unit->functions.at[i]->name->function, unit->functions.at[i]);
    for (int i = 0; i < unit->kernels.count; i++)
        define(&r, &unit->kernels.at[i]->name->kernel, unit->kernels.at[i]);
    for (int i = 0; i < unit->constants.count; i++)
        declare(&r, unit->constants.at[i]);

    for (int i = 0; i < unit->constants.count; i++)
        resolve_uses(&r, unit->constants.at[i]);
    /* In the order of the file, so that errors come in that order too. */
    for (int f = 0, k = 0; f < unit->functions.count || k < unit->kernels.count;) {
        bool function_is_next = k == unit->kernels.count ||
                                (f < unit->functions.count && unit->functions.at[f]->loc.offset <
                                                                  unit->kernels.at[k]->loc.offset);
        resolve_definition(&r, function_is_next ? unit->functions.at[f++] : unit->kernels.at[k++]);
    }
}
