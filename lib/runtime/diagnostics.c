#include "runtime/diagnostics.h"

#include <string.h>

_Static_assert((int)CUTILE_SEVERITY_NOTE == CT_NOTE && (int)CUTILE_SEVERITY_WARNING == CT_WARNING &&
                   (int)CUTILE_SEVERITY_ERROR == CT_ERROR,
               "the two lists of severities agree");

static char *take_copy(char **unused, const char *text)
{
    char *copy = *unused;
    *unused = stpcpy(copy, text) + 1;
    return copy;
}

static const char *file_of(const ct_source *source, ct_loc loc)
{
    return ct_file_at(source, &loc)->name;
}

static cutile_diagnostic describe(const ct_source *source, const ct_diagnostic *d, char **unused)
{
    cutile_diagnostic described = {.severity = (cutile_severity)d->severity};
    described.message = take_copy(unused, d->message);
    described.file = take_copy(unused, file_of(source, d->loc));
    if (d->loc.length > 0) {
        ct_source_position(source, d->loc, &described.line, &described.column);
        ct_source_position(source, (ct_loc){d->loc.offset + d->loc.length, 1}, &described.end_line,
                           &described.end_column);
    }
    return described;
}

ct_diagnostic_list *ct_list_diagnostics(const ct_compilation *c)
{
    char *text = ct_render_diagnostics(c);
    if (!text)
        return NULL;
    size_t count = 0, string_bytes = strlen(text) + 1;
    for (const ct_diagnostic *d = ct_diagnostics(c); d; d = d->next, count++)
        string_bytes +=
            strlen(d->message) + strlen(file_of(ct_diagnostic_source(c, d), d->loc)) + 2;

    ct_diagnostic_list *list =
        ct_heap_alloc(sizeof *list + count * sizeof(cutile_diagnostic) + string_bytes);
    if (list) {
        char *unused = (char *)(list->at + count);
        list->text = take_copy(&unused, text);
        for (const ct_diagnostic *d = ct_diagnostics(c); d; d = d->next)
            list->at[list->count++] = describe(ct_diagnostic_source(c, d), d, &unused);
    }
    ct_heap_free(text);
    return list;
}
