"""What the detector and the parser are both built from."""

from collections.abc import Sequence
from itertools import pairwise

import timm
import torch.nn.functional as F
from torch import Tensor, nn


def normalise(pictures: Tensor) -> Tensor:
    """From (n, height, width, 3) uint8 RGB to a network's input."""
    # Scaled while flat: with three channels innermost, a CPU cannot fill its vectors.
    return ((pictures.flatten(1).float() - 114) / 58).view(pictures.shape).permute(0, 3, 1, 2)


def conv_block(
    inputs: int, outputs: int, kernel: int, dilation: int = 1, stride: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Backbone(nn.Module):
    """An ImageNet network of timm's, without its classifier and the wide layer before it."""

    def __init__(self, name: str, taps: Sequence[int], *, pretrained: bool) -> None:
        super().__init__()
        source = timm.create_model(name, pretrained=pretrained)
        self.stem = nn.Sequential(source.get_submodule("conv_stem"), source.get_submodule("bn1"))
        self.stages = nn.ModuleList(list(source.get_submodule("blocks").children())[:-1])
        self.taps = taps

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """From (n, height, width, 3) uint8 RGB to the tapped stages' features, finest first."""
        x = self.stem(normalise(pictures))
        levels = []
        for index, stage in enumerate(self.stages):
            x = stage(x)
            if index in self.taps:
                levels.append(x)
        return levels


class Pyramid(nn.Module):
    """Merges a backbone's levels, from the coarsest down to the finest."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            map(conv_block, channels, widths, [1] * len(widths), strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.blend = nn.ModuleList(conv_block(width, width, 3) for width in widths[:-1])

    def forward(self, levels: list[Tensor]) -> Tensor:
        x: Tensor = self.laterals[-1](levels[-1])
        for i in reversed(range(len(self.blend))):
            coarse = F.interpolate(self.narrow[i](x), scale_factor=2.0)
            x = self.blend[i](self.laterals[i](levels[i]) + coarse)
        return x
