"""All GPU tests, where a skip is a failure, and then the GPU benchmark.

    python -m benchmarks.gpu [--without tensorrt nvdec] [--only PART...] [--streams N...]

The parts tests and networks need no decoder, socket or OpenVINO; decoding and streams need the
installed product, and the peer needs ".[peer]". docs/gpu.md explains the figures.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from engines.backends.gpu import choice, driver

PARTS = ("tests", "networks", "decoding", "streams")
TESTS = Path(__file__).parents[2] / "tests/gpu"


def passes_tests(without: list[str]) -> bool:
    marks = " and not ".join(["gpu", *without])
    command = [sys.executable, "-m", "pytest", "-q", TESTS, "--confcutdir", TESTS, "-m", marks]
    command += ["--ignore", TESTS / "test_live_cameras.py"] * (
        "nvdec" in without and not find_spec("av")
    )
    return not subprocess.run(
        command, env=os.environ | {"SVP_GPU_TESTS": "1"}, check=False
    ).returncode


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--without", nargs="+", choices=("tensorrt", "nvdec"), default=[])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--streams", nargs="+", type=int, default=[1, 25, 50, 100])
    parser.add_argument("--seconds", type=int, default=30, help="of each number of streams")
    options = parser.parse_args()
    if why := choice.obstacle("cuda"):
        parser.exit(2, f"nothing can run: {why}\n")
    backends = [name for name in ("cuda", "tensorrt") if name not in options.without]
    print(f"{driver.gpus()[0].name}, driver {driver.release()}, {os.cpu_count()} CPU threads")
    print("Not run:", ", ".join(options.without) or "nothing", flush=True)
    has_passed = "tests" not in options.only or passes_tests(options.without)
    with tempfile.TemporaryDirectory() as folder:
        if {"decoding", "streams"} & set(options.only):
            from benchmarks.gpu import clip, decoding, streams

            video = clip.write(Path(folder, "camera.mp4"))
        if "decoding" in options.only and "nvdec" not in options.without:
            decoding.report(video)
        if "streams" in options.only:
            streams.report(video, backends, options.streams, options.seconds)
    if "networks" in options.only:  # Last, since this process then holds a context on the GPU.
        from benchmarks.gpu import networks

        networks.report(backends)
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
