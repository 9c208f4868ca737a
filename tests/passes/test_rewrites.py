#!/usr/bin/env python3
"""The passes that rewrite tile IR, and those for per-thread kernels."""

import unittest

from gpu_ir import after


def rows(body, y="f32 y[M, 256]", x="f32 x[M, 256]"):
    return f"kernel k(out {y}, {x}, f32 s) partition(m: M) {{ axis n: 256; {body} }}"


def product_with(loop):
    return (
        "kernel k(out f32 c[M, N], f16 a[M, K], f16 b[N, K], f32 s)"
        "partition(m: M by 64, n: N by 64)"
        f"{{ f32 t[m, n] = 0; {loop} c[m, n] = t; }}"
    )


def product(step):
    return product_with(f"for (k: K by 64) {{ {step}; }}")


def threads(body):
    return f"simt kernel k(inout f32 y[N], f32 x[L]) partition(i: N by 64) {{ {body} }}"


def summing(loop):
    return threads(f"f32 t = 0; {loop} y[i] = t;")


class Bind(unittest.TestCase):
    def test_a_whole_axis_gets_its_bucket(self):
        self.assertEqual(after("bind", "softmax", "N=1000").width("n"), 1024)

    def test_only_an_exact_length_becomes_a_constant(self):
        for length, extents in (1000, ["M", "N"]), (1024, ["M"]):
            ir = after("bind", "softmax", f"N={length}")
            self.assertEqual([op.text.strip() for op in ir.all("extent")], extents)


class Top(unittest.TestCase):
    BOTH = """kernel k(out f32 y[M, K], out i64 at[M, K], f32 x[M, N]) partition(m: M) {
        axis n: N, k: K;
        y[m, k] = top<n, k>(x[m, n] / sum<n>(x[m, n]));
        at[m, k] = argtop<n, k>(x[m, n] / sum<n>(x[m, n])); }"""

    def test_values_and_positions_share_one_loop(self):
        ir = after("top", self.BOTH, "N=256 K=8")
        self.assertIs(ir.one("reduce.max").loop, ir.one("for"))

    def test_a_long_row_is_never_held(self):
        ir = after("walk-reductions", self.BOTH, "N=150000 K=50")
        self.assertEqual(len(ir.all("reduce.max")), 3)
        self.assertEqual(max(int(op.text.split("by ")[-1]) for op in ir.all("axis")), 16384)


class WalkReductions(unittest.TestCase):
    NORMED = """kernel k(out f32 c[M, N], f16 a[M, K], f16 b[N, K]) partition(n: N by 64) {
        axis m: M; axis whole: K; f32 t[m, n] = 0;
        for (k: K by 64) t += dot<k>(a[m, k], b[n, k]);
        c[m, n] = t / sum<whole>(a[m, whole] * a[m, whole]); }"""

    def test_only_a_tile_too_large_for_registers_becomes_a_loop(self):
        for rows, width in (8, 4096), (64, 256):
            ir = after("walk-reductions", self.NORMED, f"M={rows} K=4096")
            total = ir.one("reduce.add")
            self.assertEqual(total.loop is not None, width < 4096)
            axis = (total.loop or ir).all("axis")
            self.assertIn(f"by {width}", [op.text[op.text.rindex("by ") :] for op in axis])


class MergeBlocks(unittest.TestCase):
    def test_a_scalar_index_becomes_an_axis(self):
        ir = after("merge-blocks", "softmax", "N=256")
        self.assertEqual((ir.width("m"), ir.width("n")), (8, 256))
        self.assertIn("[m.", ir.one("reduce.max").results)

    def test_an_axis_grows_wider(self):
        source = "kernel k(out f32 y[N]) partition(n: N by 256) { y[n] = 1; }"
        self.assertEqual(after("merge-blocks", source).width("n"), 2048)

    def test_a_large_tile_stays(self):
        self.assertEqual(len(after("merge-blocks", "softmax", "N=4096").all("axis")), 1)


class Expand(unittest.TestCase):
    def test_scans_and_sorts_become_reindexing(self):
        for name, call in ("scan", "cumsum<n>(x[m, n])"), ("argsort", "argsort<n>(x[m, n])"):
            source = rows(f"y[m, n] = {call};")
            self.assertTrue(after("merge-blocks", source).all(name))
            self.assertFalse(after("expand", source).all(name))
            self.assertTrue(after("expand", source).all("reindex"))


class CountLoops(unittest.TestCase):
    def loop(self, first, test, step):
        body = f"axis k: at..K by 64; t += dot<k>(a[m, k], b[n, k]); at {step};"
        source = product_with(f"int at = {first}; while ({test}) {{ {body} }}")
        self.assertEqual(after("expand", source).order("for loop"), "loop")
        (loop,) = after("count-loops", source).all("for loop")
        return loop

    def test_a_counter_with_a_fixed_step_and_bound_makes_a_for(self):
        for case in ("0", "at < K", "+= 64"), ("K - 64", "at >= 0", "-= 64"):
            loop = self.loop(*case)
            self.assertEqual(loop.name, "for")
            self.assertIn(" by 64", loop.text)

    def test_another_loop_stays(self):
        for case in ("64", "at < K", "*= 2"), ("0", "at < K - at", "+= 64"):
            self.assertEqual(self.loop(*case).name, "loop")


class SinkExits(unittest.TestCase):
    def source(self, condition):
        return product(f"if ({condition}) break; t += dot<k>(a[m, k], b[n, k])")

    def test_an_exit_that_the_counters_decide_leaves_the_body_unconditional(self):
        source = self.source("k.start > m.start")
        self.assertEqual(after("count-loops", source).order("if for dot"), "for if dot")
        ir = after("sink-exits", source)
        self.assertEqual(ir.order("if for dot"), "if for dot")
        self.assertIs(ir.source(ir.one("for").one("yield").operands[0]).loop, ir.one("for"))

    def test_an_exit_that_needs_the_total_stays(self):
        ir = after("sink-exits", self.source("max<m, n>(t) > s"))
        self.assertEqual(ir.order("if for dot"), "for if dot")


class RewriteDots(unittest.TestCase):
    DOT = "dot<k>(a[m, k], b[n, k])"

    def test_the_sum_is_folded_in(self):
        for step, name in ("t += ", "dot"), ("t -= ", "dot.sub"), ("t += -", "dot.sub"):
            with self.subTest(step):
                ir = after("rewrite-dots", product(step + self.DOT))
                dot = ir.one(name)
                self.assertEqual(len(dot.operands), 3)
                self.assertIn(dot.result, ir.one("for").one("yield").operands)

    def test_a_fixed_scale_leaves_the_loop(self):
        ir = after("rewrite-dots", product(f"t += {self.DOT} * s"))
        self.assertEqual(len(ir.one("dot").operands), 3)
        self.assertIsNone(ir.one("mul").loop)

    def test_a_scale_that_varies_stays(self):
        ir = after("rewrite-dots", product(f"t += {self.DOT} * (f32)k.block"))
        self.assertEqual(len(ir.one("dot").operands), 2)
        self.assertIsNotNone(ir.one("mul").loop)

    def test_a_product_with_a_vector_is_a_sum(self):
        source = rows("y[m] = dot<n>(x[m, n], x[0, n]);", y="f32 y[M]")
        self.assertEqual(after("rewrite-dots", source).order("dot reduce.add"), "reduce.add")


class Hoist(unittest.TestCase):
    def test_only_what_is_invariant_leaves_the_loop(self):
        self.assertIsNotNone(after("rewrite-dots", "attention").one("load", "q").loop)
        ir = after("hoist", "attention")
        self.assertEqual([op.tensor for op in ir.all("load") if not op.loop], ["q"])

    def test_nothing_moves_for_a_debugger(self):
        self.assertIsNotNone(after("hoist", "attention", "--debug").one("load", "q").loop)


class SplitLoops(unittest.TestCase):
    def test_a_loop_that_tests_its_counter_gets_two_copies(self):
        ir = after("split-loops", summing("for (j: 8) if (i * 8 + j < L) t += x[i * 8 + j];"))
        first, second = ir.all("for")
        self.assertIs(first.parent, second.parent)
        self.assertEqual(first.parent.all("for", region=1), [second])
        self.assertTrue(first.all("if") and second.all("if"))

    def test_other_loops_stay(self):
        for loop in "for (j: 8) if (x[j] < 1) t += 1;", "for (j: L) if (i + j < L) t += x[j];":
            self.assertEqual(after("split-loops", summing(loop)).order("for"), "for")


class Unroll(unittest.TestCase):
    def test_a_short_loop_gets_constant_indices(self):
        ir = after("unroll", summing("for (j: 3) t += x[j];"))
        self.assertFalse(ir.all("for"))
        indices = [int(ir.source(op.operands[0]).text) for op in ir.all("load")]
        self.assertEqual(indices, [0, 1, 2])

    def test_a_long_or_uncounted_loop_stays(self):
        for end in "1000", "L":
            ir = after("unroll", summing(f"for (j: {end}) t += x[j];"))
            self.assertEqual(ir.order("for load"), "for load")


class Simplify(unittest.TestCase):
    def test_what_two_loops_have_hoisted_is_merged(self):
        source = rows("f32 t[n] = 0;" + "for (j: M) t += x[j, n] * exp(s);" * 2 + "y[m, n] = t;")
        self.assertEqual(after("hoist", source).order("exp for"), "exp for exp for")
        self.assertEqual(after("simplify", source).order("exp for"), "exp for for")


class Divisions(unittest.TestCase):
    def test_only_an_error_that_cannot_be_seen_is_allowed(self):
        for kernel, defines, name in [
            ("softmax", "N=4096 T=bf16", "approx_div"),
            ("softmax", "N=4096 T=f32", "div"),
            ("softmax", "N=4096 T=bf16 --precise", "div"),
            (rows("y[m, n] = tanh(x[m, n] / s);"), "", "approx_div"),
            (rows("y[m, n] = x[m, n] / s;", y="bf16 y[M, 256]"), "", "div"),
        ]:
            with self.subTest(kernel=kernel, defines=defines):
                self.assertEqual(after("divisions", kernel, defines).order("div approx_div"), name)


class Bounds(unittest.TestCase):
    def test_a_condition_settles_only_the_accesses_that_it_covers(self):
        source = "simt kernel k(out f32 y[N], f32 x[N]) partition(i: N by 64)"
        ir = after("bounds", source + "{ if (i < N) y[i] = x[i + 1]; }")
        self.assertIn("inside", ir.one("store").text)
        self.assertNotIn("inside", ir.one("load").text)

    def test_an_axis_is_inside_only_its_own_extent(self):
        source = "kernel k(out f32 y[N], f32 x[L]) partition(n: N by 2048) { y[n] = x[n]; }"
        ir = after("bounds", source)
        self.assertIn("inside", ir.one("store").text)
        self.assertNotIn("inside", ir.one("load").text)


class Predicate(unittest.TestCase):
    def test_only_a_short_branch_with_a_load_is_predicated(self):
        for arm, defines, wanted in [
            ("y[i] = x[i];", "", True),
            ("y[i] = x[i];", "--debug", False),
            ("y[i] = 1;", "", False),
            ("y[i] = sin(x[i]);", "", False),
            ("for (j: L) y[i] += x[j];", "", False),
        ]:
            with self.subTest(arm):
                ir = after("predicate", threads(f"if (i % 3 == 0) {arm}"), defines)
                self.assertEqual("predicated" in ir.one("if").text, wanted)


class SharedArrays(unittest.TestCase):
    def test_only_zeros_that_a_thread_can_see_are_written(self):
        for write, cleared in ("s[i.lane] = x[i];", []), ("if (x[i] > 0) s[i.lane] = 1;", [256]):
            source = threads(f"shared f32 s[64]; {write} barrier(); y[i] = s[i.lane ^ 1];")
            ir = after("shared-arrays", source)
            self.assertEqual([op.number("count") for op in ir.all("clear")], cleared)


if __name__ == "__main__":
    unittest.main()
