"""PASCAL VOC's 20 classes, with its ids, names and colours."""

import numpy as np

NAMES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
)

SYNONYMS = {
    "airplane": "aeroplane",
    "couch": "sofa",
    "dining table": "diningtable",
    "motorcycle": "motorbike",
    "potted plant": "pottedplant",
    "tv": "tvmonitor",
}
"""COCO's words for the same things."""

IDS = {name: NAMES.index(SYNONYMS.get(name, name)) for name in (*NAMES, *SYNONYMS)}

PALETTE = np.array(
    [
        [(n >> channel & 1) << 7 | (n >> channel + 3 & 1) << 6 for channel in range(3)]
        for n in range(len(NAMES))
    ],
    np.uint8,
)
"""RGB by class id."""
