#include "codegen/analysis/uses.h"

#include "codegen/choose/thresholds.h"

enum { SEARCH_DEPTH = 12 }; /* bounds the work, as expressions may share their parts */

ct_op *ct_only_user(const ct_facts *facts, const ct_value *value)
{
    const ct_value_facts *known = ct_facts_of(facts, value);
    return known->users.count == 1 ? known->users.at[0] : NULL;
}

static const ct_op *dot_behind(const ct_value *value, int depth)
{
    const ct_op *op = value->op, *found = NULL;
    if (value->is_argument || depth == 0)
        return NULL;
    if (op->code == CT_OP_DOT || op->code == CT_OP_FMA_DOT || ct_is_mma(op))
        return op;
    if (op->code == CT_OP_IF)
        return dot_behind(op->regions[0]->last->operands[value->index], depth - 1);
    bool is_elementwise = op->code == CT_OP_MAP || op->code == CT_OP_CALL ||
                          op->code == CT_OP_LOOKUP || op->code == CT_OP_SCALE_SCORES ||
                          op->code == CT_OP_EXP_SCORES;
    for (int i = 0; is_elementwise && !found && i < op->operand_count; i++)
        if (op->operands[i]->axes.count == value->axes.count)
            found = dot_behind(op->operands[i], depth - 1);
    return found;
}

const ct_op *ct_follows_dot(const ct_value *value)
{
    return dot_behind(value, SEARCH_DEPTH);
}

ct_value *ct_merge_of(const ct_op *op, int i)
{
    const ct_op *owner = op->code == CT_OP_YIELD ? op->parent->owner : op;
    if (!owner || !ct_is_control(owner) || op->code == CT_OP_IF)
        return NULL;
    int index = i - (op->operand_count - owner->result_count);
    return index >= 0 ? owner->results[index] : NULL;
}

ct_value *ct_carried_as(const ct_op *loop, const ct_value *value)
{
    const ct_region *body = loop->regions[0];
    for (int i = 0; i < loop->result_count; i++)
        if (body->last->operands[1 + i] == value)
            return body->arguments[ct_first_carried(loop) + i];
    return NULL;
}

ct_value *ct_result_for(const ct_value *argument)
{
    return argument->op->results[argument->index - ct_first_carried(argument->op)];
}

const ct_layout *ct_operand_layout(const ct_op *op, int i)
{
    const ct_value *merge = ct_merge_of(op, i);
    const ct_mma *mma = ct_attributes(op)->mma;
    if (merge)
        return merge->layout;
    if (op->code == CT_OP_EXCHANGE)
        return op->results[i]->layout;
    if (op->code == CT_OP_YIELD)
        return op->parent->owner ? ct_attributes(op->parent->owner)->layout : NULL;
    if (mma && op->code != CT_OP_PACK && i < 2)
        return i == 0 && mma->a.in_registers ? mma->a_fragments : NULL;
    bool is_copied = op->code == CT_OP_LOAD && ct_attributes(op)->engine != CT_DIRECT;
    return is_copied || (op->code == CT_OP_REINDEX && i == 0) ? NULL : ct_attributes(op)->layout;
}

bool ct_is_read_by_threads(const ct_facts *facts, const ct_value *stage)
{
    const ct_value_facts *known = ct_facts_of(facts, stage);
    for (int u = 0; u < known->users.count; u++) {
        const ct_op *user = known->users.at[u];
        if (user->code == CT_OP_READ || user->code == CT_OP_READ_FRAGMENTS ||
            (user->code == CT_OP_MMA && user->gpu->mma->kind == CT_DOT_MMA_SYNC) ||
            (user->code == CT_OP_VIEW && ct_is_read_by_threads(facts, user->results[0])))
            return true;
    }
    return false;
}

ct_span *ct_number_ops(const ct_kernel *kernel)
{
    ct_span *spans = CT_NEW_ARRAY(kernel->c, ct_span, kernel->op_count);
    int place = 0;
    CT_EACH_NESTED_OP (op, kernel) {
        spans[op->id] = (ct_span){place, place};
        if (op->code == CT_OP_YIELD && op->parent->owner)
            spans[op->parent->owner->id].last = place;
        place++;
    }
    return spans;
}

bool ct_is_decay(const ct_value *factor)
{
    const ct_op *power = ct_mapped_by(factor, CT_EXP);
    power = power ? power : ct_mapped_by(factor, CT_EXP2);
    const ct_op *difference = power ? ct_mapped_by(power->operands[0], CT_SUB) : NULL;
    const ct_op *larger = difference ? ct_mapped_by(difference->operands[1], CT_MAX) : NULL;
    return larger && (larger->operands[0] == difference->operands[0] ||
                      larger->operands[1] == difference->operands[0]);
}

bool ct_is_padded(const ct_value *value, ct_arith fn, const ct_axes *over)
{
    while (fn == CT_ADD && ct_mapped_by(value, CT_CAST))
        value = value->op->operands[0];
    const ct_op *op = ct_given_by(value, fn == CT_ADD ? CT_OP_EXP_SCORES : CT_OP_SCALE_SCORES);
    return op && (fn == CT_ADD || fn == CT_MAX) && over->count == 1 && over->at[0] == op->axis;
}

static bool widen(unsigned *depends, const ct_value *value, unsigned more)
{
    bool changes = more & ~depends[value->id];
    depends[value->id] |= more;
    return changes;
}

static bool spread_from_segment_tile(unsigned *depends, const ct_op *op)
{
    bool changed = false;
    for (int i = 0; i < op->result_count; i++)
        changed |= widen(depends, op->results[i],
                         i < CT_SEGMENT_NUMBER ? 1U << op->index : ct_segment_bit(op->index));
    return changed;
}

static bool spread(unsigned *depends, const ct_op *op, bool counts_limits)
{
    if (op->code == CT_OP_AXIS && !counts_limits)
        return widen(depends, op->results[0], depends[op->operands[0]->id]);
    if (op->code == CT_OP_SEGMENT_TILE)
        return spread_from_segment_tile(depends, op);
    bool changed = false, is_merge = ct_is_control(op) || op->code == CT_OP_YIELD;
    unsigned steering = op->code == CT_OP_PARTITION ? 1U << op->index : 0;
    for (int i = 0; i < op->operand_count; i++) {
        const ct_value *merge = is_merge ? ct_merge_of(op, i) : NULL;
        unsigned own = depends[op->operands[i]->id];
        if (!merge)
            steering |= own;
        else
            changed |= widen(depends, merge, own);
        if (merge && ct_is_loop(merge->op))
            changed |= widen(
                depends,
                merge->op->regions[0]->arguments[ct_first_carried(merge->op) + merge->index], own);
    }
    if (op->code == CT_OP_FOR)
        changed |= widen(depends, op->regions[0]->arguments[1], depends[op->operands[0]->id]);
    const ct_op *giver = op->code == CT_OP_YIELD ? op->parent->owner : op;
    for (int i = 0; giver && i < giver->result_count; i++)
        changed |= widen(depends, giver->results[i], steering);
    return changed;
}

static unsigned *find_dependences(const ct_kernel *kernel, bool counts_limits)
{
    unsigned *depends = CT_NEW_ARRAY(kernel->c, unsigned, kernel->value_count);
    for (bool changed = true; changed;) {
        changed = false;
        CT_EACH_NESTED_OP (op, kernel)
            changed |= spread(depends, op, counts_limits);
    }
    return depends;
}

unsigned *ct_partition_dependences(const ct_kernel *kernel)
{
    return find_dependences(kernel, true);
}

unsigned *ct_address_dependences(const ct_kernel *kernel)
{
    return find_dependences(kernel, false);
}

int ct_iterations_in_range(const ct_op *loop)
{
    ct_bits first, limit;
    if (!ct_is_constant(loop->operands[0], &first) || !ct_is_constant(loop->operands[1], &limit) ||
        (int64_t)limit <= (int64_t)first)
        return 0;
    uint64_t later = (limit - first - 1) / (uint64_t)loop->width;
    return later < CT_MOST_UNROLLED_ITERATIONS ? (int)later + 1 : 0;
}

ct_bits ct_counter_in(const ct_op *loop, int argument, int iteration)
{
    ct_bits first = 0;
    ct_is_constant(loop->operands[0], &first);
    return argument ? first + (ct_bits)iteration * (ct_bits)loop->width : (ct_bits)iteration;
}
