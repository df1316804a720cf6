"""Which frames are confident enough to learn from: the paper's Algorithms 1 and 2.

Class 0 is the background, and there may be up to 254 others. A frame's `picture` is whatever the
caller's model takes: pixels, features, or the place where they are kept.
"""

import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from engines.arrays import Floats, Labels

BACKGROUND, IGNORED = 0, 255


@dataclass(frozen=True, kw_only=True)
class Constants:
    object_threshold: float = 0.75  # t_o
    background_threshold: float = 0.8  # t_b
    update_period: int = 30  # tau_b, also the period of Algorithm 1's local choice
    long_term_frames: int = 10  # tau_l
    short_term_frames: int = 5  # tau_s
    local_period: int = 5  # tau_s again: the period of Algorithm 2's local choice
    max_age: float = math.inf
    """In frames offered. The paper's clips last seconds, and its frames never grow old."""


PAPER = Constants()


@dataclass(frozen=True, eq=False)
class ConfidentFrame[T]:
    picture: T
    labels: Labels
    """`IGNORED` where the model was unsure."""
    confidence: float
    """The mean probability of the objects kept, or 0 if there are none."""


@dataclass(frozen=True)
class LabelMaps[T]:
    """One frame twice: with its confident regions (G^g), and with all of them (G^l)."""

    globally: ConfidentFrame[T]
    locally: ConfidentFrame[T]


def label_maps[T](
    picture: T,
    labels: Labels,
    probability: Floats,
    weak_labels: Collection[int] | None = None,
    constants: Constants = PAPER,
) -> LabelMaps[T]:
    """Lines 4 to 11 of both algorithms. `probability` is that of each pixel's own label."""
    region_confidence = np.zeros(labels.shape)
    for label in np.unique(labels).tolist():
        if label != BACKGROUND and (weak_labels is None or label in weak_labels):
            _, regions = cv2.connectedComponents((inside := labels == label).view(np.uint8))
            ids = regions[inside] - 1
            means = np.bincount(ids, probability[inside]) / np.bincount(ids)
            region_confidence[inside] = means[ids]
    background = (labels == BACKGROUND) & (probability > constants.background_threshold)

    def keeping(objects: Labels) -> ConfidentFrame[T]:
        kept = np.where(objects | background, labels, IGNORED).astype(np.uint8)
        return ConfidentFrame(
            picture, kept, float(probability[objects].mean()) if objects.any() else 0
        )

    return LabelMaps(
        keeping(region_confidence > constants.object_threshold), keeping(region_confidence > 0)
    )


def _better[T](best: LabelMaps[T] | None, maps: LabelMaps[T]) -> LabelMaps[T] | None:
    return maps if maps.locally.confidence > (best.locally.confidence if best else 0) else best


def batch_dataset[T](video: Iterable[LabelMaps[T]]) -> Iterator[ConfidentFrame[T]]:
    """Algorithm 1's self-adapting dataset, as it is found. A last, shorter period counts too."""
    best = None
    for number, maps in enumerate(video, 1):
        if maps.globally.confidence:
            yield maps.globally
        best = _better(best, maps)
        if number % PAPER.update_period == 0:
            if best and not best.globally.confidence:
                yield best.locally
            best = None
    if best and not best.globally.confidence:
        yield best.locally


class Queues[T]:
    """Algorithm 2: the most confident frames for the long term, and the latest for the short."""

    def __init__(self, constants: Constants = PAPER) -> None:
        self.constants, self.offered = constants, 0
        self.long_term: list[tuple[int, ConfidentFrame[T]]] = []
        self.short_term: deque[tuple[int, ConfidentFrame[T]]] = deque(
            maxlen=constants.short_term_frames
        )
        self.best: LabelMaps[T] | None = None

    def offer(self, maps: LabelMaps[T]) -> None:
        self.offered += 1
        held = self._fresh([*self.long_term, (self.offered, maps.globally)])
        ranked = sorted(
            (each for each in held if each[1].confidence), key=lambda e: e[1].confidence
        )
        self.long_term = ranked[-self.constants.long_term_frames :]
        self.best = _better(self.best, maps)
        if self.offered % self.constants.local_period == 0:
            if self.best and all(frame is not self.best.globally for _, frame in self.long_term):
                self.short_term.append((self.offered, self.best.locally))
            self.best = None

    def frames(self) -> list[ConfidentFrame[T]]:
        """Both queues, oldest first."""
        held = self._fresh([*self.long_term, *self.short_term])
        return [frame for _, frame in sorted(held, key=lambda each: each[0])]

    def _fresh(
        self, held: list[tuple[int, ConfidentFrame[T]]]
    ) -> list[tuple[int, ConfidentFrame[T]]]:
        return [each for each in held if self.offered - each[0] < self.constants.max_age]
