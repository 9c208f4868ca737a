/* A user's program that has only libcutile-rt. Usage: loader ARTIFACT */
#include <cutile/cutile.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    float values[] = {1, 2, 3};
    cutile_device *gpu = NULL;
    cutile_module *module = NULL;
    cutile_error *error = NULL;
    cutile_tensor x = {0};
    cutile_arg arg = cutile_tensor_arg(&x);

    if (cutile_device_open("cuda", &gpu, &error) ||
        cutile_module_load_file(gpu, argv[argc - 1], &module, &error) ||
        cutile_tensor_allocate(gpu, CUTILE_F32, 1, (int64_t[]){3}, &x, &error) ||
        cutile_copy_to_device(gpu, x.data, values, sizeof values, NULL, &error) ||
        cutile_launch(cutile_module_kernel(module, "twice"), &arg, 1, NULL, &error) ||
        cutile_copy_to_host(gpu, values, x.data, sizeof values, NULL, &error)) {
        fprintf(stderr, "%s\n", cutile_error_message(error));
        return 1;
    }
    printf("%g %g %g\n", values[0], values[1], values[2]);
    return 0;
}
