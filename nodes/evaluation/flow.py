"""The learned flow against DIS, on pairs of pictures whose true flow is known."""

import zipfile
from pathlib import Path

import cv2
import numpy as np
import torch

from engines.arrays import Floats, Picture
from engines.geometry import MEDIUM
from engines.networks.graphs import graphs
from engines.scoring import dis_flow, end_point_error
from engines.weights import Weights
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


class LearnedFlow:
    """The flow head knows only crops, so a picture is cut into tiles of a crop's size."""

    def __init__(self, weights: Weights) -> None:
        self.networks = graphs(weights)
        self.head = list(map(torch.tensor, weights.head("parser")))

    @torch.no_grad()
    def __call__(self, current: Picture, earlier: Picture) -> Floats:
        height, width = current.shape[:2]
        padding = (0, -height % MEDIUM.height), (0, -width % MEDIUM.width), (0, 0)
        pair = np.stack([np.pad(each, padding, "edge") for each in (current, earlier)])
        flow = np.zeros((*pair.shape[1:3], 2), np.float32)
        for top in range(0, height, MEDIUM.height):
            for left in range(0, width, MEDIUM.width):
                tile = np.s_[top : top + MEDIUM.height, left : left + MEDIUM.width]
                _, embeddings = self.networks["describe"](torch.tensor(pair[:, *tile]), *self.head)
                half = self.networks["fuse"].flow(*embeddings.chunk(2))[0].permute(1, 2, 0)
                flow[tile] = 2 * cv2.resize(half.numpy(), MEDIUM[::-1])
        return flow[:height, :width]


def measure_flow(folder: Path, learned: LearnedFlow) -> SetScores:
    first, second, truth = read_pair(folder)
    ours, dis = (
        round(end_point_error(flow(first, second), truth), 4) for flow in (learned, dis_flow)
    )
    return SetScores(folder.resolve().name, 2, end_point_error=ours, dis_end_point_error=dis)
