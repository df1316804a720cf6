"""Room that is set aside on the state's disk, since deleting sightings needs some too."""

import random
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nodes.state.folder import write_whole

RESERVE_BYTES = 2 << 20


class Reserve:
    def __init__(self, state: Path) -> None:
        self.path = state / "reserve"

    @property
    def is_needed(self) -> bool:
        try:
            return shutil.disk_usage(self.path.parent).free < RESERVE_BYTES
        except OSError:
            return False

    def fill(self) -> None:
        """If there is room. With noise, since a file system may compress zeros away."""
        if not self.path.exists():
            with suppress(OSError):
                write_whole(self.path, random.randbytes(RESERVE_BYTES))

    @contextmanager
    def spent(self) -> Iterator[None]:
        self.path.unlink(missing_ok=True)
        try:
            yield
        finally:
            self.fill()
