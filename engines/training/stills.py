"""The still pictures that may be trained on, and the labels that the earlier steps gave them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from engines.arrays import Array, Box, Boxes, Labels, Picture
from engines.drafts import drafting
from engines.geometry import to_corners

PARSED_SETS = ("ccp", "pascal-parts")
BOXED_SETS = ("coco", "cctv-dim", "cctv-factory", "empty-rooms")
SURE_SCORE = 0.8

type Split = Literal["train", "val"]

type Allowed = Array
"""(height, width) uint16. Bit k is set where a pixel may be of class k.

No training set has the 13 classes, so a label is a set: a torso is upper-clothes or dress.
"""


@dataclass(frozen=True)
class Scene:
    source: str
    picture: Picture
    boxes: Boxes
    doubtful: Boxes
    """Boxes that the teacher was unsure of: neither people nor background."""


@dataclass(frozen=True)
class Person:
    name: str
    """The picture's path in the data folder."""
    picture: Picture
    box: Box
    allowed: Allowed
    """Over the whole picture. Everyone else in it is background."""

    @property
    def is_fashion(self) -> bool:
        return Path(self.name).parts[1] == "ccp"


@cache
def read_picture(path: Path) -> Picture:
    return np.asarray(Image.open(path).convert("RGB"))


def sibling(picture: Path, folder: str, suffix: str) -> Path:
    return picture.parents[1] / folder / (picture.stem + suffix)


def read_labels(picture: Path) -> Labels:
    return np.asarray(Image.open(sibling(picture, "labels", ".png")))


def read_scenes(data: Path, work: Path, split: Split) -> list[Scene]:
    scenes = []
    for name, rows in json.loads((work / "boxes.json").read_text()).items():
        _, source, its_split, *_ = Path(name).parts
        if its_split == split:
            found = np.reshape(rows, (-1, 5))
            sure = found[:, 4] >= SURE_SCORE
            scenes.append(
                Scene(source, read_picture(data / name), found[sure, :4], found[~sure, :4])
            )
    for source in BOXED_SETS:
        for path in sorted(data.glob(f"stills/{source}/{split}/images/*")):
            picture = read_picture(path)
            yolo = np.array(sibling(path, "boxes", ".txt").read_text().split(), float).reshape(
                -1, 5
            )
            boxes = to_corners(yolo[:, 1:]) * (picture.shape[1::-1] * 2)
            scenes.append(Scene(source, picture, boxes, boxes[:0]))
    return scenes


def write_people(people: list[Person], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, person in enumerate(people):
        cv2.imwrite(str(folder / f"{index}.png"), person.allowed)
    with drafting(folder / "index.json") as draft:
        draft.write_text(json.dumps([(p.name, p.box.tolist()) for p in people]))


def read_people(data: Path, folder: Path, split: Split) -> list[Person]:
    return [
        Person(
            name,
            read_picture(data / name),
            np.array(box),
            np.asarray(Image.open(folder / f"{i}.png")),
        )
        for i, (name, box) in enumerate(json.loads((folder / "index.json").read_text()))
        if Path(name).parts[2] == split
    ]
