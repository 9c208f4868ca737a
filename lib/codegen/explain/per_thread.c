/* The accesses of a per-thread kernel, whose speed depends on how a warp's threads combine. */
#include "codegen/explain/traffic.h"
#include "codegen/explain/words.h"

static const char *explain_global(const ct_subject *s, const ct_op *op, const ct_traffic *traffic,
                                  ct_entry *entry)
{
    const ct_param *param = ct_array(s->kernel, op->param);
    int unit = (int)s->key->tensors[op->param].unit_dim;
    if (traffic->threads == 1)
        return "one thread of a warp makes it";
    bool is_coalesced = traffic->cost <= traffic->least_cost + 1;
    if (!is_coalesced && unit < 0)
        ct_remark(s->c, entry, "not coalesced: no dimension of '%s' has a stride of 1",
                  param->name);
    else if (!is_coalesced)
        ct_remark(s->c, entry,
                  "not coalesced: %d would do; let neighbouring threads take neighbouring elements "
                  "of the contiguous dimension, or pass them through a shared array",
                  traffic->least_cost);
    return ct_format(s->c, "a warp's %d threads touch %s of %d bytes%s", traffic->threads,
                     ct_counted(s->c, traffic->cost, "sector"), CT_SECTOR_BYTES,
                     is_coalesced ? ", coalesced" : "");
}

static const char *explain_shared(const ct_subject *s, const ct_op *op, const ct_traffic *traffic,
                                  ct_entry *entry)
{
    const ct_param *array = ct_array(s->kernel, op->param);
    if (traffic->cost == traffic->least_cost)
        return "no bank conflicts";
    ct_remark(s->c, entry, "%s",
              array->rank > 1 ? "walk along the last dimension, or pad it by 4 bytes"
                              : "let neighbouring threads take neighbouring elements");
    return ct_format(s->c, "a %d-way bank conflict", traffic->cost);
}

/* An access of the source, which inlining and unrolling may have copied. */
typedef struct {
    const ct_op *op;
    ct_traffic traffic;
    int copies, checked;
} site;

static ct_entry explain_site(const ct_subject *s, const site *access)
{
    const ct_op *op = access->op;
    const ct_traffic *traffic = &access->traffic;
    bool is_shared = ct_is_shared(s->kernel, op->param);
    ct_entry entry = {.loc = op->loc, .traces = ct_trace_of(s->kernel, op)};
    entry.path = traffic->is_unknown     ? "its pattern depends on values known only at run time"
                 : traffic->threads == 0 ? "no thread of the first block makes it on a first trip"
                 : is_shared             ? explain_shared(s, op, traffic, &entry)
                                         : explain_global(s, op, traffic, &entry);
    ct_remark_on_atomic(s, op, &entry);
    entry.what = ct_format(s->c, "%s%s of one %s in each thread%s, %s", is_shared ? "shared " : "",
                           ct_access_name(op), ct_dtype_name(ct_array(s->kernel, op->param)->type),
                           access->copies > 1 ? ct_format(s->c, ", %d times", access->copies) : "",
                           access->checked ? "checking bounds" : "proved in bounds");
    return entry;
}

void ct_explain_threads(const ct_subject *s, ct_entries *entries)
{
    const ct_thread_plan *plan = s->account->thread_plan;
    const ct_traffic *traffic = ct_measure_traffic(s);
    CT_LIST(site) sites = {0};
    for (const ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op)) {
        if (!(ct_op_flags(op->code) & (CT_READS | CT_WRITES)))
            continue;
        int i = 0;
        while (i < sites.count &&
               (sites.at[i].op->loc.offset != op->loc.offset || sites.at[i].op->code != op->code ||
                sites.at[i].op->param != op->param))
            i++;
        if (i == sites.count)
            CT_PUSH(s->c, sites, ((site){.op = op}));
        sites.at[i].traffic = ct_worse_traffic(sites.at[i].traffic, traffic[op->id]);
        sites.at[i].copies++;
        sites.at[i].checked += plan->checks[op->id] != 0;
    }
    for (int i = 0; i < sites.count; i++)
        CT_PUSH(s->c, *entries, explain_site(s, &sites.at[i]));
}
