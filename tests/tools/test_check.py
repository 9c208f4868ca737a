#!/usr/bin/env python3
"""`cutile check --json`, and the options for CUDA C++, debugging and the CPU's checks."""

import json
import os
import random
import re
from typing import Any

from command_case import ROOT, CommandCase, Word, main

SOUND = "kernel copy(out f32 y[N], f32 x[N]) partition(i: N by 8) { y[i] = x[i]; }\n"
RACING = """kernel shift(inout f32 y[N]) partition(i: N by 8)
{
    /* é */ y[i] = y[i + 1];
}
"""
FAULTY = """kernel faulty(atomic f32 y[N], f32 x[N]) partition(i: N by 8)
{
    f32 v = x[i + 1];
    y[i / 2] = v;
    y[i + N] = sqrt(v - 100);
}
"""
SCALING = """extern f32 scale(f32 x);
kernel scaled(out f32 y[N], f32 x[N]) partition(i: N by 32) { y[i] = scale(x[i]); }
"""
PLACE = ["line", "column", "end_line", "end_column"]


class JsonTest(CommandCase):
    def check(self, *words: Word, status: int) -> list[dict[str, Any]]:
        """The diagnostics, which must be those of the text form, with its exit status."""
        done = self.cutile("check", "--json", *words, status=status)
        self.assertEqual(done.stderr, "")
        result = json.loads(done.stdout)
        self.assertEqual(list(result), ["version", "diagnostics"])
        self.assertEqual(result["version"], 1)
        text = self.cutile("check", *words, status=status).stderr
        for diagnostic in result["diagnostics"]:
            self.assertEqual(list(diagnostic), ["severity", "message", "file", *PLACE, "notes"])
            for each in diagnostic, *diagnostic["notes"]:
                place = f":{each['line']}:{each['column']}: {each['severity']}: "
                self.assertIn(place if each["line"] else "", text)
                self.assertIn(each["message"].split("\ufffd")[0], text)
        errors = [d for d in result["diagnostics"] if d["severity"] == "error"]
        self.assertEqual(bool(errors), status != 0)
        return result["diagnostics"]

    def test_a_sound_file_has_an_empty_list(self) -> None:
        self.assertEqual(self.check(self.write("k.tile", SOUND), status=0), [])

    def test_an_error_has_its_range_in_characters_and_its_notes(self) -> None:
        (error,) = self.check(self.write("k.tile", RACING), status=1)
        self.assertEqual((error["severity"], error["file"]), ("error", "k.tile"))
        quoted = {
            RACING.splitlines()[d["line"] - 1][d["column"] - 1 : d["end_column"] - 1]
            for d in (error, *error["notes"])
            if d["line"] == d["end_line"] == 3
        }
        self.assertEqual(quoted, {"y[i]", "y[i + 1]"})
        self.assertEqual(list(error["notes"][0]), ["severity", "message", "file", *PLACE])

    def test_warnings_leave_the_status_at_zero(self) -> None:
        self.write("k.tile", "[[fast(1)]] " + SOUND.replace("x[i]", "x[i] + (1 / 2)"))
        for kernel in [], ["copy"]:
            found = self.check("k.tile", *kernel, status=0)
            text = self.cutile("check", "k.tile", *kernel).stderr
            self.assertEqual([d["severity"] for d in found], re.findall(r": (warning): ", text))
            self.assertTrue(found)

    def test_errors_with_no_place(self) -> None:
        self.write("k.tile", SOUND)
        for words in ["missing.tile"], ["k.tile", "other"], ["k.tile", "-DX=1"], ["library:none"]:
            (error,) = self.check(*words, status=2)
            self.assertEqual([error[key] for key in PLACE], [None] * 4)
            self.assertEqual(error["file"], words[0])
        (note,) = self.check("k.tile", "other", status=2)[0]["notes"]
        self.assertEqual(note["message"], "Its kernels: copy")

    def test_any_bytes_in_the_name(self) -> None:
        name = b'"\\\n\x01\xff\xed\xa0\x80\xc3\xa9.tile'
        (self.folder / os.fsdecode(name)).write_text(RACING)
        (error,) = self.check(name, status=1)
        self.assertEqual(error["file"], '"\\\n\x01' + "\ufffd" * 4 + "é.tile")
        self.check(name + b"\xf0", status=2)

    def test_any_bytes_in_the_source(self) -> None:
        chance = random.Random(7)
        source = (ROOT / "examples" / "reduction.tile").read_bytes()
        for _ in range(40):
            damaged = bytearray(source)
            for _ in range(3):
                at = chance.randrange(len(damaged))
                damaged[at:at] = chance.choice([b'"', b'"\xff\\\x07"', b"\0", chance.randbytes(2)])
            (self.folder / "k.tile").write_bytes(damaged + b" }")
            self.check("k.tile", status=1)

    def test_errors_in_cuda_name_its_file(self) -> None:
        self.write("k.cu", "__device__ float scale(float x)\n{\n    return x * FACTOR;\n}\n")
        words = [self.write("k.tile", SCALING), "--cuda", "k.cu"]
        error = self.check(*words, status=1)[0]
        self.assertEqual((error["file"], error["line"]), ("k.cu", 3))
        self.assertEqual(self.check(*words, "--cuda-option", "-DFACTOR=2", status=0), [])

    def test_the_editors_matcher_reads_the_text_form(self) -> None:
        extension = json.loads((ROOT / "editors" / "vscode" / "package.json").read_text())
        pattern = extension["contributes"]["problemMatchers"][0]["pattern"]
        (error,) = self.check(self.write("k.tile", RACING), status=1)
        text = self.cutile("check", "k.tile", status=1).stderr
        (match,) = re.finditer(pattern["regexp"], text, re.MULTILINE)
        for key in "file", "line", "column", "severity", "message":
            self.assertEqual(match[pattern[key]], str(error[key]))


class OptionsTest(CommandCase):
    def run_faulty(self, *options: str, status: int) -> set[int]:
        """The lines that are reported."""
        self.save("x", (4,), range(4))
        self.save("y", (4,), [7] * 4)
        words = ["run", self.write("k.tile", FAULTY), "faulty", "x=x.npy", "y=y.npy", *options]
        errors = self.cutile(*words, status=status).stderr
        self.assertEqual(self.load("y", (4,)) == [7] * 4, status != 0)
        return {int(line) for line in re.findall(r"k\.tile:(\d+):\d+: error", errors)}

    def test_each_check_can_be_chosen(self) -> None:
        self.assertEqual(self.run_faulty("--device=cpu", status=0), set())
        self.assertEqual(self.run_faulty("--check", status=1), {3, 4, 5})
        for name, line in ("loads", 3), ("collisions", 4), ("stores", 5), ("nan", 5):
            self.assertEqual(self.run_faulty(f"--check={name}", status=1), {line}, name)
        self.assertEqual(self.run_faulty("--check=loads,collisions", status=1), {3, 4})
        for wrong in "", "load", "loads,", "nan,x":
            self.run_faulty(f"--check={wrong}", status=2)

    def test_a_sound_kernel_passes_the_checks(self) -> None:
        x = self.save("x", (11,), range(11))
        self.cutile("run", self.write("k.tile", SOUND), "copy", "x=x.npy", "y=y.npy", "--check")
        self.assertEqual(self.load("y", (11,)), x)

    def test_lines_and_debug_reach_the_code(self) -> None:
        words = ["emit", self.write("k.tile", SOUND), "copy"]
        self.assertNotIn(".loc", self.cutile(*words, "--no-lines").stdout)
        lines = self.cutile(*words).stdout
        self.assertIn("k.tile", lines)
        self.assertNotRegex(lines, r"\.target.*debug")
        self.assertRegex(self.cutile(*words, "--debug", "--no-lines").stdout, r"\.target.*debug")

    def test_cuda_files_are_read_in_order_and_never_replaced(self) -> None:
        self.write("a.cu", "constexpr float FACTOR = 3;\n")
        source = "__device__ float scale(float x) { return x * FACTOR; }\n"
        words = [self.write("k.tile", SCALING), "scaled", "--cuda=a.cu", "--cuda=b.cu"]
        self.assertIn("cannot read b.cu", self.cutile("emit", *words, status=2).stderr)
        self.write("b.cu", source)
        self.assertIn("0f40400000", self.cutile("emit", *words).stdout)
        self.cutile("build", *words, "-o", "b.cu", status=2)
        self.assertEqual((self.folder / "b.cu").read_text(), source)
        self.cutile("build", *words, "-o", "k.cutile", "--arch=sm_90", "--exact")

    def test_commands_refuse_options_that_mean_nothing_to_them(self) -> None:
        self.write("k.tile", SOUND)
        for command, option in [
            ("check", "--debug"),
            ("emit", "--check"),
            ("emit", "--svg"),
            ("explain", "--json"),
            ("tune", "--no-lines"),
            ("bench", "--check"),
        ]:
            refusal = self.cutile(command, "k.tile", "copy", option, status=2).stderr
            self.assertIn(f"does not take {option}", refusal)


if __name__ == "__main__":
    main()
