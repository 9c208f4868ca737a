#!/usr/bin/env python3
"""`cutile build`, the size of libcutile-rt, and the reference's agreement with the header.

Usage: test_build.py CUTILE LIBCUTILE_RT PTXAS SANITIZERS
"""

import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMMAND, RUNTIME, PTXAS = (Path(sys.argv.pop(1)).resolve() for _ in range(3))
IS_SANITIZED = sys.argv.pop(1) != "none"
ROOT = Path(__file__).resolve().parents[2]

SOURCE = """
kernel load<type T>(out T class[N], T errno[N], T new, bool linux, u8 options) partition(i: N by 64)
{
    class[i] = linux ? errno[i] + new : (T)options;
}
kernel rows(out f32 y[M], f32 x[M, W]) partition(m: M) { axis w: W; y[m] = sum<w>(x[m, w]); }
kernel nothing() { }
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class BuildTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="cutile-build-"))
        self.addCleanup(shutil.rmtree, self.folder)
        (self.folder / "k.tile").write_text(SOURCE)

    def build(self, line: str, *more: str | Path, status: int = 0, says: str = "") -> None:
        command = [COMMAND, "build", "k.tile", *line.split(), *more]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(says, done.stderr)

    def variants(self, line: str, *more: str | Path) -> int:
        self.build("-o out " + line, *more)
        return (self.folder / "out").read_bytes().count(b".entry ")

    def test_lists_and_options_multiply(self) -> None:
        self.assertEqual(self.variants("load --exact"), 2)
        self.assertEqual(self.variants("load load --arch sm_90"), 4)
        self.assertEqual(self.variants("rows --arch sm_86 -D W=64"), 5)
        exact = "--exact --arch sm_90 "
        self.assertEqual(self.variants(exact + "-D T=f16,f32 -D W=8,64,256"), 2 + 3 + 1)
        self.assertEqual(self.variants(exact + "load --same errno=class"), 2)
        self.assertEqual(self.variants(exact + "load --settled errno"), 2)

    def test_optional_tensors_multiply(self) -> None:
        tensors = ", ".join(f"optional f32 {name}[N]" for name in "abcde")
        (self.folder / "k.tile").write_text(
            f"kernel k({tensors}, out f32 y[N]) requires(present(a) || present(b)) {{ y[0] = 1; }}"
        )
        settled = "--exact --arch sm_90 -D present.c=false -D present.d=true -D present.e=0"
        self.assertEqual(self.variants(settled), 3)
        self.assertEqual(self.variants(settled + " -D present.a=true --same y=c"), 2)

    def test_many_optional_tensors_are_left_out(self) -> None:
        tensors = ", ".join(f"optional f32 {name}[N]" for name in "abcd")
        (self.folder / "k.tile").write_text(
            f"kernel k(out f32 y[N], {tensors}) {{ y[0] = 1; }} kernel early({tensors}, f32 x) {{}}"
        )
        self.assertEqual(self.variants("k --exact --arch sm_90"), 1)
        self.assertEqual(self.variants("k --exact --arch sm_90 -D present.b=false,true"), 2)
        self.build("k --exact --header k.h -D present.b=true")
        header = (self.folder / "k.h").read_text()
        self.assertEqual([name for name in "abcd" if f"arg_{name}," in header], ["a", "b"])
        self.build("early -o out", status=2, says="-D present.a=false")

    def test_ranges(self) -> None:
        # Lengths 1 to 8 fall in the buckets 1, 2, 4 and 8, and may fill the last two or not.
        self.assertEqual(self.variants("rows --exact --arch sm_90 --range W=1..8"), 6)
        self.assertEqual(self.variants("rows nothing --exact --arch sm_90 --range W=8..8"), 2)
        for text in "W", "W=1", "W=1..", "W=..8", "W=-1..8", "W=1..8x", "W=1...8", "W=1-8":
            self.build("-o out rows --range " + text, status=2, says="NAME=LEAST..MOST")
        self.build("-o out rows --range Q=1..8", status=2, says="suits none")
        self.build("-o out load --range T=1..8", status=2, says="suits none")
        self.build("-o out rows --range W=8..1", status=2, says="must be in order")
        self.build("-o out rows --range W=1..8 -D W=8", status=2, says="a define and a range")

    def test_many_ranges_share_their_classes(self) -> None:
        (self.folder / "k.tile").write_text(
            "kernel copy(out f32 y[A, B, C, D, E, 64], f32 x[A, B, C, D, E, 64])\n"
            "    partition(a: A, b: B, c: C, d: D, e: E by auto)\n"
            "{ axis i: 64; y[a, b, c, d, e, i] = x[a, b, c, d, e, i]; }"
        )
        ranges = "".join(f" --range {name}=1..50" for name in "ABCDE")
        self.assertIn(self.variants("--exact --arch sm_90" + ranges), range(1, 13))

    def test_the_same_request_gives_the_same_bytes(self) -> None:
        for name in "ab":
            self.build(f"-D W=100 -D T=f16,i32 -o {name}")
        self.assertEqual((self.folder / "a").read_bytes(), (self.folder / "b").read_bytes())

    def test_ptxas_adds_machine_code(self) -> None:
        self.variants("load --exact --arch sm_90 --arch sm_89 --ptxas", PTXAS)
        self.assertEqual((self.folder / "out").read_bytes().count(b"\x7fELF"), 2)

    def test_the_header_compiles_whatever_the_names(self) -> None:
        self.build("-D W=8 --exact --settled x --header", "9 my-ops%s.h")
        user = """#include <errno.h>
            #include "9 my-ops%s.h"
            cutile_status use(const tile_9_my_ops_s_kernels *k, const cutile_tensor *t)
            {
                return tile_9_my_ops_s_launch_load(k, t, t, cutile_int_arg(1), true, 2, NULL, NULL);
            }"""
        strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{ROOT}/include"]
        for compiler in ["cc", "-xc"], ["c++", "-xc++"]:
            command = [*compiler, *strict, f"-I{self.folder}", "-"]
            subprocess.run(command, input=user, text=True, check=True)
        self.assertIn("cutile_settled_arg(arg_x)", (self.folder / "9 my-ops%s.h").read_text())

    def test_mistakes_are_explained_and_change_no_file(self) -> None:
        (self.folder / "out").write_text("earlier")
        for line, status, says in [
            ("load", 2, "needs -o"),
            ("lode -o out", 2, "Its kernels: load, rows"),
            ("-o out", 1, "define W"),
            ("load -o out -D W=8", 2, "-D W=8 suits none"),
            ("load -o out -D T", 2, "NAME=VALUE"),
            ("load -o out -D T=f16,", 2, "must be a type"),
            ("load -o out --arch sm_75", 2, "--arch takes"),
            ("load -o out --same class", 2, "suits none"),
            ("load -o out --same class=new", 2, "cannot be one view"),
            ("load -o out --settled class", 2, "cannot be settled"),
            ("load -o out --ptxas ./missing", 2, "cannot run ./missing"),
            ("load -o out --header missing/k.h", 2, "cannot write missing/k.h"),
            ("load -o out --header ./out", 2, "would both be written"),
            ("load -o ./k.tile", 2, "would replace the source"),
        ]:
            with self.subTest(line):
                self.build(line, status=status, says=says)
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["k.tile", "out"])
        self.assertEqual((self.folder / "out").read_text(), "earlier")

    def test_an_imported_file_is_not_replaced(self) -> None:
        (self.folder / "k.tile").write_text('import "a.tile"; kernel k(out f32 y[1]) { y[0] = A; }')
        (self.folder / "a.tile").write_text("const f32 A = 1;")
        self.build("k -o a.tile", status=2, says="would replace the source")
        self.build("k -o k.cutile")
        self.assertIn(b"const f32 A = 1;", (self.folder / "k.cutile").read_bytes())

    @unittest.skipIf(IS_SANITIZED, "sanitizers add code and libraries")
    def test_the_runtime_is_small_and_stands_alone(self) -> None:
        output_of("strip", "-o", self.folder / "stripped", RUNTIME)
        self.assertLess((self.folder / "stripped").stat().st_size, 300_000)
        for needed in re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", RUNTIME)):
            self.assertRegex(needed, r"^(lib(c|m|dl|pthread)\.so|ld-linux)")

    def test_the_reference_lists_the_header(self) -> None:
        header = (ROOT / "include/cutile/cutile.h").read_text()
        header = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
        page = (ROOT / "docs/api.md").read_text()
        exported = set(re.findall(r"CUTILE_API[^(;#]*\b(cutile_\w+)\(", header))
        inline = set(re.findall(r"static inline \w+ (cutile_\w+)\(", header))
        in_runtime = set(re.findall(r" T (cutile_\w+)", output_of("nm", "-D", RUNTIME)))

        listed: dict[str, bool] = {}
        for line in page.partition("\n## Reference")[2].splitlines():
            if line.startswith("| `"):
                _, names, _, needs, _ = line.split("|")
                listed |= dict.fromkeys(re.findall(r"cutile_\w+", names), not needs.strip())
        self.assertEqual(set(listed), exported | inline)
        self.assertEqual({name for name in exported if listed[name]}, in_runtime)

        enumeration = header.partition("enum cutile_status")[2].partition("}")[0]
        statuses = re.findall(r"CUTILE_\w+", enumeration)
        self.assertEqual(re.findall(r"^\| `(CUTILE_\w+)`", page, re.MULTILINE), statuses)
        for name in ["api", "embedding", "tuning"]:
            mentioned = re.findall(r"\bcutile_\w+", (ROOT / f"docs/{name}.md").read_text())
            self.assertEqual(set(mentioned) - set(re.findall(r"\w+", header)), set(), name)


if __name__ == "__main__":
    unittest.main()
