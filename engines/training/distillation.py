"""The parser's quick trunk learns from its full one, on the same damaged crops."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor, nn

from engines.arrays import Array, Size
from engines.geometry import SMALL, TALL
from engines.networks import int8, quick
from engines.networks.parser import CHANNELS, EDGE_CHANNELS, WIDTHS, Parser
from engines.precision import fastest_precision
from engines.training.allowed import ANYTHING
from engines.training.crops import Crops
from engines.training.cutouts import pick
from engines.training.fit import DEVICE, Draw, Schedule, batch, fit
from engines.training.losses import parse_loss
from engines.training.stills import BOXED_SETS, Allowed, Person, Scene

SIZES, BATCH = (SMALL, SMALL, TALL), 48
BOXED_SHARE, EMPTY_SHARE = 0.2, 0.015
"""Of the crops: people who have only a box, and nobody. The full trunk alone speaks for both."""
MIN_BOX = (8, 40)
TEMPERATURE, FEATURE_WEIGHT = 2.0, 0.3
SPREADS = (10.0, 9.5, 5.5, 5.8)
"""About that of each level of the full backbone."""


@cache
def unlabelled(size: Size) -> Allowed:
    return np.full(size, ANYTHING, np.uint16)


def boxed_people(scenes: list[Scene]) -> list[Person]:
    return [
        Person(scene.source, scene.picture, box, unlabelled(Size(*scene.picture.shape[:2])))
        for scene in scenes
        for box in scene.boxes
        if scene.source in BOXED_SETS and (box[2:] - box[:2] >= MIN_BOX).all()
    ]


def lessons(crops: Crops, boxed: list[Person]) -> Draw:
    strangers = replace(crops, fashion=boxed, everyday=boxed)

    def one(rng: Generator, size: Size) -> tuple[Array, ...]:
        if rng.random() < EMPTY_SHARE:
            return crops.backdrop(rng, size), unlabelled(size)[::2, ::2]
        return (strangers if rng.random() < BOXED_SHARE else crops).still(rng, size)

    def draw(rng: Generator) -> list[tuple[Array, ...]]:
        size = pick(rng, SIZES)
        return [one(rng, size) for _ in range(BATCH)]

    return draw


class Pupil(nn.Module):
    """The quick trunk, with layers that only its training needs."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = quick.QuickTrunk(EDGE_CHANNELS, WIDTHS)
        self.hints = nn.ModuleList(
            map(nn.Conv2d, quick.WIDTHS[2:], CHANNELS[1:], [1] * 3, strict=True)
        )
        """From its deeper levels to the full backbone's, which hold what ImageNet taught."""

    def loss(self, teacher: Parser, crops: Tensor, allowed: Tensor) -> Tensor:
        """The features must match as well as the parse: the flow and a camera's head read them."""
        with fastest_precision(DEVICE):
            finest, *deeper = levels = self.trunk.backbone(crops)
            hidden, wanted_levels = self.trunk.pyramid(levels), teacher.backbone(crops)
            wanted = teacher.pyramid(wanted_levels)
            hints = [hint(level) for hint, level in zip(self.hints, deeper, strict=True)]
            edges = self.trunk.edges(finest)
            ours, theirs = (teacher.rough(x, *teacher.head.weights()) for x in (hidden, wanted))
        scaled = [level / spread for level, spread in zip(wanted_levels, SPREADS, strict=True)]
        pairs = zip([hidden, edges, *hints], [wanted, *scaled], strict=True)
        mismatch = sum(F.mse_loss(own.float(), other.float()) for own, other in pairs)
        soft, target = ((each.float() / TEMPERATURE).log_softmax(1) for each in (ours, theirs))
        divergence = F.kl_div(soft, target, reduction="none", log_target=True).sum(1).mean()
        return TEMPERATURE**2 * divergence + parse_loss(ours, allowed) + FEATURE_WEIGHT * mismatch

    def finished(self, draw: Draw) -> quick.QuickTrunk:
        """With its edges at the full trunk's scale, and its ranges for int8."""
        for tensor in self.trunk.edges.parameters():
            tensor.data *= SPREADS[0]
        rng = np.random.default_rng(0)
        int8.calibrate(self.trunk, lambda: self.trunk(batch(draw(rng))[0]))
        return self.trunk


def distil(parser: Parser, draw: Draw, schedule: Schedule, checkpoint: Path) -> list[float]:
    """Give the parser a quick trunk. Returns the loss at each step."""
    pupil, teacher = Pupil(), parser.to(DEVICE).eval().requires_grad_(False)
    losses = fit(pupil, draw, lambda *rows: pupil.loss(teacher, *rows), schedule, checkpoint)
    parser.quick = pupil.finished(draw)
    return losses
