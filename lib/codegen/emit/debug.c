/* print, assert, and what debuggers see. */
#include "codegen/emit/emitter.h"

void ct_emit_print(ct_emitter *e, const ct_op *op)
{
    const ct_layout *layout = e->plan->ops[op->id].layout;
    ct_axes axes = ct_working_axes(op);
    ct_point point = ct_first_point(e, layout, &axes);
    ct_reg *is_first = ct_digits_are_zero(e, layout, ct_copy_digits(layout, &axes));
    ct_reg **values = CT_NEW_ARRAY(e->c, ct_reg *, op->operand_count);
    ct_land(e, e->flights.count);
    ct_sync(e); /* keeps one block's prints in program order */
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        for (int i = 0; i < op->operand_count; i++)
            values[i] = ct_element_as(e, op->operands[i]->type, op->operands[i], &point);
        ct_reg *wanted = ct_and(e, ct_and(e, ct_exists(e, &point, &axes), is_first), values[0]);
        ct_m_branch *branch = ct_m_if(e->m, wanted);
        ct_m_print(e->m, op->text, op->operand_count - 1, values + 1);
        ct_m_end_if(e->m, branch, 0, NULL);
    }
}

void ct_emit_assert(ct_emitter *e, const ct_op *op)
{
    const ct_value *condition = op->operands[0];
    ct_point point = ct_first_point(e, e->plan->ops[op->id].layout, &condition->axes);
    ct_reg *failed = ct_bool(e, false);
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        ct_reg *is_false = ct_m_unary(e->m, CT_NOT, ct_element(e, condition, &point));
        failed = ct_m_binary(e->m, CT_OR, failed,
                             ct_and(e, ct_exists(e, &point, &point.axes), is_false));
    }
    ct_report_failure(e, op, failed);
}

void ct_report_failure(ct_emitter *e, const ct_op *assertion, ct_reg *failed)
{
    ct_reg *place = ct_u32(e, (int64_t)assertion->loc.offset + 1);
    ct_m_store(e->m, CT_SPACE_RELAXED, ct_kernel_argument(e, (ct_slot){CT_SLOT_STATUS, 0, 0}),
               failed, 1, &place);
}

void ct_emit_watch(ct_emitter *e, const ct_op *op)
{
    const ct_value *x = op->operand_count ? op->operands[0] : NULL;
    ct_m_watch(e->m, op->index, op->text, x ? ct_element_as(e, x->type, x, NULL) : NULL);
}

void ct_locate(ct_emitter *e, const ct_op *op)
{
    if (op->code != CT_OP_WATCH || op->operand_count)
        ct_m_locate(e->m, op->loc);
}
