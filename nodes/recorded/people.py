"""The product's own pipeline, as AdaptNet sees it. A view is one person's crop."""

from collections.abc import Callable, Iterable, Iterator
from typing import cast

import torch
from torch import Tensor

from engines.adaptnet.tuning import dropout, fine_tune, label_loss
from engines.adaptnet.video import MAX_LESSONS, Lesson, Segmented, View
from engines.backends import Backend
from engines.backends.eager import Eager
from engines.networks import trained
from engines.networks.parser import Parser
from engines.weights import Weights, flat
from nodes.worker.models import Models
from nodes.worker.pipeline import Pipeline
from nodes.worker.scene import PLAIN_ORDER, Scene
from stream.frames import Frame


class People:
    max_lessons = MAX_LESSONS

    def __init__(
        self, video: Callable[[], Iterable[Frame]], compiled: Backend | None, weights: Weights
    ) -> None:
        """A compiled graph takes only a new head. Without one, all layers are tuned, in torch."""
        backend = compiled or Eager(weights)
        self.video, self.models = video, Models.of(backend, weights)
        if compiled:
            self.parser = trained.parser(weights)
        else:
            self.parser = cast(Parser, cast(Eager, backend).graphs["describe"].parser)
            self.parser.quick = None  # The paper's rate ruins it, and in torch it saves little.
        self.tuned = self.parser.head if compiled else self.parser

    def segment(self) -> Iterator[Segmented]:
        pipeline, scene = Pipeline(self.models), Scene(PLAIN_ORDER, self.models)
        for frame in self.video():
            scene.use_heads({"parser": flat([each.numpy() for each in self.parser.head.weights()])})
            parses = pipeline.one(scene, frame).parses
            yield Segmented(
                frame.picture, [View(p.crop.region, p.pixels, p.logits) for p in parses]
            )

    def learn(self, lessons: Iterable[Lesson]) -> None:
        with dropout([self.parser.head]):
            fine_tune(self.tuned.parameters(), self._loss, lessons)

    def _loss(self, lesson: Lesson) -> Tensor:
        logits = self.parser(torch.tensor(lesson.picture[None]), *self.parser.head.weights())
        return label_loss(logits, lesson.labels)
