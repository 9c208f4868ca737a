/* Lets a launch split a reduction among the thread blocks of a cluster. Each takes a share of the
 * loop's iterations, and an exchange then combines their results in the order of their ranks.
 *
 *     t = for k in 0..K { t += dot }     ->     lo, hi = share 0..K
 *     store t                                   t = for k in lo..hi { t += dot }
 *                                               store (exchange t)
 *
 * This runs after `allocate`, and takes only memory that an unsplit launch does not ask for, or the
 * loop's own stages: a split tile is its thread block's last. */
#include "codegen/analysis/hazards.h"
#include "codegen/analysis/reductions.h"
#include "codegen/passes/passes.h"

static const char *obstacle_in_variant(const ct_gpu_kernel *g)
{
    if (g->options->debug)
        return "this code is for a debugger";
    if (!ct_has(&g->target, CT_HAS_CLUSTERS))
        return "this target has no clusters";
    if (g->key->baseline)
        return "this code is for a context or driver that cannot run the usual code";
    if (g->options->unsplit)
        return "results must not depend on the number of work tiles";
    if (g->key->wide)
        return "a size or stride is 2^30 or more";
    if (ct_has_ragged_range(g->kernel))
        return "a launch cannot count the tiles of segments";
    return g->config.cluster > 1 ? "a cluster shares each tile already" : NULL;
}

static bool is_effect(const ct_op *op)
{
    return ct_op_flags(op->code) & CT_WRITES || op->code == CT_OP_PRINT;
}

/* Every rank runs what comes before the loop, and must find the same values. */
static const char *obstacle_up_to_end(const ct_gpu_kernel *g, const ct_op *loop)
{
    bool is_inside = false;
    for (const ct_op *op = g->kernel->body->first; op != loop->next; op = ct_next_op(op)) {
        is_inside |= op == loop;
        if (is_effect(op))
            return is_inside ? "it stores or prints" : "the kernel stores or prints before it";
        if (!ct_is_access(op) || op->code == CT_OP_PREFETCH)
            continue;
        ct_param_mode mode = g->kernel->params.at[op->param].mode;
        if (is_inside && mode != CT_IN)
            return "it loads a writable tensor";
        if (mode == CT_ATOMIC)
            return "the kernel loads an atomic tensor before it";
    }
    return NULL;
}

/* The warps that leave the tile to others can pass over single stages, and no more. Nor does a
 * producer, which may work out a scalar total for itself, take part in the exchange. */
static bool has_later_pipeline(const ct_gpu_kernel *g, const ct_op *loop)
{
    bool carries_scalar = false;
    for (int i = 0; i < loop->result_count; i++)
        carries_scalar |= loop->results[i]->axes.count == 0;
    for (const ct_op *op = loop->next; op; op = ct_next_op(op))
        if (op->code == CT_OP_ACQUIRE &&
            (op->parent != loop->parent || carries_scalar || g->config.consumer_groups > 1))
            return true;
    return false;
}

static bool crowds_producer(const ct_gpu_kernel *g, const ct_op *loop)
{
    return g->config.producer_warps &&
           (!ct_has_narrow_counters(g->facts, loop) || g->config.longest_first >= 0);
}

static const char *obstacle_in_loop(const ct_gpu_kernel *g, const ct_op *loop, ct_arith *fns)
{
    if (loop->parent != g->kernel->body)
        return "it is under a condition";
    if (!ct_is_counted_loop(loop))
        return "its iterations are not known when it starts";
    if (ct_iterations_in_range(loop) == 1)
        return "it has one iteration";
    const char *obstacle = obstacle_up_to_end(g, loop);
    if (obstacle)
        return obstacle;
    if (!ct_only_reduces(g->kernel, loop, fns))
        return "it carries something other than sums, minima and maxima of independent terms";
    int words = 0;
    for (int i = 0; i < loop->result_count; i++) {
        if (g->options->precise && ct_dtype_is_float(loop->results[i]->type))
            return "precise code keeps the order of its terms";
        words += ct_words_of(loop->results[i]);
    }
    if (words > CT_MOST_ACCUMULATORS && crowds_producer(g, loop))
        return "its tiles leave too few registers to share out its range";
    return has_later_pipeline(g, loop) ? "a pipeline follows it" : NULL;
}

/* Whether each warp could run the epilogue in another thread block than the other warps. */
static bool has_independent_warps(const ct_gpu_kernel *g, const ct_op *loop)
{
    for (const ct_op *op = loop->next; op; op = ct_next_op(op)) {
        if (op->code == CT_OP_PRINT || op->ordered || ct_is_mma(op) || ct_written_buffer(op))
            return false;
        for (int i = 0; i < op->operand_count; i++)
            if (ct_buffer_of(op->operands[i]) &&
                ct_is_filled_by_threads(ct_buffer_of(op->operands[i])))
                return false;
    }
    return !ct_threads_share_elements(g);
}

static void cut_into_slices(const ct_gpu_kernel *g, const ct_op *loop, ct_split *split)
{
    int vectors = 0, size = CT_MOST_SLICE_VECTORS;
    for (int i = 0; i < loop->result_count; i++)
        vectors += ct_exchanged_vectors(loop->results[i]);
    for (int i = 0; size > 1 && i < loop->result_count; i++) {
        if (ct_exchanged_vectors(loop->results[i]) % size ||
            vectors / size * g->config.warps < CT_LEAST_SLICES) {
            size--;
            i = -1;
        }
    }
    split->slice_vectors = size;
    split->warp_slices = vectors / size;
}

/* For the split that needs the most; lower/exchange.c has the layout. */
static int64_t buffer_bytes(const ct_gpu_kernel *g, const ct_split *split)
{
    int all = split->warp_slices * g->config.warps, most = 0;
    for (int ranks = 2; ranks <= CT_MAX_SPLIT; ranks++) {
        int each = ct_ceil_div(all, ranks);
        most = ct_max(most, (ranks - 1) * each +
                                (split->spreads_warps ? each + split->warp_slices - 1 : all));
    }
    return (int64_t)most * ct_slice_bytes(split);
}

static bool is_pipeline_of(const ct_op *loop, const ct_buffer *buffer)
{
    CT_EACH_OP_INSIDE (op, loop)
        if (op->code == CT_OP_ACQUIRE && op->gpu->buffer == buffer)
            return buffer->is_in_loop;
    return false;
}

/* Takes neighbouring pipelines of the loop, if they are large enough together. */
static bool take_stages(const ct_gpu_kernel *g, const ct_op *loop, ct_split *split)
{
    int start = 0, end = 0;
    for (int i = 0; i < g->buffers.count && end - start < split->bytes; i++) {
        const ct_buffer *buffer = g->buffers.at[i];
        if (!is_pipeline_of(loop, buffer))
            continue;
        start = buffer->offset == end ? start : buffer->offset;
        end = buffer->offset + ct_buffer_bytes(buffer);
    }
    split->offset = start;
    return end - start >= split->bytes;
}

static int blocks_that_fit(const ct_gpu_kernel *g, int shared_bytes)
{
    return (g->target.shared_limit + CT_RESERVED_SHARED_BYTES) /
           (shared_bytes + CT_RESERVED_SHARED_BYTES);
}

/* Memory of its own saves the ranks a wait for each other, but is not worth a resident block. */
static bool place_buffer(const ct_gpu_kernel *g, const ct_op *loop, ct_split *split)
{
    int64_t bytes = buffer_bytes(g, split);
    if (bytes > g->target.shared_limit)
        return false;
    split->bytes = (int)bytes;
    split->mbarriers = ct_round_up(g->shared_bytes, CT_VECTOR_BYTES);
    int end = split->mbarriers + CT_SPLIT_MBARRIERS * CT_MBARRIER_BYTES;
    int own = ct_round_up(end, CT_WIDEST_SWIZZLE);
    split->takes_stages = blocks_that_fit(g, own + split->bytes) < blocks_that_fit(g, end) &&
                          take_stages(g, loop, split);
    if (!split->takes_stages)
        split->offset = own;
    split->shared_bytes = split->takes_stages ? end : own + split->bytes;
    return split->shared_bytes <= g->target.shared_limit;
}

/* NULL, after a remark, if the loop cannot be split. */
static ct_split *plan(ct_gpu_kernel *g, const ct_op *loop)
{
    ct_split *split = CT_NEW(g->c, ct_split);
    split->loop = loop;
    split->fns = CT_NEW_ARRAY(g->c, ct_arith, loop->result_count);
    const char *obstacle = obstacle_in_variant(g);
    obstacle = obstacle ? obstacle : obstacle_in_loop(g, loop, split->fns);
    if (!obstacle) {
        split->spreads_warps = has_independent_warps(g, loop);
        split->crowds_producer = crowds_producer(g, loop);
        cut_into_slices(g, loop, split);
        if (place_buffer(g, loop, split))
            return split;
        obstacle = "shared memory has no room for the partial results";
    }
    ct_add_remark(g, loop, "no split-K: %s", obstacle);
    return NULL;
}

/* The elements that it loads for each step along its range. */
static double weight_of(const ct_op *loop)
{
    double elements = 0;
    CT_EACH_OP_INSIDE (op, loop) {
        ct_axes axes = ct_working_axes(op);
        if (ct_is_access(op) && op->code != CT_OP_PREFETCH)
            elements += (double)ct_tile_size(&axes);
    }
    return elements / (double)loop->width;
}

static void start_from_nothing(ct_gpu_kernel *g, ct_op *loop, int i, ct_value *is_first)
{
    ct_value **initial = &loop->operands[ct_first_carried(loop) + i];
    const ct_value *total = loop->results[i];
    ct_bits bits;
    if (ct_is_constant(*initial, &bits) && bits == 0)
        return;
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_value *zero = ct_build_const(&b, total->type, 0);
    if (ct_dtype_is_float(total->type)) /* only -0 leaves every sum alone */
        zero = ct_build_unary(&b, CT_NEG, zero);
    ct_op *choice = CT_BUILD(&b, CT_OP_MAP, is_first, *initial, zero);
    choice->fn = CT_SELECT;
    choice->gpu->layout = total->layout;
    *initial = ct_add_like(g, choice, total, total->layout);
}

static void share_iterations(ct_gpu_kernel *g, ct_op *loop)
{
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_op *share = CT_BUILD(&b, CT_OP_SHARE, loop->operands[0], loop->operands[1]);
    share->width = loop->width;
    for (int i = 0; i < 2; i++)
        loop->operands[i] = ct_add_result(g->kernel, share, CT_I64, NULL);
    ct_value *skipped = ct_add_result(g->kernel, share, CT_I64, NULL);
    ct_value *is_first = ct_add_result(g->kernel, share, CT_BOOL, NULL);
    for (int i = 0; i < loop->result_count; i++)
        if (g->split->fns[i] == CT_ADD) /* a minimum or maximum may take a term twice */
            start_from_nothing(g, loop, i, is_first);

    ct_value *iteration = loop->regions[0]->arguments[0];
    ct_op *first = loop->regions[0]->first;
    b = ct_builder_before(g->kernel, first);
    if (ct_facts_of(g->facts, iteration)->users.count)
        ct_replace_from(first, iteration, ct_build_binary(&b, CT_ADD, iteration, skipped));
}

static void exchange_results(ct_gpu_kernel *g, ct_op *loop)
{
    ct_builder b = ct_builder_after(g, loop);
    ct_op *exchange = ct_build_gpu(&b, CT_OP_EXCHANGE, loop->result_count, loop->results);
    for (int i = 0; i < loop->result_count; i++)
        ct_replace_from(exchange->next, loop->results[i],
                        ct_add_like(g, exchange, loop->results[i], loop->results[i]->layout));
    for (ct_op *op = exchange; op; op = op->next)
        if (op->code == CT_OP_RESERVE && ct_holds_exchange(g, op->gpu->buffer))
            op->gpu->awaits_exchange = exchange->gpu->awaits_exchange = true;
}

bool ct_split_k(ct_gpu_kernel *g)
{
    ct_op *heaviest = NULL;
    CT_EACH_NESTED_OP (op, g->kernel) {
        const ct_split *split =
            ct_is_loop(op) && op->result_count && !ct_loop_of(op) ? plan(g, op) : NULL;
        if (split && (!heaviest || weight_of(op) > weight_of(heaviest))) {
            heaviest = op;
            g->split = split;
        }
    }
    if (!heaviest)
        return false;
    share_iterations(g, heaviest);
    exchange_results(g, heaviest);
    return true;
}
