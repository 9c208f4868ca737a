#include "random.h"
#include "support/arith.h"
#include "testing.h"

static ct_bits apply(ct_arith fn, ct_dtype type, ct_bits x, ct_bits y)
{
    return ct_arith_eval(fn, type, (ct_dtype[]){type, type, type}, (ct_bits[]){x, y, 0});
}

TEST(integers_have_no_undefined_case)
{
    static const struct {
        ct_arith fn;
        ct_dtype type;
        int64_t x, y, expected;
    } cases[] = {
        {CT_ADD, CT_I32, INT32_MAX, 1, INT32_MIN},
        {CT_MUL, CT_I64, INT64_MAX, 2, -2},
        {CT_DIV, CT_I32, -7, 2, -3},
        {CT_DIV, CT_I32, 5, 0, 0},
        {CT_DIV, CT_I32, INT32_MIN, -1, INT32_MIN},
        {CT_DIV, CT_I64, INT64_MIN, -1, INT64_MIN},
        {CT_DIV, CT_U32, -2, -1, 0},
        {CT_REM, CT_I32, -7, 2, -1},
        {CT_REM, CT_I32, 5, 0, 5},
        {CT_REM, CT_I64, INT64_MIN, -1, 0},
        {CT_CDIV, CT_I32, -7, 2, -3},
        {CT_CDIV, CT_I32, -7, -2, 4},
        {CT_CDIV, CT_I32, 7, 0, 0},
        {CT_CDIV, CT_I64, INT64_MAX, 2, INT64_C(1) << 62},
        {CT_CDIV, CT_U32, -1, 2, INT64_C(1) << 31},
        {CT_SHL, CT_I32, 1, 31, INT32_MIN},
        {CT_SHL, CT_I32, 1, 32, 0},
        {CT_SHL, CT_I64, 1, -1, 0},
        {CT_SHR, CT_I32, -8, 1, -4},
        {CT_SHR, CT_I32, -8, -1, -1},
        {CT_SHR, CT_I64, 8, 64, 0},
        {CT_SHR, CT_U32, -1, 32, 0},
        {CT_ABS, CT_I32, INT32_MIN, 0, INT32_MIN},
        {CT_ABS, CT_U32, -5, 0, -5},
        {CT_MIN, CT_I32, -1, 1, -1},
        {CT_MIN, CT_U32, -1, 1, 1},
        {CT_LT, CT_U64, -1, 1, 0},
        {CT_CLZ, CT_U32, 0, 0, 32},
        {CT_CLZ, CT_I64, 1, 0, 63},
        {CT_POPCOUNT, CT_I32, -1, 0, 32},
        {CT_MULHI, CT_I32, -1, 1, -1},
        {CT_MULHI, CT_U64, -1, -1, -2},
        {CT_NOT, CT_BOOL, 1, 0, 0},
    };
    for (int i = 0; i < CT_COUNT_OF(cases); i++) {
        ct_dtype type = cases[i].type;
        assert_int_equal(apply(cases[i].fn, type, ct_bits_from_int(type, cases[i].x),
                               ct_bits_from_int(type, cases[i].y)),
                         ct_bits_from_int(type, cases[i].expected));
    }
}

TEST(a_wide_shift_count_is_not_truncated)
{
    ct_bits operands[] = {1, (UINT64_C(1) << 32) + 1};
    assert_int_equal(ct_arith_eval(CT_SHL, CT_I32, (ct_dtype[]){CT_I32, CT_I64}, operands), 0);
}

TEST(floats_keep_signed_zeros_and_nan)
{
    static const struct {
        ct_arith fn;
        double x, y, expected;
    } cases[] = {
        {CT_NEG, 0, 0, -0.0},    {CT_ABS, -0.0, 0, 0},       {CT_MIN, 0, -0.0, -0.0},
        {CT_MIN, -0.0, 0, -0.0}, {CT_MAX, -0.0, 0, 0},       {CT_MAX, 0, -0.0, 0},
        {CT_MIN, NAN, 1, NAN},   {CT_MAX, 1, NAN, NAN},      {CT_FMIN, NAN, 1, 1},
        {CT_FMAX, 1, NAN, 1},    {CT_FMAX, NAN, NAN, NAN},   {CT_FMIN, 0, -0.0, -0.0},
        {CT_ROUND, -2.5, 0, -3}, {CT_RINT, 2.5, 0, 2},       {CT_TRUNC, -0.5, 0, -0.0},
        {CT_RSQRT, 4, 0, 0.5},   {CT_RSQRT, 0, 0, INFINITY}, {CT_EXP, -INFINITY, 0, 0},
        {CT_POW, -2, 3, -8},     {CT_DIV, -1, 0, -INFINITY}, {CT_TANH, 100, 0, 1},
    };
    for (ct_dtype type = CT_F32; type <= CT_F64; type++) {
        for (int i = 0; i < CT_COUNT_OF(cases); i++) {
            ct_bits got = apply(cases[i].fn, type, ct_bits_from_double(type, cases[i].x),
                                ct_bits_from_double(type, cases[i].y));
            assert_true(is_same_element(type, got, ct_bits_from_double(type, cases[i].expected)));
        }
        ct_bits nan = ct_bits_from_double(type, NAN);
        assert_int_equal(apply(CT_NE, type, nan, nan), 1);
        assert_int_equal(apply(CT_LE, type, nan, nan), 0);
    }
}

TEST(identities_change_nothing)
{
    static const ct_arith reductions[] = {CT_ADD, CT_MUL, CT_MIN, CT_MAX, CT_AND, CT_OR};
    uint64_t seed = 2;
    for (int trial = 0; trial < 20000; trial++) {
        ct_arith fn = reductions[random_below(&seed, CT_COUNT_OF(reductions))];
        ct_dtype type = random_value_type(&seed);
        ct_bits x = random_element(&seed, type);
        bool is_float_zero = ct_dtype_is_float(type) && ct_bits_to_double(type, x) == 0;
        if (ct_arith_accepts(fn, type) && !is_float_zero)
            assert_true(is_same_element(type, apply(fn, type, ct_arith_identity(fn, type), x), x));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_have_no_undefined_case),
        cmocka_unit_test(a_wide_shift_count_is_not_truncated),
        cmocka_unit_test(floats_keep_signed_zeros_and_nan),
        cmocka_unit_test(identities_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
