/* Random programs, rich in what the builder folds, give ct_arith_eval's values on the simulator.
 * An argument sets the number of programs. */
#include "programs.h"

#include <cuda.h>
#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { LANES = 32, INPUTS = 8, STEPS = 400, MAX_VALUES = 16 * STEPS, ROW_BYTES = 8 * LANES };

/* A register and what it should hold. A NaN's bits are unspecified, and so is what they lead to. */
typedef struct {
    ct_reg *reg;
    ct_dtype type;
    const char *made_by;
    bool stored;
    uint32_t unspecified; /* by lane */
    ct_bits lanes[LANES];
} value;

typedef struct {
    ct_machine *m;
    uint64_t seed;
    int arch, count;
    value values[MAX_VALUES];
    ct_bits memory[MAX_VALUES][LANES];
    const char *ptx;
} program;

static uint64_t random_bits(program *p)
{
    p->seed = p->seed * 6364136223846793005 + 1442695040888963407;
    return p->seed ^ p->seed >> 33;
}

static int below(program *p, int limit)
{
    return (int)((random_bits(p) >> 32) % (uint64_t)limit);
}

static ct_dtype random_type(program *p)
{
    int type = below(p, CT_F8E5M2 + 2);
    return type > CT_F8E5M2 ? CT_TF32 : (ct_dtype)type;
}

static value *add_value(program *p, ct_reg *reg, const char *made_by)
{
    assert_true(p->count < MAX_VALUES);
    value *v = &p->values[p->count++];
    *v = (value){.reg = reg, .type = ct_reg_type(reg), .made_by = made_by};
    return v;
}

static value *constant(program *p, ct_dtype type)
{
    static const int64_t numbers[] = {0, 0, 0, 1, -1, 2, 3, 8, 16, 31, 32, 255, -7, INT32_MIN};
    ct_bits bits = ct_bits_from_int(type, numbers[below(p, CT_COUNT_OF(numbers))]);
    value *v = add_value(p, ct_m_const(p->m, type, bits), "constant");
    for (int lane = 0; lane < LANES; lane++)
        v->lanes[lane] = bits;
    return v;
}

static value *apply(program *p, ct_arith fn, ct_dtype type, value *const *operands)
{
    int arity = ct_arith_arity(fn);
    ct_reg *regs[3] = {0};
    ct_dtype types[3] = {0};
    uint32_t unspecified = 0;
    for (int i = 0; i < arity && i < 3; i++) {
        regs[i] = operands[i]->reg;
        types[i] = operands[i]->type;
        unspecified |= operands[i]->unspecified;
    }
    value *v = add_value(p, ct_m_arith(p->m, fn, type, regs), ct_arith_name(fn));
    for (int lane = 0; lane < LANES; lane++) {
        ct_bits bits[3] = {0};
        for (int i = 0; i < arity && i < 3; i++)
            bits[i] = operands[i]->lanes[lane];
        v->lanes[lane] = ct_arith_eval(fn, type, types, bits);
        if (fn != CT_SELECT && fn != CT_BITCAST && isnan(ct_bits_to_double(type, v->lanes[lane])))
            unspecified |= 1U << lane;
    }
    v->unspecified = unspecified;
    return v;
}

static value *recent(program *p)
{
    return &p->values[p->count - 1 - below(p, below(p, 2) || p->count < 6 ? p->count : 6)];
}

static value *pick(program *p, ct_dtype type)
{
    if (below(p, 5) == 0)
        return constant(p, type);
    value *v = recent(p);
    for (int tries = 0; tries < 4 && v->type != type; tries++)
        v = recent(p);
    return v->type == type ? v : apply(p, CT_CAST, type, &v);
}

static void random_function(program *p)
{
    ct_arith fn;
    ct_dtype type;
    do {
        fn = (ct_arith)below(p, CT_ARITH_COUNT);
        type = random_type(p);
    } while (!ct_arith_accepts(fn, type) || fn == CT_CAST || fn == CT_BITCAST ||
             (ct_dtype_is_float(type) && (ct_arith_flags(fn) & CT_INEXACT)));
    value *operands[3] = {0};
    for (int i = 0; i < ct_arith_arity(fn) && i < 3; i++)
        operands[i] = pick(p, fn == CT_SELECT && i == 0 ? CT_BOOL : type);
    apply(p, fn, ct_arith_flags(fn) & CT_GIVES_BOOL ? CT_BOOL : type, operands);
}

/* From sm_100 on, LLVM folds the widening into the arithmetic. */
static void random_mixed_precision(program *p)
{
    static const ct_arith functions[] = {CT_ADD, CT_SUB, CT_FMA};
    ct_arith fn = functions[below(p, CT_COUNT_OF(functions))];
    value *operands[3] = {0};
    for (int i = 0; i < ct_arith_arity(fn) && i < 3; i++) {
        operands[i] = pick(p, i < ct_arith_arity(fn) - 1 ? CT_F16 : CT_F32);
        operands[i] = apply(p, CT_CAST, CT_F32, &operands[i]);
    }
    apply(p, fn, CT_F32, operands);
}

static void random_cast(program *p)
{
    value *from = recent(p);
    ct_dtype to = random_type(p);
    bool keeps_bits = ct_dtype_bits(to) == ct_dtype_bits(from->type) && below(p, 2);
    apply(p, keeps_bits ? CT_BITCAST : CT_CAST, to, &from);
}

static value *unpack(program *p, const value *word, ct_dtype type, int index)
{
    int width = ct_dtype_bits(type);
    value *v = add_value(p, ct_m_unpack(p->m, word->reg, type, index), "unpack");
    v->unspecified = word->unspecified;
    for (int lane = 0; lane < LANES; lane++) {
        ct_bits bits = word->lanes[lane] >> (width * index) & ((UINT64_C(1) << width) - 1);
        v->lanes[lane] = type == CT_BOOL ? bits != 0 : bits;
    }
    return v;
}

/* Packs elements that were unpacked or narrowed, and perhaps masked. */
static void random_pack(program *p)
{
    ct_dtype type = random_type(p);
    int width = ct_dtype_bits(type);
    if (width > 16)
        return;
    value *word = pick(p, CT_U32);
    value *condition = pick(p, CT_BOOL);
    int source = below(p, 4);
    int masking = below(p, 3);
    ct_reg *regs[4];
    value packed = {0};
    for (int i = 0; i < 32 / width; i++) {
        value *element;
        if (source < 2) {
            element = unpack(p, word, type, source ? i : below(p, 32 / width));
        } else {
            element = pick(p, source == 2 ? CT_F32 : type);
            element = apply(p, CT_CAST, type, &element);
        }
        if (masking == 2)
            condition = pick(p, CT_BOOL);
        if (masking)
            element = apply(p, CT_SELECT, type, (value *[]){condition, element, constant(p, type)});
        regs[i] = element->reg;
        packed.unspecified |= element->unspecified;
        for (int lane = 0; lane < LANES; lane++)
            packed.lanes[lane] |= element->lanes[lane] << (width * i);
    }
    packed.reg = ct_m_pack(p->m, regs);
    packed.type = CT_U32;
    packed.made_by = "pack";
    *add_value(p, packed.reg, NULL) = packed;
}

static void random_shuffle(program *p)
{
    const value *from = recent(p);
    int mask = below(p, LANES);
    value *v = add_value(p, ct_m_shuffle_xor(p->m, from->reg, mask), "shuffle");
    for (int lane = 0; lane < LANES; lane++) {
        v->lanes[lane] = from->lanes[lane ^ mask];
        v->unspecified |= (from->unspecified >> (lane ^ mask) & 1) << lane;
    }
}

/* What each arm makes goes out of scope, and later steps may make it again. */
static void random_branch(program *p)
{
    value *condition = pick(p, CT_BOOL);
    if (condition->unspecified)
        return;
    ct_dtype type = random_type(p);
    int outer_count = p->count;
    ct_m_branch *branch = ct_m_if(p->m, condition->reg);
    random_cast(p);
    value first = *pick(p, type);
    p->count = outer_count;
    ct_m_else(p->m, branch, 1, &first.reg);
    random_pack(p);
    value merged = *pick(p, type);
    p->count = outer_count;
    ct_m_end_if(p->m, branch, 1, &merged.reg);
    for (int lane = 0; lane < LANES; lane++)
        if (condition->lanes[lane])
            merged.lanes[lane] = first.lanes[lane];
    merged.unspecified |= first.unspecified;
    merged.made_by = "branch";
    *add_value(p, merged.reg, NULL) = merged;
}

static void build_program(ct_compilation *c, void *data)
{
    static void (*const steps[])(program *) = {
        random_function, random_function, random_function, random_cast,           random_cast,
        random_pack,     random_shuffle,  random_branch,   random_mixed_precision};
    program *p = data;
    ct_machine *m = p->m = ct_machine_create(
        c, &(ct_codegen_options){
               .target = *ct_find_target(p->arch), .precise = true, .stage = CT_STAGE_PTX});
    ct_reg *address = own_bytes(m, 8);
    for (int i = 0; i < INPUTS; i++) {
        ct_reg *reg;
        ct_m_load(m, CT_SPACE_GLOBAL, ct_m_with(m, CT_ADD, address, i * ROW_BYTES), yes(m), CT_I64,
                  1, &reg);
        value *v = add_value(p, reg, "load");
        for (int lane = 0; lane < LANES; lane++) {
            int64_t bits = (int64_t)random_bits(p);
            v->lanes[lane] = p->memory[i][lane] = (ct_bits)(bits >> below(p, 64));
        }
    }
    for (int i = 0; i < STEPS; i++)
        steps[below(p, CT_COUNT_OF(steps))](p);
    for (int i = INPUTS; i < p->count; i++) {
        value *v = &p->values[i];
        v->stored = below(p, 3) == 0;
        ct_m_store(m, CT_SPACE_GLOBAL, ct_m_with(m, CT_ADD, address, i * ROW_BYTES),
                   ct_m_const(m, CT_BOOL, v->stored), 1, &v->reg);
    }
    p->ptx =
        ct_machine_finish(m, &(ct_machine_entry){.name = "folds", .threads = LANES, .cluster = 1});
}

static void run_program(program *p)
{
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr memory;
    assert_int_equal(cuModuleLoadData(&module, p->ptx), CUDA_SUCCESS);
    assert_int_equal(cuModuleGetFunction(&kernel, module, "cutile_folds"), CUDA_SUCCESS);
    assert_int_equal(cuMemAlloc(&memory, sizeof p->memory), CUDA_SUCCESS);
    assert_int_equal(cuMemcpyHtoD(memory, p->memory, sizeof p->memory), CUDA_SUCCESS);
    assert_int_equal(
        cuLaunchKernel(kernel, 1, 1, 1, LANES, 1, 1, 0, NULL, (void *[]){&memory}, NULL),
        CUDA_SUCCESS);
    assert_int_equal(cuMemcpyDtoH(p->memory, memory, sizeof p->memory), CUDA_SUCCESS);
    cuMemFree(memory);
    cuModuleUnload(module);
}

static void check_program(const program *p, long number)
{
    for (int i = 0; i < p->count; i++) {
        const value *v = &p->values[i];
        for (int lane = 0; v->stored && lane < LANES; lane++)
            if (!(v->unspecified >> lane & 1) && p->memory[i][lane] != v->lanes[lane])
                fail_msg("program %ld, value %d (%s %s), lane %d: %#" PRIx64 ", not %#" PRIx64,
                         number, i, ct_dtype_name(v->type), v->made_by, lane, p->memory[i][lane],
                         v->lanes[lane]);
    }
}

static void random_programs_agree(void **state)
{
    const long *count = *state;
    static const struct {
        int arch;
        const char *name;
    } gpus[] = {{80, "sm_80"}, {90, "sm_90"}, {100, "sm_100"}};
    CUcontext context;
    assert_int_equal(cuInit(0), CUDA_SUCCESS);
    assert_int_equal(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
    assert_int_equal(cuCtxPushCurrent(context), CUDA_SUCCESS);
    for (long number = 0; number < *count; number++) {
        program *p = test_calloc(1, sizeof *p);
        p->seed = (uint64_t)number;
        p->arch = gpus[number % CT_COUNT_OF(gpus)].arch;
        setenv("CUTILE_SIM_ARCH", gpus[number % CT_COUNT_OF(gpus)].name, 1);
        assert_int_equal(cuInit(0), CUDA_SUCCESS);
        ct_source source = {"test", "", 0, NULL};
        ct_compilation *c = ct_compilation_create(&source);
        if (ct_compilation_run(c, build_program, p) != CT_DONE)
            fail_msg("program %ld: %s", number, ct_render_diagnostics(c));
        run_program(p);
        check_program(p, number);
        ct_compilation_destroy(c);
        test_free(p);
    }
    cuCtxPopCurrent(&context);
    cuDevicePrimaryCtxRelease(0);
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 30;
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(random_programs_agree, &count)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
