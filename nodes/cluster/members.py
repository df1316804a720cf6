"""The machines that Ray lists, and what to ask Ray for so that all their CPUs are used."""

import logging
import math
import threading
import time
from contextlib import suppress
from typing import Any

import ray
from msgspec.structs import replace
from ray.exceptions import RayError

from nodes.cluster.actor import Actor, Terms
from nodes.cluster.relay import Relay
from nodes.machine import ONE_THREAD, worker_threads
from nodes.supervisor.children import SILENT_SECONDS
from nodes.supervisor.machines import Role
from stream.errors import Failure
from stream.messages import Launch, encode

log = logging.getLogger(__name__)

ADAPT_RESOURCE = "adaptnet"
LIVE_BATCH_SECONDS, FILE_BATCH_SECONDS = 0.02, 0.1
LISTING_SECONDS = 1
LOST_SECONDS = 30
"""After a minute without its head, Ray would end this process with no stop."""
NO_CPU = "no machine of the cluster offers a CPU; add one with `ray start`"


class Cluster:
    uplink = "inproc://cluster"
    patience_seconds: float = SILENT_SECONDS + 1
    """Silence is all that a machine without power gives, and there are others to turn to."""

    def __init__(self, launch: Launch, terms: Terms, files: int | None) -> None:
        """`files` is how many there are, in a run of nothing else."""
        self.launch, self.terms, self.files = launch, terms, files
        self.closing = threading.Event()
        self.unanswered_since = self.empty_since = math.inf
        self._list_machines()
        threading.Thread(target=self._keep_listing, name="cluster", daemon=True).start()

    @property
    def shares(self) -> list[int]:
        """A service waits for machines to come back. Files do not, and nothing outlives the head."""
        if time.monotonic() - self.unanswered_since > LOST_SECONDS:
            raise Failure("the cluster's head is gone; start it, and then svp again")
        if self.files and time.monotonic() - self.empty_since > LOST_SECONDS:
            raise Failure(NO_CPU)
        return self.listed

    def start(self, role: Role, name: str, threads: int) -> Relay:
        wishes, needs = (
            (self._worker_wishes(threads), f"{threads} CPU{'s' * (threads > 1)}")
            if role == "worker"
            else ({"num_cpus": 0, "resources": {ADAPT_RESOURCE: 1}}, f"an {ADAPT_RESOURCE}")
        )
        # Ray's own is 15, at which any other program would starve the cameras.
        niceness = 0 if role == "worker" else self.launch.adapt_niceness
        environment = ONE_THREAD | {"RAY_worker_niceness": str(niceness)}
        actor = ray.remote(Actor).options(
            max_concurrency=3,  # A report, orders, and a stop.
            enable_task_events=False,
            runtime_env={"env_vars": environment},
            **wishes,
        )
        launch = encode(replace(self.launch, name=name, threads=threads))
        batch_seconds = FILE_BATCH_SECONDS if self.files else LIVE_BATCH_SECONDS

        def create() -> Any:
            self.terms.mark()
            return actor.remote(role, launch, self.terms, batch_seconds)

        return Relay(name, needs, self.uplink, create)

    def close(self) -> None:
        self.closing.set()

    def _worker_wishes(self, threads: int) -> dict[str, Any]:
        """A worker of another size would leave a gap on a machine, and somebody else no room."""
        others = ",".join(node for node, size in self.sizes.items() if size != threads)
        selector = {"ray.io/node-id": f"!in({others})"} if others else None
        return {"num_cpus": threads, "label_selector": selector}

    def _list_machines(self) -> None:
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        alive = {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}
        cpus = {node: int(has["CPU"]) for node, has in alive.items() if has.get("CPU", 0) >= 1}
        self.sizes = {node: min(worker_threads(self.files, count)) for node, count in cpus.items()}
        self.listed = [size for node, size in self.sizes.items() for _ in range(cpus[node] // size)]
        self.offers_adaptation = any(ADAPT_RESOURCE in has for has in alive.values())

    def _keep_listing(self) -> None:
        while not self.closing.wait(LISTING_SECONDS):
            self.unanswered_since = min(self.unanswered_since, time.monotonic())
            with suppress(RayError):  # The workers carry on while the head is away.
                self._list_machines()
                self.unanswered_since = math.inf
            if self.listed:
                self.empty_since = math.inf
            elif self.empty_since == math.inf:
                log.error("%s", NO_CPU)
                self.empty_since = time.monotonic()
