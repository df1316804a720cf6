"""One camera adapts through all that a site throws at it, beside a frozen twin. Exits 1 if it is worse.

python -m benchmarks.endurance DATA

Both run in this process, as on a file. Slow stretches play at a low frame rate, which shortens the
run and changes nothing else: the product counts their length in seconds.
"""

import itertools
import json
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from engines.adaptnet.gate import judge
from engines.arrays import Size
from engines.backends import open_backend
from engines.scoring import PartScore
from engines.weights import Weights
from nodes.adapt.learner import School
from nodes.machine import cache_folder
from nodes.paint import label_map
from nodes.worker.models import Models
from stream.recording import read_recording
from tests.adapt_rig import Camera, RememberingTeacher, spoilt

SIZE = Size(240, 360)
"""Of every clip, so that a cut is not given away by a change of size."""
MAX_LOSS, MIN_UPDATES = 0.005, 200
EMPTY_SECONDS, EMPTY_FPS, STILL_SECONDS, STILL_FPS = 600, 1, 300, 4


def shots(clip):
    """Pictures with their true masks. A clip without masks has nobody in it."""
    for frame in read_recording(next(clip.glob("video.*"))):
        path = clip / f"masks/{frame.number:06}.png"
        mask = np.asarray(Image.open(path)) if path.exists() else np.zeros(SIZE, np.uint8)
        mask = cv2.resize(mask, SIZE[::-1], interpolation=cv2.INTER_NEAREST)
        yield cv2.resize(frame.picture, SIZE[::-1]), mask


def looped(clip, count):
    return itertools.islice(itertools.cycle(clip), count)


def grey(clip):
    for picture, mask in clip:
        yield cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), mask


def standing(clip, start):
    """Whoever is in frame `start` stops dead, while the clip goes on behind them."""
    still, its_mask = clip[start]
    for picture, mask in looped(clip[start:] + clip[:start], STILL_SECONDS * STILL_FPS):
        front = its_mask > 0
        yield np.where(front[..., None], still, picture), np.where(front, its_mask, mask)


def play(cameras, stretch, fps, person=None):
    """For each camera: its IoU, the people that it reported, and the least it showed of `person`."""
    rows = [{"score": PartScore(), "people": 0, "shown": []} for _ in cameras]
    for picture, mask in stretch:
        for camera, row in zip(cameras, rows, strict=True):
            people = camera.see(picture, fps).people
            row["score"].add(labels := label_map(people, Size(*mask.shape)), mask)
            row["people"] += len(people)
            row["shown"] += [] if person is None else [np.mean(labels[person] > 0)]
    figures = {"people": [row["people"] for row in rows]}
    if rows[0]["score"].confusion[1:].any():
        figures["IoU"] = [round(row["score"].silhouette_iou, 4) for row in rows]
    if person is not None:
        figures["share of frames parsed"] = [np.mean(np.greater(row["shown"], 0.5)) for row in rows]
    return figures


def spoilt_outcomes(learner):
    """The gate's answers to each spoilt copy of the heads that serve now."""
    for network, course in (("detector", learner.boxes), ("parser", learner.outlines)):
        serving = learner.serving.get(network, course.base)
        had_news, course.has_news = course.has_news, True
        if course.prepare():
            yield from (judge(course, serving, each).outcome for each in spoilt(serving).values())
        course.has_news = had_news


def is_no_worse(figures):
    frozen, adapted = figures.get("IoU") or np.negative(figures["people"])
    return adapted >= frozen - MAX_LOSS and figures.get("share of frames parsed", [1])[-1] >= 0.99


def main(data):
    weights = Weights()
    models = Models.of(open_backend("auto", weights, cache=cache_folder()), weights)
    cameras = Camera(models), (adapted := Camera(models, School.of(weights, RememberingTeacher())))
    hall, room, street, cars = (
        list(shots(data / "clips" / name))
        for name in ("caviar1", "humanbody2", "pedestrians", "cars-only")
    )
    empty = [shot for shot in street if not shot[1].any()]
    start = 50
    stretches = {
        "caviar1": (hall, 25),
        "cut to humanbody2": (room, 25),
        "humanbody2 again": (room, 25),
        "turn to grey": (grey(room), 25),
        "cut to pedestrians": (street, 30),
        "ten empty minutes": (looped(empty, EMPTY_SECONDS * EMPTY_FPS), EMPTY_FPS),
        "pedestrians again": (street + street[:start], 30),
        "still for five minutes": (standing(street, start), STILL_FPS, street[start][1] == 1),
        "cut to cars-only": (cars * 2, 12.5),
    }
    outcomes, spoilts, passes = Counter(), Counter(), []
    for name, stretch in stretches.items():
        figures, updates = play(cameras, *stretch), Counter(u.outcome for u in adapted.updates)
        adapted.updates.clear()
        outcomes += updates
        spoilts.update(spoilt_outcomes(adapted.learner))
        passes.append(is_no_worse(figures))
        print(
            json.dumps({"stretch": name, **figures, **updates, "ok": bool(passes[-1])}), flush=True
        )
    print(json.dumps({"updates": outcomes.total(), **outcomes, "spoilt candidates": spoilts}))
    return all(passes) and outcomes.total() >= MIN_UPDATES and not spoilts["accepted"]


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) != 2 else not main(Path(sys.argv[1])))
