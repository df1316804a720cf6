"""The detector's course: a teacher's boxes, checked against what has moved and along each track."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from engines.adaptnet.gate import MIN_HELD_OUT, Layers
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
SAME_IOU = 0.5
STEPS, RATE, FORGETTING = 40, 6e-4, 0.05
REACH, NEAR_IOU = 2, 0.1
NEG, BOX = 0.5, 4


@dataclass(frozen=True, eq=False)
class Taught:
    """A frame that the teacher has seen. Boxes are in the pixels of the detector's input."""

    features: Tensor
    """(2, c, h, w): the frame's, and its mirror image's."""
    small: Picture
    boxes: Boxes
    scores: Floats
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


class Question(NamedTuple):
    features: Tensor
    wanted: Boxes
    others: Boxes
    """Finding them counts neither way."""


def _differs(a: Picture, b: Picture) -> Array:
    return cv2.absdiff(a, b).max(2) > MOVED_LEVELS


def _share(mask: Array, box: Box) -> float:
    left, top, right, bottom = box.astype(int).tolist()
    return float(mask[top : bottom + 1, left : right + 1].mean())


def _nearest(boxes: Boxes, tracks: Mapping[int, Box], min_iou: float) -> Array:
    """The track that each box overlaps most, or 0."""
    overlaps = iou(boxes, np.reshape(list(tracks.values()), (-1, 4)))
    return np.asarray(np.array([0, *tracks])[np.insert(overlaps, 0, min_iou, axis=1).argmax(1)])


def _shrunk(view: Picture) -> Picture:
    return cv2.resize(view, None, fx=1 / SHRINK, fy=1 / SHRINK, interpolation=cv2.INTER_AREA)


class BoxCourse:
    def __init__(self, detector: Detector, is_held_out: Callable[[int], bool]) -> None:
        self.detector, self.is_held_out = detector, is_held_out
        self.base = detector.head.weights()
        self.threshold = 0.5
        """The camera's, at which the heads are judged."""
        self.frames: deque[Taught] = deque(maxlen=KEPT_FRAMES)
        self.lessons: list[Lesson] = []
        self.questions: list[Question] = []
        self.strangers = count(-1, -1)
        self.has_news, self.rng = False, np.random.default_rng(0)

    def is_new(self, view: Picture) -> bool:
        """The teacher is slow, and need not see the same picture twice."""
        return not self.frames or _differs(_shrunk(view), self.frames[-1].small).sum() > NEWS_CELLS

    def add(self, view: Picture, boxes: Boxes, scores: Floats, tracked: Mapping[int, Box]) -> None:
        """`view` is the detector's input, and `boxes` are the teacher's."""
        owners = self._owners(boxes, tracked)
        unconfirmed = {t: box for t, box in tracked.items() if t not in owners[scores >= SURE]}
        pictures = torch.tensor(np.stack([view, view[:, ::-1]]), device=self.base[0].device)
        features = self.detector.features(pictures).half()
        # An empty night must not push out the day's people.
        if not any((f.scores >= SURE).any() for f in list(self.frames)[-KEPT_EMPTY_RUN:]) and (
            len(self.frames) >= KEPT_EMPTY_RUN
        ):
            del self.frames[-KEPT_EMPTY_RUN]
        self.frames.append(Taught(features, _shrunk(view), boxes, scores, owners, unconfirmed))
        self.has_news = True

    def prepare(self) -> bool:
        if not self.has_news:
            return False
        self.has_news, self.lessons, self.questions = False, [], []
        usual = np.median([frame.small for frame in self.frames], axis=0).astype(np.uint8)
        votes = Counter(t for f in self.frames for t in f.owners[f.scores >= SURE].tolist())
        votes.subtract(track for frame in self.frames for track in frame.unconfirmed)
        for frame in self.frames:
            self._label(frame, _differs(frame.small, usual), votes)
        return sum(len(each.wanted) for each in self.questions) >= MIN_HELD_OUT and any(
            len(each.wanted) for each in self.lessons
        )

    def train(self, head: Layers) -> Layers:
        tuned = towards(self.base, head, FORGETTING)
        # The latest frames are likeliest to show what the serving head has yet to learn.
        ages = self.rng.random(STEPS) ** 1.5 * len(self.lessons)
        steps = [(self.lessons[-1 - int(age)], i % 2) for i, age in enumerate(ages)]
        adam = partial(torch.optim.Adam, lr=RATE)
        fine_tune(tuned, lambda step: self._loss(tuned, *step), steps, adam, fading_steps=STEPS)
        return tuned

    def errors(self, head: Layers) -> Floats:
        """Misses and loose boxes as a share of the held-out people, and false people of all people."""
        people = np.mean(
            [(len(q.wanted), len(q.wanted) + len(q.others)) for q in self.questions], 0
        )
        return np.asarray([self._error(head, each) for each in self.questions] / people)

    def _owners(self, boxes: Boxes, tracked: Mapping[int, Box]) -> Array:
        """Someone without a track is taken for whoever stood near there in the teacher's last frame.

        They must judge too, or a head that finds nobody could never be found out.
        """
        owners = _nearest(boxes, tracked, SAME_IOU / 2)
        if last := self.frames and self.frames[-1]:
            before = zip(last.owners.tolist(), enlarge(last.boxes, REACH), strict=True)
            lost = {track: box for track, box in before if track not in owners}
            owners = np.where(owners, owners, _nearest(enlarge(boxes, REACH), lost, NEAR_IOU))
        return np.array([owner or next(self.strangers) for owner in owners], int)

    def _label(self, frame: Taught, moved: Array, votes: Counter[int]) -> None:
        """The teacher also takes parked things for people, so it is believed only of what moves."""
        has_moved = np.array([_share(moved, box / SHRINK) for box in frame.boxes]) > MOVED_SHARE
        sure, owners = frame.scores >= SURE, frame.owners.tolist()
        real = sure & (has_moved | (frame.owners > 0))
        held = np.array(
            [r and self.is_held_out(t) for r, t in zip(real, owners, strict=True)], bool
        )
        overlooked = [box for track, box in frame.unconfirmed.items() if votes[track] > 0]
        taught = sure & has_moved & ~held
        unsure = np.vstack([frame.boxes[~taught & ~held], *overlooked])
        self.lessons.append(Lesson(frame.features, frame.boxes[taught], unsure, frame.boxes[held]))
        self.questions.append(
            Question(
                frame.features[:1], frame.boxes[held], np.vstack([unsure, frame.boxes[taught]])
            )
        )

    def _loss(self, head: Layers, lesson: Lesson, mirrored: int) -> Tensor:
        features = lesson.features[mirrored, None].float()
        size = Size(*(side * CELL for side in features.shape[2:]))
        wanted, unsure, held_out = (
            each[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (size.width, 0) * 2 if mirrored else each
            for each in lesson[1:]
        )
        heat, counted, cell_boxes, weights, certain = (
            torch.tensor(each[None], device=features.device)
            for each in (
                *targets(wanted, np.vstack([unsure, held_out]), size),
                targets(wanted[:0], unsure, size)[1],
            )
        )
        logits, boxes = self.detector.read(features, *head)
        loss = centre_loss(logits[:, 0], heat, counted * NEG) + BOX * box_loss(
            boxes, cell_boxes, weights
        )
        if len(unsure):
            before = self.detector.read(features, *self.base)[0].sigmoid()
            drift = (logits.sigmoid() - before)[:, 0].square() * (1 - certain) * (heat < 0.1)
            loss = loss + drift.sum() / max(len(wanted), 1)
        return loss

    def _error(self, head: Layers, question: Question) -> tuple[float, float]:
        logits, offsets = self.detector.read(question.features.float(), *head)
        scores = (logits.sigmoid() * (logits >= F.max_pool2d(logits, 3, 1, 1)))[0, 0].cpu().numpy()
        rows, columns = np.nonzero(scores > self.threshold / 4)
        centres = (np.array([columns, rows] * 2) + 0.5) * CELL
        boxes = (centres + offsets[0].cpu().numpy()[:, rows, columns]).T
        boxes = boxes.clip(0, np.multiply(scores.shape[::-1] * 2, CELL))
        # A soft threshold, because a few frames are too few to count whole hits and misses.
        reported = 1 / (1 + np.exp((self.threshold - scores[rows, columns]) / 0.07))
        overlaps = iou(boxes, np.vstack([question.wanted, question.others]))
        found = (reported[:, None] * overlaps[:, : len(question.wanted)]).max(0, initial=0)
        invented = reported[overlaps.max(1, initial=0) < SAME_IOU / 2]
        return (1 - found).sum(), invented.sum()
