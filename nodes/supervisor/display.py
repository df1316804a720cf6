"""What the terminal shows of a run: a progress bar for each file, and a status line for each camera."""

import logging
import time

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from nodes.supervisor.cameras import Cameras, Slot
from stream.messages import Message
from stream.results import Result

log = logging.getLogger(__name__)

LOG_SECONDS = 60
"""Where there is no terminal to redraw, the status lines are logged this often."""


def status_line(slot: Slot) -> str:
    if not slot.status.up:
        return f"{slot.name}: " + (
            f"down, {slot.status.problem}" if slot.status.problem else "connecting"
        )
    p50, p95 = (1000 * (slot.latency_seconds(share) or 0) for share in (0.5, 0.95))
    latency = f"latency {p50:.0f} ms (p95 {p95:.0f})"
    return (
        f"{slot.name}: {slot.fps:.1f} fps, {slot.people} in view, {latency}, {slot.dropped} dropped"
    )


class Display:
    def __init__(self, cameras: Cameras) -> None:
        self.cameras, self.console = cameras, Console(stderr=True)
        name = TextColumn("{task.description}", markup=False)
        self.progress = Progress(
            name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), console=self.console
        )
        self.bars = {
            name: self.progress.add_task(name, total=probe.frames)
            for name, probe in cameras.probes.items()
        }
        self.shown = Group()
        # Its own thread draws it, since a terminal that is paused holds up whoever writes to it.
        self.live = Live(
            console=self.console,
            get_renderable=lambda: self.shown,
            transient=True,
            redirect_stdout=False,
        )
        self.logged_at = time.monotonic()
        if self.console.is_terminal:
            self.live.start()

    def observe(self, news: Result | Message) -> None:
        pass

    def tick(self) -> None:
        lines = []
        for slot in self.cameras.slots.values():
            if slot.name in self.bars:
                self.progress.update(self.bars[slot.name], completed=slot.frames)
            else:
                lines.append(status_line(slot))
        if self.console.is_terminal:
            self.shown = Group(self.progress, *map(Text, lines))
        elif time.monotonic() - self.logged_at >= LOG_SECONDS:
            self.logged_at = time.monotonic()
            for line in lines:
                log.info("%s", line)

    def close(self) -> None:
        self.live.stop()
