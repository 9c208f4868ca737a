/* With a launch's numbers, the values that an index takes over all blocks and iterations are
 * usually an arithmetic progression. If no two indices of a store depend on one range, every
 * combination of their values occurs, and the store writes a box. The boxes must then fill the
 * tensor. */
#include "partition/coverage.h"

/* Stores past the first limit are ignored, as is one that takes more steps than the second. */
enum { MAX_STORES = 16, MAX_STEPS = 128 };
#define MAX_MAGNITUDE (INT64_C(1) << 60)

typedef struct {
    const ct_op *op;
    const ct_region *region;   /* it runs whenever this does, if the condition has that truth */
    const ct_value *condition; /* or NULL */
    bool truth;
} guarded_store;

typedef struct {
    int count;
    guarded_store at[MAX_STORES];
} store_list;

struct ct_coverage {
    const ct_kernel *kernel;
    store_list *stores; /* by parameter */
};

typedef struct {
    int64_t first, step, count; /* `step` and `count` are positive */
} progression;

typedef struct {
    int64_t lo[CT_MAX_RANK], hi[CT_MAX_RANK];
} box;

/* The evaluation of one store. Each function that takes one gives false if it cannot tell. */
typedef struct {
    const ct_kernel *kernel;
    const ct_launch *launch;
    uint64_t known_params;
    int steps, range_count;
    const void *ranges[MAX_STEPS]; /* the ops, or for lanes the ct_partitions, that it has used */
} evaluation;

static bool is_true(const ct_value *condition)
{
    ct_bits bits;
    return ct_is_constant(condition, &bits) && bits;
}

static bool complete_each_other(const guarded_store *a, const guarded_store *b, int rank)
{
    for (int d = 0; d < rank; d++)
        if (a->op->operands[d] != b->op->operands[d])
            return false;
    return a->region == b->region && a->condition == b->condition && a->truth != b->truth;
}

/* Stores to one place under opposite conditions count as one with no condition. */
static void add_store(ct_coverage *coverage, guarded_store store)
{
    const ct_param *array = ct_array(coverage->kernel, store.op->param);
    if (array->mode != CT_OUT)
        return;
    for (const ct_op *negation; (negation = ct_mapped_by(store.condition, CT_NOT));) {
        store.condition = negation->operands[0];
        store.truth = !store.truth;
    }
    if (store.truth && is_true(store.condition))
        store.condition = NULL;
    store_list *list = &coverage->stores[store.op->param];
    for (int s = 0; store.condition && s < list->count; s++) {
        if (complete_each_other(&list->at[s], &store, array->rank)) {
            list->at[s].condition = NULL;
            return;
        }
    }
    if (list->count < MAX_STORES)
        list->at[list->count++] = store;
}

static const ct_value *mask_of(const ct_op *store)
{
    return store->operands[store->operand_count - 1];
}

static void find_stores(ct_coverage *coverage, const ct_region *region)
{
    CT_EACH_OP (op, region) {
        if (op->code == CT_OP_STORE)
            add_store(coverage, (guarded_store){op, region, mask_of(op), true});
        if (op->code == CT_OP_FOR && is_true(op->regions[0]->last->operands[0]))
            find_stores(coverage, op->regions[0]);
        for (int arm = 0; op->code == CT_OP_IF && arm < 2; arm++)
            CT_EACH_OP (inner, op->regions[arm])
                if (inner->code == CT_OP_STORE && is_true(mask_of(inner)))
                    add_store(coverage, (guarded_store){inner, region, op->operands[0], arm == 0});
    }
}

const ct_coverage *ct_find_coverage(const ct_kernel *kernel)
{
    ct_coverage *coverage = CT_NEW(kernel->c, ct_coverage);
    coverage->kernel = kernel;
    coverage->stores = CT_NEW_ARRAY(kernel->c, store_list, kernel->params.count);
    find_stores(coverage, kernel->body);
    return coverage;
}

/* A scalar that is the same throughout the launch. */
static bool launch_value(evaluation *e, const ct_value *value, ct_bits *bits)
{
    if (value->is_argument || ++e->steps > MAX_STEPS)
        return false;
    const ct_op *op = value->op;
    ct_dtype types[3];
    ct_bits operands[3];
    switch (op->code) {
    case CT_OP_CONST:
        *bits = op->bits;
        return true;
    case CT_OP_EXTENT:
        *bits = (ct_bits)e->launch->extents[op->index];
        return e->launch->extents[op->index] >= 0;
    case CT_OP_SCALAR:
        if (!(e->known_params >> op->param & 1))
            return false;
        *bits = e->launch->args[op->param].scalar;
        return true;
    case CT_OP_MAP:
        for (int i = 0; i < op->operand_count; i++) {
            types[i] = op->operands[i]->type;
            /* A device may round floats otherwise. */
            if (ct_dtype_is_float(types[i]) || !launch_value(e, op->operands[i], &operands[i]))
                return false;
        }
        *bits = ct_arith_eval(op->fn, value->type, types, operands);
        return true;
    default:
        return false;
    }
}

static bool is_small(__int128 number)
{
    return -MAX_MAGNITUDE <= number && number <= MAX_MAGNITUDE;
}

static bool launch_integer(evaluation *e, const ct_value *value, int64_t *integer)
{
    ct_bits bits;
    if (!launch_value(e, value, &bits))
        return false;
    *integer = (int64_t)bits;
    return is_small(*integer);
}

/* Refuses one that is empty, or whose arithmetic could wrap. */
static bool set_progression(progression *p, __int128 first, __int128 step, __int128 count)
{
    if (step <= 0 || count <= 0 || !is_small(first) || !is_small(step) || !is_small(count) ||
        !is_small(step * count))
        return false;
    *p = (progression){(int64_t)first, count == 1 ? 1 : (int64_t)step, (int64_t)count};
    return true;
}

/* The positions from the first operand of a PARTITION, FOR or AXIS up to its second. */
static bool read_range(evaluation *e, const ct_op *range, progression *positions)
{
    int64_t lo, hi;
    return launch_integer(e, range->operands[0], &lo) &&
           launch_integer(e, range->operands[1], &hi) && set_progression(positions, lo, 1, hi - lo);
}

/* A second use of a range would not vary independently of the first. */
static bool claim(evaluation *e, const void *range)
{
    for (int i = 0; i < e->range_count; i++)
        if (e->ranges[i] == range)
            return false;
    e->ranges[e->range_count++] = range;
    return true;
}

/* Whether this is the number (index 0) or the start (index 1) of a block or an iteration. */
static bool is_counter(const ct_value *value)
{
    return value->is_argument ? value->op->code == CT_OP_FOR && value->index < 2
                              : value->op->code == CT_OP_PARTITION;
}

/* The PARTITION or FOR whose current tile an AXIS is; or NULL. */
static const ct_op *tiled_by(const ct_op *axis)
{
    const ct_value *start = axis->operands[0];
    bool is_tile = is_counter(start) && start->index == 1 &&
                   axis->axis->width == start->op->width &&
                   axis->operands[1] == start->op->operands[1];
    return is_tile ? start->op : NULL;
}

/* For `for (j: i.start..i.end)`, the range of `i`, which the loop's runs make up between them. For
 * any other, the range itself. */
static const ct_op *outermost(const ct_op *range)
{
    const ct_value *end = range->operands[1];
    const ct_op *axis = ct_given_by(end, CT_OP_AXIS);
    bool spans_tile = axis && end->index == 1 && axis->operands[0] == range->operands[0];
    return spans_tile && tiled_by(axis) ? tiled_by(axis) : range;
}

/* The positions in all of a range's tiles. */
static bool tiled_values(evaluation *e, const ct_op *range, progression *p)
{
    const ct_op *whole = outermost(range);
    return claim(e, whole) && read_range(e, whole, p);
}

static bool counter_values(evaluation *e, const ct_value *counter, progression *p)
{
    const ct_op *range = counter->op;
    if (counter->index == 1 && range->width == 1)
        return tiled_values(e, range, p);
    if (!claim(e, range) || !read_range(e, range, p))
        return false;
    int64_t tiles = (p->count - 1) / range->width + 1;
    return counter->index == 0 ? set_progression(p, 0, 1, tiles)
                               : set_progression(p, p->first, range->width, tiles);
}

static bool axis_values(evaluation *e, const ct_op *axis, progression *p)
{
    const ct_value *start = axis->operands[0];
    int64_t width = axis->axis->width;
    if (is_counter(start))
        return tiled_by(axis) && tiled_values(e, start->op, p);
    if (!claim(e, axis) || !read_range(e, axis, p))
        return false;
    if (width && width < p->count)
        p->count = width;
    return true;
}

static bool scale(progression *p, int64_t factor)
{
    int64_t least = factor < 0 ? p->first + p->step * (p->count - 1) : p->first;
    return set_progression(p, (__int128)least * factor,
                           (__int128)p->step * (factor < 0 ? -factor : factor), p->count);
}

/* Gives the sums if `fine` just fills the gaps of `coarse`, as `n` does those of `m * N`. */
static bool add(progression *sum, progression coarse, progression fine)
{
    __int128 first = (__int128)coarse.first + fine.first;
    return (coarse.count == 1 || coarse.step == fine.step * fine.count) &&
           set_progression(sum, first, fine.step, (__int128)coarse.count * fine.count);
}

static bool index_values(evaluation *e, const ct_value *index, progression *p);

static bool mapped_values(evaluation *e, const ct_op *map, progression *p)
{
    progression a, b;
    if (!index_values(e, map->operands[0], &a) || !index_values(e, map->operands[1], &b))
        return false;
    if (map->fn == CT_MUL) {
        *p = a.count == 1 ? b : a;
        return a.count == 1 ? scale(p, a.first) : b.count == 1 && scale(p, b.first);
    }
    return (map->fn == CT_ADD || scale(&b, -1)) && (add(p, a, b) || add(p, b, a));
}

/* A broadcast is refused, as it may add an axis that is empty. */
static bool index_values(evaluation *e, const ct_value *index, progression *p)
{
    if (++e->steps > MAX_STEPS)
        return false;
    if (is_counter(index))
        return counter_values(e, index, p);
    if (index->is_argument)
        return false;
    const ct_op *op = index->op;
    if (op->code == CT_OP_AXIS)
        return index->index == 0 && axis_values(e, op, p);
    if (op->code == CT_OP_LANE) {
        const ct_partition *lanes = &e->kernel->partition.at[op->index];
        return claim(e, lanes) && set_progression(p, 0, 1, lanes->op->width);
    }
    if (op->code == CT_OP_MAP && (op->fn == CT_ADD || op->fn == CT_SUB || op->fn == CT_MUL))
        return mapped_values(e, op, p);
    int64_t only;
    return launch_integer(e, index, &only) && set_progression(p, only, 1, 1);
}

/* Whether two indices are `x / n` and `x % n`. */
static bool split_one_index(const ct_value *row, const ct_value *column)
{
    const ct_op *quotient = ct_mapped_by(row, CT_DIV), *remainder = ct_mapped_by(column, CT_REM);
    return quotient && remainder && quotient->operands[0] == remainder->operands[0] &&
           quotient->operands[1] == remainder->operands[1];
}

static bool find_box(evaluation *e, const guarded_store *guarded, int rank, box *written)
{
    const ct_op *store = guarded->op;
    progression p;
    if (guarded->condition)
        return false;
    for (const ct_op *loop = guarded->region->owner; loop; loop = loop->parent->owner)
        if (!read_range(e, outermost(loop), &p))
            return false;
    for (int d = 0; d < rank; d++) {
        const ct_value *index = store->operands[d];
        bool is_split = d + 1 < rank && split_one_index(index, store->operands[d + 1]);
        if (!index_values(e, is_split ? index->op->operands[0] : index, &p) || p.step != 1)
            return false;
        written->lo[d] = p.first;
        written->hi[d] = p.first + p.count;
        if (!is_split)
            continue;
        int64_t columns;
        if (p.first != 0 || !launch_integer(e, index->op->operands[1], &columns) || columns <= 0)
            return false;
        written->hi[d++] = p.count / columns;
        written->lo[d] = 0;
        written->hi[d] = columns;
    }
    return true;
}

static bool spans_all_but(const box *b, const int64_t *shape, int rank, int dim)
{
    for (int d = 0; d < rank; d++)
        if (d != dim && (b->lo[d] > 0 || b->hi[d] < shape[d]))
            return false;
    return true;
}

/* Whether boxes that lie side by side along `dim` fill the shape. */
static bool fill_along(const box *boxes, int count, const int64_t *shape, int rank, int dim)
{
    int64_t reached = 0, before = -1;
    while (before < reached && reached < shape[dim]) {
        before = reached;
        for (const box *b = boxes; b < boxes + count; b++)
            if (b->lo[dim] <= reached && reached < b->hi[dim] && spans_all_but(b, shape, rank, dim))
                reached = b->hi[dim];
    }
    return reached >= shape[dim];
}

bool ct_is_fully_written(const ct_coverage *coverage, int param, const ct_launch *launch,
                         uint64_t known_params)
{
    const ct_kernel *kernel = coverage->kernel;
    const int64_t *shape = launch->args[param].shape;
    int rank = kernel->params.at[param].rank;
    for (int d = 0; d < rank; d++)
        if (shape[d] <= 0)
            return shape[d] == 0;
    /* Segments that are all empty have no tiles, and only the device knows whether they are. */
    for (int d = 0; d < kernel->partition.count; d++)
        if (launch->blocks[d] <= 0 || kernel->partition.at[d].op->code == CT_OP_SEGMENT_TILE)
            return false;

    const store_list *stores = &coverage->stores[param];
    box boxes[MAX_STORES];
    int count = 0;
    evaluation e;
    e.kernel = kernel;
    e.launch = launch;
    e.known_params = known_params;
    for (int s = 0; s < stores->count; s++) {
        e.steps = e.range_count = 0;
        count += find_box(&e, &stores->at[s], rank, &boxes[count]);
    }
    for (int d = 0; d < rank; d++)
        if (fill_along(boxes, count, shape, rank, d))
            return true;
    return false;
}
