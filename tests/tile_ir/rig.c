#include "rig.h"

#include <string.h>

enum { THREADS = 4 };

typedef struct {
    void (*body)(rig *);
    uint64_t seed;
} trial;

static void run_trial(ct_compilation *c, void *data)
{
    const trial *t = data;
    rig *r = CT_NEW(c, rig);
    r->c = c;
    r->seed = t->seed;
    r->kernel = ct_kernel_create(c, "k", (ct_loc){0});
    r->b = (ct_builder){.kernel = r->kernel, .region = r->kernel->body};
    t->body(r);
}

static void expect_outcome(trial t, ct_outcome expected, const char *message)
{
    static const ct_source source = {"k.tile", "", 0, NULL};
    ct_compilation *c = ct_compilation_create(&source);
    ct_outcome outcome = ct_compilation_run(c, run_trial, &t);
    char *diagnostics = ct_render_diagnostics(c);
    if (outcome != expected || !strstr(diagnostics, message))
        fail_msg("seed %d ended with outcome %d: %s", (int)t.seed, outcome, diagnostics);
    ct_heap_free(diagnostics);
    ct_compilation_destroy(c);
}

void rig_repeat(void (*body)(rig *), int trials)
{
    for (int seed = 0; seed < trials; seed++)
        expect_outcome((trial){body, (uint64_t)seed}, CT_DONE, "");
}

void rig_expect_failure(void (*body)(rig *), ct_outcome outcome, const char *message)
{
    expect_outcome((trial){body, 0}, outcome, message);
}

int rig_tensor(rig *r, ct_param_mode mode, ct_dtype type, int rank, const int64_t *shape)
{
    int index = r->kernel->params.count;
    ct_param param = {
        .name = ct_format(r->c, "t%d", index), .mode = mode, .type = type, .rank = rank};
    struct ct_launch_arg *arg = &r->launch.args[index];
    int64_t size = 1;
    for (int dim = rank - 1; dim >= 0; dim--) {
        ct_builder top = {r->kernel, r->kernel->body, r->kernel->body->first, {0}};
        param.extents[dim] = ct_build_int(&top, CT_I64, shape[dim]);
        arg->shape[dim] = shape[dim];
        arg->strides[dim] = size;
        size *= shape[dim];
    }
    arg->data = ct_alloc(r->c, (size_t)size, (size_t)ct_dtype_bytes(type));
    CT_PUSH(r->c, r->kernel->params, param);
    return index;
}

void rig_scramble_strides(rig *r, int param)
{
    const ct_param *declared = &r->kernel->params.at[param];
    struct ct_launch_arg *arg = &r->launch.args[param];
    int first = random_below(&r->seed, declared->rank);
    int64_t size = 1;
    int64_t origin = 0;
    for (int i = 0; i < declared->rank; i++) {
        int dim = (first + i) % declared->rank;
        int64_t stride = size * (random_below(&r->seed, 4) ? 1 : 2);
        size = stride * (arg->shape[dim] + 1);
        arg->strides[dim] = random_below(&r->seed, 4) ? stride : -stride;
        origin += arg->strides[dim] < 0 ? stride * arg->shape[dim] : 0;
    }
    int bytes = ct_dtype_bytes(declared->type);
    arg->data = (char *)ct_alloc(r->c, (size_t)size, (size_t)bytes) + origin * bytes;
}

static char *address_of(const rig *r, int param, int64_t element)
{
    const ct_param *declared = &r->kernel->params.at[param];
    const struct ct_launch_arg *arg = &r->launch.args[param];
    int64_t offset = 0;
    for (int dim = declared->rank - 1; dim >= 0; dim--) {
        offset += element % arg->shape[dim] * arg->strides[dim];
        element /= arg->shape[dim];
    }
    return (char *)arg->data + offset * ct_dtype_bytes(declared->type);
}

ct_bits rig_get(const rig *r, int param, int64_t element)
{
    ct_bits bits = 0;
    memcpy(&bits, address_of(r, param, element),
           (size_t)ct_dtype_bytes(r->kernel->params.at[param].type));
    return bits;
}

void rig_set(rig *r, int param, int64_t element, ct_bits bits)
{
    memcpy(address_of(r, param, element), &bits,
           (size_t)ct_dtype_bytes(r->kernel->params.at[param].type));
}

int64_t rig_get_int(const rig *r, int param, int64_t element)
{
    return ct_bits_to_int(r->kernel->params.at[param].type, rig_get(r, param, element));
}

int64_t rig_size(const rig *r, int param)
{
    int64_t size = 1;
    for (int dim = 0; dim < r->kernel->params.at[param].rank; dim++)
        size *= r->launch.args[param].shape[dim];
    return size;
}

void rig_fill_randomly(rig *r, int param)
{
    for (int64_t i = 0; i < rig_size(r, param); i++)
        rig_set(r, param, i, random_element(&r->seed, r->kernel->params.at[param].type));
}

void rig_fill_small(rig *r, int param)
{
    ct_dtype type = r->kernel->params.at[param].type;
    for (int64_t i = 0; i < rig_size(r, param); i++)
        rig_set(r, param, i, ct_bits_from_int(type, random_below(&r->seed, 9) - 4));
}

ct_value *rig_int(rig *r, int64_t value)
{
    return ct_build_int(&r->b, CT_I64, value);
}

ct_value *rig_unknown(rig *r, int64_t value)
{
    int index = r->kernel->extent_names.count;
    CT_PUSH(r->c, r->kernel->extent_names, "N");
    r->launch.extents[index] = value;
    return ct_build_extent(&r->b, index);
}

ct_value *rig_with(rig *r, ct_arith fn, ct_value *x, int64_t y)
{
    return ct_build_binary(&r->b, fn, x, ct_build_int(&r->b, x->type, y));
}

ct_axis *rig_axis(rig *r, int64_t start, int64_t limit, int64_t width)
{
    ct_value *first = rig_int(r, start);
    ct_axis *axis = ct_build_axis(&r->b, "j", first, rig_unknown(r, limit), width);
    if (width == 0)
        r->launch.whole_lengths[axis->whole_index] = limit > start ? limit - start : 0;
    return axis;
}

ct_axis *rig_partition(rig *r, int64_t extent, int64_t width)
{
    int index = r->kernel->partition.count;
    ct_value *limit = rig_unknown(r, extent);
    ct_op *op = ct_build_partition(&r->b, index, rig_int(r, 0), limit, width);
    ct_axis *axis = ct_build_axis(&r->b, "i", op->results[1], limit, width);
    CT_PUSH(r->c, r->kernel->partition, ((ct_partition){.name = "i", .op = op, .axis = axis}));
    r->launch.blocks[index] = (extent + width - 1) / width;
    return axis;
}

ct_value *positions_of(const ct_axis *axis)
{
    return axis->op->results[0];
}

ct_axes only(ct_axis *axis)
{
    return (ct_axes){1, {axis}};
}

void rig_enter(rig *r, ct_op *op, int region)
{
    r->b.region = op->regions[region];
}

void rig_leave(rig *r, int count, ct_value *const *yielded)
{
    ct_build_yield(&r->b, count, yielded);
    r->b.region = r->b.region->owner->parent;
}

ct_value *rig_true(rig *r)
{
    return ct_build_const(&r->b, CT_BOOL, 1);
}

void rig_finish(rig *r)
{
    const ct_op *last = r->kernel->body->last;
    if (!last || last->code != CT_OP_YIELD)
        ct_build_yield(&r->b, 0, NULL);
    ct_verify(r->kernel, "the test");
}

void rig_simplify(rig *r)
{
    rig_finish(r);
    ct_simplify(r->kernel);
    ct_verify(r->kernel, "simplifying");
}

void rig_run(rig *r)
{
    ct_loc too_large;
    rig_finish(r);
    assert_int_equal(
        ct_cpu_run(ct_cpu_prepare(r->kernel), &r->launch, THREADS, &r->status, &too_large),
        CT_DONE);
}

int rig_count(const rig *r, ct_opcode code)
{
    int count = 0;
    for (const ct_op *op = r->kernel->body->first; op; op = ct_next_op(op))
        count += op->code == code;
    return count;
}
