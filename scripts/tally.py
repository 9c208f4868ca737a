"""Counts test cases in meson's logs. Usage: tally.py TESTLOG.json..."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

# cmocka repeats failed and skipped cases in its summary, so match only the report after each start.
CASE_REPORT = re.compile(r"\[ RUN      \].*?\[ *(OK|FAILED|SKIPPED) *\]", re.DOTALL)
PYTEST_SUMMARY = re.compile(r"^(?:\d+ \w+(?:, )?)+ in [\d.]+s", re.MULTILINE)


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def add(self, result: str, output: str) -> None:
        """Counts a program's cmocka or pytest cases, or the program as one case if it has none."""
        reports = CASE_REPORT.findall(output)
        passed, failed, skipped = (reports.count(label) for label in ("OK", "FAILED", "SKIPPED"))
        if summary := PYTEST_SUMMARY.search(output):
            counts = {label: int(count) for count, label in re.findall(r"(\d+) (\w+)", summary[0])}
            passed, failed, skipped = (counts.get(x, 0) for x in ("passed", "failed", "skipped"))
        if result == "SKIP":
            skipped = max(skipped, 1)
        elif result != "OK":
            failed = max(failed, 1)
        elif passed + skipped == 0:
            passed = 1
        self.passed += passed
        self.failed += failed
        self.skipped += skipped

    def succeeded(self) -> bool:
        return self.failed == 0 and self.passed + self.skipped > 0

    def __str__(self) -> str:
        skipped = f", {self.skipped} skipped" if self.skipped else ""
        return f"{self.passed} passed, {self.failed} failed{skipped}"


def main(logs: list[str]) -> int:
    tally = Tally()
    for log in logs:
        for line in Path(log).read_text().splitlines():
            test = json.loads(line)
            tally.add(test["result"], test["stdout"] or "")
    print(tally)
    return 0 if tally.succeeded() else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
