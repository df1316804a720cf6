"""The detector's course: a teacher's boxes, checked against what has moved and along each track.

Boxes are in the pixels of the view, which is a frame as the detector sees it.
"""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from engines.adaptnet.gate import MIN_HELD_OUT, Layers, Roles
from engines.adaptnet.rehearsal import Rehearsal
from engines.adaptnet.tuning import fine_tune, towards
from engines.arrays import Array, Box, Boxes, Floats, Picture, Size
from engines.geometry import enlarge, iou
from engines.networks.detector import CELL, Detector
from engines.training.detector import targets
from engines.training.losses import box_loss, centre_loss

SURE, DOUBTFUL = 0.65, 0.3
"""Of the teacher's scores. A box between the two counts neither way."""
KEPT_FRAMES, KEPT_EMPTY_RUN = 32, 3
SHRINK, MOVED_LEVELS, MOVED_SHARE, NEWS_CELLS = 4, 16, 0.12, 12
SAME_IOU, REACH, NEAR_IOU = 0.25, 2, 0.1
SOFTNESS = 0.07
"""Of the threshold in judging. A few frames are too few to count whole hits and misses."""
REPORTED = 0.35
"""A finding's worth when its score is at the threshold and its IoU is 0.7."""
STEPS, RATE, FORGETTING = 40, 6e-4, 0.05
MARGIN = 1
"""In logits, how much surer of a taught person a head must be than the base head had to be. The
cut-off and the half-hidden, who are seldom taught, then reach the threshold too."""
BACKGROUND_WEIGHT, BOX_WEIGHT, DRIFT_WEIGHT, REHEARSAL_WEIGHT = 0.5, 4, 4, 4


@dataclass(frozen=True, eq=False)
class Taught:
    """A frame that the teacher has seen."""

    features: Tensor
    """(2, c, h, w): the view's, and its mirror image's."""
    small: Picture
    boxes: Boxes
    is_sure: Array
    is_held_out: Array
    owners: Array
    """The track of each of the teacher's boxes. Those whom the camera missed have negative numbers."""
    unconfirmed: Mapping[int, Box]
    """By track, those whom the camera reported and the teacher did not."""


class Lesson(NamedTuple):
    features: Tensor
    wanted: Boxes
    unsure: Boxes
    """Nothing speaks for or against these, so they keep the base head's answer."""
    held_out: Boxes

    def mirrored(self, features: Tensor) -> Lesson:
        width = features.shape[-1] * CELL
        return Lesson(
            features,
            *((width, 0) * 2 + each[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) for each in self[1:]),
        )


class Question(NamedTuple):
    features: Tensor
    wanted: Boxes
    others: Boxes
    """Finding them counts neither way."""


def _shrunk(view: Picture) -> Picture:
    return cv2.resize(view, None, fx=1 / SHRINK, fy=1 / SHRINK, interpolation=cv2.INTER_AREA)


def _differs(a: Picture, b: Picture) -> Array:
    return np.asarray(cv2.absdiff(a, b).max(2) > MOVED_LEVELS)


def _have_moved(frame: Taught, usual: Picture) -> Array:
    moved, windows = _differs(frame.small, usual), (frame.boxes / SHRINK).astype(int).tolist()
    shares = [
        moved[top : bottom + 1, left : right + 1].mean() for left, top, right, bottom in windows
    ]
    return np.greater(shares, MOVED_SHARE)


def _nearest(boxes: Boxes, tracks: Mapping[int, Box], min_iou: float) -> Array:
    """The track that each box overlaps most, or 0."""
    overlaps = iou(boxes, np.reshape(list(tracks.values()), (-1, 4)))
    return np.asarray(np.array([0, *tracks])[np.insert(overlaps, 0, min_iou, axis=1).argmax(1)])


class BoxCourse:
    def __init__(self, detector: Detector, roles: Roles) -> None:
        self.detector, self.roles = detector, roles
        self.base, self.rng = detector.head.weights(), np.random.default_rng(0)
        self.threshold = 0.5
        """The camera's, at which the heads are judged."""
        self.frames: deque[Taught] = deque(maxlen=KEPT_FRAMES)
        self.movers: set[int] = set()
        """The tracks that have been seen to move, however long ago."""
        self.rehearsal = Rehearsal(detector)
        self.lessons: list[Lesson] = []
        self.questions: list[Question] = []
        self.strangers, self.has_news = count(-1, -1), False

    def is_new(self, view: Picture) -> bool:
        """The teacher is slow, and need not see the same picture twice."""
        return not self.frames or _differs(_shrunk(view), self.frames[-1].small).sum() > NEWS_CELLS

    def add(self, view: Picture, boxes: Boxes, scores: Floats, tracked: Mapping[int, Box]) -> None:
        """`boxes` are the teacher's, and `tracked` are the camera's."""
        is_sure, owners = scores >= SURE, self._owners(boxes, tracked)
        is_held_out = is_sure.copy()
        is_held_out[is_sure] = list(map(self.roles.see, owners[is_sure].tolist()))
        pictures = torch.tensor(np.stack([view, view[:, ::-1]]), device=self.base[0].device)
        features = self.detector.features(pictures).half()
        unconfirmed = {track: box for track, box in tracked.items() if track not in owners[is_sure]}
        self.frames.append(
            Taught(features, _shrunk(view), boxes, is_sure, is_held_out, owners, unconfirmed)
        )
        self.rehearsal.add(view, boxes[is_sure])
        self.has_news = True
        # An empty night must not push out the day's people.
        latest = list(self.frames)[-KEPT_EMPTY_RUN:]
        if sum(not each.is_sure.any() for each in latest) == KEPT_EMPTY_RUN:
            self.frames.remove(latest[0])

    def prepare(self) -> bool:
        if not self.has_news:
            return False
        self.has_news, self.lessons, self.questions = False, [], []
        usual = np.median([frame.small for frame in self.frames], axis=0).astype(np.uint8)
        moves = {frame: _have_moved(frame, usual) for frame in self.frames}
        self.movers &= {track for frame in moves for track in frame.owners.tolist()}
        self.movers |= {track for frame in moves for track in frame.owners[moves[frame]].tolist()}
        votes = Counter(track for frame in moves for track in frame.owners[frame.is_sure].tolist())
        votes.subtract(track for frame in moves for track in frame.unconfirmed)
        for frame, has_moved in moves.items():
            self._label(frame, has_moved, votes)
        held_out = sum(len(each.wanted) for each in self.questions)
        return held_out >= MIN_HELD_OUT and any(len(each.wanted) for each in self.lessons)

    def train(self, head: Layers) -> Layers:
        tuned = towards(self.base, head, FORGETTING)
        # The latest frames are likeliest to show what the serving head has yet to learn.
        ages = self.rng.random(STEPS) ** 1.5 * len(self.lessons)
        steps = [self.lessons[-1 - int(age)] for age in ages]
        tallest = max(bottom - top for each in self.lessons for _, top, _, bottom in each.wanted)

        def loss(lesson: Lesson) -> Tensor:
            kept = self.rehearsal.loss(tuned, tallest)
            return self._loss(tuned, lesson) + REHEARSAL_WEIGHT * kept

        fine_tune(tuned, loss, steps, partial(torch.optim.Adam, lr=RATE), fading_steps=STEPS)
        return tuned

    def errors(self, head: Layers) -> Floats:
        """Misses and loose boxes as a share of the held-out people, and false people of all people."""
        people = [
            (len(each.wanted), len(each.wanted) + len(each.others)) for each in self.questions
        ]
        return np.asarray([self._error(head, each) for each in self.questions] / np.mean(people, 0))

    def _owners(self, boxes: Boxes, tracked: Mapping[int, Box]) -> Array:
        """Someone without a track is taken for whoever stood near there in the teacher's last frame.

        They must judge too, or a head that finds nobody could never be found out.
        """
        owners = _nearest(boxes, tracked, SAME_IOU)
        if last := self.frames and self.frames[-1]:
            before = zip(last.owners.tolist(), enlarge(last.boxes, REACH), strict=True)
            lost = {track: box for track, box in before if track not in owners}
            owners = np.where(owners, owners, _nearest(enlarge(boxes, REACH), lost, NEAR_IOU))
        return np.array([owner or next(self.strangers) for owner in owners], int)

    def _label(self, frame: Taught, has_moved: Array, votes: Counter[int]) -> None:
        """The teacher takes some parked things for people, so it is believed only of what moves.

        What has never moved is background, unless the base head reports it too.
        """
        features, is_mover = frame.features[:1], np.isin(frame.owners, list(self.movers))
        is_held = frame.is_held_out & is_mover
        is_taught = frame.is_sure & has_moved & ~is_held
        is_kept = is_mover | (self._findings(self.base, features, frame.boxes)[0] > REPORTED)
        overlooked = [box for track, box in frame.unconfirmed.items() if votes[track] > 0]
        unsure = np.vstack([frame.boxes[is_kept & ~is_taught & ~is_held], *overlooked])
        taught, held = frame.boxes[is_taught], frame.boxes[is_held]
        lesson = Lesson(features, taught, unsure, held)
        self.lessons += [lesson.mirrored(frame.features[1:]), lesson]
        self.questions.append(Question(features, held, np.vstack([unsure, taught])))

    def _loss(self, head: Layers, lesson: Lesson) -> Tensor:
        features, (_, wanted, unsure, held_out) = lesson.features.float(), lesson
        size = Size(*(side * CELL for side in features.shape[2:]))
        maps = (
            *targets(wanted, np.vstack([unsure, held_out]), size),
            targets(wanted[:0], unsure, size)[1],
        )
        heat, counted, cell_boxes, weights, certain = (
            torch.tensor(each[None], device=features.device) for each in maps
        )
        logits, boxes = self.detector.read(features, *head)
        loss = centre_loss(logits[:, 0] - MARGIN * (heat == 1), heat, BACKGROUND_WEIGHT * counted)
        if len(unsure):
            before = self.detector.read(features, *self.base)[0]
            drift = (logits.sigmoid() - before.sigmoid()).square() * (1 - certain) * (heat < 0.1)
            loss = loss + DRIFT_WEIGHT * drift.sum() / max(len(wanted), 1)
        return loss + BOX_WEIGHT * box_loss(boxes, cell_boxes, weights)

    def _error(self, head: Layers, question: Question) -> tuple[float, float]:
        features, wanted, others = question
        found, invented = self._findings(head, features, np.vstack([wanted, others]))
        return (1 - found[: len(wanted)]).sum(), invented

    def _findings(self, head: Layers, features: Tensor, known: Boxes) -> tuple[Floats, float]:
        """How surely and closely the head reports each known box, and how many others it reports."""
        logits, offsets = self.detector.read(features.float(), *head)
        scores = (logits.sigmoid() * (logits >= F.max_pool2d(logits, 3, 1, 1)))[0, 0].cpu().numpy()
        rows, columns = np.nonzero(scores > self.threshold / 4)
        centres = (np.array([columns, rows] * 2) + 0.5) * CELL
        boxes = (centres + offsets[0].cpu().numpy()[:, rows, columns]).T
        overlaps = iou(boxes.clip(0, np.multiply(scores.shape[::-1] * 2, CELL)), known)
        reported = 1 / (1 + np.exp((self.threshold - scores[rows, columns]) / SOFTNESS))
        is_other = overlaps.max(1, initial=0) < SAME_IOU
        return (reported[:, None] * overlaps).max(0, initial=0), reported[is_other].sum()
