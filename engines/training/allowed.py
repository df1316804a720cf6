"""Labels that are sets of classes, as bit masks."""

import numpy as np

from engines.parts import SIDED, Part


def bits(*parts: Part) -> int:
    return sum(1 << part for part in parts)


BACKGROUND = bits(Part.BACKGROUND)
ANYTHING = bits(*Part)
PERSON = ANYTHING & ~BACKGROUND
LEFT, RIGHT = (bits(*side) for side in zip(*SIDED, strict=True))
ARM, LEG, SHOE = (bits(*pair) for pair in SIDED)

_EVERY = np.arange(ANYTHING + 1, dtype=np.uint16)
MIRRORED = _EVERY & (ANYTHING & ~(LEFT | RIGHT)) | (_EVERY & LEFT) << 1 | (_EVERY & RIGHT) >> 1
"""Index it with a label to swap left and right."""
