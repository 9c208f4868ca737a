/* Source text to tokens. Words such as `kernel`, `out`, `axis` and `by` are ordinary names here,
 * so that programs may also use them as names. */
#ifndef CT_PARSE_LEXER_H
#define CT_PARSE_LEXER_H

#include "parse/builtins.h"
#include "support/compilation.h"

/* X(name, spelling). Longer spellings come before their prefixes. */
#define CT_PUNCTUATION(X)  \
    X(SHL_ASSIGN, "<<=")   \
    X(SHR_ASSIGN, ">>=")   \
    X(ADD_ASSIGN, "+=")    \
    X(SUB_ASSIGN, "-=")    \
    X(MUL_ASSIGN, "*=")    \
    X(DIV_ASSIGN, "/=")    \
    X(REM_ASSIGN, "%=")    \
    X(AND_ASSIGN, "&=")    \
    X(OR_ASSIGN, "|=")     \
    X(XOR_ASSIGN, "^=")    \
    X(INCREMENT, "++")     \
    X(DECREMENT, "--")     \
    X(SHL, "<<")           \
    X(SHR, ">>")           \
    X(LESS_EQUAL, "<=")    \
    X(GREATER_EQUAL, ">=") \
    X(EQUAL, "==")         \
    X(NOT_EQUAL, "!=")     \
    X(AND_AND, "&&")       \
    X(OR_OR, "||")         \
    X(DOT_DOT, "..")       \
    X(OPEN_PAREN, "(")     \
    X(CLOSE_PAREN, ")")    \
    X(OPEN_BRACKET, "[")   \
    X(CLOSE_BRACKET, "]")  \
    X(OPEN_BRACE, "{")     \
    X(CLOSE_BRACE, "}")    \
    X(COMMA, ",")          \
    X(SEMICOLON, ";")      \
    X(COLON, ":")          \
    X(QUESTION, "?")       \
    X(DOT, ".")            \
    X(ASSIGN, "=")         \
    X(PLUS, "+")           \
    X(MINUS, "-")          \
    X(STAR, "*")           \
    X(SLASH, "/")          \
    X(PERCENT, "%")        \
    X(AMPERSAND, "&")      \
    X(BAR, "|")            \
    X(CARET, "^")          \
    X(TILDE, "~")          \
    X(BANG, "!")           \
    X(LESS, "<")           \
    X(GREATER, ">")

#define CT_KEYWORDS(X)      \
    X(AUTO, "auto")         \
    X(BREAK, "break")       \
    X(CONST, "const")       \
    X(CONTINUE, "continue") \
    X(DO, "do")             \
    X(ELSE, "else")         \
    X(FOR, "for")           \
    X(GOTO, "goto")         \
    X(IF, "if")             \
    X(RETURN, "return")     \
    X(SWITCH, "switch")     \
    X(VOID, "void")         \
    X(WHILE, "while")

typedef enum {
    CT_TOKEN_NAME,
    CT_TOKEN_TYPE,
    CT_TOKEN_LITERAL,
    CT_TOKEN_STRING,
    CT_TOKEN_END,
#define CT_TOKEN_ENUM(name, spelling) CT_TOKEN_##name,
    CT_PUNCTUATION(CT_TOKEN_ENUM) CT_KEYWORDS(CT_TOKEN_ENUM)
#undef CT_TOKEN_ENUM
} ct_token_kind;

/* A number with its sign, or `true` or `false`. */
typedef struct {
    bool is_float;
    bool is_typed; /* by a suffix, or as a bool; `type` says how */
    ct_dtype type;
    bool is_negative; /* an integer's sign */
    uint64_t magnitude;
    double as_double;
    float as_float; /* rounded once, from the digits */
} ct_literal;

/* One spelling, stored once for each file, with what it means there. */
typedef struct ct_name {
    const char *text;
    ct_token_kind kind;
    ct_dtype type;             /* of a CT_TOKEN_TYPE */
    const ct_literal *literal; /* of `true`, `INFINITY` and the like */
    const ct_builtin *builtin;
    struct ct_definition *function; /* hides `builtin` */
    struct ct_definition *kernel;
    const struct ct_struct *structure, *rival_struct;
    int function_index;   /* among the names that a `fn` generic can take */
    bool is_struct;       /* known before `structure` is */
    bool is_callable;     /* may be followed by generic arguments */
    struct ct_decl *decl; /* the innermost declaration, while names are being resolved */
    /* Another import's meaning, which makes the name ambiguous unless the file hides both. */
    struct ct_definition *rival_function;
    struct ct_decl *rival_constant;
} ct_name;

typedef struct {
    ct_token_kind kind;
    ct_loc loc;
    bool starts_line;
    union {
        ct_name *name; /* also of a type or keyword */
        const ct_literal *literal;
        const char *string;
    };
} ct_token;

typedef struct {
    CT_LIST(ct_token) tokens; /* the last is CT_TOKEN_END */
    CT_LIST(ct_name *) names;
    ct_name **table; /* of the names; open addressing, at most half full */
    uint32_t table_size;
} ct_lexed;

/* Reads the file that begins at that offset. Reports text that makes no token, and leaves it out.
 */
ct_lexed ct_lex(ct_compilation *c, uint32_t start);
ct_name *ct_intern(ct_compilation *c, ct_lexed *lexed, const char *text);
/* NULL if the file has no such name. */
const ct_name *ct_find_name(const ct_lexed *lexed, const char *text);
/* Lets the file's own names hide the types that are not reserved. */
void ct_hide_types(ct_lexed *lexed);
/* For punctuation and keywords. */
const char *ct_token_spelling(ct_token_kind kind);

/* Reads the number that is exactly the source at `loc`. A malformed one is reported, and is 0. */
const ct_literal *ct_read_number(ct_compilation *c, ct_loc loc);

#endif
