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

    def fill(self) -> None:
        """If there is room. With noise, since a file system may compress zeros away."""
        if not self.path.exists():
            with suppress(OSError):
                write_whole(self.path, random.randbytes(RESERVE_BYTES))

    @contextmanager
    def at_hand(self) -> Iterator[None]:
        """Its room is free meanwhile, if the disk has no other."""
        with suppress(OSError):
            if shutil.disk_usage(self.path.parent).free < RESERVE_BYTES:
                self.path.unlink()
        try:
            yield
        finally:
            self.fill()
