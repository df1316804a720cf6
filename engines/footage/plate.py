"""A video's scene with nobody in it, and what it says of each frame's pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import label, mean

from engines.arrays import Array, Floats, Picture
from engines.footage.moments import Moment
from engines.training.allowed import BACKGROUND
from engines.training.stills import Allowed

ALIKE_LEVELS, MOVED_SHARE = 20, 0.3
"""If this share of the scene is not alike in two frames, the camera or the light has moved."""
MAX_FRAMES = 24
STAYED_SHARE = 0.85
"""A labelled person is still in their place if this share of it is alike."""
DARKEST_SHADOW = 0.4
"""The least share of the light that a shadow leaves."""
GUESS, EDGE, CHANGE, LIT_CHANGE, DOUBT = 4.8, 3.4, 3.0, 1.0, 6.3
"""The weights of `Plate.verdict`, from a logistic regression on videos made of validation stills."""


def grown(mask: Array, pixels: int) -> Array:
    """Shrunk, if `pixels` is negative."""
    side = 2 * abs(pixels) + 1
    how = cv2.dilate if pixels > 0 else cv2.erode
    return how(mask.astype(np.uint8), np.ones((side, side), np.uint8)) > 0


def distance(a: Picture, b: Picture) -> Array:
    """In levels, by the channel that differs most. A median calms noise and keeps edges."""
    red, green, blue = cv2.split(cv2.absdiff(a, b))
    return cv2.medianBlur(np.maximum(np.maximum(red, green), blue), 3)


def is_shaded(picture: Picture, plate: Picture) -> Array:
    """Where a pixel could be the plate under a shadow: darker, and of the same tint."""
    now, before = (cv2.blur(each, (3, 3)).astype(np.float32) for each in (picture, plate))
    light = (now * before).sum(2) / ((before**2).sum(2) + 1)
    tint = np.abs(now - light[..., None] * before).max(2)
    return (light > DARKEST_SHADOW) & (light < 1) & (tint < ALIKE_LEVELS / 2)


def painted_out(picture: Picture, holes: Array) -> Picture:
    scale = min(200 / len(picture), 1)
    small, mask = (
        cv2.resize(each, None, fx=scale, fy=scale) for each in (picture, holes * np.uint8(255))
    )
    filled = cv2.resize(cv2.inpaint(small, mask, 3, cv2.INPAINT_TELEA), picture.shape[1::-1])
    return np.where(holes[..., None], filled, picture)


@dataclass(frozen=True)
class Plate:
    picture: Picture
    seen: Array
    noise: float
    """In levels. Three quarters of the labelled frame are this near to the plate."""

    @classmethod
    def of(cls, labelled: Picture, truth: Allowed, moments: list[Moment]) -> Plate:
        """The median of what is not a person. Wherever a frame looks like the labelled one, the
        label says what that is: a post stays in though it is found, and one who never moves does not."""
        margin = len(labelled) // 60 + 1
        near_person = grown(truth != BACKGROUND, margin)
        people, count = label(near_person)
        layers, hidden = [labelled], [near_person]
        for moment in moments[:: len(moments) // MAX_FRAMES + 1]:
            alike = distance(moment.pictures[-1], labelled) < ALIKE_LEVELS
            found = grown(moment.guess > 0, margin)
            if np.count_nonzero(~(alike | found | near_person)) < MOVED_SHARE * alike.size:
                layers.append(moment.pictures[-1])
                has_stayed = mean(1.0 * alike, people, np.arange(count + 1))[people] > STAYED_SHARE
                still_there, passing = near_person & has_stayed, found & (near_person | ~alike)
                hidden.append(still_there | passing)
        shown = len(layers) - np.sum(hidden, 0)
        ranked = np.sort(np.where(np.array(hidden)[..., None], np.uint8(255), layers), 0)
        median = np.take_along_axis(ranked, (shown // 2)[None, ..., None], 0)[0]
        seen = shown > 0
        noise = np.quantile(distance(labelled, median)[seen], 0.75) if seen.any() else 0
        return cls(painted_out(median, ~seen), seen, float(noise))

    def holds_for(self, moment: Moment) -> bool:
        """Not if the camera or the light has moved."""
        unlike = distance(moment.pictures[-1], self.picture) >= ALIKE_LEVELS
        return bool(np.mean(unlike & self.seen & (moment.guess == 0)) < MOVED_SHARE)

    def verdict(self, moment: Moment) -> Floats:
        """The logit of each pixel being a person's, from the guess and from the plate."""
        picture, guess = moment.pictures[-1], (moment.guess > 0).astype(np.float32)
        away = cv2.absdiff(picture, self.picture).max(2).astype(np.float32)
        away /= max(ALIKE_LEVELS, 4 * self.noise)
        # Blur carries a difference past the outline, which is where it has fallen to half.
        edge = away / (cv2.dilate(away, np.ones((5, 5))) + 1)
        change = np.tanh(away) * np.where(
            is_shaded(picture, self.picture), CHANGE, CHANGE + LIT_CHANGE
        )
        nearby = GUESS * cv2.GaussianBlur(guess, (0, 0), 2) + cv2.GaussianBlur(change, (0, 0), 1.5)
        return np.where(self.seen, nearby + EDGE * edge - DOUBT, GUESS * (guess - 0.5))
