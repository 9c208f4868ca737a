/* Compiles an add and a matrix product, launches them, checks the results and prints their speed.
 * Usage: quickstart [auto | cpu | cuda | cuda:N] */
#include <cutile/cutile.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const char source[] = "kernel add<type T>(out T z[N], T x[N], T y[N])\n"
                             "    partition(i: N by auto)\n"
                             "{\n"
                             "    z[i] = x[i] + y[i];\n"
                             "}\n"
                             "\n"
                             "kernel matmul<type T>(out T c[M, N], T a[M, K], T b[K, N])\n"
                             "    partition(m: M by auto, n: N by auto)\n"
                             "{\n"
                             "    f32 total[m, n] = 0;\n"
                             "    for (k: K by auto)\n"
                             "        total += dot<k>(a[m, k], b[k, n]);\n"
                             "    c[m, n] = total;\n"
                             "}\n";

/* Every call that can fail takes the address of an error last. */
#define MUST(function, ...)                                  \
    do {                                                     \
        cutile_error *error = NULL;                          \
        if (function(__VA_ARGS__, &error) != CUTILE_OK)      \
            give_up(#function, cutile_error_message(error)); \
    } while (0)

_Noreturn static void give_up(const char *step, const char *message)
{
    fprintf(stderr, "quickstart: %s: %s\n", step, message);
    exit(1);
}

/* A tensor on the device, and its values on the host. */
typedef struct array {
    cutile_tensor tensor;
    size_t count;
    float *values;
    void *raw; /* the values in the tensor's type */
} array;

/* Random multiples of 1/128 from -1 to 1, which bf16 holds exactly. */
static array random_array(cutile_device *device, cutile_dtype type, int rank, const int64_t *shape,
                          uint64_t seed)
{
    array a;
    MUST(cutile_tensor_allocate, device, type, rank, shape, &a.tensor);
    size_t bytes = cutile_tensor_bytes(&a.tensor);
    a.count = bytes / (size_t)(cutile_dtype_bits(type) / 8);
    a.values = malloc(a.count * sizeof *a.values);
    a.raw = malloc(bytes);
    if (!a.values || !a.raw)
        give_up("malloc", "out of memory");
    for (size_t i = 0; i < a.count; i++) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        a.values[i] = (float)(seed >> 56) / 128 - 1;
    }
    MUST(cutile_convert, a.raw, type, a.values, CUTILE_F32, a.count);
    MUST(cutile_copy_to_device, device, a.tensor.data, a.raw, bytes, NULL);
    return a;
}

static void download(array *a)
{
    const cutile_tensor *t = &a->tensor;
    MUST(cutile_copy_to_host, t->device, a->raw, t->data, cutile_tensor_bytes(t), NULL);
    MUST(cutile_convert, a->values, CUTILE_F32, a->raw, t->type, a->count);
}

static void release(array *a)
{
    cutile_free(a->tensor.device, a->tensor.data);
    free(a->values);
    free(a->raw);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Prints the grid, and gives the seconds that one launch takes. */
static double run(cutile_device *device, cutile_kernel *kernel, const cutile_arg *args, int repeats)
{
    cutile_plan *plan;
    MUST(cutile_query, kernel, args, 3, &plan);
    for (int i = 0; i < plan->grid_rank; i++)
        printf("%s%" PRId64, i ? " x " : "grid of ", plan->grid[i]);
    cutile_plan_destroy(plan);

    /* The first launch compiles machine code for these types and alignments. */
    MUST(cutile_launch, kernel, args, 3, NULL);
    MUST(cutile_synchronize, device, NULL);
    double start = now();
    for (int i = 0; i < repeats; i++)
        MUST(cutile_launch, kernel, args, 3, NULL);
    MUST(cutile_synchronize, device, NULL);
    return (now() - start) / repeats;
}

static void show_add(cutile_device *device, cutile_module *module, int64_t n, int width,
                     int repeats)
{
    array z = random_array(device, CUTILE_F32, 1, &n, 1);
    array x = random_array(device, CUTILE_F32, 1, &n, 2);
    array y = random_array(device, CUTILE_F32, 1, &n, 3);

    /* Each block owns `width` elements of z, so the grid has n / width blocks. */
    cutile_arg args[] = {cutile_partition(&z.tensor, width), cutile_tensor_arg(&x.tensor),
                         cutile_tensor_arg(&y.tensor)};
    printf("add, f32, %" PRId64 " by %d: ", n, width);
    double seconds = run(device, cutile_module_kernel(module, "add"), args, repeats);

    download(&z);
    for (size_t i = 0; i < z.count; i++)
        if (z.values[i] != x.values[i] + y.values[i])
            give_up("add", "wrong result");
    printf(", correct, %.1f us, %.1f GB/s\n", seconds * 1e6, 12 * (double)n / seconds / 1e9);
    release(&z);
    release(&x);
    release(&y);
}

static void show_matmul(cutile_device *device, cutile_module *module, int64_t n, int repeats)
{
    const int64_t shape[] = {n, n};
    array c = random_array(device, CUTILE_BF16, 2, shape, 4);
    array a = random_array(device, CUTILE_BF16, 2, shape, 5);
    array b = random_array(device, CUTILE_BF16, 2, shape, 6);

    cutile_arg args[] = {cutile_tensor_arg(&c.tensor), cutile_tensor_arg(&a.tensor),
                         cutile_tensor_arg(&b.tensor)};
    printf("matmul, bf16, %" PRId64 " cubed: ", n);
    double seconds = run(device, cutile_module_kernel(module, "matmul"), args, repeats);

    /* Check one element in every row and column. */
    download(&c);
    for (int64_t row = 0; row < n; row++) {
        int64_t column = row * 37 % n;
        double wanted = 0;
        for (int64_t k = 0; k < n; k++)
            wanted += a.values[row * n + k] * b.values[k * n + column];
        if (!(fabs(c.values[row * n + column] - wanted) <= fabs(wanted) / 128 + 0.01))
            give_up("matmul", "wrong result");
    }
    printf(", correct, %.1f us, %.1f GFLOP/s\n", seconds * 1e6, 2 * pow(n, 3) / seconds / 1e9);
    release(&c);
    release(&a);
    release(&b);
}

int main(int argc, char **argv)
{
    cutile_device *device;
    cutile_device_info info = {.size = sizeof info};
    MUST(cutile_device_open, argc > 1 ? argv[1] : "auto", &device);
    MUST(cutile_device_describe, device, &info);
    printf("device: %s, %s\n", info.name, info.model);
    if (cutile_device_passed_over(device))
        printf("a GPU was passed over: %s\n", cutile_device_passed_over(device));

    /* Parses, type-checks, and proves that no two blocks touch the same output element. */
    cutile_module *module;
    MUST(cutile_compile, device, source, NULL, &module);

    bool on_gpu = info.compute_capability > 0;
    int repeats = on_gpu ? 20 : 2;
    show_add(device, module, 1024, 128, repeats);
    show_add(device, module, on_gpu ? 1 << 26 : 1 << 20, 1024, repeats);
    show_matmul(device, module, on_gpu ? 4096 : 512, repeats);

    cutile_module_destroy(module);
    cutile_device_destroy(device);
    return 0;
}
