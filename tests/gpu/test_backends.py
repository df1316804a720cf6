"""The real networks. On CPU tensors this is all of `cuda` but its recording."""

import subprocess
import sys
from itertools import islice
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from engines.backends import open_backend
from engines.backends.check import SIZES, check, examples, outputs
from engines.backends.eager import Eager
from engines.backends.gpu import kernels, trial
from engines.backends.gpu.cuda import BATCH_SIZES, Cuda
from engines.backends.gpu.layers import Fused
from engines.errors import Unusable
from engines.geometry import SMALL, fit_area
from engines.weights import Weights
from nodes.detect import DEFAULT_PIXELS
from nodes.machine import cache_folder
from nodes.worker.__main__ import USUAL_PICTURES
from tests.gpu.agreement import agreement, demo_pictures
from tests.gpu.emulation import compiled_by_nvrtc


@pytest.fixture(scope="module")
def cuda(device):
    backend = Cuda(Weights(), device)
    if device == "cpu":  # Where padding is not free.
        backend.batch_sizes = dict.fromkeys(BATCH_SIZES, (1, 2, 4))
    return backend


@pytest.fixture(scope="module")
def eager():
    return Eager(Weights())


def test_every_graph_agrees_with_eager_torch(cuda, eager):
    assert check(cuda, eager, Weights(), SIZES if cuda.on_gpu else [SMALL]) < 0.03


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_kernels_that_fusing_writes_compile_with_nvrtc(cuda, eager, emulated):
    check(cuda, eager, Weights(), [SMALL])
    written = sorted(emulated.sources - {kernels.SOURCE})
    together = "\n".join(each.replace("void fused", f"void k{i}") for i, each in enumerate(written))
    assert len(written) > 40 and compiled_by_nvrtc(together, "sm_90")


def test_labels_agree_with_eager_torch_through_the_window(cuda):
    pictures = [
        each[112:368, 240:688] for each in islice(demo_pictures(), 30 if cuda.on_gpu else 5)
    ]
    near = [cv2.resize(each, None, fx=2, fy=2) for each in pictures]
    assert agreement(cuda, near if cuda.on_gpu else pictures) >= 0.995


def test_each_sample_gets_its_own_head_and_a_new_one_builds_nothing(cuda, eager):
    crops, heads = dict(examples(eager, Weights(), [SMALL]))["describe"]
    before, _ = outputs(cuda, "describe", [crops, heads])
    built, heads[0] = dict(cuda.padded), heads[0] * 0.5
    after, _ = outputs(cuda, "describe", [crops, heads])
    np.testing.assert_array_equal(before[1], after[1])
    np.testing.assert_allclose(after, outputs(eager, "describe", [crops, heads])[0], atol=0.5)
    assert np.abs(before[0] - after[0]).max() > 1 and cuda.padded == built


def test_once_decoders_are_admitted_a_new_shape_runs_without_a_recording(device, eager):
    late = Cuda(Weights(), device)
    late.gpu, late.record = 0, None
    late.batch_sizes = dict.fromkeys(BATCH_SIZES, (1, 4))
    late.admit_decoders()
    assert check(late, eager, Weights(), [SMALL]) < 0.03


def test_a_wrong_build_is_refused(device, eager):
    broken = Cuda(Weights(), device)
    broken.batch_sizes = dict.fromkeys(BATCH_SIZES, (1,))
    next(
        each for each in broken.networks["detect"].modules() if isinstance(each, Fused)
    ).relu = False
    with pytest.raises(Unusable, match="detect graph differs"):
        check(broken, eager, Weights(), [])


def test_a_trial_meets_the_detectors_sizes_that_a_worker_starts_with(eager, monkeypatch):
    for name, value in {"FRAMES": 4, "PEOPLE": 1, "ROUNDS": 1}.items():
        monkeypatch.setattr(trial, name, value)
    spy = Mock(wraps=eager)
    assert trial.ms_per_frame(spy, eager, Weights()) > 0
    views = [call.args[1].shape[1:3] for call in spy.run.mock_calls if call.args[0] == "detect"]
    assert views == [fit_area(each, DEFAULT_PIXELS) for each in USUAL_PICTURES]


def test_the_graphs_pass_through_torch_tensorrts_sources():
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("dry_run.py")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-5000:]


@pytest.mark.gpu
@pytest.mark.tensorrt
@pytest.mark.timeout(7200)
def test_tensorrt_builds_whole_and_its_labels_agree():
    backend = open_backend("tensorrt", Weights(), cache=cache_folder())
    assert agreement(backend, list(islice(demo_pictures(), 30))) >= 0.995
