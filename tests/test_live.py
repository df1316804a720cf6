"""The whole product on a real RTSP camera."""

import itertools
import json
import shutil
import socket
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import av
import psutil
import pytest

from tests import rig


def test_a_camera_gives_results_metrics_and_files(tmp_path, relay, clip):
    out, began = tmp_path / "out", datetime.now(UTC)
    with relay.playing(clip) as url, rig.Service(tmp_path, url, "--out", out, "--video") as service:
        with service.subscribed("results/") as feed:
            messages = [feed.recv_multipart() for _ in range(20)]
        assert service.get("/healthz")[0] == 200
        rig.wait_for(lambda: service.metric("svp_camera_up", camera="camera") == 1)
        assert service.metric("svp_frame_latency_seconds_count", camera="camera") >= 20
        assert service.metric("svp_stage_seconds_sum", stage="detect") > 0
        assert service.stop() == 0

    assert {topic for topic, _ in messages} == {b"results/camera/"}
    results = [json.loads(body) for _, body in messages]
    assert [r["frame"] for r in results] == sorted({r["frame"] for r in results})
    assert all(r["people"] for r in results)
    assert began < datetime.fromisoformat(results[-1]["time"]) < datetime.now(UTC)

    (segment,) = (out / "camera").iterdir()
    written = rig.read_results(segment / "results.jsonl")
    summary = json.loads((out / "summary.json").read_text())
    assert results[-1] in written
    assert (summary["frames"], summary["ms_per_frame"]) == (len(written), None)
    # Every frame is a result or a counted drop, but for the one in hand at the stop.
    assert summary["frames"] + summary["dropped"] >= written[-1]["frame"] + 1
    with av.open(segment / "overlay.mp4") as overlay:
        assert sum(1 for _ in overlay.decode(video=0)) == len(written)


def test_bad_cameras_say_why_and_stop_nobody_and_no_password_shows(tmp_path, clip):
    password = "s3cr@t#x"
    with (
        closing(rig.Relay(tmp_path, login=("admin", password))) as relay,
        relay.playing(clip),
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        sources = [
            f"good=rtsp://admin:{password}@127.0.0.1:{relay.port}/door",
            f"wrong=rtsp://admin:s3cr-old@127.0.0.1:{relay.port}/door",
            f"lost=rtsp://admin:{password}@127.0.0.1:{relay.port}/nowhere",
            f"closed=http://127.0.0.1:{rig.free_port()}/flv?password=s3cr",
            f"silent=rtsp://admin:{password}@127.0.0.1:{silent.getsockname()[1]}/door",
        ]
        with rig.Service(tmp_path, *sources, "--adapt", "off") as service:
            causes = [
                "refused the user or password",
                "no stream at that path",
                "refused the connection",
                "stopped answering",
            ]
            rig.wait_for(lambda: all(cause in service.log for cause in causes))
            rig.wait_for(lambda: service.metric("svp_frames_total", camera="good") > 5)
            assert service.metric("svp_camera_up") == 1
            assert service.metric("svp_frames_dropped_total", camera="silent") == 0
            assert service.metric("svp_reconnects_total", camera="wrong") == 0
            assert service.metric("svp_reconnects_total", camera="lost") > 0
            assert service.get("/healthz")[0] == 200
            family = [
                psutil.Process(service.process.pid),
                *psutil.Process(service.process.pid).children(),
            ]
            shown = service.get("/metrics")[1] + str([process.cmdline() for process in family])
            assert service.stop() == 0
    assert "s3cr" not in shown + service.log
    assert "Traceback" not in service.log


def test_a_camera_that_returns_at_another_size_carries_on(tmp_path, relay, clip):
    wider = rig.write_clip(tmp_path / "other.mp4", [p[:, :384].copy() for p in rig.demo_pictures()])
    with (
        rig.Service(tmp_path, relay.url(), "--adapt", "off") as service,
        service.subscribed("results/") as feed,
    ):
        with relay.playing(clip):
            before = [json.loads(feed.recv_multipart()[1]) for _ in range(5)][-1]
        rig.wait_for(lambda: service.metric("svp_camera_up") == 0)
        with relay.playing(wider):
            while (after := json.loads(feed.recv_multipart()[1]))["width"] != 384:
                pass
    assert after["frame"] > before["frame"]
    assert after["pts_seconds"] > before["pts_seconds"]
    assert min(p["track"] for p in after["people"]) > max(p["track"] for p in before["people"])


def test_killed_and_hung_children_come_back_and_none_is_orphaned(tmp_path, relay, clip):
    with (
        tempfile.TemporaryDirectory() as temporary,
        relay.playing(clip) as url,
        rig.Service(tmp_path, url, env={"TMPDIR": temporary}) as service,
    ):
        service.goes_on()
        counted, since = frames_counted(service), time.monotonic()
        shutil.rmtree(next(Path(temporary).glob("svp-*")))  # As systemd-tmpfiles may.
        for name in ("adapt", "worker"):
            service.goes_on()
            rig.wait_for(lambda name=name: service.child(name)).kill()
        rig.wait_for(lambda: service.metric("svp_process_restarts_total") == 2)
        service.goes_on()

        service.child("worker").suspend()
        rig.wait_for(lambda: service.get("/healthz")[0] == 503)
        rig.wait_for(lambda: service.metric("svp_process_restarts_total") == 3)
        service.goes_on()
        assert service.get("/healthz")[0] == 200

        # Of the 10 frames a second, some 250 came while there was no worker.
        rig.wait_for(
            lambda: abs(frames_counted(service) - counted - 10 * (time.monotonic() - since)) < 30
        )

        children = psutil.Process(service.process.pid).children()
        service.child("worker").suspend()
        service.process.kill()
        rig.wait_for(lambda: not any(map(is_running, children)), 30)


def frames_counted(service):
    return sum(each.value for each in service.samples() if each.name.startswith("svp_frames_"))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_track_numbers_and_segments_go_on_after_a_crash(tmp_path, relay, clip):
    tracks = []
    with relay.playing(clip) as url:
        for _ in range(2):
            with rig.Service(tmp_path, url, "--adapt", "off", "--out", tmp_path / "out") as service:
                with service.subscribed("results/") as feed:
                    results = [json.loads(feed.recv_multipart()[1]) for _ in range(3)]
                tracks.append(
                    {person["track"] for result in results for person in result["people"]}
                )
                service.process.kill()
                service.process.wait()
    assert max(tracks[0]) < min(tracks[1])
    assert (
        len([rig.read_results(path) for path in tmp_path.glob("out/camera/*/results.jsonl")]) == 2
    )


def test_max_fps_thins_a_camera_and_counts_the_skips(tmp_path, relay, clip):
    with (
        relay.playing(clip) as url,
        rig.Service(tmp_path, url, "--adapt", "off", "--max-fps", "2") as service,
    ):
        with service.subscribed("results/") as feed:
            times = [json.loads(feed.recv_multipart()[1])["pts_seconds"] for _ in range(6)]
        assert service.metric("svp_frames_skipped_total") >= 15
    assert min(b - a for a, b in itertools.pairwise(times)) == pytest.approx(0.5, abs=0.11)
