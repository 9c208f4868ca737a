/* Builds a kernel op by op, with no front end, and runs it on the CPU device. */
#ifndef TESTS_TILE_IR_RIG_H
#define TESTS_TILE_IR_RIG_H

#include "cpu/cpu.h"
#include "random.h"
#include "testing.h"
#include "tile_ir/passes.h"

typedef struct {
    ct_compilation *c;
    ct_kernel *kernel;
    ct_builder b;
    ct_launch launch;
    ct_status_record status;
    uint64_t seed;
} rig;

#define SHAPE(...) CT_COUNT_OF(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})
#define VALUES(...) ((ct_value *[]){__VA_ARGS__})

/* Runs `body` with an empty kernel and the seeds from 0 up to `trials`. */
void rig_repeat(void (*body)(rig *), int trials);
/* Runs `body` once. It must end with `outcome`, and a diagnostic that contains `message`. */
void rig_expect_failure(void (*body)(rig *), ct_outcome outcome, const char *message);

#define RIG_TEST(name, trials)            \
    static void name##_trial(rig *r);     \
    TEST(name)                            \
    {                                     \
        rig_repeat(name##_trial, trials); \
    }                                     \
    static void name##_trial(rig *r)

/* A zeroed, row-major tensor. Gives its parameter. */
int rig_tensor(rig *r, ct_param_mode mode, ct_dtype type, int rank, const int64_t *shape);
/* Lays the tensor out anew: its dimensions in a random order, some reversed, some with gaps. */
void rig_scramble_strides(rig *r, int param);
/* Elements are numbered in row-major order, whatever the strides. */
ct_bits rig_get(const rig *r, int param, int64_t element);
void rig_set(rig *r, int param, int64_t element, ct_bits bits);
int64_t rig_get_int(const rig *r, int param, int64_t element);
int64_t rig_size(const rig *r, int param);
void rig_fill_randomly(rig *r, int param);
/* With whole numbers from -4 to 4, whose sums are exact in any order. */
void rig_fill_small(rig *r, int param);

ct_value *rig_int(rig *r, int64_t value);
/* An i64 that no pass can see through. */
ct_value *rig_unknown(rig *r, int64_t value);
ct_value *rig_with(rig *r, ct_arith fn, ct_value *x, int64_t y);
/* Width 0 makes a whole axis. */
ct_axis *rig_axis(rig *r, int64_t start, int64_t limit, int64_t width);
ct_axis *rig_partition(rig *r, int64_t extent, int64_t width);
ct_value *positions_of(const ct_axis *axis);
ct_axes only(ct_axis *axis);

void rig_enter(rig *r, ct_op *op, int region);
/* Ends the current region, and carries on after its op. */
void rig_leave(rig *r, int count, ct_value *const *yielded);
ct_value *rig_true(rig *r);

/* Ends the kernel's body if that is still to do, and verifies the kernel. */
void rig_finish(rig *r);
void rig_simplify(rig *r);
void rig_run(rig *r);
int rig_count(const rig *r, ct_opcode code);

#endif
