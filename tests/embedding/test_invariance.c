/* With `batch_invariant`, a launch on a prefix of a partitioned axis gives the prefix's bits. Each
 * length has contiguous tensors of its own, so its key differs as a real batch's would. */
#include "harness.h"

#include <string.h>

enum { MOST_RANK = 4, MOST_TENSORS = 4, LONGEST = 136, SHIFTED = 24 };
enum { CUT = -1 }; /* stands in a shape for the length that varies */

typedef struct {
    const char *source, *kernel;
    cutile_dtype type;
    int64_t shapes[MOST_TENSORS][MOST_RANK]; /* the result first; each ends with a 0, or is full */
    bool has_scalar;
} subject;

static const int64_t lengths[] = {LONGEST, 1, 2, 7, 8, 64, 67, SHIFTED}; /* that one last */

typedef struct {
    size_t rank;
    int64_t shape[MOST_RANK], count;
} layout;

static layout layout_for(const int64_t *shape, int64_t length)
{
    layout l = {.count = 1};
    for (; l.rank < MOST_RANK && shape[l.rank]; l.rank++)
        l.count *= l.shape[l.rank] = shape[l.rank] == CUT ? length : shape[l.rank];
    return l;
}

/* Where an element lies in the tensor of the longest launch. */
static int64_t place_in_longest(const int64_t *shape, const layout *l, int64_t index)
{
    int64_t place = 0, stride = 1;
    for (size_t d = l->rank; d-- > 0; index /= l->shape[d]) {
        place += index % l->shape[d] * stride;
        stride *= shape[d] == CUT ? LONGEST : shape[d];
    }
    return place;
}

/* Values of many sizes, so that any other order of a sum shows. */
static const cutile_tensor *make_input(const subject *s, int t, int64_t length, bool is_shifted)
{
    layout l = layout_for(s->shapes[t], length);
    double *values = scratch((size_t)(l.count + 1) * sizeof *values);
    for (int64_t i = 0; i < l.count; i++) {
        uint64_t seed = (uint64_t)(place_in_longest(s->shapes[t], &l, i) * MOST_TENSORS + t + 1) *
                        UINT64_C(0x9E3779B97F4A7C15);
        values[i + is_shifted] = (double)(random_below(&seed, 200001) - 100000) / 77777;
        values[i + is_shifted] /= (double)(1 << random_below(&seed, 8));
    }
    const cutile_tensor *all = tensor_from(s->type, CUTILE_F64, values, SHAPE(l.count + 1));
    cutile_tensor dense = cutile_tensor_view(device, NULL, s->type, (int)l.rank, l.shape);
    return view_of(all, is_shifted, l.shape, l.rank, dense.strides, l.rank);
}

/* The inputs of one length are not even aligned. */
static const double *run(const subject *s, cutile_kernel *kernel, int64_t length)
{
    cutile_arg args[MOST_TENSORS + 1];
    layout l = layout_for(s->shapes[0], length);
    const cutile_tensor *result = blank_tensor(
        cutile_kernel_signature(kernel)->parameters[0].type == CUTILE_F32 ? CUTILE_F32 : s->type,
        l.shape, l.rank);
    size_t count = 1;
    args[0] = arg(result);
    for (; count < MOST_TENSORS && s->shapes[count][0]; count++)
        args[count] = arg(make_input(s, (int)count, length, length == SHIFTED));
    if (s->has_scalar)
        args[count++] = cutile_float_arg(0.3);
    SUCCEEDS(cutile_launch, kernel, args, count, NULL);
    return read_doubles(result);
}

static void compare_lengths(const subject *s, cutile_kernel *kernel, const double *longest,
                            size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const double *found = run(s, kernel, lengths[i]);
        layout l = layout_for(s->shapes[0], lengths[i]);
        for (int64_t at = 0; at < l.count; at++) {
            double expected = longest[place_in_longest(s->shapes[0], &l, at)];
            if (found[at] != expected)
                fail_msg("at length %d, element %d of %s is %a, not %a", (int)lengths[i], (int)at,
                         s->kernel, found[at], expected);
        }
    }
}

/* First frozen, where fallbacks serve the other keys; then with a variant for each. */
static void check(const subject *s)
{
    compile_with(s->source, "",
                 (cutile_compile_options){.batch_invariant = true, .deferred = true});
    cutile_kernel *kernel = cutile_module_kernel(last_module, s->kernel);
    const double *longest = run(s, kernel, LONGEST);
    SUCCEEDS(cutile_module_freeze, last_module);
    compare_lengths(s, kernel, longest, COUNT_OF(lengths) - 1);
    SUCCEEDS(cutile_module_thaw, last_module);
    compare_lengths(s, kernel, longest, COUNT_OF(lengths));
}

static const char source[] =
    "kernel product<type T>(out f32 c[M, N], T a[M, K], T b[K, N], f32 scale)\n"
    "    partition(m: M by auto, n: N by auto)\n"
    "{\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by auto)\n"
    "        total += dot<k>(a[m, k], b[k, n]);\n"
    "    c[m, n] = total * scale + 0.1;\n"
    "}\n"
    "kernel matrix_vector<type T>(out f32 y[N], T x[K], T w[K, N]) partition(n: N by auto)\n"
    "{\n"
    "    f32 total[n] = 0;\n"
    "    for (k: K by auto)\n"
    "        total += dot<k>(x[k], w[k, n]);\n"
    "    y[n] = total;\n"
    "}\n"
    "kernel column_sums(out f32 y[N], f32 x[M, N]) partition(n: N by auto)\n"
    "{\n"
    "    f32 total[n] = 0;\n"
    "    for (m: M by auto)\n"
    "        total += sum<m>(x[m, n] * x[m, n]);\n"
    "    y[n] = total;\n"
    "}\n"
    "kernel whole_columns(out f32 y[N], f32 x[M, N]) partition(n: N by 32)\n"
    "{\n"
    "    axis m: M;\n"
    "    y[n] = sum<m>(x[m, n]);\n"
    "}\n";

static void products(void **state)
{
    check(&(subject){source, "product", CUTILE_BF16, {{CUT, 24}, {CUT, 520}, {520, 24}}, true});
    check(&(subject){source, "product", CUTILE_BF16, {{9, CUT}, {9, 136}, {136, CUT}}, true});
    check(&(subject){source, "product", CUTILE_F32, {{9, CUT}, {9, 72}, {72, CUT}}, true});
    check(&(subject){source, "product", CUTILE_F8E4M3, {{CUT, 16}, {CUT, 528}, {528, 16}}, true});
    check(&(subject){source, "matrix_vector", CUTILE_BF16, {{CUT}, {600}, {600, CUT}}, false});
}

static void column_sums(void **state)
{
    check(&(subject){source, "column_sums", CUTILE_F32, {{CUT}, {300, CUT}}, false});
    check(&(subject){source, "whole_columns", CUTILE_F32, {{CUT}, {100, CUT}}, false});
}

/* One ragged row is aligned, as several are not. */
static void norms(void **state)
{
    const char *norm = cutile_library_source("norm");
    check(&(subject){norm, "rmsnorm", CUTILE_F32, {{CUT, 1001}, {CUT, 1001}, {1001}}, true});
    check(&(subject){norm, "softmax", CUTILE_F32, {{CUT, 200}, {CUT, 200}}, false});
}

static void attention(void **state)
{
    check(&(subject){cutile_library_source("attention"),
                     "attention",
                     CUTILE_BF16,
                     {{1, 1, CUT, 64}, {1, 1, CUT, 64}, {1, 1, 150, 64}, {1, 1, 150, 64}},
                     true});
}

static void an_artifact_keeps_the_option(void **state)
{
    if (!on_gpu())
        skip();
    const subject s = {source, "column_sums", CUTILE_F32, {{CUT}, {300, CUT}}, false};
    compile_with(source, "", (cutile_compile_options){.batch_invariant = true, .deferred = true});
    cutile_range range = {"N", 1, 4096};
    cutile_build_options options = {
        .size = sizeof options, .compute_capability = 86, .ranges = &range, .range_count = 1};
    cutile_artifact *artifact;
    cutile_module *loaded;
    const void *data;
    size_t size;
    SUCCEEDS(cutile_artifact_create, last_module, &artifact);
    SUCCEEDS(cutile_artifact_add, artifact, cutile_module_kernel(last_module, s.kernel), &options);
    SUCCEEDS(cutile_artifact_bytes, artifact, &data, &size);
    SUCCEEDS(cutile_module_load, device, data, size, &loaded);
    cutile_kernel *kernel = cutile_module_kernel_at(loaded, 0);
    compare_lengths(&s, kernel, run(&s, kernel, LONGEST), COUNT_OF(lengths));
    cutile_module_destroy(loaded);
    cutile_artifact_destroy(artifact);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(products), TEST(column_sums), TEST(norms),
                                       TEST(attention), TEST(an_artifact_keeps_the_option)};
    return RUN_TESTS(tests);
}
