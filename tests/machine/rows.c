#include "rows.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum { EDGES = 40, MAX_TENSORS = 16 };

static uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static uint64_t bits_of(cutile_dtype type, double value)
{
    uint64_t bits = 0;
    assert_int_equal(cutile_convert(&bits, type, &value, CUTILE_F64, 1, NULL), CUTILE_OK);
    return bits;
}

double value_of(cutile_dtype type, uint64_t bits)
{
    double value = 0;
    assert_int_equal(cutile_convert(&value, CUTILE_F64, &bits, type, 1, NULL), CUTILE_OK);
    return value;
}

bool same_value(cutile_dtype type, uint64_t x, uint64_t y)
{
    return x == y || (isnan(value_of(type, x)) && isnan(value_of(type, y)));
}

static uint64_t sign_bit(cutile_dtype type)
{
    return UINT64_C(1) << (cutile_dtype_bits(type) - 1);
}

/* Odd numbers give the negatives of the even ones. */
static uint64_t edge_value(cutile_dtype type, int number)
{
    static const double reals[EDGES / 2] = {
        0,        1,        0.5,     2.5,       3,           0x1.fffffep-2,
        0x1p-149, 0x1p-127, 0x1p127, 464,       65520,       0x1p31,
        0x1p32,   0x1p63,   0x1p64,  0x1p-1074, 0x1.ffp1023, 0x1.fffffep127,
        INFINITY, NAN};
    static const uint64_t integers[EDGES / 2] = {
        0,          1,           2,           3,         7,
        31,         32,          33,          63,        64,
        128,        255,         32768,       0x1010001, 0x7fffffff,
        0x80000000, 0x100000000, 0x100000001, INT64_MAX, UINT64_C(1) << 63};
    if (cutile_dtype_is_float(type))
        return bits_of(type, reals[number / 2]) ^ (number % 2 ? sign_bit(type) : 0);
    return number % 2 ? 0 - integers[number / 2] : integers[number / 2];
}

/* A random number of the low bits become a tie for some narrower type, or a neighbour of one. */
static uint64_t near_a_tie(uint64_t bits, int width, uint64_t *state)
{
    int place = (int)(next_random(state) % (uint64_t)width);
    return ((bits >> place | 1) << place) + next_random(state) % 3 - 1;
}

static uint64_t random_value(cutile_dtype type, uint64_t *state)
{
    int width = cutile_dtype_bits(type);
    uint64_t bits = next_random(state);
    uint64_t style = next_random(state) % 6;
    if (!cutile_dtype_is_float(type)) {
        bits = style < 3 ? near_a_tie(bits, width, state) : bits;
        bits &= UINT64_MAX >> next_random(state) % 64;
        return style % 2 ? 0 - bits : bits;
    }
    double unit = (double)(int64_t)bits * 0x1p-63;
    int scale = (int)(next_random(state) % 40);
    switch (style) {
    case 0:
        return bits;
    case 1:
        return bits_of(type, 2 * unit);
    case 2:
        return bits_of(type, 100 * unit);
    case 3:
        return bits_of(type, 1 + ldexp(unit, -scale / 4));
    case 4:
        return bits_of(type, ldexp(unit, scale - 20));
    default:
        return near_a_tie(bits_of(type, ldexp(unit, scale - 22)), width - width / 6, state);
    }
}

samples make_samples(int count)
{
    samples s = {count, calloc((size_t)count, sizeof(uint64_t) * TYPE_SLOTS * OPERANDS)};
    assert_true(s.bits && count > EDGES * EDGES);
    uint64_t state = 1;
    for (cutile_dtype type = CUTILE_BOOL; type < (int)TYPE_SLOTS; type++) {
        uint64_t mask = type == CUTILE_BOOL ? 1 : 2 * sign_bit(type) - 1;
        for (int i = 0; i < count; i++) {
            int edges[OPERANDS] = {i % EDGES, i / EDGES, (i + i / EDGES) % EDGES};
            for (int k = 0; k < OPERANDS; k++) {
                uint64_t bits =
                    i < EDGES * EDGES ? edge_value(type, edges[k]) : random_value(type, &state);
                s.bits[((size_t)type * OPERANDS + k) * count + i] = bits & mask;
            }
        }
    }
    return s;
}

uint64_t sample_at(const samples *s, cutile_dtype type, int operand, int index)
{
    return s->bits[((size_t)type * OPERANDS + operand) * s->count + index];
}

static void require_success(cutile_status status, cutile_error *const *error)
{
    if (status != CUTILE_OK)
        fail_msg("%s", cutile_error_message(*error));
}

void run_kernel(cutile_device *device, const char *source, cutile_compile_options options,
                const host_tensor *tensors, int count, int outputs)
{
    cutile_error *error = NULL;
    cutile_module *module;
    options.size = sizeof options;
    require_success(cutile_compile(device, source, &options, &module, &error), &error);
    cutile_tensor views[MAX_TENSORS];
    cutile_arg args[MAX_TENSORS];
    for (int i = 0; i < count; i++) {
        const host_tensor *t = &tensors[i];
        require_success(
            cutile_tensor_allocate(device, t->type, t->rank, t->shape, &views[i], &error), &error);
        require_success(cutile_copy_to_device(device, views[i].data, t->data,
                                              cutile_tensor_bytes(&views[i]), NULL, &error),
                        &error);
        args[i] = cutile_tensor_arg(&views[i]);
    }
    require_success(
        cutile_launch(cutile_module_kernel_at(module, 0), args, (size_t)count, NULL, &error),
        &error);
    for (int i = 0; i < outputs; i++)
        require_success(cutile_copy_to_host(device, tensors[i].data, views[i].data,
                                            cutile_tensor_bytes(&views[i]), NULL, &error),
                        &error);
    for (int i = 0; i < count; i++)
        cutile_free(device, views[i].data);
    cutile_module_destroy(module);
}

static void write_row(FILE *source, const row *r, int number)
{
    fprintf(source, "    {\n");
    for (int k = 0; k < OPERANDS; k++) {
        if (r->operand == CUTILE_BOOL)
            fprintf(source, "        auto %c = x[%d, %d, i] != 0;\n", 'a' + k, r->operand, k);
        else
            fprintf(source, "        auto %c = bitcast<%s>((u%d)x[%d, %d, i]);\n", 'a' + k,
                    cutile_dtype_name(r->operand), cutile_dtype_bits(r->operand), r->operand, k);
    }
    if (r->result == CUTILE_BOOL)
        fprintf(source, "        z[%d, i] = (bool)(%s);\n", number, r->expression);
    else
        fprintf(source, "        z[%d, i] = bitcast<u%d>((%s)(%s));\n", number,
                cutile_dtype_bits(r->result), cutile_dtype_name(r->result), r->expression);
    fprintf(source, "    }\n");
}

uint64_t *run_rows(cutile_device *device, cutile_compile_options options, const row *rows,
                   int row_count, const samples *s)
{
    char *text = NULL;
    size_t length = 0;
    FILE *source = open_memstream(&text, &length);
    assert_non_null(source);
    fprintf(source, "kernel rows(out u64 z[%d, N], u64 x[%d, %d, N]) partition(i: N by 128)\n{\n",
            row_count, TYPE_SLOTS, OPERANDS);
    for (int r = 0; r < row_count; r++)
        write_row(source, &rows[r], r);
    fprintf(source, "}\n");
    assert_int_equal(fclose(source), 0);

    uint64_t *results = calloc((size_t)row_count * (size_t)s->count, sizeof *results);
    assert_non_null(results);
    host_tensor tensors[] = {{results, CUTILE_U64, 2, {row_count, s->count}},
                             {s->bits, CUTILE_U64, 3, {TYPE_SLOTS, OPERANDS, s->count}}};
    run_kernel(device, text, options, tensors, 2, 1);
    free(text);
    return results;
}
