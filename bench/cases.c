#include "cases.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { STREAMED_ELEMENTS = 1 << 28, ATTENTION_TOKENS = 16384, ATTENTION_WIDTH = 2048 };

/* N and K of the QKV, output, up and down projections of Qwen3-4B, then of Llama-3-8B. */
static const int64_t layers[][2] = {
    {6144, 2560}, {2560, 4096}, {9728, 2560},  {2560, 9728},
    {6144, 4096}, {4096, 4096}, {14336, 4096}, {4096, 14336},
};

static bench_case make_case(const char *suite, const workload *w, const int64_t *sizes)
{
    bench_case c = {.suite = suite, .workload = w};
    size_t length = (size_t)snprintf(c.name, sizeof c.name, "%s", w->name);
    for (int i = 0; i < w->size_count; i++) {
        c.sizes[i] = sizes[i];
        length += (size_t)snprintf(c.name + length, sizeof c.name - length, "%c%" PRId64,
                                   i ? 'x' : '/', sizes[i]);
    }
    return c;
}

#define ADD(list, suite, kernel, ...) \
    ((list)->cases[(list)->count++] = \
         make_case(suite, workload_named(kernel), (const int64_t[MAX_SIZES]){__VA_ARGS__}))

static void add_main_suite(case_list *table)
{
    ADD(table, "main", "add", STREAMED_ELEMENTS);
    ADD(table, "main", "softmax", STREAMED_ELEMENTS / 4096, 4096);
    ADD(table, "main", "rmsnorm", STREAMED_ELEMENTS / 4096, 4096);
    for (int64_t n = 4096; n <= 8192; n *= 2) {
        ADD(table, "main", "matmul", n, n, n);
        ADD(table, "main", "matmul_nt", n, n, n);
    }
}

static void add_matmul_suites(case_list *table)
{
    for (int64_t n = 2048; n <= 8192; n *= 2)
        ADD(table, "gemm", "matmul", n, n, n);
    ADD(table, "gemm", "matmul", 5000, 3000, 4104);
    for (int64_t m = 512; m <= 4096; m *= 8)
        for (int i = 0; i < COUNT(layers); i++)
            ADD(table, "gemm", "matmul_nt", m, layers[i][0], layers[i][1]);
    for (int64_t m = 1; m <= 64; m *= 4)
        for (int i = 0; i < COUNT(layers); i++)
            ADD(table, "skinny", "skinny", m, layers[i][0], layers[i][1]);
}

static void add_rows_suite(case_list *table)
{
    static const char *const kernels[] = {"softmax", "rmsnorm", "layernorm"};
    static const int64_t lengths[] = {128, 1024, 4096, 5000, 32768, 131072};
    for (int k = 0; k < COUNT(kernels); k++)
        for (int i = 0; i < COUNT(lengths); i++)
            ADD(table, "rows", kernels[k], STREAMED_ELEMENTS / lengths[i], lengths[i]);
}

static void add_attention_suite(case_list *table)
{
    static const char *const kernels[] = {"attention", "causal_attention"};
    for (int k = 0; k < COUNT(kernels); k++)
        for (int64_t d = 64; d <= 128; d *= 2)
            for (int64_t s = 1024; s <= 16384; s *= 4)
                ADD(table, "attention", kernels[k], ATTENTION_TOKENS / s, ATTENTION_WIDTH / d, s,
                    d);
}

/* case := kernel '/' size ('x' size)* */
static bool parse_case(const char *text, bench_case *c)
{
    char kernel[32];
    size_t length = strcspn(text, "/");
    snprintf(kernel, sizeof kernel, "%.*s", (int)length, text);
    const workload *w = workload_named(kernel);
    if (!w)
        return false;
    int64_t sizes[MAX_SIZES] = {0};
    double product = 1;
    text += length;
    for (int i = 0; i < w->size_count; i++) {
        if (*text != (i ? 'x' : '/'))
            return false;
        char *end;
        sizes[i] = strtoll(text + 1, &end, 10);
        product *= (double)sizes[i];
        if (sizes[i] <= 0 || sizes[i] > INT32_MAX || product > 0x1p56)
            return false;
        text = end;
    }
    *c = make_case("custom", w, sizes);
    return *text == '\0';
}

static bool append(case_list *list, bench_case c, bool tiny, failure *why)
{
    if (tiny) {
        for (int i = 0; i < c.workload->size_count; i++)
            if (c.sizes[i] > c.workload->tiny_sizes[i])
                c.sizes[i] = c.workload->tiny_sizes[i];
        c = make_case(c.suite, c.workload, c.sizes);
    }
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->cases[i].name, c.name) == 0)
            return true;
    if (list->count == MAX_CASES)
        return fail_with(why, "more than %d cases", MAX_CASES);
    list->cases[list->count++] = c;
    return true;
}

bool select_cases(case_list *list, const char *selector, bool tiny, failure *why)
{
    bench_case custom;
    if (parse_case(selector, &custom))
        return append(list, custom, tiny, why);

    case_list table = {0};
    add_main_suite(&table);
    add_matmul_suites(&table);
    add_rows_suite(&table);
    add_attention_suite(&table);

    bool is_suite = false, found = false;
    for (int i = 0; i < table.count; i++)
        is_suite |= strcmp(table.cases[i].suite, selector) == 0;
    for (int i = 0; i < table.count; i++) {
        const bench_case *c = &table.cases[i];
        bool matches = is_suite ? strcmp(c->suite, selector) == 0
                                : strcmp(selector, "all") == 0 || strstr(c->name, selector);
        if (matches && !append(list, *c, tiny, why))
            return false;
        found |= matches;
    }
    return found ||
           fail_with(why, "no suite or case matches '%s'; --list all shows them", selector);
}
