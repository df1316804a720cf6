"""Keeps a detector's head able to box people who come nearer than any that it has learnt from.

Tuned on a distant crowd alone, a head shrinks a near person's box until it cuts off their head.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engines.adaptnet.gate import Layers
from engines.arrays import Boxes, Picture, Size
from engines.geometry import crop, to_centred, to_corners
from engines.networks.detector import Detector
from engines.training.losses import box_loss

CLOSE_UP, FILLED_SHARES = Size(288, 192), (0.5, 0.95)
KEPT, NEARER = 8, 1.3
"""A close-up counts while its person is this much taller than anyone who teaches."""
FOUND, SCORE_WEIGHT = 0.1, 0.075


class CloseUp(NamedTuple):
    height: float
    """Of its person."""
    features: Tensor
    scores: Tensor
    boxes: Tensor
    """Both are the base head's."""


class Rehearsal:
    """Enlarged views of the camera's own people, on which a head must agree with the base head."""

    def __init__(self, detector: Detector) -> None:
        self.detector, self.base = detector, detector.head.weights()
        self.close_ups: deque[CloseUp] = deque(maxlen=KEPT)
        self.rng = np.random.default_rng(1)

    def add(self, view: Picture, people: Boxes) -> None:
        if len(people):
            x, y, _, height = max(to_centred(people), key=lambda person: person[3])
            shown = height / (share := self.rng.uniform(*FILLED_SHARES))
            region = to_corners(np.array([x, y, shown * CLOSE_UP.width / CLOSE_UP.height, shown]))
            picture = torch.tensor(crop(view, region, CLOSE_UP)[None], device=self.base[0].device)
            features = self.detector.features(picture)
            logits, boxes = self.detector.read(features, *self.base)
            self.close_ups.append(
                CloseUp(share * CLOSE_UP.height, features, logits.sigmoid(), boxes)
            )

    def loss(self, head: Layers, tallest_taught: float) -> Tensor | float:
        """On one close-up."""
        if not (near := [each for each in self.close_ups if each.height > NEARER * tallest_taught]):
            return 0
        _, features, scores, base_boxes = near[self.rng.integers(len(near))]
        logits, boxes = self.detector.read(features, *head)
        drift = (logits.sigmoid() - scores).square().sum()
        return box_loss(boxes, base_boxes, (scores * (scores > FOUND))[:, 0]) + SCORE_WEIGHT * drift
