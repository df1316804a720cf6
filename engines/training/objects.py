"""The objects model's head, on DINOv2's cached features of the labelled stills."""

from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from PIL import Image
from rich.progress import track
from torch import Tensor

from engines.adaptnet.selection import IGNORED
from engines.arrays import Array
from engines.drafts import drafting
from engines.objects.network import PATCH, UPSAMPLING, Dino, ObjectHead, fit_patches
from engines.training.damage import degrade
from engines.training.fit import Schedule, fit
from engines.training.stills import read_picture
from engines.weights import Weights

PATCHES = 600
CROP, BATCH = 12, 12
"""A lesson's side in patches, and the lessons of a step."""


def describe(data: Path, work: Path) -> list[list[Array]]:
    """Features, picture and labels of each training still, channels last."""
    dino, rows = Dino(), []
    for seed, path in enumerate(track(sorted(work.glob("objects/*/train/*.png")), "Describing")):
        still = data / f"stills/{path.parts[-3]}/train/images/{path.stem}.webp"
        picture = fit_patches(read_picture(still), PATCHES)
        if seed % 3 == 0:
            picture = degrade(np.random.default_rng(seed), picture, 0.6)
        if not (cached := path.with_suffix(".npy")).exists():
            features = dino(torch.tensor(picture[None]))[0].permute(1, 2, 0).half().numpy()
            with drafting(cached) as draft, draft.open("wb") as file:
                np.save(file, features)
        size = [side // PATCH * UPSAMPLING for side in picture.shape[1::-1]]
        labels = cv2.resize(np.asarray(Image.open(path)), size, None, 0, 0, cv2.INTER_NEAREST_EXACT)
        rows.append([np.load(cached), picture, labels])
    return [row for row in rows if min(row[0].shape[:2]) >= CROP]


def lesson(rng: Generator, row: list[Array]) -> tuple[Array, ...]:
    """More crops lie against an edge than chance would put there, or it would seldom be seen."""
    room = np.subtract(row[0].shape[:2], CROP)
    top, left = rng.integers(-room // 6, room + room // 6 + 1).clip(0, room)
    return tuple(
        each[top * cell : (top + CROP) * cell, left * cell : (left + CROP) * cell]
        for each, cell in zip(row, (1, PATCH, UPSAMPLING), strict=True)
    )


def train_objects(data: Path, work: Path, steps: int) -> None:
    rows = describe(data, work)
    torch.manual_seed(0)
    head = ObjectHead()

    def draw(rng: Generator) -> list[tuple[Array, ...]]:
        return [lesson(rng, rows[index]) for index in rng.choice(len(rows), BATCH)]

    def loss(features: Tensor, pictures: Tensor, labels: Tensor) -> Tensor:
        logits = head(features.permute(0, 3, 1, 2), pictures)
        return F.cross_entropy(logits, labels.long(), ignore_index=IGNORED)

    schedule = Schedule(steps=steps, rate=3e-3, warm_up_steps=50)
    fit(head, draw, loss, schedule, work / "objects-head.pt")
    tensors = {name: tensor.cpu().numpy() for name, tensor in head.state_dict().items()}
    Weights(work / "weights").save("objects", tensors)
