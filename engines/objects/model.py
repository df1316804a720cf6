"""The objects model, as AdaptNet sees it: it segments frames, and learns from some of them."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from engines.adaptnet.selection import BACKGROUND, IGNORED
from engines.adaptnet.tuning import PAPER_SGD, dropout, fine_tune, label_loss
from engines.adaptnet.video import MAX_LESSONS, Lesson, Method, Segmented, View
from engines.arrays import Picture
from engines.geometry import bounds, enlarge, pixels_of
from engines.networks.trained import filled
from engines.objects.network import Dino, ObjectHead, fit_patches
from engines.weights import Weights

PATCHES, CLOSER_PATCHES = 880, 600
LONGEST_SIDE = 1024
"""Of the picture on which outlines are drawn."""
CLOSER_LOOKS, CLOSER_MARGIN, PASSES = 24, 1.3, 6
HEAD_ADAM = partial(torch.optim.Adam, lr=0.001, fused=True)
BACKBONE_RATE = 1e-6
"""The paper's 0.001 was for VGG. In three steps it has DINOv2 call everything background."""
KEPT_PICTURES = 300


class Remembered:
    """The frozen backbone, which a short video passes once however often it is gone through."""

    def __init__(self, dino: Dino) -> None:
        self.dino, self.features = dino, dict[bytes, Tensor]()

    def __call__(self, pictures: Tensor) -> Tensor:
        key = hashlib.blake2b(pictures.numpy().data).digest()
        features = self.features.pop(key) if key in self.features else self.dino(pictures).half()
        if len(self.features) >= KEPT_PICTURES:
            del self.features[next(iter(self.features))]
        self.features[key] = features
        return features


class Objects:
    def __init__(
        self,
        video: Callable[[], Iterable[Picture]],
        frozen: Remembered,
        weights: Weights,
        method: Method,
    ) -> None:
        self.video, self.frozen, self.method = video, frozen, method
        self.base = filled(ObjectHead(), weights, "objects")
        self.head = copy.deepcopy(self.base)
        self.max_lessons = CLOSER_LOOKS if method.additions else MAX_LESSONS
        self.own: Dino | None = None
        """The backbone, once it has been tuned."""

    def segment(self) -> Iterator[Segmented]:
        for picture in self.video():
            whole = np.array([0, 0, *picture.shape[1::-1]], float)
            size = np.ceil(whole[2:] * min(LONGEST_SIDE / whole.max(), 1)).astype(int)
            pixels = cv2.resize(picture, size.tolist(), interpolation=cv2.INTER_AREA)
            yield Segmented(picture, [View(whole, pixels, self._logits(pixels)[0].numpy())])

    def learn(self, lessons: Iterable[Lesson]) -> None:
        if self.method.all_layers:
            self.own = self.own or copy.deepcopy(self.frozen.dino)
        tuned = [*self.head.parameters(), *(self.own.parameters() if self.own else ())]
        if self.method.additions:
            closer = list(map(self._look_closer, lessons))
            fine_tune(tuned, self._loss, closer * PASSES, self._sgd if self.own else HEAD_ADAM)
        else:
            with dropout([self.head.classify, self.head.outline]):
                fine_tune(tuned, self._loss, lessons, self._sgd)

    def _sgd(self, _: list[Tensor]) -> torch.optim.Optimizer:
        optimiser = PAPER_SGD(self.head.parameters())
        if self.own:
            optimiser.add_param_group({"params": self.own.parameters(), "lr": BACKBONE_RATE})
        return optimiser

    def _look_closer(self, lesson: Lesson) -> Lesson:
        """Label the lesson's objects again, enlarged, which shows limbs that are thinner than a
        patch. The base model does it, so that the online model's errors do not feed on themselves."""
        pixels = lesson.picture
        labels = cv2.resize(lesson.labels, pixels.shape[1::-1], None, 0, 0, cv2.INTER_NEAREST_EXACT)
        objects = enlarge(bounds((labels != BACKGROUND) & (labels != IGNORED)), CLOSER_MARGIN)
        part = pixels[window := pixels_of(objects)]
        enlarged = torch.tensor(fit_patches(part, CLOSER_PATCHES)[None])
        logits = self.base(self.frozen(enlarged), enlarged)
        logits = F.interpolate(logits, part.shape[:2], mode="bilinear", antialias=True)[0].numpy()
        labels[window] = self.method.label_maps(part, logits).locally.labels
        size = [2 * side for side in lesson.labels.shape[::-1]]
        return replace(lesson, labels=cv2.resize(labels, size, None, 0, 0, cv2.INTER_NEAREST_EXACT))

    def _loss(self, lesson: Lesson) -> Tensor:
        logits = F.interpolate(self._logits(lesson.picture), lesson.labels.shape, mode="bilinear")
        return label_loss(logits, lesson.labels)

    def _logits(self, pixels: Picture) -> Tensor:
        patched = torch.tensor(fit_patches(pixels, PATCHES)[None])
        return self.head((self.own or self.frozen)(patched), patched)
