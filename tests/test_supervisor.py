"""The supervisor's side of a child's end, one tick at a time, so that no race is left to chance."""

import errno
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from msgspec.structs import replace

from nodes.config.options import Options
from nodes.supervisor.cameras import Cameras
from nodes.supervisor.children import Child
from nodes.supervisor.launch import launch_for
from nodes.supervisor.local import ThisMachine
from nodes.supervisor.loop import STUCK_SECONDS, Supervisor
from nodes.supervisor.numbering import Numbering
from stream.bus import Outbox
from stream.messages import (
    CameraStatus,
    Finished,
    Head,
    Heartbeat,
    Invite,
    Packed,
    Resume,
    Sample,
    Update,
)
from stream.metrics import Metrics
from tests import rig


@pytest.fixture
def supervisor(tmp_path):
    """Its one worker has been given a camera, and is frozen before it could take it."""
    options = Options(sources=["door=rtsp://127.0.0.1:1/door"], adapt=False)
    config, cameras = options.read(), Cameras(options, {}, tmp_path, "base", Metrics())
    cameras.want(config.cameras)
    with tempfile.TemporaryDirectory() as private:
        machine = ThisMachine(launch_for(options, config, Path(private), {}), [1])
        supervisor = Supervisor(machine, cameras, None)
        supervisor.crew.workers[0].process.process.send_signal(signal.SIGSTOP)
        supervisor._handle(Heartbeat("worker-0"))
        yield supervisor
        for child in supervisor.crew.children:
            child.process.kill()
        supervisor.inbox.close()


@pytest.mark.parametrize("word", [Invite("door"), Resume("door")])
def test_a_word_that_is_on_its_way_to_a_lost_worker_is_let_go(supervisor, word):
    (lost,) = supervisor.crew.workers
    assert supervisor.cameras.on(lost)
    lost.started_at = lost.heard_at = -3600
    with closing(Outbox(supervisor.crew.machines.uplink)) as adapt:
        adapt.send(word)
        assert supervisor.inbox.socket.poll(60_000)
        supervisor._tick()
    assert not supervisor.cameras.on(lost)
    assert supervisor.crew.workers[0] is not lost


def test_a_child_that_is_slow_to_die_is_replaced_at_once_and_reaped_later(supervisor):
    (lost,) = supervisor.crew.workers
    lost.started_at = lost.heard_at = -3600
    process, has_died = lost.process.process, threading.Event()
    wait = process.wait
    process.wait = lambda: (has_died.wait(30), wait())
    supervisor._tick()
    assert supervisor.crew.workers[0] is not lost and process.returncode is None
    has_died.set()
    assert rig.wait_for(lambda: process.returncode) == -signal.SIGKILL


def test_a_child_that_cannot_be_started_is_tried_again_later_and_leaks_nothing(
    supervisor, monkeypatch, caplog
):
    def refuse(*_, **__):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    (lost,) = supervisor.crew.workers
    lost.started_at, lost.heard_at, lost.spent_seconds = -3600, -3600, 500
    monkeypatch.setattr("nodes.supervisor.crew.RESTART_SECONDS", 0.1)
    descriptors = psutil.Process().num_fds()
    with monkeypatch.context() as patched:
        patched.setattr(subprocess, "Popen", refuse)
        for _ in range(20):
            supervisor.crew.not_before = 0
            supervisor._tick()
    assert "cannot start a process: cannot allocate memory" in caplog.text
    assert psutil.Process().num_fds() <= descriptors and supervisor.crew.cpu_seconds > 490
    assert rig.wait_for(lambda: supervisor._tick() or supervisor.crew.workers)


@pytest.fixture
def told(supervisor):
    """What an AdaptNet that adapts the camera is told."""
    told, slot = [], supervisor.cameras.slots["door"]
    slot.running = slot.wanted = replace(slot.wanted, adapt=True)
    outbox = SimpleNamespace(offer=lambda message: told.append(message) or True)
    process = SimpleNamespace(outbox=outbox, ending=None, kill=lambda: None)
    supervisor.crew.adapt = Child("adapt", 1, process, 15)
    supervisor._handle(Heartbeat("adapt"))
    return told


def test_only_a_files_sample_waits_for_an_adaptnet_that_is_slow_to_answer(supervisor, told):
    supervisor.crew.adapt.heard_at -= 10
    for waiting in (False, True):
        supervisor._handle(Sample(camera="door", scene=0, waiting=waiting))
    assert [each.waiting for each in told if isinstance(each, Sample)] == [True]


def test_heads_go_with_the_last_scene_that_adaptnet_has_heard_of(supervisor, told):
    supervisor._handle(Sample(camera="door", scene=1, waiting=False))
    supervisor.crew.adapt.heard_at -= 10
    supervisor._handle(Sample(camera="door", scene=2, waiting=False))
    supervisor.adaptation.serve_head(supervisor.cameras.slots["door"])
    assert [each.scene for each in told if isinstance(each, Head)] == [0, 1]


def test_a_reset_between_workers_is_not_undone_by_an_update_in_the_making(supervisor, told):
    slot, heads = supervisor.cameras.slots["door"], {"parser": [Packed.of(np.ones(1))]}
    late = Update(camera="door", network="parser", outcome="accepted", heads=heads)
    late.generation = told[-1].generation
    supervisor._handle(Finished(camera="door"))
    supervisor.adaptation.serve_head(slot)
    supervisor._handle(late)
    assert not slot.heads.versions()
    supervisor._handle(replace(late, generation=slot.generation))
    assert slot.heads.versions()


def test_a_frozen_camera_gives_no_sample_and_takes_no_update(supervisor, told):
    slot, heads = supervisor.cameras.slots["door"], {"parser": [Packed.of(np.ones(1))]}
    update = Update(camera="door", network="parser", outcome="accepted", heads=heads)
    update.generation = slot.generation
    slot.heads.freeze(True)
    told.clear()
    supervisor._handle(Sample(camera="door", scene=0, waiting=False))
    supervisor._handle(update)
    assert not slot.heads.versions()
    assert [(type(each), each.heads) for each in told] == [(Head, {})]


def test_a_supervisor_that_has_stopped_ticking_is_unhealthy(supervisor):
    supervisor.crew.workers[0].heard_at = supervisor.ticked_at = time.monotonic() + 3600
    assert supervisor.is_healthy
    supervisor.ticked_at = time.monotonic() - STUCK_SECONDS
    assert not supervisor.is_healthy


def numbered(frames, since):
    """Of a camera at 10 fps, with every other frame skipped, and a reader that falls behind."""
    numbering = Numbering()
    for frame in range(0, frames, 2):
        numbering.note_result(
            SimpleNamespace(frame=frame, pts_seconds=frame / 10), since + frame / 8
        )
    return numbering


@pytest.mark.parametrize(("problem", "missed"), [("", 53), ("it stopped answering", 3)])
def test_frames_that_nobody_read_are_missed_unless_the_camera_was_down(
    monkeypatch, problem, missed
):
    monkeypatch.setattr(time, "monotonic", lambda: 105.0)
    numbering = numbered(21, since=98)
    # The last three skips went down with the worker.
    numbering.note_status(CameraStatus(camera="door", up=not problem, problem=problem, skipped=7))
    handover = numbering.handover()
    assert (handover.counted, handover.missed, handover.was_up) == (18, missed, not problem)
    assert 6.5 <= handover.after_seconds <= 7
