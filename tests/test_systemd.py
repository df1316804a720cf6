import os
import socket
import subprocess
import uuid
from contextlib import closing
from types import SimpleNamespace

import pytest

from nodes.config.options import Options
from nodes.site import Site
from nodes.systemd import Notifier
from tests.rig import ROOT, SVP, Service, program, wait_for

UNIT = ROOT / "deploy/systemd/svp-stream.service"


@pytest.fixture
def systemd():
    """systemd's end of the notifications. Its name is abstract, so no path can be too long."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0svp-test-{uuid.uuid4()}")
        listener.settimeout(90)
        yield listener


def address(listener):
    return "@" + listener.getsockname()[1:].decode()


def heard(listener):
    return listener.recv(4096).decode().splitlines()


@pytest.fixture
def site(tmp_path):
    (path := tmp_path / "svp.yaml").write_text("{}")
    options = Options(config=path)
    return Site(options, options.read(), tmp_path)


def notifying(site, *, healthy=True):
    cameras = SimpleNamespace(slots={})
    return closing(
        Notifier(SimpleNamespace(is_ready=True, is_healthy=healthy, cameras=cameras), site)
    )


def test_a_service_tells_of_its_loading_its_cameras_and_its_stop(tmp_path, systemd, clip):
    config = tmp_path / "svp.yaml"
    config.write_text(f"cameras: {{door: {{url: '{clip}', loop: true}}}}")
    env = {"NOTIFY_SOCKET": address(systemd)}
    with Service(tmp_path, "--config", config, "--adapt", "off", env=env) as service:
        assert "READY=1" not in heard(systemd)
        well = ["READY=1", "STATUS=1 of 1 cameras are up", "WATCHDOG=1"]
        wait_for(lambda: heard(systemd) == well)
        service.process.terminate()
        while heard(systemd) != ["STOPPING=1"]:
            pass
        assert service.process.wait(30) == 0


def test_the_watchdog_goes_unfed_while_a_worker_is_stuck(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("notify")
        with notifying(site, healthy=False) as notifier:
            notifier.tick()
        assert heard(listener) == ["READY=1", "STATUS=0 of 0 cameras are up"]


def test_a_busy_or_absent_systemd_holds_nothing_up(site, systemd, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", address(systemd))
    with notifying(site) as notifier:
        for _ in range(5000):  # Far more than the socket holds.
            notifier.tick()
        assert "WATCHDOG=1" in heard(systemd)
        systemd.close()
        notifier.tick()


def test_a_file_changed_during_the_start_is_read_and_a_refusal_shows(site, systemd, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", address(systemd))
    with notifying(site) as notifier:

        def shows_refusal():
            notifier.tick()
            return "reload was refused" in heard(systemd)[1]

        site.options.config.write_text("camras: {}")
        wait_for(shows_refusal)
        site.options.config.write_text("retention: {days: 3}")
        site.reload_soon()
        wait_for(lambda: not shows_refusal())
    assert site.config.retention.days == 3


@pytest.mark.parametrize(("is_journal", "start"), [(True, "<2>svp: "), (False, "svp: ")])
def test_an_error_has_its_priority_in_the_journal_alone(tmp_path, is_journal, start):
    with (log := tmp_path / "log").open("w") as file:
        found = (log if is_journal else tmp_path).stat()
        env = os.environ | {"JOURNAL_STREAM": f"{found.st_dev}:{found.st_ino}"}
        subprocess.run([SVP, "no-such-command"], env=env, stderr=file, check=False)
    assert log.read_text().startswith(start)


def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/svp-stream/bin/svp", str(SVP)))
    analyze = program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True, check=True)
    assert UNIT.name not in verified.stderr  # An unknown key is only a warning.
    subprocess.run([analyze, "security", "--offline=true", "--threshold=20", unit], check=True)
