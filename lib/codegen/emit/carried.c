/* Gathers the registers that cross a merge of control flow, and hands them out again in order. */
#include "codegen/emit/emitter.h"

static int per_word(ct_dtype type, int count)
{
    int elements = type == CT_BOOL ? 1 : ct_max(4 / ct_dtype_bytes(type), 1);
    return count % elements ? 1 : elements;
}

void ct_carry(ct_emitter *e, ct_carried *carried, int count, ct_reg *const *elements)
{
    int step = per_word(ct_reg_type(elements[0]), count);
    for (int i = 0; i < count; i += step)
        CT_PUSH(e->c, carried->regs, step > 1 ? ct_m_pack(e->m, elements + i) : elements[i]);
}

void ct_take(ct_emitter *e, ct_carried *carried, ct_dtype type, int count, ct_reg **elements)
{
    int step = per_word(type, count);
    for (int i = 0; i < count; i++) {
        ct_reg *word = carried->regs.at[carried->taken + i / step];
        elements[i] = step > 1 ? ct_m_unpack(e->m, word, type, i % step) : word;
    }
    carried->taken += count / step;
}

void ct_carry_rings(ct_emitter *e, ct_carried *carried)
{
    for (int i = 0; i < e->plan->rings.count; i++) {
        CT_PUSH(e->c, carried->regs, e->rings[i].slot);
        CT_PUSH(e->c, carried->regs, e->rings[i].phase);
    }
}

void ct_take_rings(ct_emitter *e, ct_carried *carried)
{
    for (int i = 0; i < e->plan->rings.count; i++) {
        e->rings[i].slot = carried->regs.at[carried->taken++];
        e->rings[i].phase = carried->regs.at[carried->taken++];
    }
}

static int carried_count(const ct_emitter *e, const ct_op *op)
{
    return e->is_producer ? 0 : op->result_count;
}

static const ct_layout *merge_layout(const ct_emitter *e, const ct_op *op, int index)
{
    return e->plan->values[op->results[index]->id].layout;
}

static int merge_size(const ct_emitter *e, const ct_op *op, int index)
{
    return (int)ct_register_count(merge_layout(e, op, index), &op->results[index]->axes);
}

void ct_carry_values(ct_emitter *e, ct_carried *carried, const ct_op *op, ct_value *const *sources,
                     bool starts_loop)
{
    for (int i = 0; i < carried_count(e, op); i++) {
        ct_dtype type = op->results[i]->type;
        const ct_op *sum = starts_loop ? e->plan->values[op->results[i]->id].deferred_sum : NULL;
        ct_reg **regs = ct_registers(e, sources[i], merge_layout(e, op, i));
        for (int r = 0; r < merge_size(e, op, i); r++) {
            regs[r] = ct_m_cast(e->m, type, regs[r]);
            if (!sum)
                continue;
            /* One of the partial sums starts from the initial value. */
            const ct_layout *layout = e->plan->ops[sum->id].layout;
            regs[r] = ct_m_select(
                e->m, ct_digits_are_zero(e, layout, ct_digits_along(layout, &sum->over)), regs[r],
                ct_neutral(e, CT_ADD, type));
        }
        ct_carry(e, carried, merge_size(e, op, i), regs);
    }
    if (e->plan->ops[op->id].holds_ring)
        ct_carry_rings(e, carried);
}

void ct_take_values(ct_emitter *e, ct_carried *carried, const ct_op *op, ct_value *const *targets)
{
    carried->taken = 0;
    for (int i = 0; i < carried_count(e, op); i++) {
        ct_held held = {merge_layout(e, op, i), CT_NEW_ARRAY(e->c, ct_reg *, merge_size(e, op, i))};
        ct_take(e, carried, op->results[i]->type, merge_size(e, op, i), held.regs);
        e->values[targets[i]->id].tiles.count = 0;
        CT_PUSH(e->c, e->values[targets[i]->id].tiles, held);
    }
    if (e->plan->ops[op->id].holds_ring)
        ct_take_rings(e, carried);
}

void ct_define_taken(ct_emitter *e, const ct_op *op, ct_value *const *targets)
{
    for (int i = 0; i < carried_count(e, op); i++) {
        ct_held held = e->values[targets[i]->id].tiles.at[0];
        const ct_op *sum = e->plan->values[targets[i]->id].deferred_sum;
        if (sum)
            ct_reduce_across_threads(e, sum, held.regs);
        ct_define(e, targets[i], held.layout, held.regs);
    }
}
