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
    if (range->is_cut) {
        print_between(out, ": segments(pos, ", range->hi, ")");
    } else {
        print_between(out, ": ", range->lo, " .. ");
        print_node(out, range->hi);
    }
    if (range->width)
        fprintf(out, " by %d", range->width);
}

static void print_element(FILE *out, const statement *access)
{
    print_between(out, "y[", access->indices[0], access->indices[1] ? "" : "]");
    if (access->indices[1])
        print_between(out, ", ", access->indices[1], "]");
}

static void print_thread_statement(FILE *out, const statement *st)
{
    const char *array = st->is_atomic ? "flags[" : "a[";
    if (st->kind >= S_SHARED_LOAD)
        fprintf(out, "int v%d = ", st->name);
    switch (st->kind) {
    case S_BARRIER:
        fputs("barrier();", out);
        break;
    case S_SHARED_STORE:
        print_between(out, array, st->indices[0], "] = ");
        print_between(out, "", st->value, ";");
        break;
    case S_SHARED_LOAD:
        print_between(out, array, st->indices[0], "]; ");
        fprintf(out, "assert(v%d != 7);", st->name); /* so that the load stays */
        break;
    case S_VOLATILE_LOAD:
        fputs("unused[0];", out);
        break;
    case S_BALLOT:
        print_between(out, "ballot(", st->condition, ");");
        break;
    default:
        print_between(out, st->kind == S_SHUFFLE ? "shuffle(" : "shuffle_xor(", st->value, ", ");
        print_between(out, "", st->indices[0], ");");
        break;
    }
}

static void print_block(FILE *out, const statement *first, int indent);

static void print_statement(FILE *out, const statement *st, int indent)
{
    if (st->condition && st->kind != S_COUNTED_LOOP && st->kind != S_BALLOT)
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
        print_between(out, st->replaces ? " = " : " += ", st->value, ") ");
        break;
    case S_IF:
        break;
    case S_RETURN:
    case S_BREAK:
    case S_CONTINUE:
        fputs(st->kind == S_RETURN ? "return;" : st->kind == S_BREAK ? "break;" : "continue;", out);
        break;
    default:
        print_thread_statement(out, st);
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
    fprintf(out, "%skernel k(%s%s, i32 pos[P], i32 x[M, N], int s)\n",
            program->is_per_thread ? "simt " : "", program->is_per_thread ? "atomic " : "",
            program->rank == 2 ? "inout i32 y[R, L]" : "i32 unused[R], inout i32 y[L]");
    if (program->requirement)
        print_between(out, "requires(", program->requirement, ")\n");
    for (int d = 0; d < program->grid_count; d++) {
        fputs(d == 0 ? "partition(" : ", ", out);
        print_range(out, &program->grid[d]);
    }
    fputs(")\n", out);
    if (program->is_per_thread)
        fprintf(out, "{ shared int a[%d]; atomic shared int flags[%d];\n", SHARED_LENGTH,
                SHARED_LENGTH);
    print_block(out, program->body, 0);
    fputs(program->is_per_thread ? "}\n" : "\n", out);
}
