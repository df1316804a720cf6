"""Cameras on a real RTSP server: latency as scraped, drops, fairness, updates and memory.

python -m benchmarks.live CLIP.mp4 [--seconds N] [--cameras N] [--adapt on|off]
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil

from tests import rig

SETTLING_FRAMES = 21
"""Of each camera, before the clock starts. A new connection brings a burst of old frames."""


def quantile_ms(buckets, share):
    """As Prometheus's histogram_quantile: linear within the bucket, and at most the last bound."""
    edges, counts = zip(*sorted({0.0: 0, **buckets}.items()), strict=True)
    return round(1000 * float(np.interp(share * counts[-1], counts[:-1], edges[:-1])), 1)


def family(process):
    return [(parent := psutil.Process(process.pid)), *parent.children(recursive=True)]


def megabytes(process):
    """Resident, in it and its children. Libraries that they share are counted in each."""
    return sum(each.memory_info().rss for each in family(process)) >> 20


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def totals(service, relay):
    """Everything that only rises, by name and by the one label that matters."""
    counts = Counter()
    for sample in service.samples():
        label = sample.labels.get("le") or sample.labels.get("outcome")
        counts[sample.name, label or sample.labels.get("camera")] += sample.value
    counts["ours", None] = cpu_seconds(family(service.process))
    counts["server", None] = cpu_seconds([psutil.Process(), *family(relay.process)])
    counts["seconds", None] = time.monotonic()
    return counts


def watch(clip, cameras, seconds, adapt="off"):
    """Each camera has a stream of its own, so that their frames do not all come at one instant."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        relay = stack.enter_context(closing(rig.Relay(folder)))
        urls = [f"{i}={stack.enter_context(relay.playing(clip, f'c{i}'))}" for i in range(cameras)]
        service = stack.enter_context(rig.Service(folder, *urls, "--adapt", adapt))

        def has_settled():
            frames = [s.value for s in service.samples() if s.name == "svp_frames_total"]
            return min(frames) >= SETTLING_FRAMES or time.sleep(1)

        rig.wait_for(has_settled)
        before, memory = totals(service, relay), []
        for _ in range(seconds):
            time.sleep(1)
            memory.append(megabytes(service.process))
        (rise := totals(service, relay)).subtract(before)

    def by_label(name):
        return {label: value for (each, label), value in rise.items() if each == name}

    frames, updates = by_label("svp_frames_total").values(), by_label("svp_adapt_updates_total")
    buckets = {float(le): n for le, n in by_label("svp_frame_latency_seconds_bucket").items()}
    return {
        "frames": sum(frames),
        "dropped": sum(by_label("svp_frames_dropped_total").values()),
        "fairness": round(min(frames) / max(frames), 3),
        "p50_ms": quantile_ms(buckets, 0.5),
        "p95_ms": quantile_ms(buckets, 0.95),
        "cpu_ms_per_frame": round(1000 * rise["ours", None] / sum(frames), 2),
        "server_cores": round(rise["server", None] / rise["seconds", None], 3),
        "updates_tried": sum(updates.values()),
        "updates_accepted": updates.get("accepted", 0),
        "resident_mb_peak": max(memory),
        "resident_mb_at_half_and_end": [memory[len(memory) // 2], memory[-1]],
    }


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--cameras", type=int, default=1)
    parser.add_argument("--adapt", default="on")
    print(json.dumps(watch(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
