"""The parser's course: fused parses, corrected by the still background and by votes along a track.

Labels are worked out as if the base head had served, so a head never learns from itself.
"""

from collections import deque
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from engines.adaptnet.gate import MIN_HELD_OUT, Layers, Roles
from engines.adaptnet.selection import IGNORED, Constants, Queues, label_maps
from engines.adaptnet.tuning import fine_tune, towards
from engines.arrays import Array, Floats, Labels, Picture
from engines.geometry import shrink
from engines.networks.parser import Parser
from engines.parts import Part

QUEUES = Constants(long_term_frames=12, short_term_frames=60, local_period=1, max_age=300)
"""Larger than the paper's: a crop holds far less than one of its frames."""
HELD_OUT_CROPS, VOTING_CROPS = 36, 300
MIN_VOTES, MIN_PART_SHARE = 1 / 3, 0.005
SAME_LEVELS, OTHER_LEVELS, DARKEST_SHADOW = 10, 30, 0.75
FOR_PERSON, FOR_BACKGROUND = 4, 6
"""In logits, what the still background can say at most."""
MOST_TRUST = (-6, 3)
"""And the parse itself: it is surer than it should be, most of all of furniture that it calls clothes."""
STEPS, BATCH, RATE, FORGETTING = 20, 3, 1e-3, 0.2


@dataclass(frozen=True, eq=False)
class Evidence:
    """All but `hidden` are at half the crop's size, as a rough parse is."""

    hidden: Tensor
    window: Tensor
    """(1, classes, h, w): what fusion added to the rough parse's logits."""
    person: Tensor
    """(1, h, w): the probability of any part."""


def margin(logits: Tensor) -> Tensor:
    """By how much the likeliest part beats the background, which is what decides an outline."""
    return logits[:, 1:].amax(1) - logits[:, 0]


def background_evidence(pixels: Picture, still: Array, detail: float, around: Array) -> Floats:
    """For each pixel, logits for "person" from how it differs from the camera's still background.

    `still` is the same crop of that, as RGBA, with `detail` times the picture's resolution.
    """
    if detail < 1:
        pixels = cv2.resize(shrink(pixels, detail), pixels.shape[1::-1])
    now, usual, seen = (
        pixels.astype(np.float32),
        still[..., :3].astype(np.float32),
        still[..., 3] == 255,
    )
    change = np.abs(now - usual).max(2)
    # Around the person the two should agree. Where they do not, the camera or the light has moved.
    if not (around & seen).any() or np.median(change[around & seen]) > SAME_LEVELS:
        return np.zeros_like(change)
    light = ((now * usual).sum(2) / (np.square(usual).sum(2) + 1)).clip(DARKEST_SHADOW, 1)
    beyond_shade = np.abs(now - light[..., None] * usual).max(2)
    differs = np.interp(beyond_shade, (SAME_LEVELS, OTHER_LEVELS), (0, FOR_PERSON))
    # A pixel on the outline differs by the share of it that the person covers.
    covered = change / (cv2.dilate(change, np.ones((5, 5))) + 1)
    differs *= np.interp(covered, (0.3, 0.6), (-0.5, 1))
    matches = np.interp(cv2.blur(change, (3, 3)), (0, SAME_LEVELS), (FOR_BACKGROUND, 0))
    return np.asarray((differs - matches) * seen, np.float32)


class OutlineCourse:
    def __init__(self, parser: Parser, roles: Roles) -> None:
        self.parser, self.roles, self.base = parser, roles, parser.head.weights()
        self.queues: Queues[Evidence] = Queues(QUEUES)
        self.held_out: deque[tuple[Evidence, Labels]] = deque(maxlen=HELD_OUT_CROPS)
        self.votes: deque[tuple[int, Array]] = deque(maxlen=VOTING_CROPS)
        self.has_news, self.rng = False, np.random.default_rng(0)

    def add(
        self,
        track: int,
        pixels: Picture,
        fused: Floats,
        still: Array,
        detail: float,
        served: Layers,
    ) -> None:
        """`fused` are the logits that the head `served` led to."""
        tensor = partial(torch.tensor, device=self.base[0].device)
        hidden = self.parser.features(tensor(pixels[None]))[1]
        window = tensor(fused[None]).float() - self.parser.rough(hidden, *served)
        logits = self.parser.rough(hidden, *self.base) + window
        own = cv2.resize(margin(logits)[0].cpu().numpy(), pixels.shape[1::-1]).clip(*MOST_TRUST)
        corrected = tensor(own + background_evidence(pixels, still, detail, own < 0))
        person = F.avg_pool2d(corrected.sigmoid()[None], 2)
        parts = logits[0, 1:].softmax(0) * person
        probability, labels = (each.cpu().numpy() for each in torch.cat([1 - person, parts]).max(0))
        labels = labels.astype(np.uint8)
        evidence = Evidence(hidden.half(), window.half(), person)
        maps = label_maps(evidence, labels, probability, self._voted_parts(track, labels), QUEUES)
        if self.roles.see(track):
            self.held_out.append((evidence, maps.globally.labels))
        else:
            self.queues.offer(maps)
        self.has_news = True

    def prepare(self) -> bool:
        has_news, self.has_news = self.has_news, False
        return has_news and len(self.held_out) >= MIN_HELD_OUT and bool(self.queues.frames())

    def train(self, head: Layers) -> Layers:
        tuned, frames = towards(self.base, head, FORGETTING), self.queues.frames()

        def loss(chosen: Array) -> Tensor:
            each = [self._loss(tuned, frames[i].picture, frames[i].labels) for i in chosen]
            return torch.stack(each).mean()

        steps = self.rng.integers(len(frames), size=(STEPS, BATCH))
        fine_tune(tuned, loss, steps, partial(torch.optim.Adam, lr=RATE), fading_steps=STEPS)
        return tuned

    def errors(self, head: Layers) -> Floats:
        """As shares of each person's pixels. Another part than the confident one counts as a miss."""
        return np.array([self._error(head, *each) for each in self.held_out])

    def _voted_parts(self, track: int, labels: Labels) -> list[int]:
        """The paper's weak labels: parts that this track shows often, unlike a coat's moment as a dress."""
        counts = np.bincount(labels.ravel(), minlength=len(Part))
        self.votes.append((track, counts > MIN_PART_SHARE * counts[1:].sum()))
        votes = [shown for voter, shown in self.votes if voter == track]
        return list(np.flatnonzero(np.mean(votes, axis=0) >= MIN_VOTES))

    def _loss(self, head: Layers, evidence: Evidence, labels: Labels) -> Tensor:
        hidden = evidence.hidden.float()
        rough = self.parser.rough(hidden, *head)
        # With all of the window a head learns only to undo its noise, and with none it counts it twice.
        outline = F.binary_cross_entropy_with_logits(
            margin(rough + evidence.window / 2), evidence.person
        )
        # Where no part is confident, the base head's answer stands.
        wanted = self.parser.rough(hidden, *self.base)[:, 1:].softmax(1)
        ids = torch.tensor(labels, device=rough.device)
        chosen = ids == torch.arange(1, len(Part), device=rough.device)[:, None, None]
        wanted = torch.where(chosen.any(0), wanted.lerp(chosen.float(), 0.2), wanted)
        parts = F.cross_entropy(rough[:, 1:], wanted, reduction="none") * evidence.person
        return outline + parts.mean()

    def _error(self, head: Layers, evidence: Evidence, labels: Labels) -> Floats:
        logits = self.parser.rough(evidence.hidden.float(), *head) + evidence.window
        parse, person = logits[0].max(0).indices.cpu().numpy(), evidence.person[0].cpu().numpy()
        is_other_part = (labels != IGNORED) & (labels != Part.BACKGROUND) & (parse != labels)
        is_shown = parse != Part.BACKGROUND
        missed, invented = person[~is_shown | is_other_part].sum(), (1 - person)[is_shown].sum()
        return np.array([missed, invented]) / float(max(person.sum() + invented, 1))
