"""The paper's 13 classes. Left and right are the person's own."""

from enum import IntEnum

import numpy as np


class Part(IntEnum):
    BACKGROUND = 0
    FACE = 1
    HAIR = 2
    UPPER_CLOTHES = 3
    LEFT_ARM = 4
    RIGHT_ARM = 5
    PANTS = 6
    LEFT_LEG = 7
    RIGHT_LEG = 8
    LEFT_SHOE = 9
    RIGHT_SHOE = 10
    BAG = 11
    DRESS = 12


NAMES = tuple(part.name.lower().replace("_", "-") for part in Part)

SIDED = (
    (Part.LEFT_ARM, Part.RIGHT_ARM),
    (Part.LEFT_LEG, Part.RIGHT_LEG),
    (Part.LEFT_SHOE, Part.RIGHT_SHOE),
)

CLOTHES = (Part.UPPER_CLOTHES, Part.PANTS, Part.DRESS)
GARMENTS = (*CLOTHES, Part.LEFT_SHOE, Part.RIGHT_SHOE, Part.BAG)
"""The only parts whose colour is ever reported: never face, hair or skin."""

UPPER = (Part.UPPER_CLOTHES, Part.DRESS)
LOWER = (Part.PANTS, Part.DRESS, Part.LEFT_LEG, Part.RIGHT_LEG, Part.LEFT_SHOE, Part.RIGHT_SHOE)
"""The parts that show a half of a person to be in view. Its colour comes from `CLOTHES` alone."""

PALETTE = np.array(
    [
        (0, 0, 0),
        (255, 200, 150),
        (150, 70, 20),
        (235, 45, 55),
        (255, 235, 40),
        (255, 145, 0),
        (40, 100, 245),
        (50, 230, 230),
        (0, 150, 140),
        (160, 245, 70),
        (20, 150, 40),
        (255, 130, 215),
        (155, 55, 225),
    ],
    np.uint8,
)
"""RGB by class id, for label pictures and overlays."""
