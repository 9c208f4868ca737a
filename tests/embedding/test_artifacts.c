/* Building artifacts, and launching from them. */
#include "harness.h"
#include "kernels.h"

#include <string.h>

#define PRODUCT_SOURCE                                                         \
    "kernel product(out f32 c[M, N], bf16 a[M, K], bf16 b[K, N], f32 scale)\n" \
    "    partition(m: M by 64, n: N by 64)\n"                                  \
    "{\n"                                                                      \
    "    f32 total[m, n] = 0;\n"                                               \
    "    for (k: K by 64)\n"                                                   \
    "        total += dot<k>(a[m, k], b[k, n]);\n"                             \
    "    c[m, n] = total * scale;\n"                                           \
    "}\n"

static cutile_module *checked, *loaded;
static cutile_artifact *artifact;

static int release(void **state)
{
    cutile_artifact_destroy(artifact);
    cutile_module_destroy(checked);
    cutile_module_destroy(loaded);
    artifact = NULL;
    checked = loaded = NULL;
    return release_test_resources(state);
}

static void begin(const char *source)
{
    SUCCEEDS(cutile_check, source, NULL, &checked);
    SUCCEEDS(cutile_artifact_create, checked, &artifact);
}

static int32_t our_capability(void)
{
    cutile_device_info info = {.size = sizeof info};
    SUCCEEDS(cutile_device_describe, device, &info);
    return info.arch == 90 ? 90 : 86;
}

static cutile_kernel *with(cutile_module *module, const char *const *defines, size_t count)
{
    cutile_kernel *kernel;
    SUCCEEDS(cutile_specialize, cutile_module_kernel_at(module, 0), defines, count, &kernel);
    return kernel;
}

static void add(cutile_kernel *kernel, cutile_build_options options)
{
    options.size = sizeof options;
    if (!options.compute_capability)
        options.compute_capability = our_capability();
    SUCCEEDS(cutile_artifact_add, artifact, kernel, &options);
}

static cutile_kernel *load(void)
{
    if (!on_gpu())
        skip();
    const void *data;
    size_t size;
    SUCCEEDS(cutile_artifact_bytes, artifact, &data, &size);
    void *copy = memcpy(scratch(size), data, size);
    cutile_module_destroy(loaded);
    SUCCEEDS(cutile_module_load, device, copy, size, &loaded);
    memset(copy, 0, size);
    return cutile_module_kernel_at(loaded, 0);
}

typedef struct {
    const cutile_tensor *view;
    const double *values;
    int64_t offset;
} matrix;

/* Small integers, in rows or columns that may be padded, shifted or spread out. */
static matrix random_matrix(uint64_t *seed, cutile_dtype type, int64_t rows, int64_t columns,
                            bool is_tidy)
{
    int64_t step = is_tidy || random_below(seed, 4) ? 1 : 2;
    int64_t offset = is_tidy || random_below(seed, 2) ? 0 : 1;
    bool by_columns = !is_tidy && random_below(seed, 4) == 0;
    int64_t pitch = (by_columns ? rows : columns) * step;
    if (is_tidy || random_below(seed, 2))
        pitch = (pitch + 7) / 8 * 8;
    int64_t count = (by_columns ? columns : rows) * pitch + 1;
    double *values = scratch((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (double)random_below(seed, 7) - 3;
    const cutile_tensor *whole = vector_of(type, values, (size_t)count);
    return (matrix){view_of(whole, offset, SHAPE(rows, columns),
                            SHAPE(by_columns ? step : pitch, by_columns ? pitch : step)),
                    values, offset};
}

static double element(const matrix *m, int64_t row, int64_t column)
{
    return m->values[m->offset + row * m->view->strides[0] + column * m->view->strides[1]];
}

static void shorter_rows_and_any_strides_are_served(void **state)
{
    begin(ROW_SUM_SOURCE);
    add(with(checked, DEFINES("N=256")), (cutile_build_options){0});
    cutile_kernel *row_sum = load();
    uint64_t seed = 1;
    for (int trial = 0; trial < 60; trial++) {
        int64_t columns = trial % 3 == 0 ? 256 : trial < 3 ? trial - 1 : random_below(&seed, 256);
        matrix x = random_matrix(&seed, CUTILE_F32, 3, columns, trial % 2);
        const cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(3));
        LAUNCH(row_sum, arg(y), arg(x.view));
        double sums[3] = {0};
        for (int64_t i = 0; i < 3 * columns; i++)
            sums[i / columns] += element(&x, i / columns, i % columns);
        assert_tensor_equal(y, sums, 3);
    }
    LAUNCH_FAILS(CUTILE_NOT_PREPARED, "'row_sum' was not built for", row_sum,
                 arg(blank_tensor(CUTILE_F32, SHAPE(1))),
                 arg(blank_tensor(CUTILE_F32, SHAPE(1, 257))));
}

static void segments_are_stored(void **state)
{
    enum { M = 200, K = 64 };
    begin("kernel k(out f32 y[M, 64], bf16 x[M, 64], bf16 w[64, 64], i32 o[C])"
          "    partition(m: segments(o, M) by auto) {"
          "    axis n: 64, k: 64; y[m, n] = dot<k>(x[m, k], w[n, k]) + m.segment; }");
    add(cutile_module_kernel_at(checked, 0), (cutile_build_options){0});
    cutile_kernel *kernel = load();
    uint64_t seed = 1;
    matrix x = random_matrix(&seed, CUTILE_BF16, M, K, true);
    matrix w = random_matrix(&seed, CUTILE_BF16, K, K, true);
    matrix y = random_matrix(&seed, CUTILE_F32, M, K, true);
    LAUNCH(kernel, arg(y.view), arg(x.view), arg(w.view),
           arg(vector_of(CUTILE_I32, VALUES(1, 4, 4, 190))));
    double *wanted = memcpy(scratch(M * K * sizeof *wanted), y.values, M * K * sizeof *wanted);
    for (int i = K; i < 190 * K; i++) {
        wanted[i] = i / K < 4 ? 0 : 2;
        for (int k = 0; k < K; k++)
            wanted[i] += element(&x, i / K, k) * element(&w, i % K, k);
    }
    assert_tensor_equal(y.view, wanted, M * K);
}

static void auto_widths_are_stored(void **state)
{
    begin("kernel k<int B = auto>(out i32 y[N]) requires(N % B == 0) partition(i: N by auto)\n"
          "{ y[i] = i.start; }");
    add(with(checked, DEFINES("B=2", "width.i=3")), (cutile_build_options){0});
    cutile_kernel *kernel = load();
    assert_string_equal(cutile_kernel_signature(kernel)->generics[1].name, "width.i");
    const cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(4));
    LAUNCH(kernel, arg(y));
    assert_tensor_equal(y, VALUES(0, 0, 0, 3));
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "N % B == 0", kernel,
                 arg(blank_tensor(CUTILE_I32, SHAPE(5))));
}

static void a_product_is_right_on_any_views(void **state)
{
    begin(PRODUCT_SOURCE);
    add(with(checked, NULL, 0), (cutile_build_options){.overlaps_earlier = true, .settled = 4});
    cutile_kernel *product = load();
    uint64_t seed = 2;
    for (int trial = 0; trial < 16; trial++) {
        int64_t unit = trial % 4 < 2 ? 8 : 1, m = 1 + random_below(&seed, 130);
        int64_t n = unit * (1 + random_below(&seed, 130 / unit)),
                k = unit * (1 + random_below(&seed, 130 / unit));
        matrix a = random_matrix(&seed, CUTILE_BF16, m, k, trial < 8),
               b = random_matrix(&seed, CUTILE_BF16, k, n, trial < 8);
        const cutile_tensor *c = blank_tensor(CUTILE_F32, SHAPE(m, n));
        cutile_launch_options options = {.size = sizeof options, .overlaps_earlier = trial % 2};
        SUCCEEDS(cutile_launch, product,
                 ARGS(arg(c), arg(a.view), cutile_settled_arg(b.view), cutile_float_arg(2)),
                 &options);
        double *expected = scratch((size_t)(m * n) * sizeof *expected);
        for (int64_t i = 0; i < m * n; i++)
            for (int64_t j = 0; j < k; j++)
                expected[i] += 2 * element(&a, i / n, j) * element(&b, j, i % n);
        assert_tensor_equal(c, expected, (size_t)(m * n));
        check_guards();
    }
}

static cutile_resources resources_of(cutile_kernel *kernel, const cutile_arg *args, size_t count)
{
    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_query_resources, kernel, args, count, NULL, &resources);
    return resources;
}

static void a_launch_gets_the_code_that_compiling_would_give(void **state)
{
    begin(ROW_SUM_SOURCE);
    const char *lengths[] = {"N=8192", "N=64", "N=1024"};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        add(with(checked, &lengths[i], 1),
            (cutile_build_options){.compute_capability = 80, .exact = true});
        add(with(checked, &lengths[i], 1), (cutile_build_options){0});
    }
    cutile_kernel *ahead = load(), *compiled = compile_kernel(ROW_SUM_SOURCE, "");
    const int64_t widths[] = {64, 63, 1000, 1024, 8192};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        cutile_arg args[] = {arg(blank_tensor(CUTILE_F32, SHAPE(64))),
                             arg(blank_tensor(CUTILE_F32, SHAPE(64, widths[i])))};
        cutile_resources found = resources_of(ahead, args, 2),
                         wanted = resources_of(compiled, args, 2);
        assert_true(found.arch == wanted.arch || found.arch == our_capability());
        assert_int_equal(found.threads, wanted.threads);
        assert_int_equal(found.thread_blocks, wanted.thread_blocks);
    }
}

static void generics_are_implied_only_where_there_is_no_choice(void **state)
{
    begin(
        "f32 twice(f32 x) { return 2 * x; }\n"
        "f32 square(f32 x) { return x * x; }\n"
        "kernel map<fn F, int B = 32>(inout f32 x[N]) partition(i: N by B) { x[i] = F(x[i]); }\n");
    add(with(checked, DEFINES("F=square", "B=64", "hint.warps=2")), (cutile_build_options){0});
    const cutile_tensor *x = vector_of(CUTILE_F32, VALUES(3, 4));
    LAUNCH(load(), arg(x));
    assert_tensor_equal(x, VALUES(9, 16));
    LAUNCH_FAILS(CUTILE_NOT_PREPARED, "F = twice", with(loaded, DEFINES("F=twice")), arg(x));
    LAUNCH_FAILS(CUTILE_NOT_PREPARED, "not built", with(loaded, DEFINES("hint.warps=1")), arg(x));

    add(with(checked, DEFINES("F=twice", "B=64")), (cutile_build_options){0});
    LAUNCH_FAILS(CUTILE_NOT_PREPARED, "cutile_specialize", load(), arg(x));
    LAUNCH(with(loaded, DEFINES("F=twice")), arg(x));
    assert_tensor_equal(x, VALUES(18, 32));
}

static void launches_are_checked_as_ever(void **state)
{
    begin(ADD_SOURCE POSITIVE_SOURCE);
    add(with(checked, NULL, 0), (cutile_build_options){.same_as = (int32_t[]){0, 0, 2}});
    add(cutile_module_kernel(checked, "positive"), (cutile_build_options){0});
    cutile_kernel *sum = load();
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(1, 2, 3)),
                        *x = vector_of(CUTILE_F32, VALUES(1, -1, 1));
    LAUNCH(sum, arg(z), arg(z), arg(x));
    assert_tensor_equal(z, VALUES(2, 1, 4));
    LAUNCH_FAILS(CUTILE_NOT_PREPARED, "one view given twice", sum, arg(z), arg(x), arg(z));
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "<source>:1:", sum, arg(z), arg(z),
                 arg(vector_of(CUTILE_F32, VALUES(1))));
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "may overlap", sum, arg(view_of(z, 0, SHAPE(2), SHAPE(1))),
                 arg(view_of(z, 1, SHAPE(2), SHAPE(1))), arg(view_of(x, 0, SHAPE(2), SHAPE(1))));

    SUCCEEDS(cutile_launch, cutile_module_kernel(loaded, "positive"), ARGS(arg(z), arg(x)), NULL);
    const cutile_error *error =
        FAILS(CUTILE_ASSERT_FAILED, "assert(x[i] > 0);", cutile_synchronize, device, NULL);
    assert_int_equal(cutile_error_line(error), 8);

    cutile_plan *plan;
    SUCCEEDS(cutile_query, sum, ARGS(cutile_unknown_arg(), arg(x), arg(x)), &plan);
    assert_int_equal(plan->signature->parameters[0].shape[0], 3);
    cutile_plan_destroy(plan);
    char *text;
    cutile_choice *choice;
    cutile_measurement measurement = {.size = sizeof measurement};
    FAILS(CUTILE_INVALID_ARGUMENT, "artifact", cutile_emit, sum, NULL, &text);
    FAILS(CUTILE_INVALID_ARGUMENT, "artifact", cutile_tune, sum, ARGS(arg(z), arg(z), arg(x)), NULL,
          &choice);
    FAILS(CUTILE_INVALID_ARGUMENT, "artifact", cutile_measure, sum, ARGS(arg(z), arg(z), arg(x)),
          NULL, &measurement);
}

static void an_artifact_holds_imported_files_and_tables(void **state)
{
    cutile_import_file files[] = {
        {.path = "empty.tile", .text = ""},
        {.path = "a.tile",
         .text = "const f32 T[40] = {[39] = 7};\nvoid f(f32 x) { assert(x != 7); }"},
    };
    cutile_compile_options options = {
        .size = sizeof options, .import_files = files, .import_file_count = 2};
    SUCCEEDS(cutile_check,
             "import \"empty.tile\"; import \"a.tile\"; kernel k(i32 x[N]) { f(T[x[0]]); }",
             &options, &checked);
    assert_string_equal(cutile_module_import(checked, 1)->text, files[1].text);
    assert_null(cutile_module_import(checked, 2));
    SUCCEEDS(cutile_artifact_create, checked, &artifact);
    add(with(checked, NULL, 0), (cutile_build_options){0});
    SUCCEEDS(cutile_launch, load(), ARGS(arg(vector_of(CUTILE_I32, VALUES(39)))), NULL);
    FAILS(CUTILE_ASSERT_FAILED, "a.tile:2:17", cutile_synchronize, device, NULL);
}

static void an_exact_build_serves_only_its_example(void **state)
{
    begin(COPY_SOURCE);
    const cutile_tensor *x = counting_tensor(CUTILE_I32, SHAPE(4, 4)),
                        *y = blank_tensor(CUTILE_I32, SHAPE(4, 4));
    cutile_arg transposing[] = {arg(y), arg(view_of(x, 0, SHAPE(4, 4), SHAPE(1, 4)))};
    add(with(checked, NULL, 0),
        (cutile_build_options){.args = transposing, .arg_count = 2, .exact = true});
    cutile_kernel *copy = load();
    LAUNCH(copy, transposing[0], transposing[1]);
    assert_true(read_doubles(y)[1] == 4);
    LAUNCH_FAILS(CUTILE_NOT_PREPARED, "not built", copy, arg(y), arg(x));
}

static bool fail_to_assemble(const char *ptx, int32_t capability, const void **cubin, size_t *size,
                             void *data)
{
    return ++*(int *)data < 2;
}

static void a_failed_request_changes_nothing(void **state)
{
    begin(ROW_SUM_SOURCE);
    const void *data;
    size_t size;
    int calls = 0;
    cutile_kernel *kernel = with(checked, DEFINES("N=8"));
#define REFUSED(status, text, ...)                             \
    FAILS(status, text, cutile_artifact_add, artifact, kernel, \
          &((cutile_build_options){.size = sizeof(cutile_build_options), __VA_ARGS__}))
    FAILS(CUTILE_PROGRAM_REFUSED, "define N", cutile_artifact_add, artifact, with(checked, NULL, 0),
          NULL);
    FAILS(CUTILE_INVALID_ARGUMENT, "module", cutile_artifact_add, artifact,
          compile_kernel(ADD_SOURCE, ""), NULL);
    REFUSED(CUTILE_INVALID_ARGUMENT, "architecture 75", .compute_capability = 75);
    REFUSED(CUTILE_INVALID_ARGUMENT, "'y' cannot be settled", .settled = 1);
    REFUSED(CUTILE_INVALID_ARGUMENT, "no parameter 2", .settled = 4);
    REFUSED(CUTILE_INVALID_ARGUMENT, "one type and rank", .same_as = (int32_t[]){0, 0});
    REFUSED(CUTILE_INVALID_ARGUMENT, "same_as[0]", .same_as = (int32_t[]){1, 1});
    REFUSED(CUTILE_FILE_ERROR, "assembler", .assemble = fail_to_assemble, .assemble_data = &calls);
    FAILS(CUTILE_INVALID_ARGUMENT, "no kernels", cutile_artifact_bytes, artifact, &data, &size);

    SUCCEEDS(cutile_artifact_add, artifact, kernel, NULL);
    SUCCEEDS(cutile_artifact_bytes, artifact, &data, &size);
    if (!on_gpu())
        FAILS(CUTILE_NO_DEVICE, "the device is the CPU", cutile_module_load, device, data, size,
              &loaded);
    else if (our_capability() != 90)
        FAILS(CUTILE_NO_DEVICE, "no code for 'row_sum'", cutile_module_load, device, data, size,
              &loaded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(shorter_rows_and_any_strides_are_served, release),
        cmocka_unit_test_teardown(segments_are_stored, release),
        cmocka_unit_test_teardown(auto_widths_are_stored, release),
        cmocka_unit_test_teardown(a_product_is_right_on_any_views, release),
        cmocka_unit_test_teardown(a_launch_gets_the_code_that_compiling_would_give, release),
        cmocka_unit_test_teardown(generics_are_implied_only_where_there_is_no_choice, release),
        cmocka_unit_test_teardown(launches_are_checked_as_ever, release),
        cmocka_unit_test_teardown(an_artifact_holds_imported_files_and_tables, release),
        cmocka_unit_test_teardown(an_exact_build_serves_only_its_example, release),
        cmocka_unit_test_teardown(a_failed_request_changes_nothing, release),
    };
    return RUN_TESTS(tests);
}
