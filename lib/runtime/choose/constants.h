/* The cost model's constants, as X(name, value). Times are in cycles of an SM, and rates in bytes
 * for each SM and cycle. bench/model/fit.py finds the values from the tables in bench/timings. */
#ifndef CT_RUNTIME_CONSTANTS_H
#define CT_RUNTIME_CONSTANTS_H

#define CT_MODEL_CONSTANTS(X)                                      \
    /* Starting a launch, and a block. */                          \
    X(launch, 731.8)                                               \
    X(pipeline_start, 1537)                                        \
    X(wide_start, 1090)                                           \
    X(cluster_start, 1319)                                         \
    X(first_stage, 0.8891)                                         \
    X(block_start, 363.1)                                          \
    /* Memory. */                                                  \
    X(memory_latency, 2990)                                        \
    X(tma_latency, 2333)                                           \
    X(copy_latency, 1792)                                          \
    X(lone_stage, 0.3628)                                          \
    X(memory_efficiency, 0.9145)                                   \
    X(group_rate, 458.5)                                           \
    X(fetch_rate, 70.58)                                           \
    X(store_rate, 9.794)                                           \
    X(store_weight, 1.158)                                          \
    X(shared_rate, 120.2)                                          \
    X(scattered_store, 2.414)                                      \
    X(fragment_store, 2.631)                                       \
    /* Rows that start inside a cache line, or inside a sector. */ \
    X(ragged_waste, 0.0892)                                       \
    X(unaligned_waste, 0.3125)                                     \
    X(wasted_fetch, 1.872)                                         \
    /* How far L2 serves several blocks with one transfer. */      \
    X(near_merging, 1.026)                                        \
    X(far_merging, 0.3716)                                         \
    X(ragged_merging, 0.3024)                                      \
    X(unaligned_merging, 0.008262)                                 \
    X(split_merging, 0.002384)                                     \
    X(multicast_share, 0.3577)                                     \
    /* A producer's iteration. */                                  \
    X(producer, 112.3)                                             \
    X(multicast_producer, 25.38)                                   \
    X(box, 33.39)                                                  \
    /* Tensor cores and schedulers. */                             \
    X(wgmma_efficiency, 0.9994)                                    \
    X(mma_efficiency, 0.5365)                                      \
    X(least_wgmma, 32.14)                                          \
    X(least_mma, 11.09)                                            \
    X(issue, 0.8098)                                               \
    X(wgmma_issue, 2.783)                                           \
    X(dependent_issue, 6.38)                                      \
    X(issue_beside_wgmma, 3.927)                                   \
    X(serial_share, 0.8828)                                        \
    X(overlap, 0.1858)                                             \
    X(iteration, 2.253)                                            \
    X(barrier, 342.6)                                              \
    X(barrier_warp, 2.73)                                         \
    X(drain, 2211)                                                 \
    /* Waves, and how much of an epilogue is not hidden. */        \
    X(tile, 56.14)                                                  \
    X(ping_pong_share, 0.1276)                                     \
    X(stagger_share, 0.5013)                                       \
    X(fullest_group, 0.5243)                                        \
    X(partial_wave, 0.1542)                                       \
    /* Adding up a split's partial sums. */                        \
    X(split_epilogue, 0.03819)                                     \
    X(exchange, 1357)                                              \
    X(exchange_rate, 6.625)                                        \
    X(exchange_block, 75.75)                                       \
    /* Energy, in cycles at the limit on power. */                 \
    X(tensor_energy, 0.441)                                         \
    X(shared_energy, 0.0007672)                                    \
    X(l2_energy, 0.003014)                                         \
    X(memory_energy, 0.01652)                                       \
    X(burst, 1.194e+05)

#endif
