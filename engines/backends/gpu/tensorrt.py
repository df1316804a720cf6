"""Torch-TensorRT's engines, one for each shape, in the same CUDA graphs as `cuda` has."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from engines.arrays import Array
from engines.backends import Graph
from engines.backends.check import compare, examples, outputs, stretched
from engines.backends.eager import Eager
from engines.backends.gpu.batches import Forward
from engines.backends.gpu.device import InHalf, OnDevice
from engines.errors import Unusable
from engines.networks.graphs import graphs
from engines.weights import Weights

log = logging.getLogger(__name__)

CROPS = (8, 32, 64, 96)
BATCH_SIZES: Mapping[Graph, Sequence[int]] = {
    "detect": (1, 4, 8),
    "describe": CROPS,
    "fuse": CROPS,
    "label": (16,),
}
"""Fewer than `cuda` has, since each is an engine to build."""


class WithoutBytes(TorchFunctionMode):
    """TensorRT cannot compute in uint8, so labels leave an engine as int32."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(
            *(torch.int32 if each is torch.uint8 else each for each in args), **kwargs or {}
        )


def halves(inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Pictures too, for the same reason. Half precision holds a byte exactly."""
    return tuple(each.half() for each in inputs)


def export(network: nn.Module, inputs: Sequence[Tensor]) -> torch.export.ExportedProgram:
    """Whole, and with static shapes. A head is one of the inputs, so an update rebuilds nothing."""
    with WithoutBytes():
        return torch.export.export(InHalf(network), halves(inputs))


def build(network: nn.Module, inputs: Sequence[Tensor], path: Path) -> None:
    import torch_tensorrt

    # `compile` alone gives a whole graph as a bare engine, which `save` refuses.
    torch_tensorrt.compile_and_save(
        export(network, inputs),
        path,
        arg_inputs=halves(inputs),
        save_options={"retrace": False},
        require_full_compilation=True,
        min_block_size=1,
        pass_through_build_failures=True,
        timing_cache_path=str(path.with_name("timings")),
    )


def load(path: Path) -> Forward:
    import torch_tensorrt

    engine = torch_tensorrt.load(str(path)).module()
    return lambda *inputs: engine(*halves(inputs))


class TensorRt(OnDevice):
    name, batch_sizes = "tensorrt", BATCH_SIZES

    def __init__(self, weights: Weights, folder: Path, device: str = "cuda") -> None:
        """`folder` is named after the weights, the GPU and the libraries' versions."""
        super().__init__(device)
        self.weights, self.folder = weights, folder
        self.refusals: dict[Path, str] = {}
        """A camera that failed is soon started again, and a build holds up all the others."""

    def compile(self, graph: Graph, inputs: list[Tensor]) -> Forward:
        path = self.folder / f"{graph}-{'x'.join(map(str, inputs[0].shape))}.pt2"
        if path in self.refusals:
            raise Unusable(self.refusals[path])
        with FileLock(self.folder / "engines.lock"):
            if not path.exists():
                self._make(graph, inputs, path)
        return load(path)

    def _make(self, graph: Graph, inputs: list[Tensor], path: Path) -> None:
        log.info("Building the TensorRT engine %s. This happens once.", path.stem)
        draft = path.with_stem("draft")
        build(graphs(self.weights)[graph].to(self.device), inputs, draft)
        try:
            self._check(graph, load(draft), inputs)
        except Unusable as refusal:
            self.refusals[path] = str(refusal)
            raise
        draft.rename(path)

    @cached_property
    def _reference(self) -> tuple[Eager, dict[Graph, list[Array]]]:
        return (eager := Eager(self.weights)), dict(examples(eager, self.weights))

    def _check(self, graph: Graph, engine: Forward, like: list[Tensor]) -> None:
        """TensorRT chooses other kernels for each shape, so each engine is checked by itself."""
        eager, real = self._reference
        inputs = [
            stretched(*pair) for pair in zip(real[graph], (x.shape for x in like), strict=True)
        ]
        ours = [each.float().cpu().numpy() for each in engine(*map(self.place, inputs))]
        compare(self.name, graph, ours, outputs(eager, graph, inputs))
