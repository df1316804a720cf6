"""The real server, site and supervisor in this process, with no worker, so that they start at once."""

import http.client
import json
import tempfile
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from nodes.config.options import Options
from nodes.outputs import Outputs
from nodes.site import Site
from nodes.supervisor.cameras import Cameras
from nodes.supervisor.launch import launch_for
from nodes.supervisor.local import ThisMachine
from nodes.supervisor.loop import Supervisor
from nodes.web.server import Server
from stream.metrics import Metrics

SQUARE = [[0.1, 0.1], [0.9, 0.1], [0.9, 0.9], [0.1, 0.9]]


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def path(*segments):
    return "/api/" + "/".join(quote(str(each), safe="") for each in segments)


def send(port, method, target, body=None, *, token=None, headers=None, tls=None):
    connection = (
        http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=tls)
        if tls
        else http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    )
    headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    with closing(connection):
        connection.request(method, target, data, headers)
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


class Web(ExitStack):
    def __init__(self, folder, config=None):
        super().__init__()
        self.file, self.state = folder / "svp.yaml", folder / "state"
        self.state.mkdir(0o700, exist_ok=True)
        if config is not None:
            self.write(config)
        options = Options(config=self.file, state=self.state, listen="127.0.0.1:0", adapt=False)
        file = options.read()
        server = Server(options.listen, file.access.tls)
        self.port, self.site = server.listener.getsockname()[1], Site(options, file, self.state)
        outputs = self.enter_context(closing(Outputs(self.site, self.state, None)))
        cameras = Cameras(options, {}, self.state, "base", Metrics())
        cameras.want(self.site.config.cameras)
        private = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.supervisor = Supervisor(
            ThisMachine(launch_for(options, self.site.file, private, {}), []), cameras, None
        )
        outputs.attach(self.supervisor)
        server.start(self.site, self.supervisor, outputs.events)
        thread = threading.Thread(
            target=self.supervisor.run, kwargs={"live": True, "duration_seconds": None}
        )
        thread.start()
        self.callback(thread.join)
        self.callback(self.supervisor.stopping.set)
        self.callback(server.close)

    def write(self, config):
        self.file.write_text(json.dumps(config, ensure_ascii=False))

    def __call__(self, method, target, body=None, **options):
        return send(self.port, method, target, body, **options)

    def ask(self, action):
        return self.supervisor.call(action).result(60)

    def tell(self, *news):
        """As if a worker had said it."""
        observers = self.supervisor.observers
        self.ask(lambda: [observer.observe(each) for each in news for observer in observers])
