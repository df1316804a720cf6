"""Who searched, held, exported or deleted what, and when."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from nodes.state.folder import append_whole
from stream.errors import Failure, cause_of

FORMAT = 1
MONTHS = 13


class Audit:
    """JSON lines, in a file for each month. It is no table, so a search never waits for a writer."""

    def __init__(self, state: Path) -> None:
        self.folder = state / "audit"

    def record(self, who: str, action: str, what: dict[str, Any], count: int) -> None:
        """Call it first: what cannot be logged is not done."""
        now = datetime.now(UTC)
        entry = {"time": now, "who": who, "action": action, "what": what, "count": count}
        path = self.folder / f"{now:%Y-%m}.jsonl"
        try:
            self.folder.mkdir(0o700, exist_ok=True)
            with open(path, "ab", 0, opener=partial(os.open, mode=0o600)) as file:
                append_whole(file, msgspec.json.encode({"format": FORMAT} | entry) + b"\n")
        except OSError as error:
            raise Failure(
                f"cannot write {path}: {cause_of(error)}; no {action} is done unlogged"
            ) from error

    def lines(self) -> Iterator[bytes]:
        """Oldest first."""
        try:
            for path in self._files():
                with path.open("rb") as file:
                    yield from file
        except PermissionError as error:
            raise Failure(
                f"cannot read {error.filename}: permission denied; check its owner"
            ) from error

    def prune(self) -> None:
        for path in self._files()[:-MONTHS]:
            path.unlink()

    def _files(self) -> list[Path]:
        paths = self.folder.iterdir() if self.folder.exists() else ()
        return sorted(path for path in paths if path.suffix == ".jsonl")
