"""Boxes, and the crops that the networks see."""

import math
from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np

from engines.arrays import Array, Box, Boxes, Floats, Picture, Size

ENLARGEMENT = 1.2
OUTSIDE = (114, 114, 114)
"""The colour of whatever lies beyond a picture's edge."""

SMALL, TALL, MEDIUM, LARGE = Size(96, 64), Size(128, 64), Size(160, 96), Size(224, 128)
"""The crop sizes that the parser is trained on."""

STRIDE = 32
"""Both sides of a network's input are multiples of its backbone's stride."""


def is_quick(crop_height: int) -> bool:
    """Whether such a crop is for the parser's quick trunk, as nearly all of a camera's are."""
    return crop_height <= TALL.height


def areas(boxes: Boxes) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(a: Boxes, b: Boxes) -> Floats:
    """(len(a), len(b)) shared areas."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    np.maximum(sides, 0, out=sides)
    return sides[..., 0] * sides[..., 1]


def iou(a: Boxes, b: Boxes) -> Floats:
    """(len(a), len(b)) intersections over unions."""
    shared = intersections(a, b)
    return shared / (areas(a)[:, None] + areas(b) - shared + 1e-9)


def to_corners(centred: Floats) -> Boxes:
    """From rows of centre x, centre y, width, height."""
    centres, halves = centred[..., :2], centred[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def to_centred(boxes: Boxes) -> Floats:
    starts, ends = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([(starts + ends) / 2, ends - starts], axis=-1)


def enlarge(boxes: Boxes, factor: float = ENLARGEMENT) -> Boxes:
    return to_corners(to_centred(boxes) * (1, 1, factor, factor))


def bounds(mask: Array) -> Box:
    """The box around a mask's non-zero pixels."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([left, top, left + width, top + height], np.float32)


def pixels_of(box: Box) -> tuple[slice, slice]:
    """The index of a box's pixels in a picture, which it may overhang."""
    left, top, right, bottom = box.clip(0).round().astype(int).tolist()
    return np.s_[top:bottom, left:right]


def crop_to_picture(region: Box, size: Size) -> Floats:
    """The 2x3 map from the pixel indices of a crop of `region` to those of its picture."""
    left, top, right, bottom = region.tolist()
    x_step, y_step = (right - left) / size.width, (bottom - top) / size.height
    return np.array([[x_step, 0, left + (x_step - 1) / 2], [0, y_step, top + (y_step - 1) / 2]])


def crop(picture: Picture, region: Box, size: Size) -> Picture:
    """`region`, which may overhang the picture, stretched to `size`."""
    return cv2.warpAffine(
        picture,
        crop_to_picture(region, size),
        size[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=OUTSIDE,
    )


def halve_still(rgba: Array) -> Array:
    """A crop of a still background as the window sees it: (4, h/2, w/2), and 0 where unseen."""
    half = cv2.resize(rgba, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.multiply(half.transpose(2, 0, 1), half[..., 3] == 255, order="C")


def scaled_size(sides: Iterable[float], scale: float) -> Size:
    return Size(*(max(round(side * scale), 1) for side in sides))


def shrink(picture: Picture, scale: float) -> Picture:
    """To a whole size. Given only the scale, OpenCV would cut off the last part of a pixel."""
    size = scaled_size(picture.shape[:2], scale)
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)


@lru_cache
def fit_area(picture: Size, pixels: int) -> Size:
    """A network input of about `pixels` in about the picture's shape, enlarging it at most twice.

    Each size needs compiling, so they come in steps that hit 1:1, 4:3 and 16:9 exactly.
    """
    step = math.sqrt(4 / 3)
    aspect = step ** round(math.log(picture.width / picture.height, step))
    halvings = max(math.ceil(math.log2(pixels / (4 * picture.height * picture.width))), 0)
    height = math.sqrt(pixels / 2**halvings / aspect)
    return Size(*(max(round(side / STRIDE), 1) * STRIDE for side in (height, height * aspect)))
