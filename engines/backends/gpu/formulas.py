"""The CUDA C for one element of each of torch's light operators, by the operator's name.

A formula takes the kernel that is being written, the element's index, and the operator's own
arguments. It gets its inputs' elements from `kernel.read`, and returns an expression.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from itertools import product
from typing import Any, Protocol

from torch import Tensor

type Index = Sequence[str]
type Formula = Callable[..., str]

MAX_REDUCED, MAX_KERNEL = 16, 3000
"""Larger reductions and convolutions are left to the libraries, which spread them over threads."""


class Kernel(Protocol):
    def read(self, x: Tensor | float, index: Index) -> str: ...

    def let(self, expression: str, kind: str = "float") -> str: ...

    def variable(self) -> str: ...

    def block(self, opening: str) -> AbstractContextManager[list[str]]: ...


POINTWISE = {
    "_to_copy": "{0}",
    "abs": "fabsf({0})",
    "add": "{0} + {1}",
    "clamp_min": "fmaxf({0}, {1})",
    "clone": "{0}",
    "div": "{0} / {1}",
    "eq": "{0} == {1}",
    "exp": "expf({0})",
    "floor": "floorf({0})",
    "ge": "{0} >= {1}",
    "maximum": "fmaxf({0}, {1})",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "pow": "powf({0}, {1})",
    "reciprocal": "1 / {0}",
    "relu": "fmaxf({0}, 0)",
    "sigmoid": "1 / (1 + expf(-{0}))",
    "sub": "{0} - {1}",
    "tanh": "tanhf({0})",
}


def pointwise(template: str) -> Formula:
    return lambda kernel, index, *xs: template.format(*(kernel.read(x, index) for x in xs))


def _channels(kernel: Kernel, index: Index, x: Tensor) -> list[str]:
    return [kernel.read(x, [index[0], str(c), *index[2:]]) for c in range(x.shape[1])]


def mean(kernel: Kernel, index: Index, x: Tensor, *_: Any) -> str:
    return f"({' + '.join(_channels(kernel, index, x))}) / {x.shape[1]}"


def amax(kernel: Kernel, index: Index, x: Tensor, *_: Any) -> str:
    return reduce("fmaxf({}, {})".format, _channels(kernel, index, x))


def cat(kernel: Kernel, index: Index, pieces: Sequence[Tensor], dim: int = 0) -> str:
    result, start, inner = kernel.variable(), 0, list(index)
    for piece in pieces:
        inner[dim], end = f"({index[dim]} - {start})", start + piece.shape[dim]
        with kernel.block(f"if ({index[dim]} >= {start} && {index[dim]} < {end})") as lines:
            lines.append(f"{result} = {kernel.read(piece, inner)};")
        start = end
    return result


def stack(kernel: Kernel, index: Index, pieces: Sequence[Tensor], dim: int = 0) -> str:
    return cat(kernel, index, [piece.unsqueeze(dim) for piece in pieces], dim)


def _add_if_inside(kernel: Kernel, total: str, x: Tensor, index: Index, factor: str) -> None:
    tests = (f"(unsigned){i} < {side}" for i, side in zip(index[2:], x.shape[2:], strict=True))
    with kernel.block(f"if ({' && '.join(tests)})") as lines:
        lines.append(f"{total} += {factor} * {kernel.read(x, index)};")


def constant_pad_nd(kernel: Kernel, index: Index, x: Tensor, edges: Sequence[int], *_: Any) -> str:
    result, (n, c, row, column), (left, top) = kernel.variable(), index, edges[::2]
    _add_if_inside(kernel, result, x, [n, c, f"({row} - {top})", f"({column} - {left})"], "1")
    return result


def upsample_nearest2d(
    kernel: Kernel, index: Index, x: Tensor, size: Sequence[int], *_: Any
) -> str:
    cell = (
        f"({i} * {old} / {new})" for i, old, new in zip(index[2:], x.shape[2:], size, strict=True)
    )
    return kernel.read(x, [*index[:2], *cell])


def pixel_shuffle(kernel: Kernel, index: Index, x: Tensor, by: int) -> str:
    n, c, row, column = index
    channel = f"(({c} * {by} + {row} % {by}) * {by} + {column} % {by})"
    return kernel.read(x, [n, channel, f"({row} / {by})", f"({column} / {by})"])


def grid_sampler_2d(kernel: Kernel, index: Index, x: Tensor, grid: Tensor, *_: Any) -> str:
    n, c, *cell = index
    taps = []
    for axis, side in zip("10", x.shape[2:], strict=True):
        at = f"(({kernel.read(grid, [n, *cell, axis])} + 1) * {side} - 1) / 2"
        at = kernel.let(f"fminf(fmaxf({at}, 0), {side - 1})")
        low = kernel.let(at, "int")
        high, share = kernel.let(f"min({low} + 1, {side - 1})", "int"), kernel.let(f"{at} - {low}")
        taps.append([(low, f"(1 - {share})"), (high, share)])
    return " + ".join(
        f"{down} * {across} * {kernel.read(x, [n, c, row, column])}"
        for (row, down), (column, across) in product(*taps)
    )


def convolution(
    kernel: Kernel, index: Index, x: Tensor, weights: Tensor, bias: Tensor | None, *layout: Any
) -> str:
    (n, channel, *cell), total, (outputs, inputs, *sides) = index, kernel.variable(), weights.shape
    *spacings, _, _, groups = layout
    with kernel.block(f"for (int {total}_c = 0; {total}_c < {inputs}; {total}_c++)"):
        source = f"({channel} / {outputs // groups} * {inputs} + {total}_c)"
        for tap in product(*map(range, sides)):
            at = (
                f"({i} * {stride} + {step * dilation - padding})"
                for i, step, stride, padding, dilation in zip(cell, tap, *spacings, strict=True)
            )
            weight = kernel.read(weights, [channel, f"{total}_c", *map(str, tap)])
            _add_if_inside(kernel, total, x, [n, source, *at], weight)
    return f"{total} + {kernel.read(0 if bias is None else bias, [channel])}"


def formula(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Formula | None:
    """None unless the operator is called in just the way that its formula is written for."""
    if kwargs.keys() - {"dtype", "device", "layout", "memory_format"}:
        return None
    call: list[Any] = [name, *args]
    match call:
        case [_, *_] if name in POINTWISE:
            return pointwise(POINTWISE[name])
        case ["mean" | "amax", x, [1], True] if x.shape[1] <= MAX_REDUCED:
            return mean if name == "mean" else amax
        case ["cat" | "stack", *_]:
            return cat if name == "cat" else stack
        case ["constant_pad_nd", x, [_, _, _, _], *value] if x.ndim == 4 and not any(value):
            return constant_pad_nd
        case ["upsample_nearest2d" | "pixel_shuffle", x, *_] if x.ndim == 4:
            return pixel_shuffle if name == "pixel_shuffle" else upsample_nearest2d
        case ["grid_sampler_2d", _, _, 0, 1, False]:  # Bilinear, with the border repeated.
            return grid_sampler_2d
        case ["convolution", _, weights, _, [1, 1], _, _, False, *_] if (
            weights.numel() <= MAX_KERNEL
        ):
            return convolution
    return None
