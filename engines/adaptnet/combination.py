"""The motion-consistent combination of the batch and the online results (the paper's 3.3)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from engines.adaptnet.selection import BACKGROUND
from engines.arrays import Floats, Labels, Picture

PREFERENCE = np.array([[0.02, 0], [0, 0]])  # epsilon, from batch to batch
FLOW_SIZE = 320, 192
MAX_UNDECIDED = 30
"""Frames. The best two paths have nearly always met long before."""


@dataclass(frozen=True)
class Candidates[T]:
    """One frame's two results: the batch model's, then the online model's."""

    picture: Picture
    labels: tuple[Labels, Labels]
    results: tuple[T, T]


def overlap(a: Labels, b: Labels) -> float:
    """The share of their object regions on which they agree. With none, they agree in full."""
    objects = (a != BACKGROUND) | (b != BACKGROUND)
    return float(np.mean(a[objects] == b[objects])) if objects.any() else 1


def consistency[T](earlier: Candidates[T], later: Candidates[T]) -> Floats:
    """c(m_f, m_f+1): the earlier frame's results by row, and the later frame's by column."""
    greys = [
        cv2.resize(
            cv2.cvtColor(each.picture, cv2.COLOR_RGB2GRAY), FLOW_SIZE, interpolation=cv2.INTER_AREA
        )
        for each in (later, earlier)
    ]
    back = cv2.calcOpticalFlowFarneback(*greys, None, 0.5, 4, 15, 2, 5, 1.1, 0)  # type: ignore[call-overload]
    origins = back + np.indices(FLOW_SIZE, np.float32).T
    before, after = (
        [cv2.resize(labels, FLOW_SIZE, interpolation=cv2.INTER_NEAREST) for labels in each.labels]
        for each in (earlier, later)
    )
    warped = [cv2.remap(labels, origins, None, cv2.INTER_NEAREST) for labels in before]
    return PREFERENCE + [[overlap(a, b) for b in after] for a in warped]


def best_path[T](steps: Iterable[tuple[tuple[T, T], Floats]]) -> Iterator[T]:
    """Viterbi's algorithm, over each step's two choices and the 2x2 rewards for coming to them.

    A choice is given out as soon as the best paths to both of the latest choices share it.
    """
    scores, paths = np.zeros(2), [list[T](), list[T]()]
    for choices, rewards in steps:
        if len(paths[0]) >= MAX_UNDECIDED:
            scores[1 - scores.argmax()] = -np.inf
        totals = scores[:, None] + rewards
        scores, (first, second) = totals.max(0), totals.argmax(0)
        if first == second:
            yield from paths[first]
            paths = [[], []]
        paths = [[*paths[first], choices[0]], [*paths[second], choices[1]]]
    yield from paths[scores.argmax()]


def combine[T](video: Iterable[Candidates[T]]) -> Iterator[T]:
    """Of each frame's results, the one on the most consistent path through the video."""

    def steps() -> Iterator[tuple[tuple[T, T], Floats]]:
        earlier = None
        for later in video:
            yield later.results, consistency(earlier, later) if earlier else np.zeros((2, 2))
            earlier = later

    return best_path(steps())
