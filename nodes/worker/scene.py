"""All that the pipeline remembers of one camera."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engines.arrays import Array, Picture, Raster, Resident, Size
from nodes.background import Background, Still
from nodes.cadence import Cadence, Plan
from nodes.colouring import Colouring
from nodes.detect import DEFAULT_PIXELS, DEFAULT_THRESHOLD, NOBODY, WEAK_SCORE, Detections
from nodes.places import contains, feet
from nodes.svp import Crop, Subject, Windows
from nodes.track import Tracked, Tracker, boxes_of
from nodes.worker.models import Models
from nodes.worker.raster import raster_of
from stream.frames import Frame
from stream.messages import StartCamera
from stream.source import Source

PLAIN_ORDER = StartCamera(
    camera="recording",
    source=Source("file", "", ""),
    detector_pixels=DEFAULT_PIXELS,
    threshold=DEFAULT_THRESHOLD,
)
"""The defaults of `svp run`, for a caller that brings the frames itself."""


class Shot(NamedTuple):
    """A frame on its way in, with the heads that are to serve it."""

    scene: Scene
    frame: Frame
    raster: Raster
    heads: Mapping[str, Resident]


class Look(NamedTuple):
    """A frame, with the small pictures of it that were due."""

    shot: Shot
    glance: Array | None
    view: Picture | None
    """For the background to learn from."""


@dataclass(frozen=True)
class Followed:
    """A frame whose people are known."""

    shot: Shot
    glance: Array | None
    detections: Detections
    ignored: list[Tracked]
    crops: list[Crop]
    still: Still
    names_colours: bool

    def subjects(self) -> list[Subject]:
        _, _, raster, heads = self.shot
        return [Subject(crop, raster, heads["parser"], self.still.raster) for crop in self.crops]


class Scene:
    def __init__(self, order: StartCamera, models: Models) -> None:
        self.order, self.models = order, models
        self.cadence = Cadence(every_frame=order.detect_every_frame)
        self.tracker = Tracker(threshold=order.threshold, first_track=order.first_track)
        self.windows, self.background = Windows(fusion=models.fusion), Background()
        self.colouring = Colouring(every_frame=order.detect_every_frame)
        self.detections = self.likely = NOBODY
        """The latest, and those of them that can carry a track on."""
        self.heads = models.heads
        self.adapted: Mapping[str, Array] = {}

    def use_heads(self, heads: Mapping[str, Array]) -> None:
        """Flat, by network; one left out is the base head. The next `shot` takes them."""
        placed = {
            network: self.heads[network]  # So that a shot can tell whether its head still serves.
            if np.array_equal(head, self.adapted.get(network, ()))
            else self.models.backend.place(head)
            for network, head in heads.items()
        }
        self.adapted, self.heads = heads, {**self.models.heads, **placed}

    def shot(self, frame: Frame) -> Shot:
        return Shot(self, frame, raster_of(frame.image), self.heads)

    def wants_glance(self, shot: Shot) -> bool:
        is_due = self.cadence.is_due(shot.raster.size, shot.frame.pts_seconds)
        return is_due or self.order.redact != "none"

    def wants_view(self, shot: Shot) -> bool:
        size, seconds = shot.raster.size, shot.frame.pts_seconds
        return self.models.fusion and self.background.is_due(size, seconds, self.cadence.is_resting)

    def plan(self, look: Look) -> Plan:
        return self.cadence.plan(look.glance, look.shot.raster.size, look.shot.frame.pts_seconds)

    def follow(self, look: Look, plan: Plan, found: Detections | None) -> Followed:
        seconds, size = look.shot.frame.pts_seconds, look.shot.raster.size
        if found:
            self.detections, self.likely = found, found.above(min(WEAK_SCORE, self.order.threshold))
            expected = boxes_of(self.tracker.predict(seconds, size))
            self.cadence.compare(found.above(self.order.threshold).boxes, expected)
        people = self._people(None if plan == Plan.PREDICT else look.glance, seconds, size)
        if look.view is not None:
            occupied = np.vstack([self.likely.boxes, boxes_of(people)])
            self.background.update(look.view, size, occupied, seconds)
        ignored = [each for each in people if self._is_ignored(each, size)]
        crops = self.windows.slide([each for each in people if each not in ignored], seconds)
        still, is_due = self.background.still, self.colouring.is_due(crops, seconds)
        return Followed(look.shot, look.glance, self.detections, ignored, crops, still, is_due)

    def _people(self, glance: Array | None, seconds: float, size: Size) -> list[Tracked]:
        """Without a glance, the tracks move on by themselves."""
        if not self.tracker.tracks and self.likely.scores.max(initial=0) < self.order.threshold:
            return []  # As the tracker would say, but an empty scene should cost next to nothing.
        if glance is None:
            return self.tracker.predict(seconds, size)
        return self.tracker.update(self.likely, seconds, size, glance)

    def _is_ignored(self, person: Tracked, size: Size) -> bool:
        return any(
            contains(area, feet(person.box.tolist(), size.width, size.height))
            for area in self.order.ignore
        )
