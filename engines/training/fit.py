"""The training loop: seeded, and resumed from its last checkpoint after a kill."""

import hashlib
import io
import logging
import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from rich.progress import track
from torch import Tensor, nn
from torch.utils.data import DataLoader

from engines.arrays import Array
from engines.drafts import drafting
from engines.training.muon import KernelMuon, kernels_of

log = logging.getLogger(__name__)

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LOADERS = (os.process_cpu_count() or 1) - 1 if DEVICE.type == "cuda" else 0
"""Processes that draw batches. On a CPU the network needs every core itself."""
CHECKPOINT_SECONDS = 20

type Draw = Callable[[Generator], list[tuple[Array, ...]]]
"""Makes a batch's rows, with no other source of chance than the generator."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    steps: int
    rate: float = 0.0
    backbone_rate: float = 0.0
    window_rate: float = 5e-3
    """For the few weights of the flow head and the fusion."""
    kernel_rate: float = 0.0
    """With one, Muon trains the hidden kernels, and Adam only the rest."""
    weight_decay: float = 0.05
    warm_up_steps: int = 200
    keeps_statistics: bool = False
    """Batch normalisation stays as it is, for data too narrow to estimate it from."""

    def scaled(self, factor: float) -> Schedule:
        """With `factor` times the steps."""
        return replace(self, steps=max(round(self.steps * factor), 1))

    def rate_of(self, parameter: str) -> float:
        if parameter.startswith("window."):
            return self.window_rate
        return self.backbone_rate if "backbone." in parameter else self.rate

    def factor(self, step: int) -> float:
        cosine = (1 + math.cos(math.pi * step / self.steps)) / 2
        return min((step + 1) / self.warm_up_steps, 1) * cosine


def _stacked(rows: list[tuple[Array, ...]]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True)]


def batch(rows: list[tuple[Array, ...]]) -> list[Tensor]:
    """One tensor on the training device for each column."""
    return [column.to(DEVICE) for column in _stacked(rows)]


def _batches(draw: Draw, steps: range) -> Iterable[list[Tensor]]:
    return DataLoader(
        steps,  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=lambda step: _stacked(draw(np.random.default_rng(step))),
        num_workers=LOADERS,
        multiprocessing_context="fork" if LOADERS else None,
        pin_memory=DEVICE.type == "cuda",
    )


def _in_float32(layer: nn.Conv2d, x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return nn.Conv2d.forward(layer, x.float()).to(x.dtype)


def _prepare(model: nn.Module, schedule: Schedule) -> None:
    model.to(device=DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train(layer.weight.requires_grad and not schedule.keeps_statistics)
        if isinstance(layer, nn.Conv2d) and layer.groups > 1 and DEVICE.type == "cpu":
            # On a CPU, the depthwise backward pass in bfloat16 doubles the time of a step.
            layer.forward = partial(_in_float32, layer)  # type: ignore[method-assign]


def _optimisers(model: nn.Module, schedule: Schedule) -> dict[str, torch.optim.Optimizer]:
    kernels = kernels_of(model) if schedule.kernel_rate else []
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and not any(parameter is each for each in kernels):
            decay = schedule.weight_decay * (parameter.ndim > 1)
            groups.setdefault((schedule.rate_of(name), decay), []).append(parameter)
    adam = torch.optim.AdamW(
        [
            {"params": group, "lr": rate, "weight_decay": decay}
            for (rate, decay), group in groups.items()
        ],
        fused=True,
    )
    if not kernels:
        return {"optimiser": adam}
    return {
        "optimiser": adam,
        "muon": KernelMuon(kernels, schedule.kernel_rate, schedule.weight_decay),
    }


def fit(
    model: nn.Module, draw: Draw, loss: Callable[..., Tensor], schedule: Schedule, checkpoint: Path
) -> list[float]:
    """Minimise `loss` of the columns that `draw` gives, and return its value at each step.

    Only the parameters that require a gradient change. `checkpoint` gets a suffix for the schedule
    and the starting weights, so that no other run goes on from it.
    """
    name, checkpoint = checkpoint.stem, checkpoint.with_suffix(f".{_digest(model, schedule)}.pt")
    _prepare(model, schedule)
    optimisers = _optimisers(model, schedule)
    rates = [group["lr"] for each in optimisers.values() for group in each.param_groups]
    losses: list[float] = []
    if checkpoint.exists():
        saved = torch.load(checkpoint, DEVICE, weights_only=True)
        model.load_state_dict(saved["model"])
        for kind, optimiser in optimisers.items():
            optimiser.load_state_dict(saved[kind])
        losses = saved["losses"]
    groups = [group for each in optimisers.values() for group in each.param_groups]
    steps, due = range(len(losses), schedule.steps), time.monotonic() + CHECKPOINT_SECONDS
    for columns in track(_batches(draw, steps), f"Training: {name}", len(steps)):
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate * schedule.factor(len(losses))
        torch.manual_seed(len(losses))  # For dropout, which must be the same after a kill.
        value = loss(*(column.to(DEVICE, non_blocking=True) for column in columns))
        model.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5, foreach=True)
        for optimiser in optimisers.values():
            optimiser.step()
        losses.append(value.item())
        if time.monotonic() > due or len(losses) == schedule.steps:
            log.info("%s, step %d: loss %.4f", name, len(losses), np.mean(losses[-100:]))
            state = {"model": model.state_dict(), "losses": losses}
            state |= {kind: each.state_dict() for kind, each in optimisers.items()}
            _save(state, checkpoint)
            due = time.monotonic() + CHECKPOINT_SECONDS
    model.eval()
    return losses


def _digest(model: nn.Module, schedule: Schedule) -> str:
    weights = (each.cpu().numpy().tobytes() for each in model.state_dict().values())
    return hashlib.sha256(b"".join([repr(schedule).encode(), *weights])).hexdigest()[:12]


def _save(state: object, checkpoint: Path) -> None:
    """Through memory, since torch's own writer makes a riddle of a full disk."""
    torch.save(state, packed := io.BytesIO())
    with drafting(checkpoint) as draft:
        draft.write_bytes(packed.getbuffer())
