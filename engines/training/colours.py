"""Train the colour namer on the people of colours.csv, as the parser cuts out their clothes.

colours.csv is model-labelled: a vision model named each person's upper and lower colour from contact
sheets. A garment of two colours, or between two names, has both; one that is hidden has none.
"""

import csv
import logging
import zlib
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from rich.progress import track
from torch import Tensor, nn

from engines import namer
from engines.arrays import Array, Floats
from engines.colours import COLOURS
from engines.geometry import LARGE, MEDIUM, SMALL, TALL, crop, enlarge
from engines.networks import trained
from engines.networks.labels import label
from engines.parts import CLOTHES, Part
from engines.training.damage import LUMA, degrade
from engines.training.fit import Schedule, fit
from engines.training.stills import read_picture
from engines.weights import Weights

log = logging.getLogger(__name__)

LABELS = Path(__file__).with_suffix(".csv")
SCHEDULE, BATCH = Schedule(steps=4000, rate=0.01), 64
PATTERNED = 0.3
"""Of the people in a plain top and plain trousers."""
EVERY_NAME = 0.7
"""The part of the loss that asks for each of a garment's names. The rest is content with any."""


class Views(NamedTuple):
    """One row for each person at each crop size."""

    rgb: Array
    places: Floats
    shares: Floats
    light: Floats
    names: Array
    """(n, 2, colours): which names are right for the upper half, and for the lower."""


def look(data: Path, rows: list[dict[str, str]], weights: Weights) -> Views:
    """In loose boxes, and blurred and compressed as a camera would."""
    parser, rng, views = trained.parser(weights), np.random.default_rng(0), []
    for some in track(list(batched(rows, BATCH, strict=False)), "Parsing people"):
        paths = [data / f"stills/{row['split']}/images/{row['picture']}.webp" for row in some]
        pictures = list(map(read_picture.__wrapped__, paths))
        boxes = np.array([row["box"].split() for row in some], float)
        light = np.array(list(map(namer.light_of, pictures)))
        names = np.array(
            [[np.isin(COLOURS, row[half].split()) for half in ("upper", "lower")] for row in some]
        )
        for size in (SMALL, TALL, MEDIUM, LARGE):
            slips = rng.normal(0, 0.03, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
            crops = [
                degrade(rng, crop(picture, region, size), rng.uniform(0.55, 1))
                for picture, region in zip(pictures, enlarge(boxes + slips), strict=True)
            ]
            labels = label(parser(torch.from_numpy(np.array(crops)), *parser.head.weights()))
            (rgb, *rest), _ = namer.swatches(crops, list(labels.numpy()))
            views.append(Views(rgb[:, : namer.CLOTH_SAMPLES], *rest, light, names))  # type: ignore[call-arg]
    return Views(*map(np.concatenate, zip(*views, strict=True)))


def relit(rng: Generator, rgb: Floats) -> Floats:
    """Each person under another camera's saturation, exposure, white balance and black level.

    It is milder than `damage.relight`, which may change a colour's name.
    """

    def normal(spread: float, channels: int = 1) -> Floats:
        return rng.normal(0, spread, (len(rgb), 1, channels))

    grey = rgb @ LUMA[:, None]
    # A lamp's cast, or the sky's in shade, is rare and strong.
    warmth = rng.laplace(0, 0.04, (len(rgb), 1, 1)) * (1, 0, -1.3)
    gain = np.exp(normal(0.08) + normal(0.018, 3) + warmth)
    exposed = (grey + (rgb - grey) * np.exp(normal(0.08))) * gain
    lift = normal(0.014) + normal(0.004, 3)
    return (exposed * (1 - lift) + 255 * lift).clip(0, 255).astype(np.float32)


def repainted(rng: Generator, light: Floats) -> Floats:
    """Some scenes change and their people do not, so that the namer never trusts a scene fully."""
    n, bands, _ = light.shape
    paint = rng.normal(0, 0.25, (n, 1, 3)) * rng.random((n, bands, 1)) + rng.normal(
        0, 0.15, (n, 1, 1)
    )
    return (light * np.exp(paint * (rng.random((n, 1, 1)) < 0.3))).clip(0, 255)


def patterned(rng: Generator, rgb: Array, shares: Floats, names: Array) -> tuple[Array, Array]:
    """Some people's top and trousers are interwoven with the next one's, and have both names."""
    kinds = shares.reshape(len(rgb), len(CLOTHES), -1).sum(2)
    is_plain = (kinds[:, :2] > 0.25).all(1) & (kinds[:, 2] < 0.05) & (names.sum(2) == 1).all(1)
    wearers = np.flatnonzero(is_plain)
    lenders = np.roll(wearers, 1)
    chosen = rng.random(len(wearers)) < PATTERNED
    wearers, lenders = wearers[chosen], lenders[chosen]
    is_lent = rng.random((len(wearers), rgb.shape[1], 1)) < 0.5
    rgb, names = rgb.copy(), names.copy()
    rgb[wearers] = np.where(is_lent, rgb[lenders], rgb[wearers])
    names[wearers] |= names[lenders]
    return rgb, names


def confused(rng: Generator, places: Floats) -> Floats:
    """The parser knows these people. A stranger's clothes it may take for one coat, or one dress."""
    chance, kinds = rng.random(len(places)), places.copy()
    kinds[chance < 0.15, :, :3] = np.equal(CLOTHES, Part.DRESS)
    kinds[chance < 0.05, :, :3] = np.equal(CLOTHES, Part.UPPER_CLOTHES)
    return kinds


def train_namer(views: Views, schedule: Schedule, checkpoint: Path) -> dict[str, Floats]:
    torch.manual_seed(0)
    w = nn.ParameterDict(
        {
            name: torch.randn(shape) * ("bias" not in name) / (3 * shape[0]) ** 0.5
            for name, shape in namer.SHAPES.items()
        }
    )

    def draw(rng: Generator) -> list[tuple[Array, ...]]:
        chosen = rng.integers(len(views.rgb), size=BATCH)
        rgb, places, shares, light, names = (column[chosen] for column in views)
        rgb, names = patterned(rng, rgb, shares, names)
        lit = relit(rng, np.concatenate([rgb, repainted(rng, light)], 1))
        rgb, light = namer.shades(lit[:, : rgb.shape[1]]), namer.tones(lit[:, rgb.shape[1] :])
        return list(zip(rgb, confused(rng, places), shares, light, names, strict=True))

    def loss(rgb: Tensor, places: Tensor, shares: Tensor, light: Tensor, names: Tensor) -> Tensor:
        logits = namer.logits(dict(w), namer.Swatches(rgb, places, shares), light, torch)
        named = names.any(2)
        logs, right = logits[named].log_softmax(1), names[named]
        any_name = logs.masked_fill(~right, -1e4).logsumexp(1)
        every_name = (logs * right).sum(1) / right.sum(1)
        return -any_name.lerp(every_name, EVERY_NAME).mean()

    fit(w, draw, loss, schedule, checkpoint)
    return {name: tensor.detach().cpu().numpy() for name, tensor in w.items()}


def accuracy(w: dict[str, Floats], views: Views) -> float:
    rgb, places, shares, light, names = views
    answers = namer.name_colours(w, namer.Swatches(rgb, places, shares), light).argmax(2)
    return np.take_along_axis(names, answers[..., None], 2)[names.any(2)].mean()


def is_held_out(row: dict[str, str]) -> bool:
    """The sets' own validation people are too few to tell two namers apart, so a quarter join them."""
    return row["split"].endswith("val") or zlib.crc32(row["picture"].encode()) % 4 == 0


def rebuild_namer(data: Path, work: Path) -> None:
    """Train once to be judged on the held-out people, and again on everybody."""
    rows = list(csv.DictReader(LABELS.read_text().splitlines()))
    training, held_out = (
        look(data, [row for row in rows if is_held_out(row) == side], Weights())
        for side in (False, True)
    )
    work.mkdir(parents=True, exist_ok=True)
    trial = train_namer(training, SCHEDULE, work / "colours-trial.pt")
    log.info("%.1f %% of the held-out garments are named right", 100 * accuracy(trial, held_out))
    everybody = Views(*map(np.concatenate, zip(training, held_out, strict=True)))
    Weights(work / "weights").save("colours", train_namer(everybody, SCHEDULE, work / "colours.pt"))
