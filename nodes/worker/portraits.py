"""Which frames show a track well enough for its thumbnail."""

from dataclasses import dataclass

from engines.arrays import Boxes
from engines.geometry import areas, intersections
from nodes.redact import Cover, is_sure
from nodes.track import Tracked, boxes_of

BETTER = 1.25
"""How much better than a track's last thumbnail the next must be."""
FORGET_SECONDS = 30
DOUBT, LEAST_CLEAR = 0.3, 0.1
GROWTH_PER_SECOND, SUDDEN = 1.3, 1.1
"""A box that outgrows this may have taken in someone taller, whose head would get the blur."""


@dataclass
class Sitting:
    seconds: float
    height: float
    """The box's, held to a believable growth."""
    merit: float = 0
    """That of its last thumbnail."""


class Portraits:
    """One camera's. Someone is shown best when near, surely detected, alone and little blurred."""

    def __init__(self) -> None:
        self.sittings: dict[int, Sitting] = {}

    def better(
        self, people: list[Tracked], detected: Boxes, cover: Cover | None, seconds: float
    ) -> list[bool]:
        """For each, whether this frame is to replace their thumbnail.

        `cover` is a redactor's, which remembers. To favour little blur by one frame's detections
        alone would pick the very frames in which a head is missed.
        """
        self.sittings = {
            track: each
            for track, each in self.sittings.items()
            if seconds - each.seconds < FORGET_SECONDS
        }
        boxes = boxes_of(people)
        crowding = (intersections(boxes, detected).sum(1) / areas(boxes)).clip(1).tolist()
        return [
            self._is_better(person, _clear(person, cover) / crowded**2, seconds)
            for person, crowded in zip(people, crowding, strict=True)
        ]

    def _is_better(self, person: Tracked, clear: float, seconds: float) -> bool:
        height = float(person.box[3] - person.box[1])
        sitting = self.sittings.setdefault(person.track, Sitting(seconds, height))
        believable = sitting.height * GROWTH_PER_SECOND ** (seconds - sitting.seconds)
        sitting.seconds, sitting.height = seconds, min(height, believable)
        is_trusted = is_sure(person) and height <= SUDDEN * believable
        merit = sitting.height * clear * (1 if is_trusted else DOUBT)
        if is_better := merit > BETTER * sitting.merit:
            sitting.merit = merit
        return is_better


def _clear(person: Tracked, cover: Cover | None) -> float:
    return max(1 - cover.share(person.box), LEAST_CLEAR) if cover else 1
