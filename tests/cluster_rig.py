"""A Ray cluster whose machines are groups of processes, cut off from every network.

Ray asks cloud providers' metadata addresses who they are, whatever it is told. So it is started
only in a network namespace with nothing but loopback, and in a PID namespace, which ends with us.
"""

import json
import os
import re
import secrets
import socket
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

from engines.parts import NAMES
from engines.weights import Weights
from nodes.state.heads import Heads
from stream.messages import Packed, Update
from tests import rig

RAY = Path(sys.executable).with_name("ray")
ADDRESS = "127.0.0.1:6379"


def isolated(*command):
    """The command line that runs `command` where loopback is the only interface."""
    unshare = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc".split()  # noqa: SIM905
    script = f'{rig.program("ip")} link set lo up && "$@"; exit $?'  # The shell reaps orphans.
    return [*unshare, "sh", "-c", script, "sh", *map(str, command)]


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


class Machine:
    """It has a monotonic clock of its own, and does not see what is in the folders `hidden`."""

    def __init__(self, options, log, env, *, hidden=(), clock_seconds=0):
        assert is_isolated(), "Ray must not be started where it could reach a network"
        mounts = "".join(f"mount -t tmpfs none '{folder}' && " for folder in hidden)
        own = ["unshare", "--mount", "--time", f"--monotonic={clock_seconds}", "--fork"]
        start = [RAY, "start", "--block", "--disable-usage-stats", "--object-store-memory=80000000"]
        command = [*own, "sh", "-c", mounts + 'exec "$@"', "sh", *start, *options]
        with log.open("w") as file:
            self.process = psutil.Popen(
                command, stdout=file, stderr=file, env=env | {"PYTHONUNBUFFERED": "1"}, cwd="/"
            )
        self.log, self.known = log, set()

    def wait(self):
        rig.wait_for(lambda: "--block" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    @property
    def processes(self):
        with suppress(psutil.NoSuchProcess):
            self.known |= {self.process, *self.process.children(recursive=True)}
        return self.known

    def actors(self):
        found = []
        for process in self.processes:
            with suppress(psutil.Error):
                found += [process] * "".join(process.cmdline()).startswith("ray::Actor")
        return found

    def freeze(self):
        """As when the power fails: no connection is closed, and nothing answers."""
        self._to_all(psutil.Process.suspend)

    def kill(self):
        self.freeze()
        self._to_all(psutil.Process.kill)
        self.process.wait()

    def _to_all(self, action):
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                action(process)


class Listener(threading.Thread):
    """Keeps every result on a service's feed, by camera, with the time at which it came."""

    def __init__(self, service):
        super().__init__(daemon=True)
        self.service, self.results, self.closed = service, defaultdict(list), threading.Event()
        self.start()

    def run(self):
        with self.service.subscribed("results/") as feed:
            while not self.closed.is_set():
                if feed.poll(100):
                    result = json.loads(feed.recv_multipart()[1])
                    self.results[result["camera"]].append(result | {"came": time.monotonic()})

    def since(self, moment, camera):
        return [result for result in self.results[camera] if result["came"] > moment]

    def close(self):
        self.closed.set()
        self.join()


def workers_of(service):
    """The worker that each camera last went to."""
    return dict(re.findall(r"(\S+) goes to (\S+)", service.log))


def store_bag_head(state, camera):
    """A frozen head to which everything is a bag, so that every result shows whether it serves."""
    *layers, bias = Weights().head("parser")
    is_bag = np.arange(len(bias)) * len(NAMES) // len(bias) == NAMES.index("bag")
    weights = list(map(Packed.of, [*layers, (bias + 100 * is_bag).astype(np.float32)]))
    heads = Heads(state, camera, Weights().digest())
    heads.record(
        Update(camera=camera, network="parser", outcome="accepted", heads={"parser": weights})
    )
    heads.freeze(True)


def shows_bag_head(results):
    parts = [person["parts"] for r in results for person in r["people"] if person.get("parts")]
    return bool(parts) and all(each.get("bag", {}).get("share", 0) > 0.5 for each in parts)


class Cluster(ExitStack):
    """With token authentication on. `env` is what `svp run` needs to join it."""

    def __init__(self):
        super().__init__()
        # Ray's sockets go in here, and a socket's path must be short.
        self.folder = Path(
            self.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir="/tmp"))
        )
        (self.folder / "token").write_text(secrets.token_hex(32))
        self.env = os.environ | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(self.folder / "token"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": str(self.folder),
        }
        self.machines = []

    def add(self, cpus, *, adapts=False, **differences):
        """The first machine is the head."""
        head = ["--head", "--port=6379", "--include-dashboard=false"]
        options = [f"--address={ADDRESS}"] if self.machines else head
        options += [f"--num-cpus={cpus}", f"--resources={json.dumps({'adaptnet': int(adapts)})}"]
        log = self.folder / f"machine-{len(self.machines)}.log"
        self.machines.append(machine := Machine(options, log, self.env, **differences))
        self.callback(machine.kill)
        return machine.wait()

    def svp(self, *arguments, **options):
        return rig.svp("run", "--cluster", ADDRESS, *arguments, **{"env": self.env} | options)

    def logs(self):
        """All that Ray has written."""
        return b"".join(path.read_bytes() for path in self.folder.rglob("*") if path.is_file())

    def service(self, folder, *arguments):
        return rig.Service(folder, "--cluster", ADDRESS, *arguments, env=self.env)
