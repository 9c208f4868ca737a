/* Follows each carried value forward through a loop's body, where it may only take in more terms,
 * and pass through branches and inner loops. */
#include "codegen/analysis/reductions.h"

#include "codegen/analysis/uses.h"

typedef struct {
    int *totals; /* by value: 1 + the carried value that it continues; or 0 */
    ct_arith *fns;
} walk;

/* How `op` adds terms to its operand `i`; CT_ARITH_COUNT if it does something else with it. */
static ct_arith accumulation(const ct_op *op, int i)
{
    if (ct_is_mma(op) || op->code == CT_OP_FMA_DOT)
        return i == 2 ? CT_ADD : CT_ARITH_COUNT;
    if (op->code != CT_OP_MAP)
        return CT_ARITH_COUNT;
    if (op->fn == CT_ADD || op->fn == CT_MIN || op->fn == CT_MAX)
        return op->fn;
    return (op->fn == CT_SUB && i == 0) || (op->fn == CT_FMA && i == 2) ? CT_ADD : CT_ARITH_COUNT;
}

static bool follow_merge(const walk *w, const ct_op *op, int i, const ct_value *merge)
{
    int total = w->totals[op->operands[i]->id];
    if (ct_is_loop(op))
        w->totals[op->regions[0]->arguments[i]->id] = total;
    if (ct_is_loop(op) || (merge->op->code == CT_OP_IF && op->parent == merge->op->regions[0]))
        w->totals[merge->id] = total;
    return w->totals[merge->id] == total;
}

static bool follow(const walk *w, const ct_op *op, int i)
{
    const ct_value *merge = ct_merge_of(op, i);
    if (merge)
        return follow_merge(w, op, i, merge);
    int total = w->totals[op->operands[i]->id];
    if (!total)
        return true;
    ct_arith fn = accumulation(op, i), *known = &w->fns[total - 1];
    if (fn == CT_ARITH_COUNT || w->totals[op->results[0]->id] ||
        (*known != CT_ARITH_COUNT && *known != fn))
        return false;
    *known = fn;
    w->totals[op->results[0]->id] = total;
    return true;
}

bool ct_only_reduces(const ct_kernel *kernel, const ct_op *loop, ct_arith *fns)
{
    walk w = {CT_NEW_ARRAY(kernel->c, int, kernel->value_count), fns};
    for (int i = 0; i < loop->result_count; i++) {
        w.totals[loop->regions[0]->arguments[ct_first_carried(loop) + i]->id] = 1 + i;
        w.totals[loop->results[i]->id] = 1 + i;
        fns[i] = CT_ARITH_COUNT;
    }
    CT_EACH_OP_INSIDE (op, loop)
        for (int i = 0; i < op->operand_count; i++)
            if (!follow(&w, op, i))
                return false;
    for (int i = 0; i < loop->result_count; i++)
        if (fns[i] == CT_ARITH_COUNT || loop->results[i]->type == CT_BOOL)
            return false;
    return loop->result_count > 0;
}
