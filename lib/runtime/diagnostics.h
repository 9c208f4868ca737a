/* A compilation's diagnostics, as the public API gives them out. */
#ifndef CT_RUNTIME_DIAGNOSTICS_H
#define CT_RUNTIME_DIAGNOSTICS_H

#include "support/compilation.h"

#include <cutile/cutile.h>

/* One block, with its strings. */
typedef struct {
    char *text; /* all of them, rendered */
    int count;
    cutile_diagnostic at[];
} ct_diagnostic_list;

/* For ct_heap_free. NULL when memory is exhausted; callable outside ct_compilation_run. */
ct_diagnostic_list *ct_list_diagnostics(const ct_compilation *c);

/* These take a NULL list as an empty one. */

static inline const char *ct_listed_text(const ct_diagnostic_list *list)
{
    return list ? list->text : "";
}

static inline const cutile_diagnostic *ct_listed_diagnostic(const ct_diagnostic_list *list,
                                                            int index)
{
    return list && index >= 0 && index < list->count ? &list->at[index] : NULL;
}

#endif
