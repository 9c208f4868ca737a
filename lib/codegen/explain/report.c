/* The explanation as text: the grid, ownership, each operation, then resources. */
#include "codegen/explain/words.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const ct_subject *s;
    ct_compilation *c;
    ct_text text;
} report;

#define say(r, ...) ct_append_wrapped((r)->c, &(r)->text, "  ", ct_format((r)->c, __VA_ARGS__))

static bool is_access(const ct_op *op)
{
    return ct_op_flags(op->code) & (CT_READS | CT_WRITES);
}

static void tell_blocks(report *r)
{
    const ct_subject *s = r->s;
    int dimensions = s->kernel->partition.count;
    int64_t total = 1;
    for (int d = 0; d < dimensions; d++) {
        int64_t blocks = s->launch->blocks[d];
        ct_append(r->c, &r->text, "  %s%s%s\n", ct_range_text(s, d), blocks < 0 ? "" : ", in ",
                  blocks < 0 ? "" : ct_counted(r->c, blocks, "block"));
        if (total < 0 || blocks < 0 || __builtin_mul_overflow(total, blocks, &total))
            total = -1;
    }
    if (total >= 0 && dimensions != 1)
        say(r, "%s in all.", ct_counted(r->c, total, "block"));
}

static void tell_tile_threads(report *r)
{
    const ct_plan *plan = r->s->account->plan;
    const ct_partition *ranges = plan->kernel->partition.at;
    int dimensions = plan->kernel->partition.count;
    say(r, "A thread block has %d threads: %s to compute%s%s.", r->s->image->threads,
        ct_counted(r->c, ct_computing_warps(plan), "warp"),
        plan->crews > 1 ? ", in two crews that take alternate blocks" : "",
        plan->producer_warps
            ? ct_format(r->c, ", and %d set aside for TMA loads", plan->producer_warps)
            : "");
    for (int d = 0; d < dimensions; d++)
        if (plan->group[d] > 1)
            say(r, "Tiles are small, so it runs %" PRId64 " neighbouring blocks along '%s' as one.",
                plan->group[d], ranges[d].name);
    for (int i = 0; i < r->s->kernel->whole_axes.count; i++)
        if (!plan->key->whole_axes[i].exact)
            say(r, "Axis '%s' has %" PRId64 " positions, in code that serves up to %" PRId64 ".",
                r->s->kernel->whole_axes.at[i]->name, r->s->launch->whole_lengths[i],
                plan->key->whole_axes[i].width);
    if (plan->cluster > 1)
        say(r, "Tiles are large, so a cluster of %d thread blocks runs each block.", plan->cluster);
    if (plan->persistent)
        say(r, "Only as many thread blocks start as fit the GPU, and each runs many blocks.");
    if (plan->order.longest_first >= 0)
        say(r, "Work grows along '%s', so long blocks are paired with short ones.",
            ranges[plan->order.longest_first].name);
    if (plan->order.band)
        say(r, "Blocks run in bands of %d along '%s', so that their operands stay in the cache.",
            plan->order.band, ranges[dimensions - 2].name);
}

static void tell_threads(report *r)
{
    int threads = r->s->image->threads;
    say(r, "A block has %s, one for each position, with the last axis fastest.",
        ct_counted(r->c, threads, "thread"));
    if (threads % CT_WARP)
        say(r, "Its last warp has %s; make the widths' product a multiple of %d.",
            ct_counted(r->c, CT_WARP - threads % CT_WARP, "idle lane"), CT_WARP);
}

/* "c[m, n] (128 x 256 bf16, line 9)" for each place that writes it; NULL if there is none. */
static const char *writes_text(const ct_subject *s, int param)
{
    ct_text text = {0};
    for (const ct_op *op = s->kernel->body->first; op; op = ct_next_op(op)) {
        if (!(ct_op_flags(op->code) & CT_WRITES) || op->param != param)
            continue;
        const char *place = ct_format(s->c, "%s of line %d, %s", ct_quote(s->c, op->loc),
                                      ct_line_number(s->c, op->loc), ct_accessed_text(s, op));
        if (!text.data || !strstr(text.data, place))
            ct_append(s->c, &text, "%s%s", text.data ? "; and " : "", place);
    }
    return text.data;
}

static const char *owner_text(const ct_subject *s, int param)
{
    const ct_param *array = ct_array(s->kernel, param);
    const char *owner = s->kernel->kind == CT_TILE_KERNEL ? "block" : "thread";
    if (ct_is_shared(s->kernel, param))
        return array->mode == CT_ATOMIC
                   ? "atomic shared: each block has its own, which any of its threads may update"
                   : "shared: each block has its own, proved free of races between barriers";
    if (s->key->tensors[param].same_as != param)
        return ct_format(s->c, "the same view as '%s'",
                         s->kernel->params.at[s->key->tensors[param].same_as].name);
    if (array->mode == CT_IN)
        return "read-only";
    if (array->mode == CT_ATOMIC)
        return ct_format(s->c, "atomic: any %s may access any element", owner);
    if (s->kernel->kind == CT_EXTERN_KERNEL)
        return "written by CUDA C++, outside the proof; it overlaps no other argument";
    const char *writes = writes_text(s, param);
    return writes ? ct_format(s->c, "each %s owns %s", owner, writes) : "never written";
}

static const char *array_text(ct_compilation *c, const ct_param *array)
{
    ct_text text = {0};
    for (int d = 0; d < array->rank; d++)
        ct_append(c, &text, "%s%s", d ? ", " : "", array->extent_texts[d]);
    return ct_format(c, "%s[%s]", array->name, ct_printable(c, text.data, text.length));
}

static void tell_ownership(report *r)
{
    enum { WIDEST_COLUMN = 32 };
    const ct_kernel *kernel = r->s->kernel;
    int count = kernel->params.count + kernel->shared.count, column = 0;
    for (int p = 0; p < count; p++)
        if (ct_array(kernel, p)->mode != CT_SCALAR)
            column = ct_max(column, (int)strlen(array_text(r->c, ct_array(kernel, p))));
    for (int p = 0; p < count; p++)
        if (ct_array(kernel, p)->mode != CT_SCALAR)
            ct_append_wrapped(r->c, &r->text,
                              ct_format(r->c, "  %-*s  ", ct_min(column, WIDEST_COLUMN),
                                        array_text(r->c, ct_array(kernel, p))),
                              owner_text(r->s, p));
}

static bool changes_layout(const ct_plan *plan, const ct_value *value)
{
    const ct_layout *layout = plan->values[value->id].layout;
    return value->axes.count > 0 && layout && !ct_stays_laid_out_as(plan, value, layout);
}

static void collect_tile_entries(const ct_subject *s, ct_entries *entries)
{
    const ct_plan *plan = s->account->plan;
    for (const ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op))
        if (is_access(op))
            CT_PUSH(s->c, *entries, ct_explain_access(s, op));
    ct_entry entry;
    for (const ct_op *op = s->kernel->body->first; op; op = ct_next_op(op))
        if (op->code == CT_OP_DOT && ct_explain_dot(s, op, &entry))
            CT_PUSH(s->c, *entries, entry);
    for (const ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op)) {
        for (int i = 0; i < op->result_count; i++) {
            const ct_value *value = op->results[i];
            if (!changes_layout(plan, value))
                continue;
            entry = (ct_entry){.loc = op->loc};
            entry.what = ct_format(s->c, "exchange of %s", ct_value_text(s, value));
            entry.path = "through shared memory, as a use needs it spread over the threads in "
                         "another way";
            CT_PUSH(s->c, *entries, entry);
        }
    }
}

typedef struct {
    int line, order;
    const char *text;
} paragraph;

static int compare_paragraphs(const void *left, const void *right)
{
    const paragraph *x = left, *y = right;
    return x->line != y->line ? x->line - y->line : x->order - y->order;
}

static paragraph paragraph_of(ct_compilation *c, const ct_entry *entry, int order)
{
    ct_text text = {0};
    int line = ct_line_number(c, entry->loc);
    ct_append(c, &text, "  line %d: %s\n", line, ct_quote(c, entry->loc));
    ct_append_wrapped(c, &text, "    ", ct_format(c, "%s: %s", entry->what, entry->path));
    for (int i = 0; i < entry->remarks.count; i++)
        ct_append_wrapped(c, &text, "    - ", entry->remarks.at[i]);
    return (paragraph){line, order, text.data};
}

/* A function that is inlined twice may say the same thing twice. */
static bool is_repeat(const paragraph *sorted, int index)
{
    for (int i = index - 1; i >= 0 && sorted[i].line == sorted[index].line; i--)
        if (strcmp(sorted[i].text, sorted[index].text) == 0)
            return true;
    return false;
}

static void tell_operations(report *r)
{
    ct_entries entries = {0};
    if (r->s->kernel->kind == CT_EXTERN_KERNEL) {
        say(r, "Its body is CUDA C++; see its code with 'cutile emit'.");
        return;
    }
    (r->s->kernel->kind == CT_TILE_KERNEL ? collect_tile_entries : ct_explain_threads)(r->s,
                                                                                       &entries);
    if (entries.count == 0) {
        say(r, "None.");
        return;
    }
    ct_compare_with_code(r->s, &entries);
    paragraph *paragraphs = CT_NEW_ARRAY(r->c, paragraph, entries.count);
    for (int i = 0; i < entries.count; i++)
        paragraphs[i] = paragraph_of(r->c, &entries.at[i], i);
    qsort(paragraphs, (size_t)entries.count, sizeof *paragraphs, compare_paragraphs);
    for (int i = 0; i < entries.count; i++)
        if (!is_repeat(paragraphs, i))
            ct_append(r->c, &r->text, "%s", paragraphs[i].text);
}

const char *ct_explain(const ct_subject *s)
{
    report r = {s, s->c, {0}};
    ct_append_wrapped(s->c, &r.text, "",
                      ct_format(s->c, "%s%s", ct_title(s),
                                s->assumes_views ? ", on distinct, contiguous tensors" : ""));
    ct_append(s->c, &r.text, "\nGrid\n");
    tell_blocks(&r);
    (s->account->plan ? tell_tile_threads : tell_threads)(&r);
    ct_append(s->c, &r.text, "\nOwnership\n");
    tell_ownership(&r);
    ct_append(s->c, &r.text, "\nOperations\n");
    tell_operations(&r);
    ct_append(s->c, &r.text, "\nResources\n");
    ct_explain_resources(s, &r.text);
    return r.text.data;
}
