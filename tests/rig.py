"""Real parts for tests and benchmarks, all on loopback: clips, an RTSP camera, and the command."""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import zmq
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from nodes import motion
from nodes.worker.scene import PLAIN_ORDER
from stream.frames import Frame
from stream.image import Image
from stream.source import parse_source

ROOT = Path(__file__).parents[1]
SVP = shutil.which(
    "svp", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
)
DEMO = ROOT / "nodes/assets/demo.mp4"
ANOTHER_SERVICE = {
    "mpegts_start_pid": "300",
    "mpegts_service_id": "7",
    "mpegts_pmt_start_pid": "4100",
}
H265 = {"crf": "16", "g": "10", "preset": "ultrafast", "x265-params": "log-level=none:pools=none"}
NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return value


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    found = shutil.which(
        name, path=os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"], "/usr/sbin"])
    )
    assert found, f"{name} is missing; ./check says how to get it"
    return found


@cache
def demo_pictures(count=40):
    """The demo clip's start, cut down to 448x256 around three walkers."""
    with av.open(DEMO) as clip:
        frames = itertools.islice(clip.decode(video=0), count)
        return [frame.to_ndarray(format="rgb24")[112:368, 240:688].copy() for frame in frames]


def glance(picture):
    return motion.glance(cv2.resize(picture[..., 1], motion.SAMPLED[::-1]))


def frame_of(picture, number=0, pts_seconds=0):
    image = Image(av.VideoFrame.from_ndarray(picture, "rgb24"))
    return Frame(number=number, pts_seconds=pts_seconds, time=None, received=0, image=image)


def order(camera="c", **settings):
    """What a worker is told of a file, with the defaults of `svp run`."""
    return replace(PLAIN_ORDER, camera=camera, source=parse_source("clip.mp4"), **settings)


def write_clip(
    path,
    pictures,
    *,
    fps=10,
    codec="libx264",
    pixels="yuv420p",
    options=None,
    prepare=None,
    muxing=None,
):
    defaults = {"crf": "18", "g": "10", "preset": "veryfast"} if codec == "libx264" else {}
    with av.open(f"file:{path}", "w", container_options=muxing) as container:
        stream = container.add_stream(codec, fps, defaults | (options or {}))
        stream.cctx.height, stream.cctx.width = pictures[0].shape[:2]
        stream.cctx.pix_fmt = pixels
        if prepare:
            prepare(stream)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))
    return path


def with_pixel_aspect(aspect):
    return lambda stream: setattr(stream.cctx, "sample_aspect_ratio", Fraction(aspect))


def remux(clip, path, *, skip=0, retime=lambda seconds: seconds, sound_seconds=0, muxing=None):
    """The same packets but for the first `skip`, at other times, and with sound as the first stream."""
    with av.open(clip) as source, av.open(path, "w", container_options=muxing) as sink:
        sound = sound_seconds and sink.add_stream("aac", 8000, layout="mono")
        video = sink.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[skip:-1]:
            unit, packet.stream = packet.time_base, video
            packet.pts, packet.dts = (
                round(retime(t * unit) / unit) for t in (packet.pts, packet.dts)
            )
            sink.mux(packet)
        if sound:
            hiss = np.random.default_rng(0).random((1, 8000 * sound_seconds), np.float32)
            samples = av.AudioFrame.from_ndarray(hiss, "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            sink.mux(sound.encode(samples) + sound.encode(None))
    return path


def repeated(clip, path, times):
    """A long MPEG-TS file that takes no encoding. Its parts are read as one recording."""
    path.write_bytes(remux(clip, path).read_bytes() * times)
    return path


def mutated(data, chance):
    """With a few stretches overwritten, left out or repeated."""
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        start, length = chance.randrange(len(data) + 1), chance.choice([1, 1, 2, 4, 40])
        other = chance.randrange(len(data) + 1)
        pieces = chance.randbytes(length), b"", data[other : other + length]
        data[start : start + chance.choice([0, length, length])] = chance.choice(pieces)
    return bytes(data)


def svp(*arguments, **options):
    return subprocess.run(
        [SVP, *map(str, arguments)], capture_output=True, text=True, timeout=200, **options
    )


def assert_refused(done, *words):
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert all(word in done.stderr for word in words), done.stderr


def read_results(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def self_signed(folder, names, kind="ed25519"):
    """A certificate and its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = f"req -x509 -newkey {kind} -nodes -subj /CN=test -addext subjectAltName={names}"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class Relay:
    """mediamtx, with RTSP over TCP and nothing else. Readers need `login` if one is given."""

    def __init__(self, folder, login=None, tls=None):
        """With `tls`, a certificate and its key, it also serves RTSPS."""
        self.port, self.tls_port = free_port(), free_port()
        user, password = login or ("any", "")
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "logLevel": "error",
            "readTimeout": "90s",  # Else it drops a publisher that a busy machine has held up.
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": user, "pass": password, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        if tls:
            settings |= {
                "rtspEncryption": "optional",
                "rtspsAddress": f"127.0.0.1:{self.tls_port}",
                "rtspServerCert": str(tls[0]),
                "rtspServerKey": str(tls[1]),
            }
        (folder / "mediamtx.yml").write_text(json.dumps(settings))
        self.process = subprocess.Popen(
            [program("mediamtx"), "mediamtx.yml"], cwd=folder, stdout=subprocess.DEVNULL
        )
        wait_for(lambda: accepts(self.port) and (not tls or accepts(self.tls_port)), 20)

    def url(self, path="door"):
        return f"rtsp://127.0.0.1:{self.port}/{path}"

    @contextmanager
    def playing(self, clip, path="door"):
        """A camera that shows `clip` over and over, at its own pace."""
        stop, started = threading.Event(), threading.Event()
        thread = threading.Thread(
            target=publish, args=(clip, self.url(path), started, stop), daemon=True
        )
        thread.start()
        try:
            assert started.wait(20)
            yield self.url(path)
        finally:
            stop.set()
            thread.join()

    def close(self):
        self.process.kill()
        self.process.wait()


def publish(clip, url, started, stop):
    with av.open(clip) as source, av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as sink:
        video = source.streams.video[0]
        stream = sink.add_stream_from_template(video)
        packets = [(bytes(p), p.pts, p.dts, p.is_keyframe) for p in source.demux(video) if p.size]
        length, base, start = video.duration, Fraction(video.time_base), time.monotonic()
        for lap in itertools.count():
            for data, pts, dts, is_keyframe in packets:
                packet = av.Packet(data)
                packet.pts, packet.dts = pts + lap * length, dts + lap * length
                packet.time_base, packet.stream, packet.is_keyframe = base, stream, is_keyframe
                if stop.wait(start + float(packet.dts * base) - time.monotonic()):
                    return
                sink.mux(packet)
                started.set()


class Service:
    """`svp run` in the background, on ports and a state folder of its own."""

    def __init__(self, folder, *arguments, env=None, prefix=()):
        self.port, self.feed = free_port(), f"tcp://127.0.0.1:{free_port()}"
        self.url, self.state = f"http://127.0.0.1:{self.port}", folder / "state"
        self.log_path = folder / f"svp-{self.port}.log"
        ours = ["--listen", f"127.0.0.1:{self.port}", "--publish", self.feed, "--state", self.state]
        with self.log_path.open("w") as log:
            command = [*prefix, SVP, "run", *map(str, [*ours, *arguments])]
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | (env or {})
            )

    def __enter__(self):
        try:
            wait_for(
                lambda: (
                    self.process.poll() is not None
                    or (accepts(self.port) and self.get("/readyz")[0] == 200)
                ),
                180,
            )
            assert self.process.poll() is None, self.log
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with suppress(subprocess.TimeoutExpired):
            self.stop()
        self.process.kill()

    @property
    def log(self):
        return self.log_path.read_text()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def child(self, name):
        children = psutil.Process(self.process.pid).children()
        return next(
            (
                c
                for c in children
                if c.status() != psutil.STATUS_ZOMBIE and name in " ".join(c.cmdline())
            ),
            None,
        )

    def get(self, path):
        try:
            with NO_PROXY.open(self.url + path, timeout=30) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError as error:
            error.add_note(f"The service's status is {self.process.poll()}. Its log:\n{self.log}")
            raise

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the matching series, or None if there are none."""
        values = [
            s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items()
        ]
        return sum(values) if values else None

    def goes_on(self):
        count = self.metric("svp_frames_total")
        wait_for(lambda: self.metric("svp_frames_total") > count + 3)

    @contextmanager
    def subscribed(self, topic=""):
        with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
            subscriber.rcvtimeo, subscriber.linger = 90_000, 0
            subscriber.subscribe(topic)
            subscriber.connect(self.feed)
            yield subscriber
