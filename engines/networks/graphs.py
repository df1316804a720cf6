"""The networks with their weights, cut into the four graphs that a back end runs."""

import torch.nn.functional as F
from torch import Tensor, nn

from engines.networks import trained
from engines.networks.detector import Detector
from engines.networks.labels import label
from engines.networks.parser import Parser
from engines.networks.window import Window, crop_maps
from engines.weights import Weights


class Detect(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, pictures: Tensor, heads: Tensor) -> tuple[Tensor, Tensor]:
        return self.detector(pictures, *self.detector.head.split(heads))


class Describe(nn.Module):
    """A crop's one pass through the backbone, giving all that later windows need of it."""

    def __init__(self, parser: Parser, window: Window) -> None:
        super().__init__()
        self.parser, self.flow = parser, window.flow

    def forward(self, crops: Tensor, heads: Tensor) -> tuple[Tensor, Tensor]:
        edges, hidden = self.parser.features(crops)
        rough = self.parser.rough(hidden, *self.parser.head.split(heads))
        return crop_maps(crops, rough), self.flow.features(edges, hidden)


class Fuse(nn.Module):
    """From a window and the still background to the fused logits, their labels, and the maps
    that the cache is to keep."""

    def __init__(self, window: Window) -> None:
        super().__init__()
        self.window = window

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        *features, rgba = inputs
        # Halved just as the crop is, or fine texture would differ between the two.
        still = F.avg_pool2d(rgba.permute(0, 3, 1, 2).to(features[0].dtype), 2)
        # Where seen and unseen pixels were blended, the colour is neither's.
        logits, carried = self.window(*features, still * (still[:, 3:] - 254).relu())
        return logits, label(logits), carried


class Label(nn.Module):
    """The labels of a crop that has no window, from its maps."""

    def forward(self, maps: Tensor) -> tuple[Tensor]:
        return (label(maps[:, 3:]),)


def graphs(weights: Weights) -> dict[str, nn.Module]:
    window = trained.window(weights)
    return {
        "detect": Detect(trained.detector(weights)).eval(),
        "describe": Describe(trained.parser(weights), window).eval(),
        "fuse": Fuse(window).eval(),
        "label": Label().eval(),
    }
