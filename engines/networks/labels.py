"""From logits at half a crop's size to a class id for each of its pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor

STEPS = 16
"""A class id rides in a number's fraction, in sixteenths, so that a maximum is also an argmax."""
RESOLUTION = 64
"""Of a logit, once it is rounded to make room for the id."""


def _doubled(margin: Tensor, fraction: Tensor, dim: int) -> Tensor:
    """Each cell becomes two, of its class unless the neighbour on their side is thrice as sure."""
    own, weak = 3 * margin + fraction, margin + fraction
    edge = [1, 1, 0, 0] if dim == 3 else [0, 0, 1, 1]
    padded, side = F.pad(weak, edge), weak.shape[dim]
    halves = [torch.maximum(own, padded.narrow(dim, start, side)) for start in (0, 2)]
    return torch.stack(halves, dim + 1).flatten(dim, dim + 1)


def label(logits: Tensor) -> Tensor:
    """(n, 2h, 2w) uint8.

    A border between two classes falls where bilinear enlargement of the logits would put it, but
    only the winner and its margin are enlarged, and not all 13 maps.
    """
    ids = torch.arange(logits.shape[1], device=logits.device)[:, None, None] / STEPS
    scores = (logits.float() * RESOLUTION).floor() + ids
    best = scores.amax(1, keepdim=True)
    second = (scores - 1e6 * (scores == best)).amax(1, keepdim=True)
    margin, fraction = (best - second).floor() + 1, best - best.floor()
    for dim in (3, 2):
        coded = _doubled(margin, fraction, dim)
        margin = coded.floor()
        fraction = coded - margin
    return (fraction[:, 0] * STEPS).to(torch.uint8)
