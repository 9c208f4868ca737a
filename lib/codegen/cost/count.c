/* Counts the work in the final GPU IR, loop by loop. A producer's loop and its consumers' are one
 * phase.
 *
 *     for k by 64 { mma_async [m: 128, n: 256] }     2^21 products, 48 KB loaded, 4 stages
 *     store_async c[m, n]                            64 KB stored */
#include "codegen/analysis/access.h"
#include "codegen/analysis/uses.h"
#include "codegen/choose/thresholds.h"
#include "codegen/cost/cost.h"

enum {
    MOST_COUNT = 1 << 28, /* keeps sums within an int */
    SEARCH_DEPTH = 6,

    /* Instructions, or the issue slots that they keep others from. */
    PER_ACCESS = 3,
    PER_SPECIAL_FUNCTION = 4,
    PER_SHUFFLE_STEP = 4,
    PER_PARTIAL = 2,
};

typedef struct {
    const ct_gpu_kernel *g;
    const ct_kernel *source;
    const unsigned *depends, *source_depends;
    ct_cost *cost;
    const ct_op *loops[CT_MAX_PHASES]; /* of the source */
    unsigned overlaps;                 /* the phases, as bits, that leave a dot in flight */
} counter;

static void add(int *count, int64_t more)
{
    *count = (int)(*count + more < MOST_COUNT ? *count + more : MOST_COUNT);
}

static bool is_same_place(const ct_op *a, const ct_op *b)
{
    return a->loc.offset == b->loc.offset && a->call.offset == b->call.offset;
}

static ct_phase *phase_of(counter *n, const ct_op *loop, ct_phase *outer)
{
    ct_cost *cost = n->cost;
    for (int p = 1; p < cost->phase_count; p++)
        if (is_same_place(n->loops[p], loop))
            return &cost->phases[p];
    CT_EACH_NESTED_OP (op, n->source) {
        if (op->code != CT_OP_FOR || !is_same_place(op, loop) || cost->phase_count == CT_MAX_PHASES)
            continue;
        n->loops[cost->phase_count] = op;
        ct_phase *phase = &cost->phases[cost->phase_count++];
        phase->can_split =
            n->g->split && (outer->can_split || is_same_place(n->g->split->loop, op));
        phase->tiling = (ct_tiling){
            ct_guess_length(n->source, n->source_depends, op, &phase->is_triangular), op->width};
        phase->repeats = ct_multiply_amounts(
            ct_multiply_amounts(outer->repeats, outer->tiling.length),
            (ct_amount){.factor = 1, .divisor = outer->tiling.width << outer->is_triangular});
        return phase;
    }
    return outer;
}

static void add_load(counter *n, ct_phase *phase, const ct_op *op, int64_t bytes, int64_t rows)
{
    const ct_param *param = &n->source->params.at[op->param];
    int unit_dim = n->g->key->tensors[op->param].unit_dim;
    unsigned dimensions = 0;
    for (int d = 0; d < param->rank; d++)
        dimensions |= n->depends[op->operands[d]->id];
    ct_stream *stream = phase->loads;
    while (stream->bytes && stream->dimensions != dimensions &&
           stream < phase->loads + CT_MAX_STREAMS - 1)
        stream++;
    stream->dimensions |= dimensions;
    if (unit_dim >= 0 && param->rank > 1) {
        stream->row_extents |= ct_guess_amount(param->extents[unit_dim]).times;
        stream->element_bytes = ct_dtype_bytes(param->type);
    }
    add(&stream->bytes, bytes);
    add(&stream->rows, rows);
}

static int64_t tile_bytes(const ct_axes *axes, ct_dtype type)
{
    return (ct_tile_size(axes) * ct_dtype_bits(type) + 7) / 8;
}

static void count_copy(counter *n, ct_phase *phase, const ct_op *op)
{
    const ct_gpu_op *own = op->gpu;
    const ct_buffer *buffer = ct_buffer_of(op->operands[op->operand_count - 1]);
    int64_t bytes = tile_bytes(&own->shape.axes, own->shape.type);
    add_load(n, phase, op, bytes, ct_tile_size(&own->shape.axes) / own->shape.inner->width);
    add(&phase->shared_bytes, bytes);
    if (own->box.rows)
        add(&phase->boxes, ct_box_count(&own->shape, own->box.rows));
    else
        add(&phase->instructions, PER_ACCESS * bytes / (CT_VECTOR_BYTES * n->g->config.threads));
    int stages = buffer->stages + buffer->is_split; /* its parts overlap as two stages do */
    if (buffer->kind == CT_CP_ASYNC_BUFFER)
        phase->round_trips = ct_max(phase->round_trips, 1);
    else if (!phase->stages || stages < phase->stages)
        phase->stages = stages;
}

/* The loads, one after another, that `value` waits for. */
static int loads_behind(const ct_value *value, int depth)
{
    const ct_op *op = value->op;
    int most = 0;
    if (value->is_argument || depth == 0 || ct_is_control(op))
        return 0;
    for (int i = 0; i < op->operand_count; i++)
        most = ct_max(most, loads_behind(op->operands[i], depth - 1));
    return most + (op->code == CT_OP_LOAD);
}

static void count_access(counter *n, ct_phase *phase, const ct_op *op)
{
    const ct_gpu_kernel *g = n->g;
    const ct_layout *layout = ct_attributes(op)->layout;
    ct_axes axes = ct_working_axes(op);
    if (!layout || !axes.count)
        return;
    ct_dtype type = g->kernel->params.at[op->param].type;
    ct_contiguity near = ct_contiguity_of(g->facts, op);
    int vector = ct_vector_in(near, layout), size = ct_dtype_bytes(type);
    int64_t each = (ct_register_count(layout, &axes) + vector - 1) / vector;
    int64_t bytes = tile_bytes(&axes, type) / g->config.cluster;
    int run = near.axis ? ct_min(ct_warp_run(layout, near.axis), ct_width(near.axis)) * size : size;
    int64_t lines = each * g->config.warps * CT_WARP * vector * size / ct_min(run, CT_LINE_BYTES);
    int row = near.axis ? ct_min(ct_width(near.axis), CT_SECTOR_BYTES) * size : size;
    int64_t rows = ct_tile_size(&axes) / (near.axis ? near.axis->width : 1) / g->config.cluster;
    bytes = bytes * CT_SECTOR_BYTES / ct_min(row, CT_SECTOR_BYTES);

    add(&phase->instructions, PER_ACCESS * each);
    add(&phase->shared_bytes, lines * CT_LINE_BYTES);
    if (op->code == CT_OP_LOAD) {
        add_load(n, phase, op, bytes, rows);
        phase->round_trips = ct_max(phase->round_trips, loads_behind(op->results[0], SEARCH_DEPTH));
    } else {
        add(&phase->stored_bytes, bytes);
        add(&phase->stored_rows, rows);
        add(&phase->scattered_stores, lines);
    }
}

static void count_mma(counter *n, ct_phase *phase, const ct_op *op)
{
    const ct_mma *dot = op->gpu->mma;
    int warps = n->g->config.warps, depth = ct_step_depth(dot);
    bool is_wgmma = dot->kind == CT_DOT_WGMMA;
    ct_axes all = dot->a.axes;
    ct_axes_unite(&all, &dot->b.axes);
    int64_t planes = ct_tile_size(&all) / (dot->m->width * dot->n->width * dot->k->width);
    int64_t steps = planes * (dot->k_size - dot->k_first) / depth;
    /* Of one warp, or of one warpgroup, in instructions of 16 rows a warp. */
    int64_t rows = dot->m_size / dot->m_step;
    int64_t columns =
        op->result_count * (is_wgmma ? dot->n_share : dot->n_size / dot->n_step * CT_MMA_M);
    int64_t across = is_wgmma ? (columns + dot->most_columns - 1) / dot->most_columns : columns / 8;
    int64_t left = dot->a.in_registers ? 0 : rows * CT_MMA_M * (is_wgmma ? across : 1);
    int64_t right = is_wgmma ? rows * columns / CT_WARPGROUP : columns;

    n->cost->has_wgmma |= is_wgmma;
    phase->products += steps * warps * rows * CT_MMA_M * columns * (CT_MMA_K_BYTES / 2);
    add(&phase->dots, steps * rows * across);
    add(&phase->shared_bytes, steps * warps * (left + right) * CT_MMA_K_BYTES);
    if (!is_wgmma)
        add(&phase->instructions, steps * (left + right) / CT_MMA_M);
    if (dot->promoted)
        add(&phase->instructions, rows * columns / 2);
}

static int64_t registers_in(const ct_op *op)
{
    int64_t most = 0;
    for (int i = -op->result_count; i < op->operand_count; i++) {
        const ct_value *value = i < 0 ? op->results[~i] : op->operands[i];
        int64_t count = value->layout ? ct_register_count(value->layout, &value->axes) : 0;
        most = count > most ? count : most;
    }
    return most;
}

static void count_op(counter *n, ct_phase *phase, const ct_op *op)
{
    const ct_gpu_op *own = ct_attributes(op);
    int64_t registers = registers_in(op);
    switch (op->code) {
    case CT_OP_COPY_ASYNC:
        count_copy(n, phase, op);
        break;
    case CT_OP_LOAD:
    case CT_OP_STORE:
    case CT_OP_ATOMIC:
        count_access(n, phase, op);
        break;
    case CT_OP_STORE_ASYNC: {
        int64_t bytes = tile_bytes(&own->staging->at[0].shape.axes, own->staging->at[0].shape.type);
        add(&phase->stored_bytes, bytes);
        add(&phase->shared_bytes, 2 * bytes);
        break;
    }
    case CT_OP_MMA:
    case CT_OP_MMA_ASYNC:
        count_mma(n, phase, op);
        break;
    case CT_OP_FMA_DOT:
        add(&phase->instructions,
            (registers + CT_FMA_RESULTS_PER_THREAD) * ct_tile_size(&own->mma->over));
        add(&phase->shared_bytes, (CT_FMA_RESULTS_PER_THREAD + registers) *
                                      ct_tile_size(&own->mma->over) * n->g->config.threads / 4);
        break;
    case CT_OP_READ:
    case CT_OP_WRITE:
    case CT_OP_GATHER:
        add(&phase->instructions, registers / 2);
        add(&phase->shared_bytes,
            registers * n->g->config.threads * ct_dtype_bytes(own->shape.type));
        break;
    case CT_OP_WAIT_MMA:
        n->overlaps |= (unsigned)(own->count > 0) << (phase - n->cost->phases);
        phase->is_serial = !(n->overlaps >> (phase - n->cost->phases) & 1);
        break;
    case CT_OP_REDUCE_LANES:
        add(&phase->instructions,
            (registers + 1) * PER_SHUFFLE_STEP * __builtin_popcount(own->digits & CT_LANE_MASK));
        break;
    case CT_OP_READ_PARTIALS:
        add(&phase->instructions, PER_PARTIAL * ct_max((int)registers, 1) *
                                      ct_digit_values(own->layout, own->digits & ~CT_LANE_MASK));
        break;
    case CT_OP_EXCHANGE:
        for (int i = 0; i < op->operand_count; i++)
            add(&n->cost->partial_bytes, (int64_t)ct_exchanged_vectors(op->operands[i]) *
                                             CT_VECTOR_BYTES * n->g->config.threads);
        break;
    case CT_OP_BARRIER:
        add(&phase->barriers, 1);
        break;
    case CT_OP_EXP_SCORES:
        add(&phase->instructions, registers * PER_SPECIAL_FUNCTION);
        break;
    case CT_OP_MAP:
        add(&phase->instructions,
            registers * (ct_arith_flags(op->fn) & CT_INEXACT ? PER_SPECIAL_FUNCTION : 1));
        break;
    case CT_OP_REDUCE:
    case CT_OP_APPLY:
    case CT_OP_CALL:
    case CT_OP_LOOKUP:
    case CT_OP_RESCALE:
        add(&phase->instructions, registers);
        break;
    default:
        break;
    }
}

/* Whether a condition comes from a tile's values, as the test for a rare case does. */
static bool follows_reduction(const ct_value *value, int depth)
{
    const ct_op *op = value->op;
    if (op->code == CT_OP_REDUCE || op->code == CT_OP_REDUCE_LANES ||
        op->code == CT_OP_READ_PARTIALS)
        return true;
    for (int i = 0; op->code == CT_OP_MAP && depth > 0 && i < op->operand_count; i++)
        if (follows_reduction(op->operands[i], depth - 1))
            return true;
    return false;
}

static bool is_peeled(const ct_op *loop)
{
    return ct_runs_at_most_once(loop) && loop->next && ct_is_loop(loop->next) &&
           is_same_place(loop, loop->next);
}

/* Copies that fill a cp.async pipeline for the first time are the loop's own. */
static bool is_prologue(const ct_op *op, const ct_op *loop)
{
    return op->code == CT_OP_COMMIT && ct_is_on(op, CT_CP_ASYNC_PIPELINE) &&
           (!loop || !ct_writes_inside(loop, op->gpu->buffer));
}

static void count_region(counter *n, ct_phase *phase, const ct_region *region)
{
    CT_EACH_OP (op, region) {
        if (ct_is_materialised(op))
            count_op(n, phase, op);
        if (!op->regions[0] || is_prologue(op, ct_loop_of(op)) || (ct_is_loop(op) && is_peeled(op)))
            continue;
        bool is_rare = op->code == CT_OP_IF && follows_reduction(op->operands[0], SEARCH_DEPTH) &&
                       ct_contains(op, CT_OP_FOR) && !ct_contains(op, CT_OP_MMA_ASYNC) &&
                       !ct_contains(op, CT_OP_MMA);
        /* Most tiles of scores need no mask. */
        if (!is_rare && op->code != CT_OP_SCALE_SCORES)
            count_region(n, ct_is_loop(op) ? phase_of(n, op, phase) : phase, op->regions[0]);
        if (op->regions[1] && op->code != CT_OP_FOR_TILES)
            count_region(n, phase, op->regions[1]);
    }
}

static void count_occupancy(const ct_gpu_kernel *g, ct_cost *cost)
{
    const ct_target *target = &g->target;
    int warps = ct_consumer_warps(&g->config) + g->config.producer_warps;
    int needed = ct_register_demand(g);
    int each = ct_producer_registers(g)
                   ? ct_starting_registers(g)
                   : ct_min(ct_round_up(needed, CT_REGISTER_STEP), ct_consumer_registers(g));
    int by_memory = (target->shared_limit + CT_RESERVED_SHARED_BYTES) /
                    (g->shared_bytes + CT_RESERVED_SHARED_BYTES);
    int by_warps = ct_min(target->resident_warps, target->registers / (each * CT_WARP)) / warps;
    cost->resident_blocks = ct_max(ct_min(ct_min(by_memory, by_warps), target->resident_blocks), 1);
    cost->spilled_registers = ct_max(needed - ct_consumer_registers(g), 0);
}

void ct_count_cost(const ct_gpu_kernel *g, const ct_kernel *source, ct_cost *cost)
{
    const ct_config *config = &g->config;
    const ct_amount one = {.factor = 1, .divisor = 1};
    /* Analyses allocate in the kernel's compilation, which other threads may share. */
    ct_kernel own = *source;
    own.c = g->c;
    counter n = {g, source, ct_address_dependences(g->kernel), ct_partition_dependences(&own),
                 .cost = cost};
    *cost = (ct_cost){.dimension_count = source->partition.count,
                      .phase_count = 1,
                      .phases[0] = {.tiling = {one, 1}, .repeats = one},
                      .warps = config->warps,
                      .consumer_groups = config->consumer_groups,
                      .cluster = config->cluster,
                      .is_persistent = config->producer_warps > 0,
                      .pairs_only_if_ragged = config->pairs_only_if_ragged,
                      .has_raster = config->raster_group > 1};
    for (int d = 0; d < cost->dimension_count; d++) {
        const ct_op *partition = source->partition.at[d].op;
        cost->partition[d] =
            (ct_tiling){ct_guess_blocks(partition), partition->width * config->merged_blocks[d]};
        if (ct_is_ragged(source, d)) {
            cost->ragged = 1 + d;
            cost->segments = ct_guess_segments(source, partition);
        }
    }
    for (int i = 0; i < config->multicast.count; i++)
        cost->multicast |= 1U << config->multicast.at[i];
    count_region(&n, cost->phases, g->kernel->body);
    count_occupancy(g, cost);
}
