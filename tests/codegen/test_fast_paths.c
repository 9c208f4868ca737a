/* Kernels that each take one of the code generator's fast paths, at its edges, compared with the
 * CPU device. A row also names an instruction that shows that the path was taken. */
#include "cases.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name, *source, *defines, *instruction;
    double tolerance;
    /* The output first. A tensor is "TYPE[EXTENTS]", and a scalar is a number. */
    const char *arguments[MAX_CASE_ARGUMENTS];
} path_case;

#define ATTENTION(score, power)                                                      \
    "kernel attend<int BQ = 128, int BK = 64>(out f32 o[H, S, D], f16 q[H, S, D],\n" \
    "    f16 k[H, L, D], f16 v[H, L, D], f32 scale) partition(h: H, i: S by BQ) {\n" \
    "    axis d: D;\n"                                                               \
    "    f32 peak[i] = -1e30, mass[i] = 0, mix[i, d] = 0;\n"                         \
    "    for (j: L by BK) {\n"                                                       \
    "        auto product = dot<d>(q[h, i, d], k[h, j, d]);\n"                       \
    "        auto score = " score ";\n"                                              \
    "        auto top = max(peak, max<j>(score));\n"                                 \
    "        auto decay = " power "(peak - top);\n"                                  \
    "        mix *= decay;\n"                                                        \
    "        auto weight = " power "(score - top);\n"                                \
    "        mass = mass * decay + sum<j>(weight);\n"                                \
    "        mix += dot<j>((f16)weight, v[h, j, d]);\n"                              \
    "        peak = top;\n"                                                          \
    "    }\n"                                                                        \
    "    o[h, i, d] = mass > 0 ? mix / mass : 0;\n"                                  \
    "}"
#define HEADS(queries, keys) \
    "f32[2," #queries ",32]", "f16[2," #queries ",32]", "f16[2," #keys ",32]", "f16[2," #keys ",32]"
#define SCORES(name, score, defines, scale)                         \
    {                                                               \
        name, ATTENTION(score, "exp"), defines, "bar.arrive", 2e-3, \
        {                                                           \
            HEADS(200, 210), scale                                  \
        }                                                           \
    }

/* Other spellings of a product's loop. */
#define SPELLING(name, loop, instruction, depth, alpha)                              \
    {                                                                                \
        name,                                                                        \
            "kernel spelt(out f32 c[M, N], bf16 a[M, K], bf16 b[N, K], f32 alpha)\n" \
            "    partition(m: M by 128, n: N by 128) {\n"                            \
            "    f32 t[m, n] = 3;\n    " loop "\n    c[m, n] = t;\n}",               \
            "", instruction, 0,                                                      \
        {                                                                            \
            "f32[300,264]", "bf16[300," #depth "]", "bf16[264," #depth "]", alpha    \
        }                                                                            \
    }
#define DOT "dot<k>(a[m, k], b[n, k])"
#define IN_FLIGHT "wgmma.wait_group.sync.aligned \t1"

static const char gathered_keys[] =
    "kernel attend(out f32 o[S, 64], f16 q[S, 64], f16 k[L, 64], f16 v[L, 64])\n"
    "    partition(i: S by 64) {\n"
    "    axis d: 64;\n"
    "    f32 mix[i, d] = 0;\n"
    "    for (j: L by 64)\n"
    "        mix += dot<j>((f16)(dot<d>(q[i, d], k[j * 7 % L, d]) > 0), v[j, d]);\n"
    "    o[i, d] = mix;\n"
    "}";

static const char hinted_rows[] =
    "kernel peak(out f32 y[M], f32 x[M, N], bf16 w[N]) partition(m: M) {\n"
    "    f32 t = -9;\n"
    "    [[stages(3)]] for (n: N by 1024) t = max(t, max<n>(x[m, n] * w[n] - n / 1024));\n"
    "    y[m] = t;\n"
    "}";

static const char quantised[] =
    "kernel linear<type T, type W, int BN, int BK>(out f32 c[M, N], T a[M, K], W w[N, K],\n"
    "    T scale[N, cdiv(K, BK)]) partition(n: N by BN) {\n"
    "    axis m: M;\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K - 3 by BK)\n"
    "        total += dot<k>(a[m, k], (T)w[n, k]) * scale[n, k.block];\n"
    "    c[m, n] = total;\n"
    "}";

static const char quantised_columns[] =
    "kernel linear<type W>(out f32 c[M, N], bf16 a[M, K], W w[K, N]) partition(n: N by 64) {\n"
    "    axis m: M;\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by 64)\n"
    "        total += dot<k>(a[m, k], (bf16)(w[k, n] - 1));\n"
    "    c[m, n] = total;\n"
    "}";

static const char vector_product[] =
    "kernel gemv<type W>(out f32 y[N], bf16 x[K], W w[N, K]) partition(n: N by 24) {\n"
    "    f32 total[n] = 0;\n"
    "    for (k: K by 512)\n"
    "        total += dot<k>(x[k], (bf16)w[n, k]);\n"
    "    y[n] = total;\n"
    "}";

static const char matmul[] =
    "kernel matmul<int BM, int BN>(out f32 c[M, N], bf16 a[M, K], bf16 b[K, N])\n"
    "    partition(m: M by BM, n: N by BN) {\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by 64)\n"
    "        total += dot<k>(a[m, k], b[k, n]);\n"
    "    c[m, n] = total;\n"
    "}";

/* Its sum would show the rows of a stage that a cropped box leaves unwritten. */
static const char centred_product[] =
    "kernel k<int BM, int BN>(out f32 c[M, N], bf16 a[M, K], bf16 b[N, K])\n"
    "    partition(m: M by BM, n: N by BN) {\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by 64)\n"
    "        total += dot<k>(a[m, k], b[n, k]);\n"
    "    c[m, n] = total - sum<m, n>(total) / 1024;\n"
    "}";

static const char narrow_matmul[] =
    "kernel matmul<int BN>(out bf16 c[M, N], bf16 a[M, K], bf16 b[N, K])\n"
    "    partition(m: M by 128, n: N by BN) {\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by 64)\n"
    "        total += dot<k>(a[m, k], b[n, k]);\n"
    "    c[m, n] = total;\n"
    "}";

/* Each has boxes of its own height. Together they need twice the shared memory that there is. */
#define TERM(i, j)                                \
    "    { axis k: 16 * (6 * " #i " + " #j ");\n" \
    "      total += dot<k>(a[m, k + 32 * " #j "], b[k + 32 * " #i ", n]); }\n"
#define TERMS(i) TERM(i, 1) TERM(i, 2) TERM(i, 3) TERM(i, 4) TERM(i, 5) TERM(i, 6)
static const char many_dots[] =
    "kernel many(out f32 c[M, N], bf16 a[M, K], bf16 b[K, N]) partition(m: M by 64, n: N by 16) {\n"
    "    f32 total[m, n] = 0;\n" TERMS(0) TERMS(1) TERMS(2) "    c[m, n] = total;\n}";

/* The left operand of the first dot is the same in every iteration, and crowds the registers. */
static const char invariant_operand[] =
    "kernel attend(out f32 o[S, D], f32 q[S, D], f32 k[D, L], f16 v[D, L]) partition(i: S by 64) "
    "{\n"
    "    axis d: D;\n"
    "    f32 peak[i] = -1e30, mass[i] = 0, mix[d, i] = 0;\n"
    "    for (j: -12..L by 128) {\n"
    "        auto score = j <= i ? dot<d>((tf32)q[i, d], (tf32)k[d, j - 64]) : -INFINITY;\n"
    "        auto top = max(peak, max<j>(score));\n"
    "        auto weight = exp(score - top), decay = exp(peak - top);\n"
    "        mass = mass * decay + sum<j>(weight);\n"
    "        mix = mix * decay + dot<j>((f16)weight, v[d, j]);\n"
    "        peak = top;\n"
    "    }\n"
    "    o[i, d] = mix / mass;\n"
    "}";

static const char residual[] =
    "kernel residual<int BN>(inout f32 y[M, N], bf16 x[M, K], bf16 w[N, K], bf16 bias[N])\n"
    "    partition(m: M by 128, n: N by BN) {\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by 64)\n"
    "        total += dot<k>(x[m, k], w[n, k]);\n"
    "    y[m, n] += total * (1 + tanh(total + bias[n]));\n"
    "}";

static const char gated[] =
    "kernel gated<int BN>(inout f32 y[M, N], bf16 x[M, K], bf16 g[N, K], bf16 u[N, K])\n"
    "    partition(m: M by 128, n: N by BN) {\n"
    "    f32 gate[m, n] = 1, up[m, n] = 0;\n"
    "    for (k: K by 64) {\n"
    "        gate += dot<k>(x[m, k], g[n, k]);\n"
    "        up += dot<k>(x[m, k], u[n, k]);\n"
    "    }\n"
    "    y[m, n] += gate - 2 * up;\n"
    "}";

static const char normed_product[] =
    "kernel normed(out f32 y[M, N], bf16 x[M, K], bf16 w[N, K]) partition(n: N by 32) {\n"
    "    axis m: M;\n"
    "    axis whole: 8..K;\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by 128)\n"
    "        total += dot<k>(x[m, k], w[n, k]);\n"
    "    y[m, n] = total + sum<whole>(x[m, whole] + 1) + max<whole>(x[m, whole] - whole);\n"
    "}";

static const char normalise[] =
    "kernel normalise(out f32 y[M, N], bf16 x[M, N], bf16 gain[N]) partition(row: M) {\n"
    "    axis n: N;\n"
    "    auto centred = x[row, n] - sum<n>(x[row, n]) / N;\n"
    "    y[row, n] = centred / max<n>(centred) * gain[n];\n"
    "}";

/* In these two, shared memory is so scarce that an outer loop's loads share one pipeline. */
static const char shared_by_two_dots[] =
    "kernel chain(out f32 c[M, N], f16 a[M, K], f16 b[N, K], f16 v[N, N])\n"
    "    partition(m: M by 128, n: N by 128) {\n"
    "    axis j: 112;\n"
    "    auto t = max(dot<j>(a[m, j], b[n, j]), dot<j>(a[m, j + 8], b[n, j + 8]));\n"
    "    for (k: N by 32) {\n"
    "        f32 bias[m] = 0;\n"
    "        [[stages(2)]] for (r: 64 by 16) bias = max(bias, max<r>(a[m, r + k.start]));\n"
    "        axis d: k.start..K by 32;\n"
    "        t += dot<k>((f16)(dot<d>(a[m, d], b[k, d]) + bias), v[k, n]);\n"
    "    }\n"
    "    c[m, n] = t;\n"
    "}";

static const char shared_with_sums[] =
    "[[stages(2)]] kernel sums(out f32 c[M, N], f16 a[M, K], f16 b[N, K])\n"
    "    partition(m: M by 128, n: N by 128) {\n"
    "    axis j: 112;\n"
    "    auto t = max(dot<j>(a[m, j], b[n, j]), dot<j>(a[m, j + 8], b[n, j + 8]));\n"
    "    f32 u[m] = 0;\n"
    "    for (k: K by 32) {\n"
    "        u += sum<k>(a[m, k + 8]);\n"
    "        u -= sum<k>(a[m, k + 16]);\n"
    "        for (r: 64 by 16) u += sum<r>(a[m, r + k.start]);\n"
    "        t += dot<k>(a[m, k], b[n, k]);\n"
    "    }\n"
    "    c[m, n] = t + u;\n"
    "}";

static const path_case cases[] = {
    SCORES("scores", "product * scale", "", "0.3"),
    SCORES("scores with a negative scale", "scale * product", "", "-0.3"),
    SCORES("scores with no scale", "product * scale", "", "0"),
    SCORES("scores too large to fold", "product * scale", "", "3e11"),
    SCORES("scores divided", "product / scale", "BQ=192", "3"),
    SCORES("scores with a bias", "product * scale + (j % 7 < 3 ? -3e38 : 0)", "", "0.3"),
    SCORES("causal scores", "j <= i ? product * scale : -INFINITY", "BK=32", "0.3"),
    SCORES("scores masked, then scaled", "(j > i + 70 ? -INFINITY : product) * scale", "", "0.3"),
    SCORES("scores in a window", "j <= i + 99 && i - j < 150 ? product * scale : -1e30", "BK=16",
           "0.3"),
    SCORES("scores with wholly masked rows", "i < 50 || j < i - 60 ? product * scale : -1e30", "",
           "0.3"),
    SCORES("scores of an odd width", "product * scale", "BK=48", "0.3"),
    {"scores from one stage",
     ATTENTION("j <= i ? product * scale : -INFINITY", "exp"),
     "hint.stages=1",
     "vote",
     2e-3,
     {HEADS(200, 210), "0.3"}},
    {"binary scores",
     ATTENTION("product * scale", "exp2"),
     "",
     "vote",
     2e-3,
     {HEADS(256, 128), "0.3"}},
    {"scores of one tile",
     ATTENTION("product * scale", "exp"),
     "BQ=16",
     "vote",
     2e-3,
     {HEADS(20, 5), "0.3"}},

    {"signed nibbles",
     quantised,
     "T=bf16 W=i4 BN=32 BK=128",
     "fma.rn.bf16x2",
     0,
     {"f32[1,70]", "bf16[1,416]", "i4[70,416]", "bf16[70,4]"}},
    {"unsigned nibbles",
     quantised,
     "T=f16 W=u4 BN=112 BK=64",
     "fma.rn.f16x2",
     0,
     {"f32[16,300]", "f16[16,160]", "u4[300,160]", "f16[300,3]"}},
    {"nibbles in wide tiles",
     quantised,
     "T=bf16 W=i4 BN=64 BK=512",
     "fma.rn.bf16x2",
     0,
     {"f32[5,64]", "bf16[5,1056]", "i4[64,1056]", "bf16[64,3]"}},
    {"8-bit weights",
     quantised,
     "T=f16 W=f8e4m3 BN=64 BK=48",
     "ld.shared",
     0,
     {"f32[3,100]", "f16[3,160]", "f8e4m3[100,160]", "f16[100,4]"}},
    {"nibbles along the columns",
     quantised_columns,
     "W=u4",
     "ld.shared.u8",
     0,
     {"f32[8,96]", "bf16[8,200]", "u4[200,96]"}},
    {"bytes along the columns",
     quantised_columns,
     "W=i8",
     "ld.shared.u8",
     0,
     {"f32[8,96]", "bf16[8,200]", "i8[200,96]"}},

    {"reductions in pieces beside a dot",
     normed_product,
     "",
     "shfl",
     0,
     {"f32[50,40]", "bf16[50,1400]", "bf16[40,1400]"}},

    {"a vector product",
     vector_product,
     "W=bf16",
     "cp.async.bulk",
     0,
     {"f32[170]", "bf16[2600]", "bf16[170,2600]"}},
    {"a vector product of nibbles",
     vector_product,
     "W=i4",
     "cp.async.bulk",
     0,
     {"f32[170]", "bf16[2592]", "i4[170,2592]"}},

    {"multicast clusters down the rows",
     matmul,
     "BM=128 BN=256",
     "multicast",
     0,
     {"f32[500,600]", "bf16[500,328]", "bf16[328,600]"}},
    {"multicast clusters across the columns",
     matmul,
     "BM=256 BN=64",
     "multicast",
     0,
     {"f32[600,248]", "bf16[600,600]", "bf16[600,248]"}},
    {"multicast clusters of four",
     matmul,
     "BM=128 BN=192",
     "multicast",
     0,
     {"f32[500,376]", "bf16[500,392]", "bf16[392,376]"}},

    {"a pair whose second block has no rows of the last tile",
     centred_product,
     "BM=128 BN=64",
     "multicast",
     0,
     {"f32[150,200]", "bf16[150,328]", "bf16[200,328]"}},
    {"a pair whose second block has a few",
     centred_product,
     "BM=64 BN=96",
     "multicast",
     0,
     {"f32[97,339]", "bf16[97,264]", "bf16[339,264]"}},
    {"a pair whose last tile is one whole half",
     centred_product,
     "BM=128 BN=128",
     "multicast",
     0,
     {"f32[192,192]", "bf16[192,200]", "bf16[192,200]"}},
    {"two boxes to a tile, of which the last tile has part of one",
     centred_product,
     "BM=64 BN=320",
     "multicast",
     0,
     {"f32[70,400]", "bf16[70,200]", "bf16[400,200]"}},

    {"a staggered loop",
     matmul,
     "BM=128 BN=256",
     "bar.arrive",
     0,
     {"f32[700,600]", "bf16[700,264]", "bf16[264,600]"}},
    {"a loop too short to stagger",
     matmul,
     "BM=128 BN=256",
     "bar.arrive",
     0,
     {"f32[700,600]", "bf16[700,256]", "bf16[256,600]"}},
    {"work tiles in a low last raster group",
     matmul,
     "BM=64 BN=16",
     "mul.hi",
     0,
     {"f32[2360,168]", "bf16[2360,16]", "bf16[16,168]"}},

    {"ping-pong consumer groups",
     matmul,
     "BM=128 BN=96",
     "bar.arrive",
     0,
     {"f32[600,472]", "bf16[600,584]", "bf16[584,472]"}},
    {"ping-pong with an epilogue",
     residual,
     "BN=160",
     "bar.arrive",
     1e-4,
     {"f32[600,472]", "bf16[600,72]", "bf16[472,72]", "bf16[472]"}},
    {"ping-pong with one step",
     matmul,
     "BM=64 BN=208",
     "bar.arrive",
     0,
     {"f32[700,472]", "bf16[700,8]", "bf16[8,472]"}},

    {"twin dots",
     gated,
     "BN=128",
     "m64n256k16",
     0,
     {"f32[500,472]", "bf16[500,392]", "bf16[472,392]", "bf16[472,392]"}},
    {"twin dots in ping-pong",
     gated,
     "BN=104",
     "m64n208k16",
     0,
     {"f32[500,472]", "bf16[500,392]", "bf16[472,392]", "bf16[472,392]"}},
    {"twin dots after an early load",
     gated,
     "BN=24",
     "m64n48k16",
     0,
     {"f32[200,72]", "bf16[200,136]", "bf16[72,136]", "bf16[72,136]"}},
    {"an epilogue's load through the pipeline",
     residual,
     "BN=256",
     "ld.shared.v2",
     1e-4,
     {"f32[500,472]", "bf16[500,200]", "bf16[472,200]", "bf16[472]"}},
    {"an epilogue's load drawn into the cache",
     residual,
     "BN=256",
     "cp.async.bulk.prefetch",
     1e-4,
     {"f32[260,296]", "bf16[260,1160]", "bf16[296,1160]", "bf16[296]"}},
    {"stores in boxes of four widths",
     narrow_matmul,
     "BN=184",
     "global.shared::cta",
     0,
     {"bf16[200,472]", "bf16[200,72]", "bf16[472,72]"}},
    {"stores in boxes of three widths",
     matmul,
     "BM=128 BN=248",
     "global.shared::cta",
     0,
     {"f32[200,472]", "bf16[200,72]", "bf16[72,472]"}},
    {"an operand that outlives an iteration",
     invariant_operand,
     "",
     "xor.b32",
     2e-3,
     {"f32[320,128]", "f32[320,128]", "f32[128,320]", "f16[128,320]"}},
    {"more asynchronous loads than tensor maps",
     many_dots,
     "",
     "cp.async.cg",
     0,
     {"f32[70,24]", "bf16[70,1200]", "bf16[1200,24]"}},
    SPELLING("scaled dots", "for (k: K by 64) t -= alpha * " DOT ";", IN_FLIGHT, 456, "0.5"),
    SPELLING("an infinite scale of no dots", "for (k: K - 64 by 64) t += " DOT " * alpha;",
             IN_FLIGHT, 64, "inf"),
    SPELLING("a difference of dots",
             "for (k: K by 64) t -= " DOT " - dot<k>(a[m, k + 8], b[n, k]);", IN_FLIGHT, 456, "0"),
    SPELLING("a while loop",
             "int at = 8; while (at < K) { axis k: at..K by 64; t += " DOT "; at += 64; } t += at;",
             IN_FLIGHT, 464, "0"),
    SPELLING("a loop that counts down",
             "for (int at = K - 64; at > -64; at -= 128) { axis k: at..K by 64; t += " DOT "; }",
             IN_FLIGHT, 456, "0"),
    SPELLING("a loop that opens with a break",
             "for (k: K by 64) { if (k.block >= 2 * m.block) break; t += " DOT "; }", IN_FLIGHT,
             456, "0"),
    SPELLING("a conversion in each consumer group",
             "f32 s[m] = 0; for (k: K by 64) { t += " DOT "; s += sum<k>(a[m, k]); } t *= s;",
             "bar.arrive", 200, "0"),
    {"accumulators that are seldom rescaled",
     ATTENTION("product * scale", "exp"),
     "",
     "vote",
     2e-3,
     {"f32[1,130,128]", "f16[1,130,128]", "f16[1,1500,128]", "f16[1,1500,128]", "0.2"}},
    {"a rotated loop with gathered keys",
     gathered_keys,
     "",
     "cp.async.cg",
     0,
     {"f32[70,64]", "f16[70,64]", "f16[600,64]", "f16[600,64]"}},
    {"a chain of dots that share a pipeline",
     shared_by_two_dots,
     "",
     "cp.async.bulk",
     0,
     {"f32[136,136]", "f16[136,200]", "f16[136,200]", "f16[136,136]"}},
    {"a dot that shares its pipeline with sums",
     shared_with_sums,
     "",
     "cp.async.bulk",
     0,
     {"f32[136,136]", "f16[136,200]", "f16[136,200]"}},
    {"a hinted loop with no dot",
     hinted_rows,
     "",
     "cp.async.cg",
     0,
     {"f32[3]", "f32[3,5000]", "bf16[5000]"}},
    {"rows across a cluster",
     normalise,
     "",
     "st.async",
     1e-5,
     {"f32[3,40000]", "bf16[3,40000]", "bf16[40000]"}},
};

/* Small multiples of 1/8, whose products add exactly. */
static cutile_tensor *make_tensor(const char *text, uint64_t seed)
{
    const char *at = strchr(text, '[');
    cutile_dtype type = cutile_dtype_from_name(format_text("%.*s", (int)(at - text), text));
    int64_t shape[CUTILE_MAX_RANK];
    size_t rank = 0, count = 1;
    for (char *end; *at != ']'; at = end)
        count *= (size_t)(shape[rank++] = strtoll(at + 1, &end, 10));
    double *values = scratch(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (double)(random_below(&seed, 16) - (text[0] == 'u' ? 0 : 8)) /
                    (cutile_dtype_is_float(type) ? 8 : 1);
    return tensor_from(type, CUTILE_F64, values, shape, rank);
}

static void assert_takes_path(const path_case *c, cutile_kernel *kernel, const cutile_arg *args,
                              size_t count)
{
    cutile_emit_options options = {
        .size = sizeof options, .arch = 90, .args = args, .arg_count = count};
    char *ptx;
    SUCCEEDS(cutile_emit, kernel, &options, &ptx);
    bool found = strstr(ptx, c->instruction) != NULL;
    cutile_text_destroy(ptx);
    if (!found)
        fail_msg("the PTX has no %s", c->instruction);
}

static cutile_device *cpu;

static cutile_tensor *run(const path_case *c, bool overlapped)
{
    cutile_arg args[MAX_CASE_ARGUMENTS];
    cutile_tensor *output = make_tensor(c->arguments[0], 1);
    size_t count = 1;
    args[0] = arg(output);
    for (; count < MAX_CASE_ARGUMENTS && c->arguments[count]; count++)
        args[count] = strchr(c->arguments[count], '[')
                          ? arg(make_tensor(c->arguments[count], count + 1))
                          : cutile_float_arg(strtod(c->arguments[count], NULL));
    if (overlapped) /* the weights, where there are some */
        args[2] = cutile_settled_arg(args[2].value.tensor);
    cutile_launch_options options = {.size = sizeof options, .overlaps_earlier = overlapped};
    cutile_kernel *kernel = compile_kernel(c->source, c->defines);
    if (device != cpu)
        assert_takes_path(c, kernel, args, count);
    SUCCEEDS(cutile_launch, kernel, args, count, &options);
    SUCCEEDS(cutile_synchronize, device, NULL);
    check_guards();
    return output;
}

static void agrees_with_the_cpu(void **state)
{
    const path_case *c = *state;
    cutile_device *gpu = device;
    device = cpu;
    const cutile_tensor *reference = run(c, false);
    size_t count = element_count(reference), wrong = 0;
    double *expected = test_malloc(count * sizeof *expected);
    memcpy(expected, read_doubles(reference), count * sizeof *expected);
    release_test_resources(state);
    device = gpu;

    for (int overlapped = 0; overlapped < 2; overlapped++) {
        const double *found = read_doubles(run(c, overlapped));
        for (size_t i = 0; i < count; i++)
            if (!(fabs(found[i] - expected[i]) <= c->tolerance) && wrong++ == 0)
                print_error("element %zu is %g, but should be %g\n", i, found[i], expected[i]);
    }
    test_free(expected);
    assert_int_equal(wrong, 0);
}

int main(int argc, char **argv)
{
    if (cutile_device_open("cpu", &cpu, NULL) != CUTILE_OK)
        return 1;
    int status = run_rows(argc, argv, agrees_with_the_cpu, cases, sizeof cases[0], COUNT_OF(cases));
    cutile_device_destroy(cpu);
    return status;
}
