"""The tracking node: boxes in, the same people under the same numbers out.

Confident boxes are matched first, and weak ones may then carry on a track that is left over, as
in ByteTrack (Zhang et al., 2022). Everything is counted in seconds, so the frame rate may be
anything, and may change.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from lap import lapjv

from engines.arrays import Array, Box, Boxes, Floats, Size
from engines.geometry import ENLARGEMENT, areas, enlarge, intersections, iou, to_centred, to_corners
from nodes.detect import Detections
from stream.results import Person

MEMORY_SECONDS = 2.0
"""How long a hidden person keeps their number."""
COAST_SECONDS = 0.3
"""How long they are still reported, where they are expected to be."""
COVERED_SHARE = 0.9
"""With this much of that box inside someone else's, a parse of it would mostly be the other's."""
SETTLED_HITS = 3
POSITION_SECONDS, SIZE_SECONDS, VELOCITY_SECONDS = 0.05, 0.25, 0.5
"""How far back the smoothing of each reaches."""
BELIEF_SECONDS = 1.0
STRIDE_HEIGHTS, STRIDE_SECONDS, WALKER_DISCOUNT = 0.3, 1.5, 0.5
"""A track is reported while its recent mean score reaches the threshold. Posts and signs do not
walk, so one that has moved this far in this time needs only this share of it."""
REACH = 1.3
"""Boxes are enlarged before matching, so that a fast walker still overlaps their last box."""
MIN_IOU, MIN_WEAK_IOU = 0.15, 0.45
BANDS = np.add.outer((0.2, 0.36, 0.56, 0.72), (0, 0.06, 0.12))
ACROSS = np.array([0.38, 0.5, 0.62])
"""Shares of a box's height and width: nine points each on the chest, waist, thighs and shins."""
SHADE_LEVELS, SHADE_SECONDS = 45, 1.0
"""A box whose bands differ from a track's by this much luma fits it a third as well."""


@dataclass(frozen=True, eq=False)
class Tracked:
    track: int
    box: Box
    score: float
    seen: bool = True
    """False while the box is only where the person is expected to be."""


def boxes_of(people: Iterable[Tracked | Person]) -> Boxes:
    return np.reshape([person.box for person in people], (-1, 4))


@dataclass(eq=False)
class Track:
    number: int
    centred: Floats
    """Centre x, centre y, width and height when last seen."""
    score: float
    shades: Floats
    seen_seconds: float
    velocity: Floats = field(default_factory=lambda: np.zeros(4))
    hits: int = 1
    strode_seconds: float = -math.inf

    def __post_init__(self) -> None:
        self.footprint, self.belief = self.centred[:2], self.score

    def expected(self, seconds: float) -> Floats:
        return self.centred + self.velocity * (seconds - self.seen_seconds)

    def see(
        self, centred: Floats, score: float, shades: Floats, seconds: float, size: Size
    ) -> None:
        step, expected = seconds - self.seen_seconds, self.expected(seconds)

        def share(span_seconds: float) -> float:
            return -math.expm1(-step / span_seconds)

        surprise, quick, slow = centred - expected, share(POSITION_SECONDS), share(SIZE_SECONDS)
        # Someone who is coming into view grows as fast as they move.
        x, y, width, height = centred.tolist()
        across = quick if surprise[2] > 0 and _is_at_edge(x, width, size.width) else slow
        down = quick if surprise[3] > 0 and _is_at_edge(y, height, size.height) else slow
        self.centred = expected + surprise * (quick, quick, across, down)
        gain = max(share(VELOCITY_SECONDS), 0.5 / self.hits)
        self.velocity[:2] += surprise[:2] * (gain * quick / step)
        self.score, self.seen_seconds, self.hits = score, seconds, self.hits + 1
        self.belief += (score - self.belief) * max(share(BELIEF_SECONDS), 1 / self.hits)
        self.shades = self.shades + (shades - self.shades) * max(
            share(SHADE_SECONDS), 1 / self.hits
        )
        if math.dist(self.centred[:2], self.footprint) > STRIDE_HEIGHTS * self.centred[3]:
            self.footprint, self.strode_seconds = self.centred[:2], seconds


def _is_at_edge(centre: float, length: float, side: int) -> bool:
    """Along one axis, whether the person's crop overhangs the picture."""
    return min(centre, side - centre) < ENLARGEMENT * length / 2


def _is_covered(box: Box, others: Boxes) -> bool:
    return bool(intersections(box[None], others).max(initial=0) > COVERED_SHARE * areas(box))


def shades_of(boxes: Boxes, size: Size, glance: Array) -> Floats:
    """(n, bands): how light each person's clothes are, which tells two apart as they cross."""
    left, top, right, bottom = (boxes * np.divide(glance.shape, size)[[1, 0, 1, 0]]).T[
        ..., None, None, None
    ]
    rows, columns = top + BANDS[..., None] * (bottom - top), left + ACROSS * (right - left)
    return glance[rows.astype(np.intp), columns.astype(np.intp)].mean((2, 3))


def match(overlaps: Floats, min_iou: float) -> list[tuple[int, int]]:
    if not overlaps.size:
        return []
    # SciPy's solver would cost each process 46 MB, and a fifth of a second to import.
    _, columns, _ = lapjv(-overlaps * (overlaps >= min_iou), extend_cost=True)
    pairs = enumerate(columns.tolist())
    return [pair for pair in pairs if pair[1] >= 0 and overlaps[pair] >= min_iou]


class Tracker:
    def __init__(self, *, threshold: float, first_track: int = 1) -> None:
        self.threshold, self.numbers = threshold, count(first_track)
        self.tracks: list[Track] = []
        self.size: Size | None = None
        self.last_seconds = 0.0

    def update(
        self, detections: Detections, seconds: float, size: Size, glance: Array
    ) -> list[Tracked]:
        """The people to report in this frame, by rising number. `glance` is its luma, at any size."""
        if size != self.size:
            self.tracks, self.size = [], size
        self.tracks = [track for track in self.tracks if self._is_remembered(track, seconds)]
        self.last_seconds = seconds
        centred, scores = to_centred(detections.boxes), detections.scores.tolist()
        shades = shades_of(detections.boxes, size, glance)
        unmatched = set(np.flatnonzero(detections.scores >= self.threshold).tolist())
        for row, column in self._associate(detections, shades, seconds):
            self.tracks[row].see(centred[column], scores[column], shades[column], seconds, size)
            unmatched.discard(column)
        self.tracks += [
            Track(next(self.numbers), centred[i], scores[i], shades[i], seconds)
            for i in sorted(unmatched)
        ]
        return self.predict(seconds, size)

    def predict(self, seconds: float, size: Size) -> list[Tracked]:
        """The same people as at the last update, where they are expected to be by now."""
        shown = [track for track in self.tracks if self._is_shown(track, self.last_seconds)]
        whole = self._expected(shown, seconds)
        boxes = whole.clip(0, size.limits)
        in_view = areas(boxes) > 0.5 * areas(whole)
        seen = [track.seen_seconds == self.last_seconds for track in shown]
        return [
            Tracked(track.number, box, track.score, is_seen)
            for track, box, is_in_view, is_seen in zip(shown, boxes, in_view, seen, strict=True)
            if is_in_view and (is_seen or not _is_covered(box, boxes[seen]))
        ]

    def _associate(
        self, detections: Detections, shades: Floats, seconds: float
    ) -> list[tuple[int, int]]:
        overlaps = iou(
            enlarge(self._expected(self.tracks, seconds), REACH), enlarge(detections.boxes, REACH)
        )
        known = np.reshape([track.shades for track in self.tracks], (-1, 1, len(BANDS)))
        overlaps *= np.exp(-((np.abs(known - shades).mean(2) / SHADE_LEVELS) ** 2))
        hidden = np.array([seconds - track.seen_seconds for track in self.tracks])[:, None]
        confident = detections.scores >= self.threshold
        # Of two tracks that fit a box equally well, the one seen last should have it.
        pairs = match(overlaps * confident / (1 + hidden / (2 * MEMORY_SECONDS)), MIN_IOU)
        overlaps[[row for row, _ in pairs]] = 0
        overlaps[[track.hits < 2 for track in self.tracks]] = 0
        return pairs + match(overlaps * ~confident * (hidden < MEMORY_SECONDS / 2), MIN_WEAK_IOU)

    def _is_remembered(self, track: Track, seconds: float) -> bool:
        span = MEMORY_SECONDS if track.hits >= SETTLED_HITS else COAST_SECONDS
        # However slow the frames, a track seen in the last one gets a chance in this one.
        return seconds - track.seen_seconds <= span or (
            track.seen_seconds == self.last_seconds
            and seconds - self.last_seconds <= 5 * MEMORY_SECONDS
        )

    def _is_shown(self, track: Track, seconds: float) -> bool:
        walking = seconds - track.strode_seconds < STRIDE_SECONDS
        believed = track.belief >= self.threshold * (WALKER_DISCOUNT if walking else 1)
        return believed and seconds - track.seen_seconds <= (
            COAST_SECONDS if track.hits > SETTLED_HITS else 0
        )

    @staticmethod
    def _expected(tracks: list[Track], seconds: float) -> Boxes:
        return to_corners(np.reshape([track.expected(seconds) for track in tracks], (-1, 4)))
