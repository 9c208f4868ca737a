/* The rules of GPU IR that concern layouts, buffers and the target. ct_verify has those of tile IR,
 * and verifier.h lists those of asynchronous ops. */
#include "codegen/analysis/hazards.h"
#include "codegen/analysis/reductions.h"
#include "codegen/ir/verifier.h"

void ct_require_rule(const ct_verifier *v, const ct_op *op, bool holds, const char *rule)
{
    if (!holds)
        ct_fault(v->g->c, "after the pass '%s', '%s' breaks a rule of GPU IR: %s", v->pass,
                 ct_op_name(op->code), rule);
}

static unsigned features_of(const ct_gpu_kernel *g, const ct_op *op)
{
    const ct_gpu_op *own = ct_attributes(op);
    unsigned features =
        ct_is_on(op, CT_TMA_PIPELINE) || op->code == CT_OP_PREFETCH ? CT_HAS_TMA : 0;
    if (own->box.multicast)
        features |= CT_HAS_MULTICAST;
    if (own->mma && own->mma->kind == CT_DOT_WGMMA)
        features |= CT_HAS_WGMMA;
    if (own->mma && own->mma->kind == CT_DOT_MMA_SYNC && own->mma->promoted)
        features |= CT_HAS_FP8_MMA;
    if (op->code == CT_OP_STORE_ASYNC)
        features |= CT_HAS_TMA | CT_HAS_STMATRIX;
    if (op->code == CT_OP_SET_REGISTERS)
        features |= CT_HAS_SETMAXNREG;
    if (op->code == CT_OP_WAIT_DEPENDENCY || op->code == CT_OP_LAUNCH_DEPENDENTS)
        features |= CT_HAS_DEPENDENT_LAUNCH;
    if (op->code == CT_OP_SHARE || op->code == CT_OP_EXCHANGE)
        features |= CT_HAS_CLUSTERS;
    return features | (g->config.cluster > 1 ? CT_HAS_CLUSTERS : 0);
}

static void check_layouts(const ct_verifier *v, const ct_op *op)
{
    const ct_gpu_kernel *g = v->g;
    ct_require_rule(v, op, op->code != CT_OP_DOT && op->code != CT_OP_REINDEX,
                    "it has been placed");
    ct_require_rule(v, op, op->code != CT_OP_WRITE || g->config.cluster == 1,
                    "a cluster converts no tile");
    bool holds = ct_is_materialised(op) && op->code != CT_OP_COPY_ASYNC;
    for (int i = 0; i < op->operand_count; i++) {
        const ct_value *x = op->operands[i];
        const ct_layout *wanted = holds ? ct_operand_layout(op, i) : NULL;
        if (!x->axes.count || op->code == CT_OP_WAIT_MMA)
            continue;
        if (x->layout && (holds || op->code == CT_OP_COPY_ASYNC))
            ct_require_rule(v, op, wanted && ct_layouts_agree(wanted, x->layout, &x->axes),
                            "a held operand is in the layout that its user needs");
        else if (holds)
            ct_require_rule(v, op, ct_facts_of(g->facts, x)->cheap, "a costly operand is held");
    }
}

static void check_buffers(const ct_verifier *v)
{
    const ct_gpu_kernel *g = v->g;
    const ct_span *ranges = g->buffers.count ? ct_live_ranges(g) : NULL;
    for (int i = 0; i < g->buffers.count; i++) {
        const ct_buffer *a = g->buffers.at[i];
        ct_require_rule(v, a->user,
                        a->offset % a->alignment == 0 &&
                            a->offset + ct_buffer_bytes(a) <= g->shared_bytes &&
                            g->shared_bytes <= g->target.shared_limit,
                        "its buffer is aligned, and within shared memory");
        for (int k = 0; k < i; k++) {
            const ct_buffer *b = g->buffers.at[k];
            bool take_turns =
                ct_is_filled_by_threads(a) && ct_is_filled_by_threads(b) &&
                (ranges[i].last < ranges[k].first || ranges[k].last < ranges[i].first);
            ct_require_rule(v, a->user, take_turns || !ct_buffers_overlap(a, b),
                            "live buffers do not overlap");
        }
    }
}

static void report_hazard(void *data, ct_op *op, ct_opcode missing)
{
    ct_require_rule(data, op, false,
                    missing == CT_OP_FENCE ? "a proxy fence follows threads' writes for wgmma"
                                           : "a barrier comes between racing accesses");
}

void ct_verify_gpu_kernel(const ct_gpu_kernel *g, ct_ir_level level, const char *pass)
{
    ct_verifier v = {g, level, pass};
    if (level == CT_TILE_IR)
        return;
    CT_EACH_NESTED_OP (op, g->kernel) {
        ct_require_rule(&v, op, (features_of(g, op) & ~g->target.features) == 0,
                        "the target has its instructions");
        if (level >= CT_PLACED)
            check_layouts(&v, op);
        if (ct_attributes(op)->is_per_warp)
            CT_EACH_OP_INSIDE (inner, op)
                ct_require_rule(&v, inner, ct_stays_in_warp(g, inner),
                                "what one warp may skip needs no other");
    }
    if (level == CT_JUST_ALLOCATED)
        check_buffers(&v);
    if (level >= CT_PLACED && g->config.producer_warps)
        ct_verify_stages(&v);
    if (level == CT_SYNCHRONISED)
        ct_verify_roles(&v);
    if (level == CT_SYNCHRONISED && g->split)
        ct_verify_split(&v);
    if (level == CT_SYNCHRONISED && g->kernel->kind == CT_TILE_KERNEL) {
        ct_verify_mma_waits(&v);
        ct_verify_copies(&v);
        ct_find_hazards(g, report_hazard, &v);
    }
}
