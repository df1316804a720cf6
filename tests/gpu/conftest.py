"""Most of these tests run twice: on CPU tensors, with the kernels emulated, and on a GPU."""

import os

import pytest

from engines.backends.gpu import choice, driver, kernels
from tests.gpu import emulation

STRICT = "SVP_GPU_TESTS"
"""Set by `python -m benchmarks.gpu`. A test that would be skipped then fails."""


def skip_if(obstacle):
    if obstacle:
        (pytest.fail if os.environ.get(STRICT) else pytest.skip)(obstacle)


def pytest_runtest_setup(item):
    marks = {mark.name for mark in item.iter_markers()}
    if "gpu" in marks:
        skip_if(choice.obstacle("tensorrt" if "tensorrt" in marks else "cuda"))
        driver.sleep_while_waiting()
    if "nvdec" in marks:
        skip_if(not driver.has_nvdec() and "libnvcuvid is missing")


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    return emulation.launcher(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "cpu":
            patch.setattr(kernels, "launch", request.getfixturevalue("emulated"))
        yield request.param
