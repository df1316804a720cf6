"""Whether a back end agrees with eager torch, on a picture of one person."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from engines.arrays import Array, Size
from engines.backends import Backend, Graph
from engines.errors import Unusable
from engines.geometry import MEDIUM, SMALL, TALL, crop
from engines.weights import Weights, flat

PROBE = Path(__file__).with_name("probe.jpg")
PERSON = np.array([58, 16, 98, 122])
SIZES = SMALL, TALL, MEDIUM
TOLERANCE = 0.12
"""Relative to an output's norm. Rounding to int8 comes to about 0.07; a wrong graph to about 1."""


def examples(
    reference: Backend, weights: Weights, sizes: Sequence[Size] = SIZES
) -> list[tuple[Graph, list[Array]]]:
    """Real inputs for every graph, at each size and in more than one batch size."""
    picture = np.asarray(cv2.imread(str(PROBE), cv2.IMREAD_COLOR_RGB))
    calls: list[tuple[Graph, list[Array]]] = [
        ("detect", [picture[None], flat(weights.head("detector"))[None]])
    ]
    for size in sizes:
        count = 2 if size == MEDIUM else 3
        crops = np.stack([crop(picture, PERSON + 2 * step, size) for step in range(count)])
        heads = np.stack([flat(weights.head("parser"))] * count)
        heads[-1] *= 1.5 if size == MEDIUM else 1  # Another camera's.
        maps, embeddings = outputs(reference, "describe", [crops, heads])
        window = [np.roll(each, age, 0) for age in (0, 2, 1) for each in (maps, embeddings)]
        background = np.insert(crops[:, :, ::-1], 3, 255, axis=3)
        calls += [("describe", [crops, heads]), ("fuse", [*window, background]), ("label", [maps])]
    return calls


def outputs(backend: Backend, graph: Graph, inputs: list[Array]) -> list[Array]:
    """A graph's outputs, from arrays to arrays."""
    columns = ([backend.place(row) for row in column] for column in inputs)
    return [np.stack(column) for column in backend.fetch(*backend.run(graph, *columns))]


def difference(graph: Graph, ours: list[Array], theirs: list[Array]) -> float:
    if graph == "detect":
        # Which of two near-equal neighbours is the peak may differ; boxes count where people are.
        found = np.broadcast_to(theirs[0] > 0.2 * theirs[0].max(), theirs[1].shape)
        ours, theirs = ([np.sort(s, None)[-8:], b[found]] for s, b in (ours, theirs))
    differences = [
        np.mean(a != b) if b.dtype == np.uint8 else np.linalg.norm(a - b) / np.linalg.norm(b)
        for a, b in zip(ours, theirs, strict=True)
    ]
    return float(np.max(differences))


def stretched(example: Array, shape: Sequence[int]) -> Array:
    """An example at another size and batch size, by repeating or leaving out."""
    steps = (np.arange(new) * old // new for new, old in zip(shape, example.shape, strict=True))
    return example[np.ix_(*steps)]


def compare(name: str, graph: Graph, ours: list[Array], theirs: list[Array]) -> float:
    """The relative difference, if it is small enough for the back end to serve."""
    if not (found := difference(graph, ours, theirs)) <= TOLERANCE:
        raise Unusable(
            f"{name}'s {graph} graph differs from eager torch by {found:.1%}; use --backend torch"
        )
    return found


def check(
    backend: Backend, reference: Backend, weights: Weights, sizes: Sequence[Size] = SIZES
) -> float:
    """The largest relative difference on the examples."""
    return max(
        compare(
            backend.name, graph, *(outputs(each, graph, inputs) for each in (backend, reference))
        )
        for graph, inputs in examples(reference, weights, sizes)
    )
