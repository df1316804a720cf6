"""Faults of the machine that the service runs on. It recovers, or stops with one clear line."""

import json
import math
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from nodes.state import tracks
from nodes.state.segments import SegmentPruner
from nodes.worker.recorder import Recorder, Segments
from tests import rig
from tests.faults_rig import Calendar, Disk
from tests.rig import assert_refused
from tests.sightings_rig import sighting, stored

UNPRIVILEGED = ["unshare", "-r", "setpriv", "--bounding-set=-dac_override"]
"""Even root then heeds a folder's mode."""


@pytest.fixture
def looped(tmp_path, clip):
    camera = {"url": str(clip), "loop": True, "max_fps": 5}
    (config := tmp_path / "svp.yaml").write_text(json.dumps({"cameras": {"door": camera}}))
    return ["--config", config, "--adapt", "off"]


@pytest.fixture
def disk(tmp_path):
    with closing(Disk(tmp_path / "disk")) as disk:
        yield disk


def run_elsewhere(prefix, *arguments):
    ports = ["--listen", "127.0.0.1:0", "--publish", f"tcp://127.0.0.1:{rig.free_port()}"]
    command = [*prefix, rig.SVP, "run", *ports, "--duration", 1, *arguments]
    return subprocess.run(list(map(str, command)), text=True, timeout=200, capture_output=True)


def sightings(service):
    status, body = service.get("/api/sightings")
    assert status == 200, body
    return json.loads(body)["sightings"]


def test_retention_makes_room_on_a_full_disk(tmp_path, disk, looped):
    stored(old := tmp_path / "old", [sighting(n) for n in range(300)], lambda _: bytes(8000))
    state = shutil.copytree(old, disk.inside / "state")
    with rig.Service(
        tmp_path, *looped, "--state", disk.folder / "state", prefix=disk.prefix
    ) as service:
        rig.wait_for((state / "reserve").exists)
        disk.fill()
        rig.wait_for(lambda: "sightings wait" in service.log)
        disk.fill()
        config = json.loads(looped[1].read_text()) | {"retention": {"gigabytes": 0.001}}
        looped[1].write_text(json.dumps(config))
        service.process.send_signal(signal.SIGHUP)
        rig.wait_for(lambda: (state / "sightings.db").stat().st_size <= 1e6)


def test_a_full_disk_costs_only_what_could_not_be_written(tmp_path, disk, looped):
    arguments = [*looped, "--state", disk.folder / "state", "--out", disk.folder / "out", "--video"]
    with rig.Service(tmp_path, *arguments, prefix=disk.prefix) as service:
        stored = {each["id"] for each in rig.wait_for(lambda: sightings(service))}
        disk.fill()
        rig.wait_for(lambda: "trying again" in service.log and "sightings wait" in service.log)
        service.goes_on()
        assert service.get("/healthz")[0] == 200
        assert service.metric("svp_write_failures_total") >= 2

        disk.free()
        freed = datetime.now(UTC).isoformat()
        rig.wait_for(lambda: any(each["end_time"] > freed for each in sightings(service)))
        assert stored <= {each["id"] for each in sightings(service)}
        rig.wait_for(lambda: len(list(disk.inside.glob("out/door/*/results.jsonl"))) > 1)
        disk.fill()
        assert service.stop() == 0
    assert "Traceback" not in service.log
    assert rig.read_results(min(disk.inside.glob("out/door/*/results.jsonl")))
    assert all(json.loads(path.read_text()) for path in disk.inside.glob("out/summary.json"))
    assert not list(disk.inside.rglob("*.partial"))


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_state_folder_that_takes_no_writes_is_refused_at_the_start(disk, looped, fault):
    if fault == "full":
        disk.fill()
    else:
        subprocess.run([*disk.prefix, "mount", "-o", "remount,bind,ro", disk.folder], check=True)
    done = run_elsewhere(disk.prefix, *looped, "--state", disk.folder)
    cause = {"full": "no space left", "read-only": "read-only"}[fault]
    assert_refused(done, "cannot keep state in", cause)


def test_a_log_that_cannot_be_written_changes_no_exit_status(clip):
    command = [rig.SVP, "run", clip, "--duration", "0.1", "--listen", "127.0.0.1:0"]
    with Path("/dev/full").open("w") as full:
        assert subprocess.run(command, stderr=full).returncode == 0


def test_a_file_whose_sightings_cannot_be_stored_fails(disk):
    command = [*disk.prefix, rig.SVP, "run", rig.DEMO, "--state", disk.folder / "state"]
    command += ["--backend", "torch", "--duration", "1"]  # Slow to start, so the disk fills first.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        rig.wait_for((disk.inside / "state/reserve").exists)
        (disk.inside / "state/parked").touch()  # Closing the database frees enough room to park.
        disk.fill()
        log = run.stderr.read()
    assert run.returncode == 1 and "some sightings were not stored" in log


def test_output_that_cannot_be_written_is_one_line(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    stored(tmp_path, [sighting(1)])
    with Path("/dev/full").open("w") as full:
        command = [rig.SVP, "search", "--state", tmp_path, "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == "svp: cannot write its output: no space left on device"


def test_a_paused_terminal_holds_up_no_result_and_no_stop(tmp_path, looped):
    keyboard, terminal = pty.openpty()
    prefix = ["sh", "-c", f'TERM=xterm exec "$@" 2>{os.ttyname(terminal)}', "sh"]
    with rig.Service(tmp_path, *looped, "--out", tmp_path, prefix=prefix) as service:
        termios.tcflow(terminal, termios.TCOOFF)  # As Ctrl-S does.
        service.child("worker").kill()  # So that there is something to log.
        with service.subscribed("results/") as feed:
            for _ in range(10):
                assert feed.poll(30_000) and feed.recv_multipart()
        assert service.stop() == 1
    assert json.loads((tmp_path / "summary.json").read_text())["frames"] >= 10
    os.close(keyboard)
    os.close(terminal)


def test_a_service_outlasts_what_is_done_around_it(tmp_path, looped):
    """Steps of the clock, a deaf subscriber, a twin, a read-only state and, at the stop, a hang."""
    calendar, out = Calendar(tmp_path), tmp_path / "out"
    arguments = [*looped, "--out", out, "--video"]
    with (
        rig.Service(tmp_path, *arguments, env=calendar.env, prefix=UNPRIVILEGED) as service,
        service.subscribed(),
    ):
        stored = {each["id"] for each in rig.wait_for(lambda: sightings(service))}
        assert_refused(run_elsewhere([], *looped, "--state", service.state), "another svp run")

        for days in (400, -400, 0):
            calendar.step(days)
            with service.subscribed("results/") as feed:
                while abs(days_ahead(json.loads(feed.recv_multipart()[1])) - days) > 1:
                    pass
            service.goes_on()
        assert stored <= {each["id"] for each in sightings(service)}
        assert not service.metric("svp_reconnects_total") + service.metric(
            "svp_process_restarts_total"
        )

        service.state.chmod(0o500)
        service.child("worker").kill()
        rig.wait_for(lambda: "permission denied" in service.log)
        service.goes_on()
        (worker := service.child("worker")).suspend()
        assert service.stop() == 0
    assert not worker.is_running()
    assert "Traceback" not in service.log
    segments = list(out.glob("door/*/results.jsonl"))
    assert len(segments) == 2 and all(map(rig.read_results, segments))  # One for each worker.


def test_a_file_whose_worker_alone_is_told_to_stop_is_not_called_done(tmp_path, clip):
    with rig.Service(tmp_path, rig.repeated(clip, tmp_path / "walk.ts", 100)) as service:
        rig.wait_for(lambda: service.metric("svp_frames_total"))
        service.child("worker").terminate()
        assert service.process.wait(60) == 1
    assert "walk was cut off" in service.log


def test_segments_that_cannot_be_removed_spare_no_others(tmp_path, monkeypatch, caplog):
    linked, stuck, plain = (tmp_path / f"door/2026-05-0{day}T000000.000000Z" for day in (1, 2, 3))
    for folder in (stuck, plain):
        folder.mkdir(parents=True)
        (folder / "dangling").symlink_to("nowhere")
    linked.symlink_to(stuck)
    remove = shutil.rmtree
    monkeypatch.setattr(shutil, "rmtree", lambda f: f.rmdir() if f == stuck else remove(f))
    SegmentPruner(tmp_path).prune(math.inf, math.inf)
    assert sorted(tmp_path.glob("door/*")) == [linked, stuck]
    assert f"{stuck}: directory not empty" in caplog.text


def test_a_live_cameras_results_go_into_a_new_segment_each_hour(tmp_path, monkeypatch):
    clock = SimpleNamespace()
    monkeypatch.setattr("nodes.worker.recorder.time", clock)
    begin = partial(Recorder, labels=False, video=False)
    with closing(Segments(tmp_path, begin, pytest.fail)) as segments:
        for seconds in (0, 3599, 3600, 3601):
            clock.monotonic = partial(float, seconds)
            segments.write(None, b"%d" % seconds, None)
    files = sorted(tmp_path.glob("*/results.jsonl"))
    assert list(map(rig.read_results, files)) == [[0, 3599], [3600, 3601]]


def test_track_numbers_are_reserved_once_the_disk_takes_them_again(tmp_path, monkeypatch):
    monkeypatch.setattr(tracks, "RETRY_SECONDS", 0)
    numbers = tracks.TrackNumbers(tmp_path)
    (in_the_way := tmp_path / "tracks.json").mkdir()
    first = numbers.first("door")
    in_the_way.rmdir()
    numbers.see("door", first)
    assert tracks.TrackNumbers(tmp_path).first("door") > first


def test_the_open_segment_is_kept_after_the_clock_has_stepped_back(tmp_path):
    names = [f"{year}-01-01T000000.000000Z" for year in (2001, 2002, 2998, 2999)]
    for name in names:
        (tmp_path / "door" / name).mkdir(parents=True)
    SegmentPruner(tmp_path).prune(0, -1)
    assert sorted(path.name for path in tmp_path.glob("door/*")) == names[1::2]


def days_ahead(result):
    return (datetime.fromisoformat(result["time"]).timestamp() - time.time()) / 86_400


def test_a_file_whose_name_is_not_utf_8_or_is_a_pipe(tmp_path, clip):
    latin = shutil.copy(clip, tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    assert_refused(rig.svp("run", f"door={latin}"), "UTF-8", "rename")
    os.mkfifo(tmp_path / "pipe.ts")
    assert_refused(rig.svp("run", tmp_path / "pipe.ts"), "a pipe")


def test_what_was_stored_opens_after_a_kill_at_any_moment(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "tests.crashing", tmp_path, "12"], check=True, cwd=rig.ROOT
    )
