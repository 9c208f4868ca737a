#include "failing_heap.h"
#include "rig.h"

#include <fenv.h>
#include <stdio.h>
#include <unistd.h>

static void check_map(rig *r, ct_arith fn, ct_dtype result, const ct_dtype *types)
{
    enum { LENGTH = 700 };
    ct_value *i = positions_of(rig_partition(r, LENGTH, 601));
    ct_value *operands[3] = {0};
    for (int k = 0; k < ct_arith_arity(fn); k++) {
        rig_tensor(r, CT_IN, types[k], SHAPE(LENGTH));
        rig_scramble_strides(r, k);
        rig_fill_randomly(r, k);
        operands[k] = ct_build_load(&r->b, k, &i);
    }
    int output = rig_tensor(r, CT_OUT, result, SHAPE(LENGTH));
    ct_build_store(&r->b, output, &i, ct_build_map(&r->b, fn, result, operands), NULL);
    rig_run(r);
    for (int n = 0; n < LENGTH; n++) {
        ct_bits bits[3] = {0};
        for (int k = 0; k < output; k++)
            bits[k] = rig_get(r, k, n);
        ct_bits expected = ct_arith_eval(fn, result, types, bits);
        if (!is_same_element(result, rig_get(r, output, n), expected))
            fail_msg("%s on %s differs", ct_arith_name(fn), ct_dtype_name(types[0]));
    }
}

RIG_TEST(every_function_agrees_with_its_definition, CT_ARITH_COUNT * CT_DTYPE_COUNT * 2)
{
    ct_arith fn = (ct_arith)(r->seed % CT_ARITH_COUNT);
    ct_dtype type = (ct_dtype)(r->seed / CT_ARITH_COUNT % CT_DTYPE_COUNT);
    ct_dtype types[] = {fn == CT_SELECT ? CT_BOOL : type, type, type};
    if (fn == CT_SHL || fn == CT_SHR)
        types[1] = r->seed < CT_ARITH_COUNT * CT_DTYPE_COUNT ? CT_I32 : CT_I64;
    if (ct_arith_accepts(fn, type))
        check_map(r, fn, ct_arith_flags(fn) & CT_GIVES_BOOL ? CT_BOOL : type, types);
}

RIG_TEST(every_cast_agrees_with_its_definition, 2 * CT_DTYPE_COUNT * CT_DTYPE_COUNT)
{
    ct_arith fn = r->seed % 2 ? CT_CAST : CT_BITCAST;
    ct_dtype from = (ct_dtype)(r->seed / 2 % CT_DTYPE_COUNT);
    ct_dtype to = (ct_dtype)(r->seed / 2 / CT_DTYPE_COUNT);
    if (ct_arith_accepts(fn, from) && ct_arith_accepts(fn, to) &&
        (fn == CT_CAST || ct_dtype_bits(from) == ct_dtype_bits(to)))
        check_map(r, fn, to, (ct_dtype[3]){from});
}

/* a * i + b * j + c, which the device may or may not see as affine. */
typedef struct {
    int64_t a, b, c;
} index_form;

static ct_value *build_index(rig *r, index_form *form, ct_value *i, ct_value *j)
{
    static const int64_t factors[] = {0, 0, 1, 1, -1, 2, INT64_MIN, INT64_C(1) << 62};
    form->a = factors[random_below(&r->seed, CT_COUNT_OF(factors))];
    form->b = factors[random_below(&r->seed, CT_COUNT_OF(factors))];
    form->c = random_below(&r->seed, 9) - 2;
    ct_value *along_i = ct_build_binary(&r->b, CT_MUL, rig_unknown(r, form->a), i);
    ct_value *index = ct_build_binary(
        &r->b, CT_SUB, along_i, ct_build_unary(&r->b, CT_NEG, rig_with(r, CT_MUL, j, form->b)));
    index = rig_with(r, CT_ADD, index, form->c);
    return random_below(&r->seed, 3) ? index
                                     : ct_build_binary(&r->b, CT_XOR, index, rig_unknown(r, 0));
}

static uint64_t index_value(index_form form, uint64_t i, uint64_t j)
{
    return (uint64_t)form.a * i + (uint64_t)form.b * j + (uint64_t)form.c;
}

RIG_TEST(loads_test_each_dimension, 3000)
{
    enum { ROWS = 11, COLUMNS = 19, SIDE = 24 };
    ct_dtype type = random_value_type(&r->seed);
    int x = rig_tensor(r, (ct_param_mode[]){CT_IN, CT_INOUT, CT_ATOMIC}[random_below(&r->seed, 3)],
                       type, SHAPE(SIDE, SIDE));
    int y = rig_tensor(r, CT_OUT, type, SHAPE(ROWS, COLUMNS));
    rig_scramble_strides(r, x);
    rig_scramble_strides(r, y);
    rig_fill_randomly(r, x);
    ct_value *i = positions_of(rig_partition(r, ROWS, 1 + random_below(&r->seed, 12)));
    ct_value *j = positions_of(rig_partition(r, COLUMNS, 1 + random_below(&r->seed, 20)));
    index_form row;
    index_form column;
    ct_value *loaded =
        ct_build_load(&r->b, x, VALUES(build_index(r, &row, i, j), build_index(r, &column, i, j)));
    ct_build_store(&r->b, y, VALUES(i, j), loaded, NULL);
    rig_run(r);
    for (int n = 0; n < ROWS * COLUMNS; n++) {
        uint64_t u = index_value(row, n / COLUMNS, n % COLUMNS);
        uint64_t v = index_value(column, n / COLUMNS, n % COLUMNS);
        assert_int_equal(rig_get(r, y, n), u < SIDE && v < SIDE ? rig_get(r, x, u * SIDE + v) : 0);
    }
}

RIG_TEST(stores_stop_at_masks_ranges_and_bounds, 200)
{
    int y = rig_tensor(r, CT_OUT, CT_I16, SHAPE(6, 20));
    rig_scramble_strides(r, y);
    int shift = random_below(&r->seed, 11) - 5;
    int columns = random_below(&r->seed, 25);
    bool by_row = random_below(&r->seed, 2);
    ct_value *i = positions_of(rig_axis(r, -1, 8, 16));
    ct_value *j = positions_of(rig_partition(r, columns, 9));
    ct_build_store(&r->b, y, VALUES(i, rig_with(r, CT_ADD, j, shift)),
                   ct_build_int(&r->b, CT_I16, 1), rig_with(r, CT_NE, by_row ? i : j, 3));
    rig_run(r);
    for (int n = 0; n < 6 * 20; n++) {
        int column = n % 20 - shift;
        assert_int_equal(rig_get(r, y, n),
                         column >= 0 && column < columns && (by_row ? n / 20 : column) != 3);
    }
}

RIG_TEST(four_bit_and_bool_tensors_load_as_values, 1)
{
    static const ct_dtype types[] = {CT_I4, CT_U4, CT_BOOL};
    static const int64_t expected[3][5] = {{-1, 7, 0, -8, 0}, {15, 7, 0, 8, 0}, {1, 1, 0, 0, 0}};
    int y = rig_tensor(r, CT_OUT, CT_I64, SHAPE(3, 5));
    ct_value *j = positions_of(rig_axis(r, 0, 5, 0));
    for (int t = 0; t < 3; t++) {
        int x = rig_tensor(r, CT_IN, types[t], SHAPE(4));
        rig_set(r, x, 0, 0x7f);
        rig_set(r, x, 1, 0x80);
        ct_build_store(&r->b, y, VALUES(rig_int(r, t), j),
                       ct_build_cast(&r->b, CT_I64, ct_build_load(&r->b, x, &j)), NULL);
    }
    rig_run(r);
    assert_memory_equal(r->launch.args[y].data, expected, sizeof expected);
}

RIG_TEST(reductions_take_any_axes_and_lengths, 1500)
{
    static const ct_arith functions[] = {CT_ADD, CT_MUL, CT_MIN, CT_MAX};
    ct_arith fn = functions[random_below(&r->seed, CT_COUNT_OF(functions))];
    int64_t shape[3];
    int64_t kept_shape[3];
    ct_value *indices[3];
    ct_value *kept_indices[3];
    ct_axes over = {0};
    for (int dim = 0; dim < 3; dim++) {
        shape[dim] = random_below(&r->seed, 14);
        ct_axis *axis = rig_axis(r, 0, shape[dim], random_below(&r->seed, 2) * 13);
        bool is_reduced = random_below(&r->seed, 2);
        indices[dim] = positions_of(axis);
        kept_shape[dim] = is_reduced ? 1 : shape[dim];
        kept_indices[dim] = is_reduced ? rig_int(r, 0) : indices[dim];
        if (is_reduced)
            ct_axes_add(&over, axis);
    }
    int x = rig_tensor(r, CT_IN, CT_I32, 3, shape);
    int y = rig_tensor(r, CT_OUT, CT_I32, 3, kept_shape);
    int expected = rig_tensor(r, CT_OUT, CT_I32, 3, kept_shape);
    rig_scramble_strides(r, x);
    rig_fill_randomly(r, x);
    ct_build_store(&r->b, y, kept_indices,
                   ct_build_reduce(&r->b, fn, ct_build_load(&r->b, x, indices), &over), NULL);
    rig_run(r);

    for (int64_t n = 0; n < rig_size(r, y); n++)
        rig_set(r, expected, n, ct_arith_identity(fn, CT_I32));
    for (int64_t n = 0; n < rig_size(r, x); n++) {
        int64_t at = n / shape[2] / shape[1] % kept_shape[0] * kept_shape[1];
        at = (at + n / shape[2] % kept_shape[1]) * kept_shape[2] + n % kept_shape[2];
        ct_bits pair[] = {rig_get(r, expected, at), rig_get(r, x, n)};
        rig_set(r, expected, at, ct_arith_eval(fn, CT_I32, (ct_dtype[]){CT_I32, CT_I32}, pair));
    }
    assert_memory_equal(r->launch.args[y].data, r->launch.args[expected].data, rig_size(r, y) * 4);
}

RIG_TEST(long_sums_stay_accurate, 1)
{
    enum { LENGTH = 1000003 };
    int y = rig_tensor(r, CT_OUT, CT_F32, SHAPE(2));
    ct_axes over = only(rig_axis(r, 0, LENGTH, 0));
    ct_value *tenths =
        ct_build_broadcast(&r->b, ct_build_const(&r->b, CT_F32, ct_f32_bits(0.1F)), &over);
    ct_build_store(&r->b, y, VALUES(rig_int(r, 0)), ct_build_reduce(&r->b, CT_ADD, tenths, &over),
                   NULL);
    ct_build_store(&r->b, y, VALUES(rig_int(r, 1)),
                   ct_build_dot(&r->b, tenths, tenths, NULL, &over), NULL);
    rig_run(r);
    assert_true(fabs(ct_as_f32(rig_get(r, y, 0)) / (0.1 * LENGTH) - 1) < 1e-6);
    assert_true(fabs(ct_as_f32(rig_get(r, y, 1)) / (0.01 * LENGTH) - 1) < 1e-5);
}

RIG_TEST(dots_take_any_type_batch_and_length, 600)
{
    static const ct_dtype types[] = {CT_F16,    CT_BF16, CT_F32, CT_F64,
                                     CT_F8E4M3, CT_I8,   CT_U8,  CT_I64};
    ct_dtype type = types[random_below(&r->seed, CT_COUNT_OF(types))];
    ct_dtype result = ct_dot_type(type);
    enum { H, M, N, K, L, AXES };
    int64_t size[AXES];
    ct_value *at[AXES];
    for (int turn = random_below(&r->seed, AXES), n = 0; n < AXES; n++) {
        int axis = (turn + n) % AXES;
        size[axis] =
            axis == H || axis == L ? 1 + random_below(&r->seed, 2) : random_below(&r->seed, 12);
        at[axis] = positions_of(rig_axis(r, 0, size[axis], 0));
    }
    int a = rig_tensor(r, CT_IN, type, SHAPE(size[H], size[M], size[K], size[L]));
    int b = rig_tensor(r, CT_IN, type, SHAPE(size[H], size[N], size[K], size[L]));
    int c = rig_tensor(r, CT_OUT, result, SHAPE(size[H], size[M], size[N]));
    for (int param = a; param <= b; param++) {
        rig_scramble_strides(r, param);
        rig_fill_small(r, param);
    }
    ct_axes over = at[K]->axes;
    ct_axes_unite(&over, &at[L]->axes);
    ct_value *left = ct_build_load(&r->b, a, VALUES(at[H], at[M], at[K], at[L]));
    ct_value *right = ct_build_load(&r->b, b, VALUES(at[H], at[N], at[K], at[L]));
    int addend = random_below(&r->seed, 2);
    ct_value *product =
        ct_build_dot(&r->b, left, right, addend ? ct_build_int(&r->b, result, 1) : NULL, &over);
    ct_build_store(&r->b, c, at, product, NULL);
    rig_run(r);

    int64_t depth = size[K] * size[L];
    for (int64_t n = 0; n < rig_size(r, c); n++) {
        int64_t right_row = n / size[N] / size[M] * size[N] + n % size[N];
        int64_t sum = addend;
        for (int64_t k = 0; k < depth; k++)
            sum += rig_get_int(r, a, n / size[N] * depth + k) *
                   rig_get_int(r, b, right_row * depth + k);
        assert_int_equal(rig_get_int(r, c, n), sum);
    }
}

RIG_TEST(threads_lose_no_atomic_update, 6)
{
    enum { BINS = 64, EACH = 250 };
    static const ct_dtype types[] = {CT_BF16, CT_F16, CT_I16, CT_F32, CT_U32, CT_I64};
    ct_dtype type = types[r->seed];
    int bins = rig_tensor(r, CT_ATOMIC, type, SHAPE(BINS));
    int tickets = rig_tensor(r, CT_OUT, type, SHAPE(EACH, BINS + 1));
    ct_value *block = positions_of(rig_partition(r, EACH, 1));
    ct_value *j = positions_of(rig_axis(r, 0, BINS + 1, 0));
    j = ct_build_broadcast(&r->b, j, &block->axes);
    ct_value *old = ct_build_atomic(&r->b, CT_ATOMIC_ADD, true, bins, &j,
                                    ct_build_int(&r->b, type, 1), NULL, NULL);
    ct_build_store(&r->b, tickets, VALUES(block, j), old, NULL);
    rig_enter(r, ct_build_loop(&r->b), 0); /* a loop earns threads */
    rig_leave(r, 1, VALUES(ct_build_const(&r->b, CT_BOOL, 0)));
    rig_run(r);
    for (int bin = 0; bin <= BINS; bin++) {
        int64_t total = 0;
        for (int n = 0; n < EACH; n++)
            total += rig_get_int(r, tickets, n * (BINS + 1) + bin);
        assert_int_equal(total, bin < BINS ? EACH * (EACH - 1) / 2 : 0);
    }
    assert_int_equal(rig_get_int(r, bins, BINS - 1), EACH);
}

RIG_TEST(a_loop_near_the_largest_integer_ends, 1)
{
    int y = rig_tensor(r, CT_OUT, CT_I64, SHAPE(4));
    ct_value *limit = rig_int(r, INT64_MAX);
    ct_op *loop = ct_build_for(&r->b, rig_int(r, INT64_MAX - 10), limit, 8);
    ct_value **counters = loop->regions[0]->arguments;
    rig_enter(r, loop, 0);
    ct_value *end = ct_build_axis(&r->b, "k", counters[1], limit, 8)->op->results[1];
    ct_build_store(&r->b, y, counters, ct_build_binary(&r->b, CT_SUB, end, counters[1]), NULL);
    rig_leave(r, 1, VALUES(rig_true(r)));
    rig_run(r);
    assert_memory_equal(r->launch.args[y].data, ((int64_t[]){8, 2, 0, 0}), 4 * sizeof(int64_t));
}

RIG_TEST(the_first_failed_assert_is_recorded, 1)
{
    ct_value *j = positions_of(rig_axis(r, 0, 5, 8));
    for (int limit = 5; limit > 2; limit--) {
        r->b.loc = (ct_loc){(uint32_t)limit * 10, 1};
        ct_build_assert(&r->b, rig_with(r, CT_LT, j, limit));
    }
    rig_run(r);
    assert_int_equal(r->status.failed_at, 41);
}

RIG_TEST(print_writes_each_position_in_order, 1)
{
    ct_value *i = positions_of(rig_partition(r, 4, 3));
    ct_build_print(&r->b, "%2lld%% %.1f|", rig_with(r, CT_NE, i, 1), 2,
                   VALUES(i, ct_build_cast(&r->b, CT_F64, i)));
    char printed[64] = {0};
    FILE *file = tmpfile();
    int saved = dup(STDOUT_FILENO);
    if (!file || saved < 0)
        ct_fault(r->c, "standard output cannot be captured");
    fflush(stdout);
    dup2(fileno(file), STDOUT_FILENO);
    rig_run(r);
    dup2(saved, STDOUT_FILENO);
    close(saved);
    assert_true(pread(fileno(file), printed, sizeof printed - 1, 0) > 0);
    fclose(file);
    assert_string_equal(printed, " 0% 0.0| 2% 2.0| 3% 3.0|");
}

RIG_TEST(the_callers_rounding_mode_is_ignored_and_kept, 1)
{
    int y = rig_tensor(r, CT_OUT, CT_F32, SHAPE(1));
    ct_value *rounded = ct_build_cast(&r->b, CT_F32, rig_unknown(r, (1 << 24) + 1));
    ct_build_store(&r->b, y, VALUES(rig_int(r, 0)), rounded, NULL);
    fesetround(FE_UPWARD);
    rig_run(r);
    int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(mode, FE_UPWARD);
    assert_int_equal(rig_get_int(r, y, 0), 1 << 24);
}

RIG_TEST(a_huge_tile_or_no_memory_writes_nothing, 1)
{
    int y = rig_tensor(r, CT_INOUT, CT_I32, SHAPE(4));
    ct_value *j = positions_of(rig_axis(r, 0, CT_MAX_EXTENT, 0));
    ct_build_store(&r->b, y, VALUES(rig_int(r, 0)), ct_build_int(&r->b, CT_I32, 1), NULL);
    r->b.loc = (ct_loc){7, 1};
    ct_build_load(&r->b, y, &j);
    rig_finish(r);
    const ct_cpu_program *program = ct_cpu_prepare(r->kernel);
    ct_loc at = {0};
    assert_int_equal(ct_cpu_run(program, &r->launch, 2, &r->status, &at), CT_REFUSED);
    assert_int_equal(at.offset, 7);

    r->launch.whole_lengths[0] = 4;
    long live = heap_live_blocks();
    heap_fail_after(0);
    assert_int_equal(ct_cpu_run(program, &r->launch, 2, &r->status, &at), CT_OUT_OF_MEMORY);
    assert_int_equal(rig_get(r, y, 0), 0);
    assert_int_equal(ct_cpu_run(program, &r->launch, 2, &r->status, &at), CT_DONE);
    assert_int_equal(rig_get(r, y, 0), 1);
    assert_int_equal(heap_live_blocks(), live);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_function_agrees_with_its_definition),
        cmocka_unit_test(every_cast_agrees_with_its_definition),
        cmocka_unit_test(loads_test_each_dimension),
        cmocka_unit_test(stores_stop_at_masks_ranges_and_bounds),
        cmocka_unit_test(four_bit_and_bool_tensors_load_as_values),
        cmocka_unit_test(reductions_take_any_axes_and_lengths),
        cmocka_unit_test(long_sums_stay_accurate),
        cmocka_unit_test(dots_take_any_type_batch_and_length),
        cmocka_unit_test(threads_lose_no_atomic_update),
        cmocka_unit_test(a_loop_near_the_largest_integer_ends),
        cmocka_unit_test(the_first_failed_assert_is_recorded),
        cmocka_unit_test(print_writes_each_position_in_order),
        cmocka_unit_test(the_callers_rounding_mode_is_ignored_and_kept),
        cmocka_unit_test(a_huge_tile_or_no_memory_writes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
