/* The library's use of its heap. Links the static layers, to stand between the two. */
#include "failing_heap.h"
#include "harness.h"
#include "kernels.h"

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

static void each_allocation_may_fail(void **state)
{
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(0, 0));
    long live = heap_live_blocks();
    bool failed = true;
    for (long n = 0; failed; n++) {
        cutile_error *error = NULL;
        heap_fail_after(n);
        cutile_status status = use_a_module(z, &error);
        failed = heap_has_failed();
        heap_fail_after(-1);
        assert_true(status == CUTILE_LAUNCH_REFUSED || (failed && status == CUTILE_NO_MEMORY));
        assert_true(*cutile_error_message(error));
        cutile_error_destroy(error);
        assert_int_equal(heap_live_blocks(), live);
    }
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_allocation_may_fail),
        TEST(a_prepared_gpu_launch_allocates_nothing),
    };
    return RUN_TESTS(tests);
}
