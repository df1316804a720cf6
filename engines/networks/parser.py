"""SVP's shared backbone and its frame parsing sub-network (Liu et al., 2017, section 3.2)."""

import torch.nn.functional as F
from torch import Tensor, nn

from engines.geometry import is_quick
from engines.networks.head import Head
from engines.networks.layers import Backbone, Pyramid
from engines.networks.quick import QuickTrunk
from engines.parts import Part

WIDTH, EDGE_CHANNELS = 48, 24
CHANNELS, WIDTHS = (EDGE_CHANNELS, 40, 112, 160), (WIDTH, 64, 96, 128)
"""Of the backbone's levels, and of the pyramid's."""


class Parser(nn.Module):
    def __init__(self, *, pretrained: bool = False, quick: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(
            "mobilenetv3_large_100.ra_in1k", taps=(1, 2, 4, 5), pretrained=pretrained
        )
        self.pyramid = Pyramid(CHANNELS, WIDTHS)
        self.quick = QuickTrunk(EDGE_CHANNELS, WIDTHS) if quick else None
        self.head = Head([nn.Conv2d(WIDTH, WIDTH, 1), nn.Conv2d(WIDTH, 4 * len(Part), 1)])

    def features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """The backbone's edge features and the pyramid's output, at a quarter of the crop's size."""
        if self.quick and is_quick(crops.shape[1]):
            return self.quick(crops)
        levels = self.backbone(crops)
        return levels[0], self.pyramid(levels)

    def rough(self, hidden: Tensor, *head: Tensor) -> Tensor:
        """The rough parse P~ as logits, at half the crop's size: each cell labels 2x2 pixels."""
        return F.pixel_shuffle(self.head(hidden, head), 2)

    def forward(self, crops: Tensor, *head: Tensor) -> Tensor:
        return self.rough(self.features(crops)[1], *head)
