"""The MQTT broker as a receiver: events, retained counts and switches, and arming."""

import logging
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from nodes.config.model import Config, Mqtt
from nodes.events.absence import Absence
from nodes.events.courier import ANSWER_SECONDS, Undelivered
from nodes.events.event import Counts, Event, to_json
from nodes.events.topics import HOME_ASSISTANT, Topics, digest
from nodes.state.folder import Stored
from stream.errors import BadInput

log = logging.getLogger(__name__)

KEEPALIVE_SECONDS = 15
BATCH = 500
"""Retained topics that are brought up to date between two events."""

type Arm = Callable[[dict[str, bool]], object]
"""It is told which rules are to be armed, and which disarmed."""


class Shown(NamedTuple):
    config: Config
    counts: dict[str, Counts]


class Connection:
    """One connection, with no thread. A client that reconnected would send again what was under
    way, and not marked late."""

    def __init__(self, settings: Mqtt, topics: Topics, client_id: str) -> None:
        self.client = client = Client(CallbackAPIVersion.VERSION2, client_id)
        self.heard: deque[MQTTMessage] = deque()
        self.answers: list[ReasonCode] = []
        heard, answers = self.heard, self.answers
        client.on_message = lambda _client, _data, message: heard.append(message)
        client.on_connect = lambda _client, _data, _flags, reason, _more: answers.append(reason)
        client.will_set(topics.status, "offline", qos=1, retain=True)
        if settings.user:
            password = settings.password.get_secret_value() if settings.password else None
            client.username_pw_set(settings.user.get_secret_value(), password)
        if settings.tls:
            client.tls_set_context()
        client.connect(*settings.address, KEEPALIVE_SECONDS)
        self._until(client.is_connected)
        client.subscribe([(topic, 1) for topic in (topics.switches, topics.status)])
        if settings.home_assistant:
            client.subscribe(HOME_ASSISTANT, qos=1)

    def publish(self, messages: dict[str, str], *, retain: bool) -> None:
        sent = [
            self.client.publish(topic, payload, qos=1, retain=retain)
            for topic, payload in messages.items()
        ]
        for message in sent:
            if message.rc:
                raise Undelivered("the connection was lost")
            self._until(message.is_published)

    def news(self) -> list[MQTTMessage]:
        """A retained message is an old one. As a command, it would undo every later change."""
        return [each for each in iter(self._next, None) if each.payload and not each.retain]

    def _next(self) -> MQTTMessage | None:
        self._turn(0)
        return self.heard.popleft() if self.heard else None

    def _until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + ANSWER_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                raise TimeoutError
            self._turn(0.1)

    def _turn(self, timeout_seconds: float) -> None:
        """As paho's `loop`, whose `select` fails once the process has a thousand files open."""
        client, link = self.client, self.client.socket()
        if link and not (isinstance(link, ssl.SSLSocket) and link.pending()):
            (waiting := select.poll()).register(
                link, select.POLLIN | select.POLLOUT * client.want_write()
            )
            waiting.poll(1000 * timeout_seconds)
        if client.loop_read() or client.loop_write() or client.loop_misc():
            if self.answers and self.answers[-1].is_failure:
                reason = str(self.answers[-1]).lower()
                raise Undelivered(f"it refused us ({reason}); check the user and password")
            raise Undelivered("the connection was lost")


class Broker:
    def __init__(self, settings: Mqtt, shown: Shown, state: Path, on_arm: Arm) -> None:
        self.settings, self.state, self.on_arm = settings, state, on_arm
        self.address = "{}:{}".format(*settings.address)
        self.label, self.topics = f"MQTT broker {self.address}", Topics(settings.prefix)
        self.connection: Connection | None = None
        self.shown = shown
        """What the retained topics should tell. Any thread may assign it."""
        self.is_retired = False
        """Set before the stop, if this broker is no longer to hold anything of ours."""
        self.rendered: Shown | None = None
        self.discovery: dict[str, str] = {}
        self.wanted: dict[str, str] = {}
        self.held: dict[str, str | None] = {}
        """Every retained topic of ours that the broker may have, and its payload if that is sure."""
        self.ledger: Stored[dict[str, set[str]]] | None = None
        self.absence = Absence()
        self.owed: deque[Event] = deque()
        """To Home Assistant, which is back."""

    def attend(self) -> None:
        connection = self._connect()
        self._hear(connection.news())
        self._render()
        # Home Assistant ignores the events of a service that is not yet online.
        is_online = self.held.get(self.topics.status) == "online"
        self._retain(connection, self.wanted, BATCH if is_online else None)
        while self.owed:
            self._publish(replace(self.owed[0], late=True))
            self.owed.popleft()

    def send(self, event: Event) -> None:
        self._publish(event)
        self.absence.note(event, time.monotonic())

    def hang_up(self) -> None:
        # Without a goodbye, so that the broker publishes the will.
        if self.connection and (link := self.connection.client.socket()):
            link.close()
        self.connection = None

    def close(self) -> None:
        if connection := self.connection:
            try:
                self._render()
                last = {} if self.is_retired else self.wanted | {self.topics.status: "offline"}
                self._retain(connection, last, None)
                connection.client.disconnect()
            finally:
                self.hang_up()

    def _connect(self) -> Connection:
        if self.connection is None:
            # Read only now: the broker before this one has written its last by this time.
            self.ledger = self.ledger or Stored(self.state / "mqtt.json", dict[str, set[str]], {})
            self.held = dict.fromkeys(self.ledger.value.get(self.address, ()))
            # The same id ends a half-dead connection at once, before its will can say "offline".
            client_id = digest(
                socket.gethostname(), str(self.state.resolve()), self.settings.prefix
            )
            self.connection = Connection(self.settings, self.topics, client_id)
            self.absence.suspect(time.monotonic())
        return self.connection

    def _publish(self, event: Event) -> None:
        self._connect().publish({self.topics.event(event): to_json(event).decode()}, retain=False)

    def _hear(self, news: list[MQTTMessage]) -> None:
        statuses = self.topics.status, HOME_ASSISTANT
        if commands := [each for each in news if each.topic not in statuses]:
            self._obey(commands)
        for said in ((each.topic, each.payload) for each in news):
            if said == (self.topics.status, b"offline"):
                # A broker that is stopping tells us our own will, and then this fails.
                self._connect().publish({self.topics.status: "online"}, retain=True)
                log.warning("Another service has left %s; give each its own prefix", self.label)
            elif said == (HOME_ASSISTANT, b"offline"):
                self.absence.begin()
            elif said == (HOME_ASSISTANT, b"online"):
                self.owed += self.absence.end(time.monotonic())

    def _obey(self, commands: list[MQTTMessage]) -> None:
        """All at once, since each edit checks the whole configuration."""
        rules, orders = {self.topics.switch(rule): rule for rule in self.shown.config.rules}, {}
        for command in commands:
            armed = {b"ON": True, b"OFF": False}.get(bytes(command.payload).strip().upper())
            if armed is None or command.topic not in rules:
                log.warning(
                    "cannot arm or disarm by %r: send ON or OFF to a rule's topic", command.topic
                )
            else:
                orders[rules[command.topic]] = armed
        try:
            if orders:
                self.on_arm(orders)
        except (BadInput, OSError) as error:
            log.error("cannot arm or disarm %s: %s", ", ".join(map(repr, orders)), error)

    def _render(self) -> None:
        if (shown := self.shown) == self.rendered:
            return
        config, counts = shown
        if self.settings.home_assistant and (
            not self.rendered or config is not self.rendered.config
        ):
            self.discovery = dict(self.topics.discovery(config))
        states = dict(self.topics.states(config, counts))
        self.wanted, self.rendered = self.discovery | states | {self.topics.status: "online"}, shown

    def _retain(self, connection: Connection, wanted: dict[str, str], limit: int | None) -> None:
        """An empty payload takes a topic off the broker, and its entity out of Home Assistant."""
        if wanted == self.held:
            return
        target = {topic: "" for topic in self.held if topic not in wanted} | wanted
        stale = (pair for pair in target.items() if self.held.get(pair[0]) != pair[1])
        changes = dict(islice(stale, limit))
        self._remember(self.held.keys() | changes.keys())
        connection.publish(changes, retain=True)
        self.held = {topic: text for topic, text in (self.held | changes).items() if text != ""}
        self._remember(set(self.held))

    def _remember(self, topics: set[str]) -> None:
        """So that what leaves the configuration while we are stopped is still taken off."""
        if self.ledger and self.ledger.value.get(self.address) != topics:
            self.ledger.value[self.address] = topics
            self.ledger.try_to_save()
