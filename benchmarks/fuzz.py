"""Damages good inputs at random. Each must be read, or refused in one line, under a cap on memory and time.

python -m benchmarks.fuzz [SECONDS [SEED]]

Exits 1 on any other outcome, and keeps that input in ./fuzz-failures.
"""

import faulthandler
import itertools
import json
import random
import re
import resource
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from PIL import Image

from engines.arrays import Size
from nodes.config.file import read_config
from nodes.config.options import Options
from nodes.labelled.boxes import read_yolo
from nodes.sightings.times import parse_time
from stream.errors import BadInput, Failure
from stream.pictures import read_picture
from stream.recording import read_recording
from tests import rig

MAX_BYTES, MAX_SECONDS = 3 << 30, 30
FAILURES = Path("fuzz-failures")
VIDEOS = {"mp4": "libx264", "mkv": "libx264", "ts": "libx264", "h264": "libx264", "avi": "mpeg4"}


def text_of(path):
    return path.read_text(errors="replace")


def read_time(path):
    try:
        parse_time(text_of(path), datetime.now(UTC))
    except ValueError as refusal:  # As its callers take it.
        raise BadInput(repr(refusal)) from refusal


def samples(folder):
    """Each with its kind and its reader."""
    small = [each[100:164, :64].copy() for each in rig.demo_pictures(6)]
    for suffix, codec in VIDEOS.items():
        clip = rig.write_clip(folder / f"clip.{suffix}", small, codec=codec)
        yield "video", clip.read_bytes(), lambda path: [f.picture for f in read_recording(path)]
    for suffix in ("png", "jpg", "tiff", "webp"):
        Image.fromarray(small[0][:24, :24]).save(picture := folder / f"picture.{suffix}")
        yield "picture", picture.read_bytes(), read_picture
    for example in re.findall(
        r"(?s)```yaml\n(.*?)```", text_of(rig.ROOT / "docs/configuration.md")
    ):
        yield (
            "configuration",
            re.sub(r"\{(env|file): .*?\}", "x" * 20, example).encode(),
            read_config,
        )
    for source in (b"door=rtsp://admin:p@ss%41@[::1]:554/a?b=c", b"http://cam.example/a.mjpg"):
        yield "source", source, lambda path: Options(sources=[text_of(path)]).read()
    for moment in (b"2026-05-01T18:00+02:00", b"1.5 days ago", b"yesterday 18:00"):
        yield "time", moment, read_time
    boxes = b"0 0.5 0.5 0.1 0.4\n0 0.25 0.5 0.1 0.3\n"
    yield "boxes", boxes, lambda path: read_yolo(path, Size(480, 640))


def outcome(read, path):
    faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
    try:
        read(path)
    except (BadInput, Failure) as refusal:
        return f"failed: {refusal!r}" if "\n" in str(refusal) else "refused"
    except Exception as error:
        return f"failed: {error!r}"
    return "read"


def main(seconds=300, seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    chance, counts, failures = random.Random(seed), Counter(), set()
    with tempfile.TemporaryDirectory() as folder:
        inputs, path = list(samples(Path(folder))), Path(folder, "input")
        deadline = time.monotonic() + seconds
        for number, (kind, good, read) in enumerate(itertools.cycle(inputs)):
            if time.monotonic() > deadline:
                break
            path.write_bytes(rig.mutated(good, chance))
            verdict, _, error = outcome(read, path).partition(": ")
            counts[f"{kind} {verdict}"] += 1
            if error and (kind, error[:40]) not in failures:
                failures.add((kind, error[:40]))
                FAILURES.mkdir(exist_ok=True)
                (kept := FAILURES / f"{kind}-{seed}-{number}").write_bytes(path.read_bytes())
                print(f"{kept}: {error[:200]}")
    faulthandler.cancel_dump_traceback_later()
    print(json.dumps({"inputs": counts.total(), **dict(sorted(counts.items()))}))
    return not failures


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
