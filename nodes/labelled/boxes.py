"""True boxes: MOTChallenge's rows for a video, and YOLO's for a picture."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from engines.arrays import Array, Boxes, Floats, Size
from engines.geometry import to_corners
from stream.errors import BadInput

YOLO_COLUMNS = 5, 6, 39, 56
"""A box alone, with its score, or with 17 keypoints of two or three numbers."""
YOLO_ROW = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+\d.e]+){4}")


@dataclass(frozen=True)
class TrueBoxes:
    boxes: Boxes
    tracks: Array
    required: Array


def _rows(path: Path, form: str) -> Floats:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {path}: save it as UTF-8 text") from error
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        if cells := re.findall(r'[^\s,;"]+', line.replace(",", ".") if ";" in line else line):
            try:
                rows.append([float(cell) for cell in cells])
                is_whole = len(rows[0]) == len(cells) >= len(form.split())
                if not (is_whole and np.isfinite(rows[-1]).all()):
                    raise ValueError
            except ValueError:
                raise BadInput(f"{path}, line {number}: write each row as {form}") from None
    return np.array(rows) if rows else np.zeros((0, len(form.split())))


@dataclass(frozen=True)
class Tracks:
    path: Path
    rows: Floats
    """In the order of their frames, and stored by column so that those can be searched."""

    @classmethod
    def read(cls, path: Path) -> Tracks:
        rows = _rows(path, "frame, track, left, top, width, height")
        if len(rows) == 0 or rows[:, 0].min() < 1:
            raise BadInput(f"{path} has no rows, or a frame below 1; number the frames from 1")
        if rows.shape[1] == 9 and len(np.unique(rows[rows[:, 6] != 0, 7])) > 1:
            raise BadInput(f"{path} has several classes in column 8; keep only the people's rows")
        return cls(path, np.asfortranarray(rows[rows[:, 0].argsort(stable=True)]))

    @cached_property
    def are_numbered(self) -> bool:
        """Rows of detections have -1 for every track."""
        return bool((self.rows[:, 1] >= 0).all())

    def at(self, frame: int) -> TrueBoxes:
        """`frame` counts from 0, and the rows from 1."""
        rows = self.rows[slice(*self.rows[:, 0].searchsorted([frame + 1.0, frame + 2.0]))]
        required = (rows[:, 6:7] != 0).all(1)
        if rows.shape[1] == 9:  # A negative visibility is unknown.
            required &= (rows[:, 8] >= 0.5) | (rows[:, 8] < 0)
        boxes = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])
        return TrueBoxes(boxes, rows[:, 1].astype(int), required)


def starts_as_yolo(path: Path) -> bool:
    """Unlike the notes and lists that come with a set. An empty file is YOLO's for nobody."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            start = file.read(200)
    except OSError:
        return True  # Reading it will say what is wrong.
    return not start.strip() or bool(YOLO_ROW.match(start))


def yolo_rows(path: Path) -> Floats:
    """Each with its class first. People are class 0."""
    rows = _rows(path, "0 cx cy w h")
    if rows.shape[1] not in YOLO_COLUMNS:
        raise BadInput(f"{path} has outlines or turned boxes; export it as rows of 0 cx cy w h")
    if (rows[rows[:, 0] == 0, 1:5] > 1.5).any():
        raise BadInput(f"{path} has boxes in pixels; give them as shares of the picture, 0 to 1")
    return rows


def read_yolo(path: Path, size: Size) -> TrueBoxes:
    rows = yolo_rows(path)
    boxes = to_corners(rows[rows[:, 0] == 0, 1:5]) * size.limits
    return TrueBoxes(boxes, np.arange(len(boxes)), np.ones(len(boxes), bool))
