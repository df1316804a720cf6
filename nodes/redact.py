"""Redaction: which pixels to blur, erring towards more whenever anything is in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from engines.arrays import Array, Box, Boxes, Floats, Picture, Size
from engines.geometry import areas, bounds, enlarge, intersections, scaled_size
from engines.parts import Part
from nodes.detect import Detections
from nodes.motion import GRID, changed
from nodes.svp import Parse
from nodes.track import Tracked, boxes_of

type Target = Literal["heads", "people"]

FAINT_SCORE = 0.1
"""A detection this faint is not reported, and is still blurred."""
SURE_SCORE = 0.45
MARGIN, SWING = 1.2, 0.1
"""A box is enlarged this much, and widened by this share of its height for swinging limbs."""
HEAD_MARGIN, HEAD_SHARE = 1.5, 0.25
MOTION_CELLS = 3
HOLD_SECONDS, LOST_SECONDS = 0.3, 2.0
"""How long any cover stays, and how long that of someone who has vanished."""
BLOCKS = 9
"""The blur keeps about this many blocks of detail down the tallest person."""


def around(boxes: Boxes) -> Boxes:
    height = boxes[..., 3:] - boxes[..., 1:2]
    return enlarge(boxes, MARGIN) + height * (SWING / 2) * np.array([-1, 0, 1, 0])


def is_sure(person: Tracked) -> bool:
    return person.seen and person.score >= SURE_SCORE


def head(parse: Parse) -> Box | None:
    """The top of the box and whatever the parser calls face or hair, unless either is in doubt."""
    person, region = parse.crop.person, parse.crop.region
    pixels = (parse.labels == Part.FACE) | (parse.labels == Part.HAIR)
    if not is_sure(person) or pixels.mean() < 0.004:
        return None
    step = (region[2:] - region[:2]) / parse.labels.shape[::-1]
    found = enlarge(bounds(pixels) * np.tile(step, 2) + np.tile(region[:2], 2), HEAD_MARGIN)
    top = around(person.box)
    top[3] = person.box[1] + HEAD_SHARE * (person.box[3] - person.box[1])
    return np.concatenate([np.minimum(found[:2], top[:2]), np.maximum(found[2:], top[2:])])


def find_heads(parses: list[Parse], detections: Detections) -> tuple[Boxes, Boxes]:
    """The heads that were found, and the whole of everyone else, however faint."""
    people, boxes = boxes_of(parse.crop.person for parse in parses), detections.boxes
    shared = intersections(boxes, people)
    explained = (shared > 0.6 * np.maximum(areas(boxes)[:, None], areas(people))).any(1)
    heads = [head(parse) for parse in parses]
    doubtful = np.vstack([boxes[~explained], people[[each is None for each in heads]]])
    return np.reshape([each for each in heads if each is not None], (-1, 4)), around(doubtful)


def suspects(parses: list[Parse], detections: Detections, target: Target) -> Boxes:
    """What to cover in one frame, going by that frame alone."""
    if target == "heads":
        return np.vstack(find_heads(parses, detections))
    return around(np.vstack([boxes_of(parse.crop.person for parse in parses), detections.boxes]))


def to_cells(size: Size) -> Floats:
    """The factors from a box in a picture to the same box on the grid."""
    return np.divide(GRID.limits, size.limits)


def cells(box: Box, scale: Floats) -> tuple[slice, slice]:
    """The grid cells that a box touches."""
    left, top, right, bottom = (box * scale).clip(0).tolist()
    return np.s_[int(top) : int(bottom) + 1, int(left) : int(right) + 1]


@dataclass(frozen=True)
class Cover:
    grid: Array
    """Booleans over the picture, true where it is to be blurred."""
    tallest: float
    """The height of the tallest thing covered, in pixels."""
    size: Size
    """Of the picture that those are pixels of."""

    @classmethod
    def of(cls, boxes: Boxes, size: Size) -> Cover:
        grid, scale = np.zeros(GRID, bool), to_cells(size)
        for box in boxes:
            grid[cells(box, scale)] = True
        return cls(grid, (boxes[:, 3] - boxes[:, 1]).max(initial=0), size)

    def share(self, box: Box) -> float:
        """Of the box, that is covered."""
        touched = self.grid[cells(box, to_cells(self.size))]
        return np.count_nonzero(touched) / max(touched.size, 1)

    def coarse(self, picture: Picture) -> Picture:
        """All that the blur keeps. The rest is averaged away, so no sharpening brings it back."""
        block = max(self.tallest / BLOCKS, self.size.height / 40, 6)
        blocks = scaled_size(self.size, 1 / block)
        return cv2.resize(
            cv2.resize(picture, GRID[::-1]), blocks[::-1], interpolation=cv2.INTER_AREA
        )

    def blur(self, picture: Picture) -> Picture:
        """`picture` is the whole one, at any scale."""
        size = picture.shape[1::-1]
        mask = cv2.resize(self.grid.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        if len(picture) < self.size.height:  # A shrunk pixel has something of its neighbours.
            mask = cv2.dilate(mask, np.ones((3, 3), np.uint8))
        return cv2.copyTo(cv2.resize(self.coarse(picture), size), mask, picture.copy())


class Redactor:
    """Adds to each frame's suspects whatever moves, and whoever was there a moment ago."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.size: Size | None = None
        self.until: Array = np.zeros(GRID)
        self.last_glance: Array = np.zeros(GRID, np.uint8)
        self.last_people: dict[int, Box] = {}
        self.tallest = 0.0

    def update(
        self,
        glance: Array,
        size: Size,
        parses: list[Parse],
        detections: Detections,
        seconds: float,
        ignored: Sequence[Tracked] = (),
    ) -> Cover:
        scale = to_cells(size)
        people = {
            each.track: around(each.box) for each in (*ignored, *(p.crop.person for p in parses))
        }
        moving, self.last_glance = changed(glance, self.last_glance), glance
        if size != self.size:
            # Nothing is known of the motion in a first picture, so all of it is blurred.
            self.size, self.until[:], moving[:] = size, seconds, 0
        for box in (*people.values(), *self.last_people.values()):
            moving[cells(box, scale)] = 0
        unparsed = [blobs(moving) / scale, *(people[each.track] for each in ignored)]
        now = Cover.of(np.vstack([suspects(parses, detections, self.target), *unparsed]), size)
        np.maximum(self.until, seconds + HOLD_SECONDS, out=self.until, where=now.grid)
        for track in self.last_people.keys() - people.keys():
            self.until[cells(self.last_people[track], scale)] = seconds + LOST_SECONDS
        self.last_people = people
        tallest = max([now.tallest, *(box[3] - box[1] for box in people.values())])
        self.tallest = max(tallest, 0.98 * self.tallest)
        return Cover(self.until >= seconds, self.tallest, size)


def blobs(moving: Array) -> Boxes:
    """Boxes around the patches of motion that are more than noise, in cells."""
    joined = cv2.dilate(moving, np.ones((7, 5), np.uint8))
    count, patches, stats, _ = cv2.connectedComponentsWithStats(joined)
    moved = np.bincount(patches[moving > 0].astype(int), minlength=count)
    corners = stats[moved >= MOTION_CELLS, :4].astype(float)
    return np.hstack([corners[:, :2], corners[:, :2] + corners[:, 2:]])
