"""Children as processes of this machine."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
from msgspec.structs import replace

from nodes.machine import ONE_THREAD
from nodes.supervisor.children import PATIENCE_SECONDS
from nodes.supervisor.machines import QUEUE_MESSAGES, Role, Usage
from stream.bus import Outbox
from stream.messages import Launch, encode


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
        # A group of its own keeps Ctrl-C from it, and lets `kill` reach what it has started.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"nodes.{role}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            env=os.environ | ONE_THREAD | (environment or {}),
            start_new_session=True,
        )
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
        except psutil.Error:
            return Usage()

    def ask_to_stop(self) -> None:
        self.lifeline.close()

    def kill(self) -> None:
        if not self.ending:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.lifeline.close()
        self.outbox.close()


class ThisMachine:
    patience_seconds: float = PATIENCE_SECONDS

    def __init__(self, launch: Launch, shares: list[int]) -> None:
        self.launch, self.uplink, self.shares = launch, launch.uplink, shares

    def start(self, role: Role, name: str, threads: int) -> Subprocess:
        return Subprocess(role, self.launch, name, threads)
