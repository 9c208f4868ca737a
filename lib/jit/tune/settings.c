/* A candidate's settings, as a handle and as text. */
#include "jit/tune/tune.h"
#include "parse/source_limits.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SETTING_BYTES = 40 }; /* at most, but for a generic's name */

cutile_kernel *ct_handle_with(const ct_tuning *tuning, ct_family *family,
                              const ct_settings *settings)
{
    const cutile_kernel *kernel = tuning->kernel;
    cutile_kernel wanted = {
        .family = family,
        .generics = kernel->generics,
        .extents = kernel->extents,
        .hints.warps = settings->hints.warps ? settings->hints.warps : kernel->hints.warps,
        .hints.stages = settings->hints.stages ? settings->hints.stages : kernel->hints.stages,
        .split = settings->split ? settings->split : kernel->split,
    };
    wanted.generics.mask |= settings->generics.mask;
    for (uint32_t left = settings->generics.mask; left; left &= left - 1)
        wanted.generics.values[__builtin_ctz(left)] =
            settings->generics.values[__builtin_ctz(left)];
    return ct_find_handle(&wanted);
}

static void append_setting(char *text, size_t size, const char *name, int64_t value)
{
    size_t length = strlen(text);
    (void)snprintf(text + length, size - length, "%s%s=%" PRId64, length ? " " : "", name, value);
}

char *ct_format_settings(const ct_signature *signature, const ct_settings *settings)
{
    size_t size = 3 * SETTING_BYTES;
    for (int g = 0; g < signature->generic_count; g++)
        size += strlen(signature->generics[g].name) + SETTING_BYTES;
    char *text = ct_heap_alloc(size);
    if (!text)
        return NULL;
    for (int g = 0; g < signature->generic_count; g++)
        if (settings->generics.mask >> g & 1)
            append_setting(text, size, signature->generics[g].name, settings->generics.values[g]);
    if (settings->hints.warps)
        append_setting(text, size, CT_WARPS_DEFINE, settings->hints.warps);
    if (settings->hints.stages)
        append_setting(text, size, CT_STAGES_DEFINE, settings->hints.stages);
    if (settings->split)
        append_setting(text, size, CT_SPLIT_DEFINE, settings->split);
    return text;
}

/* Passes "NAME=VALUE" and a space after it, if the text goes on so. */
static bool take_setting(const char **text, const char *name, int64_t *value)
{
    size_t length = strlen(name);
    if (strncmp(*text, name, length) != 0 || (*text)[length] != '=')
        return false;
    char *end;
    errno = 0;
    *value = strtoll(*text + length + 1, &end, 10);
    if (errno == 0)
        *text = end + (*end == ' ');
    return errno == 0;
}

static bool is_listed(const ct_generic *generic, int64_t value)
{
    for (int i = 0; i < generic->choice_count; i++)
        if (generic->choices[i] == value)
            return true;
    return false;
}

bool ct_parse_settings(const ct_tuning *tuning, const char *text, const char *end,
                       ct_settings *settings)
{
    *settings = (ct_settings){0};
    for (uint32_t left = tuning->listed | tuning->open; left; left &= left - 1) {
        const ct_generic *generic = &tuning->signature->generics[__builtin_ctz(left)];
        int64_t *value = &settings->generics.values[__builtin_ctz(left)];
        if (!take_setting(&text, generic->name, value))
            continue;
        if (generic->is_auto ? *value < 1 || *value > INT32_MAX : !is_listed(generic, *value))
            return false;
        settings->generics.mask |= left & -left;
    }
    int64_t warps = 0, stages = 0, split = 0;
    (void)take_setting(&text, CT_WARPS_DEFINE, &warps);
    (void)take_setting(&text, CT_STAGES_DEFINE, &stages);
    (void)take_setting(&text, CT_SPLIT_DEFINE, &split);
    settings->hints = (ct_hints){(int)warps, (int)stages};
    settings->split = (int)split;
    uint32_t mask = settings->generics.mask;
    return text == end && (mask == tuning->listed || mask == (tuning->listed | tuning->open)) &&
           warps >= 0 && warps <= CT_MAX_WARPS && stages >= 0 && stages <= CT_MAX_STAGES &&
           split >= 0 && split <= CT_MAX_SPLIT;
}
