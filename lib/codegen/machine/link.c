/* Makes one PTX module of ours and NVRTC's. The driver's linker would keep the calls, and ignore
 * setmaxnreg; within one module the assembler inlines them. */
#include "codegen/machine/toolchain.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { OUR_FILES = 1 };

typedef struct {
    const char *at;
    size_t length; /* 0 at the end of the text */
} span;

/* One directive, declaration or definition at the top level of NVRTC's module. */
typedef struct {
    const char *start, *end;
    span name; /* empty if it declares none */
    bool is_external, is_used;
} item;

typedef CT_LIST(item *) item_list;

typedef struct {
    ct_compilation *c;
    ct_loc loc;
    const char *ours;
    span version;
    item_list items, by_name, pending;
} linker;

static bool is_word_character(char character)
{
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
           isdigit((unsigned char)character) || (character && strchr("_$%.", character));
}

/* A word, a string or one other character; `*cursor` moves past it. */
static span next_token(const char **cursor)
{
    const char *at = *cursor + strspn(*cursor, " \t\r\n");
    while (at[0] == '/' && at[1] == '/') {
        at += strcspn(at, "\n");
        at += strspn(at, " \t\r\n");
    }
    const char *end = at + (*at != '\0');
    if (*at == '"')
        end += strcspn(end, "\n"); /* a string is the last thing of note on its line */
    while (is_word_character(*at) && is_word_character(*end))
        end++;
    *cursor = end;
    return (span){at, (size_t)(end - at)};
}

static bool starts_with(span token, const char *text)
{
    return token.length >= strlen(text) && memcmp(token.at, text, strlen(text)) == 0;
}

static bool is(span token, const char *text)
{
    return token.length == strlen(text) && starts_with(token, text);
}

static bool is_name(span token)
{
    return token.length && is_word_character(*token.at) && *token.at != '.' &&
           !isdigit((unsigned char)*token.at);
}

/* A declaration ends at a semicolon, and a function or section at its closing brace. */
static void read_item(item *read, const char **cursor)
{
    bool has_value = false;
    for (int depth = 0;;) {
        span token = next_token(cursor);
        depth += (is(token, "(") || is(token, "{")) - (is(token, ")") || is(token, "}"));
        if (depth > 0 && token.length)
            continue;
        if (!read->name.length && is_name(token))
            read->name = token;
        has_value |= is(token, "=");
        if (!token.length || is(token, ";") || (is(token, "}") && !has_value))
            return;
    }
}

static int compare_names(span a, span b)
{
    int order = memcmp(a.at, b.at, a.length < b.length ? a.length : b.length);
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static int compare_items(const void *a, const void *b)
{
    return compare_names((*(item *const *)a)->name, (*(item *const *)b)->name);
}

static void read_items(linker *l, const char *cursor)
{
    for (span first = next_token(&cursor); first.length; first = next_token(&cursor)) {
        const char *line_end = cursor + strcspn(cursor, "\n");
        if (is(first, ".version"))
            l->version = next_token(&cursor);
        if (is(first, ".version") || is(first, ".target") || is(first, ".address_size")) {
            cursor = line_end;
            continue;
        }
        item *read = CT_NEW(l->c, item);
        *read = (item){.start = first.at, .is_external = is(first, ".extern")};
        if (is(first, ".visible") || is(first, ".weak")) /* so that no copy is kept for others */
            read->start = cursor;
        if (is(first, ".file"))
            cursor = line_end;
        else
            read_item(read, &cursor);
        read->end = cursor;
        read->is_used = !read->name.length;
        CT_PUSH(l->c, l->items, read);
        if (read->name.length)
            CT_PUSH(l->c, l->by_name, read);
    }
    if (l->by_name.count)
        qsort((void *)l->by_name.at, (size_t)l->by_name.count, sizeof(item *), compare_items);
}

/* The items that declare or define `name`. */
static item_list named(const linker *l, span name)
{
    int low = 0, high = l->by_name.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (compare_names(l->by_name.at[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < l->by_name.count && compare_names(l->by_name.at[high]->name, name) == 0)
        high++;
    return (item_list){.at = high > low ? &l->by_name.at[low] : NULL, .count = high - low};
}

static void use(linker *l, span name)
{
    item_list found = named(l, name);
    for (int i = 0; i < found.count; i++) {
        if (!found.at[i]->is_used)
            CT_PUSH(l->c, l->pending, found.at[i]);
        found.at[i]->is_used = true;
    }
}

static bool comes_with_the_driver(span name)
{
    return is(name, "vprintf") || is(name, "malloc") || is(name, "free") ||
           is(name, "__assertfail");
}

static void find_used_items(linker *l)
{
    for (const char *at = l->ours; (at = strstr(at, "), " CT_EXTERN_PREFIX));) {
        at += strlen("), ");
        span name = next_token(&at);
        if (named(l, name).count == 0)
            ct_fail(l->c, l->loc, "no CUDA C++ source defines the extern function '%.*s'",
                    (int)(name.length - strlen(CT_EXTERN_PREFIX)),
                    name.at + strlen(CT_EXTERN_PREFIX));
        use(l, name);
    }
    while (l->pending.count) {
        const item *user = l->pending.at[--l->pending.count];
        if (user->is_external && !comes_with_the_driver(user->name))
            ct_fail(l->c, l->loc, "the CUDA C++ source uses '%.*s', but does not define it",
                    (int)user->name.length, user->name.at);
        for (const char *at = user->start; at < user->end;) {
            span token = next_token(&at);
            if (is_name(token))
                use(l, token);
        }
    }
}

/* Both compilers number their labels from 0, and copy the same tables out of libdevice. */
static bool may_clash(const linker *l, span token)
{
    if (starts_with(token, "$L__"))
        return true;
    bool could_be_ours = starts_with(token, "__") || starts_with(token, "ct_") ||
                         starts_with(token, "cutile_") || starts_with(token, "_$_");
    return could_be_ours && !starts_with(token, CT_EXTERN_PREFIX) &&
           !comes_with_the_driver(token) && named(l, token).count > 0;
}

static void copy_item(const linker *l, const item *source, ct_text *text)
{
    const char *copied = source->start;
    bool names_file = false;
    for (const char *at = source->start; at < source->end;) {
        span token = next_token(&at);
        if (names_file) {
            ct_append(l->c, text, "%.*s%ld", (int)(token.at - copied), copied,
                      strtol(token.at, NULL, 10) + OUR_FILES);
            copied = at;
        } else if (is_name(token) && may_clash(l, token)) {
            ct_append(l->c, text, "%.*s$cu", (int)(at - copied), copied);
            copied = at;
        }
        names_file = is(token, ".file") || is(token, ".loc") || is(token, "inlined_at");
    }
    ct_append(l->c, text, "%.*s\n", (int)(source->end - copied), copied);
}

static bool is_newer(span version, span other)
{
    return version.length != other.length ? version.length > other.length
                                          : compare_names(version, other) > 0;
}

const char *ct_link_extern(ct_machine *m, const ct_machine_entry *entry, const char *ptx)
{
    linker l = {.c = m->c, .loc = entry->loc, .ours = ptx};
    read_items(&l, m->options.extern_ptx ? m->options.extern_ptx : "");
    find_used_items(&l);

    const char *cursor = ptx;
    next_token(&cursor);
    span version = next_token(&cursor), newest = is_newer(l.version, version) ? l.version : version;
    const char *target = cursor, *body = strstr(cursor, ".address_size");
    body += strcspn(body, "\n");
    ct_text text = {0};
    ct_append(m->c, &text, "%.*s%.*s%.*s\n\n", (int)(version.at - ptx), ptx, (int)newest.length,
              newest.at, (int)(body - target), target);
    for (int i = 0; i < l.items.count; i++)
        if (l.items.at[i]->is_used && l.items.at[i]->name.length)
            copy_item(&l, l.items.at[i], &text);
    ct_append(m->c, &text, "%s", body);
    for (int i = 0; i < l.items.count; i++)
        if (!l.items.at[i]->name.length)
            copy_item(&l, l.items.at[i], &text);
    return text.data;
}
