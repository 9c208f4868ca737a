/* Source positions, and diagnostics as text. */
#include "support/compilation.h"

#include <stdio.h>
#include <string.h>

/* Characters of a long line that are shown before the caret, and in all. */
enum { SHOWN_BEFORE = 80, SHOWN = 140 };

enum { NOT_UTF8 = -1 };

typedef struct {
    int32_t code; /* or NOT_UTF8, for one stray byte */
    size_t bytes;
} character;

typedef struct {
    size_t start, caret, end; /* byte offsets */
    int number, column;
} source_line;

/* Only measures while `data` is NULL. */
typedef struct {
    char *data;
    size_t length;
} output;

static character decode(const char *text, size_t at, size_t end)
{
    static const int32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const character stray = {NOT_UTF8, 1};
    unsigned char lead = (unsigned char)text[at];
    if (lead < 0x80)
        return (character){lead, 1};
    size_t bytes = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead > 0xf4 || bytes > end - at)
        return stray;
    int32_t code = lead & (0x7f >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        unsigned char next = (unsigned char)text[at + i];
        if ((next & 0xc0) != 0x80)
            return stray;
        code = code << 6 | (next & 0x3f);
    }
    if (code < smallest[bytes] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return stray;
    return (character){code, bytes};
}

/* Controls, and the marks that reorder text, could disguise the line on a terminal. */
static bool is_printable(int32_t code)
{
    return code == '\t' || (code >= ' ' && code < 0x7f) ||
           (code >= 0xa0 && !(code >= 0x2028 && code <= 0x202e) &&
            !(code >= 0x2066 && code <= 0x2069));
}

/* wcwidth depends on the caller's locale, so the common ranges are listed here. */
static int terminal_cells(int32_t code)
{
    static const struct {
        int32_t first, last;
        int cells;
    } ranges[] = {
        {0x0300, 0x036f, 0},   {0x1100, 0x115f, 2}, {0x200b, 0x200f, 0}, {0x2e80, 0xa4cf, 2},
        {0xac00, 0xd7a3, 2},   {0xf900, 0xfaff, 2}, {0xfe00, 0xfe0f, 0}, {0xfe30, 0xfe6f, 2},
        {0xfeff, 0xfeff, 0},   {0xff00, 0xff60, 2}, {0xffe0, 0xffe6, 2}, {0x1f300, 0x1faff, 2},
        {0x20000, 0x3fffd, 2},
    };
    for (int i = 0; i < CT_COUNT_OF(ranges); i++)
        if (code >= ranges[i].first && code <= ranges[i].last)
            return ranges[i].cells;
    return 1;
}

/* Whether it is the last byte of LF, CR LF or a lone CR. */
static bool ends_line(const ct_source *source, size_t at)
{
    const char *text = source->text;
    return text[at] == '\n' ||
           (text[at] == '\r' && (at + 1 == source->length || text[at + 1] != '\n'));
}

static source_line find_line(const ct_source *source, ct_loc loc)
{
    const char *text = source->text;
    source_line line = {.number = 1, .column = 1};
    if (source->length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        line.start = 3;
    line.caret = loc.offset < source->length ? loc.offset : source->length;
    if (line.caret < line.start)
        line.caret = line.start;

    for (size_t at = line.start; at < line.caret; at++) {
        if (ends_line(source, at)) {
            line.number++;
            line.start = at + 1;
        }
    }
    line.end = line.caret;
    while (line.end < source->length && !ends_line(source, line.end))
        line.end++;
    if (line.end > line.start && text[line.end - 1] == '\r')
        line.end--;

    size_t at = line.start;
    for (; at < line.caret && at < line.end; at += decode(text, at, line.end).bytes)
        line.column++;
    line.caret = at;
    return line;
}

const ct_source *ct_file_at(const ct_source *source, ct_loc *loc)
{
    for (; source && source->next && loc->offset > source->length; source = source->next)
        loc->offset -= (uint32_t)source->length + 1;
    return source;
}

const char *ct_text_at(const ct_source *source, ct_loc loc)
{
    source = ct_file_at(source, &loc);
    return source->text + loc.offset;
}

void ct_source_position(const ct_source *source, ct_loc loc, int *line, int *column)
{
    source = ct_file_at(source, &loc);
    source_line found = find_line(source, loc);
    *line = found.number;
    *column = found.column;
}

static void put_bytes(output *out, const char *bytes, size_t count)
{
    if (out->data)
        memcpy(out->data + out->length, bytes, count);
    out->length += count;
}

static void put(output *out, const char *text)
{
    put_bytes(out, text, strlen(text));
}

static size_t skip_characters(const char *text, size_t at, size_t end, int count)
{
    for (; count > 0 && at < end; count--)
        at += decode(text, at, end).bytes;
    return at;
}

static void put_marker(output *out, const char *text, const source_line *line, size_t from,
                       size_t span_end)
{
    for (size_t at = from; at < line->caret;) {
        character next = decode(text, at, line->end);
        if (next.code == '\t')
            put(out, "\t");
        else
            put_bytes(out, "  ", (size_t)terminal_cells(next.code));
        at += next.bytes;
    }
    put(out, "^");
    for (size_t at = line->caret; at < span_end;) {
        character next = decode(text, at, line->end);
        int cells = terminal_cells(next.code) - (at == line->caret);
        if (cells > 0)
            put_bytes(out, "~~", (size_t)cells);
        at += next.bytes;
    }
    put(out, "\n");
}

static void put_excerpt(output *out, const char *text, const source_line *line, ct_loc loc)
{
    size_t from = line->start;
    if (skip_characters(text, from, line->end, SHOWN) < line->end)
        from = skip_characters(text, from, line->end, line->column - 1 - SHOWN_BEFORE);
    size_t to = skip_characters(text, from, line->end, SHOWN);

    put(out, from > line->start ? "..." : "");
    for (size_t at = from; at < to;) {
        character next = decode(text, at, line->end);
        if (is_printable(next.code))
            put_bytes(out, text + at, next.bytes);
        else
            put(out, "?");
        at += next.bytes;
    }
    put(out, to < line->end ? "...\n" : "\n");

    size_t span_end = (size_t)loc.offset + loc.length;
    put(out, from > line->start ? "   " : "");
    put_marker(out, text, line, from, span_end < to ? span_end : to);
}

static void put_diagnostics(output *out, const ct_compilation *c)
{
    static const char *const labels[] = {
        [CT_NOTE] = ": note: ", [CT_WARNING] = ": warning: ", [CT_ERROR] = ": error: "};
    for (const ct_diagnostic *next = ct_diagnostics(c); next; next = next->next) {
        ct_loc loc = next->loc;
        const ct_source *source = ct_file_at(ct_diagnostic_source(c, next), &loc);
        bool located = source && source->text && loc.length;
        source_line line = {0};
        put(out, source && source->name ? source->name : "<source>");
        if (located) {
            char position[32];
            line = find_line(source, loc);
            (void)snprintf(position, sizeof position, ":%d:%d", line.number, line.column);
            put(out, position);
        }
        put(out, labels[next->severity]);
        put(out, next->message);
        put(out, "\n");
        if (located)
            put_excerpt(out, source->text, &line, loc);
    }
}

char *ct_render_diagnostics(const ct_compilation *c)
{
    output measured = {0};
    put_diagnostics(&measured, c);
    output out = {.data = ct_heap_alloc(measured.length + 1)};
    if (out.data)
        put_diagnostics(&out, c);
    return out.data;
}
