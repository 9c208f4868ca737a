"""Reads what `cutile emit --to gpu` prints into a tree. The first argument is the command."""

import functools
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

COMMAND = Path(sys.argv.pop(1)).resolve()
KERNELS = Path(__file__).with_name("kernels.tile")
VALUE = re.compile(r"%[\w.]+")


@dataclass(eq=False)
class Op:
    name: str
    results: str = field(repr=False)
    text: str  # what follows the name
    regions: list[list["Op"]] = field(default_factory=list, repr=False)
    parent: "Op" = field(init=False, repr=False)  # a kernel is its own

    @property
    def result(self) -> str:
        return VALUE.findall(self.results)[0]

    @property
    def operands(self) -> list[str]:
        return VALUE.findall(self.text.partition(" (%")[0])

    @property
    def tensor(self) -> str:
        return self.text.partition("[")[0].strip()

    @property
    def buffer(self) -> int:
        return int(re.findall(r"@(\d+)", self.text)[0])

    @property
    def layout(self) -> str:
        """Its name, such as #0; empty if the tile is never held."""
        return "".join(re.findall(r"#\d+", self.results + self.text)[:1])

    @property
    def loop(self) -> "Op | None":
        if self.parent is self:
            return None
        return self.parent if self.parent.name in ("for", "loop") else self.parent.loop

    def number(self, name: str) -> int:
        return int(re.findall(rf"\b{name}\((\d+)\)", self.text)[0])

    def walk(self, region: int | None = None) -> Iterator["Op"]:
        for ops in self.regions if region is None else [self.regions[region]]:
            for op in ops:
                yield op
                yield from op.walk()

    def all(self, names: str, region: int | None = None) -> list["Op"]:
        """The ops inside this one that have one of these names, in program order."""
        return [op for op in self.walk(region) if op.name in names.split()]

    def one(self, name: str, tensor: str | None = None) -> "Op":
        found = [op for op in self.all(name) if tensor in (None, op.tensor)]
        assert len(found) == 1, f"wanted one {name}, and found {found}"
        return found[0]

    def order(self, names: str, region: int | None = None) -> str:
        return " ".join(op.name for op in self.all(names, region))


class Kernel(Op):
    """Its `text` is the config. Each buffer is an Op too, named for its kind."""

    def __init__(self, listing: str) -> None:
        super().__init__("kernel", "", "", [[]])
        self.parent = self
        head, body = re.split(r"^(?:simt )?kernel .*\n", listing, flags=re.MULTILINE)
        self.text = head.splitlines()[0]
        self.buffers = [Op(m[1], "", m[2]) for m in re.finditer(r"@\d+ = (\w+)(.*)", head)]
        self.split = Op("split", "", "".join(re.findall(r"\nsplit (.*)", head)))
        self.layouts = dict(re.findall(r"(#\d+) = (.*)", head))
        outer: Op = self
        for line in map(str.strip, body.splitlines()[:-1]):
            if line == "} else {":
                outer.regions.append([])
            elif line == "}":
                outer = outer.parent
            elif parts := re.fullmatch(r"(?:(%.*?) = )?([\w.]+)(.*?)( \{)?", line):
                op = Op(parts[2], parts[1] or "", parts[3], [[]] if parts[4] else [])
                op.parent = outer
                outer.regions[-1].append(op)
                outer = op if parts[4] else outer

    def source(self, value: str) -> Op:
        """The op that gives a value."""
        return next(op for op in self.walk() if value in VALUE.findall(op.results))

    def width(self, axis: str) -> int:
        op = next(op for op in self.all("axis") if op.text.startswith(f"<{axis}."))
        return int(op.text.rpartition(" by ")[2])


def emit(*words: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([COMMAND, "emit", *words], capture_output=True, text=True)


@functools.cache
def after(
    name: str, kernel: str, defines: str = "", arch: int = 90, path: Path = KERNELS
) -> Kernel:
    """`kernel` is a name in `path`, or the source of a kernel named k."""
    with tempfile.NamedTemporaryFile("w", suffix=".tile") as file:
        file.write(kernel)
        file.flush()
        where = (path, kernel) if kernel.isidentifier() else (file.name, "k")
        options = [word if word.startswith("--") else f"-D{word}" for word in defines.split()]
        done = emit(*where, "--to=gpu", f"--after={name}", f"--arch=sm_{arch}", *options)
    assert done.returncode == 0, done.stderr
    return Kernel(done.stdout)
