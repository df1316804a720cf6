"""Parsing a single picture, which has no track and so no window."""

import numpy as np

from engines.arrays import Box, Boxes, Labels, Picture, Raster, Size
from engines.backends import Backend
from engines.geometry import LARGE, MEDIUM, SMALL, enlarge
from engines.weights import Weights, flat
from nodes.detect import DEFAULT_PIXELS, OwnDetector, detect, repeats
from nodes.paint import paste
from nodes.svp import Crop, Parse, Subject, Svp, crop_size
from nodes.track import Tracked

LARGE_FROM_HEIGHT = 170
PORTRAIT_PIXELS = 288 * 216
THRESHOLD = 0.4
"""Lower than a camera's, whose tracker has many frames in which to find a person."""


class StillParser:
    def __init__(self, backend: Backend, weights: Weights) -> None:
        self.detector = OwnDetector(backend, weights.head("detector"))
        self.svp, self.head = Svp(backend), backend.place(flat(weights.head("parser")))

    def parses(self, picture: Picture, *, whole_image: bool = False) -> list[Parse]:
        """With `whole_image`, the picture is one person's box."""
        whole = np.array([[0, 0, *picture.shape[1::-1]]], float)
        boxes = whole if whole_image else self._people(picture)
        crops = [Crop(Tracked(0, box, 1), self._size(box), enlarge(box)) for box in boxes]
        raster = Raster.of(picture)
        return self.svp.alone([Subject(crop, raster, self.head) for crop in crops])

    def parse(self, picture: Picture, *, whole_image: bool = False) -> Labels:
        masks = [
            (each.labels, each.crop.region)
            for each in self.parses(picture, whole_image=whole_image)
        ]
        return paste(masks, Size(*picture.shape[:2]))

    def _people(self, picture: Picture) -> Boxes:
        """A portrait's subject is larger than any that a camera sees, and is boxed better from afar."""
        near, far = (
            detect(self.detector, picture, pixels, THRESHOLD).boxes
            for pixels in (PORTRAIT_PIXELS, DEFAULT_PIXELS)
        )
        boxes = np.vstack([near[near[:, 3] - near[:, 1] > len(picture) / 2], far])
        return boxes[~repeats(boxes)]

    @staticmethod
    def _size(box: Box) -> Size:
        """With no frame rate to keep up, a tall person can have the largest crop."""
        if box[3] - box[1] >= LARGE_FROM_HEIGHT:
            return LARGE
        return SMALL if crop_size(box) == SMALL else MEDIUM
