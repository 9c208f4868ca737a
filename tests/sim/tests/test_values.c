/* What instructions compute. Expected values follow from the PTX manual. */
#include "harness.h"
#include "isa/formats.h"

#include <stdio.h>

typedef struct {
    const char *code; /* leaves its result in %h0, %r0, %d0 or %p0, as the table says */
    uint64_t expected;
} example;

static void check(const example *examples, size_t count, const char *store)
{
    for (const example *e = examples; e < examples + count; e++) {
        source body = {0};
        append(&body, "%s;\n%s;", e->code, store);
        buffer[0] = buffer[1] = 0;
        expect_success(&(fragment){.body = body.text, .threads = 1});
        uint64_t actual = (uint64_t)buffer[1] << 32 | buffer[0];
        if (actual != e->expected)
            fail_msg("%s gave 0x%llx, not 0x%llx", e->code, (unsigned long long)actual,
                     (unsigned long long)e->expected);
    }
}

static void results_of_16_bits(void **state)
{
    (void)state;
    static const example examples[] = {
        {"add.u16 %h0, 65535, 2", 1},
        {"add.u16 %h1, 65535, 1; shr.u16 %h0, %h1, 1", 0},
        {"shr.s16 %h0, -4, 99", 0xffff},
        {"min.s16 %h0, -1, 1", 0xffff},
        {"mul.hi.u16 %h0, 65535, 65535", 0xfffe},
        {"cvt.rn.f16.f32 %h0, 65519.0", 0x7bff},
        {"cvt.rn.f16.f32 %h0, 65520.0", 0x7c00},
        {"cvt.rz.f16.f32 %h0, 100000.0", 0x7bff},
        {"cvt.rm.f16.f32 %h0, -1.0001", 0xbc01},
        {"cvt.rn.f16.f64 %h0, 0d3FF0020000000001", 0x3c01},
        {"cvt.rn.bf16.f32 %h0, 0f3F818000", 0x3f82},
        {"cvt.rn.bf16.f32 %h0, 0fFFC00000", 0x7fff},
        {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, -0.001953125", 0x7e81},
        {"cvt.rn.satfinite.e5m2x2.f32 %h0, 0fFF800000, 0f7FC00000", 0xfb7f},
        {"cvt.sat.s16.s32 %h0, -40000", 0x8000},
        {"mov.b16 %h1, 0x3c00; add.f16 %h0, %h1, %h1", 0x4000},
        /* 1.5 * 1.0078125 is a tie, which a tiny addend must break downwards. */
        {"mov.b16 %h1, 0x3fc0; mov.b16 %h2, 0x3f81; mov.b16 %h3, 0x8080;"
         "fma.rn.bf16 %h0, %h1, %h2, %h3",
         0x3fc1},
        {"mov.b32 {%h1, %h0}, 0x12345678", 0x1234},
    };
    check(examples, COUNT(examples), "st.global.b16 [%g], %h0");
}

static void results_of_32_bits(void **state)
{
    (void)state;
    static const example examples[] = {
        {"mov.b32 %r1, 0x40003c00; fma.rn.f16x2 %r0, %r1, %r1, %r1", 0x46004000},
        {"mov.b32 %r1, 0x40003f80; fma.rn.bf16x2 %r0, %r1, %r1, %r1", 0x40c04000},
        {"ld.global.nc.L1::no_allocate.b32 %r0, [%g+4]", 0},
        {"mad.lo.s32 %r0, -3, 5, 1", 0xfffffff2},
        {"mul.hi.s32 %r0, -1, 1", 0xffffffff},
        {"mul.wide.s16 %r0, -2, 3", 0xfffffffa},
        {"div.s32 %r0, -7, 2", 0xfffffffd},
        {"div.s32 %r0, 0x80000000, -1", 0x80000000},
        {"rem.s32 %r0, -7, 2", 0xffffffff},
        {"shl.b32 %r0, 1, 32", 0},
        {"shr.u32 %r0, -1, 32", 0},
        {"shr.s32 %r0, -8, 40", 0xffffffff},
        {"bfe.u32 %r0, 0xabcd1234, 28, 8", 0xa},
        {"bfe.s32 %r0, 0xabcd1234, 16, 4", 0xfffffffd},
        {"bfe.s32 %r0, 0xabcd1234, 40, 4", 0xffffffff},
        {"bfi.b32 %r0, 0xfff, 0x12345678, 8, 8", 0x1234ff78},
        {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x7841U", 0x77ff4411},
        {"shf.l.wrap.b32 %r0, 0xf0000000, 1, 36", 0x1f},
        {"shf.r.clamp.b32 %r0, 5, 9, 36", 9},
        {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0xea", 0xea},
        {"clz.b64 %r0, 0", 64},
        {"popc.b32 %r0, -2", 31},
        {"brev.b32 %r0, 6", 0x60000000},
        {"bfind.s32 %r0, -5", 2},
        {"bfind.shiftamt.u32 %r0, 0", 0xffffffff},
        {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 0", 6},
        {"sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 0", 4},
        {"mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0", 0xffffffff},
        {"add.s16x2 %r0, 0x0001ffff, 0x00010001", 0x00020000},
        {"min.s32.relu %r0, -4, 7", 0},
        {"cvt.s32.s8 %r0, 0x180", 0xffffff80},
        {"add.rp.f32 %r0, 1.0, 0f00000001", 0x3f800001},
        {"add.ftz.f32 %r0, 0f00000001, 0f00000001", 0},
        {"add.sat.f32 %r0, 1.0, 0.5", 0x3f800000},
        {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
        {"sub.f32 %r0, 0f7F800000, 0f7F800000", 0x7fffffff},
        {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
        {"max.f32 %r0, 0f7FC00000, 2.0", 0x40000000},
        {"max.NaN.f32 %r0, 0f7FC00000, 2.0", 0x7fffffff},
        {"copysign.f32 %r0, -1.0, 2.0", 0xc0000000},
        {"ex2.approx.ftz.f32 %r0, -130.0", 0},
        {"div.approx.f32 %r0, 0f7F000000, 0f7F000000", 0},
        {"cvt.rzi.s32.f32 %r0, 0f4F000000", 0x7fffffff},
        {"cvt.rzi.u32.f32 %r0, -3.0", 0},
        {"cvt.rzi.s32.f32 %r0, 0f7FC00000", 0},
        {"cvt.rzi.s32.f64 %r0, 0d7FF8000000000000", 0x80000000},
        {"cvt.rni.f32.f32 %r0, 2.5", 0x40000000},
        {"cvt.rz.f32.u64 %r0, -1", 0x5f7fffff},
        {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3f802000},
        {"cvt.rn.bf16x2.f32 %r0, 1.0, 2.0", 0x3f804000},
        {"mov.b16 %h0, 0x7e01; cvt.rn.f16x2.e4m3x2 %r0, %h0", 0x5f001800},
        {"mul.f16x2 %r0, 0x40003c00, 0x42004400", 0x46004400},
        {"st.global.u8 [%g], 0x80; ld.global.s8 %r0, [%g]", 0xffffff80},
        {"st.global.u32 [%g], -5; red.global.min.s32 [%g], 2; atom.global.exch.b32 %r0, [%g], 0",
         0xfffffffb},
        {"atom.global.cas.b32 %r1, [%g], 1, 7; atom.global.cas.b32 %r1, [%g], 0, 9;"
         "ld.global.u32 %r0, [%g]",
         9},
        {"red.global.add.f32 [%g], 0f00000001; ld.global.u32 %r0, [%g]", 0},
        {"mov.b32 %r0, %r1", 0x7fff7fff},
        {"ld.shared.b32 %r0, [%s]", 0x7fff7fff},
    };
    check(examples, COUNT(examples), "st.global.b32 [%g], %r0");
}

static void results_of_64_bits(void **state)
{
    (void)state;
    static const example examples[] = {
        {"mul.wide.s32 %d0, -2, 0x40000000", 0xffffffff80000000},
        {"mul.hi.u64 %d0, -1, -1", 0xfffffffffffffffe},
        {"mul.hi.s64 %d0, -1, -1", 0},
        {"shl.b64 %d0, 3, 63", 0x8000000000000000},
        {"mov.b32 %r1, -2; cvt.s64.s32 %d0, %r1", 0xfffffffffffffffe},
        {"mov.b64 %d1, 0x180000000; cvt.s64.s32 %d0, %d1", 0xffffffff80000000},
        {"mov.b64 %d0, {1, 2}", 0x200000001},
        {"cvt.rzi.u64.f64 %d0, 0d43F0000000000000", 0xffffffffffffffff},
        {"cvt.rp.f64.s64 %d0, 0x20000000000001", 0x4340000000000001},
        {"div.rz.f64 %d0, 1.0, 10.0", 0x3fb9999999999999},
        {"rcp.approx.ftz.f64 %d0, 3.0", 0x3fd5555500000000},
    };
    check(examples, COUNT(examples), "st.global.b64 [%g], %d0");
}

static void predicates(void **state)
{
    (void)state;
    static const example examples[] = {
        {"setp.lt.s32 %p0, -1, 0", 1},
        {"setp.lo.u32 %p0, -1, 0", 0},
        {"add.u16 %h0, 65535, 1; setp.eq.b16 %p0, %h0, 0", 1},
        {"setp.ne.f32 %p0, 0f7FC00000, 1.0", 0},
        {"setp.neu.f32 %p0, 0f7FC00000, 1.0", 1},
        {"setp.num.f64 %p0, 1.0, 2.0", 1},
        {"setp.nan.f64 %p0, 1.0, 2.0", 0},
        {"setp.eq.and.u32 %p0, 1, 1, !%first", 0},
        {"setp.gt.f16x2 %p1|%p0, 0x40000000, 0x3c003c00", 1},
        {"testp.infinite.f32 %p0, 0fFF800000", 1},
        {"mov.pred %p1, -1; xor.pred %p0, %p1, %first", 0},
    };
    check(examples, COUNT(examples), "selp.b32 %r0, 1, 0, %p0; st.global.b32 [%g], %r0");
}

/* The quick conversions agree with the general one at, and on both sides of, every tie. */
static void narrow_formats(void **state)
{
    (void)state;
    static const sim_type types[] = {SIM_F16, SIM_BF16, SIM_E4M3, SIM_E5M2};
    for (size_t i = 0; i < COUNT(types); i++) {
        sim_type type = types[i];
        for (uint32_t bits = 0; bits < 1u << sim_types[type].bits; bits++) {
            double value = sim_decode(type, bits), next = sim_decode(type, bits + 1);
            if (!isnan(value))
                assert_int_equal(sim_encode(type, value, SIM_NEAREST, false), bits);
            if (!isfinite(value) || !isfinite(next))
                continue;
            float tie = (float)((value + next) / 2);
            const float inputs[] = {nextafterf(tie, 0), tie, nextafterf(tie, 2 * tie)};
            const uint32_t expected[] = {bits, bits + bits % 2, bits + 1};
            for (int k = 0; k < 3; k++) {
                assert_int_equal(sim_encode(type, inputs[k], SIM_NEAREST, false), expected[k]);
                if (sim_types[type].bits == 16)
                    assert_int_equal((type == SIM_F16 ? sim_to_f16 : sim_to_bf16)(inputs[k]),
                                     expected[k]);
            }
        }
    }
}

static void lanes_meet_after_diverging(void **state)
{
    (void)state;
    expect_success(&(fragment){.body =
                                   "mov.b32 %r0, 0; mov.b32 %r1, 0; bra test;\n"
                                   "done: shfl.sync.bfly.b32 %r2, %r0, 1, 31, -1;\n"
                                   "shfl.sync.up.b32 %r3|%p1, %t, 2, 0, -1;\n"
                                   "vote.sync.ballot.b32 %r4, %p1, -1; elect.sync _|%p2, -1;\n"
                                   "selp.b32 %r5, 1, 0, %p2; mad.wide.u32 %d0, %t, 16, %g;\n"
                                   "st.global.v4.b32 [%d0], {%r2, %r3, %r4, %r5}; ret;\n"
                                   "again: add.u32 %r1, %r1, 1; add.u32 %r0, %r0, %r1;\n"
                                   "test: setp.lt.u32 %p0, %r1, %t; @%p0 bra again; bra done;"});
    for (uint32_t t = 0; t < 32; t++) {
        uint32_t other = t ^ 1;
        const uint32_t expected[] = {other * (other + 1) / 2, t < 2 ? t : t - 2, ~3u, t == 0};
        assert_memory_equal(&buffer[4 * t], expected, sizeof expected);
    }
}

static void calls_and_tables(void **state)
{
    (void)state;
    expect_success(&(fragment){
        .before = ".const .align 4 .b8 table[8] = {7, 0, 0, 0, 9};\n"
                  ".func (.param .b32 result) pick(.param .b32 x) {\n"
                  ".reg .b32 %r<2>; .reg .b64 %d; ld.param.b32 %r0, [x]; and.b32 %r1, %r0, 1;\n"
                  "mov.u64 %d, table; mad.wide.u32 %d, %r1, 4, %d; ld.const.b32 %r1, [%d];\n"
                  "add.u32 %r1, %r1, %r0; st.param.b32 [result], %r1; ret; }",
        .body = "setp.lt.u32 %p0, %t, 5; @%p0 bra other;\n"
                "{ .param .b32 a; .param .b32 r; st.param.b32 [a], %t; call (r), pick, (a);\n"
                "ld.param.b32 %r0, [r]; } bra done;\n"
                "other: { .param .b32 a; .param .b32 r; st.param.b32 [a], 100;\n"
                "call (r), pick, (a); ld.param.b32 %r0, [r]; }\n"
                "done: st.global.b32 [%gt], %r0;"});
    for (uint32_t t = 0; t < 32; t++)
        assert_int_equal(buffer[t], t < 5 ? 107 : t + (t % 2 ? 9 : 7));
}

static void printing(void **state)
{
    (void)state;
    outcome o = run_fragment(&(fragment){
        .threads = 2,
        .before = ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n"
                  /* "%d%% %.1f\n" */
                  ".global .b8 format[11] = {37, 100, 37, 37, 32, 37, 46, 49, 102, 10};",
        .body = ".local .align 8 .b8 values[16]; .param .b64 a; .param .b64 b; .param .b32 r;\n"
                "st.local.b32 [values], %t; st.local.f64 [values+8], 2.5;\n"
                "cvta.global.u64 %d0, format; cvta.local.u64 %d1, values;\n"
                "st.param.b64 [a], %d0; st.param.b64 [b], %d1; call.uni (r), vprintf, (a, b);"});
    assert_string_equal(o.printed, "0% 2.5\n1% 2.5\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_of_16_bits), cmocka_unit_test(results_of_32_bits),
        cmocka_unit_test(results_of_64_bits), cmocka_unit_test(predicates),
        cmocka_unit_test(narrow_formats),     cmocka_unit_test(lanes_meet_after_diverging),
        cmocka_unit_test(calls_and_tables),   cmocka_unit_test(printing),
    };
    return cmocka_run_group_tests(tests, open_simulator, close_simulator);
}
