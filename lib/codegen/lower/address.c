/* Where a position of a global access lies, and whether it may be touched. */
#include "codegen/lower/lowering.h"

/* An index as a register that many positions share, plus a constant. */
typedef struct {
    ct_reg *shared;
    int64_t constant;
} split_index;

static bool can_split(const ct_lowerer *l, const ct_value *index)
{
    const ct_linear *form = &ct_facts_of(l->facts, index)->linear;
    for (int i = 0; i < form->count; i++) {
        const ct_value *atom = form->terms[i].atom;
        int64_t factor = form->terms[i].factor;
        const ct_axis *axis = ct_positions_axis(atom);
        /* Only the index itself is sure to be at hand, unless its parts can be remade. */
        if (atom != index && !ct_facts_of(l->facts, index)->cheap)
            return false;
        int64_t reach = axis ? CT_NARROW_MARGIN / (2 * CT_MAX_LINEAR_TERMS) / axis->width : 0;
        if (axis && (factor > reach || factor < -reach))
            return false;
    }
    return index->axes.count > 0;
}

static split_index split(ct_lowerer *l, const ct_value *index, const ct_point *point)
{
    ct_dtype type = ct_is_narrow(l->facts, index) ? CT_I32 : CT_I64;
    if (!can_split(l, index))
        return (split_index){ct_element_as(l, type, index, point), 0};
    const ct_linear *form = &ct_facts_of(l->facts, index)->linear;
    split_index result = {ct_m_int(l->m, type, 0), 0};
    for (int i = 0; i < form->count; i++) {
        ct_point first = *point;
        const ct_axis *axis = ct_positions_axis(form->terms[i].atom);
        if (axis) {
            result.constant += form->terms[i].factor * ct_offset_along(point, axis);
            ct_move(&first, axis, 0);
        }
        ct_reg *atom = ct_element_as(l, type, form->terms[i].atom, &first);
        result.shared = ct_m_binary(l->m, CT_ADD, result.shared,
                                    ct_m_with(l->m, CT_MUL, atom, form->terms[i].factor));
    }
    result.shared = ct_m_with(l->m, CT_ADD, result.shared, form->constant);
    return result;
}

static bool needs_check(const ct_op *access, int dim)
{
    return !(ct_attributes(access)->inside_dims >> dim & 1);
}

ct_space ct_space_of(const ct_lowerer *l, const ct_op *access)
{
    ct_param_mode mode = ct_array(l->kernel, access->param)->mode;
    if (ct_is_shared(l->kernel, access->param))
        return mode == CT_ATOMIC ? CT_SPACE_RELAXED_SHARED : CT_SPACE_SHARED;
    if (mode == CT_ATOMIC)
        return CT_SPACE_RELAXED;
    /* In an overlapped launch, the earlier kernel may write after this one has started. */
    return mode == CT_IN && ct_is_settled(l->key, access) ? CT_SPACE_READ_ONLY : CT_SPACE_GLOBAL;
}

ct_reg *ct_is_below(ct_lowerer *l, ct_reg *index, const ct_value *extent)
{
    bool narrow = ct_reg_type(index) == CT_I32 && ct_held_type(l->facts, extent) == CT_I32;
    ct_dtype type = narrow ? CT_U32 : CT_U64; /* a negative index becomes too large */
    return ct_m_binary(l->m, CT_LT, ct_m_cast(l->m, type, index),
                       ct_element_as(l, type, extent, NULL));
}

ct_reg *ct_tensor_stride(ct_lowerer *l, int param, int dim)
{
    if (dim == l->facts->key->tensors[param].unit_dim)
        return ct_m_int(l->m, CT_I64, 1);
    ct_reg *stride = ct_kernel_argument(l, (ct_slot){CT_SLOT_STRIDE, param, dim});
    return ct_m_cast(l->m, CT_I64, l->facts->key->wide ? stride : ct_m_cast(l->m, CT_I32, stride));
}

static ct_reg *advance(ct_lowerer *l, ct_reg *address, ct_reg *steps, int64_t bytes)
{
    return ct_m_binary(l->m, CT_ADD, address,
                       ct_m_cast(l->m, CT_U64, ct_m_with(l->m, CT_MUL, steps, bytes)));
}

ct_place ct_place_of(ct_lowerer *l, const ct_op *access, const ct_point *point)
{
    const ct_param *param = &l->kernel->params.at[access->param];
    bool packed = ct_dtype_bits(param->type) < 8;
    int bytes = ct_dtype_bytes(param->type), unit = l->key->tensors[access->param].unit_dim;
    ct_axes axes = ct_working_axes(access);
    ct_place place = {.guard = ct_exists(l, point, &axes)};
    int64_t constants[CT_MAX_RANK] = {0};
    ct_reg *elements = ct_m_int(l->m, CT_I64, 0);

    for (int d = 0; d < param->rank; d++) {
        split_index index = split(l, access->operands[d], point);
        ct_reg *whole = ct_m_with(l->m, CT_ADD, index.shared, index.constant);
        if (needs_check(access, d))
            place.guard = ct_and(l, place.guard, ct_is_below(l, whole, param->extents[d]));
        if (d == (packed ? param->rank - 1 : unit))
            place.unit_index = whole;
        if (packed && d == param->rank - 1) {
            int64_t odd = index.constant & 1;
            index.shared = ct_m_with(l->m, CT_SHR, ct_m_with(l->m, CT_ADD, index.shared, odd), 1);
            index.constant = (index.constant - odd) / 2;
        }
        constants[d] = index.constant;
        elements = ct_m_binary(l->m, CT_ADD, elements,
                               ct_m_binary(l->m, CT_MUL, ct_m_cast(l->m, CT_I64, index.shared),
                                           ct_tensor_stride(l, access->param, d)));
    }
    place.address = advance(l, ct_kernel_argument(l, (ct_slot){CT_SLOT_POINTER, access->param, 0}),
                            elements, bytes);
    for (int d = 0; d < param->rank; d++)
        if (d != unit && constants[d])
            place.address = advance(l, place.address, ct_tensor_stride(l, access->param, d),
                                    constants[d] * bytes);
    if (unit >= 0)
        place.address = ct_m_with(l->m, CT_ADD, place.address, constants[unit] * bytes);
    return place;
}

bool ct_bounds_are_steady(ct_lowerer *l, const ct_op *access, int vector)
{
    if (vector == 1)
        return true;
    const ct_param *param = &l->kernel->params.at[access->param];
    const ct_tensor_class *class = &l->key->tensors[access->param];
    if (class->whole_vectors ||
        ct_facts_of(l->facts, param->extents[class->unit_dim])->divisor >= vector)
        return true;
    return !needs_check(access, class->unit_dim) &&
           ct_length_divisor(l->facts, ct_contiguity_of(l->facts, access).axis) >= vector;
}

void ct_load_vector(ct_lowerer *l, ct_space space, ct_dtype type, const ct_place *place, int vector,
                    ct_reg **elements)
{
    if (ct_dtype_bits(type) >= 8) {
        ct_m_load(l->m, space, place->address, place->guard, type, vector, elements);
        return;
    }
    ct_reg *words[CT_VECTOR_BYTES / 4];
    ct_dtype word = vector >= 8 ? CT_U32 : vector == 4 ? CT_U16 : CT_U8;
    ct_m_load(l->m, space, place->address, place->guard, word, ct_ceil_div(vector, 8), words);
    if (vector == 1) {
        ct_reg *half = ct_m_with(l->m, CT_AND, ct_m_cast(l->m, CT_U32, place->unit_index), 1);
        ct_reg *byte = ct_m_binary(l->m, CT_SHR, ct_m_cast(l->m, CT_U32, words[0]),
                                   ct_m_with(l->m, CT_MUL, half, 4));
        elements[0] = ct_m_nibble(l->m, byte, type, 0);
        return;
    }
    for (int i = 0; i < vector; i++) {
        ct_reg *byte = ct_m_byte(l->m, ct_m_cast(l->m, CT_U32, words[i / 8]), ct_u32(l, i % 8 / 2));
        elements[i] = ct_m_nibble(l->m, byte, type, i % 2);
    }
}

ct_reg *ct_load_element(ct_lowerer *l, const ct_op *load, const ct_point *point)
{
    ct_place place = ct_place_of(l, load, point);
    ct_reg *element;
    ct_load_vector(l, ct_space_of(l, load), l->kernel->params.at[load->param].type, &place, 1,
                   &element);
    return ct_m_cast(l->m, ct_held_type(l->facts, load->results[0]), element);
}

int ct_map_number(ct_lowerer *l, ct_tensor_map map)
{
    int number = ct_find_map(l->maps.at, l->maps.count, &map);
    if (number == l->maps.count)
        CT_PUSH(l->c, l->maps, map);
    return number;
}

/* See `clipped_at`. */
static void clip(ct_lowerer *l, const ct_op *access, const ct_tensor_map *map,
                 const ct_point *point, ct_box_place *place)
{
    ct_machine *m = l->m;
    int dim = map->dims[map->clipped_at];
    const ct_axis *axis = access->operands[dim]->axes.at[0];
    int i = ct_axes_find(&point->axes, axis);
    ct_reg **row = &place->coordinates[map->clipped_at];
    ct_reg *rows = ct_m_binary(m, CT_SUB, l->lengths[axis->id],
                               ct_m_with(m, CT_ADD, point->base[i], point->offset[i]));
    if (needs_check(access, dim)) {
        const ct_value *extent = l->kernel->params.at[access->param].extents[dim];
        rows = ct_m_binary(m, CT_MIN, rows,
                           ct_m_binary(m, CT_SUB, ct_element_as(l, CT_I32, extent, NULL), *row));
    }
    rows = ct_m_with(m, CT_MAX, rows, 0);
    ct_reg *extent = ct_m_int(m, CT_I32, CT_CLIP_EXTENT);
    place->coordinates[place->rank++] = ct_m_binary(m, CT_ADD, *row, rows);
    place->coordinates[place->rank++] = extent;
    *row = ct_m_binary(m, CT_SUB, extent, rows);
}

ct_box_place ct_box_place_of(ct_lowerer *l, const ct_op *access, int map, const ct_point *point)
{
    const ct_tensor_map *shape = &l->maps.at[map];
    ct_box_place place = {
        ct_kernel_argument(l, (ct_slot){CT_SLOT_TENSOR_MAP, map, 0}), shape->rank, {0}};
    for (int i = 0; i < shape->rank; i++) {
        const ct_value *index = access->operands[shape->dims[i]];
        ct_reg *at = ct_element(l, index, point);
        /* Far outside a narrow tensor, any box that is also outside will do. */
        if (ct_reg_type(at) != CT_I32 || !ct_is_narrow(l->facts, index))
            at = ct_m_with(l->m, CT_MAX, ct_m_with(l->m, CT_MIN, at, CT_NARROW_LIMIT),
                           -CT_NARROW_LIMIT);
        place.coordinates[i] = ct_m_cast(l->m, CT_I32, at);
        if (i == 0 && ct_dtype_bits(l->kernel->params.at[access->param].type) < 8)
            place.coordinates[i] = ct_m_with(l->m, CT_SHR, place.coordinates[i], 1);
    }
    if (shape->clipped_at)
        clip(l, access, shape, point, &place);
    return place;
}
