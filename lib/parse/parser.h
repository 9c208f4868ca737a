/* What the parts of the recursive-descent parser share.
 *
 * After a syntax error the parser is "lost": it sees only the end of the file, so every rule
 * returns at once, up to the statement or definition that skips ahead and resumes. */
#ifndef CT_PARSE_PARSER_H
#define CT_PARSE_PARSER_H

#include "parse/ast.h"
#include "parse/report.h"

typedef struct {
    ct_compilation *c;
    const ct_token *next, *end;
    bool is_lost;
    int depth;
    const ct_definition *definition; /* the one being read, or NULL */
} ct_parser;

const ct_token *ct_peek(const ct_parser *p, int ahead);
bool ct_sees(const ct_parser *p, int ahead, ct_token_kind kind);
bool ct_sees_word(const ct_parser *p, int ahead, const char *word);
const ct_token *ct_advance(ct_parser *p);
bool ct_accept(ct_parser *p, ct_token_kind kind);
bool ct_accept_word(ct_parser *p, const char *word);
/* From `first` to the last token consumed. */
ct_loc ct_loc_since(const ct_parser *p, ct_loc first);

/* Whether the next tokens can only start a kernel. */
bool ct_sees_kernel(const ct_parser *p);
/* Whether the definition being read has such a generic. */
bool ct_is_generic(const ct_parser *p, const ct_name *name, ct_decl_kind kind);
/* ct_habit_advice, for the definition being read. */
const char *ct_advice_here(const ct_parser *p, const ct_name *name);

void ct_syntax_error(ct_parser *p, ct_loc loc, const char *format, ...) CT_PRINTF(3, 4);
/* Reports "expected WHAT, found" the next token. */
void ct_expected(ct_parser *p, const char *what);
void ct_expect(ct_parser *p, ct_token_kind kind);
/* Reads the name of a new declaration; `what` describes it for an error. */
ct_decl *ct_expect_decl(ct_parser *p, ct_decl_kind kind, const char *what);
/* Brackets a recursive rule; the matching call is `p->depth--`. */
void ct_descend(ct_parser *p);

ct_expr *ct_parse_expression(ct_parser *p);
/* An expression with no comma operator outside brackets. */
ct_expr *ct_parse_assignment(ct_parser *p);
/* An expression that stops before a '>'. It may be a type. */
ct_expr *ct_parse_generic_value(ct_parser *p);
/* The next token, which is `auto`, as a width or a default. */
ct_expr *ct_parse_auto(ct_parser *p);
ct_type_ref ct_parse_type(ct_parser *p);

ct_hints ct_parse_hints(ct_parser *p, bool on_kernel);
ct_decl *ct_parse_range(ct_parser *p);
/* The bracketed extents of a tensor or shared array, if there are any. */
void ct_parse_extents(ct_parser *p, ct_decl *array);
ct_stmt *ct_parse_variables(ct_parser *p);
ct_stmt *ct_parse_block(ct_parser *p);

/* Whether a struct's definition is next. */
bool ct_sees_struct(const ct_parser *p);
/* Whether a type is spelled `struct NAME` there. */
bool ct_sees_struct_tag(const ct_parser *p, int ahead);
ct_struct *ct_parse_struct(ct_parser *p);
/* From the bracket after its name. */
void ct_parse_table(ct_parser *p, ct_decl *table, const ct_type_ref *type);
ct_expr *ct_parse_initialiser(ct_parser *p);

bool ct_sees_import(const ct_parser *p);
/* Gives the name or string, or NULL after an error. */
const ct_token *ct_parse_import(ct_parser *p);

#endif
