/* Creates GPU IR. */
#include "codegen/ir/gpu_ir.h"

#include <stdarg.h>
#include <stdio.h>

ct_builder ct_builder_after(ct_gpu_kernel *g, ct_op *op)
{
    return (ct_builder){g->kernel, op->parent, op->next, op->loc};
}

ct_builder ct_builder_in(ct_gpu_kernel *g, ct_region *region, ct_loc loc)
{
    ct_builder b = {g->kernel, region, NULL, loc};
    if (!region->last || region->last->code != CT_OP_YIELD)
        ct_build_yield(&b, 0, NULL);
    b.before = region->last;
    return b;
}

ct_builder ct_builder_for_region(ct_gpu_kernel *g, ct_op *op)
{
    return ct_builder_in(g, ct_add_region(g->kernel, op), op->loc);
}

ct_op *ct_build_gpu(ct_builder *b, ct_opcode code, int count, ct_value *const *operands)
{
    while (count > 0 && !operands[count - 1])
        count--;
    ct_op *op = ct_insert_op(b, code, count, operands);
    op->gpu = CT_NEW(b->kernel->c, ct_gpu_op);
    return op;
}

ct_op *ct_build_on(ct_builder *b, ct_opcode code, ct_buffer *buffer, ct_value *operand)
{
    ct_op *op = CT_BUILD(b, code, operand);
    op->gpu->buffer = buffer;
    return op;
}

ct_value *ct_build_view(ct_builder *b, ct_buffer *buffer, ct_value *stage, int offset)
{
    ct_op *op = ct_build_on(b, CT_OP_VIEW, buffer, stage);
    op->gpu->offset = offset;
    return ct_add_result(b->kernel, op, CT_U32, NULL);
}

ct_value *ct_build_stage(ct_builder *b, ct_opcode code, ct_buffer *pipeline)
{
    ct_value *stage = ct_add_result(b->kernel, ct_build_on(b, code, pipeline, NULL), CT_U32, NULL);
    stage->name = "stage";
    return stage;
}

ct_value *ct_build_u32(ct_builder *b, int64_t value)
{
    return ct_build_int(b, CT_U32, value);
}

ct_value *ct_build_with(ct_builder *b, ct_arith fn, ct_value *x, int64_t y)
{
    return ct_build_binary(b, fn, x, ct_build_int(b, x->type, y));
}

ct_value *ct_add_like(ct_gpu_kernel *g, ct_op *op, const ct_value *like, const ct_layout *layout)
{
    ct_value *value = ct_add_result(g->kernel, op, like->type, &like->axes);
    value->name = like->name;
    value->layout = layout;
    return value;
}

ct_value *ct_carry_more(ct_gpu_kernel *g, ct_op *loop, ct_value *initial, ct_value *next)
{
    ct_value *argument = ct_add_carried(g->kernel, loop, initial);
    argument->name = next->name;
    ct_add_operand(g->kernel, loop->regions[0]->last, next);
    return argument;
}

void ct_replace_from(ct_op *first, const ct_value *from, ct_value *to)
{
    const ct_op *end = ct_next_op(first->parent->last);
    for (ct_op *op = first; op != end; op = ct_next_op(op))
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i] == from)
                op->operands[i] = to;
}

ct_op *ct_guard_loop(ct_gpu_kernel *g, ct_op *loop, ct_value *condition)
{
    ct_builder b = ct_builder_before(g->kernel, loop);
    ct_op *choice = ct_build_if(&b, condition);
    ct_builder runs = {g->kernel, choice->regions[0], NULL, loop->loc};
    ct_builder skips = {g->kernel, choice->regions[1], NULL, loop->loc};
    ct_move_op(&runs, loop);
    ct_build_yield(&runs, loop->result_count, loop->results);
    ct_build_yield(&skips, loop->result_count, loop->operands + ct_first_carried(loop));
    for (int i = 0; i < loop->result_count; i++)
        ct_replace_from(choice->next, loop->results[i],
                        ct_add_like(g, choice, loop->results[i], loop->results[i]->layout));
    return choice;
}

ct_value *ct_build_has_more(ct_gpu_kernel *g, ct_builder *b, const ct_op *loop, ct_value *start,
                            int iterations)
{
    /* The distance may not fit the signed type. */
    ct_dtype type = ct_has_narrow_counters(g->facts, loop) ? CT_U32 : CT_U64;
    ct_value *left = ct_build_binary(b, CT_SUB, ct_build_cast(b, type, loop->operands[1]),
                                     ct_build_cast(b, type, start));
    return ct_build_binary(b, CT_LT, ct_build_int(b, type, iterations * loop->width), left);
}

ct_value *ct_build_has_left(ct_gpu_kernel *g, ct_builder *b, const ct_op *loop, ct_value *start,
                            int iterations)
{
    ct_value *no_more =
        ct_build_unary(b, CT_NOT, ct_build_has_more(g, b, loop, start, iterations + 1));
    return iterations ? ct_build_binary(b, CT_AND, no_more,
                                        ct_build_has_more(g, b, loop, start, iterations))
                      : no_more;
}

const ct_op *ct_copy_as_origin(ct_gpu_kernel *g, const ct_op *op)
{
    ct_op *copy = CT_NEW(g->c, ct_op);
    *copy = *op;
    copy->operands = CT_NEW_ARRAY(g->c, ct_value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        copy->operands[i] = op->operands[i];
    copy->gpu = CT_NEW(g->c, ct_gpu_op);
    *copy->gpu = *ct_attributes(op);
    return copy;
}

ct_buffer *ct_add_buffer(ct_gpu_kernel *g, ct_buffer_kind kind, const ct_op *user, int64_t bytes,
                         int alignment)
{
    if (bytes > g->target.shared_limit)
        ct_refuse_tile(g->c, user,
                       ct_format(g->c, "%lld bytes of shared memory, and the limit is %d",
                                 (long long)bytes, g->target.shared_limit));
    ct_buffer *buffer = CT_NEW(g->c, ct_buffer);
    *buffer = (ct_buffer){.id = g->buffers.count,
                          .kind = kind,
                          .user = user,
                          .stage_bytes = (int)bytes,
                          .alignment = alignment,
                          .most_stages = 1};
    CT_PUSH(g->c, g->buffers, buffer);
    return buffer;
}

void ct_refuse_tile(ct_compilation *c, const ct_op *op, const char *need)
{
    ct_axes axes = ct_working_axes(op);
    if (ct_attributes(op)->mma)
        axes = op->gpu->mma->a.axes;
    else if (op->code == CT_OP_DOT || op->code == CT_OP_REINDEX)
        axes = op->operands[0]->axes;
    /* The axes of partitions and loops are in pieces already. */
    const ct_axis *widest = NULL;
    for (int i = 0; i < axes.count; i++)
        if (!ct_is_partition(axes.at[i]->op->operands[0]->op) &&
            !axes.at[i]->op->operands[0]->is_argument &&
            (!widest || axes.at[i]->width > widest->width))
            widest = axes.at[i];
    ct_fail(c, op->loc, "this tile is too large for the GPU: it needs %s; use smaller widths%s",
            need,
            widest ? ct_format(c, ", or walk '%s' in pieces with 'for (%s: RANGE by WIDTH)'",
                               widest->name, widest->name)
                   : "");
}

void ct_add_remark(ct_gpu_kernel *g, const ct_op *about, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (about && ct_attributes(about)->origin)
        about = about->gpu->origin;
    CT_PUSH(g->c, g->remarks, ((ct_remark){about, ct_format(g->c, "%s", text)}));
}
