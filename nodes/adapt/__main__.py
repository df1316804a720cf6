"""AdaptNet's process. One thread learns, while the main one answers and shares out its time."""

import itertools
import os
import threading
import time
from pathlib import Path
from queue import SimpleQueue

from engines.weights import Weights
from nodes.adapt.learner import Learner, School
from nodes.adapt.teacher import Teacher
from nodes.child import serve
from stream.bus import Outbox
from stream.messages import Head, Heartbeat, Invite, Launch, Message, Resume, Sample, StopCamera

LEAST_SHARE = 0.1
"""At low priority it gets about this share of a busy core, and is then slow but not stuck."""


class AdaptNet:
    def __init__(self, launch: Launch, uplink: Outbox) -> None:
        self.name, self.uplink = launch.name, uplink
        self.share = launch.cpu_share
        # A CPU that others keep busy is not our work, but waiting for a GPU is.
        self.clock = time.process_time if launch.device == "cpu" else time.monotonic
        teacher = Teacher(
            Path(launch.cache), launch.device, wanted=launch.teacher, retries=launch.live
        )
        self.school = School.of(Weights(Path(launch.weights)), teacher, launch.device)
        self.learners: dict[str, Learner] = {}
        self.work: SimpleQueue[Message] = SimpleQueue()
        """A camera sends one sample for each `Invite` or `Resume`, which bounds this."""
        self.turns = itertools.count()
        self.busy_since: float | None = None
        self.resting_until = self.loading_at = 0.0
        self.thread = threading.Thread(target=self._learn_for_ever, daemon=True)
        self.thread.start()

    def handle(self, message: Message) -> None:
        self.work.put(message)

    def beat(self) -> None:
        if not self.thread.is_alive():
            raise RuntimeError("AdaptNet's learning has failed")
        now, since, teacher = time.monotonic(), self.busy_since, self.school.teacher.status
        if since is None and now >= self.resting_until and (cameras := list(self.learners)):
            self.uplink.send(Invite(cameras[next(self.turns) % len(cameras)]))
        # A download or a conversion may take as long as it needs.
        if teacher == "loading":
            self.loading_at = now
        busy = 0 if since is None else (now - max(since, self.loading_at)) * LEAST_SHARE
        self.uplink.send(Heartbeat(self.name, busy_seconds=busy, teacher=teacher))

    def stop(self) -> None:
        """A candidate in the making is simply dropped."""

    def _learn_for_ever(self) -> None:
        while True:
            match message := self.work.get():
                case Head(camera):
                    self.learners[camera] = Learner(self.school, message)
                case StopCamera(camera):
                    self.learners.pop(camera, None)
                case Sample():
                    self._learn(message)

    def _learn(self, sample: Sample) -> None:
        self.busy_since, start = time.monotonic(), self.clock()
        if learner := self.learners.get(sample.camera):
            for update in learner.learn(sample):
                self.uplink.send(update)
        if sample.waiting:
            self.uplink.send(Resume(sample.camera))
        else:
            spent = self.clock() - start
            self.resting_until = max(self.resting_until, self.busy_since) + spent / self.share
        self.busy_since = None


def start(launch: Launch, uplink: Outbox) -> AdaptNet:
    os.nice(launch.adapt_niceness)
    return AdaptNet(launch, uplink)


if __name__ == "__main__":
    serve(start)
