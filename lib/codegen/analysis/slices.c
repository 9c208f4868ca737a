/* What a load needs in order to run ahead. This follows the same edges as the removal of dead code,
 * which later cuts that slice out of a copy of the kernel. */
#include "codegen/analysis/uses.h"

ct_slicer ct_make_slicer(const ct_facts *facts)
{
    const ct_kernel *kernel = facts->kernel;
    return (ct_slicer){.facts = facts,
                       .seen_ops = CT_NEW_ARRAY(kernel->c, int, kernel->op_count),
                       .seen_values = CT_NEW_ARRAY(kernel->c, int, kernel->value_count)};
}

static void need_value(ct_slicer *s, const ct_value *value)
{
    if (s->seen_values[value->id] != s->visit)
        CT_PUSH(s->facts->kernel->c, s->pending, value);
    s->seen_values[value->id] = s->visit;
}

/* With the control flow round it, as far out as `within`. */
static void need_op(ct_slicer *s, const ct_op *op, const ct_op *within)
{
    for (; op != within && s->seen_ops[op->id] != s->visit; op = op->parent->owner) {
        s->seen_ops[op->id] = s->visit;
        CT_PUSH(s->facts->kernel->c, s->ops, op);
        for (int i = 0; i < (ct_is_loop(op) ? ct_first_carried(op) : op->operand_count); i++)
            need_value(s, op->operands[i]);
        if (ct_is_loop(op))
            need_value(s, op->regions[0]->last->operands[0]);
    }
}

static bool can_replay(const ct_slicer *s, const ct_value *value)
{
    const ct_op *op = value->op;
    if (value->axes.count)
        return ct_facts_of(s->facts, value)->recomputable;
    if (op->code == CT_OP_LOAD)
        return s->facts->kernel->params.at[op->param].mode == CT_IN;
    return op->code == CT_OP_CONST || op->code == CT_OP_SCALAR || op->code == CT_OP_EXTENT ||
           op->code == CT_OP_PARTITION || ct_reads_offsets(op) || op->code == CT_OP_AXIS ||
           op->code == CT_OP_MAP || op->code == CT_OP_LOOKUP || ct_is_control(op);
}

static bool need_sources(ct_slicer *s, const ct_value *value, const ct_op *within)
{
    const ct_op *op = value->op;
    if (within && op == within) /* of a later iteration, only the counters are known */
        return value->index < ct_first_carried(op);
    if (within && !ct_is_inside(op, within))
        return !value->axes.count || ct_facts_of(s->facts, value)->recomputable;
    if (!can_replay(s, value))
        return false;
    need_op(s, op, within);
    for (int i = 0; i < value->axes.count; i++)
        need_value(s, value->axes.at[i]->op->results[0]);
    int first = ct_is_loop(op) ? ct_first_carried(op) : 0;
    int index = value->index - (value->is_argument ? first : 0);
    if (!ct_is_control(op) || index < 0)
        return true;
    for (int r = 0; r < 2 && op->regions[r]; r++)
        need_value(s, op->regions[r]->last->operands[ct_is_loop(op) + index]);
    if (ct_is_loop(op))
        need_value(s, op->operands[first + index]);
    return true;
}

bool ct_can_run_ahead(ct_slicer *s, const ct_op *load, const ct_op *within)
{
    s->visit++;
    s->ops.count = s->pending.count = 0;
    need_op(s, load, within);
    while (s->pending.count)
        if (!need_sources(s, s->pending.at[--s->pending.count], within))
            return false;
    return true;
}

static bool is_known_within(const ct_kernel *kernel, const ct_op *loop, const ct_value *value,
                            int depth)
{
    const ct_op *op = value->op;
    if (op == loop || !ct_is_inside(op, loop))
        return op != loop || value->index < ct_first_carried(loop);
    bool is_known = depth > 0 &&
                    (op->code == CT_OP_MAP || op->code == CT_OP_LOOKUP || op->code == CT_OP_CONST ||
                     (op->code == CT_OP_LOAD && kernel->params.at[op->param].mode == CT_IN));
    for (int i = 0; is_known && i < op->operand_count; i++)
        is_known = is_known_within(kernel, loop, op->operands[i], depth - 1);
    return is_known;
}

bool ct_is_known_ahead(const ct_kernel *kernel, const ct_op *loop, const ct_value *value)
{
    enum { MAX_DEPTH = 6 };
    return is_known_within(kernel, loop, value, MAX_DEPTH);
}
