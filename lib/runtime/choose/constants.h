/* The cost model's constants, as X(name, value). Times are in cycles of an SM, and rates in bytes
 * for each SM and cycle. bench/model/fit.py finds the values from the tables in bench/timings. */
#ifndef CT_RUNTIME_CONSTANTS_H
#define CT_RUNTIME_CONSTANTS_H

#define CT_MODEL_CONSTANTS(X)                                      \
    /* Starting a launch, and a block. */                          \
    X(launch, 2397)                                                \
    X(pipeline_start, 1642)                                        \
    X(wide_start, 668)                                             \
    X(cluster_start, 1098)                                         \
    X(first_stage, 1.204)                                          \
    X(block_start, 283.5)                                          \
    /* Memory. */                                                  \
    X(memory_latency, 753.1)                                       \
    X(tma_latency, 2115)                                           \
    X(copy_latency, 1371)                                          \
    X(lone_stage, 0.6042)                                          \
    X(memory_efficiency, 1.008)                                    \
    X(group_rate, 501.8)                                           \
    X(fetch_rate, 102.3)                                           \
    X(store_rate, 9.998)                                           \
    X(shared_rate, 130.8)                                          \
    X(scattered_store, 1.068)                                      \
    X(fragment_store, 1.238)                                       \
    X(row_start, 16.61)                                            \
    X(stored_row_start, 87.41)                                     \
    /* Rows that start inside a cache line, or inside a sector. */ \
    X(ragged_waste, 0.1854)                                        \
    X(unaligned_waste, 0.3268)                                     \
    X(wasted_fetch, 3.351)                                         \
    /* How far L2 serves several blocks with one transfer. */      \
    X(near_merging, 0.8274)                                        \
    X(far_merging, 0.2621)                                         \
    X(ragged_merging, 0.4801)                                      \
    X(multicast_share, 0.447)                                      \
    X(drift, 0.5503)                                               \
    X(cached_bytes, 4.453e+08)                                     \
    /* A producer's iteration. */                                  \
    X(producer, 247.7)                                             \
    X(box, 14.95)                                                  \
    /* Tensor cores and schedulers. */                             \
    X(wgmma_efficiency, 0.9278)                                    \
    X(mma_efficiency, 0.6654)                                      \
    X(least_wgmma, 41.31)                                          \
    X(least_mma, 10.01)                                            \
    X(issue_beside_mma, 0.8862)                                    \
    X(mma_issue, 1.677)                                            \
    X(crowding, 0.6849)                                            \
    X(mma_contention, 0.2111)                                      \
    X(issue, 1.965)                                                \
    X(wgmma_issue, 1.831)                                          \
    X(dependent_issue, 5.865)                                      \
    X(issue_beside_wgmma, 2.397)                                   \
    X(overlap, 1.138)                                              \
    X(barrier, 366.5)                                              \
    X(drain, 162.6)                                                \
    /* Waves, and how much of an epilogue is not hidden. */        \
    X(ping_pong_share, 0.3725)                                     \
    X(stagger_share, 1.073)                                        \
    X(shared_stalls, 0.05)                                         \
    X(fullest_group, 0.5382)                                       \
    /* Adding up a split's partial sums. */                        \
    X(exchange_rate, 11.98)                                        \
    X(exchange_block, 185.7)                                       \
    /* Energy, in cycles at the limit on power. */                 \
    X(tensor_energy, 0.3368)                                       \
    X(shared_energy, 0.0007185)                                    \
    X(l2_energy, 0.002838)                                         \
    X(memory_energy, 0.01387)                                      \
    X(burst, 1.357e+05)

#endif
