/* The part of the launch contract that concerns memory, and completes the ownership proof. */
#include "runtime/device/device.h"
#include "runtime/elements.h"
#include "runtime/launch/call.h"
#include "runtime/launch/overlap.h"

#include <string.h>

static cutile_status check_device(const ct_call *call, int p, const cutile_device *device,
                                  cutile_error **error)
{
    const ct_param_decl *param = &call->signature->params[p];
    const cutile_device *holder = call->args[p].value.tensor->device;
    if (!holder)
        return ct_invalid(error, "the tensor for '%s' has a NULL device", param->name);
    if (ct_is_gpu(holder) != ct_is_gpu(device) || holder->gpu != device->gpu)
        return ct_refuse(call, error, param->loc, "'%s' is on %s, but the kernel runs on %s",
                         param->name, holder->info.name, device->info.name);
    return CUTILE_OK;
}

/* An absent tensor counts. */
static inline bool is_empty(const cutile_tensor *tensor)
{
    bool empty = !tensor;
    for (int d = 0; tensor && d < tensor->rank; d++)
        empty |= tensor->shape[d] == 0;
    return empty;
}

/* Finds the view's bytes, and gives the launch its strides: 0 where no access would use them. False
 * if the view does not fit the address space. */
CT_INLINE bool measure_view(const cutile_tensor *tensor, struct ct_launch_arg *arg,
                            ct_footprint *view)
{
    ct_dtype type = ct_internal_dtype(tensor->type);
    int rank = tensor->rank, step_count = 0;
    int64_t element_size = view->element_size, below = 0, span = element_size;
    for (int d = rank - 1; d >= 0; d--) {
        int64_t most = ct_stored_extent(type, tensor->shape, rank, d) - 1;
        int64_t stride = most > 0 ? tensor->strides[d] : 0;
        arg->strides[d] = stride;
        if (most == 0)
            continue;
        int64_t size, reach;
        if (stride < -CT_MAX_SPAN || stride > CT_MAX_SPAN ||
            __builtin_mul_overflow(stride < 0 ? -stride : stride, element_size, &size) ||
            __builtin_mul_overflow(size, most, &reach) || reach > CT_MAX_SPAN - span)
            return false;
        view->steps[step_count++] = (ct_step){size, most};
        span += reach;
        below += stride < 0 ? reach : 0;
    }
    view->step_count = step_count;
    uintptr_t address = (uintptr_t)tensor->data;
    view->first = address - (uintptr_t)below;
    view->end = view->first + (uintptr_t)span;
    return view->first <= address && view->end > view->first;
}

void ct_tensor_span(const cutile_tensor *tensor, uintptr_t *first, uintptr_t *end)
{
    *first = *end = 0;
    if (is_empty(tensor))
        return;
    struct ct_launch_arg unused;
    ct_footprint view = {.element_size = ct_element_bytes(ct_internal_dtype(tensor->type))};
    if (measure_view(tensor, &unused, &view)) {
        *first = view.first;
        *end = view.end;
    }
}

static cutile_status bind_view(ct_call *call, int p, ct_footprint *view, cutile_error **error)
{
    const ct_param_decl *param = &call->signature->params[p];
    const cutile_tensor *tensor = call->args[p].value.tensor;
    struct ct_launch_arg *arg = &call->launch.args[p];
    if (is_empty(tensor)) {
        arg->data = NULL;
        memset(arg->strides, 0, sizeof arg->strides);
        return CUTILE_OK;
    }

    arg->data = tensor->data;
    view->element_size = ct_element_bytes(ct_internal_dtype(tensor->type));
    if (!tensor->data)
        return ct_refuse(call, error, param->loc, "'%s' has elements, but its address is NULL",
                         param->name);
    if ((uintptr_t)tensor->data & (uintptr_t)(view->element_size - 1))
        return ct_refuse(call, error, param->loc,
                         "the address of '%s', %p, is not a multiple of its %d-byte elements",
                         param->name, tensor->data, view->element_size);
    if (!measure_view(tensor, arg, view))
        return ct_refuse(call, error, param->loc,
                         "the shape and strides of '%s' reach outside the address space",
                         param->name);
    return CUTILE_OK;
}

static bool is_same_view(const ct_call *call, int p, int q)
{
    const ct_contract_param *params = call->contract->params;
    const struct ct_launch_arg *a = &call->launch.args[p], *b = &call->launch.args[q];
    size_t size = (size_t)params[p].rank * sizeof(int64_t);
    return a->data == b->data && params[p].type == params[q].type &&
           params[p].rank == params[q].rank && memcmp(a->shape, b->shape, size) == 0 &&
           memcmp(a->strides, b->strides, size) == 0;
}

bool ct_join_same_views(ct_call *call, int p, int q)
{
    if (!is_same_view(call, p, q) || ct_holds_offsets(call->contract, p) ||
        ct_holds_offsets(call->contract, q))
        return false;
    /* q ascends, so p has met the first of the group before any other. */
    ct_tensor_class *classes = call->key.tensors;
    if (q < classes[p].same_as)
        classes[p].same_as = (uint8_t)q;
    classes[q].same_as = classes[p].same_as;
    return true;
}

static bool is_writable(const ct_call *call, int p)
{
    ct_param_mode mode = call->contract->params[p].mode;
    return mode != CT_SCALAR && mode != CT_IN;
}

static cutile_status check_writable(ct_call *call, int p, const ct_footprint *views,
                                    cutile_error **error)
{
    const ct_param_decl *params = call->signature->params;
    const ct_footprint *view = &views[p];
    if (!ct_steps_nest(view->element_size, view->steps, view->step_count) &&
        ct_may_overlap_itself(view))
        return ct_refuse(call, error, params[p].loc,
                         "'%s' is written, but its strides may overlap its own elements",
                         params[p].name);

    for (int q = 0; q < call->contract->param_count; q++) {
        if (q == p || views[q].first >= view->end || views[q].end <= view->first)
            continue;
        if (!ct_join_same_views(call, p, q) && ct_may_overlap(view, &views[q]))
            return ct_refuse(call, error, params[p].loc,
                             "'%s' is written, but may overlap '%s': %s", params[p].name,
                             params[q].name,
                             ct_holds_offsets(call->contract, q)
                                 ? "the offsets of 'segments' must not change while the kernel runs"
                                 : "they must be the very same view, or share no element");
    }
    return CUTILE_OK;
}

cutile_status ct_check_views(ct_call *call, const cutile_device *device, cutile_error **error)
{
    int count = call->contract->param_count;
    ct_footprint views[CT_MAX_PARAMS];
    for (int p = 0; p < count; p++) {
        call->key.tensors[p] = (ct_tensor_class){.unit_dim = -1, .same_as = (uint8_t)p};
        views[p].first = views[p].end = 0;
        views[p].step_count = 0;
        if (call->contract->params[p].mode == CT_SCALAR)
            continue;
        const cutile_tensor *tensor = call->args[p].value.tensor;
        if (device && tensor && tensor->device != device)
            CT_TRY(check_device(call, p, device, error));
        CT_TRY(bind_view(call, p, &views[p], error));
    }
    for (int p = 0; p < count; p++)
        if (is_writable(call, p) && views[p].first != views[p].end)
            CT_TRY(check_writable(call, p, views, error));
    return CUTILE_OK;
}
