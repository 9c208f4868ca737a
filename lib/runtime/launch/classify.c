/* The variant key: the classes of launch that share machine code. */
#include "runtime/elements.h"
#include "runtime/launch/call.h"

#include <string.h>

/* Powers of two up to 256; then multiples of 256, with four to an octave above 1024. */
static int64_t bucket_of(int64_t length)
{
    if (length <= 1)
        return 1;
    int64_t power = INT64_C(1) << (64 - __builtin_clzll((uint64_t)length - 1));
    if (length <= 256)
        return power;
    int64_t step = length <= 1024 ? 256 : power / 8;
    return (length + step - 1) & -step;
}

void ct_classify_lengths(ct_call *call)
{
    for (int i = 0; i < call->contract->whole_axis_count; i++) {
        int64_t length = call->launch.whole_lengths[i], width = bucket_of(length);
        call->key.whole_axes[i] = (ct_length_class){.width = width, .exact = width == length};
    }
}

static inline bool holds_whole_vectors(const ct_contract_param *param, const int64_t *shape,
                                       int dim)
{
    bool is_packed = ct_is_packed(param->type) && dim == param->rank - 1;
    int64_t bits = is_packed ? 4 : 8 * ct_element_bytes(param->type);
    return shape[dim] * bits % (INT64_C(8) * CT_ALIGNMENT) == 0;
}

/* A dimension with one place serves if no other does, whatever its stride. */
static int find_unit_dim(const ct_contract_param *param, const struct ct_launch_arg *arg)
{
    int single = -1;
    for (int d = param->rank - 1; d >= 0; d--) {
        if (arg->strides[d] == 1)
            return d;
        if (single < 0 && ct_stored_extent(param->type, arg->shape, param->rank, d) == 1)
            single = d;
    }
    return single;
}

static void classify_tensor(ct_call *call, int p)
{
    const ct_contract_param *param = &call->contract->params[p];
    const struct ct_launch_arg *arg = &call->launch.args[p];
    if (!arg->data) {
        /* Empty: any unit_dim is true of it, but no tensor map can describe it. */
        call->key.tensors[p].unit_dim = (int8_t)(param->rank - 1);
        return;
    }
    int unit_dim = find_unit_dim(param, arg);
    bool aligned = unit_dim >= 0 && (uintptr_t)arg->data % CT_ALIGNMENT == 0;
    int64_t size = ct_element_bytes(param->type);
    for (int d = 0; d < param->rank; d++) {
        if (d == unit_dim)
            continue;
        int64_t stride = arg->strides[d];
        if (ct_is_wide(stride))
            call->key.wide = true;
        if (ct_stored_extent(param->type, arg->shape, param->rank, d) > 1)
            aligned &= stride > 0 && stride * size % CT_ALIGNMENT == 0;
    }

    ct_tensor_class class = {(int8_t)unit_dim, aligned,
                             aligned && holds_whole_vectors(param, arg->shape, unit_dim),
                             call->key.tensors[p].same_as};
    memcpy(&call->key.tensors[p], &class, sizeof class);
}

bool ct_repeats_a_view(const ct_call *call)
{
    for (int p = 0; p < call->contract->param_count; p++)
        if (call->key.tensors[p].same_as != p)
            return true;
    return false;
}

uint64_t ct_those_that_settle(const ct_call *call, uint64_t params)
{
    for (int p = 0; p < call->contract->param_count; p++) {
        int first = call->key.tensors[p].same_as;
        if (first != p || call->contract->params[p].is_absent)
            params &= ~(UINT64_C(1) << p | UINT64_C(1) << first);
    }
    return params;
}

/* A view that this launch also writes is not settled, whatever its argument says. */
static uint64_t find_settled(const ct_call *call)
{
    uint64_t marked = 0;
    for (int p = 0; p < call->contract->param_count; p++)
        if (call->args[p].flags & CUTILE_ARG_SETTLED)
            marked |= UINT64_C(1) << p;
    return marked ? ct_those_that_settle(call, marked) : 0;
}

void ct_classify(ct_call *call)
{
    for (int p = 0; p < call->contract->param_count; p++)
        if (call->contract->params[p].mode != CT_SCALAR)
            classify_tensor(call, p);
    call->key.settled = call->key.overlapped ? find_settled(call) : 0;
    ct_classify_lengths(call);
}

void ct_classify_ideal(ct_call *call)
{
    for (int p = 0; p < call->contract->param_count; p++) {
        const ct_contract_param *param = &call->contract->params[p];
        const int64_t *shape = call->launch.args[p].shape;
        int last = param->rank - 1;
        bool has_elements = last >= 0 && !param->is_absent;
        call->key.tensors[p] = (ct_tensor_class){
            .unit_dim = (int8_t)last,
            .aligned = has_elements,
            .whole_vectors =
                has_elements && (shape[last] < 0 || holds_whole_vectors(param, shape, last)),
            .same_as = (uint8_t)p,
        };
    }
    ct_classify_lengths(call);
}

void ct_classify_contiguous(ct_call *call)
{
    ct_classify_ideal(call);
    for (int p = 0; p < call->contract->param_count; p++) {
        ct_tensor_class *class = &call->key.tensors[p];
        for (int d = 0; d < class->unit_dim; d++)
            class->aligned &= class->whole_vectors || call->launch.args[p].shape[d] == 1;
    }
}

bool ct_keys_equal(const ct_contract *contract, const ct_variant_key *a, const ct_variant_key *b)
{
    _Static_assert(sizeof(ct_tensor_class) == 4, "tensor classes have no padding");
    for (int i = 0; i < contract->whole_axis_count; i++)
        if (a->whole_axes[i].width != b->whole_axes[i].width ||
            a->whole_axes[i].exact != b->whole_axes[i].exact)
            return false;
    for (int p = 0; p < contract->param_count; p++)
        if (memcmp(&a->tensors[p], &b->tensors[p], sizeof *a->tensors) != 0)
            return false;
    return a->wide == b->wide && a->overlapped == b->overlapped && a->settled == b->settled &&
           a->baseline == b->baseline;
}

bool ct_key_covers(const ct_contract *contract, const ct_variant_key *code,
                   const ct_variant_key *launch)
{
    if (launch->wide > code->wide || launch->baseline > code->baseline ||
        code->overlapped > launch->overlapped || (code->settled & ~launch->settled))
        return false;
    for (int i = 0; i < contract->whole_axis_count; i++) {
        ct_length_class held = code->whole_axes[i], needed = launch->whole_axes[i];
        if (held.exact ? held.width != needed.width || !needed.exact : held.width < needed.width)
            return false;
    }
    for (int p = 0; p < contract->param_count; p++) {
        ct_tensor_class assumed = code->tensors[p], found = launch->tensors[p];
        if (assumed.same_as != found.same_as ||
            (assumed.unit_dim >= 0 && assumed.unit_dim != found.unit_dim) ||
            assumed.aligned > found.aligned || assumed.whole_vectors > found.whole_vectors)
            return false;
    }
    return true;
}

void ct_copy_key(const ct_contract *contract, ct_variant_key *to, const ct_variant_key *from)
{
    to->wide = from->wide;
    to->overlapped = from->overlapped;
    to->baseline = from->baseline;
    to->settled = from->settled;
    memcpy(to->tensors, from->tensors, (size_t)contract->param_count * sizeof *to->tensors);
    memcpy(to->whole_axes, from->whole_axes,
           (size_t)contract->whole_axis_count * sizeof *to->whole_axes);
}
