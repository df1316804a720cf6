"""The SVP node: each person's parts, from a window that slides along their track.

`Windows.slide` and `fuse` must each see a camera's frames in order. `describe`, which does most of
the work, takes any crops of any frames. Nothing leaves the back end's memory before `collect`.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from engines.arrays import Array, Box, Floats, Labels, Picture, Raster, Resident, Rows, Size
from engines.backends import Backend
from engines.geometry import MEDIUM, SMALL, TALL, enlarge
from engines.parts import Part
from nodes.background import UNSEEN
from nodes.batches import by_kind, grouped, waves
from nodes.track import Tracked


@dataclass(frozen=True, kw_only=True)
class Ranges:
    long: int = 3  # l
    slow_long: int = 2  # l at low frame rates
    short: int = 1  # s
    slow_step_seconds: float = 0.09
    """Frames further apart than this are a low frame rate."""
    max_step_seconds: float = 0.6
    """After a longer gap the earlier crops say little, and the window starts afresh."""


RANGES = Ranges()
CROP_SIZES = SMALL, TALL, MEDIUM
SMALL_UNDER_PIXELS = {None: 110, SMALL: 130, TALL: 90, MEDIUM: 90}
TALL_FROM_SLENDERNESS = {None: 2.1, SMALL: 2.1, TALL: 1.7, MEDIUM: 2.6}
"""A person's height, and height over width, by the size of their last crop."""
MIN_PARTS_HEIGHT = 48


class Features(NamedTuple):
    """What one pass through the backbone leaves in a track's cache."""

    maps: Resident
    """(16, h/2, w/2): the crop's RGB in 0..1, then its rough parse as logits."""
    embedding: Resident
    """What the flow head correlates."""


@dataclass(frozen=True, eq=False)
class Crop:
    person: Tracked
    size: Size
    region: Box
    """The enlarged box."""
    window: tuple[int, int] | None = None
    """How many frames back its long- and short-range crops are, once the track has both."""
    cache: deque[Features] = field(default_factory=lambda: deque(maxlen=0))
    """The track's. By the time this crop is fused, it ends with the crop before it."""

    @property
    def is_small(self) -> bool:
        """Too small for parts, going by the box as a result rounds it."""
        _, top, _, bottom = self.person.box.tolist()
        return round(round(bottom, 1) - round(top, 1), 1) < MIN_PARTS_HEIGHT


class Subject(NamedTuple):
    """A crop, with all that the networks need of its frame and its camera."""

    crop: Crop
    raster: Raster
    head: Resident
    background: Raster = UNSEEN.raster


class Described(NamedTuple):
    subject: Subject
    pixels: Resident
    features: Features


class Fused(NamedTuple):
    crop: Crop
    pixels: Resident
    logits: Resident
    """These end with the classes' logits."""
    labels: Resident


@dataclass(frozen=True)
class Parse:
    crop: Crop
    pixels: Picture
    labels: Labels
    """At the crop's size."""
    fetch_logits: Callable[[], Floats]

    @property
    def logits(self) -> Floats:
        """(classes, h/2, w/2). They are large, and stay on a GPU unless read."""
        return self.fetch_logits()


def crop_size(box: Box, last: Size | None = None) -> Size:
    """The smallest while it loses no pixel, and the widest only for someone who is not upright or
    is cut off. A change empties the window, so it is slow to come."""
    left, top, right, bottom = box.tolist()
    if bottom - top < SMALL_UNDER_PIXELS[last]:
        return SMALL
    return TALL if bottom - top >= TALL_FROM_SLENDERNESS[last] * (right - left) else MEDIUM


@dataclass
class History:
    size: Size
    seconds: float
    cache: deque[Features]
    crops: int = 0


class Windows:
    """One camera's caches, by track."""

    def __init__(self, *, fusion: bool) -> None:
        self.length = RANGES.long if fusion else 0
        self.histories: dict[int, History] = {}

    def slide(self, people: list[Tracked], seconds: float) -> list[Crop]:
        self.histories = {
            track: history
            for track, history in self.histories.items()
            if seconds - history.seconds <= RANGES.max_step_seconds
        }
        if not people:
            return []
        regions = enlarge(np.array([person.box for person in people]))
        return [self._next(*pair, seconds) for pair in zip(people, regions, strict=True)]

    def _next(self, person: Tracked, region: Box, seconds: float) -> Crop:
        history = self.histories.get(person.track)
        size = crop_size(person.box, history.size if history else None)
        if history is None or history.size != size:
            history = History(size, seconds, deque(maxlen=self.length))
            self.histories[person.track] = history
        is_slow = seconds - history.seconds > RANGES.slow_step_seconds
        long = RANGES.slow_long if is_slow else RANGES.long
        window = (long, RANGES.short) if min(history.crops, self.length) >= long else None
        history.seconds, history.crops = seconds, history.crops + 1
        return Crop(person, size, region, window, history.cache)


@dataclass(frozen=True)
class Svp:
    backend: Backend

    def describe(self, subjects: Sequence[Subject]) -> list[Described]:
        """Each crop's only pass through the backbone."""
        return by_kind(self._describe, subjects, lambda each: each.crop.size)

    def fuse(self, described: Sequence[Described]) -> list[Fused]:
        """The results come in any order. A crop without a window keeps the parser's own result."""
        return [
            fused for turn in self._turns(described) for fused in by_kind(self._fuse, turn, _graph)
        ]

    def collect(
        self, fused: Sequence[Fused], also: Rows = ()
    ) -> tuple[dict[Crop, Parse], Sequence[Array]]:
        """The parses, and whatever else can come back from a GPU in the same copy."""
        if not fused and not len(also):
            return {}, ()
        groups = grouped(fused, lambda each: each.crop.size).values()
        others, *columns = self.backend.fetch(
            also,
            *([each.pixels for each in group] for group in groups),
            *([each.labels for each in group] for group in groups),
        )
        pixels, labels = chain(*columns[: len(groups)]), chain(*columns[len(groups) :])
        return {
            each.crop: Parse(
                each.crop, next(pixels), next(labels), partial(self._logits, each.logits)
            )
            for each in chain(*groups)
        }, others

    def alone(self, subjects: Sequence[Subject]) -> list[Parse]:
        """All three steps, for the people of one frame."""
        parses, _ = self.collect(self.fuse(self.describe(subjects)))
        return [parses[each.crop] for each in subjects]

    def _describe(self, subjects: list[Subject]) -> list[Described]:
        crops, rasters, heads, _ = zip(*subjects, strict=True)
        pixels = self.backend.resample(rasters, _regions(crops), crops[0].size)
        features = map(Features, *self.backend.run("describe", pixels, heads), strict=True)
        return list(map(Described, subjects, pixels, features, strict=True))

    def _turns(self, described: Sequence[Described]) -> list[list[Described]]:
        """A window needs its track's last one, so a batch has one crop of every track. But given
        several frames, a CPU does better to stay with one track, whose maps are then in its cache."""
        turns = waves(described, _track)
        if self.backend.frames_at_once > 1 or len(turns) == 1:
            return turns
        return [[each] for each in sorted(described, key=_track)]

    def _fuse(self, described: list[Described]) -> list[Fused]:
        subjects, pixels, features = zip(*described, strict=True)
        crops, _, _, backgrounds = zip(*subjects, strict=True)
        if crops[0].window:
            windows = map(_window, described)
            stills = self.backend.resample(backgrounds, _regions(crops), crops[0].size)
            logits, labels, carried = self.backend.run("fuse", *zip(*windows, strict=True), stills)
        else:
            logits = carried = [each.maps for each in features]
            (labels,) = self.backend.run("label", logits)
        for crop, maps, own in zip(crops, carried, features, strict=True):
            crop.cache.append(Features(maps, own.embedding))
        return list(map(Fused, crops, pixels, logits, labels, strict=True))

    def _logits(self, row: Resident) -> Floats:
        return self.backend.fetch([row])[0][0][-len(Part) :].astype(np.float32, copy=False)


def _window(each: Described) -> list[Resident]:
    """The features of a crop, and then those of its long- and short-range crops."""
    crop = each.subject.crop
    return list(chain(each.features, *(crop.cache[-back] for back in crop.window or ())))


def _track(each: Described) -> tuple[Size, int]:
    return each.subject.crop.size, id(each.subject.crop.cache)


def _graph(each: Described) -> tuple[Size, bool]:
    return each.subject.crop.size, bool(each.subject.crop.window)


def _regions(crops: Sequence[Crop]) -> Array:
    return np.array([crop.region for crop in crops])
