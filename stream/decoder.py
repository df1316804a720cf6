"""From an open file or camera to pictures."""

import threading
import warnings
from collections.abc import Iterator
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, VideoReformatter

from stream.errors import Failure
from stream.image import UNCONVERTIBLE, Image

type Packet = av.Packet[Any]

MAX_PIXELS = 8192 * 8192
TOO_LARGE = f"it has over {MAX_PIXELS:,} pixels; shrink it"
HDR = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
"""PQ and HLG."""

DEMUXING = {
    # PyAV has FFmpeg make up missing timestamps, which come out in the wrong order with B-frames.
    "fflags": "-genpts",
    # PyAV hides a stream that begins mid-way, as the video of a restarted MPEG-TS encoder may.
    "merge_pmt_versions": "1",
}
# Options are given before it is known which format and protocols they will meet.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning)


class _ThreadsOwn(threading.local):
    def __init__(self) -> None:
        self.tone_mapper = VideoReformatter()
        """Its table takes two seconds to make, and so must outlast a camera's connections."""


_THREADS_OWN = _ThreadsOwn()


class NoVideo(Exception):
    """The source opened, and has no moving picture."""


def gpu_decoder(gpu: int | None) -> HWAccel | None:
    """NVDEC, with its frames left on the GPU. What it cannot decode falls to software."""
    if gpu is None:
        return None
    nvdec = HWAccel("cuda", str(gpu), is_hw_owned=True)
    try:  # Else a device that does not open would be blamed on the source.
        av.CodecContext.create("h264", "r", nvdec)
    except av.FFmpegError:
        return None
    return nvdec


class Decoder:
    """Of a container's largest moving picture. Raises `NoVideo`, or `Failure` if it is too large."""

    def __init__(self, container: InputContainer, threads: int = 1) -> None:
        self.container, self.stream = container, _video_stream(container)
        self.codec = codec = self.stream.cctx
        self.declared_size = codec.height, codec.width
        self.declared_aspect = self.stream.sample_aspect_ratio
        self.first_services = self._services()
        if codec.height * codec.width > MAX_PIXELS:
            raise Failure(TOO_LARGE)
        codec.options = {"max_pixels": str(MAX_PIXELS)}
        codec.thread_count, codec.thread_type = threads, "AUTO"
        if container.format.name == "hls":  # Else FFmpeg fetches every variant, and waits for each.
            for other in set(container.streams) - {self.stream}:
                other.discard = Discard.all
        # The others wait for a key frame by themselves. This one paints over a grey picture.
        self.has_begun = codec.name != "mpeg4"

    @property
    def declared_fps(self) -> float:
        return float(self.stream.guessed_rate or 0)

    @property
    def has_changed_service(self) -> bool:
        """An MPEG-TS has gone on as another service, whose streams PyAV hides or we do not own."""
        now = self._services()
        goes_on = any(now.values()) and all(now[new] for new in now.keys() - self.first_services)
        return bool(self.first_services) and not goes_on

    def packets(self) -> Iterator[Packet]:
        """Of all streams that are read, so that no read can wait unseen while only sound arrives."""
        return self.container.demux()

    def owns(self, packet: Packet) -> bool:
        return packet.stream is self.stream

    def decode(self, packet: Packet | None) -> list[av.VideoFrame]:
        """Raises `av.FFmpegError` for a packet that is corrupt. The next may well be fine."""
        frames = self.stream.decode(packet)
        self.has_begun = self.has_begun or any(frame.key_frame for frame in frames)
        return frames if self.has_begun else []

    def stamp_seconds(self, frame: av.VideoFrame) -> float | None:
        """AVI has only decoding times, and a bare stream has none."""
        stamp, unit = frame.dts if frame.pts is None else frame.pts, self.stream.time_base
        return None if stamp is None or not unit else float(stamp * unit)

    def image(self, frame: av.VideoFrame) -> Image:
        """The container's word on the pixels' shape holds only at the size that it was said of."""
        is_as_declared = (frame.height, frame.width) == self.declared_size
        aspect = (self.declared_aspect if is_as_declared else self.codec.sample_aspect_ratio) or 1
        shown = self._tone_mapped(frame) if frame.color_trc in HDR else frame
        return Image(shown, float(aspect) if 0.25 <= aspect <= 4 else 1)

    def _services(self) -> dict[int, bool]:
        """Whether each holds our stream. One without a table of streams is a mere name."""
        listed = (each for each in self.container.programs if each.pmt_pid)
        return {each.id: self.stream in each.streams for each in listed}

    def _tone_mapped(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Else its colours are pale, and red is named pink or brown."""
        try:
            return _THREADS_OWN.tone_mapper.reformat(
                frame,
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_trc=ColorTrc.BT709,
                dst_color_primaries=ColorPrimaries.BT709,
                threads=self.codec.thread_count,
            )
        except OSError as error:
            raise Failure(UNCONVERTIBLE) from error


def video_streams(container: InputContainer) -> list[av.VideoStream]:
    """FFmpeg also offers a song's cover, and text files, as video."""
    return [
        stream
        for stream in container.streams.video
        if stream.cctx is not None
        and Disposition.attached_pic not in stream.disposition
        and stream.cctx.name not in ("ansi", "bintext")
    ]


def _video_stream(container: InputContainer) -> av.VideoStream:
    if not (streams := video_streams(container)):
        raise NoVideo(
            "it holds sound but no video" if container.streams.audio else "it holds no video"
        )
    # A track of one frame is a snapshot, which may be larger than the video.
    return max(streams, key=lambda each: (each.frames != 1, each.cctx.width * each.cctx.height))
