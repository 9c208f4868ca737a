/* Signatures, generics, and the shapes of IR that the proof and the scheduler rely on. */
#include <stdio.h>
#include <string.h>

#include "front_end.h"

static front_end run;

static void compile(const char *text)
{
    ct_compilation_destroy(run.c);
    run_front_end(&run, "k.tile", text, strlen(text));
    if (run.outcome != CT_DONE)
        print_diagnostics(&run);
    assert_int_equal(run.outcome, CT_DONE);
}

static int release(void **state)
{
    (void)state;
    ct_compilation_destroy(run.c);
    return 0;
}

static void compile_body(const char *body)
{
    static char text[1000];
    snprintf(
        text, sizeof text,
        "kernel k(inout f32 y[N], f32 x[N], i32 length[1], int n) partition(i: N by 64) { %s }",
        body);
    compile(text);
}

static ct_op *find(ct_opcode code)
{
    ct_op *op = run.kernel->body->first;
    while (op && op->code != code)
        op = ct_next_op(op);
    return op;
}

static void signature_describes_the_declaration(void **state)
{
    (void)state;
    compile("const int W = 32;\n"
            "auto same(auto x) { return x; }\n"
            "kernel k<type T = i32, int B = {2 * W, W}, int D = B / 2, fn F = same>(\n"
            "    out f32 sums[cdiv(N, B)], T x[N, D], inout T z[M], f16 scale)\n"
            "    partition(m: M, n: N by B, d: D by W) {}");
    const ct_signature *s = ct_unit_signature(run.unit, 0);
    assert_int_equal(s->generic_count, 4);
    assert_int_equal(s->generics[1].choice_count, 2);
    assert_int_equal(s->generics[1].choices[0], 64);
    assert_int_equal(s->generics[1].choices[1], 32);
    assert_int_equal(s->params[0].mode, CT_OUT);
    assert_int_equal(s->params[0].extent_generic[0], -1);
    assert_int_equal(s->params[1].mode, CT_IN);
    assert_int_equal(s->params[1].type_generic, 0);
    assert_int_equal(s->params[1].extent_generic[1], 2);
    assert_int_equal(s->params[3].mode, CT_SCALAR);
    assert_int_equal(s->params[3].type, CT_F16);
    assert_false(s->partition[0].has_width);
    assert_int_equal(s->partition[1].width_generic, 1);
    assert_int_equal(s->partition[2].width_generic, -1);
    assert_int_equal(s->extent_count, 2);
    assert_string_equal(s->extent_names[1], "M");
    assert_string_equal(run.kernel->extent_names.at[1], "M");
    assert_string_equal(run.kernel->params.at[0].extent_texts[0], "cdiv(N, B)");

    assert_int_equal(run.bindings[0].value, CT_I32);
    assert_int_equal(run.bindings[2].value, 32);
    assert_string_equal(s->functions[run.bindings[3].value], "same");
}

static void hints_reach_the_ir(void **state)
{
    (void)state;
    compile("[[warps(2 * W), stages(3)]] kernel k<int W = 4>(inout f32 y[N]) {"
            "    [[stages(5)]] for (j: N by 8) y[j] = 0; }");
    assert_int_equal(run.kernel->warps, 8);
    assert_int_equal(run.kernel->stages, 3);
    assert_int_equal(find(CT_OP_FOR)->stages, 5);
}

static void counting_loops_become_ranges(void **state)
{
    (void)state;
    static const char *const counted[] = {
        "for (k: n) y[i] += k;",
        "for (int k = 0; k < n; k++) y[i] += k;",
        "for (i32 k = 1; k <= N; ++k) y[i] += k;",
        "for (int k = 0; k < min(length[0], N); k += 16) y[i] += k;",
        "for (int k = 0; k < n; k++) { if (k == 3) continue; y[i] += k; }",
    };
    for (int i = 0; i < CT_COUNT_OF(counted); i++) {
        compile_body(counted[i]);
        ct_bits again = 0;
        assert_non_null(find(CT_OP_FOR));
        assert_int_equal(find(CT_OP_FOR)->result_count, 0);
        assert_true(ct_is_constant(find(CT_OP_FOR)->regions[0]->last->operands[0], &again) &&
                    again);
    }
    static const char *const general[] = {
        "for (int k = 0; k < n; k++) y[i] += n--;",
        "for (int k = 0; k < n; k++) y[i] += k++;",
        "for (int k = 0; k < (int)x[0]; k++) y[i] += k;", /* x and y may be one view */
        "for (i32 k = 0; k < n; k += 2) y[i] += k;",
    };
    for (int i = 0; i < CT_COUNT_OF(general); i++) {
        compile_body(general[i]);
        assert_null(find(CT_OP_FOR));
    }
}

static void an_early_exit_is_a_plain_condition(void **state)
{
    (void)state;
    compile_body("if (i.block > 0) { if (n > 2) return; } y[0] = 1;");
    const ct_op *guard = find(CT_OP_STORE)->parent->owner;
    assert_ptr_equal(guard, find(CT_OP_IF));
    assert_int_equal(guard->operands[0]->op->code, CT_OP_MAP);
}

static void choices_branch_only_for_effects(void **state)
{
    (void)state;
    compile_body("y[i] = n > 0 && length[0] > 0 ? x[i] : 0;");
    assert_null(find(CT_OP_IF));
    compile_body("if (x[i] > 0) y[i] = 1; else y[i] = 2;");
    assert_null(find(CT_OP_IF));
    compile_body("y[i] = i.block == 0 ? y[0] : 0;");
    assert_ptr_equal(find(CT_OP_LOAD)->parent->owner, find(CT_OP_IF));
}

static void whole_axes_take_their_width_from_their_range(void **state)
{
    (void)state;
    compile("kernel k(inout f32 y[N], f32 x[N]) { for (t: 3) { axis a: N / 2, b: N / 2, c: 96;"
            "    y[a] += sum<b, c>(x[b + c]); } }");
    assert_int_equal(run.kernel->whole_axes.count, 1);
    assert_int_equal(find(CT_OP_REDUCE)->over.at[0]->width, 0);
    assert_int_equal(find(CT_OP_REDUCE)->over.at[1]->width, 96);
}

static void dot_operands_stay_narrow(void **state)
{
    (void)state;
    compile(
        "kernel k(out f16 c[M, N], f16 a[M, K], f16 b[K, N]) partition(m: M by 64, n: N by 64) {"
        "    f32 acc[m, n] = 0; for (k: K by 32) acc += dot<k>(a[m, k], b[k, n]); c[m, n] = acc; "
        "}");
    const ct_op *dot = find(CT_OP_DOT);
    assert_non_null(ct_given_by(dot->operands[0], CT_OP_LOAD));
    assert_non_null(ct_given_by(dot->operands[1], CT_OP_LOAD));
    assert_ptr_equal(ct_mapped_by(dot->parent->last->operands[1], CT_ADD)->operands[1],
                     dot->results[0]);
}

static void print_formats_take_64_bits(void **state)
{
    (void)state;
    compile_body("print(\"%5d%% %hhx \" \"%lu %d %-8.3lf\\n\", length[0], -1, n, (u64)n, (f16)1);");
    const ct_op *print = find(CT_OP_PRINT);
    assert_string_equal(print->text, "%5lld%% %llx %llu %llu %-8.3f\n");
    assert_int_equal(print->operands[2]->op->bits, 0xFFFFFFFF);
    assert_int_equal(print->operands[5]->type, CT_F64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signature_describes_the_declaration),
        cmocka_unit_test(hints_reach_the_ir),
        cmocka_unit_test(counting_loops_become_ranges),
        cmocka_unit_test(an_early_exit_is_a_plain_condition),
        cmocka_unit_test(choices_branch_only_for_effects),
        cmocka_unit_test(whole_axes_take_their_width_from_their_range),
        cmocka_unit_test(dot_operands_stay_narrow),
        cmocka_unit_test(print_formats_take_64_bits),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
