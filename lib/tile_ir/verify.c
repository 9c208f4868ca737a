/* Checks the rules of ir.h. */
#include "support/convert.h"
#include "tile_ir/ir.h"

typedef struct {
    const ct_kernel *kernel;
    const char *stage;
    const ct_op *op;       /* the one being checked */
    const ct_op *combiner; /* the SCAN or APPLY that it is inside */
    /* By id. */
    const ct_value **visible;
    const ct_op **combiner_of;
    bool *is_launch_known, *is_value_seen, *is_op_seen;
} verifier;

static _Noreturn void fail(const verifier *v, const char *rule)
{
    const ct_source *source = ct_compilation_source(v->kernel->c);
    int line = 0;
    int column = 0;
    if (!v->op)
        ct_fault(v->kernel->c, "after %s, kernel '%s' breaks a rule: %s", v->stage, v->kernel->name,
                 rule);
    if (source && source->text)
        ct_source_position(source, v->op->loc, &line, &column);
    ct_fault(v->kernel->c, "after %s, the '%s' op from %d:%d in kernel '%s' breaks a rule: %s",
             v->stage,
             v->op->code == CT_OP_MAP ? ct_arith_name(v->op->fn) : ct_op_name(v->op->code), line,
             column, v->kernel->name, rule);
}

static void require(const verifier *v, bool holds, const char *rule)
{
    if (!holds)
        fail(v, rule);
}

static bool is_visible(const verifier *v, const ct_value *value)
{
    return value && value->id >= 0 && value->id < v->kernel->value_count &&
           v->visible[value->id] == value;
}

static bool is_scalar(const ct_value *value, ct_dtype type)
{
    return value->type == type && value->axes.count == 0;
}

static bool is_alike(const ct_value *a, const ct_value *b)
{
    return a->type == b->type && ct_axes_equal(&a->axes, &b->axes);
}

static void define(verifier *v, const ct_value *value, int index, bool is_argument)
{
    require(v, value->id >= 0 && value->id < v->kernel->value_count && !v->is_value_seen[value->id],
            "values have distinct ids");
    require(v, value->op == v->op && value->index == index && value->is_argument == is_argument,
            "a value points back at its definition");
    require(v, value->type < CT_DTYPE_COUNT && ct_dtype_bits(value->type) >= 8,
            "a value has a type of 8 bits or more");
    require(v, !v->combiner || value->axes.count == 0, "a combiner holds only scalars");
    v->is_value_seen[value->id] = true;
    v->visible[value->id] = value;
    v->combiner_of[value->id] = v->combiner;
    for (int i = 0; i < value->axes.count; i++) {
        const ct_axis *axis = value->axes.at[i];
        require(v, i == 0 || value->axes.at[i - 1]->id < axis->id, "axes are sorted by id");
        require(v, axis->op->axis == axis && is_visible(v, axis->op->results[0]),
                "an axis dominates every value that has it");
    }
}

static void require_counts(const verifier *v, int operands, int results)
{
    require(v, v->op->operand_count == operands, "it has the right number of operands");
    require(v, v->op->result_count == results, "it has the right number of results");
}

static void require_result(const verifier *v, ct_dtype type, const ct_axes *axes)
{
    require(v, v->op->results[0]->type == type, "its result has the right type");
    require(v, ct_axes_equal(&v->op->results[0]->axes, axes), "its result has the right axes");
}

/* `base`, and the axes of operands from `first` up to `end`. */
static ct_axes united_axes(const verifier *v, ct_axes base, int first, int end)
{
    for (int i = first; i < end; i++)
        require(v, ct_axes_unite(&base, &v->op->operands[i]->axes), "it has few enough axes");
    return base;
}

static void require_bounds(const verifier *v, bool known_at_launch)
{
    for (int i = 0; i < 2; i++) {
        const ct_value *bound = v->op->operands[i];
        require(v, is_scalar(bound, CT_I64), "bounds are i64 scalars");
        require(v, !known_at_launch || v->is_launch_known[bound->id], "bounds are known at launch");
    }
}

static const ct_param *checked_param(const verifier *v)
{
    require(v,
            v->op->param >= 0 && v->op->param < v->kernel->params.count + v->kernel->shared.count,
            "its parameter exists");
    return ct_array(v->kernel, v->op->param);
}

static void check_leaf(const verifier *v, const ct_op *op)
{
    require_counts(v, 0, 1);
    ct_dtype type = op->results[0]->type;
    if (op->code == CT_OP_CONST) {
        require(v, op->bits == (ct_reinterpret(type, op->bits) & ct_all_ones(type)),
                "a constant's bits fit its type");
    } else if (op->code == CT_OP_SCALAR) {
        require(v, checked_param(v)->mode == CT_SCALAR, "its parameter is a scalar");
        type = checked_param(v)->type;
    } else {
        require(v, op->index >= 0 && op->index < v->kernel->extent_names.count,
                "its extent exists");
        type = CT_I64;
    }
    require_result(v, type, &(ct_axes){0});
}

static void require_i64_results(const verifier *v)
{
    for (int i = 0; i < v->op->result_count; i++)
        require(v, is_scalar(v->op->results[i], CT_I64), "its results are i64 scalars");
}

static void check_partition(const verifier *v, const ct_op *op)
{
    require_counts(v, 2, op->code == CT_OP_PARTITION ? 2 : CT_SEGMENT_TILE_RESULTS);
    require_bounds(v, true);
    require(v, op->width > 0, "its width is positive");
    require(v,
            op->index >= 0 && op->index < v->kernel->partition.count &&
                (v->kernel->is_gpu_ir ||
                 (v->kernel->partition.at[op->index].op == op && op->parent == v->kernel->body)),
            "the kernel lists it, and it sits in the body");
    require_i64_results(v);
}

static void require_offsets(const verifier *v, const ct_op *op)
{
    const ct_param *offsets = checked_param(v);
    require(v, offsets->mode == CT_IN && offsets->rank == 1 && ct_dtype_is_integer(offsets->type),
            "its offsets are a read-only integer vector");
    require(v, v->kernel->partition.at[op->index].offsets == 1 + op->param,
            "the kernel lists its offsets");
}

static void check_segment_tile(const verifier *v, const ct_op *op)
{
    ct_bits first;
    check_partition(v, op);
    require(v, ct_is_constant(op->operands[0], &first) && first == 0, "its range starts at 0");
    require_offsets(v, op);
}

static void check_segment(const verifier *v, const ct_op *op)
{
    require_counts(v, 2, 2);
    require_bounds(v, false);
    const ct_op *partition = ct_given_by(op->operands[0], CT_OP_PARTITION);
    require(v, partition && partition->index == op->index && partition->width == 1,
            "its segment is the block's own");
    require(v, v->is_launch_known[op->operands[1]->id], "its limit is known at launch");
    require_offsets(v, op);
    require_i64_results(v);
}

static void check_axis(const verifier *v, const ct_op *op)
{
    ct_axis *axis = op->axis;
    require(v, v->kernel->kind == CT_TILE_KERNEL, "only a tile kernel has axes");
    require_counts(v, 2, 2);
    require(v, axis && axis->op == op && axis->id < v->kernel->axis_count && axis->width >= 0,
            "it defines an axis");
    require_bounds(v, axis->width == 0);
    require(v,
            axis->width > 0 ||
                (axis->whole_index >= 0 && axis->whole_index < v->kernel->whole_axes.count),
            "a whole axis is numbered");
    require_result(v, CT_I64, &(ct_axes){1, {axis}});
    require(v, is_scalar(op->results[1], CT_I64), "its end is an i64 scalar");
}

static void check_map(const verifier *v, const ct_op *op)
{
    require_counts(v, ct_arith_arity(op->fn), 1);
    int first = op->fn == CT_SELECT;
    ct_dtype type = op->operands[first]->type;
    require(v, !first || op->operands[0]->type == CT_BOOL, "a condition is a bool");
    for (int i = first; i < op->operand_count; i++) {
        require(v, ct_arith_accepts(op->fn, op->operands[i]->type),
                "its function accepts its operands");
        require(v, op->operands[i]->type == type || op->fn == CT_SHL || op->fn == CT_SHR,
                "its operands have one type");
    }
    if (op->fn == CT_BITCAST)
        require(v, ct_dtype_bits(type) == ct_dtype_bits(op->results[0]->type),
                "a bitcast keeps the width");
    if (op->fn == CT_CAST || op->fn == CT_BITCAST)
        type = op->results[0]->type;
    ct_axes axes = united_axes(v, (ct_axes){0}, 0, op->operand_count);
    require_result(v, ct_arith_flags(op->fn) & CT_GIVES_BOOL ? CT_BOOL : type, &axes);
}

static void check_access(const verifier *v, const ct_op *op)
{
    const ct_param *param = checked_param(v);
    int rank = param->rank;
    bool compares = op->code == CT_OP_ATOMIC && op->atomic == CT_ATOMIC_CAS;
    require(v, param->mode != CT_SCALAR, "its parameter is a tensor");
    require_counts(v, rank + (op->code == CT_OP_LOAD ? 0 : 2 + compares), op->code != CT_OP_STORE);
    for (int i = 0; i < rank; i++)
        require(v, op->operands[i]->type == CT_I64, "indices are i64");
    ct_axes axes = united_axes(v, (ct_axes){0}, 0, rank);
    for (int i = rank; i < op->operand_count; i++) {
        require(v, op->operands[i]->type == (i == rank + 1 ? CT_BOOL : param->type),
                "values have the tensor's type, and a mask is a bool");
        require(v, ct_axes_within(&op->operands[i]->axes, &axes),
                "the axes of values and mask are among the indices'");
    }
    require(v, op->code != CT_OP_STORE || param->mode != CT_IN, "its tensor is writable");
    require(v,
            op->code != CT_OP_ATOMIC ||
                (param->mode == CT_ATOMIC && ct_dtype_bits(param->type) >= 16),
            "its tensor is atomic, of 16 bits or more");
    if (op->result_count)
        require_result(v, ct_dtype_loaded(param->type), &axes);
}

/* The axes that operand `index` has besides those of `over`, which it must have. */
static ct_axes remaining_axes(const verifier *v, int index)
{
    const ct_axes *axes = &v->op->operands[index]->axes;
    require(v, v->op->over.count > 0 && ct_axes_within(&v->op->over, axes),
            "its operand has the axes that it works over");
    return ct_axes_without(axes, &v->op->over);
}

static void check_reduce(const verifier *v, const ct_op *op)
{
    require_counts(v, 1, 1);
    ct_dtype type = op->operands[0]->type;
    bool is_logical = op->fn == CT_AND || op->fn == CT_OR;
    bool is_numeric = op->fn == CT_ADD || op->fn == CT_MUL || op->fn == CT_MIN || op->fn == CT_MAX;
    require(v, is_logical ? type == CT_BOOL : is_numeric && ct_arith_accepts(op->fn, type),
            "its function can reduce its type");
    ct_axes axes = remaining_axes(v, 0);
    require_result(v, type, &axes);
}

static void check_dot(const verifier *v, const ct_op *op)
{
    require_counts(v, op->operand_count == 3 ? 3 : 2, 1);
    ct_dtype left = op->operands[0]->type;
    ct_dtype right = op->operands[1]->type;
    require(v,
            left == right || (ct_dtype_bits(left) == 8 && ct_dtype_bits(right) == 8 &&
                              ct_dot_type(left) == ct_dot_type(right)),
            "its operands' types match");
    ct_axes axes = remaining_axes(v, 0);
    ct_axes from_right = remaining_axes(v, 1);
    require(v, ct_axes_unite(&axes, &from_right), "it has few enough axes");
    require_result(v, ct_dot_type(left), &axes);
    require(v,
            op->operand_count == 2 || (op->operands[2]->type == ct_dot_type(left) &&
                                       ct_axes_within(&op->operands[2]->axes, &axes)),
            "its addend has the result's type, and no other axes");
}

static void check_along_axis(const verifier *v, const ct_op *op)
{
    int count = op->code == CT_OP_SCAN && op->operand_count > 1 ? op->operand_count : 1;
    require_counts(v, count, count);
    for (int i = 0; i < count; i++) {
        const ct_value *x = op->operands[i], *result = op->results[i];
        require(v, ct_axes_has(&x->axes, op->axis), "its operand has its axis");
        require(v,
                result->type == (op->code == CT_OP_SCAN ? x->type : CT_I64) &&
                    ct_axes_equal(&result->axes, &x->axes),
                "each result has the right type, and its operand's axes");
    }
}

static void check_combiner(const verifier *v, const ct_op *op)
{
    const ct_region *region = op->regions[0];
    bool fits = region->argument_count == op->operand_count * (op->code == CT_OP_SCAN ? 2 : 1) &&
                region->last->operand_count == op->result_count;
    for (int i = 0; fits && i < region->argument_count; i++)
        fits = region->arguments[i]->type == op->operands[i % op->operand_count]->type;
    for (int i = 0; fits && i < op->result_count; i++)
        fits = region->last->operands[i]->type == op->results[i]->type;
    require(v, fits, "a combiner maps two elements to one");
}

static void check_reindex(const verifier *v, const ct_op *op)
{
    require_counts(v, 1 + op->over.count, 1);
    for (int i = 1; i < op->operand_count; i++)
        require(v, op->operands[i]->type == CT_I64, "positions are i64");
    ct_axes axes = united_axes(v, remaining_axes(v, 0), 1, op->operand_count);
    require_result(v, op->operands[0]->type, &axes);
}

static void check_argtop(const verifier *v, const ct_op *op)
{
    require_counts(v, 2, 1);
    const ct_op *ranks = ct_given_by(op->operands[1], CT_OP_AXIS);
    require(v,
            op->over.count == 1 && ranks && ranks->results[0] == op->operands[1] &&
                !ct_axes_has(&op->operands[0]->axes, ranks->axis),
            "it works over one axis, and its ranks are the positions of a new one");
    ct_axes axes = united_axes(v, remaining_axes(v, 0), 1, 2);
    require_result(v, CT_I64, &axes);
}

static void check_print(const verifier *v, const ct_op *op)
{
    require(v, op->text && op->operand_count > 0 && op->operands[0]->type == CT_BOOL,
            "it has a format and a mask");
    for (int i = 1; i < op->operand_count; i++)
        require(v, ct_dtype_bits(op->operands[i]->type) == 64, "printed values have 64 bits");
    united_axes(v, (ct_axes){0}, 0, op->operand_count);
}

static void check_call(const verifier *v, const ct_op *op)
{
    require(v, op->index >= 0 && op->index < v->kernel->externs.count, "its function exists");
    const ct_extern *callee = &v->kernel->externs.at[op->index];
    require_counts(v, callee->parameter_count, 1);
    for (int i = 0; i < op->operand_count; i++)
        require(v, op->operands[i]->type == callee->parameters[i],
                "its operands have the parameters' types");
    ct_axes axes = united_axes(v, (ct_axes){0}, 0, op->operand_count);
    require_result(v, callee->result, &axes);
}

static void check_thread_op(const verifier *v, const ct_op *op)
{
    const ct_axes none = {0};
    require(v, v->kernel->kind != CT_TILE_KERNEL || v->kernel->is_gpu_ir,
            "a tile kernel has no threads");
    if (op->code == CT_OP_BARRIER) {
        require_counts(v, 0, 0);
    } else if (op->code == CT_OP_LANE) {
        require_counts(v, 0, 1);
        require(v, op->index >= 0 && op->index < v->kernel->partition.count,
                "its dimension exists");
        require_result(v, CT_I64, &none);
    } else if (op->code == CT_OP_BALLOT) {
        require_counts(v, 1, 1);
        require(v, op->operands[0]->type == CT_BOOL, "its condition is a bool");
        require_result(v, CT_U32, &none);
    } else {
        require_counts(v, 2, 1);
        require(v, op->operands[1]->type == CT_I32, "its lane is an i32");
        require_result(v, op->operands[0]->type, &none);
    }
}

/* Whether the values from `first` on match the op's results. */
static void require_like_results(const verifier *v, ct_value *const *values, int count, int first,
                                 const char *rule)
{
    require(v, count == first + v->op->result_count, rule);
    for (int i = first; i < count; i++)
        require(v, is_alike(values[i], v->op->results[i - first]), rule);
}

static void check_if(const verifier *v, const ct_op *op)
{
    require(v, op->operand_count == 1 && is_scalar(op->operands[0], CT_BOOL),
            "its condition is a scalar bool");
    for (int r = 0; r < 2; r++) {
        const ct_op *yield = op->regions[r]->last;
        require(v, op->regions[r]->argument_count == 0, "its regions take no arguments");
        require_like_results(v, yield->operands, yield->operand_count, 0,
                             "yielded values match its results");
    }
}

static void check_loop(const verifier *v, const ct_op *op)
{
    const ct_region *body = op->regions[0];
    int first = ct_first_carried(op);
    require_like_results(v, op->operands, op->operand_count, first,
                         "initial values match its results");
    require_like_results(v, body->arguments, body->argument_count, first,
                         "carried values match its results");
    require_like_results(v, body->last->operands, body->last->operand_count, 1,
                         "yielded values match its results");
    require(v, is_scalar(body->last->operands[0], CT_BOOL), "`again` is a scalar bool");
    if (op->code == CT_OP_FOR) {
        require_bounds(v, false);
        require(v, op->width > 0, "its width is positive");
    }
}

static void check_signature(const verifier *v, const ct_op *op)
{
    ct_axes axes;
    switch (op->code) {
    case CT_OP_CONST:
    case CT_OP_SCALAR:
    case CT_OP_EXTENT:
        check_leaf(v, op);
        break;
    case CT_OP_PARTITION:
        check_partition(v, op);
        break;
    case CT_OP_SEGMENT:
        check_segment(v, op);
        break;
    case CT_OP_SEGMENT_TILE:
        check_segment_tile(v, op);
        break;
    case CT_OP_AXIS:
        check_axis(v, op);
        break;
    case CT_OP_MAP:
        check_map(v, op);
        break;
    case CT_OP_BROADCAST:
        require_counts(v, 1, 1);
        axes = united_axes(v, op->results[0]->axes, 0, 1);
        require_result(v, op->operands[0]->type, &axes);
        break;
    case CT_OP_LOAD:
    case CT_OP_STORE:
    case CT_OP_ATOMIC:
        check_access(v, op);
        break;
    case CT_OP_REDUCE:
        check_reduce(v, op);
        break;
    case CT_OP_DOT:
        check_dot(v, op);
        break;
    case CT_OP_SCAN:
        check_along_axis(v, op);
        check_combiner(v, op);
        break;
    case CT_OP_APPLY:
        require_counts(v, op->operand_count, 1);
        axes = united_axes(v, (ct_axes){0}, 0, op->operand_count);
        require_result(v, op->results[0]->type, &axes);
        check_combiner(v, op);
        break;
    case CT_OP_ARGSORT:
        check_along_axis(v, op);
        break;
    case CT_OP_ARGTOP:
        check_argtop(v, op);
        break;
    case CT_OP_TOP:
        check_reindex(v, op);
        require(v, ct_given_by(op->operands[1], CT_OP_ARGTOP), "its positions are an ARGTOP's");
        break;
    case CT_OP_REINDEX:
        check_reindex(v, op);
        break;
    case CT_OP_PRINT:
        check_print(v, op);
        break;
    case CT_OP_ASSERT:
        require_counts(v, 1, 0);
        require(v, op->operands[0]->type == CT_BOOL, "its condition is a bool");
        break;
    case CT_OP_LOOKUP:
        require_counts(v, 1, 1);
        require(v, op->table && op->operands[0]->type == CT_I64, "it reads a table at an i64");
        require_result(v, op->table->type, &op->operands[0]->axes);
        break;
    case CT_OP_CALL:
        check_call(v, op);
        break;
    case CT_OP_LANE:
    case CT_OP_BARRIER:
    case CT_OP_SHUFFLE:
    case CT_OP_SHUFFLE_XOR:
    case CT_OP_BALLOT:
        check_thread_op(v, op);
        break;
    case CT_OP_WATCH:
        require_counts(v, op->text != NULL, 0);
        require(v, !op->text || op->operands[0]->axes.count == 0, "it watches a scalar");
        break;
    case CT_OP_CHECK:
        require(v, op->operand_count > 0 && op->operands[0]->type == CT_BOOL, "it has a mask");
        united_axes(v, (ct_axes){0}, 0, op->operand_count);
        break;
    case CT_OP_IF:
        check_if(v, op);
        break;
    case CT_OP_FOR:
    case CT_OP_LOOP:
        check_loop(v, op);
        break;
    case CT_OP_YIELD:
        require(v, !op->next, "a yield ends its region");
        break;
    default:
        require(v, v->kernel->is_gpu_ir, "only GPU IR has it");
        break;
    }
}

static void check_region(verifier *v, const ct_region *region);

static void check_regions(verifier *v, const ct_op *op)
{
    bool is_combiner = op->code == CT_OP_SCAN || op->code == CT_OP_APPLY;
    int count = op->code == CT_OP_IF ? 2 : is_combiner || ct_is_loop(op);
    if (ct_op_flags(op->code) & CT_GPU)
        count = (op->regions[0] != NULL) + (op->regions[1] != NULL);
    const ct_op *outer = v->combiner;
    if (is_combiner)
        v->combiner = op;
    for (int r = 0; r < CT_COUNT_OF(op->regions); r++) {
        const ct_region *region = op->regions[r];
        require(v, r < count ? region && region->owner == op : !region, "it has the right regions");
        if (!region)
            continue;
        for (int i = 0; i < region->argument_count; i++)
            define(v, region->arguments[i], i, true);
        check_region(v, region);
        v->op = op;
        for (int i = 0; i < region->argument_count; i++)
            v->visible[region->arguments[i]->id] = NULL;
        CT_EACH_OP (inner, region)
            for (int i = 0; i < inner->result_count; i++)
                v->visible[inner->results[i]->id] = NULL;
    }
    v->combiner = outer;
}

static void check_op(verifier *v, const ct_op *op)
{
    require(v, op->id >= 0 && op->id < v->kernel->op_count && !v->is_op_seen[op->id],
            "ops have distinct ids");
    v->is_op_seen[op->id] = true;
    bool is_launch_known =
        op->parent == v->kernel->body && (op->code == CT_OP_CONST || op->code == CT_OP_SCALAR ||
                                          op->code == CT_OP_EXTENT || op->code == CT_OP_MAP);
    for (int i = 0; i < op->operand_count; i++) {
        require(v, is_visible(v, op->operands[i]), "a value dominates its uses");
        require(v, v->combiner_of[op->operands[i]->id] == v->combiner,
                "a combiner uses nothing from outside it");
        is_launch_known &= v->is_launch_known[op->operands[i]->id];
    }
    require(v, !v->combiner || !(ct_op_flags(op->code) & (CT_READS | CT_EFFECT)),
            "a combiner has no effects");
    check_regions(v, op);
    for (int i = 0; i < op->result_count; i++) {
        define(v, op->results[i], i, false);
        v->is_launch_known[op->results[i]->id] = is_launch_known;
    }
    check_signature(v, op);
}

static void check_region(verifier *v, const ct_region *region)
{
    require(v, region->last && region->last->code == CT_OP_YIELD, "a yield ends every region");
    const ct_op *previous = NULL;
    CT_EACH_OP (op, region) {
        v->op = op;
        require(v, op->parent == region && op->prev == previous && (op->next || op == region->last),
                "it is linked into its region");
        check_op(v, op);
        previous = op;
    }
}

static void require_launch_known(const verifier *v, const ct_value *value, ct_dtype type,
                                 const char *rule)
{
    require(v, is_visible(v, value) && v->is_launch_known[value->id] && value->type == type, rule);
}

static void check_declarations(const verifier *v)
{
    const ct_kernel *kernel = v->kernel;
    for (int i = 0; i < kernel->params.count; i++)
        for (int dim = 0; dim < kernel->params.at[i].rank; dim++)
            require_launch_known(v, kernel->params.at[i].extents[dim], CT_I64,
                                 "extents are i64 values known at launch");
    for (int i = 0; i < kernel->shared.count; i++)
        for (int dim = 0; dim < kernel->shared.at[i].rank; dim++)
            require(v,
                    is_visible(v, kernel->shared.at[i].extents[dim]) &&
                        ct_given_by(kernel->shared.at[i].extents[dim], CT_OP_CONST),
                    "a shared array's extents are constants");
    for (int i = 0; i < kernel->requirements.count; i++)
        require_launch_known(v, kernel->requirements.at[i].condition, CT_BOOL,
                             "requirements are bools known at launch");
    for (int i = 0; i < kernel->partition.count; i++) {
        const ct_partition *partition = &kernel->partition.at[i];
        require(v,
                v->is_op_seen[partition->op->id] &&
                    (!partition->axis || v->is_op_seen[partition->axis->op->id]),
                "its partition's ops exist");
    }
    for (int i = 0; i < kernel->whole_axes.count; i++)
        require(v,
                v->is_op_seen[kernel->whole_axes.at[i]->op->id] &&
                    kernel->whole_axes.at[i]->whole_index == i,
                "its whole axes exist");
}

void ct_verify(const ct_kernel *kernel, const char *stage)
{
    ct_compilation *c = kernel->c;
    verifier v = {
        .kernel = kernel,
        .stage = stage,
        .visible = CT_NEW_ARRAY(c, const ct_value *, kernel->value_count),
        .combiner_of = CT_NEW_ARRAY(c, const ct_op *, kernel->value_count),
        .is_launch_known = CT_NEW_ARRAY(c, bool, kernel->value_count),
        .is_value_seen = CT_NEW_ARRAY(c, bool, kernel->value_count),
        .is_op_seen = CT_NEW_ARRAY(c, bool, kernel->op_count),
    };
    check_region(&v, kernel->body);
    v.op = NULL;
    check_declarations(&v);
}
