"""Cameras and networks that go wrong on purpose, all on loopback."""

import http.server
import random
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from nodes.state.folder import write_whole
from stream.live import LiveReader
from stream.source import parse_source
from tests import rig


@contextmanager
def serving(server):
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Wire(socketserver.ThreadingTCPServer):
    """A proxy for an RTSP camera. While its `fault` is set, it does that to what the camera sends."""

    FAULTS = ("stall", "cut", "noise", "loss", "garbage")

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), Relaying)
        camera = urlsplit(url)
        self.port, self.fault, self.random, self.harmed = camera.port, None, random.Random(0), 0
        self.url = url.replace(f":{camera.port}/", f":{self.server_address[1]}/")

    def spoilt(self, packet):
        """An RTP packet over TCP has 4 bytes of framing and 12 of header."""
        if self.fault is None or self.random.random() < 0.7:
            return packet
        self.harmed += 1
        kept = {"noise": 18, "loss": 0, "garbage": 0}.get(self.fault, len(packet))
        return b"" if self.fault == "loss" else packet[:kept] + self._noise(len(packet) - kept)

    def _noise(self, count):
        return self.random.randbytes(max(count, 0))


class Relaying(socketserver.BaseRequestHandler):
    def handle(self):
        wire = self.server
        with suppress(OSError), socket.create_connection(("127.0.0.1", wire.port)) as camera:
            threading.Thread(target=self.ask, args=[camera], daemon=True).start()
            sent, is_dead = camera.makefile("rb"), False
            while (first := sent.read(1)) and wire.fault != "cut":
                if first == b"$":
                    framing = sent.read(3)
                    piece = wire.spoilt(first + framing + sent.read(int.from_bytes(framing[1:])))
                else:
                    piece = first if first == b"\n" else first + sent.readline()
                # As when a camera loses power, a connection that stalls is never heard of again.
                if not (is_dead := is_dead or wire.fault == "stall"):
                    self.request.sendall(piece)

    def ask(self, camera):
        with suppress(OSError):
            while asked := self.request.recv(4096):
                camera.sendall(asked)
            camera.shutdown(socket.SHUT_RDWR)


@contextmanager
def http_camera(script, path="video", kind="application/octet-stream", tls=None, length=None):
    """Yields a URL. `script(path)` gives each answer's bytes, and between them seconds to wait."""

    class Answer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            if length:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            with suppress(OSError):
                for step in script(self.path):
                    self.wfile.write(step) if isinstance(step, bytes) else time.sleep(step)

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Answer)
    if tls:
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    with serving(server):
        yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/{path}"


class Disk:
    """A tiny file system at `folder`, seen only by commands that start with `prefix`."""

    def __init__(self, folder, megabytes=32):
        folder.mkdir()
        mount = f'mount -t tmpfs -o size={megabytes}m none "$0" && echo && exec cat'
        self.holder = subprocess.Popen(
            ["unshare", "-rm", "sh", "-c", mount, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline(), "this needs user and mount namespaces"
        self.folder, self.inside = folder, Path(f"/proc/{self.holder.pid}/root{folder}")
        self.prefix = [
            "nsenter",
            "-U",
            "-m",
            "--preserve-credentials",
            f"--target={self.holder.pid}",
        ]

    def fill(self):
        with suppress(OSError), (self.inside / "filler").open("ab", 0) as filler:
            while filler.write(bytes(1 << 16)):
                pass

    def free(self):
        (self.inside / "filler").unlink()

    def close(self):
        self.holder.communicate()


class Calendar:
    """The wall clock of commands that get `env`, through libfaketime."""

    def __init__(self, folder):
        self.file = folder / "faketime"
        self.step(0)
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        self.env = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            # With it timed waits end at once, and threads that wait for Python's lock spin.
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def step(self, days):
        write_whole(self.file, b"%+dd\n" % days)


class Watched(LiveReader):
    """A reader that runs for a `with` block, and keeps every frame and count."""

    def __init__(self, url, max_fps=None, **options):
        super().__init__("camera", parse_source(url), max_fps=max_fps, depth=10_000, **options)
        self.frames, self.totals, self.problems = [], Counter(), set()

    def __enter__(self):
        threading.Thread(target=self.run, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def until(self, condition):
        def look():
            status = self.status()
            self.frames += self.take()
            self.totals += Counter(status.dropped, reconnects=status.reconnects)
            self.problems |= {status.problem} - {""}
            return condition()

        return rig.wait_for(look, 60)

    def more(self, count):
        """The next frames."""
        before = len(self.frames)
        self.until(lambda: len(self.frames) >= before + count)
        return self.frames[before : before + count]

    def complains(self, words):
        self.until(lambda: any(words in problem for problem in self.problems))
