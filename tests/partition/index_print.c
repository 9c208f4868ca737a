#include "index_program.h"

#include <inttypes.h>

static void print_name(FILE *out, int name)
{
    if (name < INPUT_COUNT)
        fputc(INPUT_LETTERS[name], out);
    else
        fprintf(out, "v%d", name);
}

static void print_node(FILE *out, const node *n)
{
    static const char *const formats[] = {
#define NODE_FORMAT(name, format) format,
        NODE_KINDS(NODE_FORMAT)
#undef NODE_FORMAT
    };
    for (const char *at = formats[n->kind]; *at; at++) {
        if (*at != '$')
            fputc(*at, out);
        else if (*++at == 'c')
            fprintf(out, "%" PRId64, n->constant);
        else if (*at == 'n')
            print_name(out, n->name);
        else
            print_node(out, n->operands[*at - '0']);
    }
}

static void print_between(FILE *out, const char *before, const node *n, const char *after)
{
    fputs(before, out);
    print_node(out, n);
    fputs(after, out);
}

static void print_range(FILE *out, const statement *range)
{
    print_name(out, range->name);
    print_between(out, ": ", range->lo, " .. ");
    print_node(out, range->hi);
    if (range->width)
        fprintf(out, " by %d", range->width);
}

static void print_element(FILE *out, const statement *access)
{
    print_between(out, "y[", access->indices[0], access->indices[1] ? "" : "]");
    if (access->indices[1])
        print_between(out, ", ", access->indices[1], "]");
}

static void print_block(FILE *out, const statement *first, int indent);

static void print_statement(FILE *out, const statement *st, int indent)
{
    if (st->condition && st->kind != S_COUNTED_LOOP)
        print_between(out, "if (", st->condition, ") ");
    switch (st->kind) {
    case S_STORE:
    case S_LOAD:
        fputs(st->kind == S_LOAD ? "assert(" : "", out);
        print_element(out, st);
        fputs(st->kind == S_LOAD ? " != 7);" : " = 1;", out);
        break;
    case S_DECLARE:
    case S_ASSIGN:
        fprintf(out, "%sv%d", st->kind == S_DECLARE ? "int " : "", st->name);
        print_between(out, " = ", st->value, ";");
        break;
    case S_AXIS:
    case S_RANGE_LOOP:
        fputs(st->kind == S_AXIS ? "axis " : "for (", out);
        print_range(out, st);
        fputs(st->kind == S_AXIS ? ";" : ") ", out);
        break;
    case S_COUNTED_LOOP:
        fprintf(out, "for (int v%d", st->name);
        print_between(out, " = ", st->lo, "; ");
        print_node(out, st->condition);
        fprintf(out, "; v%d", st->name);
        print_between(out, " += ", st->value, ") ");
        break;
    case S_IF:
        break;
    default:
        fputs(st->kind == S_RETURN ? "return;" : st->kind == S_BREAK ? "break;" : "continue;", out);
        break;
    }
    if (st->body)
        print_block(out, st->body, indent);
    if (st->otherwise) {
        fputs(" else ", out);
        print_block(out, st->otherwise, indent);
    }
}

static void print_block(FILE *out, const statement *first, int indent)
{
    fputs("{\n", out);
    for (const statement *st = first; st; st = st->next) {
        fprintf(out, "%*s", indent + 4, "");
        print_statement(out, st, indent + 4);
        fputc('\n', out);
    }
    fprintf(out, "%*s}", indent, "");
}

void print_program(FILE *out, const index_program *program)
{
    fprintf(out, "kernel k(%s, i32 pos[P], i32 x[M, N], int s)\n",
            program->rank == 2 ? "inout i32 y[R, L]" : "i32 unused[R], inout i32 y[L]");
    if (program->requirement)
        print_between(out, "requires(", program->requirement, ")\n");
    for (int d = 0; d < program->grid_count; d++) {
        fputs(d == 0 ? "partition(" : ", ", out);
        print_range(out, &program->grid[d]);
    }
    fputs(")\n", out);
    print_block(out, program->body, 0);
    fputc('\n', out);
}
