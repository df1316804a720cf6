"""The gate: which head serves, by its errors on people that no head was trained on."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal, Protocol

from torch import Tensor

from engines.arrays import Floats

type Layers = list[Tensor]
"""A head: each layer's kernel, then its bias."""
type Outcome = Literal["accepted", "rejected", "rolled_back"]

MIN_GAIN = 0.01
"""The share of the other head's error that a better one removes."""
MAX_LOSS = 0.03
"""The share of held-out people, or of their pixels, that a head may find less than the base head.
Where false people abound, finding nobody would otherwise be a gain."""
MIN_HELD_OUT, COUNTED_SIGHTINGS, REMEMBERED_TRACKS = 4, 20, 1000


class Roles:
    """Each track either teaches or is held out, for good. About a third of what is seen is held out."""

    def __init__(self) -> None:
        self.tracks: dict[int, tuple[bool, int]] = {}
        """Whether each is held out, and how often it was seen. The longest unseen comes first."""
        self.recent: deque[bool] = deque(maxlen=3 * COUNTED_SIGHTINGS)

    def see(self, track: int) -> bool:
        """True if it is held out."""
        is_held_out, sightings = self.tracks.pop(
            track, (3 * sum(self.recent) < len(self.recent), 0)
        )
        self.tracks[track] = is_held_out, sightings + 1
        if sightings < COUNTED_SIGHTINGS:  # Or a statue would be all the judges that there are.
            self.recent.append(is_held_out)
        if len(self.tracks) > REMEMBERED_TRACKS:
            del self.tracks[next(iter(self.tracks))]
        return is_held_out


class Course(Protocol):
    """What one camera has gathered for one network's head."""

    base: Layers

    def prepare(self) -> bool:
        """Settle the labels. False if nothing is new, or too little is held to teach and to judge."""

    def train(self, head: Layers) -> Layers: ...

    def errors(self, head: Layers) -> Floats:
        """(pictures, 2): what it misses of the held-out people, and what it invents."""


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    serving_error: float
    candidate_error: float


def beats(errors: Floats, others: Floats) -> bool:
    """By more than the gain's standard error too, so that one picture cannot carry it."""
    gains = (others - errors).sum(1)
    doubt = gains.std() / math.sqrt(len(gains))
    return bool(gains.mean() > max(MIN_GAIN * others.sum(1).mean(), doubt))


def loss(errors: Floats, base: Floats) -> float:
    return float((errors - base)[:, 0].mean())


def judge(course: Course, serving: Layers, candidate: Layers) -> Verdict:
    """A candidate must beat the base head too: small gains over the last can add up to a loss."""
    base, old, new = map(course.errors, (course.base, serving, candidate))
    is_sound = all(each.isfinite().all() for each in candidate) and loss(new, base) <= MAX_LOSS
    outcome: Outcome = "rejected"
    if is_sound and beats(new, old) and beats(new, base):
        outcome = "accepted"
    elif beats(base, old) or loss(old, base) > 2 * MAX_LOSS:
        outcome = "rolled_back"
    return Verdict(outcome, float(old.sum(1).mean()), float(new.sum(1).mean()))
