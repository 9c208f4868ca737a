#include "tile_ir/builder.h"

#include "tile_ir/internal.h"

/* Comparing two expressions stops after this many pairs of values, and calls them different. */
enum { COMPARISON_BUDGET = 256 };

ct_kernel *ct_kernel_create(ct_compilation *c, const char *name, ct_loc loc)
{
    ct_kernel *kernel = CT_NEW(c, ct_kernel);
    *kernel = (ct_kernel){.c = c, .name = name, .loc = loc, .body = CT_NEW(c, ct_region)};
    return kernel;
}

ct_builder ct_builder_before(ct_kernel *kernel, ct_op *op)
{
    return (ct_builder){kernel, op->parent, op, op->loc};
}

/* Long arrays of values have room up to a power of two, so that appending takes linear time. */
static int capacity_for(int count)
{
    return count <= 8 ? count : 1 << (32 - __builtin_clz((unsigned)count - 1));
}

static void append_value(ct_kernel *kernel, ct_value ***values, int *count, ct_value *value)
{
    if (capacity_for(*count) == *count) {
        ct_value **larger = CT_NEW_ARRAY(kernel->c, ct_value *, capacity_for(*count + 1));
        for (int i = 0; i < *count; i++)
            larger[i] = (*values)[i];
        *values = larger;
    }
    (*values)[(*count)++] = value;
}

static void link_op(ct_builder *b, ct_op *op)
{
    op->parent = b->region;
    op->next = b->before;
    op->prev = b->before ? b->before->prev : b->region->last;
    *(op->prev ? &op->prev->next : &b->region->first) = op;
    *(op->next ? &op->next->prev : &b->region->last) = op;
}

void ct_remove_op(ct_op *op)
{
    *(op->prev ? &op->prev->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->prev : &op->parent->last) = op->prev;
}

void ct_move_op(ct_builder *b, ct_op *op)
{
    if (op == b->before)
        return;
    ct_remove_op(op);
    link_op(b, op);
}

ct_op *ct_insert_op(ct_builder *b, ct_opcode code, int count, ct_value *const *operands)
{
    ct_op *op = CT_NEW(b->kernel->c, ct_op);
    op->id = b->kernel->op_count++;
    op->code = code;
    op->loc = b->loc;
    op->call = b->kernel->open_call;
    op->operand_count = count;
    if (count)
        op->operands = CT_NEW_ARRAY(b->kernel->c, ct_value *, capacity_for(count));
    for (int i = 0; operands && i < count; i++)
        op->operands[i] = operands[i];
    link_op(b, op);
    return op;
}

static ct_value *new_value(ct_kernel *kernel, ct_op *op, ct_dtype type, const ct_axes *axes)
{
    ct_value *value = CT_NEW(kernel->c, ct_value);
    value->id = kernel->value_count++;
    value->type = type;
    value->op = op;
    if (axes)
        value->axes = *axes;
    return value;
}

void ct_add_operand(ct_kernel *kernel, ct_op *op, ct_value *value)
{
    append_value(kernel, &op->operands, &op->operand_count, value);
}

ct_value *ct_add_result(ct_kernel *kernel, ct_op *op, ct_dtype type, const ct_axes *axes)
{
    ct_value *value = new_value(kernel, op, type, axes);
    value->index = op->result_count;
    append_value(kernel, &op->results, &op->result_count, value);
    return value;
}

ct_value *ct_add_argument(ct_kernel *kernel, ct_region *region, ct_dtype type, const ct_axes *axes)
{
    ct_value *value = new_value(kernel, region->owner, type, axes);
    value->index = region->argument_count;
    value->is_argument = true;
    append_value(kernel, &region->arguments, &region->argument_count, value);
    return value;
}

ct_region *ct_add_region(ct_kernel *kernel, ct_op *op)
{
    ct_region *region = CT_NEW(kernel->c, ct_region);
    region->owner = op;
    op->regions[op->regions[0] ? 1 : 0] = region;
    return region;
}

static void unite(ct_builder *b, ct_axes *set, const ct_axes *more)
{
    if (!ct_axes_unite(set, more))
        ct_fail(b->kernel->c, b->loc, "a tile can have at most %d axes", CT_MAX_AXES);
}

static ct_axes all_axes(ct_builder *b, int count, ct_value *const *values)
{
    ct_axes all = {0};
    for (int i = 0; i < count; i++)
        unite(b, &all, &values[i]->axes);
    return all;
}

ct_value *ct_build_const(ct_builder *b, ct_dtype type, ct_bits bits)
{
    ct_op *op = ct_insert_op(b, CT_OP_CONST, 0, NULL);
    op->bits = bits;
    return ct_add_result(b->kernel, op, type, NULL);
}

ct_value *ct_build_int(ct_builder *b, ct_dtype type, int64_t value)
{
    return ct_build_const(b, type, ct_bits_from_int(type, value));
}

ct_value *ct_build_scalar(ct_builder *b, int param)
{
    ct_op *op = ct_insert_op(b, CT_OP_SCALAR, 0, NULL);
    op->param = param;
    return ct_add_result(b->kernel, op, b->kernel->params.at[param].type, NULL);
}

ct_value *ct_build_extent(ct_builder *b, int index)
{
    ct_op *op = ct_insert_op(b, CT_OP_EXTENT, 0, NULL);
    op->index = index;
    return ct_add_result(b->kernel, op, CT_I64, NULL);
}

ct_op *ct_build_partition(ct_builder *b, int index, ct_value *lo, ct_value *hi, int64_t width)
{
    ct_op *op = ct_insert_op(b, CT_OP_PARTITION, 2, (ct_value *[]){lo, hi});
    op->index = index;
    op->width = width;
    ct_add_result(b->kernel, op, CT_I64, NULL);
    ct_add_result(b->kernel, op, CT_I64, NULL);
    return op;
}

ct_op *ct_build_segment(ct_builder *b, const ct_op *partition, int offsets, ct_value *limit)
{
    ct_op *op = ct_build_partition(b, partition->index, partition->results[1], limit, 0);
    op->code = CT_OP_SEGMENT;
    op->param = offsets;
    return op;
}

ct_op *ct_build_segment_tile(ct_builder *b, int index, int offsets, ct_value *limit, int64_t width)
{
    ct_op *op = ct_build_partition(b, index, ct_build_int(b, CT_I64, 0), limit, width);
    op->code = CT_OP_SEGMENT_TILE;
    op->param = offsets;
    while (op->result_count < CT_SEGMENT_TILE_RESULTS)
        ct_add_result(b->kernel, op, CT_I64, NULL);
    return op;
}

static bool is_same_expression(const ct_value *x, const ct_value *y, int *budget)
{
    if (x == y)
        return true;
    const ct_op *a = x->op;
    const ct_op *b = y->op;
    if (--*budget < 0 || x->type != y->type || a->code != b->code || a->bits != b->bits ||
        a->param != b->param || a->index != b->index || a->fn != b->fn)
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (!is_same_expression(a->operands[i], b->operands[i], budget))
            return false;
    return true;
}

static int whole_index_of(ct_builder *b, ct_axis *axis)
{
    ct_kernel *kernel = b->kernel;
    for (int i = 0; i < kernel->whole_axes.count; i++) {
        ct_value **known = kernel->whole_axes.at[i]->op->operands;
        int budget = COMPARISON_BUDGET;
        if (is_same_expression(known[0], axis->op->operands[0], &budget) &&
            is_same_expression(known[1], axis->op->operands[1], &budget))
            return i;
    }
    if (kernel->whole_axes.count == CT_MAX_WHOLE_AXES)
        ct_fail(kernel->c, b->loc, "a kernel's whole axes can have at most %d different ranges",
                CT_MAX_WHOLE_AXES);
    CT_PUSH(kernel->c, kernel->whole_axes, axis);
    return kernel->whole_axes.count - 1;
}

/* Moves `op`, and what it needs, out of any regions and into the kernel's body. */
static void move_to_body(ct_kernel *kernel, ct_op *op)
{
    ct_op *outermost = op;
    while (outermost->parent->owner)
        outermost = outermost->parent->owner;
    if (outermost == op || outermost->parent != kernel->body)
        return;

    ct_builder b = ct_builder_before(kernel, outermost);
    CT_LIST(ct_op *) pending = {0};
    CT_PUSH(kernel->c, pending, op);
    while (pending.count) {
        ct_op *next = pending.at[pending.count - 1];
        ct_op *needed = NULL;
        for (int i = 0; i < next->operand_count; i++)
            if (next->operands[i]->op->parent != kernel->body &&
                ct_op_flags(next->operands[i]->op->code) & CT_PURE)
                needed = next->operands[i]->op;
        if (needed) {
            CT_PUSH(kernel->c, pending, needed);
        } else {
            ct_move_op(&b, next);
            pending.count--;
        }
    }
}

ct_axis *ct_build_axis(ct_builder *b, const char *name, ct_value *start, ct_value *limit,
                       int64_t width)
{
    ct_op *op = ct_insert_op(b, CT_OP_AXIS, 2, (ct_value *[]){start, limit});
    ct_axis *axis = CT_NEW(b->kernel->c, ct_axis);
    *axis = (ct_axis){b->kernel->axis_count++, name, width, -1, op, 0};
    op->axis = axis;
    ct_add_result(b->kernel, op, CT_I64, &(ct_axes){1, {axis}});
    ct_add_result(b->kernel, op, CT_I64, NULL);
    if (width == 0) {
        move_to_body(b->kernel, op);
        axis->whole_index = whole_index_of(b, axis);
    }
    return axis;
}

ct_value *ct_build_map(ct_builder *b, ct_arith fn, ct_dtype type, ct_value *const *operands)
{
    ct_axes axes = all_axes(b, ct_arith_arity(fn), operands);
    ct_value *folded = ct_fold_map(b, fn, type, operands);
    if (folded)
        return folded;
    ct_op *op = ct_insert_op(b, CT_OP_MAP, ct_arith_arity(fn), operands);
    op->fn = fn;
    return ct_add_result(b->kernel, op, type, &axes);
}

static ct_dtype result_type(ct_arith fn, const ct_value *operand)
{
    return ct_arith_flags(fn) & CT_GIVES_BOOL ? CT_BOOL : operand->type;
}

ct_value *ct_build_unary(ct_builder *b, ct_arith fn, ct_value *x)
{
    return ct_build_map(b, fn, result_type(fn, x), &x);
}

ct_value *ct_build_binary(ct_builder *b, ct_arith fn, ct_value *x, ct_value *y)
{
    return ct_build_map(b, fn, result_type(fn, x), (ct_value *[]){x, y});
}

ct_value *ct_build_ternary(ct_builder *b, ct_arith fn, ct_value *x, ct_value *y, ct_value *z)
{
    return ct_build_map(b, fn, result_type(fn, y), (ct_value *[]){x, y, z});
}

ct_value *ct_build_cast(ct_builder *b, ct_dtype type, ct_value *x)
{
    return ct_build_map(b, CT_CAST, type, &x);
}

ct_value *ct_build_bitcast(ct_builder *b, ct_dtype type, ct_value *x)
{
    return ct_build_map(b, CT_BITCAST, type, &x);
}

ct_value *ct_build_broadcast(ct_builder *b, ct_value *x, const ct_axes *axes)
{
    if (ct_axes_within(axes, &x->axes))
        return x;
    ct_axes all = x->axes;
    unite(b, &all, axes);
    if (ct_given_by(x, CT_OP_BROADCAST))
        x = x->op->operands[0];
    return ct_add_result(b->kernel, ct_insert_op(b, CT_OP_BROADCAST, 1, &x), x->type, &all);
}

/* An op on tensor `param`: its indices, then `extra`. Leaves the axes of them all in `axes`. */
static ct_op *build_access(ct_builder *b, ct_opcode code, int param, ct_value *const *indices,
                           int extra_count, ct_value *const *extra, ct_axes *axes)
{
    int rank = ct_array(b->kernel, param)->rank;
    ct_value *operands[CT_MAX_RANK + 3] = {0};
    for (int i = 0; i < rank; i++)
        operands[i] = indices[i];
    for (int i = 0; i < extra_count; i++)
        operands[rank + i] = extra[i];
    *axes = all_axes(b, rank + extra_count, operands);
    ct_op *op = ct_insert_op(b, code, rank + extra_count, operands);
    op->param = param;
    return op;
}

static ct_value *mask_or_true(ct_builder *b, ct_value *mask)
{
    return mask ? mask : ct_build_const(b, CT_BOOL, 1);
}

ct_value *ct_build_load(ct_builder *b, int param, ct_value *const *indices)
{
    ct_axes axes;
    ct_op *op = build_access(b, CT_OP_LOAD, param, indices, 0, NULL, &axes);
    return ct_add_result(b->kernel, op, ct_dtype_loaded(ct_array(b->kernel, param)->type), &axes);
}

void ct_build_store(ct_builder *b, int param, ct_value *const *indices, ct_value *value,
                    ct_value *mask)
{
    ct_axes axes;
    ct_value *extra[] = {value, mask_or_true(b, mask)};
    build_access(b, CT_OP_STORE, param, indices, 2, extra, &axes);
}

ct_value *ct_build_atomic(ct_builder *b, ct_atomic atomic, bool ordered, int param,
                          ct_value *const *indices, ct_value *value, ct_value *mask,
                          ct_value *expected)
{
    ct_axes axes;
    ct_value *extra[] = {value, mask_or_true(b, mask), expected};
    ct_op *op = build_access(b, CT_OP_ATOMIC, param, indices, expected ? 3 : 2, extra, &axes);
    op->atomic = atomic;
    op->ordered = ordered;
    return ct_add_result(b->kernel, op, ct_array(b->kernel, param)->type, &axes);
}

ct_value *ct_build_reduce(ct_builder *b, ct_arith fn, ct_value *x, const ct_axes *over)
{
    if (over->count == 0)
        return x;
    ct_op *op = ct_insert_op(b, CT_OP_REDUCE, 1, &x);
    op->fn = fn;
    op->over = *over;
    ct_axes rest = ct_axes_without(&x->axes, over);
    return ct_add_result(b->kernel, op, x->type, &rest);
}

ct_value *ct_build_dot(ct_builder *b, ct_value *x, ct_value *y, ct_value *addend,
                       const ct_axes *over)
{
    ct_axes axes = ct_axes_without(&x->axes, over);
    ct_axes from_y = ct_axes_without(&y->axes, over);
    unite(b, &axes, &from_y);
    ct_op *op = ct_insert_op(b, CT_OP_DOT, addend ? 3 : 2, (ct_value *[]){x, y, addend});
    op->over = *over;
    return ct_add_result(b->kernel, op, ct_dot_type(x->type), &axes);
}

ct_op *ct_build_scan_of(ct_builder *b, int count, ct_value *const *xs, ct_axis *axis)
{
    ct_op *op = ct_insert_op(b, CT_OP_SCAN, count, xs);
    op->axis = axis;
    ct_region *combiner = ct_add_region(b->kernel, op);
    for (int i = 0; i < 2 * count; i++)
        ct_add_argument(b->kernel, combiner, xs[i % count]->type, NULL);
    for (int i = 0; i < count; i++)
        ct_add_result(b->kernel, op, xs[i]->type, &xs[i]->axes);
    return op;
}

ct_op *ct_build_scan(ct_builder *b, ct_value *x, ct_axis *axis)
{
    return ct_build_scan_of(b, 1, &x, axis);
}

ct_value *ct_build_apply(ct_builder *b, const ct_region *combiner, ct_value *const *operands,
                         int result, ct_mapping *scratch)
{
    int count = combiner->argument_count;
    ct_axes axes = all_axes(b, count, operands);
    ct_op *op = ct_insert_op(b, CT_OP_APPLY, count, operands);
    ct_builder inside = {b->kernel, ct_add_region(b->kernel, op), NULL, b->loc};
    for (int i = 0; i < count; i++)
        ct_map_value(b->kernel->c, scratch, combiner->arguments[i],
                     ct_add_argument(b->kernel, inside.region, operands[i]->type, NULL));
    for (const ct_op *step = combiner->first; step != combiner->last; step = step->next)
        ct_clone_op(&inside, step, scratch);
    ct_value *yielded = ct_mapped_value(scratch, combiner->last->operands[result]);
    ct_build_yield(&inside, 1, &yielded);
    return ct_add_result(b->kernel, op, yielded->type, &axes);
}

ct_value *ct_build_argsort(ct_builder *b, ct_value *x, ct_axis *axis)
{
    ct_op *op = ct_insert_op(b, CT_OP_ARGSORT, 1, &x);
    op->axis = axis;
    return ct_add_result(b->kernel, op, CT_I64, &x->axes);
}

ct_value *ct_build_argtop(ct_builder *b, ct_value *x, ct_axis *axis, const ct_axis *ranks)
{
    ct_op *op = ct_insert_op(b, CT_OP_ARGTOP, 2, (ct_value *[]){x, ranks->op->results[0]});
    op->over = (ct_axes){1, {axis}};
    ct_axes axes = ct_axes_without(&x->axes, &op->over);
    ct_axes_unite(&axes, &op->operands[1]->axes);
    return ct_add_result(b->kernel, op, CT_I64, &axes);
}

ct_value *ct_build_top(ct_builder *b, ct_value *argtop)
{
    ct_value *x = argtop->op->operands[0];
    ct_op *op = ct_insert_op(b, CT_OP_TOP, 2, (ct_value *[]){x, argtop});
    op->over = argtop->op->over;
    return ct_add_result(b->kernel, op, x->type, &argtop->axes);
}

ct_value *ct_build_reindex(ct_builder *b, ct_value *x, const ct_axes *over,
                           ct_value *const *positions)
{
    ct_axes axes = ct_axes_without(&x->axes, over);
    ct_value *operands[1 + CT_MAX_AXES] = {x};
    bool moves = false;
    for (int i = 0; i < over->count; i++) {
        operands[1 + i] = positions[i];
        unite(b, &axes, &positions[i]->axes);
        moves |= positions[i] != over->at[i]->op->results[0];
    }
    if (!moves)
        return x;
    ct_op *op = ct_insert_op(b, CT_OP_REINDEX, 1 + over->count, operands);
    op->over = *over;
    return ct_add_result(b->kernel, op, x->type, &axes);
}

void ct_build_print(ct_builder *b, const char *format, ct_value *mask, int count,
                    ct_value *const *values)
{
    mask = mask_or_true(b, mask);
    ct_axes axes = all_axes(b, count, values);
    unite(b, &axes, &mask->axes);
    ct_op *op = ct_insert_op(b, CT_OP_PRINT, 1 + count, NULL);
    op->text = format;
    op->operands[0] = mask;
    for (int i = 0; i < count; i++)
        op->operands[1 + i] = values[i];
}

void ct_build_assert(ct_builder *b, ct_value *condition)
{
    ct_insert_op(b, CT_OP_ASSERT, 1, &condition);
}

ct_value *ct_build_call(ct_builder *b, int index, ct_value *const *arguments)
{
    const ct_extern *callee = &b->kernel->externs.at[index];
    ct_axes axes = all_axes(b, callee->parameter_count, arguments);
    ct_op *op = ct_insert_op(b, CT_OP_CALL, callee->parameter_count, arguments);
    op->index = index;
    return ct_add_result(b->kernel, op, callee->result, &axes);
}

int ct_add_shared(ct_kernel *kernel, ct_param array, const int64_t *extents)
{
    ct_builder top = {kernel, kernel->body, kernel->body->first, array.loc};
    for (int dim = 0; dim < array.rank; dim++)
        array.extents[dim] = ct_build_int(&top, CT_I64, extents[dim]);
    CT_PUSH(kernel->c, kernel->shared, array);
    return kernel->params.count + kernel->shared.count - 1;
}

ct_value *ct_build_lane(ct_builder *b, int index)
{
    ct_op *op = ct_insert_op(b, CT_OP_LANE, 0, NULL);
    op->index = index;
    return ct_add_result(b->kernel, op, CT_I64, NULL);
}

void ct_build_barrier(ct_builder *b)
{
    ct_insert_op(b, CT_OP_BARRIER, 0, NULL);
}

ct_value *ct_build_shuffle(ct_builder *b, ct_opcode code, ct_value *x, ct_value *lane)
{
    return ct_add_result(b->kernel, ct_insert_op(b, code, 2, (ct_value *[]){x, lane}), x->type,
                         NULL);
}

ct_value *ct_build_ballot(ct_builder *b, ct_value *condition)
{
    return ct_add_result(b->kernel, ct_insert_op(b, CT_OP_BALLOT, 1, &condition), CT_U32, NULL);
}

void ct_build_watch(ct_builder *b, int index, const char *name, ct_value *x)
{
    ct_op *op = ct_insert_op(b, CT_OP_WATCH, x != NULL, &x);
    op->index = index;
    op->text = name;
}

ct_op *ct_build_check(ct_builder *b, ct_opcode checked, ct_value *mask, int count,
                      ct_value *const *values)
{
    ct_op *op = ct_insert_op(b, CT_OP_CHECK, 1 + count, NULL);
    op->index = checked;
    op->operands[0] = mask;
    for (int i = 0; i < count; i++)
        op->operands[1 + i] = values[i];
    return op;
}

ct_op *ct_build_if(ct_builder *b, ct_value *condition)
{
    ct_op *op = ct_insert_op(b, CT_OP_IF, 1, &condition);
    ct_add_region(b->kernel, op);
    ct_add_region(b->kernel, op);
    return op;
}

ct_op *ct_build_for(ct_builder *b, ct_value *lo, ct_value *hi, int64_t width)
{
    ct_op *op = ct_insert_op(b, CT_OP_FOR, 2, (ct_value *[]){lo, hi});
    op->width = width;
    ct_region *body = ct_add_region(b->kernel, op);
    ct_add_argument(b->kernel, body, CT_I64, NULL);
    ct_add_argument(b->kernel, body, CT_I64, NULL);
    return op;
}

ct_op *ct_build_loop(ct_builder *b)
{
    ct_op *op = ct_insert_op(b, CT_OP_LOOP, 0, NULL);
    ct_add_region(b->kernel, op);
    return op;
}

void ct_build_yield(ct_builder *b, int count, ct_value *const *values)
{
    ct_insert_op(b, CT_OP_YIELD, count, values);
}

ct_value *ct_add_carried(ct_kernel *kernel, ct_op *loop, ct_value *initial)
{
    append_value(kernel, &loop->operands, &loop->operand_count, initial);
    ct_add_result(kernel, loop, initial->type, &initial->axes);
    return ct_add_argument(kernel, loop->regions[0], initial->type, &initial->axes);
}
