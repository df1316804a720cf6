"""Step 4: a head on DINOv2 learns garments from CCP and narrows PASCAL's sets of classes.

PASCAL's people have the poses and clothes of everyday life, but a torso there could be any
garment. DINOv2's features carry over from fashion pictures far better than the parser's own.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import openvino as ov
import torch
import torch.nn.functional as F
from numpy.random import Generator
from rich.progress import track
from torch import Tensor, nn
from transformers import Dinov2Model

from engines.arrays import Array, Size
from engines.downloads import nearest, prepare_to_load
from engines.geometry import bounds, crop, crop_to_picture, enlarge
from engines.objects.network import BACKBONE, CHANNELS, PATCH
from engines.parts import SIDED, Part
from engines.precision import fastest_precision
from engines.training.allowed import BACKGROUND, crop_allowed
from engines.training.cutouts import pick
from engines.training.fit import DEVICE, Schedule, batch, fit
from engines.training.losses import parse_loss
from engines.training.stills import Person, read_people, write_people

GRID, UPSAMPLING = Size(20, 12), 3
INPUT = Size(*(PATCH * side for side in GRID))
OUTPUT = Size(*(UPSAMPLING * side for side in GRID))
STEPS = 1500
PLAUSIBLE = 0.3
"""A class stays in a set if it is at least this likely, relative to the set's likeliest."""


class Features(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        prepare_to_load(BACKBONE)
        self.dino = Dinov2Model.from_pretrained(nearest(BACKBONE))

    def forward(self, crops: Tensor) -> Tensor:
        tokens = self.dino((crops.permute(0, 3, 1, 2).float() - 114) / 58).last_hidden_state
        return tokens[0, 1:].T.reshape(-1, *GRID)


def describe(people: list[Person]) -> list[tuple[Array, Array]]:
    """Each person's features, and labels at the head's resolution."""
    example = torch.zeros(1, *INPUT, 3, dtype=torch.uint8)
    program = torch.export.export(Features().eval(), (example,))
    features = ov.compile_model(ov.convert_model(program, input=[example.shape]), "CPU")
    rows = []
    for person in track(people, "Describing people"):
        region = enlarge(person.box)
        allowed = crop_allowed(person.allowed, region, OUTPUT)
        rows.append(
            (features(crop(person.picture, region, INPUT)[None])[0].astype(np.float16), allowed)
        )
    return rows


def top_of(person: Person, share: float) -> Person:
    """A portrait made from a full-length picture, since most of PASCAL's people are cut off."""
    rows = int(person.box[1] + share * (person.box[3] - person.box[1]))
    allowed = person.allowed[:rows]
    return Person(person.name, person.picture[:rows], bounds(allowed != BACKGROUND), allowed)


def narrowed(person: Person, logits: Tensor) -> Person:
    """Drop unlikely classes from each set. Outlines and sides stay as they were labelled."""
    likely = F.avg_pool2d(logits, 3, 1, 1, count_include_pad=False).softmax(0)
    for pair in SIDED:
        likely[list(pair)] = likely[list(pair)].sum(0)
    to_picture = crop_to_picture(enlarge(person.box), OUTPUT)
    own = person.allowed != BACKGROUND
    maps = [
        cv2.warpAffine(plane, to_picture, own.shape[::-1], borderMode=cv2.BORDER_REPLICATE)[own]
        for plane in likely.cpu().numpy()
    ]
    flags = 1 << np.arange(len(Part))[:, None]
    within = np.array(maps) * (person.allowed[own] & flags != 0)
    within[Part.BACKGROUND] = 0
    allowed = person.allowed.copy()
    allowed[own] &= (((within >= PLAUSIBLE * within.max(0)) * flags).sum(0) | BACKGROUND).astype(
        np.uint16
    )
    return replace(person, allowed=allowed)


def label_garments(data: Path, work: Path, steps: int) -> None:
    people = read_people(data, work / "people", "train")
    fashion = [person for person in people if person.is_fashion]
    everyday = [person for person in people if not person.is_fashion]
    shares = np.random.default_rng(0).uniform((0.22, 0.4), (0.4, 0.75), (len(fashion), 2))
    views = [top_of(p, share) for p, pair in zip(fashion, shares, strict=True) for share in pair]
    # PASCAL stays out of the lessons: allowed to, the head would call every bare arm a sleeve.
    lessons = describe(fashion + views)
    torch.manual_seed(0)
    head = nn.Sequential(
        nn.Dropout2d(0.15),
        nn.Conv2d(CHANNELS, 128, 1),
        nn.GELU(),
        nn.Conv2d(128, 128, 3, padding=1),
        nn.GELU(),
        nn.Conv2d(128, len(Part) * UPSAMPLING**2, 1),
        nn.PixelShuffle(UPSAMPLING),
    )

    def draw(rng: Generator) -> list[tuple[Array, ...]]:
        return [pick(rng, lessons) for _ in range(16)]

    def loss(features: Tensor, allowed: Tensor) -> Tensor:
        with fastest_precision(DEVICE):
            logits = head(features.float())
        return parse_loss(logits, allowed)

    fit(head, draw, loss, Schedule(steps=steps, rate=2e-3), work / "garment-head.pt")
    with torch.no_grad():
        dressed = [
            narrowed(person, head(batch([row])[0].float())[0])
            for person, row in zip(everyday, describe(everyday), strict=True)
        ]
    write_people(fashion + dressed + read_people(data, work / "people", "val"), work / "dressed")
