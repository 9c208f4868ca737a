/* Programs that the proof must accept, their racing twins, and what it says about them. */
#include "failing_heap.h"
#include "prove_source.h"
#include "testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *clauses, *body;
} example;

typedef enum { ACCEPTED, WITNESSED, UNPROVED } verdict;

#define TILES "partition(i: N by 64)"
#define ROWS "partition(m: M)"
#define GRID "partition(m: M, n: N by 64)"
#define PAIRS "partition(b: B, h: H)"

static char *kernel_source(example e)
{
    char *text;
    assert_true(
        asprintf(&text,
                 "kernel k(inout i32 y[L], inout i32 z[R, C], i32 x[M, N], i32 q[B, H, D],\n"
                 "         i32 pos[P], atomic i32 counter[1], int s, i32 t, f32 alpha)\n"
                 "%s {\n%s\n}\n",
                 e.clauses, e.body) > 0);
    return text;
}

static bool gets_verdict(example e, verdict wanted)
{
    char *text = kernel_source(e);
    proof *p = prove_source(text, NULL);
    bool as_wanted = p->kernel && p->outcome == (wanted == ACCEPTED ? CT_DONE : CT_REFUSED);
    if (wanted != ACCEPTED)
        as_wanted &= strstr(p->messages, wanted == WITNESSED ? "both reach" : "cannot prove") != 0;
    if (!as_wanted)
        print_error("%s { %.300s }\n%s\n", e.clauses, e.body,
                    p->outcome ? p->messages : "accepted");
    proof_destroy(p);
    free(text);
    return as_wanted;
}

static void check_all(const example *examples, int count, verdict wanted)
{
    int wrong = 0;
    for (int i = 0; i < count; i++)
        wrong += !gets_verdict(examples[i], wanted);
    assert_int_equal(wrong, 0);
}

#define CHECK(wanted, ...)                                    \
    do {                                                      \
        static const example examples[] = {__VA_ARGS__};      \
        check_all(examples, CT_COUNT_OF(examples), (wanted)); \
    } while (0)

TEST(affine_indices)
{
    CHECK(ACCEPTED, {"", "y[pos[0]] = y[3];"}, {TILES, "y[i] += 1;"}, {GRID, "z[m, n] = 1;"},
          {GRID, "z[n, m] = 1;"}, {TILES, "y[N - 1 - i] = 1;"},
          {TILES, "y[2 * i] = 1; y[2 * i + 1] = 1;"}, {TILES, "y[i] = 1; y[N + i] = 1;"},
          {TILES, "y[i.block] = 1;"}, {TILES, "y[i.end - 1] = 1;"}, {TILES, "y[s + i] = 1;"},
          {TILES, "y[i.start + 63 - i.lane] = 1;"}, {TILES, "y[2 * i] = y[2 * i + 3];"},
          {TILES, "for (j: i.start..i.end) y[j] = 1;"}, {TILES, "y[i] = y[N + 5];"},
          {TILES, "y[i] = 1; y[-1] = 1; y[L] = 1;"}, {"partition(i: s..N by 7)", "y[i - s] = 1;"},
          {"partition(m: 1, n: N)", "y[n] = 1;"}, {ROWS, "z[m, z[m, 0]] = 1;"},
          {ROWS, "axis d: 128; y[m * 128 + d] = 1;"}, {ROWS, "axis d: 64; y[m * 1000000 + d] = 1;"},
          {ROWS, "counter[0] = 1;"});
    CHECK(WITNESSED, {GRID, "y[m] = 1;"}, {TILES, "y[i] = y[i + 1];"}, {TILES, "y[i.lane] = 1;"},
          {TILES, "y[i] = 1; y[N - 1 + i] = 1;"}, {TILES, "y[i.end] = 1; y[i] = 1;"},
          {TILES, "y[i] = 1; y[i.block] = 1;"}, {GRID, "z[m, n] = z[n, m];"},
          {ROWS, "for (k: N) y[m + k] = 1;"}, {ROWS, "for (k: s) y[m + k] = 1;"},
          {ROWS, "axis d: 129; y[m * 128 + d] = 1;"}, {TILES, "y[i] = y[s + i];"},
          {TILES, "y[i] = y[0];"}, {ROWS, "y[m * s] = 1;"});
}

TEST(division_and_bits)
{
    CHECK(ACCEPTED, {TILES, "y[i / 2] = 1;"}, {TILES, "y[i >> 6] = 1;"},
          {TILES, "z[i / 100, i % 100] = 1;"}, {TILES, "z[i / H, i % H] = 1;"},
          {TILES, "z[i / s, i % s] = 1;"}, {TILES, "y[i ^ 1] = y[i];"}, {TILES, "y[i & ~7] = 1;"},
          {ROWS, "axis d: 256; y[m << 8 | d] = 1;"}, {TILES, "y[cdiv(i + 1, 2)] = 1;"},
          {ROWS, "axis d: 64; y[m * 64 + (d ^ (m & 7))] = 1;"}, {TILES, "y[abs(-i)] = 1;"},
          {ROWS, "y[m * 8 + (x[m, 0] & 7)] = 1;"}, {ROWS, "y[m * 8 + clamp(x[m, 0], 0, 7)] = 1;"});
    CHECK(WITNESSED, {"partition(i: N by 63)", "y[i / 2] = 1;"}, {TILES, "y[i % 64] = 1;"},
          {TILES, "y[i >> 7] = 1;"}, {TILES, "y[i ^ 64] = y[i];"}, {TILES, "y[i / H] = 1;"},
          {"partition(i: -4..4 by 4)", "y[i / 2 + 9] = 1;"}, {TILES, "y[cdiv(i, 2)] = 1;"},
          {TILES, "y[min(i, 100)] = 1;"}, {TILES, "y[abs(i - 70)] = 1;"}, {ROWS, "y[m | 1] = 1;"});
}

TEST(wrapping)
{
    CHECK(ACCEPTED, {"partition(i: 256 by 64)", "y[(u8)i] = 1;"},
          {"requires(N <= 1000000) " TILES, "y[(i32)i * 2] = 1;"},
          {"partition(m: 4)", "y[m * 4611686018427387904] = 1;"},
          {ROWS, "y[m * 6364136223846793005] = 1;"});
    CHECK(WITNESSED, {TILES, "y[(u8)i] = 1;"}, {TILES, "y[(i32)i] = 1;"},
          {"partition(m: 5)", "y[m * 4611686018427387904] = 1;"}, {ROWS, "y[m << 62] = 1;"},
          {"partition(m: 3)", "y[(i32)m << 31] = 1;"},
          {"partition(m: 2)", "if (s + m < s || m == 0) y[0] = 1;"});
}

TEST(mixed_radix)
{
    CHECK(ACCEPTED, {PAIRS, "y[b * H + h] += 1;"}, {PAIRS, "y[h * B + b] = 1;"},
          {"partition(b: B)", "axis h: H; y[b * H + h] = 1;"},
          {"partition(b: B)", "for (h: H by 32) y[H * b + h] = 1;"},
          {"partition(b: B)", "for (j: b * H..(b + 1) * H) y[j] = 1;"},
          {PAIRS, "axis d: D; y[(b * H + h) * D + d] += 1;"},
          {PAIRS, "axis d: D; y[b * H * D + h * D + d] = 1;"},
          {PAIRS, "axis d: D; for (n: N) y[((b * H + h) * D + d) * N + n] = 1;"},
          {PAIRS, "axis d: D; for (n: N) y[b * H * D * N + h * D * N + d * N + n] = 1;"},
          {PAIRS, "axis d: 128; y[(b * H + h) * 128 + d] = 1;"},
          {PAIRS, "y[b * (H + 1) + h + 1] = 1;"},
          {PAIRS, "y[b * 2 * H + h] = 1; y[b * 2 * H + H + h] = 1;"},
          {PAIRS, "y[2 * b * H + h] = 1; y[(2 * b + 1) * H + h] = 1;"},
          {"requires(s >= H) " PAIRS, "y[b * s + h] = 1;"}, {GRID, "y[m * N + n] = 1;"},
          {"partition(b: B, g: D)", "for (r: H / D) z[b, g * (H / D) + r] = 1;"},
          {ROWS, "for (j: min(pos[m], N)) y[m * N + j] = 1;"},
          {ROWS, "for (j: N) y[j * M + m] = 1;"}, {ROWS, "y[m * m] = 1;"},
          {ROWS, "for (j: 2 * m + 1) y[m * m + j] = 1;"},
          {"requires(M <= 1000000000) " ROWS, "for (j: m + 1) y[m * (m + 1) / 2 + j] = 1;"});
    CHECK(WITNESSED, {PAIRS, "y[b * D + h] = 1;"}, {PAIRS, "y[b * (H - 1) + h] = 1;"},
          {"partition(b: B)", "for (h: H + 1) y[b * H + h] = 1;"}, {PAIRS, "y[b * h] = 1;"},
          {PAIRS, "axis d: D; y[(b * H + h) * N + d] = 1;"},
          {PAIRS, "y[b * H + h] = y[h * B + b];"}, {"partition(m: -1..M)", "y[m * m] = 1;"},
          {ROWS, "y[m * (m - 1)] = 1;"}, {ROWS, "for (j: 2 * m + 2) y[m * m + j] = 1;"});
}

TEST(data)
{
    CHECK(ACCEPTED, {TILES, "y[pos[0] + i] = 1;"}, {GRID, "z[m, pos[m] + n] = 1;"},
          {TILES, "y[pos[0] + 2 * i] = 1; y[pos[0] + 2 * i + 1] = 1;"},
          {TILES, "axis j: P; y[sum<j>(pos[j]) + i] = 1;"}, {TILES, "y[(int)(alpha * 3) + i] = 1;"},
          {TILES, "int base = 0; for (j: P) base += pos[j]; y[base + i] = 1;"},
          {GRID, "int base = 0; for (j: m) base += pos[j]; z[m, base + n] = 1;"});
    CHECK(WITNESSED, {ROWS, "y[pos[m]] = 1;"}, {TILES, "y[x[0, i]] = 1;"},
          {TILES, "for (j: 2) y[pos[j] + j + i] = 1;"});
    CHECK(
        UNPROVED, {ROWS, "y[pos[m] + m] = 1;"}, {TILES, "for (j: 2) y[pos[j] + i] = 1;"},
        {TILES, "axis j: 2; y[pos[j] + i] = 1;"}, {TILES, "y[z[0, 0] + i] = 1;"},
        {TILES, "y[counter[0] + i] = 1;"}, {ROWS, "y[atomic_add(counter[0], 1) + m] = 1;"},
        {TILES, "y[sum<i>(pos[i]) + i] = 1;"}, {TILES, "y[count<i>(i >= 0) + i] = 1;"},
        {ROWS, "int base = 0; for (j: m) base += pos[j]; y[base + m] = 1;"},
        {ROWS, "int base = 0; for (j: P) { if (j == m) break; base += pos[j]; } y[base + m] = 1;"},
        {ROWS, "int base = 0; for (j: P) { y[base + m] = 1; base = pos[j]; }"},
        {ROWS, "axis j: P; int base = 0; if (m > 0) base = sum<j>(pos[j]); y[base + m] = 1;"});
}

TEST(conditions)
{
    CHECK(ACCEPTED, {GRID, "if (n.block == 0) y[m] = 1;"}, {GRID, "if (n.end == N) y[m] = 1;"},
          {GRID, "if (n.block != 0) return; y[m] = 1;"},
          {GRID, "if (n.block > 0) z[m, n] = 1; else y[m] = 1;"},
          {GRID, "bool first = false; if (n.start < 1) first = pos[0] > 0; if (first) y[m] = 1;"},
          {GRID, "if (n.block == pos[m]) y[m] = 1;"},
          {GRID, "if (alpha > 0 && !n.block) y[m] = 1;"},
          {GRID, "for (j: 4) { if (n.block != j) continue; y[4 * m + j] = 1; }"},
          {GRID, "for (j: P) { if (n.block > 0) break; y[m] = 1; }"},
          {TILES, "if (i.lane < 63) y[i + 1] = 1; y[i] = 2;"},
          {TILES, "if (i < 64) y[i % 64] = 1;"}, {TILES, "y[i < 100 ? i : i + 5] = 1;"},
          {TILES, "if (i.lane == 0) y[i / 63] = 1;"}, {"requires(N <= 64) " GRID, "y[m] = 1;"},
          {"requires(H % 64 == 0) " TILES, "y[(i + H) / 64] = 1;"},
          {"requires(s > 0) " ROWS, "y[m * s] = 1;"}, {GRID, "for (j: n.block..1) y[m] = 1;"},
          {PAIRS, "if (b < h) z[b, h] = z[h, b];"});
    CHECK(WITNESSED, {GRID, "if (n.block <= 1) y[m] = 1;"},
          {GRID, "if (n.block == 0) return; y[m] = 1;"},
          {GRID, "if (n.block == 0) y[m] = 1; if (n.block == 1) y[m] = 1;"},
          {GRID, "if (n.block == 0 || s == 3) y[m] = 1;"},
          {GRID, "for (j: 4) if (n.block == j) y[m] = 1;"},
          {"requires(N <= 65) " GRID, "y[m] = 1;"}, {TILES, "if (i.lane < 63) y[i] = y[i + 1];"},
          {TILES, "y[i < 64 ? i + 1 : i] = 1;"});
}

TEST(counted_loops)
{
    CHECK(ACCEPTED, {ROWS, "for (int j = 0; j < N; j++) y[m * N + j] = 1;"},
          {ROWS, "for (i32 j = 0; j < 8; j++) y[m * 8 + j] = 1;"},
          {ROWS, "for (int j = 7; j >= 0; j--) y[m * 8 + j] = 1;"},
          {ROWS, "for (int j = m; j < L; j += M) y[j] = 1;"},
          {ROWS, "int j = m; while (j < L) { y[j] = 1; j += M; }"},
          {ROWS, "for (int j = m; j < L; j += M) { if (pos[j] < 0) break; y[j] += 1; }"},
          {ROWS, "int at = m * 8; for (j: 8) { y[at] = 1; at += 1; }"},
          {ROWS, "int at = m; for (j: N) { y[at] = 1; at += M; }"},
          {TILES, "int at = 0; for (j: M) { y[at + i] = 1; at += N; }"},
          {ROWS, "int at = m * N; for (j: N) { y[at] = 1; at += 1; }"},
          {PAIRS, "int at = b * H * D + h; for (j: D) { y[at] = 1; at += H; }"},
          {ROWS, "for (int j = 0; j < 8; j++) { if (pos[j] < 0) continue; y[m * 8 + j] = 1; }"});
    CHECK(WITNESSED, {ROWS, "for (int j = 0; j <= N; j++) y[m * N + j] = 1;"},
          {ROWS, "for (int j = m; j < L; j += 5) y[j] = 1;"},
          {ROWS, "int j = 0; do { y[m * 8 + j] = 1; j++; } while (j < 9);"},
          {ROWS, "int at = m; for (j: N) { y[at] = 1; at += P; }"},
          {ROWS, "int at = m * 8; for (j: 9) { y[at] = 1; at += 1; }"});
    CHECK(UNPROVED, {"partition(m: 2)", "for (i8 j = 0; j < 8; j -= 100) y[m * 100 + j] = 1;"});
}

static bool accepts_unflattening(const char *indices)
{
    char *text;
    assert_true(
        asprintf(&text,
                 "kernel k(out i32 y[A, B, C, D]) partition(i: A * B * C * D by 64) { y[%s] = 1; }",
                 indices) > 0);
    proof *p = prove_source(text, NULL);
    assert_non_null(p->kernel);
    bool is_accepted = p->outcome == CT_DONE;
    proof_destroy(p);
    free(text);
    return is_accepted;
}

TEST(unflattened_indices)
{
    assert_true(accepts_unflattening("i / (B * C * D), i / (C * D) % B, i / D % C, i % D"));
    assert_true(accepts_unflattening("0, i / (D * C), i / D % C, i % D"));
    assert_true(accepts_unflattening("0, i / (3 * C), i / 3 % C, i % 3"));
    assert_false(accepts_unflattening("0, i / (B * D), i / D % C, i % D"));
    assert_false(accepts_unflattening("0, i / (C * D), i / C % C, i % D"));
    assert_false(accepts_unflattening("0, i / (6 * C), i / 3 % C, i % 3"));
}

static void expect_messages(const char *text, const char *expected)
{
    proof *p = prove_source(text, NULL);
    assert_string_equal(p->messages, expected);
    proof_destroy(p);
}

#define FLAT "partition(p: cdiv(M, 128) * cdiv(N, 64))"
#define COUNTS "int rows = cdiv(M, 128), columns = cdiv(N, 64);"
#define GROUPS(size)                                                         \
    "int group = p / (" size " * columns), rest = p % (" size " * columns);" \
    "int first = group * " size ", height = min(rows - first, " size ");"
#define TILE_AT(row, column) \
    "axis m: (" row ") * 128..M by 128; axis n: (" column ") * 64..N by 64; z[m, n] += 1;"
#define SWIZZLED TILE_AT("first + rest % height", "rest / height")

TEST(swizzles)
{
    CHECK(ACCEPTED, {FLAT, COUNTS GROUPS("8") SWIZZLED},
          {FLAT, COUNTS GROUPS("8") TILE_AT("first + p % height", "rest / height")},
          {FLAT, COUNTS GROUPS("8") "rest = p - first * columns;" SWIZZLED},
          {FLAT, COUNTS GROUPS("8") "height = group == rows / 8 ? rows % 8 : 8;" SWIZZLED},
          {FLAT, COUNTS GROUPS("8") "y[(first + rest % height) * columns + rest / height] = p;"},
          {FLAT, COUNTS GROUPS("8") SWIZZLED "z[m, n] = z[m.start, n];"},
          {"requires(s > 0) " FLAT, COUNTS GROUPS("s") SWIZZLED},
          {"partition(a: M by 128, b: N by 64)",
           COUNTS "int p = a.block * columns + b.block;" GROUPS("8") SWIZZLED},
          {"partition(a: cdiv(M, 128), b: cdiv(N, 64))",
           COUNTS "int p = b * rows + a;" GROUPS("8") SWIZZLED},
          {"partition(b: B)",
           COUNTS "for (int p = b; p < rows * columns; p += B) {" GROUPS("8") SWIZZLED "}"});
    CHECK(WITNESSED, {FLAT, COUNTS GROUPS("8") "first = group;" SWIZZLED},
          {FLAT, COUNTS GROUPS("8") "height = min(rows - first, 9);" SWIZZLED},
          {FLAT, COUNTS GROUPS("8") TILE_AT("first + rest % height", "rest / 8")});
}

#define RAGGED "partition(i: segments(pos, M) by 64)"
#define WHOLE "partition(b: segments(pos, M))"

TEST(segments)
{
    CHECK(ACCEPTED, {RAGGED, "y[i] += 1;"}, {RAGGED, "z[i.segment, i.block] = 1;"},
          {RAGGED, "z[i.segment, i - i.segment_start] = 1;"},
          {RAGGED, "y[i.segment_start + i.block * 64 + i.lane] = y[i];"},
          {RAGGED, "y[i.segment_end - 1 - (i - i.segment_start)] = 1;"},
          {RAGGED, "if (i.block == 0) y[i.segment] = 1;"},
          {RAGGED, "if (i.end == i.segment_end) y[i.segment] = 1;"},
          {RAGGED, "y[i.segment_start / 64 + i.segment + i.block] = 1;"},
          {RAGGED, "y[i + i.segment] = 1;"}, {RAGGED, "axis d: D; y[i * D + d] = 1;"},
          {RAGGED, "for (j: i.start..i.end by 16) y[j] = 1;"},
          {"partition(h: H, i: segments(pos, M) by 64)", "y[h * M + i] = 1;"},
          {"partition(i: segments(pos, M) by 8, j: segments(pos, N) by 4)", "z[i, j] = 1;"},
          {WHOLE, "y[b] = 1;"}, {WHOLE, "for (j: b.segment_start..b.segment_end by 4) y[j] += b;"},
          {WHOLE, "for (int j = b.segment_end - 1; j >= b.segment_start; j--) y[j] = 1;"},
          {WHOLE, "for (j: b.segment_end - b.segment_start) y[b.segment_start + j] = 1;"},
          {WHOLE, "for (j: b.segment_start + 1..b.segment_end) y[j] += y[j - 1];"},
          {WHOLE, "for (j: b.segment_start * D..b.segment_end * D by 8) y[j] = 1;"},
          {WHOLE, "axis j: b.segment_start..b.segment_end by 8; y[j] = 1;"},
          {WHOLE, "if (b.segment_start < b.segment_end) y[b.segment_end - 1] = 1;"},
          {"partition(b: segments(pos, M), h: H)",
           "for (j: b.segment_start..b.segment_end by 4) y[j * H + h] = 1;"});
    CHECK(WITNESSED, {RAGGED, "y[i.segment] = 1;"}, {RAGGED, "y[i.block] = 1;"},
          {RAGGED, "y[i - i.segment_start] = 1;"}, {RAGGED, "y[i.start / 64] = 1;"},
          {RAGGED, "axis d: 64; y[i.start + d] = 1;"}, {RAGGED, "y[i] = y[i.segment_start];"},
          {RAGGED, "y[pos[i.segment] + i - i.segment_start] = 1;"},
          {WHOLE, "y[b.segment_start] = 1;"}, {WHOLE, "for (j: pos[b]..pos[b + 1]) y[j] = 1;"},
          {WHOLE, "for (j: b.segment_start..b.segment_end + 1) y[j] = 1;"},
          {WHOLE, "for (j: b.segment_start..b.segment_end) y[j] += y[j - 1];"},
          {"partition(a: segments(pos, M), b: segments(pos, N))",
           "for (j: a.segment_start..a.segment_end) y[j] = 1;"});
}

static void assert_says(const char *source, const char *wanted)
{
    proof *p = prove_source(source, NULL);
    if (wanted ? !strstr(p->messages, wanted) : p->outcome != CT_DONE)
        fail_msg("%s\n%s", source, p->messages);
    proof_destroy(p);
}

TEST(messages_about_segments_and_divisors)
{
#define SIGNATURE "kernel k(out i32 y[M], u8 offsets[P], int s) "
    assert_says(SIGNATURE "partition(i: segments(offsets, M) by 4) { y[i.segment] = 1; }",
                "blocks (i.segment = 0, i.block = 0) and (i.segment = 0, i.block = 1) both reach "
                "y[0] when M = 5, P = 2, s = 0, offsets = {0, 5}\n"
                "case.tile: note: every tile of a segment has the same 'i.segment'");
    assert_says(SIGNATURE "partition(b: segments(offsets, M)) "
                          "{ for (j: offsets[b]..offsets[b + 1]) y[j] = 1; }",
                "'offsets' can hold anything, in any order");
    assert_says("simt " SIGNATURE "partition(i: segments(offsets, M) by 32) { y[i] = 1; }",
                "test 'i' against 'i.segment_end'");
    assert_says("simt " SIGNATURE "partition(i: segments(offsets, M) by 32) "
                "{ if (i < i.segment_end) y[i] = 1; }",
                NULL);
    assert_says("kernel k(out i32 z[R, C], int M, int N, int s) " FLAT
                "{" COUNTS GROUPS("s") "z[first + rest % height, rest / height] = 1; }",
                "this divisor may be negative");
}

TEST(messages_name_both_accesses)
{
    expect_messages(
        "kernel k(inout f32 y[N]) " TILES " {\nauto v = y[i + 1];\ny[i] = v;\n}",
        "case.tile:3:1: error: a block may read an element of 'y' that another block writes\n"
        "y[i] = v;\n^~~~\n"
        "case.tile:2:10: note: the read is here\n"
        "auto v = y[i + 1];\n         ^~~~~~~~\n"
        "case.tile: note: blocks (i.block = 1) and (i.block = 0) both reach y[64] when N = 65\n");
    expect_messages(
        "kernel k(out f32 y[M], f32 x[M, N]) " GRID " {\ny[m] = 1;\n}",
        "case.tile:2:1: error: two blocks may write the same element of 'y'\n"
        "y[m] = 1;\n^~~~\n"
        "case.tile: note: blocks (m = 0, n.block = 0) and (m = 0, n.block = 1) both reach y[0] "
        "when M = 1, N = 65\n"
        "case.tile: note: the index does not depend on 'n': loop over it instead of partitioning "
        "it, let only one block along it write, or declare 'y' as 'atomic'\n");
}

TEST(merged_tensors)
{
    static const uint8_t same_as[CT_MAX_PARAMS] = {0, 0};
    static const struct {
        const char *body;
        ct_outcome outcome;
    } cases[] = {
        {"y[i] = x[i];", CT_DONE},
        {"y[i] = x[N - 1 - i];", CT_REFUSED},
        {"y[x[0] + i] = 1;", CT_REFUSED},
    };
    for (int i = 0; i < CT_COUNT_OF(cases); i++) {
        char text[200];
        snprintf(text, sizeof text, "kernel k(out i32 y[N], i32 x[N]) " TILES "{%s}",
                 cases[i].body);
        proof *apart = prove_source(text, NULL), *merged = prove_source(text, same_as);
        assert_int_equal(apart->outcome, CT_DONE);
        assert_int_equal(merged->outcome, cases[i].outcome);
        proof_destroy(apart);
        proof_destroy(merged);
    }
}

TEST(merged_tensors_have_one_shape)
{
    static const uint8_t same_as[CT_MAX_PARAMS] = {0, 0, 0};
    static const struct {
        const char *kernel, *witness;
    } cases[] = {
        {"(out f32 y[N], f32 x[M]) " TILES "{ y[i] = x[i % M]; }", NULL},
        {"(f32 x[M], out f32 y[N]) " TILES "{ y[i] = x[min(i, M - 1)]; }", NULL},
        {"(out f32 y[N], f32 x[M], f32 w[K]) " TILES "{ y[i] = x[i % K] + w[i + N - M]; }", NULL},
        {"(out f32 y[512], f32 x[M]) partition(i: 512 by 64) { y[i] = x[i % M]; }", NULL},
        {"(out f32 y[2 * N], f32 x[M], int N) " TILES "{ y[i] = x[i % M] + x[M / 2 + i]; }", NULL},
        {"(out f32 y[M, N], f32 x[R, C]) " GRID "{ y[m, n] = x[m % R, n % C]; }", NULL},
        {"(out f32 y[M, N], f32 x[R, C]) partition(i: M * N by 64)"
         "{ y[i / N, i % N] = x[i / C, i % C]; }",
         NULL},
        {"(out f32 y[N], f32 x[M]) " TILES "{ y[i] = x[(i + 1) % M]; }", "N = 65, M = 65"},
        {"(out f32 y[M, N], f32 x[R, C]) " GRID "{ y[m, n] = x[m % C, n]; }", "R = 2, C = 1"},
    };
    for (int i = 0; i < CT_COUNT_OF(cases); i++) {
        char text[300];
        snprintf(text, sizeof text, "kernel k%s", cases[i].kernel);
        /* A scalar stands for itself. */
        proof *p = prove_source(text, strstr(text, "int N") ? (uint8_t[]){0, 0, 2} : same_as);
        if (cases[i].witness ? !strstr(p->messages, cases[i].witness) : p->outcome != CT_DONE)
            fail_msg("%s\n%s", text, p->messages);
        proof_destroy(p);
    }
}

/* `line` takes one number, up to twice. */
static void check_repeated(const char *first, const char *line, int count, const char *last,
                           verdict wanted)
{
    char *body;
    size_t size;
    FILE *out = open_memstream(&body, &size);
    fputs(first, out);
    for (int i = 0; i < count; i++)
        fprintf(out, line, i, i);
    fputs(last, out);
    fclose(out);
    assert_true(gets_verdict((example){TILES, body}, wanted));
    free(body);
}

/* With one query for each pair, these would exhaust the bound on work. */
TEST(large_kernels)
{
    check_repeated("", "y[1000 * i + %d] += 1;\n", 1000, "", ACCEPTED);
    check_repeated("", "y[1000 * i + %d] += 1;\n", 1001, "", WITNESSED);
    check_repeated("", "y[i + %d * N] = 1;\n", 500, "", ACCEPTED);
    check_repeated("", "if (pos[%d] > 0) y[500 * i + %d] = 1;\n", 500, "", ACCEPTED);
    check_repeated("", "z[i, pos[%d] * s] = %d;\n", 1000, "", ACCEPTED);
    check_repeated("auto at = i;", "at += %d;\n", 5000, "y[at] = 1;", ACCEPTED);
    check_repeated("auto at = i;", "at = at * at / 3 + %d;\n", 2000, "z[i / 2, at] = 1;", ACCEPTED);
    check_repeated("", "if (pos[%d] != s && s != %d) return;\n", 12,
                   "if (i.block == 0 || i.block == 1) y[i.block] = 1;", ACCEPTED);
}

TEST(work_is_bounded)
{
    check_repeated("auto at = i;", "at = (at * 6364136223846793005 + %d) ^ (at >> 3);\n", 40,
                   "y[at] = 1;", UNPROVED);
}

TEST(contract_follows_the_signature)
{
    proof *p = prove_source("kernel k(out f32 y[M, cdiv(N, 4)], f32 x[M, N], i32 first)\n"
                            "requires(N % 2 == 0) partition(m: first..M, n: N / 4 by 8)\n"
                            "{ axis j: N; y[m, n] = sum<j>(x[m, j]); }",
                            NULL);
    const ct_contract *contract = p->contract;
    assert_non_null(contract);
    int64_t extents[] = {5, 10};
    ct_bits scalars[] = {0, 0, ct_bits_from_int(CT_I32, -2)}, values[CT_MAX_TERMS];
    evaluate_terms(contract, extents, scalars, values);
    assert_string_equal(contract->extent_names[1], "N");
    assert_int_equal(values[contract->params[0].extent_terms[1]], 3);
    assert_int_equal(contract->partition_count, 2);
    assert_int_equal((int64_t)values[contract->partition[0].lo_term], -2);
    assert_int_equal(contract->partition[0].width, 1);
    assert_int_equal(values[contract->partition[1].hi_term], 2);
    assert_int_equal(contract->partition[1].width, 8);
    assert_int_equal(contract->whole_axis_count, 1);
    assert_int_equal(values[contract->whole_axes[0].hi_term], 10);
    assert_int_equal(contract->condition_count, 1);
    assert_null(failed_condition(contract, extents, scalars));
    extents[1] = 11;
    assert_string_equal(failed_condition(contract, extents, scalars), "N % 2 == 0");
    proof_destroy(p);
}

TEST(contract_keeps_products_from_wrapping)
{
    proof *p = prove_source(
        "kernel k(out f32 y[L], int B, int H) partition(b: B) { for (h: H) y[b * H + h] = 1; }",
        NULL);
    assert_non_null(p->contract);
    int64_t extents[] = {100};
    assert_null(failed_condition(p->contract, extents, (ct_bits[]){0, 1 << 28, 1 << 28}));
    /* Blocks 0 and 4 would both write y[0]. */
    assert_non_null(failed_condition(p->contract, extents, (ct_bits[]){0, 5, UINT64_C(1) << 62}));
    proof_destroy(p);

    p = prove_source("kernel k(out f32 y[L], int K) partition(m: L) { int at = m; for (k: K) { "
                     "y[at] = 1; at += L; } }",
                     NULL);
    assert_non_null(p->contract);
    assert_null(failed_condition(p->contract, extents, (ct_bits[]){0, 1 << 28}));
    assert_non_null(failed_condition(p->contract, extents, (ct_bits[]){0, UINT64_C(1) << 60}));
    proof_destroy(p);
}

TEST(every_allocation_may_fail)
{
    char *text = kernel_source((example){PAIRS, "for (int j = 0; j < 4; j++) z[b * H + h, j] = 1;"
                                                "y[b * D + h] = 1;"});
    for (long successes = 0;; successes++) {
        heap_fail_after(successes);
        proof *p = prove_source(text, NULL);
        bool failed = heap_has_failed();
        assert_true(p->outcome == CT_REFUSED || (failed && p->outcome == CT_OUT_OF_MEMORY));
        proof_destroy(p);
        assert_int_equal(heap_live_blocks(), 0);
        if (!failed)
            break;
    }
    heap_fail_after(-1);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(affine_indices),
        cmocka_unit_test(division_and_bits),
        cmocka_unit_test(wrapping),
        cmocka_unit_test(mixed_radix),
        cmocka_unit_test(data),
        cmocka_unit_test(conditions),
        cmocka_unit_test(counted_loops),
        cmocka_unit_test(unflattened_indices),
        cmocka_unit_test(swizzles),
        cmocka_unit_test(segments),
        cmocka_unit_test(messages_about_segments_and_divisors),
        cmocka_unit_test(messages_name_both_accesses),
        cmocka_unit_test(merged_tensors),
        cmocka_unit_test(merged_tensors_have_one_shape),
        cmocka_unit_test(large_kernels),
        cmocka_unit_test(work_is_bounded),
        cmocka_unit_test(contract_follows_the_signature),
        cmocka_unit_test(contract_keeps_products_from_wrapping),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
