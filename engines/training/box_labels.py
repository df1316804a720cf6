"""Step 1: the teacher's boxes for the sets that come with parts and no boxes."""

import json
from pathlib import Path

import numpy as np
from rich.progress import track

from engines.arrays import Size
from engines.drafts import drafting
from engines.hub import TEACHER, HubDetector
from engines.training.stills import PARSED_SETS, read_picture

LANDSCAPE, PORTRAIT = Size(height=352, width=480), Size(height=480, width=352)
"""Two sizes need two compilations, and DETR tolerates the stretch."""
MIN_SCORE = 0.3


def label_boxes(data: Path, work: Path) -> None:
    """Write `boxes.json`: rows of left, top, right, bottom, score by picture, relative to `data`."""
    teacher, rows = HubDetector(TEACHER), {}
    paths = [
        path for name in PARSED_SETS for path in sorted(data.glob(f"stills/{name}/*/images/*"))
    ]
    for path in track(paths, "Labelling boxes"):
        picture = read_picture(path)
        size = LANDSCAPE if picture.shape[1] >= picture.shape[0] else PORTRAIT
        rows[str(path.relative_to(data))] = np.column_stack(
            teacher.find(picture, size, MIN_SCORE)
        ).tolist()
    with drafting(work / "boxes.json") as draft:
        draft.write_text(json.dumps(rows))
