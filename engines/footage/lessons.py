"""What the networks are shown of a user's footage and stills."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from engines.arrays import Array, Box, Picture, Size
from engines.footage.moments import Take
from engines.footage.plate import grown, painted_out
from engines.footage.stage import Stage, oval
from engines.geometry import crop, enlarge, fit_area, halve_still
from engines.training.allowed import BACKGROUND, MIRRORED, crop_allowed
from engines.training.crops import Crops, halve, jitter
from engines.training.cutouts import Cutout, pick
from engines.training.damage import log_uniform, relight
from engines.training.detector import targets
from engines.training.motion import Motion
from engines.training.steps import CLIP_FRAMES, Clip
from engines.training.stills import Allowed, Person

CANVAS = Size(320, 224)
MIN_BOX = (6, 14)
"""The width and height, in the detector's pixels, below which a person counts neither way."""
DAMAGED_SHARE = 0.25
"""Of the lessons, those made as the shipped weights' were. They keep other light and places in mind."""
PROPS = 32


@dataclass(frozen=True)
class OwnCrops(Crops):
    takes: Sequence[Callable[[], Take]]
    """Each has someone in it. A still is read when it is drawn, so there may be any number."""

    def person(self, rng: Generator) -> Person:
        take = pick(rng, self.takes)()
        return take.person(pick(rng, list(take.people)))


@dataclass(frozen=True)
class Footage:
    stages: list[Stage]
    stills: Sequence[Callable[[], Take]]
    detector_pixels: int

    @cached_property
    def damaged(self) -> Motion:
        rng = np.random.default_rng(0)
        filmed = [
            take for stage in self.stages for take in stage.true + stage.worked_out if take.people
        ]
        takes = [*self.stills, *(lambda take=take: take for take in filmed)]
        some = [pick(rng, takes)() for _ in range(PROPS)]
        backdrops = [stage.plate.picture for stage in self.stages] or [
            painted_out(take.pictures[-1], grown(take.allowed != BACKGROUND, 3)) for take in some
        ]
        bystanders = [
            Cutout.of(t.pictures[-1], t.owners == pick(rng, list(t.people))) for t in some
        ]
        things = [oval(rng, pick(rng, backdrops), 100) for _ in range(PROPS)]
        return Motion(OwnCrops([], [], backdrops, bystanders, things, takes))

    def still(self, rng: Generator, size: Size) -> tuple[Picture, Allowed]:
        if self._is_damaged(rng):
            return self.damaged.still(rng, size)
        stage = pick(rng, self.stages)
        take = stage.real(rng) if rng.random() < 0.6 else stage.staged(rng)
        (picture,), _, allowed = _view(
            rng, replace(take, pictures=take.pictures[-1:], paths=[]), size
        )
        return cv2.convertScaleAbs(picture, alpha=rng.uniform(0.85, 1.15)), allowed

    def clip(self, rng: Generator, size: Size) -> Clip:
        take = None if self._is_damaged(rng) else pick(rng, self.stages).real(rng)
        if take is None or len(take.pictures) < CLIP_FRAMES:
            return self.damaged.clip(rng, size)
        crops, background, allowed = _view(rng, take, size)
        unknown = np.full((2, 2, *allowed.shape), np.nan, np.float32)
        return Clip(crops, unknown, background * (rng.random() < 0.85), allowed)

    def scene(self, rng: Generator) -> tuple[Array, ...]:
        """A piece of a frame at about the scale at which the detector sees it, and its targets."""
        stage = pick(rng, self.stages)
        take = stage.real(rng) if rng.random() < 0.3 else stage.staged(rng)
        size = Size(*take.owners.shape)
        scale = np.divide(fit_area(size, self.detector_pixels), size)[::-1] * log_uniform(
            rng, 0.9, 1.2
        )
        extent = CANVAS[::-1] / scale
        start = np.maximum(size[::-1] - extent, 0) * rng.uniform(-0.25, 1.25, 2).clip(0, 1)
        region = np.concatenate([start, start + extent])
        picture = crop(take.pictures[-1], region, CANVAS)
        owners = (
            crop_allowed(take.owners.astype(np.uint16) + BACKGROUND, region, CANVAS) - BACKGROUND
        )
        boxes = np.reshape(list(replace(take, owners=owners).people.values()), (-1, 4))
        clear = (boxes[:, 2:] - boxes[:, :2] >= MIN_BOX).all(1)
        doubtful = np.vstack(
            [boxes[~clear], (take.doubtful - np.tile(start, 2)) * np.tile(scale, 2)]
        )
        if rng.random() < DAMAGED_SHARE:
            picture = relight(rng, picture)
        return picture, *targets(boxes[clear], doubtful, CANVAS)

    def _is_damaged(self, rng: Generator) -> bool:
        """A still can only be shown so. A video counts for as much as ten of them."""
        filmed = 10 * len(self.stages)
        return rng.random() >= (1 - DAMAGED_SHARE) * filmed / (filmed + len(self.stills))


def _subject(rng: Generator, take: Take) -> tuple[int, Box]:
    """A person's number and box; now and then nobody's, so that a false box comes out empty."""
    if take.people and rng.random() < 0.93:
        return pick(rng, list(take.people.items()))
    extent = len(take.owners) * log_uniform(rng, 0.15, 0.5) * np.array([0.4, 1])
    start = (take.owners.shape[::-1] - extent) * rng.random(2)
    box = np.concatenate([start, start + extent])
    left, top, right, bottom = box.clip(0).astype(int)
    return int(take.owners[top:bottom, left:right].max()), box


def _view(rng: Generator, take: Take, size: Size) -> tuple[Array, Array, Allowed]:
    """One person's crop of each of the take's pictures; and at half size, its background and labels."""
    number, box = _subject(rng, take)
    path = (
        take.paths[number - 1]
        if 0 < number <= len(take.paths)
        else np.zeros((len(take.pictures), 4))
    )
    regions = enlarge(jitter(rng, box, 0.04) + path - path[-1])
    crops = np.stack([crop(*pair, size) for pair in zip(take.pictures, regions, strict=True)])
    background = halve_still(
        np.zeros((*size, 4), np.uint8)
        if take.still is None
        else crop(take.still, regions[-1], size)
    )
    allowed = halve(rng, crop_allowed(take.own(number), regions[-1], size))
    if rng.random() < 0.3:
        return crops[:, :, ::-1], background[..., ::-1], MIRRORED[allowed[:, ::-1]]
    return crops, background, allowed
