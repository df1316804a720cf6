"""A camera's thread: it feeds the pipeline, and sends each result where it is wanted."""

import logging
import threading
import time
from contextlib import closing
from functools import partial
from itertools import takewhile
from pathlib import Path

from engines.arrays import Size
from engines.weights import flat
from nodes.worker.cores import Cores
from nodes.worker.models import Models
from nodes.worker.pipeline import Parsed
from nodes.worker.recorder import Recorder, Segments
from nodes.worker.sampler import Sampler
from nodes.worker.scene import Scene
from nodes.worker.turns import Turns
from nodes.worker.views import Views
from stream.bus import Outbox
from stream.errors import BadInput, Failure
from stream.frames import Frame, timing
from stream.live import LiveReader
from stream.messages import Finished, HeadSet, Launch, Packed, Processed, StartCamera, WriteFailed
from stream.names import escaped
from stream.recording import read_recording

log = logging.getLogger(__name__)

SHORT_FILE_BYTES = 50 << 20


class Camera(threading.Thread):
    def __init__(
        self, order: StartCamera, launch: Launch, models: Models, cores: Cores, uplink: Outbox
    ) -> None:
        super().__init__(name=order.camera, daemon=True)
        self.order, self.launch, self.cores, self.uplink = order, launch, cores, uplink
        self.scene, self.views = Scene(order, models), Views(order, models.backend)
        self.sampler = Sampler(self.scene) if order.adapt else None
        self.reader = (
            LiveReader(
                order.camera,
                order.source,
                max_fps=order.max_fps,
                handover=order.handover,
                gpu=models.backend.gpu,
                # A batch of many cameras takes about as long as a frame lasts.
                depth=min(models.backend.frames_at_once, 2),
            )
            if order.source.is_live
            else None
        )
        self.stopping, self.resumed = threading.Event(), threading.Semaphore(0)
        self.turns = self.reader and Turns(self.reader, self.scene, cores)
        self.recorder: Recorder | Segments | None = None
        self.writing, self.is_closed = threading.Lock(), False
        self.delivering_since: float | None = None
        self.glances = b"", b""
        """The last two."""
        self.use_heads(order.heads)

    @property
    def busy_since(self) -> float | None:
        if self.turns:
            return self.turns.busy_since
        # A file may wait long behind other files, and is not stuck while they move.
        return self.delivering_since and max(self.delivering_since, self.cores.followed_at)

    def use_heads(self, heads: HeadSet) -> None:
        self.scene.use_heads({name: flat(map(Packed.array, head)) for name, head in heads.items()})

    def stop(self) -> None:
        self.stopping.set()
        self.resumed.release()
        if self.reader:
            self.reader.stop()

    def close(self) -> None:
        """Finish its files, from any thread. Frames that are still under way then get no result."""
        with self.writing:
            self.is_closed = True
            if self.recorder:
                self.recorder.close()

    def send_status(self) -> None:
        if self.reader:
            self.uplink.send(self.reader.status())

    def run(self) -> None:
        error = None
        try:
            self.recorder = self._recorder()
            with closing(self):
                if self.turns:
                    self.turns.run(self._deliver, may_wait=self.recorder is not None)
                else:
                    self._play()
        except (Failure, BadInput) as failure:
            error = str(failure)
        except Exception as unexpected:
            log.exception("%s failed", self.name)
            error = f"{self.name} failed: {unexpected!r}"
        finished = Finished(camera=self.name, error=error, stopped=self.stopping.is_set())
        self.stop()
        self.delivering_since = None
        self.send_status()  # The next reader goes on from these counts.
        self.uplink.send(finished)

    def _recorder(self) -> Recorder | Segments | None:
        if self.launch.out is None:
            return None
        folder = Path(self.launch.out, escaped(self.name))
        begin = partial(Recorder, labels=self.launch.labels, video=self.launch.video)
        if self.reader:
            return Segments(folder, begin, partial(self.uplink.send, WriteFailed(self.name)))
        # Moving an index to the front copies the whole video, and a stop must end within seconds.
        is_short = Path(self.order.source.location).stat().st_size < SHORT_FILE_BYTES
        return begin(folder, fragmented=not is_short, overwrite=self.launch.overwrite)

    def _play(self) -> None:
        order, models = self.order, self.scene.models
        if order.size:
            size, pixels = Size(*order.size), order.detector_pixels
            self.cores.pool.submit(models.warm_up_detector, size, pixels).result()
        path, threads = Path(order.source.location), self.launch.threads
        frames = read_recording(path, start=order.start, threads=threads, gpu=models.backend.gpu)
        for parsed in self.cores.every(self.scene, takewhile(self._is_wanted, frames)):
            self.delivering_since = time.monotonic()
            self._deliver(parsed)

    def _is_wanted(self, frame: Frame) -> bool:
        limit = self.order.duration_seconds
        return not self.stopping.is_set() and (limit is None or frame.pts_seconds < limit - 1e-6)

    def _deliver(self, parsed: Parsed) -> None:
        frame, line = parsed.frame, parsed.line
        with timing("write", frame), self.writing:
            if self.is_closed:
                return
            self.views.update(parsed)
            if self.recorder:
                self.recorder.write(parsed.result, line, self.views.picture)
        if parsed.glance is not None:
            self.glances = self.glances[1], parsed.glance.tobytes()
        self.uplink.send(
            Processed(
                camera=self.name,
                result=line,
                received=frame.received,
                stage_seconds=frame.stage_seconds,
                batches=parsed.batches,
                cache_hits=sum(len(each.crop.window or ()) for each in parsed.parses),
                unchanged=self.glances[0] == self.glances[1],
            )
        )
        for picture in self.views.thumbnails() + self.views.previews():
            self.uplink.send(picture)
        if self.sampler and (sample := self.sampler.choose(parsed)):
            self.uplink.send(sample)
            if sample.waiting and not self.stopping.is_set():
                # AdaptNet answers for its own time, a download included.
                self.delivering_since = None
                self.resumed.acquire()
