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
