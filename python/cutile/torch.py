"""Kernels as PyTorch operators, for torch.compile, torch.export and autograd."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from . import _autograd, _native
from ._arguments import returned, unknown_extent
from ._arrays import CPU, DTYPE_NAMES
from ._extents import symbolic_extent
from ._kernel import Kernel, Parameter
from ._program import define_text

if TYPE_CHECKING:
    from ._native import Value

__all__ = ["custom_op"]


class _Operator(torch.library.CustomOpDef):
    """Also takes NumPy's scalars, which PyTorch refuses for a Scalar."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():
            return self._opoverload(*arguments, **keywords)
        named = {name: _plain(value) for name, value in keywords.items()}
        return super().__call__(*[_plain(value) for value in arguments], **named)


def _plain(value: Any) -> Any:
    is_numpys = not isinstance(value, torch.Tensor) and getattr(value, "shape", None) == ()
    return value.item() if is_numpys else value


def _schema_type(parameter: Parameter, position: int) -> str:
    if parameter.mode != "scalar":
        tensor = "Tensor" if parameter.mode == "in" else f"Tensor(a{position}!)"
        return tensor + "?" * parameter.optional
    if parameter.type == "bool":
        return "bool"
    if parameter.type is not None and parameter.type[0] in "iu" and parameter.type != "u64":
        return "SymInt"
    # A SymInt is signed, and a `float` would take a tensor and drop its gradient.
    return "Scalar"


def _schema_inputs(parameters: Sequence[Parameter]) -> str:
    """Only the last arguments can have defaults, and PyTorch 2.11 fails on a mutated one's."""
    has_default = [x.optional and x.mode == "in" for x in parameters]
    return ", ".join(
        f"{_schema_type(x, p)} {x.name}" + "=None" * all(has_default[p:])
        for p, x in enumerate(parameters)
    )


def _example(number: Any) -> Any:
    """A symbolic number's value in the call being traced. Reading it adds no guard."""
    if isinstance(number, int | float):
        return number
    return int(number) if number.node.hint is None else number.node.hint


def _example_value(argument: Any) -> Value:
    if not isinstance(argument, torch.Tensor):
        return None if argument is None else _example(argument)
    shape = tuple(_example(size) for size in argument.shape)
    element_type = define_text(argument.dtype)
    if element_type == "f4e2m1" and shape:
        shape = *shape[:-1], 2 * shape[-1]
    return 0, element_type, shape, (0,) * len(shape), CPU, True


def _fake_outputs(kernel: Kernel, arguments: Sequence[Any]) -> list[torch.Tensor]:
    """`arguments` has None for each tensor that is absent, or is to be allocated."""
    planned, generics = _native.query(kernel._declaration, [_example_value(a) for a in arguments])
    sizes: dict[str, Any] = dict(generics)
    sums = []
    for (name, _, element_type, _, texts, *_), argument in zip(planned, arguments, strict=True):
        if isinstance(argument, int | torch.SymInt):
            sizes[name] = argument
        elif isinstance(argument, torch.Tensor):
            shape = list(argument.shape)
            if element_type in ("i4", "u4", "f4e2m1"):
                shape[-1] *= 2
            for text, size in zip(map(bytes.decode, texts), shape, strict=True):
                if text in dict(generics):
                    int(size)  # other generics may follow from this one, so it cannot vary
                elif text.isidentifier():
                    sizes.setdefault(text, size)
                elif "+" in text:
                    sums.append((re.findall(r"\w+", text), size))

    defines = (define.partition("=")[0] for define in kernel._program.inputs[2])
    given = {*sizes, *kernel.defines, *defines}
    for words, size in sums:
        if set(filter(str.isidentifier, words)) - given - {"cdiv", "min", "max"}:
            int(size)  # a size such as G + 1 may have given its extent
    like = next(argument for argument in arguments if isinstance(argument, torch.Tensor))
    outputs = []
    for parameter, argument in zip(planned, arguments, strict=True):
        name, _, element_type, known, texts, _, optional = parameter
        if optional or argument is not None:
            continue
        if -1 in known:
            raise unknown_extent(kernel.name, name, texts[known.index(-1)])
        assert element_type is not None
        if any(text.isidentifier() and text not in given for text in map(bytes.decode, texts)):
            for size in sizes.values():
                int(size)  # a requirement gave that extent, from any of these
        pairs = zip(texts, known, strict=True)
        shape = [symbolic_extent(text.decode(), size, sizes, _example) for text, size in pairs]
        outputs.append(like.new_empty(shape, dtype=getattr(torch, DTYPE_NAMES[element_type])))
    return outputs


def _guard_gradients(
    operator: torch.library.CustomOpDef, name: str, parameters: Sequence[Parameter]
) -> None:
    """PyTorch's own autograd kernel drops tangents, and leaves a mutated tensor its old history."""
    usual = torch._library.autograd.make_autograd_impl(operator._opoverload, operator)
    mutates = any(x.mode not in ("scalar", "in") for x in parameters)

    def guarded(keyset: Any, *arguments: Any) -> Any:
        given = parameters[: len(arguments)]  # the dispatcher drops defaults
        _autograd.refuse_tangents(name, given, arguments)
        if not (mutates and torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)):
            return usual(keyset, *arguments)
        record = _autograd.track(name, given, arguments)
        results = usual(keyset, *arguments)
        record()
        return results

    for key in "AutogradCPU", "AutogradCUDA":
        operator._lib.impl(operator._name, guarded, key, with_keyset=True)


def custom_op(
    name: str, kernel: Kernel, /, *, mutates: Iterable[str] = ()
) -> torch.library.CustomOpDef:
    """Registers `kernel` as the operator `name`, such as "mine::add", and returns that.

    The operator allocates and returns the `out` tensors, and leaves out the optional ones, unless
    they are named in `mutates`. It takes the other parameters, in order.
    """
    kept = {mutates} if isinstance(mutates, str) else set(mutates)
    outputs = {x.name for x in kernel.parameters if x.mode == "out"}
    if kept - outputs:
        raise ValueError(f"{kernel.name}() has no `out` tensor {min(kept - outputs)!r}")
    is_taken = [x.mode != "out" or x.name in kept for x in kernel.parameters]
    taken = list(itertools.compress(kernel.parameters, is_taken))
    if all(x.mode == "scalar" for x in taken):
        raise ValueError(f"an operator must take a tensor: name one of {kernel.name}() in mutates")
    made_outputs = [x.name not in kept for x in kernel.parameters if x._is_result]

    def spread(arguments: Sequence[Any]) -> list[Any]:
        remaining = iter(arguments)
        return [next(remaining, None) if takes else None for takes in is_taken]

    def run(*arguments: Any) -> Any:
        results = kernel(*spread(arguments))
        if all(made_outputs):
            return results
        pairs = zip(results if len(made_outputs) > 1 else [results], made_outputs, strict=True)
        return returned([tensor for tensor, made in pairs if made])

    def fake(*arguments: Any) -> Any:
        return returned(_fake_outputs(kernel, spread(arguments)))

    inputs = _schema_inputs(taken)
    results = ", ".join(["Tensor"] * sum(made_outputs))
    operator = torch.library.custom_op(
        name,
        run,
        mutates_args=[x.name for x in taken if x.mode not in ("scalar", "in")],
        schema=f"({inputs}) -> {results if sum(made_outputs) == 1 else f'({results})'}",
    )
    operator.register_fake(fake)
    _guard_gradients(operator, kernel.name, taken)
    if "Scalar " in inputs:
        operator.__class__ = _Operator
    return operator
