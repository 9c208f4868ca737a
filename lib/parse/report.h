/* The front end's diagnostics: no repeats, a bounded number, and suggestions for misspellings. */
#ifndef CT_PARSE_REPORT_H
#define CT_PARSE_REPORT_H

#include <stdarg.h>

#include "support/compilation.h"

/* These give false if the diagnostic was dropped, and then its notes must be too. One error past
 * CT_MAX_DIAGNOSTICS abandons the compilation. */
bool ct_diagnose(ct_compilation *c, ct_severity severity, ct_loc loc, const char *format,
                 va_list arguments) CT_PRINTF(4, 0);
bool ct_source_error(ct_compilation *c, ct_loc loc, const char *format, ...) CT_PRINTF(3, 4);
bool ct_source_warning(ct_compilation *c, ct_loc loc, const char *format, ...) CT_PRINTF(3, 4);
/* Abandons the compilation if it has any error. */
void ct_stop_after_errors(ct_compilation *c);

ct_loc ct_loc_through(ct_loc first, ct_loc last);
/* The source at `loc`, on one line and cut short if it is long. */
const char *ct_excerpt(ct_compilation *c, ct_loc loc);
const char *ct_plural(int count);

/* Finds the offered name that is nearest to `written`. Set that field, and zero the others. */
typedef struct {
    const char *written, *best;
    int distance;
} ct_speller;

void ct_speller_offer(ct_speller *speller, const char *candidate);
/* "; did you mean 'x'?", or "" if nothing was near. */
const char *ct_speller_advice(ct_compilation *c, const ct_speller *speller);

/* "; " and what to write instead, if `name` belongs to C, CUDA, Python or Triton; else NULL.
 * The advice may differ for `per_thread` code. */
const char *ct_habit_advice(const char *name, bool per_thread);

#endif
