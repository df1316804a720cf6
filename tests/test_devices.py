"""Choosing a back end, and spreading workers over GPUs. The driver's answers are made up."""

import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from engines.backends import builds, openvino
from engines.backends.gpu import choice, driver
from engines.backends.host import OnHost
from engines.errors import Unusable
from engines.weights import Weights
from nodes import machine
from nodes.config.model import Config
from nodes.config.options import Options
from nodes.site import Site
from nodes.supervisor import gpus
from nodes.supervisor.crew import Crew
from nodes.supervisor.launch import launch_for, open_machines
from nodes.supervisor.local import ThisMachine
from nodes.worker.nvdec import checked_gpu
from stream.errors import BadInput
from stream.messages import Heartbeat
from stream.metrics import Metrics
from stream.recording import read_recording
from tests import rig
from tests.rig import assert_refused


@pytest.fixture
def choose(monkeypatch, tmp_path, caplog):
    """Each trial gives its time from `verdicts`, or is refused if it has none."""
    monkeypatch.setattr(driver, "gpus", lambda: [driver.Gpu("H100", 1)])
    monkeypatch.setattr(driver, "cuda_version", lambda: "13.0")
    monkeypatch.setattr(choice, "find_spec", bool)
    caplog.set_level("INFO")

    def choose(name, **verdicts):
        def make(folder, _module, _weights, name):
            if name not in verdicts:
                raise Unusable("it differs")
            folder.mkdir(exist_ok=True)
            verdict = {"difference": 0.01, "ms_per_frame": verdicts[name]}
            (folder / builds.CHECKED).write_text(json.dumps(verdict))

        monkeypatch.setattr(choice, "make", make)
        return choice.choose(name, Weights(), tmp_path)

    return choose


def test_auto_takes_the_fastest_that_passes_and_says_why(choose, caplog):
    assert choose("auto", cuda=0.2, tensorrt=0.1).name == "tensorrt"
    assert choose("auto", cuda=0.2, tensorrt=0.3).name == "cuda"
    assert choose("auto", cuda=0.2).name == "cuda"
    assert "is cuda: tensorrt is out: it differs; cuda takes 0.20 ms" in caplog.messages[-1]
    assert choose("auto") is None and "is openvino" in caplog.messages[-1]
    with pytest.raises(Unusable, match="it differs"):
        choose("tensorrt", cuda=0.2)


def test_another_gpu_or_library_needs_another_build(choose, monkeypatch):
    folders = {choose("cuda", cuda=1).folder, choose("cuda", cuda=1).folder}
    monkeypatch.setattr(driver, "gpus", lambda: [driver.Gpu("L4", 1)])
    folders.add(choose("cuda", cuda=1).folder)
    monkeypatch.setattr(choice, "library_versions", lambda: {"cupy-cuda13x": "99"})
    assert len(folders | {choose("cuda", cuda=1).folder}) == 3


@pytest.mark.parametrize(
    "name",
    ["networks/parser.py", "geometry.py", "parts.py", "backends/openvino.py", "backends/build.py"],
)
def test_a_change_of_the_code_needs_another_build(tmp_path, monkeypatch, name):
    monkeypatch.setattr(openvino, "make", lambda folder, *_: folder)
    before, read = openvino.built(Weights(), tmp_path), Path.read_bytes
    assert openvino.built(Weights(), tmp_path) == before
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: read(path) + b"#" * path.match(f"engines/{name}")
    )
    assert openvino.built(Weights(), tmp_path) != before


def test_a_build_that_fails_gives_its_cause_and_is_not_kept(tmp_path):
    with pytest.raises(Unusable, match=r"cannot compile the networks: .*No module named absent"):
        builds.make(tmp_path, "absent", Weights())
    assert not (tmp_path / builds.CHECKED).exists()


@pytest.fixture
def crew(monkeypatch, tmp_path):
    """Its children's processes are only what they would be started with."""
    monkeypatch.setattr(machine, "cores", lambda: 32)
    monkeypatch.setenv(gpus.VISIBLE, "5,GPU-b,2")
    monkeypatch.setattr(gpus, "Subprocess", lambda _role, launch, *rest: (launch.device, *rest[2:]))

    def crew(count, device, cameras):
        launch = launch_for(Options(), Config(), tmp_path, {})
        made = Crew(gpus.Gpus(launch, count, device, cameras.__len__), Metrics())
        made.fill(adapt=True)
        return made

    return crew


def homes(crew):
    return Counter(worker.process[1][gpus.VISIBLE] for worker in crew.workers)


def test_workers_spread_over_the_gpus_as_cameras_are_added(crew):
    site = crew(3, None, cameras := [0] * 2)
    assert (homes(site), site.adapt.process) == ({"5": 1, "GPU-b": 1}, ("cuda:2",))
    cameras += [0] * (4 * machine.CAMERAS_PER_GPU_WORKER)
    site.fill(adapt=True)
    assert homes(site) == {"5": 2, "GPU-b": 2, "2": 2}


def test_a_side_gpu_serves_no_camera_unless_it_is_the_only_one(crew):
    site = crew(3, "cuda:1", [0] * 50)
    assert (homes(site).keys(), site.adapt.process) == ({"5", "2"}, ("cuda:1",))
    shared = crew(1, "cuda:0", [0])
    assert homes(shared) == {"5": 1}
    assert shared.machines.launch.cpu_share < site.machines.launch.cpu_share == 1
    with pytest.raises(BadInput, match="cuda:2, and this back end has only 2 GPUs"):
        gpus.check_device("cuda:2", 2)


@given(st.integers(0, 1000), st.integers(1, 8), st.booleans())
def test_there_is_a_worker_but_none_without_a_camera(cameras, count, live):
    workers = machine.gpu_worker_threads(cameras, count, live=live)
    assert 1 <= len(workers) <= max(cameras, 1) and min(workers) >= 1
    assert len(workers) % count == 0 or len(workers) == max(cameras, 1)


def test_gpu_memory_and_shortages_become_metrics(crew):
    site = crew(1, None, [0])
    for shortages in (0, 2, 2, 3):
        site.hear(Heartbeat("worker-0", gpu_bytes=4096, out_of_memory=shortages))
    read, worker = site.metrics.registry.get_sample_value, {"process": "worker-0"}
    assert read("svp_gpu_memory_bytes", worker) == 4096
    assert read("svp_gpu_out_of_memory_total", worker) == 3


def test_without_a_gpu_the_doctor_passes_and_a_gpu_back_end_is_refused(clip, monkeypatch):
    monkeypatch.setenv(gpus.VISIBLE, "")
    done = rig.svp("doctor")
    findings = {line[:24].strip(): line[24:] for line in done.stdout.splitlines()}
    assert done.returncode == 0 and findings["openvino"].startswith("passes")
    assert findings["cuda"].startswith("not tried") and findings["auto"].startswith(
        "openvino, since"
    )
    assert_refused(rig.svp("run", clip, "--backend", "cuda"), findings["driver"])


def test_a_build_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(builds, "DEADLINE_SECONDS", 0.001)
    with pytest.raises(Unusable, match="did not end"):
        builds.make(tmp_path, "engines.backends.build", Weights())


def test_the_workers_are_laid_out_for_the_back_end_that_auto_took(choose, tmp_path):
    site = Site(options := Options(), config := Config(), tmp_path)
    launch = replace(launch_for(options, config, tmp_path, {}), cache=str(tmp_path))
    for verdicts, layout, name in [({"cuda": 1}, gpus.Gpus, "cuda"), ({}, ThisMachine, "openvino")]:
        choose("auto", **verdicts)
        machines = open_machines(ExitStack(), site, launch, "")
        assert (type(machines), machines.launch.backend) == (layout, name)


def test_a_decoder_that_does_not_open_leaves_the_file_to_the_cpu(clip, caplog):
    assert not next(read_recording(clip, gpu=99)).image.on_gpu
    assert "so the CPU does" in caplog.text


@pytest.mark.parametrize(("fault", "gpu"), [(np.copy, 99), (np.flipud, None), (None, None)])
def test_nvdec_serves_only_if_its_crops_are_right(fault, gpu):
    backend, faults = OnHost(), iter([fault, np.copy])
    backend.gpu, backend.fetch = 99, lambda crops: [[next(faults)(crops[0])]]
    assert checked_gpu(backend) == gpu
