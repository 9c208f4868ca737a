/* The cost model's constants, as X(name, value). Times are in cycles of an SM, and rates in bytes
 * for each SM and cycle. bench/model/fit.py finds the values from the tables in bench/timings. */
#ifndef CT_RUNTIME_CONSTANTS_H
#define CT_RUNTIME_CONSTANTS_H

#define CT_MODEL_CONSTANTS(X)                                      \
    /* Starting a launch, and a block. */                          \
    X(launch, 1270)                                                \
    X(pipeline_start, 2220)                                        \
    X(wide_start, 947.9)                                           \
    X(cluster_start, 861)                                          \
    X(first_stage, 1.006)                                          \
    X(block_start, 298)                                            \
    /* Memory. */                                                  \
    X(memory_latency, 2308)                                        \
    X(tma_latency, 2245)                                           \
    X(copy_latency, 1683)                                          \
    X(lone_stage, 0.6678)                                          \
    X(memory_efficiency, 0.971)                                    \
    X(group_rate, 494.1)                                           \
    X(fetch_rate, 80.62)                                           \
    X(store_rate, 9.203)                                           \
    X(shared_rate, 123.8)                                          \
    X(scattered_store, 1.288)                                      \
    X(fragment_store, 1.431)                                       \
    X(row_start, 13.48)                                            \
    X(stored_row_start, 89.93)                                     \
    /* Rows that start inside a cache line, or inside a sector. */ \
    X(ragged_waste, 0.1541)                                        \
    X(unaligned_waste, 0.3904)                                     \
    X(wasted_fetch, 1.748)                                         \
    /* How far L2 serves several blocks with one transfer. */      \
    X(near_merging, 0.9071)                                        \
    X(far_merging, 0.4565)                                         \
    X(ragged_merging, 0.4185)                                      \
    X(multicast_share, 0.4623)                                     \
    X(drift, 0.271)                                                \
    X(cached_bytes, 1.427e+08)                                     \
    /* A producer's iteration. */                                  \
    X(producer, 102.9)                                             \
    X(multicast_producer, 28.91)                                   \
    X(box, 24.12)                                                  \
    /* Tensor cores and schedulers. */                             \
    X(wgmma_efficiency, 0.9529)                                    \
    X(mma_efficiency, 0.578)                                       \
    X(least_wgmma, 29.92)                                          \
    X(least_mma, 10.69)                                            \
    X(issue, 0.681)                                                \
    X(wgmma_issue, 2.445)                                          \
    X(dependent_issue, 5.646)                                      \
    X(issue_beside_wgmma, 3.611)                                   \
    X(overlap, 0.06131)                                            \
    X(barrier, 329)                                                \
    X(drain, 1024)                                                 \
    /* Waves, and how much of an epilogue is not hidden. */        \
    X(ping_pong_share, 0.2371)                                     \
    X(stagger_share, 0.7976)                                       \
    X(fullest_group, 0.5511)                                       \
    X(partial_wave, 0.1466)                                        \
    /* Adding up a split's partial sums. */                        \
    X(exchange, 355.7)                                             \
    X(exchange_rate, 10.73)                                        \
    X(exchange_block, 137.6)                                       \
    /* Energy, in cycles at the limit on power. */                 \
    X(tensor_energy, 0.4047)                                       \
    X(shared_energy, 0.0007537)                                    \
    X(l2_energy, 0.002961)                                         \
    X(memory_energy, 0.01582)                                      \
    X(burst, 1.246e+05)

#endif
