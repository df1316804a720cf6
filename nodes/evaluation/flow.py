"""The learned flow against DIS, on pairs of pictures whose true flow is known."""

import zipfile
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from engines.arrays import Floats, Picture
from engines.geometry import MEDIUM
from engines.scoring import dis_flow, end_point_error
from engines.variants import LEARNED, Pieces
from nodes.evaluation.scores import SetScores
from stream.errors import BadInput
from stream.pictures import read_picture


def read_pair(folder: Path) -> tuple[Picture, Picture, Floats]:
    try:
        first, second = (read_picture(next(folder.glob(f"{i}.*"))) for i in (0, 1))
        truth = np.load(folder / "flow.npz")["flow"].astype(np.float32)
        if not first.shape[:2] == second.shape[:2] == truth.shape[:-1] or truth.shape[-1] != 2:
            raise ValueError
    except (StopIteration, OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise BadInput(
            f"cannot read {folder}: it needs pictures 0 and 1, and a flow.npz of their size"
        ) from error
    return first, second, truth


def learned_flow(pieces: Pieces, current: Picture, earlier: Picture) -> Floats:
    """The flow head knows only crops, so a picture is cut into tiles of a crop's size."""
    height, width = current.shape[:2]
    padding = (0, -height % MEDIUM.height), (0, -width % MEDIUM.width), (0, 0)
    pair = [np.pad(each, padding, "edge") for each in (current, earlier)]
    flow = np.zeros((*pair[0].shape[:2], 2), np.float32)
    for top, left in product(range(0, height, MEDIUM.height), range(0, width, MEDIUM.width)):
        tile = np.s_[top : top + MEDIUM.height, left : left + MEDIUM.width]
        half = pieces.flow(LEARNED, *(pieces.see(each[tile]) for each in pair))
        flow[tile] = 2 * cv2.resize(half[0].permute(1, 2, 0).numpy(), MEDIUM[::-1])
    return flow[:height, :width]


def measure_flow(folder: Path, pieces: Pieces) -> SetScores:
    first, second, truth = read_pair(folder)
    ours, dis = (
        round(end_point_error(flow(first, second), truth), 4)
        for flow in (partial(learned_flow, pieces), dis_flow)
    )
    return SetScores(folder.resolve().name, 2, end_point_error=ours, dis_end_point_error=dis)
