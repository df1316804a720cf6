"""The networks that a worker's cameras share."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from engines.arrays import Raster, Resident, Size
from engines.backends import Backend, open_backend
from engines.geometry import fit_area
from engines.weights import Weights, flat
from nodes.detect import Finder, find_people
from nodes.svp import Crop, Subject, Svp
from nodes.track import Tracked
from nodes.worker.nvdec import checked_gpu
from stream.messages import Launch

BLANK = Raster.of(np.zeros((8, 8, 3), np.uint8))
WARM_UP_CROPS = 7
"""Split into batches, these leave one of each size."""


@dataclass(frozen=True)
class Models:
    backend: Backend
    heads: Mapping[str, Resident]
    """The base heads, by network."""
    fusion: bool = True
    hub: Finder | None = None
    """A user's own detector, in place of ours."""

    @classmethod
    def of(cls, backend: Backend, weights: Weights, *, fusion: bool = True) -> Models:
        heads = {name: backend.place(flat(weights.head(name))) for name in ("detector", "parser")}
        return cls(backend, heads, fusion)

    @classmethod
    def load(cls, launch: Launch) -> Models:
        weights = Weights(Path(launch.weights))
        backend = open_backend(launch.backend, weights, cache=Path(launch.cache))
        backend.gpu = checked_gpu(backend)
        models = cls.of(backend, weights, fusion=launch.fusion)
        if not launch.detector:
            return models
        from engines.hub import HubDetector  # It needs torch, which the default path does without.

        # The threads of a GPU's worker are no share of the cores, so there it may use them all.
        threads = launch.threads if backend.frames_at_once == 1 else 0
        hub = HubDetector(launch.detector, cache=Path(launch.cache), threads=threads)
        return replace(models, hub=hub)

    def warm_up_detector(self, picture: Size, pixels: int) -> None:
        size = fit_area(picture, pixels)
        if self.hub:
            self.hub.find(BLANK.planes[0], size, 1)
        else:
            find_people(self.backend, [BLANK], [self.heads["detector"]], size, 1)

    def warm_up_parser(self, size: Size) -> None:
        """Compile for this crop size, so that no frame has to wait for it."""
        box = np.array([0.0, 0, 8, 8])
        person = Tracked(0, box, 1)
        crops = [Crop(person, size, box, None, deque(maxlen=1)) for _ in range(WARM_UP_CROPS)]
        for window in (None, (1, 1))[: 1 + self.fusion]:
            Svp(self.backend).alone(
                [Subject(replace(c, window=window), BLANK, self.heads["parser"]) for c in crops]
            )
