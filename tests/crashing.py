"""Kills a writer of results, sightings and heads at random moments. All that it had stored must open.

python -m tests.crashing FOLDER KILLS
"""

import itertools
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np

from nodes.state.heads import Heads
from nodes.state.tracks import TrackNumbers
from nodes.worker.recorder import Recorder
from stream.messages import Packed, Update
from stream.results import from_json
from tests import rig
from tests.sightings_rig import sighting, stored, tracks

LINE = (rig.ROOT / "tests/stored/results-1.jsonl").read_bytes().splitlines()[0]


def write_for_ever(folder, told):
    recorder = Recorder(folder / "out", labels=False, video=False)
    heads, numbers = Heads(folder, "door", "base"), TrackNumbers(folder)
    for number in itertools.count(1):
        recorder.write(from_json(LINE), LINE, None)
        stored(folder, [sighting(number, number)], lambda _: None)
        head = {"parser": [Packed.of(np.full(50_000, number))]}
        heads.record(Update(camera="door", network="parser", outcome="accepted", heads=head))
        numbers.see("door", 10_000 * number)
        os.write(told, b".")


def crash(folder, seconds):
    heard, told = os.pipe()
    if (child := os.fork()) == 0:
        try:
            write_for_ever(folder, told)
        finally:
            os._exit(1)
    os.close(told)
    with os.fdopen(heard, "rb", 0) as news:
        assert news.read(1), "the writer failed"
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        count = 1 + len(news.read())
    assert len(rig.read_results(folder / "out/results.jsonl")) >= count
    assert count in tracks(folder)
    assert Heads(folder, "door", "base").serving()["parser"][0].array().min() >= count
    assert TrackNumbers(folder).first("door") > 10_000 * count


if __name__ == "__main__":
    chance = random.Random(0)
    for kill in range(int(sys.argv[2])):
        crash(Path(sys.argv[1], str(kill)), chance.uniform(0, 0.03))
