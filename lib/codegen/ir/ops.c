/* Questions about single ops and their places. */
#include "codegen/ir/gpu_ir.h"

const ct_gpu_op *ct_attributes(const ct_op *op)
{
    static const ct_gpu_op none;
    return op->gpu ? op->gpu : &none;
}

ct_gpu_op *ct_edit(ct_gpu_kernel *g, ct_op *op)
{
    if (!op->gpu)
        op->gpu = CT_NEW(g->c, ct_gpu_op);
    return op->gpu;
}

ct_op *ct_op_after(const ct_op *op)
{
    const ct_region *last = op->regions[1] ? op->regions[1] : op->regions[0];
    return ct_next_op(last ? last->last : op);
}

ct_op *ct_ancestor_in(const ct_region *region, ct_op *op)
{
    while (op && op->parent != region)
        op = op->parent->owner;
    return op;
}

ct_op *ct_loop_of(const ct_op *op)
{
    ct_op *outer = op->parent->owner;
    while (outer && !ct_is_loop(outer))
        outer = outer->parent->owner;
    return outer;
}

static bool goes_on_always(const ct_op *loop, bool again)
{
    ct_bits bits;
    return ct_is_constant(loop->regions[0]->last->operands[0], &bits) && bits == again;
}

bool ct_is_counted_loop(const ct_op *op)
{
    return op && op->code == CT_OP_FOR && goes_on_always(op, true);
}

bool ct_runs_at_most_once(const ct_op *op)
{
    return ct_is_loop(op) && goes_on_always(op, false);
}

bool ct_contains(const ct_op *outer, ct_opcode code)
{
    CT_EACH_OP_INSIDE (op, outer)
        if (op->code == code)
            return true;
    return false;
}

bool ct_is_access(const ct_op *op)
{
    return ct_op_flags(op->code) & (CT_READS | CT_WRITES);
}

bool ct_is_mma(const ct_op *op)
{
    return op->code == CT_OP_MMA || op->code == CT_OP_MMA_ASYNC;
}

ct_axes ct_working_axes(const ct_op *op)
{
    if (ct_is_control(op) || op->code == CT_OP_YIELD || op->code == CT_OP_WATCH)
        return (ct_axes){0};
    if (op->code == CT_OP_REDUCE || op->code == CT_OP_ATOMIC || op->code == CT_OP_PACK ||
        !op->result_count)
        return ct_operand_axes(op);
    return op->code == CT_OP_ARGTOP ? op->operands[0]->axes : op->results[0]->axes;
}

bool ct_is_materialised(const ct_op *op)
{
    bool may_be_remade =
        op->code == CT_OP_MAP || op->code == CT_OP_BROADCAST || op->code == CT_OP_LOAD;
    return !may_be_remade || op->results[0]->axes.count == 0 || op->results[0]->layout;
}

ct_buffer *ct_buffer_of(const ct_value *value)
{
    const ct_op *view = ct_given_by(value, CT_OP_VIEW);
    return view ? view->gpu->buffer : NULL;
}

ct_value *ct_stage_of(const ct_value *value)
{
    const ct_op *view = ct_given_by(value, CT_OP_VIEW);
    return view && view->operand_count ? view->operands[0] : NULL;
}

bool ct_is_on(const ct_op *op, ct_buffer_kind kind)
{
    const ct_buffer *buffer = ct_attributes(op)->buffer;
    return buffer && buffer->kind == kind;
}

ct_region *ct_consumer_tile(const ct_gpu_kernel *g)
{
    const ct_op *op = g->kernel->body->first;
    while (op->code != CT_OP_FOR_TILES)
        op = op->code == CT_OP_ROLE ? op->regions[1]->first : op->next;
    return op->regions[0];
}

ct_dtype ct_exchanged_type(ct_dtype type)
{
    return ct_dtype_bits(type) >= 32 ? type : ct_dtype_is_float(type) ? CT_F32 : CT_I32;
}

int ct_exchanged_vectors(const ct_value *value)
{
    int count = value->axes.count ? (int)ct_register_count(value->layout, &value->axes) : 1;
    return ct_ceil_div(count * ct_dtype_bytes(ct_exchanged_type(value->type)), CT_VECTOR_BYTES);
}

int ct_slice_bytes(const ct_split *split)
{
    return split->slice_vectors * CT_WARP * CT_VECTOR_BYTES;
}

bool ct_holds_exchange(const ct_gpu_kernel *g, const ct_buffer *buffer)
{
    return buffer->offset < g->split->offset + g->split->bytes &&
           g->split->offset < buffer->offset + ct_buffer_bytes(buffer);
}

bool ct_has_narrow_counters(const ct_facts *facts, const ct_op *loop)
{
    return ct_is_narrow(facts, loop->operands[0]) && ct_is_narrow(facts, loop->operands[1]) &&
           loop->width < CT_NARROW_MARGIN;
}

int ct_lane_stride(const ct_kernel *kernel, int dimension)
{
    int stride = 1;
    for (int d = dimension + 1; d < kernel->partition.count; d++)
        stride *= (int)kernel->partition.at[d].op->width;
    return stride;
}

bool ct_has_tensor_core_type(ct_dtype type)
{
    return type == CT_F16 || type == CT_BF16 || type == CT_TF32 ||
           (type != CT_BOOL && ct_dtype_bits(type) == 8);
}
