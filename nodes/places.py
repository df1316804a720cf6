"""Where in a picture someone is, in the 0..1 coordinates of zones, lines and ignored areas."""

from collections.abc import Sequence

import cv2
import numpy as np

type Point = tuple[float, float]

EDGE = 1e-4


def feet(box: Sequence[float], width: int, height: int) -> Point:
    """The middle of the box's lower side, kept off the picture's edge, which zones often share."""
    left, _, right, bottom = box
    return (left + right) / 2 / width, min(bottom / height, 1 - EDGE)


def contains(polygon: Sequence[Point] | np.ndarray, point: Point) -> bool:
    return cv2.pointPolygonTest(np.asarray(polygon, np.float32), point, measureDist=False) >= 0
