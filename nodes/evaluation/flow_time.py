"""The time of one window's two flows: learned, and by DIS."""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import openvino as ov
import torch
from torch import Tensor, nn

from engines.arrays import Picture
from engines.backends.openvino import infer
from engines.networks.parser import EDGE_CHANNELS, WIDTH
from engines.networks.window import FlowHead
from engines.scoring import DIS_PRESETS, dis_flow
from engines.variants import LEARNED, Pieces

ROUNDS, CALLS = 15, 10


class BothFlows(nn.Module):
    """All that the flow costs beyond the backbone, which the parser needs anyway."""

    def __init__(self, head: FlowHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, seen: Tensor, long: Tensor, short: Tensor) -> Tensor:
        """`seen` has its channels last, which is how OpenVINO's convolutions hand them on."""
        edges, hidden = seen.permute(0, 3, 1, 2).split([EDGE_CHANNELS, WIDTH], 1)
        flows: Tensor = self.head(self.head.features(edges, hidden), long, short)
        return flows


def flow_seconds(
    pieces: Pieces, current: Picture, long: Picture, short: Picture
) -> dict[str, float]:
    """On one core, by kind of flow. The head is called as in the product, in OpenVINO's float32."""
    example = (
        torch.cat(pieces.parser.features(torch.tensor(current[None])), 1).permute(0, 2, 3, 1),
        *(pieces.see(each).features for each in (long, short)),
    )
    program = torch.export.export(BothFlows(pieces.window.flow).eval(), example)
    model = ov.convert_model(program, input=[each.shape for each in example])
    settings = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": 1, "INFERENCE_NUM_THREADS": 1}
    request = ov.compile_model(model, "CPU", settings).create_infer_request()
    inputs = [np.ascontiguousarray(each) for each in example]

    def by_dis(preset: str) -> None:
        for earlier in (long, short):
            dis_flow(current, earlier, preset)

    works: dict[str, Callable[[], object]] = {LEARNED: partial(infer, request, inputs)}
    works |= {preset: partial(by_dis, preset) for preset in DIS_PRESETS}
    # In turns, since a machine's speed drifts.
    rounds = [[_seconds(work) for work in works.values()] for _ in range(ROUNDS)]
    return dict(zip(works, np.median(rounds, axis=0).tolist(), strict=True))


def _seconds(work: Callable[[], object]) -> float:
    return timeit.timeit(work, timer=time.process_time, number=CALLS) / CALLS
