"""From a frame's parses to its public result.

This runs for every person in every frame, so each step takes all of a frame's people at once.
"""

from itertools import compress

import cv2
import numpy as np

from engines import namer
from engines.arrays import Array, Boxes, Floats, Labels, Picture
from engines.colours import COLOURS
from engines.geometry import areas, intersections
from engines.parts import GARMENTS, LOWER, NAMES, UPPER, Part
from nodes.svp import Parse
from stream.frames import Frame
from stream.results import PartShare, Person, Result, encode_mask

MIN_PARTS_HEIGHT = 48
MIN_COLOUR_PIXELS = 30
"""A garment with fewer pixels than this in the source is mostly edge, and has no colour."""
MIN_CHANCE = 0.05

EVIDENCE = np.array([np.isin(list(Part), parts) for parts in (UPPER, LOWER, *GARMENTS)], int).T
"""(parts, 2 + garments): whose pixels show that each of the namer's answers is about something."""


def report(camera: str, frame: Frame, parses: list[Parse], overview: Picture | None) -> Result:
    return Result(
        camera=camera,
        frame=frame.number,
        pts_seconds=round(frame.pts_seconds, 4),
        time=frame.time,
        width=frame.size[1],
        height=frame.size[0],
        people=_people(parses, overview) if parses else [],
    )


def _people(parses: list[Parse], overview: Picture | None) -> list[Person]:
    corners = np.array([(each.crop.person.box, each.crop.region) for each in parses], float)
    people = [
        Person(
            track=parse.crop.person.track,
            box=tuple(box),
            score=round(parse.crop.person.score, 3),
            mask=encode_mask(parse.labels),
            mask_box=tuple(region),
            small=round(box[3] - box[1], 1) < MIN_PARTS_HEIGHT,
            parts={},
            overlap=overlap,
        )
        for parse, (box, region), overlap in zip(
            parses, corners.round(1).tolist(), _overlaps(corners[:, 0]), strict=True
        )
    ]
    if tall := [index for index, person in enumerate(people) if not person.small]:
        _dress([people[i] for i in tall], [parses[i] for i in tall], corners[tall, 1], overview)
    return people


def _overlaps(boxes: Boxes) -> list[float]:
    if len(boxes) == 1:
        return [0.0]
    shared = intersections(boxes, boxes)
    np.fill_diagonal(shared, 0)
    return (shared.max(1) / (areas(boxes) + 1e-9)).round(2).tolist()


def _dress(
    people: list[Person], parses: list[Parse], regions: Boxes, overview: Picture | None
) -> None:
    """Fill in each part's share of the person's pixels and, if the scene has any, the colours."""
    swatches, counts = namer.swatches([p.pixels for p in parses], [p.labels for p in parses])
    pixels = np.array([_pixels_by_part(each.labels) for each in parses], float)
    shares = pixels / (pixels.sum(1, keepdims=True) + 1e-9)
    for person, its_shares in zip(people, shares.round(4).tolist(), strict=True):
        person.parts = {
            name: PartShare(share)
            for name, share in zip(NAMES[1:], its_shares, strict=True)
            if share
        }
    if overview is None or namer.is_monochrome(overview):
        return
    known = counts @ EVIDENCE * areas(regions)[:, None] >= MIN_COLOUR_PIXELS * namer.GRID**2
    known[:, :2] &= swatches.shares.any(2)
    _colour(people, namer.name_colours(namer.shipped(), swatches, namer.light_of(overview)), known)


def _pixels_by_part(labels: Labels) -> Floats:
    """Without the background."""
    return cv2.calcHist([labels], [0], None, [len(Part) - 1], [1, len(Part)]).ravel()


def _colour(people: list[Person], chances: Floats, known: Array) -> None:
    halves, winners = chances[:, :2].round(2), chances[:, 2:].argmax(2)
    for person, (upper, lower), its_winners, (has_upper, has_lower, *has_garments) in zip(
        people, halves.tolist(), winners.tolist(), known.tolist(), strict=True
    ):
        person.upper_colors = _likely(upper) if has_upper else None
        person.lower_colors = _likely(lower) if has_lower else None
        for garment, winner in compress(zip(GARMENTS, its_winners, strict=True), has_garments):
            person.parts[NAMES[garment]].color = COLOURS[winner]


def _likely(chances: list[float]) -> dict[str, float]:
    return {name: p for name, p in zip(COLOURS, chances, strict=True) if p >= MIN_CHANCE}
