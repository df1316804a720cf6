"""The whole product on live cameras, with its defaults: adaptation, sightings and both ports on."""

import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.live import cpu_seconds, family, quantile_ms
from tests import rig

SETTLE_SECONDS = 5
LATENCY = "svp_frame_latency_seconds_bucket"
COLUMNS = (
    "back end | cameras | workers | results a second | dropped | people | p50, ms | p95, ms"
    " | under 100 ms | CPU cores | supervisor's | GPU memory, GB"
)


def _totals(service: rig.Service) -> Counter:
    supervisor, *children = family(service.process)
    totals = Counter(seconds=time.monotonic(), supervisor=cpu_seconds([supervisor]))
    totals["cpu"] = cpu_seconds([supervisor, *children])
    for sample in service.samples():
        totals[sample.name, sample.labels.get("le")] += sample.value
    return totals


def measure(service: rig.Service, seconds: int) -> list[object]:
    before = _totals(service)
    time.sleep(seconds)
    (added := _totals(service)).subtract(before)
    latencies = {float(key[1]): count for key, count in added.items() if key[0] == LATENCY}
    frames, dropped = (added[f"svp_frames{x}_total", None] for x in ("", "_dropped"))
    memory = [each.value for each in service.samples() if each.name == "svp_gpu_memory_bytes"]
    return [
        len(memory),
        f"{frames / added['seconds']:,.0f}",
        f"{dropped / (frames + dropped):.2%}",
        f"{added['svp_batch_size_sum', None] / frames:.1f}",
        *(f"{quantile_ms(latencies, share):.0f}" for share in (0.5, 0.95)),
        f"{latencies[0.1] / frames:.1%}",
        *(f"{added[who] / added['seconds']:.2f}" for who in ("cpu", "supervisor")),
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
