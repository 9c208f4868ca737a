/* The grammar of statements, ranges and hints. */
#include <string.h>

#include "parse/parser.h"

static ct_stmt *parse_statement(ct_parser *p);

static ct_stmt *new_stmt(ct_parser *p, ct_stmt_kind kind)
{
    ct_stmt *stmt = CT_NEW(p->c, ct_stmt);
    stmt->kind = kind;
    stmt->loc = ct_peek(p, 0)->loc;
    return stmt;
}

/* An unknown hint may come from a later release, so its value can be anything. */
static void skip_unknown_hint(ct_parser *p, const ct_token *name)
{
    ct_speller speller = {.written = name->name->text};
    ct_speller_offer(&speller, "warps");
    ct_speller_offer(&speller, "stages");
    ct_source_warning(p->c, name->loc, "unknown hint '%s' is ignored%s", speller.written,
                      speller.best ? ct_speller_advice(p->c, &speller)
                                   : "; the hints are 'warps' and 'stages'");
    int depth = ct_accept(p, CT_TOKEN_OPEN_PAREN);
    while (depth > 0 && !ct_sees(p, 0, CT_TOKEN_END)) {
        ct_token_kind kind = ct_advance(p)->kind;
        depth += (kind == CT_TOKEN_OPEN_PAREN) - (kind == CT_TOKEN_CLOSE_PAREN);
    }
}

/* hint := name '(' assignment ')' */
static void parse_hint(ct_parser *p, ct_hints *hints, bool on_kernel)
{
    if (!ct_sees(p, 0, CT_TOKEN_NAME)) {
        ct_expected(p, "the name of a hint");
        return;
    }
    const ct_token *name = ct_advance(p);
    bool is_warps = strcmp(name->name->text, "warps") == 0;
    if (!is_warps && strcmp(name->name->text, "stages") != 0) {
        skip_unknown_hint(p, name);
        return;
    }
    ct_expect(p, CT_TOKEN_OPEN_PAREN);
    ct_expr *value = ct_parse_assignment(p);
    ct_expect(p, CT_TOKEN_CLOSE_PAREN);
    if (!is_warps)
        hints->stages = value;
    else if (on_kernel)
        hints->warps = value;
    else
        ct_source_warning(p->c, name->loc, "'warps' is ignored here; put it before the kernel");
}

/* hints := ('[' '[' hint (',' hint)* ']' ']')* */
ct_hints ct_parse_hints(ct_parser *p, bool on_kernel)
{
    ct_hints hints = {0};
    while (ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET) && ct_sees(p, 1, CT_TOKEN_OPEN_BRACKET)) {
        ct_advance(p);
        ct_advance(p);
        do
            parse_hint(p, &hints, on_kernel);
        while (ct_accept(p, CT_TOKEN_COMMA));
        ct_expect(p, CT_TOKEN_CLOSE_BRACKET);
        ct_expect(p, CT_TOKEN_CLOSE_BRACKET);
    }
    return hints;
}

/* range := name ':' (assignment '..')? assignment ('by' ('auto' | assignment))? */
ct_decl *ct_parse_range(ct_parser *p)
{
    ct_decl *range = ct_expect_decl(p, CT_DECL_RANGE, "the name of an axis");
    if (!ct_accept(p, CT_TOKEN_COLON))
        ct_expected(p, "':' and a range, as in 'i: N by 128'");
    range->hi = ct_parse_assignment(p);
    if (ct_accept(p, CT_TOKEN_DOT_DOT)) {
        range->lo = range->hi;
        range->hi = ct_parse_assignment(p);
    }
    if (ct_accept_word(p, "by"))
        range->width = ct_sees(p, 0, CT_TOKEN_AUTO) ? ct_parse_auto(p) : ct_parse_assignment(p);
    else if (ct_sees(p, 0, CT_TOKEN_NAME) && !ct_peek(p, 0)->starts_line)
        ct_expected(p, "'by' and a width, or the end of the range");
    return range;
}

/* axes := 'axis' range (',' range)* ';' */
static ct_stmt *parse_axes(ct_parser *p)
{
    ct_stmt *stmt = new_stmt(p, CT_STMT_AXES);
    ct_advance(p);
    do {
        ct_decl *range = ct_parse_range(p);
        CT_PUSH(p->c, stmt->decls, range);
        if (ct_is_auto(range->width) && !range->lo && !p->is_lost)
            ct_source_warning(p->c, range->width->loc,
                              "'%s' is only the first tile of its range, however wide that is; "
                              "remove 'by auto' for the whole range, or loop with 'for (%s: ... "
                              "by auto)'",
                              range->name->text, range->name->text);
    } while (ct_accept(p, CT_TOKEN_COMMA));
    ct_expect(p, CT_TOKEN_SEMICOLON);
    return stmt;
}

/* variable := name ('[' axis (',' axis)* ']')? '=' initialiser | table */
static ct_decl *parse_variable(ct_parser *p, const ct_type_ref *type)
{
    ct_decl *decl = ct_expect_decl(p, CT_DECL_VARIABLE, "the name of a variable");
    if (!p->definition && ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET)) {
        ct_parse_table(p, decl, type);
        return decl;
    }
    if (ct_accept(p, CT_TOKEN_OPEN_BRACKET)) {
        int at = !ct_sees(p, 0, CT_TOKEN_CLOSE_BRACKET);
        if (!ct_sees(p, 0, CT_TOKEN_NAME) && ct_sees(p, at + 1, CT_TOKEN_ASSIGN) &&
            ct_sees(p, at + 2, CT_TOKEN_OPEN_BRACE))
            ct_syntax_error(p, decl->loc,
                            "there are no local arrays; a table is a 'const' at file level");
        do {
            ct_expr *axis = ct_parse_assignment(p);
            if (p->definition->kind == CT_SIMT_KERNEL)
                ct_syntax_error(p, axis->loc,
                                "there are no local arrays, and a 'simt kernel' has no tiles; use "
                                "scalars, or an array for the block, as in 'shared f32 v[256];'");
            else if (axis->kind != CT_EXPR_NAME)
                ct_syntax_error(p, axis->loc,
                                "there are no local arrays; declare an axis, as in 'axis j: 8;', "
                                "and a tile over it, as in 'f32 v[j] = 0;'");
            CT_PUSH(p->c, decl->dimensions, axis);
        } while (ct_accept(p, CT_TOKEN_COMMA));
        ct_expect(p, CT_TOKEN_CLOSE_BRACKET);
    }
    if (ct_sees(p, 0, CT_TOKEN_SEMICOLON) || ct_sees(p, 0, CT_TOKEN_COMMA))
        ct_syntax_error(p, decl->loc, "'%s' needs an initial value, such as '= %s'",
                        decl->name->text, type->name && type->name->is_struct ? "{0}" : "0");
    else if (ct_sees(p, 0, CT_TOKEN_OPEN_PAREN))
        ct_syntax_error(p, decl->loc, "a function cannot be defined here; is a '}' missing?");
    ct_expect(p, CT_TOKEN_ASSIGN);
    decl->initial = ct_parse_initialiser(p);
    return decl;
}

/* variables := 'const'? type variable (',' variable)* ';' */
ct_stmt *ct_parse_variables(ct_parser *p)
{
    ct_stmt *stmt = new_stmt(p, CT_STMT_VARIABLES);
    bool is_const = ct_accept(p, CT_TOKEN_CONST);
    if (ct_sees(p, 0, CT_TOKEN_NAME) && ct_sees(p, 1, CT_TOKEN_ASSIGN))
        ct_syntax_error(p, ct_peek(p, 0)->loc, "'%s' needs a type before it, or 'auto'",
                        ct_peek(p, 0)->name->text);
    ct_type_ref type = ct_parse_type(p);
    do {
        ct_decl *decl = parse_variable(p, &type);
        decl->type = type;
        decl->is_const = is_const;
        CT_PUSH(p->c, stmt->decls, decl);
    } while (ct_accept(p, CT_TOKEN_COMMA));
    ct_expect(p, CT_TOKEN_SEMICOLON);
    return stmt;
}

/* array := name extents */
static ct_decl *parse_array(ct_parser *p)
{
    ct_decl *decl = ct_expect_decl(p, CT_DECL_SHARED, "the name of a shared array");
    ct_parse_extents(p, decl);
    if (p->is_lost)
        return decl;
    const char *name = decl->name->text;
    if (decl->dimensions.count == 0)
        ct_syntax_error(p, decl->loc, "what is 'shared' is an array; write '%s[1]'", name);
    else if (decl->dimensions.count > CT_MAX_RANK)
        ct_syntax_error(p, decl->loc, "'%s' has %d dimensions, and the limit is %d", name,
                        decl->dimensions.count, CT_MAX_RANK);
    else if (ct_sees(p, 0, CT_TOKEN_ASSIGN))
        ct_syntax_error(p, p->next->loc,
                        "a shared array starts as zeros, and has no initial value");
    return decl;
}

/* shared := 'atomic'? 'shared' type array (',' array)* ';' */
static ct_stmt *parse_shared(ct_parser *p)
{
    ct_stmt *stmt = new_stmt(p, CT_STMT_SHARED);
    ct_param_mode mode = ct_accept_word(p, "atomic") ? CT_ATOMIC : CT_INOUT;
    if (!ct_accept_word(p, "shared"))
        ct_syntax_error(p, stmt->loc,
                        "only a tensor or a shared array is 'atomic', as in "
                        "'atomic shared i32 counts[256];'");
    if (ct_sees_word(p, 0, "atomic") && !ct_is_generic(p, p->next->name, CT_DECL_TYPE_GENERIC))
        ct_syntax_error(p, p->next->loc, "'atomic' goes before 'shared'");
    if (ct_sees(p, 0, CT_TOKEN_AUTO) || ct_sees(p, 1, CT_TOKEN_OPEN_BRACKET))
        ct_syntax_error(
            p, p->next->loc,
            "a shared array has a type, a name and extents, as in 'shared f32 part[256];'");
    ct_type_ref type = ct_parse_type(p);
    do {
        ct_decl *decl = parse_array(p);
        decl->type = type;
        decl->mode = mode;
        CT_PUSH(p->c, stmt->decls, decl);
    } while (ct_accept(p, CT_TOKEN_COMMA));
    ct_expect(p, CT_TOKEN_SEMICOLON);
    return stmt;
}

static bool sees_shared(const ct_parser *p)
{
    return (ct_sees_word(p, 0, "shared") || ct_sees_word(p, 0, "atomic")) &&
           !ct_is_generic(p, p->next->name, CT_DECL_TYPE_GENERIC) &&
           (ct_sees(p, 1, CT_TOKEN_NAME) || ct_sees(p, 1, CT_TOKEN_TYPE) ||
            ct_sees(p, 1, CT_TOKEN_AUTO));
}

static bool sees_variables(const ct_parser *p)
{
    if (ct_sees(p, 0, CT_TOKEN_NAME))
        return ct_sees(p, 1, CT_TOKEN_NAME) || ct_sees(p, 1, CT_TOKEN_TYPE);
    return ct_sees(p, 0, CT_TOKEN_TYPE) || ct_sees(p, 0, CT_TOKEN_AUTO) ||
           ct_sees(p, 0, CT_TOKEN_CONST) || ct_sees(p, 0, CT_TOKEN_VOID);
}

/* simple := variables | expression? ';' */
static ct_stmt *parse_simple(ct_parser *p)
{
    if (sees_variables(p))
        return ct_parse_variables(p);
    ct_stmt *stmt = new_stmt(p, CT_STMT_BLOCK);
    if (!ct_sees(p, 0, CT_TOKEN_SEMICOLON)) {
        stmt->kind = CT_STMT_EXPRESSION;
        stmt->expr = ct_parse_expression(p);
    }
    ct_expect(p, CT_TOKEN_SEMICOLON);
    return stmt;
}

/* condition := '(' expression ')' */
static ct_expr *parse_condition(ct_parser *p)
{
    ct_expect(p, CT_TOKEN_OPEN_PAREN);
    ct_expr *condition = ct_parse_expression(p);
    ct_expect(p, CT_TOKEN_CLOSE_PAREN);
    if (condition->kind == CT_EXPR_ASSIGN && condition->op == CT_TOKEN_ASSIGN &&
        !condition->is_parenthesised)
        ct_source_warning(p->c, condition->op_loc, "this condition assigns; did you mean '=='?");
    return condition;
}

static void warn_of_empty_body(const ct_parser *p)
{
    if (ct_sees(p, 0, CT_TOKEN_SEMICOLON) && !p->next->starts_line)
        ct_source_warning(p->c, p->next->loc,
                          "this ';' is the whole body; remove it, or write '{}'");
}

/* if := 'if' condition statement ('else' statement)? */
static ct_stmt *parse_if(ct_parser *p)
{
    ct_stmt *stmt = new_stmt(p, CT_STMT_IF);
    ct_advance(p);
    stmt->expr = parse_condition(p);
    warn_of_empty_body(p);
    stmt->body = parse_statement(p);
    if (ct_accept(p, CT_TOKEN_ELSE))
        stmt->otherwise = parse_statement(p);
    return stmt;
}

/* for-header := '(' (range | simple expression? ';' expression?) ')' */
static void parse_for_header(ct_parser *p, ct_stmt *loop)
{
    if (ct_sees_word(p, 1, "in") || ct_sees_word(p, 2, "in") || ct_sees(p, 3, CT_TOKEN_COLON))
        ct_syntax_error(p, loop->loc,
                        "a loop over a range is written 'for (k: K)' or 'for (k: lo..hi by 64)'");
    ct_expect(p, CT_TOKEN_OPEN_PAREN);
    if (ct_sees(p, 1, CT_TOKEN_COLON)) {
        loop->kind = CT_STMT_RANGE_LOOP;
        ct_decl *range = ct_parse_range(p);
        CT_PUSH(p->c, loop->decls, range);
    } else {
        loop->setup = parse_simple(p);
        if (!ct_sees(p, 0, CT_TOKEN_SEMICOLON))
            loop->expr = ct_parse_expression(p);
        ct_expect(p, CT_TOKEN_SEMICOLON);
        if (!ct_sees(p, 0, CT_TOKEN_CLOSE_PAREN))
            loop->step = ct_parse_expression(p);
    }
    ct_expect(p, CT_TOKEN_CLOSE_PAREN);
    if (loop->kind == CT_STMT_RANGE_LOOP)
        warn_of_empty_body(p);
}

/* loop := hints ('for' for-header statement | 'while' condition statement
 *                | 'do' statement 'while' condition ';') */
static ct_stmt *parse_loop(ct_parser *p)
{
    ct_hints hints = ct_parse_hints(p, false);
    ct_stmt *loop = new_stmt(p, CT_STMT_LOOP);
    loop->hints = hints;
    if (ct_accept(p, CT_TOKEN_FOR))
        parse_for_header(p, loop);
    else if (ct_accept(p, CT_TOKEN_WHILE))
        loop->expr = parse_condition(p);
    else if (ct_accept(p, CT_TOKEN_DO))
        loop->tests_last = true;
    else
        ct_expected(p, "a loop after hints");
    loop->body = parse_statement(p);
    if (loop->tests_last) {
        ct_expect(p, CT_TOKEN_WHILE);
        loop->expr = parse_condition(p);
        ct_expect(p, CT_TOKEN_SEMICOLON);
    }
    return loop;
}

/* jump := ('break' | 'continue' | 'return' expression?) ';' */
static ct_stmt *parse_jump(ct_parser *p, ct_stmt_kind kind)
{
    ct_stmt *stmt = new_stmt(p, kind);
    ct_advance(p);
    if (kind == CT_STMT_RETURN && !ct_sees(p, 0, CT_TOKEN_SEMICOLON))
        stmt->expr = ct_parse_expression(p);
    ct_expect(p, CT_TOKEN_SEMICOLON);
    return stmt;
}

static ct_stmt *parse_any_statement(ct_parser *p)
{
    const ct_token *token = ct_peek(p, 0);
    switch (token->kind) {
    case CT_TOKEN_OPEN_BRACE:
        return ct_parse_block(p);
    case CT_TOKEN_IF:
        return parse_if(p);
    case CT_TOKEN_OPEN_BRACKET:
    case CT_TOKEN_FOR:
    case CT_TOKEN_WHILE:
    case CT_TOKEN_DO:
        return parse_loop(p);
    case CT_TOKEN_BREAK:
        return parse_jump(p, CT_STMT_BREAK);
    case CT_TOKEN_CONTINUE:
        return parse_jump(p, CT_STMT_CONTINUE);
    case CT_TOKEN_RETURN:
        return parse_jump(p, CT_STMT_RETURN);
    case CT_TOKEN_GOTO:
    case CT_TOKEN_SWITCH:
        ct_syntax_error(p, token->loc, "there is no '%s'; use 'if', 'break' and 'continue'",
                        token->name->text);
        return parse_simple(p);
    default:
        if (ct_sees_word(p, 0, "axis") && ct_sees(p, 1, CT_TOKEN_NAME))
            return parse_axes(p);
        if (ct_sees_word(p, 0, "extern") && !ct_is_generic(p, token->name, CT_DECL_TYPE_GENERIC) &&
            (ct_sees(p, 1, CT_TOKEN_NAME) || ct_sees(p, 1, CT_TOKEN_TYPE)))
            ct_syntax_error(p, token->loc,
                            "'extern' is for functions and kernels, outside any body; a shared "
                            "array has compile-time extents, as in 'shared f32 part[256];'");
        if (ct_sees_struct(p) && !ct_sees(p, 2, CT_TOKEN_SEMICOLON))
            ct_syntax_error(p, token->loc, "a struct is defined at file level, outside any body");
        if (ct_sees_word(p, 0, "import") &&
            (ct_sees(p, 1, CT_TOKEN_STRING) ||
             (ct_sees(p, 1, CT_TOKEN_NAME) && ct_sees(p, 2, CT_TOKEN_SEMICOLON))))
            ct_syntax_error(p, token->loc, "an 'import' goes at file level, outside any body");
        return sees_shared(p) ? parse_shared(p) : parse_simple(p);
    }
}

/* statement := block | if | loop | jump | axes | shared | simple */
static ct_stmt *parse_statement(ct_parser *p)
{
    ct_descend(p);
    ct_stmt *stmt = parse_any_statement(p);
    p->depth--;
    return stmt;
}

/* Skips the rest of the statement that began at `first`, with any blocks it has. */
static void resume_after_statement(ct_parser *p, const ct_token *first)
{
    bool in_header = false; /* where a ';' does not end the statement */
    int braces = 0, parens = 0;
    const ct_token *error = p->next;
    p->is_lost = false;
    for (p->next = first; p->next != p->end;) {
        if (braces == 0 && ct_sees(p, 0, CT_TOKEN_CLOSE_BRACE))
            return;
        ct_token_kind kind = ct_advance(p)->kind;
        braces += (kind == CT_TOKEN_OPEN_BRACE) - (kind == CT_TOKEN_CLOSE_BRACE);
        parens += (kind == CT_TOKEN_OPEN_PAREN) - (kind == CT_TOKEN_CLOSE_PAREN);
        in_header = kind == CT_TOKEN_FOR || (in_header && parens > 0);
        /* The braces of an initialiser do not end their statement. */
        bool is_followed = ct_sees(p, 0, CT_TOKEN_CLOSE_PAREN) || ct_sees(p, 0, CT_TOKEN_COMMA) ||
                           ct_sees(p, 0, CT_TOKEN_DOT) || ct_sees(p, 0, CT_TOKEN_COLON);
        bool ends = (kind == CT_TOKEN_CLOSE_BRACE && !is_followed) ||
                    (kind == CT_TOKEN_SEMICOLON && !in_header);
        if (ends && braces == 0 && p->next > error && !ct_sees(p, 0, CT_TOKEN_ELSE))
            return;
    }
    p->is_lost = true;
}

/* block := '{' statement* '}' */
ct_stmt *ct_parse_block(ct_parser *p)
{
    ct_stmt *block = new_stmt(p, CT_STMT_BLOCK);
    ct_expect(p, CT_TOKEN_OPEN_BRACE);
    ct_stmt **link = &block->body;
    while (!ct_accept(p, CT_TOKEN_CLOSE_BRACE)) {
        if (ct_sees_kernel(p) || ct_sees(p, 0, CT_TOKEN_END)) {
            ct_syntax_error(p, block->loc, "this '{' is never closed");
            break;
        }
        const ct_token *first = p->next;
        *link = parse_statement(p);
        link = &(*link)->next;
        if (p->is_lost && p->next != p->end &&
            !(p->next->kind == CT_TOKEN_NAME && strcmp(p->next->name->text, "kernel") == 0))
            resume_after_statement(p, first);
    }
    return block;
}
