/* What the library costs a host program, and whether it shares the host's graphs with cuBLAS. */
#include "cublas_peer.h"
#include "driver.h"
#include "runtime/device/stopwatch.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char source[] =
    "kernel add<type T>(out T z[M, N], T x[M, N], T y[M, N]) partition(m: M by 8, n: N by 128)\n"
    "{\n"
    "    z[m, n] = x[m, n] + y[m, n];\n"
    "}\n"
    "kernel add_vectors(out f32 z[N], f32 x[N], f32 y[N]) partition(i: N by 1024)\n"
    "{\n"
    "    z[i] = x[i] + y[i];\n"
    "}\n"
    "kernel matmul<type T>(out T c[M, N], T a[M, K], T b[K, N]) partition(m: M by 128, n: N by "
    "256)\n"
    "{\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by 64)\n"
    "        total += dot<k>(a[m, k], b[k, n]);\n"
    "    c[m, n] = total;\n"
    "}\n"
    "kernel chosen<type T>(out T c[M, N], T a[M, K], T b[K, N])\n"
    "    partition(m: M by auto, n: N by auto)\n"
    "{\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by auto)\n"
    "        total += dot<k>(a[m, k], b[k, n]);\n"
    "    c[m, n] = total;\n"
    "}\n";

enum { M = 128, N = 256, K = 64, ROUNDS = 301, BURST = 100 };
enum { C, A, B, X, D, TENSORS }; /* cuBLAS takes the first three */

typedef struct {
    cutile_device *device;
    cutile_module *module;
    cutile_launch_options launch;
    driver cu;
    operands memory;
    cutile_tensor tensors[TENSORS];
    failure why;
} host;

static bool open_host(host *h)
{
    static const int64_t shapes[TENSORS][2] = {{M, N}, {M, K}, {K, N}, {M, K}, {M, N}};
    static const workload product = {.peer = PEER_CUBLAS_KN};
    enum { ROOM = M * N * 4 };
    void *memory;
    h->launch.size = sizeof h->launch;
    if (!LIBRARY(&h->why, cutile_device_open, "cuda", &h->device) ||
        !driver_load(&h->cu, h->device, &h->why) ||
        !LIBRARY(&h->why, cutile_stream_create, h->device, &h->launch.stream) ||
        !LIBRARY(&h->why, cutile_allocate, h->device, (size_t)TENSORS * ROOM, &memory))
        return false;
    h->memory = (operands){.problem = {.workload = &product, .sizes = {M, N, K}},
                           .memory = memory,
                           .offsets = {0, ROOM, (size_t)2 * ROOM}};
    for (size_t t = 0; t < TENSORS; t++)
        h->tensors[t] =
            cutile_tensor_view(h->device, h->memory.memory + t * ROOM, CUTILE_BF16, 2, shapes[t]);
    return LIBRARY(&h->why, cutile_synchronize, h->device, NULL);
}

static bool compile(host *h)
{
    cutile_compile_options options = {.size = sizeof options, .deferred = true};
    return LIBRARY(&h->why, cutile_compile, h->device, source, &options, &h->module);
}

static bool launch(host *h, const char *name, int first, int second, int third)
{
    cutile_arg args[] = {cutile_tensor_arg(&h->tensors[first]),
                         cutile_tensor_arg(&h->tensors[second]),
                         cutile_tensor_arg(&h->tensors[third])};
    return LIBRARY(&h->why, cutile_launch, cutile_module_kernel(h->module, name), args, 3,
                   &h->launch);
}

static bool finish(host *h)
{
    return LIBRARY(&h->why, cutile_synchronize, h->device, h->launch.stream);
}

static bool time_first_product(host *h)
{
    double start = ct_host_seconds();
    cutile_counters counters = {.size = sizeof counters};
    if (!compile(h) || !launch(h, "matmul", C, A, B) || !finish(h) ||
        !LIBRARY(&h->why, cutile_module_counters, h->module, &counters))
        return false;
    printf("from source to a finished product: %.2f ms, %s\n", (ct_host_seconds() - start) * 1e3,
           counters.cache_hits ? "from the disk cache" : "compiled");
    return true;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_microseconds(double *bursts)
{
    qsort(bursts, ROUNDS, sizeof *bursts, ascending);
    return bursts[ROUNDS / 2] / BURST * 1e6;
}

/* A captured launch gives the very function, grid and parameters to launch without the library. */
static bool read_bare_launch(host *h, CUgraph graph, CUDA_KERNEL_NODE_PARAMS *bare)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(cuGraphGetNodes) *get_nodes = dlsym(library, "cuGraphGetNodes");
    __typeof__(cuGraphKernelNodeGetParams) *get_parameters =
        dlsym(library, "cuGraphKernelNodeGetParams_v2");
    if (!get_nodes || !get_parameters)
        return fail_with(&h->why, "the driver cannot describe a graph");
    CUgraphNode node;
    size_t count = 1;
    return driver_succeeded(&h->cu, get_nodes(graph, &node, &count), "cuGraphGetNodes", &h->why) &&
           driver_succeeded(&h->cu, get_parameters(node, bare), "cuGraphKernelNodeGetParams",
                            &h->why);
}

static bool time_launches(host *h, const char *label, const char *name,
                          const cutile_tensor *tensors)
{
    const driver *cu = &h->cu;
    cutile_stream stream = h->launch.stream;
    cutile_kernel *kernel = cutile_module_kernel(h->module, name);
    cutile_arg args[] = {cutile_tensor_arg(&tensors[0]), cutile_tensor_arg(&tensors[1]),
                         cutile_tensor_arg(&tensors[2])};
    CUgraph graph;
    CUDA_KERNEL_NODE_PARAMS bare = {0};
    if (!DRIVER(cu, &h->why, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL) ||
        !LIBRARY(&h->why, cutile_launch, kernel, args, 3, &h->launch) ||
        !DRIVER(cu, &h->why, cuStreamEndCapture, stream, &graph) ||
        !read_bare_launch(h, graph, &bare))
        return false;

    double ours[ROUNDS], theirs[ROUNDS];
    int failures = 0;
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        double start = ct_host_seconds();
        for (int i = 0; i < BURST; i++)
            failures += turn % 2
                            ? cutile_launch(kernel, args, 3, &h->launch, NULL) != CUTILE_OK
                            : cu->cuLaunchKernel(bare.func, bare.gridDimX, 1, 1, bare.blockDimX, 1,
                                                 1, bare.sharedMemBytes, stream, bare.kernelParams,
                                                 NULL) != CUDA_SUCCESS;
        (turn % 2 ? ours : theirs)[turn / 2] = ct_host_seconds() - start;
        if (!finish(h))
            return false;
    }
    cu->cuGraphDestroy(graph);
    double with = median_microseconds(ours), without = median_microseconds(theirs);
    printf("%-12s cutile_launch %.3f us, cuLaunchKernel %.3f us: %+.3f us\n", label, with, without,
           with - without);
    return failures == 0 || fail_with(&h->why, "%d launches failed", failures);
}

/* The handle whose widths are defined as those that the compiler chooses for these arguments. */
static bool define_widths(host *h, cutile_kernel **kernel, const cutile_arg *args)
{
    cutile_plan *plan;
    bool is_defined = LIBRARY(&h->why, cutile_query, *kernel, args, 3, &plan);
    for (int g = 1; is_defined && g < plan->signature->generic_count; g++) {
        char define[64];
        const cutile_generic *width = &plan->signature->generics[g];
        snprintf(define, sizeof define, "%s=%lld", width->name, (long long)width->value);
        is_defined =
            LIBRARY(&h->why, cutile_specialize, *kernel, (const char *[]){define}, 1, kernel);
    }
    cutile_plan_destroy(plan);
    return is_defined;
}

/* Launches take turns between all the rows and `other_rows` of them. */
static bool time_choosing(host *h, const char *label, int64_t other_rows)
{
    cutile_tensor c = h->tensors[C], a = h->tensors[A];
    c.shape[0] = a.shape[0] = other_rows;
    cutile_arg b = cutile_tensor_arg(&h->tensors[B]);
    cutile_arg args[2][3] = {
        {cutile_tensor_arg(&h->tensors[C]), cutile_tensor_arg(&h->tensors[A]), b},
        {cutile_tensor_arg(&c), cutile_tensor_arg(&a), b}};
    cutile_kernel *open = cutile_module_kernel(h->module, "chosen");
    cutile_kernel *kernels[2][2] = {{open, open}, {open, open}};
    if (!define_widths(h, &kernels[1][0], args[0]) || !define_widths(h, &kernels[1][1], args[1]))
        return false;

    double bursts[2][ROUNDS];
    int failures = 0;
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        double start = ct_host_seconds();
        for (int i = 0; i < BURST; i++)
            failures += cutile_launch(kernels[turn % 2][i % 2], args[i % 2], 3, &h->launch, NULL) !=
                        CUTILE_OK;
        bursts[turn % 2][turn / 2] = ct_host_seconds() - start;
        if (!finish(h))
            return false;
    }
    double chosen = median_microseconds(bursts[0]), defined = median_microseconds(bursts[1]);
    printf("%-12s auto widths %.3f us, defined widths %.3f us: %+.3f us\n", label, chosen, defined,
           chosen - defined);
    return failures == 0 || fail_with(&h->why, "%d launches failed", failures);
}

static bool time_all_launches(host *h)
{
    cutile_tensor vectors[3], matrices[3], transposed[3], interleaved[3];
    for (int t = 0; t < 3; t++) {
        void *data = h->tensors[t].data;
        vectors[t] = cutile_tensor_view(h->device, data, CUTILE_F32, 1, (int64_t[]){1024});
        matrices[t] = cutile_tensor_view(h->device, data, CUTILE_BF16, 2, (int64_t[]){8, 128});
        transposed[t] = interleaved[t] = matrices[t];
        transposed[t].strides[0] = 1;
        transposed[t].strides[1] = 8;
        /* Columns of one buffer, as a fused projection leaves queries, keys and values. */
        interleaved[t].data = (uint16_t *)h->tensors[0].data + (ptrdiff_t)t * 128;
        interleaved[t].strides[0] = INT64_C(3) * 128;
    }
    cutile_tensor in_place[] = {matrices[0], matrices[0], matrices[1]};
    cutile_tensor broadcast[] = {matrices[0], matrices[1], matrices[2]};
    broadcast[2].strides[0] = 0;
    cutile_tensor reversed[] = {matrices[0], matrices[1], matrices[2]};
    reversed[2].data = (uint16_t *)reversed[2].data + (ptrdiff_t)7 * 128;
    reversed[2].strides[0] = -128;
    return compile(h) && time_launches(h, "vectors", "add_vectors", vectors) &&
           time_launches(h, "matrices", "add", matrices) &&
           time_launches(h, "in place", "add", in_place) &&
           time_launches(h, "transposed", "add", transposed) &&
           time_launches(h, "interleaved", "add", interleaved) &&
           time_launches(h, "broadcast", "add", broadcast) &&
           time_launches(h, "reversed", "add", reversed) &&
           time_launches(h, "tensor maps", "matmul", h->tensors) &&
           time_choosing(h, "one shape", M) && time_choosing(h, "two shapes", 1);
}

/* From -1 to 1, so that every sum is exact in bf16. */
static bool upload(host *h, int tensor, float *values, int count, unsigned *seed)
{
    static uint16_t narrow[K * N];
    for (int i = 0; i < count; i++)
        values[i] = (float)(rand_r(seed) % 3 - 1);
    return LIBRARY(&h->why, cutile_convert, narrow, CUTILE_BF16, values, CUTILE_F32,
                   (size_t)count) &&
           LIBRARY(&h->why, cutile_copy_to_device, h->device, h->tensors[tensor].data, narrow,
                   (size_t)count * sizeof *narrow, h->launch.stream);
}

static bool replay_and_check(host *h, CUgraphExec graph, unsigned seed)
{
    static float x[M * K], b[K * N], found[M * N];
    static uint16_t narrow[M * N];
    if (!upload(h, X, x, M * K, &seed) || !upload(h, B, b, K * N, &seed) ||
        !DRIVER(&h->cu, &h->why, cuGraphLaunch, graph, h->launch.stream) ||
        !LIBRARY(&h->why, cutile_copy_to_host, h->device, narrow, h->tensors[C].data, sizeof narrow,
                 h->launch.stream) ||
        !LIBRARY(&h->why, cutile_convert, found, CUTILE_F32, narrow, CUTILE_BF16, (size_t)M * N))
        return false;
    for (int i = 0; i < M * N; i++) {
        float expected = 0;
        for (int k = 0; k < K; k++)
            expected += 4 * x[i / N * K + k] * b[k * N + i % N];
        if (found[i] != expected)
            return fail_with(&h->why, "element %d is %g, not %g", i, found[i], expected);
    }
    return true;
}

/* a = x + x; c = a b by cuBLAS; d = a b; c += d. The kernels compile during the capture. */
static bool share_a_graph(host *h)
{
    const driver *cu = &h->cu;
    cutile_stream stream = h->launch.stream;
    cublas_peer *peer = cublas_peer_create(h->device, stream, &h->why);
    contender cublas = cublas_contender(peer, &h->memory);
    CUgraph graph;
    CUgraphExec executable;
    h->launch.overlaps_earlier = true;
    bool passed =
        peer && compile(h) && cublas.launch(&cublas, 0, &h->why) && finish(h) &&
        DRIVER(cu, &h->why, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL) &&
        launch(h, "add", A, X, X) && cublas.launch(&cublas, 0, &h->why) &&
        launch(h, "matmul", D, A, B) && launch(h, "add", C, C, D) &&
        DRIVER(cu, &h->why, cuStreamEndCapture, stream, &graph) &&
        DRIVER(cu, &h->why, cuGraphInstantiateWithFlags, &executable, graph, 0);
    for (unsigned seed = 1; passed && seed <= 10; seed++)
        passed = replay_and_check(h, executable, seed);
    if (passed)
        puts("a graph of three launches and a cuBLAS product is right in 10 replays");
    cublas_peer_destroy(peer);
    return passed;
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        bool (*run)(host *);
    } trials[] = {
        {"launch", time_all_launches}, {"first", time_first_product}, {"graph", share_a_graph}};
    static host h;
    for (int i = 0; i < COUNT(trials); i++) {
        if (count != 2 || strcmp(words[1], trials[i].name) != 0)
            continue;
        if (open_host(&h) && trials[i].run(&h))
            return 0;
        fprintf(stderr, "cutile-embedding: %s\n", h.why.message);
        return h.device ? 1 : 77; /* a skipped test, where there is no GPU */
    }
    fputs("Usage: cutile-embedding launch|first|graph\n", stderr);
    return 2;
}
