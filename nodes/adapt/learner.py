"""One camera's adaptation: samples in, and every so often a verdict on each network's head."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from engines.adaptnet.boxes import DOUBTFUL, KEPT_FRAMES, BoxCourse
from engines.adaptnet.gate import Course, Layers, Outcome, Roles, Verdict, judge
from engines.adaptnet.outlines import HELD_OUT_CROPS, QUEUES, OutlineCourse
from engines.adaptnet.tuning import training_device
from engines.geometry import MEDIUM
from engines.networks import trained
from engines.networks.detector import Detector
from engines.networks.parser import Parser
from engines.weights import Weights
from nodes.adapt.shelf import Shelf
from nodes.adapt.teacher import Teacher
from nodes.detect import sift
from stream.messages import Head, Network, Packed, Sample, SampledFrame, Update

SAMPLES_AN_UPDATE = 6
"""For a file, the paper's tau_b of 30 frames."""
KEPT_CROPS = HELD_OUT_CROPS + QUEUES.long_term_frames + QUEUES.short_term_frames


@dataclass(frozen=True)
class School:
    """What all cameras share: the frozen networks and the teacher."""

    detector: Detector
    parser: Parser
    teacher: Teacher

    @classmethod
    def of(cls, weights: Weights, teacher: Teacher, device: str = "cpu") -> School:
        place = training_device(device)
        detector, parser = trained.detector(weights), trained.parser(weights)
        for network in (detector, parser):
            network.to(place).backbone.to(memory_format=torch.channels_last)
        return cls(detector, parser, teacher)


class Learner:
    def __init__(self, school: School, head: Head) -> None:
        self.school, self.camera, self.generation = school, head.camera, head.generation
        device = school.parser.head.weights()[0].device
        self.serving: dict[Network, Layers] = {
            network: [torch.tensor(each.array(), device=device) for each in layers]
            for network, layers in head.heads.items()
        }
        """Without the networks whose base head serves."""
        self.shelved: dict[Network, Layers] = {}
        """What served before the scene changed. It gets one more try, as the scene may be the same."""
        self.scene = head.scene
        self.frame_shelf, self.crop_shelves = (
            Shelf(KEPT_FRAMES),
            [Shelf(KEPT_CROPS) for _ in range(3)],
        )
        self._start_afresh()

    def learn(self, sample: Sample) -> Iterator[Update]:
        if sample.scene != self.scene:
            self.scene = sample.scene
            yield from self._fall_back()
        for crop in sample.crops:
            served = self.serving.get("parser", self.outlines.base)
            pixels, logits, still = crop.pixels.array(), crop.logits.array(), crop.still.array()
            self.outlines.add(crop.track, pixels, logits, still, crop.still_detail, served)
        if sample.frame:
            self._ask_teacher(sample.frame)
        if not sample.waiting:
            self._make_room()
        self.samples += 1
        if self.samples % SAMPLES_AN_UPDATE == 0:
            yield from self._update("detector", self.boxes)
            yield from self._update("parser", self.outlines)

    def _make_room(self) -> None:
        """Of a live camera. A file's queues fill in seconds, or never."""
        self.frame_shelf.hold(frame.features for frame in self.boxes.frames)
        crops = [evidence for evidence, _ in self.outlines.held_out]
        crops += [frame.picture for frame in self.outlines.queues.frames()]
        if crops:
            # `person` has a cell for 2x2 pixels, and the largest crops may be long in coming.
            growth = math.prod(MEDIUM) / (4 * crops[0].person.numel())
            kinds = zip(*((each.hidden, each.window, each.person) for each in crops), strict=True)
            for shelf, kept in zip(self.crop_shelves, kinds, strict=True):
                shelf.hold(kept, round(kept[0].numel() * growth))

    def _start_afresh(self) -> None:
        roles, self.samples = Roles(), 0
        self.boxes = BoxCourse(self.school.detector, roles)
        self.outlines = OutlineCourse(self.school.parser, roles)

    def _fall_back(self) -> Iterator[Update]:
        self._start_afresh()
        if self.serving:
            self.shelved, self.serving = self.serving, {}
            yield self._report(None, "rolled_back")

    def _ask_teacher(self, frame: SampledFrame) -> None:
        picture, view = frame.picture.array(), frame.view.array()
        if self.boxes.is_new(view) and (answer := self.school.teacher.find(picture, DOUBTFUL)):
            found, scale = sift(*answer), np.divide(view.shape[1::-1], picture.shape[1::-1])
            tracked = {track: np.array(box) for track, box in frame.tracked.items()}
            self.boxes.threshold = frame.threshold
            self.boxes.add(view, found.boxes * np.tile(scale, 2), found.scores, tracked)

    def _update(self, network: Network, course: Course) -> Iterator[Update]:
        if not course.prepare():
            return
        serving = self.serving.get(network, course.base)
        candidate = course.train(self.shelved.pop(network, serving))
        verdict = judge(course, serving, candidate)
        if verdict.outcome == "accepted":
            self.serving[network] = candidate
        elif verdict.outcome == "rolled_back":
            del self.serving[network]
        yield self._report(network, verdict.outcome, verdict)

    def _report(
        self, network: Network | None, outcome: Outcome, verdict: Verdict | None = None
    ) -> Update:
        heads = {
            name: [Packed.of(each.cpu().numpy()) for each in layers]
            for name, layers in self.serving.items()
        }
        return Update(
            camera=self.camera,
            generation=self.generation,
            network=network,
            outcome=outcome,
            serving_error=verdict.serving_error if verdict else None,
            candidate_error=verdict.candidate_error if verdict else None,
            heads=None if outcome == "rejected" else heads,
        )
