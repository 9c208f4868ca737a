/* `print`: checks the format against its values, and rewrites it for 64-bit arguments. */
#include <string.h>

#include "parse/lower.h"

enum { MAX_FIELD_DIGITS = 3, MAX_FLAGS = 5 };

typedef struct {
    const char *start; /* its '%' */
    int kept;          /* the length of the '%', flags, width and precision */
    int length;
    char letter; /* 0 if the conversion is not allowed */
} conversion;

static conversion read_conversion(const char *start)
{
    const char *at = start + 1;
    size_t flags = strspn(at, "-+ #0");
    size_t width = strspn(at + flags, "0123456789"), precision = 0;
    at += flags + width;
    if (*at == '.') {
        precision = strspn(at + 1, "0123456789");
        at += 1 + precision;
    }
    conversion read = {.start = start, .kept = (int)(at - start)};
    at += strspn(at, "hlzjt");
    read.length = (int)(at - start) + (*at > ' ' && *at <= '~');
    if (*at && strchr("diuxXofFeEgGaA", *at) && flags <= MAX_FLAGS && width <= MAX_FIELD_DIGITS &&
        precision <= MAX_FIELD_DIGITS)
        read.letter = *at;
    return read;
}

static ct_value *convert_printed(ct_lowering *l, conversion spec, ct_operand x, ct_text *format)
{
    if (!strchr("diuxXo", spec.letter)) {
        ct_append(l->c, format, "%.*s%c", spec.kept, spec.start, spec.letter);
        return ct_convert(l, x, CT_F64);
    }
    ct_value *value = ct_as_promoted(l, x);
    if (!value)
        return NULL;
    if (ct_dtype_is_float(value->type)) {
        ct_error(l, x.loc, "'%.*s' prints an integer, but '%s' is %s; use '%%g'", spec.length,
                 spec.start, ct_excerpt(l->c, x.loc), ct_dtype_name(ct_own_type(x)));
        return NULL;
    }
    bool is_decimal = spec.letter == 'd' || spec.letter == 'i';
    bool is_signed = is_decimal && value->type != CT_U64;
    int letter = !is_decimal ? spec.letter : is_signed ? 'd' : 'u';
    ct_append(l->c, format, "%.*sll%c", spec.kept, spec.start, letter);
    if (!is_signed && value->type == CT_I32) /* as in C, `%x` shows 32 bits of it */
        value = ct_build_cast(&l->b, CT_U32, value);
    return ct_build_cast(&l->b, is_signed ? CT_I64 : CT_U64, value);
}

ct_operand ct_lower_print(ct_lowering *l, const ct_expr *call)
{
    const ct_expr *written = call->arguments.at[0];
    int given = call->arguments.count - 1, count = 0;
    if (written->kind != CT_EXPR_STRING)
        return ct_error(l, written->loc,
                        "'print' starts with a format, as in 'print(\"%%g\\n\", x)'");
    if (given > CT_MAX_PRINT_VALUES)
        return ct_error(l, call->loc, "'print' takes at most %d values", CT_MAX_PRINT_VALUES);
    if (l->frame->caller) /* each inlined copy holds the whole format */
        l->inlined_nodes += (int)(written->loc.length / 16);

    ct_value **values = CT_NEW_ARRAY(l->c, ct_value *, given);
    ct_text format = {0};
    ct_append(l->c, &format, "%s", "");
    for (const char *at = written->string; *at;) {
        int plain = strncmp(at, "%%", 2) == 0 ? 2 : (int)strcspn(at, "%");
        ct_append(l->c, &format, "%.*s", plain, at);
        at += plain;
        if (plain > 0)
            continue;
        conversion spec = read_conversion(at);
        at += spec.length;
        if (!spec.letter)
            return ct_error(l, written->loc,
                            "'print' cannot use '%.*s'; it has %%d %%u %%x %%o %%f %%e %%g %%a and "
                            "%%%%, with widths up to 999",
                            spec.length, spec.start);
        if (count++ >= given)
            continue;
        values[count - 1] =
            convert_printed(l, spec, ct_lower_expr(l, call->arguments.at[count]), &format);
        if (!values[count - 1])
            return ct_value_operand(NULL, call->loc);
    }
    if (count != given)
        return ct_error(l, call->loc, "the format takes %d value%s, not %d", count,
                        ct_plural(count), given);
    ct_builder *b = ct_at(l, call->loc);
    ct_build_print(b, format.data, ct_mask_since(l, NULL), count, values);
    return (ct_operand){.kind = CT_IS_NOTHING};
}
