"""The paper's post-processing: a dense CRF (Krähenbühl and Koltun, 2011), dilation and erosion.

The libraries for it are no longer kept, and need a C++ compiler to install.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import sparse
from scipy.special import softmax

from engines.adaptnet.selection import BACKGROUND
from engines.arrays import Floats, Labels, Picture


@dataclass(frozen=True, kw_only=True)
class Crf:
    """Distances are shares of the picture's longer side."""

    appearance_weight: float = 4  # w^(1)
    appearance_distance: float = 0.04  # theta_alpha
    appearance_colour: float = 8  # theta_beta
    smoothness_weight: float = 2  # w^(2)
    smoothness_distance: float = 0.004  # theta_gamma
    iterations: int = 5


CRF = Crf()


class Appearance:
    """The Gaussian kernel between all pairs of pixels, on a sparse grid of position and colour.

    Each pixel joins its nearest cell, and the cells are blurred along each of the five axes.
    """

    def __init__(self, picture: Picture, distance: float, colour: float) -> None:
        # Joining, blurring and reading back spread a value by 0.82 of a cell.
        axes = [
            np.float32(0.82 / distance) * each for each in np.indices(picture.shape[:2], int, True)
        ]
        axes += [np.float32(0.82 / colour) * each for each in cv2.split(picture)]
        strides = [1 << 12 * axis for axis in range(len(axes))]
        keys = sum(axis.astype(np.int64) * s for axis, s in zip(axes, strides, strict=True))
        cells, self.cell_of = np.unique(np.ravel(keys), return_inverse=True)
        self.blurs = [self._blur(cells, stride) for stride in strides]
        self.mass = self._spread(np.bincount(self.cell_of))

    def mean(self, plane: Floats) -> Floats:
        """For each pixel, the mean of `plane` over the pixels that are near it and like it."""
        means = self._spread(np.bincount(self.cell_of, plane.ravel())) / self.mass
        return means.astype(np.float32)[self.cell_of].reshape(plane.shape)

    def _spread(self, values: Floats) -> Floats:
        for blur in self.blurs:
            values = blur @ values
        return values

    @staticmethod
    def _blur(cells: Floats, stride: int) -> sparse.csr_array:
        """The kernel (1, 2, 1) along one axis."""
        following = np.searchsorted(cells, cells + stride).clip(max=len(cells) - 1)
        (linked,) = np.nonzero(cells[following] == cells + stride)
        links = sparse.coo_array(
            (np.ones(len(linked)), (linked, following[linked])), (len(cells), len(cells))
        )
        return (links + links.T + 2 * sparse.eye_array(len(cells))).tocsr()


def mean_field(picture: Picture, logits: Floats) -> Floats:
    """New (classes, height, width) logits, under Potts terms on colour and position."""
    side = max(picture.shape[:2])
    appearance = Appearance(picture, CRF.appearance_distance * side, CRF.appearance_colour)
    refined = logits
    for _ in range(CRF.iterations):
        votes = [
            CRF.appearance_weight * appearance.mean(plane)
            + CRF.smoothness_weight
            * cv2.GaussianBlur(plane, (0, 0), CRF.smoothness_distance * side)
            for plane in softmax(refined, 0)
        ]
        refined = logits + votes
    return refined


def closed(labels: Labels) -> Labels:
    """Dilation, then erosion: each class gains the background's specks and cracks within it."""
    labels = labels.copy()
    for label in np.setdiff1d(labels, BACKGROUND).tolist():
        region = cv2.morphologyEx(
            (labels == label).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3))
        )
        labels[(region > 0) & (labels == BACKGROUND)] = label
    return labels
