"""Whether hardware decoding may serve: its crops must be those of software decoding."""

import gc
import logging
from pathlib import Path

import cv2
import numpy as np

from engines.arrays import Array
from engines.backends import Backend
from engines.geometry import MEDIUM
from nodes.worker.raster import raster_of
from stream.recording import read_recording

log = logging.getLogger(__name__)

CLIP = Path(__file__).parents[1] / "assets/demo.mp4"


def _first_frame(backend: Backend, gpu: int | None) -> Array:
    raster = raster_of(next(read_recording(CLIP, gpu=gpu)).image)
    return backend.fetch(backend.resample([raster], np.array([raster.extent]), MEDIUM))[0][0]


def checked_gpu(backend: Backend) -> int | None:
    """`backend.gpu`, unless what is decoded there cannot be trusted."""
    if backend.gpu is None:
        return None
    try:
        if cv2.absdiff(_first_frame(backend, backend.gpu), _first_frame(backend, None)).mean() < 1:
            return backend.gpu
        cause = "its pictures differ from the CPU's"
    except Exception as error:  # Whatever it was, the cameras would all fail of it.
        cause = repr(error)
    finally:
        gc.collect()  # Its decoder must not be freed in the midst of a recording.
    log.warning("The CPU decodes, since NVDEC fails its check: %s", cause)
    return None
