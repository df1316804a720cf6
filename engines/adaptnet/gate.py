"""Fine-tuning of the parser's head, and the gate that a candidate must pass to serve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from engines.adaptnet.selection import ConfidentFrame
from engines.adaptnet.tuning import fine_tune, label_loss
from engines.arrays import Array, Labels, Picture
from engines.networks import trained
from engines.parts import Part
from engines.weights import Weights

HeadWeights: TypeAlias = Sequence[Array]

MIN_GAIN = 0.01
"""The share of the serving head's error that a candidate must remove."""
MIN_WINS = 2 / 3
"""The share of the held-out crops on which it must do so, so that one crop cannot carry it."""
MAX_DRIFT = 0.04
"""The share of a person's pixels on which it may differ from the base head. Self-training's
labels are its own, and without this anchor small gains add up to a worse parser."""


@dataclass(frozen=True)
class Verdict:
    accepted: bool
    serving_error: float
    candidate_error: float
    drift: float


def disagreement(a: Labels, b: Labels) -> float:
    """Among the pixels that either calls a person's."""
    return float(np.sum(a != b) / max(np.sum((a != Part.BACKGROUND) | (b != Part.BACKGROUND)), 1))


class Tuner:
    """The frozen backbone, shared by all cameras' heads."""

    def __init__(self, weights: Weights) -> None:
        self.parser = trained.parser(weights)
        self.base = weights.head("parser")

    def fine_tune(
        self, head: HeadWeights, frames: Sequence[ConfidentFrame[Picture]]
    ) -> list[Array]:
        """One pass of SGD with a batch of one, oldest frame first."""
        tuned = list(map(torch.tensor, head))
        fine_tune(
            tuned,
            lambda f: label_loss(self.parser.rough(self._hidden(f.picture), *tuned), f.labels),
            frames,
        )
        return [each.detach().numpy() for each in tuned]

    def gate(
        self,
        serving: HeadWeights,
        candidate: HeadWeights,
        held_out: Sequence[tuple[Picture, Labels]],
    ) -> Verdict:
        """Judge by crops of other tracks, whose fused labels hold what one frame alone lacks."""
        rows = []
        for crop, fused in held_out:
            hidden = self._hidden(crop)
            old, new, base = (
                self._labels(hidden, head) for head in (serving, candidate, self.base)
            )
            rows.append(
                (disagreement(old, fused), disagreement(new, fused), disagreement(new, base))
            )
        before, after, drift = np.mean(rows, axis=0).tolist()
        wins = np.mean([new < old for old, new, _ in rows])
        accepted = after < (1 - MIN_GAIN) * before and wins >= MIN_WINS and drift <= MAX_DRIFT
        return Verdict(bool(accepted), before, after, drift)

    def _hidden(self, crop: Picture) -> Tensor:
        return self.parser.features(torch.tensor(crop[None]))[1]

    def _labels(self, hidden: Tensor, head: HeadWeights) -> Labels:
        return self.parser.rough(hidden, *map(torch.tensor, head))[0].numpy().argmax(0)
