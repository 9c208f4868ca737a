/* Which candidates to try: the listed generics, the cost model's best few widths, then splits,
 * warps and stages for the fastest. A last race removes the luck of being timed at a good moment.
 */
#include "jit/tune/trial.h"
#include "parse/source_limits.h"

enum {
    MOST_COMBINATIONS = 128, /* with more, the search changes one generic at a time */
    LEADERS = 2,
    SPLIT_LEADERS = 4, /* a split needs no code of its own */
    FINALISTS = 15,
    FINALISTS_OF_EQUAL_GENERICS = 2,
    FINAL_ROUNDS = 11,
    WARP = 32,
};
_Static_assert(FINALISTS + 1 <= CT_MAX_RACERS, "the defaults race too");

static const double final_burst = 2e-3;
/* The defaults stay unless something beats them by more than noise does. */
static const double worthwhile_share = 0.99;

/* Combination 0 is the defaults. */
static ct_settings combination(const ct_tuning *tuning, int number)
{
    ct_settings settings = {.generics.mask = tuning->listed};
    for (int g = tuning->signature->generic_count - 1; g >= 0; g--) {
        const ct_generic *generic = &tuning->signature->generics[g];
        if (tuning->listed >> g & 1) {
            settings.generics.values[g] = generic->choices[number % generic->choice_count];
            number /= generic->choice_count;
        }
    }
    return settings;
}

static cutile_status descend(ct_trials *trials, cutile_error **error)
{
    const ct_tuning *tuning = trials->tuning;
    const ct_trial *before;
    do {
        before = trials->best;
        for (uint32_t left = tuning->listed; left; left &= left - 1) {
            int g = __builtin_ctz(left);
            ct_settings settings = trials->best ? trials->best->settings : combination(tuning, 0);
            for (int i = 0; i < tuning->signature->generics[g].choice_count; i++) {
                settings.generics.values[g] = tuning->signature->generics[g].choices[i];
                ct_plan_trial(trials, &settings);
            }
            CT_TRY(ct_run_trials(trials, error));
        }
    } while (trials->best != before);
    return CUTILE_OK;
}

static cutile_status search_lists(ct_trials *trials, cutile_error **error)
{
    const ct_tuning *tuning = trials->tuning;
    int64_t count = 1;
    for (uint32_t left = tuning->listed; left && count <= CT_MAX_TRIALS; left &= left - 1)
        count *= tuning->signature->generics[__builtin_ctz(left)].choice_count;
    if (count > MOST_COMBINATIONS) {
        CT_TRY(descend(trials, error));
        if (trials->best)
            return CUTILE_OK;
    }
    for (int number = 0; number < count && number < CT_MAX_TRIALS; number++) {
        ct_settings settings = combination(tuning, number);
        ct_plan_trial(trials, &settings);
    }
    return ct_run_trials(trials, error);
}

static cutile_status search_widths(ct_trials *trials, cutile_error **error)
{
    ct_settings seeds[CT_MOST_SEEDS];
    int count;
    CT_TRY(ct_find_seeds(trials->tuning, &trials->best->settings, seeds, &count, error));
    for (int i = 0; i < count; i++)
        ct_plan_trial(trials, &seeds[i]);
    return ct_run_trials(trials, error);
}

/* Gives the trials that ran, fastest first, and their number. */
static int find_fastest(ct_trials *trials, ct_trial *fastest[CT_MAX_TRIALS])
{
    int count = 0;
    for (ct_trial *trial = trials->at; trial < trials->at + trials->tried; trial++) {
        if (trial->problem)
            continue;
        int place = count++;
        for (; place > 0 && trial->racer.seconds < fastest[place - 1]->racer.seconds; place--)
            fastest[place] = fastest[place - 1];
        fastest[place] = trial;
    }
    return count;
}

static void vary_split(ct_trials *trials, const ct_trial *leader)
{
    int own = leader->split, splits[] = {1, own / 2, own - 1, own + 1, 2 * own};
    if (!own || trials->tuning->kernel->split)
        return;
    ct_settings settings = leader->complete;
    for (int i = 0; i < CT_COUNT_OF(splits); i++) {
        settings.split = splits[i];
        if (splits[i] != own && splits[i] >= 1 && splits[i] <= CT_MAX_SPLIT)
            ct_plan_trial(trials, &settings);
    }
}

/* Powers of two near the compiler's own choice: far fewer would spill, and take long to compile. */
static void vary_warps(ct_trials *trials, const ct_trial *leader)
{
    if (leader->fixed.warps)
        return;
    /* Without dots, a cluster shares one tile, which a hint gives to a single thread block. */
    int used = leader->resources.threads / WARP * (leader->has_dot ? 1 : leader->resources.cluster);
    int reach = leader->has_dot ? 2 : 4;
    ct_settings settings = leader->complete;
    for (int warps = 1; warps <= CT_MAX_WARPS; warps *= 2) {
        settings.hints.warps = warps;
        if (2 * warps * reach > used && warps <= used * reach)
            ct_plan_trial(trials, &settings);
    }
}

static void vary_stages(ct_trials *trials, const ct_trial *leader)
{
    static const int stages[] = {2, 3, 4, 6};
    if (leader->fixed.stages || !leader->has_loop || leader->resources.shared_bytes == 0)
        return;
    ct_settings settings = leader->complete;
    for (int i = 0; i < CT_COUNT_OF(stages); i++) {
        settings.hints.stages = stages[i];
        ct_plan_trial(trials, &settings);
    }
}

/* Varies the fastest few that differ in more than their split. */
static cutile_status search_hint(ct_trials *trials, void (*vary)(ct_trials *, const ct_trial *),
                                 int most, cutile_error **error)
{
    ct_trial *ranked[CT_MAX_TRIALS];
    for (int i = 0, found = find_fastest(trials, ranked); i < found && most; i++) {
        const ct_settings *own = &ranked[i]->complete;
        bool is_new = true;
        for (int k = 0; k < i; k++)
            is_new &= !ct_same_generics(&ranked[k]->complete, own) ||
                      !ct_hints_equal(ranked[k]->complete.hints, own->hints);
        if (is_new)
            vary(trials, ranked[i]);
        most -= is_new;
    }
    return ct_run_trials(trials, error);
}

static cutile_status run_final(ct_trials *trials, ct_verdict *verdict, cutile_error **error)
{
    ct_trial *finalists[FINALISTS + 1], *defaults = &trials->at[0];
    int count = 0;
    /* Trials timed one after another meet different clocks, so the final takes a varied field. */
    ct_trial *ranked[CT_MAX_TRIALS];
    for (int i = 0, found = find_fastest(trials, ranked); i < found; i++) {
        int alike = 0;
        for (int k = 0; k < count; k++)
            alike += ct_same_generics(&finalists[k]->complete, &ranked[i]->complete);
        if (count < FINALISTS && alike < FINALISTS_OF_EQUAL_GENERICS && ranked[i]->is_contender &&
            ranked[i] != defaults)
            finalists[count++] = ranked[i];
    }
    if (!defaults->problem)
        finalists[count++] = defaults;

    ct_racer *racers[FINALISTS + 1];
    for (int i = 0; i < count; i++)
        racers[i] = &finalists[i]->racer;
    if (count > 1)
        CT_TRY(ct_race(racers, count, FINAL_ROUNDS, final_burst, error));

    const ct_trial *winner = trials->best;
    for (int i = 0; i < count; i++)
        if (finalists[i]->racer.seconds < winner->racer.seconds)
            winner = finalists[i];
    if (!defaults->problem && winner->racer.seconds > worthwhile_share * defaults->racer.seconds)
        winner = defaults;
    *verdict = (ct_verdict){winner->settings, winner->racer.seconds, defaults->racer.seconds};
    return CUTILE_OK;
}

static cutile_status search(ct_trials *trials, ct_verdict *verdict, cutile_error **error)
{
    CT_TRY(search_lists(trials, error));
    if (!trials->best) {
        /* The defaults' problem is the one that a plain launch would report. */
        cutile_error *problem = trials->at[0].problem;
        trials->at[0].problem = NULL;
        return ct_pass_error(problem, error);
    }
    if (trials->tuning->open && !trials->is_stopped)
        CT_TRY(search_widths(trials, error));
    if (ct_is_gpu(trials->device) && trials->tuning->signature->kind == CT_TILE_KERNEL) {
        CT_TRY(search_hint(trials, vary_split, SPLIT_LEADERS, error));
        CT_TRY(search_hint(trials, vary_warps, LEADERS, error));
        CT_TRY(search_hint(trials, vary_stages, LEADERS, error));
    }
    return run_final(trials, verdict, error);
}

cutile_status ct_search(const ct_tuning *tuning, ct_verdict *verdict, cutile_error **error)
{
    ct_trials *trials = ct_heap_alloc(sizeof *trials);
    if (!trials)
        return ct_no_memory(error);
    cutile_status status = ct_begin_trials(trials, tuning, error);
    if (status == CUTILE_OK)
        status = search(trials, verdict, error);
    ct_end_trials(trials);
    ct_heap_free(trials);
    return status;
}
