"""The supervisor's side of Ray. The module `ray` is a stand-in, so nothing of it is started."""

import math
import sys
import time
from contextlib import ExitStack, closing
from importlib import import_module
from queue import Empty, SimpleQueue
from types import SimpleNamespace
from unittest.mock import patch
from uuid import uuid4

import msgspec
import pytest

from nodes.cluster.batches import Report
from nodes.supervisor.machines import Usage
from stream.bus import Inbox
from stream.errors import Failure
from stream.messages import Heartbeat, Refused
from tests.rig import wait_for


class RayError(Exception):
    pass


class GetTimeoutError(RayError):
    pass


class RayActorError(RayError):
    def __init__(self, *, actor_init_failed):
        self.actor_init_failed = actor_init_failed


class Ray:
    """A call is a queue that gets its answer, and an answer that is an error is raised."""

    def __init__(self):
        self.killed, self.listing, self.failures = [], [], 0

    def get(self, call, timeout):
        try:
            return self._given(call.get(timeout=timeout))
        except Empty:
            raise GetTimeoutError from None

    def kill(self, actor):
        self.killed.append(actor)

    def nodes(self):
        return self._given(self.listing)

    def _given(self, answer):
        if isinstance(answer, Exception):
            self.failures += 1
            raise answer
        return answer


@pytest.fixture
def ray():
    """Each test imports its own copy of the modules that use it."""
    with patch.dict(sys.modules, {"ray": Ray(), "ray.exceptions": sys.modules[__name__]}):
        yield sys.modules["ray"]


def method(*answers):
    call = SimpleQueue()
    for answer in answers:
        call.put(answer)
    return SimpleNamespace(remote=lambda: call)


@pytest.fixture
def start(ray):
    """A relay whose actor gives these reports and then falls silent, and the supervisor's inbox."""
    with ExitStack() as stack:

        def start(*reports):
            actor = SimpleNamespace(host=method("there"), report=method(*reports))
            inbox = stack.enter_context(closing(Inbox(f"inproc://{uuid4()}")))
            relay = import_module("nodes.cluster.relay").Relay(
                "worker-0", "1 CPU", inbox.endpoint, lambda: actor
            )
            stack.callback(relay.kill)
            return relay, inbox

        yield start


def report(*messages, is_last=False):
    return msgspec.msgpack.encode(Report(list(messages), time.monotonic(), Usage(), is_last))


@pytest.mark.parametrize(
    "answer",
    [report()[:-1], report({"type": "OfANewerRelease"}), RayActorError(actor_init_failed=True)],
    ids=["torn", "unknown message", "no such class"],
)
def test_an_actor_that_cannot_be_understood_is_refused_with_the_cure(ray, start, answer):
    relay, inbox = start(answer)
    assert wait_for(lambda: relay.ending) == "was lost on there"
    refusal = inbox.receive(10)
    assert refusal.child == "worker-0" and "install the supervisor's release" in refusal.error
    relay.kill()
    assert wait_for(lambda: ray.killed) == [relay.actor]


@pytest.mark.parametrize(
    ("last", "ending"),
    [(report(is_last=True), "ended"), (RayActorError(actor_init_failed=False), "was lost")],
    ids=["ends", "dies"],
)
def test_an_actor_that_ends_or_dies_is_heard_out_and_not_blamed(start, last, ending):
    relay, inbox = start(
        report(Heartbeat("worker-0")), report(Refused("worker-0", "no room")), last
    )
    assert wait_for(lambda: relay.ending) == f"{ending} on there"
    assert [inbox.receive(10), inbox.receive(10), inbox.receive(0)] == [
        Heartbeat("worker-0"),
        Refused("worker-0", "on there, no room"),
        None,
    ]


@pytest.fixture
def members(ray):
    ray.listing = [
        {"NodeID": name, "Alive": name == "a", "Resources": {"CPU": 1.0}} for name in "ab"
    ]
    members = import_module("nodes.cluster.members")
    members.LISTING_SECONDS = 0.01
    return members


def test_a_service_waits_for_machines_to_come_back_and_files_do_not(ray, members):
    with (
        closing(members.Cluster(None, None, files=None)) as service,
        closing(members.Cluster(None, None, files=1)) as files,
    ):
        assert service.shares == files.shares == [1]
        ray.listing = []
        for cluster in (service, files):
            wait_for(lambda cluster=cluster: cluster.empty_since < math.inf)
            cluster.empty_since -= members.LOST_SECONDS
        assert service.shares == []
        with pytest.raises(Failure, match="offers a CPU"):
            assert files.shares


def test_the_workers_carry_on_without_the_head_but_not_for_long(ray, members):
    with closing(members.Cluster(None, None, files=None)) as cluster:
        ray.listing = RayError()
        wait_for(lambda: ray.failures)
        assert cluster.shares == [1]
        members.LOST_SECONDS = 0
        with pytest.raises(Failure, match="head is gone"):
            assert cluster.shares
