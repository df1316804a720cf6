"""From a frame's parses to its public result."""

from collections.abc import Mapping

import cv2
import numpy as np

from engines.arrays import Boxes, Labels
from engines.geometry import areas, intersections
from engines.parts import NAMES, Part
from nodes.colouring import UNKNOWN, Colours
from nodes.svp import Parse
from stream.frames import Frame
from stream.results import PartShare, Person, Result, encode_mask


def report(
    camera: str, frame: Frame, parses: list[Parse], colours: Mapping[int, Colours]
) -> Result:
    return Result(
        camera=camera,
        frame=frame.number,
        pts_seconds=round(frame.pts_seconds, 4),
        time=frame.time,
        width=frame.size[1],
        height=frame.size[0],
        people=_people(parses, colours) if parses else [],
    )


def _people(parses: list[Parse], colours: Mapping[int, Colours]) -> list[Person]:
    corners = np.array([(each.crop.person.box, each.crop.region) for each in parses], float)
    people = []
    for parse, (box, region), overlap in zip(
        parses, corners.round(1).tolist(), _overlaps(corners[:, 0]), strict=True
    ):
        tracked, is_small = parse.crop.person, parse.crop.is_small
        worn = UNKNOWN if is_small else colours.get(tracked.track, UNKNOWN)
        people.append(
            Person(
                track=tracked.track,
                box=tuple(box),
                score=round(tracked.score, 3),
                mask=encode_mask(parse.labels),
                mask_box=tuple(region),
                small=is_small,
                parts={} if is_small else _parts(parse.labels, worn),
                upper_colors=worn.upper,
                lower_colors=worn.lower,
                overlap=overlap,
            )
        )
    return people


def _overlaps(boxes: Boxes) -> list[float]:
    if len(boxes) == 1:
        return [0.0]
    shared = intersections(boxes, boxes)
    np.fill_diagonal(shared, 0)
    return (shared.max(1) / (areas(boxes) + 1e-9)).round(2).tolist()


def _parts(labels: Labels, worn: Colours) -> dict[str, PartShare]:
    counts = cv2.calcHist([labels], [0], None, [len(Part) - 1], [1, len(Part)]).ravel().tolist()
    whole = sum(counts)
    return {
        name: PartShare(round(count / whole, 4), worn.garments.get(name))
        for name, count in zip(NAMES[1:], counts, strict=True)
        if count
    }
