"""A second trunk for the parser, which has learnt to give the first one's features.

On a small crop MobileNetV3's hundred layers are too thin to fill a CPU's vectors, and gain nothing
from int8. This does as much arithmetic in a few dense layers, and takes a third of the time.
"""

from torch import Tensor, nn

from engines.networks import int8
from engines.networks.layers import Pyramid, conv_block, normalise

WIDTHS, DEPTHS = (16, 32, 64, 128, 160), (0, 1, 2, 3, 2)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(width)
        nn.init.constant_(self.norm.weight, 0.5)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.norm(self.conv(x))).relu()


class DenseBackbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(conv_block(inputs, width, 3, stride=2), *map(Residual, [width] * depth))
            for inputs, width, depth in zip((3, *WIDTHS), WIDTHS, DEPTHS, strict=False)
        )
        self.whole = nn.Conv2d(WIDTHS[-1], WIDTHS[-1], 1)
        """Tells every cell of the whole person, such as which way they face."""

    def forward(self, crops: Tensor) -> list[Tensor]:
        """From (n, height, width, 3) uint8 RGB to the features at strides 4 to 32."""
        x, levels = normalise(crops), []
        for stage in self.stages:
            levels.append(x := stage(x))
        return [*levels[1:-1], x + self.whole(x.mean((2, 3), keepdim=True))]


class QuickTrunk(nn.Module):
    def __init__(self, edge_channels: int, pyramid_widths: tuple[int, ...]) -> None:
        super().__init__()
        self.backbone = DenseBackbone()
        self.edges = nn.Conv2d(WIDTHS[1], edge_channels, 1)
        self.pyramid = Pyramid(WIDTHS[1:], pyramid_widths)
        int8.mark(self.backbone.stages, self.pyramid)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        levels = self.backbone(crops)
        return self.edges(levels[0]), self.pyramid(levels)
