/* Scans and sorts: the CPU device's against their definitions, then the expansions against both. */
#include "rig.h"

enum { ROWS = 2 };

typedef struct {
    int input, output;
    int64_t start, length;
    ct_axis *axis;
    ct_value *indices[2];
    ct_value *x;
} problem;

/* Any width, with a whole, ragged or empty axis that need not start at 0. */
static problem pose(rig *r, ct_dtype type, ct_dtype result)
{
    int width = 1 + random_below(&r->seed, random_below(&r->seed, 8) ? 40 : 300);
    problem p = {.start = random_below(&r->seed, 21) - 10};
    p.length = random_below(&r->seed, 2) ? width : random_below(&r->seed, width + 1);
    p.input = rig_tensor(r, CT_IN, type, SHAPE(ROWS, p.length));
    p.output = rig_tensor(r, CT_OUT, result, SHAPE(ROWS, p.length));
    rig_scramble_strides(r, p.input);
    rig_fill_randomly(r, p.input);
    p.indices[0] = positions_of(rig_axis(r, 0, ROWS, ROWS));
    p.axis = rig_axis(r, p.start, p.start + p.length, width);
    p.indices[1] = rig_with(r, CT_SUB, positions_of(p.axis), p.start);
    p.x = ct_build_load(&r->b, p.input, p.indices);
    return p;
}

static void check_both_forms(rig *r, const problem *p, ct_value *result, const ct_bits *expected)
{
    ct_build_store(&r->b, p->output, p->indices, result, NULL);
    for (int form = 0; form < 2; form++) {
        rig_fill_randomly(r, p->output);
        rig_run(r);
        for (int64_t i = 0; i < ROWS * p->length; i++)
            assert_int_equal(rig_get(r, p->output, i), expected[i]);
        ct_expand_scans_and_sorts(r->kernel);
        rig_simplify(r);
        assert_int_equal(rig_count(r, CT_OP_SCAN) + rig_count(r, CT_OP_ARGSORT), 0);
    }
}

/* Composes maps v -> high * v + low on 32 bits: associative, but not commutative. */
static ct_bits compose(ct_bits first, ct_bits then)
{
    return (first >> 32) * (then >> 32) << 32 | (uint32_t)(first * (then >> 32) + then);
}

static ct_value *build_compose(rig *r, ct_value *first, ct_value *then)
{
    ct_builder *b = &r->b;
    ct_value *scale = rig_with(r, CT_SHR, then, 32);
    ct_value *high = ct_build_binary(b, CT_MUL, rig_with(r, CT_SHR, first, 32), scale);
    ct_value *low = ct_build_binary(b, CT_ADD, ct_build_binary(b, CT_MUL, first, scale), then);
    return ct_build_binary(b, CT_OR, rig_with(r, CT_SHL, high, 32),
                           rig_with(r, CT_AND, low, UINT32_MAX));
}

static ct_value *build_compose_in_a_loop(rig *r, ct_value *first, ct_value *then)
{
    ct_op *loop = ct_build_for(&r->b, rig_int(r, 0), rig_int(r, 1), 1);
    ct_value *carried = ct_add_carried(r->kernel, loop, first);
    rig_enter(r, loop, 0);
    rig_leave(r, 2, VALUES(rig_true(r), build_compose(r, carried, then)));
    return loop->results[0];
}

RIG_TEST(scans_combine_in_order, 300)
{
    problem p = pose(r, CT_U64, CT_U64);
    ct_bits *expected = CT_NEW_ARRAY(r->c, ct_bits, ROWS * p.length);
    for (int64_t i = 0; i < ROWS * p.length; i++) {
        ct_bits x = random_word(&r->seed) | UINT64_C(1) << 32;
        rig_set(r, p.input, i, x);
        expected[i] = i % p.length ? compose(expected[i - 1], x) : x;
    }
    ct_op *scan = ct_build_scan(&r->b, p.x, p.axis);
    ct_value **pair = scan->regions[0]->arguments;
    rig_enter(r, scan, 0);
    rig_leave(r, 1,
              VALUES(random_below(&r->seed, 2) ? build_compose(r, pair[0], pair[1])
                                               : build_compose_in_a_loop(r, pair[0], pair[1])));
    check_both_forms(r, &p, scan->results[0], expected);
}

static bool is_below(ct_dtype type, ct_bits a, ct_bits b)
{
    if (ct_dtype_is_signed(type))
        return ct_bits_to_int(type, a) < ct_bits_to_int(type, b);
    if (!ct_dtype_is_float(type))
        return a < b;
    double x = ct_bits_to_double(type, a);
    double y = ct_bits_to_double(type, b);
    return x < y || (isnan(y) && !isnan(x));
}

RIG_TEST(sorts_are_stable_with_nan_last, 600)
{
    ct_dtype type = random_value_type(&r->seed);
    problem p = pose(r, type, CT_I64);
    ct_bits *expected = CT_NEW_ARRAY(r->c, ct_bits, ROWS * p.length);
    for (int64_t i = 0; i < ROWS * p.length; i++) {
        int64_t row = i - i % p.length;
        int64_t rank = 0;
        ct_bits mine = rig_get(r, p.input, i);
        for (int64_t other = row; other < row + p.length; other++) {
            ct_bits theirs = rig_get(r, p.input, other);
            rank += other < i ? !is_below(type, mine, theirs) : is_below(type, theirs, mine);
        }
        expected[row + rank] = (ct_bits)(p.start + i - row);
    }
    check_both_forms(r, &p, ct_build_argsort(&r->b, p.x, p.axis), expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_combine_in_order),
        cmocka_unit_test(sorts_are_stable_with_nan_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
