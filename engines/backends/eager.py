"""Eager torch in float32: slow, and the reference that the other back ends are checked against."""

import numpy as np
import torch

from engines.arrays import Rows
from engines.backends import Graph
from engines.backends.host import OnHost
from engines.networks.graphs import graphs
from engines.weights import Weights


class Eager(OnHost):
    name, precision = "torch", "f32"

    def __init__(self, weights: Weights) -> None:
        self.graphs = graphs(weights)

    def run(self, graph: Graph, *columns: Rows) -> list[Rows]:
        with torch.inference_mode():
            outputs = self.graphs[graph](*(torch.from_numpy(np.stack(each)) for each in columns))
        return [each.numpy() for each in outputs]
