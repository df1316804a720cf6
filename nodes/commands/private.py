"""A file of personal data that a command writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from stream.errors import BadInput, Failure, cause_of


@contextmanager
def private_file(path: Path, *, overwrite: bool) -> Iterator[IO[bytes]]:
    """It appears only when it is whole, and only its owner can read it."""
    if path.exists() and not (overwrite and path.is_file()):
        raise BadInput(f"{path} exists; choose another name, or add --overwrite")
    try:
        private = TemporaryDirectory(prefix=".svp-", dir=path.parent)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {cause_of(error)}; choose another place") from error
    try:
        with private as folder:
            partial = Path(folder, "partial")
            partial.touch(0o600)
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
    except OSError as error:
        raise Failure(f"cannot write {path}: {cause_of(error)}; choose another place") from error
