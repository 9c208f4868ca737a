#include "printing.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { JSON_VERSION = 1 };

figure with_unit(double value, const char *unit)
{
    static const char *const prefixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P"};
    enum { PLAIN = 3, LAST = sizeof prefixes / sizeof prefixes[0] - 1 };
    int step = PLAIN;
    for (; value >= 1000 && step < LAST; step++)
        value /= 1000;
    for (; value > 0 && value < 1 && step > 0; step--)
        value *= 1000;
    figure made;
    snprintf(made.text, sizeof made.text, "%.*f %s%s", (value < 10) + (value < 100), value,
             prefixes[step], unit);
    return made;
}

/* The length of the UTF-8 character that starts `text`; 0 if it is malformed. */
static int character_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80)
        return 1;
    int length = __builtin_clz(~((uint32_t)*text << 24));
    if (length < 2 || length > 4)
        return 0;
    uint32_t code = *text & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code >= least[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? length : 0;
}

void print_json_string(const char *text)
{
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int length = character_length(at);
        if (length == 0)
            fputs("\\ufffd", stdout);
        else if (*at < ' ' || *at == '"' || *at == '\\')
            printf("\\u%04x", *at);
        else
            printf("%.*s", length, (const char *)at);
        at += length ? length : 1;
    }
    putchar('"');
}

static void begin_field(const char *name)
{
    printf(",\n  \"%s\": ", name);
}

void json_text(const char *name, const char *text)
{
    begin_field(name);
    if (text)
        print_json_string(text);
    else
        fputs("null", stdout);
}

void json_number(const char *name, double value)
{
    begin_field(name);
    if (isfinite(value))
        printf(value == floor(value) ? "%.0f" : "%.6g", value);
    else
        fputs("null", stdout);
}

void json_flag(const char *name, bool value)
{
    begin_field(name);
    fputs(value ? "true" : "false", stdout);
}

void begin_json(const launch *l)
{
    printf("{\n  \"version\": %d", JSON_VERSION);
    json_text("kernel", l->plan->signature->name);
    json_text("device", l->info.name);
    json_text("model", l->info.model);
    begin_field("extents");
    putchar('{');
    for (int e = 0; e < l->plan->extent_count; e++) {
        fputs(e ? ", " : "", stdout);
        print_json_string(l->plan->extents[e].name);
        printf(": %" PRId64, l->plan->extents[e].value);
    }
    putchar('}');
    json_text("settings", l->choice ? l->choice->settings : "");
}

void end_json(void)
{
    fputs("\n}\n", stdout);
}
