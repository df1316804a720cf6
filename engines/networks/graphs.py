"""The networks with their weights, cut into the four graphs that a back end runs."""

from torch import Tensor, nn

from engines.networks import trained
from engines.networks.labels import label
from engines.networks.parser import Parser
from engines.networks.window import Window, crop_maps
from engines.weights import Weights


class Describe(nn.Module):
    """A crop's one pass through the backbone, giving all that later windows need of it."""

    def __init__(self, parser: Parser, window: Window) -> None:
        super().__init__()
        self.parser, self.flow = parser, window.flow

    def forward(self, crops: Tensor, *head: Tensor) -> tuple[Tensor, Tensor]:
        edges, hidden = self.parser.features(crops)
        return crop_maps(crops, self.parser.rough(hidden, *head)), self.flow.features(edges, hidden)


class Label(nn.Module):
    def forward(self, logits: Tensor) -> Tensor:
        return label(logits)


def graphs(weights: Weights) -> dict[str, nn.Module]:
    window = trained.window(weights)
    return {
        "detect": trained.detector(weights),
        "describe": Describe(trained.parser(weights), window).eval(),
        "fuse": window,
        "label": Label().eval(),
    }
