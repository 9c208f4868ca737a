/* Links the whole runtime with nothing but support, as code compiled ahead of time needs. */
#include "harness.h"

static void the_runtime_works_without_the_compiler(void **state)
{
    (void)state;
    cutile_device *cpu;
    cutile_device_info info = {.size = sizeof info};
    assert_int_equal(cutile_device_open("cpu", &cpu, NULL), CUTILE_OK);
    assert_int_equal(cutile_device_describe(cpu, &info, NULL), CUTILE_OK);
    assert_string_equal(info.name, "cpu");
    assert_string_equal(cutile_version(), PROJECT_VERSION);
    cutile_device_destroy(cpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_runtime_works_without_the_compiler)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
