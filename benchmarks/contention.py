"""How much AdaptNet's work delays a live camera's results.

    python -m benchmarks.contention CLIP.mp4 [--frames N]

The machine's speed changes more from one run to the next than AdaptNet changes it. So one run's
frames are compared with those of them during which AdaptNet rested.
"""

import argparse
import json
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.live import cpu_seconds
from stream.results import from_json
from tests import rig

SETTLING_FRAMES, RESTING_SECONDS = 140, 0.02


def observations(service):
    """For each result, the milliseconds since its decoding and AdaptNet's CPU seconds so far."""
    adapt = rig.wait_for(lambda: service.child("adapt"))
    with service.subscribed("results") as feed:
        while True:
            decoded_at = from_json(feed.recv_multipart()[1]).time
            yield 1000 * (datetime.now(UTC) - decoded_at).total_seconds(), cpu_seconds([adapt])


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--frames", type=int, default=2000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(rig.Relay(Path(folder))) as relay,
        relay.playing(options.clip) as url,
        rig.Service(Path(folder), url, "--adapt", "on") as service,
        closing(observations(service)) as seen,
    ):
        rows = list(islice(seen, SETTLING_FRAMES, SETTLING_FRAMES + options.frames))
        updates = service.metric("svp_adapt_updates_total")
    ms, worked = np.transpose(rows)
    is_resting = np.diff(worked, prepend=worked[0]) < RESTING_SECONDS
    groups = {"all": ms, "resting": ms[is_resting], "working": ms[~is_resting]}
    p95_ms = {name: round(np.percentile(each, 95), 1) for name, each in groups.items()}
    share = round(1 - is_resting.mean(), 3)
    print(json.dumps({"updates_tried": updates, "working_share": share, "p95_ms": p95_ms}))


if __name__ == "__main__":
    main()
