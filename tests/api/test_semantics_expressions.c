/* Types, operators and per-element functions. Every expression is computed three ways, which must
 * all give the stated values: on tiles, on scalars, and on constants that the compiler folds. */
#include "cases.h"

#include <string.h>

typedef struct {
    const char *expression; /* of `a` and `b` */
    const char *a, *b;      /* a type, then literals; `b` may be NULL */
    const char *result;
    enum { EXACT, CLOSE, PRECISE } mode; /* PRECISE is exact, under that option */
} expression_case;

#define MIN32 "-2147483648"
#define MAX32 "2147483647"
#define MIN64 "-9223372036854775808"
#define MAX64 "9223372036854775807"
#define MAXU64 "18446744073709551615"

static const expression_case cases[] = {
    /* Integers wrap, and division is total. */
    {"a + b", "i32 " MAX32 " -5", "i32 1 3", "i64 " MIN32 " -2", EXACT},
    {"a - b", "u32 0 7", "u32 1 2", "i64 4294967295 5", EXACT},
    {"a * b", "i64 " MAX64 " 3000000000", "i64 2 -3", "i64 -2 -9000000000", EXACT},
    {"a + 1 > a", "i32 " MAX32 " 0", NULL, "bool 0 1", EXACT},
    {"a / b", "i32 -9 9 4 " MIN32, "i32 4 -4 0 -1", "i64 -2 -2 0 " MIN32, EXACT},
    {"a % b", "i32 -9 9 4 " MIN32, "i32 4 -4 0 -1", "i64 -1 1 4 0", EXACT},
    {"a / b", "i64 -9 4 " MIN64 " 9000000000", "i64 4 0 -1 7", "i64 -2 0 " MIN64 " 1285714285",
     EXACT},
    {"a % b", "u64 " MAXU64 " 4", "u64 10 0", "u64 5 4", EXACT},
    {"a / b", "u32 4294967295 4", "u32 2 0", "i64 " MAX32 " 0", EXACT},
    {"a / 8 * 100 + a % 8", "i64 -17 -8 -1 17", NULL, "i64 -201 -100 -1 201", EXACT},
    {"a / 0 + a % 0", "i32 6 -6", NULL, "i32 6 -6", EXACT},
    {"cdiv(a, b)", "i32 9 -9 9 -9 8 " MAX32 " 3", "i32 4 4 -4 -4 4 2 0",
     "i32 3 -2 -2 3 2 1073741824 0", EXACT},
    {"cdiv(a, b)", "u32 4294967295 0", "u32 2 5", "i64 2147483648 0", EXACT},
    {"-a", "i32 " MIN32 " 3", NULL, "i64 " MIN32 " -3", EXACT},
    {"abs(a)", "i32 " MIN32 " -3 3", NULL, "i64 " MIN32 " 3 3", EXACT},
    {"(i16)-a * b", "i16 -32768 5", "i16 3 3", "i32 -98304 -15", EXACT},
    {"(i16)(b - a) * a", "i16 -32768 5", "i16 0 3", "i32 1073741824 -10", EXACT},
    {"(i16)abs(a) * b", "i16 -32768 -5", "i16 3 3", "i32 -98304 15", EXACT},
    {"(i8)-a * b", "i8 -128 5", "i8 3 3", "i32 -384 -15", EXACT},
    {"a << b", "i32 1 1 1 3", "i32 31 32 -1 2", "i64 " MIN32 " 0 0 12", EXACT},
    {"a >> b", "i32 -16 -16 16 -16", "i32 2 32 32 -1", "i64 -4 -1 0 -1", EXACT},
    {"a >> b", "u32 4294967295 8 8", "i32 31 32 -1", "i64 1 0 0", EXACT},
    {"a << b", "i32 1 1 1", "i64 4294967297 40 4", "i64 0 0 16", EXACT},
    {"a << b", "i64 1 1 1", "u8 40 64 255", "i64 1099511627776 0 0", EXACT},
    {"(a & b) + (a | b) * 100 + (a ^ b) * 10000", "i32 12", "i32 10", "i32 61408", EXACT},
    {"~a", "u8 0 255", NULL, "i64 -1 -256", EXACT},
    {"popcount(a) * 100 + clz(a)", "u32 0 1 4294967295", NULL, "i32 32 131 3200", EXACT},
    {"popcount(a) * 100 + clz(a)", "i64 0 -1 4294967296", NULL, "i32 64 6400 131", EXACT},
    {"mulhi(a, b)", "i32 -1 1073741824", "i32 1 8", "i64 -1 2", EXACT},
    {"mulhi(a, b)", "u64 " MAXU64, "u64 " MAXU64, "u64 18446744073709551614", EXACT},
    {"min(a, b)", "u32 4294967295 1", "u32 1 2", "i64 1 1", EXACT},
    {"clamp(a, -2, b)", "i32 -5 0 9", "i32 3 3 3", "i32 -2 0 3", EXACT},

    /* Precedence, promotion and literals. */
    {"a + b * 2 << 1 | 1", "i32 1", "i32 3", "i32 15", EXACT},
    {"a - b - 1 == 0 ? 5 : a < b ? 6 : 7", "i32 4 1 9", "i32 3 2 2", "i32 5 6 7", EXACT},
    {"a + b", "i8 127 -128", "i8 127 -128", "i32 254 -256", EXACT},
    {"a - b", "u8 0", "u8 255", "i64 -255", EXACT},
    {"a * b", "u16 65535", "u16 65535", "i64 -131071", EXACT},
    {"a - b", "u8 0", "u32 1", "i64 4294967295", EXACT},
    {"a + b", "i64 -5", "u32 4294967295", "i64 4294967290", EXACT},
    {"a + b", "bool 1 1", "bool 1 0", "i32 2 1", EXACT},
    {"a + b", "f16 2048 60000", "f16 1 60000", "f32 2049 120000", EXACT},
    {"a + b", "bf16 256", "f8e4m3 0.5", "f32 256.5", EXACT},
    {"a + b", "i64 16777217", "f32 0", "f64 16777216", EXACT},
    {"a + b", "f32 1", "f64 0x1p-40", "f64 0x1.0000000001p0", EXACT},
    {"a * 0.1", "f64 1", NULL, "f64 0.1", EXACT},
    {"a * 0.1f", "f64 1", NULL, "f64 0x1.99999ap-4", EXACT},
    {"a * 0.1", "i32 1", NULL, "f64 0x1.99999ap-4", EXACT},
    {"a + 4000000000", "i32 1", NULL, "i64 4000000001", EXACT},
    {"a + 4000000000", "u32 400000000", NULL, "i64 105032704", EXACT},
    {"a * 65536ll", "i32 65536", NULL, "i64 4294967296", EXACT},
    {"(i8)(a << 5) >> 5", "u8 4 3 7", NULL, "i32 -4 3 -1", EXACT},
    {"!a * 100 + (a && b) * 10 + (a || b)", "i32 0 0 2 256", "f32 0 NAN 0.5 -0.0",
     "i32 100 101 11 1", EXACT},
    {"bitcast<u16>(a < b ? a : b)", "bf16 1 3", "bf16 2 2", "i32 0x3f80 0x4000", EXACT},
    {"(a < b) + (a <= b) * 2 + (a > b) * 4 + (a >= b) * 8", "u64 1 " MAXU64 " 5",
     "u64 " MAXU64 " 1 5", "i32 3 12 10", EXACT},

    /* Conversions. */
    {"(i32)a", "f32 NAN 3e9 -3e9 -2.75 INFINITY", NULL, "i64 0 " MAX32 " " MIN32 " -2 " MAX32,
     EXACT},
    {"(u32)a", "f32 NAN -1 5e9 3e9", NULL, "i64 0 0 4294967295 3000000000", EXACT},
    {"(i64)a", "f64 NAN 1e19 -1e19", NULL, "i64 0 " MAX64 " " MIN64, EXACT},
    {"(i64)a", "f32 NAN -0.5", NULL, "i64 0 0", EXACT},
    {"(u64)a", "f64 NAN -1 1e19 1e20", NULL, "u64 0 0 10000000000000000000 " MAXU64, EXACT},
    {"(i8)a", "f16 NAN 300 -300 -1.5", NULL, "i32 0 127 -128 -1", EXACT},
    {"(u8)a", "bf16 NAN 300 -3", NULL, "i32 0 255 0", EXACT},
    {"(i16)a", "f64 NAN 40000 -40000", NULL, "i32 0 32767 -32768", EXACT},
    {"(i8)a", "i32 200 -129", NULL, "i32 -56 127", EXACT},
    {"(i8)(f32)a", "i16 200", NULL, "i32 127", EXACT},
    {"(u64)a", "i8 -1", NULL, "u64 " MAXU64, EXACT},
    {"(bool)a", "f32 0 -0.0 0.25 NAN", NULL, "i32 0 0 1 1", EXACT},
    {"(bool)a", "i64 4294967296 0", NULL, "i32 1 0", EXACT},
    {"(f32)a", "bool 1 0", NULL, "f32 1 0", EXACT},
    {"(f32)a", "u64 " MAXU64 " 16777219", NULL, "f64 0x1p64 16777220", EXACT},
    {"(f16)a", "f32 2049 2051 65519 65520 0x1p-25 0x1.8p-24 -0.0", NULL,
     "f32 2048 2052 65504 INFINITY 0 0x1p-23 -0.0", EXACT},
    {"(bf16)a", "f32 257 259 257.5 NAN 0x1.ffp127", NULL, "f32 256 260 258 NAN INFINITY", EXACT},
    {"(f16)a", "f64 2049.0000001 2050.9999999", NULL, "f32 2050 2050", EXACT},
    {"(bf16)a", "f64 257.0000001 258.9999999", NULL, "f32 258 258", EXACT},
    {"(bf16)a", "i32 0x40400001 0x40400000", NULL, "i64 0x40800000 0x40000000", EXACT},
    {"(bf16)a", "i64 0x4040000000000001", NULL, "i64 0x4080000000000000", EXACT},
    {"(f8e4m3)a", "f32 17 19 465 1e9 -INFINITY NAN 0x1p-10 0x1.8p-9 -0.0", NULL,
     "f32 16 20 448 448 -448 NAN 0 0x1p-8 -0.0", EXACT},
    {"(f8e5m2)a", "f32 18 22 61440 INFINITY NAN 0x1p-17", NULL, "f32 16 24 57344 57344 NAN 0",
     EXACT},
    {"(f8e4m3)a", "f64 17.0000000001", NULL, "f32 18", EXACT},
    {"(f8e5m2)a", "i32 1000000 -9", NULL, "f32 57344 -8", EXACT},
    {"bitcast<f8e5m2>(a)", "u8 0x7c 0xfc 0x7d 1", NULL, "f32 INFINITY -INFINITY NAN 0x1p-16",
     EXACT},
    {"bitcast<f8e4m3>(a)", "u8 0x78 0x7e 0xff 1", NULL, "f32 256 448 NAN 0x1p-9", EXACT},
    {"(f32)(tf32)a", "f32 2049 2051 2049.5", NULL, "f32 2048 2052 2050", EXACT},
    {"a", "f32 1000 -2.5", NULL, "i8 127 -2", EXACT},
    {"bitcast<u64>(a)", "f64 -2", NULL, "u64 0xc000000000000000", EXACT},
    {"bitcast<f16>(a)", "i16 0x3c00 1", NULL, "f32 1 0x1p-24", EXACT},

    /* IEEE 754. */
    {"-a", "f32 0 -0.0 NAN", NULL, "f32 -0.0 0 NAN", EXACT},
    {"-a", "bf16 0 2", NULL, "bf16 -0.0 -2", EXACT},
    {"a + 0", "f32 -0.0", NULL, "f32 0", EXACT},
    {"0 - a", "f32 0", NULL, "f32 0", EXACT},
    {"a * 0", "f32 -1 INFINITY NAN", NULL, "f32 -0.0 NAN NAN", EXACT},
    {"a - a", "f32 INFINITY 3", NULL, "f32 NAN 0", EXACT},
    {"a + b", "f32 0x1p-149", "f32 0x1p-149", "f32 0x1p-148", EXACT},
    {"a / b", "f32 1 -1 0 1", "f32 0 0 0 INFINITY", "f32 INFINITY -INFINITY NAN 0", EXACT},
    {"(a == b) + (a != b) * 2 + (a < b) * 4 + (a >= b) * 8 + !(a > b) * 16", "f32 NAN 0 1",
     "f32 NAN -0.0 2", "i32 18 25 22", EXACT},
    {"max(a, b)", "f32 NAN 2 -0.0 0", "f32 2 NAN 0 -0.0", "f32 NAN NAN 0 0", EXACT},
    {"min(a, b)", "f64 NAN 2 -0.0 0 1", "f64 2 NAN 0 -0.0 3", "f64 NAN NAN -0.0 -0.0 1", EXACT},
    {"max(a, b)", "bf16 NAN 2 1", "bf16 2 NAN 3", "bf16 NAN NAN 3", EXACT},
    {"fmax(a, b)", "f32 NAN 2 NAN", "f32 2 NAN NAN", "f32 2 2 NAN", EXACT},
    {"fmin(a, b)", "f64 NAN 2 1", "f64 2 NAN 3", "f64 2 2 1", EXACT},
    {"clamp(a, 0, 1)", "f32 NAN -3 0.5 3", NULL, "f32 NAN 0 0.5 1", EXACT},
    {"abs(a)", "f32 -0.0 -INFINITY", NULL, "f32 0 INFINITY", EXACT},
    {"isnan(a) + 2 * isinf(a)", "f16 NAN -INFINITY 65504", NULL, "i32 1 2 0", EXACT},
    {"a > 0 ? a : b", "f32 3 NAN", "f32 NAN 4", "f32 3 4", EXACT},
    {"round(a)", "f32 0.5 -2.5 0x1.fffffep-2 8388609 -0.25", NULL, "f32 1 -3 0 8388609 -0.0",
     EXACT},
    {"round(a)", "f64 2.5 0x1.fffffffffffffp-2", NULL, "f64 3 0", EXACT},
    {"rint(a)", "f32 0.5 1.5 -2.5", NULL, "f32 0 2 -2", EXACT},
    {"floor(a) * 100 + ceil(a) * 10 + trunc(a)", "f32 1.5 -1.5", NULL, "f32 121 -211", EXACT},
    {"fma(a, a, b)", "f32 0x1.001p0", "f32 -0x1.002p0", "f32 0x1p-24", EXACT},
    {"a * a + b", "f32 0x1.001p0", "f32 -0x1.002p0", "f32 0", PRECISE},
    {"a / b", "f32 1 10 0x1p-126 0x1p127", "f32 3 7 4 0x1.8p127",
     "f32 0x1.555556p-2 0x1.6db6dcp0 0x1p-128 0x1.555556p-1", PRECISE},
    {"sqrt(a)", "f32 2 -0.0 -1 0x1p-148", NULL, "f32 0x1.6a09e6p0 -0.0 NAN 0x1p-74", PRECISE},
    {"(bf16)(a * b + 1)", "bf16 0x1.02p0", "bf16 0x1.fep-9", "f32 0x1.02p0", PRECISE},

    /* Math functions, with the arguments that break fast formulas. */
    {"exp(a)", "f32 1 -INFINITY -200 200 NAN", NULL, "f32 2.7182818 0 0 INFINITY NAN", CLOSE},
    {"exp2(a)", "f32 0.5 10 -INFINITY", NULL, "f32 1.4142136 1024 0", CLOSE},
    {"expm1(a) * b", "f32 1e-10 1 -INFINITY", "f32 1e10 1 1", "f32 1 1.7182818 -1", CLOSE},
    {"log(a)", "f32 10 0 -1 INFINITY", NULL, "f32 2.3025851 -INFINITY NAN INFINITY", CLOSE},
    {"log2(a)", "f32 10 0.125", NULL, "f32 3.3219281 -3", CLOSE},
    {"log1p(a) * b", "f32 1e-10 1 -1", "f32 1e10 1 1", "f32 1 0.69314718 -INFINITY", CLOSE},
    {"pow(a, b)", "f32 2 -2 -2 0 NAN 10000", "f32 0.5 3 0.5 0 0 -0.25",
     "f32 1.4142136 -8 NAN 1 1 0.1", CLOSE},
    {"sqrt(a)", "i32 2 0 -1", NULL, "f32 1.4142136 0 NAN", CLOSE},
    {"rsqrt(a)", "f32 4 0 INFINITY", NULL, "f32 0.5 INFINITY 0", CLOSE},
    {"sin(a)", "f32 1 100000 INFINITY", NULL, "f32 0.84147098 0.035748798 NAN", CLOSE},
    {"cos(a)", "f32 1 100000 1e9", NULL, "f32 0.54030231 -0.99936081 0.83788718", CLOSE},
    {"tan(a)", "f32 1 -0.5", NULL, "f32 1.5574077 -0.54630249", CLOSE},
    {"sinh(a) + 10 * cosh(a)", "f32 1 0", NULL, "f32 16.606008 10", CLOSE},
    {"tanh(a)", "f32 100 -100 INFINITY 0 NAN", NULL, "f32 1 -1 1 0 NAN", CLOSE},
    {"tanh(a)", "f64 0.5", NULL, "f64 0.46211716", CLOSE},
    {"erf(a)", "f32 0.5 -10", NULL, "f32 0.52049988 -1", CLOSE},
    {"atan2(a, b)", "f32 1 0 -1", "f32 1 -1 0", "f32 0.78539816 3.1415927 -1.5707963", CLOSE},
    {"(exp(a) - 2.718281828459) * 1e9", "f64 1", NULL, "f64 0.0000452", CLOSE},
    {"a / (1 + exp(-a))", "f32 -200 200 1", NULL, "f32 0 200 0.73105858", CLOSE},

    /* The first is Philox4x32-10's published value for a zero key and counter. */
    {"random_bits(a, b)", "u64 0 1 0x500000003", "i64 0 2 0x700000001",
     "u32 0x6627e8d5 0x3f55b3f0 0xb7ae3129", EXACT},
    {"random(a, b) * 16777216", "u64 0", "i64 0", "f32 0x6627e8", EXACT},
};

static char *first_word(const char *list)
{
    return format_text("%.*s", (int)strcspn(list, " "), list);
}

static const char *literals_of(const char *list)
{
    return strchr(list, ' ');
}

static const char *folded_statements(const expression_case *row, const char *b, int *count)
{
    const char *text = "";
    for (const char *x = literals_of(row->a), *y = literals_of(b); x && y;
         x = literals_of(x + 1), y = literals_of(y + 1))
        text = format_text("%s    { A a = %s; B b = %s; folded[%d] = %s; }\n", text,
                           first_word(x + 1), first_word(y + 1), (*count)++, row->expression);
    return text;
}

static void test_expression(void **state)
{
    const expression_case *row = *state;
    const char *b = row->b ? row->b : row->a;
    int count = 0;
    const char *folded = folded_statements(row, b, &count);
    const char *source =
        format_text("kernel k<type R, type A, type B>(out R tiled[M], out R scalar[N],\n"
                    "                                 out R folded[N], A x[M], B y[M]) {\n"
                    "    for (i: M by 128) { auto a = x[i]; auto b = y[i]; tiled[i] = %s; }\n"
                    "    for (i: N) { auto a = x[i]; auto b = y[i]; scalar[i] = %s; }\n"
                    "%s}\n",
                    row->expression, row->expression, folded);

    /* Long enough for whole vectors, a whole tile and a ragged one. */
    const int repeated = 208;
    const char *arrow = row->mode == CLOSE ? "~>" : "->";
    const char *type = first_word(row->result);
    const char *listed = format_text("%s[%d] %s%s", type, count, arrow, literals_of(row->result));
    program_case program = {
        .source = source,
        .arguments = {format_text("%s[%d] %s%s", type, repeated, arrow, literals_of(row->result)),
                      listed, listed,
                      format_text("%s[%d]%s", first_word(row->a), repeated, literals_of(row->a)),
                      format_text("%s[%d]%s", first_word(b), repeated, literals_of(b))},
    };
    check_program(&program, row->mode == PRECISE);
}

int main(int argc, char **argv)
{
    return run_rows(argc, argv, test_expression, cases, sizeof *cases, COUNT_OF(cases));
}
