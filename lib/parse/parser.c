/* The parser's view of the tokens, and its syntax errors. */
#include "parse/parser.h"

#include <string.h>

#include "parse/source_limits.h"

const ct_token *ct_peek(const ct_parser *p, int ahead)
{
    return p->is_lost || ahead >= p->end - p->next ? p->end : p->next + ahead;
}

bool ct_sees(const ct_parser *p, int ahead, ct_token_kind kind)
{
    return ct_peek(p, ahead)->kind == kind;
}

bool ct_sees_word(const ct_parser *p, int ahead, const char *word)
{
    return ct_sees(p, ahead, CT_TOKEN_NAME) && strcmp(ct_peek(p, ahead)->name->text, word) == 0;
}

const ct_token *ct_advance(ct_parser *p)
{
    const ct_token *token = ct_peek(p, 0);
    if (token != p->end)
        p->next++;
    return token;
}

bool ct_accept(ct_parser *p, ct_token_kind kind)
{
    bool seen = ct_sees(p, 0, kind);
    if (seen)
        ct_advance(p);
    return seen;
}

bool ct_accept_word(ct_parser *p, const char *word)
{
    return ct_sees_word(p, 0, word) && ct_accept(p, CT_TOKEN_NAME);
}

ct_loc ct_loc_since(const ct_parser *p, ct_loc first)
{
    return p->is_lost ? first : ct_loc_through(first, p->next[-1].loc);
}

bool ct_sees_kernel(const ct_parser *p)
{
    int at = ct_sees_word(p, 0, "simt") || ct_sees_word(p, 0, "extern");
    return ct_sees_word(p, at, "kernel") && ct_sees(p, at + 1, CT_TOKEN_NAME);
}

bool ct_is_generic(const ct_parser *p, const ct_name *name, ct_decl_kind kind)
{
    for (int i = 0; p->definition && i < p->definition->generics.count; i++) {
        const ct_decl *generic = p->definition->generics.at[i];
        if (generic->name == name && generic->kind == kind)
            return true;
    }
    return false;
}

const char *ct_advice_here(const ct_parser *p, const ct_name *name)
{
    return ct_habit_advice(name->text, p->definition && p->definition->kind == CT_SIMT_KERNEL);
}

void ct_syntax_error(ct_parser *p, ct_loc loc, const char *format, ...)
{
    if (p->is_lost)
        return;
    p->is_lost = true;
    va_list arguments;
    va_start(arguments, format);
    ct_diagnose(p->c, CT_ERROR, loc, format, arguments);
    va_end(arguments);
}

void ct_expected(ct_parser *p, const char *what)
{
    const ct_token *token = ct_peek(p, 0);
    if (token == p->end) {
        ct_syntax_error(p, token->loc, "expected %s, but the file ends here", what);
        return;
    }
    const char *advice = token->kind == CT_TOKEN_NAME ? ct_advice_here(p, token->name) : NULL;
    ct_syntax_error(p, token->loc, "expected %s, found '%s'%s", what, ct_excerpt(p->c, token->loc),
                    advice ? advice : "");
}

void ct_expect(ct_parser *p, ct_token_kind kind)
{
    if (p->is_lost || ct_accept(p, kind))
        return;
    /* A statement that ends with its line lacks only the semicolon, so the parser is not lost. */
    if (kind == CT_TOKEN_SEMICOLON && (p->next->starts_line || ct_sees(p, 0, CT_TOKEN_CLOSE_BRACE)))
        ct_source_error(p->c, p->next[-1].loc, "expected ';' after '%s'",
                        ct_excerpt(p->c, p->next[-1].loc));
    else
        ct_expected(p, ct_format(p->c, "'%s'", ct_token_spelling(kind)));
}

ct_decl *ct_expect_decl(ct_parser *p, ct_decl_kind kind, const char *what)
{
    ct_decl *decl = CT_NEW(p->c, ct_decl);
    decl->kind = kind;
    decl->loc = ct_peek(p, 0)->loc;
    if (ct_sees(p, 0, CT_TOKEN_NAME))
        decl->name = ct_advance(p)->name;
    else if (ct_sees(p, 0, CT_TOKEN_STAR))
        ct_syntax_error(p, decl->loc,
                        "there are no pointers; a tensor is a kernel parameter with its extents, "
                        "as in 'f32 x[N]'");
    else if (ct_sees(p, 0, CT_TOKEN_AMPERSAND))
        ct_syntax_error(p, decl->loc,
                        "there are no references; a function updates its argument through an "
                        "'inout' parameter");
    else
        ct_expected(p, what);
    return decl;
}

void ct_descend(ct_parser *p)
{
    if (++p->depth > CT_MAX_NESTING)
        ct_fail(p->c, p->next->loc, "statements and expressions can nest at most %d deep",
                CT_MAX_NESTING);
}
