"""What a surveillance camera does to a picture, done on purpose to photographs."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from engines.arrays import Picture
from engines.geometry import shrink

LUMA = np.array([0.299, 0.587, 0.114])


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def relight(rng: Generator, picture: Picture) -> Picture:
    """Change exposure, contrast, white balance and saturation; now and then, go grey."""
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.5, 1.3)
    balance = np.exp(rng.normal(0, 0.06, (3, 1))) if saturation else 1
    gain = log_uniform(rng, 0.4, 0.8) if rng.random() < 0.2 else log_uniform(rng, 0.75, 1.3)
    mix = (saturation * np.eye(3) + (1 - saturation) * LUMA) * gain * balance
    curve = (np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2)) * 255).round().astype(np.uint8)
    offset = np.full((3, 1), rng.uniform(-20, 25))
    return cv2.transform(cv2.LUT(picture, curve), np.hstack([mix, offset]))


def degrade(rng: Generator, picture: Picture, scale: float) -> Picture:
    """Shrink by `scale`, perhaps blur, add noise and compress, then enlarge again."""
    small = shrink(picture, scale)
    if rng.random() < 0.3:
        small = cv2.GaussianBlur(small, (5, 5), rng.uniform(0.3, 1.1), sigmaY=rng.uniform(0.3, 0.8))
    elif rng.random() < 0.15:  # Someone walks across during the exposure.
        small = cv2.blur(small, (int(rng.choice([3, 5])), 1))
    if rng.random() < 0.3:
        strength = int(rng.integers(2, 12))
        small = cv2.add(
            small, rng.integers(-strength, strength + 1, small.shape, np.int8), dtype=cv2.CV_8U
        )
    if rng.random() < 0.5:
        _, packed = cv2.imencode(
            ".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))]
        )
        small = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return cv2.resize(small, picture.shape[1::-1])
