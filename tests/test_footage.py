"""What one labelled frame teaches about a video's other frames."""

from dataclasses import replace

import numpy as np
import pytest

from engines.footage.labelling import label_moments
from engines.footage.lessons import Footage
from engines.footage.moments import Moment
from engines.footage.stage import Stage
from engines.geometry import SMALL, iou
from engines.parts import Part
from engines.training.allowed import ANYTHING, BACKGROUND, PERSON, bits
from engines.training.steps import CLIP_FRAMES

SCENE = np.random.default_rng(0).integers(90, 130, (120, 240, 3), dtype=np.uint8)
POST, SITTER = (200, 10, 212, 50), (215, 60, 235, 110)
RED = (230, 20, 20)


def window(box):
    return np.s_[box[1] : box[3], box[0] : box[2]]


def moment(people, found):
    picture, owners = SCENE.copy(), np.zeros(SCENE.shape[:2], np.uint16)
    for box in people:
        picture[window(box)] = RED
    for number, box in enumerate(found, 1):
        owners[window(box)] = number
    return Moment(
        pictures=[picture] * CLIP_FRAMES,
        guess=(owners > 0) * np.uint8(Part.PANTS),
        owners=owners,
        paths=[np.array([box] * CLIP_FRAMES, float) for box in found],
    )


@pytest.fixture(scope="module")
def stage():
    """A walker whose feet are always missed, a post that is always found, and someone who never moves."""
    walkers = [(x, 30, x + 20, 90) for x in range(10, 170, 20)]
    moments = [moment([box, SITTER], [(*box[:3], 84), POST, SITTER]) for box in walkers]
    truth = np.full(SCENE.shape[:2], BACKGROUND, np.uint16)
    truth[window(walkers[0])] = truth[window(SITTER)] = PERSON
    moments[0] = replace(moments[0], truth=truth)
    unfound = moment([(0, 30, 12, 90), (100, 40, 140, 70), SITTER], [SITTER])
    moments.append(replace(unfound, expected=np.array([walkers[0]], float) - (6, 0, 6, 0)))
    return Stage(*label_moments(moments))


def test_the_plate_has_the_post_and_nobody(stage):
    assert stage.plate.seen[window(POST)].all() and not stage.plate.seen[window(SITTER)].any()
    assert (stage.plate.picture[:, :200] == SCENE[:, :200]).all()


def test_a_silhouette_keeps_the_guessed_parts(stage):
    assert stage.true[0].allowed[88, 20] == bits(Part.PANTS)
    assert [box.tolist() for box in stage.true[0].people.values()] == [
        [10, 30, 30, 90],
        list(SITTER),
    ]


def test_other_frames_gain_the_feet_and_lose_the_post(stage):
    walker, sitter = stage.worked_out[0].people.values()
    assert walker == pytest.approx((30, 30, 50, 90), abs=1)
    assert sitter == pytest.approx(SITTER, abs=1)
    assert (stage.worked_out[0].allowed[window(POST)] == BACKGROUND).all()


@pytest.mark.parametrize("painted", [PERSON, ANYTHING], ids=["as a person", "white"])
def test_someone_who_sits_unfound_is_never_taught_as_background(painted):
    walkers = [(x, 30, x + 20, 90) for x in range(10, 170, 20)]
    first, *rest = (moment([box, SITTER], [box]) for box in walkers)
    truth = np.full(SCENE.shape[:2], BACKGROUND, np.uint16)
    truth[window(walkers[0])], truth[window(SITTER)] = PERSON, painted
    _, true, worked_out = label_moments([replace(first, truth=truth), *rest])
    assert true and worked_out
    for take in true + worked_out:
        assert (take.allowed[window(SITTER)] != BACKGROUND).all()
        boxes = np.vstack([take.doubtful, *take.people.values()])
        assert iou(np.array([SITTER]), boxes).max() > 0.6


def test_what_moves_unfound_is_a_person_only_where_a_track_begins(stage):
    take = stage.worked_out[-1]
    assert (take.allowed[60, 5], take.allowed[55, 120]) == (PERSON, ANYTHING)
    assert take.doubtful.tolist() == [[100, 40, 140, 70]]


def test_labels_stay_on_their_people_through_staging_and_cropping(stage):
    footage, agreed = Footage([stage], [], 512 * 384), []
    for seed in range(60):
        clip = footage.clip(np.random.default_rng(seed), SMALL)
        take = stage.staged(np.random.default_rng(seed))
        for picture, allowed in (
            (clip.crops[-1, ::2, ::2], clip.allowed),
            (take.pictures[0], take.allowed),
        ):
            if (person := allowed & BACKGROUND == 0).any():
                agreed.append((np.ptp(picture[person], axis=1) > 50).mean())
    assert np.median(agreed) > 0.9
