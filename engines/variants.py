"""SVP taken apart, as in the paper's tables 3 and 4: each variant fuses some of the evidence."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from engines.arrays import Array, Picture
from engines.networks import trained
from engines.networks.window import crop_maps
from engines.parts import Part
from engines.scoring import DIS_PRESETS, dis_flow
from engines.training.losses import parse_loss, unpack
from engines.weights import Weights

LEARNED = "learned"
FIT_STEPS, FIT_PIXELS, FIT_RATE = 300, 4096, 0.02


class Carried(NamedTuple):
    """An earlier crop's parse, brought to the current crop."""

    parse: Tensor
    remembered: Tensor
    """The same with the memory of the crops before it."""
    confidence: Tensor


@dataclass(frozen=True)
class Evidence:
    """All that any variant fuses, at half a crop's size."""

    rough: Tensor
    remembered: dict[str, Tensor]
    """The same with its memory, by kind of flow."""
    background: Tensor
    carried: dict[tuple[str, str], Carried]
    """By kind of flow and by range, "l" or "s". Empty while the track has no window."""


class Variant(NamedTuple):
    name: str
    ranges: str
    confidence: bool = False
    background: bool = False
    memory: bool = False
    flow: str = LEARNED

    def inputs(self, evidence: Evidence) -> Tensor:
        """(1, sources, classes, h, w), the rough parse first."""
        parses = [evidence.remembered[self.flow] if self.memory else evidence.rough]
        for reach in self.ranges:
            parse, remembered, confidence = evidence.carried[self.flow, reach]
            parses.append(
                (remembered if self.memory else parse) * (confidence if self.confidence else 1)
            )
        return torch.stack(parses + [evidence.background] * self.background, 1)


class Fusion(nn.Module):
    """A 1x1 fusion in which a class listens only to itself.

    The product's full layer ends up close to this, and needs far more people to be fitted on.
    """

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        count = 1 + len(variant.ranges)
        shares = torch.tensor([1 / count] * count + [1.0] * variant.background)
        self.weight = nn.Parameter(shares[:, None, None, None].repeat(1, len(Part), 1, 1))
        self.bias = nn.Parameter(torch.zeros(len(Part), 1, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs * self.weight).sum(1) + self.bias

    def fit(self, inputs: Tensor, allowed: Tensor) -> Fusion:
        """To (sources, classes, n) pixels of a variant's inputs, and their (n,) labels."""
        # Dice would stamp out a class that the labels never name alone, such as a left arm, so
        # where they leave a choice, the parser makes it.
        best = inputs[0].where(unpack(allowed[None, None])[0, :, 0], -torch.inf).argmax(0)
        optimiser = torch.optim.Adam(self.parameters(), FIT_RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, FIT_STEPS)
        for chosen in np.random.default_rng(0).integers(len(best), size=(FIT_STEPS, FIT_PIXELS)):
            optimiser.zero_grad()
            parse_loss(
                self(inputs[None, :, :, None, chosen]), 1 << best[None, None, chosen]
            ).backward()
            optimiser.step()
            schedule.step()
        return self.requires_grad_(False)


WHOLE = Variant("l+s+c + background + memory", "ls", confidence=True, background=True, memory=True)
ABLATION = (
    Variant("parser, through a fitted layer", ""),
    Variant("l", "l"),
    Variant("s", "s"),
    Variant("l+s", "ls"),
    Variant("l+c", "l", confidence=True),
    Variant("s+c", "s", confidence=True),
    Variant("l+s+c", "ls", confidence=True),
    Variant("l+s+c + background", "ls", confidence=True, background=True),
    WHOLE,
)
FLOWS = tuple(WHOLE._replace(name=flow, flow=flow) for flow in (LEARNED, *DIS_PRESETS))


class Seen(NamedTuple):
    """A crop in its track's cache."""

    crop: Picture
    features: Tensor
    maps: Tensor
    remembered: dict[str, Tensor]
    """The maps with their memory, by kind of flow."""


class Pieces:
    """The parser and the window in eager torch, where each step's result can be had."""

    def __init__(self, weights: Weights, flows: tuple[str, ...] = (LEARNED,)) -> None:
        self.parser, self.window = trained.parser(weights), trained.window(weights)
        self.flows = flows

    def see(self, crop: Picture) -> Seen:
        edges, hidden = self.parser.features(crops := torch.tensor(crop[None]))
        maps = crop_maps(crops, self.parser.rough(hidden, *self.parser.head.weights()))
        features = self.window.flow.features(edges, hidden)
        return Seen(crop, features, maps, dict.fromkeys(self.flows, maps))

    def flow(self, kind: str, current: Seen, earlier: Seen) -> Tensor:
        if kind == LEARNED:
            return self.window.flow(current.features, earlier.features)
        flow = cv2.resize(dis_flow(current.crop, earlier.crop, kind), None, fx=0.5, fy=0.5) / 2
        return torch.tensor(flow).permute(2, 0, 1)[None]

    def gather(
        self, crop: Picture, background: Array, cache: deque[Seen], window: tuple[int, int] | None
    ) -> Evidence:
        """`window` says how far back in `cache` the two ranges are. The crop then joins `cache`."""
        current, carried = self.see(crop), {}
        for kind in self.flows:
            for reach, back in zip("ls", window or (), strict=False):
                earlier = cache[-back]
                flow = self.flow(kind, current, earlier)
                parse, confidence = self.window.follow(current.maps, earlier.maps, flow)
                remembered, _ = self.window.follow(current.maps, earlier.remembered[kind], flow)
                carried[kind, reach] = Carried(parse, remembered, confidence)
            if window:
                current.remembered[kind] = self.window.carry(current.maps, *carried[kind, "s"][1:])
        cache.append(current)
        judged = self.window.background(current.maps, torch.tensor(background[None]))
        memories = {kind: maps[:, 3:] for kind, maps in current.remembered.items()}
        return Evidence(current.maps[:, 3:], memories, judged, carried)
