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

GRID = 32
SAMPLES = np.array([32 if garment in CLOTHES else 8 for garment in GARMENTS])
"""A crop is thinned to GRID x GRID cells, of which each of `GARMENTS` gives this many."""
SHAPES = {
    "tone": (6, 32),
    "light": (12, 32),
    "tone_bias": (32,),
    "mix": (32, 32),
    "place": (5, 16),
    "layout": (5, 16),
    "attention": (16, 2),
    "head": (64, 64),
    "half_bias": (2, 64),
    "name": (64, len(COLOURS)),
    "name_bias": (len(COLOURS),),
}

OPPONENTS = np.array([[4 / 3, 10, 5], [4 / 3, -10, 5], [4 / 3, 0, -10]], np.float32) / 255
"""From RGB to brightness, red against green and yellow against blue, with like spreads."""
MID_GREY = np.float32(100)
LOG_OPPONENTS = np.array([[0.5, 5, 2.5], [0.5, -5, 2.5], [0.5, 0, -5]], np.float32)
"""The same of logarithms, where shade leaves a hue as it is and dark hues lie far apart."""
FLARE = np.float32(20)
"""Added before the logarithm, so that noise in black is not taken for a hue."""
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
CLOTH_SAMPLES = int(SAMPLES[: len(CLOTHES)].sum())
_OWNERS = np.arange(len(GARMENTS)).repeat(SAMPLES)
_PARTS = np.array(GARMENTS)[_OWNERS]
_FIRST_PLACE = _OWNERS[:CLOTH_SAMPLES] * GRID**2
_QUANTILES = np.concatenate([(np.arange(count) + 0.5) / count for count in SAMPLES])
EVEN = (np.eye(len(GARMENTS)) / SAMPLES).repeat(SAMPLES, 1).astype(np.float32)
"""(garments, samples): the mean over each garment's own."""


class Swatches(NamedTuple):
    """Some people's garment pixels: `SAMPLES` of each of `GARMENTS`, in that order."""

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
    ends, areas = (each.take(_PARTS, 1) for each in (counts.cumsum().reshape(n, parts), counts))
    cells = keys.argsort(kind="stable").take((ends - areas * _QUANTILES).astype(int), mode="clip")
    clothes = areas[:, None, :CLOTH_SAMPLES].astype(np.float32)
    return Swatches(
        rgb=thinned(crops).reshape(-1, 3).take(cells, 0),
        places=PLACES.take(cells[:, :CLOTH_SAMPLES] % GRID**2 + _FIRST_PLACE, 0),
        shares=clothes / (clothes.sum(2, keepdims=True) + 1e-6),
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


def shades(rgb: Array) -> Floats:
    """(..., 6): `tones`, then their like in logarithms."""
    ratios = np.log((rgb + FLARE) / (MID_GREY + FLARE)) @ LOG_OPPONENTS
    return np.concatenate([tones(rgb), ratios], -1)


def logits(w: Mapping[str, Any], people: Swatches, light: Any, xp: ModuleType = np) -> Any:
    """(n, 2 + garments, colours): the upper half, the lower half, then each garment by itself.

    `people.rgb` is given as `shades` and `light` as `tones`. With the clothes' samples alone, only
    the halves are named. A half is a learnt blend of those samples, by kind and place. So what the
    parser took for one dress can still be a top and shorts, and a long coat with nothing below it
    gives both.
    """
    lit = light.reshape(-1, 1, 12).clip(-MAX_CAST, MAX_CAST) @ w["light"] * 0.3 + w["tone_bias"]
    hidden = _relu(_relu(people.rgb @ w["tone"] + lit, xp) @ w["mix"], xp)

    layout = people.shares @ people.places @ w["layout"]
    attention = w["attention"].T @ _relu(people.places @ w["place"] + layout, xp).mT
    blend = xp.exp(attention) * people.shares
    blend = blend / (blend.sum(2)[..., None] + 1e-30)
    means, squares = (_pooled(blend, each, xp) for each in (hidden, hidden * hidden))
    # The spread tells black and white stripes from grey, and cloth in folds from a flat tint.
    spreads = xp.sqrt(abs(squares - means * means) + 0.01)

    biases = w["half_bias"][HALF_OF[: means.shape[1]]]
    named = _relu(xp.concatenate([means, spreads], 2) @ w["head"] + biases, xp)
    return named @ w["name"] + w["name_bias"]


def _relu(x: Any, xp: ModuleType) -> Any:
    """NumPy's maximum is much faster against an array than against a number."""
    return np.maximum(x, np.zeros(x.shape[1:], x.dtype), out=x) if xp is np else x.relu()


def _pooled(blend: Any, samples: Any, xp: ModuleType) -> Any:
    if samples.shape[1] == CLOTH_SAMPLES:
        return blend @ samples
    return xp.concatenate([blend @ samples[:, :CLOTH_SAMPLES], EVEN @ samples], 1)


@cache
def shipped() -> dict[str, Floats]:
    return Weights().tensors("colours")


def name_colours(w: Mapping[str, Floats], people: Swatches, light: Floats) -> Floats:
    """Probabilities, in the shape of `logits`."""
    odds = np.exp(logits(w, people._replace(rgb=shades(people.rgb)), tones(light)), dtype=float)
    return odds / odds.sum(2, keepdims=True)
