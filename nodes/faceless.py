"""A thumbnail in which only its person's clothes are sharp, so that even a missed face is blurred."""

import cv2
import numpy as np

from engines.arrays import Array, Box, Boxes, Picture, Size
from engines.backends.host import BILINEAR
from engines.geometry import crop_to_picture, intersections, pixels_of, scaled_size
from engines.parts import GARMENTS, Part
from nodes.detect import Detections
from nodes.redact import BLOCKS, find_heads
from nodes.svp import Parse

TOP_SHARE = 0.4
"""Of the height of someone whose head was not found. It is never less than their width."""
HEAD_CHANCE = 0.01
"""A child's face in front of an adult gets little more than this, and is labelled as clothes."""
HEAD_REACH = np.ones((5, 5))


def likely_heads(parses: list[Parse], detections: Detections) -> Boxes:
    """Everyone's, since others may stand in front."""
    heads, doubtful = find_heads(parses, detections)
    left, top, right, bottom = doubtful.T
    doubtful[:, 3] = top + np.maximum(right - left, TOP_SHARE * (bottom - top))
    return np.vstack([heads, doubtful])


def faceless(picture: Picture, region: Box, parse: Parse, heads: Boxes) -> Picture:
    """`picture` shows `region` of the frame."""
    size, clothes = Size(*picture.shape[:2]), _clothes(parse)
    shown = _within(region, parse.crop.region, Size(*clothes.shape))
    sharp = cv2.warpAffine(clothes, crop_to_picture(shown, size), size[::-1], flags=BILINEAR)
    heads = _within(heads[intersections(region[None], heads)[0] > 0], region, size)
    for box in heads:
        sharp[pixels_of(box)] = 0
    # Someone nearer, whose face fills the picture, needs a coarser blur.
    tallest = (heads[:, 3] - heads[:, 1]).max(initial=0)
    blocks = scaled_size(size, BLOCKS / max(*size, tallest))
    coarse = cv2.resize(picture, blocks[::-1], interpolation=cv2.INTER_AREA)
    blurred = cv2.resize(coarse, size[::-1])
    return cv2.blendLinear(picture, blurred, sharp, 1 - sharp)


def _clothes(parse: Parse) -> Array:
    """1 on what this person wears, unless a head could be near. An "arm" may be a child's face."""
    logits = parse.logits
    chances = np.exp(logits - logits.max(0))  # SciPy's softmax would cost a worker its import.
    chances /= chances.sum(0)
    head = chances[Part.FACE] + chances[Part.HAIR]
    is_worn = chances[list(GARMENTS)].sum(0) > 0.5
    return np.asarray(is_worn & (cv2.dilate(head, HEAD_REACH) < HEAD_CHANCE), np.float32)


def _within(boxes: Boxes, region: Box, size: Size) -> Boxes:
    """From the frame's pixels to those of a picture of `region`."""
    origin, sides = np.tile(region[:2], 2), np.tile(region[2:] - region[:2], 2)
    return np.asarray((boxes - origin) / sides * size.limits)
