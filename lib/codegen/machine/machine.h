/* Builds one GPU thread's program as MLIR, and lowers it to PTX. Nothing here knows of tiles, and
 * nothing outside this folder sees MLIR or LLVM.
 *
 * Registers are typed with the language's element types. Global addresses are u64 and shared ones
 * u32. Pure operations fold constants and exact identities (x + 0, x * 1, x & true, a select on a
 * constant, (x + 3) + 4 on integers), and an operation repeated where the first is still in scope
 * gives the same ct_reg, so callers recompute freely and may compare registers by address. */
#ifndef CT_CODEGEN_MACHINE_MACHINE_H
#define CT_CODEGEN_MACHINE_MACHINE_H

#include "codegen/codegen.h"
#include "codegen/ir/tables.h"

typedef struct ct_machine ct_machine;
typedef struct ct_reg ct_reg;

ct_machine *ct_machine_create(ct_compilation *c, const ct_codegen_options *options);

/* Adds a kernel parameter, at any time, and gives it as a u64: its 8 bytes, or the generic address
 * of a 128-byte tensor map. */
ct_reg *ct_m_parameter(ct_machine *m, bool is_tensor_map);

typedef struct {
    const char *name; /* an identifier */
    int threads;
    int min_blocks; /* to fit on one multiprocessor; 0 leaves registers to the assembler */
    int cluster;    /* thread blocks; 1 for none */
    ct_loc loc;
} ct_machine_entry;

/* The PTX name of the kernel whose entry is called `name`. */
const char *ct_machine_entry_name(ct_compilation *c, const char *name);

/* Ends the kernel, and gives the text of the stage asked for. */
const char *ct_machine_finish(ct_machine *m, const ct_machine_entry *entry);

/* The source. What is recorded from now on comes from `loc`, if that is a location. */
void ct_m_locate(ct_machine *m, ct_loc loc);
/* A debugger sees a stack of variables. Number `index` now holds x; the next number declares one.
 * With a NULL x, only the first `index` stay visible. Does nothing unless the code is `debug`. */
void ct_m_watch(ct_machine *m, int index, const char *name, ct_reg *x);

/* Values. ct_m_arith has exactly the meaning of ct_arith_eval, within the documented bounds for
 * CT_INEXACT functions. Unless `precise`, multiplies and adds may fuse. */

ct_dtype ct_reg_type(const ct_reg *x);
bool ct_reg_is_constant(const ct_reg *x, ct_bits *bits);
ct_reg *ct_m_const(ct_machine *m, ct_dtype type, ct_bits bits);
ct_reg *ct_m_int(ct_machine *m, ct_dtype type, int64_t value);
ct_reg *ct_real(ct_machine *m, ct_dtype type, double value);
ct_reg *ct_m_arith(ct_machine *m, ct_arith fn, ct_dtype result, ct_reg *const *operands);
ct_reg *ct_m_unary(ct_machine *m, ct_arith fn, ct_reg *x);
ct_reg *ct_m_binary(ct_machine *m, ct_arith fn, ct_reg *x, ct_reg *y);
ct_reg *ct_m_with(ct_machine *m, ct_arith fn, ct_reg *x, int64_t y); /* y takes x's type */
ct_reg *ct_m_select(ct_machine *m, ct_reg *condition, ct_reg *x, ct_reg *y);
ct_reg *ct_m_cast(ct_machine *m, ct_dtype type, ct_reg *x);
ct_reg *ct_m_bitcast(ct_machine *m, ct_dtype type, ct_reg *x);

/* Calls an extern function here, unless the result goes unused. Operands have its own types. */
ct_reg *ct_m_call(ct_machine *m, const ct_extern *function, ct_reg *const *operands);

/* A u32 of 4 / size elements of up to 4 bytes, the first lowest; and one element back. A bool is a
 * byte, and any byte but 0 is true. Packing what was unpacked is free, and conversions next to
 * these use the paired instructions. */
ct_reg *ct_m_pack(ct_machine *m, ct_reg *const *elements);
ct_reg *ct_m_unpack(ct_machine *m, ct_reg *word, ct_dtype type, int index);

/* Half `index` of a u32 below 256, as the type that 4-bit `type` loads as. Both halves
 * convert to floats together. */
ct_reg *ct_m_nibble(ct_machine *m, ct_reg *byte, ct_dtype type, int index);
/* Byte `index` of `word`, as a u32. `index` is a u32 below 4. */
ct_reg *ct_m_byte(ct_machine *m, ct_reg *word, ct_reg *index);

/* Constant tables. */

/* The element that this thread's lane holds. */
ct_reg *ct_m_lane_of_table(ct_machine *m, const ct_table *table);
/* 0 outside the table; or anything there, if the position is said to be inside. */
ct_reg *ct_m_look_up(ct_machine *m, const ct_table *table, ct_table_place place, ct_reg *position,
                     bool is_inside);

/* Control flow. Registers made inside a branch or loop are out of scope after it, except those it
 * gives back, and those a loop made before its ct_m_loop_while. */

typedef struct ct_m_branch ct_m_branch;
ct_m_branch *ct_m_if(ct_machine *m, ct_reg *condition);
/* Optional when there are no results. `values` are the first arm's. */
void ct_m_else(ct_machine *m, ct_m_branch *branch, int count, ct_reg *const *values);
/* `values` are the second arm's on entry, and the merged ones on return. */
void ct_m_end_if(ct_machine *m, ct_m_branch *branch, int count, ct_reg **values);

typedef struct ct_m_loop ct_m_loop;
/* `carried` are the initial values on entry, and this iteration's on return. Never unrolled. */
ct_m_loop *ct_m_begin_loop(ct_machine *m, int count, ct_reg **carried);
/* Leaves it to the assembler after all. */
void ct_m_allow_unrolling(ct_m_loop *loop);
/* The loop's one exit, anywhere at its top level: leaves if `condition` is false. */
void ct_m_loop_while(ct_machine *m, ct_m_loop *loop, ct_reg *condition);
void ct_m_end_loop(ct_machine *m, ct_m_loop *loop, ct_reg *const *next);

/* Threads. These are u32. */

ct_reg *ct_m_thread_id(ct_machine *m);
ct_reg *ct_m_block_id(ct_machine *m);
ct_reg *ct_m_block_count(ct_machine *m);
ct_reg *ct_m_shared_base(ct_machine *m); /* dynamic shared memory, aligned to 1024 */

/* Any type, across all of a warp's threads. What comes from a missing one is arbitrary. */
ct_reg *ct_m_shuffle_xor(ct_machine *m, ct_reg *x, int mask);
ct_reg *ct_m_shuffle_xor_by(ct_machine *m, ct_reg *x, ct_reg *mask);
ct_reg *ct_m_shuffle(ct_machine *m, ct_reg *x, ct_reg *lane);
/* From the lane that is `distance` lower; the lowest lanes keep their own. */
ct_reg *ct_m_shuffle_up(ct_machine *m, ct_reg *x, int distance);
ct_reg *ct_m_in_any_lane(ct_machine *m, ct_reg *condition);
ct_reg *ct_m_ballot(ct_machine *m, ct_reg *condition);
void ct_m_sync_block(ct_machine *m); /* on barrier 0 */
/* `id` is a u32 below 16. */
void ct_m_barrier(ct_machine *m, ct_reg *id, int threads);
void ct_m_barrier_arrive(ct_machine *m, ct_reg *id, int threads);
void ct_m_sync_warp(ct_machine *m);

/* Memory. One access moves `count` elements of one type: a power of two, 16 bytes at most, aligned
 * to its size. It happens only if `guard` is true, and a load otherwise gives zeros. A constant
 * added last to an address becomes the instruction's offset. Accesses stay in program order. */

typedef enum {
    CT_SPACE_SHARED,
    CT_SPACE_GLOBAL,
    CT_SPACE_READ_ONLY,      /* global, and unchanged while the kernel runs */
    CT_SPACE_RELAXED,        /* global, and relaxed-atomic per element across the device */
    CT_SPACE_RELAXED_SHARED, /* likewise, across the thread block */
} ct_space;

void ct_m_load(ct_machine *m, ct_space space, ct_reg *address, ct_reg *guard, ct_dtype type,
               int count, ct_reg **elements);
void ct_m_store(ct_machine *m, ct_space space, ct_reg *address, ct_reg *guard, int count,
                ct_reg *const *elements);
/* Relaxed, on any type of 16 bits or more; a u32 address is a shared one. Gives the old value, 0 if
 * not guarded, or NULL if not `wants_old`. `expected` is NULL except for CT_ATOMIC_CAS. */
ct_reg *ct_m_atomic(ct_machine *m, ct_atomic atomic, ct_reg *address, ct_reg *guard, ct_reg *value,
                    ct_reg *expected, bool wants_old);
/* Otherwise it is a loop of compare-and-swap. */
bool ct_has_atomic_instruction(const ct_codegen_options *options, ct_atomic atomic, ct_dtype type);
void ct_m_fence_device(ct_machine *m); /* acquire-release */
void ct_m_fence_block(ct_machine *m);
/* `values` are i64, u64 or f64. */
void ct_m_print(ct_machine *m, const char *format, int count, ct_reg *const *values);

#endif
