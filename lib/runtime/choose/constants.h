/* The cost model's constants, as X(name, value). Times are in cycles of an SM, and rates in bytes
 * for each SM and cycle. `cutile-fit` finds the values from the tables in bench/timings. */
#ifndef CT_RUNTIME_CONSTANTS_H
#define CT_RUNTIME_CONSTANTS_H

#define CT_MODEL_CONSTANTS(X)    \
    X(launch, 5278)              \
    X(memory_latency, 1000)      \
    X(pipeline_latency, 2337)    \
    X(memory_efficiency, 0.9405) \
    X(l2_rate, 45.16)            \
    X(fetch_rate, 99.8)          \
    X(store_rate, 47.7)          \
    X(shared_rate, 122.4)        \
    X(ragged_rows, 1.165)        \
    X(multicast_saving, 0.7399)  \
    X(padding_share, 4.368)      \
    X(box, 9.58)                 \
    X(tensor_efficiency, 0.812)  \
    X(sync_efficiency, 1.004)    \
    X(least_wgmma, 17.18)        \
    X(least_mma, 25.15)          \
    X(issue, 1.743)              \
    X(dependent_issue, 3.246)    \
    X(overlap, 0.5133)           \
    X(iteration, 16.47)          \
    X(barrier, 38.45)            \
    X(drain, 38.4)               \
    X(tile, 176.7)               \
    X(block_start, 60)           \
    X(scattered_store, 1.078)    \
    X(ping_pong_share, 0.1424)   \
    X(stagger_share, 0.8785)     \
    X(cluster_launch, 500)       \
    X(exchange, 1500)            \
    X(exchange_rate, 20)         \
    X(exchange_block, 100)       \
    X(tensor_energy, 1.056)      \
    X(shared_energy, 0.0007668)  \
    X(l2_energy, 0.002255)       \
    X(memory_energy, 0.01848)    \
    X(burst, 8.639e+04)

#endif
