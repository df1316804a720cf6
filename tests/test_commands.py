"""The commands on files, as a user runs them."""

import base64
import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import wave
from unittest.mock import Mock

import av
import numpy as np
import psutil
import pytest
from msgspec.structs import replace
from PIL import Image

from engines.geometry import iou
from engines.parts import NAMES
from nodes.config.model import Config
from nodes.config.options import Options
from nodes.supervisor.launch import launch_for
from nodes.worker.__main__ import Worker
from stream.source import parse_source
from tests import rig
from tests.rig import assert_refused

WALKERS = np.array([[13, 108, 44, 196], [259, 46, 289, 121], [400, 127, 444, 212]])
"""The three people in the test clip's first frame."""


@pytest.fixture(scope="module")
def out(tmp_path_factory, clip):
    out = tmp_path_factory.mktemp("out")
    done = rig.svp("run", clip, "--out", out, "--labels", "--video")
    assert done.returncode == 0, done.stderr
    return out


def test_every_frame_gets_a_result_with_the_people_in_it(out):
    results = rig.read_results(out / "walk/results.jsonl")
    assert [result["frame"] for result in results] == list(range(40))
    header = {
        "schema": 1,
        "camera": "walk",
        "pts_seconds": 1.2,
        "time": None,
        "width": 448,
        "height": 256,
    }
    assert header.items() <= results[12].items()
    people = results[0]["people"]
    overlaps = iou(WALKERS, np.array([person["box"] for person in people]))
    assert (overlaps.max(1) > 0.5).all()
    for index in overlaps.argmax(1):
        parts = people[index]["parts"]
        assert sum(part["share"] for part in parts.values()) == pytest.approx(1, abs=0.01)
        assert parts["upper-clothes"]["share"] > 0.2
        assert people[index]["track"] in [person["track"] for person in results[10]["people"]]
    coloured = {
        name
        for r in results
        for p in r["people"]
        for name, part in p["parts"].items()
        if "color" in part
    }
    assert (
        {"upper-clothes", "pants"}
        <= coloured
        <= {"upper-clothes", "pants", "dress", "bag", "left-shoe", "right-shoe"}
    )


def test_labels_masks_and_shares_agree(out):
    people = rig.read_results(out / "walk/results.jsonl")[0]["people"]
    person = people[iou(WALKERS[1:2], np.array([each["box"] for each in people])).argmax()]
    mask = np.asarray(Image.open(io.BytesIO(base64.b64decode(person["mask"]))))
    share = (mask == NAMES.index("pants")).sum() / (mask > 0).sum()
    assert person["parts"]["pants"]["share"] == pytest.approx(share, abs=1e-3)
    assert len(list(out.glob("walk/labels/*.png"))) == 40
    labels = Image.open(out / "walk/labels/000000.png")
    assert (labels.mode, labels.size) == ("P", (448, 256))
    inside = np.asarray(labels.crop(person["mask_box"]))
    assert (inside == NAMES.index("pants")).sum() / (inside > 0).sum() == pytest.approx(
        share, abs=0.03
    )


def test_the_overlay_is_h264_that_starts_without_being_read_whole(out):
    path = out / "walk/overlay.mp4"
    with av.open(path) as overlay:
        frames = list(overlay.decode(video=0))
        assert (overlay.streams.video[0].cctx.name, frames[0].format.name) == (
            "h264",
            "yuv420p",
        )
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 10)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_the_summary_holds_the_contracts_figures(out):
    summary = json.loads((out / "summary.json").read_text())
    people = sum(len(result["people"]) for result in rig.read_results(out / "walk/results.jsonl"))
    expected = {
        "schema": 1,
        "frames": 40,
        "dropped": 0,
        "backend": "openvino",
        "people_parsed": people,
    }
    assert expected.items() <= summary.items()
    assert (
        min(summary["ms_per_frame"], summary["cpu_ms_per_frame"], *summary["stages_ms"].values())
        > 0
    )
    assert (
        0
        < summary["latency_ms"]["p50"]
        <= summary["latency_ms"]["p95"]
        <= summary["latency_ms"]["p99"]
    )


def test_results_repeat_whatever_the_outputs_and_the_neighbours_and_need_no_torch(
    out, clip, tmp_path, monkeypatch
):
    broken = tmp_path / "broken.mp4"
    broken.write_bytes(rig.DEMO.read_bytes()[:150_000])
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = rig.svp("run", broken, clip, "--out", tmp_path)
    assert (tmp_path / "walk/results.jsonl").read_bytes() == (
        out / "walk/results.jsonl"
    ).read_bytes()
    assert done.returncode == 1
    assert re.fullmatch(r"svp: .*broken.mp4 breaks off at .* of 20.0 s.*\n", done.stderr)
    assert rig.read_results(tmp_path / "broken/results.jsonl")
    assert not (tmp_path / "default-state").exists()


def test_eager_torch_finds_the_same_people(out, clip, tmp_path):
    assert (
        rig.svp(
            "run", clip, "--out", tmp_path, "--backend", "torch", "--duration", "0.5"
        ).returncode
        == 0
    )
    theirs = rig.read_results(tmp_path / "walk/results.jsonl")
    ours = rig.read_results(out / "walk/results.jsonl")
    assert len(theirs) == 5
    sure = np.array([person["box"] for person in theirs[-1]["people"] if person["score"] > 0.5])
    assert (iou(sure, np.array([person["box"] for person in ours[4]["people"]])).max(1) > 0.9).all()


def test_earlier_results_are_overwritten_only_when_asked(clip, tmp_path):
    (tmp_path / "walk/labels").mkdir(parents=True)
    (tmp_path / "walk/results.jsonl").write_text("precious")
    assert_refused(rig.svp("run", clip, "--out", tmp_path), "--overwrite")
    assert_refused(rig.svp("run", clip, "--out", tmp_path, "--overwrite", "--backend", "cuda"))
    assert (tmp_path / "walk/results.jsonl").read_text() == "precious"
    assert (
        rig.svp("run", clip, "--out", tmp_path, "--overwrite", "--duration", "0.2").returncode == 0
    )
    assert [path.name for path in (tmp_path / "walk").iterdir()] == ["results.jsonl"]


def test_a_name_that_the_locale_cannot_write_is_refused_in_one_line(clip, tmp_path):
    (config := tmp_path / "svp.yaml").write_text(f"cameras: {{tür: {{url: {clip}}}}}", "utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = rig.svp("run", "--config", config, "--out", tmp_path / "out", env=ascii_only)
    assert_refused(done, "cannot be written in ascii", "PYTHONUTF8=1")


def test_ctrl_c_ends_a_file_with_playable_outputs(clip, tmp_path):
    long = rig.repeated(clip, tmp_path / "walk.ts", 100)
    with subprocess.Popen([rig.SVP, "run", long, "--out", tmp_path, "--video"]) as process:
        results = tmp_path / "walk/results.jsonl"
        rig.wait_for(lambda: results.exists() and results.stat().st_size)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    with av.open(tmp_path / "walk/overlay.mp4") as overlay:
        assert sum(1 for _ in overlay.decode(video=0)) == len(rig.read_results(results)) < 4000


def test_a_stop_closes_the_video_though_frames_are_still_under_way(clip, tmp_path, monkeypatch):
    monkeypatch.setattr("nodes.worker.__main__.STOP_SECONDS", 0)
    monkeypatch.setattr("gc.freeze", Mock())
    launch = launch_for(Options(out=tmp_path, video=True), Config(), tmp_path.parent, {})
    worker = Worker(replace(launch, backend="openvino"), uplink := Mock())
    pipeline, may_go_on = worker.cores.pipeline, threading.Event()

    def slowly(cropped, finish=pipeline.finish):
        pipeline.finish = lambda later: may_go_on.wait() and finish(later)
        return finish(cropped)

    pipeline.finish = slowly
    worker.handle(replace(rig.order(), source=parse_source(str(clip))))
    rig.wait_for(lambda: uplink.send.called)
    worker.stop()
    try:
        with av.open(tmp_path / "c/overlay.mp4") as overlay:
            assert sum(1 for _ in overlay.decode(video=0)) == 1
    finally:
        may_go_on.set()
        worker.cameras["c"].join()
    assert len(rig.read_results(tmp_path / "c/results.jsonl")) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_command_that_is_stopped_half_way_says_so(stop):
    with subprocess.Popen(
        [rig.SVP, "eval", rig.DEMO], stderr=subprocess.PIPE, text=True
    ) as process:
        rig.wait_for(psutil.Process(process.pid).children)
        process.send_signal(stop)
        assert "stopped before its work was done" in process.stderr.read()
    assert process.returncode == 0


def test_a_file_whose_name_reads_as_name_and_source_gets_the_cure(tmp_path):
    (tmp_path / "ch=1.mp4").touch()
    assert_refused(rig.svp("run", "ch=1.mp4", cwd=tmp_path), "./ch=1.mp4")


def test_bad_files_get_one_line_that_names_them(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "noise.mp4").write_bytes(np.random.default_rng(0).bytes(5000))
    (tmp_path / "notes.txt").write_text("not a video\n" * 500)
    (tmp_path / "header.mp4").write_bytes(rig.DEMO.read_bytes()[:3300])
    (tmp_path / "folder").mkdir()
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    causes = {
        "missing.mp4": "no such file",
        "empty.mp4": "is empty",
        "noise.mp4": "not a video",
        "notes.txt": "no video",
        "header.mp4": "a player",
        "folder": "directory",
        "sound.wav": "sound but no video",
    }
    for name, cause in causes.items():
        assert_refused(rig.svp("run", tmp_path / name, "--out", tmp_path / "out"), name, cause)
    assert not (tmp_path / "out").exists()


def test_bad_usage_gets_one_line_with_the_cure(clip, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert_refused(rig.svp("run", clip, "--listen", address), address, "--listen")
        assert_refused(rig.svp("run", clip, "--publish", f"tcp://{address}"), address, "--publish")
    assert_refused(rig.svp("run", "rtsp://"), "rtsp://USER:PASSWORD@HOST")
    assert_refused(rig.svp("run", clip, "--video"), "--out")
    assert_refused(rig.svp("run", clip, "--out", clip), "cannot write")
    assert_refused(rig.svp("run", clip, "--weights", tmp_path), "detector.safetensors")
    assert_refused(rig.svp("run", clip, "--detector", tmp_path), "as a person detector")
    assert_refused(rig.svp("run", clip, "--backend", "tensorrt"), "tensorrt")


def test_a_url_in_the_wrong_place_is_not_repeated(tmp_path):
    url = "http://admin:hunter2@127.0.0.1/snap.jpg"
    for arguments in ([url], ["bench", "a", url], ["parse", url, "--out", tmp_path]):
        assert_refused(done := rig.svp(*arguments), "URL")
        assert "hunter2" not in done.stderr


def test_parse_labels_each_good_picture_and_names_the_bad_one(tmp_path):
    picture = Image.fromarray(rig.demo_pictures()[0])
    picture.save(tmp_path / "a.png")
    picture.crop((60, 200, 200, 256)).save(tmp_path / "a.jpg")
    (tmp_path / "b.png").write_text("no")
    inputs = [tmp_path / name for name in ("a.png", "b.png", "a.jpg")]
    done = rig.svp("parse", *inputs, "--out", tmp_path / "out")
    renamed, refused = done.stderr.splitlines()
    assert done.returncode == 2 and "a-2.png" in renamed and "b.png" in refused
    labels = Image.open(tmp_path / "out/a.png")
    assert all(
        NAMES.index("upper-clothes") in np.asarray(labels.crop(box)) for box in WALKERS.tolist()
    )
    assert not np.asarray(Image.open(tmp_path / "out/a-2.png")).any()
    assert_refused(rig.svp("parse", inputs[0], "--out", tmp_path, "--overwrite"), "its own results")

    picture.crop(WALKERS[0].tolist()).save(tmp_path / "one.png")
    assert (
        rig.svp(
            "parse", tmp_path / "one.png", "--out", tmp_path / "out", "--whole-image"
        ).returncode
        == 0
    )
    assert 0.3 < np.mean(np.asarray(Image.open(tmp_path / "out/one.png")) > 0) < 0.9


def test_demo_says_where_its_overlay_is_and_keeps_an_earlier_one(tmp_path):
    (tmp_path / "svp-demo").mkdir()
    done = rig.svp("demo", cwd=tmp_path)
    overlay = tmp_path / "svp-demo-2/demo/overlay.mp4"
    assert str(overlay) in done.stdout
    with av.open(overlay) as video:
        assert video.streams.video[0].frames == 200


def test_bench_prints_json_for_all_streams(clip):
    summary = json.loads(
        rig.svp(
            "bench", clip, "--streams", "6", "--duration", "1", "--detect-every-frame", "--json"
        ).stdout
    )
    assert summary["frames"] == summary["frames_detected"] == 60
    assert (summary["source_fps"], list(summary["cameras"])) == (10, ["2", "5", "10"])
    assert summary["ms_per_frame"] > 0


def test_the_subscriber_in_the_docs_prints_people(clip, tmp_path):
    code = re.search(
        r"```python\n(import json.*?)```", (rig.ROOT / "docs/results.md").read_text(), re.DOTALL
    )[1]
    assert len(code.splitlines()) <= 10
    feed = f"tcp://127.0.0.1:{rig.free_port()}"
    command = [sys.executable, "-u", "-c", code.replace("tcp://127.0.0.1:9781", feed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            assert rig.svp("run", clip, "--publish", feed).returncode == 0
            assert re.match(r"walk \d+ \d+ ", subscriber.stdout.readline())
        finally:
            subscriber.kill()


def test_a_temporary_folder_too_deep_for_sockets_is_refused_in_one_line(tmp_path):
    (deep := tmp_path / ("d" * 100)).mkdir()
    assert_refused(rig.svp("run", rig.DEMO, env=os.environ | {"TMPDIR": str(deep)}), "set TMPDIR")
