"""A camera whose people are placed by the test, and real receivers on loopback."""

import json
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from nodes.config.model import Config
from nodes.events.hub import Events
from stream.results import PartShare, Person, Result
from tests import rig

MONDAY_NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
BAY = [(0.5, 0), (1, 0), (1, 1), (0.5, 1)]
GATE = [(0.5, 0.2), (0.5, 0.8)]
"""It points down the picture, so its left is where the bay is."""
IN, OUT = (0.7, 0.5), (0.3, 0.5)


def config(*, camera="yard", zones=None, lines=None, rules=None, **rest):
    zones = {"bay": BAY} if zones is None else zones
    rules = {n: {"camera": camera, "place": "bay", **r} for n, r in (rules or {}).items()}
    cameras = {camera: {"url": "rtsp://127.0.0.1:1/", "zones": zones, "lines": lines or {}}}
    return Config.model_validate({"cameras": cameras, "rules": rules, **rest})


def person(track, x, y, top=None, *, width=1000):
    box = (width * x - 30, 1000 * y - 200, width * x + 30, 1000 * y)
    parts = {"upper-clothes": PartShare(0.4, top)}
    worn = {"parts": parts, "upper_colors": top and {top: 1}}
    return Person(track=track, box=box, score=1, mask="", mask_box=box, small=False, **worn)


class Stage:
    def __init__(self, state, start=MONDAY_NOON, width=1000, **settings):
        self.width, self.orders = width, []
        self.camera, self.start = settings.get("camera", "yard"), start
        self.events = Events(config(**settings), state, None, self.orders.append)
        self.frame, self.seconds, self.origin, self.read = 0, 0.0, 0.0, set()

    def show(self, seconds, people=None, fps=10):
        """Holds {track: (x, y) or (x, y, top's colour)} still. Returns the news."""
        for _ in range(round(seconds * fps)):
            self.frame, self.seconds = self.frame + 1, self.seconds + 1 / fps
            result = Result(
                camera=self.camera,
                frame=self.frame,
                pts_seconds=self.seconds - self.origin,
                time=self.start and self.start + timedelta(seconds=self.seconds),
                width=self.width,
                height=1000,
                people=[
                    person(track, *place, width=self.width)
                    for track, place in (people or {}).items()
                ],
            )
            self.events.observe(result)
        self.events.tick()
        return self.news()

    def news(self):
        new = [event for event in reversed(self.events.recent()) if event.id not in self.read]
        self.read |= {event.id for event in new}
        return new

    @property
    def counts(self):
        return self.events.counts()[self.camera]


class Listener:
    """A web server that answers with `status`, once `free` is set."""

    def __init__(self, tls=None):
        self.status, self.free = 200, threading.Event()
        self.requests, self.events = [], []
        self.free.set()
        listener = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                listener.requests.append((self.path, self.headers))
                listener.free.wait()
                if (status := listener.status) == 200:
                    listener.events.append(event)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.free.set()
        self.server.shutdown()
        self.server.server_close()


class Mosquitto:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, rig.free_port(), None
        self.settings = {"host": "127.0.0.1", "port": self.port}

    def start(self, *lines):
        """It keeps sessions and retained topics through a restart."""
        settings = [
            f"listener {self.port} 127.0.0.1",
            "user root",  # Started by root, it would become a user who cannot write the folder.
            "persistence true",
            f"persistence_location {self.folder}/",
            *(lines or ["allow_anonymous true"]),
        ]
        (path := self.folder / "mosquitto.conf").write_text("\n".join(settings) + "\n")
        command = [rig.program("mosquitto"), "-c", path]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        rig.wait_for(lambda: rig.accepts(self.port), 20)

    def close(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    @contextmanager
    def watched(self):
        """A client with the latest payload of each topic in `held`, and the `events` in order."""
        client = Client(CallbackAPIVersion.VERSION2, "watcher", clean_session=False)
        client.held, client.events, subscribed = {}, [], threading.Event()

        def note(_client, _data, message):
            if "/events/" in message.topic:
                client.events.append((message.topic, json.loads(message.payload)))
            else:
                held = client.held | {message.topic: message.payload.decode()}
                client.held = {topic: text for topic, text in held.items() if text}

        client.on_message, client.on_subscribe = note, lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        try:
            assert subscribed.wait(20)
            yield client
        finally:
            client.disconnect()
