/* Tensors that reach past 2^31 elements. A GPU fills them. The simulator gets addresses as far
 * apart, but only a few short rows, or the end of a vector. */
#include <malloc.h>

#include "harness.h"

/* Values repeat with this period, so that an offset which wraps at a power of two finds others. */
enum { PERIOD = 251, PICKS = 40, DEPTH = 64 };

static const char *const fill_source = "kernel k(out f16 x[M, N]) partition(m: M, n: N by 4096) {"
                                       "  x[m, n] = (3 * m + n) % 251 % 7 - 3; }";

static int element(int64_t row, int64_t column)
{
    return (int)((3 * row + column) % PERIOD % 7) - 3;
}

static cutile_tensor memory, matrix;
static int64_t rows, columns;

static int release_memory(void **state)
{
    cutile_free(device, memory.data);
    memory.data = NULL;
    return release_test_resources(state);
}

static void allocate(cutile_dtype type, int64_t count)
{
    if (cutile_tensor_allocate(device, type, 1, &count, &memory, NULL) == CUTILE_NO_MEMORY)
        skip();
}

static void make_matrix(void)
{
    rows = on_simulator() ? 140 : 33100;
    columns = on_simulator() ? 328 : 65528;
    int64_t stride = on_simulator() ? INT64_C(1) << 24 : columns;
    allocate(CUTILE_F16, rows * stride);
    matrix = *view_of(&memory, 0, SHAPE(rows, columns), SHAPE(stride, 1));
    assert_true((rows - 1) * stride > INT64_C(1) << 31);
    LAUNCH(compile_kernel(fill_source, ""), arg(&matrix));
}

/* Spread over the matrix, and ending with its last row. */
static int64_t picked_row(int i)
{
    return (rows - 1) * (i + 1) / PICKS;
}

static const double *read_row(int64_t row)
{
    return read_doubles(view_of(&matrix, row * matrix.strides[0], SHAPE(columns), SHAPE(1)));
}

static void each_element_is_updated(void **state)
{
    make_matrix();
    LAUNCH(compile_kernel("kernel k(inout f16 x[M, N]) partition(m: M by 4, n: N by 512) {"
                          "  x[m, n] = 2 * x[m, n] + 1; }",
                          ""),
           arg(&matrix));
    for (int i = 0; i < PICKS; i++) {
        const double *found = read_row(picked_row(i));
        for (int64_t n = 0; n < columns; n++)
            assert_true(found[n] == 2 * element(picked_row(i), n) + 1);
    }
}

static void a_view_walks_backward_down_columns(void **state)
{
    make_matrix();
    int64_t stride = matrix.strides[0];
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(3, rows));
    LAUNCH(compile_kernel("kernel k(out f32 y[C, M], f16 x[C, M]) partition(c: C, m: M by 128) {"
                          "  y[c, m] = x[c, m]; }",
                          ""),
           arg(y), arg(view_of(&matrix, (rows - 1) * stride, SHAPE(3, rows), SHAPE(100, -stride))));
    const double *found = read_doubles(y);
    for (int64_t i = 0; i < 3 * rows; i++)
        assert_true(found[i] == element(rows - 1 - i % rows, i / rows * 100));
}

static void rows_are_gathered(void **state)
{
    make_matrix();
    double ids[PICKS];
    for (int i = 0; i < PICKS; i++)
        ids[i] = (double)picked_row(i);
    cutile_tensor *y = blank_tensor(CUTILE_F16, SHAPE(PICKS, columns));
    LAUNCH(compile_kernel("kernel k(out f16 y[T, N], f16 x[M, N], i32 ids[T])"
                          "partition(t: T by 8, n: N by 256) { y[t, n] = x[ids[t], n]; }",
                          ""),
           arg(y), arg(&matrix), arg(vector_of(CUTILE_I32, ids, PICKS)));
    const double *found = read_doubles(y);
    for (int64_t i = 0; i < PICKS * columns; i++)
        assert_true(found[i] == element(picked_row((int)(i / columns)), i % columns));
}

static int weight(int64_t k, int64_t j)
{
    return (int)((k + j) % 3) - 1;
}

static cutile_tensor *weights(int64_t height, int64_t width)
{
    cutile_tensor *w = blank_tensor(CUTILE_F16, SHAPE(height, width));
    LAUNCH(compile_kernel("kernel k(out f16 w[K, J]) partition(k: K by 64, j: J by 64) {"
                          "  w[k, j] = (k + j) % 3 - 1; }",
                          ""),
           arg(w));
    return w;
}

static void rows_are_summed_and_multiplied(void **state)
{
    make_matrix();
    cutile_tensor *sums = blank_tensor(CUTILE_F32, SHAPE(rows));
    cutile_tensor *products = blank_tensor(CUTILE_F32, SHAPE(rows, DEPTH));
    LAUNCH(compile_kernel("kernel k(out f32 y[M], f16 x[M, N]) partition(m: M) {"
                          "  axis n: N; y[m] = sum<n>(x[m, n]); }",
                          ""),
           arg(sums), arg(&matrix));
    LAUNCH(compile_kernel("kernel k(out f32 y[M, J], f16 x[M, K], f16 w[K, J])"
                          "partition(m: M by 128, j: J by 64) { f32 acc[m, j] = 0;"
                          "  for (k: K by 64) acc += dot<k>(x[m, k], w[k, j]);"
                          "  y[m, j] = acc; }",
                          ""),
           arg(products), arg(&matrix), arg(weights(columns, DEPTH)));
    const double *found_sums = read_doubles(sums), *found_products = read_doubles(products);
    for (int64_t first = 0; first < PERIOD; first++) {
        int by_remainder[3] = {0};
        for (int64_t n = 0; n < columns; n++)
            by_remainder[n % 3] += element(first, n);
        for (int64_t m = first; m < rows; m += PERIOD) {
            assert_true(found_sums[m] == by_remainder[0] + by_remainder[1] + by_remainder[2]);
            for (int j = 0; j < DEPTH; j++)
                assert_true(found_products[m * DEPTH + j] == by_remainder[0] * weight(0, j) +
                                                                 by_remainder[1] * weight(1, j) +
                                                                 by_remainder[2] * weight(2, j));
        }
    }
}

static void a_product_fills_the_matrix(void **state)
{
    make_matrix();
    cutile_tensor *left = blank_tensor(CUTILE_F16, SHAPE(rows, DEPTH));
    LAUNCH(compile_kernel(fill_source, ""), arg(left));
    LAUNCH(compile_kernel("kernel k(out f16 y[M, N], f16 a[M, K], f16 b[K, N])"
                          "partition(m: M by 128, n: N by 128) {"
                          "  axis k: K; y[m, n] = dot<k>(a[m, k], b[k, n]); }",
                          ""),
           arg(&matrix), arg(left), arg(weights(DEPTH, columns)));
    for (int i = 0; i < PICKS; i++) {
        int expected[3] = {0};
        for (int term = 0; term < 3 * DEPTH; term++)
            expected[term % 3] += element(picked_row(i), term / 3) * weight(term / 3, term % 3);
        const double *found = read_row(picked_row(i));
        for (int64_t n = 0; n < columns; n++)
            assert_true(found[n] == expected[n % 3]);
    }
}

static int64_t sum_of_remainders_below(int64_t end)
{
    int64_t rest = end % PERIOD;
    return end / PERIOD * (PERIOD * (PERIOD - 1) / 2) + rest * (rest - 1) / 2;
}

static void one_dimension_is_that_long(void **state)
{
    const int64_t edge = INT64_C(1) << 31, count = edge + 10007;
    const int64_t first = on_simulator() ? edge - 8192 : 0;
    allocate(CUTILE_U8, count);
    LAUNCH(compile_kernel("kernel k(out u8 x[N], i64 first) partition(i: first..N by 4096) {"
                          "  x[i] = i % 251; }",
                          ""),
           arg(&memory), cutile_int_arg(first));

    cutile_tensor *total = vector_of(CUTILE_I64, VALUES(0));
    LAUNCH(compile_kernel("kernel k(atomic i64 total[1], u8 x[N], i64 first)"
                          "partition(b: cdiv(N - first, 1 << 20)) { i64 own = 0;"
                          "  auto start = first + (b << 20);"
                          "  for (i: start..min(start + (1 << 20), N) by 4096) own += sum<i>(x[i]);"
                          "  total[0] += own; }",
                          ""),
           arg(total), arg(&memory), cutile_int_arg(first));
    assert_tensor_equal(
        total, VALUES((double)(sum_of_remainders_below(count) - sum_of_remainders_below(first))));

    cutile_tensor *picked = blank_tensor(CUTILE_I32, SHAPE(4));
    LAUNCH(compile_kernel("kernel k(out i32 y[T], u8 x[N], i64 ids[T]) {"
                          "  axis t: T; y[t] = x[ids[t]]; }",
                          ""),
           arg(picked), arg(&memory),
           arg(vector_of(CUTILE_I64, VALUES(edge - 1, edge, count - 1, count))));
    assert_tensor_equal(picked,
                        VALUES((edge - 1) % PERIOD, edge % PERIOD, (count - 1) % PERIOD, 0));
}

#define LARGE_TEST(function) cmocka_unit_test_teardown(function, release_memory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LARGE_TEST(each_element_is_updated),    LARGE_TEST(a_view_walks_backward_down_columns),
        LARGE_TEST(rows_are_gathered),          LARGE_TEST(rows_are_summed_and_multiplied),
        LARGE_TEST(a_product_fills_the_matrix), LARGE_TEST(one_dimension_is_that_long),
    };
    /* meson asks malloc to fill what it gives, which would touch all of the simulator's memory. */
    mallopt(M_PERTURB, 0);
    return RUN_TESTS(tests);
}
