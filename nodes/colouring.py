"""The colours of people's clothes, and in which frames they are named."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from engines import namer
from engines.arrays import Picture
from engines.colours import COLOURS
from engines.geometry import areas
from engines.parts import GARMENTS, LOWER, NAMES, UPPER, Part
from nodes.svp import Crop, Parse

STEP_SECONDS = 0.3
"""Clothes keep their colours for this long, and naming them costs twice the rest of a result."""
MIN_PIXELS = 30
"""A garment with fewer pixels than this in the source is mostly edge, and has no colour."""
MIN_CHANCE = 0.05

EVIDENCE = np.array([np.isin(list(Part), parts) for parts in (UPPER, LOWER, *GARMENTS)], int).T
"""(parts, 2 + garments): whose pixels show that each of the namer's answers is about something."""


class Colours(NamedTuple):
    upper: dict[str, float] | None
    lower: dict[str, float] | None
    garments: dict[str, str]


UNKNOWN = Colours(None, None, {})


def colours_of(parses: Sequence[Parse], overview: Picture) -> dict[int, Colours]:
    """By track, for one frame's people. `overview` is that frame, at any size."""
    tall = [each for each in parses if not each.crop.is_small]
    if not tall or namer.is_monochrome(overview):
        return {}
    swatches, counts = namer.swatches([p.pixels for p in tall], [p.labels for p in tall])
    regions = np.array([each.crop.region for each in tall])
    known = counts @ EVIDENCE * areas(regions)[:, None] >= MIN_PIXELS * namer.GRID**2
    known[:, :2] &= swatches.shares.any(2)
    chances = namer.name_colours(namer.shipped(), swatches, namer.light_of(overview))
    halves, winners = chances[:, :2].round(2).tolist(), chances[:, 2:].argmax(2).tolist()
    return {
        parse.crop.person.track: _colours(*answers)
        for parse, *answers in zip(tall, halves, winners, known.tolist(), strict=True)
    }


def _colours(halves: list[list[float]], winners: list[int], known: list[bool]) -> Colours:
    upper, lower = (_likely(half) if known[i] else None for i, half in enumerate(halves))
    garments = compress(zip(GARMENTS, winners, strict=True), known[2:])
    return Colours(upper, lower, {NAMES[garment]: COLOURS[winner] for garment, winner in garments})


def _likely(chances: list[float]) -> dict[str, float]:
    return {name: p for name, p in zip(COLOURS, chances, strict=True) if p >= MIN_CHANCE}


class Colouring:
    """One camera's. Each of its two methods must see the frames in order."""

    def __init__(self, *, every_frame: bool = False) -> None:
        self.step_seconds, self.due_seconds = 0 if every_frame else STEP_SECONDS, -math.inf
        self.tracks: set[int] = set()
        self.latest: Mapping[int, Colours] = {}

    def is_due(self, crops: Sequence[Crop], seconds: float) -> bool:
        """Now and then while anyone is in view, and at once for someone new who is tall enough."""
        tracks = {crop.person.track for crop in crops if not crop.is_small}
        if not crops or (seconds < self.due_seconds and tracks <= self.tracks):
            return False
        self.tracks, self.due_seconds = tracks, seconds + self.step_seconds
        return True

    def update(self, parses: Sequence[Parse], overview: Picture | None) -> Mapping[int, Colours]:
        """A frame that is not due has no `overview`, and keeps the colours that were named last."""
        if overview is not None:
            self.latest = colours_of(parses, overview)
        return self.latest
