/* Makes one PTX module of ours and NVRTC's. The driver's linker would keep the calls, and ignore
 * setmaxnreg. */
#include "codegen/machine/toolchain.h"

#include "codegen/machine/ptx_text.h"

#include <stdlib.h>
#include <string.h>

enum { OUR_FILES = 1 };

/* One directive, declaration or definition at the top level of NVRTC's module. */
typedef struct {
    const char *start, *end;
    ct_ptx_token name; /* empty if it declares none */
    bool is_external, is_used;
    int calls;           /* from our code */
    const char *inlined; /* what takes the place of each, or NULL */
} item;

typedef CT_LIST(item *) item_list;

typedef struct {
    ct_compilation *c;
    ct_loc loc;
    const char *ours;
    ct_ptx_token version;
    item_list items, by_name, pending;
} linker;

/* A declaration ends at a semicolon, and a function or section at its closing brace. */
static void read_item(item *read, const char **cursor)
{
    bool has_value = false;
    for (int depth = 0;;) {
        ct_ptx_token token = ct_next_token(cursor);
        depth += (ct_token_is(token, "(") || ct_token_is(token, "{")) -
                 (ct_token_is(token, ")") || ct_token_is(token, "}"));
        if (depth > 0 && token.length)
            continue;
        if (!read->name.length && ct_token_is_name(token))
            read->name = token;
        has_value |= ct_token_is(token, "=");
        if (!token.length || ct_token_is(token, ";") || (ct_token_is(token, "}") && !has_value))
            return;
    }
}

static int compare_names(ct_ptx_token a, ct_ptx_token b)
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
    for (ct_ptx_token first = ct_next_token(&cursor); first.length;
         first = ct_next_token(&cursor)) {
        const char *line_end = cursor + strcspn(cursor, "\n");
        if (ct_token_is(first, ".version"))
            l->version = ct_next_token(&cursor);
        if (ct_token_is(first, ".version") || ct_token_is(first, ".target") ||
            ct_token_is(first, ".address_size")) {
            cursor = line_end;
            continue;
        }
        item *read = CT_NEW(l->c, item);
        *read = (item){.start = first.at, .is_external = ct_token_is(first, ".extern")};
        if (ct_token_is(first, ".visible") ||
            ct_token_is(first, ".weak")) /* so that no copy is kept for others */
            read->start = cursor;
        if (ct_token_is(first, ".file"))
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
static item_list named(const linker *l, ct_ptx_token name)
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

static void use(linker *l, ct_ptx_token name)
{
    item_list found = named(l, name);
    for (int i = 0; i < found.count; i++) {
        if (!found.at[i]->is_used)
            CT_PUSH(l->c, l->pending, found.at[i]);
        found.at[i]->is_used = true;
    }
}

static bool comes_with_the_driver(ct_ptx_token name)
{
    return ct_token_is(name, "vprintf") || ct_token_is(name, "malloc") ||
           ct_token_is(name, "free") || ct_token_is(name, "__assertfail");
}

/* Where our next call names its function, or NULL. Each call has a line to itself. */
static const char *next_call(const char *at)
{
    at = strstr(at, CT_CALL_MARK CT_EXTERN_PREFIX);
    return at ? at + strlen(CT_CALL_MARK) : NULL;
}

static item *definition_of(const linker *l, ct_ptx_token name)
{
    item_list found = named(l, name);
    item *last = found.at[0];
    for (int i = 1; i < found.count; i++)
        if (found.at[i]->start > last->start)
            last = found.at[i];
    return last;
}

static void find_used_items(linker *l)
{
    for (const char *at = l->ours; (at = next_call(at));) {
        ct_ptx_token name = ct_next_token(&at);
        if (named(l, name).count == 0)
            ct_fail(l->c, l->loc, "no CUDA C++ source defines the extern function '%.*s'",
                    (int)(name.length - strlen(CT_EXTERN_PREFIX)),
                    name.at + strlen(CT_EXTERN_PREFIX));
        use(l, name);
        definition_of(l, name)->calls++;
    }
    while (l->pending.count) {
        const item *user = l->pending.at[--l->pending.count];
        if (user->is_external && !comes_with_the_driver(user->name))
            ct_fail(l->c, l->loc, "the CUDA C++ source uses '%.*s', but does not define it",
                    (int)user->name.length, user->name.at);
        for (const char *at = user->start; at < user->end;) {
            ct_ptx_token token = ct_next_token(&at);
            if (ct_token_is_name(token))
                use(l, token);
        }
    }
}

/* Both compilers number their labels from 0, and copy the same tables out of libdevice. */
static bool may_clash(const linker *l, ct_ptx_token token)
{
    if (ct_token_starts(token, "$L__"))
        return true;
    bool could_be_ours = ct_token_starts(token, "__") || ct_token_starts(token, "ct_") ||
                         ct_token_starts(token, "cutile_") || ct_token_starts(token, "_$_");
    return could_be_ours && !ct_token_starts(token, CT_EXTERN_PREFIX) &&
           !comes_with_the_driver(token) && named(l, token).count > 0;
}

static void copy_item(const linker *l, const item *source, ct_text *text)
{
    const char *copied = source->start;
    bool names_file = false;
    for (const char *at = source->start; at < source->end;) {
        ct_ptx_token token = ct_next_token(&at);
        if (names_file) {
            ct_append(l->c, text, "%.*s%ld", (int)(token.at - copied), copied,
                      strtol(token.at, NULL, 10) + OUR_FILES);
            copied = at;
        } else if (ct_token_is_name(token) && may_clash(l, token)) {
            ct_append(l->c, text, "%.*s$cu", (int)(at - copied), copied);
            copied = at;
        }
        names_file = ct_token_is(token, ".file") || ct_token_is(token, ".loc") ||
                     ct_token_is(token, "inlined_at");
    }
    ct_append(l->c, text, "%.*s\n", (int)(source->end - copied), copied);
}

static void copy_definition(const linker *l, item *source, bool may_inline, ct_text *text)
{
    ct_text own = {0};
    copy_item(l, source, &own);
    if (source->calls && may_inline)
        source->inlined = ct_inline_body(l->c, own.data, source->name, source->calls);
    if (!source->inlined)
        ct_append(l->c, text, "%s", own.data);
}

static void copy_ours(const linker *l, const char *copied, ct_text *text)
{
    for (const char *at = copied; (at = next_call(at));) {
        const char *line = at, *inlined = definition_of(l, ct_next_token(&at))->inlined;
        if (!inlined)
            continue;
        while (line[-1] != '\n')
            line--;
        ct_append(l->c, text, "%.*s%s", (int)(line - copied), copied, inlined);
        copied = at + strcspn(at, "\n");
    }
    ct_append(l->c, text, "%s", copied);
}

static bool is_newer(ct_ptx_token version, ct_ptx_token other)
{
    return version.length != other.length ? version.length > other.length
                                          : compare_names(version, other) > 0;
}

const char *ct_link_extern(ct_machine *m, const ct_machine_entry *entry, const char *ptx)
{
    linker l = {.c = m->c, .loc = entry->loc, .ours = ptx, .version = {"", 0}};
    read_items(&l, m->options.extern_ptx ? m->options.extern_ptx : "");
    find_used_items(&l);

    const char *cursor = ptx;
    ct_next_token(&cursor);
    ct_ptx_token version = ct_next_token(&cursor),
                 newest = is_newer(l.version, version) ? l.version : version;
    const char *target = cursor, *body = strstr(cursor, ".address_size");
    body += strcspn(body, "\n");
    ct_text text = {0};
    ct_append(m->c, &text, "%.*s%.*s%.*s\n\n", (int)(version.at - ptx), ptx, (int)newest.length,
              newest.at, (int)(body - target), target);
    for (int i = 0; i < l.items.count; i++)
        if (l.items.at[i]->is_used && l.items.at[i]->name.length)
            copy_definition(&l, l.items.at[i], !m->options.debug, &text);
    copy_ours(&l, body, &text);
    for (int i = 0; i < l.items.count; i++)
        if (!l.items.at[i]->name.length)
            copy_item(&l, l.items.at[i], &text);
    return text.data;
}
