/* Moves tiles between threads through scratch memory. */
#include "codegen/emit/emitter.h"

ct_spill ct_shape_spill(ct_dtype type, const ct_axes *axes, const ct_axis *inner)
{
    ct_spill spill = {.type = type, .axes = *axes, .inner = inner, .bytes = ct_dtype_bytes(type)};
    if (inner) {
        spill.strides[ct_axes_find(axes, inner)] = spill.bytes;
        spill.bytes *= ct_width(inner);
        /* Rows that start in different banks can be walked down as quickly as along. */
        if (spill.bytes % 64 == 0 && axes->count > 1)
            spill.bytes += CT_VECTOR_BYTES;
    }
    for (int i = axes->count; i-- > 0;) {
        if (axes->at[i] != inner) {
            spill.strides[i] = spill.bytes;
            spill.bytes *= ct_width(axes->at[i]);
        }
    }
    spill.bytes = ct_round_up(spill.bytes, CT_VECTOR_BYTES);
    return spill;
}

const ct_axis *ct_fastest_axis(const ct_layout *layout, const ct_axes *axes)
{
    for (int i = 0; i < layout->count; i++)
        if (layout->digits[i].axis && ct_axes_has(axes, layout->digits[i].axis))
            return layout->digits[i].axis;
    return axes->count ? axes->at[axes->count - 1] : NULL;
}

static int stride_along(const ct_spill *spill, const ct_axis *axis)
{
    return spill->strides[ct_axes_find(&spill->axes, axis)];
}

static ct_reg *step_along(ct_emitter *e, const ct_spill *spill, ct_reg *address,
                          const ct_axis *axis, ct_reg *lanes)
{
    return ct_m_binary(
        e->m, CT_ADD, address,
        ct_m_with(e->m, CT_MUL, ct_m_cast(e->m, CT_U32, lanes), stride_along(spill, axis)));
}

/* The address of a point, counting only the axes in `axes`. */
static ct_reg *address_of(ct_emitter *e, const ct_spill *spill, const ct_point *point,
                          const ct_axes *axes)
{
    ct_reg *address = spill->address;
    int64_t constant = 0;
    for (int i = 0; i < point->axes.count; i++) {
        if (ct_axes_has(axes, point->axes.at[i])) {
            address = step_along(e, spill, address, point->axes.at[i], point->base[i]);
            constant += (int64_t)point->offset[i] * stride_along(spill, point->axes.at[i]);
        }
    }
    return ct_m_with(e->m, CT_ADD, address, constant);
}

/* Writes `regs` if `guard` is given, else reads them. */
static void transfer(ct_emitter *e, const ct_spill *spill, ct_point point, ct_reg **regs,
                     ct_reg *guard)
{
    int vector = 1;
    if (spill->inner && ct_axes_has(&point.axes, spill->inner))
        vector = ct_min(ct_register_run(point.layout, spill->inner),
                        CT_VECTOR_BYTES / ct_dtype_bytes(spill->type));
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        int first = vector > 1 ? ct_offset_along(&point, spill->inner) : 0,
            at[CT_VECTOR_BYTES] = {r};
        if (first % vector)
            continue;
        ct_reg *address = address_of(e, spill, &point, &point.axes), *elements[CT_VECTOR_BYTES];
        ct_reg *within = ct_within_widths(e, &point);
        for (int i = 1; i < vector; i++) {
            ct_move(&point, spill->inner, first + i);
            at[i] = ct_register_index(&point, &point.axes);
        }
        for (int i = 0; guard && i < vector; i++)
            elements[i] = regs[at[i]];
        if (guard)
            ct_m_store(e->m, CT_SPACE_SHARED, address, ct_and(e, within, guard), vector, elements);
        else
            ct_m_load(e->m, CT_SPACE_SHARED, address, within, spill->type, vector, elements);
        for (int i = 0; i < vector; i++)
            regs[at[i]] = elements[i];
    }
}

void ct_write_spill(ct_emitter *e, const ct_spill *spill, const ct_layout *layout, ct_reg **regs)
{
    e->needs_one_block = true;
    transfer(e, spill, ct_first_point(e, layout, &spill->axes), regs,
             ct_digits_are_zero(e, layout, ct_copy_digits(layout, &spill->axes)));
}

ct_reg **ct_read_spill(ct_emitter *e, const ct_spill *spill, const ct_layout *layout,
                       const ct_axes *axes)
{
    ct_point point = ct_first_point(e, layout, axes);
    ct_reg **regs = CT_NEW_ARRAY(e->c, ct_reg *, point.count);
    transfer(e, spill, point, regs, NULL);
    return regs;
}

static ct_spill spill_tile(ct_emitter *e, const ct_op *user, const ct_axes *axes,
                           const ct_held *from, const ct_axis *inner)
{
    ct_spill spill = ct_shape_spill(ct_reg_type(from->regs[0]), axes, inner);
    spill.address = ct_claim_scratch(e, user, spill.bytes, CT_VECTOR_BYTES);
    ct_write_spill(e, &spill, from->layout, from->regs);
    ct_sync(e);
    return spill;
}

ct_reg **ct_change_layout(ct_emitter *e, const ct_value *value, const ct_held *from,
                          const ct_layout *to)
{
    ct_spill spill =
        spill_tile(e, value->op, &value->axes, from, ct_fastest_axis(to, &value->axes));
    return ct_read_spill(e, &spill, to, &value->axes);
}

static ct_reg *gather(ct_emitter *e, const ct_op *op, const ct_spill *spill, const ct_point *point)
{
    ct_axes kept = ct_axes_without(&spill->axes, &op->over);
    ct_reg *address = address_of(e, spill, point, &kept), *guard = ct_within_widths(e, point);
    for (int i = 0; i < op->over.count; i++) {
        const ct_axis *axis = op->over.at[i];
        const ct_value *position = op->operands[1 + i], *start = axis->op->operands[0];
        bool narrow = ct_is_narrow(e->facts, position) && ct_is_narrow(e->facts, start);
        ct_dtype type = narrow ? CT_U32 : CT_U64;
        ct_reg *lane = ct_m_binary(e->m, CT_SUB, ct_element_as(e, type, position, point),
                                   ct_element_as(e, type, start, NULL));
        guard = ct_and(e, guard,
                       ct_m_binary(e->m, CT_LT, lane, ct_m_cast(e->m, type, e->lengths[axis->id])));
        address = step_along(e, spill, address, axis, lane);
    }
    ct_reg *element;
    ct_m_load(e->m, CT_SPACE_SHARED, address, guard, spill->type, 1, &element);
    return element;
}

void ct_emit_reindex(ct_emitter *e, const ct_op *op)
{
    const ct_value *source = op->operands[0];
    const ct_layout *layout = e->plan->values[source->id].layout;
    ct_held held = {layout, ct_registers(e, source, layout)};
    ct_spill spill =
        spill_tile(e, op, &source->axes, &held, ct_fastest_axis(layout, &source->axes));

    ct_point point = ct_first_point(e, e->plan->ops[op->id].layout, &op->results[0]->axes);
    ct_reg **regs = CT_NEW_ARRAY(e->c, ct_reg *, point.count);
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        regs[r] = gather(e, op, &spill, &point);
    }
    ct_define(e, op->results[0], point.layout, regs);
}
