#!/usr/bin/env python3
"""What the assembler makes of line tables, debug code and extern functions.

Usage: test_assembled.py PATH/TO/cutile PATH/TO/ptxas PATH/TO/bench/kernels
"""

import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMMAND, PTXAS, KERNELS = (Path(sys.argv.pop(1)).resolve() for _ in range(3))

LINES = """\
f32 halve(f32 x)
{
    return sqrt(x) / 2;
}

simt kernel threads(out f32 y[N], f32 x[N]) partition(i: N by 64)
{
    f32 v = x[i];
    y[i] = halve(v);
}

kernel tiles(out f32 y[N], f32 x[N]) partition(i: N by 64)
{
    auto v = x[i];
    y[i] = halve(v);
}
"""

EPILOGUE = """\
extern f32 f(f32 x);
kernel k<int BN>(out bf16 c[M, N], bf16 a[M, K], bf16 b[K, N]) partition(m: M by 128, n: N by BN)
{
    f32 total[m, n] = 0;
    for (k: K by 64)
        total += dot<k>(a[m, k], b[k, n]);
    c[m, n] = f(total);
}
"""


def machine_code(cubin: bytes) -> list[bytes]:
    """The executable sections of an ELF file."""
    (table,), (size, count) = (
        struct.unpack_from("<Q", cubin, 40),
        struct.unpack_from("<HH", cubin, 58),
    )
    headers = [struct.unpack_from("<8xQ8xQQ", cubin, table + i * size) for i in range(count)]
    return [cubin[start : start + length] for flags, start, length in headers if flags & 4]


def line_at(ptx: str, instruction: str) -> int:
    return int(re.findall(r"\.loc\s+1 (\d+)", ptx[: ptx.index(instruction)])[-1])


class AssembledTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="cutile-assembled-"))
        self.addCleanup(shutil.rmtree, self.folder)

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def run_program(self, *words: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(words, capture_output=True, text=True, check=False)
        if "--cuda" in words and "libnvrtc" in result.stderr:
            self.skipTest("NVRTC is not installed")
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def emit(self, *arguments: str | Path) -> str:
        return self.run_program(COMMAND, "emit", *arguments, "--arch", "sm_90").stdout

    def assemble(self, ptx: str, *options: str) -> tuple[list[bytes], str]:
        cubin = self.folder / "k.cubin"
        words = ["-arch=sm_90a", "-v", *options, "-o", str(cubin)]
        log = self.run_program(PTXAS, *words, self.write("k.ptx", ptx)).stderr
        return machine_code(cubin.read_bytes()), log

    def test_instructions_have_their_own_lines(self) -> None:
        source = self.write("k.tile", LINES)
        for kernel, first in (("threads", 8), ("tiles", 14)):
            ptx = self.emit(source, kernel)
            found = [line_at(ptx, text) for text in ("ld.global", "sqrt.", "st.global")]
            self.assertEqual(found, [first, 3, first + 1])
            self.assertIn(f'.file\t1 "{source.resolve()}"', ptx)

    def test_lines_leave_the_machine_code_alone(self) -> None:
        for name in ("add", "matmul", "causal_attention"):
            arguments = [KERNELS / f"{name}.tile", name, "-D", "T=bf16"]
            plain, _ = self.assemble(self.emit(*arguments, "--no-lines"))
            lined, _ = self.assemble(self.emit(*arguments), "-lineinfo")
            self.assertTrue(plain and plain == lined, name)

    def test_no_negation_has_16_bits(self) -> None:
        for value in ("(i16)-x[i]", "(i16)(x[0] - x[i])"):
            head = "simt kernel k(out i32 y[N], i16 x[N]) partition(i: N by 32)"
            ptx = self.emit(self.write("k.tile", f"{head} {{ y[i] = {value} * x[1]; }}"), "k")
            self.assertNotRegex(ptx, r"(neg|sub|abs)\.s16")
            self.assemble(ptx)

    def test_any_file_name_stays_text(self) -> None:
        source = self.write('a" \\\n$0 %s é.tile', LINES)
        self.assemble(self.emit(source, "tiles"), "-lineinfo")
        self.assemble(self.emit(source, "threads", "--debug"), "-g")

    def test_debug_code_of_a_matrix_product_has_no_producer(self) -> None:
        ptx = self.emit(KERNELS / "matmul.tile", "matmul", "-D", "T=bf16", "--debug")
        self.assertNotIn("setmaxnreg", ptx)
        self.assemble(ptx, "-g")

    def test_an_epilogue_inlines_its_function(self) -> None:
        source = self.write("k.tile", EPILOGUE)
        cuda = self.write("f.cu", "__device__ float f(float x) { return x * tanhf(expf(x)); }")
        for width in (128, 256):
            ptx = self.emit(source, "k", "-D", f"BN={width}", "--cuda", cuda)
            self.assertTrue("wgmma" in ptx and "setmaxnreg" in ptx and "call" not in ptx)
            _, log = self.assemble(ptx, "-lineinfo")
            self.assertNotRegex(log, "serialized|ignored|[1-9][0-9]* bytes spill")

    def test_both_modules_may_use_the_same_library(self) -> None:
        source = self.write(
            "k.tile",
            "extern f64 f(f64 x);\nsimt kernel k(inout f64 y[N]) partition(i: N by 32)\n"
            '{ y[i] = f(sin(y[i])); print("%f", y[i]); }',
        )
        cuda = self.write(
            "f.cu",
            "__device__ int ct_shared;\n"
            '__device__ double f(double x) { printf("%d", ct_shared++); return sin(x); }',
        )
        self.assemble(self.emit(source, "k", "--cuda", cuda), "-lineinfo")
        self.assemble(self.emit(source, "k", "--cuda", cuda, "--debug"), "-g")

    def test_the_cuda_may_be_anywhere_and_have_debug_code(self) -> None:
        source = self.write(
            "k.tile",
            "extern f32 f(f32 x);\nextern kernel e(inout f32 y[1]);\n"
            "kernel k(inout f32 y[1]) { y[0] = f(y[0]); }",
        )
        self.folder /= 'a" \\'
        self.folder.mkdir()
        self.write(
            "f.cu",
            "__device__ float f(float x) { return x * x; }\n"
            "__global__ void e(float *y) { *y = f(*y); }",
        )
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(self.folder)
        for kernel in "k", "e":
            self.assemble(self.emit(source, kernel, "--cuda", "f.cu"), "-lineinfo")
            debug = ["--debug", "--cuda-option=-G"]
            self.assemble(self.emit(source, kernel, "--cuda", "f.cu", *debug), "-g")

    def test_too_long_a_program_is_refused(self) -> None:
        text = "[[warps(1)]] kernel k(inout f32 y[N]) partition(i: N by 8192) {\nauto v = y[i];\n"
        source = self.write("k.tile", text + "v *= v;\n" * 3000 + "y[i] = v; }")
        result = self.run_program(COMMAND, "emit", source, "k", status=1)
        self.assertRegex(result.stderr, r"k.tile:\d+:\d+: error: .* limit of 500000 instructions")


if __name__ == "__main__":
    unittest.main()
