"""Back ends: ways of running the graphs of `engines.networks.graphs` on arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from engines.arrays import Array, Boxes, Raster, Resident, Rows, Size
from engines.backends.gpu.choice import choose
from engines.weights import Weights

type Graph = Literal["detect", "describe", "fuse", "label"]


class Status(NamedTuple):
    gpu_bytes: int | None = None
    out_of_memory: int = 0
    """How often the GPU's has run out."""
    is_building: bool = False
    """A call is waiting for a new shape to be compiled, which is not the same as being stuck."""


class Backend(Protocol):
    name: str
    precision: str
    gpu: int | None
    """The CUDA device that frames are best decoded on."""
    frames_at_once: int
    """How many cameras' frames make a good batch. If several, only one thread may call `run`."""

    def status(self) -> Status:
        """Any thread may ask."""

    def admit_decoders(self) -> None:
        """Call it before frames are decoded on `gpu`, and after the usual shapes have run."""

    def place(self, array: Array) -> Resident: ...

    def resample(self, rasters: Sequence[Raster], regions: Boxes, size: Size) -> Rows:
        """Each region stretched to (height, width, channels) uint8, bilinearly between pixel
        centres, with `OUTSIDE` and no opacity beyond the picture. `host.cut` is the reference."""

    def run(self, graph: Graph, *columns: Rows) -> list[Rows]:
        """The graph's outputs, which the caller may keep, for any number of samples from one."""

    def fetch(self, *rows: Rows) -> list[Sequence[Array]]:
        """The samples as NumPy arrays, in one copy back. Some of the columns may be empty."""


def open_backend(name: str, weights: Weights, *, cache: Path) -> Backend:
    """Each is imported only when chosen, so that OpenVINO runs without loading torch."""
    if build := choose(name, weights, cache):
        return open_on_gpu(build.name, weights, build.folder)
    if name == "torch":
        from engines.backends.eager import Eager

        return Eager(weights)

    from engines.backends.openvino import OpenVino, built

    return OpenVino(built(weights, cache))


def open_on_gpu(name: str, weights: Weights, folder: Path) -> Backend:
    """Whether or not it has been checked."""
    from engines.backends.gpu import cuda, tensorrt

    return cuda.Cuda(weights) if name == "cuda" else tensorrt.TensorRt(weights, folder)
