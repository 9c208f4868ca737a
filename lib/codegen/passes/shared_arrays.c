/* Places the shared arrays, and finds those whose first zeros no thread can see.
 *
 * Indices and conditions that come only from lanes and constants are worked out for every thread.
 * An array needs no zeros if each element that may be read was surely written earlier in the
 * program: the proof has shown that a barrier lies between, unless one thread does both.
 *
 *     s[lane] = …; barrier; … = s[lane ^ 1]     no zeros
 *     atomic_add(&s[bin], 1)                    clear s, at the block's start */
#include <string.h>

#include "codegen/passes/passes.h"

enum { MAX_STEPS = 1 << 21, MAX_DEPTH = 32, UNKNOWN = -1, OUTSIDE = -2 };

typedef struct {
    bool is_tried;
    ct_bits *bits; /* by thread; NULL if it depends on more than the lanes */
} lane_value;

typedef struct {
    bool *is_written;
    int unwritten;
} coverage;

typedef struct {
    int array, element;
} element_write;

typedef struct {
    ct_gpu_kernel *g;
    lane_value *values;
    coverage *arrays;
    CT_LIST(element_write) writes;
    int steps_left;
} analysis;

static bool take_steps(analysis *a)
{
    a->steps_left = ct_max(a->steps_left - a->g->config.threads, 0);
    return a->steps_left > 0;
}

static const ct_bits *in_each_thread(analysis *a, const ct_value *value, int depth)
{
    const ct_kernel *kernel = a->g->kernel;
    const ct_op *op = value->op;
    lane_value *known = &a->values[value->id];
    if (known->is_tried || depth == 0)
        return known->bits;
    known->is_tried = true;
    if (ct_dtype_is_float(value->type) ||
        (op->code != CT_OP_CONST && op->code != CT_OP_LANE && op->code != CT_OP_MAP))
        return NULL;
    const ct_bits *operands[3] = {0};
    ct_dtype types[3] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        types[i] = op->operands[i]->type;
        operands[i] = in_each_thread(a, op->operands[i], depth - 1);
        if (!operands[i])
            return NULL;
    }
    if (!take_steps(a))
        return NULL;
    known->bits = CT_NEW_ARRAY(kernel->c, ct_bits, a->g->config.threads);
    for (int t = 0; t < a->g->config.threads; t++) {
        ct_bits own[3] = {0};
        for (int i = 0; i < op->operand_count; i++)
            own[i] = operands[i][t];
        if (op->code == CT_OP_LANE)
            known->bits[t] = (ct_bits)(t / ct_lane_stride(kernel, op->index) %
                                       kernel->partition.at[op->index].op->width);
        else
            known->bits[t] =
                op->code == CT_OP_CONST ? op->bits : ct_arith_eval(op->fn, value->type, types, own);
    }
    return known->bits;
}

static int element_of(analysis *a, const ct_op *access, int thread)
{
    const ct_param *array = ct_array(a->g->kernel, access->param);
    int element = 0;
    for (int d = 0; d < array->rank; d++) {
        const ct_bits *index = in_each_thread(a, access->operands[d], MAX_DEPTH);
        int extent = (int)ct_shared_extent(array, d);
        if (!index)
            return UNKNOWN;
        if (index[thread] >= (ct_bits)extent)
            return OUTSIDE;
        element = element * extent + (int)index[thread];
    }
    return element;
}

/* The threads not in `may_run` never come here. If `is_sure`, the others all do. */
static void visit_access(analysis *a, const ct_op *op, const bool *may_run, bool is_sure)
{
    int number = op->param - a->g->kernel->params.count;
    ct_array_place *chosen = &a->g->arrays[number];
    coverage *array = &a->arrays[number];
    if (chosen->zeroed || array->unwritten == 0)
        return;
    chosen->zeroed = !take_steps(a);
    for (int t = 0; t < a->g->config.threads && !chosen->zeroed; t++) {
        int element = may_run[t] ? element_of(a, op, t) : OUTSIDE;
        if (element == OUTSIDE || (element != UNKNOWN && array->is_written[element]))
            continue;
        if (op->code != CT_OP_STORE) {
            chosen->zeroed = true;
        } else if (is_sure && element != UNKNOWN) {
            array->is_written[element] = true;
            array->unwritten--;
            CT_PUSH(a->g->c, a->writes, ((element_write){number, element}));
        }
    }
}

static void forget_writes(analysis *a, int kept)
{
    while (a->writes.count > kept) {
        element_write write = a->writes.at[--a->writes.count];
        a->arrays[write.array].is_written[write.element] = false;
        a->arrays[write.array].unwritten++;
    }
}

static void visit_region(analysis *a, const ct_region *region, const bool *may_run, bool is_sure);

/* If it is unknown who runs a region, its writes count only inside it, and only if its barriers
 * show that all the threads go together. */
static void visit_arm(analysis *a, const ct_op *op, int arm, const bool *may_run, bool is_sure)
{
    const ct_bits *condition =
        op->code == CT_OP_IF ? in_each_thread(a, op->operands[0], MAX_DEPTH) : NULL;
    if (condition && take_steps(a)) {
        bool *takes_arm = CT_NEW_ARRAY(a->g->c, bool, a->g->config.threads);
        for (int t = 0; t < a->g->config.threads; t++)
            takes_arm[t] = may_run[t] && (condition[t] != 0) == (arm == 0);
        visit_region(a, op->regions[arm], takes_arm, is_sure);
        return;
    }
    int kept = a->writes.count;
    bool goes_together = false;
    CT_EACH_OP (inner, op->regions[arm])
        goes_together |= inner->code == CT_OP_BARRIER;
    visit_region(a, op->regions[arm], may_run, is_sure && goes_together);
    forget_writes(a, kept);
}

static void visit_region(analysis *a, const ct_region *region, const bool *may_run, bool is_sure)
{
    CT_EACH_OP (op, region) {
        if (ct_op_flags(op->code) & (CT_READS | CT_WRITES) && ct_is_shared(a->g->kernel, op->param))
            visit_access(a, op, may_run, is_sure);
        for (int r = 0; r < 2 && op->regions[r]; r++)
            visit_arm(a, op, r, may_run, is_sure);
    }
}

static void find_visible_zeros(ct_gpu_kernel *g)
{
    const ct_kernel *kernel = g->kernel;
    analysis a = {.g = g,
                  .values = CT_NEW_ARRAY(g->c, lane_value, kernel->value_count),
                  .arrays = CT_NEW_ARRAY(g->c, coverage, kernel->shared.count),
                  .steps_left = MAX_STEPS};
    for (int i = 0; i < kernel->shared.count; i++) {
        const ct_param *array = &kernel->shared.at[i];
        int elements = (int)ct_shared_bytes(array) / ct_dtype_bytes(array->type);
        a.arrays[i] = (coverage){CT_NEW_ARRAY(g->c, bool, elements), elements};
        g->arrays[i].zeroed = array->mode == CT_ATOMIC; /* whose accesses may race */
    }
    bool *all = CT_NEW_ARRAY(g->c, bool, g->config.threads);
    memset(all, true, (size_t)g->config.threads);
    visit_region(&a, kernel->body, all, true);
}

static void place_arrays(ct_gpu_kernel *g, bool zeroed)
{
    for (int i = 0; i < g->kernel->shared.count; i++) {
        if (g->arrays[i].zeroed == zeroed) {
            g->arrays[i].offset = g->shared_bytes;
            g->shared_bytes += g->arrays[i].bytes;
        }
    }
}

static void clear_arrays(ct_gpu_kernel *g)
{
    ct_builder b = ct_builder_before(g->kernel, g->kernel->body->first);
    ct_buffer *zeroed =
        ct_add_buffer(g, CT_ZEROED_ARRAYS, b.before, g->shared_bytes, CT_VECTOR_BYTES);
    zeroed->stages = 1;
    CT_BUILD(&b, CT_OP_CLEAR, ct_build_view(&b, zeroed, NULL, 0))->gpu->count = g->shared_bytes;
}

static bool is_guarded(const ct_gpu_kernel *g, const ct_op *access)
{
    const ct_op *owner = access->parent->owner;
    return ct_attributes(access)->inside_dims + 1 !=
               1U << ct_array(g->kernel, access->param)->rank ||
           (owner && ct_attributes(owner)->is_predicated);
}

/* The GPU can skip a shared atomic only by a branch, which keeps the loads around it apart. */
static void add_spare(ct_gpu_kernel *g)
{
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (op->code == CT_OP_ATOMIC && ct_can_use_spare(g->facts, op) && is_guarded(g, op)) {
            ct_edit(g, op)->uses_spare = true;
            g->spare_offset = g->shared_bytes;
        }
    }
    g->shared_bytes += g->spare_offset ? CT_VECTOR_BYTES : 0;
}

bool ct_place_shared_arrays(ct_gpu_kernel *g)
{
    const ct_kernel *kernel = g->kernel;
    int table_bytes = ct_place_segment_tables(g, 0);
    if (kernel->shared.count == 0) {
        g->shared_bytes = table_bytes;
        return false;
    }
    g->arrays = CT_NEW_ARRAY(g->c, ct_array_place, kernel->shared.count);
    int total = 0, largest = 0, limit = g->target.shared_limit - table_bytes;
    for (int i = 0; i < kernel->shared.count; i++) {
        g->arrays[i].bytes =
            ct_round_up((int)ct_shared_bytes(&kernel->shared.at[i]), CT_VECTOR_BYTES);
        total += g->arrays[i].bytes;
        if (g->arrays[i].bytes > g->arrays[largest].bytes)
            largest = i;
    }
    if (total > limit)
        ct_fail(g->c, kernel->shared.at[largest].loc,
                "the shared arrays of '%s' need %d bytes of shared memory, and the GPU's limit is "
                "%d; the largest is '%s'",
                kernel->name, total, limit, kernel->shared.at[largest].name);
    find_visible_zeros(g);
    place_arrays(g, true);
    if (g->shared_bytes)
        clear_arrays(g);
    place_arrays(g, false);
    if (total + CT_VECTOR_BYTES <= limit)
        add_spare(g);
    g->shared_bytes = ct_place_segment_tables(g, g->shared_bytes);
    return g->buffers.count > 0;
}
