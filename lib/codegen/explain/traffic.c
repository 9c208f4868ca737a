/* Runs the index arithmetic of one warp at a time. Loads, and all that follows them, are unknown.
 */
#include "codegen/explain/traffic.h"

#include "codegen/ir/gpu_ir.h"

#include <string.h>

enum { LARGE_EXTENT = 1 << 20 };

typedef uint32_t lane_set;

typedef struct {
    lane_set known;
    ct_bits bits[CT_WARP];
} warp_value;

typedef struct {
    const ct_subject *s;
    const ct_kernel *kernel;
    int first_thread;
    warp_value *values; /* by value */
    ct_traffic *traffic;
} walk;

static warp_value *value_of(const walk *w, const ct_value *value)
{
    return &w->values[value->id];
}

static void set_all(const walk *w, const ct_value *value, ct_bits bits)
{
    value_of(w, value)->known = UINT32_MAX;
    for (int lane = 0; lane < CT_WARP; lane++)
        value_of(w, value)->bits[lane] = bits;
}

static void find_lanes(const walk *w, const ct_op *op)
{
    const ct_kernel *kernel = w->kernel;
    int faster = ct_lane_stride(kernel, op->index);
    warp_value *result = value_of(w, op->results[0]);
    result->known = UINT32_MAX;
    for (int lane = 0; lane < CT_WARP; lane++)
        result->bits[lane] = (ct_bits)((w->first_thread + lane) / faster %
                                       kernel->partition.at[op->index].op->width);
}

static void apply(const walk *w, const ct_op *op)
{
    warp_value *result = value_of(w, op->results[0]);
    ct_dtype types[3];
    result->known = UINT32_MAX;
    for (int i = 0; i < op->operand_count; i++) {
        types[i] = op->operands[i]->type;
        result->known &= value_of(w, op->operands[i])->known;
    }
    for (int lane = 0; lane < CT_WARP; lane++) {
        ct_bits operands[3];
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = value_of(w, op->operands[i])->bits[lane];
        result->bits[lane] = ct_arith_eval(op->fn, op->results[0]->type, types, operands);
    }
}

/* Elements of one tensor's row, or of a whole shared array, are numbered by `place`. */
typedef struct {
    ct_bits row[CT_MAX_RANK];
    int64_t place;
} element;

/* False if the element is known to be outside a shared array, which costs nothing. */
static bool locate(const walk *w, const ct_op *access, int lane, element *found)
{
    const ct_kernel *kernel = w->kernel;
    const ct_param *array = ct_array(kernel, access->param);
    *found = (element){0};
    for (int d = 0; d < array->rank; d++) {
        ct_bits index = value_of(w, access->operands[d])->bits[lane];
        if (ct_is_shared(kernel, access->param)) {
            if (index >= (ct_bits)ct_shared_extent(array, d))
                return false;
            found->place = found->place * ct_shared_extent(array, d) + (int64_t)index;
        } else if (d == w->s->key->tensors[access->param].unit_dim) {
            /* Moved up, so that a border's index of -1 divides as it would in a later block. */
            found->place = (int64_t)((index + LARGE_EXTENT) % (ct_bits)CT_MAX_EXTENT);
        } else {
            found->row[d] = index;
        }
    }
    return true;
}

/* Keeps one element of each run of `bits` aligned bits, with the run's number as its place. */
static int distinct_runs(element *runs, const element *elements, int count, int element_bits,
                         int bits)
{
    int distinct = 0;
    for (int i = 0; i < count; i++) {
        runs[distinct] = elements[i];
        runs[distinct].place = elements[i].place * element_bits / bits;
        int first = 0;
        while (memcmp(&runs[first], &runs[distinct], sizeof *runs) != 0)
            first++;
        distinct += first == distinct;
    }
    return distinct;
}

static ct_traffic cost_of(const element *elements, int count, int bits, bool is_shared)
{
    element runs[CT_WARP];
    ct_traffic cost = {.threads = count};
    if (!is_shared) {
        cost.least_cost = ct_ceil_div(distinct_runs(runs, elements, count, bits, bits) * bits,
                                      8 * CT_SECTOR_BYTES);
        cost.cost = distinct_runs(runs, elements, count, bits, 8 * CT_SECTOR_BYTES);
        return cost;
    }
    /* A 64-bit element takes a pair of banks. */
    int word_bits = ct_max(bits, 8 * CT_BANK_BYTES),
        banks = 8 * CT_BANKS * CT_BANK_BYTES / word_bits;
    int words = distinct_runs(runs, elements, count, bits, word_bits), conflicts[CT_BANKS] = {0};
    for (int i = 0; i < words; i++)
        cost.cost = ct_max(cost.cost, ++conflicts[runs[i].place % banks]);
    cost.least_cost = ct_ceil_div(words, banks);
    return cost;
}

ct_traffic ct_worse_traffic(ct_traffic a, ct_traffic b)
{
    int more_waste = b.cost - b.least_cost - (a.cost - a.least_cost);
    ct_traffic worse = more_waste > 0 || (more_waste == 0 && b.threads > a.threads) ? b : a;
    worse.is_unknown = a.is_unknown || b.is_unknown;
    return worse;
}

static void measure(const walk *w, const ct_op *access, lane_set active)
{
    const ct_param *array = ct_array(w->kernel, access->param);
    ct_traffic *worst = &w->traffic[access->id];
    for (int d = 0; d < array->rank; d++)
        worst->is_unknown |= (active & ~value_of(w, access->operands[d])->known) != 0;
    if (worst->is_unknown)
        return;
    element elements[CT_WARP];
    int count = 0;
    for (int lane = 0; lane < CT_WARP; lane++)
        if (active >> lane & 1)
            count += locate(w, access, lane, &elements[count]);
    ct_traffic cost = cost_of(elements, count, ct_dtype_bits(array->type),
                              ct_is_shared(w->kernel, access->param));
    *worst = ct_worse_traffic(*worst, cost);
}

static void run_region(const walk *w, const ct_region *region, lane_set active);

static void run_if(const walk *w, const ct_op *op, lane_set active)
{
    const warp_value *condition = value_of(w, op->operands[0]);
    lane_set surely[2] = {0, 0};
    for (int lane = 0; lane < CT_WARP; lane++)
        if (condition->known >> lane & 1)
            surely[!condition->bits[lane]] |= 1U << lane;
    for (int arm = 0; arm < 2; arm++) {
        run_region(w, op->regions[arm], active & ~surely[1 - arm]);
        for (int i = 0; i < op->result_count; i++) {
            const warp_value *yielded = value_of(w, op->regions[arm]->last->operands[i]);
            warp_value *result = value_of(w, op->results[i]);
            result->known |= yielded->known & surely[arm];
            for (int lane = 0; lane < CT_WARP; lane++)
                if (surely[arm] >> lane & 1)
                    result->bits[lane] = yielded->bits[lane];
        }
    }
}

static void run_first_iteration(const walk *w, const ct_op *loop, lane_set active)
{
    const ct_region *body = loop->regions[0];
    for (int i = ct_first_carried(loop); i < body->argument_count; i++)
        *value_of(w, body->arguments[i]) = *value_of(w, loop->operands[i]);
    if (loop->code == CT_OP_FOR) {
        const warp_value *lo = value_of(w, loop->operands[0]), *hi = value_of(w, loop->operands[1]);
        set_all(w, body->arguments[0], 0);
        *value_of(w, body->arguments[1]) = *lo;
        for (int lane = 0; lane < CT_WARP; lane++)
            if ((lo->known & hi->known) >> lane & 1)
                active &= ~((lane_set)((int64_t)lo->bits[lane] >= (int64_t)hi->bits[lane]) << lane);
    }
    run_region(w, body, active);
}

static void run_region(const walk *w, const ct_region *region, lane_set active)
{
    CT_EACH_OP (op, region) {
        if (op->code == CT_OP_CONST) {
            set_all(w, op->results[0], op->bits);
        } else if (op->code == CT_OP_EXTENT) {
            int64_t extent = w->s->launch->extents[op->index];
            set_all(w, op->results[0], (ct_bits)(extent < 0 ? LARGE_EXTENT : extent));
        } else if (op->code == CT_OP_PARTITION) {
            set_all(w, op->results[0], 0);
            *value_of(w, op->results[1]) = *value_of(w, op->operands[0]);
        } else if (ct_reads_offsets(op)) { /* the first segment, as if it were the only one */
            for (int i = 0; i < op->result_count; i++)
                set_all(w, op->results[i], i + 1 < op->result_count ? 0 : LARGE_EXTENT);
        } else if (op->code == CT_OP_LANE) {
            find_lanes(w, op);
        } else if (op->code == CT_OP_MAP) {
            apply(w, op);
        } else if (op->code == CT_OP_IF) {
            run_if(w, op, active);
        } else if (ct_is_loop(op)) {
            run_first_iteration(w, op, active);
        } else if (op->code == CT_OP_FOR_TILES) {
            run_region(w, op->regions[0], active);
        } else if (ct_is_access(op)) {
            measure(w, op, active);
        }
    }
}

const ct_traffic *ct_measure_traffic(const ct_subject *s)
{
    const ct_kernel *kernel = s->g->kernel;
    walk w = {s, kernel, 0, CT_NEW_ARRAY(s->c, warp_value, kernel->value_count),
              CT_NEW_ARRAY(s->c, ct_traffic, kernel->op_count)};
    int threads = ct_block_threads(kernel);
    for (; w.first_thread < threads; w.first_thread += CT_WARP) {
        memset(w.values, 0, (size_t)kernel->value_count * sizeof *w.values);
        int missing = ct_max(w.first_thread + CT_WARP - threads, 0);
        run_region(&w, kernel->body, UINT32_MAX >> missing);
    }
    return w.traffic;
}
