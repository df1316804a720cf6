"""The time of one window's two flows: learned, and by DIS."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import openvino as ov
import torch
from torch import Tensor, nn

from engines.arrays import Picture
from engines.networks.window import FlowHead
from engines.scoring import DIS_PRESETS, dis_flow
from engines.variants import LEARNED, Pieces

ROUNDS = 50


class BothFlows(nn.Module):
    """All that the flow costs beyond the backbone, which the parser needs anyway."""

    def __init__(self, head: FlowHead) -> None:
        super().__init__()
        self.head = head

    def forward(
        self, edges: Tensor, hidden: Tensor, long: Tensor, short: Tensor
    ) -> tuple[Tensor, Tensor]:
        current = self.head.features(edges, hidden)
        return self.head(current, long), self.head(current, short)


def flow_seconds(
    pieces: Pieces, current: Picture, long: Picture, short: Picture
) -> dict[str, float]:
    """On one core, by kind of flow. The head runs in OpenVINO's float32, as it does in the product."""
    example = (
        *pieces.parser.features(torch.tensor(current[None])),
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

    learned = {LEARNED: _seconds(partial(request.infer, inputs, share_inputs=True))}
    return learned | {preset: _seconds(partial(by_dis, preset)) for preset in DIS_PRESETS}


def _seconds(work: Callable[[], object]) -> float:
    spent = []
    for _ in range(ROUNDS):
        start = time.process_time()
        work()
        spent.append(time.process_time() - start)
    return statistics.median(spent)
