/* What one iteration of one thread block asks of its SM and of memory. */
#include "runtime/choose/iteration.h"

enum {
    WGMMA_RATE = 2048, /* 16-bit multiply-adds of one SM in a cycle */
    MOST_REREADS = 2,
};

double ct_evaluate_amount(const ct_amount *amount, const ct_sizes *sizes)
{
    double above = (double)amount->factor, below = (double)amount->divisor;
    for (uint64_t left = amount->times; left; left &= left - 1)
        above *= (double)sizes->values[__builtin_ctzll(left)];
    for (uint64_t left = amount->over; left; left &= left - 1)
        below *= (double)sizes->values[__builtin_ctzll(left)];
    return ct_least(ct_most(above / ct_most(below, 1), 1), (double)CT_MAX_EXTENT);
}

/* Gives the share of the loop's tiles that its range fills. */
static double count_trips(const ct_modelled_launch *l, const ct_phase *phase, ct_iteration *it)
{
    double length = ct_evaluate_amount(&phase->tiling.length, l->sizes),
           width = (double)phase->tiling.width;
    double trips = ceil(length / width), repeats = ct_evaluate_amount(&phase->repeats, l->sizes),
           skipped = 0;
    int last = l->cost->dimension_count - 1;
    if (phase->is_triangular && last >= 0) {
        int64_t height = l->cost->partition[last].width;
        skipped = (l->along[last] / l->segments[last] - 1) * (l->filled[last] - 0.5) *
                      (double)height / width -
                  (height % phase->tiling.width ? 0.5 : 0);
    }
    it->most_trips = trips * repeats;
    it->trips = ct_least(ct_most(trips - skipped, 1), trips) * repeats;
    return length / (trips * width);
}

int ct_row_alignment(const ct_modelled_launch *l, const ct_stream *stream)
{
    if (stream->row_extents & l->sizes->very_ragged)
        return stream->element_bytes * CT_SECTOR_ELEMENTS / 2;
    return stream->row_extents & l->sizes->ragged ? CT_SECTOR_BYTES : CT_LINE_BYTES;
}

/* Gives the bytes that the SM takes in. */
static double count_loads(const ct_modelled_launch *l, const ct_phase *phase, double filled,
                          ct_iteration *it)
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
        int alignment = ct_row_alignment(l, s);
        double waste = alignment < CT_SECTOR_BYTES ? m->unaligned_waste
                       : alignment < CT_LINE_BYTES ? m->ragged_waste
                                                   : 0;
        double merging = s->dimensions >> l->nearest & 1 ? m->far_merging : m->near_merging;
        fetched += fullest * (1 + waste * m->wasted_fetch);
        double moved = bytes * (1 + m->row_start * s->rows / s->bytes);
        it->memory_bytes += moved / sharers;
        it->drifted_bytes += moved * ct_least(sharers - 1, MOST_REREADS) / sharers;
        it->loads[i].bytes = bytes * (1 + waste);
        it->loads[i].sharers = sharers;
        it->loads[i].merging = merging * (alignment < CT_SECTOR_BYTES ? 0
                                          : alignment < CT_LINE_BYTES ? m->ragged_merging
                                                                      : 1);
    }
    return fetched;
}

/* From one warp's start of an iteration to its start of the next. */
static double time_chain(const ct_modelled_launch *l, const ct_phase *phase, double tensor)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    bool is_loop = phase != cost->phases;
    double dots = ct_most(tensor * CT_SCHEDULERS / cost->warps,
                          phase->dots * (cost->has_wgmma ? m->least_wgmma : m->least_mma));
    double rest = phase->instructions * (cost->has_wgmma ? m->issue_beside_wgmma
                                         : phase->dots   ? m->issue_beside_mma
                                                         : m->dependent_issue) +
                  phase->barriers * m->barrier;
    double chain = phase->is_serial ? dots + rest + m->drain
                                    : ct_most(dots, rest) + m->overlap * ct_least(dots, rest);
    chain += phase->round_trips * m->memory_latency;
    if (phase->boxes && is_loop)
        chain = ct_slower(chain, m->producer + phase->boxes * m->box);
    double latency = cost->is_persistent ? m->tma_latency : m->copy_latency;
    if (phase->stages == 1 && is_loop)
        chain += latency * m->lone_stage;
    else if (phase->stages && is_loop)
        chain = ct_slower(chain, latency / (phase->stages - 1));
    return chain;
}

ct_iteration ct_weigh_phase(const ct_modelled_launch *l, const ct_phase *phase)
{
    const ct_model *m = l->model;
    const ct_cost *cost = l->cost;
    ct_iteration it = {.stored_bytes = phase->stored_bytes};
    double fetched = count_loads(l, phase, count_trips(l, phase, &it), &it);
    for (int d = 0; d < cost->dimension_count; d++)
        it.stored_bytes *= l->filled[d];
    it.memory_bytes += it.stored_bytes * (1 + m->stored_row_start * phase->stored_rows /
                                                  ct_most(phase->stored_bytes, 1));

    double turns = ct_most((double)cost->warps / CT_SCHEDULERS, 1); /* of warps at each scheduler */
    double rate = cost->has_wgmma ? WGMMA_RATE * m->wgmma_efficiency
                                  : l->target->mma_rate * m->mma_efficiency;
    double tensor = (double)phase->products / rate;
    double issue = (phase->instructions + phase->dots) * turns *
                   (cost->has_wgmma ? m->wgmma_issue
                    : phase->dots   ? m->mma_issue
                                    : m->issue);
    double computing = ct_slower(tensor, issue) +
                       (cost->has_wgmma ? 0 : m->mma_contention * ct_least(tensor, issue));
    double link =
        fetched / m->fetch_rate + it.stored_bytes / m->store_rate +
        phase->scattered_stores * (cost->has_wgmma ? m->fragment_store : m->scattered_store);
    it.busy = ct_slower(computing, ct_slower(phase->shared_bytes / m->shared_rate, link));
    it.issue = issue / turns;
    it.chain = time_chain(l, phase, tensor) + (phase->round_trips ? fetched / m->fetch_rate : 0);
    it.energy = tensor * m->tensor_energy + phase->shared_bytes * m->shared_energy +
                it.memory_bytes * m->memory_energy;
    return it;
}
