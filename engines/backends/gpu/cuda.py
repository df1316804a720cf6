"""The torch modules themselves, in half precision and CUDA graphs."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from engines.backends import Graph
from engines.backends.gpu.batches import Forward
from engines.backends.gpu.constants import Constants
from engines.backends.gpu.device import InHalf, OnDevice
from engines.backends.gpu.fusing import Fusing
from engines.backends.gpu.layers import fuse
from engines.networks.graphs import graphs
from engines.weights import Weights

CROPS = (8, 16, 32, 48, 64, 96)
BATCH_SIZES: Mapping[Graph, Sequence[int]] = {
    "detect": (1, 2, 4, 6, 8, 12),
    "describe": CROPS,
    "fuse": CROPS,
    "label": (8, 32),
}


class Cuda(OnDevice):
    name, batch_sizes = "cuda", BATCH_SIZES

    def __init__(self, weights: Weights, device: str = "cuda") -> None:
        super().__init__(device)
        self.networks = {
            graph: InHalf(fuse(network)).to(self.device)
            for graph, network in graphs(weights).items()
        }
        self.constants = {graph: Constants(each) for graph, each in self.networks.items()}

    def compile(self, graph: Graph, inputs: list[Tensor]) -> Forward:
        def forward(*inputs: Tensor) -> Sequence[Tensor]:
            with self.constants[graph] as constants, Fusing(constants.varies) as fusing:
                fusing.store(outputs := self.networks[graph](*inputs))
            return outputs

        return forward

    def interpret(self, graph: Graph, inputs: list[Tensor]) -> Forward:
        """Fusing takes far longer than it saves in one call."""
        return self.networks[graph]
