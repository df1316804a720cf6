"""A camera and its AdaptNet in one process, for tests and benchmarks that look inside them."""

import zlib

import torch

from engines.weights import flat
from nodes.adapt.learner import Learner
from nodes.adapt.teacher import Teacher
from nodes.machine import cache_folder
from nodes.worker.pipeline import Pipeline
from nodes.worker.sampler import Sampler
from nodes.worker.scene import Scene
from stream.messages import Head, Packed
from tests import rig


class RememberingTeacher(Teacher):
    """The real teacher, asked only once about each picture of a loop."""

    def __init__(self):
        super().__init__(cache_folder())
        self.answers = {}

    def find(self, picture, min_score):
        if (key := zlib.crc32(picture.tobytes())) not in self.answers:
            self.answers[key] = super().find(picture, min_score)
        return self.answers[key]


class Camera:
    """It treats its pictures as a file. Without a `school` it is frozen."""

    def __init__(self, models, school=None, heads=None):
        self.pipeline, self.scene = Pipeline(models), Scene(rig.order(), models)
        self.sampler = Sampler(self.scene)
        self.learner = school and Learner(school, Head("c", heads or {}))
        self.frames, self.seconds, self.updates = 0, 0.0, []
        self._serve(heads or {})

    def see(self, picture, fps=10):
        parsed = self.pipeline.one(self.scene, rig.frame_of(picture, self.frames, self.seconds))
        self.frames, self.seconds = self.frames + 1, self.seconds + 1 / fps
        if self.learner and (sample := self.sampler.choose(parsed)):
            for update in self.learner.learn(sample):
                self.updates.append(update)
                if update.heads is not None:
                    self._serve(update.heads)
        return parsed.result

    def _serve(self, heads):
        self.heads = heads
        self.scene.use_heads({name: flat(map(Packed.array, heads[name])) for name in heads})


def leaning(head, amount):
    """A parser that is keener on the background, or a detector that is less keen on people."""
    *layers, bias = head
    is_detector = len(bias) == 5
    lean = torch.arange(len(bias), device=bias.device) < (1 if is_detector else 4)
    return [*layers, bias + lean * (-amount if is_detector else amount)]


def spoilt(head):
    """Ways in which training can go wrong, by name."""
    generator = torch.Generator().manual_seed(0)
    noises = [torch.randn(each.shape, generator=generator).to(each.device) for each in head]
    return {
        "blind": leaning(head, 6),
        "sees people everywhere": leaning(head, -6),
        "noise": [each + each.std() * noise for each, noise in zip(head, noises, strict=True)],
        "zeros": [each * 0 for each in head],
        "not a number": [each * torch.nan for each in head],
    }
