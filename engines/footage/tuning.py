"""How weights are trained on from a user's footage: briefly, and at low rates."""

from functools import partial
from pathlib import Path

import torch
from torch import nn

from engines.arrays import Array
from engines.footage.lessons import Footage
from engines.networks import trained
from engines.training.detector import detector_loss
from engines.training.fit import Schedule, fit
from engines.training.steps import Recipe, train_svp
from engines.weights import Weights

gentle = partial(Schedule, weight_decay=0, warm_up_steps=10, keeps_statistics=True)

DETECTOR, CANVASES = gentle(steps=300, rate=4e-4, backbone_rate=1e-4), 4
RECIPE = Recipe(
    single_frames=gentle(steps=200, rate=3e-4, backbone_rate=1e-4),
    parser_and_fusion=gentle(steps=20, rate=5e-5, backbone_rate=2e-5, window_rate=2e-3),
    shared_flow=gentle(steps=15, window_rate=2e-4),
    head_and_fusion=gentle(steps=60, rate=1e-4, window_rate=3e-3),
)
"""Step (i) is left out: it gives the flow head its start, which the base weights have had."""


def anchor(network: nn.Module, base: dict[str, Array], share: float) -> None:
    """Move its weights `share` of the way back to the base's.

    Half the way keeps nearly all that one video has taught, and undoes most of the forgetting.
    """
    for name, weight in network.named_parameters():
        weight.data.lerp_(torch.tensor(base[name], device=weight.device), share)


def tune(
    footage: Footage, base: Weights, tuned: Weights, work: Path, length: float
) -> dict[str, list[float]]:
    """`length` scales the steps. Returns each step's losses by its name."""
    detector, parser, window = trained.detector(base), trained.parser(base), trained.window(base)
    curves = {}
    if footage.stages:  # Sets of stills leave their bystanders unlabelled, which would blind it.
        curves["detector"] = fit(
            detector.requires_grad_(True),
            lambda rng: [footage.scene(rng) for _ in range(CANVASES)],
            partial(detector_loss, detector),
            DETECTOR.scaled(length),
            work / "detector.pt",
        )
    curves |= train_svp(parser, window, footage, RECIPE.scaled(length), work)
    for network in (detector, parser, window):
        anchor(network, base.tensors(type(network).__name__.lower()), 1 / (1 + max(length, 1)))
        trained.save(network, tuned)
    return curves
