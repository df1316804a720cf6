import locale
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from engines.backends import open_backend
from engines.weights import Weights
from nodes.machine import cache_folder
from nodes.worker.models import Models
from tests import rig

LOCALE = locale.setlocale(locale.LC_CTYPE)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    """No test may touch the state of an installed service."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "default-state"))


@pytest.fixture(autouse=True)
def same_locale():
    """OpenVINO sets the C locale for a while, and threads that compile at once can leave it so."""
    locale.setlocale(locale.LC_CTYPE, LOCALE)


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Four seconds of three people walking."""
    return rig.write_clip(tmp_path_factory.mktemp("clip") / "walk.mp4", rig.demo_pictures())


@pytest.fixture(scope="session")
def backend():
    return open_backend("openvino", Weights(), cache=cache_folder())


@pytest.fixture(scope="module")
def models(backend):
    return Models.of(backend, Weights())


@pytest.fixture
def short_rounds(monkeypatch):
    """Sightings are stored at once, by a keeper that starts after this."""
    for module in ("keeper", "writer"):
        monkeypatch.setattr(f"nodes.sightings.{module}.ROUND_SECONDS", 0.01)


@pytest.fixture
def relay(tmp_path):
    with closing(rig.Relay(tmp_path)) as relay:
        yield relay
