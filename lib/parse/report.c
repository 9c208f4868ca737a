#include "parse/report.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "parse/source_limits.h"

enum { MAX_MESSAGE = 1536, MAX_EXCERPT = 120 };

bool ct_diagnose(ct_compilation *c, ct_severity severity, ct_loc loc, const char *format,
                 va_list arguments)
{
    /* A function is checked at each call, and one fault in it is worth one report. */
    for (const ct_diagnostic *old = ct_diagnostics(c); old; old = old->next)
        if (old->severity == severity && old->loc.offset == loc.offset &&
            old->loc.length == loc.length)
            return false;

    char message[MAX_MESSAGE];
    (void)vsnprintf(message, sizeof message, format, arguments);
    ct_report(c, severity, loc, "%s", message);
    if (ct_error_count(c) > CT_MAX_DIAGNOSTICS)
        ct_abandon(c);
    return true;
}

bool ct_source_error(ct_compilation *c, ct_loc loc, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool reported = ct_diagnose(c, CT_ERROR, loc, format, arguments);
    va_end(arguments);
    return reported;
}

bool ct_source_warning(ct_compilation *c, ct_loc loc, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool reported = ct_diagnose(c, CT_WARNING, loc, format, arguments);
    va_end(arguments);
    return reported;
}

void ct_stop_after_errors(ct_compilation *c)
{
    if (ct_error_count(c) > 0)
        ct_abandon(c);
}

ct_loc ct_loc_through(ct_loc first, ct_loc last)
{
    if (last.offset < first.offset)
        return first;
    return (ct_loc){first.offset, last.offset + last.length - first.offset};
}

const char *ct_excerpt(ct_compilation *c, ct_loc loc)
{
    const char *at = ct_text_at(ct_compilation_source(c), loc);
    const char *end = at + loc.length;
    char line[MAX_EXCERPT];
    int length = 0;
    for (; at < end && length < MAX_EXCERPT; at++) {
        if (*at > ' ' && *at <= '~')
            line[length++] = *at;
        else if (length > 0 && line[length - 1] != ' ')
            line[length++] = ' ';
    }
    return ct_format(c, "%.*s%s", length, line, at < end ? "..." : "");
}

const char *ct_plural(int count)
{
    return count == 1 ? "" : "s";
}

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Edits that turn `a` into `b`. Swapping neighbours is one edit, and case is free. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int rows[3][CT_MAX_NAME_LENGTH + 1] = {{0}};
    for (int j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            row[j] = smaller(above[j - 1] + differs, smaller(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void ct_speller_offer(ct_speller *speller, const char *candidate)
{
    enum { LONGEST_COMPARED = 40 };
    int length = (int)strlen(speller->written), candidate_length = (int)strlen(candidate);
    int allowed = speller->best ? speller->distance - 1 : length / 3;
    if (length > LONGEST_COMPARED || candidate_length > length + allowed ||
        candidate_length < length - allowed)
        return;
    int distance = edit_distance(speller->written, length, candidate, candidate_length);
    if (distance <= allowed) {
        speller->best = candidate;
        speller->distance = distance;
    }
}

const char *ct_speller_advice(ct_compilation *c, const ct_speller *speller)
{
    return speller->best ? ct_format(c, "; did you mean '%s'?", speller->best) : "";
}
