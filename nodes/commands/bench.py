"""`svp bench`: the figures of a run, without keeping its results."""

import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict

from nodes.commands.demo import CLIP
from nodes.commands.run import run
from nodes.config.options import Options
from nodes.machine import cores
from nodes.supervisor.summary import Summary
from stream.decoder import Decoder
from stream.errors import Failure
from stream.recording import decode, open_file
from stream.results import from_json
from stream.source import parse_source, split_name

GAP_STEPS = 100
"""A frame that lasts this many times the usual is a gap."""
LIVE_SECONDS = 20
RATES = (2, 5, 10, 15, 30)
HEADROOM = 0.8
"""Live frames do not arrive evenly, so the cores must not be planned full."""
DECODED_FRAMES = 2000


class Decoding(NamedTuple):
    """What a frame takes to decode, with nothing else to do."""

    ms: float
    cpu_ms: float


class Measured(Summary, kw_only=True):
    source_fps: float
    decoding_ms: float | None
    """Of a file, on all cores."""
    cameras: dict[str, int]
    """By `--max-fps`: how many such cameras this machine is estimated to hold."""


def decoding(path: Path) -> Decoding:
    with open_file(path) as container:
        frames = islice(decode(Decoder(container, cores()), []), DECODED_FRAMES)
        wall, cpu = time.perf_counter(), time.process_time()
        per_frame = 1000 / sum(1 for _ in frames)
        return Decoding(
            (time.perf_counter() - wall) * per_frame, (time.process_time() - cpu) * per_frame
        )


def capacity(summary: Summary, source_fps: float, decode_ms: float) -> dict[str, int]:
    """Every frame is decoded whatever `--max-fps` is, and the detector looks no less often until
    it sees every frame that is left. The rest of the cost falls with the rate."""
    stages = {stage: ms for stage, ms in summary.stages_ms.items() if stage != "decode"}
    other_ms = max((summary.cpu_ms_per_frame or 0) - decode_ms, 0)
    detect_ms = other_ms * stages["detect"] / max(sum(stages.values()), 1e-9)
    looks_per_second = source_fps * summary.frames_detected / summary.frames

    def ms_per_second(fps: float) -> float:
        all_frames = decode_ms + detect_ms * min(fps / looks_per_second, 1)
        return source_fps * all_frames + fps * (other_ms - detect_ms)

    rates = [*(fps for fps in RATES if fps < 0.9 * source_fps), source_fps]
    return {
        f"{fps:.3g}": int(HEADROOM * 1000 * summary.threads / ms_per_second(fps)) for fps in rates
    }


def bench(source: str | None, streams: int, options: Options) -> Measured:
    url = split_name(source)[1] if source else str(CLIP)
    is_live = parse_source(url).is_live
    with tempfile.TemporaryDirectory(prefix="svp-bench-") as folder:
        options = replace(
            options,
            sources=[f"{i}={url}" for i in range(streams)],
            out=Path(folder, "out"),
            adapt=False,
            stoppable=is_live,
        )
        if is_live:
            # Its own ports and state, so that it can run beside the service.
            options = replace(
                options,
                duration_seconds=options.duration_seconds or LIVE_SECONDS,
                state=Path(folder, "state"),
                listen="127.0.0.1:0",
                publish=f"ipc://{folder}/feed",
            )
        summary = run(options)
        if summary.frames < 2 * streams:
            raise Failure(f"{parse_source(url)} gave too few frames to measure")
        fps = _rate(Path(folder, "out"))
    alone = None if is_live else decoding(Path(url))
    return Measured(
        **asdict(summary),
        source_fps=round(fps, 2),
        decoding_ms=alone and round(alone.ms, 3),
        cameras=capacity(summary, fps, alone.cpu_ms if alone else summary.stages_ms["decode"]),
    )


def _rate(out: Path) -> float:
    """Frames a second of media time, the dropped ones too. A recording's gaps do not count."""
    longest = max(out.rglob("results.jsonl"), key=lambda path: path.stat().st_size)
    with longest.open("rb") as lines:
        moments = [(each.frame, each.pts_seconds) for each in map(from_json, lines)]
    frames, seconds = np.diff(moments, axis=0).T
    is_usual = seconds / frames < GAP_STEPS * np.median(seconds / frames)
    return float(frames[is_usual].sum() / seconds[is_usual].sum())


def describe(summary: Measured) -> str:
    cameras = ", ".join(f"{count} at --max-fps {fps}" for fps, count in summary.cameras.items())
    rows = {
        "frames": f"{summary.frames} at {summary.source_fps:g} a second, {summary.dropped} dropped",
        "detector": f"on {summary.frames_detected / summary.frames:.0%} of them",
        "people": f"{summary.people_parsed / summary.frames:.1f} a frame",
        "back end": f"{summary.backend}, {summary.precision}, {summary.threads} threads",
        "ms/frame": summary.ms_per_frame or "set by the camera",
        "decoding": f"{summary.decoding_ms} ms/frame by itself" if summary.decoding_ms else "live",
        "CPU ms/frame": summary.cpu_ms_per_frame,
        "latency, ms": ", ".join(f"{rank} {ms:.1f}" for rank, ms in summary.latency_ms.items()),
        "stages, ms": ", ".join(f"{stage} {ms:.2f}" for stage, ms in summary.stages_ms.items()),
        "such cameras": f"{cameras} (estimated)",
    }
    return "\n".join(f"{name:<14}{value}" for name, value in rows.items())
