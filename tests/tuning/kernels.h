/* Kernels whose fastest settings are known, on any device. */
#ifndef TESTS_TUNING_KERNELS_H
#define TESTS_TUNING_KERNELS_H

/* Adds x to y, after DELAY steps that change nothing if `one` is 1. */
#define DELAYED_KERNEL(generics, clauses, last_statements)                          \
    "kernel delayed<" generics ">(inout f32 y[N], f32 x[N], f32 one) " clauses "\n" \
    "    partition(i: N by 32)\n"                                                   \
    "{\n"                                                                           \
    "    f32 v[i] = x[i];\n"                                                        \
    "    for (step: DELAY) v = max(v * one, -1000);\n"                              \
    "    y[i] += v;\n" last_statements "}\n"

#define DELAYED_SOURCE DELAYED_KERNEL("int DELAY = {4000, 1, 2000}", "", "")

#define MATMUL_SOURCE(generics)                                                \
    "kernel matmul<" generics ">(out f32 c[M, N], f16 a[M, K], f16 b[K, N])\n" \
    "    partition(m: M by BM, n: N by BN)\n"                                  \
    "{\n"                                                                      \
    "    f32 total[m, n] = 0;\n"                                               \
    "    for (k: K by 32) total += dot<k>(a[m, k], b[k, n]);\n"                \
    "    c[m, n] = total;\n"                                                   \
    "}\n"

#endif
