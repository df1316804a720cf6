"""The paper's selection of confident frames, and its fine-tuning."""

import heapq

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from engines.adaptnet.selection import IGNORED, PAPER, Constants, Queues, batch_dataset, label_maps
from engines.adaptnet.tuning import dropout, fine_tune, label_loss

confidences = st.lists(st.floats(0.1, 1), min_size=1, max_size=120, unique=True)


def video(confidences):
    """Frames of one pixel, whose picture is their number."""
    return [
        label_maps(number, np.ones((1, 1), np.uint8), np.full((1, 1), confidence))
        for number, confidence in enumerate(confidences)
    ]


def test_a_region_is_kept_or_ignored_as_a_whole():
    labels = np.array([[3, 3, 0, 0, 3, 3, 20]], np.uint8)
    probability = np.array([[0.99, 0.6, 0.85, 0.78, 0.9, 0.5, 0.9]])
    maps = label_maps(None, labels, probability, weak_labels={3})
    assert maps.globally.labels.tolist() == [[3, 3, 0, IGNORED, IGNORED, IGNORED, IGNORED]]
    assert maps.globally.confidence == pytest.approx(0.795)
    assert maps.locally.labels.tolist() == [[3, 3, 0, IGNORED, 3, 3, IGNORED]]
    assert label_maps(None, labels, probability).globally.labels[0, -1] == 20


@settings(max_examples=40)
@given(confidences)
def test_the_batch_holds_each_confident_frame_and_each_periods_best_once(confidences):
    periods = [confidences[start : start + 30] for start in range(0, len(confidences), 30)]
    wanted = {c for c in confidences if c > PAPER.object_threshold} | set(map(max, periods))
    assert sorted(f.confidence for f in batch_dataset(video(confidences))) == sorted(wanted)


@settings(max_examples=40)
@given(confidences)
def test_the_queues_hold_the_most_confident_and_the_latest_local_bests(confidences):
    queues = Queues()
    for maps in video(confidences):
        queues.offer(maps)
    confident = sorted(c for c in confidences if c > PAPER.object_threshold)
    assert [f.confidence for _, f in queues.long_term] == confident[-PAPER.long_term_frames :]
    bests = []
    for end in range(PAPER.local_period, len(confidences) + 1, PAPER.local_period):
        best = max(confidences[end - PAPER.local_period : end])
        if best <= PAPER.object_threshold or best not in heapq.nlargest(
            PAPER.long_term_frames, confidences[:end]
        ):
            bests.append(best)
    assert [f.confidence for _, f in queues.short_term] == bests[-PAPER.short_term_frames :]
    assert len({frame.picture for frame in queues.frames()}) == len(queues.frames())


def test_even_the_best_frame_ages_out():
    queues = Queues(Constants(max_age=50))
    for maps in video([0.99] + [0.8] * 50):
        queues.offer(maps)
    assert {frame.confidence for frame in queues.frames()} == {0.8}


def test_fine_tuning_with_dropout_learns_the_labels_and_repeats_exactly():
    picture, labels = torch.ones(1, 8, 1, 2), np.array([[2, IGNORED]], np.uint8)

    def tuned():
        layer = torch.nn.Conv2d(8, 3, 1, bias=False).requires_grad_(False)
        layer.weight.zero_()
        with dropout([layer]):
            fine_tune(layer.parameters(), lambda _: label_loss(layer(picture), labels), range(20))
        return layer(picture)

    assert tuned().argmax(1).tolist() == [[[2, 2]]]
    assert torch.equal(tuned(), tuned())
