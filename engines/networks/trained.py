"""Each network with a folder's weights in it, frozen and ready to run."""

import torch
from torch import nn

from engines.errors import Unusable
from engines.networks.detector import Detector
from engines.networks.parser import Parser
from engines.networks.window import Window
from engines.weights import Weights


def filled[Network: nn.Module](network: Network, weights: Weights, name: str) -> Network:
    tensors = {key: torch.from_numpy(value) for key, value in weights.tensors(name).items()}
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise Unusable(f"{weights.path(name)} does not hold this release's {name}") from error
    return network.eval().requires_grad_(False)


def detector(weights: Weights) -> Detector:
    return filled(Detector(), weights, "detector")


def parser(weights: Weights) -> Parser:
    return filled(Parser(quick=bool(weights.tensors("parser", "quick."))), weights, "parser")


def window(weights: Weights) -> Window:
    return filled(Window(), weights, "window")


def save(network: Detector | Parser | Window, weights: Weights) -> None:
    tensors = {key: tensor.cpu().numpy() for key, tensor in network.state_dict().items()}
    weights.save(type(network).__name__.lower(), tensors)
