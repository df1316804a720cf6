"""A graph at one shape of sample, recorded as a CUDA graph for each of a few batch sizes."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from engines.arrays import Rows

type Forward = Callable[..., Sequence[Tensor]]
type Replay = Callable[[], Sequence[Tensor]]


class Recorder:
    """Its recordings share their scratch memory, so each replay spoils the outputs of the last."""

    def __init__(self) -> None:
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def __call__(self, forward: Forward, inputs: list[Tensor]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            # Libraries load, plan and allocate on a first call, which none may record.
            forward(*inputs)
            self.stream.synchronize()
            # Another thread may use the GPU meanwhile.
            graph.capture_begin(self.pool, capture_error_mode="relaxed")
            try:
                outputs = forward(*inputs)
            finally:
                graph.capture_end()

        def replay(_owner_of_weights: Forward = forward) -> Sequence[Tensor]:
            graph.replay()
            return outputs

        return replay


def unrecorded(forward: Forward, inputs: list[Tensor]) -> Replay:
    return partial(forward, *inputs)


def stacked(rows: Rows, out: Tensor | None = None) -> Tensor:
    if not isinstance(rows, Tensor):
        return torch.stack(tuple(rows), out=out)
    return rows if out is None else out.copy_(rows)


class Padded:
    """Samples never affect each other, so a batch is padded with whatever the last one left."""

    def __init__(
        self, samples: Sequence[Tensor], sizes: list[int], prepare: Callable[[list[Tensor]], Replay]
    ) -> None:
        self.sizes = sizes
        self.inputs = [each.new_zeros(sizes[-1], *each.shape) for each in samples]
        # The largest goes first, and the others then fit into its scratch memory.
        self.replays = {n: prepare([each[:n] for each in self.inputs]) for n in reversed(sizes)}

    def __call__(self, columns: Sequence[Rows]) -> list[Tensor]:
        most = self.sizes[-1]
        if len(columns[0]) <= most:
            return self._batch(columns)
        starts = range(0, len(columns[0]), most)
        batches = [self._batch([rows[at : at + most] for rows in columns]) for at in starts]
        return [torch.cat(output) for output in zip(*batches, strict=True)]

    def _batch(self, columns: Sequence[Rows]) -> list[Tensor]:
        count = len(columns[0])
        for rows, buffer in zip(columns, self.inputs, strict=True):
            stacked(rows, buffer[:count])
        outputs = self.replays[self.sizes[bisect_left(self.sizes, count)]]()
        return [_kept(each[:count]) for each in outputs]


def _kept(output: Tensor) -> Tensor:
    """A copy that outlasts the next replay. Only contiguous rows of one type stack in one launch."""
    kind = torch.half if output.is_floating_point() else torch.uint8
    return output.to(kind, copy=True, memory_format=torch.contiguous_format)
