"""The SVP node and its back ends, with the shipped weights."""

from collections import Counter, deque
from dataclasses import replace

import numpy as np
import pytest
import torch

from engines.arrays import Raster, Size
from engines.backends.check import check, examples
from engines.backends.eager import Eager
from engines.backends.host import OnHost
from engines.errors import Unusable
from engines.geometry import MEDIUM, SMALL, TALL, crop
from engines.networks.window import crop_maps
from engines.parts import Part
from engines.weights import Weights, flat
from nodes.background import Background
from nodes.svp import Subject, Svp, Windows
from nodes.track import Tracked
from tests import rig

HEAD = flat(Weights().head("parser"))


class Counting(OnHost):
    def __init__(self, backend):
        self.backend, self.crops = backend, Counter()

    def run(self, graph, *columns):
        self.crops[graph] += len(columns[0])
        return self.backend.run(graph, *columns)


def walkers(frame):
    """Two small boxes and a large one, which drift."""
    boxes = np.array([[10, 105, 46, 197], [255, 45, 290, 122], [380, 90, 446, 230]], float)
    return [Tracked(track, box + (frame, 0, frame, 0), 0.9) for track, box in enumerate(boxes)]


def play(svp, frames, *, fps=25, fusion=True):
    windows, parses = Windows(fusion=fusion), []
    for frame, picture in enumerate(rig.demo_pictures()[:frames]):
        crops = windows.slide(walkers(frame), frame / fps)
        parses.append(svp.alone([Subject(each, Raster.of(picture), HEAD) for each in crops]))
    return parses


def test_each_crop_passes_the_backbone_once(backend):
    counting = Counting(backend)
    play(Svp(counting), 8)
    assert counting.crops == {"describe": 8 * 3, "label": 3 * 3, "fuse": (8 - 3) * 3}


@pytest.mark.parametrize(("fps", "long"), [(25, 3), (7, 2)])
def test_the_first_window_holds_the_crops_l_and_s_frames_back(backend, fps, long):
    svp = Svp(backend)
    parses = play(svp, long + 1, fps=fps)
    for track, cached in enumerate(parses[long]):
        cache = deque()
        for frame, window in ((0, None), (long - 1, None), (long, (2, 1))):
            again = replace(parses[frame][track].crop, window=window, cache=cache)
            subject = Subject(again, Raster.of(rig.demo_pictures()[frame]), HEAD)
            (uncached,) = svp.alone([subject])
        np.testing.assert_array_equal(cached.logits, uncached.logits)
        np.testing.assert_array_equal(cached.labels, uncached.labels)
        (rough,) = svp.alone([subject._replace(crop=replace(again, window=None))])
        assert not np.array_equal(cached.logits, rough.logits)


def test_without_fusion_nothing_is_fused(backend):
    counting = Counting(backend)
    play(Svp(counting), 5, fusion=False)
    assert counting.crops == {"describe": 5 * 3, "label": 5 * 3}


def test_a_window_starts_afresh_after_a_gap_or_a_change_of_size():
    windows = Windows(fusion=True)

    def slide(height, seconds, width=40):
        (current,) = windows.slide([Tracked(1, np.array([0.0, 0, width, height]), 1)], seconds)
        return current.size, current.window is not None

    assert [slide(100, n / 25)[1] for n in range(5)] == [False, False, False, True, True]
    assert slide(125, 0.2) == (SMALL, True)
    assert slide(140, 0.24) == (TALL, False)
    assert [slide(100, 0.28 + n / 25) for n in range(3)][-1] == (TALL, True)
    assert slide(100, 0.4, width=55) == (TALL, True)
    assert slide(100, 0.44, width=90) == (MEDIUM, False)
    assert slide(100, 0.48, width=50)[0] == MEDIUM
    assert slide(100, 5)[1] is False
    windows.slide([], 10)
    assert not windows.histories


@pytest.fixture(scope="module")
def eager():
    return Eager(Weights())


def test_the_flow_head_finds_a_known_shift(eager):
    picture, region = rig.demo_pictures()[0], np.array([4.0, 98, 52, 206])
    step = (region[2:] - region[:2]) / SMALL[::-1]
    crops = np.stack(
        [
            crop(picture, region - np.tile(shift * step, 2), SMALL)
            for shift in (np.zeros(2), (4, -2))
        ]
    )
    maps, embeddings = eager.run("describe", crops, [HEAD] * 2)
    flow = eager.graphs["fuse"].window.flow(*torch.tensor(embeddings)[:, None])[0].numpy()
    on_person = maps[0, 3:].argmax(0) > 0
    np.testing.assert_allclose(flow[:, on_person].mean(1), (2, -1), atol=0.5)


def test_memory_lets_go_of_an_outline_sooner_than_of_a_part_and_never_grows(eager):
    memory, sure = eager.graphs["fuse"].window.memory, torch.full((1, 1, 1, 1), 0.6)
    nobody, pants, dress = (
        4 * torch.eye(len(Part))[part].view(1, -1, 1, 1)
        for part in (Part.BACKGROUND, Part.PANTS, Part.DRESS)
    )

    def frames_until(new):
        remembered, frames = pants, 0
        while remembered.argmax() != new.argmax():
            remembered, frames = memory(new, remembered, sure), frames + 1
        return frames

    assert frames_until(nobody) <= 2 < frames_until(dress) < 50
    torch.testing.assert_close(memory(pants, pants, sure), pants)


@pytest.mark.parametrize("count", [3, 5, 8])
def test_a_crop_is_described_alike_alone_and_in_a_batch(backend, count):
    crops = [crop(rig.demo_pictures()[0], walkers(9 * n)[0].box, SMALL) for n in range(count)]
    maps, _ = backend.run("describe", crops, [HEAD] * count)
    alone = [backend.run("describe", [each], [HEAD])[0][0] for each in crops]
    np.testing.assert_allclose(maps, alone, atol=0.2)


def test_a_window_is_fused_alike_alone_and_in_a_batch(backend, eager):
    inputs = dict(examples(eager, Weights(), [SMALL]))["fuse"]
    together, _, _ = backend.run("fuse", *(np.concatenate([x, x[:1]]) for x in inputs))
    alone = [backend.run("fuse", *(x[[i]] for x in inputs))[0][0] for i in (0, 1, 2, 0)]
    np.testing.assert_allclose(together, alone, atol=0.01)


def test_openvino_agrees_with_eager_torch_and_a_wrong_build_is_refused(backend, eager):
    assert check(backend, eager, Weights()) > 0

    class Mirrored(OnHost):
        name = "mirrored"

        def run(self, graph, *columns):
            found = backend.run(graph, *columns)
            return [np.flip(each, -1) for each in found] if graph == "fuse" else found

    with pytest.raises(Unusable, match="fuse graph differs"):
        check(Mirrored(), eager, Weights())


def test_a_finely_textured_background_is_seen_as_the_crop_of_it_is(backend):
    texture = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    still = Background().update(texture, Size(240, 320), np.empty((0, 4)), 0)
    region = np.array([50.3, 20.7, 140.1, 190.2])
    (pixels,) = backend.resample([Raster.of(texture)], region[None], SMALL)
    image = crop_maps(torch.tensor(pixels[None]), torch.zeros(1, 0, 48, 32))[0].numpy()
    assert np.abs(still.crop(region, SMALL)[:3] - 255 * image).max() < 2


def test_the_background_is_never_learnt_under_a_person_and_restarts_when_the_light_jumps():
    background, scene = Background(), np.full((120, 160, 3), 80, np.uint8)
    person, inside, outside = (
        np.array([[60.0, 30, 90, 100]]),
        np.array([65.0, 40, 85, 90]),
        np.array([0.0, 0, 30, 30]),
    )
    scene[30:100, 60:90] = 200
    for second in range(300):
        still = background.update(scene, Size(120, 160), person, second)
    assert not still.crop(inside, SMALL).any()
    assert still.crop(outside, SMALL)[:, 20, 15].tolist() == [80, 80, 80, 255]
    lit = background.update(scene + 50, Size(120, 160), person, 301)
    assert (lit.crop(outside, SMALL)[0, 20, 15], lit.epoch) == (130, still.epoch + 1)
