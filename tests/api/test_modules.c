/* The calls that need no device: checking, defines, queries, emitting, and bad handles. */
#include "harness.h"
#include "kernels.h"

#include <math.h>
#include <string.h>
#include <time.h>

#define INVALID(text, ...) FAILS(CUTILE_INVALID_ARGUMENT, text, __VA_ARGS__)

static void null_handles_are_errors(void **state)
{
    cutile_kernel *add = compile_kernel(ADD_SOURCE, ""), *kernel;
    cutile_device *opened;
    cutile_module *module;
    cutile_plan *plan;
    cutile_stream stream;
    cutile_device_info info = {.size = sizeof info};
    cutile_counters counters = {.size = sizeof counters};
    cutile_resources resources = {.size = sizeof resources};
    void *data;
    char *text, byte = 0;

    INVALID("NULL", cutile_device_open, NULL, &opened);
    INVALID("NULL", cutile_device_open, "cpu", NULL);
    INVALID("NULL", cutile_device_wrap, NULL, &opened);
    INVALID("NULL", cutile_device_describe, NULL, &info);
    INVALID("NULL", cutile_device_describe, device, NULL);
    INVALID("NULL", cutile_device_describe_at, 0, NULL);
    INVALID("NULL", cutile_stream_create, NULL, &stream);
    INVALID("NULL", cutile_synchronize, NULL, NULL);
    INVALID("NULL", cutile_allocate, NULL, 1, &data);
    INVALID("NULL", cutile_allocate, device, 1, NULL);
    INVALID("NULL", cutile_tensor_allocate, device, CUTILE_F32, 1, (int64_t[]){1}, NULL);
    INVALID("NULL", cutile_copy_to_device, NULL, &byte, &byte, 1, NULL);
    INVALID("NULL", cutile_copy_to_host, device, NULL, &byte, 1, NULL);
    INVALID("NULL", cutile_convert, NULL, CUTILE_U8, &byte, CUTILE_U8, 1);
    INVALID("NULL", cutile_compile, NULL, ADD_SOURCE, NULL, &module);
    INVALID("NULL", cutile_compile, device, NULL, NULL, &module);
    INVALID("NULL", cutile_compile, device, ADD_SOURCE, NULL, NULL);
    INVALID("NULL", cutile_check, NULL, NULL, NULL);
    INVALID("NULL", cutile_module_freeze, NULL);
    INVALID("NULL", cutile_module_thaw, NULL);
    INVALID("NULL", cutile_module_counters, NULL, &counters);
    INVALID("NULL", cutile_specialize, NULL, NULL, 0, &kernel);
    INVALID("NULL", cutile_specialize, add, NULL, 1, &kernel);
    INVALID("NULL", cutile_specialize, add, DEFINES(NULL), &kernel);
    INVALID("NULL", cutile_launch, cutile_module_kernel(last_module, "sub"), NULL, 0, NULL);
    INVALID("NULL", cutile_launch, add, NULL, 3, NULL);
    INVALID("NULL", cutile_prepare, NULL, NULL, 0, NULL);
    INVALID("NULL", cutile_query, NULL, NULL, 0, &plan);
    INVALID("NULL", cutile_query_resources, NULL, NULL, 0, NULL, &resources);
    INVALID("NULL", cutile_emit, NULL, NULL, &text);
    INVALID("NULL", cutile_emit, add, NULL, NULL);
    assert_int_equal(cutile_launch(NULL, NULL, 0, NULL, NULL), CUTILE_INVALID_ARGUMENT);
}

static void getters_and_destructors_accept_null(void **state)
{
    assert_null(cutile_module_kernel(NULL, "add"));
    assert_null(cutile_module_kernel_at(NULL, 0));
    assert_null(cutile_module_warnings(NULL));
    assert_null(cutile_kernel_signature(NULL));
    assert_null(cutile_device_context(NULL));
    assert_int_equal(cutile_module_kernel_count(NULL), 0);
    assert_string_equal(cutile_error_message(NULL), "");
    cutile_error_destroy(NULL);
    cutile_device_destroy(NULL);
    cutile_module_destroy(NULL);
    cutile_plan_destroy(NULL);
    cutile_text_destroy(NULL);
    cutile_stream_destroy(NULL, NULL);
    cutile_free(NULL, NULL);
}

static void device_names_are_checked(void **state)
{
    const char *names[] = {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"};
    cutile_device *opened;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        INVALID("unknown device", cutile_device_open, names[i], &opened);
}

static void sized_structs_may_be_older_or_newer(void **state)
{
    struct {
        cutile_compile_options known;
        uint64_t later;
    } options = {.known.arch = 7};
    INVALID("'size' field is 0", cutile_check, ADD_SOURCE, &options.known, NULL);
    options.known.size = offsetof(cutile_compile_options, arch);
    SUCCEEDS(cutile_check, ADD_SOURCE, &options.known, NULL);
    options.known.size = sizeof options;
    INVALID("unknown architecture 7", cutile_check, ADD_SOURCE, &options.known, NULL);
    options.later = 1;
    INVALID("newer cutile", cutile_check, ADD_SOURCE, &options.known, NULL);

    compile_with(ADD_SOURCE, "", (cutile_compile_options){0});
    cutile_counters counters = {.size = offsetof(cutile_counters, variants), .variants = 77};
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    assert_int_equal(counters.instances, 1);
    assert_int_equal(counters.variants, 77);
}

static void every_kernel_is_checked_and_located(void **state)
{
    cutile_compile_options options = {.size = sizeof options, .file_name = "a%s.tile"};
    const char *source = RACING_SOURCE ADD_SOURCE "kernel last(out f32 y[1]) { y[0, 0] = 1; }";
    const cutile_error *error =
        FAILS(CUTILE_PROGRAM_REFUSED, "a%s.tile:10:", cutile_check, source, &options, NULL);
    assert_string_equal(cutile_error_file(error), "a%s.tile");
    assert_int_equal(cutile_error_line(error), 3);
    assert_int_equal(cutile_error_column(error), 5);
}

static void a_deferred_kernel_is_checked_when_used(void **state)
{
    const char *source = "kernel k<type T>(inout T y[1]) { y[0] = y[0] << 1; }";
    FAILS(CUTILE_PROGRAM_REFUSED, "", cutile_check, source, NULL, NULL);
    cutile_kernel *kernel = compile_kernel(source, "");
    cutile_tensor *y = vector_of(CUTILE_I32, VALUES(3));
    LAUNCH(kernel, arg(y));
    assert_tensor_equal(y, VALUES(6));
    LAUNCH_FAILS(CUTILE_PROGRAM_REFUSED, "in 'k' with T = f16", kernel,
                 arg(vector_of(CUTILE_F16, VALUES(3))));
}

static void a_source_need_not_end_with_a_nul(void **state)
{
    cutile_compile_options options = {.size = sizeof options, .source_length = strlen(ADD_SOURCE)};
    SUCCEEDS(cutile_check, ADD_SOURCE "rubbish", &options, NULL);
}

static void warnings_come_with_the_module(void **state)
{
    compile_with(ADD_SOURCE, "", (cutile_compile_options){0});
    assert_string_equal(cutile_module_warnings(last_module), "");
    compile_with("[[wraps(4)]] " ADD_SOURCE, "", (cutile_compile_options){0});
    assert_non_null(strstr(cutile_module_warnings(last_module), "warning:"));
}

static void a_checked_module_cannot_launch(void **state)
{
    cutile_module *module;
    SUCCEEDS(cutile_check, ADD_SOURCE COPY_SOURCE, NULL, &module);
    assert_int_equal(cutile_module_kernel_count(module), 2);
    assert_ptr_equal(cutile_module_kernel(module, "copy"), cutile_module_kernel_at(module, 1));
    assert_null(cutile_module_kernel_at(module, 2));
    INVALID("has no device", cutile_launch, cutile_module_kernel(module, "add"), NULL, 0, NULL);
    cutile_module_destroy(module);
}

static void bad_defines_are_errors(void **state)
{
    const char *const cases[][2] = {
        {"B", "must be NAME=VALUE"},
        {"Q=1", "called 'Q'"},
        {"=1", "called ''"},
        {"T=f33", "must be a type, not 'f33'"},
        {"B=", "must be a 64-bit integer"},
        {"B=1.5", "must be a 64-bit integer"},
        {"N=-1", "from 0 to 2^48"},
        {"B=99999999999999999999", "must be a 64-bit integer"},
    };
    cutile_kernel *add = compile_kernel(ADD_SOURCE, ""), *specialized;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cutile_compile_options options = {
            .size = sizeof options, .defines = cases[i], .define_count = 1};
        INVALID(cases[i][1], cutile_check, ADD_SOURCE, &options, NULL);
        INVALID(cases[i][1], cutile_specialize, add, cases[i], 1, &specialized);
    }
}

static void specializing_replaces_defines_and_reuses_handles(void **state)
{
    cutile_kernel *add = compile_kernel(ADD_SOURCE, "B=010"), *first, *second;
    const cutile_signature *signature = cutile_kernel_signature(add);
    assert_int_equal(signature->generics[1].value, 10);
    assert_false(signature->generics[0].is_set);
    assert_int_equal(signature->parameters[0].type, CUTILE_NO_TYPE);

    SUCCEEDS(cutile_specialize, add, DEFINES("T=bf16", "B=0x20"), &first);
    SUCCEEDS(cutile_specialize, add, DEFINES("B=32", "T=bf16"), &second);
    assert_ptr_equal(first, second);
    signature = cutile_kernel_signature(first);
    assert_string_equal(signature->generics[0].text, "bf16");
    assert_int_equal(signature->generics[1].value, 32);
    assert_int_equal(signature->parameters[0].type, CUTILE_BF16);
    assert_int_equal(signature->parameters[0].mode, CUTILE_OUT);
    SUCCEEDS(cutile_specialize, add, NULL, 0, &second);
    assert_ptr_equal(second, add);
}

static void a_query_gives_what_the_known_arguments_imply(void **state)
{
    cutile_kernel *kernel =
        compile_kernel("kernel k<type T, int B = 128>(out T y[2 * M, N], T x[M])"
                       "partition(m: M by B, n: N) { y[2 * m, n] = x[m]; }",
                       "");
    cutile_tensor x = {.type = CUTILE_F16, .rank = 1, .shape = {1024}};
    cutile_plan *plan;
    SUCCEEDS(cutile_query, kernel, ARGS(cutile_unknown_arg(), arg(&x)), &plan);
    const cutile_parameter *y = &plan->signature->parameters[0];
    assert_int_equal(y->type, CUTILE_F16);
    assert_true(y->rank == 2 && y->shape[0] == 2048 && y->shape[1] == -1);
    assert_int_equal(plan->signature->generics[1].value, 128);
    assert_true(plan->grid_rank == 2 && plan->grid[0] == 8 && plan->grid[1] == -1);
    assert_true(plan->block_count == -1 && plan->extent_count == 2);
    cutile_plan_destroy(plan);

    SUCCEEDS(cutile_specialize, kernel, DEFINES("M=129", "N=3"), &kernel);
    SUCCEEDS(cutile_query, kernel, NULL, 0, &plan);
    assert_int_equal(plan->signature->parameters[0].type, CUTILE_F32);
    assert_int_equal(plan->block_count, 6);
    cutile_plan_destroy(plan);
}

static bool emits(cutile_kernel *kernel, cutile_emit_options options, const char *part)
{
    char *text;
    options.size = sizeof options;
    SUCCEEDS(cutile_emit, kernel, &options, &text);
    bool found = strstr(text, part) != NULL;
    cutile_text_destroy(text);
    return found;
}

static void each_stage_can_be_emitted(void **state)
{
    cutile_kernel *add = compile_kernel(ADD_SOURCE, "");
    assert_true(emits(add, (cutile_emit_options){.format = CUTILE_FORMAT_IR}, "partition"));
    assert_true(emits(add, (cutile_emit_options){.format = CUTILE_FORMAT_MLIR}, "gpu.module"));
    assert_true(emits(add, (cutile_emit_options){.format = CUTILE_FORMAT_LLVM}, "define"));
    assert_true(emits(add, (cutile_emit_options){0}, ".target sm_90"));
    assert_true(emits(add, (cutile_emit_options){.arch = 80}, ".target sm_80"));
}

static void emitting_needs_the_lengths_of_whole_axes(void **state)
{
    char *text;
    cutile_kernel *kernel = compile_kernel(ROW_SUM_SOURCE, "");
    FAILS(CUTILE_PROGRAM_REFUSED, "axis 'n': define N", cutile_emit, kernel, NULL, &text);
    assert_true(emits(compile_kernel(ROW_SUM_SOURCE, "N=100"), (cutile_emit_options){0}, ".entry"));
    cutile_arg args[] = {arg(blank_tensor(CUTILE_F32, SHAPE(2))),
                         arg(blank_tensor(CUTILE_F32, SHAPE(2, 7)))};
    assert_true(emits(kernel, (cutile_emit_options){.args = args, .arg_count = 2}, ".entry"));
}

static double seconds_to_emit(const char *step, int count)
{
    char *source = scratch(200 + (size_t)count * strlen(step));
    char *end = stpcpy(source, "kernel k(inout f32 y[N], f32 x[N], int s) partition(i: N by 128) {"
                               "auto p = i; auto v = x[i];");
    for (int i = 0; i < count; i++)
        end = stpcpy(end, step);
    stpcpy(end, "y[i] = v + x[p]; }");
    clock_t start = clock();
    assert_true(emits(compile_kernel(source, ""), (cutile_emit_options){0}, ".entry"));
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

/* The margin is wide, to be safe on a busy machine: it is there to catch an explosion. */
static void emitting_takes_time_in_proportion_to_the_source(void **state)
{
    static const char *const steps[] = {"p = p * 3 + s;", "v = v * v + 1;", "p += 1; v += x[p];",
                                        "v += sum<i>(v);"};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        double small = seconds_to_emit(steps[i], 8), large = seconds_to_emit(steps[i], 128);
        if (large > 16 * 4 * small + 0.5)
            fail_msg("8 of '%s' take %g s, but 128 take %g s", steps[i], small, large);
    }
}

static void elements_convert_as_casts_do(void **state)
{
    const double wide[] = {1.00390625, 1e9, -2.9, NAN};
    uint16_t brain[4];
    int8_t small[4], unpacked[3];
    uint8_t packed[2];
    SUCCEEDS(cutile_convert, brain, CUTILE_BF16, wide, CUTILE_F64, 4);
    assert_int_equal(brain[0], 0x3f80);
    SUCCEEDS(cutile_convert, small, CUTILE_I8, wide, CUTILE_F64, 4);
    assert_memory_equal(small, ((int8_t[]){1, 127, -2, 0}), 4);
    SUCCEEDS(cutile_convert, packed, CUTILE_I4, small, CUTILE_I8, 3);
    assert_memory_equal(packed, ((uint8_t[]){0xf1, 0x0e}), 2);
    SUCCEEDS(cutile_convert, unpacked, CUTILE_I8, packed, CUTILE_I4, 3);
    assert_memory_equal(unpacked, ((int8_t[]){1, -1, -2}), 3);
    for (cutile_dtype type = CUTILE_BOOL; type <= CUTILE_F8E8M0; type++)
        assert_int_equal(cutile_dtype_from_name(cutile_dtype_name(type)), type);
}

static void tensor_sizes_do_not_wrap(void **state)
{
    const int64_t huge = INT64_C(1) << 40;
    cutile_tensor tensor = cutile_tensor_view(NULL, NULL, CUTILE_U4, 2, (int64_t[]){3, 5});
    assert_int_equal(cutile_tensor_bytes(&tensor), 9);
    tensor = cutile_tensor_view(NULL, NULL, CUTILE_F32, 3, (int64_t[]){huge, huge, 0});
    assert_int_equal(cutile_tensor_bytes(&tensor), 0);
    INVALID("under 2^63 bytes", cutile_tensor_allocate, device, CUTILE_F32, 2,
            ((int64_t[]){huge, huge}), &tensor);
    INVALID("1 to 8 extents", cutile_tensor_allocate, device, CUTILE_F32, 9, &huge, &tensor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(null_handles_are_errors),
        TEST(getters_and_destructors_accept_null),
        TEST(device_names_are_checked),
        TEST(sized_structs_may_be_older_or_newer),
        TEST(every_kernel_is_checked_and_located),
        TEST(a_deferred_kernel_is_checked_when_used),
        TEST(a_source_need_not_end_with_a_nul),
        TEST(warnings_come_with_the_module),
        TEST(a_checked_module_cannot_launch),
        TEST(bad_defines_are_errors),
        TEST(specializing_replaces_defines_and_reuses_handles),
        TEST(a_query_gives_what_the_known_arguments_imply),
        TEST(each_stage_can_be_emitted),
        TEST(emitting_needs_the_lengths_of_whole_axes),
        TEST(emitting_takes_time_in_proportion_to_the_source),
        TEST(elements_convert_as_casts_do),
        TEST(tensor_sizes_do_not_wrap),
    };
    return RUN_TESTS(tests);
}
