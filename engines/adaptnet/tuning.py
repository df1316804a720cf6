"""Fine-tuning, of a head or of all layers, of any model and on any device."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engines.adaptnet.selection import IGNORED
from engines.arrays import Labels
from engines.errors import Unusable

type Optimiser = Callable[[list[Tensor]], torch.optim.Optimizer]

PAPER_SGD = partial(torch.optim.SGD, lr=0.001, momentum=0.9, weight_decay=0.0005)
PAPER_DROPOUT = 0.5


def fine_tune[T](
    parameters: Iterable[Tensor],
    loss: Callable[[T], Tensor],
    steps: Iterable[T],
    optimiser: Optimiser = PAPER_SGD,
    *,
    fading_steps: int = 0,
) -> None:
    """Change `parameters` in place, by one step on the loss of each of `steps`.

    The paper's steps are the self-adapting dataset's frames, once each, at a steady rate. With
    `fading_steps` the rate falls to nothing over that many, so that the last ones leave no mark.
    """
    tuned = [each.requires_grad_() for each in parameters]
    descent = optimiser(tuned)
    fading = torch.optim.lr_scheduler.LinearLR(descent, 1, 0 if fading_steps else 1, fading_steps)
    with torch.enable_grad():
        for step in steps:
            loss(step).backward()
            descent.step()
            descent.zero_grad()
            fading.step()
    for each in tuned:
        each.requires_grad_(False)


def towards(base: Iterable[Tensor], head: Iterable[Tensor], share: float) -> list[Tensor]:
    """A copy of `head`, moved by `share` to `base`. What the evidence no longer renews thus fades."""
    return [each.lerp(origin, share) for each, origin in zip(head, base, strict=True)]


def training_device(name: str) -> torch.device:
    """Checked, and set to give the same result on every run."""
    if (device := torch.device(name)).type == "cuda":
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            raise Unusable(
                f"cannot adapt on {name}: torch sees {count} GPUs; name one of them, or cpu"
            )
        torch.backends.cudnn.deterministic = True
    return device


def label_loss(logits: Tensor, labels: Labels) -> Tensor:
    """Cross-entropy of one frame's (1, classes, h, w) logits, over the pixels that are not ignored."""
    wanted = torch.tensor(labels[None], device=logits.device).long()
    return F.cross_entropy(logits.float(), wanted, ignore_index=IGNORED)


@contextmanager
def dropout(layers: Iterable[nn.Module]) -> Iterator[None]:
    """Drop a share of these layers' inputs, the same on every run, while the context lasts."""
    generator = torch.Generator().manual_seed(0)

    def drop(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        x, *others = inputs
        kept = torch.rand(x.shape, generator=generator).to(x.device) >= PAPER_DROPOUT
        return (x * kept / (1 - PAPER_DROPOUT), *others)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(drop))
        yield
