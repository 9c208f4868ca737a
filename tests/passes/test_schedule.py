#!/usr/bin/env python3
"""The passes that give warps their roles, overlap their work, and synchronise them."""

import unittest

from gpu_ir import after

FILLING = "reserve commit copy_async"
MEETING = "barrier_wait barrier_arrive"


def consumers(ir):
    return ir.all("for_tiles")[-1]


def main_loop(ir):
    """The last loop that multiplies."""
    return [op.loop for op in ir.all("mma mma_async") if op.loop][-1]


def rows(body, y="inout f32 y[M, 4096]"):
    return f"kernel k({y}, f32 x[M, 4096]) partition(m: M) {{ axis n: 4096; {body} }}"


def looping(body, before="", rest="y[m] = t;"):
    return f"""kernel k(inout f32 y[M], f32 x[M, K], atomic i32 a[1]) partition(m: M by 4) {{
        f32 t[m] = 0, u[m] = 0; {before} for (k: K by 128) {{ {body} }} {rest} }}"""


class SplitK(unittest.TestCase):
    def splits(self, *case):
        return bool(after("split-k", *case).all("exchange"))

    def test_the_loop_takes_a_share_and_its_results_are_exchanged(self):
        ir = after("split-k", "gated")
        loop, exchange = ir.one("for"), ir.one("exchange")
        self.assertIs(ir.source(loop.operands[0]), ir.one("share"))
        self.assertIs(ir.source(loop.operands[1]), ir.one("share"))
        self.assertEqual([ir.source(x) for x in exchange.operands], [loop, loop])
        self.assertEqual(ir.order("for exchange store_async"), "for exchange store_async")

    def test_sums_minima_and_maxima_of_independent_terms(self):
        for body in [
            "t += sum<k>(x[m, k]);",
            "t -= x[m, k.start]; assert(x[m, k] > 0);",
            "t = max(t, max<k>(x[m, k]));",
            "t = fma(x[m, k.start], x[m, k.block], t);",
            "if (x[0, k.start] > 0) t += sum<k>(x[m, k]);",
            "for (j: k.start..k.end) t = min(x[m, j], t);",
        ]:
            self.assertTrue(self.splits(looping(body)), body)

    def test_other_loops_stay_whole(self):
        term = "sum<k>(x[m, k])"
        for body in [
            f"t = {term} - t;",
            f"t = t * 0.5 + {term};",
            f"t += t + {term};",
            f"t = max(t + {term}, 0);",
            f"t += u; u += {term};",
            f"auto old = t; t = u + {term}; u = old + 1;",
            f"if (x[0, k.start] > 0) t += {term}; else t = 0;",
            f"if (any<m>(t < 9)) t += {term};",
            f"t += {term}; if (x[0, k.start] > 0) break;",
            f"t += {term}; a[0] += 1;",
            f"t += {term}; assert(t < 9);",
            f"t += {term} + a[0];",
        ]:
            self.assertFalse(self.splits(looping(body)), body)

    def test_nothing_that_ranks_would_repeat_comes_before_the_loop(self):
        body = "t += sum<k>(x[m, k]);"
        self.assertTrue(self.splits(looping(body, "t = y[m];")))
        for before in "y[m] = 1;", "a[0] += 1;", "t = a[0];", 'print("starts");', "if (K > 9)":
            self.assertFalse(self.splits(looping(body, before)), before)

    def test_precise_floats_some_variants_and_tiles_with_no_room_stay_whole(self):
        self.assertTrue(self.splits("product", "BM=64 BN=128", 120))
        for case in ("--precise", 90), ("--debug", 90), ("", 80), ("", 120):
            self.assertFalse(self.splits("product", *case), case)
        counting = looping("n += sum<k>(x[m, k] > 0);", "i32 n[m] = 0;", "y[m] = n;")
        self.assertTrue(self.splits(counting, "--precise"))

    def test_the_heaviest_loop_is_split(self):
        light = "for (j: K by 8) u += x[m, j.start];"
        for before, rest in (light, ""), ("", light):
            ir = after("split-k", looping("t += sum<k>(x[m, k]);", before, rest + "y[m] = t * u;"))
            self.assertIn("by 128", ir.source(ir.one("exchange").operands[0]).text)

    def test_warps_finish_apart_unless_they_need_a_barrier(self):
        self.assertIn("spreads_warps", after("split-k", "residual").split.text)
        centred = looping("t += x[m, k.start];", rest="y[m] = t - max<m>(t);")
        ir = after("barriers", centred.replace("M by 4", "M by 1024"))
        self.assertTrue(ir.all("barrier") and ir.all("exchange"))
        self.assertNotIn("spreads_warps", ir.split.text)

    def test_a_large_tile_takes_the_stages_and_holds_up_later_loads(self):
        ir = after("split-k", "residual")
        self.assertIn("takes_stages", ir.split.text)
        self.assertEqual(
            {(bool(op.loop), "awaits_exchange" in op.text) for op in ir.all("reserve")},
            {(True, False), (False, True)},
        )


class Specialise(unittest.TestCase):
    def test_the_producer_only_fills_and_the_consumers_never_do(self):
        ir = after("specialise", "product")
        role = ir.all("role")[0]
        work = f"for_tiles for {FILLING} acquire mma_async release store_async"
        self.assertEqual(ir.order("init_barriers role").split()[0], "init_barriers")
        self.assertEqual(role.number("from_warp"), 8)
        self.assertEqual(role.order(work, 0), "for_tiles for reserve commit copy_async copy_async")
        self.assertEqual(role.order(work, 1), "for_tiles for acquire mma_async release store_async")
        self.assertEqual([op.number("count") for op in ir.all("set_registers")], [24, 240])

    def test_the_producer_has_the_same_early_exit(self):
        producer = after("specialise", "early_exit").all("for_tiles")[0]
        self.assertEqual(producer.one("load").tensor, "last")
        self.assertFalse(producer.all("mma_async"))

    def test_the_idle_group_skips_the_stages(self):
        tiles = consumers(after("specialise", "product", "BN=128"))
        self.assertEqual(tiles.order("for skip acquire release mma_async", 1), "for skip")

    def test_without_tma_there_is_one_role(self):
        ir = after("specialise", "product", arch=80)
        self.assertEqual(ir.order("init_barriers role set_registers for_tiles"), "for_tiles")


class Multicast(unittest.TestCase):
    def shared(self, *case):
        copies = after("multicast", *case).all("copy_async")
        self.assertTrue(copies)
        return {op.tensor for op in copies if "multicast" in op.text}

    def test_only_tiles_that_neighbours_both_load_are_shared(self):
        self.assertEqual(self.shared("residual"), {"a", "b"})
        self.assertIn("multicast(m) multicast(n)", after("multicast", "residual").text)

    def test_narrow_tiles_and_other_targets_get_none(self):
        self.assertEqual(self.shared("product", "BM=16"), set())
        self.assertEqual(self.shared("product", "", 120), set())

    def test_small_tiles_pair_only_on_ragged_rows(self):
        self.assertIn("only_if_ragged", after("multicast", "product", "BN=128").text)
        self.assertNotIn("only_if_ragged", after("multicast", "product").text)

    def test_the_producer_outlives_its_partners(self):
        ir = after("multicast", "product")
        last_lap = [op for op in ir.all("reserve") if op.parent.name == "role"]
        self.assertEqual(len(last_lap), ir.buffers[0].number("stages"))


class CropBoxes(unittest.TestCase):
    def cropped(self, load, rows="m: M by 128", rest="c[m, n] = t;"):
        source = f"""kernel k(out bf16 c[M, N], bf16 a[R, K], bf16 x[M, K], bf16 b[N, K])
            partition({rows}, n: N by 128) {{
            f32 t[m, n] = 0; for (k: K by 64) t += dot<k>({load}, b[n, k]); {rest} }}"""
        copies = after("crop-boxes", source).all("copy_async")
        return {op.tensor for op in copies if "cropped" in op.text}

    def test_rows_that_no_position_has_are_left_out(self):
        self.assertEqual(self.cropped("x[m, k]"), {"x", "b"})

    def test_rows_that_must_read_as_zero_are_not(self):
        self.assertEqual(self.cropped("a[m, k]"), {"b"})
        self.assertEqual(self.cropped("x[m + 1, k]"), {"b"})

    def test_tiles_must_start_on_whole_boxes(self):
        self.assertEqual(self.cropped("x[m, k]", "m: 3..M by 128"), {"b"})


class GuardLoops(unittest.TestCase):
    def test_a_loop_with_a_pipeline_gets_its_test(self):
        for arch in 80, 90:
            ir = after("guard-loops", "product", arch=arch)
            loop = main_loop(ir)
            self.assertIn("not_empty", loop.text)
            self.assertEqual(loop.parent.name, "if")
            test = ir.source(loop.parent.operands[0])
            self.assertEqual((test.name, test.operands), ("lt", loop.operands[:2]))
            self.assertEqual(loop.operands[2:], loop.parent.regions[1][-1].operands)

    def test_another_loop_does_not(self):
        ir = after("guard-loops", rows("for (j: M) y[m, n] += x[j, n];"))
        self.assertEqual(ir.order("if for"), "for")


class CopyAhead(unittest.TestCase):
    def test_copies_run_all_but_one_stage_ahead(self):
        for stages in 2, 3:
            ir = after("copy-ahead", "product", f"hint.stages={stages}", 80)
            loop = main_loop(ir)
            self.assertEqual(loop.order("wait_copies commit mma"), "wait_copies commit mma")
            self.assertEqual(loop.one("wait_copies").number("count"), stages - 2)
            self.assertEqual(loop.one("commit").one("for").number("from_iteration"), stages - 1)
            # The prologue, then the empty groups for a short loop.
            filled = [len(op.all("copy_async")) for op in ir.all("commit")]
            self.assertEqual(filled, [2, 0, 2])

    def test_one_stage_is_filled_in_one_group_and_not_ahead(self):
        ir = after("copy-ahead", "product", "hint.stages=1", 80)
        self.assertEqual(ir.order("commit copy_async wait_copies"), "commit copy_async copy_async")

    def test_two_dots_fill_the_parts_of_one_stage_in_turn(self):
        ir = after("copy-ahead", "attention", "hint.stages=1", 80)
        loop = main_loop(ir)
        order = loop.order("wait_copies barrier commit mma")
        self.assertEqual(order, " ".join(["wait_copies barrier commit mma"] * 2))
        values, keys = loop.all("commit")
        self.assertEqual([op.tensor for op in loop.all("copy_async")], ["v", "k"])
        self.assertEqual(keys.one("for").number("from_iteration"), 1)
        self.assertEqual(
            [op.buffer for op in loop.all("wait_copies")], [keys.buffer, values.buffer]
        )

    def test_only_an_early_exit_drains_the_pipeline(self):
        for kernel, counts in ("early_exit", [0]), ("product", []):
            waits = after("copy-ahead", kernel, arch=80).all("wait_copies")
            self.assertEqual([op.number("count") for op in waits if not op.loop], counts)


class Overlap(unittest.TestCase):
    def test_a_sum_stays_in_flight_and_its_stage_is_released_late(self):
        ir = after("overlap", "product")
        inside, last = ir.all("release")
        self.assertIn("stays_in_flight", ir.one("mma_async").text)
        self.assertNotEqual(inside.operands[0], ir.one("acquire").result)
        self.assertIs(ir.source(last.operands[0]), inside.loop)

    def test_one_stage_cannot_be_released_late(self):
        ir = after("overlap", "product", "hint.stages=1")
        self.assertNotIn("stays_in_flight", ir.one("mma_async").text)
        self.assertEqual(ir.one("release").operands, [ir.one("acquire").result])

    def test_attention_is_rotated(self):
        tiles = consumers(after("overlap", "attention"))
        first, rest = tiles.all("for")
        self.assertEqual(first.order("mma_async exp_scores"), "mma_async exp_scores")
        self.assertEqual(rest.order("mma_async exp_scores"), "mma_async mma_async exp_scores")
        self.assertEqual(rest.number("from_iteration"), 1)
        last = tiles.all("mma_async")[-1]
        self.assertIsNone(last.loop)
        self.assertIn(last.operands[0], rest.results)

    def test_mma_sync_is_not(self):
        ir = after("overlap", "attention", arch=80)
        self.assertEqual(ir.order("mma exp_scores"), "mma exp_scores mma")


class Rescales(unittest.TestCase):
    def test_only_the_rotated_loop_skips_them(self):
        first, rest = consumers(after("rescales", "attention")).all("for")
        self.assertEqual(first.order("pack rescale"), "pack")
        self.assertEqual(rest.order("pack rescale"), "pack rescale")

    def test_mma_sync_skips_them_before_the_exponentials(self):
        loop = main_loop(after("rescales", "attention", arch=80))
        self.assertEqual(loop.order("mma rescale exp_scores"), "mma rescale exp_scores mma")

    def test_a_factor_that_is_seldom_one_is_always_applied(self):
        source = """kernel k(out f32 o[S, 128], bf16 q[S, 128], bf16 v[S, 128], f32 decay[S])
            partition(i: S by 128) { axis d: 128; f32 t[i, d] = 0;
            for (j: S by 128) t = t * decay[i] + dot<j>((bf16)dot<d>(q[i, d], v[j, d]), v[j, d]);
            o[i, d] = t; }"""
        self.assertEqual(after("rescales", source).order("tie rescale"), "tie tie tie")


class LoadAhead(unittest.TestCase):
    SCALED = """kernel k(out f32 c[M, N], bf16 a[M, K], bf16 b[N, K], {} s[N, G])
        partition(m: M by 16, n: N by 64) {{ f32 t[m, n] = 0;
        for (k: K by 128) t += dot<k>(a[m, k], b[n, k]) * s[n, k.block];
        c[m, n] = t; }}"""

    def test_scales_come_an_iteration_early(self):
        first, later = after("load-ahead", self.SCALED.format("f32")).all("load")
        self.assertIsNone(first.loop)
        assert later.loop
        self.assertIn(first.result, later.loop.operands)
        self.assertIn(later.result, later.loop.all("yield")[-1].operands)

    def test_integers_do_not(self):
        self.assertIsNotNone(after("load-ahead", self.SCALED.format("i32")).one("load").loop)


class JoinDots(unittest.TestCase):
    def test_two_dots_of_one_left_operand_become_one(self):
        self.assertEqual(len(after("overlap", "gated").all("mma_async")), 2)
        joined = after("join-dots", "gated").one("mma_async")
        self.assertEqual((joined.results.count("%"), len(joined.operands)), (2, 5))

    def test_other_dots_stay(self):
        self.assertEqual(len(main_loop(after("join-dots", "attention")).all("mma_async")), 2)
        self.assertEqual(len(after("join-dots", "gated", arch=80).all("mma")), 2)


class PingPong(unittest.TestCase):
    def test_consumer_groups_alternate_whole_tiles(self):
        ir = after("ping-pong", "product", "BN=128")
        self.assertEqual(
            consumers(ir).order(f"{MEETING} acquire store_async", 0),
            "barrier_wait acquire barrier_arrive barrier_arrive store_async",
        )
        self.assertFalse(main_loop(ir).all(MEETING))
        outside = [op.name for op in ir.all(f"{MEETING} for_tiles") if op.parent.name == "role"]
        self.assertEqual(outside[-3:], ["barrier_arrive", "for_tiles", "barrier_wait"])

    def test_a_rotated_loop_alternates_iterations(self):
        self.assertEqual(
            main_loop(after("ping-pong", "attention")).order(f"{MEETING} mma_async exp_scores"),
            "barrier_wait mma_async mma_async barrier_arrive exp_scores",
        )

    def test_a_large_tile_is_staggered(self):
        ir = after("ping-pong", "product")
        self.assertIs(ir.one("barrier_wait").loop, main_loop(ir))
        self.assertIs(ir.one("barrier_arrive").parent, main_loop(ir).parent)

    def test_one_warpgroup_meets_no_other(self):
        self.assertFalse(after("ping-pong", "int4_weights").all(MEETING))


class Waits(unittest.TestCase):
    def test_a_sum_waits_only_for_the_last_iteration(self):
        ir = after("waits", "product")
        self.assertEqual(
            ir.order("mma_async wait_mma release store_async wait_stores"),
            "mma_async wait_mma release wait_mma release store_async wait_stores",
        )
        self.assertEqual([op.number("count") for op in ir.all("wait_mma")], [1, 0])
        self.assertIs(ir.one("wait_stores").parent, consumers(ir).parent)

    def test_softmax_runs_between_attentions_two_waits(self):
        loop = main_loop(after("waits", "attention"))
        self.assertEqual(
            loop.order("mma_async wait_mma release exp_scores"),
            "mma_async mma_async wait_mma release exp_scores wait_mma release",
        )
        found = [(op.operands, op.number("count")) for op in loop.all("wait_mma")]
        scores, mix = loop.all("mma_async")
        self.assertEqual(found, [([scores.result], 1), ([mix.result], 0)])

    def test_only_a_stage_that_threads_read_gets_a_fence(self):
        for hint, wanted in {2: "fence release mma_async", 4: "mma_async fence release"}.items():
            ir = after("waits", "int4_weights", f"hint.stages={hint}")
            self.assertIn(wanted, ir.order("read fence release mma_async"))
        self.assertEqual(ir.one("fence").text, " proxy")
        self.assertFalse(after("waits", "product").all("fence"))

    def test_copies_in_place_are_waited_for_once(self):
        ir = after("waits", "product", "hint.stages=1", 80)
        self.assertEqual(ir.order("commit wait_copies mma"), "commit wait_copies mma")


class Interleave(unittest.TestCase):
    def test_the_last_step_of_a_sum_runs_in_the_next_iteration(self):
        for arch in 80, 120:
            ir = after("interleave", "product", "BN=128", arch)
            delayed, rest, last = ir.all("mma")
            self.assertIn("part(48..64)", delayed.text)
            self.assertIn("part(0..48)", rest.text)
            self.assertIs(delayed.loop, rest.loop)
            self.assertTrue(all(ir.source(value) is rest.loop for value in last.operands))

    def test_a_stage_is_released_after_that_step_is_read(self):
        loop = main_loop(after("interleave", "product", "BN=128", 120))
        self.assertEqual(loop.order("read_fragments release"), "read_fragments " * 2 + "release")

    def test_copies_follow_the_first_reads(self):
        loop = main_loop(after("interleave", "product", arch=80))
        self.assertIn("delayed", loop.one("commit").text)
        self.assertEqual(["with_copies" in op.text for op in loop.all("mma")], [False, True])

    def test_an_invariant_operand_is_held_if_it_fits(self):
        for warps, held in (8, True), (4, False):
            ir = after("interleave", "attention", f"BK=64 hint.warps={warps}", 80)
            queries = ir.source(ir.all("mma")[0].operands[0])
            self.assertEqual(queries.name == "read_fragments" and not queries.loop, held)

    def test_wgmma_is_left_alone(self):
        self.assertFalse(after("interleave", "product").all("read_fragments"))


class Barriers(unittest.TestCase):
    def test_a_written_operand_is_fenced_and_not_overwritten_early(self):
        loop = main_loop(after("barriers", "both_computed"))
        order = loop.order("write fence barrier mma_async")
        self.assertRegex(order, "barrier write fence barrier mma_async$")

    def test_a_cp_async_pipeline_needs_one_in_each_iteration(self):
        ir = after("barriers", "product", arch=80)
        order = main_loop(ir).order("wait_copies barrier commit mma")
        self.assertEqual(order, "wait_copies barrier commit mma mma")

    def test_tma_pipelines_need_none(self):
        for kernel in "product", "residual", "attention":
            self.assertFalse(after("barriers", kernel).all("barrier"))

    def test_only_another_threads_element_needs_one(self):
        for index, wanted in ("n", "load store"), ("4095 - n", "load barrier store"):
            ir = after("barriers", rows(f"y[m, n] = y[m, {index}] + 1;"))
            self.assertEqual(ir.order("load barrier store"), wanted)

    def test_a_cluster_starts_before_its_blocks_write_to_each_other(self):
        order = after("barriers", "softmax", "N=32768").order("wait_cluster_start write_partials")
        self.assertEqual(order, "wait_cluster_start write_partials write_partials")


if __name__ == "__main__":
    unittest.main()
