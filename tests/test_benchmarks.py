"""The benchmarks take too long to run here, but must keep up with the source that they measure."""

import os
from importlib import import_module
from unittest.mock import patch

import pytest

from tests import rig


@pytest.fixture(autouse=True)
def _own_environment():
    with patch.dict(os.environ):  # The peer sets its library's switches on import.
        yield


def test_every_benchmark_imports():
    for path in rig.ROOT.glob("benchmarks/**/*.py"):
        import_module(".".join(path.relative_to(rig.ROOT).with_suffix("").parts))


def test_a_run_that_fails_gives_no_figure_for_memory(monkeypatch):
    monkeypatch.setattr(rig, "SVP", "false")
    with pytest.raises(SystemExit, match="failed"):
        import_module("benchmarks.rows").peak_megabytes("clip.mp4")
