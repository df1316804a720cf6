"""The whole product on live cameras, with its defaults: adaptation, sightings and both ports on."""

import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.live import quantile_ms
from tests import rig

SETTLE_SECONDS = 5
COLUMNS = (
    "back end | cameras | workers | results a second | dropped | people | p50, ms | p95, ms"
    " | under 100 ms | CPU cores | supervisor's | GPU memory, GB"
)


def _readings(service: rig.Service) -> tuple[list, Counter]:
    supervisor, samples = psutil.Process(service.process.pid), service.samples()
    cpu = [sum(each.cpu_times()[:2]) for each in (supervisor, *supervisor.children())]
    totals = Counter(seconds=time.monotonic(), cpu=sum(cpu), supervisor=cpu[0])
    for sample in samples:
        totals[sample.name, sample.labels.get("le")] += sample.value
    return samples, totals


def measure(service: rig.Service, seconds: int) -> list[object]:
    earlier, before = _readings(service)
    time.sleep(seconds)
    later, after = _readings(service)
    after.subtract(before)
    lived = [*later, *(each._replace(value=-each.value) for each in earlier)]
    frames, dropped = (after[f"svp_frames{x}_total", None] for x in ("", "_dropped"))
    memory = [each.value for each in later if each.name == "svp_gpu_memory_bytes"]
    return [
        len(memory),
        f"{frames / after['seconds']:,.0f}",
        f"{dropped / (frames + dropped):.2%}",
        f"{after['svp_batch_size_sum', None] / frames:.1f}",
        *(f"{quantile_ms(lived, share):.0f}" for share in (0.5, 0.95)),
        f"{after['svp_frame_latency_seconds_bucket', '0.1'] / frames:.1%}",
        *(f"{after[who] / after['seconds']:.2f}" for who in ("cpu", "supervisor")),
        f"{sum(memory) / 1e9:.1f}",
    ]


def serving(video: Path, folder: Path, backend: str, cameras: int) -> rig.Service:
    looped = {f"camera-{i}": {"url": str(video), "loop": True} for i in range(cameras)}
    (folder / "svp.yaml").write_text(json.dumps({"cameras": looped}))
    return rig.Service(folder, "--config", folder / "svp.yaml", "--backend", backend)


def report(video: Path, backends: list[str], counts: list[int], seconds: int) -> None:
    print(f"\n| {COLUMNS} |\n|---|{'--:|' * COLUMNS.count('|')}")
    for backend in backends:
        for count in counts:
            with (
                tempfile.TemporaryDirectory() as folder,
                serving(video, Path(folder), backend, count) as service,
            ):
                rig.wait_for(lambda: service.metric("svp_camera_up") == count)  # noqa: B023
                time.sleep(SETTLE_SECONDS)
                row = [backend, count, *measure(service, seconds)]
                print("|", " | ".join(map(str, row)), "|", flush=True)
