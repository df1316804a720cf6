"""A labelled still, walked past a cheap fixed camera. Its part labels are known in every frame.

Scores on these videos compare only while `Damage` and the walk stay as they are.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from engines.arrays import Array, Floats, Picture, Size
from engines.geometry import bounds, crop
from engines.scoring import carry
from engines.training.allowed import BACKGROUND, SHOE
from engines.training.motion import smooth_noise
from engines.training.stills import Allowed


class Damage(NamedTuple):
    size: Size = Size(288, 384)
    fps: int = 15
    heights: tuple[int, int] = (60, 200)
    shutter_seconds: float = 1 / 30
    lens_blur: float = 0.7
    """A Gaussian's sigma, in pixels."""
    noise: float = 6
    """The sensor's sigma in each channel, of 255."""
    crf: int = 25
    """H.264's rate factor: about 100 kbit/s."""
    occluded_share: float = 0.5


DAMAGE = Damage()
EMPTY_FRAMES, WALK_FRAMES = 6, 30
STEPS_PER_SECOND = 1.8
SWING = np.array([0.025, 0.008], np.float32)
"""Of a person's height: sideways, and up and down."""
FINE = 2
"""Layers are kept at this many times the video's resolution, so that warping blurs them little."""


@dataclass(frozen=True)
class Mover:
    """A layer that crosses the scene in a straight line, growing or shrinking as it goes."""

    pixels: Array
    """(h, w, 4) uint8: RGB already multiplied by opacity, and opacity."""
    allowed: Allowed
    swing: Floats
    """(h, w, 2): how far each of its pixels moves at the height of a stride."""
    centre: Floats
    """Where it is at second 0."""
    velocity: Floats
    growth: float = 0

    def _place(self, layer: Array, seconds: float, kind: int) -> Array:
        swung = carry(layer, self.swing * math.sin(math.pi * STEPS_PER_SECOND * seconds))
        scale = math.exp(self.growth * seconds) / FINE
        corner = self.centre + self.velocity * seconds - scale * np.array(layer.shape[1::-1]) / 2
        to_scene = np.array([[scale, 0, corner[0]], [0, scale, corner[1]]])
        return cv2.warpAffine(swung, to_scene, DAMAGE.size[::-1], flags=kind)

    def cover(self, scene: Picture, seconds: float) -> Picture:
        layer = self._place(self.pixels, seconds, cv2.INTER_LINEAR)
        behind = cv2.multiply(scene, cv2.merge([255 - layer[..., 3]] * 3), scale=1 / 255)
        return cv2.add(behind, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB))

    def label(self, behind: Allowed, seconds: float) -> Allowed:
        """The layer's own labels are 0 where it is not."""
        own = self._place(self.allowed, seconds, cv2.INTER_NEAREST)
        return np.where(own > 0, own, behind)


def _walker(rng: Generator, picture: Picture, allowed: Allowed, height: float) -> Mover:
    own = np.where(allowed == BACKGROUND, 0, allowed)
    left, top, right, bottom = bounds(own > 0).astype(int)
    pixels = cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA) * (own > 0)[..., None]
    scale, margin = FINE * height / (bottom - top), round(FINE * height / 8)
    pixels, own = (
        np.pad(
            cv2.resize(layer[top:bottom, left:right], None, fx=scale, fy=scale, interpolation=kind),
            [(margin, margin), (margin, margin), (0, 0)][: layer.ndim],
        )
        for layer, kind in ((pixels, cv2.INTER_AREA), (own, cv2.INTER_NEAREST_EXACT))
    )
    shadow = np.zeros(own.shape, np.uint8)
    ground = (own.shape[1] / 2, len(own) - 1.3 * margin), (0.75 * own.shape[1], margin), 0
    cv2.ellipse(shadow, ground, (rng.uniform(0, 130),), -1)
    pixels[..., 3] = np.maximum(pixels[..., 3], cv2.GaussianBlur(shadow, (0, 0), margin / 4))
    # Legs swing further than shoulders.
    reach = np.linspace(0.4, 1.4, len(own), dtype=np.float32)[:, None, None] * FINE * height
    swing = smooth_noise(rng, Size(*own.shape), Size(5, 3), 2) * reach * SWING
    velocity = rng.choice([-1, 1]) * rng.uniform(0.15, 0.7) * height, rng.normal(0, 0.04) * height
    rows, columns = DAMAGE.size
    centre = columns * rng.uniform(0.45, 0.55), rng.uniform(0.65 * height, rows - 0.65 * height)
    if not (allowed & SHOE != 0)[allowed & BACKGROUND == 0].any():
        # With no feet, the person is cut off by the frame's lower edge and does not float.
        at_edge = np.array([centre[0], rows - 0.48 * height])
        return Mover(pixels, own, swing, at_edge, np.array([velocity[0], 0]))
    return Mover(pixels, own, swing, np.array(centre), np.array(velocity), rng.normal(0, 0.05))


def _occluder(rng: Generator, texture: Picture, walker: Mover, height: float) -> Mover:
    """Something the size of a case or a trolley, coming the other way."""
    size = Size(*(FINE * height * rng.uniform((0.25, 0.15), (0.6, 0.4))).astype(int).tolist())
    inside = np.zeros(size, np.uint8)
    cv2.ellipse(
        inside, (np.divide(size[::-1], 2).tolist(), (size.width - 4, size.height - 4), 0), (1,), -1
    )
    pixels = cv2.cvtColor(_view(rng, texture, size, 0.4), cv2.COLOR_RGB2RGBA) * inside[..., None]
    centre = walker.centre + height * rng.uniform((-0.3, -0.1), (0.3, 0.35))
    velocity = np.array([-np.sign(walker.velocity[0]) * rng.uniform(0.4, 1.2) * height, 0])
    still = np.zeros((*size, 2), np.float32)
    return Mover(pixels, inside.astype(np.uint16) * BACKGROUND, still, centre, velocity)


def _view(rng: Generator, picture: Picture, size: Size, share: float) -> Picture:
    """A piece of `picture` in the shape of `size`: `share` of the largest that fits."""
    extent = np.array(picture.shape[1::-1])
    piece = np.array(size[::-1]) * (extent / size[::-1]).min() * share
    start = (extent - piece) * rng.random(2)
    return crop(picture, np.concatenate([start, start + piece]), size)


def _film(rng: Generator, scene: Picture, movers: list[Mover], seconds: float) -> Picture:
    exposure = np.zeros(scene.shape, np.float32)
    moments = seconds + DAMAGE.shutter_seconds * np.array([-3, -1, 1, 3]) / 8
    for moment in moments:
        shown = scene
        for mover in movers:
            shown = mover.cover(shown, moment)
        cv2.accumulate(shown, exposure)
    blurred = cv2.GaussianBlur(exposure / len(moments), (0, 0), DAMAGE.lens_blur)
    noisy = blurred + DAMAGE.noise * rng.standard_normal(scene.shape, np.float32)
    return noisy.round().clip(0, 255).astype(np.uint8)


def walk(
    rng: Generator, picture: Picture, allowed: Allowed, scene: Picture, texture: Picture
) -> Iterator[tuple[Picture, Allowed]]:
    """The empty scene, and then the person crossing it: frames, not yet compressed, and labels."""
    height, scene = rng.uniform(*DAMAGE.heights), _view(rng, scene, DAMAGE.size, 0.95)
    movers = [_walker(rng, picture, allowed, height)]
    if rng.random() < DAMAGE.occluded_share:
        movers.append(_occluder(rng, texture, movers[0], height))
    for frame in range(-EMPTY_FRAMES, WALK_FRAMES):
        seconds, present = (frame - WALK_FRAMES / 2) / DAMAGE.fps, movers if frame >= 0 else []
        labels: Array = np.full(DAMAGE.size, BACKGROUND, np.uint16)
        for mover in present:
            labels = mover.label(labels, seconds)
        yield _film(rng, scene, present, seconds), labels
