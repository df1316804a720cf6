"""One frame as zones, lines and rules see it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from nodes.clothing import Outfit
from nodes.config.model import Clothing
from nodes.events.event import Event, Kind
from nodes.places import Point, feet
from stream.results import Person, Result

MARGIN = 0.05
"""Of a person's height. Feet this near a border may only be a box that trembles."""
ROUNDING_SECONDS = 1e-6
ASKED = Clothing.model_fields.keys()


@dataclass(eq=False)
class Walker:
    """One track, in the 0..1 coordinates of places."""

    track: int
    born_seconds: float
    seen_seconds: float = 0
    feet: Point = (0, 0)
    margin: float = 0
    """In heights of the picture."""
    aspect: float = 1
    """The picture's width in those."""
    state: Literal["visible", "hidden", "gone"] = "visible"
    outfit: Outfit = field(default_factory=Outfit)
    known_seconds: dict[str, float] = field(default_factory=dict)
    """When each thing that a rule can ask of the outfit first had an answer."""

    def see(self, person: Person, result: Result, seconds: float) -> None:
        self.state, self.seen_seconds = "visible", seconds
        self.feet = feet(person.box, result.width, result.height)
        self.margin = MARGIN * (person.box[3] - person.box[1]) / result.height
        self.aspect = result.width / result.height
        self.outfit.see(person, seconds)
        for key in ASKED - self.known_seconds.keys():
            if getattr(self.outfit, key) is not None:
                self.known_seconds[key] = seconds


@dataclass(frozen=True)
class Moment:
    result: Result
    seconds: float
    """Media time, made to rise through restarts of the camera as well."""
    debounce_seconds: float
    walkers: dict[int, Walker]
    """Someone who has gone is in one last moment."""

    def is_past(self, seconds: float) -> bool:
        return self.seconds >= seconds - ROUNDING_SECONDS

    def is_steady(self, since_seconds: float) -> bool:
        return self.is_past(since_seconds + self.debounce_seconds)

    def event(self, kind: Kind, place: str, who: Walker | None = None, **fields: Any) -> Event:
        if who:
            fields |= {"track": who.track} | {key: getattr(who.outfit, key) for key in ASKED}
        return Event(
            event=kind,
            camera=self.result.camera,
            place=place,
            time=self.result.time,
            frame=self.result.frame,
            pts_seconds=self.result.pts_seconds,
            **fields,
        )
