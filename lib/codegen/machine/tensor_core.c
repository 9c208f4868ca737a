#include "codegen/machine/tensor_core.h"

#include "codegen/machine/graph.h"

#include <string.h>

enum {
    PTX_FOR_ASYNC_STORES = 81,
    PTX_FOR_MIXED_INTEGER_WGMMA = 84,
    PTX_FOR_FP8_MMA = 84,
    PTX_FOR_TMA_TO_OWN_BLOCK = 86,
};

#define SHARED_POINTER "!llvm.ptr<3>"
#define CLUSTER_POINTER "!llvm.ptr<7>"
#define F16_PAIR "vector<2xf16>"

static void require(ct_machine *m, ct_feature feature)
{
    if (!ct_has(&m->options.target, feature))
        ct_fault(m->c, "an instruction that sm_%d lacks (feature 0x%x)", m->options.target.arch,
                 (unsigned)feature);
}

static void operation(ct_machine *m, ct_feature feature, const char *name, const char *attributes)
{
    require(m, feature);
    ct_effect_operation(m, name, attributes, 0, NULL);
}

/* `inputs` are the MLIR types of the leading operands, as far as the last pointer. */
static void memory_operation(ct_machine *m, const char *name, const char *attributes,
                             const char *inputs, int count, ct_reg *const *operands)
{
    ct_record_operation(m,
                        (ct_operation){.name = name,
                                       .attributes = attributes,
                                       .signature = ct_format(m->c, "(%s) -> ()", inputs),
                                       .effect = CT_NODE_EFFECT},
                        count, operands);
}

static void ptx(ct_machine *m, ct_feature feature, const char *text, int count,
                ct_reg *const *operands)
{
    require(m, feature);
    ct_effect_ptx(m, text, count, operands);
}

static void push_all(ct_machine *m, ct_reg_list *list, int count, ct_reg *const *registers)
{
    for (int i = 0; i < count; i++)
        CT_PUSH(m->c, *list, registers[i]);
}

/* The same address, with a base that LLVM cannot see through. Emits no instruction. */
static ct_reg *opaque(ct_machine *m, ct_reg *address)
{
    int32_t offset = ct_take_offset(&address);
    ct_inline_ptx(m, (ct_ptx){"", CT_NODE_ORDERED, address->type, 1, 1}, 1, &address, &address);
    return ct_m_with(m, CT_ADD, address, offset);
}

/* LLVM would reassociate the addresses, which takes more registers. */
void ct_m_copy_async(ct_machine *m, ct_reg *shared, ct_reg *global, ct_reg *bytes)
{
    ct_reg *target = opaque(m, shared), *source = opaque(m, global);
    memory_operation(m, "nvvm.cp.async.shared.global",
                     "{modifier = #nvvm<load_cache_modifier cg>, size = 16 : i32}",
                     SHARED_POINTER ", !llvm.ptr<1>", ct_reg_is(bytes, 16) ? 2 : 3,
                     (ct_reg *[]){target, source, bytes});
}

void ct_m_copy_commit(ct_machine *m)
{
    ct_effect_operation(m, "nvvm.cp.async.commit.group", NULL, 0, NULL);
}

void ct_m_copy_wait(ct_machine *m, int pending_groups)
{
    ct_effect_operation(m, "nvvm.cp.async.wait.group",
                        ct_format(m->c, "{n = %d : i32}", pending_groups), 0, NULL);
}

static const char *matrix_attributes(ct_machine *m, bool transposed, const char *others)
{
    return ct_format(m->c,
                     "{eltType = #nvvm.ld_st_matrix_elt_type<b16>, layout = #nvvm.mma_layout<%s>, "
                     "shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>%s}",
                     transposed ? "col" : "row", others);
}

/* LLVM would merge loads of one fragment, and hold its registers between their uses. */
void ct_m_ldmatrix(ct_machine *m, ct_reg *shared, bool transposed, int count, ct_reg **words)
{
    const char *attributes =
        matrix_attributes(m, transposed, ct_format(m->c, ", num = %d : i32", count));
    ct_operation load = {"nvvm.ldmatrix", attributes, "(" SHARED_POINTER ") -> ()",
                         CT_NODE_ORDERED, CT_U32,     count};
    shared = opaque(m, shared);
    ct_take_results(m, ct_record_operation(m, load, 1, &shared), words);
}

void ct_m_stmatrix(ct_machine *m, ct_reg *shared, bool transposed, int count, ct_reg *const *words)
{
    require(m, CT_HAS_STMATRIX);
    ct_reg_list operands = {0};
    CT_PUSH(m->c, operands, shared);
    push_all(m, &operands, count, words);
    memory_operation(m, "nvvm.stmatrix", matrix_attributes(m, transposed, ""), SHARED_POINTER,
                     operands.count, operands.at);
}

static const char *matrix_type(ct_machine *m, ct_dtype type)
{
    static const char *const names[CT_DTYPE_COUNT] = {
        [CT_F16] = "f16", [CT_BF16] = "bf16",   [CT_TF32] = "tf32",   [CT_I8] = "s8",
        [CT_U8] = "u8",   [CT_F8E4M3] = "e4m3", [CT_F8E5M2] = "e5m2",
    };
    if (!names[type])
        ct_fault(m->c, "tensor cores cannot multiply %s", ct_dtype_name(type));
    return names[type];
}

void ct_m_mma(ct_machine *m, ct_dtype a_type, ct_dtype b_type, ct_reg *const *a, ct_reg *const *b,
              ct_reg **acc)
{
    const char *a_name = matrix_type(m, a_type), *b_name = matrix_type(m, b_type);
    ct_operation mma = {.name = "nvvm.mma.sync",
                        .effect = CT_NODE_ORDERED,
                        .type = acc[0]->type,
                        .result_count = 4};
    /* MLIR's operation refuses 8-bit floats. */
    if (ct_dtype_is_float(a_type) && ct_dtype_bits(a_type) == 8) {
        require(m, CT_HAS_FP8_MMA);
        ct_require_ptx(m, PTX_FOR_FP8_MMA);
        mma.name = "llvm.call_intrinsic";
        mma.attributes =
            ct_format(m->c, CT_INTRINSIC_ATTRIBUTES("mma.m16n8k32.row.col.f32.%s.%s.f32", 10),
                      a_name, b_name);
    } else {
        mma.attributes = ct_format(
            m->c,
            "{layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>, "
            "multiplicandAPtxType = #nvvm.mma_type<%s>, multiplicandBPtxType = #nvvm.mma_type<%s>, "
            "operandSegmentSizes = array<i32: 4, 2, 4>, "
            "shape = #nvvm.shape<m = 16, n = 8, k = %d>%s}",
            a_name, b_name, 32 / ct_dtype_bytes(a_type),
            ct_dtype_is_float(a_type) ? ""
                                      : ", intOverflowBehavior = #nvvm.mma_int_overflow<wrapped>");
    }
    if (a_type == CT_F16)
        mma.signature = "(" F16_PAIR ", " F16_PAIR ", " F16_PAIR ", " F16_PAIR ", " F16_PAIR
                        ", " F16_PAIR ") -> ()";
    ct_reg *operands[] = {a[0], a[1], a[2], a[3], b[0], b[1], acc[0], acc[1], acc[2], acc[3]};
    ct_take_results(m, ct_record_operation(m, mma, CT_COUNT_OF(operands), operands), acc);
}

ct_reg *ct_m_elect(ct_machine *m)
{
    require(m, CT_HAS_TMA);
    return ct_record_operation(
        m, (ct_operation){"nvvm.elect.sync", NULL, NULL, CT_NODE_ORDERED, CT_BOOL, 1}, 0, NULL);
}

void ct_m_set_registers(ct_machine *m, int count, bool increase)
{
    operation(m, CT_HAS_SETMAXNREG, "nvvm.setmaxregister",
              ct_format(m->c, "{action = #nvvm<action %s>, regCount = %d : i32}",
                        increase ? "increase" : "decrease", count));
}

void ct_m_fence_async_shared(ct_machine *m)
{
    operation(m, CT_HAS_TMA, "nvvm.fence.proxy",
              "{kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}");
}

/* LLVM would name the symbol of shared memory in each such instruction, and the assembler would
 * then recompute its address inside loops. */
static void update_mbarrier(ct_machine *m, const char *name, ct_reg *barrier, ct_reg *count)
{
    require(m, CT_HAS_TMA);
    ct_reg *base = barrier;
    ct_take_offset(&base);
    if (base->kind == CT_NODE_SHARED_BASE)
        barrier = opaque(m, barrier);
    memory_operation(m, name, NULL, SHARED_POINTER, CT_REGS(barrier, count));
}

void ct_m_mbarrier_init(ct_machine *m, ct_reg *barrier, ct_reg *arrivals)
{
    update_mbarrier(m, "nvvm.mbarrier.init", barrier, arrivals);
}

void ct_m_fence_mbarrier_init(ct_machine *m)
{
    operation(m, CT_HAS_TMA, "nvvm.fence.mbarrier.init", NULL);
}

/* MLIR's operation takes no predicate, and a branch round it lengthens some loops. */
void ct_m_mbarrier_arrive(ct_machine *m, ct_reg *barrier, ct_reg *guard)
{
    if (ct_reg_is(guard, false))
        return;
    const char *target = ct_ptx_address(m, 0, &barrier);
    ct_reg_list operands = {0};
    CT_PUSH(m->c, operands, barrier);
    const char *prefix = ct_ptx_guard(m, guard, 0, &operands);
    ptx(m, CT_HAS_TMA, ct_format(m->c, "%smbarrier.arrive.shared.b64 _, %s;", prefix, target),
        operands.count, operands.at);
}

void ct_m_mbarrier_expect(ct_machine *m, ct_reg *barrier, ct_reg *bytes)
{
    update_mbarrier(m, "nvvm.mbarrier.arrive.expect_tx", barrier, bytes);
}

/* A loop that LLVM can see divides the code round it into blocks, which lengthens it. */
void ct_m_mbarrier_wait(ct_machine *m, ct_reg *barrier, ct_reg *parity)
{
    const char *target = ct_ptx_address(m, 0, &barrier);
    const char *text = ct_format(m->c,
                                 "{\n\t.reg .pred done;\n\tretry:\n"
                                 "\tmbarrier.try_wait.parity.shared.b64 done, %s, $1;\n"
                                 "\t@!done bra retry;\n\t}",
                                 target);
    ptx(m, CT_HAS_TMA, text, CT_REGS(barrier, ct_m_cast(m, CT_U32, parity)));
}

/* LLVM would prefetch a map twice if it knew it for a parameter. */
void ct_m_tma_prefetch_map(ct_machine *m, ct_reg *map)
{
    require(m, CT_HAS_TMA);
    map = opaque(m, map);
    memory_operation(m, "nvvm.prefetch", "{tensormap}", "!llvm.ptr", 1, &map);
}

void ct_m_tma_load(ct_machine *m, ct_reg *shared, ct_reg *map, ct_reg *barrier, int rank,
                   ct_reg *const *coordinates, ct_reg *multicast)
{
    require(m, multicast ? CT_HAS_MULTICAST : CT_HAS_TMA);
    /* Where TMA reaches no other block, a copy to .shared::cluster becomes a call into the driver,
     * and the assembler then drops setmaxnreg. */
    bool reaches_cluster = ct_has(&m->options.target, CT_HAS_MULTICAST);
    if (!reaches_cluster)
        ct_require_ptx(m, PTX_FOR_TMA_TO_OWN_BLOCK);
    ct_reg_list operands = {0};
    push_all(m, &operands, CT_REGS(shared, map));
    push_all(m, &operands, rank, coordinates);
    CT_PUSH(m->c, operands, barrier);
    if (multicast)
        push_all(m, &operands, CT_REGS(ct_m_cast(m, CT_U16, multicast)));
    ct_text inputs = {0};
    ct_append(m->c, &inputs, "%s, !llvm.ptr, ", reaches_cluster ? CLUSTER_POINTER : SHARED_POINTER);
    for (int i = 0; i < rank; i++)
        ct_append(m->c, &inputs, "i32, ");
    ct_append(m->c, &inputs, SHARED_POINTER);
    const char *attributes = ct_format(
        m->c, "{isCTAOnly = %s, operandSegmentSizes = array<i32: 1, 1, %d, 1, 0, %d, 0, 0>}",
        reaches_cluster ? "false" : "true", rank, multicast != NULL);
    memory_operation(m, "nvvm.cp.async.bulk.tensor.shared.cluster.global", attributes, inputs.data,
                     operands.count, operands.at);
}

void ct_m_tma_prefetch(ct_machine *m, ct_reg *map, int rank, ct_reg *const *coordinates)
{
    require(m, CT_HAS_TMA);
    ct_reg_list operands = {0};
    CT_PUSH(m->c, operands, map);
    push_all(m, &operands, rank, coordinates);
    memory_operation(m, "nvvm.cp.async.bulk.tensor.prefetch",
                     ct_format(m->c, "{operandSegmentSizes = array<i32: 1, %d, 0, 0>}", rank),
                     "!llvm.ptr", operands.count, operands.at);
}

void ct_m_tma_store(ct_machine *m, ct_reg *shared, ct_reg *map, int rank,
                    ct_reg *const *coordinates)
{
    require(m, CT_HAS_TMA);
    ct_reg_list operands = {0};
    push_all(m, &operands, CT_REGS(map, shared));
    push_all(m, &operands, rank, coordinates);
    memory_operation(m, "nvvm.cp.async.bulk.tensor.global.shared.cta",
                     ct_format(m->c, "{operandSegmentSizes = array<i32: 1, 1, %d, 0, 0>}", rank),
                     "!llvm.ptr, " SHARED_POINTER, operands.count, operands.at);
}

void ct_m_tma_commit(ct_machine *m)
{
    operation(m, CT_HAS_TMA, "nvvm.cp.async.bulk.commit.group", NULL);
}

void ct_m_tma_wait(ct_machine *m, int pending_groups, bool reads_only)
{
    operation(m, CT_HAS_TMA, "nvvm.cp.async.bulk.wait_group",
              ct_format(m->c, "{group = %d : i32%s}", pending_groups, reads_only ? ", read" : ""));
}

ct_reg *ct_m_cluster_rank(ct_machine *m)
{
    require(m, CT_HAS_CLUSTERS);
    return ct_pure_operation(m, "nvvm.read.ptx.sreg.cluster.ctarank", NULL, CT_U32, 0, NULL);
}

void ct_m_cluster_arrive(ct_machine *m, bool releases)
{
    operation(m, CT_HAS_CLUSTERS, releases ? "nvvm.cluster.arrive" : "nvvm.cluster.arrive.relaxed",
              NULL);
}

void ct_m_cluster_wait(ct_machine *m)
{
    operation(m, CT_HAS_CLUSTERS, "nvvm.cluster.wait", NULL);
}

static ct_reg *in_block(ct_machine *m, ct_reg *shared, ct_reg *rank)
{
    require(m, CT_HAS_CLUSTERS);
    return ct_typed_operation(m, "nvvm.mapa", NULL, "(" SHARED_POINTER ") -> " CLUSTER_POINTER,
                              CT_U32, CT_REGS(shared, rank));
}

/* A thread that is not guarded may name a block that does not exist. */
static ct_reg *rank_if(ct_machine *m, ct_reg *guard, ct_reg *rank)
{
    return ct_m_select(m, guard, ct_m_cast(m, CT_U32, rank), ct_m_const(m, CT_U32, 0));
}

void ct_m_cluster_store(ct_machine *m, ct_reg *shared, ct_reg *rank, ct_reg *guard, ct_reg *x)
{
    if (ct_reg_is(guard, false))
        return;
    ct_reg_list operands = {0};
    push_all(m, &operands, CT_REGS(in_block(m, shared, rank_if(m, guard, rank)), x));
    const char *prefix = ct_ptx_guard(m, guard, 0, &operands);
    ptx(m, CT_HAS_CLUSTERS,
        ct_format(m->c, "%sst.shared::cluster.b%d [$0], $1;", prefix, ct_dtype_bits(x->type)),
        operands.count, operands.at);
}

void ct_m_cluster_send(ct_machine *m, ct_reg *shared, ct_reg *barrier, ct_reg *rank, ct_reg *guard,
                       int count, ct_reg *const *elements)
{
    ct_reg_list operands = {0};
    rank = rank_if(m, guard, rank);
    const char *target = ct_ptx_address(m, 0, &shared);
    push_all(m, &operands, CT_REGS(in_block(m, shared, rank), in_block(m, barrier, rank)));
    push_all(m, &operands, count, elements);
    const char *prefix = ct_ptx_guard(m, guard, 0, &operands);
    ct_require_ptx(m, PTX_FOR_ASYNC_STORES);
    ptx(m, CT_HAS_CLUSTERS,
        ct_format(
            m->c,
            "%sst.async.weak.shared::cluster.mbarrier::complete_tx::bytes%s.b%d %s, %s, [$1];",
            prefix, count > 1 ? ct_format(m->c, ".v%d", count) : "",
            ct_dtype_bits(elements[0]->type), target,
            count > 1 ? ct_ptx_vector(m, 2, count) : "$2"),
        operands.count, operands.at);
}

void ct_m_await_earlier_kernel(ct_machine *m)
{
    operation(m, CT_HAS_DEPENDENT_LAUNCH, "nvvm.griddepcontrol",
              "{kind = #nvvm<grid_dep_action wait>}");
}

void ct_m_admit_next_kernel(ct_machine *m)
{
    operation(m, CT_HAS_DEPENDENT_LAUNCH, "nvvm.griddepcontrol",
              "{kind = #nvvm<grid_dep_action launch_dependents>}");
}

void ct_m_cluster_mbarrier_arrive(ct_machine *m, ct_reg *barrier, ct_reg *rank, ct_reg *guard)
{
    barrier = in_block(m, barrier, rank_if(m, guard, rank));
    ct_m_branch *guarded = ct_m_if(m, guard);
    memory_operation(m, "nvvm.mbarrier.arrive", NULL, CLUSTER_POINTER, 1, &barrier);
    ct_m_end_if(m, guarded, 0, NULL);
}

/* Appends the registers to `operands`, and gives their name. */
static const char *add_operands(ct_machine *m, ct_reg_list *operands, int result_count, int count,
                                ct_reg *const *registers)
{
    int first = result_count + operands->count;
    push_all(m, operands, count, registers);
    return count == 1 ? ct_format(m->c, "$%d", first) : ct_ptx_vector(m, first, count);
}

/* The wgmma that gave exactly `acc`, if only pure operations have come since. */
static ct_reg *previous_in_chain(const ct_machine *m, int count, ct_reg *const *acc)
{
    if (!acc[0] || acc[0]->kind != CT_NODE_RESULT)
        return NULL;
    ct_reg *previous = acc[0]->operands[0];
    if (previous->result_count != count || strncmp(previous->text, "wgmma", strlen("wgmma")) != 0)
        return NULL;
    for (int i = 0; i < count; i++)
        if (acc[i]->kind != CT_NODE_RESULT || acc[i]->operands[0] != previous ||
            acc[i]->bits != (ct_bits)i)
            return NULL;
    int last = m->program.count - 1;
    while (last > 0 && m->program.at[last]->effect == CT_NODE_PURE)
        last--;
    return m->program.at[last] == acc[count - 1] ? previous : NULL;
}

/* MLIR's operation takes neither A in registers nor a variable `accumulate`, and becomes a piece of
 * inline PTX itself. LLVM's time for each piece grows with the square of its operands, so a chain
 * on the same accumulators is written as one. */
void ct_m_wgmma(ct_machine *m, const ct_wgmma *wgmma, ct_reg **acc)
{
    require(m, CT_HAS_WGMMA);
    bool is_float = ct_dtype_is_float(wgmma->a_type);
    if (!is_float && wgmma->negated)
        ct_fault(m->c, "wgmma cannot negate %s", ct_dtype_name(wgmma->a_type));
    if (!is_float && wgmma->a_type != wgmma->b_type)
        ct_require_ptx(m, PTX_FOR_MIXED_INTEGER_WGMMA);
    int count = wgmma->n / 2;
    int updated = acc[0] ? count : 0;
    ct_reg_list operands = {0};
    ct_text text = {0};
    ct_reg *previous = previous_in_chain(m, count, acc);
    if (previous) {
        previous->effect = CT_NODE_ORDERED; /* unused now, and so dropped */
        updated = (int)previous->bits;
        push_all(m, &operands, previous->operand_count, previous->operands);
        ct_append(m->c, &text, "%s\n\t", previous->text);
    } else {
        push_all(m, &operands, updated, acc);
    }
    const char *a = wgmma->a_words ? add_operands(m, &operands, count, 4, wgmma->a_words)
                                   : add_operands(m, &operands, count, 1, &wgmma->a_descriptor);
    const char *b = add_operands(m, &operands, count, 1, &wgmma->b_descriptor);
    const char *accumulate = !acc[0] || ct_reg_is(wgmma->accumulate, false) ? "0"
                             : ct_reg_is(wgmma->accumulate, true)
                                 ? "1"
                                 : add_operands(m, &operands, count, 1, &wgmma->accumulate);

    int bytes = ct_dtype_bytes(wgmma->a_type);
    ct_append(m->c, &text, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s %s, %s, %s, %s",
              wgmma->n, 32 / bytes, is_float ? "f32" : "s32", matrix_type(m, wgmma->a_type),
              matrix_type(m, wgmma->b_type), ct_ptx_vector(m, 0, count), a, b, accumulate);
    if (is_float)
        ct_append(m->c, &text, ", %d, 1", wgmma->negated ? -1 : 1);
    if (bytes == 2 && !wgmma->a_words)
        ct_append(m->c, &text, ", %d", wgmma->a_transposed);
    if (bytes == 2)
        ct_append(m->c, &text, ", %d", wgmma->b_transposed);
    ct_append(m->c, &text, ";");
    ct_inline_ptx(m,
                  (ct_ptx){text.data, CT_NODE_EFFECT, is_float ? CT_F32 : CT_I32, count, updated},
                  operands.count, operands.at, acc);
}

void ct_m_wgmma_fence(ct_machine *m)
{
    operation(m, CT_HAS_WGMMA, "nvvm.wgmma.fence.aligned", NULL);
}

void ct_m_wgmma_commit(ct_machine *m)
{
    operation(m, CT_HAS_WGMMA, "nvvm.wgmma.commit.group.sync.aligned", NULL);
}

void ct_m_wgmma_wait(ct_machine *m, int pending_groups)
{
    operation(m, CT_HAS_WGMMA, "nvvm.wgmma.wait.group.sync.aligned",
              ct_format(m->c, "{group = %d}", pending_groups));
}

void ct_m_tie(ct_machine *m, int count, ct_reg **registers)
{
    for (int i = 0; i < count; i++) {
        ct_require_in_scope(m, registers[i]);
        ct_inline_ptx(m, (ct_ptx){"", CT_NODE_EFFECT, registers[i]->type, 1, 1}, 1, &registers[i],
                      &registers[i]);
    }
}
