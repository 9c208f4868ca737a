/* The operands and accumulators of tensor-core dots. Summed positions that do not exist read as 0.
 */
#include "codegen/emit/emitter.h"

static ct_reg *summed_element(ct_emitter *e, const ct_op *op, const ct_value *value,
                              const ct_point *point)
{
    if (ct_is_zero_padded(e->plan, value, &op->over))
        return ct_element(e, value, point);
    return ct_m_select(e->m, ct_exists(e, point, &op->over), ct_element(e, value, point),
                       ct_m_const(e->m, value->type, 0));
}

/* The right operand is always padded with zeros, and those cancel any finite number. */
static bool is_finite(const ct_value *value)
{
    const ct_op *cast = ct_mapped_by(value, CT_CAST);
    return ct_dtype_is_integer(value->type) ||
           (cast && ct_dtype_is_integer(cast->operands[0]->type) &&
            ct_dtype_bits(cast->operands[0]->type) == 8);
}

static void clear(ct_emitter *e, ct_reg *buffer, int64_t bytes)
{
    ct_reg *zeros[] = {ct_u32(e, 0), ct_u32(e, 0), ct_u32(e, 0), ct_u32(e, 0)};
    ct_reg *own = ct_m_with(e->m, CT_MUL, e->local_thread, CT_VECTOR_BYTES);
    for (int64_t at = 0; at < bytes; at += (int64_t)e->plan->warps * CT_WARP * CT_VECTOR_BYTES)
        ct_m_store(e->m, CT_SPACE_SHARED,
                   ct_m_with(e->m, CT_ADD, ct_m_binary(e->m, CT_ADD, buffer, own), at),
                   ct_m_with(e->m, CT_LT, own, bytes - at), CT_COUNT_OF(zeros), zeros);
}

static void stage(ct_emitter *e, const ct_op *op, const ct_dot_operand *operand, ct_reg *buffer)
{
    const ct_panel *panel = &operand->panel;
    const ct_layout *layout = e->plan->values[operand->value->id].layout;
    ct_point point = ct_first_point(e, layout, &panel->axes);
    ct_reg *is_first = ct_digits_are_zero(e, layout, ct_copy_digits(layout, &panel->axes));
    int vector = ct_min(ct_register_run(layout, panel->inner),
                        CT_VECTOR_BYTES / ct_dtype_bytes(panel->type));
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        int first = ct_offset_along(&point, panel->inner);
        if (first % vector)
            continue;
        ct_reg *address = ct_panel_address(e, panel, buffer, &point), *elements[CT_VECTOR_BYTES];
        ct_reg *guard = ct_and(e, ct_within_widths(e, &point), is_first);
        for (int i = 0; i < vector; i++) {
            ct_move(&point, panel->inner, first + i);
            elements[i] = summed_element(e, op, operand->value, &point);
        }
        ct_m_store(e->m, CT_SPACE_SHARED, address, guard, vector, elements);
    }
}

bool ct_find_operands(ct_emitter *e, const ct_op *op, ct_shared_operand *a, ct_shared_operand *b)
{
    const ct_dot_plan *dot = e->plan->ops[op->id].dot;
    const ct_dot_operand *operands[] = {&dot->a, &dot->b};
    ct_shared_operand *found[] = {a, b};
    int64_t sizes[] = {0, 0};
    for (int i = 0; i < 2; i++) {
        const ct_stream *stream = operands[i]->stream;
        *found[i] = stream ? (ct_shared_operand){&stream->panel, ct_stream_buffer(e, stream)}
                           : (ct_shared_operand){0};
        if (!stream && !operands[i]->in_registers)
            sizes[i] = ct_panel_bytes(&operands[i]->panel);
    }
    if (!sizes[0] && !sizes[1])
        return false;

    ct_reg *scratch = ct_claim_scratch(e, op, sizes[0] + sizes[1], CT_PANEL_ALIGNMENT);
    if (dot->k_size != dot->k->width) {
        clear(e, scratch, sizes[0] + sizes[1]);
        ct_sync(e);
    }
    for (int i = 0; i < 2; i++) {
        if (!sizes[i])
            continue;
        *found[i] = (ct_shared_operand){&operands[i]->panel,
                                        ct_m_with(e->m, CT_ADD, scratch, i * sizes[0])};
        stage(e, op, operands[i], found[i]->buffer);
    }
    if (dot->kind == CT_DOT_WGMMA)
        ct_m_fence_async_shared(e->m);
    ct_sync(e);
    return true;
}

void ct_pack_fragment(ct_emitter *e, const ct_op *op, const ct_point *at, ct_reg **words)
{
    const ct_dot_plan *dot = e->plan->ops[op->id].dot;
    const ct_value *value = dot->a.value;
    int per_word = 4 / ct_dtype_bytes(value->type);
    ct_point point = ct_first_point(e, &dot->a_fragments, &value->axes);
    ct_follow(&point, at);
    for (int w = 0; w < 4; w++) {
        ct_reg *elements[4];
        bool has_row = ct_move(&point, dot->m, ct_offset_along(at, dot->m) + w % 2 * 8);
        for (int i = 0; i < per_word; i++) {
            bool has_column =
                ct_move(&point, dot->k, ct_offset_along(at, dot->k) + w / 2 * 4 * per_word + i);
            elements[i] = !has_row || !has_column ? ct_m_const(e->m, value->type, 0)
                          : is_finite(value)      ? ct_element(e, value, &point)
                                                  : summed_element(e, op, value, &point);
        }
        words[w] = ct_m_pack(e->m, elements);
    }
}

ct_reg **ct_starting_accumulators(ct_emitter *e, const ct_op *op)
{
    const ct_layout *layout = e->plan->ops[op->id].layout;
    if (op->operand_count > 2)
        return ct_registers(e, op->operands[2], layout);
    return CT_NEW_ARRAY(e->c, ct_reg *, ct_register_count(layout, &op->results[0]->axes));
}

int ct_accumulator_index(const ct_dot_plan *dot, const ct_point *result, const ct_point *at, int i)
{
    ct_point point = *result;
    ct_follow(&point, at);
    bool has_row = ct_move(&point, dot->m, ct_offset_along(at, dot->m) + i / 2 % 2 * 8);
    bool has_column = ct_move(&point, dot->n, ct_offset_along(at, dot->n) + i / 4 * 8 + i % 2);
    return has_row && has_column ? ct_register_index(&point, &point.axes) : -1;
}

ct_point ct_dot_point(ct_emitter *e, const ct_op *op)
{
    ct_axes axes = op->operands[0]->axes;
    ct_axes_unite(&axes, &op->operands[1]->axes);
    return ct_first_point(e, NULL, &axes);
}

ct_point ct_dot_planes(ct_emitter *e, const ct_op *op, const ct_axes *axes)
{
    const ct_dot_plan *dot = e->plan->ops[op->id].dot;
    ct_axes matrix = {0};
    ct_axes_add(&matrix, dot->m);
    ct_axes_add(&matrix, dot->n);
    ct_axes_add(&matrix, dot->k);
    ct_axes planes = ct_axes_without(axes, &matrix);
    return ct_first_point(e, NULL, &planes);
}
