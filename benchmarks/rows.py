"""The rows of benchmarks/speed.py. Each is one round: it takes its measurements back to back, and
gives its figures by name."""

import itertools
import json
import math
import re
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import av

from benchmarks import live
from benchmarks.footage import Footage
from benchmarks.peer import Peer, track_ms_per_frame
from engines.backends import open_backend
from engines.weights import Weights
from nodes.commands.bench import decoding
from nodes.machine import cache_folder, cores
from nodes.svp import Svp
from nodes.worker.models import Models
from nodes.worker.pipeline import Pipeline
from nodes.worker.scene import Scene
from stream.recording import read_recording
from stream.video import VideoWriter
from tests import rig

EVERY_FRAME = "--detect-every-frame"
LIVE_FPS, LIVE_P95_MS = 7, 100


@dataclass
class Bench:
    footage: Footage
    options: list[str]
    """More for each `svp run` of a file."""
    live_seconds: int

    @cached_property
    def peer(self):
        return Peer()

    def run(self, clip, *options):
        """The summary of `svp run`, whose clock runs from the first read to the last result."""
        with tempfile.TemporaryDirectory() as out:
            output(rig.SVP, "run", clip, "--out", out, *self.options, *options)
            summary = json.loads(Path(out, "summary.json").read_text())
        return summary | {"people": summary["people_parsed"] / summary["frames"]}

    def ms(self, clip, *options):
        return self.run(clip, *options)["ms_per_frame"]


def output(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=rig.ROOT)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed: {done.stderr}")
    return done.stdout


def seconds(*command):
    start = time.perf_counter()
    output(*command)
    return time.perf_counter() - start


def against_peer(bench, clip):
    peer, ours, alone = bench.peer.ms_per_frame(), bench.run(clip), decoding(clip).ms
    return {
        "people": ours["people"],
        "detected share": ours["frames_detected"] / ours["frames"],
        "ms": ours["ms_per_frame"],
        "decoding ms": alone,
        "peer ms": peer,
        "ratio": ours["ms_per_frame"] / peer,
        "ratio beyond decoding": (ours["ms_per_frame"] - alone) / peer,
    }


def headline(bench, name):
    unskipped = bench.ms(clip := bench.footage.clip(name), EVERY_FRAME)
    figures = against_peer(bench, clip)
    return figures | {"ratio with no skipping": unskipped / figures["peer ms"]}


def empty(bench, height, fps):
    ours = bench.ms(clip := bench.footage.empty(height, fps))
    alone = decoding(clip).ms
    return {"ms": ours, "decoding ms": alone, "times decoding": ours / alone}


def encoder_ms(clip):
    """The overlay's encoder on frames that are ready for it."""
    with tempfile.TemporaryDirectory() as folder, av.open(clip) as source:
        writer, spent = VideoWriter(Path(folder, "a.mp4"), fragmented=True), []
        writer.write(next(read_recording(clip)).picture, 0)
        for frame in itertools.islice(source.decode(video=0), 1, 200):
            frame.pict_type, start = 0, time.perf_counter()
            writer.stream.encode(frame)
            spent.append(time.perf_counter() - start)
        writer.close()
    return 1000 * sum(spent) / len(spent)


def outputs(bench):
    clip, short = bench.footage.clip("pets09"), ("--duration", 40)
    flags = {"plain": [], "labels": ["--labels"], "video": ["--video"]}
    flags["labels and video"] = ["--labels", "--video"]
    ms = {f"{name} ms": bench.ms(clip, *short, *more) for name, more in flags.items()}
    ms["encoder ms"] = encoder_ms(clip)
    allowed = 2 * ms["plain ms"] + ms["encoder ms"]
    return ms | {"share of the allowance": ms["labels and video ms"] / allowed}


def capacity(bench):
    """The most cameras that lose no frame and stay prompt."""
    allowed, trials = 1000 / (bench.peer.ms_per_frame() * LIVE_FPS), {}

    def are_too_many(count):
        trials[count] = live.watch(bench.footage.clip("pets09"), count, bench.live_seconds)
        return trials[count]["dropped"] > 0 or trials[count]["p95_ms"] >= LIVE_P95_MS

    best = bisect_left(range(1, math.ceil(3 * allowed)), True, key=are_too_many)
    trial = trials[max(best, 1)]
    allowed *= 1 - trial["server_cores"] / cores()
    return {
        "cameras": best,
        "p95 ms": trial["p95_ms"],
        "core-ms": trial["cpu_ms_per_frame"],
        "server's cores": trial["server_cores"],
        "peer's cameras": allowed,
        "times the peer's": best / allowed,
    }


def overload(bench):
    trial = live.watch(bench.footage.clip("pets09"), 24 * cores(), bench.live_seconds)
    return {
        "cameras": 24 * cores(),
        "dropped share": trial["dropped"] / (trial["dropped"] + trial["frames"]),
        "fewest frames over most": trial["fairness"],
        "p95 ms": trial["p95_ms"],
    }


def cameras(bench):
    clip = bench.footage.clip("pets09")
    cost = {n: live.watch(clip, n, bench.live_seconds)["cpu_ms_per_frame"] for n in (1, 4, 16)}
    return {f"core-ms with {n}": ms for n, ms in cost.items()} | {"growth": cost[16] / cost[1]}


def people(bench):
    """Growth is that of the cost a person, from 10 people to 100."""
    runs = {n: bench.run(bench.footage.crowd(n)) for n in (0, 1, 6, 10, 30, 100)}
    few, many = (runs[n]["ms_per_frame"] / runs[n]["people"] for n in (10, 100))
    figures = {f"ms with {n}": run["ms_per_frame"] for n, run in runs.items()}
    return figures | {"found of 100": runs[100]["people"], "growth": many / few}


def peak_megabytes(clip):
    process, peak = subprocess.Popen([rig.SVP, "run", clip], stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, live.megabytes(process))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"svp run {clip} failed; run it by itself to see why")
    return peak


def memory(bench):
    """Of the supervisor and its worker together."""
    clip, crowd = bench.footage.clip("mot16-09"), bench.footage.crowd(6)
    one, five = (live.watch(clip, n, bench.live_seconds)["resident_mb_peak"] for n in (1, 5))
    short, long = (peak_megabytes(bench.footage.longer(crowd, times)) for times in (5, 50))
    return {
        "MB with one camera": one,
        "MB for each further one": (five - one) / 4,
        "MB with a file": short,
        "growth over ten times the length": long / short,
    }


def start(bench):
    with tempfile.TemporaryDirectory() as out:
        command = [rig.SVP, "run", bench.footage.clip("pets09"), "--duration", "5", "--out", out]
        began, results = time.perf_counter(), Path(out, "video/results.jsonl")
        with subprocess.Popen(command, stderr=subprocess.DEVNULL):
            rig.wait_for(lambda: results.exists() and results.stat().st_size)
            first = time.perf_counter() - began
    return {"help s": seconds(rig.SVP, "--help"), "first result s": first}


def track(bench):
    clip = bench.footage.clip("pets09")
    bench.footage.folder.mkdir(parents=True, exist_ok=True)
    theirs, ours = track_ms_per_frame(clip, bench.footage.folder), bench.ms(clip)
    return {"ms": ours, "peer's track ms": theirs, "ratio": ours / theirs}


class Uncached(Svp):
    """Does the work of having no cache: two more passes of the backbone for each window."""

    def describe(self, subjects):
        super().describe(2 * [each for each in subjects if each.crop.window])
        return super().describe(subjects)


def cache(bench):
    """On one core, a frame at a time."""
    backend = open_backend("openvino", Weights(), cache=cache_folder())
    models, clip = Models.of(backend, Weights()), bench.footage.clip("pets09")

    def core_ms(svp, frames):
        pipeline, scene, began = Pipeline(models), Scene(rig.order(), models), time.thread_time()
        pipeline.svp = svp(backend)
        for frame in itertools.islice(read_recording(clip), frames):
            assert pipeline.one(scene, frame).line
        return 1000 * (time.thread_time() - began) / frames

    _, cached, uncached = core_ms(Uncached, 150), core_ms(Svp, 150), core_ms(Uncached, 150)
    return {"core-ms": cached, "core-ms with no cache": uncached, "ratio": cached / uncached}


def commands(bench):
    """Each from start to exit."""
    stills = bench.footage.data / "stills"
    lines = {
        "parse, 30 pictures": ["parse", *(stills / "atr/val/images").iterdir()],
        "eval, 30 pictures": ["eval", stills / "atr"],
        "adapt, 50 frames": ["adapt", bench.footage.clip("davis-horsejump-high")],
        "train, a tenth of the steps": [
            "train",
            bench.footage.once_labelled(),
            "--silhouettes",
            "--length",
            0.1,
        ],
    }
    with tempfile.TemporaryDirectory() as out:
        return {
            f"{name}, s": seconds(rig.SVP, *line, "--out", Path(out, line[0]))
            for name, line in lines.items()
        }


def median_ms(_, module, *options):
    """Of a benchmark that has a page of its own."""
    printed = output(sys.executable, "-m", f"benchmarks.{module}", *options)
    return {"median ms": float(re.search(r"median ([\d.]+) ms", printed)[1])}


def of_clip(bench, name):
    return against_peer(bench, bench.footage.clip(name))


def of_size(bench, height):
    return against_peer(bench, bench.footage.scaled(height))


WITH_TARGETS = {
    "pets09": partial(headline, name="pets09"),
    "mot16-09": partial(headline, name="mot16-09"),
    "empty-1080p": partial(empty, height=1080, fps=30),
    "empty-432p": partial(empty, height=432, fps=10),
    "outputs": outputs,
    "people": people,
    "start": start,
    "cameras": cameras,
    "memory": memory,
    "capacity": capacity,
}
ROWS = {
    **WITH_TARGETS,
    **{name: partial(of_clip, name=name) for name in ("door", "one-by-one", "cars-only")},
    **{f"{height}p": partial(of_size, height=height) for height in (240, 480, 720, 1080, 2160)},
    "overload": overload,
    "track": track,
    "cache": cache,
    "commands": commands,
    "search": lambda bench: median_ms(bench, "search", "--sightings", 100_000),
    "scrape": lambda bench: median_ms(bench, "scrape"),
}
LONG = ("cameras", "memory", "capacity", "overload", "commands", "search", "scrape")
"""One round of these is already an average over many seconds."""
