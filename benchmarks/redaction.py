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

from engines.backends import open_backend
from engines.weights import Weights
from nodes.detect import DEFAULT_PIXELS, DEFAULT_THRESHOLD
from nodes.machine import cache_folder
from nodes.redact import Redactor
from nodes.worker.models import Models
from nodes.worker.pipeline import Pipeline
from nodes.worker.scene import Scene
from stream.messages import StartCamera
from stream.recording import read_recording
from stream.source import parse_source

WITHIN_BOX = {"people": (0, 0, 1, 1), "heads": (0.25, 0, 0.75, 1 / 7)}


def shipped_models():
    weights = Weights()
    return Models.of(open_backend("openvino", weights, cache=cache_folder()), weights)


def within(box, shares):
    """The corners of a part of one of gt.txt's boxes."""
    return np.tile(box[:2], 2) + np.tile(box[2:], 2) * shares


def measure(clip, models):
    rows = np.loadtxt(clip / "gt.txt", delimiter=",")
    rows = rows[(rows[:, 6] != 0) & (rows[:, 8] >= 0.5 if rows.shape[1] == 9 else True)]
    order = StartCamera(
        camera="c",
        source=parse_source("c"),
        detector_pixels=DEFAULT_PIXELS,
        threshold=DEFAULT_THRESHOLD,
        redact="people",
    )
    pipeline, scene = Pipeline(models), Scene(order, models)
    tallies = {target: (Redactor(target), [], []) for target in WITHIN_BOX}
    for frame in read_recording(clip / "video.mp4"):
        parsed = pipeline.one(scene, frame)
        for target, (redactor, covered, blurred) in tallies.items():
            cover = redactor.update(
                parsed.glance,
                parsed.raster.size,
                parsed.parses,
                parsed.detections,
                frame.pts_seconds,
            )
            mask = cv2.resize(
                cover.grid.view(np.uint8),
                frame.size[::-1],
                interpolation=cv2.INTER_NEAREST,
            )
            blurred.append(cover.grid.mean())
            for box in rows[rows[:, 0] == frame.number + 1, 2:6]:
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
