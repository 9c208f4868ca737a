#include "program.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

struct text_block {
    text_block *next;
    char text[];
};

program *create_program(void)
{
    program *p = calloc(1, sizeof *p);
    if (!p)
        abort();
    return p;
}

void destroy_program(program *p)
{
    while (p->texts) {
        text_block *block = p->texts;
        p->texts = block->next;
        free(block);
    }
    free(p);
}

const char *program_text(program *p, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    text_block *block = length < 0 ? NULL : malloc(sizeof *block + (size_t)length + 1);
    if (!block)
        abort();
    memcpy(block->text, text, (size_t)length + 1);
    free(text);
    block->next = p->texts;
    p->texts = block;
    return block->text;
}

static void print_list(const char *label, const int64_t *numbers, int count, FILE *file)
{
    for (int i = 0; i < count; i++)
        fprintf(file, "%s%" PRId64, i ? ", " : label, numbers[i]);
}

void print_program(const program *p, FILE *file)
{
    fprintf(file, "%s%s%s", p->source, p->precise ? "// precise\n" : "",
            p->overlaps_earlier ? "// overlaps_earlier\n" : "");
    for (int i = 0; i < p->cpu_define_count; i++)
        fprintf(file, "// on the CPU, %s\n", p->cpu_defines[i]);
    if (p->split)
        fprintf(file, "// hint.split=%d\n", p->split);
    for (const argument *a = p->arguments; a < p->arguments + p->argument_count; a++) {
        if (a->mode == CUTILE_SCALAR) {
            fprintf(file, "// %s = %g\n", a->name, a->most);
            continue;
        }
        if (a->is_absent) {
            fprintf(file, "// %s is left out\n", a->name);
            continue;
        }
        if (a->same_as) {
            fprintf(file, "// %s = %s\n", a->name, a->same_as->name);
            continue;
        }
        fprintf(file, "// %s", a->name);
        print_list(": shape ", a->shape, a->rank, file);
        print_list("; strides ", a->strides, a->rank, file);
        fprintf(file, "; offset %d; values %g to %g%s\n", a->misalignment, a->least, a->most,
                a->is_settled ? "; settled" : "");
    }
}

bool is_packed(cutile_dtype type)
{
    return cutile_dtype_bits(type) == 4;
}

bool is_unsigned(cutile_dtype type)
{
    return type == CUTILE_BOOL || cutile_dtype_name(type)[0] == 'u';
}

int64_t stored_size(const argument *tensor, int dimension)
{
    int64_t size = tensor->shape[dimension];
    if (size && tensor->strides[dimension] == 0)
        return 1;
    return is_packed(tensor->type) && dimension == tensor->rank - 1 ? (size + 1) / 2 : size;
}
