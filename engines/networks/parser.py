"""SVP's shared backbone and its frame parsing sub-network (Liu et al., 2017, section 3.2)."""

import torch.nn.functional as F
from torch import Tensor, nn

from engines.networks.head import Head
from engines.networks.layers import Backbone, Pyramid
from engines.parts import Part

WIDTH = 48
EDGE_CHANNELS = 24


class Parser(nn.Module):
    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(
            "mobilenetv3_large_100.ra_in1k", taps=(1, 2, 4, 5), pretrained=pretrained
        )
        self.pyramid = Pyramid(channels=(EDGE_CHANNELS, 40, 112, 160), widths=(WIDTH, 64, 96, 128))
        self.head = Head([nn.Conv2d(WIDTH, WIDTH, 1), nn.Conv2d(WIDTH, 4 * len(Part), 1)])

    def features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """The backbone's edge features and the pyramid's output, at a quarter of the crop's size."""
        levels = self.backbone(crops)
        return levels[0], self.pyramid(levels)

    def rough(self, hidden: Tensor, *head: Tensor) -> Tensor:
        """The rough parse P~ as logits, at half the crop's size: each cell labels 2x2 pixels."""
        return F.pixel_shuffle(self.head(hidden, head), 2)

    def forward(self, crops: Tensor, *head: Tensor) -> Tensor:
        return self.rough(self.features(crops)[1], *head)
