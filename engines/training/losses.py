"""The losses of the detector, the parser and the window."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import generalized_box_iou_loss

from engines.parts import Part


def unpack(allowed: Tensor) -> Tensor:
    """From (n, h, w) bit masks to (n, classes, h, w) booleans."""
    flags = 1 << torch.arange(len(Part), device=allowed.device, dtype=torch.int16)
    return allowed.to(torch.int16)[:, None] & flags[:, None, None] != 0


def parse_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Cross-entropy of each pixel's set of allowed classes, plus Dice, which lifts small parts."""
    may_be = unpack(allowed)
    probabilities = logits.float().softmax(1)
    within = probabilities * may_be
    mass = within.sum(1, keepdim=True) + 1e-7
    # Dice would reward guessing where the label leaves a choice, so those pixels stay out of it.
    known = may_be.sum(1, keepdim=True) == 1
    hits = (within * known).sum((0, 2, 3))
    misses = (probabilities - within).sum((0, 2, 3)) + (may_be * known).sum((0, 2, 3)) - hits
    dice = (2 * hits + 1) / (2 * hits + misses + 1)
    return -mass.log().mean() + (1 - dice).mean()


def flow_loss(flow: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """The weighted end-point error, wherever the truth is known."""
    error = ((flow - truth.nan_to_num()).square().sum(1) + 1e-4).sqrt()
    return (error * weights * truth[:, 0].isfinite()).mean()


def flicker_loss(logits: Tensor, warped_before: Tensor, person: Tensor) -> Tensor:
    """The probability that changes class from one frame to the next, as a share of the person."""
    changed = (logits.softmax(1) - warped_before.softmax(1)).abs().sum() / 2
    return changed / person.sum().clamp(min=1)


def centre_loss(logits: Tensor, heat: Tensor, counted: Tensor) -> Tensor:
    """CenterNet's focal loss. `heat` is 1 at each person's centre and fades around it."""
    centres = heat == 1
    score = logits.sigmoid()
    missed = -F.logsigmoid(logits) * (1 - score) ** 2
    invented = -F.logsigmoid(-logits) * score**2 * (1 - heat) ** 4 * counted
    return torch.where(centres, missed, invented).sum() / centres.sum().clamp(min=1)


def box_loss(boxes: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Generalised IoU of (n, 4, h, w) boxes, over the cells near a centre."""
    near = weights > 0
    loss: Tensor = generalized_box_iou_loss(
        boxes.movedim(1, -1)[near], targets.movedim(1, -1)[near]
    )
    return (loss * weights[near]).sum() / weights.sum().clamp(min=1e-6)
