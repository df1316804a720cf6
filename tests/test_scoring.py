"""Each measure of `svp eval`, on cases small enough to work out by hand."""

from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import linear_sum_assignment

from engines.scoring import Flicker, PartScore, TrackScore, end_point_error
from engines.training.allowed import BACKGROUND, SHOE
from engines.walks import EMPTY_FRAMES, walk
from nodes.labelled.boxes import Tracks
from stream.errors import BadInput

LEFT, RIGHT = [0, 0, 10, 20], [50, 0, 60, 20]


def test_part_scores_leave_out_unlabelled_pixels_and_absent_classes():
    score = PartScore()
    score.add(np.array([0, 0, 1, 1, 0, 2, 5, 7]), np.array([0, 0, 0, 1, 1, 2, 2, 255]))
    assert score.precision_by_class[:3] == pytest.approx([2 / 3, 1 / 2, 1])
    assert score.recall_by_class[:3] == pytest.approx([2 / 3, 1 / 2, 1 / 2])
    assert score.iou_by_class[:3] == pytest.approx([1 / 2, 1 / 3, 1 / 2])
    assert score.f1 == pytest.approx((2 / 3 + 1 / 2 + 2 / 3) / 3)
    assert (score.accuracy, score.foreground_accuracy) == pytest.approx((4 / 7, 2 / 4))
    assert score.silhouette_iou == pytest.approx(3 / 5)


@pytest.mark.parametrize(
    ("later", "required", "idf1"), [([1, 2], [1, 1], 1), ([2, 1], [1, 1], 0.6), ([1, 9], [1, 0], 1)]
)
def test_idf1_counts_a_swap_and_not_people_who_need_not_be_found(later, required, idf1):
    score, boxes = TrackScore(), np.array([LEFT, RIGHT], float)
    for tracks in [[1, 2]] * 6 + [later] * 4:
        score.add(boxes, tracks, boxes, np.array([7, 8]), np.array(required, bool))
    assert score.idf1 == pytest.approx(idf1)


@given(
    arrays(int, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 4), fill=st.nothing())
)
def test_idf1_takes_the_best_pairing_of_tracks(frames):
    together = +Counter(dict(np.ndenumerate(frames)))
    best = frames[linear_sum_assignment(frames, maximize=True)].sum()
    assert TrackScore(together, 100).idf1 == pytest.approx(best / 50)


def test_true_tracks_count_frames_from_one_and_excuse_the_hidden(tmp_path):
    rows = [
        "3,4,0,0,9,9,1,1,1",
        "1,4,5,6,10,20,1,1,0.9",
        "1,5,0,0,9,9,1,1,0.4",
        "1,6,0,0,9,9,0,1,1",
        "",
        "2,4,0,0,9,9,1,1,1",
    ]
    (tmp_path / "gt.txt").write_text("\r\n".join(rows), "utf-8-sig")
    first = Tracks.read(tmp_path / "gt.txt").at(0)
    assert first.boxes[0].tolist() == [5, 6, 15, 26]
    assert first.required.tolist() == [True, False, False]


@pytest.mark.parametrize(("then", "low", "high"), [(3, 0, 0.03), (12, 0.97, 1)])
def test_flicker_is_a_change_of_class_and_not_of_place(then, low, high):
    noise = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)
    picture, mask = cv2.GaussianBlur(noise, (0, 0), 1.5), np.zeros((96, 128), np.uint8)
    mask[30:70, 50:70] = 1
    flicker = Flicker()
    flicker.add(picture, mask * 3)
    flicker.add(np.roll(picture, 4, 1), np.roll(mask, 4, 1) * then)
    assert low <= flicker.share <= high


def test_end_point_error_skips_unknown_flow():
    assert end_point_error(np.zeros((1, 2, 2)), np.array([[[3, 4], [np.nan, np.nan]]])) == 5


def test_a_walk_keeps_its_labels_on_its_person():
    red, allowed = (
        np.full((80, 40, 3), (230, 0, 0), np.uint8),
        np.full((80, 40), BACKGROUND, np.uint16),
    )
    allowed[5:75, 10:30] = SHOE
    grey = np.full((100, 100, 3), 128, np.uint8)
    frames = list(walk(np.random.default_rng(1), red, allowed, grey, grey))
    assert (frames[EMPTY_FRAMES - 1][1] == BACKGROUND).all()
    for picture, labels in frames[EMPTY_FRAMES:]:
        looks, is_labelled = picture[..., 0].astype(int) - picture[..., 1] > 115, labels == SHOE
        assert (looks & is_labelled).sum() > 0.9 * (looks | is_labelled).sum()
    assert (frames[EMPTY_FRAMES][1] != frames[-1][1]).any()


def test_rows_may_be_quoted_and_must_be_numbers(tmp_path):
    (tmp_path / "gt.txt").write_text('"1","7","2","3","10","20"\n')
    assert Tracks.read(tmp_path / "gt.txt").at(0).boxes.tolist() == [[2, 3, 12, 23]]
    (tmp_path / "gt.txt").write_text("1,7,2,3,10,20\n2,7,NaN,3,10,20\n")
    with pytest.raises(BadInput, match="line 2"):
        Tracks.read(tmp_path / "gt.txt")
