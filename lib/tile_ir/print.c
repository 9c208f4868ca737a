/* Tile IR as text. Values are numbered in the order that they are first mentioned, so equal kernels
 * print alike. */
#include "tile_ir/ir.h"

#include <inttypes.h>

typedef struct {
    const ct_kernel *kernel;
    const ct_annotator *annotator; /* or NULL */
    ct_text text;
    int *value_numbers, *axis_numbers; /* by id, plus one */
    int values_seen, axes_seen;
} printer;

#define PUT(p, ...) ct_append((p)->kernel->c, &(p)->text, __VA_ARGS__)

static int number_of(int *number, int *seen)
{
    if (!*number)
        *number = ++*seen;
    return *number - 1;
}

static void put_value(printer *p, const ct_value *value)
{
    PUT(p, "%%%s%s%d", value->name ? value->name : "", value->name ? "." : "",
        number_of(&p->value_numbers[value->id], &p->values_seen));
}

static void put_axis(printer *p, const ct_axis *axis)
{
    PUT(p, "%s.%d", axis->name ? axis->name : "",
        number_of(&p->axis_numbers[axis->id], &p->axes_seen));
}

static void put_axes(printer *p, const char *open, const ct_axes *axes, const char *close)
{
    for (int i = 0; i < axes->count; i++) {
        PUT(p, "%s", i ? ", " : open);
        put_axis(p, axes->at[i]);
    }
    PUT(p, "%s", axes->count ? close : "");
}

static void put_values(printer *p, ct_value *const *values, int count, bool with_types)
{
    for (int i = 0; i < count; i++) {
        PUT(p, "%s", i ? ", " : "");
        put_value(p, values[i]);
        if (with_types) {
            PUT(p, ": %s", ct_dtype_name(values[i]->type));
            put_axes(p, "[", &values[i]->axes, "]");
            if (p->annotator)
                PUT(p, "%s", p->annotator->of_value(p->annotator->data, values[i]));
        }
    }
}

static void put_constant(printer *p, ct_dtype type, ct_bits bits)
{
    if (type == CT_BOOL)
        PUT(p, " %s", bits ? "true" : "false");
    else if (ct_dtype_is_float(type))
        PUT(p, " %.*g", type == CT_F64 ? 17 : 9, ct_bits_to_double(type, bits));
    else if (ct_dtype_is_signed(type))
        PUT(p, " %" PRId64, ct_bits_to_int(type, bits));
    else
        PUT(p, " %" PRIu64, bits);
}

static void put_quoted(printer *p, const char *text)
{
    PUT(p, " \"");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            PUT(p, "\\%03o", *at);
        else
            PUT(p, "%c", *at);
    }
    PUT(p, "\"");
}

static void put_attributes(printer *p, const ct_op *op)
{
    static const char *const atomics[] = {
        [CT_ATOMIC_ADD] = "add",           [CT_ATOMIC_MIN] = "min", [CT_ATOMIC_MAX] = "max",
        [CT_ATOMIC_AND] = "and",           [CT_ATOMIC_OR] = "or",   [CT_ATOMIC_XOR] = "xor",
        [CT_ATOMIC_EXCHANGE] = "exchange", [CT_ATOMIC_CAS] = "cas",
    };
    if (op->code == CT_OP_REDUCE || (op->code == CT_OP_DOT && op->fn == CT_SUB))
        PUT(p, ".%s", ct_arith_name(op->fn));
    if (op->code == CT_OP_ATOMIC)
        PUT(p, ".%s%s", atomics[op->atomic], op->ordered ? ".ordered" : "");
    if (op->axis)
        put_axes(p, "<", &(ct_axes){1, {op->axis}}, ">");
    put_axes(p, "<", &op->over, ">");

    if (op->code == CT_OP_CONST)
        put_constant(p, op->results[0]->type, op->bits);
    if (op->code == CT_OP_EXTENT)
        PUT(p, " %s", p->kernel->extent_names.at[op->index]);
    if (op->code == CT_OP_CHECK)
        PUT(p, ".%s", ct_op_name((ct_opcode)op->index));
    if (op->table)
        PUT(p, " %s[%d]", op->table->name, op->table->count);
    if (op->code == CT_OP_CALL)
        PUT(p, " %s", p->kernel->externs.at[op->index].name);
    if (op->code == CT_OP_PARTITION || ct_reads_offsets(op) || op->code == CT_OP_LANE ||
        op->code == CT_OP_WATCH)
        PUT(p, "<%d>", op->index);
    if (op->code == CT_OP_SCALAR || ct_reads_offsets(op) ||
        ct_op_flags(op->code) & (CT_READS | CT_WRITES))
        PUT(p, " %s", ct_array(p->kernel, op->param)->name);
    if (op->text)
        put_quoted(p, op->text);
}

static void put_operands(printer *p, const ct_op *op)
{
    int rank = 0;
    if (ct_op_flags(op->code) & (CT_READS | CT_WRITES)) {
        rank = ct_array(p->kernel, op->param)->rank;
        PUT(p, "[");
        put_values(p, op->operands, rank, false);
        PUT(p, "]");
    }
    if (op->operand_count > rank) {
        PUT(p, " ");
        put_values(p, op->operands + rank, op->operand_count - rank, false);
    }
    int64_t width = op->code == CT_OP_AXIS ? op->axis->width : op->width;
    if (width)
        PUT(p, " by %" PRId64, width);
    if (op->stages)
        PUT(p, " stages(%d)", op->stages);
}

static void put_ops(printer *p, const ct_region *region, int indent)
{
    CT_EACH_OP (op, region) {
        PUT(p, "%*s", indent, "");
        put_values(p, op->results, op->result_count, true);
        PUT(p, "%s%s", op->result_count ? " = " : "",
            op->code == CT_OP_MAP ? ct_arith_name(op->fn) : ct_op_name(op->code));
        put_attributes(p, op);
        put_operands(p, op);
        if (p->annotator)
            PUT(p, "%s", p->annotator->of_op(p->annotator->data, op));
        for (int r = 0; r < CT_COUNT_OF(op->regions) && op->regions[r]; r++) {
            const ct_region *inner = op->regions[r];
            PUT(p, "%s", r ? " else" : inner->argument_count ? " (" : "");
            put_values(p, inner->arguments, inner->argument_count, true);
            PUT(p, "%s {\n", inner->argument_count ? ")" : "");
            put_ops(p, inner, indent + 2);
            PUT(p, "%*s}", indent, "");
        }
        PUT(p, "\n");
    }
}

static void put_param(printer *p, const ct_param *param)
{
    static const char *const modes[] = {[CT_SCALAR] = "",
                                        [CT_IN] = "",
                                        [CT_OUT] = "out ",
                                        [CT_INOUT] = "inout ",
                                        [CT_ATOMIC] = "atomic "};
    PUT(p, "%s%s %s%s", modes[param->mode], ct_dtype_name(param->type), param->name,
        param->rank ? "[" : "");
    put_values(p, param->extents, param->rank, false);
    PUT(p, "%s", param->rank ? "]" : "");
}

static void put_shared(printer *p, const ct_param *array)
{
    PUT(p, "  %sshared %s %s", array->mode == CT_ATOMIC ? "atomic " : "",
        ct_dtype_name(array->type), array->name);
    for (int dim = 0; dim < array->rank; dim++)
        PUT(p, "%s%" PRId64, dim ? ", " : "[", ct_shared_extent(array, dim));
    PUT(p, "]\n");
}

static void put_extern(printer *p, const ct_extern *callee)
{
    PUT(p, "extern %s %s(", ct_dtype_name(callee->result), callee->name);
    for (int i = 0; i < callee->parameter_count; i++)
        PUT(p, "%s%s", i ? ", " : "", ct_dtype_name(callee->parameters[i]));
    PUT(p, ")\n");
}

const char *ct_print_kernel(const ct_kernel *kernel)
{
    return ct_print_annotated(kernel, NULL);
}

const char *ct_print_annotated(const ct_kernel *kernel, const ct_annotator *annotator)
{
    printer p = {
        .kernel = kernel,
        .annotator = annotator,
        .value_numbers = CT_NEW_ARRAY(kernel->c, int, kernel->value_count),
        .axis_numbers = CT_NEW_ARRAY(kernel->c, int, kernel->axis_count),
    };
    static const char *const kinds[] = {
        [CT_TILE_KERNEL] = "", [CT_SIMT_KERNEL] = "simt ", [CT_EXTERN_KERNEL] = "extern "};
    for (int i = 0; i < kernel->externs.count; i++)
        put_extern(&p, &kernel->externs.at[i]);
    PUT(&p, "%skernel %s(", kinds[kernel->kind], kernel->name);
    for (int i = 0; i < kernel->params.count; i++) {
        PUT(&p, "%s", i ? ", " : "");
        put_param(&p, &kernel->params.at[i]);
    }
    PUT(&p, ")");
    for (int i = 0; i < kernel->requirements.count; i++) {
        PUT(&p, " requires(");
        put_value(&p, kernel->requirements.at[i].condition);
        PUT(&p, ")");
    }
    if (kernel->warps)
        PUT(&p, " warps(%d)", kernel->warps);
    if (kernel->stages)
        PUT(&p, " stages(%d)", kernel->stages);
    PUT(&p, " {\n");
    for (int i = 0; i < kernel->shared.count; i++)
        put_shared(&p, &kernel->shared.at[i]);
    put_ops(&p, kernel->body, 2);
    PUT(&p, "}\n");
    return p.text.data;
}
