/* What a launch accepts and refuses, and the grid that follows. */
#include "harness.h"
#include "kernels.h"

#define REFUSED(text, kernel, ...) LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, text, kernel, __VA_ARGS__)

static cutile_tensor *floats(int64_t count)
{
    return counting_tensor(CUTILE_F32, SHAPE(count));
}

static void the_partition_sets_the_grid(void **state)
{
    cutile_kernel *kernel = compile_kernel(
        "kernel k<int B = 1024>(out i32 block[N]) partition(i: N by B) { block[i] = i.block; }",
        "");
    cutile_tensor *block = blank_tensor(CUTILE_I32, SHAPE(1000));
    const int widths[] = {128, 96, 1024};
    for (size_t w = 0; w < COUNT_OF(widths); w++) {
        LAUNCH(kernel, cutile_partition(block, widths[w]));
        const int32_t *found = read_as(block, CUTILE_I32);
        for (int i = 0; i < 1000; i++)
            assert_int_equal(found[i], i / widths[w]);
    }
}

static void widths_skip_axes_without_one(void **state)
{
    cutile_kernel *kernel = compile_kernel("kernel k<int W = 8>(out i32 y[M, N])"
                                           "partition(m: M, n: N by W) { y[m, n] = n.block; }",
                                           "");
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(2, 3));
    LAUNCH(kernel, cutile_partition(y, 2));
    assert_tensor_equal(y, VALUES(0, 0, 1, 0, 0, 1));
    REFUSED("has 1 'by' width, but the launch gives 2", kernel, cutile_partition(y, 1, 2));
}

static void auto_widths_can_be_set(void **state)
{
    const char *source = "kernel k(out i32 y[N]) partition(i: N by auto) { y[i] = i.start; }";
    cutile_kernel *kernel = compile_kernel(source, "");
    assert_int_equal(cutile_kernel_signature(kernel)->generic_count, 1);
    assert_string_equal(cutile_kernel_signature(kernel)->generics[0].name, "width.i");
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(5));
    LAUNCH(kernel, cutile_partition(y, 2));
    assert_tensor_equal(y, VALUES(0, 0, 2, 2, 4));
    kernel = compile_kernel(source, "width.i=3");
    LAUNCH(kernel, arg(y));
    assert_tensor_equal(y, VALUES(0, 0, 0, 3, 3));
    REFUSED("generic width.i is 3 in a define, but 2", kernel, cutile_partition(y, 2));
}

static void conflicting_widths_are_refused(void **state)
{
    cutile_tensor *z = floats(8), *x = floats(8);
    cutile_kernel *add = compile_kernel(ADD_SOURCE, "");
    REFUSED("generic B is 4 in the partition of 'z', but 8 in the partition of 'x'", add,
            cutile_partition(z, 4), cutile_partition(x, 8), arg(x));
    REFUSED("the width 0, which is not positive", add, cutile_partition(z, 0), arg(x), arg(x));
    REFUSED("generic B is 64 in a define, but 4", compile_kernel(ADD_SOURCE, "B=64"),
            cutile_partition(z, 4), arg(x), arg(x));

    cutile_kernel *fixed = compile_kernel(POSITIVE_SOURCE, "");
    REFUSED("axis 'i' has width 64, but the partition of 'y' gives 32", fixed,
            cutile_partition(z, 32), arg(x));
    SUCCEEDS(cutile_prepare, fixed, ARGS(cutile_partition(z, 64), arg(x)), NULL);
}

static void extents_must_agree(void **state)
{
    cutile_tensor *z = floats(8);
    const cutile_error *error =
        REFUSED("extent N is 8 in 'z', but 9 in dimension 0 of 'y'", compile_kernel(ADD_SOURCE, ""),
                arg(z), arg(floats(8)), arg(floats(9)));
    assert_string_equal(cutile_error_file(error), "test.tile");
    assert_int_equal(cutile_error_line(error), 1);
    assert_tensor_equal(z, VALUES(0, 1, 2, 3, 4, 5, 6, 7));
    REFUSED("extent N is 5 in a define, but 8", compile_kernel(ADD_SOURCE, "N=5"), arg(z),
            arg(floats(8)), arg(floats(8)));
}

static void computed_extents_are_checked(void **state)
{
    cutile_kernel *kernel = compile_kernel("kernel k(out f32 y[cdiv(K, 4)], f32 x[K])"
                                           "partition(i: cdiv(K, 4) by 8) { y[i] = x[4 * i]; }",
                                           "");
    cutile_tensor *y = floats(3);
    LAUNCH(kernel, arg(y), arg(floats(9)));
    assert_tensor_equal(y, VALUES(0, 4, 8));
    REFUSED("dimension 0 of 'y' has extent 3, but cdiv(K, 4) is 4, with K = 13", kernel, arg(y),
            arg(floats(13)));
}

static void a_generic_extent_comes_from_the_tensors(void **state)
{
    const char *source = "kernel k<int D = 2>(out f32 y[D], f32 x[D]) { axis d: D; y[d] = D; }";
    cutile_tensor *y = floats(3);
    LAUNCH(compile_kernel(source, ""), arg(y), arg(floats(3)));
    assert_tensor_equal(y, VALUES(3, 3, 3));
    REFUSED("generic D is 3 in 'y', but 4 in 'x'", compile_kernel(source, ""), arg(y),
            arg(floats(4)));
}

static void a_false_condition_gives_its_values(void **state)
{
    cutile_kernel *kernel = compile_kernel("kernel k(out f32 y[H], f32 x[G], i32 least)\n"
                                           "    requires(H % G == 0)\n"
                                           "    requires(G >= least) { y[0] = x[0]; }",
                                           "");
    const cutile_error *error = REFUSED("requires H % G == 0, which is false, with H = 5, G = 2",
                                        kernel, arg(floats(5)), arg(floats(2)), cutile_int_arg(0));
    assert_int_equal(cutile_error_line(error), 2);
    REFUSED("least = 3", kernel, arg(floats(4)), arg(floats(2)), cutile_int_arg(3));
    LAUNCH(kernel, arg(floats(4)), arg(floats(2)), cutile_int_arg(-3));
}

static void types_ranks_and_kinds_are_checked(void **state)
{
    cutile_kernel *add = compile_kernel(ADD_SOURCE, "");
    cutile_tensor *z = floats(4), *x = floats(4), *half = blank_tensor(CUTILE_F16, SHAPE(4));
    REFUSED("generic T is f32 in 'z', but f16 in 'y'", add, arg(z), arg(x), arg(half));
    REFUSED("'y' has rank 1, but its tensor has rank 2", add, arg(z), arg(x),
            arg(blank_tensor(CUTILE_F32, SHAPE(2, 2))));
    REFUSED("'y' is a tensor, but its argument is a scalar", add, arg(z), arg(x),
            cutile_int_arg(1));
    REFUSED("'add' takes 3 arguments, but got 2", add, arg(z), arg(x));
    REFUSED("'x' has type f32, but its tensor has type f16", compile_kernel(POSITIVE_SOURCE, ""),
            arg(z), arg(half));
}

static void malformed_tensors_are_refused(void **state)
{
    cutile_kernel *add = compile_kernel(ADD_SOURCE, "");
    const cutile_tensor *z = floats(4), *x = floats(4);
    cutile_tensor y;
#define WITH(change, status, text) \
    (y = *x, (change), LAUNCH_FAILS(status, text, add, arg(z), arg(x), arg(&y)))
    WITH(y.shape[0] = -1, CUTILE_LAUNCH_REFUSED, "extent -1, outside 0 to 2^48");
    WITH(y.shape[0] = (INT64_C(1) << 48) + 1, CUTILE_LAUNCH_REFUSED, "outside 0 to 2^48");
    WITH(y.data = NULL, CUTILE_LAUNCH_REFUSED, "its address is NULL");
    WITH(y.data = (char *)y.data + 2, CUTILE_LAUNCH_REFUSED, "multiple of its 4-byte elements");
    WITH(y.strides[0] = INT64_MAX, CUTILE_LAUNCH_REFUSED, "outside the address space");
    WITH(y.strides[0] = INT64_MIN, CUTILE_LAUNCH_REFUSED, "outside the address space");
    WITH(y.strides[0] = -(INT64_C(1) << 55), CUTILE_LAUNCH_REFUSED, "outside the address space");
    WITH(y.type = (cutile_dtype)31, CUTILE_INVALID_ARGUMENT, "no valid element type");
    WITH(y.device = NULL, CUTILE_INVALID_ARGUMENT, "NULL device");
    WITH(y.reserved[1] = 1, CUTILE_INVALID_ARGUMENT, "reserved");
    LAUNCH_FAILS(CUTILE_INVALID_ARGUMENT, "'y' is NULL", add, arg(z), arg(x), arg(NULL));
    LAUNCH_FAILS(CUTILE_INVALID_ARGUMENT, "'y' is unknown", add, arg(z), arg(x),
                 cutile_unknown_arg());
}

static void host_memory_is_refused_on_a_gpu(void **state)
{
    cutile_tensor x = *floats(4);
    SUCCEEDS(cutile_device_open, "cpu", &x.device);
    FAILS(on_gpu() ? CUTILE_LAUNCH_REFUSED : CUTILE_OK, on_gpu() ? "'x' is on cpu" : "",
          cutile_prepare, compile_kernel(POSITIVE_SOURCE, ""), ARGS(arg(floats(4)), arg(&x)), NULL);
    cutile_device_destroy(x.device);
}

static void scalars_arrive_in_their_types(void **state)
{
    cutile_kernel *kernel =
        compile_kernel("kernel k(out f64 y[6], i8 a, u64 b, bool c, f16 d, f32 e, f64 f) {"
                       "  y[0] = a; y[1] = b; y[2] = c; y[3] = d; y[4] = e; y[5] = f; }",
                       "");
    cutile_tensor *y = blank_tensor(CUTILE_F64, SHAPE(6));
    LAUNCH(kernel, arg(y), cutile_int_arg(-128), cutile_uint_arg(UINT64_C(1) << 63),
           cutile_int_arg(1), cutile_float_arg(2049), cutile_int_arg(-7), cutile_float_arg(0.1));
    assert_tensor_equal(y, VALUES(-128, 0x1p63, 1, 2048, -7, 0.1));
}

static void scalars_must_fit(void **state)
{
    const struct {
        const char *type;
        cutile_arg value;
        const char *text;
    } cases[] = {
        {"T=i8", cutile_int_arg(128), "cannot hold 128"},
        {"T=i8", cutile_int_arg(-129), "cannot hold -129"},
        {"T=u8", cutile_int_arg(256), "cannot hold 256"},
        {"T=u64", cutile_int_arg(-1), "cannot hold -1"},
        {"T=i64", cutile_uint_arg(UINT64_C(1) << 63), "cannot hold 9223372036854775808"},
        {"T=bool", cutile_int_arg(2), "cannot hold 2"},
        {"T=i32", cutile_float_arg(1.5), "'v' has type i32, but its argument is the float 1.5"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        REFUSED(cases[i].text,
                compile_kernel("kernel k<type T>(out f32 y[1], T v) { y[0] = v; }", cases[i].type),
                arg(floats(1)), cases[i].value);
}

static void ranges_and_grids_have_limits(void **state)
{
    cutile_kernel *kernel = compile_kernel(
        "kernel k(atomic i32 y[1], int m, int n) partition(a: m, b: n) { y[0] += 1; }", "");
    cutile_tensor *y = vector_of(CUTILE_I32, VALUES(0));
    cutile_arg big = cutile_int_arg(INT64_C(1) << 40);
    REFUSED("beyond 2^48, with m = 9223372036854775807", kernel, arg(y), cutile_int_arg(INT64_MAX),
            big);
    REFUSED("more than 2^48 blocks", kernel, arg(y), big, big);
    LAUNCH(kernel, arg(y), big, cutile_int_arg(-4));
    LAUNCH(kernel, arg(y), cutile_int_arg(3), cutile_int_arg(4));
    assert_tensor_equal(y, VALUES(12));
}

static void empty_tensors_need_no_memory(void **state)
{
    cutile_tensor none = cutile_tensor_view(device, NULL, CUTILE_F32, 1, (int64_t[]){0});
    LAUNCH(compile_kernel(ADD_SOURCE, ""), arg(&none), arg(&none), arg(&none));

    cutile_tensor rows = cutile_tensor_view(device, NULL, CUTILE_F32, 2, (int64_t[]){2, 0});
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(2));
    LAUNCH(compile_kernel(ROW_SUM_SOURCE, ""), arg(y), arg(&rows));
    assert_tensor_equal(y, VALUES(0, 0));
}

static void inputs_may_have_any_strides(void **state)
{
    cutile_kernel *copy = compile_kernel(COPY_SOURCE, "");
    cutile_tensor *base = floats(64), *y = blank_tensor(CUTILE_F32, SHAPE(2, 3));
    const int64_t cases[][3] = {{0, 1, 2}, {1, 8, 1}, {5, 0, 1}, {40, -8, -3}, {7, 4, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const int64_t *c = cases[i];
        LAUNCH(copy, arg(y), arg(view_of(base, c[0], SHAPE(2, 3), SHAPE(c[1], c[2]))));
        const double *found = read_doubles(y);
        for (int n = 0; n < 6; n++)
            assert_int_equal(found[n], c[0] + n / 3 * c[1] + n % 3 * c[2]);
    }
    y = blank_tensor(CUTILE_F32, SHAPE(1, 4));
    LAUNCH(copy, arg(y), arg(view_of(base, 4, SHAPE(1, 4), SHAPE(INT64_MIN, 1))));
    assert_tensor_equal(y, VALUES(4, 5, 6, 7));
}

/* Shaped for TMA, whose descriptors have rules of their own for strides. */
static void a_dot_takes_unit_and_empty_dimensions(void **state)
{
    cutile_kernel *kernel = compile_kernel(
        "kernel k(out f32 c[M, N], f16 a[M, K], f16 b[N, K]) partition(m: M by 128, n: N by 64) {"
        "  f32 acc[m, n] = 0; for (k: 128 by 64) acc += dot<k>(a[m, k], b[n, k]); c[m, n] = acc; }",
        "");
    cutile_tensor *c = blank_tensor(CUTILE_F32, SHAPE(1, 4));
    cutile_tensor *b = counting_tensor(CUTILE_F16, SHAPE(4, 8));
    LAUNCH(kernel, arg(c), arg(view_of(b, 0, SHAPE(1, 8), SHAPE(-3, 1))), arg(b));
    assert_tensor_equal(c, VALUES(140, 364, 588, 812));
    LAUNCH(kernel, arg(c), arg(blank_tensor(CUTILE_F16, SHAPE(1, 0))),
           arg(blank_tensor(CUTILE_F16, SHAPE(4, 0))));
    assert_tensor_equal(c, VALUES(0, 0, 0, 0));
}

static void four_bit_strides_count_bytes(void **state)
{
    cutile_kernel *kernel = compile_kernel("kernel k(out i32 y[M, N], i4 x[M, N])"
                                           "partition(m: M, n: N by 8) { y[m, n] = x[m, n]; }",
                                           "");
    const int8_t values[] = {-8, 7, 1, 2, 3, 4, 5, 6, -1, -2, -3, -4};
    cutile_tensor *x = tensor_from(CUTILE_I4, CUTILE_I8, values, SHAPE(2, 6));
    assert_int_equal(x->strides[0], 3);
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(2, 3));
    LAUNCH(kernel, arg(y), arg(view_of(x, 0, SHAPE(2, 3), SHAPE(3, 2))));
    assert_tensor_equal(y, VALUES(-8, 7, 3, 5, 6, -3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_partition_sets_the_grid),
        TEST(widths_skip_axes_without_one),
        TEST(auto_widths_can_be_set),
        TEST(conflicting_widths_are_refused),
        TEST(extents_must_agree),
        TEST(computed_extents_are_checked),
        TEST(a_generic_extent_comes_from_the_tensors),
        TEST(a_false_condition_gives_its_values),
        TEST(types_ranks_and_kinds_are_checked),
        TEST(malformed_tensors_are_refused),
        TEST(host_memory_is_refused_on_a_gpu),
        TEST(scalars_arrive_in_their_types),
        TEST(scalars_must_fit),
        TEST(ranges_and_grids_have_limits),
        TEST(empty_tensors_need_no_memory),
        TEST(inputs_may_have_any_strides),
        TEST(a_dot_takes_unit_and_empty_dimensions),
        TEST(four_bit_strides_count_bytes),
    };
    return RUN_TESTS(tests);
}
