"""The nodes, joined into one pipeline from a batch of frames, of any cameras, to their parses.

A batch goes through three steps: `follow` finds its people, `describe` passes their crops through
the backbone, and `finish` fuses them. The first and the last take a camera's frames in order.
`follow` works in waves of one frame a camera, and asks the back end once for all that a wave needs.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from engines.arrays import Array, Picture, Raster, Resident, Rows, Size
from engines.geometry import fit_area
from nodes import motion
from nodes.background import Still, view_size
from nodes.batches import by_kind, waves
from nodes.cadence import Plan
from nodes.colouring import Colours
from nodes.detect import Detections, detect, find_people, sift
from nodes.redact import FAINT_SCORE
from nodes.report import report
from nodes.svp import Described, Parse, Svp
from nodes.track import Tracked
from nodes.worker.models import Models
from nodes.worker.scene import Followed, Look, Scene, Shot
from stream.frames import Frame, timing
from stream.results import Result, to_json

OVERVIEW = Size(24, 32)


class Cropped(NamedTuple):
    followed: Followed
    described: list[Described]


@dataclass(frozen=True, kw_only=True)
class Parsed:
    camera: str
    frame: Frame
    raster: Raster
    heads: Mapping[str, Resident]
    """Those that served it."""
    detections: Detections
    ignored: list[Tracked]
    parses: list[Parse]
    still: Still
    glance: Array | None
    overview: Picture | None
    """The whole frame, tiny, if it was due to have its colours named."""
    colours: Mapping[int, Colours]
    batches: list[int]
    """How many crops went to the backbone at once. A batch's first frame has them all."""

    @cached_property
    def result(self) -> Result:
        """It is made by whoever first asks, so that the next batch need not wait for it."""
        with timing("encode", self.frame):
            return report(self.camera, self.frame, self.parses, self.colours)

    @cached_property
    def line(self) -> bytes:
        return to_json(self.result)


class Pipeline:
    """It has no state, so any thread may use it for any camera."""

    def __init__(self, models: Models) -> None:
        self.hub, self.backend, self.svp = models.hub, models.backend, Svp(models.backend)

    def run(self, shots: Sequence[Shot]) -> list[Parsed]:
        """Each camera's results are in order."""
        return self.finish(self.describe(self.follow(shots)))

    def one(self, scene: Scene, frame: Frame) -> Parsed:
        return self.run([scene.shot(frame)])[0]

    def follow(self, shots: Sequence[Shot]) -> list[Followed]:
        return [each for wave in waves(shots, lambda s: s.scene) for each in self._follow(wave)]

    def describe(self, batch: Sequence[Followed]) -> list[Cropped]:
        with timing("parse", *(each.shot.frame for each in batch)):
            described = iter(self.svp.describe([s for each in batch for s in each.subjects()]))
            return [Cropped(each, list(islice(described, len(each.crops)))) for each in batch]

    def finish(self, batch: Sequence[Cropped]) -> list[Parsed]:
        frames = [each.followed for each in batch]
        with timing("fuse", *(each.shot.frame for each in frames)):
            fused = self.svp.fuse([crop for each in batch for crop in each.described])
            due = [each.shot.raster for each in frames if each.names_colours]
            parses, pictures = self.svp.collect(fused, self._whole(due, OVERVIEW))
        overviews = dict(zip(due, pictures, strict=True))
        batches = list(Counter(crop.size for crop in parses).values())
        return [
            _parsed(
                each,
                [parses[crop] for crop in each.crops],
                overviews.get(each.shot.raster),
                batches if each is frames[0] else [],
            )
            for each in frames
        ]

    def _follow(self, wave: list[Shot]) -> list[Followed]:
        frames = [shot.frame for shot in wave]
        with timing("track", *frames):
            looks = self._look(wave)
            plans = [look.shot.scene.plan(look) for look in looks]
        due = [shot for shot, plan in zip(wave, plans, strict=True) if plan == Plan.DETECT]
        found = iter(by_kind(self._detect, due, _detector_settings))
        with timing("track", *frames):
            return [
                look.shot.scene.follow(look, plan, next(found) if plan == Plan.DETECT else None)
                for look, plan in zip(looks, plans, strict=True)
            ]

    def _look(self, wave: list[Shot]) -> list[Look]:
        glanced = {s.scene: s.raster for s in wave if s.scene.wants_glance(s)}
        viewed = {s.scene: s.raster for s in wave if s.scene.wants_view(s)}
        if not glanced and not viewed:
            return [Look(shot, None, None) for shot in wave]
        lumas, *views = self.backend.fetch(
            self._whole([Raster(r.planes[:1], r.size) for r in glanced.values()], motion.SAMPLED),
            *(self._whole([raster], view_size(raster.size)) for raster in viewed.values()),
        )
        glances = dict(zip(glanced, map(motion.glance, lumas), strict=True))
        pictures = {scene: view[0] for scene, view in zip(viewed, views, strict=True)}
        return [Look(shot, glances.get(shot.scene), pictures.get(shot.scene)) for shot in wave]

    def _detect(self, shots: list[Shot]) -> list[Detections]:
        size, weakest = _detector_settings(shots[0])
        with timing("detect", *(shot.frame for shot in shots)):
            if hub := self.hub:
                return [
                    detect(hub, each.frame.picture, each.scene.order.detector_pixels, weakest)
                    for each in shots
                ]
            rasters, heads = [s.raster for s in shots], [s.heads["detector"] for s in shots]
            return [
                sift(*each) for each in find_people(self.backend, rasters, heads, size, weakest)
            ]

    def _whole(self, rasters: list[Raster], size: Size) -> Rows:
        regions = np.array([raster.extent for raster in rasters])
        return self.backend.resample(rasters, regions, size) if rasters else ()


def _parsed(
    followed: Followed, parses: list[Parse], overview: Picture | None, batches: list[int]
) -> Parsed:
    scene, frame, raster, heads = followed.shot
    with timing("encode", frame):
        colours = scene.colouring.update(parses, overview)
    return Parsed(
        camera=scene.order.camera,
        frame=frame,
        raster=raster,
        heads=heads,
        detections=followed.detections,
        ignored=followed.ignored,
        parses=parses,
        still=followed.still,
        glance=followed.glance,
        overview=overview,
        colours=colours,
        batches=batches,
    )


def _detector_settings(shot: Shot) -> tuple[Size, float]:
    """The size of its input, and the weakest score to keep."""
    order = shot.scene.order
    return fit_area(shot.raster.size, order.detector_pixels), min(FAINT_SCORE, order.threshold)
