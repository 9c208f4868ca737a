#!/usr/bin/env python3
"""The passes that choose instructions, and place tiles in registers and shared memory."""

import itertools
import unittest

from gpu_ir import after

TRANSPOSE = """kernel k(out f32 y[N, M], f32 x[M, N]) partition(m: M by 64, n: N by 64)
    { y[n, m] = x[m, n]; }"""
ROW_SUMS = """kernel k(out f32 y[M], bf16 x[M, N]) partition(m: M)
    { f32 t = 0; for (n: N by 4096) t += sum<n>(x[m, n]); y[m] = t; }"""
TWO_LOOPS = """kernel k(out f32 c[M, N], f16 a[2, M, K], f16 b[2, N, K])
    partition(m: M by 128, n: N by 128) {
    f32 t[m, n] = 0;
    for (k: K by 64) t += dot<k>(a[0, m, k], b[0, n, k]);
    for (k: K by 64) t += dot<k>(a[1, m, k], b[1, n, k]);
    c[m, n] = t; }"""
WIDE = """kernel k(out f32 c[M, N], f16 a[M, 64], f16 b[N, 64]) partition(m: M by 64, n: N by 512)
    { axis k: 64; c[m, n] = dot<k>(a[m, k], b[n, k]); }"""
RETRY = """kernel k(out f32 c[M, N], f16 a[M, 64], f16 b[N, 64], f16 more[M, K])
    partition(m: M by 128, n: N by 64) {
    axis d: 64;
    f32 t[m, n] = dot<d>(a[m, d], b[n, d]);
    auto bad = any<n>(isnan(t));
    if (any<m>(bad)) { for (k: K by 32) { %s } }
    c[m, n] = t; }"""
GROUPED = """kernel k(out bf16 y[M, N], bf16 x[M, K], bf16 w[G, N, K], i32 o[G + 1])
    partition(m: segments(o, M) by 128, n: N by 256) {
    f32 t[m, n] = 0;
    for (k: K by 64) t += dot<k>(x[m, k], w[m.segment, n, k]);
    y[m, n] = t; }"""
GRADIENT = """kernel k(out bf16 dw[G, N, K], bf16 dy[M, N], bf16 x[M, K], i32 o[G + 1])
    partition(b: segments(o, M), n: N by 128, k: K by 256) {
    f32 t[n, k] = 0;
    for (m: b.segment_start..b.segment_end by 64) t += dot<m>(dy[m, n], x[m, k]);
    dw[b, n, k] = t; }"""
HANDING_OVER = "reserve commit copy_async acquire mma mma_async release"


def span(buffer):
    start = buffer.number("offset")
    return range(start, start + buffer.number("stages") * buffer.number("bytes"))


def overlap(a, b):
    return span(a).start < span(b).stop and span(b).start < span(a).stop


class Orient(unittest.TestCase):
    def test_operands_are_turned_so_that_weights_stay_in_registers(self):
        ir = after("orient", "attention")
        scores, mix = ir.all("dot")
        self.assertIn("(m = i, n = j, k = d)", scores.text)
        self.assertIn("(m = i, n = d, k = j)", mix.text)

    def test_computed_weights_go_on_the_left(self):
        self.assertIn("wgmma(m = n, n = m,", after("orient", "int4_weights").one("dot").text)

    def test_the_target_decides_the_instruction(self):
        for arch, name in (80, "mma.sync"), (90, "wgmma"), (120, "mma.sync"):
            self.assertIn(f" {name}(", after("orient", "product", arch=arch).one("dot").text)


class Config(unittest.TestCase):
    def test_threads_consumer_groups_and_cluster(self):
        for kernel, defines, arch, wanted in [
            ("product", "BN=256", 90, [256, 1, 1]),
            ("product", "BN=128", 90, [128, 2, 1]),
            ("product", "BN=256 hint.warps=16", 80, [512, 1, 1]),
            ("product", "BN=256", 80, [256, 1, 1]),
            ("product", "BN=128", 80, [128, 1, 1]),
            ("attention", "BK=32", 80, [128, 1, 1]),
            ("attention", "BK=64", 86, [256, 1, 1]),
            ("softmax", "N=32768", 90, [256, 1, 4]),
            ("softmax", "N=32768", 80, [1024, 1, 1]),
        ]:
            with self.subTest(kernel=kernel, defines=defines, arch=arch):
                ir = after("config", kernel, defines, arch)
                found = [ir.number(name) for name in ("threads", "consumer_groups", "cluster")]
                self.assertEqual(found, wanted)

    def test_only_a_product_has_raster_groups(self):
        self.assertEqual(after("config", "product").number("raster_group"), 16)
        self.assertNotIn("raster_group", after("config", "softmax", "N=4096").text)


class DotShapes(unittest.TestCase):
    """The listing shows a dot's shape once `layouts` has given it to the result."""

    def warps(self, *case):
        self.assertEqual(after("dot-shapes", *case).order("dot"), "dot")
        ir = after("layouts", *case)
        return ir.layouts[ir.one("dot").layout].partition("warps ")[2].split()

    def test_warpgroups_share_the_rows(self):
        self.assertEqual(self.warps("product"), ["m:2*16", "m:2*32", "m:2*64"])

    def test_those_left_over_share_the_columns(self):
        self.assertEqual(self.warps(WIDE, "hint.warps=8"), ["m:2*16", "m:2*32", "n:2*256"])

    def test_warps_of_mma_sync_share_both(self):
        self.assertEqual({digit[0] for digit in self.warps("product", "", 80)}, {"m", "n"})


class Segments(unittest.TestCase):
    def test_the_grid_is_persistent_even_without_a_producer(self):
        self.assertNotIn("persistent", after("dot-shapes", GROUPED, arch=80).text)
        self.assertIn("persistent", after("segments", GROUPED, arch=80).text)

    def test_all_warps_scan_once_and_each_role_searches(self):
        ir = after("barriers", GROUPED)
        self.assertEqual(
            ir.order("scan_offsets role for_tiles segment_tile"),
            "scan_offsets role role for_tiles segment_tile for_tiles segment_tile",
        )

    def test_unused_bounds_need_no_scan(self):
        source = "kernel k(out i64 y[G], i32 o[G + 1]) partition(b: segments(o, 9)) { y[b] = b; }"
        self.assertEqual(after("barriers", source).all("scan_offsets"), [])

    def test_a_grouped_product_is_scheduled_as_a_plain_one(self):
        ir = after("barriers", GROUPED)
        self.assertIn("raster_group(16) multicast(n)", ir.text)
        self.assertEqual(ir.buffers[0].number("stages"), 4)
        self.assertTrue(all("inside" in copy.text for copy in ir.all("copy_async")))
        self.assertIn("clipped inside", ir.one("store_async").text)


class Copies(unittest.TestCase):
    def test_a_sum_that_ends_inside_its_tensors_has_clipped_boxes(self):
        for load in after("copies", GRADIENT).all("load"):
            self.assertRegex(load.text, "by_tma .* clipped")
        self.assertIn("multicast(n) multicast(k)", after("multicast", GRADIENT).text)
        self.assertNotIn("clipped", after("copies", "product").all("load")[0].text)

    def test_the_target_decides_the_engine(self):
        for arch, engine in (80, "by_cp_async_ahead"), (90, "by_tma"), (120, "by_tma"):
            ir = after("copies", "int4_weights", arch=arch)
            self.assertIn(f"{engine} swizzle", ir.one("load", "a").text)
            self.assertIn(engine, ir.one("load", "w").text)
            self.assertNotIn("by_", ir.one("load", "s").text)

    def test_tma_needs_aligned_rows(self):
        for load in after("copies", "product", "K=1001").all("load"):
            self.assertNotIn("by_tma", load.text)

    def test_a_loop_without_a_dot_needs_a_hint(self):
        self.assertNotIn("by_", after("copies", ROW_SUMS).one("load").text)
        self.assertIn("by_", after("copies", ROW_SUMS, "hint.stages=4").one("load").text)


class Layouts(unittest.TestCase):
    def test_the_accumulators_layout_spreads_both_ways(self):
        ir = after("layouts", "residual")
        for op in ir.one("store"), ir.one("load", "r"), *ir.all("add"):
            self.assertEqual(op.layout, ir.one("dot").layout)
        self.assertIn(ir.one("dot").layout, ir.layouts)

    def test_without_tma_a_narrow_result_is_stored_in_whole_sectors(self):
        for arch, converts in (80, True), (120, False):
            ir = after("layouts", "product", arch=arch)
            self.assertEqual(ir.one("store").layout != ir.one("dot").layout, converts)

    def test_copied_operands_are_never_held(self):
        for load in after("layouts", "product").all("load"):
            self.assertEqual(load.layout, "")

    def test_lanes_run_along_memory(self):
        ir = after("layouts", "softmax", "N=4096")
        self.assertEqual(len(ir.layouts), 1)
        self.assertRegex(ir.layouts["#0"], r"^lanes n:2\*8 n:2\*16 ")


class Pipelines(unittest.TestCase):
    def test_a_dots_operands_share_a_stage(self):
        ir = after("pipelines", "product")
        self.assertEqual(
            ir.one("for").order(HANDING_OVER),
            "reserve commit copy_async copy_async acquire mma_async release",
        )
        self.assertEqual([buffer.number("bytes") for buffer in ir.buffers], [(128 + 256) * 128])
        a, b = (ir.source(view) for view in ir.one("mma_async").operands[:2])
        self.assertEqual(a.operands + b.operands, [ir.one("acquire").result] * 2)
        self.assertIn("+ 16384", b.text)
        self.assertFalse(ir.all("load dot role"))

    def test_cp_async_has_only_commits(self):
        ir = after("pipelines", "product", arch=80)
        self.assertEqual([buffer.name for buffer in ir.buffers], ["cp_async_pipeline"])
        self.assertEqual(set(ir.order(HANDING_OVER).split()), {"commit", "copy_async", "mma"})

    def test_loads_that_are_used_apart_do_not_share(self):
        ir = after("pipelines", "attention")
        self.assertEqual(len({op.buffer for op in ir.all("commit")}), 3)

    def test_loops_in_sequence_share_a_pipeline(self):
        self.assertEqual([op.buffer for op in after("pipelines", TWO_LOOPS).all("acquire")], [0, 0])


class Conversions(unittest.TestCase):
    def test_a_transpose_goes_through_shared_memory_once(self):
        ir = after("conversions", TRANSPOSE)
        self.assertEqual(ir.order("load write barrier read store"), "load write read store")
        self.assertEqual(ir.one("write").layout, ir.one("load").layout)
        self.assertEqual(ir.one("read").layout, ir.one("store").layout)
        self.assertNotEqual(ir.one("load").layout, ir.one("store").layout)

    def test_a_left_operand_is_packed_and_a_right_one_written(self):
        ir = after("conversions", "both_computed")
        a, b = ir.one("mma_async").operands[:2]
        self.assertEqual((a, b), (ir.one("pack").result, ir.one("write").operands[0]))

    def test_attention_converts_nothing(self):
        self.assertEqual(after("conversions", "attention").order("write read pack"), "pack")


class Scores(unittest.TestCase):
    def test_the_scale_moves_into_the_exponential(self):
        ir = after("scores", "attention")
        scale, exp = ir.one("scale_scores"), ir.one("exp_scores")
        self.assertEqual(ir.source(scale.operands[0]).name, "mma_async")
        self.assertEqual(scale.order("mul"), "mul")
        self.assertEqual(ir.one("reduce.max").operands, [scale.result])
        self.assertEqual([ir.source(x) for x in exp.operands[:2]], [scale, scale])

    def test_a_softmax_without_a_dot_stays(self):
        self.assertEqual(after("scores", "softmax", "N=4096").order("exp exp_scores"), "exp")


class Reductions(unittest.TestCase):
    STEPS = "split_sum reduce.add reduce.max reduce_lanes write_partials read_partials"

    def test_a_running_total_is_finished_after_its_loop(self):
        ir = after("reductions", ROW_SUMS)
        self.assertEqual(
            ir.order(self.STEPS), "split_sum reduce.add reduce_lanes write_partials read_partials"
        )
        self.assertEqual(ir.one("for").order(self.STEPS), "reduce.add")

    def test_a_row_in_one_warp_needs_no_shared_memory(self):
        ir = after("reductions", "attention")
        self.assertEqual(ir.one("for").order(self.STEPS), "reduce.max reduce_lanes reduce.add")
        self.assertFalse(ir.all("write_partials"))

    def test_each_warp_decides_whether_to_skip_masked_work(self):
        ir = after("barriers", RETRY % "if (bad) t += sum<k>((f32)more[m, k]);")
        self.assertIn("per_warp", ir.one("if").text)
        self.assertFalse(ir.all("barrier"))

    def test_the_block_decides_if_other_rows_change_or_take_part(self):
        for body in (
            "t += sum<k>((f32)more[m, k]);",
            "if (!bad) t += sum<k>((f32)more[m, k]);",
            "if (bad) t += sum<m, k>((f32)more[m, k]);",
            "if (bad) t += 1; assert(more[m, k] > 0);",
        ):
            with self.subTest(body):
                ir = after("reductions", RETRY % body)
                self.assertNotIn("per_warp", ir.one("if").text)
                self.assertTrue(ir.all("write_partials"))


class Staging(unittest.TestCase):
    def test_accumulators_get_a_store_buffer(self):
        ir = after("staging", "product", "BN=208")
        self.assertIn("staged", ir.one("store").text)
        buffer = ir.buffers[ir.one("store").buffer]
        self.assertEqual((buffer.name, buffer.number("bytes")), ("store_buffer", 16 * 128))

    def test_other_stores_do_not(self):
        for case in ("product", "", 80), ("product", "N=1001"), ("softmax", "N=4096"):
            self.assertNotIn("staged", after("staging", *case).one("store").text)


class EpilogueLoads(unittest.TestCase):
    def test_a_small_tile_is_loaded_before_the_loop(self):
        self.assertEqual(after("staging", "residual").order("for load"), "for load load")
        ir = after("epilogue-loads", "residual")
        self.assertEqual(ir.order("for load"), "load for")
        self.assertEqual(ir.one("load").tensor, "bias")

    def test_a_large_tile_borrows_the_loops_stages(self):
        ir = after("epilogue-loads", "residual")
        late = [op for op in ir.all("acquire read release") if not op.loop]
        self.assertEqual([op.name for op in late], ["acquire", "read", "release"] * 2)
        self.assertEqual({op.buffer for op in ir.all("acquire")}, {0})
        self.assertEqual({op.tensor for op in ir.one("for").all("prefetch")}, {"r"})

    def test_without_tma_it_stays(self):
        self.assertRegex(after("epilogue-loads", "residual", arch=80).order("for load"), "for load")


class Allocate(unittest.TestCase):
    def test_stages_are_cut_to_fit_the_target(self):
        for arch, stages in (80, 3), (86, 2), (90, 4):
            pipeline = after("allocate", "product", arch=arch).buffers[0]
            self.assertEqual(pipeline.number("stages"), stages)

    def test_four_warps_leave_room_for_a_second_block(self):
        for kernel, defines, stages in [
            ("product", "BN=128 BK=32", 4),
            ("product", "BN=64", 3),
            ("attention", "BK=32", 3),
            ("attention", "BK=64 hint.warps=4", 1),
        ]:
            buffers = after("allocate", kernel, defines, 80).buffers
            found = [x.number("stages") for x in buffers if x.name == "cp_async_pipeline"]
            self.assertEqual(found, [stages])

    def test_a_hint_is_followed(self):
        ir = after("allocate", "product", "hint.stages=2")
        self.assertEqual(ir.buffers[0].number("stages"), 2)

    def test_live_buffers_lie_apart(self):
        for arch in 80, 90:
            buffers = after("allocate", "attention", arch=arch).buffers
            buffers = [buffer for buffer in buffers if buffer.name != "conversion_buffer"]
            self.assertGreater(len(buffers), 1)
            self.assertFalse(any(overlap(*pair) for pair in itertools.combinations(buffers, 2)))
            self.assertEqual({buffer.number("offset") % 1024 for buffer in buffers}, {0})

    def test_loops_in_sequence_share_memory(self):
        first, second = after("allocate", TWO_LOOPS, arch=80).buffers
        self.assertTrue(overlap(first, second))
        self.assertGreaterEqual(min(first.number("stages"), second.number("stages")), 2)


class StoreAsync(unittest.TestCase):
    def test_only_two_consumer_groups_move_the_epilogue_inside(self):
        for defines, inside in ("BN=256", ""), ("BN=128", "cast"):
            ir = after("store-async", "product", defines)
            self.assertEqual(ir.one("store_async").order("cast"), inside)
            self.assertFalse(ir.all("store"))

    def test_a_store_without_room_stays(self):
        ir = after("store-async", "product", "BM=192 BK=128")
        self.assertEqual(ir.buffers[0].number("stages"), 2)
        self.assertEqual(ir.order("store store_async"), "store")
        self.assertNotIn("staged", ir.one("store").text)


if __name__ == "__main__":
    unittest.main()
