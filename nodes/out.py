"""The `--out` folder, in which nothing is overwritten unasked."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stream.errors import BadInput, Failure, cause_of

OUTPUTS = ("results.jsonl", "labels", "overlay.mp4")
"""What a camera's folder may hold."""


def prepare(out: Path, outputs: Iterable[Path], *, overwrite: bool) -> None:
    """Make sure that `out` can be written to, and that `outputs` may be."""
    earlier = [path for path in outputs if path.exists()]
    if earlier and not overwrite:
        raise BadInput(f"{earlier[0]} exists; choose another --out, or add --overwrite")
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise BadInput(f"cannot write to {out}: {cause_of(error)}; choose another --out") from error


def clear_labels(folder: Path) -> None:
    """An earlier run's label pictures, and their folder unless the user keeps something in it."""
    for path in folder.glob("*.png"):
        if re.fullmatch(r"\d{6,}", path.stem):
            path.unlink()
    with suppress(OSError):
        folder.rmdir()


def keep_inputs(inputs: Iterable[Path], outputs: list[Path]) -> None:
    """Not even --overwrite may destroy what is being read."""
    doomed = {path.resolve() for path in outputs}
    for path in inputs:
        if doomed & {path.resolve(), *path.resolve().parents}:
            raise BadInput(f"{path} would be overwritten by its own results; choose another --out")


@contextmanager
def writing_to(out: Path | None) -> Iterator[None]:
    """Around a command's work, so that a full disk is one line."""
    try:
        yield
    except OSError as error:
        path = str(error.filename or out).removeprefix("file:")  # As FFmpeg is given it.
        raise Failure(f"cannot use {path}: {cause_of(error)}") from error
