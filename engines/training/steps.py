"""SVP's four training steps (Liu et al., 2017, section 3.5), after a start on single frames."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor, nn

from engines.arrays import Array, Picture, Size
from engines.geometry import LARGE, MEDIUM, SMALL, TALL
from engines.networks.parser import Parser
from engines.networks.window import Window, crop_maps, warp
from engines.precision import fastest_precision
from engines.training.allowed import BACKGROUND
from engines.training.cutouts import pick
from engines.training.fit import DEVICE, Draw, Schedule, fit
from engines.training.losses import flicker_loss, flow_loss, parse_loss
from engines.training.stills import Allowed

STILL_SIZES = (SMALL, SMALL, TALL, TALL, MEDIUM, MEDIUM, LARGE)
CLIP_SIZES = (SMALL, TALL, TALL, MEDIUM)
CLIP_FRAMES, LONG = 6, 3
"""Enough for two windows in a row, and for the memory to fill before them."""
WARPED_WEIGHT, FLICKER_WEIGHT = 0.25, 1.0
MISLEADING_LOGITS = 2.0
"""This makes its outlines about as wrong on the training people as on the validation ones."""


class Clip(NamedTuple):
    """One person in `CLIP_FRAMES` frames, of which only the last is labelled."""

    crops: Array
    """(frames, h, w, 3) uint8, oldest first."""
    flows: Array
    """(2, 2, h/2, w/2): from the last crop to the long- and the short-range one. NaN if unknown."""
    background: Array
    """(4, h/2, w/2) uint8: the last crop's still background, and 255 where it has been seen."""
    allowed: Allowed
    """(h/2, w/2)."""


class Lessons(Protocol):
    def still(self, rng: Generator, size: Size) -> tuple[Picture, Allowed]:
        """A crop, and its labels at half its size."""

    def clip(self, rng: Generator, size: Size) -> Clip: ...


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A step without a schedule is left out."""

    stills: int = 16
    clips: int = 4
    """How many of each go in a batch. The first is a multiple of the second."""
    single_frames: Schedule | None = None
    """A clip costs six crops, so the parser learns most of what it knows from stills first."""
    own_flow: Schedule | None = None  # (i)
    parser_and_fusion: Schedule | None = None  # (ii)
    shared_flow: Schedule | None = None  # (iii)
    head_and_fusion: Schedule | None = None  # (iv)

    def scaled(self, factor: float) -> Recipe:
        """With `factor` times the steps."""
        schedules = {k: v.scaled(factor) for k, v in vars(self).items() if isinstance(v, Schedule)}
        return replace(self, **schedules)  # type: ignore[arg-type]


def misled(maps: tuple[Tensor, ...], seed: int) -> tuple[Tensor, ...]:
    """A clip's maps, with patches where the parser leans to or from "background" in every frame.

    A parser is too often right about the people that it learnt from, and a fusion trained on those
    as they are would never overrule it.
    """
    count, channels, *size = maps[0].shape
    knots = torch.randn(count, 1, 6, 3, generator=torch.Generator().manual_seed(seed))
    lean = MISLEADING_LOGITS * F.interpolate(knots, size, mode="bicubic").to(maps[0].device)
    # Were it all in the background's logit, the fusion would learn to discount just that one.
    both_ways = torch.cat([0 * lean] * 3 + [lean / 2] + [-lean / 2] * (channels - 4), 1)
    return tuple(each + both_ways for each in maps)


class Svp(nn.Module):
    """The parser and the window as training sees them: on whole clips, with no cache."""

    def __init__(self, parser: Parser, window: Window) -> None:
        super().__init__()
        self.parser, self.window = parser, window
        self.flow_backbone: Parser | None = None
        """The flow has one of its own until step (iii)."""

    def still_loss(self, crops: Tensor, allowed: Tensor) -> Tensor:
        with fastest_precision(DEVICE):
            return parse_loss(self.parser(crops, *self.parser.head.weights()), allowed)

    def flow_loss(self, crops: Tensor, flows: Tensor, _: Tensor, allowed: Tensor) -> Tensor:
        long, short, current = self.describe(crops[:, [-1 - LONG, -2, -1]])[1]
        found = self.window.flow(current, long, short)
        # Only a person's own flow carries a parse, so the background's counts for little.
        weights = torch.where(allowed == BACKGROUND, 0.1, 1).repeat(2, 1, 1)
        return flow_loss(found, flows.transpose(0, 1).flatten(0, 1), weights)

    def fused_loss(
        self, crops: Tensor, flows: Tensor, background: Tensor, allowed: Tensor
    ) -> Tensor:
        """Of the fused parse and of each warped one, and of its change since the frame before."""
        window, (own_maps, features) = self.window, self.describe(crops)
        maps = misled(own_maps, int(allowed.sum()))
        pairs = [(t, t - 1) for t in range(1, CLIP_FRAMES)] + [(t, t - LONG) for t in (-2, -1)]
        ends = (torch.cat([features[t] for t in column]) for column in zip(*pairs, strict=True))
        *short_flows, flow_before, long_flow = window.flow(*ends).chunk(len(pairs))
        cache, shorts = [maps[0]], []
        for current, flow in zip(maps[1:], short_flows, strict=True):
            shorts.append(window.follow(current, cache[-1], flow))
            cache.append(window.carry(current, *shorts[-1]))
        longs = [
            window.follow(maps[t], cache[t - LONG], flow)
            for t, flow in ((-2, flow_before), (-1, long_flow))
        ]
        before, now = (
            window.fuse(cache[t], torch.mul(*longs[t]), torch.mul(*shorts[t])) for t in (-2, -1)
        )
        step = torch.where(flows[:, 1].isnan(), short_flows[-1].detach(), flows[:, 1])
        return (
            parse_loss(now + window.background(maps[-1], background), allowed)
            + WARPED_WEIGHT
            * (parse_loss(longs[-1][0], allowed) + parse_loss(shorts[-1][0], allowed))
            + FLICKER_WEIGHT * flicker_loss(now, warp(before, step), allowed != BACKGROUND)
        )

    def describe(self, clips: Tensor) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """The maps and the flow's features of (n, frames, h, w, 3) crops, frame by frame."""
        crops, frames = clips.transpose(0, 1).flatten(0, 1), clips.shape[1]
        with fastest_precision(DEVICE):
            edges, hidden = self.parser.features(crops)
            rough = self.parser.rough(hidden, *self.parser.head.weights())
            if self.flow_backbone:
                edges, hidden = self.flow_backbone.features(crops)
            features = self.window.flow.features(edges, hidden)
        return crop_maps(crops, rough.float()).chunk(frames), features.float().chunk(frames)


def train_svp(
    parser: Parser,
    window: Window,
    lessons: Lessons,
    recipe: Recipe,
    work: Path,
) -> dict[str, list[float]]:
    """Train both in place, with checkpoints in `work`. Returns each step's losses by its name."""
    svp, curves = Svp(parser, window), {}
    fusion: list[nn.Module] = [window.fusion, window.background, window.memory]

    def stills(rng: Generator) -> list[tuple[Array, ...]]:
        size = pick(rng, STILL_SIZES)
        return [lessons.still(rng, size) for _ in range(recipe.stills)]

    def clips(rng: Generator) -> list[tuple[Array, ...]]:
        size = pick(rng, CLIP_SIZES)
        return [lessons.clip(rng, size) for _ in range(recipe.clips)]

    def both(rng: Generator) -> list[tuple[Array, ...]]:
        """The stills keep the parser good alone, as it is in a track's first frames."""
        columns = (
            np.split(np.stack(each), recipe.clips) for each in zip(*stills(rng), strict=True)
        )
        return [(*clip, *rest) for clip, *rest in zip(clips(rng), *columns, strict=True)]

    def joint_loss(*columns: Tensor) -> Tensor:
        *clip, crops, allowed = columns
        return svp.fused_loss(*clip) + svp.still_loss(crops.flatten(0, 1), allowed.flatten(0, 1))

    def step(name: str, learners: list[nn.Module], draw: Draw, loss: Callable[..., Tensor]) -> None:
        if schedule := getattr(recipe, name):
            svp.requires_grad_(False)
            for learner in learners:
                learner.requires_grad_(True)
            curves[name] = fit(svp, draw, loss, schedule, work / f"{name}.pt")

    step("single_frames", [parser], stills, svp.still_loss)
    if recipe.own_flow:
        svp.flow_backbone = copy.deepcopy(parser)
        step("own_flow", [svp.flow_backbone, window.flow], clips, svp.flow_loss)
    step("parser_and_fusion", [parser, *fusion], both, joint_loss)
    svp.flow_backbone = None
    step("shared_flow", [window.flow], clips, svp.flow_loss)
    step("head_and_fusion", [parser.head, *fusion], both, joint_loss)
    return curves
