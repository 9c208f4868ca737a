/* The parts of the tuner. */
#ifndef CT_JIT_TUNE_TUNE_H
#define CT_JIT_TUNE_TUNE_H

#include "jit/measure/measure.h"

/* What the tuner adds to a handle. Values that are not set are zero. */
typedef struct {
    ct_generics generics; /* the listed ones, and either all the open ones or none */
    ct_hints hints;
    int split;
} ct_settings;

typedef struct {
    ct_settings settings;
    double seconds, default_seconds;
} ct_verdict;

/* A call of cutile_tune whose arguments have passed ct_check_forms. */
typedef struct {
    cutile_kernel *kernel;
    const ct_signature *signature;
    const cutile_arg *args;
    cutile_tune_options options;
    ct_generics given; /* by the handle and the arguments */
    uint32_t listed;   /* the other generics that list choices */
    uint32_t open;     /* and those that are auto */
} ct_tuning;

/* settings.c */

/* The handle of `family`, the kernel's own or a twin, with the kernel's settings and these. NULL if
 * memory is exhausted. */
cutile_kernel *ct_handle_with(const ct_tuning *tuning, ct_family *family,
                              const ct_settings *settings);
/* "BM=64 hint.warps=8", to release with ct_heap_free; NULL if memory is exhausted. */
char *ct_format_settings(const ct_signature *signature, const ct_settings *settings);
/* Reads such text, up to `end`. False unless a search could have given it. */
bool ct_parse_settings(const ct_tuning *tuning, const char *text, const char *end,
                       ct_settings *settings);

/* seeds.c */

enum { CT_MOST_SEEDS = 14 };

/* Adds the open generics and the hints that a launch with these settings would choose. Adds nothing
 * if that launch is refused. */
void ct_complete_settings(const ct_tuning *tuning, ct_settings *settings);
/* The cost model's best few configs, with the listed generics of `base`. */
cutile_status ct_find_seeds(const ct_tuning *tuning, const ct_settings *base,
                            ct_settings seeds[CT_MOST_SEEDS], int *count, cutile_error **error);

/* search.c */

cutile_status ct_search(const ct_tuning *tuning, ct_verdict *verdict, cutile_error **error);

/* agreement.c */

/* The writable tensors after the first candidate. Zero-initialise it. */
typedef struct {
    bool is_taken;
    char *spans[CT_MAX_PARAMS]; /* on the host, by parameter */
} ct_reference;

/* Launches once. Keeps the results if they are the first; else refuses them unless they agree. */
cutile_status ct_compare_results(ct_reference *reference, const ct_racer *racer,
                                 const ct_signature *signature, cutile_error **error);
void ct_release_reference(ct_reference *reference);

/* record.c */

/* The place of one saved choice. Zero-initialise it. */
typedef struct {
    const ct_tuning *tuning;
    ct_compilation *c; /* holds the strings */
    const char *key;
    char *folder; /* NULL, like the path, if the user has no cache */
    const char *path;
} ct_record;

/* Release the record even on failure. */
cutile_status ct_locate_record(ct_record *record, const ct_tuning *tuning, cutile_error **error);
void ct_release_record(ct_record *record);
/* With no `verdict`, only checks that the file may be replaced, as a damaged one may. */
cutile_status ct_read_record(const ct_record *record, bool *exists, ct_verdict *verdict,
                             cutile_error **error);
/* Makes the folder, and checks that it can be written. */
cutile_status ct_make_record_folder(const ct_record *record, cutile_error **error);
/* Replaces the file all at once, unless it has a newer format or cannot be read. */
cutile_status ct_write_record(const ct_record *record, const ct_verdict *verdict,
                              const char *settings, cutile_error **error);

#endif
