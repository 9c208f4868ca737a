/* Huge, deep and explosive sources: each is compiled in linear time and memory, or refused. */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cases.h"
#include "failing_heap.h"
#include "front_end.h"
#include "parse/source_limits.h"

#ifdef __SANITIZE_ADDRESS__
enum { STACK_BYTES = 4 << 20 };
#else
enum { STACK_BYTES = 512 << 10 };
#endif

#define HEAD "kernel k(inout i64 y[N], int n) { axis j: 4; int v = n; "

/* head, `opening` many times, middle, `closing` as many times, tail. In the repeated parts, '@'
 * stands for the count so far and '`' for one more. */
typedef struct {
    const char *head, *opening, *middle, *closing, *tail;
} pattern;

static void repeat(FILE *out, const char *part, int count)
{
    for (int i = 0; i < count; i++)
        for (const char *at = part; *at; at++)
            if (*at == '@' || *at == '`')
                fprintf(out, "%d", i + (*at == '`'));
            else
                fputc(*at, out);
}

static void *run_on_thread(void *data)
{
    front_end *run = data;
    run_front_end(run, "k.tile", run->source.text, run->source.length);
    return NULL;
}

typedef struct {
    double seconds, bytes;
} cost;

/* `error` is part of the first error, or NULL if the source must compile. */
static cost compile(pattern p, int count, const char *error)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    fputs(p.head, out);
    repeat(out, p.opening, count);
    fputs(p.middle, out);
    repeat(out, p.closing, count);
    fputs(p.tail, out);
    fclose(out);

    front_end run = {.source = {"k.tile", text, length, NULL}};
    struct mallinfo2 before = mallinfo2();
    clock_t start = clock();
    pthread_attr_t small_stack;
    pthread_t thread;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, STACK_BYTES);
    assert_int_equal(pthread_create(&thread, &small_stack, run_on_thread, &run), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small_stack);
    struct mallinfo2 after = mallinfo2();
    cost spent = {(double)(clock() - start) / CLOCKS_PER_SEC,
                  (double)(after.uordblks + after.hblkhd) -
                      (double)(before.uordblks + before.hblkhd)};

    const ct_diagnostic *first = ct_diagnostics(run.c);
    while (first && first->severity != CT_ERROR)
        first = first->next;
    if (run.outcome != (error ? CT_REFUSED : CT_DONE) || (error && !strstr(first->message, error)))
        fail_msg("%d of '%s' gave: %s", count, p.opening, first ? first->message : "no error");
    ct_compilation_destroy(run.c);
    free(text);
    return spent;
}

static void deep_nesting_is_refused(void **state)
{
    (void)state;
    static const pattern nests[] = {
        {HEAD "y[0] = ", "(", "v", ")", "; }"},
        {HEAD "y[0] = ", "- ", "v", "", "; }"},
        {HEAD "y[0] = ", "(i32)", "v", "", "; }"},
        {HEAD "y[0] = ", "abs(", "v", ")", "; }"},
        {HEAD "y[0] = ", "y[", "v", "]", "; }"},
        {HEAD "y[0] = ", "v = ", "v", "", "; }"},
        {HEAD "y[0] = ", "v > @ ? y[@] : ", "v", "", "; }"},
        {HEAD "y[j] = j", "[j = j + 1]", "", "", "; }"},
        {"const int T[2] = {1};" HEAD "y[0] = ", "T[", "v", "]", "; }"},
        {HEAD, "{", "v++;", "}", "}"},
        {HEAD, "if (y[@]) ", "y[0] = v;", "", "}"},
        {HEAD, "if (j > y[@]) ", "y[j] = v;", "", "}"},
        {HEAD, "if (y[@]) v = @; else ", ";", "", "y[0] = v; }"},
        {HEAD, "for (k: n) ", "v++;", "", "y[0] = v; }"},
        {HEAD, "while (y[@]) ", "return;", "", "y[0] = v; }"},
    };
    for (int i = 0; i < CT_COUNT_OF(nests); i++) {
        compile(nests[i], CT_MAX_NESTING - 8, NULL);
        compile(nests[i], 20000, "can nest at most 256 deep");
    }
    pattern literals = {"struct s { int a; };" HEAD "y[0] = ", "(s){", "v", "}.a", "; }"};
    compile(literals, CT_MAX_NESTING / 2 - 8, NULL);
    compile(literals, 20000, "can nest at most 256 deep");
    compile((pattern){"const int A = ", "{", "1", "}", ";"}, 20000, "can nest at most 256 deep");
    pattern exits = {HEAD, "if (y[@]) return; ", "y[0] = 1;", "", "}"};
    compile(exits, CT_MAX_INLINED_NESTING - 8, NULL);
    compile(exits, 20000, "nests too deeply, and the limit is 512");
}

static void inlining_is_bounded(void **state)
{
    (void)state;
    pattern chain = {"kernel k(inout i64 y[1]) { y[0] = g0(y[0]); }",
                     "int g@(int x) { return g`(x) + 1; }", "int g63(int x) { return x; }", "", ""};
    compile(chain, CT_MAX_CALL_DEPTH - 1, NULL);
    chain.middle = "int g64(int x) { return x; }";
    compile(chain, CT_MAX_CALL_DEPTH, "calls can nest at most 64 deep");
    chain.opening = "int g@(int x) { return abs(abs(abs(abs(abs(abs(abs(abs(g`(x))))))))); }";
    compile(chain, 64, "nests too deeply");
    chain.opening = "struct s@ { int a; }; int g@(int x) { return (s@){(s@){(s@){g`(x)}.a}.a}.a; }";
    compile(chain, 64, "nests too deeply");
    chain.opening = "int g@(int x) { return g`(x) ^ g`(x); }";
    chain.middle = "int g40(int x) { return x; }";
    compile(chain, 40, "inlining makes too many statements and expressions");
}

static void sizes_are_bounded(void **state)
{
    (void)state;
    compile((pattern){"", " ", "", "", ""}, CT_MAX_SOURCE_BYTES, NULL);
    compile((pattern){"", " ", "", "", " "}, CT_MAX_SOURCE_BYTES, "split it into several modules");
    compile((pattern){"kernel ", "k", "", "", "() {}"}, CT_MAX_NAME_LENGTH, NULL);
    compile((pattern){"kernel ", "k", "", "", "k() {}"}, CT_MAX_NAME_LENGTH,
            "at most 255 characters");
    compile((pattern){"kernel k(", "int a@, ", "int z", "", ") {}"}, CT_MAX_PARAMS,
            "too many parameters");
    compile((pattern){"kernel k<", "type T@, ", "type Z", "", ">() {}"}, CT_MAX_GENERICS,
            "too many generics");
    pattern widths = {"kernel k<int B = auto>() { ", "for (k: 9 by auto) {} ", "", "", "}"};
    compile(widths, CT_MAX_GENERICS - 1, NULL);
    compile(widths, CT_MAX_GENERICS, "each 'by auto' that it can reach is one");
    compile((pattern){"kernel k(", "f32 x@[A@, B@], ", "f32 z[Z]", "", ") {}"}, CT_MAX_EXTENTS / 2,
            "too many named extents");
    pattern nested = {"struct s0 { int a; };", "struct s` { s@ a; };", "", "", ""};
    compile(nested, CT_MAX_STRUCT_DEPTH - 1, NULL);
    compile(nested, CT_MAX_STRUCT_DEPTH, "structs can nest at most 16 deep");
    compile((pattern){"const int T[] = {", "@, ", "", "", "};"}, CT_MAX_TABLE_VALUES, NULL);
    compile((pattern){"const int T[] = {", "@, ", "1", "", "};"}, CT_MAX_TABLE_VALUES,
            "too many values");
    pattern externs = {"", "extern int g@(int); ", HEAD, "v = g@(g@(v)); ", "}"};
    compile(externs, CT_MAX_EXTERNS, NULL);
    compile(externs, CT_MAX_EXTERNS + 1, "at most 256 different extern functions");
    compile((pattern){HEAD, "y[0] = random(n, v); ", "", "", "}"}, 10000, "too many operations");
    compile((pattern){HEAD, "oops@; ", "", "", "}"}, 100000, "unknown name 'oops0'");
    compile((pattern){"", "$", "", "", ""}, 1000000, "unexpected character");
}

static void cost_is_linear(void **state)
{
    (void)state;
    enum { SMALL = 1000, GROWTH = 8 };
    mallopt(M_MMAP_THRESHOLD, 4096); /* so that small runs also pay for fresh pages */
    static const pattern sources[] = {
        {HEAD "y[0] = v", " * v + @", "", "", "; }"},
        {HEAD "y[0] = v", " && y[@]", "", "", "; }"},
        {HEAD, "y[j + @] += v; ", "", "", "}"},
        {HEAD "int a0 = n; ", "int a` = a@ * n; ", "", "if (y[@]) a@++; y[@] = a@; ", "}"},
        {HEAD, "int a@ = @; ", "while (y[0]) {", "a@ += y[@]; y[@] = a@; ", "} }"},
        {HEAD, "int a@ = @; ", "", "for (k: n by 4) a@ += sum<k>(y[k]); y[@] = a@; ", "}"},
        {HEAD "int a0 = N; ", "int a` = a@ * N + 1; ", "axis w: a1000; y[w] = 0;", "", "}"},
        {"", "int g@(int x) { return x + @; } ", HEAD, "v = g@(v); ", "y[0] = v; }"},
        {"simt kernel k(inout i64 y[N]) partition(i: N by 64) { shared i64 s[64]; int v = i; ",
         "s[i.lane] = shuffle(v, @); barrier(); if (y[i]) v += s[@]; ", "", "", "y[i] = v; }"},
        {"", "extern int g@(int); ", "", "simt kernel k@(out i64 y[1]) { y[0] = g@(1); }", ""},
        {"struct s { int a, b; };" HEAD "s p = {v}; ", "if (y[@]) p = (s){p.b, p.a + @}; ", "", "",
         "y[0] = p.a; }"},
        {"const int C0 = 0; ", "const int C` = C@ + 1; ", "",
         "kernel k@(out i64 y[1]) { y[0] = C@; }", ""},
    };
    for (int i = 0; i < CT_COUNT_OF(sources); i++) {
        cost small = compile(sources[i], SMALL, NULL);
        cost large = compile(sources[i], SMALL * GROWTH, NULL);
        print_message("%-50s %.3f s %5.1f MB, then %.3f s %5.1f MB\n", sources[i].opening,
                      small.seconds, small.bytes / 1e6, large.seconds, large.bytes / 1e6);
        /* Quadratic cost would grow 64 times. The slack is for caches and the clock. */
        assert_true(large.seconds < 3 * GROWTH * small.seconds + 0.1);
        assert_true(large.bytes < 2 * GROWTH * small.bytes + 1e6);
    }
}

static bool survives_each_failed_allocation(const char *path, const char *text)
{
    for (long successes = 0;; successes++) {
        front_end run;
        heap_fail_after(successes);
        run_front_end(&run, path, text, strlen(text));
        bool has_failed = heap_has_failed();
        heap_fail_after(-1);
        ct_compilation_destroy(run.c);
        if (run.outcome != (has_failed ? CT_OUT_OF_MEMORY : CT_DONE) || heap_live_blocks() != 0)
            return false;
        if (!has_failed)
            return true;
    }
}

static void exhausted_memory_is_an_outcome(void **state)
{
    (void)state;
    check_cases("checked/*.tile", survives_each_failed_allocation);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exhausted_memory_is_an_outcome),
        cmocka_unit_test(deep_nesting_is_refused),
        cmocka_unit_test(inlining_is_bounded),
        cmocka_unit_test(sizes_are_bounded),
        cmocka_unit_test(cost_is_linear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
