"""Keeps a camera's track numbers from repeating within one state folder."""

import math
import time
from pathlib import Path

from nodes.state.folder import Stored

RESERVE = 10_000
"""The stored number runs this far ahead of the last one seen, so a crash skips some and repeats none."""
RETRY_SECONDS = 10


class TrackNumbers:
    def __init__(self, state: Path) -> None:
        self.reserved = Stored(state / "tracks.json", dict[str, int], {})
        self.last_seen: dict[str, int] = {}
        self.retry_at = math.inf

    def first(self, camera: str) -> int:
        """The number for a camera that is about to start to count from."""
        first = self.reserved.value.get(camera, 0) + 1
        self.see(camera, first - 1)
        return first

    def see(self, camera: str, track: int) -> None:
        self.last_seen[camera] = max(track, self.last_seen.get(camera, 0))
        if track > self.reserved.value.get(camera, 0) - RESERVE // 2:
            self.reserved.value[camera] = track + RESERVE
            self._save()
        elif time.monotonic() >= self.retry_at:
            self._save()

    def release(self, camera: str) -> None:
        """A camera that stopped in good order has used no number that was not seen."""
        self.reserved.value[camera] = self.last_seen[camera]
        self._save()

    def _save(self) -> None:
        self.retry_at = (
            math.inf if self.reserved.try_to_save() else time.monotonic() + RETRY_SECONDS
        )
