"""Trying a camera before it is added."""

import time
from contextlib import suppress

import av
from msgspec import Struct

from stream.connecting import connect, explain
from stream.decoder import Decoder, NoVideo
from stream.errors import Failure
from stream.source import Source

KEY_FRAME_SECONDS = 12
"""Some cameras send one only every 10 s."""


class Trial(Struct):
    ok: bool
    problem: str = ""
    codec: str | None = None
    width: int | None = None
    height: int | None = None
    fps: float | None = None


def try_source(source: Source) -> Trial:
    try:
        with connect(source) as container:
            decoder, deadline = Decoder(container), time.monotonic() + KEY_FRAME_SECONDS
            for packet in decoder.packets():
                if time.monotonic() > deadline:
                    break
                with suppress(av.FFmpegError):  # As before the first key frame.
                    for frame in decoder.decode(packet) if decoder.owns(packet) else []:
                        fps = round(decoder.declared_fps, 1) or None
                        return Trial(True, "", decoder.codec.name, frame.width, frame.height, fps)
    except (av.FFmpegError, OSError, NoVideo, Failure) as error:
        return Trial(False, explain(error))
    return Trial(False, "it sent no picture; check its codec and key frame interval")
