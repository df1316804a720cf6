"""Infrared, redaction, ignored areas, previews and thumbnails, on the real pipeline."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from engines.arrays import Size
from engines.geometry import crop, scaled_size
from engines.namer import is_monochrome
from engines.parts import Part
from nodes.detect import Detections
from nodes.faceless import faceless, likely_heads
from nodes.redact import Cover, Redactor, to_cells
from nodes.track import Tracked
from nodes.worker.pipeline import Pipeline
from nodes.worker.portraits import Portraits
from nodes.worker.scene import Scene
from nodes.worker.views import WATCH_SECONDS, Views
from tests import rig

NOBODY = Detections(np.zeros((0, 4)), np.zeros(0))


@pytest.fixture
def play(backend, models):
    def play(pictures, **settings):
        order = rig.order(**settings)
        pipeline, scene, views = Pipeline(models), Scene(order, models), Views(order, backend)
        for number, picture in enumerate(pictures):
            views.update(pipeline.one(scene, rig.frame_of(picture, number, number / 10)))
        return views

    return play


def glanced(picture):
    return rig.glance(picture), Size(*picture.shape[:2])


def detail(picture, box):
    left, top, right, bottom = map(round, box)
    return cv2.Laplacian(picture[top:bottom, left:right], cv2.CV_32F)[1:-1, 1:-1].std()


def head_and_legs(person):
    left, top, right, bottom = person.box
    return (left, top, right, top + (bottom - top) / 5), (left, (top + bottom) / 2, right, bottom)


def surest(views):
    return max(views.parsed.result.people, key=lambda person: (not person.small, person.score))


def test_an_infrared_picture_has_parts_and_no_colours(play):
    grey = np.dstack([cv2.cvtColor(rig.demo_pictures()[0], cv2.COLOR_RGB2GRAY)] * 3)
    assert is_monochrome(cv2.add(grey, (6, 0, 9, 0)))
    assert not is_monochrome(rig.demo_pictures()[0])
    person = surest(play([grey]))
    assert "upper-clothes" in person.parts
    assert {part.color for part in person.parts.values()} == {None}
    assert (person.upper_colors, person.lower_colors) == (None, None)


@pytest.mark.parametrize("target", ["heads", "people"])
def test_redaction_blurs_its_target_and_leaves_the_scene(play, target):
    views = play(rig.demo_pictures()[:8], redact=target)
    clear, shown = views.parsed.frame.picture, views.picture()
    head, legs = head_and_legs(surest(views))
    assert detail(shown, head) < 0.15 * detail(clear, head)
    assert (detail(shown, legs) < 0.15 * detail(clear, legs)) == (target == "people")
    assert 0.6 < np.mean(shown == clear) < 1


def test_redaction_covers_the_first_frame_and_whatever_moves_undetected():
    redactor, empty = Redactor("heads"), np.full((240, 320, 3), 90, np.uint8)
    assert redactor.update(*glanced(empty), [], NOBODY, 0).grid.all()
    assert not redactor.update(*glanced(empty), [], NOBODY, 0.1).grid.any()
    moved = cv2.rectangle(empty.copy(), (100, 100), (120, 160), (200, 200, 200), -1)
    grid = redactor.update(*glanced(moved), [], NOBODY, 0.2).grid
    assert grid[50:80, 60:72].all()
    assert grid.mean() < 0.05


def test_someone_who_vanishes_stays_wholly_covered_for_a_while(play):
    parsed, redactor = play(rig.demo_pictures()[:1]).parsed, Redactor("heads")
    picture, (left, top, right, bottom) = (
        parsed.frame.picture,
        (parsed.parses[0].crop.person.box * to_cells(Size(256, 448))).astype(int),
    )
    redactor.update(*glanced(picture), parsed.parses, parsed.detections, 0)
    redactor.update(*glanced(picture), [], NOBODY, 0.1)
    assert redactor.update(*glanced(picture), [], NOBODY, 1.5).grid[top:bottom, left:right].all()
    assert not redactor.update(*glanced(picture), [], NOBODY, 3).grid.any()


def test_people_in_an_ignored_area_are_not_reported_and_are_still_blurred(play):
    everyone = play(rig.demo_pictures()[:5]).parsed.result.people
    views = play(
        rig.demo_pictures()[:5], ignore=[[(0, 0), (0.4, 0), (0.4, 1), (0, 1)]], redact="people"
    )
    hidden = [person for person in everyone if person.box[2] < 0.4 * 448]
    assert hidden
    assert [p.box for p in views.parsed.result.people] == [
        p.box for p in everyone if p not in hidden
    ]
    assert detail(views.picture(), hidden[0].box) < 0.15 * detail(
        views.parsed.frame.picture, hidden[0].box
    )


def decoded(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def test_a_thumbnail_has_its_head_blurred_and_its_clothes_sharp_and_is_sent_once(play):
    heads, bodies = {}, {}
    for style in ("clear", "blurred"):
        views = play(rig.demo_pictures()[:1], thumbnails=style)
        picture = decoded(views.thumbnails()[0].jpeg)
        sides = np.tile(picture.shape[1::-1], 2)
        heads[style] = detail(picture, sides * (0, 0.08, 1, 0.22))
        bodies[style] = detail(picture, sides * (0.4, 0.4, 0.6, 0.6))
        assert views.thumbnails() == []
    assert heads["blurred"] < 0.25 * heads["clear"] and bodies["blurred"] > 0.8 * bodies["clear"]


NOISE = np.random.default_rng(0).integers(0, 256, (160, 80, 3), np.uint8)
REGION = np.array([0, 50, 80, 210.0])


def cut_off_parse():
    """Its crop overhangs the picture's left side. The person begins 30 pixels into the picture."""
    logits = np.zeros((len(Part), 80, 60), np.float32)
    logits[Part.BACKGROUND, :, :35] = logits[Part.PANTS, :, 35:] = 12
    logits[Part.LEFT_ARM, 24:34, 35:] = 20
    logits[Part.FACE, 40:50, 35:] = 9  # One chance in twenty.
    return SimpleNamespace(logits=logits, crop=SimpleNamespace(region=REGION - (40, 0, 0, 0)))


def test_a_thumbnail_blurs_whoever_was_missed_and_whatever_may_be_a_face():
    shown = faceless(NOISE, REGION, cut_off_parse(), heads=np.array([[-10, 40, 90, 90.0]]))
    head, bystander = (0, 0, 80, 40), (0, 40, 26, 160)
    for box in (head, bystander, (30, 50, 80, 66), (30, 80, 80, 100)):
        assert detail(shown, box) < 0.05 * detail(NOISE, box)
    assert (shown[110:158, 32:78] == NOISE[110:158, 32:78]).all()


def test_a_nearer_face_that_fills_a_thumbnail_is_blurred_by_its_own_size():
    stripes = np.zeros_like(NOISE)
    stripes[np.arange(160) // 20 % 2 == 1] = 255
    shown = faceless(stripes, REGION, cut_off_parse(), heads=np.array([[-100, -100, 300, 400.0]]))
    assert np.ptp(shown) < 64


def test_the_top_of_a_faint_box_is_taken_for_a_head():
    faint = Detections(np.array([[100, 100, 130, 300.0]]), np.array([0.1]))
    ((left, top, right, bottom),) = likely_heads([], faint)
    assert left < 100 < 130 < right and top < 100 < 150 < bottom < 200


def test_a_thumbnail_waits_out_a_box_that_leaps_and_replaces_a_smear():
    portraits = Portraits()

    def is_taken(seconds, height, covered):
        box = np.array([100.0, 400 - height, 150, 400])
        cover = Cover.of(np.array([[0.0, 0, 640, 480]] * covered).reshape(-1, 4), Size(480, 640))
        return portraits.better([Tracked(1, box, 0.9)], box[None], cover, seconds) == [True]

    assert is_taken(0, 200, covered=True) and not is_taken(0.1, 200, covered=True)
    assert is_taken(0.2, 200, covered=False)
    assert not any(is_taken(0.3 + step / 10, 300, covered=False) for step in range(8))
    assert is_taken(3, 300, covered=False)


def test_a_thumbnail_is_cut_from_the_planes_and_shows_nothing_that_is_redacted(play):
    clear, redacted = (
        play(rig.demo_pictures()[:8], thumbnails="clear", redact=redact)
        for redact in ("none", "people")
    )
    pairs = list(zip(clear.thumbnails(), redacted.thumbnails(), strict=True))
    assert pairs and "rgb" not in vars(redacted.parsed.frame.image)
    for parse, pair in zip(clear.parsed.parses, pairs, strict=True):
        shown, hidden = (decoded(each.jpeg)[..., ::-1] for each in pair)
        region = parse.crop.region.clip(0, (448, 256) * 2)
        expected = crop(clear.parsed.frame.picture, region, Size(*shown.shape[:2]))
        assert cv2.absdiff(shown, expected).mean() < 8
        whole = (0, 0, *shown.shape[1::-1])
        assert detail(hidden, whole) < 0.15 * detail(shown, whole)


def test_previews_are_made_only_while_someone_watches(play, monkeypatch):
    views = play(rig.demo_pictures()[:1])
    assert views.previews() == views.thumbnails() == []
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr("nodes.worker.views.time", clock)
    views.watch(224)
    assert decoded(views.previews()[0].jpeg).shape == (128, 224, 3)
    clock.monotonic = lambda: 101 + WATCH_SECONDS
    assert views.previews() == []


def test_a_preview_is_cut_from_the_planes_and_redacted(play):
    sharpness = {}
    for redact in ("none", "people"):
        views = play(rig.demo_pictures()[:8], redact=redact)
        views.watch(336)
        views.parsed.result.people, box = [], 0.75 * np.array(surest(views).box)
        sharpness[redact] = detail(decoded(views.previews()[0].jpeg), box)
        assert "rgb" not in vars(views.parsed.frame.image)
    assert sharpness["people"] < 0.15 * sharpness["none"]


@pytest.mark.parametrize("width", [64, 203, 480])
def test_a_shrunk_picture_is_blurred_wherever_it_touches_a_covered_box(width):
    rng, size = np.random.default_rng(0), Size(1080, 1920)
    picture = rng.integers(256, size=(*scaled_size(size, width / 1920), 3), dtype=np.uint8)
    for corner in rng.uniform(0, 800, (20, 2)):
        box = np.concatenate([corner, corner + rng.uniform(40, 250, 2)])
        left, top, right, bottom = (box * width / 1920).astype(int)
        is_clear = (Cover.of(box[None], size).blur(picture) == picture).all(2)
        assert not is_clear[top : bottom + 1, left : right + 1].any()
