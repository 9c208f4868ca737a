/* Breaks valid GPU IR in one place at a time. The verifier must report each break.
 * Usage: test_verifier KERNELS.tile */
#include "testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/analysis/uses.h"
#include "jit/jit.h"

typedef struct {
    const char *kernel, *define;
    int arch;
    bool overlapped;
    uint64_t settled;
} variant;

/* Changes the kernel at `op`. */
typedef void damage(ct_gpu_kernel *g, ct_op *op);

typedef struct {
    variant of;
    const char *after; /* the last pass to run; NULL for all */
    ct_ir_level level;
    ct_opcode code; /* of the op to damage */
    int place;      /* among the ops with that code */
    damage *apply;
    const char *rule; /* that the fault must name */
} trial;

typedef struct {
    const trial *trial;
    const ct_preview *preview;
    bool is_damaged;
} job;

static char source[1 << 16];

static ct_op *find(const ct_gpu_kernel *g, ct_opcode code, int place)
{
    CT_EACH_NESTED_OP (op, g->kernel)
        if (op->code == code && place-- == 0)
            return op;
    return NULL;
}

static void damage_and_verify(ct_compilation *c, void *data)
{
    job *j = data;
    const trial *t = j->trial;
    ct_variant_key key = {0};
    ct_copy_key(j->preview->call->contract, &key, &j->preview->call->key);
    key.overlapped = t->of.overlapped;
    key.settled = t->of.settled;
    ct_codegen_options options = {.target = j->preview->target, .last_pass = t->after};
    ct_gpu_kernel *g = ct_schedule(c, j->preview->kernel, &key, &options);
    ct_op *op = find(g, t->code, t->place);
    if (op)
        t->apply(g, op);
    j->is_damaged = op != NULL;
    g->facts = ct_analyse(g->kernel, &key);
    ct_verify_gpu_kernel(g, t->level, "damage");
}

static cutile_status report(const ct_preview *preview, void *data, const char **text,
                            cutile_error **error)
{
    (void)error;
    job *j = data;
    j->preview = preview;
    ct_outcome outcome = ct_compilation_run(preview->c, damage_and_verify, j);
    *text = "no fault";
    for (const ct_diagnostic *d = ct_diagnostics(preview->c); d; d = d->next)
        if (outcome != CT_DONE && d->severity == CT_ERROR)
            *text = d->message;
    return CUTILE_OK;
}

typedef enum { NO_SUCH_OP, CAUGHT, MISSED } verdict;

static verdict run(const trial *t)
{
    cutile_compile_options options = {.size = sizeof options,
                                      .defines = (const char *[]){t->of.define},
                                      .define_count = t->of.define != NULL};
    cutile_module *module;
    char *fault;
    job j = {.trial = t};
    assert_int_equal(cutile_check(source, &options, &module, NULL), CUTILE_OK);
    cutile_kernel *kernel = cutile_module_kernel(module, t->of.kernel);
    ct_preview_request request = {.arch = t->of.arch, .describe = report, .data = &j};
    assert_int_equal(ct_with_preview(kernel, &request, &fault, NULL), CUTILE_OK);
    bool is_right = strstr(fault, j.is_damaged ? t->rule : "no fault") != NULL;
    if (!is_right)
        print_error("%s %s for sm_%d, %s number %d: %s\n", t->of.kernel,
                    t->of.define ? t->of.define : "", t->of.arch, ct_op_name(t->code), t->place,
                    fault);
    cutile_text_destroy(fault);
    cutile_module_destroy(module);
    assert_true(is_right || j.is_damaged);
    return !j.is_damaged ? NO_SUCH_OP : is_right ? CAUGHT : MISSED;
}

/* A SKIP takes the same stage, without the wait. */
static void drop(ct_gpu_kernel *g, ct_op *op)
{
    (void)g;
    if (op->code == CT_OP_ACQUIRE || op->code == CT_OP_RESERVE)
        op->code = CT_OP_SKIP;
    else
        ct_remove_op(op);
}

TEST(every_wait_fence_and_barrier_is_needed)
{
    static const variant variants[] = {
        {"product", NULL, 90, false, 0},       {"product", "BN=128", 90, false, 0},
        {"residual", NULL, 90, false, 0},      {"residual", "BN=128", 90, false, 0},
        {"gated", NULL, 90, false, 0},         {"int4_weights", NULL, 90, false, 0},
        {"both_computed", NULL, 90, false, 0}, {"early_exit", NULL, 90, false, 0},
        {"attention", NULL, 90, false, 0},     {"softmax", "N=32768", 90, false, 0},
        {"product", "BN=128", 90, true, 0},    {"int4_weights", NULL, 90, true, 1 << 2},
        {"product", NULL, 80, false, 0},       {"product", "hint.stages=1", 80, false, 0},
        {"int4_weights", NULL, 80, false, 0},  {"early_exit", NULL, 80, false, 0},
        {"attention", NULL, 80, false, 0},     {"softmax", "N=4096", 80, false, 0},
        {"product", "BN=128", 120, false, 0},  {"attention", NULL, 100, false, 0},
    };
    static const ct_opcode codes[] = {CT_OP_INIT_BARRIERS,   CT_OP_WAIT_CLUSTER_START,
                                      CT_OP_WAIT_DEPENDENCY, CT_OP_WAIT_COPIES,
                                      CT_OP_WAIT_STORES,     CT_OP_WAIT_MMA,
                                      CT_OP_ACQUIRE,         CT_OP_RESERVE,
                                      CT_OP_RELEASE,         CT_OP_FENCE,
                                      CT_OP_BARRIER,         CT_OP_BARRIER_WAIT,
                                      CT_OP_BARRIER_ARRIVE};
    int removed = 0, missed = 0;
    for (int c = 0; c < CT_COUNT_OF(codes); c++) {
        int before = removed;
        for (int i = 0; i < CT_COUNT_OF(variants); i++) {
            trial t = {variants[i], NULL, CT_SYNCHRONISED, codes[c], 0, drop, "breaks a rule"};
            for (verdict found; (found = run(&t)) != NO_SUCH_OP; t.place++) {
                removed++;
                missed += found == MISSED;
            }
        }
        print_message("%4d %s\n", removed - before, ct_op_name(codes[c]));
        assert_true(removed > before);
    }
    print_message("The verifier caught %d of %d removals.\n", removed - missed, removed);
    assert_int_equal(missed, 0);
}

static void swap_lanes(ct_gpu_kernel *g, ct_op *op)
{
    ct_layout *other = CT_NEW(g->c, ct_layout);
    *other = *op->gpu->layout;
    other->digits[0] = op->gpu->layout->digits[CT_LANE_DIGITS - 1];
    other->digits[CT_LANE_DIGITS - 1] = op->gpu->layout->digits[0];
    op->gpu->layout = other;
}

static void forget_layout(ct_gpu_kernel *g, ct_op *op)
{
    (void)g;
    op->results[0]->layout = NULL;
}

static void leave(ct_gpu_kernel *g, ct_op *op)
{
    (void)g;
    (void)op;
}

static void spread_over_cluster(ct_gpu_kernel *g, ct_op *op)
{
    (void)op;
    g->config.cluster = 2;
}

static void overlay_first_buffer(ct_gpu_kernel *g, ct_op *op)
{
    op->gpu->buffer->offset = g->buffers.at[0]->offset;
}

static void misalign(ct_gpu_kernel *g, ct_op *op)
{
    (void)g;
    op->gpu->buffer->offset += 16;
}

static void add_stages(ct_gpu_kernel *g, ct_op *op)
{
    (void)g;
    op->gpu->buffer->stages *= 2;
}

static void take_feature(ct_gpu_kernel *g, ct_op *op)
{
    g->target.features &= ~(unsigned)(op->code == CT_OP_MMA_ASYNC       ? CT_HAS_WGMMA
                                      : op->code == CT_OP_STORE_ASYNC   ? CT_HAS_STMATRIX
                                      : op->code == CT_OP_SET_REGISTERS ? CT_HAS_SETMAXNREG
                                      : op->code == CT_OP_COPY_ASYNC    ? CT_HAS_MULTICAST
                                      : op->code == CT_OP_EXCHANGE      ? CT_HAS_CLUSTERS
                                                                        : CT_HAS_TMA);
}

static void release_again(ct_gpu_kernel *g, ct_op *op)
{
    ct_builder b = ct_builder_after(g, op);
    ct_build_on(&b, CT_OP_RELEASE, op->gpu->buffer, op->operands[0]);
}

static void put_under_if(ct_gpu_kernel *g, ct_op *op)
{
    ct_builder b = ct_builder_before(g->kernel, op);
    ct_op *branch = ct_build_if(&b, ct_build_with(&b, CT_EQ, ct_build_u32(&b, 0), 0));
    ct_builder_in(g, branch->regions[1], op->loc);
    b = ct_builder_in(g, branch->regions[0], op->loc);
    ct_move_op(&b, op);
}

static void move_up(ct_gpu_kernel *g, ct_op *op)
{
    ct_builder b = ct_builder_before(g->kernel, op->prev);
    ct_move_op(&b, op);
}

static void move_out_of_loop(ct_gpu_kernel *g, ct_op *op)
{
    ct_builder b = ct_builder_before(g->kernel, ct_loop_of(op));
    ct_move_op(&b, op);
}

static void use_next_buffer(ct_gpu_kernel *g, ct_op *op)
{
    op->gpu->buffer = g->buffers.at[(op->gpu->buffer->id + 1) % g->buffers.count];
}

static void leave_one_more_pending(ct_gpu_kernel *g, ct_op *op)
{
    (void)g;
    op->gpu->count++;
}

static void forget_tokens(ct_gpu_kernel *g, ct_op *op)
{
    (void)g;
    op->operand_count = 0;
}

static void fence_block_only(ct_gpu_kernel *g, ct_op *op)
{
    (void)g;
    op->gpu->fence = CT_FENCE_BLOCK;
}

static void forget_exchange(ct_gpu_kernel *g, ct_op *op)
{
    (void)g;
    op->gpu->awaits_exchange = false;
}

static void add_barrier(ct_gpu_kernel *g, ct_op *op)
{
    ct_builder b = ct_builder_after(g, op);
    ct_build_barrier(&b);
}

static void move_before_exchange(ct_gpu_kernel *g, ct_op *op)
{
    ct_builder b = ct_builder_before(g->kernel, find(g, CT_OP_EXCHANGE, 0));
    ct_move_op(&b, op);
}

static void shrink_pipeline(ct_gpu_kernel *g, ct_op *op)
{
    (void)op;
    g->buffers.at[0]->stage_bytes /= 2;
}

TEST(each_rule_is_reported)
{
    const variant product = {.kernel = "product", .arch = 90};
    const variant ampere = {.kernel = "product", .arch = 80};
    const variant attention = {.kernel = "attention", .arch = 90};
    const variant ampere_attention = {.kernel = "attention", .arch = 80};
    const variant computed = {.kernel = "both_computed", .arch = 90};
    const variant residual = {.kernel = "residual", .arch = 90};
    const ct_ir_level last = CT_SYNCHRONISED, allocated = CT_JUST_ALLOCATED;
    const trial trials[] = {
        {ampere, NULL, last, CT_OP_STORE, 0, swap_lanes, "in the layout that its user needs"},
        {attention, NULL, last, CT_OP_EXP_SCORES, 0, forget_layout, "a costly operand is held"},
        {product, "layouts", CT_PLACED, CT_OP_DOT, 0, leave, "it has been placed"},
        {computed, NULL, last, CT_OP_WRITE, 0, spread_over_cluster, "a cluster converts no tile"},

        {attention, "allocate", allocated, CT_OP_ACQUIRE, 1, overlay_first_buffer, "not overlap"},
        {ampere_attention, "allocate", allocated, CT_OP_COMMIT, 1, overlay_first_buffer,
         "not overlap"},
        {ampere, "allocate", allocated, CT_OP_COMMIT, 0, misalign, "is aligned"},
        {product, "allocate", allocated, CT_OP_COMMIT, 0, add_stages, "within shared memory"},

        {product, NULL, last, CT_OP_MMA_ASYNC, 0, take_feature, "the target has"},
        {product, NULL, last, CT_OP_STORE_ASYNC, 0, take_feature, "the target has"},
        {product, NULL, last, CT_OP_SET_REGISTERS, 0, take_feature, "the target has"},
        {product, NULL, last, CT_OP_COPY_ASYNC, 0, take_feature, "the target has"},
        {product, NULL, last, CT_OP_RESERVE, 0, take_feature, "the target has"},

        {product, "pipelines", CT_PLACED, CT_OP_RELEASE, 0, release_again, "just once"},
        {product, NULL, last, CT_OP_RELEASE, 0, release_again, "just once"},
        {product, NULL, last, CT_OP_RELEASE, 1, release_again, "just once"},
        {product, "pipelines", CT_PLACED, CT_OP_RELEASE, 0, put_under_if, "every path releases"},
        {product, NULL, last, CT_OP_RELEASE, 1, put_under_if, "every path releases"},
        {product, "pipelines", CT_PLACED, CT_OP_RELEASE, 0, move_up, "after its last reader"},
        {attention, NULL, last, CT_OP_RELEASE, 0, use_next_buffer, "to its own pipeline"},
        {product, NULL, last, CT_OP_COMMIT, 0, drop, "its stage is filled"},
        {computed, NULL, last, CT_OP_FENCE, 0, move_up, "fence follows threads' reads"},
        {computed, NULL, last, CT_OP_FENCE, 0, fence_block_only, "fence follows threads' reads"},
        {computed, NULL, last, CT_OP_FENCE, 2, fence_block_only, "fence follows threads' writes"},

        {product, NULL, last, CT_OP_RELEASE, 0, move_up, "no pending wgmma reads its stage"},
        {product, NULL, last, CT_OP_WAIT_MMA, 0, leave_one_more_pending, "waits for some group"},
        {attention, NULL, last, CT_OP_WAIT_MMA, 0, forget_tokens, "it names the token"},
        {ampere, NULL, last, CT_OP_WAIT_COPIES, 0, leave_one_more_pending, "have been waited for"},
        {ampere, NULL, last, CT_OP_WAIT_COPIES, 0, move_out_of_loop, "have been waited for"},
        {ampere, NULL, last, CT_OP_WAIT_COPIES, 0, put_under_if, "have been waited for"},
        {product, NULL, last, CT_OP_WAIT_STORES, 0, move_up, "the kernel waits for it"},

        {product, NULL, last, CT_OP_EXCHANGE, 0, drop, "shares of a loop are combined"},
        {product, NULL, last, CT_OP_EXCHANGE, 0, take_feature, "the target has"},
        {product, NULL, last, CT_OP_EXCHANGE, 0, add_barrier, "one that has left the tile"},
        {product, NULL, last, CT_OP_EXCHANGE, 0, shrink_pipeline, "lies in pipelines"},
        {product, NULL, last, CT_OP_STORE_ASYNC, 0, move_before_exchange, "happen once"},
        {residual, NULL, last, CT_OP_RESERVE, 1, forget_exchange, "finished with its stage"},
    };
    int failures = 0;
    for (int i = 0; i < CT_COUNT_OF(trials); i++) {
        if (run(&trials[i]) != CAUGHT) {
            print_error("trial %d does not give '%s'\n", i, trials[i].rule);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
}

int main(int count, char **words)
{
    FILE *file = count == 2 ? fopen(words[1], "r") : NULL;
    if (!file)
        return EXIT_FAILURE;
    size_t length = fread(source, 1, sizeof source - 1, file);
    if (fclose(file) != 0 || length == 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_wait_fence_and_barrier_is_needed),
        cmocka_unit_test(each_rule_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
