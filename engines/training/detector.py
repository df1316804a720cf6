"""Train the detector on mosaics of photographs, with crowds pasted in."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from engines.arrays import Array, Boxes, Picture, Size
from engines.geometry import areas, crop, intersections, to_centred
from engines.networks.detector import CELL, Detector
from engines.networks.int8 import calibrate
from engines.precision import fastest_precision
from engines.training.cutouts import Cutout, pick, standing_people, things
from engines.training.damage import degrade, log_uniform, relight
from engines.training.fit import DEVICE, Schedule, batch, fit
from engines.training.losses import box_loss, centre_loss
from engines.training.stills import Scene, read_people, read_scenes

CANVASES = ((Size(320, 256), 16),) * 2 + ((Size(576, 352), 7),)
"""Sizes to draw from, each with its batch. The tall one teaches people who fill a picture."""
MIN_HEIGHT, MIN_VISIBLE = 20, 0.3
SHARES = {
    "pascal-parts": 0.55,
    "ccp": 0.08,
    "coco": 0.2,
    "cctv-dim": 0.06,
    "cctv-factory": 0.07,
    "empty-rooms": 0.04,
}


@dataclass
class Collage:
    """A training picture while it is put together."""

    picture: Picture
    owner: Array
    """For each pixel, the index of the box that is in front, or -1."""
    boxes: list[Array]
    sizes: list[float]
    """The pixels that each box would own if nothing hid it; infinite if it is not to be found."""

    def add(self, box: Array, covered: Array | tuple[slice, slice], size: float) -> None:
        self.owner[covered] = len(self.boxes)
        self.boxes.append(box.clip(0, self.owner.shape[::-1] * 2))
        self.sizes.append(size)

    def labels(self) -> tuple[Boxes, Boxes]:
        """The boxes to find, and those that count neither way."""
        boxes = np.reshape(self.boxes, (-1, 4))
        visible = np.bincount(self.owner.ravel() + 1, minlength=len(boxes) + 1)[1:] / self.sizes
        _, _, width, height = to_centred(boxes).T
        wanted = (visible > MIN_VISIBLE) & (height >= MIN_HEIGHT) & (width >= 4)
        return boxes[wanted], boxes[~wanted & (areas(boxes) > 0)]


@dataclass(frozen=True)
class Collages:
    scenes: dict[str, list[Scene]]
    people: list[Cutout]
    things: list[Cutout]

    def draw(self, rng: Generator, size: Size) -> tuple[Picture, Boxes, Boxes]:
        collage = Collage(np.zeros((*size, 3), np.uint8), np.full(size, -1), [], [])
        x, y = (int(side * rng.uniform(0.35, 0.65)) for side in size[::-1])
        columns, rows = [(0, size.width)], [(0, size.height)]
        if rng.random() < 0.55:
            columns, rows = [(0, x), (x, size.width)], [(0, y), (y, size.height)]
        for left, right in columns:
            for top, bottom in rows:
                self._add_photograph(rng, collage, np.array([left, top, right, bottom]))
        if rng.random() < 0.4:
            self._add_furniture(rng, collage)
        if rng.random() < 0.65:
            self._add_crowd(rng, collage)
        picture = degrade(rng, relight(rng, collage.picture), min(rng.uniform(0.5, 2), 1))
        boxes, doubtful = collage.labels()
        if rng.random() < 0.5:
            picture = cv2.flip(picture, 1)
            for each in (boxes, doubtful):
                each[:, [0, 2]] = size.width - each[:, [2, 0]]
        return picture, boxes, doubtful

    def _add_photograph(self, rng: Generator, collage: Collage, tile: Array) -> None:
        scene = pick(rng, self.scenes[str(rng.choice(list(SHARES), p=list(SHARES.values())))])
        extent, tile_extent = np.array(scene.picture.shape[1::-1]), tile[2:] - tile[:2]
        scale = (
            (tile_extent / extent).max() * log_uniform(rng, 0.7, 1.5) * rng.uniform(0.87, 1.15, 2)
        )
        shift = (tile_extent - extent * scale) * rng.random(2)
        region = np.concatenate([-shift, tile_extent - shift]) / np.tile(scale, 2)
        window = np.s_[tile[1] : tile[3], tile[0] : tile[2]]
        collage.picture[window] = crop(scene.picture, region, Size(*tile_extent[::-1].tolist()))
        boxes = np.vstack([scene.doubtful, scene.boxes]) * np.tile(scale, 2) + np.tile(
            shift + tile[:2], 2
        )
        shown = intersections(boxes, tile[None])[:, 0] / (areas(boxes) + 1e-6)
        for index in np.argsort(-areas(boxes)):
            box = boxes[index].clip(np.tile(tile[:2], 2), np.tile(tile[2:], 2))
            left, top, right, bottom = box.astype(int)
            if index >= len(scene.doubtful) and shown[index] > MIN_VISIBLE:
                # Boxes hide more of each other than the people in them do.
                collage.add(box, np.s_[top:bottom, left:right], float(areas(box)) * 0.7 + 1)
            else:
                collage.add(box, np.s_[:0, :0], np.inf)

    def _add_crowd(self, rng: Generator, collage: Collage) -> None:
        """People of about one height, some in groups, the nearer in front, among things and posts."""
        rows, columns = collage.owner.shape
        height = log_uniform(rng, 30, 0.95 * rows)
        places = rng.uniform((0, 0.4 * height), (columns, rows + 0.65 * height), (12, 2))
        for index in np.flatnonzero(rng.random(11) < 0.4):
            places[index + 1] = places[index] + rng.normal(0, (0.3 * height, 0.12 * height))
        places = places[: rng.integers(2, 13 if height < 100 else 7 if height < 250 else 4)]
        for x, bottom in places[places[:, 1].argsort()]:
            its_height = height * rng.uniform(0.8, 1.25)
            kind = rng.random()
            if kind < 0.75:
                person = pick(rng, self.people).varied(rng, its_height)
                whole = int((person.pixels[..., 3] > 127).sum()) + 1
                collage.add(*person.paste(collage.picture, x, bottom), whole)
            else:
                collage.owner[
                    self._clutter(rng, its_height).paste(collage.picture, x, bottom)[1]
                ] = -1

    def _add_furniture(self, rng: Generator, collage: Collage) -> None:
        """Small upright things. From afar a street is full of them, and photographs of people are not."""
        for x, bottom in rng.random((rng.integers(3, 12), 2)) * collage.owner.shape[::-1]:
            thing = self._clutter(rng, log_uniform(rng, 20, 90))
            collage.owner[thing.paste(collage.picture, x, bottom)[1]] = -1

    def _clutter(self, rng: Generator, height: float) -> Cutout:
        """A thing as it is, a thing squeezed to a person's build, or a thing on posts."""
        thing, kind = pick(rng, self.things).varied(rng, height * rng.uniform(0.3, 1)), rng.random()
        if kind < 0.35:
            return thing
        rows, columns = round(height), max(round(height * rng.uniform(0.2, 0.5)), 3)
        if kind < 0.6:
            return Cutout(cv2.resize(thing.pixels, (columns, rows)))
        pixels = np.zeros((rows, columns, 4), np.uint8)
        colour = (*(rng.integers(0, 170) + rng.integers(0, 60, 3)).tolist(), 255)
        top, thickness = (
            round(rows * rng.uniform(0.1, 0.5)),
            max(round(columns * rng.uniform(0.05, 0.3)), 1),
        )
        for foot in pick(rng, ([0.5], [0.5], [0.2, 0.8], [0.05, 0.5, 0.95])):
            hip = foot if rng.random() < 0.4 else 0.5
            cv2.line(
                pixels, (int(columns * hip), top), (int(columns * foot), rows), colour, thickness
            )
        pixels[:top] = cv2.resize(thing.pixels, (columns, top))
        return Cutout(pixels)


def targets(boxes: Boxes, doubtful: Boxes, size: Size) -> tuple[Array, Array, Array, Array]:
    """For each cell: its heat, whether it counts as background, its box, and that box's weight."""
    y, x = (np.mgrid[: size.height // CELL, : size.width // CELL] + 0.5) * CELL
    heat, weights = np.zeros((2, *x.shape), np.float32)
    counted = np.ones(x.shape, np.float32)
    cell_boxes = np.zeros((4, *x.shape), np.float32)
    for centre_x, centre_y, width, height in to_centred(doubtful):
        counted[
            (abs(x - centre_x) < width / 4 + CELL) & (abs(y - centre_y) < height / 4 + CELL)
        ] = 0
    for box in boxes:
        centre_x, centre_y, width, height = to_centred(box)
        spread_x, spread_y = max(0.1 * width, 0.45 * CELL), max(0.08 * height, 0.55 * CELL)
        bell = np.exp(-(((x - centre_x) / spread_x) ** 2 + ((y - centre_y) / spread_y) ** 2) / 2)
        bell /= bell.max()
        own = (bell > heat) & (bell > 0.1)
        cell_boxes[:, own] = box[:, None] - np.array([x[own], y[own]] * 2)
        weights[own] = bell[own] / bell.sum()
        np.maximum(heat, bell, out=heat)
    return heat, counted, cell_boxes, weights


def detector_loss(
    detector: Detector,
    pictures: Tensor,
    heat: Tensor,
    counted: Tensor,
    wanted: Tensor,
    weights: Tensor,
) -> Tensor:
    with fastest_precision(DEVICE):
        logits, boxes = detector.cells(pictures, *detector.head.weights())
    return centre_loss(logits[:, 0], heat, counted) + 4 * box_loss(boxes, wanted, weights)


def train_detector(data: Path, work: Path, schedule: Schedule) -> tuple[Detector, list[float]]:
    scenes = read_scenes(data, work, "train")
    collages = Collages(
        {source: [scene for scene in scenes if scene.source == source] for source in SHARES},
        standing_people(read_people(data, work / "people", "train")),
        things(data),
    )
    torch.manual_seed(0)
    detector = Detector(pretrained=True)

    def draw(rng: Generator) -> list[tuple[Array, ...]]:
        size, count = pick(rng, CANVASES)
        drawn = (collages.draw(rng, size) for _ in range(count))
        return [(picture, *targets(boxes, doubtful, size)) for picture, boxes, doubtful in drawn]

    losses = fit(detector, draw, partial(detector_loss, detector), schedule, work / "detector.pt")
    rng = np.random.default_rng(0)
    calibrate(detector, lambda: detector.cells(batch(draw(rng))[0], *detector.head.weights()))
    return detector, losses
