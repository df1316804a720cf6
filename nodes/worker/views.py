"""Every picture that is shown or stored starts here, so that none can skip its redaction."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import compress

import cv2
import numpy as np

from engines.arrays import Box, Boxes, Picture, Raster, Size
from engines.backends import Backend
from engines.backends.host import cut
from engines.geometry import scaled_size
from nodes.faceless import faceless, likely_heads
from nodes.motion import GRID
from nodes.paint import overlay
from nodes.redact import Cover, Redactor
from nodes.svp import Parse
from nodes.worker.pipeline import Parsed
from nodes.worker.portraits import Portraits
from stream.clock import RateLimit
from stream.messages import Preview, StartCamera, Thumbnail

WATCH_SECONDS, PREVIEWS_PER_SECOND = 3, 10
THUMBNAIL_HEIGHT = 160


def jpeg(picture: Picture) -> bytes:
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def cut_out(
    backend: Backend, raster: Raster, regions: Boxes, sizes: list[Size], cover: Cover | None
) -> Iterator[Picture]:
    """Each region at its size, blurred under the cover. No more than that leaves a GPU."""
    # Sampling skips pixels, so the last halving is left to an average.
    cuts = [
        backend.resample([raster], region[None], scaled_size(size, _oversampling(region, size)))
        for region, size in zip(regions, sizes, strict=True)
    ]
    whole = backend.resample([raster], np.array([raster.extent]), GRID) if cover else ()
    glimpse, *pieces = backend.fetch(whole, *cuts)
    if cover:
        blurred = Raster((cv2.resize(cover.coarse(glimpse[0]), GRID[::-1]),), raster.size)
        mask = Raster((cover.grid * np.uint8(255),), raster.size)
    for region, size, (piece,) in zip(regions, sizes, pieces, strict=True):
        picture = cv2.resize(piece, size[::-1])
        if cover:
            cv2.copyTo(cut(blurred, region, size), cut(mask, region, size), picture)
        yield picture


def _oversampling(region: Box, size: Size) -> int:
    return 2 if region[3] - region[1] > 1.5 * size.height else 1


class Views:
    """One camera's. Call `update` with each frame, and then ask for what is wanted of it."""

    def __init__(self, order: StartCamera, backend: Backend) -> None:
        self.camera, self.thumbnail_style, self.backend = order.camera, order.thumbnails, backend
        self.redactor = None if order.redact == "none" else Redactor(order.redact)
        self.cover: Cover | None = None
        self.watched_until, self.width, self.limit = 0.0, 0, RateLimit(PREVIEWS_PER_SECOND)
        self.portraits = Portraits()

    def watch(self, width: int) -> None:
        self.watched_until, self.width = time.monotonic() + WATCH_SECONDS, width

    def update(self, parsed: Parsed) -> None:
        self.parsed, frame = parsed, parsed.frame
        if self.redactor:
            assert parsed.glance is not None
            self.cover = self.redactor.update(
                parsed.glance,
                parsed.raster.size,
                parsed.parses,
                parsed.detections,
                frame.pts_seconds,
                parsed.ignored,
            )

    def picture(self) -> Picture:
        return (
            self.cover.blur(self.parsed.frame.picture) if self.cover else self.parsed.frame.picture
        )

    def previews(self) -> list[Preview]:
        now = time.monotonic()
        if now > self.watched_until or not self.limit.admits(now):
            return []
        raster = self.parsed.raster
        scale = min(self.width / raster.size.width, 1)
        whole, size = np.array([raster.extent]), scaled_size(raster.size, scale)
        (picture,) = cut_out(self.backend, raster, whole, [size], None)
        picture = self.cover.blur(picture) if self.cover else picture
        return [Preview(self.camera, jpeg(overlay(picture, self.parsed.result.people, scale)))]

    def thumbnails(self) -> list[Thumbnail]:
        if self.thumbnail_style == "none" or not (better := self._better()):
            return []
        parsed, raster = self.parsed, self.parsed.raster
        regions = np.clip([parse.crop.region for parse in better], 0, raster.size.limits)
        sizes = [
            scaled_size(sides, min(THUMBNAIL_HEIGHT / max(sides), 1))
            for sides in (regions[:, 2:] - regions[:, :2])[:, ::-1].clip(1).tolist()
        ]
        pictures = cut_out(self.backend, raster, regions, sizes, self.cover)
        if self.thumbnail_style == "blurred":
            heads = likely_heads(parsed.parses, parsed.detections)
            pictures = map(partial(faceless, heads=heads), pictures, regions, better, strict=True)
        return [
            Thumbnail(self.camera, parse.crop.person.track, jpeg(picture))
            for parse, picture in zip(better, pictures, strict=True)
        ]

    def _better(self) -> list[Parse]:
        parsed = self.parsed
        people, seconds = [parse.crop.person for parse in parsed.parses], parsed.frame.pts_seconds
        chosen = self.portraits.better(people, parsed.detections.boxes, self.cover, seconds)
        return list(compress(parsed.parses, chosen))
