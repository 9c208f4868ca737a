#include "random.h"
#include "testing.h"

/* A format as its standard states it; nothing here shares the library's bit tricks. */
typedef struct {
    ct_dtype type;
    int exponent_bits, fraction_bits, padding_bits;
    ct_bits largest;
    bool saturates;
} format;

static const format formats[] = {
    {CT_F16, 5, 10, 0, 0x7bff, false},    {CT_BF16, 8, 7, 0, 0x7f7f, false},
    {CT_F8E4M3, 4, 3, 0, 0x7e, true},     {CT_F8E5M2, 5, 2, 0, 0x7b, true},
    {CT_TF32, 8, 10, 13, 0x3fbff, false},
};

static double value_of(const format *f, ct_bits code)
{
    int exponent = (int)(code >> f->fraction_bits);
    double fraction = ldexp((double)(code % (1U << f->fraction_bits)), -f->fraction_bits);
    int bias = (1 << (f->exponent_bits - 1)) - 1;
    return exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
}

static void expect_rounding(const format *f, double value, ct_bits code)
{
    ct_bits bits = (code > f->largest && f->saturates ? f->largest : code) << f->padding_bits;
    ct_bits sign = (ct_bits)1 << (ct_dtype_bits(f->type) - 1);
    assert_int_equal(ct_bits_from_double(f->type, value), bits);
    assert_int_equal(ct_bits_from_double(f->type, -value), bits | sign);
    if ((double)(float)value == value)
        assert_int_equal(ct_bits_cast(f->type, CT_F32, ct_f32_bits((float)value)), bits);
}

TEST(every_code_and_every_tie_rounds_once)
{
    for (const format *f = formats; f < formats + CT_COUNT_OF(formats); f++) {
        for (ct_bits code = 0; code <= f->largest; code++) {
            double value = value_of(f, code);
            double tie = (value + value_of(f, code + 1)) / 2;
            assert_true(ct_bits_to_double(f->type, code << f->padding_bits) == value);
            expect_rounding(f, value, code);
            expect_rounding(f, tie, code + code % 2);
            expect_rounding(f, nextafter(tie, 0), code);
            expect_rounding(f, nextafter(tie, INFINITY), code + 1);
            expect_rounding(f, nextafterf((float)tie, 0), code);
            expect_rounding(f, nextafterf((float)tie, INFINITY), code + 1);
        }
        expect_rounding(f, 1e300, f->largest + 1);
        expect_rounding(f, INFINITY, f->largest + 1);
        expect_rounding(f, 1e-300, 0);
    }
}

TEST(nan_stays_nan)
{
    const ct_bits nans[] = {0x7fc00000, 0xffc00000, 0x7f800001, 0x7fffffff, 0xffffffff};
    for (const format *f = formats; f < formats + CT_COUNT_OF(formats); f++)
        for (int i = 0; i < CT_COUNT_OF(nans); i++)
            assert_true(isnan(ct_bits_to_double(f->type, ct_bits_cast(f->type, CT_F32, nans[i]))));
    assert_true(isnan(ct_bits_to_double(CT_F8E4M3, 0xff)));
    assert_true(ct_bits_to_double(CT_F8E5M2, 0xfc) == -INFINITY);
    assert_true(ct_bits_to_double(CT_F16, 0x7c00) == INFINITY);
}

TEST(wide_integers_round_once)
{
    for (int power = 26; power < 63; power++) {
        int64_t base = INT64_C(1) << power;
        int64_t step = base >> 7;
        assert_int_equal(ct_bits_to_int(CT_BF16, ct_bits_from_int(CT_BF16, base + step / 2)), base);
        assert_int_equal(ct_bits_to_int(CT_BF16, ct_bits_from_int(CT_BF16, base + step / 2 + 1)),
                         base + step);
        assert_int_equal(
            ct_bits_to_int(CT_BF16, ct_bits_from_int(CT_BF16, -base - step * 3 / 2 + 1)),
            -base - step);
        assert_int_equal(ct_bits_to_int(CT_F32, ct_bits_from_int(CT_F32, base + (base >> 24) + 1)),
                         base + (base >> 23));
    }
    assert_int_equal(ct_bits_cast(CT_BF16, CT_U64, UINT64_MAX), 0x5f80);
    assert_int_equal(ct_bits_from_int(CT_BF16, INT64_MIN), 0xdf00);
    assert_int_equal(ct_bits_from_int(CT_F16, 65520), 0x7c00);
    assert_int_equal(ct_bits_from_int(CT_F8E4M3, -100000), 0xfe);
}

TEST(floats_truncate_and_saturate_to_integers)
{
    static const struct {
        ct_dtype type;
        double value;
        ct_bits bits;
    } cases[] = {
        {CT_I32, -1.9, 0xffffffff},
        {CT_I32, 1e20, 0x7fffffff},
        {CT_I32, -1e20, 0x80000000},
        {CT_I32, NAN, 0},
        {CT_U32, -0.9, 0},
        {CT_U32, -5, 0},
        {CT_U8, 255.9, 255},
        {CT_U8, 256, 255},
        {CT_I8, -128.9, 0x80},
        {CT_I8, 127.9, 127},
        {CT_I64, 0x1p63, INT64_MAX},
        {CT_I64, -0x1p63, 1ULL << 63},
        {CT_U64, 0x1p63, 1ULL << 63},
        {CT_U64, 0x1p64, UINT64_MAX},
        {CT_BOOL, NAN, 1},
        {CT_BOOL, -0.0, 0},
        {CT_BOOL, 0.25, 1},
    };
    for (int i = 0; i < CT_COUNT_OF(cases); i++)
        assert_int_equal(ct_bits_from_double(cases[i].type, cases[i].value), cases[i].bits);
}

TEST(integers_wrap_and_extend)
{
    assert_int_equal(ct_bits_from_int(CT_U8, 300), 44);
    assert_int_equal(ct_bits_from_int(CT_BOOL, 256), 1);
    assert_int_equal(ct_bits_cast(CT_U32, CT_I8, 0x80), 0xffffff80);
    assert_int_equal(ct_bits_cast(CT_I32, CT_U8, 0x80), 0x80);
    assert_int_equal(ct_bits_to_int(CT_I4, 8), -8);
}

TEST(a_type_holds_another_only_if_no_value_changes)
{
    uint64_t seed = 1;
    for (int trial = 0; trial < 200000; trial++) {
        ct_dtype wide = random_value_type(&seed);
        ct_dtype narrow = random_value_type(&seed);
        ct_bits bits = random_element(&seed, narrow);
        double held = ct_bits_to_double(wide, ct_bits_cast(wide, narrow, bits));
        if (ct_dtype_holds(wide, narrow) && !isnan(ct_bits_to_double(narrow, bits)))
            assert_true(held == ct_bits_to_double(narrow, bits));
    }
    assert_true(ct_dtype_holds(CT_F32, CT_U16) && ct_dtype_holds(CT_BF16, CT_F8E4M3));
    assert_true(ct_dtype_holds(CT_I64, CT_U32) && ct_dtype_holds(CT_F16, CT_F8E5M2));
    assert_false(ct_dtype_holds(CT_F64, CT_I64) || ct_dtype_holds(CT_U64, CT_I8));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_and_every_tie_rounds_once),
        cmocka_unit_test(nan_stays_nan),
        cmocka_unit_test(wide_integers_round_once),
        cmocka_unit_test(floats_truncate_and_saturate_to_integers),
        cmocka_unit_test(integers_wrap_and_extend),
        cmocka_unit_test(a_type_holds_another_only_if_no_value_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
