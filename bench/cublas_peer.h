/* cuBLAS as the peer of matrix products. It is loaded at run time, so the build does not need it.
 */
#ifndef BENCH_CUBLAS_PEER_H
#define BENCH_CUBLAS_PEER_H

#include "operands.h"

typedef struct cublas_peer cublas_peer;

/* The device's context must be current. CUTILE_BENCH_CUBLAS may give the library's path. */
cublas_peer *cublas_peer_create(cutile_device *device, cutile_stream stream, failure *why);
void cublas_peer_destroy(cublas_peer *peer);

contender cublas_contender(cublas_peer *peer, const operands *o);

#endif
