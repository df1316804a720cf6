"""One camera's tracks, gathered frame by frame into sightings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from nodes.clothing import Outfit
from nodes.sightings.query import Sighting
from nodes.sightings.writer import Changes, Row
from stream.results import Result

GONE_SECONDS = 3
"""Of media time, and longer than the tracker remembers someone who is hidden."""
REMEMBERED = 200
"""Ended visits. A track can come back from the picture's edge, or out of an ignored area."""


@dataclass(eq=False)
class Visit:
    track: int
    first: tuple[datetime | None, float]
    """The time and the media seconds."""
    last: tuple[datetime | None, float]
    outfit: Outfit = field(default_factory=Outfit)
    zones: set[str] = field(default_factory=set)
    row: Row = field(default_factory=Row)
    jpeg: bytes | None = None
    """A thumbnail that is still to be stored."""


class Visits:
    def __init__(self, camera: str, zones_of: Callable[[str, int], frozenset[str]]) -> None:
        self.camera, self.zones_of = camera, zones_of
        self.open: dict[int, Visit] = {}
        self.ended: dict[int, Visit] = {}
        self.changed: dict[int, Visit] = {}

    def see(self, result: Result) -> None:
        now = result.time, result.pts_seconds
        for person in result.people:
            track = person.track
            visit = self.open.get(track) or self.ended.pop(track, None) or Visit(track, now, now)
            self.open[track] = self.changed[track] = visit
            visit.last = now
            visit.outfit.see(person, result.pts_seconds)
            visit.zones |= self.zones_of(self.camera, track)
        for visit in [v for v in self.open.values() if now[1] - v.last[1] > GONE_SECONDS]:
            self._end(visit)

    def show(self, track: int, jpeg: bytes) -> None:
        if visit := self.open.get(track) or self.ended.get(track):
            visit.jpeg, self.changed[track] = jpeg, visit

    def end_all(self) -> None:
        for visit in list(self.open.values()):
            self._end(visit)

    def collect(self, changes: Changes) -> Changes:
        """Add what has changed since the last call."""
        for visit in self.changed.values():
            changes.sightings[visit.row] = self._sighting(visit)
            if visit.jpeg:
                changes.thumbnails[visit.row], visit.jpeg = visit.jpeg, None
        self.changed = {}
        return changes

    def _end(self, visit: Visit) -> None:
        self.ended[visit.track] = self.changed[visit.track] = self.open.pop(visit.track)
        if len(self.ended) > REMEMBERED:
            del self.ended[next(iter(self.ended))]

    def _sighting(self, visit: Visit) -> Sighting:
        (time, seconds), (end_time, end_seconds), outfit = visit.first, visit.last, visit.outfit
        return Sighting(
            camera=self.camera,
            track=visit.track,
            time=time,
            end_time=time and end_time and max(time, end_time),  # The clock may have stepped back.
            pts_seconds=seconds,
            end_pts_seconds=end_seconds,
            zones=sorted(visit.zones),
            upper=outfit.upper,
            lower=outfit.lower,
            bag=outfit.bag,
            dress=outfit.dress,
            open=visit.track in self.open,
        )
