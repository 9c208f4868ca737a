/* The library's use of its heap. Links the static layers, to stand between the two. */
#include "failing_heap.h"
#include "harness.h"
#include "kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* From source to a launch and a refusal, stopping at the first failure. */
static cutile_status use_a_module(const cutile_tensor *z, cutile_error **error)
{
    cutile_module *module = NULL;
    cutile_kernel *add = NULL;
    cutile_plan *plan = NULL;
    cutile_status status = cutile_compile(device, POSITIVE_SOURCE ADD_SOURCE, NULL, &module, error);
    if (status == CUTILE_OK)
        status =
            cutile_specialize(cutile_module_kernel(module, "add"), DEFINES("B=64"), &add, error);
    if (status == CUTILE_OK)
        status = cutile_query(add, NULL, 0, &plan, error);
    if (status == CUTILE_OK)
        status = cutile_launch(add, ARGS(arg(z), arg(z), arg(z)), NULL, error);
    if (status == CUTILE_OK)
        status = cutile_launch(add, ARGS(arg(z)), NULL, error);
    cutile_plan_destroy(plan);
    cutile_module_destroy(module);
    return status;
}

/* NVRTC and debug code on a GPU, or the CPU's checks; then a failure that is expected. */
static cutile_status use_other_options(const cutile_tensor *z, cutile_error **error)
{
    static const char source[] = "kernel ours(inout f32 z[N]) { z[0] = z[N]; }\n"
                                 "extern kernel theirs(inout f32 z[N]);";
    cutile_cuda_file file = {"k.cu", "__global__ void theirs(float *z) { int idle; }", 0};
    cutile_compile_options options = {.size = sizeof options,
                                      .uncached = true,
                                      .cuda_files = &file,
                                      .cuda_file_count = 1,
                                      .debug = CUTILE_DEBUG_FULL,
                                      .checks = on_gpu() ? 0 : CUTILE_CHECK_ALL};
    cutile_module *module = NULL;
    cutile_status status = cutile_compile(device, source, &options, &module, error);
    for (int k = 0; k < 2 && status == CUTILE_OK; k++)
        status = cutile_launch(cutile_module_kernel_at(module, k), ARGS(arg(z)), NULL, error);
    if (status == CUTILE_OK)
        status = cutile_launch(cutile_module_kernel_at(module, 1), NULL, 0, NULL, error);
    cutile_module_destroy(module);
    return status;
}

/* The linker, the assembler and explain; then a failure that is expected. */
static cutile_status explain_a_caller(const cutile_tensor *z, cutile_error **error)
{
    static const char source[] = "extern f32 cbrtf(f32 x);\n"
                                 "kernel k(inout f32 z[N]) { z[0] = cbrtf(z[1]); }";
    cutile_module *module = NULL;
    char *text = NULL;
    cutile_status status = cutile_check(source, NULL, &module, error);
    if (status == CUTILE_OK)
        status = cutile_explain(cutile_module_kernel_at(module, 0), NULL, &text, error);
    if (status == CUTILE_OK)
        status = cutile_launch(cutile_module_kernel_at(module, 0), ARGS(arg(z)), NULL, error);
    cutile_text_destroy(text);
    cutile_module_destroy(module);
    return status;
}

/* Files from the library and from the disk; then one that is missing. */
static cutile_status import_files(const cutile_tensor *z, cutile_error **error)
{
    char path[] = P_tmpdir "/cutile-import-XXXXXX", source[128];
    int file = mkstemp(path);
    assert_int_equal(write(file, "import gate;", 12), 12);
    snprintf(source, sizeof source, "import linear; import \"%s\"; import \"%s.no\";", path, path);
    cutile_compile_options options = {
        .size = sizeof options, .file_name = "k.tile", .from_file = true};
    cutile_status status = cutile_check(source, &options, NULL, error);
    assert_int_equal(close(file) | unlink(path), 0);
    return status;
}

static void fail_each_allocation(__typeof__(use_a_module) *use, cutile_status last)
{
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(0, 0));
    long live = heap_live_blocks();
    bool failed = true;
    for (long n = 0; failed; n++) {
        cutile_error *error = NULL;
        heap_fail_after(n);
        cutile_status status = use(z, &error);
        failed = heap_has_failed();
        heap_fail_after(-1);
        assert_true(status == last || (failed && status == CUTILE_NO_MEMORY));
        assert_true(*cutile_error_message(error));
        cutile_error_destroy(error);
        assert_int_equal(heap_live_blocks(), live);
    }
}

static void each_allocation_may_fail(void **state)
{
    fail_each_allocation(use_a_module, CUTILE_LAUNCH_REFUSED);
    fail_each_allocation(use_other_options, on_gpu() ? CUTILE_LAUNCH_REFUSED : CUTILE_CHECK_FAILED);
    fail_each_allocation(import_files, CUTILE_PROGRAM_REFUSED);
    if (!on_gpu())
        fail_each_allocation(explain_a_caller, CUTILE_INVALID_ARGUMENT);
}

static void a_prepared_gpu_launch_allocates_nothing(void **state)
{
    if (!on_gpu())
        skip();
    cutile_kernel *add = compile_kernel(ADD_SOURCE, "");
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(1, 2));
    SUCCEEDS(cutile_prepare, add, ARGS(arg(z), arg(z), arg(z)), NULL);
    long before = heap_allocation_count();
    LAUNCH(add, arg(z), arg(z), arg(z));
    assert_int_equal(heap_allocation_count(), before);
    assert_tensor_equal(z, VALUES(2, 4));
}

/* Gives the message, and counts the allocations. */
static char *refusal_of(cutile_kernel *kernel, cutile_arg y, cutile_arg x, long *allocations)
{
    cutile_error *error = NULL;
    long before = heap_allocation_count();
    assert_int_equal(cutile_launch(kernel, ARGS(y, x), NULL, &error), CUTILE_PROGRAM_REFUSED);
    *allocations = heap_allocation_count() - before;
    char *message = strdup(cutile_error_message(error));
    cutile_error_destroy(error);
    return message;
}

static void check_remembered(cutile_kernel *kernel, cutile_arg y, cutile_arg x)
{
    long proving, repeating;
    char *first = refusal_of(kernel, y, x, &proving);
    long live = heap_live_blocks();
    for (int i = 0; i < 3; i++) {
        char *again = refusal_of(kernel, y, x, &repeating);
        assert_string_equal(again, first);
        assert_true(repeating < proving - 3);
        free(again);
    }
    assert_int_equal(heap_live_blocks(), live);
    free(first);
}

static void a_refusal_is_remembered(void **state)
{
    cutile_kernel *kernel = compile_kernel("kernel k<int B = 64>(out f32 y[N], f32 x[N])"
                                           "partition(i: N by B) { y[i / 2] = x[i]; }",
                                           "");
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(8)), *x = blank_tensor(CUTILE_F32, SHAPE(8));
    check_remembered(kernel, cutile_partition(y, 63), arg(x));
    check_remembered(kernel, cutile_partition(y, 7), arg(x));
    check_remembered(kernel, arg(y), arg(y));
    check_remembered(kernel, cutile_partition(y, 32), arg(y));
    LAUNCH(kernel, arg(y), arg(x));
    LAUNCH(kernel, cutile_partition(y, 32), arg(x));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_allocation_may_fail),
        TEST(a_refusal_is_remembered),
        TEST(a_prepared_gpu_launch_allocates_nothing),
    };
    return RUN_TESTS(tests);
}
