/* The grammar of a file: kernels, functions and constants. */
#include <string.h>

#include "parse/parser.h"
#include "tile_ir/ir.h"

static void limit_count(ct_parser *p, const ct_decl *last, int count, int limit, const char *what)
{
    if (count > limit)
        ct_syntax_error(p, last->loc, "too many %s: the limit is %d", what, limit);
}

/* choices := '{' assignment (',' assignment)* '}' */
static void parse_choices(ct_parser *p, ct_decl *generic)
{
    if (generic->kind != CT_DECL_INT_GENERIC || !p->definition->is_kernel)
        ct_syntax_error(p, ct_peek(p, 0)->loc, "only a kernel's 'int' generic can list choices");
    ct_advance(p);
    do {
        ct_expr *choice = ct_parse_assignment(p);
        CT_PUSH(p->c, generic->choices, choice);
    } while (ct_accept(p, CT_TOKEN_COMMA));
    ct_expect(p, CT_TOKEN_CLOSE_BRACE);
    generic->initial = generic->choices.at[0];
}

static void parse_auto_default(ct_parser *p, ct_decl *generic)
{
    const char *name = generic->name->text;
    if (generic->kind != CT_DECL_INT_GENERIC)
        ct_syntax_error(
            p, p->next->loc,
            "only an 'int' generic can be 'auto'; remove '= auto', or give '%s' another "
            "default",
            name);
    else if (!p->definition->is_kernel)
        ct_syntax_error(p, p->next->loc,
                        "only a kernel's generic can be 'auto'; declare 'int %s = auto' on the "
                        "kernel and pass it on, or write 'by auto' in this function",
                        name);
    else
        generic->initial = ct_parse_auto(p);
}

/* generic := ('type' | 'int' | 'fn' | 'axis') name ('=' ('auto' | generic-value | choices))? */
static ct_decl *parse_generic(ct_parser *p)
{
    ct_decl_kind kind = CT_DECL_INT_GENERIC;
    bool on_kernel = p->definition->is_kernel;
    if (ct_accept_word(p, "type"))
        kind = CT_DECL_TYPE_GENERIC;
    else if (ct_accept_word(p, "fn"))
        kind = CT_DECL_FN_GENERIC;
    else if (!on_kernel && ct_accept_word(p, "axis"))
        kind = CT_DECL_AXIS_GENERIC;
    else if (ct_sees(p, 0, CT_TOKEN_TYPE) && ct_peek(p, 0)->name->type == CT_I64)
        ct_advance(p);
    else
        ct_expected(p, on_kernel ? "'type', 'int' or 'fn'" : "'type', 'int', 'fn' or 'axis'");

    ct_decl *generic = ct_expect_decl(p, kind, "the name of a generic");
    if (!ct_accept(p, CT_TOKEN_ASSIGN))
        return generic;
    if (ct_sees(p, 0, CT_TOKEN_OPEN_BRACE))
        parse_choices(p, generic);
    else if (ct_sees(p, 0, CT_TOKEN_AUTO))
        parse_auto_default(p, generic);
    else
        generic->initial = ct_parse_generic_value(p);
    return generic;
}

static ct_param_mode parse_mode(ct_parser *p)
{
    if (ct_accept_word(p, "out"))
        return CT_OUT;
    if (ct_accept_word(p, "inout"))
        return CT_INOUT;
    return ct_accept_word(p, "atomic") ? CT_ATOMIC : CT_SCALAR;
}

static bool names_mode(const ct_name *name)
{
    return strcmp(name->text, "out") == 0 || strcmp(name->text, "inout") == 0 ||
           strcmp(name->text, "atomic") == 0 || strcmp(name->text, "optional") == 0;
}

static void check_kernel_parameter(ct_parser *p, ct_decl *decl)
{
    const char *name = decl->name->text;
    if (decl->type.kind == CT_TYPE_AUTO)
        ct_source_error(p->c, decl->type.loc,
                        "a kernel's parameter cannot be 'auto'; use a generic, as in "
                        "'kernel k<type T>(T x[N])'");
    if (decl->dimensions.count > CT_MAX_RANK)
        ct_source_error(p->c, decl->loc, "'%s' has %d dimensions, and the limit is %d", name,
                        decl->dimensions.count, CT_MAX_RANK);
    else if (decl->dimensions.count == 0 && decl->mode != CT_SCALAR)
        ct_source_error(p->c, decl->loc,
                        "a scalar cannot be written; make '%s' a tensor, as in '%s[1]'", name,
                        name);
    else if (decl->dimensions.count == 0 && decl->is_optional)
        ct_source_error(p->c, decl->loc,
                        "only a tensor can be 'optional'; pass a value that has no effect, or "
                        "write '%s[1]'",
                        name);
    else if (decl->dimensions.count > 0 && decl->mode == CT_SCALAR)
        decl->mode = CT_IN;
}

static void check_function_parameter(ct_parser *p, const ct_decl *decl)
{
    if (decl->dimensions.count > 0)
        ct_source_error(p->c, decl->loc,
                        "a function's parameter has no extents: a typed one takes any tile, and "
                        "'auto %s' also takes a tensor",
                        decl->name->text);
    else if (decl->mode != CT_SCALAR && decl->mode != CT_INOUT)
        ct_source_error(p->c, decl->loc,
                        "a function's parameter can be 'inout', but not 'out' or 'atomic'");
    else if (decl->is_optional)
        ct_source_error(p->c, decl->loc,
                        "only a kernel's parameter is 'optional'; plain 'auto %s' takes such a "
                        "tensor, and 'present(%s)' then tests it",
                        decl->name->text, decl->name->text);
}

/* extents := ('[' assignment (',' assignment)* ']')? */
void ct_parse_extents(ct_parser *p, ct_decl *array)
{
    if (!ct_accept(p, CT_TOKEN_OPEN_BRACKET))
        return;
    const char *name = array->name->text;
    bool is_shared = array->kind == CT_DECL_SHARED;
    if (ct_sees(p, 0, CT_TOKEN_CLOSE_BRACKET))
        ct_syntax_error(p, array->loc, "%s the extent of '%s', as in '%s[%s]'",
                        is_shared ? "give" : "name", name, name, is_shared ? "256" : "N");
    do {
        ct_expr *extent = ct_parse_assignment(p);
        CT_PUSH(p->c, array->dimensions, extent);
    } while (ct_accept(p, CT_TOKEN_COMMA));
    ct_expect(p, CT_TOKEN_CLOSE_BRACKET);
    if (ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET))
        ct_syntax_error(p, ct_peek(p, 0)->loc,
                        "%s extents share one pair of brackets, as in '%s[M, N]'",
                        is_shared ? "an array's" : "a tensor's", name);
}

/* CUDA C++ sees each parameter and the result as one number. */
static void check_extern_type(ct_parser *p, const ct_type_ref *type)
{
    if (type->kind != CT_TYPE_FIXED || type->fixed == CT_TF32 || ct_dtype_bits(type->fixed) < 8)
        ct_syntax_error(p, type->loc,
                        "an 'extern' function takes and returns numbers of fixed types, such as "
                        "'f32', and '%s' is not one",
                        ct_excerpt(p->c, type->loc));
}

/* extern-parameter := 'const'? type name? */
static ct_decl *parse_extern_parameter(ct_parser *p)
{
    ct_accept(p, CT_TOKEN_CONST);
    bool has_mode = parse_mode(p) != CT_SCALAR;
    ct_decl *decl = CT_NEW(p->c, ct_decl);
    decl->type = ct_parse_type(p);
    decl->loc = decl->type.loc;
    check_extern_type(p, &decl->type);
    ct_accept(p, CT_TOKEN_NAME);
    if (has_mode || ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET) || ct_sees(p, 0, CT_TOKEN_STAR) ||
        ct_sees(p, 0, CT_TOKEN_AMPERSAND))
        ct_syntax_error(p, decl->loc,
                        "an 'extern' function works per element, and takes numbers by value; only "
                        "an 'extern kernel' takes tensors");
    return decl;
}

/* The word may also be the name of a type generic, which only a parameter's name would follow. */
static bool accept_optional(ct_parser *p)
{
    bool is_type = ct_sees(p, 1, CT_TOKEN_NAME) && !ct_sees(p, 2, CT_TOKEN_NAME) &&
                   !ct_sees(p, 2, CT_TOKEN_TYPE) &&
                   ct_is_generic(p, p->next->name, CT_DECL_TYPE_GENERIC);
    return !is_type && ct_accept_word(p, "optional");
}

/* parameter := 'optional'? ('const' | 'out' | 'inout' | 'atomic')? 'optional'? type name extents */
static ct_decl *parse_parameter(ct_parser *p)
{
    bool is_optional = accept_optional(p);
    bool is_const = ct_accept(p, CT_TOKEN_CONST);
    ct_param_mode mode = is_const ? CT_SCALAR : parse_mode(p);
    is_optional = is_optional || accept_optional(p);
    if (ct_sees(p, 0, CT_TOKEN_NAME) && ct_sees(p, 1, CT_TOKEN_TYPE) &&
        !ct_advice_here(p, p->next->name))
        ct_expected(p, "'optional', 'out', 'inout', 'atomic' or, for an input, just its type");
    ct_type_ref type = ct_parse_type(p);
    if (type.kind == CT_TYPE_FIXED && ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET))
        ct_syntax_error(p, p->next->loc, "a tensor's extents follow its name, as in 'f32 x[N]'");
    if (type.kind == CT_TYPE_GENERIC &&
        (ct_sees(p, 0, CT_TOKEN_COMMA) || ct_sees(p, 0, CT_TOKEN_CLOSE_PAREN) ||
         ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET) || ct_sees(p, 0, CT_TOKEN_COLON)))
        ct_syntax_error(p, type.loc, "parameter '%s' needs a type before it", type.name->text);
    ct_decl *decl = ct_expect_decl(p, CT_DECL_PARAMETER, "the name of a parameter");
    if (ct_sees(p, 0, CT_TOKEN_NAME) && names_mode(decl->name))
        ct_syntax_error(p, decl->loc, "'%s' goes before the type", decl->name->text);
    decl->is_const = is_const;
    decl->is_optional = is_optional;
    decl->mode = mode;
    decl->type = type;
    ct_parse_extents(p, decl);
    if (p->is_lost)
        return decl;
    if (p->definition->is_kernel)
        check_kernel_parameter(p, decl);
    else
        check_function_parameter(p, decl);
    return decl;
}

/* header := name ('<' generic (',' generic)* '>')? '(' (parameter (',' parameter)* | 'void')? ')'
 */
static void parse_header(ct_parser *p, ct_definition *definition)
{
    const ct_decl *named = ct_expect_decl(p, CT_DECL_VARIABLE, "a name");
    definition->name = named->name;
    definition->loc = named->loc;
    bool is_extern_function = definition->is_extern && !definition->is_kernel;
    if (is_extern_function && ct_sees(p, 0, CT_TOKEN_LESS))
        ct_syntax_error(p, p->next->loc, "an 'extern' function has no generics");
    if (ct_accept(p, CT_TOKEN_LESS)) {
        do {
            ct_decl *generic = parse_generic(p);
            CT_PUSH(p->c, definition->generics, generic);
            limit_count(p, generic, definition->generics.count, CT_MAX_GENERICS, "generics");
        } while (ct_accept(p, CT_TOKEN_COMMA));
        ct_expect(p, CT_TOKEN_GREATER);
    }
    if (!definition->is_kernel &&
        (ct_sees(p, 0, CT_TOKEN_ASSIGN) || ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET)))
        ct_syntax_error(p, named->loc, "a variable outside a kernel must be 'const'");
    ct_expect(p, CT_TOKEN_OPEN_PAREN);
    if (ct_sees(p, 1, CT_TOKEN_CLOSE_PAREN))
        ct_accept(p, CT_TOKEN_VOID);
    if (!ct_sees(p, 0, CT_TOKEN_CLOSE_PAREN)) {
        do {
            ct_decl *parameter =
                is_extern_function ? parse_extern_parameter(p) : parse_parameter(p);
            CT_PUSH(p->c, definition->parameters, parameter);
            limit_count(p, parameter, definition->parameters.count,
                        is_extern_function ? CT_MAX_EXTERN_PARAMS : CT_MAX_PARAMS, "parameters");
        } while (ct_accept(p, CT_TOKEN_COMMA));
    }
    ct_expect(p, CT_TOKEN_CLOSE_PAREN);
}

/* clause := 'requires' '(' assignment (',' assignment)* ')'
 *         | 'partition' '(' range (',' range)* ')' */
static bool parse_clause(ct_parser *p, ct_definition *kernel)
{
    bool is_partition = kernel->partition.count == 0 && ct_accept_word(p, "partition");
    if (!is_partition && !ct_accept_word(p, "requires"))
        return false;
    ct_expect(p, CT_TOKEN_OPEN_PAREN);
    do {
        if (is_partition) {
            ct_decl *range = ct_parse_range(p);
            CT_PUSH(p->c, kernel->partition, range);
            limit_count(p, range, kernel->partition.count, CT_MAX_PARTITION, "partition axes");
        } else {
            ct_expr *condition = ct_parse_assignment(p);
            CT_PUSH(p->c, kernel->requirements, condition);
        }
    } while (ct_accept(p, CT_TOKEN_COMMA));
    ct_expect(p, CT_TOKEN_CLOSE_PAREN);
    return true;
}

static void parse_body(ct_parser *p, ct_definition *definition)
{
    definition->body = ct_parse_block(p);
    definition->end_loc = p->next[-1].loc;
}

static void end_extern(ct_parser *p, ct_definition *definition)
{
    if (ct_sees(p, 0, CT_TOKEN_OPEN_BRACE))
        ct_syntax_error(p, p->next->loc,
                        "CUDA C++ source supplies the body of what is 'extern'; end this with ';'");
    ct_expect(p, CT_TOKEN_SEMICOLON);
    definition->body = CT_NEW(p->c, ct_stmt);
    definition->end_loc = definition->loc;
}

/* kernel := hints ('simt'? 'kernel' header clause* block | 'extern' 'kernel' header clause* ';') */
static void parse_kernel(ct_parser *p, ct_definition *kernel)
{
    kernel->is_kernel = true;
    kernel->result.kind = CT_TYPE_VOID;
    if (ct_sees(p, 0, CT_TOKEN_VOID))
        ct_syntax_error(p, p->next->loc, "a kernel has no result type; remove 'void'");
    parse_header(p, kernel);
    while (parse_clause(p, kernel))
        ;
    if (kernel->is_extern) {
        end_extern(p, kernel);
        return;
    }
    if (ct_sees(p, 0, CT_TOKEN_SEMICOLON) && !ct_sees(p, 1, CT_TOKEN_OPEN_BRACE))
        ct_syntax_error(p, p->next->loc,
                        "a kernel needs a body; one that CUDA C++ supplies is an 'extern kernel'");
    if (!ct_sees(p, 0, CT_TOKEN_OPEN_BRACE))
        ct_expected(p, kernel->partition.count > 0 ? "'requires' or '{'"
                                                   : "'requires', 'partition' or '{'");
    parse_body(p, kernel);
}

/* function := type header block */
static void parse_function(ct_parser *p, ct_definition *function)
{
    function->result = ct_parse_type(p);
    parse_header(p, function);
    if (ct_sees(p, 0, CT_TOKEN_SEMICOLON))
        ct_syntax_error(p, function->loc,
                        "'%s' needs no prototype: functions may come in any order; if CUDA C++ "
                        "supplies it, declare it 'extern'",
                        function->name->text);
    if (ct_sees_word(p, 0, "partition") || ct_sees_word(p, 0, "requires"))
        ct_syntax_error(p, function->result.loc,
                        "'%s' has a kernel's clause, so it must start with 'kernel'",
                        function->name->text);
    parse_body(p, function);
}

/* extern-function := 'extern' type header ';' */
static void parse_extern_function(ct_parser *p, ct_definition *function)
{
    if (ct_sees(p, 0, CT_TOKEN_STRING))
        ct_syntax_error(p, p->next->loc,
                        "'extern' takes no \"C\" here; write 'extern f32 name(f32 x);' or 'extern "
                        "kernel name(...);'");
    function->result = ct_parse_type(p);
    check_extern_type(p, &function->result);
    parse_header(p, function);
    end_extern(p, function);
}

/* A function's result type may be a generic with any name. */
static bool accept_prefix(ct_parser *p, const char *word)
{
    return !(ct_sees(p, 1, CT_TOKEN_NAME) && ct_sees(p, 2, CT_TOKEN_LESS) &&
             !ct_sees_word(p, 1, "kernel")) &&
           ct_accept_word(p, word);
}

static bool sees_function(const ct_parser *p)
{
    if (!ct_sees(p, 0, CT_TOKEN_NAME))
        return ct_sees(p, 0, CT_TOKEN_TYPE) || ct_sees(p, 0, CT_TOKEN_AUTO) ||
               ct_sees(p, 0, CT_TOKEN_VOID);
    /* Any other result type is a struct, or one of the function's own generics. */
    return ct_sees_struct_tag(p, 0) || (ct_sees(p, 1, CT_TOKEN_NAME) &&
                                        (p->next->name->is_struct || ct_sees(p, 2, CT_TOKEN_LESS)));
}

static void parse_constants(ct_parser *p, struct ct_unit *unit)
{
    const ct_stmt *stmt = ct_parse_variables(p);
    for (int i = 0; i < stmt->decls.count; i++) {
        stmt->decls.at[i]->kind = CT_DECL_CONSTANT;
        CT_PUSH(p->c, unit->constants, stmt->decls.at[i]);
    }
}

/* item := import | struct | kernel | function | extern-function | variables | ';' */
static void parse_item(ct_parser *p, struct ct_unit *unit)
{
    p->definition = NULL;
    if (ct_accept(p, CT_TOKEN_SEMICOLON))
        return;
    if (ct_sees_struct(p)) {
        ct_struct *structure = ct_parse_struct(p);
        CT_PUSH(p->c, unit->structs, structure);
        return;
    }
    if (ct_sees_import(p)) {
        ct_parse_import(p);
        return;
    }
    if (ct_sees(p, 0, CT_TOKEN_CONST)) {
        parse_constants(p, unit);
        return;
    }
    ct_definition *definition = CT_NEW(p->c, ct_definition);
    p->definition = definition;
    const ct_token *first = p->next;
    definition->hints = ct_parse_hints(p, true);
    bool has_hints = p->next != first;
    definition->is_extern = accept_prefix(p, "extern");
    if (definition->is_extern && accept_prefix(p, "simt"))
        ct_syntax_error(p, p->next[-1].loc,
                        "remove 'simt': an 'extern kernel' always runs once for each thread");
    if (definition->is_extern)
        definition->kind = CT_EXTERN_KERNEL;
    else if (accept_prefix(p, "simt"))
        definition->kind = CT_SIMT_KERNEL;
    if (ct_accept_word(p, "kernel")) {
        parse_kernel(p, definition);
        CT_PUSH(p->c, unit->kernels, definition);
    } else if (definition->kind == CT_SIMT_KERNEL) {
        ct_syntax_error(p, p->next[-1].loc,
                        "only a kernel is 'simt'; any function works in both kinds of kernel");
    } else if (has_hints) {
        ct_expected(p, "a kernel after hints");
    } else if (definition->is_extern) {
        parse_extern_function(p, definition);
        CT_PUSH(p->c, unit->functions, definition);
    } else if (sees_function(p)) {
        parse_function(p, definition);
        CT_PUSH(p->c, unit->functions, definition);
    } else {
        ct_expected(p, "a kernel, a function, a struct or a constant");
    }
}

/* Skips the item that began at `first`. */
static void resume_after_item(ct_parser *p, const ct_token *first)
{
    const ct_token *error = p->next;
    int braces = 0;
    p->is_lost = false;
    for (p->next = first; p->next != p->end;) {
        ct_token_kind kind = ct_advance(p)->kind;
        braces += (kind == CT_TOKEN_OPEN_BRACE) - (kind == CT_TOKEN_CLOSE_BRACE);
        if (p->next < error || !p->next->starts_line)
            continue;
        bool has_ended = kind == CT_TOKEN_CLOSE_BRACE || kind == CT_TOKEN_SEMICOLON;
        if (ct_sees_kernel(p) || (has_ended && braces <= 0))
            return;
    }
}

/* A call to a later function may have generic arguments, so its name must be known beforehand. */
static void mark_generic_functions(const ct_parser *p)
{
    int braces = 0;
    for (const ct_token *token = p->next; token != p->end; token++) {
        braces += (token->kind == CT_TOKEN_OPEN_BRACE) - (token->kind == CT_TOKEN_CLOSE_BRACE);
        if (braces != 0 || token == p->next || token->kind != CT_TOKEN_NAME ||
            token[1].kind != CT_TOKEN_LESS)
            continue;
        ct_token_kind before = token[-1].kind;
        if (before == CT_TOKEN_NAME && strcmp(token[-1].name->text, "kernel") == 0)
            continue;
        token->name->is_callable |= before == CT_TOKEN_NAME || before == CT_TOKEN_TYPE ||
                                    before == CT_TOKEN_AUTO || before == CT_TOKEN_VOID;
    }
}

/* So must a later struct's, which may be a function's result. */
static void mark_structs(const ct_parser *start)
{
    for (ct_parser p = *start; p.next != p.end; p.next++) {
        if (!ct_sees_struct(&p))
            continue;
        bool is_typedef = ct_accept_word(&p, "typedef");
        if (ct_sees(&p, 1, CT_TOKEN_NAME))
            p.next[1].name->is_struct = true;
        while (is_typedef && !ct_sees(&p, 0, CT_TOKEN_CLOSE_BRACE) && p.next + 1 != p.end)
            p.next++;
        if (is_typedef && ct_sees(&p, 1, CT_TOKEN_NAME))
            p.next[1].name->is_struct = true;
    }
}

/* file := item* */
void ct_parse_tokens(ct_compilation *c, const ct_lexed *lexed, struct ct_unit *unit)
{
    ct_parser p = {
        .c = c, .next = lexed->tokens.at, .end = &lexed->tokens.at[lexed->tokens.count - 1]};
    mark_generic_functions(&p);
    mark_structs(&p);
    while (p.next != p.end) {
        const ct_token *first = p.next;
        parse_item(&p, unit);
        if (p.is_lost)
            resume_after_item(&p, first);
    }
}
