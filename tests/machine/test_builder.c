/* The builder's folds and scopes, and what the assembler makes of its PTX. */
#include "programs.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

typedef struct {
    test_program program;
    ct_codegen_options options;
    ct_outcome outcome;
    char *text; /* the stage's text, or the diagnostics; the caller frees it */
} job;

static void build_and_finish(ct_compilation *c, void *data)
{
    job *j = data;
    const test_program *p = &j->program;
    ct_machine *m = ct_machine_create(c, &j->options);
    p->build(m);
    ct_machine_entry entry = {
        .name = p->name, .threads = p->threads, .min_blocks = p->min_blocks, .cluster = p->cluster};
    j->text = strdup(ct_machine_finish(m, &entry));
}

static void *run_job(void *data)
{
    job *j = data;
    ct_source source = {"test", "", 0, NULL};
    ct_compilation *c = ct_compilation_create(&source);
    j->outcome = ct_compilation_run(c, build_and_finish, j);
    if (j->outcome != CT_DONE) {
        char *diagnostics = ct_render_diagnostics(c);
        j->text = strdup(diagnostics);
        ct_heap_free(diagnostics);
    }
    ct_compilation_destroy(c);
    return NULL;
}

static job job_for(test_program program, int arch)
{
    return (job){.program = program,
                 .options = {.target = *ct_find_target(arch), .stage = CT_STAGE_PTX}};
}

static char *text_of(job j)
{
    run_job(&j);
    if (j.outcome != CT_DONE)
        fail_msg("%s: %s", j.program.name, j.text);
    return j.text;
}

static test_program small(void (*build)(ct_machine *))
{
    return (test_program){"small", build, 128, 0, 1, false};
}

static test_program named(const char *name)
{
    int i = 0;
    while (strcmp(test_programs[i].name, name) != 0)
        i++;
    return test_programs[i];
}

static int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (const char *at = strstr(text, part); at; at = strstr(at + 1, part))
        count++;
    return count;
}

static void assemble(const char *ptx, int arch)
{
    const char *ptxas = getenv("PTXAS");
    if (!ptxas) {
        fail_msg("PTXAS must name the assembler");
        return;
    }
    FILE *input = tmpfile();
    FILE *output = tmpfile();
    assert_true(input && output && fputs(ptx, input) >= 0 && fflush(input) == 0);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(input));
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(output), STDOUT_FILENO);
        dup2(fileno(output), STDERR_FILENO);
        execl(ptxas, ptxas, "-v", "-arch", arch == 90 ? "sm_90a" : "sm_80", "-o", "/dev/null", path,
              NULL);
        _exit(127);
    }
    int status = -1;
    char log[4096] = {0};
    waitpid(child, &status, 0);
    assert_true(pread(fileno(output), log, sizeof log - 1, 0) > 0);
    fclose(input);
    fclose(output);
    if (status != 0 || strstr(log, "Performance Loss") || strstr(log, "injected") ||
        !strstr(log, " 0 bytes spill stores"))
        fail_msg("%s", log);
}

static void programs_assemble_cleanly(void **state)
{
    (void)state;
    for (int i = 0; i < test_program_count; i++) {
        for (int arch = test_programs[i].needs_hopper ? 90 : 80; arch <= 90; arch += 10) {
            job j = job_for(test_programs[i], arch);
            char *ptx = text_of(j);
            assert_int_equal(occurrences(ptx, ".func"), occurrences(ptx, ") vprintf"));
            assemble(ptx, arch);
            free(ptx);
        }
    }
}

static void precise_functions_assemble(void **state)
{
    (void)state;
    job j = job_for(named("functions"), 90);
    j.options.precise = true;
    char *ptx = text_of(j);
    assert_non_null(strstr(ptx, "div.rn.f32"));
    assert_null(strstr(ptx, ".func"));
    assemble(ptx, 90);
    free(ptx);
}

static void accumulators_stay_in_place(void **state)
{
    (void)state;
    char *ptx = text_of(job_for(named("pipeline"), 90));
    assert_int_equal(occurrences(ptx, "wgmma.mma_async"), 4);
    assert_int_equal(occurrences(ptx, "bar.sync"), 2);
    assert_int_equal(occurrences(ptx, "nounroll"), 3);
    assert_int_equal(occurrences(ptx, "cvt.rn.bf16x2.f32"), 64);
    assert_true(occurrences(ptx, "mov.b32") < 128 + 16); /* zeroing them takes 128 */
    free(ptx);
}

static bool may_be_inline(const char *text)
{
    static const char *const instructions[] = {"ld.",
                                               "st.",
                                               "atom.",
                                               "red.",
                                               "wgmma.mma_async",
                                               "mbarrier.try_wait",
                                               "mbarrier.arrive.shared.",
                                               "mul.wide",
                                               "mul.hi",
                                               "%ctaid.z"};
    size_t length = strcspn(text, "\"");
    for (int i = 0; i < CT_COUNT_OF(instructions); i++)
        if (memmem(text, length, instructions[i], strlen(instructions[i])))
            return true;
    return length == 0;
}

static void only_the_documented_instructions_are_inline(void **state)
{
    (void)state;
    for (int i = 0; i < test_program_count; i++) {
        job j = job_for(test_programs[i], 90);
        j.options.stage = CT_STAGE_MLIR;
        char *text = text_of(j);
        for (const char *at = text; (at = strstr(at, "llvm.inline_asm"));) {
            at += strcspn(at, "\"") + 1;
            if (!may_be_inline(at))
                fail_msg("%s: %.100s", j.program.name, at);
        }
        free(text);
    }
}

static void hopper_instructions_come_once_in_ptx_8_0(void **state)
{
    (void)state;
    char *ptx = text_of(job_for(named("cluster"), 90));
    assert_non_null(strstr(ptx, ".version 8.0"));
    assert_int_equal(occurrences(ptx, ".tensormap"), 1);
    assert_int_equal(occurrences(ptx, "cp.async.bulk.prefetch.tensor.1d"), 1);
    assert_int_equal(occurrences(ptx, "griddepcontrol.wait"), 1);
    assert_int_equal(occurrences(ptx, "griddepcontrol.launch_dependents"), 1);
    assert_int_equal(occurrences(ptx, "mbarrier.arrive.shared::cluster"), 1);
    assert_null(strstr(ptx, ".local"));
    free(ptx);
}

static void use_a_product_in_some_threads(ct_machine *m)
{
    ct_reg *a[4], *zero = ct_real(m, CT_F32, 0), *acc[] = {zero, zero, zero, zero};
    ct_m_ldmatrix(m, ct_m_shared_base(m), false, 4, a);
    ct_m_store(m, CT_SPACE_SHARED, ct_m_shared_base(m), yes(m), 1, &zero);
    ct_m_mma(m, CT_BF16, CT_BF16, a, a, acc);
    ct_m_branch *branch = ct_m_if(m, ct_m_with(m, CT_LT, ct_m_thread_id(m), 7));
    store_output(m, acc[0]);
    ct_m_end_if(m, branch, 0, NULL);
}

/* LLVM's intrinsic for mma.sync is not marked convergent, but needs the whole warp. */
static void matrix_instructions_keep_their_places(void **state)
{
    (void)state;
    static const char *const order[] = {"ldmatrix", "st.shared", "mma.sync", " bra "};
    char *ptx = text_of(job_for(small(use_a_product_in_some_threads), 80));
    const char *at = ptx;
    for (int i = 0; at && i < CT_COUNT_OF(order); i++)
        at = strstr(at, order[i]);
    assert_non_null(at);
    free(ptx);
}

static void packed_rows_need_no_repacking(void **state)
{
    (void)state;
    char *ptx = text_of(job_for(named("softmax"), 80));
    assert_int_equal(occurrences(ptx, "ld.global.nc.v4.b32"), 4);
    assert_int_equal(occurrences(ptx, "+1536]"), 2);
    assert_int_equal(occurrences(ptx, "cvt.rn.bf16x2.f32"), 16);
    assert_int_equal(occurrences(ptx, "rcp.approx"), 1);
    assert_int_equal(occurrences(ptx, "mul.wide.u32"), 1);
    assert_int_equal(occurrences(ptx, ".b16"), 0);
    free(ptx);
}

static void check_folds(ct_machine *m)
{
    ct_reg *x = load_input(m, CT_U32);
    ct_reg *flag = load_input(m, CT_BOOL);
    ct_reg *real = load_input(m, CT_F32);
    assert_ptr_equal(ct_m_with(m, CT_ADD, x, 0), x);
    assert_ptr_equal(ct_m_with(m, CT_MUL, x, 1), x);
    assert_ptr_equal(ct_m_binary(m, CT_AND, yes(m), flag), flag);
    assert_ptr_equal(ct_m_unary(m, CT_NOT, ct_m_unary(m, CT_NOT, flag)), flag);
    assert_ptr_equal(ct_m_with(m, CT_ADD, ct_m_with(m, CT_ADD, x, 3), 4),
                     ct_m_with(m, CT_ADD, x, 7));
    assert_ptr_equal(ct_m_with(m, CT_DIV, x, 8), ct_m_with(m, CT_SHR, x, 3));
    assert_ptr_equal(ct_m_with(m, CT_REM, x, 8), ct_m_with(m, CT_AND, x, 7));
    assert_ptr_equal(ct_m_with(m, CT_DIV, x, 0), ct_m_int(m, CT_U32, 0));
    assert_ptr_equal(ct_m_with(m, CT_REM, x, 0), x);
    assert_ptr_equal(ct_m_with(m, CT_SHL, x, 32), ct_m_int(m, CT_U32, 0));
    assert_ptr_equal(ct_m_cast(m, CT_U32, ct_m_cast(m, CT_I64, x)), x);
    assert_ptr_not_equal(ct_m_with(m, CT_ADD, real, 0), real); /* -0 + 0 is +0 */
    assert_ptr_not_equal(ct_m_with(m, CT_MUL, real, 0), ct_m_int(m, CT_F32, 0));

    ct_reg *halves[2];
    ct_reg *zero = ct_m_int(m, CT_BF16, 0);
    for (int i = 0; i < 2; i++)
        halves[i] = ct_m_cast(m, CT_BF16, ct_m_cast(m, CT_F32, ct_m_unpack(m, x, CT_BF16, i)));
    assert_ptr_equal(ct_m_pack(m, halves), x);
    for (int i = 0; i < 2; i++)
        halves[i] = ct_m_select(m, flag, halves[i], zero);
    assert_ptr_equal(ct_m_pack(m, halves), ct_m_select(m, flag, x, ct_m_int(m, CT_U32, 0)));

    ct_m_branch *branch = ct_m_if(m, flag);
    ct_reg *inner = ct_m_with(m, CT_MUL, x, 77);
    assert_ptr_equal(ct_m_with(m, CT_MUL, x, 77), inner);
    ct_m_end_if(m, branch, 0, NULL);
    assert_ptr_not_equal(ct_m_with(m, CT_MUL, x, 77), inner);

    branch = ct_m_if(m, ct_m_const(m, CT_BOOL, false));
    store_output(m, x);
    ct_m_else(m, branch, 1, &x);
    ct_reg *chosen = ct_m_with(m, CT_XOR, x, 5);
    ct_m_end_if(m, branch, 1, &chosen);
    assert_ptr_equal(chosen, ct_m_with(m, CT_XOR, x, 5));
    ct_m_store(m, CT_SPACE_GLOBAL, own_bytes(m, 4), ct_m_const(m, CT_BOOL, false), 1, &x);
}

static void folds_hold_and_dead_code_vanishes(void **state)
{
    (void)state;
    char *ptx = text_of(job_for(small(check_folds), 80));
    assert_null(strstr(ptx, ".global"));
    assert_null(strstr(ptx, "bra"));
    free(ptx);
}

static void multiply_and_add(ct_machine *m)
{
    ct_reg *product = ct_m_binary(m, CT_MUL, load_input(m, CT_F32), load_input(m, CT_F32));
    store_output(m, ct_m_binary(m, CT_ADD, product, load_input(m, CT_F32)));
}

static void precise_forbids_fusing(void **state)
{
    (void)state;
    for (int precise = 0; precise < 2; precise++) {
        job j = job_for(small(multiply_and_add), 80);
        j.options.precise = precise;
        char *ptx = text_of(j);
        assert_int_equal(occurrences(ptx, "fma.rn.f32"), !precise);
        assert_int_equal(occurrences(ptx, "mul.rn.f32"), precise);
        free(ptx);
    }
}

static void any_name_is_safe(void **state)
{
    (void)state;
    static const char *const names[] = {"_", "vprintf", "ct_shared", "WARP_SZ", "é \"{\n", ""};
    for (int i = 0; i < CT_COUNT_OF(names); i++) {
        job j = job_for(named("printing"), 80);
        j.program.name = names[i];
        char *ptx = text_of(j);
        assemble(ptx, 80);
        free(ptx);
    }
}

static void earlier_stages_print(void **state)
{
    (void)state;
    job j = job_for(named("softmax"), 90);
    j.options.stage = CT_STAGE_MLIR;
    char *text = text_of(j);
    assert_true(strstr(text, "gpu.module") && strstr(text, "gpu.thread_id") &&
                strstr(text, "nvvm.shfl.sync"));
    free(text);
    j.options.stage = CT_STAGE_LLVM;
    text = text_of(j);
    assert_non_null(strstr(text, "ptx_kernel void @cutile_softmax"));
    free(text);
}

static void escape_a_branch(ct_machine *m)
{
    ct_m_branch *branch = ct_m_if(m, load_input(m, CT_BOOL));
    ct_reg *inner = load_input(m, CT_F32);
    ct_m_end_if(m, branch, 0, NULL);
    store_output(m, inner);
}

static void mix_types(ct_machine *m)
{
    ct_m_binary(m, CT_ADD, load_input(m, CT_F32), load_input(m, CT_I32));
}

static void ask_for_too_few_registers(ct_machine *m)
{
    ct_m_set_registers(m, 3, false);
}

static void misuse_is_a_fault(void **state)
{
    (void)state;
    static const struct {
        void (*build)(ct_machine *);
        const char *message;
    } cases[] = {
        {escape_a_branch, "outside its branch"},
        {mix_types, "add cannot take f32 and i32"},
        {ask_for_too_few_registers, "verifying MLIR failed"},
    };
    for (int i = 0; i < CT_COUNT_OF(cases); i++) {
        job j = job_for(small(cases[i].build), 90);
        run_job(&j);
        assert_int_equal(j.outcome, CT_INTERNAL_FAULT);
        assert_non_null(strstr(j.text, cases[i].message));
        free(j.text);
    }
}

static void threads_compile_alike(void **state)
{
    (void)state;
    job jobs[4];
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        jobs[i] = job_for(named("functions"), 90);
        assert_int_equal(pthread_create(&threads[i], NULL, run_job, &jobs[i]), 0);
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    for (int i = 3; i >= 0; i--) {
        assert_int_equal(jobs[i].outcome, CT_DONE);
        assert_string_equal(jobs[i].text, jobs[0].text);
        free(jobs[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_compile_alike), /* first, so that they race to set LLVM up */
        cmocka_unit_test(programs_assemble_cleanly),
        cmocka_unit_test(precise_functions_assemble),
        cmocka_unit_test(accumulators_stay_in_place),
        cmocka_unit_test(only_the_documented_instructions_are_inline),
        cmocka_unit_test(hopper_instructions_come_once_in_ptx_8_0),
        cmocka_unit_test(matrix_instructions_keep_their_places),
        cmocka_unit_test(packed_rows_need_no_repacking),
        cmocka_unit_test(folds_hold_and_dead_code_vanishes),
        cmocka_unit_test(precise_forbids_fusing),
        cmocka_unit_test(any_name_is_safe),
        cmocka_unit_test(earlier_stages_print),
        cmocka_unit_test(misuse_is_a_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
