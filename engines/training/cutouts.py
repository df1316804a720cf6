"""People and things cut out of their pictures, to paste into crowds and in front of others."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from engines.arrays import Array, Box, Floats, Picture
from engines.geometry import bounds, pixels_of
from engines.training.allowed import BACKGROUND, HEAD, SHOE
from engines.training.stills import Allowed, Person, read_labels, read_picture

COCO_THINGS = range(2, 91)


def pick[T](rng: Generator, items: Sequence[T]) -> T:
    return items[int(rng.integers(len(items)))]


def blend(front: Picture, back: Picture, opacity: Floats) -> Picture:
    return cv2.blendLinear(front, back, opacity, 1 - opacity)


@dataclass(frozen=True)
class Cutout:
    pixels: Array
    """(height, width, 4) uint8: RGB and opacity."""

    @classmethod
    def of(cls, picture: Picture, mask: Array) -> Cutout:
        window = pixels_of(bounds(mask))
        return cls(np.dstack([picture[window], mask[window].astype(np.uint8) * 255]))

    def varied(self, rng: Generator, height: float) -> Cutout:
        """Scaled to `height`, a little wider or narrower, darker or lighter, and perhaps mirrored."""
        width = height * self.pixels.shape[1] / self.pixels.shape[0] * rng.uniform(0.85, 1.3)
        size = max(round(width), 2), max(round(height), 2)
        pixels = cv2.resize(self.pixels, size, interpolation=cv2.INTER_AREA)
        gain = rng.uniform(0.55, 1.2)
        pixels = cv2.transform(pixels, np.diag([gain, gain, gain, 1]))
        return Cutout(cv2.flip(pixels, 1) if rng.random() < 0.5 else pixels)

    def paste(self, canvas: Picture, x: float, bottom: float) -> tuple[Box, Array]:
        """Stand it on `canvas` at (x, bottom). Returns its box and the canvas pixels it covers."""
        height, width = self.pixels.shape[:2]
        left, top = round(x - width / 2), round(bottom - height)
        covered = np.zeros(canvas.shape[:2], bool)
        window = np.s_[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
        under = canvas[window]
        if under.size:
            shown = self.pixels[max(-top, 0) :, max(-left, 0) :][: under.shape[0], : under.shape[1]]
            opacity = shown[..., 3] / np.float32(255)
            under[:] = blend(shown[..., :3], under, opacity)
            covered[window] = opacity > 0.5
        return np.array([left, top, left + width, top + height], float), covered


def is_clear(allowed: Allowed) -> bool:
    """Whether every pixel is known to be the person's or not, give or take an outline."""
    unsure = (allowed & BACKGROUND != 0) & (allowed != BACKGROUND)
    return bool(unsure.sum() < 0.05 * (allowed & BACKGROUND == 0).sum())


def standing_people(people: list[Person]) -> list[Cutout]:
    """Those who are upright, in one piece, and seen from head to foot."""
    cutouts = []
    for person in people:
        width, height = person.box[2:] - person.box[:2]
        own = [each for each in np.unique_values(person.allowed) if not each & BACKGROUND]
        has_ends = any(each | HEAD == HEAD for each in own) and any(each & SHOE for each in own)
        if height > max(1.8 * width, 70) and person.box[3] < len(person.picture) - 2 and has_ends:
            mask = person.allowed & BACKGROUND == 0
            if is_clear(person.allowed) and mask.sum() > 0.35 * width * height:
                cutouts.append(Cutout.of(person.picture, mask))
    return cutouts


def things(data: Path) -> list[Cutout]:
    """COCO's objects. Pasted like people, they keep a pasted edge from meaning "person"."""
    cutouts = []
    for labelled in sorted(data.glob("stills/coco/train/labels/*")):
        path = labelled.parents[1] / "images" / f"{labelled.stem}.webp"
        labels = read_labels(path)
        for thing in np.intersect1d(labels, COCO_THINGS):
            count, pieces, stats, _ = cv2.connectedComponentsWithStats(
                (labels == thing).view(np.uint8)
            )
            cutouts += [
                Cutout.of(read_picture(path), pieces == piece)
                for piece, (_, _, width, height, area) in enumerate(stats[1:count], 1)
                if area > 600 and width < 3 * height
            ]
    return cutouts
