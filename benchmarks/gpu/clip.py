"""What a 1080p30 camera with about six people in view sends: H.264 at 4 Mbit/s, a key frame every 2 s."""

from fractions import Fraction
from pathlib import Path

import av

from tests.rig import DEMO

FPS, LAPS = 30, 20


def write(path: Path) -> Path:
    """The demo clip, enlarged until its people are about 190 pixels tall, and at thrice its speed."""
    with av.open(DEMO) as demo, av.open(path, "w") as camera:
        stream = camera.add_stream("libx264", FPS, {"preset": "veryfast", "bf": "0", "g": "60"})
        stream.cctx.width, stream.cctx.height, stream.cctx.bit_rate = 1920, 1080, 4_000_000
        stream.cctx.thread_type = "FRAME"
        pictures = (each.to_ndarray(format="rgb24")[40:472] for each in demo.decode(video=0))
        frames = [*(av.VideoFrame.from_ndarray(each, "rgb24") for each in pictures), None]
        lap = [(bytes(p), p.is_keyframe) for frame in frames for p in stream.encode(frame)]
        # A looped file gets a new decoder at its end, which a camera would not.
        for number, (data, is_keyframe) in enumerate(lap * LAPS):
            packet = av.Packet(data)
            packet.pts = packet.dts = number
            packet.time_base, packet.stream = Fraction(1, FPS), stream
            packet.is_keyframe = is_keyframe
            camera.mux(packet)
    return path
