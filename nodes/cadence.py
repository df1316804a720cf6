"""Which frames the detector has to see. The choice depends on the pictures and media time alone."""

import math
from enum import Enum, auto

import numpy as np

from engines.arrays import Array, Size
from nodes.motion import GRID, changed

MIN_STEP_SECONDS = 0.06
"""Every second frame at 25 or 30 a second. A track's own motion is as good a guess in between."""
MAX_STEP_SECONDS = 1.0
"""Even a still scene is looked at this often, in case someone is too faint to count as a change."""


class Plan(Enum):
    DETECT = auto()
    REPEAT = auto()
    """Nothing has changed since the detector last looked, so what it found then still holds."""
    PREDICT = auto()
    """It looked a moment ago."""


class Cadence:
    def __init__(self, *, every_frame: bool = False) -> None:
        self.every_frame, self.looked_at = every_frame, -math.inf
        self.last_size: Size | None = None
        self.last_glance: Array = np.zeros(GRID, np.uint8)

    def is_due(self, size: Size, seconds: float) -> bool:
        """Whether `plan` needs a glance at this frame."""
        return self.every_frame or self._since(size, seconds) >= MIN_STEP_SECONDS

    def plan(self, glance: Array | None, size: Size, seconds: float) -> Plan:
        if glance is None or not self.is_due(size, seconds):
            return Plan.PREDICT
        may_rest = not self.every_frame and self._since(size, seconds) < MAX_STEP_SECONDS
        if may_rest and not changed(glance, self.last_glance).any():
            return Plan.REPEAT
        self.looked_at, self.last_size, self.last_glance = seconds, size, glance
        return Plan.DETECT

    def _since(self, size: Size, seconds: float) -> float:
        return seconds - self.looked_at if size == self.last_size else math.inf
