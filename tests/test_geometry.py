"""Crops, warps, masks and scores."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from engines.arrays import Size
from engines.geometry import (
    MEDIUM,
    OUTSIDE,
    STRIDE,
    bounds,
    crop,
    enlarge,
    fit_area,
    iou,
    pixels_of,
)
from engines.networks.labels import label
from engines.networks.window import confidence, warp
from engines.scoring import BoxScore, PartScore
from nodes.paint import paste
from stream.results import decode_mask, encode_mask

boxes = st.tuples(
    st.integers(0, 150), st.integers(0, 100), st.integers(8, 90), st.integers(16, 130)
).map(lambda b: np.array([b[0], b[1], b[0] + b[2], b[1] + b[3]], float))


@given(boxes, st.integers(-300, 300))
def test_a_box_indexes_only_its_own_pixels_however_it_overhangs(box, shift):
    box, (rows, columns) = box + shift, np.indices((240, 250))
    indexed = np.zeros((240, 250), bool)
    indexed[pixels_of(box)] = True
    inside = (box[0] <= columns) & (columns < box[2]) & (box[1] <= rows) & (rows < box[3])
    assert (indexed == inside).all()


@given(boxes)
def test_a_box_survives_cropping_and_pasting_back(box):
    picture = np.zeros((240, 250, 3), np.uint8)
    left, top, right, bottom = box.astype(int)
    picture[top:bottom, left:right] = 255
    region = enlarge(box)
    mask = (crop(picture, region, MEDIUM)[..., 0] > 127).view(np.uint8)
    np.testing.assert_allclose(bounds(paste([(mask, region)], Size(240, 250))), box, atol=1)


def test_a_crop_is_grey_beyond_the_picture():
    pixels = crop(np.zeros((10, 10, 3), np.uint8), np.array([-10.0, 0, 10, 10]), Size(10, 20))
    assert (pixels[:, :10] == OUTSIDE).all()
    assert not pixels[:, 10:].any()


def test_a_stepped_outline_is_pasted_straight():
    stairs = np.tri(12, dtype=np.uint8).repeat(2, 0).repeat(2, 1) * 3

    def roughness(*, smooth):
        pasted = paste([(stairs, np.array([0.0, 0, 96, 96]))], Size(96, 96), smooth=smooth)
        assert set(np.unique(pasted)) == {0, 3}
        return np.std(np.count_nonzero(pasted, axis=1)[16:80] - np.arange(64))

    assert roughness(smooth=True) < roughness(smooth=False) / 3


def test_whoever_stands_lower_is_painted_in_front():
    near, far = (
        (np.full((4, 4), 6, np.uint8), np.array([0.0, 2, 4, 8])),
        (np.full((4, 4), 3, np.uint8), np.array([0.0, 0, 4, 4])),
    )
    assert paste([near, far], Size(8, 4))[:, 0].tolist() == [3, 3, 6, 6, 6, 6, 6, 6]


@given(boxes, boxes)
def test_iou_counts_pixels(a, b):
    masks = np.zeros((2, 240, 250), bool)
    for mask, (left, top, right, bottom) in zip(masks, np.array([a, b], int), strict=True):
        mask[top:bottom, left:right] = True
    assert iou(a[None], b[None])[0, 0] == pytest.approx(masks.all(0).sum() / masks.any(0).sum())


@given(st.integers(200, 8192), st.floats(1 / 3, 3))
def test_the_detectors_input_follows_the_pictures_shape(height, aspect):
    size = fit_area(Size(height, round(height * aspect)), 512 * 384)
    assert size.height % STRIDE == size.width % STRIDE == 0
    assert size.width / size.height == pytest.approx(aspect, rel=0.2)
    assert size.width * size.height < 1.15 * 512 * 384


@given(st.integers(-3, 3), st.integers(-3, 3))
def test_warping_reads_the_earlier_map_where_the_flow_points(dx, dy):
    earlier = torch.rand(1, 2, 12, 10, generator=torch.Generator().manual_seed(0))
    flow = torch.tensor([dx, dy]).float()[None, :, None, None].expand(1, 2, 12, 10)
    expected = earlier[..., 3 + dy : 9 + dy, 3 + dx : 7 + dx]
    torch.testing.assert_close(warp(earlier, flow)[..., 3:9, 3:7], expected, atol=1e-5, rtol=0)


def test_confidence_is_one_for_equal_crops_and_falls_where_they_differ():
    image = torch.full((1, 3, 8, 8), 0.5)
    assert (confidence(image, image) == 1).all()
    spoilt = image.clone()
    spoilt[..., 0, 0] = 1
    assert confidence(image, spoilt)[0, 0, 0, :2].tolist() == pytest.approx([0, 1], abs=1e-3)


@pytest.mark.parametrize("shape", [(2, 1, 24, 1), (2, 1, 1, 16)])
def test_a_straight_border_falls_where_bilinear_enlargement_puts_it(shape):
    lead = 20 * torch.randn(shape, generator=torch.Generator().manual_seed(0)).expand(2, 1, 24, 16)
    logits = torch.full((2, 13, 24, 16), -99.0)
    logits[:, [3]], logits[:, [12]] = lead, -lead
    doubled = torch.nn.functional.interpolate(logits, scale_factor=2.0, mode="bilinear")
    assert torch.equal(label(logits).long(), doubled.argmax(1))


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40)), elements=st.integers(0, 12))
)
def test_a_mask_survives_its_encoding(labels):
    np.testing.assert_array_equal(decode_mask(encode_mask(labels)), labels)


def test_box_score_ignores_matches_of_boxes_that_are_not_required():
    truth = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [60, 0, 70, 10]], float)
    found = np.array([[0, 0, 10, 9], [0, 1, 10, 10], [20, 0, 30, 10]], float)
    score = BoxScore()
    score.add(found, truth, np.array([True, False, True, False]))
    assert (score.hits, score.false_alarms, score.misses, score.f1) == (1, 1, 1, 0.5)


def test_part_score_averages_only_the_classes_that_are_labelled():
    score = PartScore()
    score.add(np.array([0, 3, 3, 11, 6]), np.array([0, 0, 3, 3, 255]))
    assert score.f1 == pytest.approx((2 / 3 + 2 / 4) / 2)
    assert score.silhouette_iou == pytest.approx(2 / 3)
