"""Scores of boxes, tracks, label maps and flow. docs/evaluation.md defines each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import cv2
import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from engines.arrays import Array, Boxes, Floats, Labels, Picture
from engines.geometry import iou
from engines.parts import Part

NOT_LABELLED = 255
MIN_IOU = 0.5
DIS_PRESETS = {
    "DIS medium": cv2.DISOPTICAL_FLOW_PRESET_MEDIUM,
    "DIS fast": cv2.DISOPTICAL_FLOW_PRESET_FAST,
}


def match(found: Boxes, truth: Boxes, required: Array) -> tuple[Array, Array]:
    """One to one: indices into `found`, and those of their partners in `truth`."""
    overlaps = iou(found, truth)
    # Any match with a required box outweighs the closeness of all others.
    rows, columns = linear_sum_assignment(
        (overlaps >= MIN_IOU) * (overlaps + 100 * required), maximize=True
    )
    close = overlaps[rows, columns] >= MIN_IOU
    return rows[close], columns[close]


@dataclass
class BoxScore:
    """One-to-one matches at an IoU of 0.5."""

    hits: int = 0
    false_alarms: int = 0
    misses: int = 0

    def add(self, found: Boxes, truth: Boxes, required: Array) -> None:
        """A true box that is not `required` need not be found, and its match is not counted."""
        _, matched = match(found, truth, required)
        hits = int(required[matched].sum())
        self.hits += hits
        self.false_alarms += len(found) - len(matched)
        self.misses += int(required.sum()) - hits

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(2 * self.hits + self.false_alarms + self.misses, 1)


@dataclass
class TrackScore:
    """IDF1 (Ristani et al., 2016): a true track is credited to one found track, for good."""

    together: Counter[tuple[int, int]] = field(default_factory=Counter)
    """The frames in which a found track and a true one overlap."""
    boxes: int = 0

    def add(
        self, found: Boxes, tracks: Sequence[int], truth: Boxes, true_tracks: Array, required: Array
    ) -> None:
        rows, columns = match(found, truth, required)
        counted = np.ones(len(found), bool)
        counted[rows] = required[columns]
        close = (iou(found, truth) >= MIN_IOU) & counted[:, None] & required
        self.together.update((tracks[i], int(true_tracks[j])) for i, j in np.argwhere(close))
        self.boxes += int(counted.sum() + required.sum())

    @property
    def idf1(self) -> float:
        if not self.together:
            return 0.0
        ours, theirs = (np.unique_inverse(ids)[1] for ids in zip(*self.together, strict=True))
        # The solver matches every row, so each has a column of its own, worth 1 like all else.
        frames = sparse.coo_array((np.add(list(self.together.values()), 1), (ours, theirs)))
        worth = sparse.hstack([frames, sparse.eye_array(frames.shape[0])], "csr")
        rows, columns = min_weight_full_bipartite_matching(worth, maximize=True)
        return float(2 * (worth[rows, columns] - 1).sum() / self.boxes)


@dataclass
class PartScore:
    """One confusion matrix, true classes by row, over all labelled pixels."""

    confusion: Array = field(default_factory=lambda: np.zeros((len(Part), len(Part)), np.int64))

    def add(self, labels: Labels, truth: Labels) -> None:
        known = truth != NOT_LABELLED
        pairs = truth[known].astype(np.intp) * len(Part) + labels[known]
        self.confusion += np.bincount(pairs, minlength=self.confusion.size).reshape(
            self.confusion.shape
        )

    def _by_class(self, pixels: Array) -> Floats:
        """The share of each class's `pixels` that are right; NaN if the labels do not hold it."""
        held = self.confusion.any(1)
        return np.where(held, self.confusion.diagonal() / np.maximum(pixels, 1), np.nan)

    @property
    def precision_by_class(self) -> Floats:
        return self._by_class(self.confusion.sum(0))

    @property
    def recall_by_class(self) -> Floats:
        return self._by_class(self.confusion.sum(1))

    @property
    def f1_by_class(self) -> Floats:
        return self._by_class((self.confusion.sum(0) + self.confusion.sum(1)) / 2)

    @property
    def iou_by_class(self) -> Floats:
        return self.f1_by_class / (2 - self.f1_by_class)

    @property
    def f1(self) -> float:
        return float(np.nanmean(self.f1_by_class))

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def foreground_accuracy(self) -> float:
        return float(self.confusion[1:, 1:].trace() / self.confusion[1:].sum())

    @property
    def silhouette_iou(self) -> float:
        return float(self.confusion[1:, 1:].sum() / (self.confusion.sum() - self.confusion[0, 0]))


@lru_cache(8)
def _dis(preset: str, shape: tuple[int, ...]) -> cv2.DISOpticalFlow:
    """One for each shape, since it changes its own settings to suit a small picture."""
    return cv2.DISOpticalFlow.create(DIS_PRESETS[preset])


def dis_flow(current: Picture, earlier: Picture, preset: str = "DIS medium") -> Floats:
    """OpenCV's DIS flow, (h, w, 2): from each pixel of `current` to its place in `earlier`."""
    ours, theirs = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (current, earlier))
    return np.asarray(_dis(preset, ours.shape).calc(ours, theirs, None))  # type: ignore[call-overload]


def carry(earlier: Array, flow: Floats) -> Array:
    """An earlier frame's labels, brought along `flow` to the current frame."""
    places = flow + np.indices(flow.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
    return cv2.remap(earlier, places, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)


@dataclass
class Flicker:
    """Of the pixels that are a person's in either of two frames, those that change class."""

    changed: int = 0
    pixels: int = 0
    last: tuple[Picture, Labels] | None = None

    def add(self, picture: Picture, labels: Labels) -> None:
        last, self.last = self.last, (picture, labels)
        if last and last[1].shape == labels.shape and (labels.any() or last[1].any()):
            before = carry(last[1], dis_flow(picture, last[0]))
            self.changed += int(np.count_nonzero(labels != before))
            self.pixels += int(np.count_nonzero(labels | before))

    @property
    def share(self) -> float:
        return self.changed / max(self.pixels, 1)


def end_point_error(flow: Floats, truth: Floats) -> float:
    """The mean distance between two (h, w, 2) flows, where `truth` is not NaN."""
    return float(np.nanmean(np.linalg.norm(flow - truth, axis=-1)))
