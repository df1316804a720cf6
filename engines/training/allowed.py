"""Labels that are sets of classes, as bit masks."""

import cv2
import numpy as np

from engines.arrays import Array, Box, Size
from engines.geometry import crop_to_picture
from engines.parts import SIDED, Part


def bits(*parts: Part) -> int:
    return sum(1 << part for part in parts)


BACKGROUND = bits(Part.BACKGROUND)
ANYTHING = bits(*Part)
PERSON = ANYTHING & ~BACKGROUND
LEFT, RIGHT = (bits(*side) for side in zip(*SIDED, strict=True))
HEAD = bits(Part.FACE, Part.HAIR)
ARM, LEG, SHOE = (bits(*pair) for pair in SIDED)

_EVERY = np.arange(ANYTHING + 1, dtype=np.uint16)
MIRRORED = _EVERY & (ANYTHING & ~(LEFT | RIGHT)) | (_EVERY & LEFT) << 1 | (_EVERY & RIGHT) >> 1
"""Index it with a label to swap left and right."""


def crop_allowed(allowed: Array, region: Box, size: Size) -> Array:
    """The labels of `geometry.crop`. What lies beyond the picture is background."""
    how = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        allowed, crop_to_picture(region, size), size[::-1], flags=how, borderValue=(BACKGROUND,)
    )
