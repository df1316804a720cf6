"""`svp doctor`: what this machine has, and which back ends pass their check on it."""

import platform
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

import av

from engines.backends.builds import CHECKED
from engines.backends.gpu import choice, driver
from engines.errors import Unusable
from engines.weights import Weights
from nodes import machine
from nodes.commands.demo import CLIP
from stream.errors import BadInput, Failure
from stream.recording import read_recording

LIBRARIES = ("svp-stream", "torch", "openvino", "av", "opencv-python-headless", *choice.LIBRARIES)
CODECS = ("h264", "hevc", "mjpeg", "vp9", "av1")


def examine(weights: Weights) -> Iterator[tuple[str, str]]:
    """Each finding as it is made, since a back end may first have to be built.

    Raises `Failure` at the end if a back end that should work here does not.
    """
    yield "machine", f"{platform.platform(terse=True)}, {machine.cores()} cores"
    yield "python", platform.python_version()
    yield "libraries", ", ".join(f"{name} {_version(name)}" for name in LIBRARIES)
    yield "weights", f"{weights.digest()} in {weights.folder}"
    yield "cache", str(machine.cache_folder())
    yield from _gpus()
    known = ", ".join(codec for codec in CODECS if codec in av.codecs_available)
    yield "software decoding", f"FFmpeg {av.ffmpeg_version_info}: {known}"
    failed = []
    for name in ("NVDEC", "openvino", *choice.MODULES):
        try:
            yield name, _nvdec() if name == "NVDEC" else _backend(name, weights)
        except (Unusable, BadInput) as error:
            failed.append(name)
            yield name, f"FAILS: {error}"
    best, why = choice.fastest(weights, machine.cache_folder())
    yield "auto", f"{best.name if best else 'openvino'}, since {why}"
    if failed:
        raise Failure(f"{' and '.join(failed)} failed; the lines above say why")


def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "not installed"


def _gpus() -> Iterator[tuple[str, str]]:
    try:
        gpus = driver.gpus()
    except Unusable as error:
        yield "driver", str(error)
        return
    yield "driver", f"{driver.release()}, for CUDA {driver.cuda_version()}"
    for index, gpu in enumerate(gpus):
        yield f"cuda:{index}", f"{gpu.name}, {gpu.memory_bytes >> 20:,} MiB"


def _nvdec() -> str:
    if why := choice.obstacle("cuda"):
        return f"not tried: {why}"
    if not driver.has_nvdec():
        return "not tried: libnvcuvid is missing; give a container the capability 'video'"
    if not next(read_recording(CLIP, gpu=0)).image.on_gpu:
        raise Unusable("it does not decode the demo clip's H.264, so the CPU would")
    return "decodes H.264"


def _backend(name: str, weights: Weights) -> str:
    if name == "openvino":
        if not find_spec(name):
            return "not tried: openvino is missing"
        from engines.backends.openvino import built

        return f"passes; {(built(weights, machine.cache_folder()) / CHECKED).read_text().strip()}"
    if why := choice.obstacle(name):
        return f"not tried: {why}"
    build = choice.passed(name, weights, machine.cache_folder())
    return f"passes; largest relative difference from eager torch: {build.difference:.4f}"
