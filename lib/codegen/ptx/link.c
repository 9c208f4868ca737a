/* Makes one PTX module of ours and NVRTC's. The driver's linker would keep the calls, and ignore
 * setmaxnreg. */
#include "codegen/ptx/rewrite.h"
#include "codegen/ptx/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* An extern function that our code calls. */
typedef struct {
    const ct_ptx_item *definition;
    int calls;
    const char *inlined; /* what takes the place of each, or NULL */
} callee;

typedef struct {
    ct_compilation *c;
    ct_loc loc;
    ct_ptx_module theirs;
    CT_LIST(callee) callees;
} linker;

/* Where our next call names its function, or NULL. Each call has a line to itself. */
static const char *next_call(const char *at)
{
    at = strstr(at, CT_CALL_MARK CT_EXTERN_PREFIX);
    return at ? at + strlen(CT_CALL_MARK) : NULL;
}

static callee *find_callee(const linker *l, const ct_ptx_item *definition)
{
    for (int i = 0; i < l->callees.count; i++)
        if (l->callees.at[i].definition == definition)
            return &l->callees.at[i];
    return NULL;
}

static void find_callees(linker *l, const char *ours)
{
    for (const char *at = ours; (at = next_call(at));) {
        ct_ptx_token name = ct_next_token(&at);
        const ct_ptx_item *definition = ct_find_item(&l->theirs, name);
        if (!definition)
            ct_fail(l->c, l->loc, "no CUDA C++ source defines the extern function '%.*s'",
                    (int)(name.length - strlen(CT_EXTERN_PREFIX)),
                    name.at + strlen(CT_EXTERN_PREFIX));
        ct_reach(l->c, &l->theirs, name);
        callee *known = find_callee(l, definition);
        if (known)
            known->calls++;
        else
            CT_PUSH(l->c, l->callees, ((callee){definition, 1, NULL}));
    }
}

/* Both compilers number their labels from 0, and copy the same tables out of libdevice. */
static bool may_clash(const linker *l, ct_ptx_token token)
{
    if (ct_token_starts(token, "$L__"))
        return true;
    bool could_be_ours = ct_token_starts(token, "__") || ct_token_starts(token, "ct_") ||
                         ct_token_starts(token, "cutile_") || ct_token_starts(token, "_$_");
    const ct_ptx_item *item = could_be_ours ? ct_find_item(&l->theirs, token) : NULL;
    return item && !ct_token_starts(token, CT_EXTERN_PREFIX) &&
           !ct_token_is(ct_first_token(item), ".extern");
}

/* Their files are numbered after the source and its imports. */
static int our_file_count(const linker *l)
{
    int count = 0;
    for (const ct_source *file = ct_compilation_source(l->c); file; file = file->next)
        count++;
    return count;
}

static void copy_item(const linker *l, const ct_ptx_item *source, ct_text *text)
{
    const char *copied = source->start;
    ct_ptx_token token = ct_first_token(source);
    if (ct_token_is(token, ".visible") || ct_token_is(token, ".weak"))
        copied += token.length; /* so that no copy is kept for others */
    bool names_file = false;
    for (const char *at = copied; (token = ct_next_token(&at)).length && at <= source->end;) {
        if (names_file && isdigit((unsigned char)*token.at)) {
            ct_append(l->c, text, "%.*s%ld", (int)(token.at - copied), copied,
                      strtol(token.at, NULL, 10) + our_file_count(l));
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

static void copy_definition(const linker *l, const ct_ptx_item *source, bool may_inline,
                            ct_text *text)
{
    ct_text own = {0};
    copy_item(l, source, &own);
    callee *called = may_inline ? find_callee(l, source) : NULL;
    if (called)
        called->inlined = ct_inline_body(l->c, own.data, source->name, called->calls);
    if (!called || !called->inlined)
        ct_append(l->c, text, "%s", own.data);
}

static void copy_ours(const linker *l, const char *copied, ct_text *text)
{
    for (const char *at = copied; (at = next_call(at));) {
        const char *line = at;
        const char *inlined = find_callee(l, ct_find_item(&l->theirs, ct_next_token(&at)))->inlined;
        if (!inlined)
            continue;
        while (line[-1] != '\n')
            line--;
        ct_append(l->c, text, "%.*s%s", (int)(line - copied), copied, inlined);
        copied = at + strcspn(at, "\n");
    }
    ct_append(l->c, text, "%s", copied);
}

/* Any other debugging section would contradict ours. */
static bool serves_line_table(const ct_ptx_item *item)
{
    const char *cursor = item->start;
    ct_ptx_token directive = ct_next_token(&cursor);
    return ct_token_is(directive, ".file") || (ct_token_is(directive, ".section") &&
                                               ct_token_is(ct_next_token(&cursor), ".debug_str"));
}

/* Of a module, which starts with it. */
static ct_ptx_token version_of(const char *ptx)
{
    ct_next_token(&ptx);
    return ct_next_token(&ptx);
}

static ct_ptx_token newer(ct_ptx_token a, ct_ptx_token b)
{
    bool is_first = a.length != b.length ? a.length > b.length : memcmp(a.at, b.at, a.length) > 0;
    return is_first ? a : b;
}

const char *ct_link_extern(ct_compilation *c, const ct_codegen_options *options, ct_loc kernel,
                           const char *ptx)
{
    const char *theirs = options->extern_ptx ? options->extern_ptx : "";
    linker l = {.c = c, .loc = kernel, .theirs = ct_read_ptx(c, theirs)};
    find_callees(&l, ptx);

    ct_ptx_token version = version_of(ptx), newest = newer(version_of(theirs), version);
    const char *target = version.at + version.length, *body = strstr(target, ".address_size");
    body += strcspn(body, "\n");
    ct_text text = {0};
    ct_append(c, &text, "%.*s%.*s%.*s\n\n", (int)(version.at - ptx), ptx, (int)newest.length,
              newest.at, (int)(body - target), target);
    const ct_ptx_items *items = &l.theirs.items;
    for (int i = 0; i < items->count; i++)
        if (items->at[i]->is_reached)
            copy_definition(&l, items->at[i], !options->debug, &text);
    copy_ours(&l, body, &text);
    for (int i = 0; i < items->count; i++)
        if (serves_line_table(items->at[i]))
            copy_item(&l, items->at[i], &text);
    return text.data;
}
