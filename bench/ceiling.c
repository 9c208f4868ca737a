#include "ceiling.h"

#include "check.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_VECTORS = 4, VECTOR_ELEMENTS = 8, SEARCH_ROUNDS = 3 };

static void write_kernel(FILE *ptx, int vectors, int bypasses_l1)
{
    const char *load = bypasses_l1 ? "ld.global.nc.L1::no_allocate" : "ld.global";
    fprintf(ptx,
            ".visible .entry add_%d_%d(.param .u64 pz, .param .u64 px, .param .u64 py)\n{\n"
            ".reg .b32 %%block, %%threads, %%thread, %%first, %%ones, %%a<16>, %%b<16>;\n"
            ".reg .b64 %%x, %%y, %%z, %%offset, %%step;\n"
            "ld.param.u64 %%z, [pz];\n"
            "ld.param.u64 %%x, [px];\n"
            "ld.param.u64 %%y, [py];\n"
            "mov.u32 %%block, %%ctaid.x;\n"
            "mov.u32 %%threads, %%ntid.x;\n"
            "mov.u32 %%thread, %%tid.x;\n"
            "mov.b32 %%ones, 0x3f803f80;\n"
            "mul.lo.u32 %%block, %%block, %d;\n"
            "mad.lo.u32 %%first, %%block, %%threads, %%thread;\n"
            "mul.wide.u32 %%offset, %%first, 16;\n"
            "mul.wide.u32 %%step, %%threads, 16;\n",
            vectors, bypasses_l1, vectors);
    for (int r = 0; r < 4 * vectors; r += 4) {
        const char *advance = r ? "%step" : "%offset";
        fprintf(ptx, "add.u64 %%x, %%x, %s;\nadd.u64 %%y, %%y, %s;\n", advance, advance);
        fprintf(ptx, "%s.v4.b32 {%%a%d, %%a%d, %%a%d, %%a%d}, [%%x];\n", load, r, r + 1, r + 2,
                r + 3);
        fprintf(ptx, "%s.v4.b32 {%%b%d, %%b%d, %%b%d, %%b%d}, [%%y];\n", load, r, r + 1, r + 2,
                r + 3);
    }
    for (int r = 0; r < 4 * vectors; r += 4) {
        /* a * 1 + b, as sm_80 has no packed bf16 add. */
        for (int i = r; i < r + 4; i++)
            fprintf(ptx, "fma.rn.bf16x2 %%a%d, %%a%d, %%ones, %%b%d;\n", i, i, i);
        fprintf(ptx, "add.u64 %%z, %%z, %s;\n", r ? "%step" : "%offset");
        fprintf(ptx, "st.global.v4.b32 [%%z], {%%a%d, %%a%d, %%a%d, %%a%d};\n", r, r + 1, r + 2,
                r + 3);
    }
    fputs("ret;\n}\n", ptx);
}

char *ceiling_ptx(void)
{
    char *text = NULL;
    size_t length;
    FILE *ptx = open_memstream(&text, &length);
    if (!ptx)
        return NULL;
    fputs(".version 8.0\n.target sm_80\n.address_size 64\n", ptx);
    for (int vectors = 1; vectors <= MAX_VECTORS; vectors *= 2)
        for (int bypasses_l1 = 0; bypasses_l1 <= 1; bypasses_l1++)
            write_kernel(ptx, vectors, bypasses_l1);
    fclose(ptx);
    return text;
}

static bool launch_add(const contender *self, int copy, failure *why)
{
    const streaming_add *add = self->state;
    const operands *o = self->operands;
    void *z = operand_address(o, copy, 0), *x = operand_address(o, copy, 1);
    void *y = operand_address(o, copy, 2), *parameters[] = {&z, &x, &y};
    int64_t blocks = o->problem.sizes[0] / (add->threads * add->vectors * VECTOR_ELEMENTS);
    return DRIVER(add->cu, why, cuLaunchKernel, add->function, (unsigned)blocks, 1, 1,
                  (unsigned)add->threads, 1, 1, 0, o->stream, parameters, NULL);
}

static bool load_module(ceiling *c, const driver *cu, failure *why)
{
    char *ptx = ceiling_ptx();
    if (!ptx)
        return fail_with(why, "out of memory");
    bool ok = DRIVER(cu, why, cuModuleLoadData, &c->module, ptx);
    free(ptx);
    return ok;
}

bool ceiling_find(ceiling *c, const timer *t, failure *why)
{
    if (!load_module(c, t->cu, why))
        return false;
    streaming_add adds[MAX_CONTENDERS];
    contender contenders[MAX_CONTENDERS];
    int count = 0;
    for (int vectors = 1; vectors <= MAX_VECTORS; vectors *= 2) {
        for (int bypasses_l1 = 0; bypasses_l1 <= 1; bypasses_l1++) {
            char name[32];
            CUfunction function;
            snprintf(name, sizeof name, "add_%d_%d", vectors, bypasses_l1);
            if (!DRIVER(t->cu, why, cuModuleGetFunction, &function, c->module, name))
                return false;
            for (int threads = 128; threads <= 1024; threads *= 2, count++) {
                adds[count] = (streaming_add){t->cu, function, threads, vectors, bypasses_l1};
                contenders[count] = (contender){"ceiling", &c->operands, launch_add, &adds[count]};
            }
        }
    }

    timer search = {t->cu, SEARCH_ROUNDS, t->burst_seconds};
    timing timings[MAX_CONTENDERS];
    if (!time_interleaved(&search, contenders, count, timings, why))
        return false;
    int best = 0;
    for (int i = 1; i < count; i++)
        if (timings[i].seconds < timings[best].seconds)
            best = i;
    c->fastest = adds[best];
    c->timing = timings[best];
    c->contender = (contender){"ceiling", &c->operands, launch_add, &c->fastest};
    return check_against_reference(&c->contender, why);
}

void ceiling_destroy(ceiling *c, const driver *cu)
{
    if (c->module)
        cu->cuModuleUnload(c->module);
    operands_destroy(&c->operands);
    *c = (ceiling){0};
}
