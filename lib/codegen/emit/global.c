/* Loads, stores and atomics on tensors, from and to registers. */
#include "codegen/emit/emitter.h"

enum { MAX_VECTOR = 2 * CT_VECTOR_BYTES };

/* How one access is cut into instructions: `vector` neighbours along `axis` at a time. */
typedef struct {
    const ct_op *op;
    const ct_param *param;
    ct_space space;
    ct_point point;
    const ct_axis *axis;
    int vector;
    ct_reg *is_first_copy;
} access;

static ct_space space_of(const ct_emitter *e, const ct_op *op)
{
    const ct_plan *plan = e->plan;
    ct_param_mode mode = e->kernel->params.at[op->param].mode;
    if (mode == CT_ATOMIC)
        return CT_SPACE_RELAXED;
    /* In an overlapped launch, the earlier kernel may write after this one has started. */
    if (mode != CT_IN || !ct_is_settled(plan, op))
        return CT_SPACE_GLOBAL;
    return CT_SPACE_READ_ONLY;
}

static access begin_access(ct_emitter *e, const ct_op *op)
{
    const ct_layout *layout = e->plan->ops[op->id].layout;
    ct_axes axes = ct_working_axes(op);
    ct_contiguity near = ct_contiguity_of(e->facts, op);
    const ct_param *param = &e->kernel->params.at[op->param];
    ct_order_access(e, op);
    return (access){op,
                    param,
                    space_of(e, op),
                    ct_first_point(e, layout, &axes),
                    near.axis,
                    ct_vector_in(near, layout),
                    ct_digits_are_zero(e, layout, ct_copy_digits(layout, &axes))};
}

/* Moves to register `r`, and tells whether a vector starts there. */
static bool starts_vector(access *a, int r)
{
    ct_seek(&a->point, r);
    return a->vector == 1 || ct_offset_along(&a->point, a->axis) % a->vector == 0;
}

static ct_point neighbour(const access *a, int i)
{
    ct_point point = a->point;
    if (i)
        ct_move(&point, a->axis, ct_offset_along(&point, a->axis) + i);
    return point;
}

void ct_load_vector(ct_emitter *e, ct_space space, ct_dtype type, const ct_place *place, int vector,
                    ct_reg **elements)
{
    if (ct_dtype_bits(type) >= 8) {
        ct_m_load(e->m, space, place->address, place->guard, type, vector, elements);
        return;
    }
    ct_reg *words[CT_VECTOR_BYTES / 4];
    ct_dtype word = vector >= 8 ? CT_U32 : vector == 4 ? CT_U16 : CT_U8;
    ct_m_load(e->m, space, place->address, place->guard, word, ct_ceil_div(vector, 8), words);
    if (vector == 1) {
        ct_reg *half = ct_m_with(e->m, CT_AND, ct_m_cast(e->m, CT_U32, place->unit_index), 1);
        ct_reg *byte = ct_m_binary(e->m, CT_SHR, ct_m_cast(e->m, CT_U32, words[0]),
                                   ct_m_with(e->m, CT_MUL, half, 4));
        elements[0] = ct_m_nibble(e->m, byte, type, 0);
        return;
    }
    for (int i = 0; i < vector; i++) {
        ct_reg *byte = ct_m_byte(e->m, ct_m_cast(e->m, CT_U32, words[i / 8]), ct_u32(e, i % 8 / 2));
        elements[i] = ct_m_nibble(e->m, byte, type, i % 2);
    }
}

static void load_vector(ct_emitter *e, const ct_op *op, const ct_place *place, int vector,
                        ct_reg **elements)
{
    ct_load_vector(e, space_of(e, op), e->kernel->params.at[op->param].type, place, vector,
                   elements);
}

static ct_reg *load_guarded(ct_emitter *e, const ct_op *load, const ct_point *point, ct_reg *guard)
{
    ct_place place = ct_place_of(e, load, point);
    place.guard = ct_and(e, place.guard, guard);
    ct_reg *element;
    load_vector(e, load, &place, 1, &element);
    return element;
}

ct_reg *ct_load_element(ct_emitter *e, const ct_op *load, const ct_point *point)
{
    return ct_m_cast(e->m, ct_held_type(e->facts, load->results[0]),
                     load_guarded(e, load, point, ct_bool(e, true)));
}

/* Loads a vector that may straddle the tensor's edge. */
static void load_ragged(ct_emitter *e, const access *a, ct_reg *guard, ct_reg **elements)
{
    ct_point last = neighbour(a, a->vector - 1);
    ct_place place = ct_place_of(e, a->op, &a->point);
    ct_reg *any = ct_and(e, place.guard, guard);
    place.guard = ct_and(e, any, ct_place_of(e, a->op, &last).guard);
    ct_carried whole = {0}, partial = {0};
    load_vector(e, a->op, &place, a->vector, elements);
    ct_carry(e, &whole, a->vector, elements);

    ct_m_branch *branch = ct_m_if(e->m, ct_m_binary(e->m, CT_XOR, any, place.guard));
    for (int i = 0; i < a->vector; i++) {
        ct_point point = neighbour(a, i);
        elements[i] = load_guarded(e, a->op, &point, ct_bool(e, true));
    }
    ct_carry(e, &partial, a->vector, elements);
    ct_m_else(e->m, branch, partial.regs.count, partial.regs.at);
    ct_m_end_if(e->m, branch, whole.regs.count, whole.regs.at);
    ct_take(e, &whole, a->op->results[0]->type, a->vector, elements);
}

/* An earlier register that holds the same element as this one, or -1. */
static int earlier_twin(const ct_emitter *e, const access *a)
{
    const ct_value *result = a->op->results[0];
    for (int i = 0; i < result->axes.count; i++) {
        const ct_axis *axis = result->axes.at[i];
        int same =
            ct_min(ct_steady_along(e->facts, result, axis), ct_register_run(a->point.layout, axis));
        if (a->point.offset[i] % same) {
            ct_point twin = a->point;
            ct_move(&twin, axis, a->point.offset[i] / same * same);
            return ct_register_index(&twin, &result->axes);
        }
    }
    return -1;
}

/* Gives every copy what the first one read, since another block may write between two reads. */
static void define_from_first_copy(ct_emitter *e, const access *a, ct_reg **regs)
{
    const ct_value *result = a->op->results[0];
    ct_held held = {a->point.layout, regs};
    if (ct_copy_digits(held.layout, &result->axes))
        regs = ct_change_layout(e, result, &held, held.layout);
    ct_define(e, result, held.layout, regs);
}

void ct_emit_load(ct_emitter *e, const ct_op *op)
{
    access a = begin_access(e, op);
    bool is_shared = a.space == CT_SPACE_RELAXED, steady = ct_bounds_are_steady(e, op, a.vector);
    ct_reg *guard = is_shared ? a.is_first_copy : ct_bool(e, true);
    ct_reg **regs = CT_NEW_ARRAY(e->c, ct_reg *, a.point.count), *elements[MAX_VECTOR];
    for (int r = 0; r < a.point.count; r++) {
        bool starts = starts_vector(&a, r);
        int twin = earlier_twin(e, &a);
        if (twin >= 0)
            regs[r] = regs[twin];
        if (twin >= 0 || !starts || !ct_is_in_slice(e, &a.point))
            continue;
        if (steady) {
            ct_place place = ct_place_of(e, op, &a.point);
            place.guard = ct_and(e, place.guard, guard);
            load_vector(e, op, &place, a.vector, elements);
        } else {
            load_ragged(e, &a, guard, elements);
        }
        for (int i = 0; i < a.vector; i++) {
            ct_point point = neighbour(&a, i);
            regs[ct_register_index(&point, &point.axes)] = elements[i];
        }
    }
    if (is_shared)
        define_from_first_copy(e, &a, regs);
    else
        ct_define(e, op->results[0], a.point.layout, regs);
}

static ct_place written_place(ct_emitter *e, const access *a, const ct_point *point)
{
    ct_place place = ct_place_of(e, a->op, point);
    ct_reg *mask = ct_element(e, a->op->operands[a->param->rank + 1], point);
    place.guard = ct_and(e, ct_and(e, place.guard, a->is_first_copy), mask);
    return place;
}

/* Stores a vector of which only some elements may be wanted. */
static void store_ragged(ct_emitter *e, const access *a, ct_reg *const *elements)
{
    ct_place places[MAX_VECTOR] = {{0}};
    ct_reg *all = ct_bool(e, true);
    for (int i = 0; i < a->vector; i++) {
        ct_point point = neighbour(a, i);
        places[i] = written_place(e, a, &point);
        all = ct_and(e, all, places[i].guard);
    }
    ct_m_branch *branch = ct_m_if(e->m, all);
    ct_m_store(e->m, a->space, places[0].address, ct_bool(e, true), a->vector, elements);
    ct_m_else(e->m, branch, 0, NULL);
    for (int i = 0; i < a->vector; i++)
        ct_m_store(e->m, a->space, places[i].address, places[i].guard, 1, &elements[i]);
    ct_m_end_if(e->m, branch, 0, NULL);
}

void ct_emit_store(ct_emitter *e, const ct_op *op)
{
    access a = begin_access(e, op);
    const ct_value *value = op->operands[a.param->rank], *mask = op->operands[a.param->rank + 1];
    bool steady = a.vector == 1 || (ct_bounds_are_steady(e, op, a.vector) &&
                                    ct_length_divisor(e->facts, a.axis) >= a.vector &&
                                    ct_steady_along(e->facts, mask, a.axis) >= a.vector);
    for (int r = 0; r < a.point.count; r++) {
        if (!starts_vector(&a, r))
            continue;
        ct_reg *elements[MAX_VECTOR];
        for (int i = 0; i < a.vector; i++) {
            ct_point point = neighbour(&a, i);
            elements[i] = ct_element_as(e, a.param->type, value, &point);
        }
        if (steady) {
            ct_place place = written_place(e, &a, &a.point);
            ct_m_store(e->m, a.space, place.address, place.guard, a.vector, elements);
        } else {
            store_ragged(e, &a, elements);
        }
    }
}

void ct_emit_atomic(ct_emitter *e, const ct_op *op)
{
    /* The barriers make one thread's fences cover the whole block's accesses. */
    if (op->ordered) {
        ct_sync(e);
        ct_m_fence_device(e->m);
    }
    access a = begin_access(e, op);
    int rank = a.param->rank;
    bool wants_old = ct_facts_of(e->facts, op->results[0])->users.count > 0;
    ct_reg **regs = CT_NEW_ARRAY(e->c, ct_reg *, a.point.count);
    for (int r = 0; r < a.point.count; r++) {
        ct_seek(&a.point, r);
        ct_place place = written_place(e, &a, &a.point);
        ct_reg *value = ct_element_as(e, a.param->type, op->operands[rank], &a.point);
        ct_reg *expected = op->atomic == CT_ATOMIC_CAS
                               ? ct_element_as(e, a.param->type, op->operands[rank + 2], &a.point)
                               : NULL;
        /* A fence acquires only through a read. */
        regs[r] = ct_m_atomic(e->m, op->atomic, place.address, place.guard, value, expected,
                              wants_old || op->ordered);
    }
    if (op->ordered) {
        ct_m_fence_device(e->m);
        ct_sync(e);
    }
    if (wants_old)
        define_from_first_copy(e, &a, regs);
}
