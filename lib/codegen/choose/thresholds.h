/* Every threshold that decides between a faster and a slower schedule, with its reason. Limits of
 * the hardware are in the table of targets, and those of instructions in gpu_ir.h. */
#ifndef CT_CODEGEN_CHOOSE_THRESHOLDS_H
#define CT_CODEGEN_CHOOSE_THRESHOLDS_H

enum {
    /* Work tiles. */

    /* Smaller tiles keep too few accesses in flight, so neighbouring blocks are merged up to it. */
    CT_LEAST_TILE_ELEMENTS = 2048,
    /* Merging multiplies the code, and hides nothing in a kernel this long. */
    CT_MOST_MERGED_OPS = 2048,
    /* Work tiles that run together cover this many rows, so that their operands stay in L2. */
    CT_RASTER_ROWS = 2048,
    CT_MOST_RASTER_TILES = 32,
    /* Where lengths differ, the last few waves run longest first, so that all end together. */
    CT_SORTED_TILES = 1024,

    /* Widths that are proposed for auto generics. */

    /* A smaller stage costs more in barriers than in bytes, and a larger leaves too few of them. */
    CT_LEAST_PROPOSED_STAGE = 16 * 1024,
    CT_MOST_PROPOSED_STAGE = 56 * 1024,
    /* Up to these, a tile has one warpgroup, and may take half an SM if that leaves it these. */
    CT_MOST_LONE_ACCUMULATORS = 64 * 96,
    CT_LEAST_HALVED_STAGES = 4,
    /* From one vector in each thread of a warp, to a tile that leaves room for several blocks. */
    CT_LEAST_PROPOSED_ELEMENTS = 256,
    CT_MOST_PROPOSED_ELEMENTS = 8192,

    /* Per-thread kernels. */

    /* Unrolling beyond these, of one loop, costs more in compile time than it hides in latency. */
    CT_MOST_UNROLLED_ITERATIONS = 64,
    CT_MOST_UNROLLED_OPS = 2048,
    CT_MOST_OPS_OF_UNROLLING = 8192, /* in the whole kernel */
    /* A shorter loop has too few bounds tests to pay for a second copy. */
    CT_LEAST_SPLIT_ITERATIONS = 8,
    /* Running both arms of a longer IF costs more than waiting for its loads. */
    CT_MOST_PREDICATED_OPS = 12,

    /* Warps. */

    /* Several wide accesses in each thread keep reductions cheap, and leave room for registers. */
    CT_ELEMENTS_PER_THREAD = 32,
    /* A small tile gets one such access a thread instead, until each scheduler has a warp. */
    CT_SMALL_TILE_ELEMENTS_PER_THREAD = 8,
    CT_SMALL_TILE_WARPS = 4,
    /* Without wgmma, a dot this tall or this large has work for two warps on each scheduler. More
     * would each read the operands again. */
    CT_LARGE_DOT_SIDE = 128,
    CT_LARGE_DOT_WARPS = 8,
    /* With these, a thread makes two multiply-adds for each operand that it reads. */
    CT_FMA_RESULTS_PER_THREAD = 16,
    /* A cluster's blocks stay this small, so that several share a multiprocessor, and some load
     * while others compute. Eight blocks are the most that every context can place. */
    CT_CLUSTER_BLOCK_WARPS = 8,
    CT_MOST_CLUSTER_BLOCKS = 8,
    /* Beside a producer warpgroup, more would leave a thread under 96 registers. */
    CT_MOST_CONSUMER_WARPS = 16,

    /* Registers of one thread. */

    /* Two consumer warpgroups have 240, and need the rest for addresses and the epilogue. */
    CT_MOST_ACCUMULATORS = 192,
    /* A warp of mma.sync reads least for its work with 64 x 64 sums. It can also hold results that
     * last only for an iteration, such as scores, up to a total. */
    CT_MOST_MMA_SYNC_SUMS = 128,
    CT_MOST_MMA_SYNC_SCORES = 96,
    CT_MOST_MMA_SYNC_RESULTS = 192,
    /* With fewer accumulators, ping-pong has too little work to hide an epilogue behind. More do
     * not fit, even with the epilogue made in slices. */
    CT_LEAST_PING_PONG_ACCUMULATORS = 64,
    CT_MOST_PING_PONG_ACCUMULATORS = 208,
    /* A wgmma needs 30 beside its accumulators, and the assembler some slack. */
    CT_REGISTERS_BESIDE_WGMMA = 40,
    /* mma.sync needs these for addresses, and for the fragments of the step in hand. */
    CT_REGISTERS_BESIDE_MMA_SYNC = 64,
    /* Counters, descriptors and stages, in a loop whose tiles fill the rest. */
    CT_REGISTERS_BESIDE_TILES = 16,
    CT_REGISTERS_FOR_SEGMENTS = 12, /* a segment's bounds, and what finds it */
    /* What a producer warp keeps: less where two warpgroups' wgmmas can use the rest. Split-K
     * takes more, with a range of 64 bits or with paired work tiles. */
    CT_PRODUCER_REGISTERS = 32,
    CT_LEAST_PRODUCER_REGISTERS = 24,
    CT_MOST_PRODUCER_REGISTERS = 40,
    /* Accumulators and loads for the epilogue may take this many while the loop runs. mma.sync and
     * promoted sums need more of their own. */
    CT_HELD_BESIDE_WGMMA = 192,
    CT_HELD_BESIDE_MMA = 96,
    /* Four warps cannot hold more elements than this, so a larger reduction goes in pieces. */
    CT_MOST_REDUCED_BESIDE_DOTS = 32768,
    /* `top` looks at every element that it holds for each rank, so it folds a larger tile first. It
     * then loads this many at a time, which is 32 in each of 512 threads. With few rows in that
     * step, each thread has whole columns of it. */
    CT_MOST_HELD_BY_TOP = 8192,
    CT_TOP_STEP_ELEMENTS = 16384,
    CT_MOST_TOP_STEP_ROWS = 4,
    /* Scales and the like, loaded an iteration early, may take this many twice. */
    CT_MOST_EARLY_REGISTERS = 4,

    /* Dots. */

    /* Tensor cores multiply 8 columns at least, so a vector wastes most of their work. They come
     * with a pipeline, though, which pays for that in a loop over large tiles. */
    CT_LEAST_MATRIX_SIDE = 2,
    CT_LEAST_PADDED_ELEMENTS = 1024,
    /* With fewer in each thread, the branch round their rescaling costs more than it saves. */
    CT_LEAST_RESCALED_ACCUMULATORS = 64,
    /* With fewer in each thread, one step of mma.sync is too short to hide the next one's reads. */
    CT_LEAST_DELAYED_ACCUMULATORS = 32,
    /* Partial sums of 8-bit floats need registers beside the accumulators. */
    CT_PROMOTED_COLUMNS = 128,
    /* Beside more, mma.sync cannot hold the fragments of several steps, and promotes after each. */
    CT_MOST_CHAINED_ACCUMULATORS = 96,

    /* Pipelines. */

    /* A smaller tile costs more in barriers than its latency does. A product with a vector has
     * many blocks on each multiprocessor to hide that, so its tiles must be larger. */
    CT_LEAST_PIPELINED_BYTES = 1024,
    CT_LEAST_VECTOR_PRODUCT_BYTES = 4096,
    /* An epilogue's load borrows stages from this size; smaller ones fit in registers. */
    CT_LEAST_BORROWING_BYTES = 16 * 1024,
    /* More stages hide no more latency. cp.async takes registers for each, and where threads
     * convert the tiles they are the limit, so that a long queue only delays their start. */
    CT_MOST_TMA_STAGES = 8,
    CT_MOST_CP_ASYNC_STAGES = 4,
    CT_MOST_CONVERTED_STAGES = 4,
    /* With these, a product's copies have a whole iteration to land. Another gains less than a
     * second thread block on the multiprocessor does. */
    CT_ENOUGH_CP_ASYNC_STAGES = 3,
    /* With this many, a stage can wait to be released until the dot that it feeds has started. */
    CT_LEAST_STAGES_TO_RELEASE_LATE = 4,
    /* Multicast saves a little power, but gives up the merging of requests that smaller tiles need.
     * Ragged rows are not merged anyway, and then all but the narrowest tiles gain. */
    CT_LEAST_MULTICAST_BYTES = 38 * 1024,
    CT_LEAST_MULTICAST_SIDE = 128,
    CT_LEAST_RAGGED_MULTICAST_SIDE = 32,
    /* A longer lead would idle the tensor cores while the second warpgroup catches up. */
    CT_MOST_STAGGERED_ITERATIONS = 3,
    /* All blocks end their loops together, so prefetches for the epilogue are spread out. */
    CT_PREFETCH_ITERATIONS_APART = 4,

    /* Shared memory. */

    /* A conversion pays where a warp's accesses would be narrower than this, and each thread has
     * more than a few elements. */
    CT_LEAST_COALESCED_BYTES = 16,
    CT_MOST_SCATTERED_ELEMENTS = 4,
    /* With this many, it also pays for a store that would write parts of sectors. */
    CT_LEAST_STAGED_ELEMENTS = 32,
    /* Small conversion buffers get memory of their own up to this, which saves barriers. */
    CT_UNSHARED_BYTES = 4096,
    /* Two batches of four let one drain while the next is written. */
    CT_MOST_STORE_BOXES = 8,
    /* Each takes an mbarrier. The cluster's own barrier flushes caches, so it serves only after. */
    CT_MOST_CLUSTER_REDUCTIONS = 8,
    /* Split-K. A larger slice of partial results takes less code, and hides the latency of its
     * loads. With fewer slices in a tile, the ranks' shares of them would be uneven. */
    CT_MOST_SLICE_VECTORS = 4,
    CT_LEAST_SLICES = 32,
};

#endif
