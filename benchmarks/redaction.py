"""How many of the people that gt.txt requires are blurred, and how much of the picture is.

python benchmarks/redaction.py DATA

A person counts as covered when nine tenths of their true box is or, for heads, of the middle
half of its top seventh.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from engines.backends import open_backend
from engines.weights import Weights
from nodes.labelled.boxes import Tracks
from nodes.machine import cache_folder
from nodes.worker.models import Models
from nodes.worker.pipeline import Pipeline
from nodes.worker.scene import PLAIN_ORDER, Scene
from nodes.worker.views import Views
from stream.recording import read_recording

WITHIN_BOX = {"people": (0, 0, 1, 1), "heads": (0.25, 0, 0.75, 1 / 7)}


def shipped_models():
    weights = Weights()
    return Models.of(open_backend("openvino", weights, cache=cache_folder()), weights)


def within(box, shares):
    return np.tile(box[:2], 2) + np.tile(box[2:] - box[:2], 2) * shares


def measure(clip, models):
    tracks = Tracks.read(clip / "gt.txt")
    orders = {target: replace(PLAIN_ORDER, redact=target) for target in WITHIN_BOX}
    pipeline, scene = Pipeline(models), Scene(orders["people"], models)
    tallies = {target: (Views(order, models.backend), [], []) for target, order in orders.items()}
    for frame in read_recording(clip / "video.mp4"):
        parsed, truth = pipeline.one(scene, frame), tracks.at(frame.number)
        for target, (views, covered, blurred) in tallies.items():
            views.update(parsed)
            grid = views.cover.grid.view(np.uint8)
            mask = cv2.resize(grid, frame.size[::-1], interpolation=cv2.INTER_NEAREST)
            blurred.append(grid.mean())
            for box in truth.boxes[truth.required]:
                left, top, right, bottom = within(box, WITHIN_BOX[target]).clip(0).astype(int)
                if (inside := mask[top:bottom, left:right]).size:
                    covered.append(inside.mean() >= 0.9)
    for target, (_, covered, blurred) in tallies.items():
        shares = {"covered": round(np.mean(covered), 4), "blurred": round(np.mean(blurred), 4)}
        print(json.dumps({"clip": clip.name, "redact": target, **shares}), flush=True)


if __name__ == "__main__":
    models = shipped_models()
    for name in ("pets09", "mot16-09"):
        measure(Path(sys.argv[1], "clips", name), models)
