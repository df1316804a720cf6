"""Runs a chain of light operators as one CuPy kernel, which it writes from their formulas.

The window is hundreds of such operators on small maps. `torch.compile` fuses them too, but needs
a C compiler on the site's machine.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from engines.backends.gpu import formulas, kernels
from engines.backends.gpu.formulas import Formula, Index

TYPES = {torch.half: "half", torch.float: "float", torch.uint8: "byte", torch.bool: "bool"}
COSTLY = (formulas.amax, formulas.convolution)
"""They are stored at once, so that each reader does not compute them again."""


class Postponed(NamedTuple):
    """A tensor whose memory has not been written."""

    like: Tensor
    """Its layout, on the meta device."""
    formula: Formula
    arguments: Sequence[Any]


def _tensors(*trees: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, Tensor)]


def _unravel(offset: str, like: Tensor) -> Index:
    """The batch size is left out, so that one kernel serves all."""
    return [
        f"({offset} / {step}{f' % {side}' * (side * step < like.numel())})" if side > 1 else "0"
        for side, step in zip(like.shape, like.stride(), strict=True)
    ]


class Kernel:
    """The source that computes one element, in float32, and the memory that it reads."""

    def __init__(self, postponed: WeakKeyDictionary[UntypedStorage, Postponed]) -> None:
        self.postponed, self.numbers = postponed, count()
        self.lines: list[str] = []
        self.inputs: dict[UntypedStorage, tuple[str, Tensor]] = {}
        self.known: ChainMap[object, str] = ChainMap()

    def let(self, expression: str, kind: str = "float") -> str:
        if (key := (expression, kind)) not in self.known:
            self.known[key] = f"v{next(self.numbers)}"
            self.lines.append(f"{kind} {self.known[key]} = {expression};")
        return self.known[key]

    def variable(self) -> str:
        return self.let(f"0 /* {len(self.lines)} */")

    @contextmanager
    def block(self, opening: str) -> Iterator[list[str]]:
        self.lines.append(opening + " {")
        self.known = self.known.new_child()
        yield self.lines
        self.known = self.known.parents
        self.lines.append("}")

    def read(self, x: Tensor | float, index: Index) -> str:
        """With broadcasting, and through any view."""
        if not isinstance(x, Tensor):
            return f"({float(x)}f)"
        index = [
            i if side > 1 else "0" for i, side in zip(index[::-1], x.shape[::-1], strict=False)
        ]
        index, storage = index[::-1], x.untyped_storage()
        steps = (f"{i} * {step}" for i, step in zip(index, x.stride(), strict=True) if i != "0")
        offset = " + ".join([str(x.storage_offset()), *steps])
        if (source := self.postponed.get(storage)) is None:
            name, _ = self.inputs.setdefault(storage, (f"x{len(self.inputs)}", x))
            return self.let(f"{name}[{offset}]")
        if (x.shape, x.stride()) != (source.like.shape, source.like.stride()):
            index = _unravel(self.let(offset, "int"), source.like)
        return self.compute(source, index)

    def compute(self, what: Postponed, index: Index) -> str:
        """Rounded as torch would have stored it."""
        if (key := (id(what), *index)) not in self.known:
            value = what.formula(self, index, *what.arguments)
            self.known[key] = self.let(f"{TYPES[what.like.dtype]}(float({value}))")
        return self.known[key]

    def store(self, what: Postponed, output: UntypedStorage) -> None:
        result = self.compute(what, _unravel("i", what.like))
        inputs = [
            f"const {TYPES[x.dtype]}* __restrict__ {name}" for name, x in self.inputs.values()
        ]
        parameters = ", ".join(["int count", f"{TYPES[what.like.dtype]}* output", *inputs])
        body = "\n".join([*self.lines, f"output[i] = {result};"])
        addresses = [each.data_ptr() for each in (output, *self.inputs)]
        kernels.run_fused(parameters, body, what.like.numel(), addresses)


class Fusing(TorchDispatchMode):
    """While it is entered, light operators wait until a heavy one, or `store`, needs their result."""

    def __init__(self, varies: Callable[[Tensor], bool]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.varies = varies
        self.postponed: WeakKeyDictionary[UntypedStorage, Postponed] = WeakKeyDictionary()

    def store(self, *trees: Any) -> None:
        for tensor in _tensors(*trees):
            self._store(tensor.untyped_storage())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if func.is_view or name == "_unsafe_view":
            return func(*args, **kwargs)
        inputs = _tensors(args, kwargs)
        is_light = any(map(self.varies, inputs)) and all(x.dtype in TYPES for x in inputs)
        if is_light and (formula := formulas.formula(name, args, kwargs)):
            layouts = tree_map_only(Tensor, _layout, args)
            like = func(*layouts, **{key: x for key, x in kwargs.items() if key != "device"})
            if like.dtype in TYPES:
                return self._postpone(Postponed(like, formula, args), inputs[0].device)
        self.store(inputs)
        if func._schema.is_mutable:
            self._store_readers_of(args[0].untyped_storage())
        return func(*args, **kwargs)

    def _store(self, storage: UntypedStorage) -> None:
        if what := self.postponed.pop(storage, None):
            Kernel(self.postponed).store(what, storage)

    def _postpone(self, what: Postponed, device: torch.device) -> Tensor:
        output = torch.empty_like(what.like, device=device)
        if what.formula is formulas.convolution:
            self.store(what.arguments)
        self.postponed[output.untyped_storage()] = what
        if what.formula in COSTLY:
            self.store(output)
        return output

    def _store_readers_of(self, changing: UntypedStorage) -> None:
        for storage, what in list(self.postponed.items()):
            if any(x.untyped_storage() is changing for x in _tensors(what.arguments)):
                self._store(storage)


def _layout(x: Tensor) -> Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
