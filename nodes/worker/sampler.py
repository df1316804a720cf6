"""Chooses the crops that AdaptNet gets to see."""

import numpy as np

from nodes.svp import Parse
from stream.clock import RateLimit
from stream.messages import Packed, Sample

LIVE_PER_SECOND, FILE_PER_SECOND = 2, 15
"""A camera has months to learn in, and a file only its own length."""
MIN_HEIGHT, MIN_SCORE = 48, 0.4


class Sampler:
    def __init__(self, camera: str, *, live: bool) -> None:
        self.camera, self.live = camera, live
        self.limit = RateLimit(LIVE_PER_SECOND if live else FILE_PER_SECOND)
        self.taken = 0

    def choose(self, parses: list[Parse], seconds: float) -> Sample | None:
        """The people in view take turns. Only a fused parse knows more than the head does."""
        usable = [parse for parse in parses if self._is_usable(parse)]
        if not usable or not self.limit.admits(seconds):
            return None
        self.taken += 1
        parse = usable[self.taken % len(usable)]
        probability = 1 / np.exp(parse.logits - parse.logits.max(0)).sum(0)
        return Sample(
            camera=self.camera,
            track=parse.crop.person.track,
            crop=Packed.of(parse.pixels),
            labels=Packed.of(parse.logits.argmax(0).astype(np.uint8)),
            probability=Packed.of(probability),
            waiting=not self.live,
        )

    @staticmethod
    def _is_usable(parse: Parse) -> bool:
        person = parse.crop.person
        return bool(
            parse.crop.window
            and person.score >= MIN_SCORE
            and person.box[3] - person.box[1] >= MIN_HEIGHT
        )
