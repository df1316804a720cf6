"""The supervisor's CPU time for each result, with feed, metrics, a zone, a line and sightings.

    python -m benchmarks.supervisor RESULTS.jsonl [--cameras 100]

There are no workers: each camera replays the results of `svp run CLIP --out DIR` at 30 a second.
"""

import argparse
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from multiprocessing import Process
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from nodes.config.file import validate
from nodes.config.options import Options
from nodes.outputs import Outputs
from nodes.site import Site
from nodes.supervisor.cameras import Cameras
from nodes.supervisor.loop import Supervisor
from stream.bus import Feed, Outbox
from stream.messages import Processed
from stream.metrics import STAGES, Metrics
from stream.results import from_json, to_json

FPS, BURST = 30, 10
CAMERA = {
    "url": "rtsp://127.0.0.1:1/never-opened",
    "zones": {"road": [[0.3, 0.3], [0.9, 0.3], [0.9, 0.6], [0.3, 0.6]]},
    "lines": {"middle": [[0.5, 0], [0.5, 1]]},
}


def messages(path: Path, cameras: list[str]) -> list[Processed]:
    start, stages = datetime.now(UTC), dict.fromkeys(STAGES, 0.002)
    results = [
        replace(each, pts_seconds=i / FPS, time=start + timedelta(seconds=i / FPS))
        for i, each in enumerate(map(from_json, path.read_bytes().splitlines()))
    ]
    return [
        Processed(
            camera=camera,
            result=to_json(replace(result, camera=camera)),
            received=0,
            stage_seconds=stages,
            batches=[6],
            cache_hits=12,
            unchanged=False,
        )
        for result in results
        for camera in cameras
    ]


def send(endpoint: str, waiting: list[Processed], rate: int) -> None:
    """In bursts, as the batches of a GPU's workers end."""
    uplink, start = Outbox(endpoint), time.monotonic()
    for sent in range(0, len(waiting), BURST):
        time.sleep(max(start + sent / rate - time.monotonic(), 0))
        for message in waiting[sent : sent + BURST]:
            uplink.send(replace(message, received=start + sent / rate))
    time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--cameras", type=int, default=100)
    arguments = parser.parse_args()
    names = [f"camera-{number}" for number in range(arguments.cameras)]
    config = validate({"cameras": dict.fromkeys(names, CAMERA)})
    waiting = messages(arguments.results, names)
    with tempfile.TemporaryDirectory() as folder, closing(Feed(f"ipc://{folder}/feed")) as feed:
        options = Options(state=(state := Path(folder)), adapt=False)
        cameras = Cameras(options, {}, state, "0" * 16, Metrics())
        cameras.want(config.cameras)
        machines = SimpleNamespace(uplink=f"ipc://{folder}/up", shares=[])
        supervisor = Supervisor(machines, cameras, feed)
        seconds = len(waiting) / len(names) / FPS + 0.5
        sender = Process(target=send, args=[machines.uplink, waiting, FPS * len(names)])
        sender.start()
        with closing(Outputs(Site(options, config, state), state, feed)) as outputs:
            outputs.attach(supervisor)
            start = time.process_time()
            supervisor.run(live=True, duration_seconds=seconds)
            cpu_seconds, tally = time.process_time() - start, supervisor.tally
        sender.kill()
    p95_ms = 1000 * float(np.percentile(tally.latencies, 95))
    print(
        f"{tally.frames:,} of {len(waiting):,} results, of {tally.people / tally.frames:.1f} people: "
        f"{1000 * cpu_seconds / tally.frames:.3f} ms of CPU each, and a p95 wait of {p95_ms:.1f} ms"
    )


if __name__ == "__main__":
    main()
