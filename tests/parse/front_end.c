#include "front_end.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    front_end *run;
    int kernel;
} request;

static void parse(ct_compilation *c, void *data)
{
    ((front_end *)data)->unit = ct_parse(c, NULL);
}

static void instantiate(ct_compilation *c, void *data)
{
    front_end *run = ((request *)data)->run;
    memset(run->bindings, 0, sizeof run->bindings);
    run->kernel = ct_instantiate(c, run->unit, ((request *)data)->kernel, run->bindings);
    ct_verify(run->kernel, "simplification");
}

void run_front_end(front_end *run, const char *name, const char *text, size_t length)
{
    *run = (front_end){.source = {name, text, length, NULL}, .outcome = CT_OUT_OF_MEMORY};
    run->c = ct_compilation_create(&run->source);
    if (run->c)
        run->outcome = ct_compilation_run(run->c, parse, run);
    int count = run->outcome == CT_DONE ? ct_unit_kernel_count(run->unit) : 0;
    for (int i = 0; i < count && (run->outcome == CT_DONE || run->outcome == CT_REFUSED); i++)
        run->outcome = ct_compilation_run(run->c, instantiate, &(request){run, i});
}

void print_diagnostics(const front_end *run)
{
    char *text = ct_render_diagnostics(run->c);
    fprintf(stderr, "%.6000s\n", text);
    ct_heap_free(text);
}
