"""Which GPU back ends this machine can run, and which is the fastest. It never imports torch."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from engines.backends.builds import CHECKED, build_folder, make
from engines.backends.gpu import driver
from engines.errors import Unusable
from engines.weights import Weights

log = logging.getLogger(__name__)

MODULES = {"tensorrt": ("cupy", "torch_tensorrt"), "cuda": ("cupy",)}
"""What each GPU back end imports."""
LIBRARIES = ("cupy-cuda13x", "nvidia-cudnn-cu13", "torch-tensorrt", "tensorrt-cu13")


@dataclass(frozen=True)
class Passed:
    """A build that has agreed with eager torch."""

    name: str
    folder: Path
    difference: float
    ms_per_frame: float
    """Of the networks alone, in a batch of frames with six people each."""


def library_versions() -> dict[str, str]:
    versions = {}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def obstacle(name: str) -> str | None:
    """Why there is no point in trying that back end here."""
    try:
        driver.gpus()
    except Unusable as error:
        return str(error)
    if missing := [module for module in MODULES[name] if not find_spec(module)]:
        return f"{missing[0]} is missing (pip install 'svp-stream[gpu]')"
    return None


def passed(name: str, weights: Weights, cache: Path) -> Passed:
    """For the first visible GPU. Raises `Unusable` with the reason if it may not serve."""
    if why := obstacle(name):
        raise Unusable(f"--backend {name} cannot run: {why}; or use --backend openvino")
    facts = [driver.gpus()[0].name, driver.cuda_version(), *library_versions().values()]
    sources = (path for path in Path(__file__).parent.iterdir() if path.is_file())
    folder = build_folder(name, weights, cache, facts, sources)
    make(folder, "engines.backends.gpu.trial", weights, name)
    return Passed(name, folder, **json.loads((folder / CHECKED).read_text()))


def fastest(weights: Weights, cache: Path) -> tuple[Passed | None, str]:
    """What `auto` takes, if not the CPU's back end, and why."""
    if why := obstacle("cuda"):
        return None, why
    able, notes = [], []
    for name in MODULES:
        try:
            if why := obstacle(name):
                raise Unusable(why)
            able.append(build := passed(name, weights, cache))
            notes.append(f"{name} takes {build.ms_per_frame:.2f} ms a frame")
        except Unusable as error:
            notes.append(f"{name} is out: {error}")
    return min(able, key=lambda build: build.ms_per_frame, default=None), "; ".join(notes)


def choose(name: str, weights: Weights, cache: Path) -> Passed | None:
    """The build that is to serve for `--backend NAME`, if that is a GPU's."""
    if name != "auto":
        return passed(name, weights, cache) if name in MODULES else None
    best, why = fastest(weights, cache)
    with suppress(Unusable):  # Without a driver there was no choice, and nothing to explain.
        driver.cuda_version()
        log.info("The back end is %s: %s", best.name if best else "openvino", why)
    return best
