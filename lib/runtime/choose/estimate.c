/* A launch runs in waves of work tiles. In a wave, an iteration takes as long as the busiest unit
 * needs for it: an SM's tensor cores, schedulers, shared memory or link; the link from L2 to a
 * group of SMs; or device memory. It also takes as long as one warp's own chain of work. A card's
 * limit on power bounds the whole. */
#include "runtime/choose/iteration.h"

#include <limits.h>
#include <math.h>

const ct_model ct_fitted_model = {
#define VALUE(name, value) .name = (value),
    CT_MODEL_CONSTANTS(VALUE)
#undef VALUE
};

enum {
    MOST_MERGED = 8,       /* requests for one cache line that a group is taken to have at once */
    LEAST_SPLIT_TRIPS = 5, /* a pipeline has all of a shorter loop's loads in flight at once */
    MOST_LOSSES = 3,       /* in a row, after which larger splits are not tried */
    SPILL_PENALTY = 4,
};

static int fewer(int x, int y)
{
    return x < y ? x : y;
}

/* The clusters of a size that the card holds at once, with at most `limit` in each group. */
static int count_in_groups(const ct_modelled_launch *l, int size, int limit)
{
    int processors = l->target->processors, resident = l->cost->resident_blocks, count = 0;
    for (const unsigned char *group = l->target->groups; group && *group; group++)
        count += *group >= size ? fewer(*group * resident / size, limit) : 0;
    int each = fewer(processors, CT_GROUP_PROCESSORS);
    if (!l->target->groups && each >= size)
        count = processors / each * fewer(each * resident / size, limit);
    return count;
}

static double count_clusters(const ct_modelled_launch *l, int size)
{
    if (l->clusters && size > 1)
        return l->clusters[size];
    return size <= 2 ? l->target->processors * l->cost->resident_blocks / size
                     : count_in_groups(l, size, INT_MAX);
}

static void find_shared_loads(ct_modelled_launch *l)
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
                pairing->row_alignment =
                    (int)ct_least(pairing->row_alignment, ct_row_alignment(l, s));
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

static grid shape_grid(const ct_modelled_launch *l, int split)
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
        clusters =
            (double)(pairing.at_once[__builtin_popcount(g.paired)] << __builtin_popcount(g.paired));
    }
    g.at_once = ct_most(l->cost->is_persistent ? clusters * split : clusters, 1);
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
static wave place_wave(const ct_modelled_launch *l, const grid *g, double tiles, int size)
{
    double each = ct_most(tiles * CT_GROUP_PROCESSORS / l->target->processors, 1);
    int together = g->split > 1 ? g->neighbours : 1, cluster = size * together;
    if (cluster > 2) {
        int fullest = (int)each / together,
            limit = 2 * CT_GROUP_PROCESSORS * l->cost->resident_blocks / cluster;
        while (fullest < limit && count_in_groups(l, cluster, fullest) * together < tiles)
            fullest++;
        each = ct_most(fullest * together * l->model->fullest_group +
                           each * (1 - l->model->fullest_group),
                       together);
    }
    return (wave){tiles * size, each * size, each, g->paired, g->split > 1};
}

/* What one block's iteration takes from L2. */
static double l2_bytes(const ct_modelled_launch *l, int p, const wave *w)
{
    const ct_iteration *it = &l->phases[p];
    double bytes = it->stored_bytes;
    for (int i = 0; i < CT_MAX_STREAMS && it->loads[i].bytes > 0; i++) {
        double others = ct_least(ct_least(it->loads[i].sharers, w->neighbours), MOST_MERGED) - 1;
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

static double time_iteration(const ct_modelled_launch *l, int p, const wave *w)
{
    const ct_iteration *it = &l->phases[p];
    double resident = ceil(w->blocks / l->target->processors);
    double others = ct_most(resident * l->cost->warps / CT_SCHEDULERS - 1, 0);
    double on_chip =
        ct_slower(resident * it->busy, it->chain + others * it->issue * l->model->crowding);
    double l2 = w->group_blocks * l2_bytes(l, p, w) / l->model->group_rate;
    /* Groups of SMs that wait for their links differ in speed, and so drift apart. */
    double passed = w->blocks * it->memory_bytes * it->trips * w->neighbours / w->group_blocks;
    double drift = w->is_clustered * l->model->drift * passed / (passed + l->model->cached_bytes) *
                   l2 / ct_most(l2 + on_chip, 1);
    double memory = w->blocks * (it->memory_bytes + drift * it->drifted_bytes) / l->memory_rate;
    return ct_slower(on_chip, ct_slower(l2, memory));
}

/* A persistent grid evens out its work tiles' lengths in pairs of waves, and splits the last wave.
 */
typedef enum { EARLIER, LAST, LAST_UNPAIRED } turn;

static double time_wave(const ct_modelled_launch *l, const grid *g, double tiles, turn when,
                        double *energy)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    int parts = when == EARLIER ? 1 : g->split;
    wave whole = place_wave(l, g, tiles, cost->cluster), shared = whole;
    if (parts > 1)
        shared = place_wave(l, g, tiles, parts);
    double loops = 0, spent = l->phases->energy + l2_bytes(l, 0, &whole) * m->l2_energy;
    for (int p = 1; p < cost->phase_count; p++) {
        const ct_iteration *it = &l->phases[p];
        double trips = when == LAST_UNPAIRED ? it->most_trips : it->trips;
        trips = cost->phases[p].can_split ? ceil(trips / parts) : trips;
        loops += trips * time_iteration(l, p, &shared);
        spent += it->trips * (it->energy + l2_bytes(l, p, &shared) * m->l2_energy);
    }
    *energy = spent * whole.blocks / l->target->processors;

    double rest = time_iteration(l, 0, &whole);
    if (!cost->is_persistent)
        rest = ct_slower(rest, shared.blocks * m->block_start / l->target->processors);
    else if (when == EARLIER)
        rest *= cost->consumer_groups > 1 ? m->ping_pong_share : m->stagger_share;
    else
        rest /= parts;
    if (parts > 1)
        rest += cost->partial_bytes / m->exchange_rate + parts * m->exchange_block;
    return loops + rest;
}

/* A persistent grid's blocks take their work tiles in step. */
static double time_rounds(const ct_modelled_launch *l, const grid *g, double *energy)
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
static double time_grid(const ct_modelled_launch *l, const grid *g, double *energy)
{
    double resident = l->cost->resident_blocks;
    double waves = ct_most(ceil(l->work_tiles / g->at_once * resident) / resident, 1);
    double cycles =
        time_wave(l, g, l->work_tiles / waves, waves < 2 ? LAST_UNPAIRED : LAST, energy);
    *energy *= waves;
    for (int p = 1; p < l->cost->phase_count && waves < 2; p++)
        if (l->cost->phases[p].is_triangular) /* the short ones run beside the longest */
            return cycles;
    return cycles * waves;
}

static double time_launch(const ct_modelled_launch *l, const grid *g)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    double energy,
        cycles = cost->is_persistent ? time_rounds(l, g, &energy) : time_grid(l, g, &energy);
    double start = m->launch + (cost->is_persistent ? m->pipeline_start : 0) +
                   (cost->warps * cost->consumer_groups > CT_SCHEDULERS ? m->wide_start : 0) +
                   (g->split > 1 || cost->cluster > 1 || g->paired ? m->cluster_start : 0);
    /* Code that stays in the first stages of a pipeline gains nothing from larger ones. */
    if (cost->is_persistent && cost->phase_count > 1)
        start += m->first_stage * l->phases[1].busy;
    /* Warpgroups that share a tile stall together, where consumer groups fill each other's gaps. */
    double stalls = cost->has_wgmma && cost->warps > CT_SCHEDULERS ? m->shared_stalls : 0;
    return ct_slower(cycles, ct_most(energy - m->burst, 0)) * (1 + stalls) + start;
}

/* Those of the longest loop that a split can share out; 0 if there is none. */
static double count_shared_trips(const ct_modelled_launch *l)
{
    double trips = 0;
    for (int p = 1; p < l->cost->phase_count; p++)
        trips = ct_most(trips, l->cost->phases[p].can_split ? l->phases[p].most_trips : 0);
    return trips;
}

/* As a launch does, takes the most that it can for a split that is given. */
static grid find_split(const ct_modelled_launch *l, int given, double *cycles)
{
    double trips = count_shared_trips(l);
    int most_split = given && trips > 0          ? given
                     : trips < LEAST_SPLIT_TRIPS ? 1
                                                 : (int)ct_least(trips, CT_MAX_SPLIT);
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
        *cycles = ct_least(own, *cycles);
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
    ct_modelled_launch l = {model,
                            target,
                            cost,
                            sizes,
                            clusters,
                            .work_tiles = 1,
                            .memory_rate =
                                target->memory_rate * 1e9 * model->memory_efficiency / hertz};
    for (int d = 0; d < cost->dimension_count; d++) {
        double length = ct_evaluate_amount(&cost->partition[d].length, sizes);
        double tiles = length / (double)cost->partition[d].width;
        /* Each further segment leaves half a tile empty, on average. */
        l.segments[d] = cost->ragged == 1 + d
                            ? ct_least(ct_evaluate_amount(&cost->segments, sizes), length)
                            : 1;
        l.along[d] = ceil(ct_most(tiles + (l.segments[d] - 1) / 2, l.segments[d]));
        l.filled[d] = tiles / l.along[d];
        l.work_tiles = ct_least(l.work_tiles * l.along[d], (double)CT_MAX_EXTENT);
        bool is_behind_raster = cost->has_raster && d > 0 && d == cost->dimension_count - 1 &&
                                l.nearest == d - 1 && l.along[d - 1] > 1;
        if (l.along[d] > 1 && !is_behind_raster)
            l.nearest = d;
    }
    for (int p = 0; p < cost->phase_count; p++)
        l.phases[p] = ct_weigh_phase(&l, &cost->phases[p]);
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
                         .idle_processors = (int)ct_most(target->processors - last_blocks, 0)};
}
