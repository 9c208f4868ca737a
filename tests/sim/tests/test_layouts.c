/* Where the matrix instructions and TMA put each element. The positions here are the PTX manual's
 * formulas, element by element, where the simulator works in whole rows. */
#include "harness.h"
#include "isa/formats.h"

enum { A_AT = 0, B_AT = 16384, WORDS_AT = 32768, RESULT_AT = 65536, COLUMNS = 80 };

static uint8_t *const bytes = (uint8_t *)buffer;

static const sim_type operand_types[][2] = {
    {SIM_F16, SIM_F16}, {SIM_BF16, SIM_BF16}, {SIM_TF32, SIM_TF32}, {SIM_S8, SIM_U8},
    {SIM_U8, SIM_S8},   {SIM_E4M3, SIM_E5M2}, {SIM_E5M2, SIM_E4M3},
};

static int size_of(sim_type type)
{
    return sim_types[type].bits / 8;
}

/* Small integers that every float type holds, and the whole range of the integer types. */
static int element(sim_type type, int matrix, int row, int k)
{
    int hash = (int)((uint32_t)(matrix * 7919 + row * 131 + k) * 2654435761u >> 16);
    return type == SIM_U8 ? hash % 256 : type == SIM_S8 ? hash % 256 - 128 : hash % 15 - 7;
}

static void put(sim_type type, int offset, int value)
{
    uint64_t bits = sim_types[type].kind == SIM_FLOAT ? sim_encode(type, value, SIM_NEAREST, false)
                                                      : (uint64_t)value;
    /* The instructions must ignore a tf32's low bits. */
    bits |= type == SIM_TF32 ? 0x1fff : 0;
    memcpy(bytes + offset, &bits, (size_t)size_of(type));
}

/* Each thread gets 32 bytes: A's four registers, and then mma's two of B. */
static void put_fragments(const sim_type types[2], int threads)
{
    int per_word = 4 / size_of(types[0]);
    for (int t = 0; t < threads; t++) {
        for (int i = 0; i < 6 * per_word; i++) {
            int word = i / per_word, is_b = word >= 4;
            int row = is_b ? t % 32 / 4 : t / 32 * 16 + t % 32 / 4 + word % 2 * 8;
            int k = (t % 4 + (is_b ? word - 4 : word / 2) * 4) * per_word + i % per_word;
            put(types[is_b], WORDS_AT + 32 * t + i * size_of(types[0]),
                element(types[is_b], is_b, row, k));
        }
    }
}

static const char load_fragments[] =
    "mad.wide.u32 %d0, %t, 32, %g; ld.global.v4.b32 {%r100, %r101, %r102, %r103}, [%d0+32768];\n"
    "ld.global.v2.b32 {%r104, %r105}, [%d0+32784];\n";

static void run_and_check_product(source *body, const sim_type types[2], int threads, int columns)
{
    for (int i = 0; i < columns / 2; i++)
        append(body, "st.global.b32 [%%gt+%d], %%r%d;\n", RESULT_AT + 512 * i, i);
    expect_success(&(fragment){.body = body->text, .threads = (unsigned)threads});
    for (int t = 0; t < threads; t++) {
        for (int i = 0; i < columns / 2; i++) {
            int row = t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8;
            int column = i / 4 * 8 + t % 4 * 2 + i % 2, sum = 0;
            for (int k = 0; k < 32 / size_of(types[0]); k++)
                sum += element(types[0], 0, row, k) * element(types[1], 1, column, k);
            uint32_t bits = buffer[RESULT_AT / 4 + 128 * i + t];
            assert_int_equal(sim_types[types[0]].kind == SIM_FLOAT ? (int)sim_f32(bits) : (int)bits,
                             sum);
        }
    }
}

static const char *result_name(sim_type type)
{
    return sim_types[type].kind == SIM_FLOAT ? "f32" : "s32";
}

static void mma(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(operand_types); i++) {
        const sim_type *types = operand_types[i];
        put_fragments(types, 32);
        source body = {0};
        append(&body, "%smma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s %s", load_fragments,
               32 / size_of(types[0]), result_name(types[0]), sim_types[types[0]].name,
               sim_types[types[1]].name, result_name(types[0]),
               "{%r0, %r1, %r2, %r3}, {%r100, %r101, %r102, %r103}, {%r104, %r105}, {0, 0, 0, 0};");
        run_and_check_product(&body, types, 32, 8);
    }
}

/* Swizzle<log2(span / 16), 4, 3>, in the manual's notation. */
static int swizzled(int offset, int span)
{
    return offset ^ offset / 128 % (span / 16) * 16;
}

typedef struct {
    int span;
    bool mn_major;
    int start, leading, stride;
} layout;

static layout choose_layout(int span, bool mn_major)
{
    if (mn_major)
        return span == 16 ? (layout){span, true, 0, 128, 256}
                          : (layout){span, true, 0, 16 * span, 8 * span};
    /* A swizzled row holds several steps along K. This is the last. */
    return span == 16 ? (layout){span, false, 0, 128, 384}
                      : (layout){span, false, span - 32, 16, 8 * span};
}

static int position(layout l, int size, int row, int k)
{
    int t = 16 / size, s = l.span / 16, offset;
    if (!l.mn_major)
        offset = row % 8 * l.span + row / 8 * l.stride + k % t * size +
                 k / t * (s == 1 ? l.leading : 16);
    else if (s == 1)
        offset = row % t * size + row / t * l.stride + k % 8 * 16 + k / 8 * l.leading;
    else
        offset =
            row % (t * s) * size + row / (t * s) * l.leading + k % 8 * l.span + k / 8 * l.stride;
    return swizzled(l.start + offset, l.span);
}

/* Lays out one operand, and leaves its descriptor in %d1 or %d2. */
static void put_matrix(source *body, sim_type type, int matrix, layout l)
{
    int at = matrix ? B_AT : A_AT;
    for (int row = 0; row < (matrix ? COLUMNS : 64); row++) {
        for (int k = 0; k < 32 / size_of(type); k++)
            put(type, at + position(l, size_of(type), row, k), element(type, matrix, row, k));
    }
    uint64_t mode = l.span == 128 ? 1 : l.span == 64 ? 2 : l.span == 32 ? 3 : 0;
    uint64_t fields = mode << 62 | (uint64_t)(l.stride / 16) << 32 |
                      (uint64_t)(l.leading / 16) << 16 | (uint64_t)(at + l.start) / 16;
    append(body, "bfe.u32 %%r0, %%s, 4, 14; mad.wide.u32 %%d%d, %%r0, 1, %llu;\n", 1 + matrix,
           (unsigned long long)fields);
}

static void check_wgmma(const sim_type types[2], int span, bool mn_major, bool a_in_registers)
{
    memset(buffer, 0x7f, sizeof buffer);
    source body = {0};
    put_fragments(types, 128);
    put_matrix(&body, types[0], 0, choose_layout(span, mn_major));
    put_matrix(&body, types[1], 1, choose_layout(span, mn_major));
    append(&body, "%smad.lo.u32 %%r0, %%t, 16, %%s; mad.wide.u32 %%d0, %%t, 16, %%g;\n",
           load_fragments);
    for (int offset = 0; offset < WORDS_AT; offset += 128 * 16)
        append(&body, "cp.async.cg.shared.global [%%r0+%d], [%%d0+%d], 16;\n", offset, offset);
    append(&body,
           "cp.async.wait_all; fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;\n"
           "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s {%%r0",
           COLUMNS, 32 / size_of(types[0]), result_name(types[0]), sim_types[types[0]].name,
           sim_types[types[1]].name);
    for (int i = 1; i < COLUMNS / 2; i++)
        append(&body, ", %%r%d", i);
    append(&body, "}, %s, %%d2, 0%s", a_in_registers ? "{%r100, %r101, %r102, %r103}" : "%d1",
           sim_types[types[0]].kind == SIM_FLOAT ? ", 1, 1" : "");
    for (int i = a_in_registers; i < 2 && size_of(types[0]) == 2; i++)
        append(&body, ", %d", mn_major);
    append(&body, ";\nwgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n");
    run_and_check_product(&body, types, 128, COLUMNS);
}

static void wgmma(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(operand_types); i++) {
        for (int span = 16; span <= 128; span *= 2) {
            for (int form = 0; form < (size_of(operand_types[i][0]) == 2 ? 4 : 2); form++)
                check_wgmma(operand_types[i], span, form / 2, form % 2);
        }
    }
}

static void ldmatrix_and_stmatrix(void **state)
{
    (void)state;
    for (int i = 0; i < 256; i++)
        put(SIM_U16, 2 * i, i);
    expect_success(&(fragment){
        .body = "mad.lo.u32 %r9, %t, 16, %s; mad.wide.u32 %d0, %t, 16, %g;\n"
                "cp.async.cg.shared.global [%r9], [%d0], 16; cp.async.wait_all; bar.warp.sync -1;\n"
                "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%r9];\n"
                "st.global.v4.b32 [%d0+512], {%r0, %r1, %r2, %r3};\n"
                "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%r9], {%r0, %r1, %r2, %r3};\n"
                "bar.warp.sync -1; ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%r9];\n"
                "st.global.v4.b32 [%d0+1024], {%r0, %r1, %r2, %r3};\n"
                "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%r0, %r1, %r2, %r3}, [%r9];\n"
                "st.global.v4.b32 [%d0+1536], {%r0, %r1, %r2, %r3};"});
    uint16_t results[4][32][8];
    memcpy(results, buffer, sizeof results);
    for (int t = 0; t < 32; t++) {
        for (int i = 0; i < 8; i++) {
            assert_int_equal(results[1][t][i], i / 2 * 64 + t / 4 * 8 + t % 4 * 2 + i % 2);
            assert_int_equal(results[2][t][i], t / 8 * 64 + i * 8 + t % 8);
            assert_int_equal(results[3][t][i], results[1][t][i]);
        }
    }
}

enum { WIDTH = 40, HEIGHT = 6, DEPTH = 3, PITCH = 48, BOX_HEIGHT = 8, BOX_DEPTH = 2 };

static CUtensorMap map_of_box(int row_words, CUtensorMapSwizzle swizzle, cuuint64_t width)
{
    CUtensorMap map;
    assert_int_equal(
        cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 3, (void *)device_buffer,
                               (cuuint64_t[]){width, HEIGHT, DEPTH},
                               (cuuint64_t[]){4 * PITCH, 4 * PITCH * HEIGHT},
                               (cuuint32_t[]){(cuuint32_t)row_words, BOX_HEIGHT, BOX_DEPTH},
                               (cuuint32_t[]){1, 1, 1}, 0, swizzle, 0, 0),
        CUDA_SUCCESS);
    return map;
}

static uint32_t boxed_value(int x, int y, int z)
{
    bool inside = x >= 0 && x < WIDTH && y >= 0 && y < HEIGHT && z < DEPTH;
    return inside ? (uint32_t)(1 + x + PITCH * (y + HEIGHT * z)) : 0;
}

/* Loads the box at (-4, -1, 1), copies shared memory out, and stores the box at (32, 2, 0). */
static void check_box(CUtensorMapSwizzle swizzle)
{
    int span = 16 << swizzle, row_words = swizzle ? span / 4 : 12;
    int words = row_words * BOX_HEIGHT * BOX_DEPTH;
    for (uint32_t i = 0; i < BUFFER_WORDS; i++)
        buffer[i] = 1 + i;
    CUtensorMap map = map_of_box(row_words, swizzle, WIDTH);
    source body = {0};
    append(&body,
           "@%%first mbarrier.init.shared.b64 [%%s+8192], 1; bar.sync 0;\n"
           "@%%first mbarrier.arrive.expect_tx.shared.b64 _, [%%s+8192], %d;\n%s",
           4 * words,
           "@%first cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
           " [%s], [%map, {-4, -1, 1}], [%s+8192];\n"
           "retry: mbarrier.try_wait.parity.shared.b64 %p0, [%s+8192], 0; @!%p0 bra retry;\n"
           "ld.shared.b32 %r0, [%st]; st.global.b32 [%gt+65536], %r0;\n"
           "@%first cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%map, {32, 2, 0}], [%s];"
           "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
    expect_success(&(fragment){.body = body.text, .threads = (unsigned)words, .map = &map});
    for (int i = 0; i < words; i++) {
        int x = i % row_words, y = i / row_words % BOX_HEIGHT, z = i / row_words / BOX_HEIGHT;
        assert_int_equal(buffer[(RESULT_AT + swizzled(4 * i, span)) / 4],
                         boxed_value(x - 4, y - 1, z + 1));
    }
    for (int i = 0; i < PITCH * HEIGHT * (DEPTH + 1); i++) {
        int x = i % PITCH, y = i / PITCH % HEIGHT, z = i / PITCH / HEIGHT;
        bool stored = x >= 32 && x < WIDTH && y >= 2 && z < BOX_DEPTH;
        assert_int_equal(buffer[i], stored ? boxed_value(x - 36, y - 3, z + 1) : (uint32_t)i + 1);
    }
}

static void tma(void **state)
{
    (void)state;
    for (int swizzle = 0; swizzle <= CU_TENSOR_MAP_SWIZZLE_128B; swizzle++)
        check_box((CUtensorMapSwizzle)swizzle);
}

static void misplaced_boxes(void **state)
{
    (void)state;
    static const struct {
        const char *operands, *message;
    } cases[] = {
        {"[%map, {1, 0, 0}], [%s]", "misaligned TMA box"},
        {"[%map, {0, 0, 0}], [%s+64]", "not a multiple of 128"},
        {"[%map, {0, -1, 0}], [%s]", "negative coordinate"},
        {"[%map, {36, 0, 0}], [%s]", "may write past the tensor"},
        {"[%map, {0, 0, 0}], [%s+65408]", "out-of-bounds shared"},
        {"[%g, {0, 0, 0}], [%s]", "not a tensor map"},
    };
    CUtensorMap map = map_of_box(8, CU_TENSOR_MAP_SWIZZLE_NONE, WIDTH - 1);
    for (size_t i = 0; i < COUNT(cases); i++) {
        source body = {0};
        append(&body, "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group %s;",
               cases[i].operands);
        outcome o = run_fragment(&(fragment){.body = body.text, .threads = 1, .map = &map});
        expect_text(&o, cases[i].message);
        assert_int_not_equal(o.result, CUDA_SUCCESS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mma),
        cmocka_unit_test(wgmma),
        cmocka_unit_test(ldmatrix_and_stmatrix),
        cmocka_unit_test(tma),
        cmocka_unit_test(misplaced_boxes),
    };
    return cmocka_run_group_tests(tests, open_simulator, close_simulator);
}
