/* What this layer's files share: the prepared program, and one thread's state while it runs. */
#ifndef CT_CPU_PROGRAM_H
#define CT_CPU_PROGRAM_H

#include "cpu/cpu.h"
#include "cpu/segments.h"
#include "support/convert.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a scalar's element is read from the first bytes of its ct_bits");

enum { CT_NO_BUFFER = -1 };

typedef struct {
    /* An i64 tile that is base + the sum of slope * lane. Accesses need no more than that, so it
     * gets a buffer only if something else reads it. */
    bool is_affine;
    int buffer;
} ct_value_plan;

typedef struct ct_thread_code ct_thread_code;
typedef struct ct_checker ct_checker;

struct ct_cpu_program {
    const ct_kernel *kernel;
    const ct_thread_code *thread_code; /* of a `simt kernel`, which has no tiles to plan */
    ct_value_plan *values;             /* by id */
    CT_LIST(const ct_value *) tiles;   /* every value, to set up frames */
    CT_LIST(const ct_value *) buffers; /* for each, one of the equally large values that share it */
    CT_LIST(const ct_op *) scratch_users;
    bool has_loop, prints;
};

/* A value as it is now. Steps and slopes follow the order of `axes`. */
typedef struct {
    const ct_axes *axes;
    int bytes;                  /* of one element */
    char *data;                 /* in a buffer, in a read-only tensor, or at `bits` */
    int64_t steps[CT_MAX_AXES]; /* in bytes */
    ct_bits bits;               /* a scalar, or an affine tile's base */
    uint64_t slopes[CT_MAX_AXES];
} ct_tile;

/* `lane` is a cursor: ops move it from 0 and leave it at 0. */
typedef struct {
    int64_t start, length, lane;
} ct_axis_state;

typedef struct {
    const ct_cpu_program *program;
    const ct_launch *launch;
    const ct_cpu_grid *grid;
    ct_status_record *status;
    int64_t block[CT_MAX_PARTITION];
    ct_tile *tiles;      /* by value id */
    ct_axis_state *axes; /* by axis id */
    char **buffers;
    char *scratch;
    struct ct_launch_arg *shared_views;
    ct_checker *checker; /* NULL unless checking */
} ct_frame;

static inline const struct ct_launch_arg *ct_view_of(const ct_frame *frame, int param)
{
    int count = frame->program->kernel->params.count;
    return param < count ? &frame->launch->args[param] : &frame->shared_views[param - count];
}

CT_INLINE ct_bits ct_read_element(const char *at, int bytes)
{
    uint16_t half;
    uint32_t word;
    uint64_t wide;
    switch (bytes) {
    case 1:
        return (uint8_t)*at;
    case 2:
        memcpy(&half, at, sizeof half);
        return half;
    case 4:
        memcpy(&word, at, sizeof word);
        return word;
    default:
        memcpy(&wide, at, sizeof wide);
        return wide;
    }
}

CT_INLINE void ct_write_element(char *at, int bytes, ct_bits bits)
{
    switch (bytes) {
    case 1:
        *at = (char)bits;
        break;
    case 2:
        memcpy(at, &(uint16_t){(uint16_t)bits}, 2);
        break;
    case 4:
        memcpy(at, &(uint32_t){(uint32_t)bits}, 4);
        break;
    default:
        memcpy(at, &bits, 8);
        break;
    }
}

/* The 4-bit element at `index`, from the byte that holds it, as the type that it loads as. */
CT_INLINE ct_bits ct_unpack(ct_dtype type, ct_bits pair, uint64_t index)
{
    ct_bits half = pair >> (index % 2 * 4) & 15;
    if (type == CT_F4E2M1)
        return ct_convert(CT_F16, CT_F4E2M1, half);
    return type == CT_I4 ? (ct_bits)ct_sign_extend(CT_I4, half) : half;
}

static inline ct_tile *ct_tile_of(const ct_frame *frame, const ct_value *value)
{
    return &frame->tiles[value->id];
}

static inline ct_axis_state *ct_state_of(const ct_frame *frame, const ct_axis *axis)
{
    return &frame->axes[axis->id];
}

/* The element at the cursor. */
static inline char *ct_address(const ct_frame *frame, const ct_tile *tile)
{
    int64_t offset = 0;
    for (int i = 0; i < tile->axes->count; i++)
        offset += ct_state_of(frame, tile->axes->at[i])->lane * tile->steps[i];
    return tile->data + offset;
}

static inline ct_bits ct_element_of(const ct_frame *frame, const ct_value *value)
{
    const ct_tile *tile = ct_tile_of(frame, value);
    return ct_read_element(ct_address(frame, tile), tile->bytes);
}

static inline void ct_set_element(const ct_frame *frame, const ct_value *value, ct_bits bits)
{
    const ct_tile *tile = ct_tile_of(frame, value);
    ct_write_element(ct_address(frame, tile), tile->bytes, bits);
}

/* atomic.c */

ct_bits ct_cpu_load_atomically(const void *at, int bytes);
void ct_cpu_store_atomically(void *at, int bytes, ct_bits bits);
/* Does ATOMIC `op` to one element, and gives what was there. */
ct_bits ct_cpu_update_atomically(const ct_op *op, void *at, ct_bits value, ct_bits expected);

/* loops.c */

/* One per-element function over `count` adjacent elements. `out` overlaps no input. */
typedef void ct_loop(int64_t count, char *out, const char *const *in);
ct_loop *ct_cpu_find_loop(ct_arith fn, ct_dtype result, ct_dtype first, ct_dtype last);

/* tile.c */

/* Moves the cursor over every position of `axes`, the last fastest. */
#define CT_EACH_POSITION(frame, axes)                                  \
    for (bool more_ = ct_cpu_count_positions(frame, axes) != 0; more_; \
         more_ = ct_cpu_advance(frame, axes))
bool ct_cpu_advance(const ct_frame *frame, const ct_axes *axes);
int64_t ct_cpu_count_positions(const ct_frame *frame, const ct_axes *axes); /* saturates */

/* A walk over a tile in runs along one axis. A scalar is one row, with no axis. */
typedef struct {
    ct_axes outer;
    const ct_axis *axis;
    int64_t length;
} ct_rows;
ct_rows ct_cpu_rows_along(const ct_frame *frame, const ct_axes *axes, const ct_axis *axis);
/* Along the axis that is densest in `tile`, unless that one is short. */
ct_rows ct_cpu_rows_of(const ct_frame *frame, const ct_tile *tile);

int64_t ct_cpu_step_along(const ct_tile *tile, const ct_axis *axis); /* 0 if it lacks the axis */
uint64_t ct_cpu_slope_along(const ct_tile *tile, const ct_axis *axis);
uint64_t ct_cpu_affine_element(const ct_frame *frame, const ct_tile *tile);

/* Packs `tile` at `data` with no gaps, in the order of `like`'s steps; `like` may be NULL. */
void ct_cpu_lay_out(const ct_frame *frame, ct_tile *tile, char *data, const ct_tile *like);
/* The same for a value that is about to be computed, in its own buffer. */
ct_tile *ct_cpu_place(const ct_frame *frame, const ct_value *value, const ct_tile *like);

void ct_cpu_copy_row(int64_t count, int bytes, char *to, int64_t to_step, const char *from,
                     int64_t from_step);
/* Inputs broadcast to `out`'s axes. */
void ct_cpu_copy_tile(const ct_frame *frame, const ct_tile *out, const ct_tile *in);
void ct_cpu_map_tiles(const ct_frame *frame, ct_loop *loop, const ct_tile *out, int count,
                      const ct_tile *const *in);

/* The ops. */

void ct_cpu_run_region(ct_frame *frame, const ct_region *region);
void ct_cpu_run_load(ct_frame *frame, const ct_op *op);
void ct_cpu_run_store(ct_frame *frame, const ct_op *op);
void ct_cpu_run_atomic(ct_frame *frame, const ct_op *op);
void ct_cpu_run_reduce(ct_frame *frame, const ct_op *op);
void ct_cpu_run_scan(ct_frame *frame, const ct_op *op);
void ct_cpu_run_apply(ct_frame *frame, const ct_op *op);
void ct_cpu_run_argsort(ct_frame *frame, const ct_op *op);
void ct_cpu_run_argtop(ct_frame *frame, const ct_op *op);
void ct_cpu_run_reindex(ct_frame *frame, const ct_op *op);
void ct_cpu_run_dot(ct_frame *frame, const ct_op *op);
void ct_cpu_run_print(ct_frame *frame, const ct_op *op);
void ct_cpu_run_check(ct_frame *frame, const ct_op *op);
void ct_cpu_fail_assert(const ct_frame *frame, const ct_op *op);

enum { CT_MOST_OPERANDS = 64 }; /* of an op that is not control flow */
/* Prints one position, given all its operands' elements. The caller locks standard output. */
void ct_cpu_print_position(const ct_op *op, const ct_bits *operands);
/* The elements of all of an op's operands at the cursor. */
void ct_cpu_read_operands(const ct_frame *frame, const ct_op *op, ct_bits *operands);

/* A `simt kernel`: thread_code.c and threads.c */

void ct_cpu_prepare_threads(ct_cpu_program *program);
int64_t ct_cpu_thread_bytes(const ct_thread_code *code); /* of scratch space */
/* Once for each frame, before its first block. */
void ct_cpu_begin_threads(ct_frame *frame);
void ct_cpu_run_threads(ct_frame *frame);

/* check.c */

ct_checker *ct_cpu_begin_checks(unsigned kinds, ct_findings *findings); /* NULL without memory */
void ct_cpu_check_next_block(ct_checker *checker);
/* The block's stores so far come before all its later ones. */
void ct_cpu_check_past_barrier(ct_checker *checker);
/* Does CHECK `op` for one thread, or for the cursor's position, numbered `who`. */
void ct_cpu_check_position(const ct_frame *frame, const ct_op *op, const ct_bits *operands,
                           int64_t who);
/* Frees the checker. False if memory ran out, so that it may have missed something. */
bool ct_cpu_end_checks(ct_checker *checker);

/* A dot's packed rows are padded to a multiple of this. */
enum { CT_DOT_ROW_BYTES = 32 };

typedef struct {
    uint64_t key;
    int64_t position;
} ct_sort_entry;

#endif
