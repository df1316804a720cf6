"""Fine-tuning, of a head or of all layers, of any model and on any device."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeAlias, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engines.adaptnet.selection import IGNORED
from engines.arrays import Labels

T = TypeVar("T")

Optimiser: TypeAlias = Callable[[list[Tensor]], torch.optim.Optimizer]

PAPER_SGD = partial(torch.optim.SGD, lr=0.001, momentum=0.9, weight_decay=0.0005)
PAPER_DROPOUT = 0.5


def fine_tune(
    parameters: Iterable[Tensor],
    loss: Callable[[T], Tensor],
    steps: Iterable[T],
    optimiser: Optimiser = PAPER_SGD,
) -> None:
    """Change `parameters` in place, by one step on the loss of each of `steps`.

    The paper's steps are the self-adapting dataset's frames, once each.
    """
    tuned = [each.requires_grad_() for each in parameters]
    descent = optimiser(tuned)
    with torch.enable_grad():
        for step in steps:
            loss(step).backward()  # type: ignore[no-untyped-call]
            descent.step()
            descent.zero_grad()
    for each in tuned:
        each.requires_grad_(False)


def label_loss(logits: Tensor, labels: Labels) -> Tensor:
    """Cross-entropy of one frame's (1, classes, h, w) logits, over the pixels that are not ignored."""
    wanted = torch.tensor(labels[None], device=logits.device).long()
    return F.cross_entropy(logits.float(), wanted, ignore_index=IGNORED)


@contextmanager
def dropout(layers: Iterable[nn.Module], share: float = PAPER_DROPOUT) -> Iterator[None]:
    """Drop a share of these layers' inputs, the same on every run, while the context lasts."""
    generator = torch.Generator().manual_seed(0)

    def drop(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        x, *others = inputs
        kept = torch.rand(x.shape, generator=generator).to(x.device) >= share
        return (x * kept / (1 - share), *others)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(drop))
        yield
