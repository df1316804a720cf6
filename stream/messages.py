"""Everything that the supervisor, the workers and AdaptNet say to each other."""

import io
from datetime import datetime
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream.source import Source


class Packed(Struct, frozen=True):
    """An array in NumPy's own file format, which unlike pickle can hold nothing else."""

    data: bytes

    @classmethod
    def of(cls, array: NDArray[Any]) -> Packed:
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        return cls(file.getvalue())

    def array(self) -> NDArray[Any]:
        return np.load(io.BytesIO(self.data), allow_pickle=False)


type Network = Literal["detector", "parser"]
type HeadSet = dict[Network, list[Packed]]
"""A camera's adapted heads, each as its layers' kernels and biases. One left out is the base head."""
type Outcome = Literal["accepted", "rejected", "rolled_back"]
type TeacherStatus = Literal["off", "loading", "ready", "missing"]


class Tagged(Struct, tag=True):
    pass


# From the supervisor.


class FileView(Struct, frozen=True):
    """What decides the size at which the detector sees a file."""

    height: int
    width: int
    detector_pixels: int


class Launch(Tagged, kw_only=True):
    """The first thing that a child process reads."""

    name: str
    uplink: str
    downlink: str
    threads: int
    backend: str
    weights: str
    cache: str
    detector: str | None
    fusion: bool
    out: str | None
    labels: bool
    video: bool
    overwrite: bool = False
    live: bool = False
    first_file: FileView | None = None
    """So that a worker can compile all its networks at once."""
    device: str = "cpu"
    """AdaptNet's, as torch names it."""
    teacher: bool = False
    cpu_share: float = 1

    @property
    def adapt_niceness(self) -> int:
        """AdaptNet gives way to live cameras. A file waits for it, and so would only wait longer."""
        return 10 if self.live else 0


class Handover(Struct, frozen=True, kw_only=True):
    """Where a live camera stands as it is started again."""

    counted: int = 0
    """Its frames that are results, or counted drops or skips."""
    missed: int = 0
    """Those that it has sent besides."""
    was_up: bool = False
    after_seconds: float | None = None
    """The media time that it has reached."""


class StartCamera(Tagged, kw_only=True):
    camera: str
    source: Source
    detector_pixels: int
    threshold: float
    max_fps: float | None = None
    adapt: bool = False
    start: datetime | None = None
    duration_seconds: float | None = None
    size: tuple[int, int] | None = None
    """A file's height and width, so that compiling for them is not on its clock."""
    redact: Literal["none", "heads", "people"] = "none"
    thumbnails: Literal["blurred", "clear", "none"] = "none"
    ignore: list[list[tuple[float, float]]] = []
    detect_every_frame: bool = False
    handover: Handover = Handover()
    first_track: int = 1
    heads: HeadSet = {}
    fingerprint: str | None = None
    """On a cluster: that of the source on the supervisor's machine."""


class StopCamera(Tagged):
    camera: str


class Head(Tagged):
    """The heads that a camera is to use from now on."""

    camera: str
    heads: HeadSet
    generation: int = 0
    scene: int = 0
    """The one that they are for, as samples number it."""


class Resume(Tagged):
    """AdaptNet has dealt with a sample that was waiting."""

    camera: str


class Invite(Tagged):
    """It is a live camera's turn to send AdaptNet a sample."""

    camera: str


class Watch(Tagged):
    """Someone is looking: send previews for the next three seconds."""

    camera: str
    width: int


# From a worker.


class Heartbeat(Tagged):
    child: str
    backend: str = ""
    precision: str = ""
    busy_seconds: float = 0
    """How long the oldest unfinished piece of work has been running."""
    queued: int = 0
    gpu_bytes: int | None = None
    out_of_memory: int = 0
    """How often the GPU's has run out since this child started."""
    teacher: TeacherStatus = "off"


class CameraStatus(Tagged, kw_only=True):
    """Counts are those since the camera's last status."""

    camera: str
    up: bool
    problem: str = ""
    lag_seconds: float = 0
    decoder: Literal["software", "nvdec"] = "software"
    reconnects: int = 0
    skipped: int = 0
    dropped: dict[str, int] = {}


class Processed(Tagged, kw_only=True):
    camera: str
    result: bytes
    """The public JSON."""
    received: float
    stage_seconds: dict[str, float]
    batches: list[int]
    """How many crops went to the backbone at once, in the batch that this frame began."""
    cache_hits: int
    unchanged: bool
    """The picture is the very same as the last."""


class Preview(Tagged):
    """The overlay, redacted as the camera is set to, without its legend."""

    camera: str
    jpeg: bytes


class Thumbnail(Tagged):
    """A better picture of a track than any sent before. It follows the result that it is from."""

    camera: str
    track: int
    jpeg: bytes


class WriteFailed(Tagged):
    camera: str


class Finished(Tagged, kw_only=True):
    camera: str
    error: str | None = None
    stopped: bool = False
    """Before its end, whoever asked for that."""


class Absent(Tagged):
    """The answer to `StartCamera` from a machine that does not have that file or webcam."""

    camera: str


class Logged(Tagged):
    level: int
    text: str


class Refused(Tagged):
    """A child cannot start, and starting it again would not help."""

    child: str
    error: str


class SampledCrop(Struct, kw_only=True):
    track: int
    pixels: Packed
    logits: Packed
    """Its fused parse."""
    still: Packed
    """The same crop of the still background, as RGBA."""
    still_detail: float
    """That background's resolution over the crop's."""


class SampledFrame(Struct, kw_only=True):
    view: Packed
    """As the detector sees it."""
    picture: Packed
    """As the teacher is to see it."""
    tracked: dict[int, list[float]]
    """The boxes that were reported, by track, in the view's pixels."""
    threshold: float


class Sample(Tagged, kw_only=True):
    """What AdaptNet gets of one frame. It is never written to disk."""

    camera: str
    scene: int
    """It rises when the scene changes."""
    waiting: bool
    """A file's camera waits for `Resume`, so that its runs repeat exactly."""
    crops: list[SampledCrop] = []
    frame: SampledFrame | None = None


# From AdaptNet.


class Update(Tagged, kw_only=True):
    camera: str
    network: Network | None
    """None: both, as the scene has changed."""
    outcome: Outcome
    serving_error: float | None = None
    candidate_error: float | None = None
    heads: HeadSet | None
    """All that serve from now on, unless nothing has changed."""
    generation: int = 0
    """That of the `Head` that it descends from."""


type Message = (
    Launch
    | StartCamera
    | StopCamera
    | Head
    | Resume
    | Invite
    | Watch
    | Preview
    | Thumbnail
    | Heartbeat
    | CameraStatus
    | Processed
    | WriteFailed
    | Finished
    | Absent
    | Logged
    | Refused
    | Sample
    | Update
)

encode = msgspec.msgpack.encode
decode = msgspec.msgpack.Decoder(Message).decode
