"""AdaptNet on a whole recording, for any model.

Every step is a stream, so a long video takes no more memory than a short one.
"""

import heapq
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from scipy.special import softmax

from engines.adaptnet.crf import closed, mean_field
from engines.adaptnet.selection import (
    BACKGROUND,
    PAPER,
    ConfidentFrame,
    LabelMaps,
    Queues,
    batch_dataset,
    label_maps,
)
from engines.arrays import Array, Box, Floats, Labels, Picture

type Lesson = ConfidentFrame[Picture]

MAX_LESSONS = 200
UNLIKELY = 0.03
"""A class that is nowhere likelier than this wins no pixel, and is not worth the CRF's time."""


@dataclass(frozen=True)
class View:
    """What the model made of one region of a frame: all of it, or one person."""

    region: Box
    pixels: Picture
    logits: Floats
    """(classes, h, w), over the same region at any size."""


@dataclass(frozen=True, eq=False)
class Segmented:
    picture: Picture
    views: list[View]


class Model(Protocol):
    """A copy of a base model that belongs to one video."""

    max_lessons: int
    """Of more confident frames than this, Algorithm 1 gives it a random sample."""

    def segment(self) -> Iterator[Segmented]:
        """Go through the video. Each frame gains from all that has been learnt before it."""

    def learn(self, lessons: Iterable[Lesson]) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Method:
    weak_labels: Collection[int] | None = None
    all_layers: bool = False
    additions: bool = True
    """Beyond the paper: no class outside the weak labels, and a closer look at what is learnt."""

    def labels(self, view: View, *, crf: bool = False) -> Labels:
        """The result, at the size of the view's pixels."""
        ids, coarse = self._candidates(view.logits)
        logits = np.stack([cv2.resize(each, view.pixels.shape[1::-1]) for each in coarse])
        if crf and len(ids) > 1:
            return closed(ids[mean_field(view.pixels, logits).argmax(0)])
        return ids[logits.argmax(0)]

    def label_maps(self, pixels: Picture, logits: Floats) -> LabelMaps[Picture]:
        ids, logits = self._allowed(logits)
        probability = softmax(logits, 0).max(0)
        return label_maps(pixels, ids[logits.argmax(0)], probability, self.weak_labels)

    def _allowed(self, logits: Floats) -> tuple[Array, Floats]:
        ids = np.arange(len(logits), dtype=np.uint8)
        if self.additions and self.weak_labels is not None:
            ids = ids[sorted({BACKGROUND, *self.weak_labels})]
        return ids, logits[ids]

    def _candidates(self, logits: Floats) -> tuple[Array, Floats]:
        ids, logits = self._allowed(logits)
        likely = softmax(logits, 0).max((1, 2)) > UNLIKELY
        return ids[likely], logits[likely]


def confident_frames(video: Iterable[Segmented], method: Method, limit: int) -> list[Lesson]:
    """Algorithm 1's dataset, shuffled the same way on every run."""
    maps = (method.label_maps(view.pixels, view.logits) for each in video for view in each.views)
    rng = np.random.default_rng(0)
    return heapq.nsmallest(limit, batch_dataset(maps), key=lambda _: rng.random())


def online(model: Model, method: Method) -> Iterator[Segmented]:
    """Algorithm 2: fine-tune on the way through the video."""
    queues = Queues[Picture]()
    for number, segmented in enumerate(model.segment(), 1):
        yield segmented
        for view in segmented.views:
            queues.offer(method.label_maps(view.pixels, view.logits))
        if number % PAPER.update_period == 0 and (lessons := queues.frames()):
            model.learn(lessons)
