"""What the back ends that compute on a GPU have in common. All runs on the default stream, which
is also FFmpeg's, so a frame is never read before it is decoded or reused before it is read."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack

from engines.arrays import Array, Boxes, Raster, Rows, Size
from engines.backends import Graph, Status
from engines.backends.gpu import driver, kernels
from engines.backends.gpu.batches import Forward, Padded, Recorder, Replay, stacked, unrecorded

log = logging.getLogger(__name__)

MAX_HALVINGS = 4


class InHalf(nn.Module):
    """A network whose products are in half precision, and whose sums and exponentials are not."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast(inputs[0].device.type, torch.half, cache_enabled=False):
            return self.network(*inputs)


def pack(batches: Sequence[Tensor]) -> Tensor:
    """Start one copy of all their bytes to pinned memory."""
    return torch.cat([x.view(-1).view(torch.uint8) for x in batches]).to("cpu", non_blocking=True)


def _unpack(piece: Array, like: Tensor) -> Sequence[Array]:
    flat = piece.view(np.float16).astype(np.float32) if like.dtype == torch.half else piece
    return list(flat.reshape(like.shape))


class OnDevice:
    """`device` is the first visible GPU, or the CPU in tests."""

    name: str
    precision = "f16"
    frames_at_once = 32
    batch_sizes: Mapping[Graph, Sequence[int]]

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self.on_gpu = self.device.type == "cuda"
        if self.on_gpu:
            driver.sleep_while_waiting()
        self.gpu = 0 if self.on_gpu and driver.has_nvdec() else None
        self.uploads: WeakKeyDictionary[Raster, kernels.Planes] = WeakKeyDictionary()
        self.out_of_memory, self.is_building, self.has_decoders = 0, False, False
        self.turn = threading.RLock()
        """At the recordings, which any thread may drop as its memory runs out."""
        self.forget()

    def compile(self, graph: Graph, inputs: list[Tensor]) -> Forward:
        """What computes the graph for inputs of just these shapes."""
        raise NotImplementedError

    def interpret(self, graph: Graph, inputs: list[Tensor]) -> Forward:
        """As `compile`, for calls that no recording will stand in for."""
        return self.compile(graph, inputs)

    def admit_decoders(self) -> None:
        """Making or freeing a decoder, on any thread, spoils a recording that is under way, and
        torch does not get over that. So shapes that come later run without one."""
        self.has_decoders = self.gpu is not None

    def forget(self) -> None:
        """Drop every recording, and the memory that they share."""
        self.padded: dict[tuple[object, ...], Padded] = {}
        self.record = Recorder() if self.on_gpu else unrecorded

    def status(self) -> Status:
        if not self.on_gpu:
            return Status(None, self.out_of_memory, self.is_building)
        torch.cuda.default_stream().query()  # A fault of the GPU lasts, so it must end the worker.
        return Status(torch.cuda.memory_reserved(), self.out_of_memory, self.is_building)

    def place(self, array: Array) -> Tensor:
        kind = np.uint8 if array.dtype == np.uint8 else np.float16
        return torch.from_numpy(np.array(array, kind, order="C")).to(self.device, non_blocking=True)

    def resample(self, rasters: Sequence[Raster], regions: Boxes, size: Size) -> Rows:
        return self._shrinking(
            lambda: kernels.resample(list(map(self._upload, rasters)), regions, size)
        )

    def run(self, graph: Graph, *columns: Rows) -> list[Rows]:
        samples = [each[0] for each in columns]
        with self.turn:
            return self._shrinking(lambda: self._padded(graph, samples)(columns))

    def fetch(self, *rows: Rows) -> list[Sequence[Array]]:
        return self._shrinking(lambda: self._fetch(rows))

    def _fetch(self, rows: Sequence[Rows]) -> list[Sequence[Array]]:
        if not (batches := [stacked(each) for each in rows if len(each)]):
            return [() for _ in rows]
        packed = pack(batches)
        if self.on_gpu:
            torch.cuda.default_stream().synchronize()
        ends = np.cumsum([each.nbytes for each in batches])
        columns = map(_unpack, np.split(packed.numpy(), ends)[:-1], batches, strict=True)
        return [next(columns) if len(each) else () for each in rows]

    def _upload(self, raster: Raster) -> kernels.Planes:
        if (planes := self.uploads.get(raster)) is None:
            tensors = list(map(self._plane, raster.planes))
            planes = self.uploads[raster] = kernels.Planes(raster, tensors)
        return planes

    def _plane(self, plane: Any) -> Tensor:
        if isinstance(plane, np.ndarray):
            return self.place(plane)
        return from_dlpack(plane.__dlpack__())  # PyAV refuses to be told of a stream.

    def _padded(self, graph: Graph, samples: list[Tensor]) -> Padded:
        key = graph, *(each.shape for each in samples)
        if key not in self.padded:
            most = max(self.batch_sizes[graph][-1] >> self.out_of_memory, 1)
            sizes = [size for size in self.batch_sizes[graph] if size <= most] or [most]
            self.is_building = True
            try:
                self.padded[key] = Padded(samples, sizes, partial(self._prepare, graph))
            finally:
                self.is_building = False
            torch.cuda.empty_cache()  # What the calls before each recording left.
        return self.padded[key]

    def _prepare(self, graph: Graph, inputs: list[Tensor]) -> Replay:
        if self.has_decoders:
            return unrecorded(torch.no_grad()(self.interpret(graph, inputs)), inputs)
        return self.record(torch.no_grad()(self.compile(graph, inputs)), inputs)

    def _shrinking(self, work: Callable[[], Any]) -> Any:
        """Each time that memory runs out, the largest batches are halved for good."""
        while True:
            halvings = self.out_of_memory
            try:
                return work()
            except torch.OutOfMemoryError:
                if halvings >= MAX_HALVINGS:
                    self.out_of_memory += 1
                    raise
            with self.turn:
                if self.out_of_memory == halvings:  # Else another thread has met the same shortage.
                    log.warning("The GPU's memory ran out; going on with batches of half the size")
                    self.out_of_memory += 1
                    self.forget()
                    torch.cuda.empty_cache()
