"""A camera's still background, learnt only outside people's boxes."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from engines.arrays import Array, Box, Boxes, Picture, Raster, Size
from engines.backends.host import cut
from engines.geometry import enlarge, halve_still, pixels_of, scaled_size

MAX_PIXELS = 512 * 384
STEP_SECONDS, RESTING_STEP_SECONDS = 0.49, 2.0
"""Between updates, and the same while nothing in the picture changes."""
MEMORY_UPDATES = 20
MARGIN = 1.35
CHANGED_LEVELS, CHANGED_SHARE = 25, 0.3
"""If this share of the scene differs by this much, the camera has moved or the light has jumped."""


@dataclass(frozen=True)
class Still:
    """The background at one moment. It never changes, so any thread may read it."""

    raster: Raster
    """RGB and 255 where seen, else all 0. It may have fewer pixels than the picture."""
    epoch: int = 0
    """How often it has started afresh."""

    def crop(self, region: Box, size: Size) -> Array:
        """As the window of a crop of that size sees it."""
        return halve_still(cut(self.raster, region, size))


UNSEEN = Still(Raster.of(np.zeros((1, 1, 4), np.uint8)))


def view_size(picture: Size) -> Size:
    """At which a picture's background is learnt."""
    return scaled_size(picture, min(math.sqrt(MAX_PIXELS / math.prod(picture)), 1))


class Background:
    def __init__(self) -> None:
        self.still, self.updates, self.updated_at = UNSEEN, 0, -math.inf
        self.mean: Array = np.zeros((1, 1, 4), np.float32)
        self.unseen: Array = np.ones((1, 1), np.uint8)

    def is_due(self, size: Size, seconds: float, is_resting: bool) -> bool:
        step = RESTING_STEP_SECONDS if is_resting else STEP_SECONDS
        return seconds - self.updated_at >= step or size != self.still.raster.size

    def update(self, view: Picture, size: Size, people: Boxes, seconds: float) -> Still:
        """`view` is a picture of `size` at its `view_size`."""
        small, epoch = cv2.cvtColor(view, cv2.COLOR_RGB2RGBA), self.still.epoch
        free = np.ones(small.shape[:2], np.uint8)
        for box in enlarge(people, MARGIN) * (len(view) / size.height):
            free[pixels_of(box)] = 0
        if size != self.still.raster.size or self._has_changed(small, free):
            self.mean, self.unseen = np.zeros(small.shape, np.float32), np.ones_like(free)
            self.updates, epoch = 0, epoch + 1
        self.updates, self.updated_at = self.updates + 1, seconds
        if (first_seen := cv2.bitwise_and(free, self.unseen)).any():
            cv2.accumulateWeighted(small, self.mean, 1, first_seen)
            self.unseen ^= first_seen
        cv2.accumulateWeighted(small, self.mean, 1 / min(self.updates, MEMORY_UPDATES), free)
        self.still = Still(Raster((cv2.convertScaleAbs(self.mean),), size), epoch)
        return self.still

    def _has_changed(self, small: Array, free: Array) -> bool:
        now, before = small[::8, ::8, 1].astype(np.int16), self.still.raster.planes[0][::8, ::8, 1]
        compared = free[::8, ::8] > self.unseen[::8, ::8]
        changed = compared & (np.abs(now - before) > CHANGED_LEVELS)
        return bool(np.count_nonzero(changed) > CHANGED_SHARE * np.count_nonzero(compared))
