"""Training crops: one labelled person, reframed, crowded and damaged."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from engines.arrays import Box, Floats, Picture, Size
from engines.geometry import OUTSIDE, crop, crop_to_picture, enlarge
from engines.parts import GARMENTS
from engines.training.allowed import BACKGROUND, MIRRORED, bits
from engines.training.cutouts import Cutout, blend, is_clear, pick, standing_people, things
from engines.training.damage import degrade, log_uniform, relight
from engines.training.stills import Allowed, Person, Split, read_people, read_scenes

FASHION_SHARE = 0.42
"""CCP is an eighth of the people, but only it says which garment is which."""


def jitter(rng: Generator, box: Box, spread: float) -> Box:
    """A box as a detector might give it: each side is off by about `spread` of the size."""
    sides = np.tile(box[2:] - box[:2], 2)
    return box + rng.normal(0, spread, 4).clip(-0.3, 0.3) * sides * (1.4, 0.6, 1.4, 0.6)


def view(rng: Generator, person: Person, size: Size) -> tuple[Floats, Floats]:
    """A map from crop pixels to the picture's, and the box shown: now and then, less its legs."""
    box = person.box.copy()
    if box[3] - box[1] > 2 * (box[2] - box[0]) and rng.random() < 0.18:
        box[3] -= rng.uniform(0.1, 0.55) * (box[3] - box[1])
    region = enlarge(jitter(rng, box, 0.045))
    tilt = cv2.getRotationMatrix2D(tuple((box[:2] + box[2:]) / 2), rng.normal(0, 4), 1)
    return tilt @ np.vstack([crop_to_picture(region, size), (0, 0, 1)]), box


def recolour(rng: Generator, picture: Picture, allowed: Allowed) -> None:
    """Dye a garment, often dark, so that a colour does not give away a class."""
    garments = np.intersect1d(allowed[::4, ::4], [bits(part) for part in GARMENTS])
    for garment in garments[rng.random(len(garments)) < 0.3]:
        mix = np.eye(3)[rng.permutation(3)] * log_uniform(rng, 0.15, 1.3)
        cv2.copyTo(cv2.transform(picture, mix), (allowed == garment).view(np.uint8), picture)


@dataclass(frozen=True)
class Crops:
    fashion: list[Person]
    everyday: list[Person]
    backdrops: list[Picture]
    bystanders: list[Cutout]
    things: list[Cutout]

    @classmethod
    def read(cls, data: Path, work: Path, split: Split = "train") -> Crops:
        people = read_people(data, work / "dressed", split)
        return cls(
            fashion=[person for person in people if person.is_fashion],
            everyday=[person for person in people if not person.is_fashion],
            backdrops=[
                scene.picture
                for scene in read_scenes(data, work, "train")
                if len(scene.boxes) + len(scene.doubtful) == 0
            ],
            bystanders=standing_people(people),
            things=things(data),
        )

    def person(self, rng: Generator) -> Person:
        return pick(rng, self.fashion if rng.random() < FASHION_SHARE else self.everyday)

    def backdrop(self, rng: Generator, size: Size) -> Picture:
        picture = pick(rng, self.backdrops)
        extent = np.array(picture.shape[1::-1])
        part = np.array([rng.uniform(0.35, 0.6), 1]) * extent.min() * log_uniform(rng, 0.2, 1)
        start = (extent - part) * rng.random(2)
        return crop(picture, np.concatenate([start, start + part]), size)

    def passer_by(self, rng: Generator, size: Size) -> Cutout:
        """Someone at the crop's scale, widened as a crop widens its own person."""
        cutout = pick(rng, self.bystanders).varied(rng, size.height * rng.uniform(0.6, 1.05))
        return Cutout(cv2.resize(cutout.pixels, None, fx=rng.uniform(1, 1.6), fy=1))

    def framed(self, rng: Generator, person: Person, size: Size) -> tuple[Picture, Allowed]:
        """The person in a crop, perhaps dyed and mirrored, and perhaps cut off by the picture."""
        to_picture, box = view(rng, person, size)
        picture, allowed = person.picture, person.allowed
        if box[3] < person.box[3]:
            picture, allowed = picture[: int(box[3])], allowed[: int(box[3])]
        inverse = cv2.WARP_INVERSE_MAP
        picture = cv2.warpAffine(
            picture, to_picture, size[::-1], flags=cv2.INTER_LINEAR | inverse, borderValue=OUTSIDE
        )
        allowed = cv2.warpAffine(
            allowed,
            to_picture,
            size[::-1],
            flags=cv2.INTER_NEAREST | inverse,
            borderValue=(BACKGROUND,),
        )
        recolour(rng, picture, allowed)
        if rng.random() < 0.5:
            return cv2.flip(picture, 1), MIRRORED[allowed[:, ::-1].astype(int)]
        return picture, allowed

    def still(self, rng: Generator, size: Size) -> tuple[Picture, Allowed]:
        """A crop, and its labels at half its size."""
        person = self.person(rng)
        picture, allowed = self.framed(rng, person, size)
        height, width = size
        if rng.random() < 0.4 and is_clear(allowed):
            scene = self.backdrop(rng, size)
            for _ in range(rng.poisson(0.6)):
                beside = 0.5 + rng.choice([-1, 1]) * rng.uniform(0.25, 0.7)
                self.passer_by(rng, size).paste(
                    scene, width * beside, height * rng.uniform(0.65, 0.95)
                )
            opacity = cv2.GaussianBlur((allowed & BACKGROUND == 0).astype(np.float32), (3, 3), 0.6)
            picture = blend(picture, scene, opacity)
        if rng.random() < 0.12:
            beside = 0.5 + rng.choice([-1, 1]) * rng.uniform(0.35, 0.75)
            _, hidden = self.passer_by(rng, size).paste(
                picture, width * beside, height * rng.uniform(0.95, 1.25)
            )
            allowed[hidden] = BACKGROUND
        if rng.random() < 0.08:
            thing = pick(rng, self.things).varied(rng, height * rng.uniform(0.15, 0.4))
            _, hidden = thing.paste(picture, width * rng.random(), height * rng.uniform(0.6, 1.1))
            allowed[hidden] = BACKGROUND
        is_distant = rng.random() < (0.7 if height < 128 else 0.25)
        scale = log_uniform(rng, 56 / height, 1) if is_distant else 1
        return degrade(rng, relight(rng, picture), scale), halve(rng, allowed)


def halve(rng: Generator, allowed: Allowed) -> Allowed:
    """One pixel of each 2x2 block, so that on average a block learns its mix of classes."""
    return allowed[rng.integers(2) :: 2, rng.integers(2) :: 2]
