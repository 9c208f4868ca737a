/* Times kernels on the copies of their arguments. */
#include "jit/measure/measure.h"

#include "runtime/device/stopwatch.h"

#include <math.h>

enum { MAX_LAUNCHES = 512, DEFAULT_ROUNDS = 15, MAX_ROUNDS = 1000 };

static const double measuring_burst = 3e-3;
/* A kernel too slow to get through its copies in this time hardly waits for memory. */
static const double longest_burst = 20e-3;

static cutile_status reset_for_launches(void *data, cutile_error **error)
{
    const ct_racer *racer = data;
    return ct_reset_copies(racer->copies, racer->launches, error);
}

static cutile_status queue_launches(void *data, cutile_error **error)
{
    const ct_racer *racer = data;
    const ct_copies *copies = racer->copies;
    for (int i = 0; i < racer->launches; i++) {
        ct_copied_args copied;
        ct_copied_arguments(copies, i % copies->count, &copied);
        CT_TRY(cutile_launch(racer->kernel, copied.args, (size_t)copies->arg_count, &copies->launch,
                             error));
    }
    return CUTILE_OK;
}

static cutile_status time_turns(const ct_copies *copies, ct_contender *contenders, int count,
                                int rounds, cutile_error **error)
{
    ct_stopwatch watch = {copies->device, copies->launch.stream, rounds, .warm_up_rounds = 1};
    watch.turns = ct_heap_alloc((size_t)count * (size_t)rounds * sizeof *watch.turns);
    if (!watch.turns)
        return ct_no_memory(error);
    cutile_status status = ct_time_turns(&watch, contenders, count, error);
    ct_heap_free(watch.turns);
    return status;
}

cutile_status ct_time_roughly(ct_racer *racer, cutile_error **error)
{
    ct_contender contender = {reset_for_launches, queue_launches, .data = racer};
    racer->launches = 1;
    /* Twice, as another program may interrupt one turn. */
    CT_TRY(time_turns(racer->copies, &contender, 1, 2, error));
    racer->seconds = contender.least;
    return CUTILE_OK;
}

static int launches_for(const ct_racer *racer, double burst)
{
    const ct_copies *copies = racer->copies;
    double passes = ceil(fmin(burst / racer->seconds, MAX_LAUNCHES) / copies->count);
    double launches = copies->count * (copies->has_state ? 1 : passes);
    return (int)fmin(launches, ceil(longest_burst / racer->seconds));
}

cutile_status ct_race(ct_racer *const *racers, int count, int rounds, double burst,
                      cutile_error **error)
{
    const ct_copies *copies = racers[0]->copies;
    ct_contender contenders[CT_MAX_RACERS];
    for (int i = 0; i < count; i++) {
        racers[i]->launches = launches_for(racers[i], burst);
        contenders[i] = (ct_contender){copies->has_state ? reset_for_launches : NULL,
                                       queue_launches, .data = racers[i]};
    }
    CT_TRY(time_turns(copies, contenders, count, rounds, error));
    for (int i = 0; i < count; i++) {
        racers[i]->seconds = contenders[i].median / racers[i]->launches;
        racers[i]->spread = contenders[i].spread;
    }
    return CUTILE_OK;
}

static cutile_status measure_on_copies(ct_racer *racer, int rounds, cutile_measurement *measurement,
                                       cutile_error **error)
{
    const ct_copies *copies = racer->copies;
    CT_TRY(ct_time_roughly(racer, error));
    CT_TRY(ct_race(&racer, 1, rounds, measuring_burst, error));

    cutile_measurement found = copies->work;
    found.seconds = racer->seconds;
    found.spread = racer->spread;
    found.rounds = rounds;
    found.launches = racer->launches;
    found.cold = copies->count_for_cold > 0 && copies->count >= copies->count_for_cold &&
                 racer->launches >= copies->count_for_cold;
    return ct_write_sized(measurement, &found, sizeof found, error);
}

cutile_status cutile_measure(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                             const cutile_measure_options *options, cutile_measurement *measurement,
                             cutile_error **error)
{
    CT_DEFAULT_MODES();
    CT_REQUIRE(measurement, error);
    cutile_measure_options chosen = {0};
    CT_TRY(ct_read_options(&chosen, sizeof chosen, options, error));
    CT_TRY(CT_CHECK_RESERVED(&chosen, error));
    if (chosen.rounds < 0 || chosen.rounds > MAX_ROUNDS)
        return ct_invalid(error, "the rounds must be from 1 to %d, not %d", MAX_ROUNDS,
                          chosen.rounds);

    ct_checked_launch launch;
    CT_TRY(ct_require_compiler(kernel, error));
    CT_TRY(ct_check_launch(kernel, args, arg_count, chosen.launch, &launch, error));
    CT_TRY(ct_require_blocks(&launch.call, error));
    cutile_resources unused = {.size = sizeof unused};
    CT_TRY(cutile_query_resources(kernel, args, arg_count, chosen.launch, &unused, error));
    CT_TRY(cutile_synchronize(launch.device, launch.options.stream, error));

    ct_copies copies = {0};
    ct_racer racer = {.kernel = kernel, .copies = &copies};
    cutile_status status = ct_make_copies(&copies, &launch, chosen.warm, error);
    if (status == CUTILE_OK)
        status = measure_on_copies(&racer, chosen.rounds ? chosen.rounds : DEFAULT_ROUNDS,
                                   measurement, error);
    ct_release_copies(&copies);
    return status;
}
