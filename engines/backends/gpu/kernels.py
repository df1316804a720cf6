"""Launches the kernels of kernels.cu through CuPy, on torch's memory and torch's stream."""

import struct
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engines.arrays import Boxes, Raster, Size
from engines.backends.host import outside

SOURCE = Path(__file__).with_suffix(".cu").read_text()
FUSED = """#include <cuda_fp16.h>
using byte = unsigned char;
extern "C" __global__ void fused({}) {{
int i = blockIdx.x * blockDim.x + threadIdx.x;
if (i >= count) return;
{}
}}"""
BLOCK = 256
CHANNEL, COLOURS_AND_SIZE = struct.Struct("Q4if4x"), struct.Struct("14f")
"""The layout of the source's `Picture`, which has four channels."""
UNCHANGED = np.eye(3, 4)


@cache
def _compiled(source: str, name: str) -> Any:
    """CuPy also keeps it on disk. Without fused multiply-adds, a formula has one value everywhere."""
    import cupy

    return cupy.RawKernel(source, name, ("--fmad=false",) * (name == "fused"))


@cache
def _shared(stream: torch.cuda.Stream) -> Any:
    import cupy

    return cupy.cuda.Stream.from_external(stream)


def launch(source: str, name: str, count: int, memory: Sequence[int], *numbers: int) -> None:
    """`count` threads of a kernel, which takes that count, then addresses, and then numbers."""
    values = np.int32(count), *map(np.uint64, memory), *map(np.int32, numbers)
    with _shared(torch.cuda.current_stream(0)):
        _compiled(source, name)((-(-count // BLOCK),), (BLOCK,), values)


def _run(name: str, count: int, tensors: Sequence[Tensor], *numbers: int) -> None:
    launch(SOURCE, name, count, [each.data_ptr() for each in tensors], *numbers)


def run_fused(parameters: str, body: str, count: int, memory: Sequence[int]) -> None:
    launch(FUSED.format(parameters, body), "fused", count, memory)


class Planes:
    """A raster's planes on the device, and the `Picture` by which the kernel finds them."""

    def __init__(self, raster: Raster, tensors: Sequence[Tensor]) -> None:
        self.tensors, self.device = tensors, tensors[0].device
        channels = [
            CHANNEL.pack(plane.data_ptr() + c, *plane.stride()[:2], *plane.shape[:2], beyond)
            for plane, colour in zip(tensors, outside(raster), strict=False)
            for c, beyond in enumerate((*colour, 0)[: plane.shape[2] if plane.ndim == 3 else 1])
        ]
        to_rgb = UNCHANGED if raster.to_rgb is None else raster.to_rgb
        self.depth = len(channels)
        self.picture = b"".join(channels).ljust(4 * CHANNEL.size, b"\0")
        self.picture += COLOURS_AND_SIZE.pack(*to_rgb.ravel().tolist(), *raster.size)


def resample(pictures: Sequence[Planes], regions: Boxes, size: Size) -> Tensor:
    """As `Backend.resample`: one upload and one launch, for any number of pictures."""
    device, depth, boxes = pictures[0].device, pictures[0].depth, regions.astype(np.float32)
    orders = bytearray().join([*(each.picture for each in pictures), boxes.tobytes()])
    table = torch.frombuffer(orders, dtype=torch.uint8).to(device, non_blocking=True)
    crops = torch.empty((len(pictures), *size, depth), dtype=torch.uint8, device=device)
    _run("resample", crops.numel() // depth, (crops, table, table[-boxes.nbytes :]), *size, depth)
    return crops


@torch.library.custom_op("svp::depthwise", mutates_args=())
def depthwise(x: Tensor, kernel: Tensor, bias: Tensor, stride: int, *, relu: bool) -> Tensor:
    """`x` is (n, height, width, channels) and `kernel` (side, side, channels), contiguous halves."""
    samples, height, width, channels = x.shape
    output = x.new_empty(samples, (height - 1) // stride + 1, (width - 1) // stride + 1, channels)
    shape = channels // 8, height, width, len(kernel), stride, relu
    _run("depthwise", output.numel() // 8, (output, x, kernel, bias), *shape)
    return output
