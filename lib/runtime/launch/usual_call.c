/* The driver's own launch evicts our code from the processor's caches, so a launch costs about as
 * much as the code that it touches. This does in one loop what the forms, the generics, the views
 * and their classes take four for, and gives up on anything unusual. */
#include "runtime/elements.h"
#include "runtime/launch/call.h"

typedef struct {
    uintptr_t first, end;
} byte_range;

static inline bool is_narrow_and_positive(int64_t value)
{
    return (uint64_t)value - 1 < CT_NARROW_LIMIT - 1;
}

/* Whether each stride passes all the smaller ones, so that no two elements share a place. */
static inline bool strides_nest(const struct ct_launch_arg *view, int rank)
{
    for (int d = 0; d < rank; d++) {
        int64_t reach = 0;
        for (int other = 0; other < rank; other++)
            if (other != d && view->strides[other] <= view->strides[d])
                reach += view->strides[other] * (view->shape[other] - 1);
        if (view->shape[d] > 1 && view->strides[d] <= reach)
            return false;
    }
    return true;
}

/* Takes a view whose strides are positive, and one of them 1. */
static inline bool bind_tensor(ct_call *call, int p, const ct_contract_param *param,
                               const cutile_tensor *tensor, const cutile_device *device,
                               byte_range *range)
{
    if (!tensor || tensor->device != device || tensor->type != ct_public_dtype(param->type) ||
        tensor->rank != param->rank || (tensor->reserved[0] | tensor->reserved[1]) ||
        ct_is_packed(param->type))
        return false;

    struct ct_launch_arg *arg = &call->launch.args[p];
    uint64_t reach = 1, outer_strides = 0;
    int unit_dim = -1;
    bool is_row_major = true;
    for (int d = param->rank - 1; d >= 0; d--) {
        int64_t extent = tensor->shape[d], stride = extent == 1 ? 0 : tensor->strides[d];
        if (!is_narrow_and_positive(extent) || (extent > 1 && !is_narrow_and_positive(stride)))
            return false;
        is_row_major &= extent == 1 || (uint64_t)stride >= reach;
        reach += (uint64_t)(stride * (extent - 1));
        if (unit_dim < 0 && (stride == 1 || (param->rank == 1 && extent == 1)))
            unit_dim = d;
        else
            outer_strides |= (uint64_t)stride;
        arg->shape[d] = extent;
        arg->strides[d] = stride;
        const ct_term *term = &call->contract->terms[param->extent_terms[d]];
        if (term->kind == CT_TERM_EXTENT)
            call->launch.extents[term->bits] = extent;
    }
    if (unit_dim < 0 || reach > CT_MAX_EXTENT ||
        (!is_row_major && param->mode > CT_IN && !strides_nest(arg, param->rank)))
        return false;

    uint64_t size = (uint64_t)ct_element_bytes(param->type);
    arg->data = tensor->data;
    range->first = (uintptr_t)tensor->data;
    range->end = range->first + reach * size;
    bool aligned = (range->first | outer_strides * size) % CT_ALIGNMENT == 0;
    ct_tensor_class class = {
        (int8_t)unit_dim, aligned,
        aligned && (uint64_t)tensor->shape[unit_dim] * size % CT_ALIGNMENT == 0, (uint8_t)p};
    memcpy(&call->key.tensors[p], &class, sizeof class);
    return range->first && !(range->first & (size - 1)) && range->end > range->first;
}

static inline bool bind_absent(ct_call *call, int p, int rank, byte_range *range)
{
    *range = (byte_range){0, 0};
    call->launch.args[p] = (struct ct_launch_arg){0};
    call->key.tensors[p] = (ct_tensor_class){.unit_dim = (int8_t)(rank - 1), .same_as = (uint8_t)p};
    return !call->args[p].value.tensor;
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
               (param->is_absent ? bind_absent(call, p, param->rank, range)
                                 : bind_tensor(call, p, param, arg->value.tensor, device, range));
    *range = (byte_range){0, 0};
    call->key.tensors[p] = (ct_tensor_class){.unit_dim = -1, .same_as = (uint8_t)p};
    return arg->kind >= CUTILE_ARG_INT && arg->kind <= CUTILE_ARG_FLOAT && !arg->width_count &&
           ct_bind_scalar(call, p, NULL) == CUTILE_OK;
}

/* The bytes from the start of one of a view's runs to its end, if it has a run in each `period`. */
static inline int64_t run_bytes(const ct_call *call, int p, int64_t period)
{
    const ct_contract_param *param = &call->contract->params[p];
    const struct ct_launch_arg *view = &call->launch.args[p];
    int64_t size = ct_element_bytes(param->type), run = size;
    for (int d = 0; d < param->rank; d++) {
        int64_t step = view->strides[d] * size;
        if (step < period || (step > period && step % period != 0))
            run += step * (view->shape[d] - 1);
    }
    return run;
}

/* Whether two views take turns, as ranges of one matrix's columns do. `later` starts `gap` bytes
 * after `earlier`. */
static inline bool views_alternate(const ct_call *call, int earlier, int later, int64_t gap)
{
    const ct_contract_param *param = &call->contract->params[earlier];
    int64_t period = INT64_MAX;
    for (int d = 0; d < param->rank; d++) {
        int64_t step = call->launch.args[earlier].strides[d] * ct_element_bytes(param->type);
        if (step > gap && step < period)
            period = step;
    }
    return run_bytes(call, earlier, period) <= gap &&
           gap + run_bytes(call, later, period) <= period;
}

/* For a written view, and another whose range of addresses meets its own. */
static inline bool may_share_range(ct_call *call, int p, int q, const byte_range *ranges)
{
    int64_t gap = (int64_t)(ranges[q].first - ranges[p].first);
    if (gap == 0)
        return ct_join_same_views(call, p, q);
    return views_alternate(call, gap > 0 ? p : q, gap > 0 ? q : p, gap > 0 ? gap : -gap);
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
            if (q != p && ranges[q].first < ranges[p].end && ranges[q].end > ranges[p].first &&
                !may_share_range(call, p, q, ranges))
                return false;
    }
    call->key.settled = call->key.overlapped && settled ? ct_those_that_settle(call, settled) : 0;
    if (!ct_bound_shapes_hold(call))
        return false;
    if (call->contract->whole_axis_count)
        ct_classify_lengths(call);
    return true;
}
