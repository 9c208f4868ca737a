/* A launch runs in waves of work tiles. In a wave, an iteration takes as long as the busiest unit
 * needs for it: tensor cores, schedulers, shared memory, the SM's link to L2, L2, or device memory;
 * or as long as one warp's own chain of work. A card's limit on power bounds the whole. */
#include "runtime/choose/estimate.h"

#include "support/modes.h"

#include <math.h>

const ct_model ct_fitted_model = {
#define VALUE(name, value) .name = (value),
    CT_MODEL_CONSTANTS(VALUE)
#undef VALUE
};

enum {
    SCHEDULERS = 4, /* of one SM */
    WGMMA_RATE = 2048,
    GPC_PROCESSORS = 16, /* a cluster lies within one such group of SMs */
    SPILL_PENALTY = 4,
};

/* One iteration of one thread block. */
typedef struct {
    double trips;
    double busy;     /* the SM's units, which its resident blocks share */
    double chain;    /* however many others are resident */
    double l2_bytes; /* without multicast */
    double multicast_bytes[2];
    double memory_bytes; /* its share of what the whole launch moves */
    double energy;
} iteration;

typedef struct {
    const ct_model *model;
    const ct_target *target;
    const ct_cost *cost;
    const ct_sizes *sizes;
    const int *clusters;
    double along[CT_MAX_PARTITION], filled[CT_MAX_PARTITION], work_tiles;
    double memory_rate; /* of the whole card */
    iteration phases[CT_MAX_PHASES];
} launch;

static double least(double x, double y)
{
    return x < y ? x : y;
}

static double most(double x, double y)
{
    return x > y ? x : y;
}

/* The larger, and a little more where the two are close, as units seldom overlap perfectly. */
static double slower(double x, double y)
{
    x *= x, y *= y;
    x *= x, y *= y;
    return sqrt(sqrt(sqrt(x * x + y * y)));
}

static double evaluate(const ct_amount *amount, const ct_sizes *sizes)
{
    double above = (double)amount->factor, below = (double)amount->divisor;
    for (uint64_t left = amount->times; left; left &= left - 1)
        above *= (double)sizes->values[__builtin_ctzll(left)];
    for (uint64_t left = amount->over; left; left &= left - 1)
        below *= (double)sizes->values[__builtin_ctzll(left)];
    return least(most(above / most(below, 1), 1), (double)CT_MAX_EXTENT);
}

static double count_trips(const launch *l, const ct_phase *phase, double *filled)
{
    double length = evaluate(&phase->tiling.length, l->sizes), width = (double)phase->tiling.width;
    double trips = ceil(length / width);
    int last = l->cost->dimension_count - 1;
    *filled = length / (trips * width);
    if (phase->is_triangular && last >= 0) {
        const ct_tiling *rows = &l->cost->partition[last];
        double tiles = l->along[last], height = (double)rows->width;
        double hidden = (tiles - 1) * most(l->filled[last] * tiles - tiles / 2, 0) * height / tiles;
        trips = most(trips - hidden / width + (rows->width % phase->tiling.width ? 0.5 : 0), 1);
    }
    return trips * evaluate(&phase->repeats, l->sizes);
}

/* Gives the bytes that the SM takes in. */
static double count_loads(const launch *l, const ct_phase *phase, double filled, iteration *it)
{
    const ct_model *m = l->model;
    double fetched = 0;
    for (const ct_stream *s = phase->loads; s < phase->loads + CT_MAX_STREAMS && s->bytes; s++) {
        double bytes = s->bytes * filled, sharers = 1;
        for (int d = 0; d < l->cost->dimension_count; d++) {
            bytes *= s->dimensions >> d & 1 ? l->filled[d] : 1;
            sharers *= s->dimensions >> d & 1 ? 1 : l->along[d];
        }
        double moved = s->row_extents & l->sizes->ragged ? bytes * (1 + m->ragged_rows) : bytes;
        fetched += moved + (s->bytes - bytes) * m->padding_share;
        it->l2_bytes += moved;
        it->memory_bytes += bytes / sharers;
        int entry = 0;
        for (unsigned left = l->cost->multicast; left && entry < 2; left &= left - 1, entry++)
            if (!(s->dimensions & left & -left))
                it->multicast_bytes[entry] += moved;
    }
    return fetched;
}

static iteration weigh_phase(const launch *l, const ct_phase *phase)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    double filled, stored = phase->stored_bytes;
    iteration it = {.trips = count_trips(l, phase, &filled)};
    double fetched = count_loads(l, phase, filled, &it);
    for (int d = 0; d < cost->dimension_count; d++)
        stored *= l->filled[d];
    it.l2_bytes += stored;
    it.memory_bytes += stored;

    double turns = most((double)cost->warps / SCHEDULERS, 1); /* of warps at each scheduler */
    double rate = cost->has_wgmma ? WGMMA_RATE * m->tensor_efficiency
                                  : l->target->mma_rate * m->sync_efficiency;
    double tensor = (double)phase->products / rate;
    double own_dots = most(tensor * SCHEDULERS / cost->warps,
                           phase->dots * (cost->has_wgmma ? m->least_wgmma : m->least_mma));
    double own_rest = phase->instructions * m->dependent_issue + phase->barriers * m->barrier;
    double issue = (phase->instructions + phase->dots) * turns * m->issue;
    double link = fetched / m->fetch_rate + phase->boxes * m->box + stored / m->store_rate +
                  phase->scattered_stores * m->scattered_store;
    it.busy = slower(slower(tensor, issue), slower(phase->shared_bytes / m->shared_rate, link));
    it.chain =
        m->iteration + phase->round_trips * m->memory_latency +
        (phase->is_serial ? own_dots + own_rest + m->drain
                          : most(own_dots, own_rest) + m->overlap * least(own_dots, own_rest));
    if (phase->stages && phase != cost->phases)
        it.chain = slower(it.chain, m->pipeline_latency / most(phase->stages - 1, 1));
    it.energy = tensor * m->tensor_energy + phase->shared_bytes * m->shared_energy +
                it.memory_bytes * m->memory_energy;
    return it;
}

/* A launch pairs thread blocks along each dimension that has an even number of work tiles. */
static double l2_bytes_of(const launch *l, const iteration *it, int split)
{
    double bytes = it->l2_bytes;
    int entry = 0;
    for (unsigned left = l->cost->multicast; left && entry < 2 && split == 1;
         left &= left - 1, entry++)
        if ((int64_t)l->along[__builtin_ctz(left)] % 2 == 0)
            bytes = least(bytes,
                          it->l2_bytes - it->multicast_bytes[entry] * l->model->multicast_saving);
    return bytes;
}

static double time_iteration(const launch *l, const iteration *it, double blocks, int split)
{
    double processors = l->target->processors;
    double on_chip = slower(ceil(blocks / processors) * it->busy, it->chain);
    double l2 = blocks * l2_bytes_of(l, it, split) / (processors * l->model->l2_rate);
    return slower(on_chip, slower(l2, blocks * it->memory_bytes / l->memory_rate));
}

/* Of a persistent grid's waves, only the last is split. */
static double time_wave(const launch *l, double tiles, int split, bool is_last)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    double parts = is_last || !cost->is_persistent ? split : 1, blocks = tiles * cost->cluster,
           loops = 0;
    for (int p = 1; p < cost->phase_count; p++) {
        const iteration *it = &l->phases[p];
        double trips = cost->phases[p].can_split ? ceil(it->trips / parts) : it->trips;
        loops += trips * time_iteration(l, it, blocks * parts, split);
    }
    double rest = time_iteration(l, l->phases, blocks, split);
    if (!cost->is_persistent)
        rest = slower(rest, blocks * parts * m->block_start / l->target->processors);
    else if (is_last)
        rest += m->tile;
    else
        rest =
            (rest + m->tile) * (cost->consumer_groups > 1 ? m->ping_pong_share : m->stagger_share);
    if (parts > 1)
        rest += m->exchange + cost->partial_bytes / m->exchange_rate + parts * m->exchange_block;
    return loops + rest;
}

/* The clusters of a size that the card holds at once. */
static double count_clusters(const launch *l, int size)
{
    int processors = l->target->processors, resident = l->cost->resident_blocks;
    if (l->clusters)
        return l->clusters[size];
    if (size <= 2)
        return (double)(processors * resident / size);
    return (double)(processors / GPC_PROCESSORS * (GPC_PROCESSORS * resident / size));
}

static double time_launch(const launch *l, double at_once, int split)
{
    const ct_model *m = l->model;
    double full = ceil(l->work_tiles / at_once) - 1, energy = 0;
    double cycles = time_wave(l, l->work_tiles - full * at_once, split, true);
    if (full > 0)
        cycles += full * time_wave(l, at_once, split, false);
    for (const iteration *it = l->phases; it < l->phases + l->cost->phase_count; it++)
        energy += it->trips * (it->energy + l2_bytes_of(l, it, split) * m->l2_energy);
    energy *= l->work_tiles * l->cost->cluster / l->target->processors;
    return slower(cycles, most(energy - m->burst, 0)) + m->launch +
           (split > 1 || l->cost->cluster > 1 ? m->cluster_launch : 0);
}

static bool can_split(const ct_cost *cost)
{
    for (int p = 1; p < cost->phase_count; p++)
        if (cost->phases[p].can_split)
            return true;
    return false;
}

/* The work tiles of a full wave; 0 if the last wave's would not each have a cluster. */
static double count_at_once(const launch *l, int split)
{
    double clusters = count_clusters(l, split > 1 ? split : l->cost->cluster);
    if (split == 1)
        return most(clusters, 1);
    if (clusters == 0 || !l->cost->is_persistent)
        return clusters;
    double at_once = clusters * split, full = ceil(l->work_tiles / at_once) - 1;
    return l->work_tiles - full * at_once <= clusters ? at_once : 0;
}

/* As a launch does, takes the most that it can for a split that is given. */
static int find_split(const launch *l, int given, double *cycles)
{
    int most_split = !can_split(l->cost) ? 1 : given ? given : CT_MAX_SPLIT, best = 1;
    while (most_split > 1 && count_at_once(l, most_split) == 0)
        most_split--;
    *cycles = INFINITY;
    for (int split = given ? most_split : 1, losses = 0; split <= most_split && losses < 3;
         split++) {
        double at_once = count_at_once(l, split);
        double own = at_once > 0 ? time_launch(l, at_once, split) : INFINITY;
        losses = own < *cycles ? 0 : losses + 1;
        best = own < *cycles ? split : best;
        *cycles = least(own, *cycles);
    }
    return best;
}

ct_estimate ct_estimate_time(const ct_model *model, const ct_target *target, const ct_cost *cost,
                             const ct_sizes *sizes, int split, const int *clusters)
{
    if (cost->phase_count == 0)
        return (ct_estimate){.split = 1};
    CT_DEFAULT_ARITHMETIC();
    double hertz = target->megahertz * 1e6;
    launch l = {model,
                target,
                cost,
                sizes,
                clusters,
                .work_tiles = 1,
                .memory_rate = target->memory_rate * 1e9 * model->memory_efficiency / hertz};
    for (int d = 0; d < cost->dimension_count; d++) {
        double tiles =
            evaluate(&cost->partition[d].length, sizes) / (double)cost->partition[d].width;
        l.along[d] = ceil(tiles);
        l.filled[d] = tiles / l.along[d];
        l.work_tiles = least(l.work_tiles * l.along[d], (double)CT_MAX_EXTENT);
    }
    for (int p = 0; p < cost->phase_count; p++)
        l.phases[p] = weigh_phase(&l, &cost->phases[p]);

    double best;
    int chosen = find_split(&l, split, &best);
    double at_once = count_at_once(&l, chosen), waves = ceil(l.work_tiles / at_once);
    double last_blocks = (l.work_tiles - (waves - 1) * at_once) * cost->cluster * chosen;
    /* Spills always lose to code without them, and few lose to many. */
    if (cost->spilled_registers)
        best *= SPILL_PENALTY + cost->spilled_registers;
    return (ct_estimate){.seconds = best / hertz,
                         .split = chosen,
                         .work_tiles = (int64_t)l.work_tiles,
                         .waves = (int64_t)waves,
                         .idle_processors = (int)most(target->processors - last_blocks, 0)};
}
