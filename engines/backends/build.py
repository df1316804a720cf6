"""Convert the graphs for OpenVINO and check them. Runs in a child process, torch and all."""

import sys
from pathlib import Path

import openvino as ov
import torch

from engines.arrays import Array
from engines.backends.builds import CHECKED
from engines.backends.check import check, examples
from engines.backends.eager import Eager
from engines.backends.openvino import WITH_HEAD, OpenVino, arithmetic, file_of
from engines.errors import Unusable
from engines.networks.graphs import graphs
from engines.networks.int8 import quantise
from engines.weights import Weights


def open_shape(example: Array) -> list[int]:
    """An input's shape, with -1 for what is known only when a camera runs."""
    if example.ndim == 1:
        return list(example.shape)
    if example.dtype == "uint8":
        return [-1, -1, -1, example.shape[3]]
    return [-1, example.shape[1], -1, -1]


def build(weights: Weights, folder: Path) -> None:
    reference, converted = Eager(weights), graphs(weights)
    files = {file_of(g, inputs[0].shape): (g, inputs) for g, inputs in examples(reference, weights)}
    for file, (graph, inputs) in files.items():
        if limit := arithmetic().kernel_limit:
            quantise(converted[graph], limit)
        if graph in WITH_HEAD:
            inputs[-1] = inputs[-1][0]
        example = tuple(map(torch.tensor, inputs))
        traced = torch.jit.trace(converted[graph], example, check_trace=False)
        model = ov.convert_model(traced, example_input=example, input=list(map(open_shape, inputs)))
        ov.save_model(model, folder / file, compress_to_fp16=False)
    worst = check(OpenVino(folder), reference, weights)
    (folder / CHECKED).write_text(f"largest relative difference from eager torch: {worst:.4f}\n")


if __name__ == "__main__":
    try:
        build(Weights(Path(sys.argv[1])), Path(sys.argv[2]))
    except Unusable as error:
        sys.exit(str(error))
