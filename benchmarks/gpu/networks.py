"""The GPU's time for a 1080p frame with six people, by stage, beside YOLO26n-seg's bare forward pass."""

import os
import statistics
from collections.abc import Callable
from importlib.util import find_spec
from itertools import islice

import cv2
import numpy as np
import torch

from engines.arrays import Raster, Size
from engines.backends import open_backend
from engines.backends.gpu.batches import Recorder, stacked, unrecorded
from engines.backends.gpu.cuda import BATCH_SIZES
from engines.backends.gpu.device import InHalf, OnDevice, pack
from engines.geometry import TALL, fit_area
from engines.networks.graphs import graphs
from engines.weights import Weights, flat
from nodes import motion
from nodes.detect import DEFAULT_PIXELS
from nodes.machine import cache_folder
from tests.gpu.agreement import agreement, demo_pictures

PICTURE, PEOPLE, BATCHES = Size(1080, 1920), 6, (2, 8, 16)
STAGES = ("resample", "detect", "describe", "fuse", "copy back")
BT601 = np.array([[1.16, 0, 1.6, -223], [1.16, -0.39, -0.81, 136], [1.16, 2.02, 0, -277]])
HEAD_START_CYCLES = 60_000_000


class EagerOnGpu(OnDevice):
    """The modules as they are, in half precision."""

    name, batch_sizes = "eager", BATCH_SIZES

    def __init__(self, weights: Weights) -> None:
        super().__init__("cuda")
        self.record = unrecorded
        self.networks = {name: InHalf(each).cuda() for name, each in graphs(weights).items()}

    def compile(self, graph, inputs):
        return self.networks[graph]


def gpu_ms(work: Callable[[], object]) -> float:
    """The GPU is kept waiting until the CPU has queued the work, so that only its own time counts."""
    times = []
    for _ in range(7):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(HEAD_START_CYCLES)
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times[2:])


def _nv12(picture: np.ndarray) -> Raster:
    luma, chroma = np.split(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV), [1], 2)
    planes = cv2.resize(luma, PICTURE[::-1]), cv2.resize(chroma, (960, 540))
    return Raster(planes, PICTURE, BT601)


def stages(backend: OnDevice, pictures: list[np.ndarray]) -> dict[str, Callable[[], object]]:
    """The calls that the pipeline makes for one batch, in which every second frame is detected."""
    rasters, count = list(map(_nv12, pictures)), len(pictures) * PEOPLE
    due, still = rasters[::2], Raster.of(cv2.cvtColor(pictures[0], cv2.COLOR_RGB2RGBA))
    lumas = [Raster(each.planes[:1], PICTURE) for each in due]
    wholes = np.array([each.extent for each in rasters], float)
    boxes = np.array(
        [[200 * i + 500, 300, 200 * i + 600, 530] for i in range(PEOPLE)] * len(rasters)
    )
    cuts = (
        (lumas, wholes[::2], motion.SAMPLED),
        (due, wholes[::2], fit_area(PICTURE, DEFAULT_PIXELS)),
        ([each for each in rasters for _ in range(PEOPLE)], boxes, TALL),
        ([still] * count, boxes / 2.5, TALL),
    )
    glances, shrunk, crops, stills = (backend.resample(*each) for each in cuts)
    detector, parser = (backend.place(flat(Weights().head(x))) for x in ("detector", "parser"))
    found = backend.run("detect", shrunk, [detector] * len(due))
    window = list(map(list, backend.run("describe", crops, [parser] * count))) * 3
    _, labels, *_ = backend.run("fuse", *window, stills)
    fetched = glances, *found, list(crops), list(labels)
    return {
        "resample": lambda: [backend.resample(*each) for each in cuts],
        "detect": lambda: backend.run("detect", shrunk, [detector] * len(due)),
        "describe": lambda: backend.run("describe", crops, [parser] * count),
        "fuse": lambda: backend.run("fuse", *window, stills),
        "copy back": lambda: pack(list(map(stacked, fetched))),
    }


def peer_ms(frames: int) -> float:
    """At 640x384 in half precision and a CUDA graph. Its time does not depend on its weights."""
    os.environ["YOLO_OFFLINE"] = "true"
    from ultralytics import YOLO

    model = YOLO("yolo26n-seg.yaml").model.fuse(verbose=False).eval().requires_grad_(False)
    model.model[-1].export, model.model[-1].format = True, "engine"
    layout = {"device": "cuda", "dtype": torch.half, "memory_format": torch.channels_last}
    return gpu_ms(Recorder()(model.to(**layout), [torch.rand(frames, 3, 384, 640).to(**layout)]))


def report(names: list[str]) -> None:
    pictures, weights = list(islice(demo_pictures(), 30)), Weights()
    backends = [open_backend(name, weights, cache=cache_folder()) for name in names]
    print("\n| GPU ms a frame | frames in a batch |", " | ".join(STAGES), "| all |")
    print("|---|" + "--:|" * (len(STAGES) + 2))
    for backend in [EagerOnGpu(weights), *backends]:
        for frames in BATCHES:
            times = [gpu_ms(work) / frames for work in stages(backend, pictures[:frames]).values()]
            cells = (f"{ms:.3f}" for ms in (*times, sum(times)))
            print(f"| {backend.name} | {frames} |", " | ".join(cells), "|", flush=True)
    near = [cv2.resize(each[112:368, 240:688], None, fx=2.5, fy=2.5) for each in pictures]
    for frames in BATCHES if find_spec("ultralytics") else ():
        print(f"| YOLO26n-seg | {frames} |{' |' * len(STAGES)} {peer_ms(frames) / frames:.3f} |")
    for backend in backends:
        print(f"\n{backend.name}'s labels are eager torch's on {agreement(backend, near):.2%}")
