"""Tables of launches, with a time for each of several configs.

    card NVIDIA H100 80GB HBM3, sm_90, 132 SMs, 3352 GB/s
    launch library:linear linear sm_90 T=bf16 M=512 N=6144 K=2560
    columns BM BN BK hint.split microseconds
    128 96 64 1 24.4

`columns` holds until the next such line. A time of 0 has yet to be measured.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CARD = re.compile(r"card (.*), sm_(\d+), (\d+) SMs, (\d+) GB/s")

Config = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Card:
    model: str
    arch: int
    processors: int
    memory_rate: int


@dataclass
class Launch:
    file: str
    kernel: str
    arch: int
    defines: dict[str, str]
    times: dict[Config, float] = field(default_factory=dict)

    def label(self) -> str:
        defines = " ".join(f"{name}={value}" for name, value in self.defines.items())
        return f"{self.file} {self.kernel} sm_{self.arch} {defines}"

    def source(self) -> str:
        name = self.file.removeprefix("library:")
        return (ROOT / (name if name == self.file else f"kernels/{name}.tile")).read_text()


def parse_launch(label: str) -> Launch:
    file, kernel, arch, *defines = label.split()
    return Launch(file, kernel, int(arch[3:]), dict(define.split("=") for define in defines))


def read(path: Path) -> tuple[Card, list[Launch]]:
    first, *lines = path.read_text().splitlines()
    found = CARD.fullmatch(first)
    if not found:
        raise ValueError(f"{path} does not start with its card")
    launches: list[Launch] = []
    columns: list[str] = []
    for line in lines:
        word, _, rest = line.partition(" ")
        if word == "launch":
            launches.append(parse_launch(rest))
        elif word == "columns":
            columns = rest.split()[:-1]
        else:
            *values, time = line.split()
            launches[-1].times[tuple(zip(columns, map(int, values), strict=True))] = float(time)
    return Card(found[1], *map(int, found.groups()[1:])), launches


def write(path: Path, card: Card, launches: list[Launch]) -> None:
    lines = [f"card {card.model}, sm_{card.arch}, {card.processors} SMs, {card.memory_rate} GB/s"]
    columns = ""
    for launch in launches:
        lines.append(f"launch {launch.label()}")
        for config, time in launch.times.items():
            names = " ".join(name for name, _ in config)
            if names != columns:
                lines.append(f"columns {(columns := names)} microseconds")
            lines.append(" ".join([*(str(value) for _, value in config), f"{time:.4g}"]))
    path.write_text("\n".join(lines) + "\n")
