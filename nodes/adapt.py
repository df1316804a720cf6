"""The AdaptNet node, and the process that it runs in: `python -m nodes.adapt`."""

import os
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from engines.adaptnet.gate import HeadWeights, Tuner
from engines.adaptnet.selection import PAPER, Constants, Queues, label_maps
from engines.arrays import Labels, Picture
from engines.weights import Weights
from nodes.child import serve
from stream.bus import Outbox
from stream.messages import (
    Head,
    Heartbeat,
    Launch,
    Message,
    Packed,
    Resume,
    Sample,
    StopCamera,
    Update,
)

HELD_OUT_EVERY = 3
"""Every third track is never trained on, and judges the candidates."""
HELD_OUT_CROPS, MIN_HELD_OUT_CROPS = 18, 4
CPU_SHARE = 0.15
"""Of one core's time, while cameras are live."""


@dataclass
class Learner:
    """Algorithm 2 for one camera."""

    tuner: Tuner
    serving: HeadWeights
    generation: int
    queues: Queues[Picture] = field(default_factory=lambda: Queues(Constants(max_age=150)))
    held_out: deque[tuple[Picture, Labels]] = field(
        default_factory=lambda: deque(maxlen=HELD_OUT_CROPS)
    )
    samples: int = 0

    def update(self, sample: Sample) -> Update | None:
        crop, labels = sample.crop.array(), sample.labels.array()
        if sample.track % HELD_OUT_EVERY == 0:
            self.held_out.append((crop, labels))
        else:
            self.queues.offer(label_maps(crop, labels, sample.probability.array()))
        self.samples += 1
        frames = self.queues.frames()
        if (
            self.samples % PAPER.update_period
            or not frames
            or len(self.held_out) < MIN_HELD_OUT_CROPS
        ):
            return None
        candidate = self.tuner.fine_tune(self.serving, frames)
        verdict = self.tuner.gate(self.serving, candidate, self.held_out)
        if verdict.accepted:
            self.serving = candidate
        return Update(
            camera=sample.camera,
            generation=self.generation,
            outcome="accepted" if verdict.accepted else "rejected",
            serving_error=verdict.serving_error,
            candidate_error=verdict.candidate_error,
            weights=list(map(Packed.of, candidate)) if verdict.accepted else None,
        )


class AdaptNet:
    def __init__(self, launch: Launch, uplink: Outbox) -> None:
        self.name, self.uplink = launch.name, uplink
        self.tuner = Tuner(Weights(Path(launch.weights)))
        self.learners: dict[str, Learner] = {}
        self.resting_until = 0.0

    def handle(self, message: Message) -> None:
        match message:
            case Head(camera, weights, generation):
                serving = [each.array() for each in weights] if weights else self.tuner.base
                self.learners[camera] = Learner(self.tuner, serving, generation)
            case StopCamera(camera):
                self.learners.pop(camera, None)
            case Sample(waiting=True):
                self._learn(message)
                self.uplink.send(Resume(message.camera))
            case Sample() if time.monotonic() >= self.resting_until:
                start = time.process_time()
                if self._learn(message):
                    spent = time.process_time() - start
                    self.resting_until = time.monotonic() + spent * (1 / CPU_SHARE - 1)

    def _learn(self, sample: Sample) -> bool:
        """Whether it came to an update."""
        learner = self.learners.get(sample.camera)
        if learner and (update := learner.update(sample)):
            self.uplink.send(update)
            return True
        return False

    def beat(self) -> None:
        self.uplink.send(Heartbeat(self.name))

    def stop(self) -> None:
        """A candidate in the making is simply dropped."""


if __name__ == "__main__":
    os.nice(10)
    serve(AdaptNet)
