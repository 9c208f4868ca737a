/* Any text must be compiled or refused, and never crash, hang, leak or break a rule of the IR. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parse/parse.h"
#include "partition/partition.h"

enum { MAX_KERNELS = 4, MOST_OPS_TO_INSTRUMENT = 20000 };

typedef struct {
    ct_source *source;
    const char *rest, *end; /* of the input, after the source */
    const ct_unit *unit;
    int kernel;
    size_t variety;   /* picks generics other than the defaults, unless it is even */
    bool is_accepted; /* so it must be with WATCH and CHECK ops too */
} trial;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

/* Each '$' of the input starts a file, which is named by its next character. */
static bool find_import(ct_compilation *c, void *data, ct_import *import)
{
    const trial *t = data;
    const char *at =
        memmem(t->rest, (size_t)(t->end - t->rest), (char[]){'$', *import->written}, 2);
    if (!at) {
        ct_report(c, CT_ERROR, import->loc, "no such file");
        return false;
    }
    const char *end = memchr(at + 2, '$', (size_t)(t->end - at - 2));
    import->path = ct_format(c, "%.1s", import->written);
    import->found =
        (ct_source){import->path, at + 2, (size_t)((end ? end : t->end) - at - 2), NULL};
    return true;
}

static void parse(ct_compilation *c, void *data)
{
    trial *t = data;
    t->unit = ct_parse(c, &(ct_importer){t->source, find_import, t});
}

static ct_binding vary(const ct_signature *signature, int generic, size_t variety)
{
    static const int64_t integers[] = {1, 0, 7, 96, -1, INT64_MAX, INT64_MIN};
    switch (signature->generics[generic].kind) {
    case CT_GENERIC_TYPE:
        return (ct_binding){true, (int64_t)(variety % CT_DTYPE_COUNT)};
    case CT_GENERIC_INT:
        return (ct_binding){true, integers[variety % CT_COUNT_OF(integers)]};
    case CT_GENERIC_PRESENCE:
        return (ct_binding){true, (int64_t)(variety % 2)};
    default:
        return (ct_binding){true, (int64_t)(variety % (size_t)signature->function_count)};
    }
}

static void compile(ct_compilation *c, void *data)
{
    trial *t = data;
    t->is_accepted = false;
    const ct_signature *signature = ct_unit_signature(t->unit, t->kernel);
    ct_binding bindings[CT_MAX_GENERICS] = {0};
    for (int i = 0; i < signature->generic_count && t->variety % 2; i++)
        bindings[i] = vary(signature, i, t->variety / 2 + (size_t)i);
    const ct_kernel *kernel = ct_instantiate(c, t->unit, t->kernel, bindings);
    ct_verify(kernel, "simplification");
    ct_derive_contract(kernel);
    ct_prove_ownership(kernel);
    if (ct_error_count(c) > 0 || kernel->op_count > MOST_OPS_TO_INSTRUMENT)
        return;
    t->is_accepted = true;
    ct_verify(ct_instantiate_watched(c, t->unit, t->kernel, bindings), "watching");
    ct_verify(ct_instantiate_checked(c, t->unit, t->kernel, bindings), "checking");
}

static ct_outcome run_step(ct_compilation *c, void (*step)(ct_compilation *, void *), trial *t)
{
    ct_outcome outcome = ct_compilation_run(c, step, t);
    char *messages = ct_render_diagnostics(c);
    bool is_silent_refusal = outcome == CT_REFUSED && ct_error_count(c) == 0;
    if (outcome == CT_INTERNAL_FAULT || (outcome == CT_REFUSED && t->is_accepted) ||
        is_silent_refusal) {
        fputs(is_silent_refusal ? "refused without an error\n" : messages, stderr);
        abort();
    }
    ct_heap_free(messages);
    return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data, *rest = memchr(text, '$', size);
    ct_source source = {"input.tile", text, rest ? (size_t)(rest - text) : size, NULL};
    trial t = {
        .source = &source, .rest = text + source.length, .end = text + size, .variety = size};
    ct_compilation *parsing = ct_compilation_create(&source);
    int count = run_step(parsing, parse, &t) == CT_DONE ? ct_unit_kernel_count(t.unit) : 0;
    for (t.kernel = 0; t.kernel < count && t.kernel < MAX_KERNELS; t.kernel++) {
        ct_compilation *c = ct_compilation_create(&source);
        run_step(c, compile, &t);
        ct_compilation_destroy(c);
    }
    ct_compilation_destroy(parsing);
    return 0;
}

typedef struct {
    size_t start, end;
} piece;

static bool is_word(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

static bool is_operator(uint8_t byte)
{
    return byte && strchr("+-*/%&|^<>=!", byte);
}

static bool is_within_statement(uint8_t byte)
{
    return byte != ';' && byte != '{' && byte != '}';
}

static bool is_within_operand(uint8_t byte)
{
    return is_within_statement(byte) && byte != '(' && byte != ')' && byte != ',' && byte != '=';
}

static piece pick(const uint8_t *data, size_t size, bool (*belongs)(uint8_t), unsigned *seed)
{
    piece p = {(size_t)rand_r(seed) % size, 0};
    while (p.start < size && !belongs(data[p.start]))
        p.start++;
    for (p.end = p.start; p.end < size && belongs(data[p.end]);)
        p.end++;
    while (p.start > 0 && belongs(data[p.start - 1]))
        p.start--;
    return p;
}

/* Changed bytes seldom get past the parser, so mostly put one piece in the place of a like one. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    static bool (*const kinds[])(uint8_t) = {is_word, is_operator, is_within_statement,
                                             is_within_operand};
    int kind = rand_r(&seed) % (CT_COUNT_OF(kinds) + 1);
    if (size == 0 || kind == CT_COUNT_OF(kinds))
        return LLVMFuzzerMutate(data, size, capacity);
    piece from = pick(data, size, kinds[kind], &seed), to = pick(data, size, kinds[kind], &seed);
    uint8_t copy[256];
    size_t length = from.end - from.start, new_size = size - (to.end - to.start) + length;
    if (length > sizeof copy || new_size > capacity)
        return LLVMFuzzerMutate(data, size, capacity);
    memcpy(copy, data + from.start, length);
    memmove(data + to.start + length, data + to.end, size - to.end);
    memcpy(data + to.start, copy, length);
    return new_size;
}
