#include "parse/lexer.h"

#include <math.h>
#include <string.h>

#include "parse/report.h"
#include "parse/source_limits.h"

typedef struct {
    ct_compilation *c;
    const char *text;
    uint32_t at, length;
    uint32_t start; /* of the file, among the source's offsets */
    bool starts_line;
    ct_lexed result;
} lexer;

typedef struct {
    ct_token_kind kind;
    const char *text;
} spelling;

#define SPELLING(name, text) {CT_TOKEN_##name, text},
static const spelling punctuation[] = {CT_PUNCTUATION(SPELLING)};
static const spelling keywords[] = {CT_KEYWORDS(SPELLING)};
#undef SPELLING

const char *ct_token_spelling(ct_token_kind kind)
{
    if (kind >= keywords[0].kind)
        return keywords[kind - keywords[0].kind].text;
    return punctuation[kind - punctuation[0].kind].text;
}

static ct_name **find_slot(const ct_lexed *lexed, const char *text, size_t length)
{
    uint32_t hash = 2166136261U; /* FNV-1a */
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)text[i]) * 16777619U;
    for (;; hash++) {
        ct_name **slot = &lexed->table[hash & (lexed->table_size - 1)];
        if (!*slot || (strncmp((*slot)->text, text, length) == 0 && !(*slot)->text[length]))
            return slot;
    }
}

static ct_name *intern(ct_compilation *c, ct_lexed *lexed, const char *text, size_t length)
{
    if ((uint32_t)lexed->names.count * 2 >= lexed->table_size) {
        lexed->table_size = lexed->table_size ? lexed->table_size * 2 : 512;
        lexed->table = CT_NEW_ARRAY(c, ct_name *, lexed->table_size);
        for (int i = 0; i < lexed->names.count; i++) {
            ct_name *old = lexed->names.at[i];
            *find_slot(lexed, old->text, strlen(old->text)) = old;
        }
    }
    ct_name **slot = find_slot(lexed, text, length);
    if (!*slot) {
        *slot = CT_NEW(c, ct_name);
        (*slot)->text = memcpy(ct_alloc(c, length + 1, 1), text, length);
        CT_PUSH(c, lexed->names, *slot);
    }
    return *slot;
}

ct_name *ct_intern(ct_compilation *c, ct_lexed *lexed, const char *text)
{
    return intern(c, lexed, text, strlen(text));
}

const ct_name *ct_find_name(const ct_lexed *lexed, const char *text)
{
    return *find_slot(lexed, text, strlen(text));
}

static ct_name *predefine(lexer *lx, const char *text, ct_token_kind kind)
{
    ct_name *name = ct_intern(lx->c, &lx->result, text);
    name->kind = kind;
    return name;
}

static void predefine_names(lexer *lx)
{
    static const ct_literal yes = {.is_typed = true, .type = CT_BOOL, .magnitude = 1};
    static const ct_literal no = {.is_typed = true, .type = CT_BOOL};
    static const ct_literal infinity = {
        .is_float = true, .as_double = INFINITY, .as_float = INFINITY};
    static const ct_literal not_a_number = {.is_float = true, .as_double = NAN, .as_float = NAN};

    for (int i = 0; i < CT_COUNT_OF(keywords); i++)
        predefine(lx, keywords[i].text, keywords[i].kind);
    for (ct_dtype type = 0; type < CT_DTYPE_COUNT; type++)
        predefine(lx, ct_dtype_name(type), CT_TOKEN_TYPE)->type = type;
    predefine(lx, "int", CT_TOKEN_TYPE)->type = CT_I64;
    predefine(lx, "float", CT_TOKEN_TYPE)->type = CT_F32;
    predefine(lx, "double", CT_TOKEN_TYPE)->type = CT_F64;
    predefine(lx, "true", CT_TOKEN_LITERAL)->literal = &yes;
    predefine(lx, "false", CT_TOKEN_LITERAL)->literal = &no;
    predefine(lx, "INFINITY", CT_TOKEN_LITERAL)->literal = &infinity;
    predefine(lx, "NAN", CT_TOKEN_LITERAL)->literal = &not_a_number;
    for (int i = 0; i < ct_builtin_count(); i++) {
        ct_name *name = predefine(lx, ct_builtin_at(i)->name, CT_TOKEN_NAME);
        name->builtin = ct_builtin_at(i);
        name->is_callable = true;
    }
}

/* The byte `ahead` of the current one, or 0 past the end. */
static unsigned char peek(const lexer *lx, uint32_t ahead)
{
    return lx->at + ahead < lx->length ? (unsigned char)lx->text[lx->at + ahead] : 0;
}

static bool accept(lexer *lx, const char *text)
{
    uint32_t length = 0;
    for (; text[length]; length++)
        if (peek(lx, length) != (unsigned char)text[length])
            return false;
    lx->at += length;
    return true;
}

static ct_loc since(const lexer *lx, uint32_t start)
{
    return (ct_loc){lx->start + start, lx->at - start};
}

static bool is_digit(unsigned char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_name_byte(unsigned char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_' ||
           is_digit(byte);
}

static bool at_line_end(const lexer *lx)
{
    return lx->at >= lx->length || peek(lx, 0) == '\n' || peek(lx, 0) == '\r';
}

static void skip_line(lexer *lx)
{
    while (!at_line_end(lx))
        lx->at++;
}

static void skip_block_comment(lexer *lx)
{
    ct_loc opening = since(lx, lx->at - 2);
    while (!accept(lx, "*/")) {
        if (lx->at >= lx->length)
            ct_fail(lx->c, opening, "this comment is never closed with '*/'");
        lx->at++;
    }
}

/* Byte order marks (also between joined files), no-break and zero-width spaces from web pages, and
 * the end-of-file mark of DOS. */
static bool accept_invisible(lexer *lx)
{
    return accept(lx, "\xEF\xBB\xBF") || accept(lx, "\xC2\xA0") || accept(lx, "\xE2\x80\x8B") ||
           accept(lx, "\x1A");
}

static void skip_blanks(lexer *lx)
{
    while (lx->at < lx->length) {
        unsigned char byte = peek(lx, 0);
        if (byte == ' ' || (byte >= '\t' && byte <= '\r')) {
            lx->starts_line |= at_line_end(lx);
            lx->at++;
        } else if (accept(lx, "//")) {
            skip_line(lx);
        } else if (accept(lx, "/*")) {
            skip_block_comment(lx);
        } else if (!accept_invisible(lx)) {
            return;
        }
    }
}

static void lex_name(lexer *lx, ct_token *token)
{
    uint32_t start = lx->at;
    while (is_name_byte(peek(lx, 0)))
        lx->at++;
    if (lx->at - start > CT_MAX_NAME_LENGTH)
        ct_fail(lx->c, since(lx, start), "a name can have at most %d characters",
                CT_MAX_NAME_LENGTH);
    ct_name *name = intern(lx->c, &lx->result, lx->text + start, lx->at - start);
    token->kind = name->kind;
    if (name->kind == CT_TOKEN_LITERAL)
        token->literal = name->literal;
    else
        token->name = name;
}

static void lex_number(lexer *lx, ct_token *token)
{
    uint32_t start = lx->at;
    const char *exponents = accept(lx, "0x") || accept(lx, "0X") ? "pP" : "eE";
    /* Two dots are the range in `0..N`. */
    while (is_name_byte(peek(lx, 0)) || (peek(lx, 0) == '.' && peek(lx, 1) != '.')) {
        bool has_sign =
            strchr(exponents, peek(lx, 0)) && (peek(lx, 1) == '+' || peek(lx, 1) == '-');
        lx->at += has_sign ? 2 : 1;
    }
    token->kind = CT_TOKEN_LITERAL;
    token->literal = ct_read_number(lx->c, since(lx, start));
}

static char lex_escape(lexer *lx)
{
    static const char written[] = "ntr\\\"'", meant[] = "\n\t\r\\\"'";
    const char *found = peek(lx, 0) ? strchr(written, peek(lx, 0)) : NULL;
    if (!found) {
        ct_source_error(lx->c, since(lx, lx->at - 1),
                        "unknown escape; a string can hold \\n, \\t, \\r, \\\\, \\\" and \\'");
        return '\\';
    }
    lx->at++;
    return meant[found - written];
}

static void lex_string(lexer *lx, ct_token *token)
{
    ct_loc opening = {lx->start + lx->at++, 1};
    CT_LIST(char) bytes = {0};
    while (!accept(lx, "\"")) {
        if (at_line_end(lx) || peek(lx, 0) == '\0') {
            ct_source_error(lx->c, opening, "this string is not closed on its line");
            break;
        }
        char byte = lx->text[lx->at++];
        if (byte == '\\')
            byte = lex_escape(lx);
        CT_PUSH(lx->c, bytes, byte);
    }
    CT_PUSH(lx->c, bytes, '\0');
    token->kind = CT_TOKEN_STRING;
    token->string = bytes.at;
}

/* Reads one character of two to four bytes. Gives 0, after one byte, if they are not UTF-8. */
static uint32_t read_utf8(lexer *lx)
{
    unsigned char lead = peek(lx, 0);
    lx->at++;
    if (lead < 0xC2 || lead > 0xF4)
        return 0;
    uint32_t more = 1 + (lead >= 0xE0) + (lead >= 0xF0);
    uint32_t code = lead & (0x3FU >> more);
    for (uint32_t i = 0; i < more; i++) {
        if ((peek(lx, i) & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (peek(lx, i) & 0x3F);
    }
    lx->at += more;
    return code;
}

static void reject_non_ascii(lexer *lx)
{
    uint32_t start = lx->at;
    uint32_t code = read_utf8(lx);
    if (code == 0)
        ct_fail(lx->c, since(lx, start), "the source is not UTF-8 text; save it as UTF-8");
    const char *advice = "only comments and strings can hold characters outside ASCII";
    if (code >= 0x2018 && code <= 0x201F)
        advice = "write a plain '\"'";
    else if (code == 0x2212 || (code >= 0x2010 && code <= 0x2015))
        advice = "write a plain '-'";
    ct_loc loc = since(lx, start);
    while (peek(lx, 0) >= 0x80)
        lx->at++;
    ct_source_error(lx->c, loc, "unexpected character U+%04X; %s", code, advice);
}

static void reject_character(lexer *lx)
{
    ct_loc loc = {lx->start + lx->at, 1};
    unsigned char byte = peek(lx, 0);
    if (byte >= 0x80) {
        reject_non_ascii(lx);
    } else if (byte < ' ' || byte == 0x7F) {
        ct_fail(lx->c, loc, "unexpected byte 0x%02X; the source must be UTF-8 text", byte);
    } else if (byte == '#') {
        ct_source_error(lx->c, loc,
                        "there is no preprocessor: built-ins need no '#include', another file is "
                        "read by 'import \"file.tile\";', a constant is "
                        "'const int N = 4;', and comments start with '//'");
        skip_line(lx);
    } else if (byte == '@') {
        ct_source_error(lx->c, loc,
                        "unexpected '@'; a kernel starts with 'kernel', and a matrix product is "
                        "'dot<k>(a, b)'");
        skip_line(lx);
    } else if (byte == '\'') {
        ct_source_error(lx->c, loc, "there are no character literals; a string is written \"...\"");
        skip_line(lx);
    } else {
        ct_source_error(lx->c, loc, "unexpected character '%c'", byte);
        lx->at++;
    }
}

static bool lex_punctuation(lexer *lx, ct_token *token)
{
    for (int i = 0; i < CT_COUNT_OF(punctuation); i++) {
        if (accept(lx, punctuation[i].text)) {
            token->kind = punctuation[i].kind;
            return true;
        }
    }
    return false;
}

static void lex_token(lexer *lx)
{
    ct_token token = {.starts_line = lx->starts_line};
    uint32_t start = lx->at;
    unsigned char byte = peek(lx, 0);
    if (is_digit(byte) || (byte == '.' && is_digit(peek(lx, 1)))) {
        lex_number(lx, &token);
    } else if (is_name_byte(byte)) {
        lex_name(lx, &token);
    } else if (byte == '"') {
        lex_string(lx, &token);
    } else if (!lex_punctuation(lx, &token)) {
        reject_character(lx);
        return;
    }
    token.loc = since(lx, start);
    lx->starts_line = false;
    CT_PUSH(lx->c, lx->result.tokens, token);
}

static void check_encoding(lexer *lx)
{
    bool has_mark = accept(lx, "\xFF\xFE") || accept(lx, "\xFE\xFF");
    if (has_mark || (lx->length >= 2 && (peek(lx, 0) == 0 || peek(lx, 1) == 0)))
        ct_fail(lx->c, (ct_loc){lx->start, 0},
                "the source looks like UTF-16 or UTF-32; save it as UTF-8");
}

ct_lexed ct_lex(ct_compilation *c, uint32_t start)
{
    const ct_source *source = ct_file_at(ct_compilation_source(c), &(ct_loc){start, 0});
    if (source->length > CT_MAX_SOURCE_BYTES)
        ct_fail(c, (ct_loc){0},
                "the source has %zu bytes, and the limit is %d; split it into several modules",
                source->length, CT_MAX_SOURCE_BYTES);
    lexer lx = {.c = c, .text = source->text, .length = (uint32_t)source->length, .start = start};
    check_encoding(&lx);
    predefine_names(&lx);
    for (skip_blanks(&lx); lx.at < lx.length; skip_blanks(&lx))
        lex_token(&lx);

    /* Errors at the end of the file point at its last token. */
    ct_token end = {.kind = CT_TOKEN_END, .starts_line = true};
    if (lx.result.tokens.count > 0)
        end.loc = lx.result.tokens.at[lx.result.tokens.count - 1].loc;
    CT_PUSH(c, lx.result.tokens, end);
    ct_hide_types(&lx.result);
    return lx.result;
}
