"""From a frame's parses to its public result."""

import numpy as np

from engines.arrays import Box, Picture
from engines.parts import GARMENTS, NAMES, Part
from nodes.colours import COLOURS, WEIGHTS, is_monochrome, name_pixels
from nodes.svp import Parse
from stream.frames import Frame
from stream.results import Corners, PartShare, Person, Result, encode_mask

MIN_PARTS_HEIGHT = 48
MIN_COLOUR_PIXELS = 30
"""A garment with fewer pixels than this in the source is mostly edge, and has no colour."""


def report(camera: str, frame: Frame, parses: list[Parse], overview: Picture | None) -> Result:
    coloured = overview is not None and not is_monochrome(overview)
    return Result(
        camera=camera,
        frame=frame.number,
        pts_seconds=round(frame.pts_seconds, 4),
        time=frame.time,
        width=frame.size[1],
        height=frame.size[0],
        people=[_person(parse, coloured) for parse in parses],
    )


def _corners(box: Box) -> Corners:
    left, top, right, bottom = box.tolist()
    return round(left, 1), round(top, 1), round(right, 1), round(bottom, 1)


def _person(parse: Parse, coloured: bool) -> Person:
    tracked = parse.crop.person
    box = _corners(tracked.box)
    small = round(box[3] - box[1], 1) < MIN_PARTS_HEIGHT
    return Person(
        track=tracked.track,
        box=box,
        score=round(tracked.score, 3),
        mask=encode_mask(parse.labels),
        mask_box=_corners(parse.crop.region),
        small=small,
        parts={} if small else _parts(parse, coloured),
    )


def _parts(parse: Parse, coloured: bool) -> dict[str, PartShare]:
    """Each part's share of the person's pixels, and a garment's commonest colour."""
    pairs = parse.labels * np.uint8(len(COLOURS)) + name_pixels(parse.pixels)
    votes = np.bincount(pairs.ravel(), minlength=len(Part) * len(COLOURS)).reshape(len(Part), -1)
    counts, winners = votes.sum(1).tolist(), (votes * WEIGHTS).argmax(1).tolist()
    left, top, right, bottom = parse.crop.region.tolist()
    least = MIN_COLOUR_PIXELS * parse.labels.size / ((right - left) * (bottom - top))
    total = sum(counts[1:])
    return {
        NAMES[part]: PartShare(
            round(count / total, 4),
            COLOURS[winners[part]] if coloured and part in GARMENTS and count >= least else None,
        )
        for part, count in enumerate(counts)
        if count and part != Part.BACKGROUND
    }
