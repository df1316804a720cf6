"""How many heads a default thumbnail leaves sharp, whoever's they are.

python -m benchmarks.thumbnails DATA

A head is the middle of the top seventh of a true box, of someone at least half visible. It counts
in each thumbnail that holds most of it, and is sharp if most of that equals the clear thumbnail.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.redaction import shipped_models, within
from engines.geometry import areas
from nodes.labelled.boxes import Tracks
from nodes.worker.pipeline import Pipeline
from nodes.worker.scene import Scene
from nodes.worker.views import Views
from stream.recording import read_recording
from tests import rig

HEAD = (0.3, 0.02, 0.7, 1 / 7)
PEOPLE = (1, 2, 7)
"""MOT16's classes for those who walk, ride and keep still."""


def thumbnail_pairs(clip, models):
    """A frame's number, a region of it, and that region's clear and blurred thumbnails."""
    pipeline, scene = Pipeline(models), Scene(rig.order(), models)
    views = [Views(rig.order(thumbnails=way), models.backend) for way in ("clear", "blurred")]
    for frame in read_recording(clip / "video.mp4"):
        parsed = pipeline.one(scene, frame)
        regions = {each.crop.person.track: each.crop.region for each in parsed.parses}
        for view in views:
            view.update(parsed)
        with patch("nodes.worker.views.jpeg", np.copy):  # Compressed, no pixels would be equal.
            pairs = list(zip(*(view.thumbnails() for view in views), strict=True))
        for clear, blurred in pairs:
            region = regions[clear.track].clip(0, parsed.raster.size.limits)
            yield frame.number, region, clear.jpeg, blurred.jpeg


def measure(clip, models):
    tracks, sharp = Tracks.read(clip / "gt.txt"), []
    if (rows := tracks.rows).shape[1] == 9:
        tracks = Tracks(tracks.path, rows[np.isin(rows[:, 7], PEOPLE) & (rows[:, 8] >= 0.5)])
    for number, region, clear, blurred in thumbnail_pairs(clip, models):
        same, scale = (clear == blurred).all(2), len(clear) / (region[3] - region[1])
        for box in tracks.at(number).boxes:
            head = (within(box, HEAD) - np.tile(region[:2], 2)) * scale
            left, top, right, bottom = head.clip(0).round().astype(int)
            if (shown := same[top:bottom, left:right]).size > areas(head) / 2:
                sharp.append(shown.mean() > 0.5)
    print(json.dumps({"clip": clip.name, "heads": len(sharp), "sharp": int(sum(sharp))}))


if __name__ == "__main__":
    models = shipped_models()
    for name in ("pets09", "mot16-09"):
        measure(Path(sys.argv[1], "clips", name), models)
