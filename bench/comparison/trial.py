"""What one case is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from .ours import Cutile

# Takes one copy of the inputs, and gives the output.
Function = Callable[..., torch.Tensor]


@dataclass
class Trial:
    make_inputs: Callable[[], list[torch.Tensor]]
    ours: Function
    reference: Function
    peers: dict[str, Function] = field(default_factory=dict)
    # If set, the peer is the time in which the streaming ceiling moves this many bytes.
    streamed_bytes: int = 0
    # If set, the bytes that the leanest contender reads; by default, all the inputs.
    read_bytes: int = 0
    # Leave out peers that are less accurate than we are.
    equal_precision: bool = False
    # If set, the relative error allowed, in place of the one that suits bf16.
    tolerance: float | None = None
    # Time the first call on the host's clock, compilation included.
    first_call: bool = False


@dataclass
class Case:
    suite: str
    name: str
    sizes: tuple[int, ...]
    tiny_sizes: tuple[int, ...]
    make_trial: Callable[..., Trial]  # takes a Cutile and the sizes

    def label(self) -> str:
        return f"{self.name}/{'x'.join(map(str, self.sizes))}"

    def shrink(self) -> None:
        self.sizes = tuple(map(min, self.sizes, self.tiny_sizes))

    def trial(self, cutile: Cutile) -> Trial:
        return self.make_trial(cutile, *self.sizes)


def normal(*shape: int, deviation: float = 1.0) -> torch.Tensor:
    values = torch.randn(shape, dtype=torch.bfloat16)
    return values if deviation == 1 else values * deviation


def output(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    """A tensor to write. Outside a timed graph it holds NaN, so unwritten elements show."""
    tensor = torch.empty(shape, dtype=dtype)
    timed = tensor.is_cuda and torch.cuda.is_current_stream_capturing()
    return tensor if timed else tensor.fill_(torch.nan)


def launcher(
    cutile: Cutile, kernel: str, shape: tuple[int, ...], *rest: torch.Tensor | float, file: str = ""
) -> Function:
    """Our side of a case whose kernel takes an output, the inputs, then the rest."""

    def launch(*inputs: torch.Tensor) -> torch.Tensor:
        result = output(*shape)
        cutile.launch(kernel, result, *inputs, *rest, file=file)
        return result

    return launch
