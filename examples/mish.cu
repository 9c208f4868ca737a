// x * tanh(log(1 + exp(x))), with one exponential. For activation.tile.
__device__ float mish(float x)
{
    const float e = __expf(fminf(x, 20.0f)); // above 20, the ratio below rounds to 1
    const float n = e * (e + 2);
    return x * __fdividef(n, n + 2);
}
