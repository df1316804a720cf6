"""Box F1 by threshold on clips made from the validation splits, which is how the default was chosen.

python benchmarks/threshold.py DATA WORK

WORK is the folder of docs/weights.md. Each clip is a fixed view of four validation photographs, with
six validation people on it: four walk, one stops half way, and one never moves. The photographs'
own people count neither way, since a camera sees few who are frozen from its first frame on. Single
pictures would mislead: a tracker bridges a miss, and repeats a false alarm in every frame.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from engines.arrays import Size
from engines.backends import open_backend
from engines.geometry import areas, crop
from engines.scoring import BoxScore
from engines.training.cutouts import pick, standing_people
from engines.training.damage import degrade, log_uniform
from engines.training.stills import read_people, read_scenes
from engines.weights import Weights
from nodes.detect import OwnDetector, detect
from nodes.machine import cache_folder
from nodes.track import Tracker

SIZE, TILE = Size(384, 512), Size(192, 256)
CLIPS, FRAMES, FPS = 40, 40, 10
WALKING_SECONDS = (4, 4, 4, 4, 2, 0)


def view(rng, scenes):
    """The picture, and its people's boxes."""
    picture, boxes = np.zeros((*SIZE, 3), np.uint8), []
    for top, left in np.indices((2, 2)).reshape(2, -1).T * TILE:
        scene = pick(rng, scenes)
        extent = np.array(scene.picture.shape[1::-1] * 2)
        picture[top : top + TILE.height, left : left + TILE.width] = crop(
            scene.picture, extent * (0, 0, 1, 1.0), TILE
        )
        boxes += list(
            np.vstack([scene.boxes, scene.doubtful]) / extent * (TILE[::-1] * 2)
            + (left, top, left, top)
        )
    return picture, boxes


def clip(rng, scenes, people):
    still, frozen = view(rng, scenes)
    height = log_uniform(rng, 40, 160)
    bottoms = np.sort(rng.uniform(height, SIZE.height, len(WALKING_SECONDS)))
    walkers = [
        (
            pick(rng, people).varied(rng, height),
            rng.uniform(0, 512),
            rng.normal(0, 0.7) * height,
            y,
            end,
        )
        for y, end in zip(bottoms, rng.permutation(WALKING_SECONDS), strict=True)
    ]
    for seconds in np.arange(FRAMES) / FPS:
        picture = still.copy()
        pasted = (who.paste(picture, x + v * min(seconds, end), y) for who, x, v, y, end in walkers)
        whole = np.array([*frozen, *(box for box, _ in pasted)])
        boxes = whole.clip(0, SIZE[::-1] * 2)
        in_view = (areas(boxes) > 0.6 * areas(whole)) & (boxes[:, 3] - boxes[:, 1] >= 32)
        required = in_view & (np.arange(len(boxes)) >= len(frozen))
        yield seconds, degrade(rng, picture, 1), boxes, required


def main(data, work):
    backend = open_backend("openvino", Weights(), cache=cache_folder())
    finder, rng = OwnDetector(backend, Weights().head("detector")), np.random.default_rng(0)
    scenes = [
        scene
        for scene in read_scenes(data, work, "val")
        if scene.picture.shape[1] > len(scene.picture)
    ]
    people = standing_people(read_people(data, work / "people", "val"))
    scores = {threshold / 100: BoxScore() for threshold in range(35, 70, 5)}
    for _ in range(CLIPS):
        trackers = {threshold: Tracker(threshold=threshold) for threshold in scores}
        for seconds, picture, boxes, required in clip(rng, scenes, people):
            found, luma = detect(finder, picture), cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
            for threshold, tracker in trackers.items():
                tracked = [each.box for each in tracker.update(found, seconds, SIZE, luma)]
                scores[threshold].add(np.reshape(tracked, (-1, 4)), boxes, required)
    for threshold, score in scores.items():
        print(f"{threshold:.2f}  F1 {score.f1:.3f}  {score}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
