"""`svp adapt`, with the people model unless it says otherwise."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from engines.parts import NAMES, Part
from engines.weights import Weights
from nodes.commands.adapt import Job, adapt
from nodes.recorded.people import People
from stream.errors import BadInput, Failure
from tests import rig


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return rig.write_clip(tmp_path_factory.mktemp("short") / "short.mp4", rig.demo_pictures()[:5])


@pytest.fixture
def job(short, tmp_path):
    return Job(
        video=short,
        out=tmp_path / "out",
        mode="none",
        crf=False,
        model="people",
        classes=None,
        all_layers=False,
        additions=True,
        overwrite=True,
        backend="openvino",
        weights=None,
    )


def read(out):
    return np.array([Image.open(path) for path in sorted(out.glob("labels/*"))])


def run(job, **changes):
    adapt(replace(job, **changes))
    return read(job.out)


def test_the_command_labels_every_frame_within_the_weak_labels(short, tmp_path):
    done = rig.svp(
        "adapt", short, "--out", tmp_path, "--crf", "--classes", "Upper Clothes,", "--classes=pants"
    )
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "classes.json").read_text()) == list(NAMES)
    assert Image.open(tmp_path / "labels/000004.png").mode == "P"
    assert read(tmp_path).shape == (5, 256, 448)
    assert set(np.unique(read(tmp_path))) == {Part.BACKGROUND, Part.UPPER_CLOTHES, Part.PANTS}


def test_online_is_the_base_model_until_its_first_update(job, clip):
    base, tuned = (run(job, video=clip, mode=mode) for mode in ("none", "online"))
    assert (base[:30] == tuned[:30]).all()
    assert 0 < np.sum(base[30:] != tuned[30:]) < np.count_nonzero(base[30:]) / 3


@pytest.mark.parametrize("all_layers", [False, True])
def test_batch_changes_the_labels_a_little_and_the_same_way_each_time(job, all_layers):
    base, tuned, again = (
        run(job, mode=m, all_layers=all_layers) for m in ("none", "batch", "batch")
    )
    assert (tuned == again).all()
    assert 0 < np.sum(base != tuned) < np.count_nonzero(base) / 2


def test_all_layers_are_the_full_trunks_which_the_papers_rate_suits():
    assert People(list, None, Weights()).tuned.quick is None


def test_a_video_with_nobody_gets_empty_labels(job, tmp_path):
    empty = rig.write_clip(tmp_path / "empty.mp4", [np.full((256, 448, 3), 90, np.uint8)] * 3)
    labels = run(job, video=empty, mode="combined", crf=True)
    assert len(labels) == 3 and not labels.any()


def test_a_file_that_breaks_off_keeps_its_results_and_fails(job, tmp_path):
    whole = rig.write_clip(tmp_path / "cut.mkv", rig.demo_pictures()).read_bytes()
    (tmp_path / "cut.mkv").write_bytes(whole[: len(whole) // 4])
    with pytest.raises(Failure, match="breaks off"):
        run(job, video=tmp_path / "cut.mkv", mode="combined")
    assert 0 < len(read(job.out)) < 40


def test_earlier_results_go_only_when_asked_and_then_wholly(job, tmp_path):
    (job.out / "labels").mkdir(parents=True)
    (earlier := job.out / "labels/000099.png").touch()
    with pytest.raises(BadInput, match="--overwrite"):
        run(job, overwrite=False)
    with pytest.raises(BadInput, match="cannot read"):
        run(job, video=tmp_path / "missing.mp4")
    assert earlier.exists()
    assert len(run(job)) == 5
    (own := job.out / "labels/door-000003.png").write_bytes(
        (job.out / "labels/000003.png").read_bytes()
    )
    run(job)
    assert own.exists()


@pytest.mark.parametrize(
    ("model", "classes"), [("people", "dog"), ("objects", "dog,hair"), ("objects", " ,")]
)
def test_an_unknown_class_is_named_with_the_known_ones(job, model, classes):
    with pytest.raises(BadInput, match="is not a class of this --model; choose from"):
        run(job, model=model, classes=classes)


def test_objects_without_their_backbone_say_so_in_one_line(short, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    done = rig.svp("adapt", short, "--out", tmp_path, "--model", "objects", env=offline)
    assert done.returncode == 2
    assert "cannot load facebook/dinov2-small" in done.stderr.splitlines()[-1]
