"""The worker's main thread: it takes the supervisor's orders and reports on the cameras."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call

from engines.arrays import Size
from nodes.child import STOP_SECONDS, serve
from nodes.cluster.fingerprint import fingerprint
from nodes.detect import DEFAULT_PIXELS
from nodes.svp import CROP_SIZES
from nodes.worker.camera import Camera
from nodes.worker.cores import Cores
from nodes.worker.models import Models
from stream.bus import Outbox
from stream.errors import Failure
from stream.messages import (
    Absent,
    Finished,
    Head,
    Heartbeat,
    Invite,
    Launch,
    Message,
    Resume,
    StartCamera,
    StopCamera,
    Watch,
)

USUAL_PICTURES = Size(1080, 1920), Size(960, 1280)


class Worker:
    def __init__(self, launch: Launch, uplink: Outbox) -> None:
        self.launch, self.uplink = launch, uplink
        self.models = Models.load(launch)
        self.cores = Cores(self.models, launch.threads)
        self._warm_up()
        self.models.backend.admit_decoders()
        gc.freeze()  # Else a full collection walks all of torch, while every camera waits.
        self.cameras: dict[str, Camera] = {}
        self.built_at = 0.0

    def handle(self, message: Message) -> None:
        match message:
            case StartCamera(fingerprint=str(wanted)) if wanted != fingerprint(message.source):
                self.uplink.send(Absent(message.camera))
            case StartCamera(camera=name):
                self.cameras[name] = Camera(
                    message, self.launch, self.models, self.cores, self.uplink
                )
                self.cameras[name].start()
            case StopCamera(name) if name in self.cameras:
                self.cameras[name].stop()
            case Head(name, heads) if name in self.cameras:
                self.cameras[name].use_heads(heads)
            case Invite(name) if name in self.cameras and (sampler := self.cameras[name].sampler):
                sampler.is_invited = True
            case Watch(name, width) if name in self.cameras:
                self.cameras[name].views.watch(width)
            case Resume(name) if name in self.cameras:
                self.cameras[name].resumed.release()

    def beat(self) -> None:
        self.cameras = {name: camera for name, camera in self.cameras.items() if camera.is_alive()}
        for camera in self.cameras.values():
            if not camera.stopping.is_set():  # Else it sends its own last one.
                camera.send_status()
        now, backend = time.monotonic(), self.models.backend
        busy = [since for camera in self.cameras.values() if (since := camera.busy_since)]
        queued, status = self.cores.ready.qsize(), backend.status()
        self.built_at = now if status.is_building else self.built_at
        self.uplink.send(
            Heartbeat(
                self.launch.name,
                backend.name,
                backend.precision,
                now - max(min(busy, default=now), self.built_at),
                queued,
                status.gpu_bytes,
                status.out_of_memory,
            )
        )

    def stop(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS / 2
        for camera in self.cameras.values():
            camera.stop()
        for camera in self.cameras.values():
            camera.join(max(deadline - time.monotonic(), 0))
        # Slow frames may outlast the stop, and a video that is never closed may not play.
        for camera in self.cameras.values():
            try:
                camera.close()
            except Failure as failure:
                self.uplink.send(Finished(camera=camera.name, error=str(failure), stopped=True))

    def _warm_up(self) -> None:
        jobs = [partial(self.models.warm_up_parser, size) for size in CROP_SIZES]
        detector = self.models.warm_up_detector
        if self.cores.is_shared:
            # Compiling for one camera would hold up all the others in its batch.
            jobs += [partial(detector, size, DEFAULT_PIXELS) for size in USUAL_PICTURES]
            list(self.cores.pool.map(call, jobs))
            return
        if file := self.launch.first_file:
            jobs.append(partial(detector, Size(file.height, file.width), file.detector_pixels))
        with ThreadPoolExecutor(len(jobs)) as all_at_once:  # So no core idles at the end.
            list(all_at_once.map(call, jobs))


if __name__ == "__main__":
    serve(Worker)
