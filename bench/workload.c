#include "workload.h"

#include "failure.h"

#include <math.h>

int64_t shape_elements(const shape *s)
{
    int64_t elements = 1;
    for (int i = 0; i < s->rank; i++)
        elements *= s->extents[i];
    return elements;
}

int64_t noise_start(int tensor, int copy)
{
    return ((int64_t)copy * MAX_TENSORS + tensor) * 648391 % NOISE_PERIOD;
}

static double input(const problem *p, int tensor, int64_t index)
{
    return bf16_value(p->noise[(uint64_t)(noise_start(tensor, 0) + index) % NOISE_PERIOD]);
}

static void add_tensors(problem *p, int count, shape s)
{
    for (int i = 0; i < count; i++) {
        p->shapes[p->tensor_count++] = s;
        p->bytes += (double)shape_elements(&s) * sizeof(bf16);
    }
}

static void describe_add(problem *p)
{
    add_tensors(p, 3, (shape){1, {p->sizes[0]}});
    p->reference_cost = 200; /* mostly cache misses */
}

static expectation add_reference(const problem *p, int64_t index)
{
    return (expectation){input(p, 1, index) + input(p, 2, index), 0};
}

static void describe_softmax(problem *p)
{
    add_tensors(p, 2, (shape){2, {p->sizes[0], p->sizes[1]}});
    p->reference_cost = 4 * (double)p->sizes[1];
}

static expectation softmax_reference(const problem *p, int64_t index)
{
    int64_t length = p->sizes[1], row = index - index % length;
    double total = 0;
    for (int64_t i = 0; i < length; i++)
        total += exp(input(p, 1, row + i));
    return (expectation){exp(input(p, 1, index)) / total, 0};
}

static void describe_rmsnorm(problem *p)
{
    describe_softmax(p);
    add_tensors(p, 1, (shape){1, {p->sizes[1]}});
    p->has_scalar = true;
    p->scalar = 1e-5f;
}

static void describe_layernorm(problem *p)
{
    describe_rmsnorm(p);
    add_tensors(p, 1, (shape){1, {p->sizes[1]}});
}

static double normalized(const problem *p, int64_t index, bool centred)
{
    int64_t length = p->sizes[1], column = index % length;
    double mean = 0, mean_square = 0;
    for (int64_t i = 0; i < length; i++) {
        double x = input(p, 1, index - column + i);
        mean += centred ? x / (double)length : 0;
        mean_square += x * x / (double)length;
    }
    double deviation = sqrt(mean_square - mean * mean + p->scalar);
    return (input(p, 1, index) - mean) / deviation * input(p, 2, column);
}

static expectation rmsnorm_reference(const problem *p, int64_t index)
{
    return (expectation){normalized(p, index, false), 0};
}

static expectation layernorm_reference(const problem *p, int64_t index)
{
    return (expectation){normalized(p, index, true) + input(p, 3, index % p->sizes[1]), 1e-4};
}

static void describe_matmul(problem *p)
{
    int64_t m = p->sizes[0], n = p->sizes[1], k = p->sizes[2];
    add_tensors(p, 1, (shape){2, {m, n}});
    add_tensors(p, 1, (shape){2, {m, k}});
    add_tensors(p, 1,
                p->workload->peer == PEER_CUBLAS_NK ? (shape){2, {n, k}} : (shape){2, {k, n}});
    p->flops = 2 * (double)m * (double)n * (double)k;
    p->reference_cost = 2 * (double)k;
}

static expectation matmul_reference(const problem *p, int64_t index)
{
    int64_t n = p->sizes[1], k = p->sizes[2], row = index / n, column = index % n;
    bool b_is_nk = p->workload->peer == PEER_CUBLAS_NK;
    double total = 0;
    for (int64_t i = 0; i < k; i++)
        total += input(p, 1, row * k + i) * input(p, 2, b_is_nk ? column * k + i : i * n + column);
    return (expectation){total, 0x1p-10 * sqrt((double)k)};
}

static void describe_attention(problem *p)
{
    const int64_t *s = p->sizes;
    add_tensors(p, 4, (shape){4, {s[0], s[1], s[2], s[3]}});
    p->has_scalar = true;
    p->scalar = 1 / sqrtf((float)s[3]);
    p->flops = 4 * (double)shape_elements(&p->shapes[0]) * (double)s[2];
    p->reference_cost = (double)s[2] * (double)s[3];
}

static void describe_causal_attention(problem *p)
{
    describe_attention(p);
    p->flops /= 2;
}

static expectation attend(const problem *p, int64_t index, bool causal)
{
    int64_t length = p->sizes[2], depth = p->sizes[3], column = index % depth;
    int64_t query = index - column, head = index - index % (length * depth);
    int64_t last_key = causal ? query : head + (length - 1) * depth;
    double mass = 0, mix = 0, squares = 0;
    for (int64_t key = head; key <= last_key; key += depth) {
        double score = 0;
        for (int64_t d = 0; d < depth; d++)
            score += input(p, 1, query + d) * input(p, 2, key + d);
        double weight = exp(score * p->scalar), term = weight * input(p, 3, key + column);
        mass += weight;
        mix += term;
        squares += term * term;
    }
    /* The kernel rounds each weight to bf16 before the second product. */
    return (expectation){mix / mass, 0x1p-6 * sqrt(squares) / mass};
}

static expectation attention_reference(const problem *p, int64_t index)
{
    return attend(p, index, false);
}

static expectation causal_attention_reference(const problem *p, int64_t index)
{
    return attend(p, index, true);
}

// clang-format off
static const workload workloads[] = {
    {"add",       "N",     1, PEER_CEILING,   {32768},         describe_add,       add_reference},
    {"softmax",   "MxN",   2, PEER_CEILING,   {3, 4096},       describe_softmax,   softmax_reference},
    {"rmsnorm",   "MxN",   2, PEER_CEILING,   {3, 4096},       describe_rmsnorm,   rmsnorm_reference},
    {"layernorm", "MxN",   2, PEER_CEILING,   {3, 4096},       describe_layernorm, layernorm_reference},
    {"matmul",    "MxNxK", 3, PEER_CUBLAS_KN, {136, 264, 328}, describe_matmul,    matmul_reference},
    {"matmul_nt", "MxNxK", 3, PEER_CUBLAS_NK, {136, 264, 328}, describe_matmul,    matmul_reference},
    {"skinny",    "MxNxK", 3, PEER_CUBLAS_NK, {16, 72, 520},   describe_matmul,    matmul_reference},
    {"attention",        "BxHxSxD", 4, PEER_NONE, {1, 2, 264, 128},
     describe_attention,        attention_reference},
    {"causal_attention", "BxHxSxD", 4, PEER_NONE, {1, 2, 264, 128},
     describe_causal_attention, causal_attention_reference},
};
// clang-format on

const workload *workload_at(int index)
{
    return index < COUNT(workloads) ? &workloads[index] : NULL;
}

const workload *workload_named(const char *name)
{
    for (int i = 0; i < COUNT(workloads); i++)
        if (strcmp(workloads[i].name, name) == 0)
            return &workloads[i];
    return NULL;
}

problem problem_make(const workload *w, const int64_t *sizes, const bf16 *noise)
{
    problem p = {.workload = w, .noise = noise};
    memcpy(p.sizes, sizes, (size_t)w->size_count * sizeof *sizes);
    w->describe(&p);
    return p;
}
