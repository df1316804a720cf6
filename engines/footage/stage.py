"""One camera's people, cut out and stood elsewhere in its scene, and at its edges."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from engines.arrays import Picture
from engines.footage.moments import Take
from engines.footage.plate import Plate
from engines.training.allowed import BACKGROUND, MIRRORED
from engines.training.cutouts import Cutout, pick
from engines.training.damage import log_uniform
from engines.training.stills import Allowed

MIN_HEIGHT, MIN_FILL, PADDING = 24, 0.3, 3
LABELLED_SHARE = 0.25


@dataclass(frozen=True)
class Actor:
    cutout: Cutout
    allowed: Allowed
    bottom: float
    """Where they stood. Their size suits that row of the picture."""

    def varied(self, rng: Generator, scale: float) -> Actor:
        pixels = cv2.resize(self.cutout.pixels, None, fx=scale * rng.uniform(0.85, 1.2), fy=scale)
        allowed: Allowed = cv2.resize(
            self.allowed, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
        dye = np.eye(4)
        dye[:3] = dye[rng.permutation(3) if rng.random() < 0.2 else slice(3)] * log_uniform(
            rng, 0.7, 1.25
        )
        pixels = cv2.transform(pixels, dye)
        if rng.random() < 0.2:
            pixels = cv2.blur(pixels, (int(rng.integers(2, 2 * PADDING)), 1))
        if rng.random() < 0.5:
            pixels, allowed = cv2.flip(pixels, 1), MIRRORED[allowed[:, ::-1]]
        return Actor(Cutout(pixels), allowed, self.bottom)


def actors(take: Take) -> list[Actor]:
    """Those who are solid and clear of the picture's top and sides."""
    cast = []
    for number, box in take.people.items():
        left, top, right, bottom = box.astype(int)
        window = np.s_[
            max(top - PADDING, 0) : bottom + PADDING, max(left - PADDING, 0) : right + PADDING
        ]
        own = take.owners[window] == number
        is_inside = min(left, top, take.owners.shape[1] - right) > 0
        if (
            is_inside
            and bottom - top >= MIN_HEIGHT
            and own.sum() > MIN_FILL * (right - left) * (bottom - top)
        ):
            opacity = cv2.GaussianBlur(own * np.uint8(255), (3, 3), 0.6)
            cutout = Cutout(np.dstack([take.pictures[-1][window], opacity]))
            cast.append(Actor(cutout, take.own(number)[window], bottom + PADDING))
    return cast


def oval(rng: Generator, picture: Picture, height: float) -> Cutout:
    """A piece of `picture`. Pasted like people, it keeps a pasted edge from meaning "person"."""
    extent = np.minimum(
        height * rng.uniform((0.2, 0.2), (0.6, 0.8)) + 4, picture.shape[1::-1]
    ).astype(int)
    left, top = rng.integers(picture.shape[1::-1] - extent + 1)
    mask = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, extent.tolist())
    return Cutout.of(picture[top : top + extent[1], left : left + extent[0]], mask)


@dataclass(frozen=True)
class Stage:
    plate: Plate
    true: list[Take]
    worked_out: list[Take]

    @cached_property
    def casts(self) -> list[list[Actor]]:
        """The labelled frames' actors and the other frames', where there are any."""
        found = (
            [actor for take in takes for actor in actors(take)]
            for takes in (self.true, self.worked_out)
        )
        return [cast for cast in found if cast]

    def real(self, rng: Generator) -> Take:
        is_true = not self.worked_out or rng.random() < LABELLED_SHARE
        return pick(rng, self.true if is_true else self.worked_out)

    def staged(self, rng: Generator) -> Take:
        """A real take or the bare plate, with up to three more people in it."""
        take = self.real(rng)
        picture, allowed, owners = (
            each.copy() for each in (take.pictures[-1], take.allowed, take.owners)
        )
        doubtful = take.doubtful
        if rng.random() < 0.5:
            picture[:], allowed[:], owners[:] = self.plate.picture, BACKGROUND, 0
            doubtful = doubtful[:0]
        rows, columns = owners.shape
        if rng.random() < 0.3:
            thing = oval(rng, self.plate.picture, rows * log_uniform(rng, 0.15, 0.5))
            _, covered = thing.paste(picture, columns * rng.random(), rows * rng.random())
            allowed[covered], owners[covered] = BACKGROUND, 0
        entrances = [self._entrance(rng) for _ in range(rng.integers(1, 4))] if self.casts else []
        for actor, x, bottom in sorted(entrances, key=lambda each: each[2]):
            box, covered = actor.cutout.paste(picture, x, bottom)
            ys, xs = np.nonzero(covered)
            allowed[ys, xs] = actor.allowed[ys - int(box[1]), xs - int(box[0])]
            owners[ys, xs] = owners.max() + 1
        return Take(pictures=[picture], allowed=allowed, owners=owners, paths=[], doubtful=doubtful)

    def _entrance(self, rng: Generator) -> tuple[Actor, float, float]:
        """An actor and a place. Detectors miss most at the edges, so half of the places are there."""
        rows, columns = self.plate.seen.shape
        cast = self.casts[0 if rng.random() < LABELLED_SHARE else -1]
        kind, actor = rng.random(), pick(rng, cast)
        actor = actor.varied(rng, log_uniform(rng, *((1, 1.5) if kind < 0.2 else (0.8, 1.25))))
        height, width = actor.allowed.shape
        x, bottom = columns * rng.random(), actor.bottom + height * rng.normal(0, 0.12)
        if kind < 0.2:
            bottom = rows + height * rng.uniform(0.3, 0.9)
        elif kind < 0.25:
            bottom = height * rng.uniform(0.3, 0.8)
        elif kind < 0.5:
            x = columns / 2 + rng.choice([-1, 1]) * (columns / 2 + width * rng.uniform(-0.3, 0.3))
        return actor, x, max(bottom, actor.bottom) if actor.bottom >= rows else bottom
