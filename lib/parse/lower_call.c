/* Calls to the file's functions, which are inlined unless they are extern. */
#include <string.h>

#include "parse/lower.h"

typedef struct {
    ct_operand operand;
    ct_variable *variable; /* for an `inout` parameter */
} argument;

typedef struct {
    const ct_definition *function;
    ct_loc loc;
    int generic_count;
    const ct_operand *generics;
    const argument *arguments; /* one for each parameter */
} call_site;

ct_operand ct_check_generic(ct_lowering *l, const ct_decl *generic, ct_operand setting)
{
    int64_t number = 0;
    if (setting.kind == CT_IS_INVALID)
        return setting;
    switch (generic->kind) {
    case CT_DECL_INT_GENERIC:
        if (!ct_as_compile_time(l, setting, "an 'int' generic", &number))
            return ct_value_operand(NULL, setting.loc);
        return ct_value_operand(ct_build_int(&l->b, CT_I64, number), setting.loc);
    case CT_DECL_AXIS_GENERIC:
        return ct_as_axis(l, setting) ? setting : ct_value_operand(NULL, setting.loc);
    default:
        if (setting.kind == CT_IS_STRUCT_TYPE && generic->kind == CT_DECL_TYPE_GENERIC)
            return l->frame->caller
                       ? setting
                       : ct_error(l, setting.loc, "a kernel's generic cannot be a struct");
        if (setting.kind == (generic->kind == CT_DECL_TYPE_GENERIC ? CT_IS_TYPE : CT_IS_FUNCTION))
            return setting;
        return ct_error(l, setting.loc, "generic '%s' takes a %s, and '%s' is not one",
                        generic->name->text,
                        generic->kind == CT_DECL_TYPE_GENERIC ? "type" : "function",
                        ct_excerpt(l->c, setting.loc));
    }
}

/* The type of the arguments whose parameters have type `generic`; CT_IS_NOTHING if none has. */
static ct_operand deduce_type(ct_lowering *l, const call_site *site, const ct_decl *generic)
{
    ct_operand deduced = {.kind = CT_IS_NOTHING};
    bool is_firm = false; /* a literal's type yields to a value's */
    for (int i = 0; i < site->function->parameters.count; i++) {
        ct_operand x = site->arguments[i].operand;
        if (site->function->parameters.at[i]->type.generic != generic)
            continue;
        /* The other arguments are checked against a struct as they are bound. */
        if (x.kind == CT_IS_STRUCT)
            return (ct_operand){
                .kind = CT_IS_STRUCT_TYPE, .loc = x.loc, .structure = x.fields->type};
        if (!ct_check_value(l, x))
            return ct_value_operand(NULL, x.loc);
        if (is_firm && x.kind == CT_IS_VALUE && x.value->type != deduced.type)
            return ct_error(l, x.loc, "'%s' is %s here, but %s in an earlier argument",
                            generic->name->text, ct_dtype_name(x.value->type),
                            ct_dtype_name(deduced.type));
        if (!is_firm)
            deduced = (ct_operand){.kind = CT_IS_TYPE, .loc = x.loc, .type = ct_own_type(x)};
        is_firm |= x.kind == CT_IS_VALUE;
    }
    return deduced;
}

static ct_operand generic_setting(ct_lowering *l, const call_site *site, int index)
{
    const ct_decl *generic = site->function->generics.at[index];
    if (index < site->generic_count)
        return site->generics[index];
    ct_operand deduced = deduce_type(l, site, generic);
    if (deduced.kind != CT_IS_NOTHING)
        return deduced;
    if (generic->initial)
        return ct_lower_expr(l, generic->initial);
    const char *name = site->function->name->text;
    return ct_error(l, site->loc, "'%s' needs its generic '%s', as in '%s<%s>(...)'", name,
                    generic->name->text, name, generic->name->text);
}

static bool bind_parameter(ct_lowering *l, const ct_decl *parameter, argument given)
{
    ct_operand x = given.operand;
    ct_dtype type = CT_BOOL;
    bool is_typed = parameter->type.kind != CT_TYPE_AUTO;
    const ct_struct *structure = ct_struct_named(l, &parameter->type);
    if (x.kind == CT_IS_INVALID ||
        (structure ? !ct_check_struct(l, x, structure)
                   : is_typed && !ct_value_type(l, &parameter->type, &type)))
        return false;
    is_typed &= !structure;
    if (given.variable) {
        l->frame->slots[parameter->slot] = given.variable;
        if (!is_typed || (x.kind == CT_IS_VALUE && x.value->type == type))
            return true;
        ct_error(l, x.loc, "'%s' is %s, but 'inout' parameter '%s' is %s", ct_excerpt(l->c, x.loc),
                 ct_type_text(l, x), parameter->name->text, ct_dtype_name(type));
        return false;
    }
    if (is_typed)
        x = ct_value_operand(ct_convert(l, x, type), x.loc);
    else if (x.kind != CT_IS_TENSOR && x.kind != CT_IS_VALUE && x.kind != CT_IS_TABLE &&
             x.kind != CT_IS_STEP && x.kind != CT_IS_STRUCT)
        x = ct_value_operand(ct_as_value(l, x), x.loc);
    ct_declare(l, parameter, x)->auto_generics = given.operand.auto_generics;
    return x.kind != CT_IS_INVALID;
}

static ct_operand lower_body(ct_lowering *l, const call_site *site)
{
    const ct_definition *function = site->function;
    bool is_valid = true;
    for (int i = 0; i < function->generics.count; i++) {
        const ct_decl *generic = function->generics.at[i];
        ct_operand given = generic_setting(l, site, i);
        ct_operand setting = ct_check_generic(l, generic, given);
        setting.auto_generics = given.auto_generics;
        is_valid &= ct_declare(l, generic, setting)->held.kind != CT_IS_INVALID;
    }
    for (int i = 0; i < function->parameters.count; i++)
        is_valid &= bind_parameter(l, function->parameters.at[i], site->arguments[i]);
    if (!is_valid)
        return ct_value_operand(NULL, site->loc);

    ct_flow flow = ct_lower_statements(l, function->body->body);
    ct_operand result = l->frame->result->held;
    if (function->result.kind == CT_TYPE_VOID)
        return result;
    if (flow.falls_through || result.kind == CT_IS_NOTHING)
        return ct_error(l, function->end_loc, "'%s' can end without returning a value",
                        function->name->text);
    return result.kind == CT_IS_STRUCT ? result
                                       : ct_value_operand(ct_as_value(l, result), site->loc);
}

/* Its place in the kernel's list, which it joins at its first call. */
static int extern_number(ct_lowering *l, const ct_definition *function, ct_loc call)
{
    ct_extern callee = {.name = function->name->text,
                        .loc = function->loc,
                        .result = function->result.fixed,
                        .parameter_count = function->parameters.count};
    for (int i = 0; i < callee.parameter_count; i++)
        callee.parameters[i] = function->parameters.at[i]->type.fixed;
    for (int i = 0; i < l->kernel->externs.count; i++) {
        const ct_extern *known = &l->kernel->externs.at[i];
        if (strcmp(known->name, callee.name) != 0)
            continue;
        /* Two files may each declare it. */
        if (known->result == callee.result && known->parameter_count == callee.parameter_count &&
            memcmp(known->parameters, callee.parameters, sizeof callee.parameters) == 0)
            return i;
        ct_report(l->c, CT_ERROR, callee.loc, "another file declares '%s' with other types",
                  callee.name);
        ct_report(l->c, CT_NOTE, known->loc, "it is declared here");
        ct_abandon(l->c);
    }
    if (l->kernel->externs.count == CT_MAX_EXTERNS)
        ct_fail(l->c, call, "a kernel can call at most %d different extern functions",
                CT_MAX_EXTERNS);
    CT_PUSH(l->c, l->kernel->externs, callee);
    return l->kernel->externs.count - 1;
}

static ct_operand call_extern(ct_lowering *l, const call_site *site)
{
    const ct_decls *parameters = &site->function->parameters;
    ct_value *values[CT_MAX_EXTERN_PARAMS];
    bool is_valid = true;
    for (int i = 0; i < parameters->count; i++) {
        values[i] = ct_convert(l, site->arguments[i].operand, parameters->at[i]->type.fixed);
        is_valid &= values[i] != NULL;
    }
    if (!is_valid)
        return ct_value_operand(NULL, site->loc);
    int number = extern_number(l, site->function, site->loc);
    return ct_value_operand(ct_build_call(ct_at(l, site->loc), number, values), site->loc);
}

static ct_operand lower_site(ct_lowering *l, const call_site *site)
{
    if (site->function->is_extern)
        return call_extern(l, site);
    const char *name = site->function->name->text;
    for (const ct_frame *frame = l->frame; frame; frame = frame->caller)
        if (frame->definition == site->function)
            return ct_error(l, site->loc,
                            "'%s' calls itself; functions are inlined, so use a loop instead",
                            name);
    if (l->frame->depth == CT_MAX_CALL_DEPTH)
        return ct_error(l, site->loc, "calls can nest at most %d deep", CT_MAX_CALL_DEPTH);

    ct_frame frame;
    int watched_count = l->watched_count;
    ct_enter_frame(l, &frame, site->function, site->loc);
    ct_loc outer_call = l->kernel->open_call;
    l->kernel->open_call = outer_call.length ? outer_call : site->loc;
    ct_operand result = lower_body(l, site);
    l->kernel->open_call = outer_call;
    ct_at(l, site->loc);
    ct_unwatch_since(l, watched_count);
    l->frame = frame.caller;
    result.loc = site->loc;
    return result;
}

static bool check_counts(ct_lowering *l, const ct_definition *function, const ct_expr *call)
{
    const char *name = function->name->text;
    int generics = function->generics.count, parameters = function->parameters.count;
    int errors = ct_error_count(l->c);
    if (call->generics.count > generics)
        ct_error(l, call->loc, "'%s' takes %d generic%s, not %d", name, generics,
                 ct_plural(generics), call->generics.count);
    else if (call->arguments.count != parameters)
        ct_error(l, call->loc, "'%s' takes %d argument%s, not %d", name, parameters,
                 ct_plural(parameters), call->arguments.count);
    else
        return true;
    if (ct_error_count(l->c) > errors)
        ct_report(l->c, CT_NOTE, function->loc, "it is defined here");
    return false;
}

static argument lower_argument(ct_lowering *l, const ct_decl *parameter, const ct_expr *expr)
{
    if (parameter->mode != CT_INOUT)
        return (argument){ct_lower_expr(l, expr), NULL};
    ct_variable *variable = ct_assignable(l, expr);
    ct_operand held = variable ? ct_read_variable(l, variable) : ct_value_operand(NULL, expr->loc);
    held.loc = expr->loc;
    return (argument){held, variable};
}

ct_operand ct_lower_call(ct_lowering *l, const ct_expr *call)
{
    ct_operand callee = ct_lower_expr(l, call->left);
    if (callee.kind != CT_IS_FUNCTION)
        return ct_value_operand(NULL, call->loc);
    const ct_definition *function = callee.function->function;
    if (!function)
        return ct_lower_builtin(l, callee.function->builtin, call);
    if (!check_counts(l, function, call))
        return ct_value_operand(NULL, call->loc);

    ct_operand *generics = CT_NEW_ARRAY(l->c, ct_operand, call->generics.count);
    argument *arguments = CT_NEW_ARRAY(l->c, argument, call->arguments.count);
    for (int i = 0; i < call->generics.count; i++)
        generics[i] = ct_lower_expr(l, call->generics.at[i]);
    for (int i = 0; i < call->arguments.count; i++)
        arguments[i] = lower_argument(l, function->parameters.at[i], call->arguments.at[i]);
    return lower_site(l,
                      &(call_site){function, call->loc, call->generics.count, generics, arguments});
}

static bool can_combine(const ct_name *name)
{
    if (!name->function)
        return ct_builtin_is_per_element(name->builtin) && name->builtin->arity == 2;
    const ct_decls *parameters = &name->function->parameters;
    return parameters->count == 2 && parameters->at[0]->mode != CT_INOUT &&
           parameters->at[1]->mode != CT_INOUT;
}

ct_operand ct_call_combiner(ct_lowering *l, ct_operand function, ct_operand x, ct_operand y)
{
    ct_operand operands[] = {x, y};
    const ct_name *name = function.function;
    if (!can_combine(name))
        return ct_error(l, function.loc, "a combiner maps two values to one, and '%s' does not",
                        name->text);
    if (!name->function && x.kind == CT_IS_STRUCT) {
        const char *type = x.fields->type->name->text;
        return ct_error(l, function.loc,
                        "'%s' cannot combine structs; write a function, as in '%s f(%s a, %s b)'",
                        name->text, type, type, type);
    }
    if (!name->function)
        return ct_apply_per_element(l, name->builtin, function.loc, operands);
    argument arguments[] = {{operands[0], NULL}, {operands[1], NULL}};
    return lower_site(l, &(call_site){name->function, function.loc, 0, NULL, arguments});
}
