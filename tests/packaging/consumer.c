/* A user's program, in the part of C that is also C++. */
#include <cutile/cutile.h>
#include <stdio.h>

int main(void)
{
    const char *source = "kernel twice(inout f32 x[N]) partition(i: N by 2) { x[i] *= 2; }";
    float values[] = {1, 2, 3};
    const int64_t shape[] = {3};
    cutile_device *device = NULL;
    cutile_module *module = NULL;
    cutile_error *error = NULL;
    char *ptx = NULL;

    bool failed = cutile_device_open("cpu", &device, &error) ||
                  cutile_compile(device, source, NULL, &module, &error);
    cutile_tensor x = cutile_tensor_view(device, values, CUTILE_F32, 1, shape);
    cutile_arg arg = cutile_partition(&x, 2);
    cutile_kernel *kernel = cutile_module_kernel(module, "twice");
    failed = failed || cutile_launch(kernel, &arg, 1, NULL, &error) ||
             cutile_emit(kernel, NULL, &ptx, &error);
    if (failed)
        fprintf(stderr, "%s\n", cutile_error_message(error));
    else if (*ptx && cutile_library_source("norm"))
        printf("%s: %g %g %g\n", cutile_version(), values[0], values[1], values[2]);

    cutile_text_destroy(ptx);
    cutile_error_destroy(error);
    cutile_module_destroy(module);
    cutile_device_destroy(device);
    return failed;
}
