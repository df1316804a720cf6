"""Stills put in motion by known warps, as Flying Chairs was: windows with true flow and labels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from engines.arrays import Array, Floats, Picture, Size
from engines.geometry import shrink
from engines.training.allowed import BACKGROUND
from engines.training.crops import Crops, halve
from engines.training.cutouts import blend, is_clear, pick
from engines.training.damage import degrade, log_uniform, relight
from engines.training.steps import CLIP_FRAMES, LONG, Clip
from engines.training.stills import Allowed


def smooth_noise(rng: Generator, size: Size, knots: Size, channels: int) -> Floats:
    noise = rng.normal(size=(*knots, channels)).astype(np.float32)
    return cv2.resize(noise, size[::-1], interpolation=cv2.INTER_CUBIC).reshape(*size, channels)


def sample(layer: Array, offsets: Floats) -> Array:
    """Each pixel takes the value of `layer` at its own position plus its (x, y) offset."""
    how = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(layer, offsets, None, how, borderMode=cv2.BORDER_REFLECT)


def invert(flow: Floats) -> Floats:
    """The offsets that undo a smooth flow, by fixed-point iteration."""
    offsets = -flow
    for _ in range(2):
        offsets = -sample(flow, offsets)
    return offsets


def shadowed(rng: Generator, scene: Picture) -> Picture:
    """A soft dark patch on the ground, where a person's own shadow would fall."""
    height, width = scene.shape[:2]
    patch = np.zeros((height, width), np.float32)
    centre = width * rng.uniform(0.2, 0.8), height * rng.uniform(0.75, 0.95)
    axes = width * rng.uniform(0.4, 1.4), height * rng.uniform(0.06, 0.35)
    cv2.ellipse(patch, (centre, axes, rng.normal(0, 25)), (rng.uniform(0.1, 0.6),), -1)
    return blend(np.zeros_like(scene), scene, cv2.GaussianBlur(patch, (0, 0), rng.uniform(1, 5)))


def offsets(rng: Generator, size: Size) -> list[tuple[Floats, Floats]]:
    """For each earlier frame, oldest first: where the person's and the scene's pixels were then."""
    reach, turn = size.height * log_uniform(rng, 0.003, 0.035), log_uniform(rng, 0.2, 1)
    # Limbs swing to and fro, mostly sideways, and the legs most.
    swing = np.linspace(0.5, 1.3, size.height)[:, None, None] * (reach, reach / 4)
    along, across = (
        smooth_noise(rng, size, Size(6, 3), 2) * swing.astype(np.float32) for _ in "ab"
    )
    walk = rng.normal(0, (3 * reach * turn, reach * turn / 2)).astype(np.float32)
    shake = size.height * log_uniform(rng, 0.002, 0.012)
    *errors, last = (smooth_noise(rng, size, Size(2, 2), 2) * shake for _ in range(CLIP_FRAMES))
    ages = range(len(errors), 0, -1)
    gaits = (along * math.sin(turn * age) + across * (1 - math.cos(turn * age)) for age in ages)
    return [
        (error - last + gait, error - last + walk * age)
        for age, error, gait in zip(ages, errors, gaits, strict=True)
    ]


@dataclass(frozen=True)
class Motion:
    """Lessons made of stills alone."""

    crops: Crops

    def still(self, rng: Generator, size: Size) -> tuple[Picture, Allowed]:
        return self.crops.still(rng, size)

    def clip(self, rng: Generator, size: Size) -> Clip:
        person, allowed = self.crops.framed(rng, self.crops.person(rng), size)
        # One who cannot be cut out cleanly takes their surroundings along, as with a moving camera.
        is_cut_out = is_clear(allowed) and rng.random() < 0.85
        opacity = np.ones(size, np.float32)
        if is_cut_out:
            opacity = cv2.GaussianBlur((allowed & BACKGROUND == 0) * opacity, (3, 3), 0.6)
        still, scene = self._setting(rng, person)
        frames, flows = [], []
        for ahead, behind in offsets(rng, size):
            back = invert(ahead)
            frames.append(
                blend(sample(person, back), sample(scene, -behind), sample(opacity, back))
            )
            flow = np.where(opacity[::2, ::2, None] > 0.5, ahead[::2, ::2], behind[::2, ::2])
            flows.append(flow.transpose(2, 0, 1) / 2)
        frames.append(blend(person, scene, opacity))
        if rng.random() < 0.25:
            allowed[self._pass_in_front(rng, frames)] = BACKGROUND

        *frames, still = np.split(relight(rng, np.vstack([*frames, still])), CLIP_FRAMES + 1)
        scale = log_uniform(rng, 56 / size.height, 1)
        crops = np.stack([degrade(rng, frame, scale) for frame in frames])
        background = self._learnt(rng, still, crops[-1], scale) * is_cut_out
        return Clip(crops, np.array([flows[-LONG], flows[-1]]), background, halve(rng, allowed))

    def _setting(self, rng: Generator, person: Picture) -> tuple[Picture, Picture]:
        """The still background, and the same with a shadow or a bystander on it."""
        size = Size(*person.shape[:2])
        still = self.crops.backdrop(rng, size)
        if rng.random() < 0.2:  # Clothes in the background's colour.
            plain = np.full_like(still, person[size.height // 2, size.width // 2])
            still = cv2.addWeighted(still, 0.3, plain, 0.7, 0)
        scene = shadowed(rng, still) if rng.random() < 0.5 else still.copy()
        if rng.random() < 0.3:
            beside = 0.5 + rng.choice([-1, 1]) * rng.uniform(0.25, 0.7)
            self.crops.passer_by(rng, size).paste(
                scene, size.width * beside, size.height * rng.uniform(0.65, 1)
            )
        return still, scene

    def _pass_in_front(self, rng: Generator, frames: list[Picture]) -> Array:
        """Carry a thing across the frames. Returns what it hides of the last."""
        height, width = frames[0].shape[:2]
        thing = pick(rng, self.crops.things).varied(rng, height * rng.uniform(0.2, 0.5))
        x, speed = width * rng.uniform(-0.3, 1.3), width * rng.normal(0, 0.25)
        bottom = height * rng.uniform(0.4, 1)
        pasted = [thing.paste(f, x + speed * age, bottom) for age, f in enumerate(reversed(frames))]
        return pasted[0][1]

    def _learnt(self, rng: Generator, still: Picture, current: Picture, scale: float) -> Array:
        """The background as a camera would have learnt it: blurred, stale, partly unseen or wrong."""
        size = Size(*still.shape[:2])
        fault = rng.random()
        if fault < 0.1:
            still = sample(still, np.full((*size, 2), rng.normal(0, 8, 2), np.float32))
        elif fault < 0.15:
            still = relight(rng, still)
        elif fault < 0.25:  # The person stood there, undetected, while it was learnt.
            still = cv2.addWeighted(current, (share := rng.random()), still, 1 - share, 0)
        still = shrink(still, scale * rng.uniform(0.5, 1))
        still = cv2.convertScaleAbs(still, alpha=rng.normal(1, 0.025), beta=abs(rng.normal(0, 1.5)))
        half = Size(size.height // 2, size.width // 2)
        seen = smooth_noise(rng, half, Size(3, 2), 1) > rng.choice([-9, 0, 9], p=[0.75, 0.15, 0.1])
        return (cv2.cvtColor(cv2.resize(still, half[::-1]), cv2.COLOR_RGB2RGBA) * seen).transpose(
            2, 0, 1
        )
