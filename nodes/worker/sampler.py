"""Chooses what AdaptNet gets to see of a camera, and notices when its scene has changed."""

from collections import deque

import numpy as np

from engines.backends.host import cut
from engines.geometry import fit_area
from engines.namer import is_monochrome
from nodes.background import Still, view_size
from nodes.svp import Parse
from nodes.worker.pipeline import Parsed
from nodes.worker.scene import Scene
from stream.clock import RateLimit
from stream.messages import Packed, Sample, SampledCrop, SampledFrame

FILE_STEP, FILE_TEACHER_STEP = 5, 10
"""In frames. A file has only its own length to learn in."""
LIVE_PER_SECOND = 1
MAX_CROPS = 3
TEACHER_GAIN = (640 * 480) / (512 * 384)
"""The teacher sees this many times the detector's pixels."""


class Sampler:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.order, self.limit = scene, scene.order, RateLimit(LIVE_PER_SECOND)
        self.is_invited = False
        """AdaptNet has time for one sample of this live camera."""
        self.frames = self.taken = self.changes = self.epoch = 0
        self.is_grey: bool | None = None
        self.greys: deque[bool] = deque(maxlen=3)

    def choose(self, parsed: Parsed) -> Sample | None:
        number, self.frames = self.frames, self.frames + 1
        is_live = self.order.source.is_live
        sample = Sample(camera=self.order.camera, scene=self.changes, waiting=not is_live)
        if self._has_changed(parsed):
            sample.scene = self.changes = self.changes + 1
            return sample
        if not is_live and number % FILE_STEP:
            return None
        if is_live and not (self.is_invited and self.limit.admits(parsed.frame.pts_seconds)):
            return None
        self.is_invited, sample.crops = False, self._crops(parsed)
        if is_live or number % FILE_TEACHER_STEP == 0:
            sample.frame = self._frame(parsed)
        return sample

    def _has_changed(self, parsed: Parsed) -> bool:
        """The camera has moved, the light has jumped, or infrared has come on or gone off."""
        epoch, was_grey, self.epoch = self.epoch, self.is_grey, parsed.still.epoch
        if parsed.overview is not None:
            self.greys.append(is_monochrome(parsed.overview))
            if len(set(self.greys)) == 1:
                self.is_grey = self.greys[0]
        return epoch not in (0, self.epoch) or was_grey not in (None, self.is_grey)

    def _crops(self, parsed: Parsed) -> list[SampledCrop]:
        """The people in view take turns. Only a fused parse knows more than the head does."""
        if parsed.heads["parser"] is not self.scene.heads["parser"]:
            return []  # AdaptNet would take them for the work of the head that serves by now.
        usable = deque(each for each in parsed.parses if _is_usable(each))
        usable.rotate(-self.taken)
        self.taken += MAX_CROPS
        return [_crop(parse, parsed.still) for parse in list(usable)[:MAX_CROPS]]

    def _frame(self, parsed: Parsed) -> SampledFrame:
        raster, pixels = parsed.raster, self.order.detector_pixels
        size, larger = (fit_area(raster.size, round(n)) for n in (pixels, pixels * TEACHER_GAIN))
        whole, backend = np.array([raster.extent]), self.scene.models.backend
        (view,), (picture,) = backend.fetch(
            backend.resample([raster], whole, size), backend.resample([raster], whole, larger)
        )
        scale = np.divide(size.limits, raster.size.limits)
        people = [*(each.crop.person for each in parsed.parses), *parsed.ignored]
        return SampledFrame(
            view=Packed.of(view),
            picture=Packed.of(picture),
            tracked={each.track: (each.box * scale).tolist() for each in people},
            threshold=self.order.threshold,
        )


def _is_usable(parse: Parse) -> bool:
    return bool(parse.crop.window and parse.crop.person.seen and not parse.crop.is_small)


def _crop(parse: Parse, still: Still) -> SampledCrop:
    crop, picture = parse.crop, still.raster.size
    rows = (crop.region[3] - crop.region[1]) * view_size(picture).height / picture.height
    return SampledCrop(
        track=crop.person.track,
        pixels=Packed.of(parse.pixels),
        logits=Packed.of(parse.logits.astype(np.float16)),
        still=Packed.of(cut(still.raster, crop.region, crop.size)),
        still_detail=1 if view_size(picture) == picture else float(rows / crop.size.height),
    )
