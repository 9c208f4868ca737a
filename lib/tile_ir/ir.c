#include "tile_ir/ir.h"

static const struct {
    const char *spelling;
    unsigned flags;
} ops[] = {
#define ROW(name, spelling, flags) {spelling, flags},
    CT_OPS(ROW)
#undef ROW
};

const char *ct_op_name(ct_opcode code)
{
    return ops[code].spelling;
}

unsigned ct_op_flags(ct_opcode code)
{
    return ops[code].flags;
}

bool ct_is_shared(const ct_kernel *kernel, int param)
{
    return param >= kernel->params.count;
}

const ct_param *ct_array(const ct_kernel *kernel, int param)
{
    return ct_is_shared(kernel, param) ? &kernel->shared.at[param - kernel->params.count]
                                       : &kernel->params.at[param];
}

int64_t ct_shared_extent(const ct_param *array, int dim)
{
    return (int64_t)array->extents[dim]->op->bits;
}

int64_t ct_shared_bytes(const ct_param *array)
{
    int64_t bytes = ct_dtype_bits(array->type) / 8;
    for (int dim = 0; dim < array->rank; dim++)
        bytes *= ct_shared_extent(array, dim);
    return bytes;
}

int ct_block_threads(const ct_kernel *kernel)
{
    int threads = 1;
    for (int i = 0; i < kernel->partition.count; i++)
        threads *= (int)kernel->partition.at[i].op->width;
    return threads;
}

int ct_axes_find(const ct_axes *set, const ct_axis *axis)
{
    for (int i = 0; i < set->count; i++)
        if (set->at[i] == axis)
            return i;
    return -1;
}

bool ct_axes_has(const ct_axes *set, const ct_axis *axis)
{
    return ct_axes_find(set, axis) >= 0;
}

bool ct_axes_within(const ct_axes *part, const ct_axes *whole)
{
    for (int i = 0; i < part->count; i++)
        if (!ct_axes_has(whole, part->at[i]))
            return false;
    return true;
}

bool ct_axes_equal(const ct_axes *a, const ct_axes *b)
{
    return a->count == b->count && ct_axes_within(a, b);
}

bool ct_axes_add(ct_axes *set, ct_axis *axis)
{
    if (ct_axes_has(set, axis))
        return true;
    if (set->count == CT_MAX_AXES)
        return false;
    int place = set->count++;
    for (; place > 0 && set->at[place - 1]->id > axis->id; place--)
        set->at[place] = set->at[place - 1];
    set->at[place] = axis;
    return true;
}

bool ct_axes_unite(ct_axes *set, const ct_axes *more)
{
    for (int i = 0; i < more->count; i++)
        if (!ct_axes_add(set, more->at[i]))
            return false;
    return true;
}

ct_axes ct_axes_without(const ct_axes *set, const ct_axes *removed)
{
    ct_axes rest = {0};
    for (int i = 0; i < set->count; i++)
        if (!ct_axes_has(removed, set->at[i]))
            rest.at[rest.count++] = set->at[i];
    return rest;
}

ct_axes ct_operand_axes(const ct_op *op)
{
    ct_axes all = {0};
    for (int i = 0; i < op->operand_count; i++)
        ct_axes_unite(&all, &op->operands[i]->axes);
    return all;
}

ct_op *ct_given_by(const ct_value *value, ct_opcode code)
{
    return !value->is_argument && value->op->code == code ? value->op : NULL;
}

ct_op *ct_mapped_by(const ct_value *value, ct_arith fn)
{
    ct_op *op = ct_given_by(value, CT_OP_MAP);
    return op && op->fn == fn ? op : NULL;
}

bool ct_is_constant(const ct_value *value, ct_bits *bits)
{
    while (ct_given_by(value, CT_OP_BROADCAST))
        value = value->op->operands[0];
    if (!ct_given_by(value, CT_OP_CONST))
        return false;
    if (bits)
        *bits = value->op->bits;
    return true;
}

bool ct_is_inside(const ct_op *op, const ct_op *outer)
{
    while (op && op->parent) {
        op = op->parent->owner;
        if (op && op == outer)
            return true;
    }
    return false;
}

ct_op *ct_next_op(const ct_op *op)
{
    for (int i = 0; i < CT_COUNT_OF(op->regions); i++)
        if (op->regions[i] && op->regions[i]->first)
            return op->regions[i]->first;
    while (!op->next) {
        const ct_op *owner = op->parent->owner;
        if (!owner)
            return NULL;
        if (op->parent == owner->regions[0] && owner->regions[1] && owner->regions[1]->first)
            return owner->regions[1]->first;
        op = owner;
    }
    return op->next;
}

void ct_note_call(const ct_kernel *kernel, const ct_op *op)
{
    if (op->call.length)
        ct_report(kernel->c, CT_NOTE, op->call, "in this call");
}

bool ct_is_partition(const ct_op *op)
{
    return op->code == CT_OP_PARTITION || op->code == CT_OP_SEGMENT_TILE;
}

bool ct_reads_offsets(const ct_op *op)
{
    return op->code == CT_OP_SEGMENT || op->code == CT_OP_SEGMENT_TILE ||
           op->code == CT_OP_SCAN_OFFSETS;
}

bool ct_is_loop(const ct_op *op)
{
    return op->code == CT_OP_FOR || op->code == CT_OP_LOOP;
}

bool ct_is_control(const ct_op *op)
{
    return op->code == CT_OP_IF || ct_is_loop(op);
}

int ct_first_carried(const ct_op *loop)
{
    return loop->code == CT_OP_FOR ? 2 : 0;
}

ct_dtype ct_dot_type(ct_dtype operand)
{
    if (ct_dtype_is_float(operand))
        return operand == CT_F64 ? CT_F64 : CT_F32;
    return ct_dtype_bits(operand) < 32 ? CT_I32 : operand;
}

int64_t ct_axis_length(int64_t start, int64_t limit, int64_t width)
{
    uint64_t most = width ? (uint64_t)width : INT64_MAX;
    uint64_t span = limit > start ? (uint64_t)limit - (uint64_t)start : 0;
    return (int64_t)(span < most ? span : most);
}
