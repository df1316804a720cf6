"""AdaptNet on site: its labels, its gate, its falling back, and the whole loop as users run it."""

import json
import os

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines.adaptnet.boxes import KEPT_FRAMES, BoxCourse
from engines.adaptnet.gate import Roles, judge
from engines.adaptnet.outlines import OutlineCourse, background_evidence
from engines.arrays import Size
from engines.geometry import crop, enlarge, to_centred
from engines.parts import Part
from engines.weights import Weights
from nodes.adapt.learner import Learner, School
from nodes.detect import OwnDetector, detect
from nodes.state.heads import Heads
from stream.messages import Head, Packed, Sample, Update
from tests import rig
from tests.adapt_rig import Camera, RememberingTeacher, leaning, spoilt
from tests.rig import assert_refused

NETWORKS = ("detector", "parser")


@pytest.fixture(scope="module")
def school():
    return School.of(Weights(), RememberingTeacher())


@pytest.fixture(scope="module")
def courses(models, school):
    """What a camera has gathered from three walkers in six seconds."""
    camera = Camera(models, school)
    for picture in rig.demo_pictures(60):
        camera.see(picture)
    assert {update.network for update in camera.updates} == set(NETWORKS)
    return {"detector": camera.learner.boxes, "parser": camera.learner.outlines}


def poor_heads(school, amount):
    heads = {name: leaning(getattr(school, name).head.weights(), amount) for name in NETWORKS}
    return {name: [Packed.of(each.numpy()) for each in heads[name]] for name in heads}


def test_the_still_background_speaks_for_a_person_and_not_for_a_shadow_or_after_a_knock():
    still = np.full((30, 40, 4), (120, 140, 100, 255), np.uint8)
    still[:, 30:] = 0
    pixels = np.full((30, 40, 3), (120, 140, 100), np.uint8)
    pixels[:10, :10], pixels[:10, 10:20] = (200, 30, 30), (96, 112, 80)
    around = np.arange(30)[:, None].repeat(40, 1) >= 10
    person, shadow, ground, unseen = background_evidence(pixels, still, 1, around)[5, 5::10]
    assert person > 0 > ground and shadow == unseen == 0
    assert not background_evidence(pixels + 40, still, 1, around).any()


def test_a_part_that_a_track_seldom_shows_is_not_learnt(school):
    course = OutlineCourse(school.parser, Roles())
    for _ in range(4):
        course._voted_parts(1, np.full((2, 2), Part.UPPER_CLOTHES))
    assert course._voted_parts(1, np.full((2, 2), Part.DRESS)) == [Part.UPPER_CLOTHES]
    assert course._voted_parts(2, np.full((2, 2), Part.DRESS)) == [Part.DRESS]


def test_only_movers_teach_the_detector_and_a_track_outvotes_the_teachers_lapse(school):
    course, statue = BoxCourse(school.detector, Roles()), [200, 70, 220, 120]
    for step in range(5):
        view = np.zeros((128, 256, 3), np.uint8)
        walker, judged = (np.array([0, y, 20, y + 50]) + (30 * step, 0) * 2 for y in (5, 70))
        for left, top, right, bottom in (walker, judged, statue):
            view[top:bottom, left:right] = 255
        seen = np.array([walker, judged, statue][step == 4 :], float)
        course.add(
            view, seen, np.ones(len(seen)), {1: walker, 2: judged, 3: np.array([230, 0, 250, 50])}
        )
    assert course.prepare() and not course.prepare()
    first, last = course.lessons[1], course.lessons[-1]
    assert first.wanted.tolist() == [[0, 5, 20, 55]] and not len(first.unsure)
    assert course.questions[0].wanted.tolist() == [[0, 70, 20, 120]]
    assert last.unsure.tolist() == [walker.tolist()]
    assert not course.is_new(view)
    for _ in range(KEPT_FRAMES):
        course.add(view[::-1].copy(), np.zeros((0, 4)), np.zeros(0), {})
    assert course.prepare()  # An empty night has not pushed the people out.


def test_someone_who_has_stopped_is_never_taken_for_background(school):
    course = BoxCourse(school.detector, Roles())
    for step in range(2 * KEPT_FRAMES):
        view, left = np.zeros((64, 256, 3), np.uint8), 30 * min(step, 4)
        view[5:55, left : left + 20] = 255
        course.add(view, box := np.array([[left, 5, left + 20, 55.0]]), np.ones(1), {1: box[0]})
        if step % 8 == 7:
            course.prepare()
    assert course.lessons[-1].unsure.tolist() == box.tolist()


def test_distant_people_get_surer_and_tighter_boxes_and_a_near_one_stays_whole(backend, school):
    course, base = (
        BoxCourse(school.detector, Roles()),
        OwnDetector(backend, Weights().head("detector")),
    )
    *views, unseen = rig.demo_pictures()[::3]
    for view in views:
        found = detect(base, view, 256 * 448, 0.5)
        course.add(view, enlarge(found.boxes, 0.8), np.ones(len(found.boxes)), {})
    assert course.prepare()
    tuned = OwnDetector(backend, [each.numpy() for each in course.train(course.train(course.base))])
    near = crop(
        unseen, enlarge(detect(base, unseen).boxes[0], 1.3) + (-12, 0, 12, 0), Size(288, 192)
    )

    def shrinking(picture):
        pixels = picture[..., 0].size
        after, before = (to_centred(detect(f, picture, pixels).boxes[0])[3] for f in (tuned, base))
        return 1 - after / before

    assert shrinking(unseen) > 0.03 and abs(shrinking(near)) < 0.1
    after, before = (detect(f, unseen, 256 * 448).scores[:3] for f in (tuned, base))
    assert (after > before).all()


@given(st.lists(st.integers(1, 8), min_size=1))
def test_a_track_never_changes_its_role_and_the_second_is_held_out(tracks):
    roles, first = Roles(), {}
    for track in tracks:
        assert first.setdefault(track, is_held_out := roles.see(track)) == is_held_out
    assert list(first.values())[:2] == [False, True][: len(first)]


@pytest.mark.parametrize("network", NETWORKS)
def test_the_gate_rejects_spoilt_and_idle_candidates(courses, network):
    course = courses[network]
    for name, candidate in (spoilt(course.base) | {"idle": course.base}).items():
        assert judge(course, course.base, candidate).outcome == "rejected", name


@pytest.mark.parametrize("network", NETWORKS)
def test_training_mends_a_poor_head_and_until_then_the_base_head_takes_over(courses, network):
    course = courses[network]
    poor = leaning(course.base, 3)
    assert judge(course, poor, leaning(course.base, 2.5)).outcome == "rolled_back"
    course.base, base = poor, course.base
    try:
        assert judge(course, poor, course.train(poor)).outcome == "accepted"
    finally:
        course.base = base


@pytest.mark.parametrize(
    "change",
    [
        lambda p: 255 - p,
        lambda p: cv2.cvtColor(p[..., 1], cv2.COLOR_GRAY2RGB),
        lambda p: p[:200].copy(),
    ],
    ids=["cut", "grey", "size"],
)
def test_a_changed_scene_gets_the_base_heads(models, school, change):
    camera, pictures = Camera(models, school, poor_heads(school, 0.1)), rig.demo_pictures()
    for picture in pictures[:6]:
        camera.see(picture)
    assert camera.heads
    for picture in pictures[6:22]:
        camera.see(change(picture))
    assert [(u.outcome, u.network, u.heads) for u in camera.updates] == [("rolled_back", None, {})]


def test_a_change_of_scene_counts_even_in_a_learners_first_sample(school):
    learner = Learner(school, Head("c", poor_heads(school, 0.1)))
    (update,) = learner.learn(Sample(camera="c", scene=1, waiting=True))
    assert (update.outcome, update.heads) == ("rolled_back", {})


def test_a_file_adapts_the_same_way_each_time_and_loses_no_frame(tmp_path, school):
    """The stored heads start out poor, so that they are sure to change."""
    clip, runs = rig.write_clip(tmp_path / "c.mp4", rig.demo_pictures(70)), []
    for name in ("a", "b"):
        heads = Heads(tmp_path / name, "c", Weights().digest())
        heads.record(
            Update(camera="c", network="parser", outcome="accepted", heads=poor_heads(school, 3))
        )
        out = tmp_path / f"out-{name}"
        done = rig.svp("run", clip, "--adapt", "on", "--state", tmp_path / name, "--out", out)
        assert done.returncode == 0, done.stderr
        runs.append((rig.read_results(out / "c/results.jsonl"), heads.serving()))
    assert runs[0] == runs[1]
    assert [result["frame"] for result in runs[0][0]] == list(range(70))
    attempts = Heads(tmp_path / "b", "c", Weights().digest()).listing().attempts[:-1]
    assert "detector" in {each.network for each in attempts if each.outcome != "rejected"}
    assert sum(json.loads((out / "summary.json").read_text())["updates"].values()) == len(attempts)
    assert {path.suffix for path in (tmp_path / "b/heads").rglob("*.*")} == {
        ".json",
        ".safetensors",
    }


def test_without_the_teacher_live_cameras_take_turns_and_the_status_says_so(tmp_path, clip):
    config = {
        "cameras": {name: {"url": str(clip), "loop": True, "max_fps": 5} for name in "ab"},
        "adaptation": {"cpu_share": 1},
    }
    (path := tmp_path / "svp.yaml").write_text(json.dumps(config))
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.fspath(tmp_path / "empty")}
    with rig.Service(tmp_path, "--config", path, env=offline) as service:

        def status(camera):
            return json.loads(service.get(f"/api/cameras/{camera}/adaptation")[1])

        rig.wait_for(lambda: status("a")["attempts"] and status("b")["attempts"], 180)
        assert (
            status("a")["teacher"] == "missing" and service.metric("svp_adapt_teacher_missing") == 1
        )
        assert "detector" not in {each["network"] for each in status("a")["attempts"]}
        assert service.child("adapt").nice() > os.nice(0)
        assert_refused(rig.svp("heads", "freeze", "a", "--state", service.state), "console")
    assert service.log.count("only the parser adapts") == 1


def test_a_file_that_loses_adaptnet_keeps_its_frames_and_fails(tmp_path, clip):
    clip = rig.repeated(clip, tmp_path / "walk.ts", 8)
    (config := tmp_path / "svp.yaml").write_text("adaptation: {teacher: false}")
    arguments = [clip, "--config", config, "--adapt", "on", "--out", tmp_path / "out"]
    with rig.Service(tmp_path, *arguments) as service:
        rig.wait_for(lambda: service.metric("svp_frames_total"))
        assert service.child("adapt").nice() == os.nice(0)
        service.child("adapt").kill()
        assert service.process.wait(120) == 1
    assert "was not adapted throughout" in service.log
    assert len(rig.read_results(tmp_path / "out/walk/results.jsonl")) == 320
