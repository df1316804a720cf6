"""How far a back end's labels are eager torch's, from pictures through crops to the window."""

from pathlib import Path

import cv2
import numpy as np

from engines.arrays import Raster
from engines.backends.eager import Eager
from engines.weights import Weights, flat
from nodes.detect import OwnDetector, detect
from nodes.svp import Subject, Svp, Windows
from nodes.track import Tracker

DEMO = Path(__file__).parents[2] / "nodes/assets/demo.mp4"


def demo_pictures():
    clip = cv2.VideoCapture(str(DEMO))
    while (picture := clip.read()[1]) is not None:
        yield cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)


def agreement(backend, pictures):
    """Of the pixels that either takes for a person's. Both get the boxes that `backend` finds."""
    weights, tracker, same, all_ = Weights(), Tracker(threshold=0.4), 0, 0
    finder, head = OwnDetector(backend, weights.head("detector")), flat(weights.head("parser"))
    sides = [(Svp(b), Windows(fusion=True), b.place(head)) for b in (backend, Eager(weights))]
    still = Raster.of(cv2.cvtColor(np.median(pictures, 0).astype(np.uint8), cv2.COLOR_RGB2RGBA))
    for number, picture in enumerate(pictures):
        raster, seconds = Raster.of(picture), number / 30
        people = tracker.update(detect(finder, picture), seconds, raster.size, picture[..., 1])
        parses = (
            svp.alone([Subject(c, raster, head, still) for c in windows.slide(people, seconds)])
            for svp, windows, head in sides
        )
        for ours, theirs in zip(*parses, strict=True):
            person = (ours.labels > 0) | (theirs.labels > 0)
            same, all_ = same + (ours.labels == theirs.labels)[person].sum(), all_ + person.sum()
    assert all_ > 1000 * len(pictures)
    return same / all_
