#include "programs.h"

enum { SLOT_BYTES = 16, ACCUMULATORS = 128, STAGES = 4, STAGE_BYTES = 49152 };

ct_reg *yes(ct_machine *m)
{
    return ct_m_const(m, CT_BOOL, true);
}

static ct_reg *u32(ct_machine *m, int64_t value)
{
    return ct_m_int(m, CT_U32, value);
}

static ct_reg *plus(ct_machine *m, ct_reg *x, int64_t y)
{
    return ct_m_with(m, CT_ADD, x, y);
}

ct_reg *own_bytes(ct_machine *m, int bytes)
{
    ct_reg *offset = ct_m_with(m, CT_MUL, ct_m_cast(m, CT_U64, ct_m_thread_id(m)), bytes);
    return ct_m_binary(m, CT_ADD, ct_m_parameter(m, false), offset);
}

ct_reg *load_input(ct_machine *m, ct_dtype type)
{
    ct_reg *value;
    ct_m_load(m, CT_SPACE_READ_ONLY, own_bytes(m, SLOT_BYTES), yes(m), type, 1, &value);
    return value;
}

void store_output(ct_machine *m, ct_reg *value)
{
    ct_m_store(m, CT_SPACE_GLOBAL, own_bytes(m, SLOT_BYTES), yes(m), 1, &value);
}

static ct_reg *own_shared(ct_machine *m)
{
    return ct_m_binary(m, CT_ADD, ct_m_shared_base(m),
                       ct_m_with(m, CT_MUL, ct_m_thread_id(m), SLOT_BYTES));
}

static ct_reg *some_threads(ct_machine *m)
{
    return ct_m_with(m, CT_LT, ct_m_thread_id(m), 7);
}

/* Loads and stores at successive addresses, so that nothing is shared or dead. */
typedef struct {
    ct_machine *m;
    ct_reg *address;
} stream;

static ct_reg *advance(stream *s)
{
    return s->address = plus(s->m, s->address, SLOT_BYTES);
}

static ct_reg *take(stream *s, ct_dtype type)
{
    ct_reg *value;
    ct_m_load(s->m, CT_SPACE_GLOBAL, advance(s), yes(s->m), type, 1, &value);
    return value;
}

static void put(stream *s, ct_reg *value)
{
    ct_m_store(s->m, CT_SPACE_GLOBAL, advance(s), yes(s->m), 1, &value);
}

static bool has_values(ct_dtype type)
{
    return ct_dtype_bits(type) >= 8;
}

static void every_function(ct_machine *m)
{
    stream s = {m, own_bytes(m, SLOT_BYTES)};
    for (ct_dtype type = 0; type < CT_DTYPE_COUNT; type++) {
        for (ct_arith fn = 0; fn < CT_ARITH_COUNT; fn++) {
            if (!ct_arith_accepts(fn, type) || fn == CT_CAST || fn == CT_BITCAST)
                continue;
            ct_reg *first = take(&s, fn == CT_SELECT ? CT_BOOL : type);
            ct_reg *second = take(&s, type);
            ct_dtype result = ct_arith_flags(fn) & CT_GIVES_BOOL ? CT_BOOL : type;
            put(&s, ct_m_arith(m, fn, result, (ct_reg *[]){first, second, take(&s, type)}));
        }
    }
}

static void every_cast(ct_machine *m)
{
    stream s = {m, own_bytes(m, SLOT_BYTES)};
    for (ct_dtype from = 0; from < CT_DTYPE_COUNT; from++) {
        for (ct_dtype to = 0; to < CT_DTYPE_COUNT; to++) {
            if (!has_values(from) || !has_values(to))
                continue;
            put(&s, ct_m_cast(m, to, take(&s, from)));
            if (ct_dtype_bits(from) == ct_dtype_bits(to))
                put(&s, ct_m_bitcast(m, to, take(&s, from)));
        }
    }
}

static void every_access(ct_machine *m)
{
    stream s = {m, own_bytes(m, SLOT_BYTES)};
    for (ct_dtype type = 0; type < CT_DTYPE_COUNT; type++) {
        for (int count = 1; has_values(type) && count * ct_dtype_bytes(type) <= 16; count *= 2) {
            ct_reg *elements[16];
            ct_m_load(m, CT_SPACE_RELAXED, advance(&s), some_threads(m), type, count, elements);
            elements[0] = ct_m_shuffle_xor(m, elements[0], 1);
            ct_m_store(m, CT_SPACE_SHARED, own_shared(m), yes(m), count, elements);
            ct_m_barrier(m, u32(m, 0), 128);
            ct_m_load(m, CT_SPACE_SHARED, ct_m_shared_base(m), yes(m), type, count, elements);
            elements[count - 1] = ct_m_shuffle(m, elements[0], ct_m_block_id(m));
            ct_m_store(m, CT_SPACE_RELAXED, advance(&s), some_threads(m), count, elements);
        }
    }
    ct_m_barrier_arrive(m, u32(m, 1), 128);
    ct_m_sync_warp(m);
    put(&s, ct_m_ballot(m, ct_m_in_any_lane(m, take(&s, CT_BOOL))));
}

static void every_atomic(ct_machine *m)
{
    stream s = {m, own_bytes(m, SLOT_BYTES)};
    for (ct_dtype type = 0; type < CT_DTYPE_COUNT; type++) {
        for (ct_atomic atomic = 0; atomic <= CT_ATOMIC_CAS && ct_dtype_bits(type) >= 16; atomic++) {
            if (ct_dtype_is_float(type) && atomic >= CT_ATOMIC_AND && atomic <= CT_ATOMIC_XOR)
                continue;
            ct_reg *value = take(&s, type);
            ct_reg *expected = atomic == CT_ATOMIC_CAS ? take(&s, type) : NULL;
            value = ct_m_atomic(m, atomic, advance(&s), some_threads(m), value, expected, true);
            ct_m_atomic(m, atomic, advance(&s), yes(m), value, expected, false);
        }
    }
    ct_m_fence_device(m);
    ct_m_fence_block(m);
}

static void printing(ct_machine *m)
{
    ct_reg *count = ct_m_int(m, CT_I64, 0);
    ct_m_loop *loop = ct_m_begin_loop(m, 1, &count);
    ct_m_loop_while(m, loop, ct_m_with(m, CT_LT, count, 3));
    ct_m_print(m, "\"$0\" \\ %lld %f\n", 2, (ct_reg *[]){count, ct_m_cast(m, CT_F64, count)});
    ct_m_end_loop(m, loop, (ct_reg *[]){plus(m, count, 1)});
    ct_m_print(m, "", 0, NULL);
}

/* Combines the values, and then a warp's results. */
static ct_reg *reduce(ct_machine *m, ct_arith fn, int count, ct_reg *const *values)
{
    ct_reg *total = values[0];
    for (int i = 1; i < count; i++)
        total = ct_m_binary(m, fn, total, values[i]);
    for (int mask = 1; mask < 32; mask *= 2)
        total = ct_m_binary(m, fn, total, ct_m_shuffle_xor(m, total, mask));
    return total;
}

static void softmax(ct_machine *m)
{
    enum { COUNT = 32, VECTOR = 8 };
    ct_reg *input = own_bytes(m, SLOT_BYTES);
    ct_reg *output = own_bytes(m, SLOT_BYTES);
    ct_reg *x[COUNT];
    for (int i = 0; i < COUNT; i += VECTOR)
        ct_m_load(m, CT_SPACE_READ_ONLY, plus(m, input, 64 * i), yes(m), CT_BF16, VECTOR, x + i);
    for (int i = 0; i < COUNT; i++)
        x[i] = ct_m_cast(m, CT_F32, x[i]);
    ct_reg *top = reduce(m, CT_MAX, COUNT, x);
    for (int i = 0; i < COUNT; i++)
        x[i] = ct_m_unary(m, CT_EXP, ct_m_binary(m, CT_SUB, x[i], top));
    ct_reg *total = reduce(m, CT_ADD, COUNT, x);
    for (int i = 0; i < COUNT; i++)
        x[i] = ct_m_cast(m, CT_BF16, ct_m_binary(m, CT_APPROX_DIV, x[i], total));
    for (int i = 0; i < COUNT; i += VECTOR)
        ct_m_store(m, CT_SPACE_GLOBAL, plus(m, output, 64 * i), yes(m), VECTOR, x + i);
}

static void every_mma(ct_machine *m)
{
    static const ct_dtype types[] = {CT_F16, CT_BF16, CT_TF32, CT_I8, CT_U8};
    stream s = {m, own_bytes(m, SLOT_BYTES)};
    ct_m_copy_async(m, own_shared(m), advance(&s), u32(m, 16));
    ct_m_copy_async(m, plus(m, own_shared(m), 2048), advance(&s), ct_m_block_id(m));
    ct_m_copy_commit(m);
    ct_m_copy_wait(m, 0);
    for (int i = 0; i < CT_COUNT_OF(types); i++) {
        ct_reg *a[4];
        ct_reg *b[2];
        ct_m_ldmatrix(m, own_shared(m), false, 4, a);
        ct_m_ldmatrix(m, own_shared(m), true, 2, b);
        ct_m_ldmatrix(m, plus(m, own_shared(m), 2048), true, 1, b);
        ct_reg *zero = ct_m_const(m, ct_dtype_is_float(types[i]) ? CT_F32 : CT_I32, 0);
        ct_reg *acc[] = {zero, zero, zero, zero};
        ct_m_mma(m, types[i], types[i] == CT_U8 ? CT_I8 : types[i], a, b, acc);
        ct_m_store(m, CT_SPACE_GLOBAL, advance(&s), yes(m), 4, acc);
    }
}

static void every_wgmma(ct_machine *m)
{
    static const ct_dtype types[][2] = {{CT_F16, CT_F16},       {CT_BF16, CT_BF16},
                                        {CT_TF32, CT_TF32},     {CT_I8, CT_U8},
                                        {CT_F8E4M3, CT_F8E5M2}, {CT_I8, CT_I8}};
    stream s = {m, own_bytes(m, SLOT_BYTES)};
    for (int i = 0; i < 2 * CT_COUNT_OF(types); i++) {
        ct_reg *words[4];
        ct_reg *acc[4] = {0};
        ct_m_ldmatrix(m, own_shared(m), false, 4, words);
        ct_wgmma wgmma = {
            .a_type = types[i / 2][0],
            .b_type = types[i / 2][1],
            .n = 8,
            .a_words = i % 2 ? words : NULL,
            .a_descriptor = ct_m_parameter(m, false),
            .b_descriptor = ct_m_parameter(m, false),
            .b_transposed = i < 4,
            .accumulate = ct_m_const(m, CT_BOOL, false),
        };
        ct_m_tie(m, 4, words);
        ct_m_wgmma_fence(m);
        ct_m_wgmma(m, &wgmma, acc);
        wgmma.accumulate = yes(m);
        wgmma.negated = ct_dtype_is_float(wgmma.a_type);
        ct_m_wgmma(m, &wgmma, acc);
        ct_m_wgmma_commit(m);
        ct_m_wgmma_wait(m, 0);
        ct_m_tie(m, 4, acc);
        ct_m_store(m, CT_SPACE_GLOBAL, advance(&s), yes(m), 4, acc);
    }
}

static void cluster_exchange(ct_machine *m)
{
    ct_reg *peer = ct_m_with(m, CT_XOR, ct_m_cluster_rank(m), 1);
    ct_reg *map = ct_m_parameter(m, true);
    ct_reg *base = ct_m_shared_base(m);
    ct_m_tma_prefetch_map(m, map);
    ct_m_await_earlier_kernel(m);
    ct_m_admit_next_kernel(m);
    ct_m_tma_prefetch(m, map, 1, &peer);
    ct_m_tma_load(m, plus(m, base, 1024), map, base, 1, &peer, u32(m, 3));
    ct_m_cluster_store(m, own_shared(m), peer, some_threads(m), load_input(m, CT_F32));
    ct_m_cluster_store(m, own_shared(m), peer, yes(m), load_input(m, CT_I64));
    ct_m_cluster_mbarrier_arrive(m, base, peer, some_threads(m));
    ct_m_cluster_arrive(m, true);
    ct_m_cluster_wait(m);
}

/* The shared address of a step's stage, in a pipeline whose stages have `bytes` each. */
static ct_reg *in_stage(ct_machine *m, ct_reg *step, int start, int bytes)
{
    ct_reg *offset = ct_m_with(m, CT_MUL, ct_m_with(m, CT_REM, step, STAGES), bytes);
    return plus(m, ct_m_binary(m, CT_ADD, ct_m_shared_base(m), offset), start);
}

static ct_reg *full_barrier(ct_machine *m, ct_reg *step)
{
    return in_stage(m, step, STAGES * STAGE_BYTES, 16);
}

static ct_reg *empty_barrier(ct_machine *m, ct_reg *step)
{
    return plus(m, full_barrier(m, step), 8);
}

static ct_reg *phase_parity(ct_machine *m, ct_reg *step)
{
    return ct_m_with(m, CT_AND, ct_m_with(m, CT_DIV, step, STAGES), 1);
}

static void produce(ct_machine *m, ct_reg *steps)
{
    ct_m_set_registers(m, 40, false);
    ct_m_branch *first_warp = ct_m_if(m, ct_m_with(m, CT_LT, ct_m_thread_id(m), 32));
    ct_m_branch *leader = ct_m_if(m, ct_m_elect(m));
    ct_reg *step = u32(m, 0);
    ct_m_loop *loop = ct_m_begin_loop(m, 1, &step);
    ct_m_loop_while(m, loop, ct_m_binary(m, CT_LT, step, steps));
    ct_m_mbarrier_wait(m, empty_barrier(m, step), ct_m_with(m, CT_XOR, phase_parity(m, step), 1));
    ct_m_mbarrier_expect(m, full_barrier(m, step), ct_m_int(m, CT_U32, STAGE_BYTES));
    ct_m_tma_load(m, in_stage(m, step, 0, STAGE_BYTES), ct_m_parameter(m, true),
                  full_barrier(m, step), 2, (ct_reg *[]){step, ct_m_block_id(m)}, 0);
    ct_m_end_loop(m, loop, (ct_reg *[]){plus(m, step, 1)});
    ct_m_end_if(m, leader, 0, NULL);
    ct_m_end_if(m, first_warp, 0, NULL);
}

/* `carried` is the step and then the accumulators. One wgmma group stays pending. */
static void multiply(ct_machine *m, ct_reg *steps, ct_reg **carried)
{
    ct_m_loop *loop = ct_m_begin_loop(m, 1 + ACCUMULATORS, carried);
    ct_reg *step = carried[0];
    ct_m_loop_while(m, loop, ct_m_binary(m, CT_LT, step, steps));
    ct_reg *next[1 + ACCUMULATORS] = {plus(m, step, 1)};
    for (int i = 1; i <= ACCUMULATORS; i++)
        next[i] = carried[i];
    ct_m_mbarrier_wait(m, full_barrier(m, step), phase_parity(m, step));
    ct_reg *start = ct_m_with(m, CT_SHR, in_stage(m, step, 0, STAGE_BYTES), 4);
    ct_reg *descriptor = ct_m_with(m, CT_OR, ct_m_cast(m, CT_U64, start), 0x4000004000010000);
    ct_m_wgmma_fence(m);
    for (int k = 0; k < 4; k++) {
        ct_wgmma wgmma = {
            .a_type = CT_BF16,
            .b_type = CT_BF16,
            .n = 2 * ACCUMULATORS,
            .a_descriptor = plus(m, descriptor, 2 * k),
            .b_descriptor = plus(m, descriptor, 1024 + 2 * k),
            .accumulate = k ? yes(m) : ct_m_with(m, CT_NE, step, 0),
        };
        ct_m_wgmma(m, &wgmma, next + 1);
    }
    ct_m_wgmma_commit(m);
    ct_m_wgmma_wait(m, 1);
    ct_m_mbarrier_arrive(m, empty_barrier(m, plus(m, step, -1)), ct_m_with(m, CT_NE, step, 0));
    ct_m_end_loop(m, loop, next);
    ct_m_wgmma_wait(m, 0);
    ct_m_tie(m, ACCUMULATORS, carried + 1);
}

static void write_tile(ct_machine *m, ct_reg *tile, ct_reg *const *acc)
{
    for (int i = 0; i < ACCUMULATORS; i += 8) {
        ct_reg *words[4];
        for (int j = 0; j < 4; j++) {
            ct_reg *low = ct_m_cast(m, CT_BF16, acc[i + 2 * j]);
            words[j] = ct_m_pack(m, (ct_reg *[]){low, ct_m_cast(m, CT_BF16, acc[i + 2 * j + 1])});
        }
        ct_m_stmatrix(m, plus(m, own_shared(m), 256 * i), false, 4, words);
    }
    ct_m_fence_async_shared(m);
    ct_m_barrier(m, u32(m, 1), 256);
    ct_m_branch *leader = ct_m_if(m, ct_m_with(m, CT_EQ, ct_m_thread_id(m), 128));
    ct_m_tma_store(m, ct_m_shared_base(m), ct_m_parameter(m, true), 2, (ct_reg *[]){tile, tile});
    ct_m_tma_commit(m);
    ct_m_tma_wait(m, 0, true);
    ct_m_end_if(m, leader, 0, NULL);
}

static void consume(ct_machine *m, ct_reg *steps)
{
    ct_m_set_registers(m, 232, true);
    ct_reg *tile = ct_m_block_id(m);
    ct_m_loop *tiles = ct_m_begin_loop(m, 1, &tile);
    ct_m_loop_while(m, tiles, ct_m_binary(m, CT_LT, tile, steps));
    ct_reg *carried[1 + ACCUMULATORS] = {u32(m, 0)};
    for (int i = 1; i <= ACCUMULATORS; i++)
        carried[i] = ct_m_const(m, CT_F32, 0);
    ct_m_tie(m, ACCUMULATORS, carried + 1);
    multiply(m, steps, carried);
    write_tile(m, tile, carried + 1);
    ct_m_end_loop(m, tiles, (ct_reg *[]){ct_m_binary(m, CT_ADD, tile, ct_m_block_count(m))});
}

/* Shaped like a matrix multiply, to be assembled and never run. */
static void pipeline(ct_machine *m)
{
    ct_reg *steps = ct_m_cast(m, CT_U32, ct_m_parameter(m, false));
    ct_reg *group = ct_m_shuffle(m, ct_m_with(m, CT_DIV, ct_m_thread_id(m), 128), u32(m, 0));
    ct_m_branch *leader = ct_m_if(m, ct_m_with(m, CT_EQ, ct_m_thread_id(m), 0));
    for (int stage = 0; stage < STAGES; stage++) {
        ct_m_mbarrier_init(m, full_barrier(m, u32(m, stage)), u32(m, 1));
        ct_m_mbarrier_init(m, empty_barrier(m, u32(m, stage)), u32(m, 256));
    }
    ct_m_fence_mbarrier_init(m);
    ct_m_end_if(m, leader, 0, NULL);
    ct_m_barrier(m, u32(m, 0), 384);
    ct_m_branch *role = ct_m_if(m, ct_m_with(m, CT_EQ, group, 0));
    produce(m, steps);
    ct_m_else(m, role, 0, NULL);
    consume(m, steps);
    ct_m_end_if(m, role, 0, NULL);
}

const test_program test_programs[] = {
    {"functions", every_function, 128, 0, 1, false},
    {"casts", every_cast, 128, 0, 1, false},
    {"accesses", every_access, 128, 0, 1, false},
    {"atomics", every_atomic, 128, 0, 1, false},
    {"printing", printing, 32, 0, 1, false},
    {"softmax", softmax, 32, 0, 1, false},
    {"mma", every_mma, 128, 0, 1, false},
    {"wgmma", every_wgmma, 128, 0, 1, true},
    {"cluster", cluster_exchange, 128, 0, 2, true},
    {"pipeline", pipeline, 384, 1, 1, true},
};
const int test_program_count = CT_COUNT_OF(test_programs);
