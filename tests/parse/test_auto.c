/* Auto generics: how the signature lists them, and which axes and requirements follow them. */
#include <stdio.h>
#include <string.h>

#include "front_end.h"
#include "tile_ir/builder.h"
#include "tile_ir/passes.h"

static front_end run;

static const ct_signature *compile(const char *text)
{
    ct_compilation_destroy(run.c);
    run_front_end(&run, "k.tile", text, strlen(text));
    if (run.outcome != CT_DONE)
        print_diagnostics(&run);
    assert_int_equal(run.outcome, CT_DONE);
    return ct_unit_signature(run.unit, 0);
}

static int release(void **state)
{
    (void)state;
    ct_compilation_destroy(run.c);
    return 0;
}

static void assert_names(const ct_signature *signature, const char *expected)
{
    char names[256] = "";
    for (int g = 0, length = 0; g < signature->generic_count; g++)
        length += snprintf(names + length, sizeof names - (size_t)length, "%s%s", g ? " " : "",
                           signature->generics[g].name);
    assert_string_equal(names, expected);
}

static void assert_axis(const char *name, int64_t width, uint32_t auto_generics)
{
    const ct_op *op = run.kernel->body->first;
    while (op && (op->code != CT_OP_AXIS || strcmp(op->axis->name, name) != 0))
        op = ct_next_op(op);
    assert_int_equal(op ? op->axis->width : -1, width);
    assert_int_equal(op ? op->axis->auto_generics : 0, auto_generics);
}

static void instantiate_and_clone(ct_compilation *c, void *data)
{
    (void)data;
    run.kernel = ct_clone_kernel(c, ct_instantiate(c, run.unit, 0, run.bindings));
}

static void each_by_auto_is_a_generic(void **state)
{
    (void)state;
    const ct_signature *s = compile("void unused(auto y) { for (u: 9 by auto) y[u] = 0; }\n"
                                    "void inner(auto y) { for (k: 9 by auto) y[k] = 1; }\n"
                                    "void outer(auto y) { inner(y); inner(y); }\n"
                                    "kernel k<type T, int B = auto, int F = 8>(out T y[N])\n"
                                    "    partition(m: N by auto, n: N by B, f: N by F)\n"
                                    "{ outer(y); for (k: N by auto) y[k + m + n] = 2; }");
    assert_names(s, "T B F width.m width.k width.k.2");
    assert_int_equal(s->auto_generics, 0x3a);
    assert_false(s->requires_widths);
    for (int g = 0; g < s->generic_count; g++) {
        assert_true(s->generics[g].has_default);
        assert_int_equal(s->generics[g].is_auto, s->auto_generics >> g & 1);
        if (s->generics[g].is_auto)
            assert_int_equal(run.bindings[g].value, CT_AUTO_DEFAULT);
    }
    assert_int_equal(s->partition[0].width_generic, 3);
    assert_int_equal(s->partition[1].width_generic, 1);

    run.bindings[3].value = 24;
    run.bindings[5].value = 4;
    assert_int_equal(ct_compilation_run(run.c, instantiate_and_clone, NULL), CT_DONE);
    assert_axis("m", 24, 1 << 3);
    assert_axis("n", 64, 1 << 1);
    assert_axis("k", 4, 1 << 5);
}

static void a_fn_generic_reaches_every_function(void **state)
{
    (void)state;
    assert_names(compile("void a(auto y) { for (i: 9 by auto) y[i] = 0; }\n"
                         "void b(auto y) { for (j: 9 by auto) y[j] = 1; }\n"
                         "kernel k<fn F = b>(out f32 y[N]) { F(y); }"),
                 "F width.j width.i");
    assert_axis("j", 64, 1 << 1);
    assert_names(compile("void a(auto y) { for (i: 9 by auto) y[i] = 0; }\n"
                         "void b(auto y) { for (j: 9 by auto) y[j] = 1; }\n"
                         "void call<fn F>(auto y) { F(y); }\n"
                         "kernel k(out f32 y[N]) { call<b>(y); }"),
                 "width.j");
}

static void widths_follow_generics(void **state)
{
    (void)state;
    compile("int half(int n) { return n / 2; }\n"
            "int pick(int n) { if (n > 100) return 2; return 3; }\n"
            "void fill<int W, int V = 2 * W>(auto y) { for (passed: 999 by V) y[passed] = 0; }\n"
            "kernel k<int A = auto, int B = auto, int H = A / 4, int F = 5>(out f32 y[N]) {\n"
            "    fill<B>(y);\n"
            "    const int both = half(A) + B;\n"
            "    int changed = 1, skipped = 7;\n"
            "    changed += H;\n"
            "    axis a: N by both, b: N by changed, whole: H, fixed: A..N by F;\n"
            "    if (B > 100) skipped = 9;\n"
            "    axis c: N by skipped, d: N by pick(A), e: N by F;\n"
            "    y[a] = 1, y[b] = 2, y[whole] = 3, y[fixed] = 4, y[c] = 5, y[d] = 6, y[e] = 7;\n"
            "}");
    /* The second time, every generic is set. */
    for (int round = 0; round < 2; round++) {
        assert_axis("passed", 128, 2);
        assert_axis("a", 96, 3);
        assert_axis("b", 17, 1);
        assert_axis("whole", 16, 1);
        assert_axis("fixed", 5, 0);
        assert_axis("c", 7, 2);
        assert_axis("d", 3, 1);
        assert_axis("e", 5, 0);
        assert_int_equal(ct_compilation_run(run.c, instantiate_and_clone, NULL), CT_DONE);
    }
}

static void requirements_follow_generics(void **state)
{
    (void)state;
    assert_true(compile("kernel k<int B = auto, int H = B / 2, int F = 4>(f32 x[N])\n"
                        "    requires(N % F == 0, N % H == 0, N > 1) {}")
                    ->requires_widths);
    assert_int_equal(run.kernel->requirements.count, 3);
    for (int i = 0; i < 3; i++)
        assert_int_equal(run.kernel->requirements.at[i].follows_auto, i == 1);
    assert_false(compile("kernel k<int B = auto>(f32 x[N]) requires(N > 1) {}")->requires_widths);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_by_auto_is_a_generic),
        cmocka_unit_test(a_fn_generic_reaches_every_function),
        cmocka_unit_test(widths_follow_generics),
        cmocka_unit_test(requirements_follow_generics),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
