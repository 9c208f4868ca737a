/* Registers, shared memory, stages, barriers and occupancy. */
#include "codegen/analysis/uses.h"
#include "codegen/explain/words.h"

#include <string.h>

/* Of one multiprocessor. */
enum {
    SM_QUARTERS = 4,
    QUARTER_REGISTERS = 16384,
    MOST_THREAD_REGISTERS = 255,
    SHARED_STEP = 128,
    RESERVED_SHARED_BYTES = 1024, /* beside each thread block's */
};

static int warp_count(const ct_subject *s)
{
    return ct_ceil_div(s->image->threads, CT_WARP);
}

static int shared_bytes(const ct_subject *s)
{
    return s->image->shared_bytes + s->usage.static_shared_bytes;
}

static const char *registers_text(const ct_subject *s)
{
    const ct_usage *usage = &s->usage;
    if (!s->witness) {
        int share = QUARTER_REGISTERS / (ct_ceil_div(warp_count(s), SM_QUARTERS) * CT_WARP);
        return ct_format(s->c,
                         "at most %d in each thread: a bound, as there is no assembler to ask",
                         ct_min(share - share % CT_REGISTER_STEP, MOST_THREAD_REGISTERS));
    }
    ct_text text = {0};
    ct_append(s->c, &text, "%d in each thread, from %s", usage->registers, s->witness);
    if (s->g && ct_producer_registers(s->g))
        ct_append(s->c, &text, "; producers then keep %d, and consumers get %d",
                  ct_producer_registers(s->g), ct_consumer_registers(s->g));
    if (usage->local_bytes)
        ct_append(s->c, &text, "; and %d bytes of local memory, for spills or calls",
                  usage->local_bytes);
    return text.data;
}

static const char *shared_text(const ct_subject *s)
{
    const ct_gpu_kernel *g = s->g;
    if (!g && !s->witness)
        return "not known, as there is no assembler to ask";
    ct_text text = {0};
    ct_append(s->c, &text, "%d bytes in each thread block, of %d allowed", shared_bytes(s),
              s->options->target.shared_limit);
    for (int i = 0; g && i < s->kernel->shared.count; i++)
        ct_append(s->c, &text, "; %d for '%s'%s", g->arrays[i].bytes, s->kernel->shared.at[i].name,
                  g->arrays[i].zeroed ? ", which each block clears first" : "");
    int staging = 0, conversion = 0;
    for (int i = 0; g && i < g->buffers.count; i++) {
        const ct_buffer *buffer = g->buffers.at[i];
        if (buffer->kind == CT_STORE_BUFFER)
            staging += ct_buffer_bytes(buffer) * ct_consumer_warps(&g->config);
        if (buffer->kind == CT_CONVERSION_BUFFER)
            conversion = ct_max(conversion, ct_buffer_bytes(buffer));
    }
    if (staging)
        ct_append(s->c, &text, "; %d for staging stores", staging);
    if (conversion)
        ct_append(s->c, &text, "; %d for the largest conversion buffer", conversion);
    for (int i = 0; g && i < g->segment_tables.count; i++)
        ct_append(s->c, &text, "; %d for the segments of '%s'",
                  ct_segment_table_bytes(g, &g->segment_tables.at[i]),
                  s->kernel->params.at[g->segment_tables.at[i].param].name);
    return text.data;
}

/* NULL if no copy fills the buffer. */
static const char *stages_text(const ct_subject *s, const ct_buffer *buffer)
{
    ct_text names = {0};
    CT_EACH_NESTED_OP (op, s->g->kernel) {
        if (op->code != CT_OP_COPY_ASYNC ||
            ct_buffer_of(op->operands[op->operand_count - 1]) != buffer)
            continue;
        const char *name = ct_format(s->c, "'%s'", s->kernel->params.at[op->param].name);
        if (!names.data || !strstr(names.data, name))
            ct_append(s->c, &names, "%s%s", names.data ? " and " : "", name);
    }
    int wanted = buffer->hinted_stages ? buffer->hinted_stages : buffer->most_stages;
    return names.data ? ct_format(s->c, "%d of %d bytes, for %s%s", buffer->stages,
                                  buffer->stage_bytes, names.data,
                                  buffer->stages < wanted ? "; limited by shared memory"
                                  : buffer->hinted_stages ? ", as the hint asks"
                                                          : "")
                      : NULL;
}

static void tell_schedule(const ct_subject *s, ct_text *text)
{
    int barriers = 0, in_loops = 0;
    for (int i = 0; i < s->g->buffers.count; i++) {
        const char *stages = stages_text(s, s->g->buffers.at[i]);
        if (stages)
            ct_append_wrapped(s->c, text, "  stages         ", stages);
    }
    CT_EACH_NESTED_OP (op, s->g->kernel) {
        barriers += op->code == CT_OP_BARRIER;
        in_loops += op->code == CT_OP_BARRIER && ct_loop_of(op);
    }
    if (barriers)
        ct_append(s->c, text, "  barriers       %d, of which %d in loops\n", barriers, in_loops);
}

static const char *occupancy_text(const ct_subject *s)
{
    const ct_usage *usage = &s->usage;
    int warps = warp_count(s);
    if (s->witness && usage->resident_blocks >= 0)
        return ct_format(s->c, "%s (%s) on each SM, from %s",
                         ct_counted(s->c, usage->resident_blocks, "thread block"),
                         ct_counted(s->c, (int64_t)usage->resident_blocks * warps, "warp"),
                         s->witness);

    int warp_registers = ct_round_up(ct_max(usage->registers, 1), CT_REGISTER_STEP) * CT_WARP;
    const struct {
        int blocks;
        const char *name;
    } limits[] =
        {
            {s->options->target.resident_warps / warps, "its threads"},
            {s->options->target.resident_blocks, "its limit on thread blocks"},
            {(s->options->target.shared_limit + RESERVED_SHARED_BYTES) /
                 (ct_round_up(shared_bytes(s), SHARED_STEP) + RESERVED_SHARED_BYTES),
             "shared memory"},
            {QUARTER_REGISTERS / warp_registers * SM_QUARTERS / warps, "registers"},
        },
      *least = limits;
    for (int i = 1; i < CT_COUNT_OF(limits); i++)
        if (limits[i].blocks < least->blocks)
            least = &limits[i];
    return ct_format(s->c, "%s%s (%d of %d warps) on each SM of the %s, set by %s%s",
                     s->witness ? "" : "at most ", ct_counted(s->c, least->blocks, "thread block"),
                     least->blocks * warps, s->options->target.resident_warps,
                     s->options->target.card, least->name,
                     s->witness ? "" : ": a bound, as registers may lower it");
}

void ct_explain_resources(const ct_subject *s, ct_text *text)
{
    ct_append_wrapped(s->c, text, "  registers      ", registers_text(s));
    ct_append_wrapped(s->c, text, "  shared memory  ", shared_text(s));
    if (s->g)
        tell_schedule(s, text);
    ct_append_wrapped(s->c, text, "  occupancy      ", occupancy_text(s));
}
