/* Trying candidates: compiling, checking and timing them. search.c decides which. */
#ifndef CT_JIT_TUNE_TRIAL_H
#define CT_JIT_TUNE_TRIAL_H

#include "jit/tune/tune.h"

enum { CT_MAX_TRIALS = 1024 };

typedef struct {
    ct_settings settings;
    ct_settings complete; /* with what a launch would choose for the open generics */
    cutile_resources resources;
    cutile_error *problem; /* why it was skipped */
    ct_racer racer;        /* with `seconds` 0 unless it has been timed */
    bool is_contender;     /* close enough to the best to have had its results checked */
    bool has_loop, has_dot;
    int split;      /* that the launch takes; 0 if its code cannot split */
    ct_hints fixed; /* by the source or the handle */
} ct_trial;

typedef struct {
    const ct_tuning *tuning;
    cutile_module *module; /* the candidates' */
    cutile_device *device; /* that module's */
    ct_copies copies;
    ct_reference reference;
    int planned, tried;
    bool is_stopped; /* by the caller */
    ct_trial *best;
    ct_trial at[CT_MAX_TRIALS];
} ct_trials;

/* `trials` starts as zeros. End them even on failure. */
cutile_status ct_begin_trials(ct_trials *trials, const ct_tuning *tuning, cutile_error **error);
void ct_end_trials(ct_trials *trials);

/* Does nothing if these settings are already planned, or there is no room. */
void ct_plan_trial(ct_trials *trials, const ct_settings *settings);
/* Tries all that are planned. Fails only if no candidate could follow. */
cutile_status ct_run_trials(ct_trials *trials, cutile_error **error);

bool ct_same_generics(const ct_settings *a, const ct_settings *b);

#endif
