"""Convert the graphs for OpenVINO and check them. Runs in a child process, torch and all."""

import sys
from pathlib import Path

import openvino as ov
import torch
from torch.export import Dim, ShapesCollection, export

from engines.arrays import Array
from engines.backends.builds import CHECKED
from engines.backends.check import check, examples
from engines.backends.eager import Eager
from engines.backends.openvino import WITH_HEAD, OpenVino, arithmetic, file_of
from engines.errors import Unusable
from engines.networks.graphs import graphs
from engines.networks.int8 import quantise
from engines.weights import Weights


def open_axes(example: Array) -> tuple[int, ...]:
    """Those of an input whose lengths are known only when a camera runs: samples, rows, columns."""
    if example.ndim == 1:
        return ()
    return (0, 1, 2) if example.dtype == "uint8" else (0, 2, 3)


def convert(network: torch.nn.Module, inputs: list[Array]) -> ov.Model:
    example, shapes = tuple(map(torch.tensor, inputs)), ShapesCollection()
    for tensor, array in zip(example, inputs, strict=True):
        shapes[tensor] = dict.fromkeys(open_axes(array), Dim.AUTO)
    return ov.convert_model(export(network, example, dynamic_shapes=shapes))


def build(weights: Weights, folder: Path) -> None:
    reference, converted = Eager(weights), graphs(weights)
    files = {file_of(g, inputs[0].shape): (g, inputs) for g, inputs in examples(reference, weights)}
    for file, (graph, inputs) in files.items():
        if limit := arithmetic().kernel_limit:
            quantise(converted[graph], limit)
        if graph in WITH_HEAD:
            inputs[-1] = inputs[-1][0]
        ov.save_model(convert(converted[graph], inputs), folder / file, compress_to_fp16=False)
    worst = check(OpenVino(folder), reference, weights)
    (folder / CHECKED).write_text(f"largest relative difference from eager torch: {worst:.4f}\n")


if __name__ == "__main__":
    try:
        build(Weights(Path(sys.argv[1])), Path(sys.argv[2]))
    except Unusable as error:
        sys.exit(str(error))
