/* Scalars, axes and per-element functions. An i64 that fits 32 bits is computed in them. */
#include "codegen/lower/lowering.h"

static ct_reg *as_held(ct_lowerer *l, const ct_value *value, ct_reg *x)
{
    return ct_m_cast(l->m, ct_held_type(l->facts, value), x);
}

ct_reg *ct_scalar(ct_lowerer *l, const ct_value *value)
{
    const ct_op *op = value->op;
    if (op->code == CT_OP_CONST)
        return as_held(l, value, ct_m_const(l->m, value->type, op->bits));
    if (op->code == CT_OP_EXTENT)
        return as_held(l, value, ct_kernel_argument(l, (ct_slot){CT_SLOT_EXTENT, op->index, 0}));
    if (op->code != CT_OP_SCALAR) {
        if (!l->values[value->id].scalar)
            ct_fault(l->c, "a scalar from '%s' is used before it is made", ct_op_name(op->code));
        return l->values[value->id].scalar;
    }
    static const ct_dtype unsigned_of_size[] = {
        [1] = CT_U8, [2] = CT_U16, [4] = CT_U32, [8] = CT_U64};
    ct_reg *bits = ct_m_cast(l->m, unsigned_of_size[ct_dtype_bytes(value->type)],
                             ct_kernel_argument(l, (ct_slot){CT_SLOT_SCALAR, op->param, 0}));
    return as_held(l, value,
                   ct_dtype_is_float(value->type) ? ct_m_bitcast(l->m, value->type, bits) : bits);
}

static bool is_nonnegative(const ct_lowerer *l, const ct_value *value)
{
    return ct_facts_of(l->facts, value)->range.lo >= 0;
}

/* Whether a function of i64 operands gives the same result on their low halves. */
static bool works_in_32_bits(const ct_lowerer *l, const ct_op *op)
{
    bool result_fits = ct_held_type(l->facts, op->results[0]) != CT_I64, operands_fit = true;
    for (int i = 0; i < op->operand_count; i++)
        operands_fit &= ct_held_type(l->facts, op->operands[i]) != CT_I64;
    ct_range count = ct_facts_of(l->facts, op->operands[op->operand_count - 1])->range;
    switch (op->fn) {
    case CT_ADD:
    case CT_SUB:
    case CT_MUL:
    case CT_NEG:
    case CT_AND:
    case CT_OR:
    case CT_XOR:
    case CT_SELECT:
        return result_fits;
    case CT_SHL:
    case CT_SHR:
        return result_fits && operands_fit && count.lo >= 0 && count.hi < 32;
    case CT_BITCAST:
    case CT_NOT:
    case CT_POPCOUNT:
    case CT_CLZ:
    case CT_MULHI:
        return false;
    default:
        return result_fits && operands_fit;
    }
}

static ct_reg *apply_map(ct_lowerer *l, const ct_op *op, ct_reg **operands)
{
    const ct_value *result = op->results[0];
    if (op->fn == CT_CAST)
        return as_held(l, result, operands[0]);
    ct_dtype wide = works_in_32_bits(l, op) ? CT_I32 : CT_I64;
    bool divides = op->fn == CT_DIV || op->fn == CT_REM;
    if (divides && result->type == CT_I64 && is_nonnegative(l, op->operands[0]) &&
        is_nonnegative(l, op->operands[1]))
        wide = wide == CT_I32 ? CT_U32 : CT_U64;
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i]->type == CT_I64)
            operands[i] = ct_m_cast(l->m, wide, operands[i]);
    return as_held(
        l, result,
        ct_m_arith(l->m, op->fn, result->type == CT_I64 ? wide : result->type, operands));
}

static ct_reg *evaluate(ct_lowerer *l, const ct_value *value, const ct_point *point);

static ct_reg *compute(ct_lowerer *l, const ct_op *op, const ct_point *point)
{
    if (op->code == CT_OP_LOAD)
        return ct_load_element(l, op, point);
    if (op->code == CT_OP_AXIS) {
        int i = ct_axes_find(&point->axes, op->axis);
        ct_reg *first =
            ct_m_binary(l->m, CT_ADD, as_held(l, op->results[0], ct_scalar(l, op->operands[0])),
                        as_held(l, op->results[0], point->base[i]));
        return ct_m_with(l->m, CT_ADD, first, point->offset[i]);
    }
    ct_reg *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = evaluate(l, op->operands[i], point);
    return op->code == CT_OP_BROADCAST ? as_held(l, op->results[0], operands[0])
                                       : apply_map(l, op, operands);
}

static ct_reg *evaluate(ct_lowerer *l, const ct_value *value, const ct_point *point)
{
    if (value->axes.count == 0)
        return ct_scalar(l, value);
    ct_value_state *state = &l->values[value->id];
    if (value->layout)
        return state->regs[ct_register_index(point, &value->axes)];
    if (state->remade_at != l->evaluation) {
        state->remade = compute(l, value->op, point);
        state->remade_at = l->evaluation;
    }
    return state->remade;
}

ct_reg *ct_element(ct_lowerer *l, const ct_value *value, const ct_point *point)
{
    l->evaluation++;
    return evaluate(l, value, point);
}

ct_reg *ct_element_as(ct_lowerer *l, ct_dtype type, const ct_value *value, const ct_point *point)
{
    return ct_m_cast(l->m, type, ct_element(l, value, point));
}

ct_reg **ct_registers(ct_lowerer *l, const ct_value *value, const ct_layout *layout)
{
    ct_point point = ct_first_point(l, layout, &value->axes);
    ct_reg **regs = CT_NEW_ARRAY(l->c, ct_reg *, point.count);
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        regs[r] = ct_element(l, value, &point);
    }
    return regs;
}

int ct_registers_of(const ct_value *value)
{
    return value->axes.count ? (int)ct_register_count(value->layout, &value->axes) : 1;
}

void ct_define(ct_lowerer *l, const ct_value *value, ct_reg **regs)
{
    for (int r = 0, count = ct_registers_of(value); r < count; r++)
        regs[r] = regs[r] ? as_held(l, value, regs[r]) : NULL;
    l->values[value->id].regs = regs;
    l->values[value->id].scalar = value->axes.count ? NULL : regs[0];
}

void ct_define_scalar(ct_lowerer *l, const ct_value *value, ct_reg *x)
{
    l->values[value->id].scalar = as_held(l, value, x);
}

ct_reg *ct_whole(ct_lowerer *l, const ct_value *value)
{
    return ct_m_cast(l->m, value->type, ct_scalar(l, value));
}

ct_reg *ct_summed_element(ct_lowerer *l, const ct_value *value, const ct_axes *over,
                          const ct_point *point)
{
    if (ct_is_padded(value, CT_ADD, over))
        return ct_element(l, value, point);
    return ct_m_select(l->m, ct_exists(l, point, over), ct_element(l, value, point),
                       ct_m_const(l->m, value->type, 0));
}

void ct_emit_axis(ct_lowerer *l, const ct_op *op)
{
    ct_value *first = op->operands[0], *bound = op->operands[1];
    bool narrow =
        ct_held_type(l->facts, first) == CT_I32 && ct_held_type(l->facts, bound) == CT_I32;
    ct_reg *start = ct_element_as(l, narrow ? CT_I32 : CT_I64, first, NULL);
    ct_reg *length = ct_m_int(l->m, CT_I32, op->axis->width);
    if (!l->facts->axis_is_full[op->axis->id]) {
        ct_reg *limit = ct_element_as(l, narrow ? CT_I32 : CT_I64, bound, NULL);
        ct_reg *left =
            ct_m_cast(l->m, narrow ? CT_U32 : CT_U64, ct_m_binary(l->m, CT_SUB, limit, start));
        length = ct_m_cast(l->m, CT_I32, ct_m_with(l->m, CT_MIN, left, op->axis->width));
        if (!ct_proves_at_most(l->facts, first, 0, bound))
            length = ct_m_select(l->m, ct_m_binary(l->m, CT_LT, start, limit), length,
                                 ct_m_int(l->m, CT_I32, 0));
    }
    l->lengths[op->axis->id] = length;
    const ct_value *end = op->results[1];
    l->values[end->id].scalar =
        ct_m_binary(l->m, CT_ADD, as_held(l, end, start), as_held(l, end, length));
}

void ct_emit_partition(ct_lowerer *l, const ct_op *op)
{
    const ct_value *block = op->results[0], *start = op->results[1];
    ct_reg *tile = l->work_tile[op->index];
    l->values[block->id].scalar = as_held(l, block, tile);
    l->values[start->id].scalar =
        ct_m_binary(l->m, CT_ADD, as_held(l, start, ct_scalar(l, op->operands[0])),
                    ct_m_with(l->m, CT_MUL, as_held(l, start, tile), op->width));
}

static ct_reg *apply_region(ct_lowerer *l, const ct_op *op, const ct_point *point)
{
    const ct_region *region = op->regions[0];
    for (int i = 0; i < op->operand_count; i++)
        l->values[region->arguments[i]->id].scalar =
            as_held(l, region->arguments[i], ct_element(l, op->operands[i], point));
    ct_emit_region(l, region);
    return ct_scalar(l, region->last->operands[0]);
}

void ct_emit_map(ct_lowerer *l, const ct_op *op)
{
    if (ct_attributes(op)->always_holds) {
        ct_define_scalar(l, op->results[0], ct_bool(l, true));
        return;
    }
    ct_point point = ct_first_point(l, op->results[0]->layout, &op->results[0]->axes);
    ct_reg **regs = CT_NEW_ARRAY(l->c, ct_reg *, point.count);
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        if (!ct_is_in_slice(l, &point))
            continue;
        l->evaluation++;
        regs[r] = op->code == CT_OP_APPLY ? apply_region(l, op, &point) : compute(l, op, &point);
    }
    ct_define(l, op->results[0], regs);
}
