"""A centre-point person detector (Zhou et al., Objects as Points, 2019)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engines.networks import int8
from engines.networks.head import Head
from engines.networks.layers import Backbone, Pyramid, conv_block

CELL = 8
"""Input pixels along each side of an output cell."""


class Surroundings(nn.Module):
    """Lets the coarsest level see the whole of a person who fills the picture."""

    def __init__(self, channels: int, width: int = 64) -> None:
        super().__init__()
        self.narrow = conv_block(channels, width, 1)
        self.spread = nn.Sequential(
            conv_block(width, width, 3, dilation=2), conv_block(width, width, 3, dilation=4)
        )
        self.widen = nn.Conv2d(width, channels, 1, bias=False)
        nn.init.zeros_(self.widen.weight)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.widen(self.spread(self.narrow(x)))


class Detector(nn.Module):
    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(
            "mobilenetv4_conv_small.e2400_r224_in1k", taps=(1, 2, 3), pretrained=pretrained
        )
        self.surroundings = Surroundings(128)
        self.pyramid = Pyramid(channels=(64, 96, 128), widths=(48, 96, 128))
        self.head = Head(
            [nn.Conv2d(48, 32, 3, padding=1), nn.Conv2d(32, 32, 1), nn.Conv2d(32, 5, 1)]
        )
        int8.mark(self.backbone, self.surroundings, self.pyramid)
        # Few cells hold a person. Starting there spares the first steps a huge loss.
        self.head.weights()[-1].data[0] = -4

    def features(self, pictures: Tensor) -> Tensor:
        """All that is the same for every camera."""
        *finer, coarsest = self.backbone(pictures)
        return self.pyramid([*finer, self.surroundings(coarsest)])

    def cells(self, pictures: Tensor, *head: Tensor) -> tuple[Tensor, Tensor]:
        return self.read(self.features(pictures), *head)

    def read(self, features: Tensor, *head: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's centre logit (n, 1, h, w) and box (n, 4, h, w).

        A box is left, top, right, bottom in input pixels, from the cell's own centre.
        """
        output = self.head(features, head).float()
        halves = torch.exp(output[:, 3:].clamp(max=5)) * 2 * CELL
        centres = output[:, 1:3] * halves
        return output[:, :1], torch.cat([centres - halves, centres + halves], 1)

    def forward(self, pictures: Tensor, *head: Tensor) -> tuple[Tensor, Tensor]:
        """As `cells`, with scores for logits, and zero where a neighbour scores higher."""
        logits, boxes = self.cells(pictures, *head)
        peaks = logits >= F.max_pool2d(logits, 3, stride=1, padding=1)
        return torch.sigmoid(logits) * peaks, boxes
