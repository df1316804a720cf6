"""The combination, the CRF and the objects model, each by itself."""

import itertools
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.numpy import save_file

from engines.adaptnet.combination import MAX_UNDECIDED, Candidates, best_path, combine, consistency
from engines.adaptnet.crf import Appearance, closed
from engines.adaptnet.video import Method, Segmented, View, confident_frames, online
from engines.errors import Unusable
from engines.networks.trained import filled
from engines.objects import model as objects
from engines.objects.classes import IDS, NAMES, PALETTE
from engines.objects.network import PATCH, Dino, ObjectHead, fit_patches
from engines.training.object_labels import Found, balanced
from engines.weights import Weights
from nodes.recorded.modes import batch, label_map, segment
from tests import rig

TEXTURE = cv2.blur(np.random.default_rng(0).integers(0, 256, (96, 400, 3), np.uint8), (5, 5))
WHOLE = np.array([0.0, 0, 160, 96])


def square(left):
    labels = np.zeros((96, 160), np.uint8)
    labels[30:60, left : left + 30] = 1
    return labels


def panned(step):
    return TEXTURE[:, 200 - 4 * step : 360 - 4 * step].copy()


@given(
    arrays(int, st.tuples(st.integers(1, 7), st.just(2), st.just(2)), elements=st.integers(0, 9))
)
def test_the_path_is_the_best_of_all(rewards):
    def total(path):
        moves = zip(rewards[1:], path, path[1:], strict=False)
        return rewards[0, :, path[0]].max() + sum(each[a, b] for each, a, b in moves)

    found = list(best_path(((0, 1), each) for each in rewards))
    assert len(found) == len(rewards)
    assert total(found) == max(map(total, itertools.product((0, 1), repeat=len(rewards))))


def test_paths_that_never_meet_are_still_decided_in_time():
    numbers = itertools.count()
    path = best_path((((n, "batch"), (n, "online")), np.diag([1, 1.01])) for n in numbers)
    assert list(itertools.islice(path, 100)) == [(n, "online") for n in range(100)]
    assert next(numbers) <= 101 + MAX_UNDECIDED


def test_consistency_follows_the_flow():
    a, b = (Candidates(panned(n), (square(40), square(40 + 4 * n)), (0, 1)) for n in (0, 1))
    (stayed, _), (_, followed) = consistency(a, b)
    assert followed > 0.93 > 0.85 > stayed


def test_the_combination_prefers_batch_but_leaves_out_its_glitch():
    video = [
        Candidates(panned(n), (square(0 if n == 5 else 40 + 4 * n), square(40 + 4 * n)), "bo")
        for n in range(10)
    ]
    assert "".join(combine(video)) == "bbbbbobbbb"


def test_the_grid_gives_what_all_pairs_of_pixels_would():
    picture = cv2.resize(rig.demo_pictures()[0][100:200, :100], (40, 40))
    plane = square(0)[20:60, 10:50].astype(np.float32)
    points = np.hstack([np.indices((40, 40)).reshape(2, -1).T / 8, picture.reshape(-1, 3) / 16])
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(2) / 2)
    exact = (kernel @ plane.ravel() / kernel.sum(1)).reshape(40, 40)
    error = abs(Appearance(picture, 8, 16).mean(plane) - exact).mean()
    assert error < 0.06 < abs(plane - exact).mean() / 2


def test_the_crf_moves_an_outline_onto_the_pictures_edge():
    truth = square(40)
    rough = cv2.GaussianBlur(square(43).astype(np.float32), (0, 0), 4)
    view = View(
        WHOLE, TEXTURE[:, :160] // 2 + 120 * truth[..., None], 3 * np.stack([1 - rough, rough])
    )
    before, after = (np.sum(Method().labels(view, crf=crf) != truth) for crf in (False, True))
    assert after < before / 2


@given(arrays(np.uint8, (6, 7), elements=st.integers(0, 3)))
def test_closing_changes_only_background(labels):
    assert (closed(labels)[labels > 0] == labels[labels > 0]).all()


def test_closing_fills_a_crack():
    cracked = square(40)
    cracked[:, 50] = 0
    assert (closed(cracked) == square(40)).all()


class Steady:
    """A model that always sees one square, likelier of class 2 than of 1, and notes its lessons."""

    max_lessons = 20

    def __init__(self, frames):
        self.frames, self.updates, self.seen = frames, [], 0

    def segment(self):
        logits = np.float32([2 - 6.0 * square(40), 7.0 * square(40) - 4, 9.0 * square(40) - 4])
        for number in range(self.frames):
            self.seen += 1
            pixels = np.full((96, 160, 3), number, np.uint8)
            yield Segmented(pixels, [View(WHOLE, pixels, logits)])

    def learn(self, lessons):
        self.updates.append((self.seen, list(lessons)))


def test_online_tunes_every_30_frames_and_batch_once_on_a_sample_of_the_whole():
    list(online(model := Steady(70), Method()))
    assert [seen for seen, _ in model.updates] == [30, 60]
    model = Steady(70)
    assert len(list(batch(model, Method(), None))) == 70
    ((seen, lessons),) = model.updates
    numbers = [lesson.picture[0, 0, 0] for lesson in lessons]
    assert (seen, len(set(numbers))) == (70, 20)
    assert min(numbers) < 20 and max(numbers) > 50 and numbers != sorted(numbers)


def test_the_paper_ignores_a_class_outside_the_weak_labels_and_we_take_the_next_best():
    ours = Method(weak_labels={1})
    paper = replace(ours, additions=False)
    model = Steady(30)
    list(online(model, paper)), batch(model, paper, None)
    assert model.updates == []
    assert (confident_frames(Steady(3).segment(), ours, 9)[0].labels == square(40)).all()
    assert label_map(next(Steady(1).segment()), paper).max() == 2
    assert label_map(next(Steady(1).segment()), ours).max() == 1


def test_combined_gives_results_out_before_the_video_ends():
    models = []
    next(iter(segment("combined", lambda: models.append(Steady(40)) or models[-1], Method())))
    assert models[1].seen <= MAX_UNDECIDED + 1


@given(st.integers(1, 900), st.integers(1, 900))
def test_any_picture_is_cut_into_whole_patches(height, width):
    rows, columns = np.divide(
        fit_patches(np.zeros((height, width, 3), np.uint8), 100).shape[:2], PATCH
    )
    assert rows.is_integer() and columns.is_integer() and 60 <= rows * columns <= 300


def test_the_training_pictures_are_balanced_and_keep_to_their_split(tmp_path):
    def found(name, side):
        return Found(np.array([[0, 0, side, side]]), np.array([0.99]), np.array([IDS[name]]))

    cars = {tmp_path / f"val/images/{side}": found("car", side) for side in range(20, 270, 20)}
    others = {tmp_path / f"{split}/images/cow": found("cow", 30) for split in ("val", "train")}
    chosen = balanced(cars | others, "val")
    assert sorted(path.name for path in chosen) == ["140", "160", "180", "200", "cow"]


def test_an_objects_head_of_format_2_loads_with_its_classes(tmp_path):
    """The sample is every tensor's name and shape: the values would only make it large."""
    stored = json.loads((rig.ROOT / "tests/stored/objects-2.json").read_text())
    tensors = {name: np.ones(shape, np.float16) for name, shape in stored["tensors"].items()}
    save_file(tensors, Weights(tmp_path).path("objects"), {"format": "2"})
    assert all(
        (each == 1).all()
        for each in filled(ObjectHead(), Weights(tmp_path), "objects").parameters()
    )
    assert list(NAMES) == stored["classes"]
    assert PALETTE[IDS["person"]].tolist() == [192, 128, 128]


@pytest.fixture(scope="module")
def frozen():
    try:
        return objects.Remembered(Dino())
    except Unusable as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("method", [Method(), Method(all_layers=True, additions=False)])
def test_objects_learn_a_person_and_leave_the_base_model_alone(frozen, method, monkeypatch):
    for name, value in {"PATCHES": 100, "CLOSER_PATCHES": 100, "KEPT_PICTURES": 2}.items():
        monkeypatch.setattr(objects, name, value)
    pictures = [each[90:215, :100].copy() for each in rig.demo_pictures()[:3]]

    def new():
        return objects.Objects(lambda: pictures, frozen, Weights(), method)

    def first_logits(model):
        return next(model.segment()).views[0].logits

    before, model = first_logits(new()), new()
    backbone = [each.clone() for each in frozen.dino.parameters()]
    labels = label_map(next(iter(batch(model, method, None))), method)
    assert 0.03 < np.mean(labels == IDS["person"]) < 0.4
    assert not np.allclose(first_logits(model), before, atol=0.01)
    assert all(map(torch.equal, backbone, frozen.dino.parameters(), strict=True))
    assert method.all_layers == bool(
        model.own and not all(map(torch.equal, backbone, model.own.parameters(), strict=True))
    )
    assert len(frozen.features) <= 2
