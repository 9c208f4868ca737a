#include "codegen/explain/words.h"

#include <inttypes.h>
#include <string.h>

enum { LINE_WIDTH = 100, LONGEST_QUOTE = 72, DEEPEST_EXPRESSION = 6 };

int ct_line_number(ct_compilation *c, ct_loc loc)
{
    int line, column;
    ct_source_position(ct_compilation_source(c), loc, &line, &column);
    return line;
}

bool ct_is_imported(ct_compilation *c, ct_loc loc)
{
    return loc.offset > ct_compilation_source(c)->length;
}

const char *ct_line_text(ct_compilation *c, ct_loc loc)
{
    int line = ct_line_number(c, loc);
    if (!ct_is_imported(c, loc))
        return ct_format(c, "line %d", line);
    const char *name = ct_file_at(ct_compilation_source(c), &loc)->name;
    return ct_format(c, "line %d of %s", line, ct_printable(c, name, strlen(name)));
}

const char *ct_printable(ct_compilation *c, const char *source, size_t size)
{
    char *quote = CT_NEW_ARRAY(c, char, LONGEST_QUOTE + 1);
    size_t at = 0;
    for (int length = 0; at < size && length < LONGEST_QUOTE; at++) {
        unsigned char byte = (unsigned char)source[at];
        bool is_blank = byte == ' ' || (byte >= '\t' && byte <= '\r');
        if (!is_blank)
            quote[length++] = (char)(byte > ' ' && byte < 0x7f ? byte : '?');
        else if (length > 0 && quote[length - 1] != ' ')
            quote[length++] = ' ';
    }
    return at < size ? ct_format(c, "%s...", quote) : quote;
}

const char *ct_quote(ct_compilation *c, ct_loc loc)
{
    return ct_printable(c, ct_text_at(ct_compilation_source(c), loc), loc.length);
}

const char *ct_counted(ct_compilation *c, int64_t count, const char *noun)
{
    return ct_format(c, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

/* The axes of all of `values`, in the order that they first appear. */
static const char *tile_text(const ct_subject *s, ct_dtype type, ct_value *const *values, int count)
{
    ct_text text = {0};
    ct_axes seen = {0};
    for (int v = 0; v < count; v++) {
        for (int i = 0; i < values[v]->axes.count; i++) {
            ct_axis *axis = values[v]->axes.at[i];
            if (!ct_axes_has(&seen, axis))
                ct_append(s->c, &text, "%s%s: %" PRId64, seen.count ? ", " : "", axis->name,
                          axis->width ? axis->width : s->launch->whole_lengths[axis->whole_index]);
            ct_axes_add(&seen, axis);
        }
    }
    return seen.count ? ct_format(s->c, "%s[%s]", ct_dtype_name(type), text.data)
                      : ct_format(s->c, "one %s", ct_dtype_name(type));
}

const char *ct_accessed_text(const ct_subject *s, const ct_op *access)
{
    const ct_param *array = ct_array(s->kernel, access->param);
    return tile_text(s, array->type, access->operands, array->rank);
}

const char *ct_value_text(const ct_subject *s, const ct_value *value)
{
    const ct_op *load = ct_given_by(value, CT_OP_LOAD);
    return load ? ct_accessed_text(s, load)
                : tile_text(s, value->type, (ct_value *[]){(ct_value *)value}, 1);
}

static bool evaluate(const ct_subject *s, const ct_value *value, int depth, ct_bits *bits)
{
    const ct_op *op = value->op;
    if (op->code == CT_OP_EXTENT) {
        *bits = (ct_bits)s->launch->extents[op->index];
        return s->launch->extents[op->index] >= 0;
    }
    if (op->code != CT_OP_MAP || depth == 0)
        return ct_is_constant(value, bits);
    ct_dtype types[3];
    ct_bits operands[3];
    for (int i = 0; i < op->operand_count; i++) {
        types[i] = op->operands[i]->type;
        if (!evaluate(s, op->operands[i], depth - 1, &operands[i]))
            return false;
    }
    *bits = ct_arith_eval(op->fn, value->type, types, operands);
    return true;
}

bool ct_launch_value(const ct_subject *s, const ct_value *value, int64_t *known)
{
    ct_bits bits = 0;
    bool is_known = value->type == CT_I64 && evaluate(s, value, DEEPEST_EXPRESSION, &bits);
    *known = (int64_t)bits;
    return is_known;
}

static const char *expression_text(const ct_subject *s, const ct_value *value, int depth)
{
    static const char *const signs[CT_ARITH_COUNT] = {
        [CT_ADD] = "+", [CT_SUB] = "-", [CT_MUL] = "*", [CT_DIV] = "/", [CT_REM] = "%"};
    const ct_op *op = value->op;
    int64_t known;
    if (ct_launch_value(s, value, &known))
        return ct_format(s->c, "%" PRId64, known);
    if (op->code == CT_OP_EXTENT)
        return s->kernel->extent_names.at[op->index];
    if (op->code == CT_OP_SCALAR)
        return s->kernel->params.at[op->param].name;
    if (op->code != CT_OP_MAP || depth == DEEPEST_EXPRESSION)
        return "...";
    if (op->fn == CT_CAST)
        return expression_text(s, op->operands[0], depth + 1);
    if (signs[op->fn])
        return ct_format(s->c, depth ? "(%s %s %s)" : "%s %s %s",
                         expression_text(s, op->operands[0], depth + 1), signs[op->fn],
                         expression_text(s, op->operands[1], depth + 1));
    ct_text text = {0};
    for (int i = 0; i < op->operand_count; i++)
        ct_append(s->c, &text, "%s%s", i ? ", " : "",
                  expression_text(s, op->operands[i], depth + 1));
    return ct_format(s->c, "%s(%s)", ct_arith_name(op->fn), text.data);
}

static const char *limit_text(const ct_subject *s, int dimension)
{
    const ct_partition *range = &s->kernel->partition.at[dimension];
    CT_EACH_OP (op, s->kernel->body)
        if (ct_reads_offsets(op) && op->index == dimension)
            return expression_text(s, op->operands[1], 0);
    /* A kernel that never asks where its segments lie has lost their limit. */
    return range->offsets ? "..." : expression_text(s, range->op->operands[1], 0);
}

const char *ct_range_text(const ct_subject *s, int dimension)
{
    const ct_partition *range = &s->kernel->partition.at[dimension];
    ct_text text = {0};
    int64_t lo;
    ct_append(s->c, &text, "%s: ", range->name);
    if (range->offsets)
        ct_append(s->c, &text, "segments(%s, ", s->kernel->params.at[range->offsets - 1].name);
    else if (!ct_launch_value(s, range->op->operands[0], &lo) || lo != 0)
        ct_append(s->c, &text, "%s..", expression_text(s, range->op->operands[0], 0));
    ct_append(s->c, &text, "%s%s", limit_text(s, dimension), range->offsets ? ")" : "");
    if (range->axis || range->op->width > 1)
        ct_append(s->c, &text, " by %" PRId64, range->op->width);
    return text.data;
}

const char *ct_title(const ct_subject *s)
{
    static const char *const kinds[] = {[CT_TILE_KERNEL] = "kernel",
                                        [CT_SIMT_KERNEL] = "simt kernel",
                                        [CT_EXTERN_KERNEL] = "extern kernel"};
    return ct_format(s->c, "%s %s%s for sm_%d", kinds[s->kernel->kind], s->kernel->name,
                     *s->generics ? ct_format(s->c, "<%s>", s->generics) : "",
                     s->options->target.arch);
}

const char *ct_access_name(const ct_op *access)
{
    return access->code == CT_OP_ATOMIC ? "atomic update" : ct_op_name(access->code);
}

void ct_append_wrapped(ct_compilation *c, ct_text *text, const char *label, const char *sentence)
{
    int indent = (int)strlen(label), column = indent;
    ct_append(c, text, "%s", label);
    for (const char *word = sentence; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");
        if (column > indent && column + 1 + length > LINE_WIDTH) {
            ct_append(c, text, "\n%*s", indent, "");
            column = indent;
        }
        ct_append(c, text, "%s%.*s", column > indent ? " " : "", length, word);
        column += length + (column > indent);
        word += length;
    }
    ct_append(c, text, "\n");
}
