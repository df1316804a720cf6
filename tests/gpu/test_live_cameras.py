"""Hardware decoding, and a worker's live path on top of it."""

import threading
from itertools import islice

import numpy as np
import pytest

from engines.arrays import Size
from engines.backends.gpu.cuda import Cuda
from engines.backends.host import cut
from engines.weights import Weights, flat
from nodes.detect import DEFAULT_PIXELS
from nodes.svp import CROP_SIZES
from nodes.worker.cores import Cores
from nodes.worker.models import Models
from nodes.worker.raster import raster_of
from nodes.worker.scene import Scene
from nodes.worker.turns import Turns
from stream.live import LiveReader
from stream.messages import StartCamera
from stream.recording import read_recording
from stream.source import Source
from tests import rig

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def models():
    """As a worker's are, once it has started."""
    models = Models.of(Cuda(Weights()), Weights(), fusion=False)
    for size in CROP_SIZES:
        models.warm_up_parser(size)
    models.backend.admit_decoders()
    return models


@pytest.mark.nvdec
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_frames_stay_on_the_gpu_and_give_the_crops_of_software_decoding(models, tmp_path, codec):
    clip = rig.write_clip(tmp_path / "clip.mp4", rig.demo_pictures(), codec=codec)
    backend, region, size = models.backend, np.array([-20.0, 30, 300, 270]), Size(160, 96)
    for ours, theirs in zip(read_recording(clip, gpu=0), read_recording(clip), strict=True):
        assert ours.image.on_gpu
        ((crop,),) = backend.fetch(backend.resample([raster_of(ours.image)], region[None], size))
        assert np.abs(crop.astype(int) - cut(raster_of(theirs.image), region, size)).mean() < 0.5
    assert np.abs(ours.picture.astype(int) - theirs.picture).mean() < 2


@pytest.mark.nvdec
def test_a_new_shape_runs_while_decoders_come_and_go(models):
    done = threading.Event()

    def reconnect():
        while not done.is_set():
            list(islice(read_recording(rig.DEMO, gpu=0), 3))

    threads = [threading.Thread(target=reconnect) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        models.warm_up_detector(Size(1920, 1080), DEFAULT_PIXELS)
        assert all(thread.is_alive() for thread in threads)
    finally:
        done.set()
        for thread in threads:
            thread.join()


def test_a_swap_of_heads_serves_the_next_frame_and_drops_none(models, tmp_path):
    clip = rig.write_clip(tmp_path / "clip.mp4", rig.demo_pictures(160), fps=30)
    source = Source("loop", str(clip), "clip")
    order = StartCamera(camera="a", source=source, detector_pixels=DEFAULT_PIXELS, threshold=0.4)
    cores, scene = Cores(models, 1), Scene(order, models)
    list(cores.every(Scene(order, models), islice(read_recording(clip), 30)))
    reader = LiveReader("a", source, max_fps=None, gpu=models.backend.gpu, depth=2)
    blind, numbers, labelled = 0 * flat(Weights().head("parser")), [], {True: set(), False: set()}
    take, served = reader.take, []

    def swap_and_take():
        served.append(len(numbers) // 10 % 2 == 1)
        scene.use_heads({"parser": blind} if served[-1] else {})
        return take()

    def deliver(parsed):
        numbers.append(parsed.frame.number)
        labelled[served[-1]].add(any(np.ptp(each.labels) for each in parsed.parses))
        if len(numbers) == 120:
            reader.stop()

    reader.take = swap_and_take
    Turns(reader, scene, cores).run(deliver, may_wait=False)
    assert numbers == list(range(len(numbers)))
    assert labelled == {True: {False}, False: {True}}
