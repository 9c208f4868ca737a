/* Copying ops and kernels, and replacing values. */
#include "tile_ir/internal.h"

typedef struct {
    ct_kernel *kernel;
    ct_mapping *mapping;
    bool is_whole_kernel; /* then strings are copied, and axes keep their ids */
} copier;

void ct_map_value(ct_compilation *c, ct_mapping *mapping, const ct_value *from, ct_value *to)
{
    while (!mapping->values.at || mapping->values.count <= from->id)
        CT_PUSH(c, mapping->values, NULL);
    mapping->values.at[from->id] = to;
}

ct_value *ct_mapped_value(const ct_mapping *mapping, ct_value *value)
{
    ct_value **table = mapping->values.at;
    return table && value->id < mapping->values.count && table[value->id] ? table[value->id]
                                                                          : value;
}

void ct_map_axis(ct_compilation *c, ct_mapping *mapping, const ct_axis *from, ct_axis *to)
{
    while (!mapping->axes.at || mapping->axes.count <= from->id)
        CT_PUSH(c, mapping->axes, NULL);
    mapping->axes.at[from->id] = to;
}

ct_axis *ct_mapped_axis(const ct_mapping *mapping, ct_axis *axis)
{
    ct_axis **table = mapping->axes.at;
    return table && axis->id < mapping->axes.count && table[axis->id] ? table[axis->id] : axis;
}

ct_axes ct_mapped_axes(const ct_mapping *mapping, const ct_axes *axes)
{
    ct_axes mapped = {0};
    for (int i = 0; i < axes->count; i++)
        ct_axes_add(&mapped, ct_mapped_axis(mapping, axes->at[i]));
    return mapped;
}

static const char *copy_text(const copier *copy, const char *text)
{
    return text && copy->is_whole_kernel ? ct_format(copy->kernel->c, "%s", text) : text;
}

static void adopt(const copier *copy, const ct_value *from, ct_value *to)
{
    to->axes = ct_mapped_axes(copy->mapping, &from->axes);
    to->name = copy_text(copy, from->name);
    to->layout = from->layout;
    ct_map_value(copy->kernel->c, copy->mapping, from, to);
}

static void define_axis(const copier *copy, const ct_axis *from, ct_op *op)
{
    ct_axis *axis = CT_NEW(copy->kernel->c, ct_axis);
    *axis = *from;
    axis->name = copy_text(copy, from->name);
    axis->op = op;
    if (!copy->is_whole_kernel)
        axis->id = copy->kernel->axis_count++;
    ct_map_axis(copy->kernel->c, copy->mapping, from, axis);
}

static void copy_attributes(const copier *copy, const ct_op *from, ct_op *to)
{
    ct_op fresh = *to;
    *to = *from;
    if (from->table && copy->is_whole_kernel)
        to->table = ct_copy_table(copy->kernel->c, from->table);
    to->id = fresh.id;
    to->parent = fresh.parent;
    to->prev = fresh.prev;
    to->next = fresh.next;
    to->operands = fresh.operands;
    to->results = NULL;
    to->result_count = 0;
    to->regions[0] = to->regions[1] = NULL;

    if (from->code == CT_OP_AXIS)
        define_axis(copy, from->axis, to);
    if (from->axis)
        to->axis = ct_mapped_axis(copy->mapping, from->axis);
    to->over = ct_mapped_axes(copy->mapping, &from->over);
    to->text = copy_text(copy, from->text);
}

static ct_op *copy_op(const copier *copy, ct_builder *b, const ct_op *from)
{
    ct_op *to = ct_insert_op(b, from->code, from->operand_count, NULL);
    copy_attributes(copy, from, to);
    for (int i = 0; i < from->operand_count; i++) {
        int place = i;
        /* Fresh axes may sort differently. */
        if ((from->code == CT_OP_REINDEX || from->code == CT_OP_GATHER) && i > 0)
            place =
                1 + ct_axes_find(&to->over, ct_mapped_axis(copy->mapping, from->over.at[i - 1]));
        to->operands[place] = ct_mapped_value(copy->mapping, from->operands[i]);
    }

    for (int r = 0; r < CT_COUNT_OF(from->regions) && from->regions[r]; r++) {
        const ct_region *region = from->regions[r];
        ct_builder inside = {b->kernel, ct_add_region(b->kernel, to), NULL, from->loc};
        for (int i = 0; i < region->argument_count; i++)
            adopt(copy, region->arguments[i],
                  ct_add_argument(b->kernel, inside.region, region->arguments[i]->type, NULL));
        CT_EACH_OP (op, region)
            copy_op(copy, &inside, op);
    }
    for (int i = 0; i < from->result_count; i++)
        adopt(copy, from->results[i], ct_add_result(b->kernel, to, from->results[i]->type, NULL));
    return to;
}

ct_op *ct_clone_op(ct_builder *b, const ct_op *op, ct_mapping *mapping)
{
    return copy_op(&(copier){b->kernel, mapping, false}, b, op);
}

static ct_param copy_array(const copier *copy, ct_param array)
{
    array.name = copy_text(copy, array.name);
    for (int dim = 0; dim < array.rank; dim++) {
        array.extents[dim] = ct_mapped_value(copy->mapping, array.extents[dim]);
        array.extent_texts[dim] = copy_text(copy, array.extent_texts[dim]);
    }
    return array;
}

static void copy_signature(const copier *copy, const ct_kernel *from)
{
    ct_kernel *to = copy->kernel;
    for (int i = 0; i < from->params.count; i++)
        CT_PUSH(to->c, to->params, copy_array(copy, from->params.at[i]));
    for (int i = 0; i < from->shared.count; i++)
        CT_PUSH(to->c, to->shared, copy_array(copy, from->shared.at[i]));
    for (int i = 0; i < from->externs.count; i++) {
        ct_extern callee = from->externs.at[i];
        callee.name = copy_text(copy, callee.name);
        CT_PUSH(to->c, to->externs, callee);
    }
    for (int i = 0; i < from->extent_names.count; i++)
        CT_PUSH(to->c, to->extent_names, copy_text(copy, from->extent_names.at[i]));
    for (int i = 0; i < from->requirements.count; i++) {
        ct_requirement requirement = from->requirements.at[i];
        requirement.condition = ct_mapped_value(copy->mapping, requirement.condition);
        requirement.text = copy_text(copy, requirement.text);
        CT_PUSH(to->c, to->requirements, requirement);
    }
    for (int i = 0; i < from->partition.count; i++) {
        ct_partition partition = from->partition.at[i];
        partition.name = copy_text(copy, partition.name);
        partition.op = ct_mapped_value(copy->mapping, partition.op->results[0])->op;
        if (partition.axis)
            partition.axis = ct_mapped_axis(copy->mapping, partition.axis);
        CT_PUSH(to->c, to->partition, partition);
    }
    for (int i = 0; i < from->whole_axes.count; i++)
        CT_PUSH(to->c, to->whole_axes, ct_mapped_axis(copy->mapping, from->whole_axes.at[i]));
}

ct_kernel *ct_clone_kernel(ct_compilation *c, const ct_kernel *kernel)
{
    ct_mapping mapping = {0};
    ct_kernel *clone = ct_kernel_create(c, NULL, kernel->loc);
    copier copy = {clone, &mapping, true};
    clone->name = copy_text(&copy, kernel->name);
    clone->kind = kernel->kind;
    clone->warps = kernel->warps;
    clone->stages = kernel->stages;
    clone->axis_count = kernel->axis_count;
    clone->absent_extents = kernel->absent_extents;

    ct_builder b = {clone, clone->body, NULL, kernel->loc};
    CT_EACH_OP (op, kernel->body)
        copy_op(&copy, &b, op);
    copy_signature(&copy, kernel);
    return clone;
}

ct_value *ct_final_value(const ct_mapping *mapping, ct_value *value)
{
    for (ct_value *next; (next = ct_mapped_value(mapping, value)) != value;)
        value = next;
    return value;
}

static void replace_extents(ct_param *arrays, int count, const ct_mapping *mapping)
{
    for (int i = 0; i < count; i++)
        for (int dim = 0; dim < arrays[i].rank; dim++)
            arrays[i].extents[dim] = ct_final_value(mapping, arrays[i].extents[dim]);
}

void ct_replace_values(ct_kernel *kernel, const ct_mapping *mapping)
{
    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op))
        for (int i = 0; i < op->operand_count; i++)
            op->operands[i] = ct_final_value(mapping, op->operands[i]);
    replace_extents(kernel->params.at, kernel->params.count, mapping);
    replace_extents(kernel->shared.at, kernel->shared.count, mapping);
    for (int i = 0; i < kernel->requirements.count; i++) {
        ct_requirement *requirement = &kernel->requirements.at[i];
        requirement->condition = ct_final_value(mapping, requirement->condition);
    }
}
