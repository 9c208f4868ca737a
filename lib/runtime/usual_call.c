/* The driver's own launch evicts our code from the processor's caches, so a launch costs about as
 * much as the code that it touches. This does in one loop what the forms, the generics, the views
 * and their classes take four for, and gives up on anything unusual. */
#include "runtime/call.h"
#include "runtime/elements.h"

typedef struct {
    uintptr_t first, end;
} byte_range;

static inline bool is_narrow_and_positive(int64_t value)
{
    return (uint64_t)value - 1 < CT_NARROW_LIMIT - 1;
}

/* Takes a view whose last stride is 1, and whose other strides each pass all that follow them. */
static inline bool bind_tensor(ct_call *call, int p, const ct_contract_param *param,
                               const cutile_tensor *tensor, const cutile_device *device,
                               byte_range *range)
{
    if (!tensor || tensor->device != device || tensor->type != ct_public_dtype(param->type) ||
        tensor->rank != param->rank || (tensor->reserved[0] | tensor->reserved[1]) ||
        ct_is_packed(param->type))
        return false;
    int last = param->rank - 1;
    if (tensor->shape[last] == 1 ? last > 0 : tensor->strides[last] != 1)
        return false;

    struct ct_launch_arg *arg = &call->launch.args[p];
    uint64_t reach = 1, outer_strides = 0;
    for (int d = last; d >= 0; d--) {
        int64_t extent = tensor->shape[d], stride = extent == 1 ? 0 : tensor->strides[d];
        if (!is_narrow_and_positive(extent) ||
            (extent > 1 && (!is_narrow_and_positive(stride) || (uint64_t)stride < reach)))
            return false;
        reach += (uint64_t)(stride * (extent - 1));
        outer_strides |= d < last ? (uint64_t)stride : 0;
        arg->shape[d] = extent;
        arg->strides[d] = stride;
        const ct_term *term = &call->contract->terms[param->extent_terms[d]];
        if (term->kind == CT_TERM_EXTENT)
            call->launch.extents[term->bits] = extent;
    }

    uint64_t size = (uint64_t)ct_element_bytes(param->type);
    arg->data = tensor->data;
    range->first = (uintptr_t)tensor->data;
    range->end = range->first + reach * size;
    bool aligned = (range->first | outer_strides * size) % CT_ALIGNMENT == 0;
    ct_tensor_class class = {(int8_t)last, aligned,
                             aligned && (uint64_t)tensor->shape[last] * size % CT_ALIGNMENT == 0,
                             (uint8_t)p};
    memcpy(&call->key.tensors[p], &class, sizeof class);
    return range->first && !(range->first & (size - 1)) && reach <= CT_MAX_EXTENT &&
           range->end > range->first;
}

static inline bool bind_argument(ct_call *call, int p, const ct_contract_param *param,
                                 const cutile_arg *arg, const cutile_device *device,
                                 byte_range *range)
{
    ct_param_mode mode = param->mode;
    if (arg->reserved[0] | (arg->flags & ~(mode == CT_IN ? CUTILE_ARG_SETTLED : 0)))
        return false;
    if (mode != CT_SCALAR)
        return arg->kind == CUTILE_ARG_TENSOR &&
               bind_tensor(call, p, param, arg->value.tensor, device, range);
    *range = (byte_range){0, 0};
    call->key.tensors[p] = (ct_tensor_class){.unit_dim = -1, .same_as = (uint8_t)p};
    return arg->kind >= CUTILE_ARG_INT && arg->kind <= CUTILE_ARG_FLOAT && !arg->width_count &&
           ct_bind_scalar(call, p, NULL) == CUTILE_OK;
}

bool ct_check_usual_call(ct_call *call, const cutile_device *device)
{
    int count = call->contract->param_count;
    byte_range ranges[CT_MAX_PARAMS];
    uint64_t written = 0, settled = 0;
    const ct_contract_param *param = call->contract->params;
    const cutile_arg *arg = call->args;
    for (int p = 0; p < count; p++, param++, arg++) {
        if (!bind_argument(call, p, param, arg, device, &ranges[p]))
            return false;
        written |= (uint64_t)(param->mode > CT_IN) << p;
        settled |= arg->flags << p;
    }
    for (; written; written &= written - 1) {
        int p = __builtin_ctzll(written);
        for (int q = 0; q < count; q++)
            if (q != p && ranges[q].first < ranges[p].end && ranges[q].end > ranges[p].first)
                return false;
    }
    call->key.settled = call->key.overlapped ? settled : 0;
    if (!ct_bound_shapes_hold(call))
        return false;
    if (call->contract->whole_axis_count)
        ct_classify_lengths(call);
    return true;
}
