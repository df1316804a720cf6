"""Where a picture has changed, on a coarse grid that is stretched over it whatever its shape."""

import cv2
import numpy as np

from engines.arrays import Array, Size

GRID = Size(120, 192)
SAMPLED = Size(2 * GRID.height, 2 * GRID.width)
LEVELS = 12
"""Of luma. A cell is the mean of sixteen pixels, so noise stays well below this."""


def glance(luma: Array) -> Array:
    """From a picture's luma, resampled to `SAMPLED`, to one value a cell."""
    return cv2.resize(luma, GRID[::-1])


def changed(now: Array, before: Array) -> Array:
    """1 in each cell where two glances differ."""
    return (cv2.absdiff(now, before) > LEVELS).view(np.uint8)
