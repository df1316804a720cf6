"""OpenVINO on the CPU. It runs from a cached build, and so never imports torch."""

import platform
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from importlib.metadata import version
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openvino as ov

from engines.arrays import Array, Rows
from engines.backends import Graph
from engines.backends.builds import build_folder, make
from engines.backends.copies import Copies
from engines.backends.host import OnHost
from engines.geometry import is_quick
from engines.weights import Weights

BATCH = 3
"""Fixed shapes run a fifth faster than open ones, but each takes 10 to 20 MB. So a graph has one
for a single crop, and one for this many small ones, which spares each a quarter of its time."""
WITH_HEAD = ("detect", "describe")
KEPT_SHAPES = 32


@cache
def _core() -> ov.Core:
    core = ov.Core()
    # Another process may rewrite a cached file, which is fatal to one that has it mapped.
    core.set_property({"ENABLE_MMAP": False})
    return core


@cache
def _model(path: Path) -> ov.Model:
    """Every shape and copy is compiled from this one, and so shares its weights."""
    return _core().read_model(path)


class Arithmetic(NamedTuple):
    floats: str
    kernel_limit: int | None = None
    """The largest integer in a kernel of the int8 layers, if they run as such."""

    def __str__(self) -> str:
        return f"int8+{self.floats}" if self.kernel_limit else self.floats


def arithmetic() -> Arithmetic:
    """An x86 CPU without VNNI adds each two products of bytes in 16 bits, which only kernels of
    seven bits cannot overflow. OpenVINO does not tell of VNNI, but all that have bf16 have it."""
    if "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return Arithmetic("bf16", 127)
    return Arithmetic("f32", 63 if platform.machine() == "x86_64" else None)


def built(weights: Weights, cache: Path) -> Path:
    """The folder of the checked build for these weights, made in a child process if need be."""
    facts = [version("openvino"), repr(arithmetic())]
    sources = Path(__file__), Path(__file__).with_name("build.py")
    folder = build_folder("openvino", weights, cache, facts, sources)
    return make(folder, "engines.backends.build", weights)


def file_of(graph: Graph, shape: tuple[int, ...]) -> str:
    """By its first input's shape, since an exported parser holds only the trunk that it went through."""
    return f"{graph}{'-quick' * (graph == 'describe' and is_quick(shape[1]))}.xml"


def infer(request: ov.InferRequest, inputs: list[Array]) -> tuple[Array, ...]:
    """The public `infer` only adds a conversion of its arguments: a fifth of a small graph's time."""
    tensors = {i: ov.Tensor(np.ascontiguousarray(each), True) for i, each in enumerate(inputs)}
    return tuple(super(ov.InferRequest, request).infer(tensors, False, False).values())


def _stack(rows: Rows) -> Array:
    """A single row is not copied."""
    return rows[0][None] if len(rows) == 1 else np.array(rows)


def _batch_size(graph: Graph, row: Array) -> int:
    crop_heights = {"describe": len(row), "fuse": 2 * row.shape[1]}
    return BATCH if graph in crop_heights and is_quick(crop_heights[graph]) else 1


class OpenVino(OnHost):
    """Each call runs on one core."""

    name = "openvino"

    def __init__(self, folder: Path) -> None:
        self.folder, self.precision = folder, str(arithmetic())
        self.copies = lru_cache(KEPT_SHAPES)(self._copies)
        # The bindings set up their table of NumPy types on first use, and two threads that do so
        # at once deadlock on it and the interpreter's lock.
        ov.Tensor(np.zeros(1, np.float32), shared_memory=True).data.copy()

    def run(self, graph: Graph, *columns: Rows) -> list[Rows]:
        batches = [self._infer(graph, inputs) for inputs in self._batches(graph, columns)]
        return [list(chain.from_iterable(output)) for output in zip(*batches, strict=True)]

    def _batches(self, graph: Graph, columns: Sequence[Rows]) -> Iterator[list[Array]]:
        """A batch has one head, which then costs little more than if it were compiled in."""
        has_head, size, start = graph in WITH_HEAD, _batch_size(graph, columns[0][0]), 0
        for _, alike in groupby(list(columns[-1]), lambda row: has_head and id(row)):
            end = start + len(list(alike))
            while left := end - start:
                count = size if left >= size else 1
                *rows, last = (column[start : start + count] for column in columns)
                yield [*map(_stack, rows), last[0] if has_head else _stack(last)]
                start += count

    def _infer(self, graph: Graph, inputs: list[Array]) -> tuple[Array, ...]:
        with self.copies(graph, *(each.shape for each in inputs)).lent() as request:
            return infer(request, inputs)

    def _copies(self, graph: Graph, *shapes: tuple[int, ...]) -> Copies[ov.InferRequest]:
        """Only a model of one stream runs on its caller's thread, and handing each call to another
        thread and back costs a sixth of a frame's time. So callers that overlap need copies."""
        return Copies(partial(self._compile, graph, *shapes))

    def _compile(self, graph: Graph, *shapes: tuple[int, ...]) -> ov.InferRequest:
        model = _model(self.folder / (file := file_of(graph, shapes[0]))).clone()
        model.reshape(dict(enumerate(map(ov.PartialShape, shapes))))
        settings = {
            # In bf16, a sampling position near a crop's edge is off by a fifth of a cell.
            "INFERENCE_PRECISION_HINT": arithmetic().floats if graph in WITH_HEAD else "f32",
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": 1,
            "ENABLE_CPU_PINNING": False,
            # From the cache a graph loads in half the time, but with weights of its own, and
            # those of the large trunk would add up.
            "CACHE_DIR": "" if file == "describe.xml" else str(self.folder / "compiled"),
        }
        return _core().compile_model(model, "CPU", settings).create_infer_request()
