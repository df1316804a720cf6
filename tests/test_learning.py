"""`svp train`, `svp eval` and `svp experiment`, as a user runs them one after another."""

import json
import signal
import subprocess

import msgspec
import numpy as np
import pytest
from PIL import Image

from engines.weights import NETWORKS, Weights
from nodes.commands import experiments
from nodes.evaluation.scores import Scores
from tests import rig
from tests.rig import assert_refused


@pytest.fixture(scope="module")
def suggested(tmp_path_factory):
    """A short video, and the folder of its suggestion."""
    folder = tmp_path_factory.mktemp("suggested")
    video = rig.write_clip(folder / "door.mp4", rig.demo_pictures()[:10])
    assert rig.svp("train", "--suggest", video, "--out", folder / "out").returncode == 0
    return video, folder / "out"


def test_the_suggested_label_is_the_products_own_result(suggested, tmp_path):
    video, out = suggested
    done = rig.svp("eval", video, out, "--out", tmp_path, "--json")
    (scores,) = json.loads(done.stdout)["sets"]
    assert (scores["parts"]["f1"], scores["silhouette_iou"], scores["pictures"]) == (1, 1, 10)
    assert 0 < scores["flicker"] < 1
    assert json.loads((tmp_path / "scores.json").read_text()) == json.loads(done.stdout)


def test_a_correction_is_never_overwritten_unasked(suggested):
    video, out = suggested
    assert_refused(rig.svp("train", "--suggest", video, "--out", out), "--overwrite")


def test_a_new_suggestion_leaves_other_labels_alone(suggested, tmp_path):
    (own := tmp_path / "labels/door-000001.png").parent.mkdir()
    own.write_bytes(b"precious")
    done = rig.svp("train", "--suggest", suggested[0], "--out", tmp_path, "--overwrite")
    assert done.returncode == 0 and own.read_bytes() == b"precious"


def test_a_second_camera_is_suggested_beside_the_first(suggested, tmp_path):
    (earlier := tmp_path / "cvat.zip").write_bytes(b"precious")
    assert rig.svp("train", "--suggest", suggested[0], "--out", tmp_path).returncode == 0
    assert earlier.read_bytes() == b"precious" and (tmp_path / "cvat-2.zip").exists()


def test_true_boxes_past_the_end_are_refused(suggested, tmp_path):
    (tmp_path / "gt.txt").write_text("11,1,2,2,9,20")
    assert_refused(rig.svp("eval", suggested[0], tmp_path), "starts after the 10 frames")


def test_a_label_past_the_end_is_refused(suggested, tmp_path):
    video, out = suggested
    (tmp_path / "door-10.png").write_bytes(next(out.glob("labels/*")).read_bytes())
    assert_refused(rig.svp("eval", video, tmp_path), "door-10.png labels frame 10")


def test_training_resumes_after_a_kill_and_gives_weights_that_run(suggested, tmp_path):
    video, out = suggested
    command = ["train", video, out / "labels", "--out", tmp_path, "--length", "0.02"]
    with subprocess.Popen([rig.SVP, *command], stderr=subprocess.DEVNULL) as first:
        rig.wait_for(lambda: list(tmp_path.glob(".svp-checkpoints/*/detector.*.pt")), 200)
        first.send_signal(signal.SIGKILL)
    done = rig.svp(*command)
    assert done.returncode == 0 and "head_and_fusion, step" in done.stderr, done.stderr
    assert "Resuming" in done.stderr and "detector, step" not in done.stderr
    assert {path.stem for path in tmp_path.iterdir()} == {*NETWORKS, "curves"}
    for network in NETWORKS:
        before, after = (each.tensors(network) for each in (Weights(), Weights(tmp_path)))
        assert any((before[name] != after[name]).any() for name in before)
    scored = rig.svp("eval", video, out, "--weights", tmp_path, "--backend", "torch", "--json")
    assert json.loads(scored.stdout)["sets"][0]["silhouette_iou"] > 0.6


def test_the_ablation_ends_where_the_product_is(suggested, tmp_path, monkeypatch):
    video, out = suggested
    monkeypatch.setattr("engines.variants.FIT_STEPS", 5)
    (other := tmp_path / "door.mp4").write_bytes(video.read_bytes())
    (table,) = experiments.ablate([video, out], [other, out], None)
    *_, whole, product = map(float, table.columns[2].cells)
    assert product > 0.95 and whole > 0.8


def test_the_pictures_of_the_experiments(suggested, tmp_path):
    experiments.plot_weights(None, tmp_path / "fusion.png", overwrite=False)
    experiments.show_maps(suggested[0], 8, None, tmp_path / "maps.png", overwrite=False)
    for name in ("fusion", "maps"):
        assert np.asarray(Image.open(tmp_path / f"{name}.png").convert("L")).std() > 10


def test_stored_scores_still_open():
    scores = msgspec.json.decode(
        (rig.ROOT / "tests/stored/scores-1.json").read_bytes(), type=Scores
    )
    assert scores.sets[0].parts.classes["pants"].f1 > 0
