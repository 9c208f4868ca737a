// The per-thread examples' algorithms in CUDA C++, as peers. Like them, these take any extents.

constexpr int THREADS = 256;

__device__ float warp_sum(float x)
{
#pragma unroll
    for (int mask = 16; mask > 0; mask /= 2)
        x += __shfl_xor_sync(0xffffffff, x, mask);
    return x;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    block_sums(float *__restrict__ sums, const float *__restrict__ x, int n)
{
    constexpr int ITEMS = 16, WARPS = THREADS / 32;
    __shared__ float warp_sums[WARPS];
    const int first = blockIdx.x * THREADS * ITEMS + threadIdx.x;

    float total = 0;
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
        const int at = first + THREADS * k;
        total += at < n ? x[at] : 0.0f;
    }
    total = warp_sum(total);
    if (threadIdx.x % 32 == 0)
        warp_sums[threadIdx.x / 32] = total;
    __syncthreads();

    total = warp_sum(threadIdx.x < WARPS ? warp_sums[threadIdx.x] : 0.0f);
    if (threadIdx.x == 0)
        sums[blockIdx.x] = total;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    transpose(float *__restrict__ y, const float *__restrict__ x, int rows, int columns)
{
    __shared__ float square[32][33];
    const int top = 32 * blockIdx.y, left = 32 * blockIdx.x, r = threadIdx.y, c = threadIdx.x;

#pragma unroll
    for (int k = 0; k < 32; k += 8) {
        const bool inside = top + r + k < rows && left + c < columns;
        square[r + k][c] = inside ? x[(top + r + k) * columns + left + c] : 0.0f;
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 32; k += 8)
        if (left + r + k < columns && top + c < rows)
            y[(left + r + k) * rows + top + c] = square[c][r + k];
}

extern "C" __global__ void __launch_bounds__(THREADS)
    diffuse(float *__restrict__ y, const float *__restrict__ x, int rows, int columns, float rate)
{
    constexpr int ROWS = 8, COLUMNS = 32;
    __shared__ float patch[ROWS + 2][COLUMNS + 2];
    const int m = ROWS * blockIdx.y + threadIdx.y, n = COLUMNS * blockIdx.x + threadIdx.x;
    const int r = threadIdx.y + 1, c = threadIdx.x + 1;
    auto at = [&](bool wanted, int i, int j) {
        const bool inside = unsigned(i) < unsigned(rows) && unsigned(j) < unsigned(columns);
        return wanted && inside ? x[i * columns + j] : 0.0f;
    };

    // All the loads start before any is waited for.
    const bool is_top = threadIdx.y == 0, is_left = threadIdx.x == 0;
    const float centre = at(true, m, n);
    const float above = at(is_top, m - 1, n), below = at(is_top, m + ROWS, n);
    const float before = at(is_left, m, n - 1), after = at(is_left, m, n + COLUMNS);
    patch[r][c] = centre;
    if (is_top) {
        patch[0][c] = above;
        patch[ROWS + 1][c] = below;
    }
    if (is_left) {
        patch[r][0] = before;
        patch[r][COLUMNS + 1] = after;
    }
    __syncthreads();

    const float around = patch[r - 1][c] + patch[r + 1][c] + patch[r][c - 1] + patch[r][c + 1];
    if (m < rows && n < columns)
        y[m * columns + n] = centre + rate * (around - 4 * centre);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    histogram(int *__restrict__ counts, const unsigned char *__restrict__ x, int n)
{
    constexpr int ITEMS = 64;
    __shared__ int own[THREADS];
    const int first = blockIdx.x * THREADS * ITEMS + threadIdx.x;
    own[threadIdx.x] = 0;
    __syncthreads();

    // Without a branch between them, many loads are in flight at once.
    if (first + THREADS * (ITEMS - 1) < n) {
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            atomicAdd(&own[x[first + THREADS * k]], 1);
    } else {
        for (int at = first; at < n; at += THREADS)
            atomicAdd(&own[x[at]], 1);
    }
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}
