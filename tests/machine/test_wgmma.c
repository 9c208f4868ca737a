/* On the simulator, each wgmma of a chain adds or subtracts its products as it is told. */
#include "programs.h"

#include <cuda.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { THREADS = 128, CHUNK = 16, ACCUMULATORS = 4, K_BYTES = 32, START = 1000, A = 2, B = 3 };

typedef struct {
    ct_dtype type;
    bool a_in_registers;
    const char *signs; /* a '+' or a '-' for each wgmma */
    const char *ptx;
} chain;

static ct_reg *word_of(ct_machine *m, ct_dtype type, int value)
{
    ct_reg *x = ct_m_int(m, type, value);
    return ct_m_pack(m, (ct_reg *[]){x, x, x, x});
}

/* Fills a matrix's place with `value`, and gives its descriptor. All of its core matrices are the
 * first, since the descriptor's strides are 0. */
static ct_reg *uniform_matrix(ct_machine *m, int place, ct_dtype type, int value)
{
    ct_reg *base = ct_m_with(m, CT_ADD, ct_m_shared_base(m), place * THREADS * CHUNK);
    ct_reg *own = ct_m_binary(m, CT_ADD, base, ct_m_with(m, CT_MUL, ct_m_thread_id(m), CHUNK));
    ct_reg *word = word_of(m, type, value);
    ct_m_store(m, CT_SPACE_SHARED, own, yes(m), 4, (ct_reg *[]){word, word, word, word});
    return ct_m_cast(m, CT_U64, ct_m_with(m, CT_SHR, base, 4));
}

static void build_chain(ct_compilation *c, void *data)
{
    chain *p = data;
    ct_machine *m = ct_machine_create(
        c, &(ct_codegen_options){.target = *ct_find_target(90), .stage = CT_STAGE_PTX});
    ct_reg *words[4], *acc[ACCUMULATORS];
    for (int i = 0; i < 4; i++) {
        words[i] = word_of(m, p->type, A);
        acc[i] = ct_m_int(m, ct_dtype_is_float(p->type) ? CT_F32 : CT_I32, START);
    }
    ct_wgmma wgmma = {.a_type = p->type, .b_type = p->type, .n = 8, .accumulate = yes(m)};
    wgmma.a_words = p->a_in_registers ? words : NULL;
    wgmma.a_descriptor = uniform_matrix(m, 0, p->type, A);
    wgmma.b_descriptor = uniform_matrix(m, 1, p->type, B);
    ct_m_fence_async_shared(m);
    ct_m_sync_block(m);
    ct_m_tie(m, 4, words);
    ct_m_tie(m, ACCUMULATORS, acc);
    ct_m_wgmma_fence(m);
    for (const char *sign = p->signs; *sign; sign++) {
        wgmma.negated = *sign == '-';
        ct_m_wgmma(m, &wgmma, acc);
    }
    ct_m_wgmma_commit(m);
    ct_m_wgmma_wait(m, 0);
    ct_m_tie(m, ACCUMULATORS, acc);
    ct_m_store(m, CT_SPACE_GLOBAL, own_bytes(m, CHUNK), yes(m), ACCUMULATORS, acc);
    p->ptx = ct_machine_finish(
        m, &(ct_machine_entry){.name = "chain", .threads = THREADS, .cluster = 1});
}

static void check_chain(chain p, int net_products)
{
    ct_source source = {"test", "", 0, NULL};
    ct_compilation *c = ct_compilation_create(&source);
    assert_int_equal(ct_compilation_run(c, build_chain, &p), CT_DONE);
    float results[THREADS * ACCUMULATORS];
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr memory;
    assert_int_equal(cuModuleLoadData(&module, p.ptx), CUDA_SUCCESS);
    assert_int_equal(cuModuleGetFunction(&kernel, module, "cutile_chain"), CUDA_SUCCESS);
    assert_int_equal(cuMemAlloc(&memory, sizeof results), CUDA_SUCCESS);
    assert_int_equal(cuLaunchKernel(kernel, 1, 1, 1, THREADS, 1, 1, 2 * THREADS * CHUNK, NULL,
                                    (void *[]){&memory}, NULL),
                     CUDA_SUCCESS);
    assert_int_equal(cuMemcpyDtoH(results, memory, sizeof results), CUDA_SUCCESS);
    int expected = START + net_products * A * B * K_BYTES / ct_dtype_bytes(p.type);
    for (int i = 0; i < CT_COUNT_OF(results); i++)
        assert_float_equal(results[i], expected, 0);
    cuMemFree(memory);
    cuModuleUnload(module);
    ct_compilation_destroy(c);
}

static void negated_products_are_subtracted(void **state)
{
    (void)state;
    static const ct_dtype types[] = {CT_F16, CT_BF16, CT_TF32, CT_F8E4M3, CT_F8E5M2};
    CUcontext context;
    assert_int_equal(cuInit(0), CUDA_SUCCESS);
    assert_int_equal(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    assert_int_equal(cuCtxPushCurrent(context), CUDA_SUCCESS);
    for (int i = 0; i < 2 * CT_COUNT_OF(types); i++) {
        check_chain((chain){.type = types[i / 2], .a_in_registers = i % 2, .signs = "+"}, 1);
        check_chain((chain){.type = types[i / 2], .a_in_registers = i % 2, .signs = "-+--"}, -2);
    }
    cuCtxPopCurrent(&context);
    cuDevicePrimaryCtxRelease(0);
}

static void integers_cannot_be_negated(void **state)
{
    (void)state;
    ct_source source = {"test", "", 0, NULL};
    ct_compilation *c = ct_compilation_create(&source);
    chain p = {.type = CT_I8, .signs = "-"};
    assert_int_not_equal(ct_compilation_run(c, build_chain, &p), CT_DONE);
    char *diagnostics = ct_render_diagnostics(c);
    assert_non_null(strstr(diagnostics, "wgmma cannot negate i8"));
    ct_heap_free(diagnostics);
    ct_compilation_destroy(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(negated_products_are_subtracted),
                                       cmocka_unit_test(integers_cannot_be_negated)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
