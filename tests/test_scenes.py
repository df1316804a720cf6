"""What befalls a scene, and the forms that it comes in, through all that a worker does to a frame."""

import cv2
import numpy as np
import pytest

from engines.backends.eager import Eager
from engines.geometry import iou
from engines.weights import Weights
from nodes.detect import MAX_PEOPLE, sift
from nodes.worker.models import Models
from nodes.worker.pipeline import Pipeline
from nodes.worker.recorder import Recorder
from nodes.worker.sampler import Sampler
from nodes.worker.scene import Scene
from nodes.worker.views import Views
from stream.recording import read_recording
from tests import rig

ORDER = rig.order(redact="heads", thumbnails="blurred")


@pytest.fixture
def play(backend):
    def play(frames, backend=backend):
        models = Models.of(backend, Weights())
        pipeline, scene = Pipeline(models), Scene(ORDER, models)
        return [pipeline.one(scene, frame) for frame in frames]

    return play


@pytest.fixture
def sampler(models):
    return Sampler(Scene(ORDER, models))


def frames_of(pictures, fps=10):
    return [rig.frame_of(each, number, number / fps) for number, each in enumerate(pictures)]


def boxes(parsed):
    return np.reshape([person.box for person in parsed.result.people], (-1, 4))


def assert_same_people(found, clean):
    """Whoever one reports, the other has found. A doubtful score may fall either way."""
    for one, other in ((found, clean), (clean, found)):
        assert len(boxes(one)) >= 2
        assert (iou(boxes(one), other.detections.boxes).max(1) > 0.7).all()


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("ten-bit.mkv", {"pixels": "yuv420p10le"}),
        ("full-range.avi", {"codec": "mjpeg", "pixels": "yuvj422p", "options": {"qmax": "3"}}),
        ("interlaced.ts", {"options": {"flags": "+ildct"}}),
        ("turned.mov", {"prepare": lambda stream: stream.set_display_rotation(90)}),
        ("narrow.mp4", {"prepare": rig.with_pixel_aspect("4/3")}),
    ],
)
def test_each_way_to_the_planes_gives_the_same_people(play, tmp_path, name, form):
    clean = rig.demo_pictures()[0]
    stored = {"turned.mov": np.rot90(clean, -1).copy(), "narrow.mp4": cv2.resize(clean, (336, 256))}
    path = rig.write_clip(tmp_path / name, [stored.get(name, clean)], **form)
    assert_same_people(*play(read_recording(path)), *play(frames_of([clean])))


CHANGES = {
    "infrared": lambda p: np.dstack([cv2.cvtColor(p, cv2.COLOR_RGB2GRAY)] * 3),
    "dimmed": lambda p: p // 3,
    "dazzled": lambda p: cv2.convertScaleAbs(p, alpha=1.6),
    "dark": lambda p: np.random.default_rng(0).integers(0, 12, p.shape, np.uint8),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_switch_of_the_light_brings_no_false_people_and_is_not_learnt_from(play, sampler, change):
    pictures = rig.demo_pictures()[:26]
    plain = play(frames_of(pictures))
    switched = play(frames_of(pictures[:6] + list(map(CHANGES[change], pictures[6:]))))
    for found, clean in zip(switched, plain, strict=True):
        sampler.choose(found)
        assert len(found.result.people) <= len(clean.result.people) + 1
    assert sampler.changes > 0


def test_after_a_knock_people_are_still_parsed_and_learning_starts_afresh(play, sampler):
    pictures = rig.demo_pictures()[:12]
    parsed = play(frames_of(pictures[:6] + [each[:, ::-1].copy() for each in pictures[6:]]))
    for each in parsed:
        sampler.choose(each)
    assert sampler.changes > 0
    assert sum(bool(person.parts) for person in parsed[-1].result.people) >= 2


@pytest.mark.parametrize("is_swapped", [False, True])
def test_crops_are_sampled_only_if_their_head_still_serves(sampler, is_swapped):
    scene = sampler.scene
    head = scene.heads["parser"]
    scene.use_heads({"parser": head.copy()})
    *_, last = (Pipeline(scene.models).one(scene, f) for f in frames_of(rig.demo_pictures()[:6]))
    scene.use_heads({"parser": head * (1 + is_swapped)})
    assert bool(sampler.choose(last).crops) != is_swapped


def test_someone_who_stands_still_for_minutes_keeps_their_track_and_stays_out_of_the_background(
    play,
):
    first, *_, last = play(frames_of([rig.demo_pictures()[0]] * 40, fps=0.2))
    assert [p.track for p in last.result.people] == [p.track for p in first.result.people] != []
    for left, top, right, bottom in boxes(last).astype(int):
        assert not last.still.raster.planes[0][top:bottom, left:right].any()


def test_any_run_of_frame_sizes_gets_through_every_output(play, sampler, tmp_path):
    picture = rig.demo_pictures()[0]
    sizes = [(256, 448), (255, 447), (448, 256), (1, 1), (2, 40_000), (256, 448)]
    shown = [cv2.resize(picture, size[::-1]) for size in sizes for _ in range(3)]
    eager = Eager(Weights())  # OpenVINO would compile each shape.
    views = Views(ORDER, eager)
    recorder = Recorder(tmp_path, labels=True, video=True)
    for parsed in play(frames_of(shown), eager):
        views.watch(320)
        views.update(parsed)
        recorder.write(parsed.result, parsed.line, views.picture)
        views.thumbnails(), views.previews(), sampler.choose(parsed)
    recorder.close()
    results = rig.read_results(tmp_path / "results.jsonl")
    assert [(each["height"], each["width"]) for each in results[::3]] == sizes
    assert results[-1]["people"][0]["track"] > results[0]["people"][-1]["track"]
    assert len(list(read_recording(tmp_path / "overlay.mp4"))) == len(shown)


def test_only_the_surest_of_a_vast_crowd_are_kept():
    corners = 20.0 * np.indices((100, 100)).reshape(2, -1).T
    kept = sift(np.hstack([corners, corners + 10]), scores := np.linspace(0.5, 1, len(corners)))
    assert kept.scores.tolist() == scores[: -MAX_PEOPLE - 1 : -1].tolist()
