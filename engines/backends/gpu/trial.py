"""Check a GPU back end against eager torch, and time it. Runs in a child process, since a bad
build can leave a GPU's context unusable."""

import json
import sys
import time
import traceback
from pathlib import Path

import cv2
import numpy as np

from engines.arrays import Array, Raster, Resident, Size
from engines.backends import Backend, Graph, open_on_gpu
from engines.backends.builds import CHECKED
from engines.backends.check import PERSON, PROBE, check, examples, stretched
from engines.backends.eager import Eager
from engines.backends.host import cut
from engines.drafts import drafting
from engines.errors import Unusable
from engines.geometry import MEDIUM, enlarge
from engines.weights import Weights

FRAMES, PEOPLE, ROUNDS = 8, 6, 10
USUAL_VIEWS = Size(320, 576), Size(384, 512)
"""The detector's, of 16:9 and 4:3. A build that fails at these must do so while another can be chosen."""


def check_resampling(backend: Backend) -> None:
    raster = Raster.of(np.asarray(cv2.imread(str(PROBE), cv2.IMREAD_COLOR_RGB)))
    region = enlarge(PERSON, 2)
    (ours,), *_ = backend.fetch(backend.resample([raster], region[None], MEDIUM))
    if cv2.absdiff(ours, cut(raster, region, MEDIUM)).mean() > 1:
        raise Unusable(f"{backend.name}'s crops differ from OpenCV's; use --backend openvino")


def ms_per_frame(backend: Backend, reference: Backend, weights: Weights) -> float:
    """Of the networks, with the detector on every second frame."""

    def batch(count: int, *inputs: Array) -> list[Resident]:
        return [backend.place(stretched(x, (count, *x.shape[1:]))) for x in inputs]

    real = dict(examples(reference, weights, [MEDIUM]))
    picture, head = real["detect"]
    views = [stretched(picture, (1, *size, 3)) for size in USUAL_VIEWS]
    calls: list[tuple[Graph, list[Resident]]] = [
        *(("detect", batch(FRAMES // 2 // len(views), view, head)) for view in views),
        ("describe", batch(FRAMES * PEOPLE, *real["describe"])),
        ("fuse", batch(FRAMES * PEOPLE, *real["fuse"])),
    ]
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        outputs = [backend.run(graph, *inputs) for graph, inputs in calls]
        backend.fetch(outputs[-1][1])
        seconds.append(time.perf_counter() - start)
    return 1000 * min(seconds) / FRAMES


def trial(weights: Weights, folder: Path, name: str) -> None:
    backend, reference = open_on_gpu(name, weights, folder), Eager(weights)
    check_resampling(backend)
    verdict = {
        "difference": check(backend, reference, weights),
        "ms_per_frame": ms_per_frame(backend, reference, weights),
    }
    with drafting(folder / CHECKED) as draft:
        draft.write_text(json.dumps(verdict))


if __name__ == "__main__":
    try:
        trial(Weights(Path(sys.argv[1])), Path(sys.argv[2]), sys.argv[3])
    except Unusable as error:
        sys.exit(str(error))
    except Exception as error:
        traceback.print_exc()
        # CUDA's messages run to many lines, of which the first has the cause.
        first, *_ = repr(error).split("\\n")
        sys.exit(f"{first} (the rest is in {sys.argv[2]}/refused)")
