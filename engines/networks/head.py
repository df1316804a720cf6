"""The layers that belong to a camera."""

from collections.abc import Sequence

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

    def forward(self, x: Tensor, weights: Sequence[Tensor]) -> Tensor:
        for i, (kernel, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
            x = F.conv2d(
                torch.relu(x) if i else x, kernel, bias, padding=int(kernel.shape[-1]) // 2
            )
        return x
