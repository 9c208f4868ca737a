/* Lookups in constant tables. */
#include "codegen/lower/lowering.h"

enum { MOST_HELD_TABLES = 4 }; /* each takes a register for the whole kernel */

void ct_load_tables(ct_lowerer *l)
{
    ct_reg *held[MOST_HELD_TABLES];
    int count = 0;
    CT_EACH_NESTED_OP (op, l->kernel) {
        if (count == MOST_HELD_TABLES || op->code != CT_OP_LOOKUP ||
            ct_place_of_table(op) != CT_TABLE_IN_LANES)
            continue;
        held[count] = ct_m_lane_of_table(l->m, op->table);
        int same = 0;
        while (held[same] != held[count])
            same++;
        count += same == count;
    }
}

void ct_emit_lookup(ct_lowerer *l, const ct_op *op)
{
    const ct_value *result = op->results[0], *position = op->operands[0];
    ct_range range = ct_facts_of(l->facts, position)->range;
    bool is_inside = range.lo >= 0 && range.hi < op->table->count;
    ct_point point = ct_first_point(l, result->layout, &result->axes);
    ct_reg **regs = CT_NEW_ARRAY(l->c, ct_reg *, point.count);
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        if (ct_is_in_slice(l, &point))
            regs[r] = ct_m_look_up(l->m, op->table, ct_place_of_table(op),
                                   ct_element(l, position, &point), is_inside);
    }
    ct_define(l, result, regs);
}
