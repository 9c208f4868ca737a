/* Turns GPU IR into one thread's program, an op at a time. It decides nothing about the schedule.
 */
#ifndef CT_CODEGEN_LOWER_LOWERING_H
#define CT_CODEGEN_LOWER_LOWERING_H

#include "codegen/analysis/access.h"
#include "codegen/analysis/uses.h"
#include "codegen/machine/tensor_core.h"

typedef struct {
    ct_reg *scalar;
    ct_reg **regs;      /* a tile's, in row-major order of its axes' slots; or a PACK's words */
    int fragment_words; /* of a PACK */
    ct_reg *remade;     /* at the point being evaluated, if `remade_at` is current */
    unsigned remade_at;
} ct_value_state;

/* One position of a tile: along each axis, the lane base + offset. With a layout, the bases are
 * this thread's and the point names a register; without one, values are recomputed there. */
typedef struct {
    ct_axes axes;
    const ct_layout *layout;
    ct_reg *base[CT_MAX_AXES]; /* i32 */
    int spread[CT_MAX_AXES];   /* the most that the base can be */
    int offset[CT_MAX_AXES];
    int slot[CT_MAX_AXES], slots[CT_MAX_AXES];
    int count; /* of registers */
} ct_point;

/* A role's place in a TMA pipeline: its next stage, and that stage's mbarrier phase. */
typedef struct {
    ct_reg *stage, *phase;
} ct_cursor;

typedef CT_LIST(ct_reg *) ct_reg_list;

typedef struct {
    ct_compilation *c;
    ct_machine *m;
    const ct_gpu_kernel *g;
    const ct_kernel *kernel;
    const ct_variant_key *key;
    const ct_facts *facts;
    const ct_config *config;
    CT_LIST(ct_slot) slots;
    ct_reg_list slot_regs;
    CT_LIST(ct_tensor_map) maps;

    ct_reg *local_thread; /* u32, in its consumer group */
    ct_reg *thread;       /* u32, in its cluster: the number that layouts read */
    ct_reg *warp;         /* u32, in its consumer group */
    ct_reg *block_warp;   /* u32, in its thread block */
    ct_reg *work_tile[CT_MAX_PARTITION];
    ct_reg *ragged_tiles[CT_MAX_PARTITION]; /* along a ragged dimension; else NULL */
    ct_reg *guard;                    /* of the predicated arm that is being lowered; else true */
    ct_reg *is_split, *finishes_tile; /* the work tile; and after its EXCHANGE, this warp */

    struct {
        const ct_axis *axis; /* if set, only the registers at these offsets along it are made */
        int first, end;
    } slice;
    ct_value_state *values;
    unsigned evaluation;
    ct_reg **lengths;   /* by axis, i32 */
    ct_cursor *cursors; /* by buffer */
} ct_lowerer;

/* Helpers, each file resting on those above it. */

/* points.c */

ct_reg *ct_u32(ct_lowerer *l, int64_t value);
ct_reg *ct_bool(ct_lowerer *l, bool value);
ct_reg *ct_and(ct_lowerer *l, ct_reg *x, ct_reg *y);
ct_reg *ct_lane(ct_lowerer *l);
ct_reg *ct_consumer_group(ct_lowerer *l);
ct_reg *ct_shared_at(ct_lowerer *l, int offset);
ct_reg *ct_kernel_argument(ct_lowerer *l, ct_slot slot);
/* The u32 that some digits of this thread's number make when read on their own. */
ct_reg *ct_digits_number(ct_lowerer *l, const ct_layout *layout, unsigned digits);
ct_reg *ct_digits_are_zero(ct_lowerer *l, const ct_layout *layout, unsigned digits);
/* This thread's offset along an axis, an i32, from the digits `first` and up. */
ct_reg *ct_thread_offset(ct_lowerer *l, const ct_layout *layout, const ct_axis *axis, int first);

/* Register 0 of a layout; with NULL, lane 0 of each axis, and then a "register" is any position. */
ct_point ct_first_point(ct_lowerer *l, const ct_layout *layout, const ct_axes *axes);
void ct_seek(ct_point *point, int index);
/* False if that offset is past the axis's width. */
bool ct_move(ct_point *point, const ct_axis *axis, int offset);
/* Takes the offsets of the axes that `from` has too. */
void ct_follow(ct_point *point, const ct_point *from);
void ct_rebase(ct_point *point, const ct_axis *axis, ct_reg *base, int spread);
int ct_offset_along(const ct_point *point, const ct_axis *axis);
int ct_register_index(const ct_point *point, const ct_axes *axes);
ct_reg *ct_exists(ct_lowerer *l, const ct_point *point, const ct_axes *axes);
bool ct_is_in_slice(const ct_lowerer *l, const ct_point *point);
ct_reg *ct_within_widths(ct_lowerer *l, const ct_point *point);

/* values.c */

ct_reg *ct_scalar(ct_lowerer *l, const ct_value *value);
/* A scalar in its own type, rather than its held one. */
ct_reg *ct_whole(ct_lowerer *l, const ct_value *value);
/* In its held type; or, with ct_element_as, in another integer type. */
ct_reg *ct_element(ct_lowerer *l, const ct_value *value, const ct_point *point);
ct_reg *ct_element_as(ct_lowerer *l, ct_dtype type, const ct_value *value, const ct_point *point);
/* A fresh array. */
ct_reg **ct_registers(ct_lowerer *l, const ct_value *value, const ct_layout *layout);
/* A scalar has one register. */
int ct_registers_of(const ct_value *value);
void ct_define(ct_lowerer *l, const ct_value *value, ct_reg **regs);
void ct_define_scalar(ct_lowerer *l, const ct_value *value, ct_reg *x);
/* The element as a dot takes it: 0 at the positions that `over` lacks. */
ct_reg *ct_summed_element(ct_lowerer *l, const ct_value *value, const ct_axes *over,
                          const ct_point *point);

/* carried.c */

/* The registers that cross one merge of control flow. */
typedef struct {
    ct_reg_list regs;
    int taken;
} ct_carried;

/* Narrow elements travel packed. */
void ct_carry(ct_lowerer *l, ct_carried *carried, int count, ct_reg *const *elements);
void ct_take(ct_lowerer *l, ct_carried *carried, ct_dtype type, int count, ct_reg **elements);
/* `sources` as the results of `op`, if not NULL, then the cursors that move inside `op`. */
ct_carried ct_carry_values(ct_lowerer *l, const ct_op *op, ct_value *const *sources);
/* Gives those registers to `targets`, and to the cursors. */
void ct_take_values(ct_lowerer *l, ct_carried *carried, const ct_op *op, ct_value *const *targets);

/* address.c */

typedef struct {
    ct_reg *address;
    ct_reg *guard;      /* the position exists, and is inside the tensor */
    ct_reg *unit_index; /* along the tensor's unit dimension; for a 4-bit tensor, its last */
} ct_place;

/* Whether 0 <= index < extent. */
ct_reg *ct_is_below(ct_lowerer *l, ct_reg *index, const ct_value *extent);
ct_reg *ct_tensor_stride(ct_lowerer *l, int param, int dim); /* an i64 */
ct_space ct_space_of(const ct_lowerer *l, const ct_op *access);
ct_place ct_place_of(ct_lowerer *l, const ct_op *access, const ct_point *point);
/* Whether each aligned group of `vector` lanes is wholly inside the tensor or wholly outside. */
bool ct_bounds_are_steady(ct_lowerer *l, const ct_op *access, int vector);
/* `type` is the tensor's, and may have 4 bits. */
void ct_load_vector(ct_lowerer *l, ct_space space, ct_dtype type, const ct_place *place, int vector,
                    ct_reg **elements);
ct_reg *ct_load_element(ct_lowerer *l, const ct_op *load, const ct_point *point);

/* Where TMA finds a point of a box. */
typedef struct {
    ct_reg *map;
    int rank;
    ct_reg *coordinates[CT_MAX_RANK];
} ct_box_place;

/* The map's place among the launch's, to which it is added if it is new. */
int ct_map_number(ct_lowerer *l, ct_tensor_map map);
ct_box_place ct_box_place_of(ct_lowerer *l, const ct_op *access, int map, const ct_point *point);

/* swizzle.c */

/* A byte offset in two parts. */
typedef struct {
    ct_reg *variable;
    int constant;
} ct_offset;

ct_offset ct_swizzled_offset(ct_lowerer *l, const ct_shared_layout *shape, const ct_point *point,
                             bool swizzled);
ct_reg *ct_swizzled_address(ct_lowerer *l, const ct_shared_layout *shape, ct_reg *view,
                            const ct_point *point);

/* dense.c */

/* Reads the part with these axes, at lane 0 of the others. */
ct_reg **ct_read_dense(ct_lowerer *l, const ct_shared_layout *shape, ct_reg *view,
                       const ct_layout *layout, const ct_axes *axes);

/* operands.c */

/* The four words of the left operand, from registers, at `at`'s offsets. */
void ct_pack_fragment(ct_lowerer *l, const ct_mma *dot, const ct_value *value, const ct_point *at,
                      ct_reg **words);
/* The registers of the addend that is operand `i`; NULLs if there is none. */
ct_reg **ct_starting_accumulators(ct_lowerer *l, const ct_op *op, int i);
/* The index of a thread's accumulator `i` of an instruction at `at`'s offsets; -1 past the edge. */
int ct_accumulator_index(const ct_mma *dot, const ct_point *result, const ct_point *at, int i);
/* A point over all of a dot's axes, and one for walking those of `axes` that are not m, n or k. */
ct_point ct_dot_point(ct_lowerer *l, const ct_mma *dot);
ct_point ct_dot_planes(ct_lowerer *l, const ct_mma *dot, const ct_axes *axes);

/* multicast.c */

/* These are u32s: a multicast cluster's thread blocks, along one entry of the config's `multicast`
 * or in all; this block's place along it; and the ranks, as bits, of it and its partner there. */
ct_reg *ct_multicast_width(ct_lowerer *l, int entry);
ct_reg *ct_multicast_size(ct_lowerer *l);
ct_reg *ct_multicast_place(ct_lowerer *l, int entry);
ct_reg *ct_multicast_partners(ct_lowerer *l, int entry);
/* Divides by that size, which is 1, 2 or 4. */
ct_reg *ct_in_multicast_clusters(ct_lowerer *l, ct_reg *blocks);
/* The rank of a block that is this `member` of the multicast cluster. */
ct_reg *ct_multicast_rank(ct_lowerer *l, ct_reg *member);
/* The rank of the block that has this part of a split, for this block's work tile. */
ct_reg *ct_rank_of_part(ct_lowerer *l, ct_reg *part);

/* split.c and exchange.c */

/* These two are the u32s of CT_SLOT_SPLIT and CT_SLOT_SPLIT_FRACTION. */
ct_reg *ct_split_size(ct_lowerer *l);
ct_reg *ct_split_fraction(ct_lowerer *l);
/* Thread blocks take turns: one for each whole tile, then one for each share of a split one. */
ct_reg *ct_whole_tile_count(ct_lowerer *l);
ct_reg *ct_turn_count(ct_lowerer *l);
/* The number of a turn's work tile. Sets `is_split`. */
ct_reg *ct_tile_of_turn(ct_lowerer *l, ct_reg *turn, ct_reg *if_whole);
/* Lowers a region of a FOR_TILES. */
void ct_emit_tile(ct_lowerer *l, const ct_region *tile);
void ct_initialise_exchange(ct_lowerer *l);
/* A producer waits until the EXCHANGE has no more use for its stages. */
void ct_await_exchange(ct_lowerer *l);

/* segments.c */

/* Sets `ragged_tiles` to what the scans have counted. */
void ct_read_ragged_tiles(ct_lowerer *l);

/* tile_order.c */

ct_reg *ct_as_tile_number(ct_lowerer *l, ct_reg *x);
ct_reg *ct_tile_count(ct_lowerer *l);
/* Where their lengths differ, renumbers the work tiles of each two rounds so that one thread block
 * takes two neighbours. */
ct_reg *ct_pair_tiles(ct_lowerer *l, ct_reg *number, ct_reg *block, ct_reg *blocks);
/* Sets `work_tile`. */
void ct_decode_tile(ct_lowerer *l, ct_reg *number);

/* pipelines.c and cp_async.c */

ct_reg *ct_mbarrier(ct_lowerer *l, const ct_buffer *pipeline, ct_reg *stage, bool is_empty);
/* `threads` threads, numbered by `thread`, issue cp.async for all of a COPY_ASYNC's tile. */
void ct_copy_by_threads(ct_lowerer *l, const ct_op *copy, ct_reg *thread, int threads);

/* tma.c */

/* Works out before a FOR what its TMA copies share in all iterations; the machine then reuses it.
 */
void ct_prepare_copies(ct_lowerer *l, const ct_op *loop);

/* lower.c */

/* What is made next comes from `op`'s line. */
void ct_locate(ct_lowerer *l, const ct_op *op);
void ct_emit_op(ct_lowerer *l, const ct_op *op);
void ct_emit_region(ct_lowerer *l, const ct_region *region);

/* The ops, which only ct_emit_op calls. */

typedef void ct_lowering(ct_lowerer *l, const ct_op *op);

ct_lowering ct_emit_axis, ct_emit_partition, ct_emit_map, ct_emit_call, ct_emit_lookup;
/* At the kernel's start, so that no loop loads the tables that lanes hold. */
void ct_load_tables(ct_lowerer *l);
ct_lowering ct_emit_if, ct_emit_for, ct_emit_loop;
ct_lowering ct_emit_role, ct_emit_for_tiles, ct_emit_init_barriers, ct_emit_wait_cluster_start;
ct_lowering ct_emit_scan_offsets, ct_emit_segment;
ct_lowering ct_emit_load, ct_emit_store, ct_emit_atomic, ct_emit_thread_access;
ct_lowering ct_emit_lane, ct_emit_shuffle;
ct_lowering ct_emit_view, ct_emit_next_stage, ct_emit_release;
ct_lowering ct_emit_tma_commit, ct_emit_prefetch, ct_emit_store_async;
ct_lowering ct_emit_clear, ct_emit_dense_write, ct_emit_gather;
ct_lowering ct_emit_swizzled_write, ct_emit_swizzled_read;
ct_lowering ct_emit_fma_dot, ct_emit_mma_sync, ct_emit_wgmma, ct_emit_pack, ct_emit_read_fragments;
ct_lowering ct_emit_reduce, ct_emit_split_sum, ct_emit_reduce_lanes;
ct_lowering ct_emit_write_partials, ct_emit_read_partials, ct_emit_share, ct_emit_exchange;
ct_lowering ct_emit_scale_scores, ct_emit_exp_scores, ct_emit_rescale;
ct_lowering ct_emit_print, ct_emit_assert, ct_emit_watch;
ct_lowering ct_emit_barrier, ct_emit_named_barrier, ct_emit_fence, ct_emit_wait_mma, ct_emit_tie;

#endif
