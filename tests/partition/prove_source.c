#include "prove_source.h"

#include "parse/parse.h"
#include "tile_ir/passes.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct {
    proof *result;
    const uint8_t *same_as;
    clock_t started;
} job;

static void compile(ct_compilation *c, void *data)
{
    job *j = data;
    ct_binding bindings[CT_MAX_GENERICS] = {0};
    ct_kernel *kernel = ct_instantiate(c, ct_parse(c, NULL), 0, bindings);
    if (j->same_as)
        ct_merge_tensors(kernel, j->same_as);
    j->result->kernel = kernel;
    j->started = clock();
    ct_prove_ownership(kernel);
    j->result->contract = ct_derive_contract(kernel);
}

proof *prove_source(const char *text, const uint8_t *same_as)
{
    proof *p = calloc(1, sizeof *p);
    if (!p)
        abort();
    job j = {p, same_as, clock()};
    p->source = (ct_source){"case.tile", text, strlen(text), NULL};
    p->c = ct_compilation_create(&p->source);
    p->outcome = p->c ? ct_compilation_run(p->c, compile, &j) : CT_OUT_OF_MEMORY;
    p->seconds = (double)(clock() - j.started) / CLOCKS_PER_SEC;
    p->messages = p->c ? ct_render_diagnostics(p->c) : NULL;
    return p;
}

void proof_destroy(proof *p)
{
    ct_heap_free(p->messages);
    if (p->c)
        ct_compilation_destroy(p->c);
    free(p);
}

void evaluate_terms(const ct_contract *contract, const int64_t *extents, const ct_bits *scalars,
                    ct_bits values[CT_MAX_TERMS])
{
    for (int i = 0; i < contract->term_count; i++) {
        const ct_term *term = &contract->terms[i];
        if (term->kind != CT_TERM_ARITH) {
            values[i] = term->kind == CT_TERM_CONST    ? term->bits
                        : term->kind == CT_TERM_EXTENT ? (ct_bits)extents[term->bits]
                                                       : scalars[term->bits];
            continue;
        }
        ct_dtype types[3] = {0};
        ct_bits operands[3] = {0};
        for (int k = 0; k < ct_arith_arity(term->fn); k++) {
            types[k] = contract->terms[term->operands[k]].type;
            operands[k] = values[term->operands[k]];
        }
        values[i] = ct_arith_eval(term->fn, term->type, types, operands);
    }
}

const char *failed_condition(const ct_contract *contract, const int64_t *extents,
                             const ct_bits *scalars)
{
    ct_bits values[CT_MAX_TERMS];
    evaluate_terms(contract, extents, scalars, values);
    for (int i = 0; i < contract->condition_count; i++)
        if (!values[contract->conditions[i].term])
            return contract->conditions[i].text;
    return NULL;
}
