"""OpenVINO on the CPU. It runs from a cached build, and so never imports torch."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from itertools import chain, groupby
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np
import openvino as ov

from engines.arrays import Array, Rows
from engines.backends import Graph
from engines.backends.builds import build_folder, make
from engines.backends.host import OnHost
from engines.geometry import TALL
from engines.weights import Weights

BATCH = 6
"""Fixed shapes run a fifth faster than open ones, and each takes 20 MB. Only the backbone gains
much from a batch, and only on small crops: the other graphs have few weights, and one crop's maps
stay in the CPU's cache. A batch takes less time than half as many single crops, so half of one is
padded."""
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


def has_int8() -> bool:
    """CPUs with bf16 also multiply bytes without overflow. The others run in float32."""
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def built(weights: Weights, cache: Path) -> Path:
    """The folder of the checked build for these weights, made in a child process if need be."""
    facts, sources = [version("openvino"), str(has_int8())], [Path(__file__).with_name("build.py")]
    folder = build_folder("openvino", weights, cache, facts, sources)
    return make(folder, "engines.backends.build", weights)


def _stack(rows: Rows) -> Array:
    """One row, uncopied, or a whole batch."""
    return rows[0][None] if len(rows) == 1 else np.array([*rows, *rows][:BATCH])


class OpenVino(OnHost):
    """Each call runs on one core. It is ready for `threads` callers at once, and grows for more."""

    name = "openvino"

    def __init__(self, folder: Path, *, threads: int) -> None:
        self.folder, self.threads = folder, threads
        self.precision = "int8+bf16" if has_int8() else "f32"
        self.idle = lru_cache(KEPT_SHAPES)(self._copies)
        # The bindings set up their table of NumPy types on first use, and two threads that do so
        # at once deadlock on it and the interpreter's lock.
        ov.Tensor(np.zeros(1, np.float32), shared_memory=True).data.copy()

    def run(self, graph: Graph, *columns: Rows) -> list[Rows]:
        batches = [
            [output[:count] for output in self._infer(graph, inputs)]
            for count, inputs in self._batches(graph, columns)
        ]
        return [list(chain.from_iterable(output)) for output in zip(*batches, strict=True)]

    def _batches(self, graph: Graph, columns: Sequence[Rows]) -> Iterator[tuple[int, list[Array]]]:
        """A batch has one head, which then costs little more than if it were compiled in."""
        has_head, start = graph in WITH_HEAD, 0
        is_batched = graph == "describe" and len(columns[0][0]) <= TALL.height
        for _, alike in groupby(list(columns[-1]), lambda row: has_head and id(row)):
            end = start + len(list(alike))
            while left := end - start:
                count = min(left, BATCH) if is_batched and 2 * left >= BATCH else 1
                rows = [column[start : start + count] for column in columns]
                last = rows[-1][0] if has_head else _stack(rows[-1])
                yield count, [*map(_stack, rows[:-1]), last]
                start += count

    def _infer(self, graph: Graph, inputs: list[Array]) -> tuple[Array, ...]:
        shapes = [each.shape for each in inputs]
        idle = self.idle(graph, *shapes)
        try:
            request = idle.get_nowait()
        except Empty:
            request = self._compile(graph, *shapes)
        tensors = {i: ov.Tensor(np.ascontiguousarray(each), True) for i, each in enumerate(inputs)}
        # The public `infer` only converts its arguments, which takes a fifth of a small graph's time.
        outputs = super(ov.InferRequest, request).infer(tensors, False, False)  # type: ignore[misc]
        idle.put(request)
        return tuple(outputs.values())

    def _copies(self, graph: Graph, *shapes: tuple[int, ...]) -> "SimpleQueue[ov.InferRequest]":
        """Only a model of one stream runs on its caller's thread, and handing each call to another
        thread and back costs a sixth of a frame's time. So callers that overlap have a copy each.
        One camera overlaps with itself only in `describe`."""
        requests: SimpleQueue[ov.InferRequest] = SimpleQueue()
        for _ in range(self.threads if graph == "describe" else 1):
            requests.put(self._compile(graph, *shapes))
        return requests

    def _compile(self, graph: Graph, *shapes: tuple[int, ...]) -> ov.InferRequest:
        model = _model(self.folder / f"{graph}.xml").clone()
        model.reshape(dict(enumerate(map(ov.PartialShape, shapes))))
        settings = {
            # In bf16, a sampling position near a crop's edge is off by a fifth of a cell.
            "INFERENCE_PRECISION_HINT": "bf16"
            if has_int8() and graph in ("detect", "describe")
            else "f32",
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": 1,
            "ENABLE_CPU_PINNING": False,
            # From the cache a graph loads in half the time, but with weights of its own.
            "CACHE_DIR": "" if graph == "describe" else str(self.folder / "compiled"),
        }
        return _core().compile_model(model, "CPU", settings).create_infer_request()
