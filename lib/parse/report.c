#include "parse/report.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "parse/source_limits.h"

enum { MAX_MESSAGE = 1536, MAX_EXCERPT = 120 };

bool ct_diagnose(ct_compilation *c, ct_severity severity, ct_loc loc, const char *format,
                 va_list arguments)
{
    /* A function is checked at each call, and one fault in it is worth one report. */
    for (const ct_diagnostic *old = ct_diagnostics(c); old; old = old->next)
        if (old->severity == severity && old->loc.offset == loc.offset &&
            old->loc.length == loc.length)
            return false;

    char message[MAX_MESSAGE];
    (void)vsnprintf(message, sizeof message, format, arguments);
    ct_report(c, severity, loc, "%s", message);
    if (ct_error_count(c) > CT_MAX_DIAGNOSTICS)
        ct_abandon(c);
    return true;
}

bool ct_source_error(ct_compilation *c, ct_loc loc, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool reported = ct_diagnose(c, CT_ERROR, loc, format, arguments);
    va_end(arguments);
    return reported;
}

bool ct_source_warning(ct_compilation *c, ct_loc loc, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool reported = ct_diagnose(c, CT_WARNING, loc, format, arguments);
    va_end(arguments);
    return reported;
}

ct_loc ct_loc_through(ct_loc first, ct_loc last)
{
    if (last.offset < first.offset)
        return first;
    return (ct_loc){first.offset, last.offset + last.length - first.offset};
}

const char *ct_excerpt(ct_compilation *c, ct_loc loc)
{
    const char *at = ct_compilation_source(c)->text + loc.offset;
    const char *end = at + loc.length;
    char line[MAX_EXCERPT];
    int length = 0;
    for (; at < end && length < MAX_EXCERPT; at++) {
        if (*at > ' ' && *at <= '~')
            line[length++] = *at;
        else if (length > 0 && line[length - 1] != ' ')
            line[length++] = ' ';
    }
    return ct_format(c, "%.*s%s", length, line, at < end ? "..." : "");
}

const char *ct_plural(int count)
{
    return count == 1 ? "" : "s";
}

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Edits that turn `a` into `b`. Swapping neighbours is one edit, and case is free. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int rows[3][CT_MAX_NAME_LENGTH + 1] = {{0}};
    for (int j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            row[j] = smaller(above[j - 1] + differs, smaller(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void ct_speller_offer(ct_speller *speller, const char *candidate)
{
    enum { LONGEST_COMPARED = 40 };
    int length = (int)strlen(speller->written), candidate_length = (int)strlen(candidate);
    int allowed = speller->best ? speller->distance - 1 : length / 3;
    if (length > LONGEST_COMPARED || candidate_length > length + allowed ||
        candidate_length < length - allowed)
        return;
    int distance = edit_distance(speller->written, length, candidate, candidate_length);
    if (distance <= allowed) {
        speller->best = candidate;
        speller->distance = distance;
    }
}

const char *ct_speller_advice(ct_compilation *c, const ct_speller *speller)
{
    return speller->best ? ct_format(c, "; did you mean '%s'?", speller->best) : "";
}

static const struct {
    const char *names; /* each between spaces */
    const char *advice;
} habits[] = {
    {" threadIdx blockIdx blockDim gridDim program_id num_programs bid ",
     "; blocks come from the partition clause: under 'partition(i: N by 128)', 'i' is the tile of "
     "this block's positions and 'i.block' is its number"},
    {" tl triton ct cuda np torch ",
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
    {" shape size ", "; name the extent in the parameter, as in 'f32 x[N]', and use 'N'"},
    {" to astype static_cast ", "; a cast is written '(f32)x'"},
    {" maximum fmaxf ", "; use 'max', or 'fmax' to ignore NaN"},
    {" minimum fminf ", "; use 'min', or 'fmin' to ignore NaN"},
    {" fabs fabsf ", "; use 'abs'"},
    {" printf device_print ", "; use 'print'"},
    {" atomicAdd atomicMax atomicMin atomicCAS atomicExch ",
     "; declare the tensor 'atomic', then write 'y[i] += v' or, for the old value, "
     "'atomic_add(y[i], v)'"},
    {" __syncthreads barrier debug_barrier ",
     "; a block is one logical thread, so it needs no barriers"},
    {" __shared__ shared ", "; keep data in tiles: the compiler decides what is in shared memory"},
    {" __global__ def ", "; a kernel is written 'kernel name(out f32 y[N], f32 x[N]) { ... }'"},
    {" __device__ __forceinline__ inline static ",
     "; functions are always inlined, and take no qualifiers"},
    {" template typename ", "; generics follow the name, as in 'kernel add<type T>(...)'"},
    {" constexpr ", "; use 'const', or a generic such as 'kernel k<int B = 128>(...)'"},
    {" import from using ", "; a file stands alone, and the built-ins need no import"},
    {" struct typedef enum union class ", "; the only types are the element types"},
    {" let var ", "; use 'auto'"},
    {" True False ", "; use 'true' or 'false'"},
    {" inf Inf ", "; use 'INFINITY'"},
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

const char *ct_habit_advice(const char *name)
{
    char word[CT_MAX_NAME_LENGTH + 3];
    (void)snprintf(word, sizeof word, " %s ", name);
    for (int i = 0; i < CT_COUNT_OF(habits); i++)
        if (strstr(habits[i].names, word))
            return habits[i].advice;
    return NULL;
}
