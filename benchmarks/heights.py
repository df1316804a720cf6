"""Scores by a person's height in the picture, for the model card.

python benchmarks/heights.py DATA

Each ATR picture is shrunk until its person has the height, and set in a 768x576 frame. The frame goes
through the detector, so someone who is missed counts as all wrong.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from engines.backends import open_backend
from engines.geometry import bounds
from engines.parts import NAMES
from engines.scoring import NOT_LABELLED, PartScore
from engines.weights import Weights
from nodes.machine import cache_folder
from nodes.stills import StillParser
from stream.pictures import read_picture

HEIGHTS = (32, 48, 64, 96, 160, 320)
FRAME = np.array([576, 768])


def framed(layer, scale, how, fill):
    small = cv2.resize(layer, None, fx=scale, fy=scale, interpolation=how)[: FRAME[0], : FRAME[1]]
    room = FRAME - small.shape[:2]
    (top, left), (bottom, right) = room // 2, room - room // 2
    return cv2.copyMakeBorder(small, top, bottom, left, right, cv2.BORDER_CONSTANT, value=fill)


def main(data):
    backend = open_backend("auto", Weights(), threads=1, cache=cache_folder())
    parser, scores = StillParser(backend, Weights()), {height: PartScore() for height in HEIGHTS}
    for path in sorted(data.glob("stills/atr/val/images/*")):
        picture = read_picture(path)
        truth = np.asarray(Image.open(path.parents[1] / "labels" / f"{path.stem}.png"))
        _, top, _, bottom = bounds(truth > 0)
        for height, score in scores.items():
            scale = height / (bottom - top)
            found = parser.parse(framed(picture, scale, cv2.INTER_AREA, (114,) * 3))
            score.add(found, framed(truth, scale, cv2.INTER_NEAREST_EXACT, NOT_LABELLED))
    rows = {
        "height": [f"{height:5}" for height in HEIGHTS],
        "silhouette IoU": [f"{score.silhouette_iou:.3f}" for score in scores.values()],
        "part F1": [f"{score.f1:.3f}" for score in scores.values()],
    }
    for part, name in enumerate(NAMES):
        rows[name] = [f"{score.f1_by_class[part]:.3f}" for score in scores.values()]
    print("\n".join(f"{name:16}{'  '.join(row)}" for name, row in rows.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
