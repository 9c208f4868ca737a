/* Dots of any type and shape on the ordinary arithmetic units: both operands go to scratch memory,
 * and each thread loops over the summed positions that exist. */
#include "codegen/emit/emitter.h"

typedef struct {
    const ct_op *op;
    ct_point point; /* of the result */
    ct_reg **sums;
} product;

static void accumulate(ct_emitter *e, product *p, const ct_spill *spills)
{
    ct_dtype type = p->op->results[0]->type;
    ct_axes axes[2];
    ct_reg **factors[2];
    for (int i = 0; i < 2; i++) {
        axes[i] = ct_axes_without(&spills[i].axes, &p->op->over);
        factors[i] = ct_read_spill(e, &spills[i], p->point.layout, &axes[i]);
    }
    for (int r = 0; r < p->point.count; r++) {
        ct_seek(&p->point, r);
        ct_reg *x = ct_m_cast(e->m, type, factors[0][ct_register_index(&p->point, &axes[0])]);
        ct_reg *y = ct_m_cast(e->m, type, factors[1][ct_register_index(&p->point, &axes[1])]);
        p->sums[r] = ct_m_binary(e->m, CT_ADD, p->sums[r], ct_m_binary(e->m, CT_MUL, x, y));
    }
}

static void sum_along(ct_emitter *e, product *p, const ct_spill *spills, int depth)
{
    if (depth == p->op->over.count) {
        accumulate(e, p, spills);
        return;
    }
    const ct_axis *axis = p->op->over.at[depth];
    int count = p->point.count;
    ct_reg **outer = p->sums, **carried = CT_NEW_ARRAY(e->c, ct_reg *, count + 1);
    for (int r = 0; r < count; r++)
        carried[r] = outer[r];
    carried[count] = ct_u32(e, 0);

    ct_m_loop *loop = ct_m_begin_loop(e->m, count + 1, carried);
    ct_reg *lane = carried[count];
    for (int r = 0; r < count; r++)
        outer[r] = carried[r];
    ct_m_loop_while(e->m, loop,
                    ct_m_binary(e->m, CT_LT, lane, ct_m_cast(e->m, CT_U32, e->lengths[axis->id])));
    ct_spill inner[] = {spills[0], spills[1]};
    for (int i = 0; i < 2; i++) {
        int stride = inner[i].strides[ct_axes_find(&inner[i].axes, axis)];
        inner[i].address =
            ct_m_binary(e->m, CT_ADD, inner[i].address, ct_m_with(e->m, CT_MUL, lane, stride));
    }
    p->sums = carried;
    sum_along(e, p, inner, depth + 1);
    carried[count] = ct_m_with(e->m, CT_ADD, lane, 1);
    ct_m_end_loop(e->m, loop, carried);
    p->sums = outer;
}

void ct_emit_fma_dot(ct_emitter *e, const ct_op *op)
{
    const ct_value *result = op->results[0];
    const ct_layout *layout = e->plan->ops[op->id].layout;
    ct_spill spills[2];
    for (int i = 0; i < 2; i++) {
        ct_axes own = ct_axes_without(&op->operands[i]->axes, &op->over);
        spills[i] = ct_shape_spill(ct_held_type(e->facts, op->operands[i]), &op->operands[i]->axes,
                                   ct_fastest_axis(layout, &own));
    }
    ct_reg *scratch = ct_claim_scratch(e, op, spills[0].bytes + spills[1].bytes, CT_VECTOR_BYTES);
    for (int i = 0; i < 2; i++) {
        const ct_layout *source = e->plan->values[op->operands[i]->id].layout;
        spills[i].address = ct_m_with(e->m, CT_ADD, scratch, i ? spills[0].bytes : 0);
        ct_write_spill(e, &spills[i], source, ct_registers(e, op->operands[i], source));
    }
    ct_sync(e);

    product p = {op, ct_first_point(e, layout, &result->axes), ct_starting_accumulators(e, op)};
    for (int r = 0; r < p.point.count; r++)
        p.sums[r] = p.sums[r] ? ct_m_cast(e->m, result->type, p.sums[r])
                              : ct_m_const(e->m, result->type, 0);
    sum_along(e, &p, spills, 0);
    ct_define(e, result, layout, p.sums);
}
