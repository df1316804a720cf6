"""The supervisor's CPU time for each result, with the feed, metrics, a zone, a line and sightings.

    python -m benchmarks.supervisor RESULTS.jsonl [--cameras 100]

There are no workers: each camera replays the results of `svp run CLIP --out DIR` at 30 a second.
"""

import argparse
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from msgspec.structs import replace

from nodes.config.file import validate
from nodes.config.options import Options
from nodes.site import Outputs, Site
from nodes.supervisor.cameras import Cameras
from nodes.supervisor.loop import Supervisor
from stream.bus import Feed, Outbox
from stream.messages import Processed, encode
from stream.metrics import STAGES, Metrics
from stream.results import from_json, to_json

CAMERA = {
    "url": "rtsp://127.0.0.1:1/never-opened",
    "zones": {"road": [[0.3, 0.3], [0.9, 0.3], [0.9, 0.6], [0.3, 0.6]]},
    "lines": {"middle": [[0.5, 0], [0.5, 1]]},
}


def messages(path: Path, cameras: list[str]) -> list[bytes]:
    start, stages = datetime.now(UTC), dict.fromkeys(STAGES, 0.002)
    return [
        encode(
            Processed(
                camera=camera,
                result=to_json(
                    replace(
                        result,
                        camera=camera,
                        pts_seconds=result.frame / 30,
                        time=start + timedelta(seconds=result.frame / 30),
                    )
                ),
                received=time.monotonic(),
                stage_seconds=stages,
                batches=[6],
                cache_hits=12,
                unchanged=False,
            )
        )
        for result in map(from_json, path.read_bytes().splitlines())
        for camera in cameras
    ]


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
        uplink = Outbox(machines.uplink, queue=len(waiting))
        for message in waiting:
            uplink.socket.send(message)
        with closing(Outputs(Site(options, config, state), state, feed)) as outputs:
            outputs.attach(supervisor)
            supervisor.observers.append(
                SimpleNamespace(
                    observe=lambda _: (
                        supervisor.tally.frames < len(waiting) or supervisor.stopping.set()
                    ),
                    tick=lambda: None,
                )
            )
            start = time.thread_time()
            supervisor.run(live=True, duration_seconds=None)
            ms = 1000 * (time.thread_time() - start) / len(waiting)
    print(f"{ms:.3f} ms a result, with {supervisor.tally.people / len(waiting):.1f} people in each")


if __name__ == "__main__":
    main()
