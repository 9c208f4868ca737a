"""Evaluates an extent, as the source writes it, on sizes that may be symbolic."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any


class _UnsupportedError(Exception):
    pass


def _divide(a: Any, b: Any) -> Any:
    """C's division, which truncates."""
    if b <= 0:
        raise _UnsupportedError
    return a // b if a >= 0 else -(-a // b)


def _ceiling(a: Any, b: Any) -> Any:
    if b <= 0:
        raise _UnsupportedError
    return (a + b - 1) // b


_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Mod: lambda a, b: a - b * _divide(a, b),
}
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {"cdiv": _ceiling, "min": min, "max": max}


def _evaluate(node: ast.expr, sizes: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.Name(id=name) if name in sizes:
            return sizes[name]
        case ast.BinOp(left=a, op=op, right=b) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(a, sizes), _evaluate(b, sizes))
        case ast.Call(func=ast.Name(id=name), args=[a, b]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_evaluate(a, sizes), _evaluate(b, sizes))
    raise _UnsupportedError


def symbolic_extent(
    text: str, known: int, sizes: Mapping[str, Any], example: Callable[[Any], int]
) -> Any:
    """`text` in terms of `sizes`. The library found it to be `known` for the sizes' examples.

    Any other form of expression fixes the sizes that it mentions, through int().
    """
    if text in sizes:
        return sizes[text]
    try:
        extent = _evaluate(ast.parse(f"({text})", mode="eval").body, sizes)
        if example(extent) == known:
            return extent
    except (SyntaxError, _UnsupportedError):
        pass
    # A long text may have been cut short.
    mentioned = sizes if "..." in text else re.findall(r"\w+", text)
    for name in mentioned:
        int(sizes.get(name, 0))
    return known
