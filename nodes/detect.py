"""The detection node: from a picture to people's boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from engines.arrays import Array, Boxes, Floats, Picture, Raster, Rows, Size
from engines.backends import Backend
from engines.geometry import areas, fit_area, intersections, iou
from engines.weights import flat
from nodes.config.defaults import DETECTOR_SIZE, THRESHOLD


def input_pixels(detector_size: int) -> int:
    """The area of a 4:3 picture this wide."""
    return detector_size**2 * 3 // 4


DEFAULT_PIXELS, DEFAULT_THRESHOLD = input_pixels(DETECTOR_SIZE), THRESHOLD
WEAK_SCORE = 0.15
"""A box this weak can carry a track on, though it cannot start one."""
MAX_PEOPLE = 300
SAME_IOU, SAME_WITHIN = 0.55, 0.85


@dataclass(frozen=True)
class Detections:
    """Best first."""

    boxes: Boxes
    scores: Floats

    def above(self, score: float) -> Detections:
        kept = self.scores >= score
        return Detections(self.boxes[kept], self.scores[kept])


NOBODY = Detections(np.zeros((0, 4)), np.zeros(0))


def find_people(
    backend: Backend, rasters: Sequence[Raster], heads: Rows, size: Size, min_score: float
) -> list[tuple[Boxes, Floats]]:
    """Each picture's boxes and their scores, from our network, which sees them all at `size`."""
    extents = np.array([raster.extent for raster in rasters])
    outputs = backend.run("detect", backend.resample(rasters, extents, size), heads)
    found = []
    for raster, (scores,), offsets in zip(rasters, *backend.fetch(*outputs), strict=True):
        rows, columns = np.nonzero(scores >= min_score)
        centres = (np.array([columns, rows] * 2) + 0.5) * (size.height / len(scores))
        boxes = (centres + offsets[:, rows, columns]).T * np.divide(raster.size.limits, size.limits)
        found.append((boxes.clip(0, raster.size.limits), scores[rows, columns]))
    return found


class Finder(Protocol):
    def find(self, picture: Picture, size: Size, min_score: float) -> tuple[Boxes, Floats]:
        """Boxes in `picture` and their scores, from a network that sees it at `size`."""


class OwnDetector:
    def __init__(self, backend: Backend, head: Sequence[Array]) -> None:
        self.backend, self.head = backend, backend.place(flat(head))

    def find(self, picture: Picture, size: Size, min_score: float) -> tuple[Boxes, Floats]:
        return find_people(self.backend, [Raster.of(picture)], [self.head], size, min_score)[0]


def detect(
    finder: Finder, picture: Picture, pixels: int = DEFAULT_PIXELS, min_score: float = WEAK_SCORE
) -> Detections:
    return sift(*finder.find(picture, fit_area(Size(*picture.shape[:2]), pixels), min_score))


def sift(boxes: Boxes, scores: Floats) -> Detections:
    """One box for each person."""
    if not len(boxes):
        return NOBODY
    best = np.argsort(-scores, kind="stable")[:MAX_PEOPLE]
    best = best[(boxes[best, 2:] - boxes[best, :2]).min(1) >= 2]
    kept = best[~repeats(boxes[best])]
    return Detections(boxes[kept], scores[kept])


def repeats(boxes: Boxes) -> Array:
    """Which boxes show the same person as an earlier one: on top of it, or a large piece of it."""
    size = areas(boxes)
    overlaps = iou(boxes, boxes)
    nested = intersections(boxes, boxes) > SAME_WITHIN * np.minimum(size[:, None], size)
    return np.asarray(np.tril((overlaps > SAME_IOU) | (nested & (overlaps > 0.35)), -1).any(1))
