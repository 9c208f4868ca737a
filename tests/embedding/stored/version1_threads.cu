__device__ float twice(float x) { return 2 * x; }

__global__ void shift(float *y, float amount, long long M, int N)
{
    int n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n < N)
        y[blockIdx.y * N + n] += amount * M;
}
