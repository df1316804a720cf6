"""A tiny network that names the colours of clothes from their pixels and the scene's light.

It is too small to be worth a back end's call, so the same lines run on NumPy's arrays to serve and
on torch's tensors to train.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import cv2
import numpy as np

from engines.arrays import Array, Floats, Labels, Picture
from engines.colours import COLOURS
from engines.parts import CLOTHES, GARMENTS, Part
from engines.weights import Weights

GRID, SAMPLES = 32, 32
"""A crop is thinned to GRID x GRID cells, of which each garment gives SAMPLES."""
SHAPES = {
    "tone": (3, 32),
    "light": (12, 32),
    "tone_bias": (32,),
    "mix": (32, 32),
    "place": (5, 16),
    "layout": (5, 16),
    "attention": (16, 2),
    "head": (32, 64),
    "half_bias": (2, 64),
    "name": (64, len(COLOURS)),
    "name_bias": (len(COLOURS),),
}

OPPONENTS = np.array([[4 / 3, 10, 5], [4 / 3, -10, 5], [4 / 3, 0, -10]], np.float32) / 255
"""From RGB to brightness, red against green and yellow against blue, with like spreads."""
MID_GREY = np.float32(100)
MAX_CAST = 2.5
"""In `tones`. A scene that is more colourful than this is painted, not lit."""
HALF_OF = np.array([0, 1, *(garment == Part.PANTS for garment in GARMENTS)])
"""Whose bias each answer takes: a dark blue is likelier blue on the legs, where jeans are."""

_ranks = np.arange(192)
_middle = np.where((_ranks >= 24) & (_ranks < 168), 1, 0.1)
BANDS = np.array([_ranks < 24, _middle, _ranks >= 168, _ranks >= 188], np.float32)
"""Of a scene's pixels in order of brightness: shadows, middle tones, highlights and the peak.

The middle leans on the rest a little, which is all it has to go by if it is one painted wall.
"""

_rows, _columns = np.linspace(-2, 2, GRID)[np.indices((GRID, GRID)).reshape(2, -1)]
PLACES = np.array(
    [(*kind, y, abs(x) - 0.5) for kind in np.eye(3) for y, x in zip(_rows, _columns, strict=True)],
    np.float32,
)
"""For each of `CLOTHES` and each cell: that kind, how far down it is, and how far off centre."""
CLOTH_SAMPLES = len(CLOTHES) * SAMPLES
_FIRST_PLACE = np.arange(CLOTH_SAMPLES) // SAMPLES * GRID**2
_QUANTILES = (np.arange(SAMPLES) + 0.5) / SAMPLES
_GARMENTS = np.array(GARMENTS)


class Swatches(NamedTuple):
    """Some people's garment pixels: SAMPLES of each of `GARMENTS`, in that order."""

    rgb: Any
    """(n, samples, 3). Those of a garment that is not there mean nothing."""
    places: Any
    """(n, CLOTH_SAMPLES, 5), from `PLACES`."""
    shares: Any
    """(n, 1, CLOTH_SAMPLES): how much of the person's clothes each sample stands for."""


def thinned(crops: Sequence[Picture | Labels]) -> Array:
    """(n, GRID, GRID, ...) from crops of any sizes."""
    return np.array([cv2.resize(c, (GRID, GRID), interpolation=cv2.INTER_NEAREST) for c in crops])


def swatches(crops: Sequence[Picture], labels: Sequence[Labels]) -> tuple[Swatches, Array]:
    """Evenly spread over each garment. Also (n, parts): how many cells each part has."""
    n, parts = len(crops), len(Part)
    # Sorted by person and part, each garment's cells form one run.
    keys = (thinned(labels) + parts * np.arange(n, dtype=np.uint16)[:, None, None]).ravel()
    counts = np.bincount(keys, minlength=n * parts).reshape(n, parts)
    ends, areas = (each.take(_GARMENTS, 1) for each in (counts.cumsum().reshape(n, parts), counts))
    picks = (ends[..., None] - areas[..., None] * _QUANTILES).astype(int).reshape(n, -1)
    cells = keys.argsort(kind="stable").take(picks, mode="clip")
    clothes = areas[:, None, : len(CLOTHES)].astype(np.float32)
    return Swatches(
        rgb=thinned(crops).reshape(-1, 3).take(cells, 0),
        places=PLACES.take(cells[:, :CLOTH_SAMPLES] % GRID**2 + _FIRST_PLACE, 0),
        shares=(clothes / (SAMPLES * clothes.sum(2, keepdims=True) + 1e-6)).repeat(SAMPLES, 2),
    ), counts


def light_of(scene: Picture) -> Floats:
    """(bands, 3) RGB. The greyest pixels count most, so that a lawn is not taken for green light."""
    rgb = cv2.resize(scene, (16, 12)).reshape(-1, 3).astype(np.float32)
    planes = rgb.T.copy()
    most, order = planes.max(0), planes.sum(0).argsort()
    weights = BANDS * np.exp(10 * (planes.min(0) - most) / (most + 25))[order]
    return weights @ rgb.take(order, 0) / weights.sum(1, keepdims=True)


def is_monochrome(scene: Picture) -> bool:
    """True of an infrared picture, which is grey or all of one faint tint."""
    _, deviations = cv2.meanStdDev(cv2.cvtColor(scene, cv2.COLOR_RGB2YCrCb))
    return bool(deviations[1:].max() < 1.5)


def tones(rgb: Array) -> Floats:
    return (rgb - MID_GREY) @ OPPONENTS


def logits(w: Mapping[str, Any], people: Swatches, light: Any, xp: ModuleType = np) -> Any:
    """(n, 2 + garments, colours): the upper half, the lower half, then each garment by itself.

    `people.rgb` and `light` are given as `tones`. A half is a learnt blend of the clothes' samples,
    by kind and place. So what the parser took for one dress can still be a top and shorts, and a
    long coat with nothing below it gives both.
    """
    zero = w["name_bias"][0] * 0
    lit = light.reshape(-1, 1, 12).clip(-MAX_CAST, MAX_CAST) @ w["light"] * 0.3 + w["tone_bias"]
    hidden = xp.maximum(people.rgb @ w["tone"] + lit, zero)
    hidden = xp.maximum(hidden @ w["mix"], zero)

    layout = people.shares @ people.places @ w["layout"]
    attention = w["attention"].T @ xp.maximum(people.places @ w["place"] + layout, zero).mT
    blend = xp.exp(attention) * people.shares
    halves = blend @ hidden[:, :CLOTH_SAMPLES] / (blend.sum(2)[..., None] + 1e-30)
    even = xp.full_like(blend[0, 0, :SAMPLES], 1 / SAMPLES)
    garments = even @ hidden.reshape(len(hidden), -1, SAMPLES, hidden.shape[2])

    pooled = xp.concatenate([halves, garments], 1)
    biases = w["half_bias"][HALF_OF[: pooled.shape[1]]]
    return xp.maximum(pooled @ w["head"] + biases, zero) @ w["name"] + w["name_bias"]


@cache
def shipped() -> dict[str, Floats]:
    return Weights().tensors("colours")


def name_colours(w: Mapping[str, Floats], people: Swatches, light: Floats) -> Floats:
    """Probabilities, in the shape of `logits`."""
    odds = np.exp(logits(w, people._replace(rgb=tones(people.rgb)), tones(light)), dtype=float)
    return odds / odds.sum(2, keepdims=True)
