/* The explanation as text: the choice, the grid, ownership, operations, resources, warnings. */
#include "codegen/explain/words.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const ct_subject *s;
    ct_compilation *c;
    ct_text text;
} report;

#define say(r, ...) ct_append_wrapped((r)->c, &(r)->text, "  ", ct_format((r)->c, __VA_ARGS__))

static void tell_blocks(report *r)
{
    const ct_subject *s = r->s;
    int dimensions = s->kernel->partition.count;
    int64_t total = 1;
    for (int d = 0; d < dimensions; d++) {
        int64_t blocks = s->launch->blocks[d];
        ct_append(r->c, &r->text, "  %s%s%s\n", ct_range_text(s, d),
                  blocks < 0                   ? ""
                  : ct_is_ragged(s->kernel, d) ? ", in at most "
                                               : ", in ",
                  blocks < 0 ? "" : ct_counted(r->c, blocks, "block"));
        if (total < 0 || blocks < 0 || __builtin_mul_overflow(total, blocks, &total))
            total = -1;
    }
    if (total >= 0 && dimensions != 1)
        say(r, "%s%s in all.", ct_has_ragged_range(s->kernel) ? "At most " : "",
            ct_counted(r->c, total, "block"));
}

static void tell_scans(report *r)
{
    const ct_gpu_kernel *g = r->s->g;
    for (int i = 0; i < g->segment_tables.count; i++) {
        const ct_segment_table *table = &g->segment_tables.at[i];
        say(r,
            "Each thread block first scans '%s' for the segments of '%s'. With up to %d segments, "
            "it never reads the offsets again.",
            g->kernel->params.at[table->param].name, g->kernel->partition.at[table->dimension].name,
            CT_SEGMENT_ENTRIES);
    }
}

static void tell_split(report *r, const ct_split *split)
{
    say(r,
        "Split-K: a launch may share the loop of %s among a cluster of up to %d thread "
        "blocks%s. Their results meet in %d bytes of %s.",
        ct_line_text(r->c, split->loop->loc), CT_MAX_SPLIT,
        r->s->g->config.persistent ? ", for the work tiles of its last round" : "", split->bytes,
        split->takes_stages ? "the loop's stages" : "further shared memory");
}

static void tell_tile_threads(report *r)
{
    const ct_subject *s = r->s;
    const ct_config *config = &s->g->config;
    const ct_partition *ranges = s->kernel->partition.at;
    int dimensions = s->kernel->partition.count;
    say(r, "A thread block has %d threads: %s to compute%s.", s->image->threads,
        ct_counted(r->c, ct_consumer_warps(config), "warp"),
        config->producer_warps
            ? ct_format(r->c, ", and %s for TMA loads",
                        ct_counted(r->c, config->producer_warps, "producer warp"))
            : "");
    if (config->has_ping_pong)
        say(r, "Ping-pong: %s take turns at the tensor cores, one %s each.",
            config->consumer_groups > 1 ? "two consumer groups" : "its warpgroups",
            config->consumer_groups > 1 ? "work tile" : "iteration");
    if (config->staggered_iterations)
        say(r,
            "Its two warpgroups are staggered by %s, so that one's epilogue runs beside the "
            "other's dots.",
            ct_counted(r->c, config->staggered_iterations, "iteration"));
    for (int d = 0; d < dimensions; d++)
        if (config->merged_blocks[d] > 1)
            say(r, "Tiles are small, so a work tile is %" PRId64 " neighbouring blocks along '%s'.",
                config->merged_blocks[d], ranges[d].name);
    for (int i = 0; i < s->kernel->whole_axes.count; i++)
        if (!s->key->whole_axes[i].exact)
            say(r, "Axis '%s' has %" PRId64 " positions, in code that serves up to %" PRId64 ".",
                s->kernel->whole_axes.at[i]->name, s->launch->whole_lengths[i],
                s->key->whole_axes[i].width);
    if (config->cluster > 1)
        say(r, "Tiles are large, so a cluster of %d thread blocks runs each.", config->cluster);
    if (config->persistent)
        say(r, "It is persistent: as many start as fit the GPU, and each runs many work tiles.");
    tell_scans(r);
    if (s->g->split)
        tell_split(r, s->g->split);
    if (config->longest_first >= 0)
        say(r, "Work grows along '%s', so long work tiles are paired with short ones.",
            ranges[config->longest_first].name);
    if (config->raster_group)
        say(r,
            "Work tiles run in raster groups of %d along '%s', so that their operands stay in L2.",
            config->raster_group, ranges[dimensions - 2].name);
}

static void tell_threads(report *r)
{
    int threads = r->s->image->threads;
    say(r, "A block has %s, one for each position, with the last axis fastest.",
        ct_counted(r->c, threads, "thread"));
    if (threads % CT_WARP)
        say(r, "Its last warp has %s; make the widths' product a multiple of %d.",
            ct_counted(r->c, CT_WARP - threads % CT_WARP, "idle lane"), CT_WARP);
    if (r->s->g)
        tell_scans(r);
}

/* "c[m, n] (128 x 256 bf16, line 9)" for each place that writes it; NULL if there is none. */
static const char *writes_text(const ct_subject *s, int param)
{
    ct_text text = {0};
    CT_EACH_NESTED_OP (op, s->kernel) {
        if (!(ct_op_flags(op->code) & CT_WRITES) || op->param != param)
            continue;
        const char *place = ct_format(s->c, "%s of %s, %s", ct_quote(s->c, op->loc),
                                      ct_line_text(s->c, op->loc), ct_accessed_text(s, op));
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
    if (array->is_absent)
        return "left out";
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

/* The assembler numbers the notes that it does not call warnings, as in "info : (C7510) ...". */
static void tell_warnings(report *r)
{
    const char *heading = "\nWarnings from the assembler\n";
    for (const char *at = r->s->log; at && *at; at += strspn(at, "\n")) {
        const char *line = ct_format(r->c, "%.*s", (int)strcspn(at, "\n"), at);
        const char *message = strstr(line, ": "), *spills = strstr(line, "stack frame, ");
        at += strlen(line);
        if (spills && !strstr(spills, ", 0 bytes spill stores"))
            message = spills + strlen("stack frame, ");
        else if (message && (strstr(line, "ptxas warning") || strstr(line, ": (C")))
            message += strlen(": ");
        else
            continue;
        ct_append(r->c, &r->text, "%s", heading);
        ct_append_wrapped(r->c, &r->text, "  - ", message);
        heading = "";
    }
}

const char *ct_explain(const ct_subject *s)
{
    report r = {s, s->c, {0}};
    ct_append_wrapped(s->c, &r.text, "",
                      ct_format(s->c, "%s%s", ct_title(s),
                                s->assumes_views ? ", on distinct, contiguous tensors" : ""));
    if (s->forecast) {
        ct_append(s->c, &r.text, "\nChoice\n");
        ct_explain_choice(s, &r.text);
    }
    ct_append(s->c, &r.text, "\nGrid\n");
    tell_blocks(&r);
    (s->kernel->kind == CT_TILE_KERNEL ? tell_tile_threads : tell_threads)(&r);
    for (int i = 0; s->g && i < s->g->remarks.count; i++)
        if (!s->g->remarks.at[i].about)
            ct_append_wrapped(s->c, &r.text, "  - ", s->g->remarks.at[i].text);
    ct_append(s->c, &r.text, "\nOwnership\n");
    tell_ownership(&r);
    ct_append(s->c, &r.text, "\nOperations\n");
    if (s->g)
        ct_explain_operations(s, &r.text);
    else
        say(&r, "Its body is CUDA C++; see its code with 'cutile emit'.");
    ct_append(s->c, &r.text, "\nResources\n");
    ct_explain_resources(s, &r.text);
    tell_warnings(&r);
    return r.text.data;
}
