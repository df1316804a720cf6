"""Every picture that leaves a worker starts here, so that none can skip its redaction."""

import time

import cv2
import numpy as np

from engines.arrays import Picture, Size
from engines.geometry import areas, intersections
from nodes.paint import overlay
from nodes.redact import Cover, Redactor, is_sure, suspects
from nodes.svp import Parse
from nodes.worker.pipeline import Parsed
from stream.clock import RateLimit
from stream.messages import Preview, StartCamera, Thumbnail

WATCH_SECONDS, PREVIEWS_PER_SECOND = 3, 10
THUMBNAIL_HEIGHT = 160
BETTER = 1.25
"""How much better than a track's last thumbnail the next must be."""
FORGET_SECONDS = 30


def jpeg(picture: Picture) -> bytes:
    bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def scaled(picture: Picture, scale: float) -> Picture:
    size = Size(*(max(round(side * scale), 1) for side in picture.shape[:2]))
    return cv2.resize(
        picture, size[::-1], interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
    )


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
        picture = self.picture()
        if self.thumbnail_style == "blurred":  # Everyone's head, since others may be in the crop.
            picture = Cover.of(
                suspects(self.parsed.parses, self.parsed.detections, "heads"),
                Size(*picture.shape[:2]),
            ).blur(picture)
        thumbnails = []
        for parse in better:
            left, top, right, bottom = parse.crop.region.clip(0).astype(int)
            cut = picture[top : bottom + 1, left : right + 1]
            small = scaled(cut, min(THUMBNAIL_HEIGHT / max(cut.shape[:2]), 1))
            thumbnails.append(Thumbnail(self.camera, parse.crop.person.track, jpeg(small)))
        return thumbnails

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
