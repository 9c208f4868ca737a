/* Signatures, generics, and the shapes of IR that the proof and the scheduler rely on. */
#include <stdio.h>
#include <string.h>

#include "front_end.h"
#include "tile_ir/passes.h"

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

static int count_of(ct_opcode code)
{
    int total = 0;
    for (const ct_op *op = run.kernel->body->first; op; op = ct_next_op(op))
        total += op->code == code;
    return total;
}

static void hoist(ct_compilation *c, void *data)
{
    (void)data;
    run.kernel = ct_clone_kernel(c, run.kernel);
    ct_hoist_invariants(run.kernel);
    ct_verify(run.kernel, "hoisting");
}

static void extern_calls_run_only_where_the_source_has_them(void **state)
{
    (void)state;
    compile("extern f16 unused(f16 x); extern f64 f(f32 x, u8 n); extern i32 g();\n"
            "simt kernel k(inout f32 y[N], int n) partition(i: N by 8) {\n"
            "    y[i] = n > 0 ? f(n, 1) + f(n, 1) : 0;\n"
            "    for (k: n) y[i] += g();\n"
            "}");
    assert_int_equal(ct_compilation_run(run.c, hoist, NULL), CT_DONE);
    assert_int_equal(run.kernel->externs.count, 2);
    const ct_extern *f = &run.kernel->externs.at[find(CT_OP_CALL)->index];
    assert_string_equal(f->name, "f");
    assert_true(f->result == CT_F64 && f->parameter_count == 2 && f->parameters[1] == CT_U8);
    assert_int_equal(count_of(CT_OP_CALL), 2);
    CT_EACH_OP (op, run.kernel->body)
        assert_int_not_equal(op->code, CT_OP_CALL);
}

static void collective_ops_stay_and_keep_loads_apart(void **state)
{
    (void)state;
    compile("simt kernel k(out f32 y[N], f16 x[N], int n) partition(i: N by 8) {\n"
            "    shared f32 s[8];\n"
            "    u32 unused = ballot(true) + ballot(true);\n"
            "    f32 v = s[0] + s[0] + x[0];\n"
            "    for (k: n) { v += s[0] + shuffle(1.0, 0); barrier(); }\n"
            "    y[i] = v + x[0];\n"
            "}");
    assert_int_equal(ct_compilation_run(run.c, hoist, NULL), CT_DONE);
    assert_int_equal(count_of(CT_OP_BALLOT), 2);
    assert_int_equal(count_of(CT_OP_LOAD), 3);
    assert_true(ct_is_inside(find(CT_OP_SHUFFLE), find(CT_OP_FOR)));
}

static void list_watches(ct_compilation *c, void *text)
{
    const ct_kernel *kernel = ct_instantiate_watched(c, run.unit, 0, run.bindings);
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op))
        if (op->code == CT_OP_WATCH)
            ct_append(c, text, "%d%s ", op->index, op->text ? op->text : "");
}

static void a_debugger_sees_scalars_while_they_are_in_scope(void **state)
{
    (void)state;
    compile("int halved(int a) { if (a > 8) a /= 2; return a; }\n"
            "kernel k(out f32 y[N], int n) partition(i: N by halved(16)) {\n"
            "    auto tile = i + n;\n"
            "    for (int k = 0; k < n; k++) { int inner = k; n += inner; }\n"
            "    axis j: halved(N);\n"
            "    y[i] = tile + sum<j>(j);\n"
            "}");
    ct_text text = {0};
    assert_int_equal(ct_compilation_run(run.c, list_watches, &text), CT_DONE);
    assert_string_equal(text.data, "0n 1N 2k 3inner 0n 3 2k 2 2a 2a 2 ");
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
        cmocka_unit_test(extern_calls_run_only_where_the_source_has_them),
        cmocka_unit_test(collective_ops_stay_and_keep_loads_apart),
        cmocka_unit_test(a_debugger_sees_scalars_while_they_are_in_scope),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
