/* Sources that several suites use. */
#ifndef TESTS_API_KERNELS_H
#define TESTS_API_KERNELS_H

#define ADD_SOURCE                                                  \
    "kernel add<type T, int B = 128>(out T z[N], T x[N], T y[N])\n" \
    "    partition(i: N by B)\n"                                    \
    "{\n"                                                           \
    "    z[i] = x[i] + y[i];\n"                                     \
    "}\n"

#define COPY_SOURCE                                                            \
    "kernel copy<type T, int BM = 4, int BN = 32>(out T y[M, N], T x[M, N])\n" \
    "    partition(m: M by BM, n: N by BN)\n"                                  \
    "{\n"                                                                      \
    "    y[m, n] = x[m, n];\n"                                                 \
    "}\n"

#define ROW_SUM_SOURCE                                            \
    "kernel row_sum(out f32 y[M], f32 x[M, N]) partition(m: M)\n" \
    "{\n"                                                         \
    "    axis n: N;\n"                                            \
    "    y[m] = sum<n>(x[m, n]);\n"                               \
    "}\n"

#define POSITIVE_SOURCE                                               \
    "kernel positive(out f32 y[N], f32 x[N]) partition(i: N by 64)\n" \
    "{\n"                                                             \
    "    assert(x[i] > 0);\n"                                         \
    "    y[i] = x[i];\n"                                              \
    "}\n"

#define RACING_SOURCE                                                  \
    "kernel racing(out f32 total[1], f32 x[N]) partition(i: N by 8)\n" \
    "{\n"                                                              \
    "    total[0] = sum<i>(x[i]);\n"                                   \
    "}\n"

#endif
