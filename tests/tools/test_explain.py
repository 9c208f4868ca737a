#!/usr/bin/env python3
"""`cutile explain`: its claims against the PTX, and its advice by taking it.

CUTILE_TEST_PTXAS names ptxas. CUTILE_TEST_ASSEMBLER is the library's own version of it, or empty.
"""

import collections
import math
import os
import re
import subprocess
from dataclasses import dataclass
from xml.etree import ElementTree

from command_case import ROOT, CommandCase, Word, main

PTXAS, ASSEMBLER = os.environ["CUTILE_TEST_PTXAS"], os.environ["CUTILE_TEST_ASSEMBLER"]
KERNELS, EXAMPLES = ROOT / "bench" / "kernels", ROOT / "examples"
SVG = "{http://www.w3.org/2000/svg}"

COPY = """kernel k<type T = f32, int B = 2048>(out T y[M, N], T x[M, N], i32 at[N])
    partition(m: M, n: N by B)
{
    y[m, n] =
        x[m, n];
}
"""
PRODUCT = """kernel k<type T = bf16, int BM = 128, int BN = 128, int BK = 64>(
    out T c[M, N], T a[M, K], T b[N, K], i32 at[M], i32 shift)
    partition(m: M by BM, n: N by BN)
{
    f32 total[m, n] = 0;
    for (k: K by BK) {
        auto left = a[m, k];
        auto right = b[n, k];
        total += dot<k>(left, right);
    }
    c[m, n] = total;
}
"""
ROWS = """kernel k(out f32 y[M], bf16 x[M, N]) partition(m: M by 8)
{
    f32 total[m] = 0;
    for (n: N by 1024)
        total += sum<n>(x[m, n]);
    y[m] = total;
}
"""
COLUMNS = """simt kernel k<type T = f32, int PITCH = 32>(out T y[N, M], T x[M, N])
    partition(m: M by 32, n: N by 32)
{
    shared T square[32, PITCH];
    square[m.lane, n.lane] = x[m, n];
    barrier();
    y[n, m] = square[n.lane, m.lane];
}
"""

# A source, the changes to it or its options that spoil it, and the reason that must then be given.
OBSTACLES: list[tuple[str, list[str | tuple[str, str]], str]] = [
    (COPY, ["-DN=1001"], "not wider: 'x' or its rows do not start at multiples of 16 bytes"),
    (COPY, [("x[m, n]", "x[m, n + 1]")], "not wider: its tiles along 'n' may not start at"),
    (COPY, [("x[m, n]", "x[m, at[n]]")], "not wider: neighbours along 'n' are not known"),
    (COPY, [("x[m, n]", "x[m, n / 8]")], "not wider: neighbours along 'n' name the same"),
    (COPY, [("x[m, n]", "x[n, m]")], "not wider: no axis runs along the contiguous dimension"),
    (COPY, [("x[m, n]", "x[n, n]")], "not wider: the row also changes along 'n'"),
    (COPY, ["-DB=256", "-Dhint.warps=8"], "not wider: the tile is small for 256 threads"),
    (COPY, [("y[m, n] =", "if (at[n] > 0) y[m, n] =")], "where its condition is only partly"),
    (COPY, [("out T y", "atomic T y"), ("n] =", "n] +="), "-DT=i16"], "loop of compare-and-swap"),
    (PRODUCT, ["--debug", "-DBM=64", "-DBN=32"], "not TMA: code for a debugger never uses it"),
    (PRODUCT, ["--arch=sm_80"], "not wgmma: sm_80 lacks it"),
    (PRODUCT, ["-DT=f32", "-DBM=32", "-DBN=32"], "not tensor cores: they do not multiply f32"),
    (PRODUCT, ["-DBM=32", "-DBN=32"], "not wgmma: it takes 64 rows at a time"),
    (PRODUCT, ["-DBN=64", "-Dhint.warps=2"], "not wgmma: it needs warps in fours"),
    (PRODUCT, ["-DBK=24"], "not TMA: the summed axis does not fill"),
    (PRODUCT, ["-DK=1001", "-DBK=16"], "no pipeline: 'a' or its rows do not start"),
    (PRODUCT, [f"-DM={2**31}"], "not TMA: an extent, stride or block count is 2^30 or more"),
    (PRODUCT, [("a[m, k]", "a[at[m], k]")], "not TMA: it gathers"),
    (PRODUCT, [("T a[", "atomic T a["), "-DBK=16"], "no pipeline: the kernel may write"),
    (PRODUCT, [("right);", "right); if (sum<m, n>(total) > 9) break;")], "not TMA: where or whe"),
    (PRODUCT, [("b[n, k]", "b[k, n]"), "-DT=i8"], "'b' is not contiguous along the summed axis"),
    (PRODUCT, [("out T c", "atomic T c")], "not TMA: 'c' is atomic"),
    (PRODUCT, [("out T c", "out f64 c")], "not TMA: only numbers of up to 32 bits are staged"),
    (PRODUCT, [("c[m, n] =", "if (m > n) c[m, n] =")], "not TMA: it is under a tile's condition"),
    (PRODUCT, [("c[m, n] =", "c[m + shift, n] =")], "not TMA: an index may be negative"),
    (PRODUCT, [("n: N by", "n: N - 8 by")], "not TMA: an axis may end inside 'c'"),
    (PRODUCT, [("= total;", "= total; c[m, n.start] = 0;")], "not TMA: TMA's writes are not"),
    (PRODUCT, ["-DBM=96", "-DBN=40"], "not TMA: the warps do not share the tile evenly"),
    (PRODUCT, ["-DT=f8e4m3", "--precise"], "its operands are widened to f16 first"),
    (PRODUCT, ["--precise"], "not in flight: precise code adds its result apart"),
    (PRODUCT, [("total +=", "if (at[k.block] > 0) total +=")], "not in flight: it is under a cond"),
    (PRODUCT, [("total += dot<k>(left, right)", "total += abs(dot<k>(left, right))")], "uses its"),
    (PRODUCT, ["-Dhint.stages=1"], "no pipeline: the hint asks for one stage"),
    (PRODUCT, ["-Dhint.stages=8", "-DBN=256"], "the hint stages(8) is cut to 4"),
    (PRODUCT, ["-DBN=256"], "no ping-pong between work tiles: the accumulators do not fit"),
    (PRODUCT, ["-Dhint.warps=8"], "no ping-pong between work tiles: the hint asks"),
    (PRODUCT, ["-DBN=256", "--precise"], "the warpgroups run in step"),
    (PRODUCT, ["-DBM=16"], "no multicast along 'n': its tiles are too small"),
    (PRODUCT, ["--arch=sm_100"], "not TMA: only the results of wgmma"),
    (PRODUCT, [], "Split-K: a launch may share the loop of line"),
    (PRODUCT, ["--precise"], "no split-K: precise code keeps the order"),
    (PRODUCT, ["--arch=sm_80"], "no split-K: this target has no clusters"),
    (PRODUCT, [("total +=", "total = total / 2 +")], "no split-K: it carries something other"),
    (COPY, ["-Dhint.stages=3"], "the hint stages(3) is ignored"),
    (ROWS, [], "no pipeline: it feeds no dot, and its loop has no 'stages' hint"),
    (ROWS, [("for (", "[[stages(3)]] for ("), ("x[m, n]", "x[m, n + 1]")], "stages(3) is ignored"),
]


@dataclass
class Entry:
    line: int
    quote: str
    path: str
    remarks: list[str]


def unwrapped(text: str) -> str:
    return " ".join(text.split())


def entries_of(text: str) -> list[Entry]:
    section = text.split("\nOperations\n")[1].split("\nResources\n")[0]
    entries = []
    for line, quote, body in re.findall(r"^  line (\d+): (.*)\n((?:    .*\n)+)", section, re.M):
        path, *remarks = map(unwrapped, re.split(r"^    - ", body, flags=re.M))
        entries.append(Entry(int(line), quote, path, remarks))
    return entries


def widest_accesses(ptx: str) -> dict[tuple[int, str], int]:
    """By source line and direction, the bytes of the widest ordinary access to a tensor."""
    widest: dict[tuple[int, str], int] = collections.defaultdict(int)
    pattern = r"\.loc\s+\d+ (\d+)|\b(ld|st)\.[\w.]*global[\w.]*?(?:\.v(\d))?\.[a-z]+(\d+)\s"
    line = 0
    for place, direction, count, bits in re.findall(pattern, ptx):
        line = int(place or line)
        if direction:
            widest[line, direction] = max(widest[line, direction], int(count or 1) * int(bits) // 8)
    return dict(widest)


class ExplainCase(CommandCase):
    def setUp(self) -> None:
        super().setUp()
        self.environment["CUTILE_ASSEMBLER"] = "driver"

    def use_assembler(self) -> None:
        if not ASSEMBLER:
            self.skipTest("cutile was built without its assembler")
        del self.environment["CUTILE_ASSEMBLER"]

    def explain(self, *words: Word) -> str:
        return self.cutile("explain", *words).stdout

    def changed(self, source: str, changes: list[str | tuple[str, str]]) -> list[str]:
        source = self.replaced(source, (c for c in changes if isinstance(c, tuple)))
        return [self.write("k.tile", source), "k", *(c for c in changes if isinstance(c, str))]


class ChoiceTest(ExplainCase):
    def choice(self, *words: Word) -> str:
        return unwrapped(self.explain(*words).split("\nChoice\n")[1].split("\nGrid\n")[0])

    def test_the_chosen_widths_are_those_of_the_code(self) -> None:
        launch: list[Word] = [KERNELS / "matmul.tile", "matmul", "-DT=bf16", "-DM=512", "-DN=640"]
        text = self.choice(*launch)
        self.assertIn("not given (K) count as a typical 4096", text)
        (widths,) = re.findall(r"widths (.*), chosen from \d+ candidates", text)
        fixed = [*launch, *(f"-D{define}" for define in widths.split())]
        self.assertEqual(self.cutile("emit", *launch).stdout, self.cutile("emit", *fixed).stdout)

        runners_up = re.findall(r"(BM=[^:]*): ([\d.]+) us", text.split("runners-up")[1])
        self.assertEqual(len(runners_up), 3)
        for defines, time in runners_up:
            self.assertNotEqual(defines, widths)
            own = self.choice(*launch, *(f"-D{define}" for define in defines.split()))
            self.assertIn(f"estimate {time} us", own)

    def test_fixed_widths_have_an_estimate_too(self) -> None:
        launch = [*self.changed(PRODUCT, []), "-DM=256", "-DN=256", "-DK=8192"]
        text = self.choice(*launch, "-Dhint.split=1")
        self.assertRegex(
            text, r"widths fixed .* us, for 4 work tiles in 1 wave idle SMs 128 of 132"
        )
        self.assertNotRegex(text, "typical|runners-up")
        text = self.choice(*launch, "-Dhint.split=4")
        self.assertRegex(text, "split across clusters of 4;.* idle SMs 116 of 132")

    def test_a_loop_that_only_holds_another_takes_no_time(self) -> None:
        loop = "for (k: K by"
        launch = self.changed(PRODUCT, [(loop, f"for (again: M) {loop}")])
        self.assertRegex(self.choice(*launch), r"estimate [\d.]+ us")

    def test_fixed_widths_get_warps_that_do_not_spill(self) -> None:
        self.use_assembler()
        launch = ["library:linear", "linear_gated", "-DT=bf16", "-DBM=64", "-DBN=256", "-DBK=64"]
        text = self.explain(*launch)
        self.assertIn("as the usual number would spill", unwrapped(text))
        self.assertNotIn("spill stores", text)
        self.assertIn("spill stores", self.explain(*launch, "-Dhint.warps=4"))


class TileTest(ExplainCase):
    def verified(self, *words: Word) -> str:
        text, ptx = self.explain(*words), self.cutile("emit", *words).stdout
        entries, flat = entries_of(text), unwrapped(text)
        paths = "\n".join(entry.path for entry in entries)
        claims = {
            r"cp\.async\.bulk\.tensor\.\dd\.shared": "TMA to shared" in paths,
            r"cp\.async\.bulk\.tensor\.\dd\.global": "TMA from shared" in paths,
            r"cp\.async\.cg": "cp.async to" in paths or "goes by cp.async" in flat,
            r"multicast": "by multicast" in flat,
            r"shfl\.sync\.bfly|redux\.": "by shuffles" in paths,
            r"bulk\.prefetch": "prefetch it" in flat,
            r"wgmma\.mma_async": "wgmma" in paths,
            r"\bmma\.sync": "mma.sync" in paths,
            r"\.cas\.": "compare-and-swap" in flat or "atomic_cas" in flat,
            r"\b(atom|red)\.": "atomic update" in paths,
        }
        self.assertEqual({key: bool(re.search(key, ptx)) for key in claims}, claims, text)
        self.assertNotIn("optimised away", paths)
        shape = r"m\d+n\d+k\d+"
        self.assertEqual(set(re.findall(shape, paths)), set(re.findall(shape, ptx)), text)
        (threads,) = re.findall(r"has (\d+) threads", flat)
        self.assertRegex(ptx, rf"\.(max|req)ntid {threads}\b")

        widest = widest_accesses(ptx)
        claimed: dict[tuple[int, str], int] = collections.defaultdict(int)
        for entry in entries:
            key = entry.line, "st" if entry.path.startswith("store") else "ld"
            for size in re.findall(r"\((\d+) bytes?\)", entry.path):
                claimed[key] = max(claimed[key], int(size))
            if "of one" in entry.path or entry.path.startswith("atomic"):
                widest.pop(key, None)
        if "for an address" in paths:  # a pipeline makes those loads at its loop's line
            widest = {key: size for key, size in widest.items() if key in claimed}
        self.assertEqual({key: claimed[key] for key in widest}, widest, text)
        self.assertLessEqual(set(claimed), set(widest_accesses(ptx)), text)
        return text

    def test_claims_about_the_benchmarks(self) -> None:
        for line in [
            "add add -DT=bf16 -DN=1001",
            "softmax softmax -DT=f16 -DN=131072",
            "layernorm layernorm -DN=100",
            "matmul matmul -DT=bf16",
            "matmul_fp8 matmul_fp8",
            "matmul_int4 matmul_int4 -DT=bf16 -DM=16",
            "gated_silu gated_silu -DT=bf16",
            "residual residual -DT=bf16 -DBN=256",
            "skinny skinny -DT=bf16 -DM=1",
            "causal_attention causal_attention -DT=bf16 -DD=64",
            "decode decode_spans -DT=bf16 -DR=4",
        ]:
            file, *rest = line.split()
            for arch in "sm_80", "sm_90":
                with self.subTest(line=line, arch=arch):
                    self.verified(KERNELS / f"{file}.tile", *rest, "--arch", arch)

    def test_each_obstacle_is_named_and_absent_once_removed(self) -> None:
        for source in COPY, PRODUCT:
            self.assertNotIn("- not ", self.verified(*self.changed(source, [])))
        for source, changes, reason in OBSTACLES:
            with self.subTest(reason):
                self.assertIn(reason, unwrapped(self.verified(*self.changed(source, changes))))

    def test_every_load_store_and_dot_has_its_line(self) -> None:
        text = self.explain(*self.changed(PRODUCT, ["-DM=300", "-DN=128"]))
        found = [(entry.line, entry.quote) for entry in entries_of(text)]
        wanted = [(7, "a[m, k]"), (8, "b[n, k]"), (9, "dot<k>(left, right)"), (11, "c[m, n]")]
        self.assertEqual(found, wanted)
        self.assertIn("m: 300 by 128, in 3 blocks", text)
        self.assertIn("each block owns c[m, n] of line 11, bf16[m: 128, n: 128]", text)

    def test_segments(self) -> None:
        changes: list[str | tuple[str, str]] = [
            ("m: M by", "m: segments(at, M) by"),
            "-DM=300",
            "-DN=128",
        ]
        text = unwrapped(self.explain(*self.changed(PRODUCT, changes)))
        self.assertIn("m: segments(at, 300) by 128, in at most 300 blocks", text)
        self.assertIn("Each thread block first scans 'at'", text)
        self.assertIn("TMA leaves out the rows past the end of 'm'", text)
        self.assertRegex(text, r"; \d+ for the segments of 'at'")

    def test_what_the_code_lacks_is_marked(self) -> None:
        source = """kernel k(inout i32 y[N], i32 x[N], i32 s) partition(n: N by 64) {
            y[n] = x[n];
            if ((s & 1) > 1)
                y[n] = x[0];
        }"""
        entries = entries_of(self.explain(*self.changed(source, [])))
        self.assertEqual([e.line for e in entries if "optimised away" in e.path], [4, 4])
        words = self.changed(source, [("y[n] = x[n];", ""), "--no-lines"])
        self.assertNotRegex(self.cutile("emit", *words).stdout, r"(ld|st)\.global")
        self.assertEqual(self.explain(*words).count("optimised away"), 2)

    def test_a_product_with_a_vector(self) -> None:
        vector = [("a[m, k]", "a[0, k]"), ("c[m, n] = total", "c[m, n] = total + 1")]
        text = self.verified(*self.changed(PRODUCT, [*vector, "-DBM=1"]))
        self.assertIn("not tensor cores: one operand is a vector", text)

    def test_advice_to_widen_is_given_only_where_it_helps(self) -> None:
        across = [("c[M, N]", "c[N, M]"), ("c[m, n] =", "c[n, m] =")]
        narrow = unwrapped(self.verified(*self.changed(PRODUCT, [*across, "-DBN=32"])))
        self.assertIn("or widen 'n' to 64", narrow)
        widened = self.verified(*self.changed(PRODUCT, [*across, "-DBN=64"]))
        self.assertIn("TMA from shared", widened)
        computed = ("(left,", "((T)(left + 1),")
        wide = unwrapped(self.verified(*self.changed(PRODUCT, [*across, computed])))
        self.assertIn("and 'c' is not; transpose it", wide)
        self.assertNotIn("widen", wide)

    def test_a_hint_gives_a_loop_without_dots_its_pipeline(self) -> None:
        text = self.verified(*self.changed(ROWS, ["-Dhint.stages=3"]))
        self.assertIn("bf16[m: 8, n: 1024]: TMA to shared memory, 3 stages, then to reg", text)
        self.assertNotIn("no pipeline", text)

    def test_the_schedule_is_that_of_the_ir(self) -> None:
        self.use_assembler()
        for line, claims in [
            ("matmul -DT=bf16 -DBM=128 -DBN=256 -DBK=64", ["staggered by 3", "it stays in flight"]),
            (
                "gated_silu -DT=bf16 -DBM=128 -DBN=104 -DBK=64",
                ["two consumer groups", "shares its instructions"],
            ),
            (
                "causal_attention -DT=bf16 -DBQ=128 -DBK=128",
                ["one iteration each", "it is rotated"],
            ),
        ]:
            name, *rest = line.split()
            text = self.explain(KERNELS / f"{name}.tile", name, *rest)
            for claim in claims:
                self.assertIn(claim, unwrapped(text))
            self.assertNotIn("Warnings", text)
            places = [(e.line, e.quote, e.path.split(" of ")[0]) for e in entries_of(text)]
            self.assertEqual(len(places), len(set(places)), text)

    def test_a_serialised_dot_is_not_said_to_stay_in_flight(self) -> None:
        words = self.changed(PRODUCT, ["-DBM=256", "-DBN=256", "-Dhint.warps=8"])
        self.assertIn("unless the driver's assembler serialises", unwrapped(self.explain(*words)))
        self.use_assembler()
        report, warnings = unwrapped(self.explain(*words)).split("Warnings from the assembler")
        self.assertIn("instructions are serialized", warnings)
        self.assertRegex(warnings, r"[1-9]\d* bytes spill stores")
        self.assertIn("not in flight: the assembler has added waits", report)
        self.assertNotIn("stays in flight", report)

    def test_a_conversion_and_its_barrier(self) -> None:
        source = """kernel k(out f32 y[N, M], f32 x[M, N]) partition(m: M by 64, n: N by 64)
            { y[n, m] = x[m, n]; }"""
        words = self.changed(source, [])
        text = unwrapped(self.verified(*words))
        self.assertRegex(text, r"conversion of f32\[.*?\]: through shared memory")
        barriers = len(re.findall(r"\bbar(rier)?\.sync", self.cutile("emit", *words).stdout))
        self.assertIn(f"barriers {barriers}, of which 0 in loops", text)

    def test_stages_are_those_of_the_code(self) -> None:
        for stages in 2, 3:
            words = self.changed(PRODUCT, [f"-Dhint.stages={stages}", "--arch=sm_80"])
            self.assertIn(f"{stages} of 32768 bytes, for 'a' and 'b'", self.explain(*words))
            ptx = self.cutile("emit", *words).stdout
            self.assertRegex(ptx, rf"cp\.async\.wait_group\s+{stages - 2};")


class ResourcesTest(ExplainCase):
    def test_registers_are_the_assemblers_or_else_a_bound(self) -> None:
        words = self.changed(PRODUCT, ["--arch=sm_80"])
        self.write("k.ptx", self.cutile("emit", *words).stdout)
        command = [PTXAS, "-v", "-arch=sm_80", "k.ptx"]
        log = subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True)
        (registers,) = re.findall(r"Used (\d+) registers", log.stderr)

        (bound,) = re.findall(r"at most (\d+) in each thread: a bound", self.explain(*words))
        self.assertLessEqual(int(registers), int(bound))
        self.use_assembler()
        counted = self.explain(*words)
        self.assertNotIn("at most", counted)
        version = subprocess.run([PTXAS, "--version"], check=True, capture_output=True, text=True)
        if ASSEMBLER in version.stdout:
            self.assertIn(f" {registers} in each thread, from the assembler", counted)

    def test_registers_can_set_the_occupancy(self) -> None:
        self.use_assembler()
        holding = ("x[m, n]", "x[m, n] - max<n>(x[m, n])")
        words = self.changed(COPY, [holding, "-DB=16384", "-Dhint.warps=8"])
        text = unwrapped(self.explain(*words))
        (registers,) = re.findall(r"(\d+) in each thread, from the assembler", text)
        blocks = 65536 // (256 * math.ceil(int(registers) / 8) * 8)
        self.assertIn(f"({8 * blocks} of 64 warps) on each SM of the H100, set by registers", text)

    def test_an_extern_kernel(self) -> None:
        self.use_assembler()
        self.write("k.tile", "extern kernel k(out f32 y[N]) partition(i: N by 48);")
        self.write(
            "k.cu",
            """__global__ void k(float *y, long long n) {
                __shared__ volatile float s[10000];
                s[threadIdx.x] = n;
                __syncthreads();
                y[threadIdx.x] = s[47 - threadIdx.x];
            }""",
        )
        text = unwrapped(self.explain("k.tile", "k", "--cuda=k.cu"))
        for claim in "48 threads", "16 idle lanes", "outside the proof", "40000 bytes in each":
            self.assertIn(claim, text)
        self.assertIn("(10 of 64 warps) on each SM of the H100, set by shared memory", text)


class PerThreadTest(ExplainCase):
    def paths(self, *changes: str | tuple[str, str]) -> dict[str, str]:
        entries = entries_of(self.explain(*self.changed(COLUMNS, list(changes))))
        return {entry.quote: " ".join([entry.path, *entry.remarks]) for entry in entries}

    def test_coalescing(self) -> None:
        paths = self.paths()
        self.assertIn("touch 4 sectors of 32 bytes, coalesced", paths["x[m, n]"])
        self.assertIn("touch 32 sectors of 32 bytes not coalesced: 4 would do", paths["y[n, m]"])
        self.assertIn("touch 8 sectors", self.paths(("x[m, n]", "x[m, 2 * n]"))["x[m, 2 * n]"])
        self.assertIn("touch 5 sectors", self.paths(("x[m, n]", "x[m, n - 1]"))["x[m, n - 1]"])
        gather = "x[m, (i64)x[0, n]]"
        self.assertIn("known only at run time", self.paths(("x[m, n]", gather))[gather])

    def test_bank_conflicts(self) -> None:
        for type_name, pitch, verdict in [
            ("f32", 32, "a 32-way"),
            ("f32", 34, "a 2-way"),
            ("f32", 33, "no bank"),
            ("f16", 32, "a 16-way"),
            ("f16", 34, "no bank"),
            ("f64", 33, "no bank"),
        ]:
            paths = self.paths(f"-DT={type_name}", f"-DPITCH={pitch}")
            self.assertIn(verdict, paths["square[n.lane, m.lane]"], (type_name, pitch))
            self.assertIn("no bank conflicts", paths["square[m.lane, n.lane]"])

    def test_only_the_threads_that_take_a_branch_count(self) -> None:
        paths = self.paths(("y[n, m] =", "if (m.lane == 7 && n.lane < 4) y[n, m] ="))
        self.assertIn("a warp's 4 threads touch 4 sectors", paths["y[n, m]"])
        self.assertIn("a 4-way", paths["square[n.lane, m.lane]"])

    def test_the_examples_make_as_many_accesses_as_it_says(self) -> None:
        for file, kernel in ("transpose", "transpose"), ("stencil", "diffuse"):
            words = EXAMPLES / f"{file}.tile", kernel
            claimed: collections.Counter[str] = collections.Counter()
            for entry in entries_of(self.explain(*words)):
                self.assertEqual(entry.remarks, [])
                times = re.findall(r"(\d+) times", entry.path) or ["1"]
                claimed[entry.path.split(" of ")[0]] += int(times[0])
            ptx = self.cutile("emit", *words).stdout
            opcodes = {"load": "ld.global", "store": "st.global", "shared load": "ld.shared"}
            for name, opcode in opcodes.items():
                self.assertEqual(claimed[name], ptx.count(opcode), (file, name))


class DrawingTest(ExplainCase):
    def draw(self, source: str, *changes: str | tuple[str, str]) -> tuple[set[str], set[str]]:
        """The labels, and the cells' titles."""
        root = ElementTree.fromstring(self.explain(*self.changed(source, [*changes, "--svg"])))
        tags = {element.tag.removeprefix(SVG) for element in root.iter()}
        self.assertLessEqual(tags, {"svg", "style", "rect", "text", "title"})
        labels, titles = ({e.text or "" for e in root.iter(SVG + tag)} for tag in ("text", "title"))
        return labels, titles

    def test_accumulators_lie_as_the_instruction_set_says(self) -> None:
        labels, titles = self.draw(PRODUCT, "-DM=300", "-DN=5000", "--at=9")
        self.assertLessEqual({"256..300", "4992..5000", "block 2, 39"}, labels)
        for row in range(24):
            for pair in range(8):
                thread = row // 16 * 32 + row % 8 * 4 + pair % 4
                self.assertIn(f"m {row}, n {2 * pair}..{2 * pair + 2}, thread {thread}", titles)
        self.assertIn("m 16..32, n 0..128, warp 1", titles)

    def test_vectors_and_threads(self) -> None:
        self.assertLessEqual({"n 4..8, thread 1", "n 128..256, warp 1"}, self.draw(COPY)[1])
        self.assertIn("m 2, n 5, thread 69", self.draw(COLUMNS)[1])

    def test_the_source_stays_text(self) -> None:
        comment = "/*</text><script>&\"'\x01é\n]]>*/"
        labels, _ = self.draw(COPY, ("x[m, n]", f"x[m,{comment} n]"), "--at=5")
        self.assertIn("The tile x[m,/*</text><script>&\"'??? ]]>*/ n] of line 5, by warps", labels)

    def test_kernels_with_nothing_to_draw(self) -> None:
        for kind in "", "simt":
            source = f"{kind} kernel k(out f32 y[1]) {{ y[0] = 1; }}"
            self.assertIn("block 0", self.draw(source)[0])
            self.assertIn("1 block in all", self.explain(*self.changed(source, [])))
        self.assertNotIn("block 0", self.draw(COPY, "-DN=0")[0])
        words = self.changed(COPY, ["--at=1"])
        self.assertIn("add --svg", self.cutile("explain", *words, status=2).stderr)
        self.assertIn("line 1 has no", self.cutile("explain", *words, "--svg", status=2).stderr)


if __name__ == "__main__":
    main()
