"""Eight RTSP cameras with adaptation on, and a fault every minute. Exits 1 if a promise is broken.

python -m benchmarks.soak [--minutes 60] [--every SECONDS] [--max-fps N] [--seed N]

Four cameras stay healthy, and four sit behind proxies. The faults of our own processes all come
first, because a worker that was replaced later on would take its leaks with it.
"""

import argparse
import itertools
import json
import random
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.live import family
from stream.results import from_json
from tests import rig
from tests.faults_rig import Calendar, Disk, Wire, serving

PASSWORD, FPS = "s3cr@t-of-the-soak", 10
HEALTHY, FLAKY = [f"good-{i}" for i in range(4)], [f"flaky-{i}" for i in range(4)]
MAX_GAP_SECONDS, MAX_RETURN_SECONDS, MAX_STOP_SECONDS, MAX_GROWTH = 2, 10, 5, 0.05
RESOURCES = "megabytes", "threads", "descriptors"
MAX_UNACCOUNTED = FPS
"""Counts reach the metrics a moment after results reach the feed."""


class Listener(threading.Thread):
    """When each camera's results came, and each one's latest."""

    def __init__(self, feed):
        super().__init__(daemon=True)
        self.feed, self.times, self.latest = feed, defaultdict(list), {}
        self.stopping = threading.Event()

    def run(self):
        while not self.stopping.is_set():
            if self.feed.poll(100):
                result = from_json(self.feed.recv_multipart()[1])
                self.latest[result.camera] = result
                self.times[result.camera].append(time.monotonic())

    def seconds_until_all_report(self):
        start = time.monotonic()
        rig.wait_for(lambda: all(self.times[c][-1:] > [start] for c in HEALTHY + FLAKY), 180)
        return time.monotonic() - start

    def longest_gap(self, start, end):
        within = ([t for t in self.times[camera] if start < t < end] for camera in HEALTHY)
        return float(max(np.diff([start, *times, end]).max() for times in within))

    def close(self):
        self.stopping.set()
        self.join()


class Site:
    """All that can go wrong is a method or a context here."""

    def __init__(self, stack, folder, max_fps, chance):
        self.chance, self.calendar = chance, Calendar(folder)
        self.clip = rig.write_clip(folder / "clip.mp4", rig.demo_pictures(200), fps=FPS)
        self.disk = stack.enter_context(closing(Disk(folder / "disk", 128)))
        self.relay = stack.enter_context(closing(rig.Relay(folder, ("admin", PASSWORD))))
        self.senders = {name: stack.enter_context(ExitStack()) for name in HEALTHY + FLAKY}
        urls = {name: self._send(name) for name in self.senders}
        self.wires = {name: stack.enter_context(serving(Wire(urls[name]))) for name in FLAKY}
        urls |= {name: wire.url for name, wire in self.wires.items()}
        login = {"user": "admin", "password": {"env": "SOAK_PASSWORD"}}
        cameras = {name: {"url": url, **login} for name, url in urls.items()}
        (config := folder / "svp.yaml").write_text(
            json.dumps({"cameras": cameras, "retention": {"gigabytes": 0.02}})
        )
        self.service = stack.enter_context(
            rig.Service(
                folder,
                *("--config", config, "--adapt", "on", "--max-fps", max_fps),
                *("--state", self.disk.folder / "state", "--out", folder / "out"),
                env=self.calendar.env | {"SOAK_PASSWORD": PASSWORD},
                prefix=self.disk.prefix,
            )
        )

    def own_faults(self):
        child = self.service.child
        return {
            "kill adapt": lambda: nullcontext(child("adapt").kill()),
            "kill a worker": lambda: nullcontext(child("worker").kill()),
            "hang a worker": lambda: nullcontext(child("worker").suspend()),
        }

    def other_faults(self):
        return {fault: partial(self._bad_wire, fault) for fault in Wire.FAULTS} | {
            "camera away": self._camera_away,
            "full disk": self._full_disk,
            "clock step": self._clock_step,
            "deaf subscriber": self.service.subscribed,
        }

    def _send(self, name):
        return self.senders[name].enter_context(self.relay.playing(self.clip, name))

    @contextmanager
    def _bad_wire(self, fault):
        wire = self.wires[self.chance.choice(FLAKY)]
        wire.fault = fault
        yield
        wire.fault = None

    @contextmanager
    def _camera_away(self):
        self.senders[name := self.chance.choice(FLAKY)].close()
        yield
        self._send(name)

    @contextmanager
    def _full_disk(self):
        self.disk.fill()
        yield
        self.disk.free()

    @contextmanager
    def _clock_step(self):
        self.calendar.step(self.chance.choice([-400, -1, 1, 400]))
        yield
        self.calendar.step(0)


def resources(service):
    """Each kind's amount, by process."""
    found = defaultdict(Counter)
    for each in family(service.process):
        with suppress(psutil.NoSuchProcess), each.oneshot():
            found["megabytes"][each.name()] += each.memory_info().rss >> 20
            found["threads"][each.name()] += each.num_threads()
            found["descriptors"][each.name()] += each.num_fds()
    return found


def totals(row):
    return {kind: row[kind].total() for kind in RESOURCES}


def unaccounted(service, listener):
    """By camera: frames that are neither a result, nor a counted drop, nor a planned skip.

    Only the difference of two readings has a meaning. A healthy camera's frames are reckoned from
    its rate, so that those which nobody read are among them.
    """
    samples, now = service.samples(), time.time()
    left = dict.fromkeys(HEALTHY, round(time.monotonic() * FPS))
    for camera in FLAKY:
        result = listener.latest[camera]  # More have been read since it was.
        left[camera] = result.frame + round((now - result.time.timestamp()) * FPS)
    for sample in samples:
        if sample.name.startswith("svp_frames_"):
            left[sample.labels["camera"]] -= sample.value
    return left


def leaks_password(site, folder):
    secret = PASSWORD.rpartition("@")[2]
    found = [secret in site.service.get(path)[1] for path in ("/metrics", "/api/cameras")]
    for path in (*folder.glob("*.log"), *folder.glob("out/**/*"), *site.disk.inside.rglob("*")):
        with suppress(FileNotFoundError, IsADirectoryError):  # Retention is at work meanwhile.
            found.append(secret.encode() in path.read_bytes())
    return any(found)


def suffer(name, fault, service, listener, seconds):
    """The fault lasts a third of the time."""
    start = time.monotonic()
    with fault():
        time.sleep(seconds / 3)
    back = listener.seconds_until_all_report()
    time.sleep(max(start + seconds - time.monotonic(), 0))
    gap = listener.longest_gap(start, time.monotonic())
    row = {"fault": name, "return_seconds": round(back, 1), "healthy_gap_seconds": round(gap, 1)}
    return row | resources(service)


def cpu_seconds():
    """Of the soak, its RTSP server and the service, with the children that have ended."""
    return sum(sum(each.cpu_times()[:4]) for each in family(psutil.Process()))


def findings(site, listener, folder, plan, every):
    """Yields figures and whether promises are kept, as they become known."""
    service, own, rows, offsets = site.service, len(site.own_faults()), [], {}
    settled = max(len(plan) // 6, own + 1)  # At minute ten of an hour.
    for fault in plan:
        rows.append(suffer(*fault, service, listener, every))
        left = unaccounted(service, listener)
        offsets = offsets or left  # The first fault is AdaptNet's, and costs no frame.
        rows[-1]["unaccounted"] = max((left[each] - offsets[each] for each in left), key=abs)
        print(json.dumps(rows[-1]), flush=True)
        yield {"faults": len(rows), "unaccounted": rows[-1]["unaccounted"]}, {}
        if len(rows) == settled:
            before, since, cpu_before = totals(rows[-1]), time.monotonic(), cpu_seconds()
        if len(rows) > settled:
            after = totals(rows[-1])
            gap = max(row["healthy_gap_seconds"] for row in rows[own:])
            back = max(row["return_seconds"] for row in rows[own:])
            figures = {"healthy_gap_seconds": gap, "return_seconds": back}
            promises = {
                "no gap": gap <= MAX_GAP_SECONDS,
                "cameras return": back <= MAX_RETURN_SECONDS,
                "no growth": all(after[each] <= before[each] * (1 + MAX_GROWTH) for each in before),
                "frames accounted for": abs(rows[-1]["unaccounted"]) <= MAX_UNACCOUNTED,
            }
            yield figures | {"settled": before, "at_the_end": after}, promises

    restarts = service.metric("svp_process_restarts_total") - own
    figures = {
        "cores": round((cpu_seconds() - cpu_before) / (time.monotonic() - since), 2),
        "frames": service.metric("svp_frames_total"),
        "dropped": service.metric("svp_frames_dropped_total"),
        "adapt_updates": service.metric("svp_adapt_updates_total"),
        "teacher_missing": service.metric("svp_adapt_teacher_missing"),
        "unplanned_restarts": restarts,
    }
    # libfaketime 0.9.10 makes Python's sleep raise, and a child sleeps only as it stops.
    yield figures, {"no crash": not restarts and "Traceback" not in service.log}
    yield {}, {"no password": not leaks_password(site, folder)}

    processes, asked = family(service.process), time.monotonic()
    status, seconds = service.stop(), round(time.monotonic() - asked, 1)
    yield {"stop_seconds": seconds}, {"a good stop": status == 0 and seconds <= MAX_STOP_SECONDS}
    yield {}, {"no orphan": not any(each.is_running() for each in processes)}
    yield {}, {"results open": all(map(rig.read_results, folder.glob("out/*/*/results.jsonl")))}


def soak(minutes, every, max_fps, seed):
    chance, figures, promises = random.Random(seed), {}, {}
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        site = Site(stack, folder := Path(name), max_fps, chance)
        listener = Listener(stack.enter_context(site.service.subscribed("results/")))
        stack.enter_context(closing(listener)).start()
        own, others = site.own_faults(), list(site.other_faults().items())
        shuffled = (each for _ in itertools.count() for each in chance.sample(others, len(others)))
        plan = list(itertools.islice(itertools.chain(own.items(), shuffled), 60 * minutes // every))
        try:
            listener.seconds_until_all_report()
            for more_figures, more_promises in findings(site, listener, folder, plan, every):
                figures, promises = figures | more_figures, promises | more_promises
        except Exception, KeyboardInterrupt:  # What is known by now is still worth having.
            traceback.print_exc()
            promises["it runs to its end"] = False
        broken = [promise for promise, is_kept in promises.items() if not is_kept]
        print(site.service.log if broken else "", file=sys.stderr)
        print(json.dumps(figures | {"broken": broken}), flush=True)
    return broken


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--every", type=int, default=60)
    parser.add_argument("--max-fps", type=float, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if 60 * options.minutes // options.every < 5:
        parser.error("that leaves time for fewer than five faults; lower --every")
    return bool(soak(**vars(options)))


if __name__ == "__main__":
    sys.exit(main())
