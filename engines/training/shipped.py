"""How the shipped weights are trained."""

from dataclasses import replace
from pathlib import Path

import torch

from engines.networks import trained
from engines.networks.parser import Parser
from engines.networks.window import Window
from engines.training.crops import Crops
from engines.training.detector import train_detector
from engines.training.fit import Schedule
from engines.training.motion import Motion
from engines.training.steps import Recipe, train_svp
from engines.weights import Weights

DETECTOR = Schedule(steps=20_000, rate=2.5e-3, backbone_rate=1e-3)
SVP = Recipe(
    stills=96,
    clips=24,
    single_frames=Schedule(steps=16_000, rate=2.5e-3, backbone_rate=1e-3),
    own_flow=Schedule(steps=600, backbone_rate=5e-4, weight_decay=0, warm_up_steps=30),
    parser_and_fusion=Schedule(
        steps=800, rate=3e-4, backbone_rate=1e-4, weight_decay=0, warm_up_steps=30
    ),
    shared_flow=Schedule(steps=1200, weight_decay=0, warm_up_steps=30),
    head_and_fusion=Schedule(steps=800, rate=2e-4, weight_decay=0, warm_up_steps=30),
)
UNSEEN_SHARE = 0.07


def rebuild_detector(data: Path, work: Path, steps: int = DETECTOR.steps) -> list[float]:
    detector, losses = train_detector(data, work, replace(DETECTOR, steps=steps))
    trained.save(detector, Weights(work / "weights"))
    return losses


def rebuild_svp(data: Path, work: Path, recipe: Recipe = SVP) -> dict[str, list[float]]:
    torch.manual_seed(0)
    parser, window = Parser(pretrained=True), Window()
    seen, unseen = map(Motion, Crops.read(data, work).split(UNSEEN_SHARE))
    curves = train_svp(parser, window, seen, recipe, work, unseen)
    for network in (parser, window):
        trained.save(network, Weights(work / "weights"))
    return curves
