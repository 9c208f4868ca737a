/* The values of numeric literals, spelled as in C. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "parse/lexer.h"
#include "parse/report.h"

static int digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    if (digit >= 'a' && digit <= 'f')
        return digit - 'a' + 10;
    if (digit >= 'A' && digit <= 'F')
        return digit - 'A' + 10;
    return 16;
}

static void report_malformed(ct_compilation *c, ct_loc loc)
{
    ct_source_error(c, loc, "'%s' is not a valid number", ct_excerpt(c, loc));
}

static bool apply_integer_suffix(ct_literal *literal, const char *suffix)
{
    static const char *const unsigned_long[] = {"ul", "lu", "ull", "llu"};
    literal->is_typed = true;
    if (strcasecmp(suffix, "u") == 0) {
        literal->type = literal->magnitude <= UINT32_MAX ? CT_U32 : CT_U64;
        return true;
    }
    if (strcasecmp(suffix, "l") == 0 || strcasecmp(suffix, "ll") == 0) {
        literal->type = literal->magnitude <= INT64_MAX ? CT_I64 : CT_U64;
        return true;
    }
    literal->type = CT_U64;
    for (int i = 0; i < CT_COUNT_OF(unsigned_long); i++)
        if (strcasecmp(suffix, unsigned_long[i]) == 0)
            return true;
    return false;
}

static void read_integer(ct_compilation *c, ct_loc loc, const char *text, ct_literal *literal)
{
    unsigned base = text[0] == '0' ? 8 : 10;
    if (strncasecmp(text, "0x", 2) == 0 || strncasecmp(text, "0b", 2) == 0) {
        base = strncasecmp(text, "0x", 2) == 0 ? 16 : 2;
        text += 2;
    }
    const char *at = text;
    for (; (unsigned)digit_value(*at) < base; at++) {
        if (__builtin_mul_overflow(literal->magnitude, base, &literal->magnitude) ||
            __builtin_add_overflow(literal->magnitude, digit_value(*at), &literal->magnitude)) {
            ct_source_error(c, loc, "'%s' does not fit in 64 bits", ct_excerpt(c, loc));
            return;
        }
    }
    if (at == text || (*at && !apply_integer_suffix(literal, at)))
        report_malformed(c, loc);
}

static void read_float(ct_compilation *c, ct_loc loc, const char *text, ct_literal *literal)
{
    char *suffix = NULL;
    literal->is_float = true;
    literal->as_float = strtof(text, NULL);
    literal->as_double = strtod(text, &suffix);

    literal->is_typed = *suffix != '\0';
    literal->type = strcasecmp(suffix, "f") == 0 ? CT_F32 : CT_F64;
    if (*suffix && strcasecmp(suffix, "f") != 0 && strcasecmp(suffix, "l") != 0)
        report_malformed(c, loc);
    else if (literal->type == CT_F32 ? isinf(literal->as_float) : isinf(literal->as_double))
        ct_source_error(c, loc, "'%s' is too large for %s; infinity is written 'INFINITY'",
                        ct_excerpt(c, loc), ct_dtype_name(literal->type));
}

const ct_literal *ct_read_number(ct_compilation *c, ct_loc loc)
{
    const char *text =
        ct_format(c, "%.*s", (int)loc.length, ct_text_at(ct_compilation_source(c), loc));
    ct_literal *literal = CT_NEW(c, ct_literal);
    if (strpbrk(text, strncasecmp(text, "0x", 2) == 0 ? ".pP" : ".eE"))
        read_float(c, loc, text, literal);
    else
        read_integer(c, loc, text, literal);
    return literal;
}
