/* Every config that is launched must be compiled, so launches choose among a few. Those are picked
 * greedily: each is the one that most speeds up a sample of launches, beside the earlier picks. */
#include "jit/choose/space.h"

#include <math.h>

enum { LONGEST_SAMPLE = 1 << 15, MOST_SAMPLES = 64 };

/* Of the samples' total. */
static const double least_gain = 0.002;
/* Hosts pad their batches to powers of two, so those lengths are the common ones. */
static const double power_weight = 3;

/* Each entry is a candidate's time for a sample over the best candidate's, to the fourth power: a
 * large loss at one length is worse than small ones at many. */
static void fill_table(const ct_model *model, const ct_config_space *space,
                       const ct_sample *samples, int count, double *table)
{
    for (int s = 0; s < count; s++, table += space->count) {
        double shortest = INFINITY;
        for (int i = 0; i < space->count; i++) {
            table[i] = ct_estimate_time(model, &space->class.target, &space->candidates[i].cost,
                                        &samples[s].sizes, 0, NULL)
                           .seconds;
            shortest = fmin(shortest, table[i]);
        }
        for (int i = 0; i < space->count; i++) {
            double ratio = table[i] / shortest;
            table[i] = (ratio * ratio) * (ratio * ratio);
        }
    }
}

bool ct_cover_samples(const ct_model *model, const ct_config_space *space, const ct_sample *samples,
                      int count, const bool *is_barred, int most, ct_shortlist *list)
{
    CT_DEFAULT_ARITHMETIC();
    size_t width = (size_t)space->count;
    double *table = ct_heap_alloc((width + 1) * (size_t)count * sizeof *table);
    if (!table)
        return false;
    fill_table(model, space, samples, count, table);
    double *so_far = table + width * (size_t)count, total = INFINITY;
    for (int s = 0; s < count; s++)
        so_far[s] = INFINITY;
    for (int taken = 0; taken < most; taken++) {
        int best = taken < list->count ? list->at[taken] : -1;
        double least = total * (1 - least_gain);
        for (int i = 0; i < space->count && taken == list->count; i++) {
            double sum = 0;
            for (int s = 0; s < count; s++)
                sum += samples[s].weight * fmin(so_far[s], table[(size_t)s * width + (size_t)i]);
            if (sum < least && !(is_barred && is_barred[i])) {
                least = sum;
                best = i;
            }
        }
        if (best < 0)
            break;
        list->at[taken] = best;
        list->count += taken == list->count;
        total = 0;
        for (int s = 0; s < count; s++) {
            so_far[s] = fmin(so_far[s], table[(size_t)s * width + (size_t)best]);
            total += samples[s].weight * so_far[s];
        }
    }
    ct_heap_free(table);
    return true;
}

/* The named extent that gives the length of the first partitioned axis whose width is open; or -1.
 */
static int leading_extent(const ct_config_space *space)
{
    const ct_kernel *kernel = ct_instance_ir(space->base);
    for (int d = 0; d < kernel->partition.count; d++) {
        const ct_axis *axis = kernel->partition.at[d].axis;
        uint64_t extents = space->candidates->cost.partition[d].length.times;
        if (axis && axis->auto_generics & space->class.open && extents)
            return __builtin_ctzll(extents);
    }
    return -1;
}

bool ct_make_shortlist(const ct_model *model, const ct_config_space *space, const ct_sizes *sizes,
                       ct_shortlist *list)
{
    int leading = space->count ? leading_extent(space) : -1, count = 0;
    *list = (ct_shortlist){0};
    if (leading < 0)
        return true;
    ct_sample *samples = ct_heap_alloc(MOST_SAMPLES * sizeof *samples);
    if (!samples)
        return false;
    /* Each power of two, and lengths before it that few widths divide. They lie closest where a
     * launch has a few waves, as the last one's size then matters most. */
    static const int sixty_fourths[] = {64, 46, 39, 55, 35, 43, 50, 60};
    for (int64_t power = 1; power <= LONGEST_SAMPLE; power *= 2) {
        int lengths = power < 32                    ? 1
                      : power < 256 || power > 8192 ? 2
                      : power > 256 && power < 8192 ? 8
                                                    : 4;
        for (int i = 0; i < lengths; i++, count++) {
            samples[count] = (ct_sample){*sizes, i ? 3.0 / (lengths - 1) : power_weight};
            ct_set_size(&samples[count].sizes, leading, power * sixty_fourths[i] / 64);
        }
    }
    bool is_made = ct_cover_samples(model, space, samples, count, NULL, CT_MOST_CONFIGS, list);
    ct_heap_free(samples);
    return is_made;
}

bool ct_find_shortlist(ct_family *family, ct_config_space *space, const ct_sizes *sizes,
                       ct_shortlist *list)
{
    int leading = space->count ? leading_extent(space) : -1;
    ct_sizes others = {.ragged = sizes->ragged, .very_ragged = sizes->very_ragged};
    memcpy(others.values, sizes->values, (size_t)family->signature->extent_count * sizeof(int64_t));
    if (leading >= 0)
        ct_set_size(&others, leading, 0);
    uint64_t hash[CT_HASH_BYTES / sizeof(uint64_t)];
    ct_hash((ct_blob){&others, sizeof others}, (uint8_t *)hash);

    pthread_mutex_lock(&family->spaces_lock);
    __typeof__(*space->shortlists) *entry = &space->shortlists[hash[0] % CT_REMEMBERED_SHORTLISTS];
    bool is_known = entry->hash == hash[1];
    if (!is_known && ct_make_shortlist(&ct_fitted_model, space, &others, list)) {
        *entry = (__typeof__(*entry)){hash[1], *list};
        is_known = true;
    }
    *list = entry->list;
    pthread_mutex_unlock(&family->spaces_lock);
    return is_known;
}
