"""A camera behind TLS gets its password only once it is trusted, or the user has said so."""

from contextlib import closing

import pytest

from nodes.config.model import Camera
from stream.connecting import connect
from stream.errors import Failure
from tests import rig
from tests.faults_rig import http_camera


@pytest.fixture(params=["rtsps", "https"])
def camera(request, tmp_path, clip):
    """Its URL, and the certificate that it has signed itself."""
    tls = rig.self_signed(tmp_path, request.node.callspec.params["names"])
    if request.param == "https":
        stream = rig.remux(clip, tmp_path / "clip.ts").read_bytes()
        with http_camera(lambda _: [stream], tls=tls) as url:
            yield url, tls[0]
    else:
        with closing(rig.Relay(tmp_path, tls=tls)) as relay, relay.playing(clip):
            yield f"rtsps://127.0.0.1:{relay.tls_port}/door", tls[0]


def opens(url, **settings):
    try:
        with connect(Camera(url=url, **settings).source) as container:
            return bool(container.streams.video)
    except Failure as failure:
        assert "check_certificate" in str(failure)
        return False


@pytest.mark.parametrize("names", ["IP:127.0.0.1,DNS:localhost", "DNS:another.invalid"])
def test_a_certificate_must_be_trusted_and_the_cameras_own(camera, names, monkeypatch):
    url, certificate = camera
    assert not opens(url)
    assert opens(url, check_certificate=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert opens(url.replace("127.0.0.1", "localhost")) == ("localhost" in names)
    assert opens(url) == ("127.0.0.1" in names)
