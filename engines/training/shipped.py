"""How the shipped weights are trained."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from engines.networks import trained
from engines.networks.parser import Parser
from engines.networks.window import Window
from engines.training.crops import Crops
from engines.training.detector import train_detector
from engines.training.distillation import boxed_people, distil, lessons
from engines.training.fit import Schedule
from engines.training.motion import Motion
from engines.training.steps import Recipe, train_svp
from engines.training.stills import read_scenes
from engines.weights import Weights

DETECTOR = Schedule(steps=16_000, rate=2e-3, backbone_rate=7e-4)
_tuning = partial(Schedule, weight_decay=0, warm_up_steps=30, keeps_statistics=True)
SVP = Recipe(
    single_frames=Schedule(steps=24_000, rate=2e-3, backbone_rate=6e-4),
    own_flow=_tuning(steps=3000, backbone_rate=1e-4),
    parser_and_fusion=_tuning(steps=1800, rate=2e-4, backbone_rate=6e-5, window_rate=1e-3),
    shared_flow=_tuning(steps=3000, window_rate=4e-3),
    head_and_fusion=_tuning(steps=1900, rate=5e-5, window_rate=1e-3),
)
QUICK = Schedule(
    steps=32_000,
    rate=2e-3,
    backbone_rate=2e-3,
    kernel_rate=7e-3,
    weight_decay=0.04,
    warm_up_steps=100,
)


def rebuild_detector(data: Path, work: Path, steps: int) -> list[float]:
    detector, losses = train_detector(data, work, replace(DETECTOR, steps=steps))
    trained.save(detector, Weights(work / "weights"))
    return losses


def rebuild_svp(data: Path, work: Path, recipe: Recipe) -> dict[str, list[float]]:
    torch.manual_seed(0)
    parser, window = Parser(pretrained=True), Window()
    curves = train_svp(parser, window, Motion(Crops.read(data, work)), recipe, work)
    for network in (parser, window):
        trained.save(network, Weights(work / "weights"))
    return curves


def rebuild_quick(data: Path, work: Path, steps: int) -> list[float]:
    """For the parser that `rebuild_svp` has left. Step (iii) then fits the flow to its features."""
    torch.manual_seed(0)
    weights, crops, own = Weights(work / "weights"), Crops.read(data, work), work / "quick"
    parser, window = trained.parser(weights), trained.window(weights)
    draw = lessons(crops, boxed_people(read_scenes(data, work, "train")))
    own.mkdir(exist_ok=True)
    losses = distil(parser, draw, replace(QUICK, steps=steps), own / "distillation.pt")
    flow = Recipe(shared_flow=SVP.shared_flow).scaled(steps / QUICK.steps)
    train_svp(parser, window, Motion(crops), flow, own)
    for network in (parser, window):
        trained.save(network, weights)
    return losses
