/* The classes of launch that ranges of extents lead to. An extent alone can change a key: it may be
 * a whole axis's length, leave rows ragged, or be 1, which hides a stride. So each range is scanned
 * for the values that differ in such ways, and those are combined.
 *
 *     gemv, with M in 1..8     ->     M = 1, 2, 3, 4, 5 and 8: each bucket, short and full */
#include "jit/serve/serve.h"
#include "runtime/elements.h"

enum {
    SCANNED = 4096,        /* values from the start of a range, before only buckets' edges */
    MOST_POINTS = 1 << 18, /* combinations of values */
    MOST_CLASSES = 512,
    MIXED_SAMPLES = 256,
    LONGEST_ANY = 1 << 15, /* for an extent that may have any length */
    WIDEST_VECTOR = 32,    /* in elements */
};

/* Hosts pad their batches to powers of two, so those lengths are the common ones. */
static const double power_weight = 3;

typedef CT_LIST(int64_t) value_list;

typedef struct {
    ct_worklist *work;
    ct_demand *demand;
    int extent_count;
    uint64_t ranged, sampled, checked; /* extents, as bits: for keys, speed and requirements */
    int64_t extents[CT_MAX_EXTENTS];
    value_list values[CT_MAX_EXTENTS];
    bool has_too_many;
} survey;

static int64_t least_of(const survey *s, int e)
{
    return s->ranged >> e & 1 ? s->demand->ranges->least[e] : 1;
}

static int64_t most_of(const survey *s, int e)
{
    return s->ranged >> e & 1 ? s->demand->ranges->most[e] : LONGEST_ANY;
}

/* A stride that just spans the dimensions inside it in the model follows their new extents, unless
 * the strides are `kept`, as in a view of a larger tensor. With no model, all do, in row-major
 * order.
 */
static void restride(const ct_contract_param *param, const cutile_tensor *model, bool is_kept,
                     struct ct_launch_arg *arg)
{
    int64_t old_span = 1, span = 1;
    for (unsigned left = (1U << param->rank) - 1; left;) {
        int d = 31 - __builtin_clz(left);
        for (int other = d; model && other-- > 0;)
            if (left >> other & 1 && model->shape[d] > 1 && model->shape[other] > 1 &&
                model->strides[other] < model->strides[d])
                d = other;
        left &= ~(1U << d);
        bool follows =
            !model || (!is_kept && (model->strides[d] == old_span || model->shape[d] == 1));
        int64_t stride = follows ? span : model->strides[d];
        int64_t extent = ct_stored_extent(param->type, arg->shape, param->rank, d);
        arg->strides[d] = extent > 1 ? stride : 0;
        if (__builtin_mul_overflow(stride, extent, &span))
            span = CT_MAX_EXTENT;
        if (model && model->shape[d] > 1)
            old_span =
                model->strides[d] * ct_stored_extent(param->type, model->shape, param->rank, d);
    }
}

/* False if the view would be larger than the one whose strides it keeps. */
static bool imagine_view(const ct_call *model, ct_call *call, int p, bool keeps_strides)
{
    const ct_contract_param *param = &call->contract->params[p];
    const cutile_tensor *tensor = ct_call_tensor(model, p);
    struct ct_launch_arg *arg = &call->launch.args[p];
    tensor = tensor && model->launch.args[p].data ? tensor : NULL;
    arg->data = tensor ? tensor->data : (void *)(uintptr_t)CT_ALIGNMENT;
    for (int d = 0; d < param->rank; d++) {
        arg->shape[d] = arg->shape[d] < 0 ? CT_TYPICAL_EXTENT : arg->shape[d];
        arg->data = arg->shape[d] ? arg->data : NULL;
        if (keeps_strides && tensor && d > 0 && arg->shape[d] > tensor->shape[d])
            return false;
    }
    restride(param, tensor, keeps_strides, arg);
    call->key.tensors[p] = (ct_tensor_class){.same_as = model->key.tensors[p].same_as};
    return true;
}

/* Gives the probe the key for the survey's ranged extents. False if there is no such launch. */
static bool classify(survey *s, bool keeps_strides)
{
    ct_demand *demand = s->demand;
    const ct_call *model = demand->model;
    ct_call *call = &demand->probe.call;
    int64_t extents[CT_MAX_EXTENTS];
    for (int e = 0; e < s->extent_count; e++)
        extents[e] = s->ranged >> e & 1 ? s->extents[e] : model->launch.extents[e];
    ct_variant_key key = model->key;
    key.wide &= !s->ranged || call->signature->kind == CT_EXTERN_KERNEL;
    if (!ct_move_probe(&demand->probe, extents, &key) || (s->ranged && call->block_count == 0))
        return false;
    if (!demand->target)
        ct_classify_for_cpu(call);
    if (!demand->target || !s->ranged || call->signature->kind == CT_EXTERN_KERNEL)
        return true;
    for (int p = 0; p < call->contract->param_count; p++)
        if (call->contract->params[p].mode != CT_SCALAR &&
            !imagine_view(model, call, p, keeps_strides))
            return false;
    ct_classify(call);
    call->key.settled = model->key.settled;
    return true;
}

static ct_served_class *find_class(survey *s, const ct_variant_key *key)
{
    ct_demand *demand = s->demand;
    const ct_contract *contract = demand->probe.base->contract;
    for (int i = 0; i < demand->classes.count; i++)
        if (ct_keys_equal(contract, &demand->classes.at[i]->key, key))
            return demand->classes.at[i];
    s->has_too_many |= demand->classes.count == MOST_CLASSES;
    if (s->has_too_many)
        return demand->classes.at[0];
    ct_served_class *class = CT_NEW(s->work->c, ct_served_class);
    ct_copy_key(contract, &class->key, key);
    CT_PUSH(s->work->c, demand->classes, class);
    return class;
}

static void add_point_to(survey *s, ct_served_class *class, double weight)
{
    if (class->points.count && weight == 0 && !s->checked)
        return;
    int64_t *extents = CT_NEW_ARRAY(s->work->c, int64_t, s->extent_count + 1);
    memcpy(extents, s->extents, (size_t)s->extent_count * sizeof *extents);
    CT_PUSH(s->work->c, class->points, ((ct_point){extents, weight}));
}

static void add_point(survey *s, double weight)
{
    ct_served_class *last = NULL;
    for (int keeps = 0; keeps <= (s->ranged && s->demand->model->args); keeps++) {
        ct_served_class *class =
            classify(s, keeps) ? find_class(s, &s->demand->probe.call.key) : last;
        if (class != last)
            add_point_to(s, class, weight);
        last = class;
    }
}

static void reset_extents(survey *s)
{
    memcpy(s->extents, s->demand->model->launch.extents,
           (size_t)s->extent_count * sizeof *s->extents);
}

static void push_in_range(survey *s, int e, value_list *list, int64_t value)
{
    if (value >= least_of(s, e) && value <= most_of(s, e))
        CT_PUSH(s->work->c, *list, value);
}

/* A range's first values; then each bucket's length and the range's end, and values just short. */
static value_list list_values(survey *s, int e)
{
    value_list list = {0};
    int64_t least = least_of(s, e), most = most_of(s, e);
    for (int64_t value = least; value < least + SCANNED; value++)
        push_in_range(s, e, &list, value);
    for (int64_t edge = SCANNED, next; edge / 2 <= most; edge = next) {
        next = edge + (INT64_C(1) << (61 - __builtin_clzll((uint64_t)edge)));
        for (int64_t less = 0; less <= WIDEST_VECTOR; less += less ? less : 1)
            push_in_range(s, e, &list, (edge < most ? edge : most) - less);
    }
    return list;
}

/* Keeps the values that differ in their key, or in what could combine with another extent's. */
static void scan(survey *s, int e)
{
    typedef struct {
        const ct_served_class *class;
        int64_t divisor;
    } kind;
    CT_LIST(kind) kinds = {0};
    value_list all = list_values(s, e);
    s->values[e] = (value_list){0};
    reset_extents(s);
    for (int i = 0; i < all.count; i++) {
        int64_t value = s->extents[e] = all.at[i];
        add_point(s, 0);
        kind found = {classify(s, false) ? find_class(s, &s->demand->probe.call.key) : NULL,
                      value <= 1 ? -value : (value | WIDEST_VECTOR) & -(value | WIDEST_VECTOR)};
        int k = 0;
        while (k < kinds.count &&
               (kinds.at[k].class != found.class || kinds.at[k].divisor != found.divisor))
            k++;
        if (k == kinds.count) {
            CT_PUSH(s->work->c, kinds, found);
            CT_PUSH(s->work->c, s->values[e], value);
        }
    }
}

static void combine(survey *s, uint64_t left)
{
    if (!left) {
        add_point(s, 0);
        return;
    }
    int e = __builtin_ctzll(left);
    for (int i = 0; i < s->values[e].count; i++) {
        s->extents[e] = s->values[e].at[i];
        combine(s, left & (left - 1));
    }
}

static void find_keys(survey *s)
{
    uint64_t varied = s->ranged | s->checked;
    double all = 1, distinct = 1;
    for (uint64_t left = varied; left; left &= left - 1) {
        int e = __builtin_ctzll(left);
        scan(s, e);
        all *= (double)(most_of(s, e) - least_of(s, e) + 1);
        distinct *= s->values[e].count;
    }
    if (!(varied & (varied - 1)))
        return;
    /* A whole axis may be as long as a product of extents, so small ranges are tried in full. */
    for (uint64_t left = varied; left && all <= MOST_POINTS; left &= left - 1)
        s->values[__builtin_ctzll(left)] = list_values(s, __builtin_ctzll(left));
    reset_extents(s);
    s->has_too_many |= distinct > MOST_POINTS;
    if (!s->has_too_many)
        combine(s, varied);
}

/* The bounds, each power of two, and three lengths before it that few widths divide. */
static value_list list_samples(survey *s, int e)
{
    static const int sixty_fourths[] = {39, 46, 55, 64};
    value_list list = {0};
    push_in_range(s, e, &list, least_of(s, e));
    for (int64_t power = 1; power / 2 <= most_of(s, e); power *= 2) {
        for (int i = 0; i < CT_COUNT_OF(sixty_fourths); i++) {
            int64_t value = power * sixty_fourths[i] / 64;
            if (value > list.at[list.count - 1] && value < most_of(s, e))
                push_in_range(s, e, &list, value);
        }
    }
    push_in_range(s, e, &list, most_of(s, e));
    return list;
}

/* One extent takes each of its samples in turn. Several take seeded draws. */
static void add_samples(survey *s)
{
    if (!s->sampled)
        return;
    for (uint64_t left = s->sampled; left; left &= left - 1)
        s->values[__builtin_ctzll(left)] = list_samples(s, __builtin_ctzll(left));
    bool is_mixed = s->sampled & (s->sampled - 1);
    int count = is_mixed ? MIXED_SAMPLES : s->values[__builtin_ctzll(s->sampled)].count;
    uint64_t seed = 1;
    reset_extents(s);
    for (int i = 0; i < count; i++) {
        double weight = 1;
        for (uint64_t left = s->sampled; left; left &= left - 1) {
            int e = __builtin_ctzll(left);
            seed = seed * UINT64_C(6364136223846793005) + 1;
            const value_list *list = &s->values[e];
            int64_t value = list->at[is_mixed ? (int)(seed >> 33) % list->count : i];
            /* Rows are seldom ragged where they are long. */
            if (is_mixed && value > 4 * CT_LINE_ELEMENTS &&
                value - value % CT_LINE_ELEMENTS >= least_of(s, e))
                value -= value % CT_LINE_ELEMENTS;
            s->extents[e] = value;
            weight *= is_mixed || value & (value - 1) ? 1 : power_weight;
        }
        add_point(s, weight);
    }
}

static void mark_extents(survey *s)
{
    const ct_demand *demand = s->demand;
    const ct_call *model = demand->model;
    const ct_contract *contract = demand->probe.base->contract;
    s->extent_count = contract->extent_count;
    s->ranged = demand->ranges ? demand->ranges->mask & ~contract->absent_extents : 0;
    if (!model->open)
        return;
    uint64_t unknown = 0;
    for (int e = 0; e < s->extent_count; e++)
        unknown |= (uint64_t)(model->launch.extents[e] < 0) << e;
    for (int i = 0; i < contract->condition_count; i++)
        if (contract->conditions[i].follows_auto)
            s->checked |= ct_extents_in_term(contract, contract->conditions[i].term);
    uint64_t fixed =
        demand->kernel->extents.mask | demand->probe.base->whole_extents | contract->absent_extents;
    s->checked &= s->ranged | ~fixed;
    s->sampled = s->ranged | (demand->unknown_is_any ? unknown & ~fixed : 0);
}

cutile_status ct_find_classes(ct_worklist *work, ct_demand *demand, cutile_error **error)
{
    const ct_call *model = demand->model;
    CT_TRY(ct_begin_probe(&demand->probe, demand->kernel, &demand->given, model, error));
    survey *s = CT_NEW(work->c, survey);
    *s = (survey){.work = work, .demand = demand};
    mark_extents(s);
    reset_extents(s);
    if (model->args || !s->ranged)
        add_point_to(s, find_class(s, &model->key), s->sampled && !model->args ? 0 : 1);
    add_samples(s);
    find_keys(s);
    const char *name = model->signature->name;
    if (s->has_too_many)
        return ct_invalid(error,
                          "the ranges give '%s' too many classes of launch (the most is %d): "
                          "narrow them, or give fewer",
                          name, MOST_CLASSES);
    if (demand->classes.count == 0)
        return ct_invalid(error, "'%s' has no launch with extents in these ranges", name);
    return CUTILE_OK;
}
