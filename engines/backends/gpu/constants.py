"""Keeps out of a CUDA graph whatever does not depend on its inputs: half of the window's kernels."""

from typing import Any

from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Constants(TorchDispatchMode):
    """While it is entered, an operator on weights and constants alone runs only the first time."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.storages = set(map(_storage, [*network.parameters(), *network.buffers()]))
        self.results: dict[str, Any] = {}

    def varies(self, tensor: Tensor) -> bool:
        return _storage(tensor) not in self.storages

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        leaves = tree_leaves((args, kwargs))
        varies = any(self.varies(x) for x in leaves if isinstance(x, Tensor))
        if varies or func.is_view or func._schema.is_mutable or "empty" in func.name():
            return func(*args, **kwargs)
        key = repr([func, list(kwargs), *map(_identity, leaves)])
        if key not in self.results:
            self.results[key] = result = func(*args, **kwargs)
            self.storages |= {_storage(x) for x in tree_leaves(result) if isinstance(x, Tensor)}
        return self.results[key]


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _identity(x: object) -> object:
    return (x.data_ptr(), x.shape, x.stride(), x.dtype) if isinstance(x, Tensor) else x
