/* What the two halves of the cost model share. */
#ifndef CT_RUNTIME_ITERATION_H
#define CT_RUNTIME_ITERATION_H

#include "runtime/choose/estimate.h"
#include "runtime/launch/grid.h"

#include <math.h>

enum { CT_SCHEDULERS = 4 }; /* of one SM */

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
} ct_iteration;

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
    ct_iteration phases[CT_MAX_PHASES];
} ct_modelled_launch;

static inline double ct_least(double x, double y)
{
    return x < y ? x : y;
}

static inline double ct_most(double x, double y)
{
    return x > y ? x : y;
}

/* The larger, and a little more where the two are close, as units seldom overlap perfectly. */
static inline double ct_slower(double x, double y)
{
    x *= x, y *= y;
    x *= x, y *= y;
    return sqrt(sqrt(sqrt(x * x + y * y)));
}

double ct_evaluate_amount(const ct_amount *amount, const ct_sizes *sizes);
/* In bytes, up to a cache line. */
int ct_row_alignment(const ct_modelled_launch *l, const ct_stream *stream);
ct_iteration ct_weigh_phase(const ct_modelled_launch *l, const ct_phase *phase);

#endif
