/* The grammar of expressions and types. */
#include "parse/parser.h"

enum { COMMA_LEVEL = 1, OR_LEVEL = 2, ADDITIVE_LEVEL = 10, MAX_GENERIC_TOKENS = 128 };

static ct_expr *parse_unary(ct_parser *p);

static ct_expr *new_expr(ct_parser *p, ct_expr_kind kind, ct_loc loc)
{
    ct_expr *expr = CT_NEW(p->c, ct_expr);
    expr->kind = kind;
    expr->loc = expr->op_loc = loc;
    return expr;
}

/* A node that continues `left` with the next token, which it consumes. */
static ct_expr *extend(ct_parser *p, ct_expr_kind kind, ct_expr *left)
{
    ct_expr *expr = new_expr(p, kind, left->loc);
    expr->left = left;
    expr->op = ct_peek(p, 0)->kind;
    expr->op_loc = ct_advance(p)->loc;
    return expr;
}

static ct_expr *finish(const ct_parser *p, ct_expr *expr)
{
    expr->loc = ct_loc_since(p, expr->loc);
    return expr;
}

/* type := 'auto' | 'void' | element-type | 'struct'? name */
ct_type_ref ct_parse_type(ct_parser *p)
{
    if (ct_sees_struct_tag(p, 0))
        ct_advance(p);
    const ct_token *token = ct_peek(p, 0);
    ct_type_ref type = {.kind = CT_TYPE_AUTO, .loc = token->loc};
    if (ct_accept(p, CT_TOKEN_TYPE)) {
        type.kind = CT_TYPE_FIXED;
        type.fixed = token->name->type;
    } else if (ct_accept(p, CT_TOKEN_VOID)) {
        type.kind = CT_TYPE_VOID;
    } else if (token->kind == CT_TOKEN_NAME && !ct_sees(p, 1, CT_TOKEN_TYPE) &&
               !ct_sees(p, 1, CT_TOKEN_VOID)) {
        type.kind = CT_TYPE_GENERIC;
        type.name = ct_advance(p)->name;
    } else if (!ct_accept(p, CT_TOKEN_AUTO)) {
        ct_expected(p, "a type");
    }
    return type;
}

static ct_type_ref *parse_boxed_type(ct_parser *p)
{
    ct_type_ref *type = CT_NEW(p->c, ct_type_ref);
    *type = ct_parse_type(p);
    return type;
}

/* Whether the '<' after `name` opens generic arguments. It does if `> (` closes them, and either
 * the name is a function's or there is just one word, as nobody compares `a < b > (c)`. */
static bool sees_generic_arguments(const ct_parser *p, const ct_name *name)
{
    if (!ct_sees(p, 0, CT_TOKEN_LESS))
        return false;
    if (!name->is_callable && !ct_is_generic(p, name, CT_DECL_FN_GENERIC))
        return ct_sees(p, 2, CT_TOKEN_GREATER) && ct_sees(p, 3, CT_TOKEN_OPEN_PAREN);
    int depth = 0;
    for (int i = 1; i < MAX_GENERIC_TOKENS && depth >= 0; i++) {
        ct_token_kind kind = ct_peek(p, i)->kind;
        depth += (kind == CT_TOKEN_OPEN_PAREN) - (kind == CT_TOKEN_CLOSE_PAREN);
        if (depth > 0 || kind == CT_TOKEN_CLOSE_PAREN)
            continue;
        if (kind == CT_TOKEN_GREATER)
            return ct_sees(p, i + 1, CT_TOKEN_OPEN_PAREN);
        bool is_arithmetic = kind >= CT_TOKEN_PLUS && kind <= CT_TOKEN_PERCENT;
        if (!is_arithmetic && kind != CT_TOKEN_NAME && kind != CT_TOKEN_TYPE &&
            kind != CT_TOKEN_LITERAL && kind != CT_TOKEN_COMMA && kind != CT_TOKEN_DOT)
            return false;
    }
    return false;
}

/* call := name ('<' generic-value (',' generic-value)* '>')? '(' arguments? ')' */
static ct_expr *parse_call(ct_parser *p, ct_expr *callee)
{
    ct_expr *call = new_expr(p, CT_EXPR_CALL, callee->loc);
    call->left = callee;
    if (ct_accept(p, CT_TOKEN_LESS)) {
        do {
            ct_expr *generic = ct_parse_generic_value(p);
            CT_PUSH(p->c, call->generics, generic);
        } while (ct_accept(p, CT_TOKEN_COMMA));
        ct_expect(p, CT_TOKEN_GREATER);
    }
    ct_expect(p, CT_TOKEN_OPEN_PAREN);
    if (!ct_sees(p, 0, CT_TOKEN_CLOSE_PAREN)) {
        do {
            if (ct_sees_word(p, 0, "axis") && ct_sees(p, 1, CT_TOKEN_ASSIGN))
                ct_syntax_error(p, ct_peek(p, 0)->loc,
                                "an axis is passed by name between '<' and '>', as in 'sum<j>(x)'");
            ct_expr *argument = ct_parse_assignment(p);
            CT_PUSH(p->c, call->arguments, argument);
        } while (ct_accept(p, CT_TOKEN_COMMA));
    }
    ct_expect(p, CT_TOKEN_CLOSE_PAREN);
    return finish(p, call);
}

static ct_expr *parse_strings(ct_parser *p)
{
    ct_expr *expr = new_expr(p, CT_EXPR_STRING, ct_peek(p, 0)->loc);
    ct_text joined = {0};
    while (ct_sees(p, 0, CT_TOKEN_STRING))
        ct_append(p->c, &joined, "%s", ct_advance(p)->string);
    expr->string = joined.data ? joined.data : "";
    return finish(p, expr);
}

static void reject_auto(ct_parser *p, ct_loc loc)
{
    ct_syntax_error(p, loc,
                    "'auto' is not a value; it stands alone as a width, as in 'by auto', or as a "
                    "default, as in 'kernel k<int B = auto>', and then 'B' is a value");
}

static void reject_primary(ct_parser *p)
{
    const ct_token *token = ct_peek(p, 0);
    if (token->kind == CT_TOKEN_TYPE && ct_sees(p, 1, CT_TOKEN_OPEN_PAREN))
        ct_syntax_error(p, token->loc, "a cast is written '(%s)x'", token->name->text);
    else if (token->kind == CT_TOKEN_STAR && p->next[-1].kind == CT_TOKEN_STAR)
        ct_syntax_error(p, token->loc, "there is no '**' operator; use 'pow(x, y)'");
    else if (token->kind == CT_TOKEN_STAR || token->kind == CT_TOKEN_AMPERSAND)
        ct_syntax_error(p, token->loc, "there are no pointers; index the tensor, as in 'x[i]'");
    else if (token->kind == CT_TOKEN_AUTO && !ct_sees(p, 1, CT_TOKEN_NAME))
        reject_auto(p, token->loc);
    else if (token->kind == CT_TOKEN_OPEN_BRACE &&
             (p->next[-1].kind == CT_TOKEN_ASSIGN || p->next[-1].kind == CT_TOKEN_RETURN ||
              p->next[-1].kind == CT_TOKEN_COMMA || p->next[-1].kind == CT_TOKEN_OPEN_PAREN))
        ct_syntax_error(p, token->loc,
                        "braces here need their struct's name before them, as in '(pair){a, b}'");
    else
        ct_expected(p, "an expression");
}

static bool sees_compound_literal(const ct_parser *p)
{
    int at = 1 + ct_sees_struct_tag(p, 1);
    return ct_sees(p, 0, CT_TOKEN_OPEN_PAREN) &&
           (ct_sees(p, at, CT_TOKEN_NAME) || ct_sees(p, at, CT_TOKEN_TYPE)) &&
           ct_sees(p, at + 1, CT_TOKEN_CLOSE_PAREN) && ct_sees(p, at + 2, CT_TOKEN_OPEN_BRACE);
}

/* compound-literal := '(' type ')' initialiser */
static ct_expr *parse_compound_literal(ct_parser *p)
{
    ct_expr *expr = new_expr(p, CT_EXPR_CAST, ct_advance(p)->loc);
    expr->type = parse_boxed_type(p);
    ct_advance(p);
    expr->left = ct_parse_initialiser(p);
    return finish(p, expr);
}

/* primary := literal | string+ | name | call | compound-literal | '(' expression ')' */
static ct_expr *parse_primary(ct_parser *p)
{
    const ct_token *token = ct_peek(p, 0);
    if (token->kind == CT_TOKEN_STRING)
        return parse_strings(p);
    if (sees_compound_literal(p))
        return parse_compound_literal(p);
    if (ct_accept(p, CT_TOKEN_OPEN_PAREN)) {
        ct_expr *inner = ct_parse_expression(p);
        ct_expect(p, CT_TOKEN_CLOSE_PAREN);
        inner->loc = ct_loc_since(p, token->loc);
        inner->is_parenthesised = true;
        return inner;
    }
    ct_expr *expr = new_expr(p, CT_EXPR_NAME, token->loc);
    if (ct_accept(p, CT_TOKEN_LITERAL)) {
        expr->kind = CT_EXPR_LITERAL;
        expr->literal = token->literal;
    } else if (ct_accept(p, CT_TOKEN_NAME)) {
        expr->name = token->name;
        if (ct_sees(p, 0, CT_TOKEN_COLON) && ct_sees(p, 1, CT_TOKEN_COLON) &&
            ct_sees(p, 2, CT_TOKEN_NAME))
            ct_syntax_error(p, token->loc, "there are no namespaces; call built-ins by name");
        if (token->name->is_struct && ct_sees(p, 0, CT_TOKEN_OPEN_BRACE))
            ct_syntax_error(p, token->loc, "a struct is made with '(%s){...}'", token->name->text);
        if (ct_sees(p, 0, CT_TOKEN_OPEN_PAREN) || sees_generic_arguments(p, token->name))
            return parse_call(p, expr);
    } else {
        reject_primary(p);
    }
    return expr;
}

static void reject_slice(ct_parser *p)
{
    if (ct_sees(p, 0, CT_TOKEN_COLON) || ct_sees(p, 0, CT_TOKEN_DOT_DOT))
        ct_syntax_error(p, ct_peek(p, 0)->loc,
                        "there are no slices; index with an axis, such as 'axis j: N;', and "
                        "tiles broadcast by its name");
}

/* index := '[' assignment (',' assignment)* ']' */
static ct_expr *parse_index(ct_parser *p, ct_expr *base)
{
    ct_expr *expr = extend(p, CT_EXPR_INDEX, base);
    do {
        reject_slice(p);
        ct_expr *index = ct_parse_assignment(p);
        CT_PUSH(p->c, expr->arguments, index);
        reject_slice(p);
    } while (ct_accept(p, CT_TOKEN_COMMA));
    ct_expect(p, CT_TOKEN_CLOSE_BRACKET);
    if (ct_sees(p, 0, CT_TOKEN_OPEN_PAREN) && base->kind == CT_EXPR_NAME && base->name->is_callable)
        ct_syntax_error(p, expr->op_loc,
                        "axes and generics go between '<' and '>', as in '%s<j>(x)'",
                        base->name->text);
    return finish(p, expr);
}

/* member := '.' name */
static ct_expr *parse_member(ct_parser *p, ct_expr *base)
{
    ct_expr *expr = extend(p, CT_EXPR_MEMBER, base);
    if (!ct_sees(p, 0, CT_TOKEN_NAME)) {
        ct_expected(p, "a field, or 'start', 'end', 'block' or 'lane'");
        return expr;
    }
    expr->op_loc = ct_peek(p, 0)->loc;
    expr->name = ct_advance(p)->name;
    finish(p, expr);
    if (ct_sees(p, 0, CT_TOKEN_OPEN_PAREN)) {
        const char *advice = ct_advice_here(p, expr->name);
        if (!advice && base->kind == CT_EXPR_NAME)
            advice = ct_advice_here(p, base->name);
        ct_syntax_error(p, expr->loc, "'%s' is not a function%s", ct_excerpt(p->c, expr->loc),
                        advice ? advice : "; there are no methods");
    }
    return expr;
}

/* Makes `expr`, whose operator is ++ or --, the assignment that it stands for. */
static void make_step(ct_parser *p, ct_expr *expr)
{
    static const ct_literal one = {.magnitude = 1};
    expr->kind = CT_EXPR_ASSIGN;
    expr->op = expr->op == CT_TOKEN_INCREMENT ? CT_TOKEN_PLUS : CT_TOKEN_MINUS;
    expr->right = new_expr(p, CT_EXPR_LITERAL, expr->op_loc);
    expr->right->literal = &one;
}

/* postfix := primary (index | member | '++' | '--')* */
static ct_expr *parse_postfix(ct_parser *p)
{
    int depth = p->depth;
    ct_expr *expr = parse_primary(p);
    for (;; ct_descend(p)) {
        if (ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET) && !ct_sees(p, 1, CT_TOKEN_OPEN_BRACKET)) {
            expr = parse_index(p, expr);
        } else if (ct_sees(p, 0, CT_TOKEN_DOT)) {
            expr = parse_member(p, expr);
        } else if (ct_sees(p, 0, CT_TOKEN_INCREMENT) || ct_sees(p, 0, CT_TOKEN_DECREMENT)) {
            expr = finish(p, extend(p, CT_EXPR_ASSIGN, expr));
            expr->gives_old_value = true;
            make_step(p, expr);
        } else {
            break;
        }
    }
    p->depth = depth;
    return expr;
}

static bool sees_cast(const ct_parser *p)
{
    if (!ct_sees(p, 0, CT_TOKEN_OPEN_PAREN) || !ct_sees(p, 2, CT_TOKEN_CLOSE_PAREN) ||
        sees_compound_literal(p))
        return false;
    if (!ct_sees(p, 1, CT_TOKEN_NAME))
        return ct_sees(p, 1, CT_TOKEN_TYPE);
    /* In `(half)x` and `(half)(x)`, the name can only be meant as a type. */
    return ct_is_generic(p, ct_peek(p, 1)->name, CT_DECL_TYPE_GENERIC) ||
           (ct_sees(p, 3, CT_TOKEN_NAME) && !ct_sees_word(p, 3, "by")) ||
           ct_sees(p, 3, CT_TOKEN_LITERAL) || ct_sees(p, 3, CT_TOKEN_OPEN_PAREN);
}

/* A sign is part of an untyped literal, so that it too converts directly. */
static void absorb_sign(ct_parser *p, ct_expr *expr)
{
    if (expr->left->kind != CT_EXPR_LITERAL || expr->left->literal->is_typed)
        return;
    ct_literal *literal = CT_NEW(p->c, ct_literal);
    *literal = *expr->left->literal;
    if (expr->op == CT_TOKEN_MINUS) {
        if (literal->magnitude > (uint64_t)INT64_MAX + 1)
            ct_source_error(p->c, expr->loc, "'%s' does not fit in 64 bits",
                            ct_excerpt(p->c, expr->loc));
        literal->is_negative = !literal->is_negative && literal->magnitude != 0;
        literal->as_double = -literal->as_double;
        literal->as_float = -literal->as_float;
    }
    expr->kind = CT_EXPR_LITERAL;
    expr->literal = literal;
    expr->left = NULL;
}

static ct_expr *parse_prefixed(ct_parser *p)
{
    const ct_token *token = ct_advance(p);
    ct_expr *expr = new_expr(p, CT_EXPR_UNARY, token->loc);
    expr->op = token->kind;
    if (token->kind == CT_TOKEN_OPEN_PAREN) {
        expr->kind = CT_EXPR_CAST;
        expr->type = parse_boxed_type(p);
        ct_expect(p, CT_TOKEN_CLOSE_PAREN);
    }
    expr->left = parse_unary(p);
    finish(p, expr);
    if (token->kind == CT_TOKEN_INCREMENT || token->kind == CT_TOKEN_DECREMENT)
        make_step(p, expr);
    else if (token->kind == CT_TOKEN_PLUS || token->kind == CT_TOKEN_MINUS)
        absorb_sign(p, expr);
    return expr;
}

/* unary := ('+' | '-' | '!' | '~' | '++' | '--' | '(' type ')') unary | postfix */
static ct_expr *parse_unary(ct_parser *p)
{
    ct_token_kind kind = ct_peek(p, 0)->kind;
    bool is_prefixed = kind == CT_TOKEN_PLUS || kind == CT_TOKEN_MINUS || kind == CT_TOKEN_BANG ||
                       kind == CT_TOKEN_TILDE || kind == CT_TOKEN_INCREMENT ||
                       kind == CT_TOKEN_DECREMENT || sees_cast(p);
    ct_descend(p);
    ct_expr *expr = is_prefixed ? parse_prefixed(p) : parse_postfix(p);
    p->depth--;
    return expr;
}

/* How tightly a binary operator binds, or 0. */
static int level_of(ct_token_kind kind)
{
    switch (kind) {
    case CT_TOKEN_COMMA:
        return COMMA_LEVEL;
    case CT_TOKEN_OR_OR:
        return OR_LEVEL;
    case CT_TOKEN_AND_AND:
        return 3;
    case CT_TOKEN_BAR:
        return 4;
    case CT_TOKEN_CARET:
        return 5;
    case CT_TOKEN_AMPERSAND:
        return 6;
    case CT_TOKEN_EQUAL:
    case CT_TOKEN_NOT_EQUAL:
        return 7;
    case CT_TOKEN_LESS:
    case CT_TOKEN_LESS_EQUAL:
    case CT_TOKEN_GREATER:
    case CT_TOKEN_GREATER_EQUAL:
        return 8;
    case CT_TOKEN_SHL:
    case CT_TOKEN_SHR:
        return 9;
    case CT_TOKEN_PLUS:
    case CT_TOKEN_MINUS:
        return ADDITIVE_LEVEL;
    case CT_TOKEN_STAR:
    case CT_TOKEN_SLASH:
    case CT_TOKEN_PERCENT:
        return 11;
    default:
        return 0;
    }
}

static ct_expr *parse_binary(ct_parser *p, int lowest);

static void parse_link(ct_parser *p, ct_expr *chain)
{
    const ct_token *op = ct_advance(p);
    int level = level_of(op->kind);
    if (level == level_of(CT_TOKEN_LESS) && chain->links.count > 0 &&
        level_of(chain->links.at[chain->links.count - 1].op) == level)
        ct_source_warning(
            p->c, op->loc,
            "comparisons do not chain: this one compares a bool; join them with '&&'");
    ct_descend(p);
    ct_expr *operand = level == COMMA_LEVEL ? ct_parse_assignment(p) : parse_binary(p, level + 1);
    p->depth--;
    CT_PUSH(p->c, chain->links, ((ct_link){op->kind, op->loc, operand}));
}

/* Continues `first` with every operator that binds at least as tightly as `lowest`. */
static ct_expr *parse_chain(ct_parser *p, ct_expr *first, int lowest)
{
    if (level_of(ct_peek(p, 0)->kind) < lowest)
        return first;
    ct_expr *chain = new_expr(p, CT_EXPR_CHAIN, first->loc);
    chain->left = first;
    while (level_of(ct_peek(p, 0)->kind) >= lowest)
        parse_link(p, chain);
    return finish(p, chain);
}

/* binary := unary (operator unary)* */
static ct_expr *parse_binary(ct_parser *p, int lowest)
{
    return parse_chain(p, parse_unary(p), lowest);
}

ct_expr *ct_parse_auto(ct_parser *p)
{
    ct_expr *expr = new_expr(p, CT_EXPR_AUTO, ct_advance(p)->loc);
    ct_token_kind next = ct_peek(p, 0)->kind;
    if (level_of(next) > COMMA_LEVEL && next != CT_TOKEN_GREATER)
        reject_auto(p, expr->loc);
    else if (p->definition->kind != CT_TILE_KERNEL)
        ct_source_error(p->c, expr->loc,
                        "'auto' is only for the widths of tiles; in %s kernel', the partition's "
                        "widths are the block's shape, so write a number, such as 256",
                        p->definition->is_extern ? "an 'extern" : "a 'simt");
    return expr;
}

/* generic-value := element-type | additive */
ct_expr *ct_parse_generic_value(ct_parser *p)
{
    if (!ct_sees(p, 0, CT_TOKEN_TYPE))
        return parse_binary(p, ADDITIVE_LEVEL);
    ct_expr *expr = new_expr(p, CT_EXPR_TYPE, ct_peek(p, 0)->loc);
    expr->type = parse_boxed_type(p);
    return expr;
}

/* conditional := binary ('?' expression ':' conditional)? */
static ct_expr *parse_conditional(ct_parser *p)
{
    ct_expr *condition = parse_binary(p, OR_LEVEL);
    if (ct_sees(p, 0, CT_TOKEN_IF) && !p->next->starts_line && !ct_sees(p, 1, CT_TOKEN_OPEN_PAREN))
        ct_syntax_error(p, p->next->loc, "a choice between values is written 'condition ? a : b'");
    if (!ct_sees(p, 0, CT_TOKEN_QUESTION))
        return condition;
    ct_expr *expr = extend(p, CT_EXPR_CONDITIONAL, condition);
    expr->condition = condition;
    ct_descend(p);
    expr->left = ct_parse_expression(p);
    ct_expect(p, CT_TOKEN_COLON);
    expr->right = parse_conditional(p);
    p->depth--;
    return finish(p, expr);
}

/* assignment := conditional (assignment-operator assignment)? */
ct_expr *ct_parse_assignment(ct_parser *p)
{
    static const ct_token_kind applies[][2] = {
        {CT_TOKEN_ASSIGN, CT_TOKEN_ASSIGN},        {CT_TOKEN_ADD_ASSIGN, CT_TOKEN_PLUS},
        {CT_TOKEN_SUB_ASSIGN, CT_TOKEN_MINUS},     {CT_TOKEN_MUL_ASSIGN, CT_TOKEN_STAR},
        {CT_TOKEN_DIV_ASSIGN, CT_TOKEN_SLASH},     {CT_TOKEN_REM_ASSIGN, CT_TOKEN_PERCENT},
        {CT_TOKEN_AND_ASSIGN, CT_TOKEN_AMPERSAND}, {CT_TOKEN_OR_ASSIGN, CT_TOKEN_BAR},
        {CT_TOKEN_XOR_ASSIGN, CT_TOKEN_CARET},     {CT_TOKEN_SHL_ASSIGN, CT_TOKEN_SHL},
        {CT_TOKEN_SHR_ASSIGN, CT_TOKEN_SHR},
    };
    ct_expr *target = parse_conditional(p);
    for (int i = 0; i < CT_COUNT_OF(applies); i++) {
        if (!ct_sees(p, 0, applies[i][0]))
            continue;
        ct_expr *expr = extend(p, CT_EXPR_ASSIGN, target);
        expr->op = applies[i][1];
        ct_descend(p);
        expr->right = ct_parse_assignment(p);
        p->depth--;
        return finish(p, expr);
    }
    return target;
}

/* expression := assignment (',' assignment)* */
ct_expr *ct_parse_expression(ct_parser *p)
{
    return parse_chain(p, ct_parse_assignment(p), COMMA_LEVEL);
}
