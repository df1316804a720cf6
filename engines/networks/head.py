"""The layers that belong to a camera."""

import math
from collections.abc import Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Head(nn.ModuleList):
    """The last few layers, which belong to a camera.

    Their weights are an argument of `forward`, so a compiled graph takes them as inputs and an
    update needs no rebuild. The module's own parameters are the base head.
    """

    def weights(self) -> list[Tensor]:
        """Each layer's kernel, then its bias."""
        return list(self.parameters())

    def split(self, flat: Tensor) -> list[Tensor]:
        """`weights` from one vector for all samples, or from (n, length), with one for each."""
        shapes = [tuple(map(int, each.shape)) for each in self.weights()]
        pieces = flat.split([math.prod(shape) for shape in shapes], -1)
        samples = (-1,) * (flat.dim() - 1)
        return [each.reshape(*samples, *shape) for each, shape in zip(pieces, shapes, strict=True)]

    def forward(self, x: Tensor, weights: Sequence[Tensor]) -> Tensor:
        for i, (kernel, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
            x = convolve(torch.relu(x) if i else x, kernel, bias)
        return x


def convolve(x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """If each sample has a kernel of its own, the convolution is a batched matrix product."""
    side = int(kernel.shape[-1])
    if kernel.dim() == 4:
        return F.conv2d(x, kernel, bias, padding=side // 2)
    height, width = x.shape[2:]
    if side > 1:
        padded = F.pad(x, [side // 2] * 4)
        shifts = product(range(side), repeat=2)
        x = torch.stack([padded[..., i : i + height, j : j + width] for i, j in shifts], 2)
    patches = x.reshape(x.shape[0], -1, height * width)
    return (kernel.flatten(2) @ patches + bias[..., None]).reshape(x.shape[0], -1, height, width)
