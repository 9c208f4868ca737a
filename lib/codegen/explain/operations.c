/* The list of operations: one entry for each op of the source, however often the passes copied it.
 */
#include "codegen/explain/words.h"
#include "codegen/ir/tables.h"
#include "codegen/ptx/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OUR_FILE = 1, LONGEST_REMARK = 4096 };

static bool is_same_source(const ct_op *a, const ct_op *b)
{
    return a->code == b->code && a->loc.offset == b->loc.offset && a->loc.length == b->loc.length &&
           a->call.offset == b->call.offset;
}

ct_entry *ct_entry_for(const ct_subject *s, ct_entries *entries, const ct_op *source,
                       const char *what)
{
    for (int i = 0; i < entries->count; i++)
        if (is_same_source(entries->at[i]->source, source) &&
            (!what || strcmp(entries->at[i]->what, what) == 0))
            return entries->at[i];
    ct_entry *entry = CT_NEW(s->c, ct_entry);
    *entry = (ct_entry){.source = source, .what = what};
    CT_PUSH(s->c, *entries, entry);
    return entry;
}

void ct_add_path(const ct_subject *s, ct_entry *entry, const char *joint, const char *path)
{
    if (!entry->path || !strstr(entry->path, path))
        entry->path = entry->path ? ct_format(s->c, "%s%s%s", entry->path, joint, path) : path;
}

void ct_note(const ct_subject *s, ct_entry *entry, const char *format, ...)
{
    char remark[LONGEST_REMARK];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(remark, sizeof remark, format, arguments);
    va_end(arguments);
    for (int i = 0; i < entry->remarks.count; i++)
        if (strcmp(entry->remarks.at[i], remark) == 0)
            return;
    CT_PUSH(s->c, entry->remarks, ct_format(s->c, "%s", remark));
}

static void explain_tile_op(const ct_subject *s, const ct_op *op, ct_entries *entries)
{
    const ct_op *source = ct_attributes(op)->origin ? op->gpu->origin : op;
    if (source->code == CT_OP_DOT) {
        ct_explain_dot(s, op, entries);
    } else if (source->code == CT_OP_REDUCE) {
        ct_explain_reduction(s, op, entries);
    } else if (ct_is_access(source)) {
        ct_explain_access(s, op, entries);
    } else if (op->code == CT_OP_READ || op->code == CT_OP_GATHER) {
        const char *what = ct_format(s->c, "conversion of %s", ct_value_text(s, op->results[0]));
        ct_entry_for(s, entries, op, what)->path =
            op->code == CT_OP_READ
                ? "through shared memory, as a use needs it in another layout"
                : "through shared memory, as its elements move to other positions";
    }
}

static void explain_lookup(const ct_subject *s, const ct_op *op, ct_entries *entries)
{
    static const char *const paths[] = {
        [CT_TABLE_IN_CODE] = "a byte permute of constants",
        [CT_TABLE_IN_LANES] = "a shuffle, from the lanes that hold the table",
        [CT_TABLE_IN_MEMORY] = "a load for each element, through the read-only cache",
    };
    const char *what = ct_format(s->c, "lookup of %s", ct_value_text(s, op->results[0]));
    ct_entry_for(s, entries, op, what)->path = paths[ct_place_of_table(op)];
}

/* As a bit, the kind of a PTX instruction that accesses memory; else 0. */
static unsigned kind_of_instruction(ct_ptx_token word)
{
    if (!word.at)
        return 0;
    bool is_shared = memmem(word.at, word.length, ".shared", strlen(".shared"));
    bool is_global = memmem(word.at, word.length, ".global", strlen(".global"));
    unsigned kind = ct_token_starts(word, "ld.") ? 1 : ct_token_starts(word, "st.") ? 2 : 0;
    if (ct_token_starts(word, "atom.") || ct_token_starts(word, "red."))
        return 4;
    return is_shared ? kind << 3 : is_global ? kind : 0;
}

static unsigned kind_of_access(const ct_kernel *kernel, const ct_op *op)
{
    unsigned kind = op->code == CT_OP_LOAD ? 1 : 2;
    return op->code == CT_OP_ATOMIC ? 4 : ct_is_shared(kernel, op->param) ? kind << 3 : kind;
}

/* Folding and LLVM still remove accesses of the final IR. Only the PTX shows which. */
static void mark_removed(const ct_subject *s, const ct_entries *entries)
{
    long last_line = 0, line = 0;
    for (int i = 0; i < entries->count; i++)
        if ((line = ct_line_number(s->c, entries->at[i]->source->loc)) > last_line)
            last_line = line;
    /* The other files share the second column, which can only hide a removal. */
    unsigned (*by_line)[2] = ct_alloc(s->c, (size_t)last_line + 1, sizeof *by_line);
    bool is_other = false;
    line = 0;
    const char *cursor = s->image->ptx;
    for (ct_ptx_token word; (word = ct_next_token(&cursor)).length;) {
        if (ct_token_is(word, ".loc")) {
            is_other = strtol(ct_next_token(&cursor).at, NULL, 10) != OUR_FILE;
            line = strtol(ct_next_token(&cursor).at, NULL, 10);
            line = line <= last_line ? line : 0;
        }
        by_line[line][is_other] |= kind_of_instruction(word);
    }
    for (int i = 0; i < entries->count; i++) {
        ct_entry *entry = entries->at[i];
        line = s->options->source_path ? ct_line_number(s->c, entry->source->loc) : 0;
        is_other = line && ct_is_imported(s->c, entry->source->loc);
        if (entry->is_direct &&
            !(by_line[line][is_other] & kind_of_access(s->kernel, entry->source))) {
            entry->path = "optimised away, or merged with another line's";
            entry->remarks.count = 0;
        }
    }
}

typedef struct {
    uint32_t file; /* its first offset */
    int line, order;
    const char *text;
} paragraph;

static int compare_paragraphs(const void *left, const void *right)
{
    const paragraph *x = left, *y = right;
    if (x->file != y->file)
        return x->file < y->file ? -1 : 1;
    return x->line != y->line ? x->line - y->line : x->order - y->order;
}

static paragraph paragraph_of(ct_compilation *c, const ct_entry *entry, int order)
{
    ct_text text = {0};
    ct_loc loc = entry->source->loc, within = loc;
    ct_file_at(ct_compilation_source(c), &within);
    ct_append(c, &text, "  %s: %s\n", ct_line_text(c, loc), ct_quote(c, loc));
    if (entry->path)
        ct_append_wrapped(c, &text, "    ", ct_format(c, "%s: %s", entry->what, entry->path));
    for (int i = 0; i < entry->remarks.count; i++)
        ct_append_wrapped(c, &text, "    - ", entry->remarks.at[i]);
    return (paragraph){loc.offset - within.offset, ct_line_number(c, loc), order, text.data};
}

void ct_explain_operations(const ct_subject *s, ct_text *text)
{
    ct_entries entries = {0};
    if (s->kernel->kind == CT_SIMT_KERNEL)
        ct_explain_threads(s, &entries);
    else
        CT_EACH_NESTED_OP (op, s->g->kernel)
            explain_tile_op(s, op, &entries);
    CT_EACH_NESTED_OP (op, s->g->kernel)
        if (op->code == CT_OP_LOOKUP)
            explain_lookup(s, op, &entries);
    for (int i = 0; i < s->g->remarks.count; i++) {
        const ct_remark *remark = &s->g->remarks.at[i];
        if (remark->about)
            ct_note(s, ct_entry_for(s, &entries, remark->about, NULL), "%s", remark->text);
    }
    if (entries.count == 0) {
        ct_append(s->c, text, "  None.\n");
        return;
    }
    mark_removed(s, &entries);
    paragraph *sorted = CT_NEW_ARRAY(s->c, paragraph, entries.count);
    for (int i = 0; i < entries.count; i++)
        sorted[i] = paragraph_of(s->c, entries.at[i], i);
    qsort(sorted, (size_t)entries.count, sizeof *sorted, compare_paragraphs);
    /* A function that is inlined twice may say the same thing twice. */
    for (int i = 0; i < entries.count; i++)
        if (!strstr(text->data, sorted[i].text))
            ct_append(s->c, text, "%s", sorted[i].text);
}
