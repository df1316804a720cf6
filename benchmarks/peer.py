"""YOLO26n-seg at 640x480 under OpenVINO: its bare forward pass, and its whole `track` call.

The model is built from its description, since its forward time does not depend on its weights.
Untrained, it finds nobody, so `track` draws no masks and follows nobody: its time is a lower bound.
"""

import contextlib
import os
import sys
import time
import warnings
from itertools import islice

os.environ |= {"YOLO_OFFLINE": "true", "OPENVINO_TELEMETRY_OPTOUT": "1", "YOLO_VERBOSE": "false"}

SIZE, FRAMES = (480, 640), 200


@contextlib.contextmanager
def quiet():
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        yield


class Peer:
    @quiet()
    def __init__(self):
        import openvino as ov
        import torch
        from ultralytics import YOLO

        model = YOLO("yolo26n-seg.yaml").model.fuse().eval()
        model.model[-1].export, model.model[-1].format = True, "openvino"
        pixels = torch.rand(1, 3, *SIZE)
        model(pixels)
        converted = ov.convert_model(torch.export.export(model, (pixels,)), input=[pixels.shape])
        self.queue = ov.AsyncInferQueue(
            ov.compile_model(converted, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
        )
        for request in self.queue:
            request.infer([pixels.numpy()])

    def ms_per_frame(self):
        """In throughput mode. Its input is already in place, so not even a copy counts against it."""
        start = time.perf_counter()
        for _ in range(FRAMES):
            self.queue.start_async()
        self.queue.wait_all()
        return 1000 * (time.perf_counter() - start) / FRAMES


@quiet()
def track_ms_per_frame(video, folder):
    """From decoding to tracks, as its documentation has a user do it. The export is kept."""
    from ultralytics import YOLO

    exported = folder / "yolo26n-seg_openvino_model"
    if not exported.exists():
        with contextlib.chdir(folder):
            YOLO("yolo26n-seg.yaml").export(format="openvino", imgsz=SIZE)
    results = YOLO(exported, "segment").track(
        video, stream=True, imgsz=SIZE, classes=[0], tracker="bytetrack.yaml", verbose=False
    )
    next(results)
    start = time.perf_counter()
    count = sum(1 for _ in islice(results, FRAMES))
    return 1000 * (time.perf_counter() - start) / count
