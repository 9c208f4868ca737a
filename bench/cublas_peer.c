#include "cublas_peer.h"

#include <dlfcn.h>
#include <stdlib.h>

/* The little of cuBLAS that is used, so that the build needs no download of it. Its enumerations
 * are passed as int, and a status of 0 is success. */
enum { OP_N = 0, OP_T = 1, TYPE_BF16 = 14, COMPUTE_32F = 68, DEFAULT_ALGORITHM = -1 };

#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
_Static_assert(OP_N == (int)CUBLAS_OP_N && OP_T == (int)CUBLAS_OP_T &&
                   TYPE_BF16 == (int)CUDA_R_16BF && COMPUTE_32F == (int)CUBLAS_COMPUTE_32F &&
                   DEFAULT_ALGORITHM == (int)CUBLAS_GEMM_DEFAULT,
               "these must be cuBLAS's values");
#endif

/* What cuBLAS's manual recommends for Hopper. */
enum { WORKSPACE_BYTES = 32 << 20 };

struct cublas_peer {
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, cutile_stream stream);
    int (*set_workspace)(void *handle, void *workspace, size_t bytes);
    int (*gemm)(void *handle, int op_a, int op_b, int m, int n, int k, const void *alpha,
                const void *a, int a_type, int lda, const void *b, int b_type, int ldb,
                const void *beta, void *c, int c_type, int ldc, int compute_type, int algorithm);
    cutile_device *device;
    void *handle, *workspace;
};

static bool cublas_succeeded(int status, const char *call, failure *why)
{
    return status == 0 || fail_with(why, "%s gave status %d", call, status);
}

static void *open_library(void)
{
    static const char *const names[] = {
        "libcublas.so.13", "/usr/local/cuda/lib64/libcublas.so.13",
        "libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so.12",
        "libcublas.so",
    };
    const char *chosen = getenv("CUTILE_BENCH_CUBLAS");
    if (chosen)
        return dlopen(chosen, RTLD_NOW);
    void *library = NULL;
    for (int i = 0; !library && i < COUNT(names); i++)
        library = dlopen(names[i], RTLD_NOW);
    return library;
}

static bool load_functions(cublas_peer *peer, failure *why)
{
    void *library = open_library();
    if (library && (peer->create = dlsym(library, "cublasCreate_v2")) &&
        (peer->destroy = dlsym(library, "cublasDestroy_v2")) &&
        (peer->set_stream = dlsym(library, "cublasSetStream_v2")) &&
        (peer->set_workspace = dlsym(library, "cublasSetWorkspace_v2")) &&
        (peer->gemm = dlsym(library, "cublasGemmEx")))
        return true;
    fail_with(why, "%s; CUTILE_BENCH_CUBLAS can give the library's path", dlerror());
    return false;
}

cublas_peer *cublas_peer_create(cutile_device *device, cutile_stream stream, failure *why)
{
    cublas_peer *peer = calloc(1, sizeof *peer);
    if (!peer) {
        fail_with(why, "out of memory");
        return NULL;
    }
    peer->device = device;
    /* Setting the stream drops the workspace, so it comes first. */
    if (load_functions(peer, why) &&
        cublas_succeeded(peer->create(&peer->handle), "cublasCreate", why) &&
        cublas_succeeded(peer->set_stream(peer->handle, stream), "cublasSetStream", why) &&
        LIBRARY(why, cutile_allocate, device, WORKSPACE_BYTES, &peer->workspace) &&
        cublas_succeeded(peer->set_workspace(peer->handle, peer->workspace, WORKSPACE_BYTES),
                         "cublasSetWorkspace", why))
        return peer;
    cublas_peer_destroy(peer);
    return NULL;
}

void cublas_peer_destroy(cublas_peer *peer)
{
    if (!peer)
        return;
    if (peer->handle)
        peer->destroy(peer->handle);
    if (peer->workspace)
        cutile_free(peer->device, peer->workspace);
    free(peer);
}

/* cuBLAS is column-major, so it computes the transpose of C, from B and then A. */
static bool launch_gemm(const contender *self, int copy, failure *why)
{
    const cublas_peer *peer = self->state;
    const operands *o = self->operands;
    int m = (int)o->problem.sizes[0], n = (int)o->problem.sizes[1], k = (int)o->problem.sizes[2];
    bool b_is_nk = o->problem.workload->peer == PEER_CUBLAS_NK;
    void *c = operand_address(o, copy, 0);
    const void *a = operand_address(o, copy, 1), *b = operand_address(o, copy, 2);
    const float one = 1, zero = 0;
    int status = peer->gemm(peer->handle, b_is_nk ? OP_T : OP_N, OP_N, n, m, k, &one, b, TYPE_BF16,
                            b_is_nk ? k : n, a, TYPE_BF16, k, &zero, c, TYPE_BF16, n, COMPUTE_32F,
                            DEFAULT_ALGORITHM);
    return cublas_succeeded(status, "cublasGemmEx", why);
}

contender cublas_contender(cublas_peer *peer, const operands *o)
{
    return (contender){"cuBLAS", o, launch_gemm, peer};
}
