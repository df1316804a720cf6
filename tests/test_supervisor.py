"""The supervisor's side of a child's end, one tick at a time, so that no race is left to chance."""

import signal
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from nodes.commands.run import _launch
from nodes.config.options import Options
from nodes.supervisor.cameras import Cameras
from nodes.supervisor.local import ThisMachine
from nodes.supervisor.loop import Supervisor
from nodes.supervisor.numbering import Numbering
from stream.bus import Outbox
from stream.messages import CameraStatus, Heartbeat, Invite, Resume
from stream.metrics import Metrics
from tests import rig


@pytest.fixture
def supervisor(tmp_path):
    """Its one worker has been given a camera, and is frozen before it could take it."""
    options = Options(sources=["door=rtsp://127.0.0.1:1/door"], adapt=False)
    config, cameras = options.read(), Cameras(options, {}, tmp_path, "base", Metrics())
    cameras.want(config.cameras)
    with tempfile.TemporaryDirectory() as private:
        machine = ThisMachine(_launch(options, config, Path(private)), [1])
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
