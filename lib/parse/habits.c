/* Advice for names that people bring from Triton, NumPy, C and CUDA. */
#include <stdio.h>
#include <string.h>

#include "parse/report.h"
#include "parse/source_limits.h"

typedef struct {
    const char *names; /* each between spaces */
    const char *advice;
} habit;

/* These come first in a `simt kernel`, and last elsewhere. */
static const habit thread_habits[] = {
    {" threadIdx laneid ",
     "; under 'partition(i: N by 256)', 'i.lane' is this thread's place in its block, and 'i' its "
     "place in the whole range"},
    {" blockIdx program_id bid ",
     "; under 'partition(i: N by 256)', 'i.block' is the block's number"},
    {" blockDim ",
     "; a block's shape is the widths in the partition clause: name one with a 'const' "
     "or a generic, as in 'partition(i: N by B)'"},
    {" gridDim num_programs ", "; 'partition(i: N by 256)' makes 'cdiv(N, 256)' blocks"},
    {" warpSize ", "; a warp has 32 threads"},
    {" __syncthreads __syncwarp syncthreads sync_threads debug_barrier ", "; use 'barrier()'"},
    {" __threadfence __threadfence_block ",
     "; 'barrier()' orders a block's accesses, and 'atomic_add' and its like are acquire-release"},
    {" __shared__ ", "; write 'shared f32 part[256];', with compile-time extents"},
    {" __shfl_sync __shfl ", "; write 'shuffle(value, lane)': the whole warp takes part"},
    {" __shfl_xor_sync __shfl_xor ",
     "; write 'shuffle_xor(value, mask)': the whole warp takes part"},
    {" __shfl_down_sync __shfl_down shuffle_down ",
     "; write 'shuffle(value, i.lane + delta)', where lanes are modulo 32"},
    {" __shfl_up_sync __shfl_up shuffle_up ",
     "; write 'shuffle(value, i.lane - delta)', where lanes are modulo 32"},
    {" __ballot_sync __ballot __activemask ",
     "; write 'ballot(condition)': the whole warp takes part"},
    {" __any_sync ", "; write 'ballot(condition) != 0'"},
    {" __all_sync ", "; write 'ballot(!condition) == 0'"},
    {" float2 float4 int2 int4 half2 __half2 ", "; there are no vector types: access each element"},
    {" arange iota zeros ones full ", "; a 'simt kernel' has no tiles: loop with 'for (k: 64)'"},
};

static const habit habits[] = {
    {" threadIdx blockIdx blockDim gridDim program_id num_programs bid ",
     "; blocks come from the partition clause: under 'partition(i: N by 128)', 'i' is the tile of "
     "this block's positions and 'i.block' is its number"},
    {" tl triton ct cuda np torch std math ",
     "; there are no modules: call built-ins by name, as in 'exp(x)', and index tensors to load "
     "and store, as in 'y[i] = x[i]'"},
    {" load store gather scatter ",
     "; index a tensor to load or store, as in 'y[i] = x[i]': bounds are checked for you"},
    {" arange iota ", "; an axis is the tile of its positions: declare one with 'axis j: 64;'"},
    {" range ", "; a loop is written 'for (k: K)' or 'for (k: K by 64)'"},
    {" zeros ones full ", "; declare a tile with its axes, as in 'f32 acc[m, n] = 0;'"},
    {" where select ", "; write 'condition ? a : b', which works per element"},
    {" matmul mma ", "; write 'dot<k>(a, b)', naming the axis to sum over"},
    {" trans transpose permute reshape broadcast_to expand_dims ",
     "; tiles combine by axis name, so they have no shape to change: 'y[n, m] = x[m, n]' "
     "transposes"},
    {" shape size len numel sizeof ",
     "; name the extent in the parameter, as in 'f32 x[N]', and use 'N'"},
    {" to astype static_cast __half2float __float2half __bfloat162float __float2bfloat16 ",
     "; a cast is written '(f32)x'"},
    {" maximum fmaxf ", "; use 'max', or 'fmax' to ignore NaN"},
    {" minimum fminf ", "; use 'min', or 'fmin' to ignore NaN"},
    {" fabs fabsf ", "; use 'abs'"},
    {" ceil_div ceildiv div_up ", "; use 'cdiv'"},
    {" rand randn randint ", "; use 'random(seed, n)' or 'random_bits(seed, n)'"},
    {" reinterpret_cast __float_as_int __float_as_uint __int_as_float __uint_as_float ",
     "; write 'bitcast<u32>(x)'"},
    {" associative_scan ", "; write 'scan<j>(x, f)'"},
    {" __expf ", "; use 'exp', which is approximate unless the 'precise' option is on"},
    {" __logf ", "; use 'log', which is approximate unless the 'precise' option is on"},
    {" log10 log10f ", "; write 'log(x) / log(10.0)'"},
    {" atan atanf ", "; write 'atan2(x, 1)'"},
    {" asin asinf ", "; write 'atan2(x, sqrt(1 - x * x))'"},
    {" acos acosf ", "; write 'atan2(sqrt(1 - x * x), x)'"},
    {" fmodf ", "; use 'fmod'"},
    {" topk top_k ", "; write 'top<n, k>(x)' or 'argtop<n, k>(x)', with 'axis k: 8;'"},
    {" mean ", "; write 'sum<j>(x) / N'"},
    {" relu silu gelu gelu_tanh ", "; write 'import common;', or define it in this file"},
    {" sigmoid softmax ",
     "; define it in this file, as in 'auto relu(auto x) { return max(x, 0); }'"},
    {" M_PI ", "; define it, as in 'const f32 PI = 3.14159265;'"},
    {" FLT_MAX HUGE_VAL HUGE_VALF CUDART_INF_F ", "; use 'INFINITY', or a literal"},
    {" __popc __popcll ", "; use 'popcount'"},
    {" __clz __clzll ", "; use 'clz'"},
    {" __shfl_sync __shfl_xor_sync __shfl_down_sync __shfl_up_sync ",
     "; reduce a tile, as in 'sum<j>(v)', or read its other positions, as in 'v[j = j ^ 1]'; a "
     "'simt kernel' has 'shuffle' and 'shuffle_xor'"},
    {" float2 float4 int2 int4 half2 __half2 ",
     "; there are no vector types: the compiler picks the width of a tile's accesses"},
    {" printf device_print ", "; use 'print'"},
    {" atomicAdd atomicMax atomicMin atomicCAS atomicExch atomicAnd atomicOr atomicXor ",
     "; declare the tensor 'atomic', then write 'y[i] += v' or, for the old value, "
     "'atomic_add(y[i], v)'"},
    {" __syncthreads debug_barrier ",
     "; a block is one logical thread, so it needs no barriers; a 'simt kernel' has 'barrier()'"},
    {" __shared__ ", "; keep data in tiles: the compiler decides what is in shared memory; a 'simt "
                     "kernel' has 'shared' arrays"},
    {" shared ",
     "; a 'shared' array is declared inside a 'simt kernel', as in 'shared f32 part[256];'"},
    {" __global__ def ", "; a kernel is written 'kernel name(out f32 y[N], f32 x[N]) { ... }'"},
    {" __device__ __forceinline__ inline static ",
     "; functions are always inlined, and take no qualifiers"},
    {" template typename ", "; generics follow the name, as in 'kernel add<type T>(...)'"},
    {" constexpr ", "; use 'const', or a generic such as 'kernel k<int B = 128>(...)'"},
    {" import from using ", "; at file level, write 'import NAME;' or 'import \"file.tile\";'"},
    {" struct typedef enum union class ",
     "; besides the element types there are only structs, as in 'struct pair { f32 a, b; };'"},
    {" segments ",
     "; 'segments' can only be the whole of a partition's range, as in 'partition(m: "
     "segments(offsets, M) by 128)'; a loop can take 'm.segment_start..m.segment_end'"},
    {" let var ", "; use 'auto'"},
    {" True False ", "; use 'true' or 'false'"},
    {" inf Inf INF ", "; use 'INFINITY'"},
    {" nan NaN ", "; use 'NAN'"},
    {" and or not ", "; the logical operators are '&&', '||' and '!'"},
    {" elif ", "; write 'else if'"},
    {" half __half float16 fp16 ", "; use 'f16'"},
    {" bfloat16 __nv_bfloat16 ", "; use 'bf16'"},
    {" float32 fp32 ", "; use 'f32'"},
    {" float64 fp64 ", "; use 'f64'"},
    {" char short long signed size_t int8 int16 int32 int64 int8_t int16_t int32_t int64_t ",
     "; the signed integers are 'i8', 'i16', 'i32' and 'i64' (or 'int')"},
    {" unsigned uint uint8 uint16 uint32 uint64 uint8_t uint16_t uint32_t uint64_t ",
     "; the unsigned integers are 'u8', 'u16', 'u32' and 'u64'"},
};

static const char *find_advice(const habit *table, int count, const char *name)
{
    char word[CT_MAX_NAME_LENGTH + 3];
    (void)snprintf(word, sizeof word, " %s ", name);
    for (int i = 0; i < count; i++)
        if (strstr(table[i].names, word))
            return table[i].advice;
    return NULL;
}

const char *ct_habit_advice(const char *name, bool per_thread)
{
    const char *for_threads = find_advice(thread_habits, CT_COUNT_OF(thread_habits), name);
    const char *general = find_advice(habits, CT_COUNT_OF(habits), name);
    return for_threads && (per_thread || !general) ? for_threads : general;
}
