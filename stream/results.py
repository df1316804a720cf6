"""The public result format. docs/results.md describes it to users."""

import base64
from datetime import datetime

import cv2
import msgspec
import numpy as np
from msgspec import Struct

from stream.image import Pixels

SCHEMA = 1

Corners = tuple[float, float, float, float]
"""Left, top, right, bottom in pixels of the upright source."""


class PartShare(Struct, omit_defaults=True, gc=False):
    share: float
    color: str | None = None


class Person(Struct, kw_only=True, omit_defaults=True, gc=False):
    track: int
    box: Corners
    score: float
    mask: str
    mask_box: Corners
    """What the mask covers. It may overhang the picture."""
    small: bool
    """Too small for parts: only the mask's outline means anything."""
    parts: dict[str, PartShare]
    upper_colors: dict[str, float] | None = None
    lower_colors: dict[str, float] | None = None
    """The likely names of each half's colour, with their probabilities."""
    overlap: float = 0.0
    """The most of the box that any one other person's box covers."""


class Result(Struct, kw_only=True):
    schema: int = SCHEMA
    camera: str
    frame: int
    pts_seconds: float
    time: datetime | None
    width: int
    height: int
    people: list[Person]


to_json = msgspec.json.encode
from_json = msgspec.json.Decoder(Result).decode


def encode_mask(labels: Pixels) -> str:
    """Class ids as a grey PNG in base64, which any language can read."""
    options = [
        cv2.IMWRITE_PNG_STRATEGY,
        cv2.IMWRITE_PNG_STRATEGY_RLE,
        cv2.IMWRITE_PNG_FILTER,
        cv2.IMWRITE_PNG_FILTER_NONE,
    ]
    return base64.b64encode(cv2.imencode(".png", labels, options)[1].tobytes()).decode()


def decode_mask(mask: str) -> Pixels:
    packed = np.frombuffer(base64.b64decode(mask), np.uint8)
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE), np.uint8)
