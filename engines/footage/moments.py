"""A moment of footage: first as the product saw it, and then as a lesson."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from engines.arrays import Array, Boxes, Labels, Picture
from engines.geometry import bounds
from engines.training.allowed import BACKGROUND
from engines.training.stills import Allowed, Person


def _no_boxes() -> Boxes:
    return np.zeros((0, 4))


@dataclass(frozen=True, kw_only=True)
class Moment:
    pictures: list[Picture]
    """The frame, after those that lead up to it."""
    guess: Labels
    owners: Array
    """Whose each pixel of `guess` is: an index into `paths` plus one, or 0."""
    paths: list[Boxes]
    """Each found person's box in each of `pictures`."""
    expected: Boxes = field(default_factory=_no_boxes)
    """Of people who are not found in this frame, and are a little earlier or later."""
    truth: Allowed | None = None


@dataclass(frozen=True, kw_only=True)
class Take:
    """A moment with labels, true or worked out."""

    pictures: list[Picture]
    allowed: Allowed
    owners: Array
    paths: list[Boxes]
    """As in `Moment`. Someone who was not found has none, and comes after those who were."""
    doubtful: Boxes = field(default_factory=_no_boxes)
    """Things that move, and may be people."""
    still: Array | None = None
    """The still background, if the camera has one: RGB, and 255 where it has been seen."""

    @cached_property
    def people(self) -> dict[int, Boxes]:
        """Each one's box, by their number in `owners`."""
        present = np.flatnonzero(np.bincount(self.owners.ravel())[1:]) + 1
        return {number: bounds(self.owners == number) for number in present.tolist()}

    def own(self, number: int) -> Allowed:
        """The labels of one person's crop, in which everyone else is background."""
        return np.where((self.owners == number) | (self.owners == 0), self.allowed, BACKGROUND)

    def person(self, number: int) -> Person:
        return Person("", self.pictures[-1], self.people[number], self.own(number))
