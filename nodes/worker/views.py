"""Every picture that leaves a worker starts here, so that none can skip its redaction."""

import time
from collections.abc import Iterator

import cv2
import numpy as np

from engines.arrays import Box, Picture, Raster, Size
from engines.backends.host import cut
from engines.geometry import areas, intersections, scaled_size
from nodes.paint import overlay
from nodes.redact import Cover, Redactor, is_sure, suspects
from nodes.svp import Parse
from nodes.worker.pipeline import Parsed
from nodes.worker.raster import raster_of
from stream.clock import RateLimit
from stream.frames import Frame
from stream.messages import Preview, StartCamera, Thumbnail

WATCH_SECONDS, PREVIEWS_PER_SECOND = 3, 10
THUMBNAIL_HEIGHT = 160
BLUR_HEIGHT = 240
"""A blur keeps no more of a whole picture than of a copy this tall."""
BETTER = 1.25
"""How much better than a track's last thumbnail the next must be."""
FORGET_SECONDS = 30


def jpeg(picture: Picture) -> bytes:
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def scaled(picture: Picture, scale: float) -> Picture:
    size = scaled_size(picture.shape[:2], scale)
    return cv2.resize(
        picture, size[::-1], interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
    )


def _on_host(frame: Frame) -> Raster:
    """In this process's memory and, unless it was decoded on a GPU, not converted to RGB."""
    return Raster.of(frame.picture) if frame.image.on_gpu else raster_of(frame.image)


def cut_out(raster: Raster, regions: list[Box], covers: list[Cover]) -> Iterator[Picture]:
    """A thumbnail of each region, blurred under any of the covers."""
    if covers:
        grid = np.any([cover.grid for cover in covers], axis=0)
        mask = Raster((grid * np.uint8(255),), raster.size)
        shrink = min(BLUR_HEIGHT / raster.size.height, 1)
        all_over = Cover(np.ones_like(grid), shrink * max(cover.tallest for cover in covers))
        whole = cut(raster, np.array(raster.extent), scaled_size(raster.size, shrink))
        blurred = Raster((all_over.blur(whole),), raster.size)
    for overhanging in regions:
        region = overhanging.clip(0, raster.extent[2:] * 2)
        sides = (region[2:] - region[:2])[::-1].clip(1).tolist()
        # Sampling skips pixels, so the last halving is left to an average.
        picture = cut(raster, region, scaled_size(sides, min(2 * THUMBNAIL_HEIGHT / max(sides), 1)))
        picture = scaled(picture, min(THUMBNAIL_HEIGHT / max(picture.shape[:2]), 1))
        if covers:
            size = Size(*picture.shape[:2])
            cv2.copyTo(cut(blurred, region, size), cut(mask, region, size), picture)
        yield picture


class Views:
    """One camera's. Call `update` with each frame, and then ask for what is wanted of it."""

    def __init__(self, order: StartCamera) -> None:
        self.camera, self.thumbnail_style = order.camera, order.thumbnails
        self.redactor = None if order.redact == "none" else Redactor(order.redact)
        self.cover: Cover | None = None
        self.watched_until, self.width, self.limit = 0.0, 0, RateLimit(PREVIEWS_PER_SECOND)
        self.best: dict[int, tuple[float, float]] = {}
        """By track: the merit of its last thumbnail, and when it was last seen."""

    def watch(self, width: int) -> None:
        self.watched_until, self.width = time.monotonic() + WATCH_SECONDS, width

    def update(self, parsed: Parsed) -> None:
        self.parsed, frame = parsed, parsed.frame
        if self.redactor:
            assert parsed.glance is not None
            self.cover = self.redactor.update(
                parsed.glance,
                Size(*frame.size),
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
        scale = min(self.width / self.parsed.result.width, 1)
        return [
            Preview(
                self.camera,
                jpeg(overlay(scaled(self.picture(), scale), self.parsed.result.people, scale)),
            )
        ]

    def thumbnails(self) -> list[Thumbnail]:
        if self.thumbnail_style == "none" or not (better := self._better()):
            return []
        parsed, covers = self.parsed, [self.cover] if self.cover else []
        raster = _on_host(parsed.frame)
        if self.thumbnail_style == "blurred":  # Everyone's head, since others may be in the crop.
            heads = suspects(parsed.parses, parsed.detections, "heads")
            covers.append(Cover.of(heads, raster.size))
        regions = [parse.crop.region for parse in better]
        return [
            Thumbnail(self.camera, parse.crop.person.track, jpeg(picture))
            for parse, picture in zip(better, cut_out(raster, regions, covers), strict=True)
        ]

    def _better(self) -> list[Parse]:
        """A person is shown best when they are near, surely detected, and overlap nobody."""
        parses, seconds = self.parsed.parses, self.parsed.frame.pts_seconds
        self.best = {
            track: best for track, best in self.best.items() if seconds - best[1] < FORGET_SECONDS
        }
        boxes = np.reshape([parse.crop.person.box for parse in parses], (-1, 4))
        crowding = (intersections(boxes, self.parsed.detections.boxes).sum(1) / areas(boxes)).clip(
            1
        )
        better = []
        for parse, crowded in zip(parses, crowding.tolist(), strict=True):
            person = parse.crop.person
            merit = (person.box[3] - person.box[1]) * (1 if is_sure(person) else 0.3) / crowded**2
            last, _ = self.best.get(person.track, (0, 0))
            if is_better := merit > BETTER * last:
                better.append(parse)
            self.best[person.track] = merit if is_better else last, seconds
        return better
