"""Children as processes of this machine."""

import fcntl
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil
from msgspec.structs import replace

from nodes.machine import ONE_THREAD
from nodes.supervisor.children import PATIENCE_SECONDS
from nodes.supervisor.machines import QUEUE_MESSAGES, Role, Usage
from stream.bus import Outbox
from stream.messages import Launch, encode


def _arm(pipe: int, group: int) -> None:
    """Linux kills the group as the pipe's other end closes, and so as the supervisor dies.

    A child that is frozen, or deadlocked, would never see its input end.
    """
    if sys.platform == "linux":
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def _heaps(threads: int) -> dict[str, str]:
    """glibc would give every thread a heap, and each grows to the most that it ever held. With
    fewer than these, the computing threads wait for one another."""
    return {"MALLOC_ARENA_MAX": str(threads + 1)}


class Subprocess:
    def __init__(
        self,
        role: Role,
        pattern: Launch,
        name: str,
        threads: int,
        environment: dict[str, str] | None = None,
    ) -> None:
        """The pattern's downlink is a prefix of the child's."""
        launch = replace(pattern, name=name, threads=threads, downlink=pattern.downlink + name)
        theirs, ours = os.pipe()
        fuse, self.fuse = os.fdopen(theirs, "rb"), os.fdopen(ours, "wb")
        # A group of its own keeps Ctrl-C from it, and lets `kill` reach what it has started.
        # With a session of its own, Linux would share out the CPU with no regard to its niceness.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"nodes.{role}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            env=_heaps(threads) | os.environ | ONE_THREAD | (environment or {}),
            process_group=0,
            pass_fds=[fuse.fileno()],
        )
        _arm(fuse.fileno(), self.process.pid)
        fuse.close()
        assert self.process.stdin
        self.lifeline = self.process.stdin
        self.lifeline.write(encode(launch).hex().encode() + b"\n")
        self.outbox = Outbox(launch.downlink, queue=QUEUE_MESSAGES)

    @property
    def ending(self) -> str | None:
        return None if (status := self.process.poll()) is None else f"ended with status {status}"

    def usage(self) -> Usage:
        try:
            process = psutil.Process(self.process.pid)
            return Usage(sum(process.cpu_times()[:2]), process.memory_info().rss)
        except psutil.Error, OSError:
            return Usage()

    def ask_to_stop(self) -> None:
        self.lifeline.close()

    def kill(self) -> None:
        if not self.ending:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        # On a busy machine a large process of low priority takes seconds to die.
        threading.Thread(target=self.process.wait, name="reaper").start()
        self.lifeline.close()
        self.fuse.close()
        self.outbox.close()


class ThisMachine:
    patience_seconds: float = PATIENCE_SECONDS

    def __init__(self, launch: Launch, shares: list[int]) -> None:
        self.launch, self.uplink, self.shares = launch, launch.uplink, shares

    def start(self, role: Role, name: str, threads: int) -> Subprocess:
        return Subprocess(role, self.launch, name, threads)
