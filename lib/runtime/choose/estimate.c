/* A launch runs in waves of work tiles. In a wave, an iteration takes as long as the busiest unit
 * needs for it: an SM's tensor cores, schedulers, shared memory or link; the link from L2 to a
 * group of SMs; or device memory. It also takes as long as one warp's own chain of work. A card's
 * limit on power bounds the whole. */
#include "runtime/choose/estimate.h"

#include "runtime/launch/grid.h"

#include <limits.h>
#include <math.h>

const ct_model ct_fitted_model = {
#define VALUE(name, value) .name = (value),
    CT_MODEL_CONSTANTS(VALUE)
#undef VALUE
};

enum {
    SCHEDULERS = 4, /* of one SM */
    WGMMA_RATE = 2048,
    MOST_MERGED = 8, /* requests for one cache line that a group is taken to have at once */
    MOST_REREADS = 2,
    MOST_LOSSES = 3, /* in a row, after which larger splits are not tried */
    SPILL_PENALTY = 4,
};

/* One iteration of one thread block. */
typedef struct {
    double trips, most_trips; /* of the average work tile, and of the longest */
    double busy;              /* the SM's units, which its resident blocks share */
    double chain;             /* of a warp that has its scheduler to itself */
    double issue;             /* what each other warp there takes of that scheduler */
    struct {
        double bytes, sharers, merging;
    } loads[CT_MAX_STREAMS];
    double stored_bytes;
    double memory_bytes;  /* its share of what the whole launch moves */
    double drifted_bytes; /* what it may fetch again, once its sharers are far ahead */
    double energy;
} iteration;

typedef struct {
    const ct_model *model;
    const ct_target *target;
    const ct_cost *cost;
    const ct_sizes *sizes;
    const int *clusters;
    double along[CT_MAX_PARTITION], filled[CT_MAX_PARTITION], work_tiles;
    double segments[CT_MAX_PARTITION]; /* that have tiles; 1 unless the dimension is ragged */
    double memory_rate;                /* of the whole card */
    int nearest; /* the dimension along which neighbouring work tiles differ */
    ct_pairing pairing;
    unsigned pairable[2]; /* its dimensions, as bits */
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

/* ---- One iteration ---- */

/* Gives the share of the loop's tiles that its range fills. */
static double count_trips(const launch *l, const ct_phase *phase, iteration *it)
{
    double length = evaluate(&phase->tiling.length, l->sizes), width = (double)phase->tiling.width;
    double trips = ceil(length / width), repeats = evaluate(&phase->repeats, l->sizes), skipped = 0;
    int last = l->cost->dimension_count - 1;
    if (phase->is_triangular && last >= 0) {
        int64_t height = l->cost->partition[last].width;
        skipped = (l->along[last] / l->segments[last] - 1) * (l->filled[last] - 0.5) *
                      (double)height / width -
                  (height % phase->tiling.width ? 0.5 : 0);
    }
    it->most_trips = trips * repeats;
    it->trips = least(most(trips - skipped, 1), trips) * repeats;
    return length / (trips * width);
}

static int row_alignment(const launch *l, const ct_stream *stream)
{
    if (stream->row_extents & l->sizes->very_ragged)
        return stream->element_bytes * CT_SECTOR_ELEMENTS / 2;
    return stream->row_extents & l->sizes->ragged ? CT_SECTOR_BYTES : CT_LINE_BYTES;
}

/* Gives the bytes that the SM takes in. */
static double count_loads(const launch *l, const ct_phase *phase, double filled, iteration *it)
{
    const ct_model *m = l->model;
    double fetched = 0;
    for (int i = 0; i < CT_MAX_STREAMS && phase->loads[i].bytes; i++) {
        const ct_stream *s = &phase->loads[i];
        double bytes = s->bytes * filled, sharers = 1, fullest = s->bytes;
        for (int d = 0; d < l->cost->dimension_count; d++) {
            bool varies = s->dimensions >> d & 1;
            bytes *= varies ? l->filled[d] : 1;
            fullest *= varies && l->along[d] == 1 ? l->filled[d] : 1;
            sharers *=
                varies ? 1 : l->along[d] / (s->dimensions & ct_segment_bit(d) ? l->segments[d] : 1);
        }
        int alignment = row_alignment(l, s);
        double waste = alignment < CT_SECTOR_BYTES ? m->unaligned_waste
                       : alignment < CT_LINE_BYTES ? m->ragged_waste
                                                   : 0;
        double merging = s->dimensions >> l->nearest & 1 ? m->far_merging : m->near_merging;
        fetched += fullest * (1 + waste * m->wasted_fetch);
        double moved = bytes * (1 + m->row_start * s->rows / s->bytes);
        it->memory_bytes += moved / sharers;
        it->drifted_bytes += moved * least(sharers - 1, MOST_REREADS) / sharers;
        it->loads[i].bytes = bytes * (1 + waste);
        it->loads[i].sharers = sharers;
        it->loads[i].merging = merging * (alignment < CT_SECTOR_BYTES ? 0
                                          : alignment < CT_LINE_BYTES ? m->ragged_merging
                                                                      : 1);
    }
    return fetched;
}

/* From one warp's start of an iteration to its start of the next. */
static double time_chain(const launch *l, const ct_phase *phase, double tensor)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    bool is_loop = phase != cost->phases;
    double dots = most(tensor * SCHEDULERS / cost->warps,
                       phase->dots * (cost->has_wgmma ? m->least_wgmma : m->least_mma));
    double rest = phase->instructions * (cost->has_wgmma ? m->issue_beside_wgmma
                                         : phase->dots   ? m->issue_beside_mma
                                                         : m->dependent_issue) +
                  phase->barriers * m->barrier;
    double chain = phase->is_serial ? dots + rest + m->drain
                                    : most(dots, rest) + m->overlap * least(dots, rest);
    chain += phase->round_trips * m->memory_latency;
    if (phase->boxes && is_loop)
        chain = slower(chain, m->producer + phase->boxes * m->box);
    double latency = cost->is_persistent ? m->tma_latency : m->copy_latency;
    if (phase->stages == 1 && is_loop)
        chain += latency * m->lone_stage;
    else if (phase->stages && is_loop)
        chain = slower(chain, latency / (phase->stages - 1));
    return chain;
}

static iteration weigh_phase(const launch *l, const ct_phase *phase)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    iteration it = {.stored_bytes = phase->stored_bytes};
    double fetched = count_loads(l, phase, count_trips(l, phase, &it), &it);
    for (int d = 0; d < cost->dimension_count; d++)
        it.stored_bytes *= l->filled[d];
    it.memory_bytes += it.stored_bytes * (1 + m->stored_row_start * phase->stored_rows /
                                                  most(phase->stored_bytes, 1));

    double turns = most((double)cost->warps / SCHEDULERS, 1); /* of warps at each scheduler */
    double rate = cost->has_wgmma ? WGMMA_RATE * m->wgmma_efficiency
                                  : l->target->mma_rate * m->mma_efficiency;
    double tensor = (double)phase->products / rate;
    double issue = (phase->instructions + phase->dots) * turns *
                   (cost->has_wgmma ? m->wgmma_issue
                    : phase->dots   ? m->mma_issue
                                    : m->issue);
    double computing =
        slower(tensor, issue) + (cost->has_wgmma ? 0 : m->mma_contention * least(tensor, issue));
    double link =
        fetched / m->fetch_rate + it.stored_bytes / m->store_rate +
        phase->scattered_stores * (cost->has_wgmma ? m->fragment_store : m->scattered_store);
    it.busy = slower(computing, slower(phase->shared_bytes / m->shared_rate, link));
    it.issue = issue / turns;
    it.chain = time_chain(l, phase, tensor) + (phase->round_trips ? fetched / m->fetch_rate : 0);
    it.energy = tensor * m->tensor_energy + phase->shared_bytes * m->shared_energy +
                it.memory_bytes * m->memory_energy;
    return it;
}

/* ---- The card ---- */

/* The clusters of a size that the card holds at once, with at most `limit` in each group. */
static int count_in_groups(const launch *l, int size, int limit)
{
    int processors = l->target->processors, resident = l->cost->resident_blocks, count = 0;
    for (const unsigned char *group = l->target->groups; group && *group; group++)
        count += *group >= size ? (int)least(*group * resident / size, limit) : 0;
    int each = processors < CT_GROUP_PROCESSORS ? processors : CT_GROUP_PROCESSORS;
    if (!l->target->groups && each >= size)
        count = processors / each * (int)least(each * resident / size, limit);
    return count;
}

static double count_clusters(const launch *l, int size)
{
    if (l->clusters && size > 1)
        return l->clusters[size];
    return size <= 2 ? l->target->processors * l->cost->resident_blocks / size
                     : count_in_groups(l, size, INT_MAX);
}

static void find_shared_loads(launch *l)
{
    const ct_cost *cost = l->cost;
    ct_pairing *pairing = &l->pairing;
    *pairing = (ct_pairing){.work_tiles = (int64_t)l->work_tiles,
                            .row_alignment = CT_LINE_BYTES,
                            .only_if_ragged = cost->pairs_only_if_ragged};
    l->pairable[0] = cost->multicast & -cost->multicast;
    l->pairable[1] = cost->multicast - l->pairable[0];
    for (int entry = 0; entry < 2 && l->pairable[entry]; entry++) {
        pairing->along[entry] = (int64_t)l->along[__builtin_ctz(l->pairable[entry])];
        for (const ct_phase *phase = cost->phases + 1; phase < cost->phases + cost->phase_count;
             phase++) {
            for (const ct_stream *s = phase->loads; s < phase->loads + CT_MAX_STREAMS; s++) {
                if (!s->bytes || s->dimensions & l->pairable[entry])
                    continue;
                pairing->bytes[entry] += s->bytes;
                pairing->row_alignment = (int)least(pairing->row_alignment, row_alignment(l, s));
            }
        }
    }
}

/* How a launch forms its clusters. */
typedef struct {
    int split, neighbours;
    unsigned paired; /* the dimensions along which those neighbours share their loads */
    double at_once;  /* the work tiles of a full wave; 0 if the last wave's would lack clusters */
} grid;

static grid shape_grid(const launch *l, int split)
{
    grid g = {split, .neighbours = 1};
    double clusters = count_clusters(l, split > 1 ? split : l->cost->cluster);
    if (split > 1 && (clusters == 0 || (l->cost->is_persistent &&
                                        fmod(l->work_tiles - 1, clusters * split) >= clusters)))
        return g;
    if (l->cost->multicast) {
        ct_pairing pairing = l->pairing;
        pairing.split = split;
        for (int i = 0; i < CT_COUNT_OF(pairing.at_once) && split << i <= CT_MAX_SPLIT; i++)
            pairing.at_once[i] = (int64_t)count_clusters(l, split << i);
        for (unsigned left = ct_choose_pairs(&pairing); left; left &= left - 1)
            g.paired |= l->pairable[__builtin_ctz(left)];
        g.neighbours = 1 << __builtin_popcount(g.paired);
        clusters = (double)(pairing.at_once[g.neighbours / 2] * g.neighbours);
    }
    g.at_once = most(l->cost->is_persistent ? clusters * split : clusters, 1);
    return g;
}

/* How one wave lies on the card. */
typedef struct {
    double blocks;
    double group_blocks; /* in the fullest group */
    double neighbours;   /* the blocks there that are at the same iteration of their tiles */
    unsigned paired;
    bool is_clustered;
} wave;

/* Of work tiles that each have `size` blocks. */
static wave place_wave(const launch *l, const grid *g, double tiles, int size)
{
    double each = most(tiles * CT_GROUP_PROCESSORS / l->target->processors, 1);
    int together = g->split > 1 ? g->neighbours : 1, cluster = size * together;
    if (cluster > 2) {
        int fullest = (int)each / together,
            limit = 2 * CT_GROUP_PROCESSORS * l->cost->resident_blocks / cluster;
        while (fullest < limit && count_in_groups(l, cluster, fullest) * together < tiles)
            fullest++;
        each = most(fullest * together * l->model->fullest_group +
                        each * (1 - l->model->fullest_group),
                    together);
    }
    return (wave){tiles * size, each * size, each, g->paired, g->split > 1};
}

/* What one block's iteration takes from L2. */
static double l2_bytes(const launch *l, int p, const wave *w)
{
    const iteration *it = &l->phases[p];
    double bytes = it->stored_bytes;
    for (int i = 0; i < CT_MAX_STREAMS && it->loads[i].bytes > 0; i++) {
        double others = least(least(it->loads[i].sharers, w->neighbours), MOST_MERGED) - 1;
        if (w->paired && p > 0)
            bytes += it->loads[i].bytes * (w->paired & ~l->cost->phases[p].loads[i].dimensions
                                               ? l->model->multicast_share
                                               : 1);
        else /* requests from a cluster never merge */
            bytes +=
                it->loads[i].bytes / (1 + it->loads[i].merging * !w->is_clustered * sqrt(others));
    }
    return bytes;
}

static double time_iteration(const launch *l, int p, const wave *w)
{
    const iteration *it = &l->phases[p];
    double resident = ceil(w->blocks / l->target->processors);
    double others = most(resident * l->cost->warps / SCHEDULERS - 1, 0);
    double on_chip =
        slower(resident * it->busy, it->chain + others * it->issue * l->model->crowding);
    double l2 = w->group_blocks * l2_bytes(l, p, w) / l->model->group_rate;
    /* Groups of SMs that wait for their links differ in speed, and so drift apart. */
    double passed = w->blocks * it->memory_bytes * it->trips * w->neighbours / w->group_blocks;
    double drift = w->is_clustered * l->model->drift * passed / (passed + l->model->cached_bytes) *
                   l2 / most(l2 + on_chip, 1);
    double memory = w->blocks * (it->memory_bytes + drift * it->drifted_bytes) / l->memory_rate;
    return slower(on_chip, slower(l2, memory));
}

/* A persistent grid evens out its work tiles' lengths in pairs of waves, and splits the last wave.
 */
typedef enum { EARLIER, LAST, LAST_UNPAIRED } turn;

static double time_wave(const launch *l, const grid *g, double tiles, turn when, double *energy)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    int parts = when == EARLIER ? 1 : g->split;
    wave whole = place_wave(l, g, tiles, cost->cluster), shared = whole;
    if (parts > 1)
        shared = place_wave(l, g, tiles, parts);
    double loops = 0, spent = l->phases->energy + l2_bytes(l, 0, &whole) * m->l2_energy;
    for (int p = 1; p < cost->phase_count; p++) {
        const iteration *it = &l->phases[p];
        double trips = when == LAST_UNPAIRED ? it->most_trips : it->trips;
        trips = cost->phases[p].can_split ? ceil(trips / parts) : trips;
        loops += trips * time_iteration(l, p, &shared);
        spent += it->trips * (it->energy + l2_bytes(l, p, &shared) * m->l2_energy);
    }
    *energy = spent * whole.blocks / l->target->processors;

    double rest = time_iteration(l, 0, &whole);
    if (!cost->is_persistent)
        rest = slower(rest, shared.blocks * m->block_start / l->target->processors);
    else if (when == EARLIER)
        rest *= cost->consumer_groups > 1 ? m->ping_pong_share : m->stagger_share;
    else
        rest /= parts;
    if (parts > 1)
        rest += cost->partial_bytes / m->exchange_rate + parts * m->exchange_block;
    return loops + rest;
}

/* A persistent grid's blocks take their work tiles in step. */
static double time_rounds(const launch *l, const grid *g, double *energy)
{
    double full = ceil(l->work_tiles / g->at_once) - 1, each_energy = 0;
    double cycles = time_wave(l, g, l->work_tiles - full * g->at_once,
                              fmod(full, 2) == 0 ? LAST_UNPAIRED : LAST, energy);
    if (full > 0)
        cycles += full * time_wave(l, g, g->at_once, EARLIER, &each_energy);
    *energy += full * each_energy;
    return cycles;
}

/* Any other grid's start whenever an SM has room, so waves blur into each other. */
static double time_grid(const launch *l, const grid *g, double *energy)
{
    double resident = l->cost->resident_blocks;
    double waves = most(ceil(l->work_tiles / g->at_once * resident) / resident, 1);
    double cycles =
        time_wave(l, g, l->work_tiles / waves, waves < 2 ? LAST_UNPAIRED : LAST, energy);
    *energy *= waves;
    for (int p = 1; p < l->cost->phase_count && waves < 2; p++)
        if (l->cost->phases[p].is_triangular) /* the short ones run beside the longest */
            return cycles;
    return cycles * waves;
}

static double time_launch(const launch *l, const grid *g)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    double energy,
        cycles = cost->is_persistent ? time_rounds(l, g, &energy) : time_grid(l, g, &energy);
    double start = m->launch + (cost->is_persistent ? m->pipeline_start : 0) +
                   (cost->warps * cost->consumer_groups > SCHEDULERS ? m->wide_start : 0) +
                   (g->split > 1 || cost->cluster > 1 || g->paired ? m->cluster_start : 0);
    /* Code that stays in the first stages of a pipeline gains nothing from larger ones. */
    if (cost->is_persistent && cost->phase_count > 1)
        start += m->first_stage * l->phases[1].busy;
    return slower(cycles, most(energy - m->burst, 0)) + start;
}

static bool can_split(const ct_cost *cost)
{
    for (int p = 1; p < cost->phase_count; p++)
        if (cost->phases[p].can_split)
            return true;
    return false;
}

/* As a launch does, takes the most that it can for a split that is given. */
static grid find_split(const launch *l, int given, double *cycles)
{
    int most_split = !can_split(l->cost) ? 1 : given ? given : CT_MAX_SPLIT;
    while (given && most_split > 1 && shape_grid(l, most_split).at_once == 0)
        most_split--;
    grid best = shape_grid(l, given ? most_split : 1);
    *cycles = time_launch(l, &best);
    for (int split = best.split + 1, losses = 0; split <= most_split && losses < MOST_LOSSES;
         split++) {
        grid g = shape_grid(l, split);
        double own = g.at_once > 0 ? time_launch(l, &g) : INFINITY;
        losses = own < *cycles ? 0 : losses + 1;
        best = own < *cycles ? g : best;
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
    double hertz = target->megahertz * 1e6, cycles;
    launch l = {model,
                target,
                cost,
                sizes,
                clusters,
                .work_tiles = 1,
                .memory_rate = target->memory_rate * 1e9 * model->memory_efficiency / hertz};
    for (int d = 0; d < cost->dimension_count; d++) {
        double length = evaluate(&cost->partition[d].length, sizes);
        double tiles = length / (double)cost->partition[d].width;
        /* Each further segment leaves half a tile empty, on average. */
        l.segments[d] = cost->ragged == 1 + d ? least(evaluate(&cost->segments, sizes), length) : 1;
        l.along[d] = ceil(most(tiles + (l.segments[d] - 1) / 2, l.segments[d]));
        l.filled[d] = tiles / l.along[d];
        l.work_tiles = least(l.work_tiles * l.along[d], (double)CT_MAX_EXTENT);
        bool is_behind_raster = cost->has_raster && d > 0 && d == cost->dimension_count - 1 &&
                                l.nearest == d - 1 && l.along[d - 1] > 1;
        if (l.along[d] > 1 && !is_behind_raster)
            l.nearest = d;
    }
    for (int p = 0; p < cost->phase_count; p++)
        l.phases[p] = weigh_phase(&l, &cost->phases[p]);
    find_shared_loads(&l);

    grid g = find_split(&l, split, &cycles);
    double waves = ceil(l.work_tiles / g.at_once);
    double last_blocks = (l.work_tiles - (waves - 1) * g.at_once) * cost->cluster * g.split;
    /* Spills always lose to code without them, and few lose to many. */
    if (cost->spilled_registers)
        cycles *= SPILL_PENALTY + cost->spilled_registers;
    return (ct_estimate){.seconds = cycles / hertz,
                         .split = g.split,
                         .work_tiles = (int64_t)l.work_tiles,
                         .waves = (int64_t)waves,
                         .idle_processors = (int)most(target->processors - last_blocks, 0)};
}
