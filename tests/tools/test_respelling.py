#!/usr/bin/env python3
"""A kernel that is renamed, reordered or given an epilogue keeps its fast path."""

import re

from command_case import ROOT, CommandCase, main

ARCHES = ["sm_80", "sm_90"]
# The instructions that copy, multiply and schedule. A wait's count says how much stays in flight.
SCHEDULE = re.compile(
    r"\b(?:wgmma\.(?:mma_async\S*|wait_group\S* \d+)|mma\.sync\S*|ldmatrix|setmaxnreg\S* \d+"
    r"|cp\.async\.(?:bulk\.tensor\S*|cg\S*|wait_group \d+)|bar\.arrive)"
)

SUM = "total += dot<k>(a[m, k], b[k, n]);"
STORE = "c[m, n] = total;"
BIAS = ("T b[K, N])", "T b[K, N], T bias[N])")
PRODUCT_SPELLINGS = {
    "parameters": [("out T c[M, N], T a[M, K], T b[K, N]", "T b[K, N], T a[M, K], out T c[M, N]")],
    "partition": [("m: M by BM, n: N by BN", "n: N by BN, m: M by BM")],
    "axes of the total": [("total[m, n]", "total[n, m]")],
    "operands": [("a[m, k], b[k, n]", "b[k, n], a[m, k]")],
    "addends": [(SUM, "total = dot<k>(a[m, k], b[k, n]) + total;")],
    "temporaries": [
        (SUM, "{ auto y = b[k, n]; auto x = a[m, k]; auto p = dot<k>(x, y); total = total + p; }")
    ],
    "a first value": [BIAS, ("total[m, n] = 0", "total[m, n] = bias[n]")],
    "a scale": [(STORE, "c[m, n] = total * 0.5;")],
    "a bias and a clamp": [BIAS, (STORE, "c[m, n] = max(total + bias[n], 0);")],
    "an activation": [(STORE, "c[m, n] = total / (1 + exp(-total));")],
    "a mask": [(STORE, "c[m, n] = n <= m ? total : 0;")],
    "a residual": [("out T c", "inout T c"), (STORE, "c[m, n] += total;")],
}

MASS = "mass = mass * decay + sum<j>(weight);"
MIX = "mix = mix * decay + dot<j>((T)weight, v[b, h, j, d]);"
VALUES = "dot<j>((T)weight, v[b, h, j, d])"
ATTENTION_SPELLINGS = {
    "declarations": [
        (
            "peak[i] = -1e30, mass[i] = 0, mix[i, d] = 0",
            "mix[i, d] = 0, mass[i] = 0, peak[i] = -1e30",
        )
    ],
    "operands of the scores": [("q[b, h, i, d], k[b, h, j, d]", "k[b, h, j, d], q[b, h, i, d]")],
    "operands of the values": [(VALUES, "dot<j>(v[b, h, j, d], (T)weight)")],
    "updates": [(MASS, ""), (MIX, MIX + MASS)],
    "addends": [(MIX, f"mix = {VALUES} + decay * mix;")],
    "two steps": [(MIX, f"mix *= decay; mix += {VALUES};")],
    "queries before the loop": [
        ("q[b, h, i, d]", "query"),
        ("axis d: D;", "axis d: D; auto query = q[b, h, i, d];"),
    ],
    "values at the top": [
        ("v[b, h, j, d]", "values"),
        ("auto score", "auto values = v[b, h, j, d]; auto score"),
    ],
    "a reciprocal": [("mix / mass", "mix * (1 / mass)")],
    "an activation": [("mix / mass", "tanh(mix / mass)")],
    "a second output": [
        ("f32 scale", "f32 scale, out f32 log_mass[B, H, S]"),
        ("mix / mass;", "mix / mass; log_mass[b, h, i] = peak + log(mass);"),
    ],
}

KERNELS = [
    ("matmul", PRODUCT_SPELLINGS),
    ("attention", ATTENTION_SPELLINGS),
    ("causal_attention", ATTENTION_SPELLINGS),
]
RESERVED = {"kernel", "type", "int", "out", "partition", "by", "axis", "for", "auto", "f32", "T"}
BUILT_IN = {"dot", "max", "sum", "exp", "end", "INFINITY"}


def source_of(kernel: str) -> str:
    """With fixed widths, so that every spelling has the same."""
    source = (ROOT / "bench" / "kernels" / f"{kernel}.tile").read_text()
    widths = {"BM": 128, "BN": 104 if "gated" in kernel else 256, "BQ": 128, "BK": 64}
    return re.sub(r"\b(B[MNQK]) = auto", lambda found: f"{found[1]} = {widths[found[1]]}", source)


def renamed(source: str) -> tuple[str, dict[str, str]]:
    """The new names sort in the opposite order."""
    word = re.compile(r"\b[A-Za-z_]\w*")
    old = sorted(set(word.findall(source)) - RESERVED - BUILT_IN, reverse=True)
    names = {name: f"name{place:02}" for place, name in enumerate(old)}
    return word.sub(lambda found: names.get(found[0], found[0]), source), names


class RespellingTest(CommandCase):
    def ptx(self, source: str, kernel: str, arch: str) -> str:
        file = self.write("k.tile", source)
        return self.cutile("emit", file, kernel, "-DT=bf16", f"--arch={arch}").stdout

    def schedule(self, source: str, kernel: str, arch: str) -> set[str]:
        found = set(SCHEDULE.findall(self.ptx(source, kernel, arch)))
        # An epilogue may add plain TMA loads to the loop's multicast ones.
        return found | {name.replace(".multicast::cluster", "") for name in found}

    def test_names_change_no_instruction(self) -> None:
        def opcodes(ptx: str) -> list[str]:
            return re.findall(r"^\s+(?:@\S+\s+)?([a-z][\w.:]+)\s", ptx, re.M)

        for kernel, _ in KERNELS:
            source, names = renamed(source_of(kernel))
            for arch in ARCHES:
                with self.subTest(kernel=kernel, arch=arch):
                    expected = opcodes(self.ptx(source_of(kernel), kernel, arch))
                    self.assertTrue(any("mma" in opcode for opcode in expected))
                    self.assertEqual(opcodes(self.ptx(source, names[kernel], arch)), expected)

    def test_other_spellings_keep_the_schedule(self) -> None:
        for kernel, spellings in KERNELS:
            for arch in ARCHES:
                expected = self.schedule(source_of(kernel), kernel, arch)
                self.assertTrue(any("mma" in instruction for instruction in expected))
                for name, changes in spellings.items():
                    source = self.replaced(source_of(kernel), changes)
                    with self.subTest(kernel=kernel, arch=arch, spelling=name):
                        self.assertEqual(self.schedule(source, kernel, arch), expected)


if __name__ == "__main__":
    main()
