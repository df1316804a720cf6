import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import linear_sum_assignment

from engines.arrays import Size
from nodes.cadence import Cadence, Plan
from nodes.detect import Detections, repeats
from nodes.track import Tracker, match
from tests import rig

SIZE, BLANK = Size(480, 640), np.zeros((1, 1), np.uint8)


def person(x, score=0.8):
    return [x, 100, x + 30, 180, score]


def follow(scene, seconds, fps):
    """Each frame's reported people, for a `scene` that maps a time to its detections."""
    tracker, frames = Tracker(threshold=0.4), []
    for now in np.arange(0, seconds, 1 / fps).tolist():
        rows = np.reshape(scene(now), (-1, 5))
        frames.append(tracker.update(Detections(rows[:, :4], rows[:, 4]), now, SIZE, BLANK))
    return frames


def numbers(frames):
    return {each.track for frame in frames for each in frame}


@pytest.mark.parametrize("fps", [5, 10, 30])
def test_a_walker_keeps_their_number_behind_a_pillar(fps):
    frames = follow(lambda t: [] if 2 < t < 3.2 else [person(60 * t)], 5, fps)
    assert numbers(frames) == {1}
    assert frames[3 * fps] == []
    assert frames[-1][0].box[0] == pytest.approx(60 * (5 - 1 / fps), abs=2)


def test_the_box_of_someone_who_comes_in_at_the_edge_keeps_up_with_them():
    *_, (last,) = follow(lambda t: [[0, 100, 15 + 150 * t, 300, 0.8]], 0.4, 25)
    assert last.box[2] - last.box[0] > 0.9 * (15 + 150 * 0.36)


@pytest.mark.parametrize(("nearer_left", "reported"), [(270, [2]), (310, [1, 2])])
def test_someone_just_lost_is_reported_unless_they_are_behind_another(nearer_left, reported):
    nearer = [nearer_left, 20, nearer_left + 100, 320, 0.8]
    *_, lost, found = follow(lambda t: [nearer if 1.95 < t < 2.05 else person(300)], 2.2, 10)
    assert [each.track for each in lost] == reported
    assert [each.track for each in found] == [1]


def test_someone_who_stands_up_behind_a_desk_keeps_their_number():
    frames = follow(lambda t: [[300, 100, 360, 160 if t < 2 else 240, 0.8]], 3, 10)
    assert numbers(frames) == {1}


def test_someone_who_is_gone_for_long_comes_back_as_someone_new():
    assert numbers(follow(lambda t: [] if 1 < t < 4 else [person(50)], 5, 10)) == {1, 2}


@pytest.mark.parametrize("fps", [7, 30])
def test_people_who_cross_keep_their_numbers(fps):
    frames = follow(
        lambda t: [person(60 * t)] + [person(300 - 60 * t)] * (abs(t - 2.5) > 0.2), 5, fps
    )
    assert [(each.track, each.box[0] > 150) for each in frames[-1]] == [(1, True), (2, False)]


def test_a_weak_box_carries_a_walker_on_but_starts_nobody():
    assert numbers(follow(lambda t: [person(60 * t, 0.3)], 3, 10)) == set()
    assert all(follow(lambda t: [person(60 * t, 0.8 if t < 1 else 0.3)], 5, 10))


def test_a_post_that_once_looked_like_a_person_fades_and_someone_standing_still_does_not():
    frames = follow(lambda t: [person(50, 0.45 if t < 0.2 else 0.25), person(300, 0.6)], 300, 5)
    assert numbers(frames[5:]) == {2}
    assert all(frames)


def test_one_frame_every_few_seconds_still_tracks():
    assert numbers(follow(lambda t: [person(50)], 20, 0.3)) == {1}


def test_a_second_box_on_one_person_is_a_repeat_and_a_child_in_front_is_not():
    boxes = np.array([[0, 0, 40, 100], [2, 2, 42, 102], [0, 0, 40, 50], [10, 60, 30, 100]], float)
    assert repeats(boxes).tolist() == [False, True, True, False]


def test_between_detections_a_walker_is_carried_along():
    tracker = Tracker(threshold=0.4)
    for now in np.arange(0, 3, 0.1).tolist():
        rows = np.array([person(60 * now)])
        tracker.update(Detections(rows[:, :4], rows[:, 4]), now, SIZE, BLANK)
    (walker,) = tracker.predict(2.95, SIZE)
    assert (walker.box[0], walker.seen) == (pytest.approx(177, abs=0.5), True)


def test_the_detector_rests_on_a_still_scene_and_wakes_for_a_small_change():
    cadence, rng = Cadence(), np.random.default_rng(0)

    def plan(frame, someone=False):
        picture = rng.integers(95, 106, (360, 640, 3), np.uint8)
        picture[100:116, 200:206] += np.uint8(40 * someone)
        return cadence.plan(rig.glance(picture), Size(360, 640), frame / 25)

    plans = [plan(frame) for frame in range(60)]
    assert [frame for frame in range(60) if plans[frame] == Plan.DETECT] == [0, 26, 52]
    woken = [plan(frame, someone=True) for frame in range(60, 65)]
    assert woken == [Plan.PREDICT, Plan.PREDICT, Plan.DETECT, Plan.PREDICT, Plan.REPEAT]


@pytest.mark.parametrize(("shift", "step"), [(1, 4), (15, 4), (20, 2)])
def test_the_detector_looks_less_often_while_people_are_where_they_were_expected(shift, step):
    cadence, rng, looks = Cadence(), np.random.default_rng(0), []
    for frame in range(9):
        glance = rig.glance(rng.integers(0, 256, (36, 64, 3), np.uint8))
        if cadence.plan(glance, SIZE, frame / 25) == Plan.DETECT:
            looks.append(frame)
            cadence.compare(np.array([person(shift)[:4]]), np.array([person(0)[:4]]))
    assert looks == list(range(0, 9, step))


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=0), elements=st.floats(0, 1)))
def test_matching_finds_the_greatest_total_overlap(overlaps):
    pairs, allowed = match(overlaps, 0.3), overlaps * (overlaps >= 0.3)
    best = allowed[linear_sum_assignment(allowed, maximize=True)].sum()
    assert sum(overlaps[pair] for pair in pairs) == pytest.approx(best)
    assert len({column for _, column in pairs}) == len(pairs)


def test_a_walkers_track_does_not_live_on_at_a_post():
    frames = follow(lambda t: [person(60 * t)] if t < 2 else [person(120, 0.25)], 6, 10)
    assert frames[15]
    assert not frames[-1]


@pytest.mark.parametrize(("shades", "swap"), [((20, 230), False), ((20, 20), True)])
def test_two_who_meet_and_turn_back_swap_numbers_only_if_they_are_dressed_alike(shades, swap):
    tracker, sides_by_track = Tracker(threshold=0.4), {}
    for now in np.arange(0, 3, 0.1).tolist():
        gap = 10 + 100 * abs(now - 1.5)
        rows = np.array([person(300 - gap), person(300 + gap)])
        luma = np.full(SIZE, 120, np.uint8)
        for (left, top, right, bottom, _), shade in zip(rows.astype(int), shades, strict=True):
            luma[top:bottom, left:right] = shade
        seen = rows[:0] if gap < 45 else rows
        for each in tracker.update(Detections(seen[:, :4], seen[:, 4]), now, SIZE, luma):
            if each.seen:
                sides_by_track.setdefault(each.track, set()).add(each.box[0] < 300)
    assert {len(sides) for sides in sides_by_track.values()} == {2 if swap else 1}
