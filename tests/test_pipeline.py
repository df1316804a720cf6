"""From a frame's planes to its parses: alone, in a batch of cameras, and spread over cores."""

import gc
import threading
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from engines.backends.host import cut
from engines.geometry import OUTSIDE, SMALL, crop
from engines.networks.head import Head
from engines.parts import Part
from engines.weights import Weights, flat
from nodes.batches import by_kind, waves
from nodes.commands.bench import capacity
from nodes.supervisor.summary import Tally
from nodes.worker.cores import Cores, Ready, Spoilt
from nodes.worker.pipeline import Pipeline
from nodes.worker.raster import raster_of
from nodes.worker.scene import Scene
from nodes.worker.turns import Turns
from stream.errors import Failure
from stream.image import Image
from stream.live import LiveReader
from stream.recording import read_recording
from stream.source import Source
from tests import rig

COLOURFUL = cv2.resize(np.random.default_rng(0).integers(20, 236, (3, 4, 3), np.uint8), (160, 120))
INSIDE = np.array([20.5, 10, 90, 100])


def assert_close(found, expected):
    assert np.abs(np.subtract(found, expected, dtype=int)).mean() < 2


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le", "nv12"])
@pytest.mark.parametrize("space", ["ITU601", "ITU709", "BT2020"])
@pytest.mark.parametrize("levels", ["MPEG", "JPEG"])
def test_a_crop_of_the_planes_has_the_pictures_colours(pixels, space, levels):
    decoded = av.VideoFrame.from_ndarray(COLOURFUL, "rgb24").reformat(
        format=pixels, dst_colorspace=space, dst_color_range=levels
    )
    raster = raster_of(Image(decoded))
    assert_close(cut(raster, INSIDE, SMALL), crop(COLOURFUL, INSIDE, SMALL))
    assert np.abs(cut(raster, INSIDE - 200, SMALL) - np.array(OUTSIDE)).max() <= 1


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_planes_are_cropped_upright_and_with_square_pixels(tmp_path, turns):
    def prepare(stream):
        stream.set_display_rotation(90 * turns)
        stream.cctx.sample_aspect_ratio = Fraction(2)

    stored = cv2.resize(np.rot90(COLOURFUL, -turns), None, fx=0.5, fy=1)
    path = rig.write_clip(tmp_path / "a.mp4", [stored], options={"crf": "1"}, prepare=prepare)
    image = next(read_recording(path)).image
    assert image.size == image.rgb.shape[:2] == (120, 160)
    assert_close(cut(raster_of(image), INSIDE, SMALL), crop(COLOURFUL, INSIDE, SMALL))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers())))
def test_batching_loses_nothing_and_keeps_each_owners_order(items):
    def owner(item):
        return item[0]

    assert by_kind(lambda group: [(owner(group[0]), n) for _, n in group], items, owner) == items
    rounds = waves(items, owner)
    assert all(len(set(map(owner, wave))) == len(wave) for wave in rounds)
    assert sorted((each for wave in rounds for each in wave), key=owner) == sorted(items, key=owner)


def test_a_head_for_each_sample_equals_each_sample_with_its_head():
    torch.manual_seed(0)
    head = Head([nn.Conv2d(4, 6, 3, padding=1), nn.Conv2d(6, 2, 1)])
    vectors = torch.randn(3, sum(each.numel() for each in head.weights()))
    x = torch.randn(3, 4, 5, 7)
    alone = [head(one[None], head.split(vector)) for one, vector in zip(x, vectors, strict=True)]
    torch.testing.assert_close(head(x, head.split(vectors)), torch.cat(alone), atol=1e-4, rtol=0)


def scene_of(models, name="c"):
    return Scene(rig.order(name), models)


def frames(count=8, start=0):
    pictures = rig.demo_pictures()[start : start + count]
    return [rig.frame_of(picture, number, number / 25) for number, picture in enumerate(pictures)]


def with_bias(network, outputs):
    *layers, bias = Weights().head(network)
    bias[outputs] += 100 if network == "parser" else -100
    return {network: flat([*layers, bias])}


def test_a_batch_of_cameras_gives_each_its_own_results_by_its_own_heads(models):
    def cameras():
        plain, bags, blind = (scene_of(models, name) for name in ("plain", "bags", "blind"))
        bags.use_heads(with_bias("parser", np.s_[4 * Part.BAG : 4 * Part.BAG + 4]))
        blind.use_heads(with_bias("detector", 0))
        return {plain: frames(), bags: frames(start=9), blind: frames()}

    pipeline = Pipeline(models)
    alone = [pipeline.one(scene, f) for scene, own in cameras().items() for f in own]
    mixed = pipeline.run([scene.shot(f) for scene, own in cameras().items() for f in own])
    assert sorted(each.line for each in mixed) == sorted(each.line for each in alone)
    plain, bags, blind = (alone[last].result.people for last in (7, 15, 23))
    assert any(set(person.parts) - {"bag"} for person in plain)
    assert {part for person in bags for part in person.parts} == {"bag"}
    assert not blind
    assert sum(sum(each.batches) for each in mixed) == sum(len(each.parses) for each in mixed)


def test_an_ordinary_frame_never_becomes_rgb(models):
    parsed = Pipeline(models).one(scene_of(models), frames(1)[0])
    assert parsed.result.people
    assert "rgb" not in vars(parsed.frame.image)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_files_results_do_not_depend_on_the_cores_and_come_before_its_failure(models, threads):
    def breaking():
        yield from frames(20)
        raise Failure("it breaks off")

    scene, lines = scene_of(models), []
    with pytest.raises(Failure):
        lines.extend(e.line for e in Cores(models, threads).every(scene_of(models), breaking()))
    assert lines == [Pipeline(models).one(scene, frame).line for frame in frames(20)]


def test_a_camera_is_not_busy_while_it_only_waits_for_a_core(models):
    reader = SimpleNamespace(stopped=threading.Event(), take=list)
    turns = Turns(reader, scene_of(models), SimpleNamespace(offer=(queue := []).append))
    turns.on_served = print
    turns._queue_up()
    assert turns.busy_since is None
    queue[0].take()
    assert turns.busy_since


def turn(cores, scene, frame):
    cores.offer(ready := Ready(scene, lambda: [frame]))
    return ready.parsed.result()


def test_cameras_that_always_have_a_frame_take_turns(models):
    cores, served, enough = Cores(models, 1), Counter(), threading.Event()
    cores.pool.submit(rig.wait_for, lambda: cores.ready.qsize() == 9)
    calls = []

    def camera(name):
        scene = scene_of(models, name)
        while not enough.is_set():
            frame = rig.frame_of(rig.demo_pictures()[0], served[name], served[name] / 5)
            (parsed,) = turn(cores, scene, frame)
            assert (parsed.camera, parsed.frame) == (name, frame)
            served[name] += 1
            calls.append(cores.pool._work_queue.qsize())
            if served[name] == 6:
                enough.set()

    with ThreadPoolExecutor(9) as pool:
        list(pool.map(camera, "abcdefghi"))
    assert len(served) == 9
    assert min(served.values()) >= 4
    assert max(calls) <= 1


@pytest.mark.parametrize("step", ["shot", "follow"])
def test_a_camera_that_fails_in_a_batch_takes_no_other_with_it(models, step):
    cores, scenes = Cores(models, 1), [scene_of(models, name) for name in "abc"]

    def camera(scene, frame):
        try:
            return len(turn(cores, scene, frame))
        except (Spoilt, TypeError) as error:
            return type(error)

    def all_at_once(scenes, frame):
        cores.pool.submit(rig.wait_for, lambda: cores.ready.qsize() == len(scenes))
        with ThreadPoolExecutor(len(scenes)) as pool:
            return list(pool.map(camera, scenes, [frame] * len(scenes)))

    first, second, third, *later = frames(8)
    assert all_at_once(scenes, first) == [1, 1, 1]
    setattr(scenes[2], step, None)
    assert all_at_once(scenes, second) == [Spoilt] * 3
    assert all_at_once(scenes, third) == [1, 1, TypeError]
    assert all(all_at_once(scenes[:2], frame) == [1, 1] for frame in later)


def test_a_camera_whose_delivery_waits_or_fails_holds_up_no_other(models):
    cores, disk, numbers = Cores(models, 1), threading.Event(), []
    source = Source("loop", str(rig.DEMO), "demo")
    waiting, failing, well = (
        Turns(LiveReader(name, source, max_fps=None), scene_of(models, name), cores)
        for name in "abc"
    )
    with ThreadPoolExecutor(3) as pool:
        waited = pool.submit(waiting.run, lambda _: disk.wait(), may_wait=True)
        failed = pool.submit(failing.run, lambda _: 1 / 0, may_wait=False)
        try:
            assert isinstance(failed.exception(60), ZeroDivisionError)
            ran = pool.submit(well.run, lambda p: numbers.append(p.frame.number), may_wait=False)
            rig.wait_for(lambda: len(numbers) > 5)
            waiting.reader.stop()
            assert waiting.busy_since and not waited.done()  # Its last result is still to come.
        finally:
            disk.set()
            for each in (waiting, failing, well):
                each.reader.stop()
    assert waited.result() is ran.result() is None
    assert numbers == sorted(set(numbers))


def test_a_stopped_camera_is_freed_without_the_garbage_collector(models):
    reader = LiveReader("a", Source("loop", str(rig.DEMO), "demo"), max_fps=None)
    turns = Turns(reader, scene_of(models), Cores(models, 1))
    scene = weakref.ref(turns.scene)
    gc.disable()
    try:
        turns.run(lambda _: reader.stop(), may_wait=False)
        del turns
        rig.wait_for(lambda: scene() is None, 20)
    finally:
        gc.enable()


def test_a_lower_rate_saves_neither_decoding_nor_the_detectors_few_looks():
    tally = Tally()
    tally.frames, tally.detected = 300, 100
    tally.latencies.append(0)
    tally.stage_seconds |= {"decode": 9, "detect": 1, "parse": 3}
    summary = tally.summary(
        live=False, cpu_seconds=3, backend="", precision="", threads=10, weights=""
    )
    # A second costs 60 ms to decode, 6 ms for each of up to 10 looks, and 6 ms a frame.
    assert capacity(summary, 30, 2) == {"2": 95, "5": 66, "10": 44, "15": 38, "30": 26}
