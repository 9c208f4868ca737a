/* The names of some types are not reserved. Where a file declares one as a name of its own, this
 * turns its tokens into plain names, for as far as that declaration can be seen. */
#include <string.h>

#include "parse/lexer.h"

static bool is_reserved(ct_dtype type)
{
    return type != CT_F4E2M1 && type != CT_F8E8M0;
}

/* Whether a word stands where only a name can. It is neither the first token nor the last. */
static bool stands_as_name(const ct_token *word, bool is_in_brackets)
{
    ct_token_kind before = word[-1].kind, after = word[1].kind;
    if (before == CT_TOKEN_TYPE || before == CT_TOKEN_AUTO || before == CT_TOKEN_VOID)
        return true;
    if (before == CT_TOKEN_NAME)
        return after != CT_TOKEN_NAME && after != CT_TOKEN_TYPE;
    if (is_in_brackets && (before == CT_TOKEN_OPEN_BRACKET || before == CT_TOKEN_COMMA))
        return after != CT_TOKEN_GREATER;
    return after == CT_TOKEN_ASSIGN || after == CT_TOKEN_COLON || after == CT_TOKEN_SEMICOLON;
}

static void hide(const ct_name *name, ct_token *first, const ct_token *end)
{
    for (ct_token *token = first; token < end; token++)
        if (token->kind == CT_TOKEN_TYPE && token->name == name)
            token->kind = CT_TOKEN_NAME;
}

static int nesting(const ct_token *token, ct_token_kind open, ct_token_kind close)
{
    return (token->kind == open) - (token->kind == close);
}

/* The brace that ends the block or the definition that `token` is in. */
static const ct_token *scope_end(const ct_token *token, const ct_token *end, bool is_in_header)
{
    for (int braces = 0; token < end; token++) {
        braces += nesting(token, CT_TOKEN_OPEN_BRACE, CT_TOKEN_CLOSE_BRACE);
        bool ends_choices = token[1].kind == CT_TOKEN_COMMA || token[1].kind == CT_TOKEN_GREATER;
        if (braces < 0 || (is_in_header && braces == 0 &&
                           (token->kind == CT_TOKEN_SEMICOLON ||
                            (token->kind == CT_TOKEN_CLOSE_BRACE && !ends_choices))))
            break;
    }
    return token;
}

void ct_hide_types(ct_lexed *lexed)
{
    ct_token *first = lexed->tokens.at, *end = first + lexed->tokens.count - 1, *item = first;
    int braces = 0, parentheses = 0, brackets = 0;
    for (ct_token *token = first; token < end; token++) {
        braces += nesting(token, CT_TOKEN_OPEN_BRACE, CT_TOKEN_CLOSE_BRACE);
        parentheses += nesting(token, CT_TOKEN_OPEN_PAREN, CT_TOKEN_CLOSE_PAREN);
        brackets += nesting(token, CT_TOKEN_OPEN_BRACKET, CT_TOKEN_CLOSE_BRACKET);
        if (braces == 0 &&
            (token->kind == CT_TOKEN_CLOSE_BRACE || token->kind == CT_TOKEN_SEMICOLON))
            item = token;
        if (token == first || token->kind != CT_TOKEN_TYPE || is_reserved(token->name->type))
            continue;
        bool names_kernel =
            token[-1].kind == CT_TOKEN_NAME && strcmp(token[-1].name->text, "kernel") == 0;
        bool is_generic = token - first > 1 &&
                          (token[-2].kind == CT_TOKEN_LESS || token[-2].kind == CT_TOKEN_COMMA);
        if (token[-1].kind == CT_TOKEN_DOT || (names_kernel && braces == 0))
            token->kind = CT_TOKEN_NAME;
        else if (!stands_as_name(token, brackets > 0))
            continue;
        else if (braces > 0)
            hide(token->name, token, scope_end(token, end, false));
        else if (parentheses > 0 || is_generic)
            hide(token->name, item, scope_end(token, end, true));
        else
            hide(token->name, first, end);
    }
}
