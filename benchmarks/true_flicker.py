"""The flicker of clips' true silhouettes, which is about the least that an outline can score.

    python benchmarks/true_flicker.py CLIP...

A pixel that is not labelled, as on the masks' rims, takes the class of the nearest that is.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from engines.arrays import Size
from engines.scoring import Flicker
from nodes.labelled.folders import open_labelled
from nodes.labelled.legend import silhouette_of
from stream.recording import read_recording


def filled(mask):
    to_scene, to_person = (
        cv2.distanceTransform(np.uint8(mask != kind), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        for kind in (0, 1)
    )
    return np.uint8(to_person < to_scene)


def main(paths):
    with open_labelled(paths, silhouettes=True) as found:
        for clip in found.clips:
            flicker = Flicker()
            for frame in read_recording(clip.video):
                if label := clip.labels.get(frame.number):
                    flicker.add(frame.picture, filled(silhouette_of(label.read(Size(*frame.size)))))
                else:
                    flicker.last = None
            print(f"{clip.name}: {flicker.share:.3f}")


if __name__ == "__main__":
    main([Path(each).resolve() for each in sys.argv[1:]])
