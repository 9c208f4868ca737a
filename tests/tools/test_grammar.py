#!/usr/bin/env python3
"""The TextMate grammar against the lexer and the parser. Usage: test_grammar.py PATH/TO/list_words.

The grammar keeps to patterns that mean the same to Python as to an editor's Oniguruma.
"""

import json
import re
import subprocess
import sys
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
EXTENSION = ROOT / "editors" / "vscode"
GRAMMAR = json.loads((EXTENSION / "tile.tmLanguage.json").read_text())
LISTED = subprocess.run([sys.argv.pop(1)], check=True, capture_output=True, text=True).stdout
WORDS = dict(line.split() for line in LISTED.splitlines())
PARSER = "".join(path.read_text() for path in (ROOT / "lib" / "parse").glob("*.c"))

# The parser's words that are not reserved, each in its place.
CONTEXTS = {
    "import": "import common;",
    "struct": "struct pair { f32 a, b; };",
    "typedef": "typedef struct { f32 a; } one;",
    "kernel": "kernel k() {}",
    "simt": "simt kernel k() {}",
    "extern": "extern f32 f(f32 x);",
    "out": "(out T y[N])",
    "inout": "(inout T y[N])",
    "atomic": "atomic shared i32 s[4];",
    "optional": "(optional T bias[N])",
    "shared": "atomic shared i32 s[4];",
    "axis": "axis d: D;",
    "type": "<type T>",
    "fn": "<fn F = exp>",
    "requires": ") requires(N > 0)",
    "partition": ") partition(i: N)",
    "by": "(i: N by 128)",
}
ONLY_IN_ADVICE = {"in", "as"}
MEMBERS = re.findall(r"\w+", re.findall(r"members\[\] = \{(.*?)\}", PARSER, re.DOTALL)[0])
HINTS = ["warps", "stages"]


def rules_of(rule: dict[str, Any]) -> list[dict[str, Any]]:
    inner = rule.get("patterns", [])
    return [each for r in inner for each in (GRAMMAR["patterns"] if "include" in r else [r])]


def scopes(text: str) -> list[str]:
    """The innermost scope of each character, as TextMate assigns them."""
    found: list[str] = []
    stack = [GRAMMAR]
    for line in text.splitlines(keepends=True):
        marks, at = [""] * len(line), 0
        while at < len(line):
            outer = stack[-1]
            choices = [(outer["end"], outer)] if "end" in outer else []
            choices += [(rule.get("match") or rule["begin"], rule) for rule in rules_of(outer)]
            matches = [
                (m, r) for pattern, r in choices if (m := re.compile(pattern).search(line, at))
            ]
            marks[at:] = [outer["name"] if "end" in outer else ""] * (len(line) - at)
            if not matches:
                break
            match, rule = min(matches, key=lambda pair: pair[0].start())
            for group, named in {"0": rule, **rule.get("captures", {})}.items():
                start, end = match.span(int(group))
                marks[start:end] = [named.get("name", "")] * (end - start)
            if rule is outer:
                stack.pop()
            elif "begin" in rule:
                stack.append(rule)
            at = match.end()
        found += marks
    return found


def scope_of(word: str, text: str) -> str:
    start = re.findall(rf"^(.*?)(?<!\w){re.escape(word)}(?!\w)", text, re.DOTALL)[0]
    (scope,) = set(scopes(text)[len(start) : len(start) + len(word)])
    return scope


class GrammarTest(unittest.TestCase):
    def test_every_word_of_the_lexer_has_its_scope(self) -> None:
        wanted = {
            "keyword": r"keyword\.control|storage\.",
            "type": r"storage\.type",
            "literal": r"constant\.language",
            "builtin": r"support\.function",
        }
        self.assertEqual(set(WORDS.values()), set(wanted))
        for word, kind in WORDS.items():
            self.assertRegex(scope_of(word, f"{word}(x)"), wanted[kind], word)
            self.assertEqual(scope_of(f"{word}_", f"{word}_ + 1"), "", word)

    def test_every_word_of_the_parser_has_a_scope_only_in_its_place(self) -> None:
        sought = set(re.findall(r'ct_(?:sees|accept)_word\([^()"]*"(\w+)"', PARSER))
        self.assertEqual(sought - ONLY_IN_ADVICE, set(CONTEXTS))
        for word, context in CONTEXTS.items():
            self.assertRegex(scope_of(word, context), r"^(storage|keyword)\.", word)
            for as_name in f"f32 {word} = 1;", f"x[{word}]", f"for (i: {word} by 4)":
                self.assertEqual(scope_of(word, as_name), "", as_name)
        for member in MEMBERS:
            self.assertIn("property", scope_of(member, f"i.{member}"))
            self.assertEqual(scope_of(member, f"(k: 0..{member})"), "")
        for hint in HINTS:
            self.assertIn(f'->text, "{hint}")', PARSER)
            self.assertIn("attribute-name", scope_of(hint, f"[[{hint}(4)]] kernel k() {{}}"))

    def test_the_grammar_has_no_other_words(self) -> None:
        lists = re.findall(r"\((?:\?:)?([A-Za-z]\w+(?:\|\w+)*)\)", json.dumps(GRAMMAR))
        listed = {word for words in lists for word in words.split("|")}
        self.assertEqual(listed, {*WORDS, *CONTEXTS, *MEMBERS, *HINTS, "segments"})

    def test_segments_has_a_scope_only_as_a_range(self) -> None:
        self.assertIn("keyword", scope_of("segments", "partition(m: segments(o, M) by 8)"))
        self.assertEqual(scope_of("segments", "for (i: segments by 4)"), "")

    def test_numbers_strings_and_comments(self) -> None:
        for number in "0", "0x1Fu", "0b101", "1e-5", "1.5f", ".5", "0x1.8p+3", "10ull", "1.":
            self.assertIn("numeric", scope_of(number, f"a = {number};"), number)
        self.assertIn("range", scopes("0..8")[1])
        self.assertIn("range", scopes("0..8")[2])
        self.assertIn("numeric", scopes("0..8")[3])
        self.assertIn("operator", scopes("0xe+1")[3])
        self.assertIn("builtin", scope_of("dot", "dot<j, k>(a, b)"))
        self.assertEqual(scope_of("sum", "sum < n"), "")
        self.assertIn("comment", scope_of("if", "/* a\n if */ x"))
        self.assertEqual(scope_of("x", "/* a\n if */ x"), "")
        self.assertIn("string", scope_of("if", r'print("\" // if", x)'))
        self.assertIn("control", scope_of("if", '"not closed\nif'))

    def test_the_examples_end_outside_every_string_and_comment(self) -> None:
        for path in [*ROOT.glob("examples/*.tile"), *ROOT.glob("kernels/*.tile")]:
            marks = scopes(path.read_text() + "\nx")
            self.assertEqual(marks[-1], "", path)
            self.assertFalse(any("invalid" in mark for mark in marks), path)

    def test_the_extension_names_its_files(self) -> None:
        offers = json.loads((EXTENSION / "package.json").read_text())["contributes"]
        (language,), (grammar,) = offers["languages"], offers["grammars"]
        self.assertEqual(json.loads((EXTENSION / grammar["path"]).read_text()), GRAMMAR)
        self.assertEqual(grammar["scopeName"], GRAMMAR["scopeName"])
        self.assertEqual(grammar["language"], language["id"])
        self.assertIn("comments", json.loads((EXTENSION / language["configuration"]).read_text()))


if __name__ == "__main__":
    unittest.main()
