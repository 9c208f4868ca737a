/* One thread's loads, stores and atomics, on tensors and shared arrays. */
#include "codegen/per_thread/thread_emitter.h"

/* An index as a register that neighbouring accesses share, plus a constant. */
typedef struct {
    ct_reg *variable;
    int64_t constant;
} index_parts;

static index_parts split_index(ct_thread_emitter *t, const ct_value *index)
{
    const ct_linear *form = &ct_facts_of(t->plan->facts, index)->linear;
    ct_dtype type = ct_is_narrow(t->plan->facts, index) ? CT_I32 : CT_I64;
    if (form->constant >= CT_NARROW_MARGIN || form->constant <= -CT_NARROW_MARGIN)
        return (index_parts){ct_element_as(t->e, type, index, NULL), 0};
    ct_reg *sum = ct_m_int(t->m, type, 0);
    for (int i = 0; i < form->count; i++) {
        ct_reg *atom = ct_element_as(t->e, type, form->terms[i].atom, NULL);
        sum = ct_m_binary(t->m, CT_ADD, sum, ct_m_with(t->m, CT_MUL, atom, form->terms[i].factor));
    }
    return (index_parts){sum, form->constant};
}

static ct_reg *joined(ct_thread_emitter *t, index_parts index)
{
    return ct_m_with(t->m, CT_ADD, index.variable, index.constant);
}

static ct_reg *add_scaled(ct_thread_emitter *t, ct_reg *sum, ct_reg *steps, int64_t size)
{
    return ct_m_binary(t->m, CT_ADD, sum,
                       ct_m_cast(t->m, ct_reg_type(sum), ct_m_with(t->m, CT_MUL, steps, size)));
}

static ct_reg *shared_address(ct_thread_emitter *t, const ct_op *op, const index_parts *indices)
{
    const ct_param *array = ct_array(t->plan->kernel, op->param);
    ct_reg *address = ct_m_shared_base(t->m);
    int64_t offset = t->plan->shared[op->param - t->plan->kernel->params.count].offset;
    int64_t stride = ct_shared_bytes(array);
    for (int d = 0; d < array->rank; d++) {
        stride /= ct_shared_extent(array, d);
        address = add_scaled(t, address, ct_m_cast(t->m, CT_U32, indices[d].variable), stride);
        offset += indices[d].constant * stride;
    }
    return ct_m_with(t->m, CT_ADD, address, offset);
}

/* A dimension's part of the address, if one multiplication of 32-bit numbers gives it in bytes. The
 * strides of an aligned tensor are positive. */
static ct_reg *short_byte_offset(ct_thread_emitter *t, const ct_op *op, int dim, index_parts index)
{
    const ct_variant_key *key = t->plan->key;
    int bytes = ct_dtype_bytes(ct_array(t->plan->kernel, op->param)->type);
    int64_t least = ct_facts_of(t->plan->facts, op->operands[dim])->range.lo;
    if (key->wide || !key->tensors[op->param].aligned || bytes == 1 || bytes > 4 ||
        ct_reg_type(index.variable) != CT_I32 || least < index.constant)
        return NULL;
    ct_reg *stride = ct_m_cast(t->m, CT_U32,
                               ct_kernel_argument(t->e, (ct_slot){CT_SLOT_STRIDE, op->param, dim}));
    return ct_m_binary(t->m, CT_MUL,
                       ct_m_cast(t->m, CT_U64, ct_m_cast(t->m, CT_U32, index.variable)),
                       ct_m_cast(t->m, CT_U64, ct_m_with(t->m, CT_MUL, stride, bytes)));
}

static ct_reg *tensor_address(ct_thread_emitter *t, const ct_op *op, const index_parts *indices)
{
    const ct_param *tensor = ct_array(t->plan->kernel, op->param);
    int bytes = ct_dtype_bytes(tensor->type), unit = t->plan->key->tensors[op->param].unit_dim;
    ct_reg *address = ct_kernel_argument(t->e, (ct_slot){CT_SLOT_POINTER, op->param, 0});
    ct_reg *elements = ct_m_int(t->m, CT_I64, 0);
    for (int d = 0; d < tensor->rank; d++) {
        if (d == unit)
            continue;
        ct_reg *index = ct_m_cast(t->m, CT_I64, indices[d].variable);
        ct_reg *offset = short_byte_offset(t, op, d, indices[d]);
        if (offset)
            address = ct_m_binary(t->m, CT_ADD, address, offset);
        else
            elements =
                ct_m_binary(t->m, CT_ADD, elements,
                            ct_m_binary(t->m, CT_MUL, index, ct_tensor_stride(t->e, op->param, d)));
    }
    address = add_scaled(t, address, elements, bytes);
    if (unit >= 0) /* added last, as it is what changes from one access to the next */
        address = add_scaled(t, address, ct_m_cast(t->m, CT_I64, indices[unit].variable), bytes);
    for (int d = 0; d < tensor->rank; d++)
        if (d != unit)
            address = add_scaled(t, address, ct_tensor_stride(t->e, op->param, d),
                                 indices[d].constant * bytes);
    return unit < 0 ? address : ct_m_with(t->m, CT_ADD, address, indices[unit].constant * bytes);
}

static ct_place place_of(ct_thread_emitter *t, const ct_op *op)
{
    const ct_param *array = ct_array(t->plan->kernel, op->param);
    ct_place place = {.guard = t->guard};
    index_parts indices[CT_MAX_RANK] = {{0}};
    for (int d = 0; d < array->rank; d++) {
        indices[d] = split_index(t, op->operands[d]);
        place.unit_index = joined(t, indices[d]);
        if (t->plan->checks[op->id] >> d & 1)
            place.guard =
                ct_and(t->e, place.guard, ct_is_below(t->e, place.unit_index, array->extents[d]));
    }
    if (ct_dtype_bits(array->type) < 8)
        indices[array->rank - 1] = (index_parts){ct_m_with(t->m, CT_SHR, place.unit_index, 1), 0};
    place.address = (ct_is_shared(t->plan->kernel, op->param) ? shared_address
                                                              : tensor_address)(t, op, indices);
    return place;
}

static ct_space space_of(const ct_thread_plan *plan, const ct_op *op)
{
    ct_param_mode mode = ct_array(plan->kernel, op->param)->mode;
    if (ct_is_shared(plan->kernel, op->param))
        return mode == CT_ATOMIC ? CT_SPACE_RELAXED_SHARED : CT_SPACE_SHARED;
    if (mode == CT_ATOMIC)
        return CT_SPACE_RELAXED;
    /* In an overlapped launch, the earlier kernel may write after this one has started. */
    bool is_settled = !plan->key->overlapped || plan->key->settled >> op->param & 1;
    return mode == CT_IN && is_settled ? CT_SPACE_READ_ONLY : CT_SPACE_GLOBAL;
}

static ct_reg *update(ct_thread_emitter *t, const ct_op *op, ct_place *place)
{
    if (t->plan->spare_offset && ct_can_use_spare(t->plan, op)) {
        ct_reg *spare = ct_m_with(t->m, CT_ADD, ct_m_shared_base(t->m), t->plan->spare_offset);
        place->address = ct_m_select(t->m, place->guard, place->address, spare);
        place->guard = ct_bool(t->e, true);
    }
    ct_space space = space_of(t->plan, op);
    void (*fence)(ct_machine *) = space == CT_SPACE_RELAXED ? ct_m_fence_device : ct_m_fence_block;
    int rank = ct_array(t->plan->kernel, op->param)->rank;
    bool wants_old = ct_facts_of(t->plan->facts, op->results[0])->users.count > 0;
    ct_reg *expected = op->atomic == CT_ATOMIC_CAS ? ct_whole(t, op->operands[rank + 2]) : NULL;
    bool acquires = op->ordered && op != t->plan->last_atomic_access;
    if (op->ordered && op != t->plan->first_atomic_access)
        fence(t->m);
    /* A fence acquires only through a read. */
    ct_reg *old = ct_m_atomic(t->m, op->atomic, place->address, place->guard,
                              ct_whole(t, op->operands[rank]), expected, wants_old || acquires);
    if (acquires)
        fence(t->m);
    return old;
}

void ct_emit_thread_access(ct_thread_emitter *t, const ct_op *op)
{
    const ct_param *array = ct_array(t->plan->kernel, op->param);
    ct_space space = space_of(t->plan, op);
    ct_place place = place_of(t, op);
    ct_reg *x;
    if (op->code == CT_OP_LOAD) {
        ct_load_vector(t->e, space, array->type, &place, 1, &x);
        ct_give(t, op->results[0], x);
        return;
    }
    place.guard = ct_and(t->e, place.guard, ct_whole(t, op->operands[array->rank + 1]));
    if (op->code == CT_OP_STORE) {
        x = ct_whole(t, op->operands[array->rank]);
        ct_m_store(t->m, space, place.address, place.guard, 1, &x);
    } else if ((x = update(t, op, &place))) {
        ct_give(t, op->results[0], x);
    }
}
