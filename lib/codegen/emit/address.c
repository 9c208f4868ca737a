/* Where a position of a global access lies, and whether it may be touched. */
#include "codegen/emit/emitter.h"

enum { CHECKS_KNOWN = 1U << CT_MAX_RANK };

/* An index as a register that many positions share, plus a constant. */
typedef struct {
    ct_reg *shared;
    int64_t constant;
} split_index;

static bool can_split(const ct_emitter *e, const ct_value *index)
{
    const ct_linear *form = &ct_facts_of(e->facts, index)->linear;
    for (int i = 0; i < form->count; i++) {
        const ct_value *atom = form->terms[i].atom;
        int64_t factor = form->terms[i].factor;
        const ct_axis *axis = ct_positions_axis(atom);
        /* Only the index itself is sure to be at hand, unless its parts can be remade. */
        if (atom != index && !ct_facts_of(e->facts, index)->cheap)
            return false;
        int64_t reach = axis ? CT_NARROW_MARGIN / (2 * CT_MAX_LINEAR_TERMS) / axis->width : 0;
        if (axis && (factor > reach || factor < -reach))
            return false;
    }
    return index->axes.count > 0;
}

static split_index split(ct_emitter *e, const ct_value *index, const ct_point *point)
{
    ct_dtype type = ct_is_narrow(e->facts, index) ? CT_I32 : CT_I64;
    if (!can_split(e, index))
        return (split_index){ct_element_as(e, type, index, point), 0};
    const ct_linear *form = &ct_facts_of(e->facts, index)->linear;
    split_index result = {ct_m_int(e->m, type, 0), 0};
    for (int i = 0; i < form->count; i++) {
        ct_point first = *point;
        const ct_axis *axis = ct_positions_axis(form->terms[i].atom);
        if (axis) {
            result.constant += form->terms[i].factor * ct_offset_along(point, axis);
            ct_move(&first, axis, 0);
        }
        ct_reg *atom = ct_element_as(e, type, form->terms[i].atom, &first);
        result.shared = ct_m_binary(e->m, CT_ADD, result.shared,
                                    ct_m_with(e->m, CT_MUL, atom, form->terms[i].factor));
    }
    result.shared = ct_m_with(e->m, CT_ADD, result.shared, form->constant);
    return result;
}

static bool needs_check(ct_emitter *e, const ct_op *access, int dim)
{
    const ct_param *param = &e->kernel->params.at[access->param];
    unsigned *checks = &e->checks[access->id];
    for (int d = 0; !(*checks & CHECKS_KNOWN) && d < param->rank; d++) {
        ct_linear index = {.exact = true};
        if (!ct_linear_add_value(e->facts, &index, access->operands[d], 1) ||
            !ct_proves_nonnegative(e->facts, &index) ||
            !ct_proves_at_most(e->facts, access->operands[d], 1, param->extents[d]))
            *checks |= 1U << d;
    }
    *checks |= CHECKS_KNOWN;
    return *checks >> dim & 1;
}

ct_reg *ct_is_below(ct_emitter *e, ct_reg *index, const ct_value *extent)
{
    bool narrow = ct_reg_type(index) == CT_I32 && ct_held_type(e->facts, extent) == CT_I32;
    ct_dtype type = narrow ? CT_U32 : CT_U64; /* a negative index becomes too large */
    return ct_m_binary(e->m, CT_LT, ct_m_cast(e->m, type, index),
                       ct_element_as(e, type, extent, NULL));
}

ct_reg *ct_tensor_stride(ct_emitter *e, int param, int dim)
{
    if (dim == e->facts->key->tensors[param].unit_dim)
        return ct_m_int(e->m, CT_I64, 1);
    ct_reg *stride = ct_kernel_argument(e, (ct_slot){CT_SLOT_STRIDE, param, dim});
    return ct_m_cast(e->m, CT_I64, e->facts->key->wide ? stride : ct_m_cast(e->m, CT_I32, stride));
}

static ct_reg *advance(ct_emitter *e, ct_reg *address, ct_reg *steps, int64_t bytes)
{
    return ct_m_binary(e->m, CT_ADD, address,
                       ct_m_cast(e->m, CT_U64, ct_m_with(e->m, CT_MUL, steps, bytes)));
}

ct_place ct_place_of(ct_emitter *e, const ct_op *access, const ct_point *point)
{
    const ct_param *param = &e->kernel->params.at[access->param];
    bool packed = ct_dtype_bits(param->type) < 8;
    int bytes = ct_dtype_bytes(param->type), unit = e->plan->key->tensors[access->param].unit_dim;
    ct_axes axes = ct_working_axes(access);
    ct_place place = {.guard = ct_exists(e, point, &axes)};
    int64_t constants[CT_MAX_RANK] = {0};
    ct_reg *elements = ct_m_int(e->m, CT_I64, 0);

    for (int d = 0; d < param->rank; d++) {
        split_index index = split(e, access->operands[d], point);
        ct_reg *whole = ct_m_with(e->m, CT_ADD, index.shared, index.constant);
        if (needs_check(e, access, d))
            place.guard = ct_and(e, place.guard, ct_is_below(e, whole, param->extents[d]));
        if (d == (packed ? param->rank - 1 : unit))
            place.unit_index = whole;
        if (packed && d == param->rank - 1) {
            int64_t odd = index.constant & 1;
            index.shared = ct_m_with(e->m, CT_SHR, ct_m_with(e->m, CT_ADD, index.shared, odd), 1);
            index.constant = (index.constant - odd) / 2;
        }
        constants[d] = index.constant;
        elements = ct_m_binary(e->m, CT_ADD, elements,
                               ct_m_binary(e->m, CT_MUL, ct_m_cast(e->m, CT_I64, index.shared),
                                           ct_tensor_stride(e, access->param, d)));
    }
    place.address = advance(e, ct_kernel_argument(e, (ct_slot){CT_SLOT_POINTER, access->param, 0}),
                            elements, bytes);
    for (int d = 0; d < param->rank; d++)
        if (d != unit && constants[d])
            place.address = advance(e, place.address, ct_tensor_stride(e, access->param, d),
                                    constants[d] * bytes);
    if (unit >= 0)
        place.address = ct_m_with(e->m, CT_ADD, place.address, constants[unit] * bytes);
    return place;
}

bool ct_bounds_are_steady(ct_emitter *e, const ct_op *access, int vector)
{
    if (vector == 1)
        return true;
    const ct_param *param = &e->kernel->params.at[access->param];
    const ct_tensor_class *class = &e->plan->key->tensors[access->param];
    if (class->whole_vectors ||
        ct_facts_of(e->facts, param->extents[class->unit_dim])->divisor >= vector)
        return true;
    return !needs_check(e, access, class->unit_dim) &&
           ct_length_divisor(e->facts, ct_contiguity_of(e->facts, access).axis) >= vector;
}

void ct_box_coordinates(ct_emitter *e, const ct_op *access, int map, const ct_point *point,
                        ct_reg **coordinates)
{
    const ct_tensor_map *shape = &e->plan->maps.at[map];
    for (int i = 0; i < shape->rank; i++) {
        const ct_value *index = access->operands[shape->dims[i]];
        ct_reg *at = ct_element(e, index, point);
        /* Far outside a narrow tensor, any box that is also outside will do. */
        if (ct_reg_type(at) != CT_I32 || !ct_is_narrow(e->facts, index))
            at = ct_m_with(e->m, CT_MAX, ct_m_with(e->m, CT_MIN, at, CT_NARROW_LIMIT),
                           -CT_NARROW_LIMIT);
        coordinates[i] = ct_m_cast(e->m, CT_I32, at);
        if (i == 0 && ct_dtype_bits(e->kernel->params.at[access->param].type) < 8)
            coordinates[i] = ct_m_with(e->m, CT_SHR, coordinates[i], 1);
    }
}
