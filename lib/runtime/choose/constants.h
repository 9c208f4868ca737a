/* The cost model's constants, as X(name, value). Times are in cycles of an SM, and rates in bytes
 * for each SM and cycle. bench/model/fit.py finds the values from the tables in bench/timings. */
#ifndef CT_RUNTIME_CONSTANTS_H
#define CT_RUNTIME_CONSTANTS_H

#define CT_MODEL_CONSTANTS(X)                                      \
    /* Starting a launch, and a block. */                          \
    X(launch, 618.8)                                               \
    X(pipeline_start, 2004)                                        \
    X(wide_start, 791.4)                                           \
    X(cluster_start, 1140)                                         \
    X(first_stage, 0.9118)                                         \
    X(block_start, 294.6)                                          \
    /* Memory. */                                                  \
    X(memory_latency, 2905)                                        \
    X(tma_latency, 2258)                                           \
    X(copy_latency, 2015)                                          \
    X(lone_stage, 0.6636)                                          \
    X(memory_efficiency, 0.9379)                                   \
    X(group_rate, 482.2)                                           \
    X(fetch_rate, 77.17)                                           \
    X(store_rate, 9.948)                                           \
    X(store_weight, 1.54)                                          \
    X(shared_rate, 124.5)                                          \
    X(scattered_store, 2.452)                                      \
    X(fragment_store, 1.916)                                       \
    /* Rows that start inside a cache line, or inside a sector. */ \
    X(ragged_waste, 0.03654)                                       \
    X(unaligned_waste, 0.2227)                                     \
    X(wasted_fetch, 3.431)                                         \
    /* How far L2 serves several blocks with one transfer. */      \
    X(near_merging, 0.9459)                                        \
    X(far_merging, 0.4364)                                         \
    X(ragged_merging, 0.2647)                                      \
    X(unaligned_merging, 0.009027)                                 \
    X(split_merging, 0.004772)                                     \
    X(multicast_share, 0.3117)                                     \
    /* A producer's iteration. */                                  \
    X(producer, 107.1)                                             \
    X(multicast_producer, 24.38)                                   \
    X(box, 33.27)                                                  \
    /* Tensor cores and schedulers. */                             \
    X(wgmma_efficiency, 0.9875)                                    \
    X(mma_efficiency, 0.5748)                                      \
    X(least_wgmma, 29.98)                                          \
    X(least_mma, 11.13)                                            \
    X(issue, 0.8204)                                               \
    X(wgmma_issue, 2.77)                                           \
    X(dependent_issue, 7.254)                                      \
    X(issue_beside_wgmma, 3.741)                                   \
    X(serial_share, 0.9931)                                        \
    X(overlap, 0.2206)                                             \
    X(iteration, 3.304)                                            \
    X(barrier, 296.9)                                              \
    X(barrier_warp, 3.069)                                         \
    X(drain, 1855)                                                 \
    /* Waves, and how much of an epilogue is not hidden. */        \
    X(tile, 86.5)                                                  \
    X(ping_pong_share, 0.1541)                                     \
    X(stagger_share, 0.5976)                                       \
    X(fullest_group, 0.441)                                        \
    X(partial_wave, 0.06833)                                       \
    /* Adding up a split's partial sums. */                        \
    X(split_epilogue, 0.07683)                                     \
    X(exchange, 1202)                                              \
    X(exchange_rate, 6.779)                                        \
    X(exchange_block, 85.59)                                       \
    /* Energy, in cycles at the limit on power. */                 \
    X(tensor_energy, 0.47)                                         \
    X(shared_energy, 0.0007741)                                    \
    X(l2_energy, 0.003038)                                         \
    X(memory_energy, 0.0169)                                       \
    X(burst, 1.166e+05)

#endif
