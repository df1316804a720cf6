"""Parsing a single picture, which has no track and so no window."""

import math
from dataclasses import replace

import cv2
import numpy as np

from engines.arrays import Box, Boxes, Labels, Picture, Raster, Size
from engines.backends import Backend
from engines.geometry import ENLARGEMENT, LARGE, MEDIUM, SMALL, enlarge
from engines.weights import Weights, flat
from nodes.detect import DEFAULT_PIXELS, OwnDetector, detect, repeats
from nodes.paint import paste
from nodes.svp import Crop, Parse, Subject, Svp, crop_size
from nodes.track import Tracked

LARGE_FROM_HEIGHT = 170
PORTRAIT_PIXELS = 288 * 216
THRESHOLD = 0.4
"""Lower than a camera's, whose tracker has many frames in which to find a person."""


def surrounded(picture: Picture) -> tuple[Picture, Box]:
    """With a blur of its edges all around, and by how much that moves a box. The parser takes a
    plain border for the edge of the view, and has seen nobody who is cut off on four sides."""
    height, width = picture.shape[:2]
    down, across = (math.ceil(side * (ENLARGEMENT - 1) / 2) + 1 for side in (height, width))
    padded = np.pad(picture, ((down, down), (across, across), (0, 0)), "edge")
    larger = cv2.blur(padded, (width // 2 | 1, height // 2 | 1))
    larger[down:-down, across:-across] = picture
    return larger, np.array([across, down, across, down])


class StillParser:
    def __init__(self, backend: Backend, weights: Weights) -> None:
        self.detector = OwnDetector(backend, weights.head("detector"))
        self.svp, self.head = Svp(backend), backend.place(flat(weights.head("parser")))

    def parses(self, picture: Picture, *, whole_image: bool = False) -> list[Parse]:
        """With `whole_image`, the picture is one person's box."""
        if not whole_image:
            return self._parses(picture, self._people(picture))
        box, (larger, shift) = np.array(Raster.of(picture).extent, float), surrounded(picture)
        (parse,) = self._parses(larger, (box + shift)[None])
        return [replace(parse, crop=self._crop(box))]

    def parse(self, picture: Picture, *, whole_image: bool = False) -> Labels:
        masks = [
            (each.labels, each.crop.region)
            for each in self.parses(picture, whole_image=whole_image)
        ]
        return paste(masks, Size(*picture.shape[:2]))

    def _parses(self, picture: Picture, boxes: Boxes) -> list[Parse]:
        raster = Raster.of(picture)
        return self.svp.alone([Subject(self._crop(box), raster, self.head) for box in boxes])

    def _people(self, picture: Picture) -> Boxes:
        """A portrait's subject is larger than any that a camera sees, and is boxed better from afar."""
        near, far = (
            detect(self.detector, picture, pixels, THRESHOLD).boxes
            for pixels in (PORTRAIT_PIXELS, DEFAULT_PIXELS)
        )
        boxes = np.vstack([near[near[:, 3] - near[:, 1] > len(picture) / 2], far])
        return boxes[~repeats(boxes)]

    @staticmethod
    def _crop(box: Box) -> Crop:
        """With no frame rate to keep up, a tall person can have the largest crop."""
        usual = SMALL if crop_size(box) == SMALL else MEDIUM
        size = LARGE if box[3] - box[1] >= LARGE_FROM_HEIGHT else usual
        return Crop(Tracked(0, box, 1), size, enlarge(box))
