"""Which frames the detector has to see. The choice depends on the pictures and media time alone."""

import math
from enum import Enum, auto

import numpy as np

from engines.arrays import Array, Boxes, Size
from engines.geometry import iou
from nodes.motion import GRID, changed

STEP_SECONDS, SURE_STEP_SECONDS = 0.06, 0.15
"""The least time between two looks, and the same while the tracks are sure or nothing moves. In
between, a track's own motion is as good a guess."""
SURE_IOU = 0.3
"""They are sure if, at the last look, everyone who was found was this near to an expected box."""
REST_SECONDS, EMPTY_REST_SECONDS = 1.0, 4.0
"""Even a still scene is looked at this often, in case someone is too faint to count as a change."""


class Plan(Enum):
    DETECT = auto()
    REPEAT = auto()
    """Nothing has changed since the detector last looked, so what it found then still holds."""
    PREDICT = auto()
    """It looked a moment ago."""


class Cadence:
    def __init__(self, *, every_frame: bool = False) -> None:
        self.every_frame, self.is_resting = every_frame, False
        self.glanced_at = self.detected_at = -math.inf
        self.step_seconds, self.rest_seconds = STEP_SECONDS, REST_SECONDS
        self.last_size: Size | None = None
        self.last_glance: Array = np.zeros(GRID, np.uint8)

    def is_due(self, size: Size, seconds: float) -> bool:
        """Whether `plan` needs a glance at this frame."""
        step = SURE_STEP_SECONDS if self.is_resting else self.step_seconds
        return self._must_detect(size) or seconds - self.glanced_at >= step

    def plan(self, glance: Array | None, size: Size, seconds: float) -> Plan:
        if glance is None or not self.is_due(size, seconds):
            return Plan.PREDICT
        self.glanced_at = seconds
        self.is_resting = not (
            self._must_detect(size)
            or seconds - self.detected_at >= self.rest_seconds
            or changed(glance, self.last_glance).any()
        )
        if self.is_resting:
            return Plan.REPEAT
        self.detected_at, self.last_size, self.last_glance = seconds, size, glance
        return Plan.DETECT

    def compare(self, found: Boxes, expected: Boxes) -> None:
        """Hear what the detector is confident of, and where the tracks would have put people."""
        is_sure = len(found) and (iou(found, expected).max(1, initial=0) >= SURE_IOU).all()
        self.step_seconds = SURE_STEP_SECONDS if is_sure else STEP_SECONDS
        self.rest_seconds = REST_SECONDS if len(found) or len(expected) else EMPTY_REST_SECONDS

    def _must_detect(self, size: Size) -> bool:
        return self.every_frame or size != self.last_size
