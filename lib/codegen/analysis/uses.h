/* Where values come from, and where they go. */
#ifndef CT_CODEGEN_ANALYSIS_USES_H
#define CT_CODEGEN_ANALYSIS_USES_H

#include "codegen/ir/gpu_ir.h"

/* The one op that uses `value`, or NULL. */
ct_op *ct_only_user(const ct_facts *facts, const ct_value *value);
/* A dot of whose result `value` is an elementwise function, or NULL. */
const ct_op *ct_follows_dot(const ct_value *value);
/* The result of control flow into which operand `i` of a loop or a yield flows; or NULL. */
ct_value *ct_merge_of(const ct_op *op, int i);
/* The argument as which a loop's next iteration takes `value`; or NULL. */
ct_value *ct_carried_as(const ct_op *loop, const ct_value *value);
/* The loop's result for one of its carried arguments. */
ct_value *ct_result_for(const ct_value *argument);
/* The layout in which `op` needs operand `i`; NULL if any will do. */
const ct_layout *ct_operand_layout(const ct_op *op, int i);
/* Whether threads load from a stage, rather than wgmma alone. */
bool ct_is_read_by_threads(const ct_facts *facts, const ct_value *stage);
/* Whether `factor` is exp(x - max(x, y)): never infinite, and 1 unless y is larger. */
bool ct_is_decay(const ct_value *factor);
/* Whether a reduction by `fn` can ignore that `over` lacks some positions, as `value` holds the
 * identity there. */
bool ct_is_padded(const ct_value *value, ct_arith fn, const ct_axes *over);

/* Places in program order. Both ends are included. */
typedef struct {
    int first, last;
} ct_span;

/* By op: its own place, up to that of the last op inside it. */
ct_span *ct_number_ops(const ct_kernel *kernel);

/* By buffer that threads fill: from its first write to its last read. */
ct_span *ct_live_ranges(const ct_gpu_kernel *g);
/* The buffer that threads write in `op`; or NULL. */
const ct_buffer *ct_written_buffer(const ct_op *op);
bool ct_writes_inside(const ct_op *loop, const ct_buffer *buffer);
/* Where a loop's cp.async stage falls into two parts that mma.sync reads one after the other, so
 * that each can be filled while the other is read: the second's offset, or 0. Also gives the
 * last reader of the first. */
int ct_second_part(const ct_op *loop, const ct_buffer *pipeline, ct_op **reader);
/* Whether an MMA_ASYNC can add to an earlier one's accumulators without a wait. */
bool ct_can_continue(const ct_op *op, const ct_op *earlier);

/* By value: the partition dimensions, as bits, that it varies with. What varies only from
 * segment to segment of a ragged one has its ct_segment_bit instead. */
unsigned *ct_partition_dependences(const ct_kernel *kernel);
/* The same, but tiles that start at one place are alike, wherever their ranges end. */
unsigned *ct_address_dependences(const ct_kernel *kernel);

typedef struct {
    const ct_facts *facts;
    int *seen_ops, *seen_values, visit;
    CT_LIST(const ct_op *) ops; /* that the last question needed */
    CT_LIST(const ct_value *) pending;
} ct_slicer;

ct_slicer ct_make_slicer(const ct_facts *facts);
/* Whether a load's addresses, and whether it runs at all, can be worked out ahead of everything
 * else: for a later iteration of the FOR `within`, or with NULL, by a producer warp. */
bool ct_can_run_ahead(ct_slicer *s, const ct_op *load, const ct_op *within);

/* Whether a FOR's counters, and what is fixed before it, give `value`: ct_build_for_iteration can
 * then make it for any iteration. */
bool ct_is_known_ahead(const ct_kernel *kernel, const ct_op *loop, const ct_value *value);

/* The most registers that one thread's tiles take at any op of a FOR's body, counting those that
 * live through the loop. Known once layouts are assigned. */
int ct_peak_registers(const ct_facts *facts, const ct_op *loop);
/* The registers that the assembler will give a thread of a tile kernel, roughly. More than
 * ct_consumer_registers means a spill. */
int ct_register_demand(const ct_gpu_kernel *g);
/* The 32-bit registers that hold a value in each thread. */
int ct_words_of(const ct_value *value);
/* The most that each thread can be launched with. */
int ct_starting_registers(const ct_gpu_kernel *g);
/* What a producer warpgroup keeps, or 0 if no registers move; and what a consumer then has. */
int ct_producer_registers(const ct_gpu_kernel *g);
int ct_consumer_registers(const ct_gpu_kernel *g);
/* In columns. The assembler refuses an instruction that needs more than the starting registers. */
int ct_widest_wgmma(const ct_gpu_kernel *g);

/* The iterations of a FOR that does not end early; 0 unless they are constant and few. */
int ct_iterations_in_range(const ct_op *loop);
/* For such a loop: its region's argument 0 or 1. */
ct_bits ct_counter_in(const ct_op *loop, int argument, int iteration);

#endif
