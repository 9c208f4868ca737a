/* NVRTC keeps every kernel and function of the files. Dropping the rest saves the driver from
 * compiling them, and keeps their names and faults out of a kernel that does not use them. */
#include "jit/cuda/internal.h"

#include <stdlib.h>

typedef struct {
    const char *start;
    size_t length;
} span;

/* A directive at the top level, with its body. */
typedef struct {
    span text;
    span name; /* that it declares; empty if it is always kept */
    bool is_reached;
} item;

typedef struct {
    ct_compilation *c;
    CT_LIST(item) items;
    CT_LIST(item *) by_name;
    CT_LIST(item *) unread; /* reached, but not yet searched for names */
} pruner;

#define WORD_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$%"

/* A word, with its dot if it is a directive; a string; or one byte. Empty at the end. */
static span next_token(const char **cursor)
{
    const char *at = *cursor + strspn(*cursor, " \t\r\n");
    while (at[0] == '/' && (at[1] == '/' || at[1] == '*')) {
        const char *close = at[1] == '/' ? "\n" : "*/", *end = strstr(at + 2, close);
        at = end ? end + strlen(close) : at + strlen(at);
        at += strspn(at, " \t\r\n");
    }
    size_t length = (*at == '.') + strspn(at + (*at == '.'), WORD_BYTES);
    if (*at == '"') {
        length = 1 + strcspn(at + 1, "\"\n");
        length += at[length] == '"';
    } else if (length == 0) {
        length = *at != '\0';
    }
    *cursor = at + length;
    return (span){at, length};
}

static bool spells(span token, const char *word)
{
    return token.length == strlen(word) && memcmp(token.start, word, token.length) == 0;
}

static bool is_name(span token)
{
    return strchr(WORD_BYTES, *token.start) && !strchr("0123456789", *token.start);
}

static bool ends_with_its_line(span directive)
{
    return spells(directive, ".version") || spells(directive, ".target") ||
           spells(directive, ".address_size") || spells(directive, ".file");
}

static item read_item(span first, const char **cursor)
{
    item it = {.text = first};
    if (ends_with_its_line(first)) {
        *cursor += strcspn(*cursor, "\n");
    } else {
        int depth = 0;
        bool has_initialiser = false;
        for (span token = first; token.length; token = next_token(cursor)) {
            char byte = *token.start;
            depth += (byte == '(' || byte == '{') - (byte == ')' || byte == '}');
            if (depth > 0)
                continue;
            if (!it.name.length && is_name(token))
                it.name = token;
            has_initialiser |= byte == '=';
            if (byte == ';' || (byte == '}' && !has_initialiser))
                break;
        }
    }
    it.text.length = (size_t)(*cursor - first.start);
    return it;
}

static int compare_spans(span a, span b)
{
    if (a.length != b.length)
        return a.length < b.length ? -1 : 1;
    return memcmp(a.start, b.start, a.length);
}

static int compare_items(const void *a, const void *b)
{
    return compare_spans((*(item *const *)a)->name, (*(item *const *)b)->name);
}

/* A function's declaration and its definition are two items of one name. */
static void reach(pruner *p, span name)
{
    int low = 0;
    for (int high = p->by_name.count; low < high;) {
        int middle = low + (high - low) / 2;
        if (compare_spans(p->by_name.at[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < p->by_name.count && compare_spans(p->by_name.at[low]->name, name) == 0; low++) {
        item *found = p->by_name.at[low];
        if (!found->is_reached)
            CT_PUSH(p->c, p->unread, found);
        found->is_reached = true;
    }
}

static void reach_all(pruner *p, const char *const *roots, int root_count)
{
    for (int i = 0; i < root_count; i++)
        reach(p, (span){roots[i], strlen(roots[i])});
    while (p->unread.count > 0) {
        span text = p->unread.at[--p->unread.count]->text;
        for (const char *cursor = text.start; cursor < text.start + text.length;) {
            span token = next_token(&cursor);
            if (token.length && is_name(token))
                reach(p, token);
        }
    }
}

/* Undoes the mangling of a name in the global namespace. */
static span readable(span name)
{
    char *rest;
    size_t length = strncmp(name.start, "_Z", 2) == 0 ? strtoul(name.start + 2, &rest, 10) : 0;
    return length && length <= name.length - (size_t)(rest - name.start) ? (span){rest, length}
                                                                         : name;
}

static bool is_from_driver(span name)
{
    return spells(name, "vprintf") || spells(name, "malloc") || spells(name, "free") ||
           strncmp(name.start, "__", 2) == 0;
}

static void check_defined(ct_compilation *c, const item *it, ct_loc loc)
{
    const char *cursor = it->text.start;
    if (!spells(next_token(&cursor), ".extern"))
        return;
    span name = readable(it->name);
    if (spells(next_token(&cursor), ".shared"))
        ct_report(c, CT_ERROR, loc,
                  "the CUDA C++ uses 'extern __shared__ %.*s', but gets no dynamic shared memory: "
                  "give the array a size",
                  (int)name.length, name.start);
    else if (!is_from_driver(it->name))
        ct_report(c, CT_ERROR, loc, "the CUDA C++ declares '%.*s', but does not define it",
                  (int)name.length, name.start);
}

const char *ct_prune_ptx(ct_compilation *c, const char *ptx, const char *const *roots,
                         int root_count, ct_loc loc)
{
    pruner p = {.c = c};
    for (span first; (first = next_token(&ptx)).length;)
        CT_PUSH(c, p.items, read_item(first, &ptx));
    for (int i = 0; i < p.items.count; i++)
        if (p.items.at[i].name.length)
            CT_PUSH(c, p.by_name, &p.items.at[i]);
    if (p.by_name.count > 0)
        qsort((void *)p.by_name.at, (size_t)p.by_name.count, sizeof(item *), compare_items);
    reach_all(&p, roots, root_count);

    ct_text kept = {0};
    for (int i = 0; i < p.items.count; i++) {
        const item *it = &p.items.at[i];
        if (it->is_reached)
            check_defined(c, it, loc);
        if (it->is_reached || !it->name.length)
            ct_append(c, &kept, "%.*s\n", (int)it->text.length, it->text.start);
    }
    return kept.data;
}
