"""A back end's cached build, which a child process makes and checks against eager torch."""

import hashlib
import logging
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from engines.errors import Unusable
from engines.weights import Weights

log = logging.getLogger(__name__)

DEADLINE_SECONDS = 3600
CHECKED = "checked"
"""The file that a build's folder gains once it has agreed with eager torch."""


def build_folder(
    name: str, weights: Weights, cache: Path, facts: Sequence[str], sources: Iterable[Path]
) -> Path:
    """Its name changes with the weights, the networks' code, torch, and `facts` and `sources`."""
    engines = Path(__file__).parents[1]
    shapes = engines / "geometry.py", engines / "parts.py"
    code = sorted([*engines.glob("networks/*.py"), *shapes, *sources])
    named = " ".join([weights.digest(), version("torch"), *facts]).encode()
    key = hashlib.sha256(b"".join([named, *map(Path.read_bytes, code)]))
    return cache / f"{name}-{key.hexdigest()[:16]}"


def make(folder: Path, module: str, weights: Weights, *arguments: str) -> Path:
    """Have `module` fill the folder, unless it has. Workers that start together share one try."""
    if (folder / CHECKED).exists():
        return folder
    try:
        return _make(folder, module, weights, *arguments)
    except OSError as error:
        raise Unusable(
            f"cannot write to {folder.parent}: {str(error.strerror).lower()}; set XDG_CACHE_HOME"
        ) from error


def _make(folder: Path, module: str, weights: Weights, *arguments: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    asked_at, refusal = time.time(), folder / "refused"
    with FileLock(folder / "lock"):
        if (folder / CHECKED).exists():
            return folder
        if not (refusal.exists() and refusal.stat().st_mtime > asked_at):
            name = folder.name.partition("-")[0]
            log.info("Compiling the networks for %s on this machine. This happens once.", name)
            if (errors := _run(module, str(weights.folder), str(folder), *arguments)) is None:
                return folder
            refusal.write_text(errors)
        cause = refusal.read_text().strip().rpartition("\n")[2] or "it was interrupted"
        raise Unusable(f"cannot compile the networks: {cause}")


def _run(module: str, *arguments: str) -> str | None:
    """What it printed, if it failed."""
    command = [sys.executable, "-P", "-m", module, *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
    except subprocess.TimeoutExpired:
        return f"it did not end in {DEADLINE_SECONDS / 60:.0f} minutes; start again to go on"
    if done.returncode < 0:
        return f"signal {-done.returncode} ended it; 9 is usually a lack of memory"
    return done.stderr if done.returncode else None
