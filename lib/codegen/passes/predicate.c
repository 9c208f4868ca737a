/* Chooses the short IFs that run without a branch. The assembler moves no load across a branch, so
 * loads under conditions would otherwise wait for one another.
 *
 *     if (p) a = x[i]; if (q) b = x[j];     ->     @p load a; @q load b; both in flight */
#include "codegen/passes/passes.h"

enum { NEVER = CT_MOST_PREDICATED_OPS + 1 };

typedef struct {
    int ops;
    bool reads_tensor;
} summary;

static bool is_quick(const ct_gpu_kernel *g, const ct_op *op)
{
    if (op->code == CT_OP_ATOMIC)
        return !op->ordered &&
               (!ct_is_shared(g->kernel, op->param) || ct_can_use_spare(g->facts, op));
    if (op->code != CT_OP_MAP)
        return op->code == CT_OP_LOOKUP || op->code == CT_OP_LOAD || op->code == CT_OP_STORE;
    if (op->fn == CT_DIV || op->fn == CT_REM || op->fn == CT_CDIV) {
        ct_bits divisor;
        return ct_is_constant(op->operands[1], &divisor) &&
               !ct_dtype_is_float(op->results[0]->type);
    }
    return !(ct_arith_flags(op->fn) & CT_INEXACT) && op->fn != CT_FMOD;
}

static void predicate(ct_gpu_kernel *g, ct_op *op)
{
    ct_edit(g, op)->is_predicated = true;
    for (int r = 0; r < 2; r++)
        CT_EACH_OP (inner, op->regions[r])
            if (inner->code == CT_OP_IF && !ct_attributes(inner)->is_predicated)
                predicate(g, inner);
}

static void add_region(ct_gpu_kernel *g, const ct_region *region, summary *sum)
{
    for (ct_op *op = region->first; op != region->last; op = op->next) {
        summary own = {op->code == CT_OP_IF || is_quick(g, op) ? 1 : NEVER,
                       op->code == CT_OP_LOAD && !ct_is_shared(g->kernel, op->param)};
        for (int r = 0; r < 2 && op->regions[r]; r++)
            add_region(g, op->regions[r], &own);
        if (op->code == CT_OP_IF && own.reads_tensor && own.ops <= CT_MOST_PREDICATED_OPS)
            predicate(g, op);
        *sum = (summary){ct_min(sum->ops + own.ops, NEVER), sum->reads_tensor || own.reads_tensor};
    }
}

bool ct_predicate_branches(ct_gpu_kernel *g)
{
    if (!g->options->debug)
        add_region(g, g->kernel->body, &(summary){0});
    return false;
}
