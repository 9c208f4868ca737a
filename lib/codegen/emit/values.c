/* Scalars, axes and per-element functions. An i64 that fits 32 bits is computed in them. */
#include "codegen/emit/emitter.h"

static ct_reg *as_held(ct_emitter *e, const ct_value *value, ct_reg *x)
{
    return ct_m_cast(e->m, ct_held_type(e->facts, value), x);
}

ct_reg *ct_scalar(ct_emitter *e, const ct_value *value)
{
    const ct_op *op = value->op;
    if (op->code == CT_OP_CONST)
        return as_held(e, value, ct_m_const(e->m, value->type, op->bits));
    if (op->code == CT_OP_EXTENT)
        return as_held(e, value, ct_kernel_argument(e, (ct_slot){CT_SLOT_EXTENT, op->index, 0}));
    if (op->code != CT_OP_SCALAR) {
        if (!e->values[value->id].scalar)
            ct_fault(e->c, "a scalar from '%s' is used before it is made", ct_op_name(op->code));
        return e->values[value->id].scalar;
    }
    static const ct_dtype unsigned_of_size[] = {
        [1] = CT_U8, [2] = CT_U16, [4] = CT_U32, [8] = CT_U64};
    ct_reg *bits = ct_m_cast(e->m, unsigned_of_size[ct_dtype_bytes(value->type)],
                             ct_kernel_argument(e, (ct_slot){CT_SLOT_SCALAR, op->param, 0}));
    return as_held(e, value,
                   ct_dtype_is_float(value->type) ? ct_m_bitcast(e->m, value->type, bits) : bits);
}

static bool is_nonnegative(const ct_emitter *e, const ct_value *value)
{
    return ct_facts_of(e->facts, value)->range.lo >= 0;
}

/* Whether a function of i64 operands gives the same result on their low halves. */
static bool works_in_32_bits(const ct_emitter *e, const ct_op *op)
{
    bool result_fits = ct_held_type(e->facts, op->results[0]) != CT_I64, operands_fit = true;
    for (int i = 0; i < op->operand_count; i++)
        operands_fit &= ct_held_type(e->facts, op->operands[i]) != CT_I64;
    ct_range count = ct_facts_of(e->facts, op->operands[op->operand_count - 1])->range;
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

static ct_reg *apply_map(ct_emitter *e, const ct_op *op, ct_reg **operands)
{
    const ct_value *result = op->results[0];
    if (op->fn == CT_CAST)
        return as_held(e, result, operands[0]);
    ct_dtype wide = works_in_32_bits(e, op) ? CT_I32 : CT_I64;
    bool divides = op->fn == CT_DIV || op->fn == CT_REM;
    if (divides && result->type == CT_I64 && is_nonnegative(e, op->operands[0]) &&
        is_nonnegative(e, op->operands[1]))
        wide = wide == CT_I32 ? CT_U32 : CT_U64;
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i]->type == CT_I64)
            operands[i] = ct_m_cast(e->m, wide, operands[i]);
    return as_held(
        e, result,
        ct_m_arith(e->m, op->fn, result->type == CT_I64 ? wide : result->type, operands));
}

static const ct_held *find_held(const ct_emitter *e, const ct_value *value, const ct_layout *layout)
{
    const ct_value_state *state = &e->values[value->id];
    for (int i = 0; i < state->tiles.count; i++)
        if (ct_layouts_agree(state->tiles.at[i].layout, layout, &value->axes))
            return &state->tiles.at[i];
    return NULL;
}

static ct_reg *evaluate(ct_emitter *e, const ct_value *value, const ct_point *point);

static ct_reg *compute(ct_emitter *e, const ct_op *op, const ct_point *point)
{
    if (op->code == CT_OP_LOAD)
        return ct_load_element(e, op, point);
    if (op->code == CT_OP_AXIS) {
        int i = ct_axes_find(&point->axes, op->axis);
        ct_reg *first =
            ct_m_binary(e->m, CT_ADD, as_held(e, op->results[0], ct_scalar(e, op->operands[0])),
                        as_held(e, op->results[0], point->base[i]));
        return ct_m_with(e->m, CT_ADD, first, point->offset[i]);
    }
    ct_reg *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = evaluate(e, op->operands[i], point);
    return op->code == CT_OP_BROADCAST ? as_held(e, op->results[0], operands[0])
                                       : apply_map(e, op, operands);
}

static ct_reg *evaluate(ct_emitter *e, const ct_value *value, const ct_point *point)
{
    if (value->axes.count == 0)
        return ct_scalar(e, value);
    if (point->layout && !ct_facts_of(e->facts, value)->cheap) {
        const ct_held *held = find_held(e, value, point->layout);
        if (!held)
            ct_fault(e->c, "a tile from '%s' lacks a layout", ct_op_name(value->op->code));
        return held->regs[ct_register_index(point, &value->axes)];
    }
    ct_value_state *state = &e->values[value->id];
    if (state->remade_at != e->evaluation) {
        state->remade = compute(e, value->op, point);
        state->remade_at = e->evaluation;
    }
    return state->remade;
}

ct_reg *ct_element(ct_emitter *e, const ct_value *value, const ct_point *point)
{
    e->evaluation++;
    return evaluate(e, value, point);
}

ct_reg *ct_element_as(ct_emitter *e, ct_dtype type, const ct_value *value, const ct_point *point)
{
    return ct_m_cast(e->m, type, ct_element(e, value, point));
}

ct_reg **ct_registers(ct_emitter *e, const ct_value *value, const ct_layout *layout)
{
    ct_point point = ct_first_point(e, layout, &value->axes);
    ct_reg **regs = CT_NEW_ARRAY(e->c, ct_reg *, point.count);
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        regs[r] = ct_element(e, value, &point);
    }
    return regs;
}

void ct_define(ct_emitter *e, const ct_value *value, const ct_layout *layout, ct_reg **regs)
{
    ct_value_state *state = &e->values[value->id];
    int64_t count = ct_register_count(layout, &value->axes);
    for (int r = 0; r < count; r++)
        regs[r] = regs[r] ? as_held(e, value, regs[r]) : NULL;
    if (value->axes.count == 0) {
        state->scalar = regs[0];
        return;
    }
    ct_held made = {layout, regs};
    state->tiles.count = 0;
    CT_PUSH(e->c, state->tiles, made);
    const ct_value_plan *plan = &e->plan->values[value->id];
    for (int i = 0; i < plan->demands.count; i++) {
        if (find_held(e, value, plan->demands.at[i]))
            continue;
        ct_land_value(e, value);
        ct_held converted = {plan->demands.at[i],
                             ct_change_layout(e, value, &made, plan->demands.at[i])};
        CT_PUSH(e->c, state->tiles, converted);
    }
}

static void emit_axis(ct_emitter *e, const ct_op *op)
{
    ct_value *first = op->operands[0], *bound = op->operands[1];
    bool narrow =
        ct_held_type(e->facts, first) == CT_I32 && ct_held_type(e->facts, bound) == CT_I32;
    ct_reg *start = ct_element_as(e, narrow ? CT_I32 : CT_I64, first, NULL);
    ct_reg *length = ct_m_int(e->m, CT_I32, op->axis->width);
    if (!e->facts->axis_is_full[op->axis->id]) {
        ct_reg *limit = ct_element_as(e, narrow ? CT_I32 : CT_I64, bound, NULL);
        ct_reg *left =
            ct_m_cast(e->m, narrow ? CT_U32 : CT_U64, ct_m_binary(e->m, CT_SUB, limit, start));
        length = ct_m_cast(e->m, CT_I32, ct_m_with(e->m, CT_MIN, left, op->axis->width));
        if (!ct_proves_at_most(e->facts, first, 0, bound))
            length = ct_m_select(e->m, ct_m_binary(e->m, CT_LT, start, limit), length,
                                 ct_m_int(e->m, CT_I32, 0));
    }
    e->lengths[op->axis->id] = length;
    const ct_value *end = op->results[1];
    e->values[end->id].scalar =
        ct_m_binary(e->m, CT_ADD, as_held(e, end, start), as_held(e, end, length));
}

static void emit_partition(ct_emitter *e, const ct_op *op)
{
    const ct_value *block = op->results[0], *start = op->results[1];
    ct_reg *item = e->items[op->index];
    e->values[block->id].scalar = as_held(e, block, item);
    e->values[start->id].scalar =
        ct_m_binary(e->m, CT_ADD, as_held(e, start, ct_scalar(e, op->operands[0])),
                    ct_m_with(e->m, CT_MUL, as_held(e, start, item), op->width));
}

void ct_emit_scalar_op(ct_emitter *e, const ct_op *op)
{
    const ct_point nowhere = {.count = 1};
    if (op->code == CT_OP_AXIS)
        emit_axis(e, op);
    else if (op->code == CT_OP_PARTITION)
        emit_partition(e, op);
    else if (op->operand_count && op->results[0]->axes.count == 0)
        e->values[op->results[0]->id].scalar = compute(e, op, &nowhere);
}

static ct_reg *apply_region(ct_emitter *e, const ct_op *op, const ct_point *point)
{
    const ct_region *region = op->regions[0];
    for (int i = 0; i < 2; i++)
        e->values[region->arguments[i]->id].scalar =
            as_held(e, region->arguments[i], ct_element(e, op->operands[i], point));
    ct_emit_region(e, region);
    return ct_scalar(e, region->last->operands[0]);
}

void ct_emit_map(ct_emitter *e, const ct_op *op)
{
    const ct_layout *layout = e->plan->ops[op->id].layout;
    ct_point point = ct_first_point(e, layout, &op->results[0]->axes);
    ct_reg **regs = CT_NEW_ARRAY(e->c, ct_reg *, point.count);
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        if (!ct_is_in_slice(e, &point))
            continue;
        e->evaluation++;
        regs[r] = op->code == CT_OP_APPLY ? apply_region(e, op, &point) : compute(e, op, &point);
    }
    ct_define(e, op->results[0], layout, regs);
}
