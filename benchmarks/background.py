"""Silhouette IoU with the still background and without it, where it could mislead.

python benchmarks/background.py DATA WORK

WORK is the folder of docs/weights.md. Validation people are cut out and stood before scenes with
nobody in them, and each window is three takes of that picture, with damage of their own.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch

from engines.backends.check import outputs
from engines.backends.eager import Eager
from engines.geometry import TALL
from engines.scoring import PartScore
from engines.training.allowed import BACKGROUND
from engines.training.crops import Crops
from engines.training.cutouts import blend, is_clear
from engines.training.damage import degrade
from engines.training.motion import shadowed
from engines.weights import Weights, flat


def cases(rng, crops, person, inside):
    """By name: what is behind the person, the still background, and where that has been seen."""
    scene, everywhere = crops.backdrop(rng, TALL), np.ones(TALL, bool)
    clothes = np.full_like(scene, np.median(person[inside], axis=0))
    alike = cv2.addWeighted(scene, 0.15, clothes, 0.85, 0)
    around = everywhere.copy()
    around[4:-4, 2:-2] = False
    return {
        "plain": (scene, scene, everywhere),
        "a shadow": (shadowed(rng, scene), scene, everywhere),
        "clothes in the background's colour": (alike, alike, everywhere),
        "a person who has never moved": (scene, scene, around),
        "a camera that has just moved": (scene, np.roll(scene, (6, 12), (0, 1)), everywhere),
    }


def main(data, work):
    crops, rng, scores = Crops.read(data, work, "val"), np.random.default_rng(0), {}
    backend, heads = Eager(Weights()), np.array([flat(Weights().head("parser"))] * 3)
    for each in crops.fashion + [p for p in crops.everyday if is_clear(p.allowed)][:100]:
        person, allowed = crops.framed(rng, each, TALL)
        inside = allowed & BACKGROUND == 0
        for name, (behind, still, seen) in cases(rng, crops, person, inside).items():
            picture = blend(person, behind, inside.astype(np.float32))
            takes = np.array([degrade(rng, picture, 0.8) for _ in range(3)])
            described = outputs(backend, "describe", [takes, heads])
            window = [column[None, i] for i in range(3) for column in described]
            rgba = cv2.cvtColor(still, cv2.COLOR_RGB2RGBA)
            pair = scores.setdefault(name, (PartScore(), PartScore()))
            for score, known in zip(pair, (seen[..., None], False), strict=True):
                _, labels, _ = outputs(backend, "fuse", [*window, (rgba * known)[None]])
                score.add(labels[0], inside.astype(np.uint8))
    for name, (with_it, without) in scores.items():
        print(f"{name:36} with {with_it.silhouette_iou:.3f}, without {without.silhouette_iou:.3f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(*map(Path, sys.argv[1:]))
