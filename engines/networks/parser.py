"""SVP's shared backbone and its frame parsing sub-network (Liu et al., 2017, section 3.2)."""

import torch.nn.functional as F
from torch import Tensor, nn

from engines.networks import int8
from engines.networks.head import Head
from engines.networks.layers import Backbone, Pyramid
from engines.parts import Part

WIDTH = 48
FAST = "mobilenetv4_conv_small.e2400_r224_in1k"
BACKBONES = {
    FAST: {0: 32, 1: 64, 2: 96, 3: 128},
    "mobilenetv3_large_100.ra_in1k": {1: 24, 2: 40, 4: 112, 5: 160},
}
"""By timm's name: the channels of each stage that the pyramid takes, finest first."""
EDGE_CHANNELS = 24


class Parser(nn.Module):
    def __init__(self, backbone: str = FAST, *, pretrained: bool = False) -> None:
        super().__init__()
        taps = BACKBONES[backbone]
        self.backbone = Backbone(backbone, list(taps), pretrained=pretrained)
        self.pyramid = Pyramid(channels=list(taps.values()), widths=(WIDTH, 64, 96, 128))
        self.head = Head([nn.Conv2d(WIDTH, WIDTH, 1), nn.Conv2d(WIDTH, 4 * len(Part), 1)])
        if backbone == FAST:  # The other's gates and hard-swish take back all that int8 gains.
            int8.mark(self.backbone, self.pyramid)

    def features(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """The backbone's edge features and the pyramid's output, at a quarter of the crop's size."""
        levels = self.backbone(crops)
        return levels[0][:, :EDGE_CHANNELS], self.pyramid(levels)

    def rough(self, hidden: Tensor, *head: Tensor) -> Tensor:
        """The rough parse P~ as logits, at half the crop's size: each cell labels 2x2 pixels."""
        return F.pixel_shuffle(self.head(hidden, head), 2)

    def forward(self, crops: Tensor, *head: Tensor) -> Tensor:
        return self.rough(self.features(crops)[1], *head)
