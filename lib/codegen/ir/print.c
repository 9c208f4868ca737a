/* GPU IR as text: the config, buffers and layouts, then the ops with their attributes. */
#include "codegen/ir/gpu_ir.h"

#include <string.h>

typedef struct {
    const ct_gpu_kernel *g;
    CT_LIST(const char *) layouts; /* each distinct one, as text */
} printer;

#define PUT(text, ...) ct_append(c, &(text), __VA_ARGS__)

/* Each digit is AXIS:SIZE*STRIDE, or _:SIZE for copies. The first five are a warp's lanes. */
static int number_of(printer *p, const ct_layout *layout)
{
    ct_compilation *c = p->g->c;
    ct_text text = {0};
    PUT(text, "lanes");
    for (int i = 0; i < layout->count; i++) {
        const ct_digit *digit = &layout->digits[i];
        PUT(text, "%s %s:%d", i == CT_LANE_DIGITS ? ", warps" : "",
            digit->axis ? digit->axis->name : "_", digit->size);
        if (digit->axis)
            PUT(text, "*%d", digit->stride);
    }
    int number = 0;
    while (number < p->layouts.count && strcmp(p->layouts.at[number], text.data) != 0)
        number++;
    if (number == p->layouts.count)
        CT_PUSH(c, p->layouts, text.data);
    return number;
}

static const char *annotate_value(void *data, const ct_value *value)
{
    printer *p = data;
    return value->layout && value->axes.count
               ? ct_format(p->g->c, " #%d", number_of(p, value->layout))
               : "";
}

static const char *shape_text(ct_compilation *c, const ct_shared_layout *shape)
{
    if (!shape->swizzle)
        return ct_format(c, " dense(%s)", shape->inner ? shape->inner->name : "");
    return ct_format(c, " swizzle%d(%s: %d, %s: %d)", shape->swizzle,
                     shape->outer ? shape->outer->name : "_", shape->outer_size, shape->inner->name,
                     shape->inner_size);
}

static const char *mma_text(ct_compilation *c, const ct_op *op)
{
    const ct_mma *mma = op->gpu->mma;
    if (mma->kind == CT_DOT_FMA)
        return " fma";
    return ct_format(c, " %s(m = %s, n = %s, k = %s)%s%s",
                     mma->kind == CT_DOT_WGMMA ? "wgmma" : "mma.sync", mma->m->name, mma->n->name,
                     mma->k->name, mma->promoted ? " promoted" : "",
                     op->code != CT_OP_DOT && op->fn == CT_SUB ? " negated" : "");
}

static bool has_count(const ct_op *op)
{
    return op->code == CT_OP_ROLE || op->code == CT_OP_SET_REGISTERS || op->code == CT_OP_CLEAR ||
           op->code == CT_OP_WAIT_COPIES || op->code == CT_OP_WAIT_MMA;
}

static const char *annotate_op(void *data, const ct_op *op)
{
    static const char *const engines[] = {"", " by_tma", " by_cp_async", " by_cp_async_ahead"};
    static const char *const fences[] = {" proxy", " block", " device"};
    printer *p = data;
    ct_compilation *c = p->g->c;
    const ct_gpu_op *a = ct_attributes(op);
    ct_text text = {0};
    PUT(text, "%s%s", engines[a->engine], op->code == CT_OP_FENCE ? fences[a->fence] : "");
    if (a->buffer)
        PUT(text, " @%d", a->buffer->id);
    if (a->offset)
        PUT(text, " + %d", a->offset);
    if (has_count(op))
        PUT(text, op->code == CT_OP_ROLE ? " from_warp(%d)" : " count(%d)", a->count);
    if (op->code == CT_OP_FOR && a->count)
        PUT(text, " from_iteration(%d)", a->count);
    if (a->shape.swizzle || a->shape.axes.count)
        PUT(text, "%s", shape_text(c, &a->shape));
    if (a->box.end_atom)
        PUT(text, " atoms(%d..%d)", a->box.first_atom, a->box.end_atom);
    if (a->mma)
        PUT(text, "%s", mma_text(c, op));
    if (a->mma && a->mma->kind == CT_DOT_MMA_SYNC &&
        (a->mma->k_first || a->mma->k_size < a->mma->k->width))
        PUT(text, " part(%d..%d)", a->mma->k_first, a->mma->k_size);
    if (a->layout && ct_is_materialised(op) && ct_working_axes(op).count &&
        (!op->result_count || !op->results[0]->axes.count))
        PUT(text, " #%d", number_of(p, a->layout));
    const struct {
        bool is_set;
        const char *name;
    } flags[] = {
        {a->box.multicast != 0, "multicast"},
        {a->box.is_cropped, "cropped"},
        {a->box.clipped != 0, "clipped"},
        {a->staging && op->code == CT_OP_STORE, "staged"},
        {a->always_holds, "always_holds"},
        {a->is_predicated, "predicated"},
        {a->is_per_warp, "per_warp"},
        {a->is_delayed, "delayed"},
        {a->copies != NULL, "with_copies"},
        {a->is_not_empty, "not_empty"},
        {a->uses_spare, "uses_spare"},
        {a->stays_in_flight, "stays_in_flight"},
        {a->awaits_exchange, "awaits_exchange"},
        {a->inside_dims && a->inside_dims + 1 == 1U << ct_array(p->g->kernel, op->param)->rank,
         "inside"}};
    for (int i = 0; i < CT_COUNT_OF(flags); i++)
        if (flags[i].is_set)
            PUT(text, " %s", flags[i].name);
    return text.data;
}

static const char *config_text(const ct_gpu_kernel *g)
{
    ct_compilation *c = g->c;
    const ct_config *config = &g->config;
    ct_text text = {0};
    PUT(text, "config sm_%d threads(%d) consumer_groups(%d) producer_warps(%d) cluster(%d)%s",
        g->target.arch, config->threads, config->consumer_groups, config->producer_warps,
        config->cluster, config->persistent ? " persistent" : "");
    if (config->raster_group)
        PUT(text, " raster_group(%d)", config->raster_group);
    if (config->longest_first >= 0)
        PUT(text, " longest_first(%s)", g->kernel->partition.at[config->longest_first].name);
    for (int i = 0; i < config->multicast.count; i++)
        PUT(text, " multicast(%s)", g->kernel->partition.at[config->multicast.at[i]].name);
    if (config->pairs_only_if_ragged)
        PUT(text, " only_if_ragged");
    return text.data;
}

static const char *split_text(ct_compilation *c, const ct_split *split)
{
    return ct_format(c, "split slices(%d) bytes(%d) offset(%d)%s%s\n", split->warp_slices,
                     split->bytes, split->offset, split->spreads_warps ? " spreads_warps" : "",
                     split->takes_stages ? " takes_stages" : "");
}

const char *ct_print_gpu_kernel(const ct_gpu_kernel *g)
{
    static const char *const kinds[] = {"tma_pipeline",      "cp_async_pipeline", "cp_async_buffer",
                                        "conversion_buffer", "store_buffer",      "zeroed_arrays"};
    ct_compilation *c = g->c;
    printer p = {.g = g};
    const char *ops =
        ct_print_annotated(g->kernel, &(ct_annotator){annotate_op, annotate_value, &p});
    ct_text text = {0};
    PUT(text, "%s\n", config_text(g));
    for (int i = 0; i < g->buffers.count; i++) {
        const ct_buffer *buffer = g->buffers.at[i];
        PUT(text, "@%d = %s bytes(%d)", i, kinds[buffer->kind], buffer->stage_bytes);
        if (buffer->stages)
            PUT(text, " stages(%d) offset(%d)", buffer->stages, buffer->offset);
        PUT(text, "\n");
    }
    for (int i = 0; i < g->segment_tables.count; i++) {
        const ct_segment_table *table = &g->segment_tables.at[i];
        PUT(text, "segment_table<%d> %s bytes(%d) offset(%d)\n", table->dimension,
            ct_dtype_name(table->type), ct_segment_table_bytes(g, table), table->offset);
    }
    if (g->split)
        PUT(text, "%s", split_text(c, g->split));
    for (int i = 0; i < p.layouts.count; i++)
        PUT(text, "#%d = %s\n", i, p.layouts.at[i]);
    PUT(text, "%s", ops);
    return text.data;
}
