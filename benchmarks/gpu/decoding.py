"""Decoding's own limit: NVDEC with nothing else on the GPU."""

import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.gpu.clip import FPS
from stream.recording import read_recording

PROCESSES, THREADS, START_SECONDS, SECONDS = 4, 8, 5, 2


def _count(video: Path, start: float, _: int) -> int:
    count = 0
    for frame in read_recording(video, gpu=0):
        assert frame.image.on_gpu and (frame.number or time.monotonic() < start)
        if time.monotonic() > start + SECONDS:
            return count
        count += time.monotonic() > start
    raise EOFError("the clip is too short for so fast a decoder")


def _count_in_threads(video: Path, start: float, _: int) -> int:
    with ThreadPoolExecutor(THREADS) as pool:
        return sum(pool.map(partial(_count, video, start), range(THREADS)))


def report(video: Path) -> None:
    work = partial(_count_in_threads, video, time.monotonic() + START_SECONDS)
    with ProcessPoolExecutor(PROCESSES, get_context("spawn")) as pool:
        rate = sum(pool.map(work, range(PROCESSES))) / SECONDS
    print(f"\nNVDEC alone: {rate:,.0f} frames a second, or {rate // FPS:.0f} cameras", flush=True)
