"""What is published on which MQTT topic, Home Assistant's discovery included."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from nodes.config.model import Config
from nodes.events.event import Counts, Event
from stream.names import escaped

HOME_ASSISTANT = "homeassistant/status"
"""Where it says that it has come or gone."""
CONNECTIVITY = {"device_class": "connectivity", "payload_on": "online", "payload_off": "offline"}
EVENT_TEMPLATE = "{{ dict(value_json, event_type=value_json.event) | tojson }}"


def digest(*names: str) -> str:
    """Home Assistant's ids allow few characters, and two names must never share one."""
    return "svp_" + hashlib.sha256(json.dumps(names).encode()).hexdigest()[:16]


class Topics:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.status, self.switches = self._of("status"), f"{prefix}/rules/+/armed/set"

    def event(self, event: Event) -> str:
        return self._of("events", event.camera, *([event.rule] if event.rule else []))

    def switch(self, rule: str) -> str:
        return self._of("rules", rule, "armed", "set")

    def states(self, config: Config, counts: dict[str, Counts]) -> Iterator[tuple[str, str]]:
        for camera, its in counts.items():
            yield self._of("cameras", camera, "status"), "online" if its.up else "offline"
            for zone, count in its.zones.items():
                # Home Assistant shows the text "None" as unknown.
                yield self._of("cameras", camera, "zones", zone), str(count)
            for line, crossings in its.lines.items():
                yield self._of("cameras", camera, "lines", line, "left"), str(crossings.left)
                yield self._of("cameras", camera, "lines", line, "right"), str(crossings.right)
        for name, rule in config.rules.items():
            yield self._of("rules", name, "armed"), "ON" if rule.armed else "OFF"

    def discovery(self, config: Config) -> Iterator[tuple[str, str]]:
        for name, camera in config.cameras.items():
            status = self._of("cameras", name, "status")
            yield self._entity("binary_sensor", name, "camera", status, CONNECTIVITY)
            for zone in camera.zones:
                topic = self._of("cameras", name, "zones", zone)
                yield self._sensor(name, f"{zone} people", topic, "measurement")
            for line in camera.lines:
                for side in ("left", "right"):
                    topic = self._of("cameras", name, "lines", line, side)
                    yield self._sensor(name, f"{line} to the {side}", topic, "total_increasing")
        for name, rule in config.rules.items():
            armed, events = self._of("rules", name, "armed"), self._of("events", rule.camera, name)
            switch = {"command_topic": self.switch(name)}
            event = {"event_types": [rule.event], "value_template": EVENT_TEMPLATE}
            yield self._entity("switch", rule.camera, f"{name} armed", armed, switch)
            yield self._entity("event", rule.camera, name, events, event)

    def _sensor(self, camera: str, name: str, topic: str, state_class: str) -> tuple[str, str]:
        availability = [{"topic": self.status}, {"topic": self._of("cameras", camera, "status")}]
        fields = {
            "state_class": state_class,
            "unit_of_measurement": "people",
            "availability": availability,
            "availability_mode": "all",
        }
        return self._entity("sensor", camera, name, topic, fields)

    def _entity(
        self, component: str, camera: str, name: str, topic: str, fields: dict[str, Any]
    ) -> tuple[str, str]:
        entity = {
            "name": name,
            "unique_id": digest(topic),
            "state_topic": topic,
            "qos": 1,
            "availability": [{"topic": self.status}],
            "device": {"identifiers": [digest(self.prefix, camera)], "name": camera},
            "origin": {"name": "svp-stream"},
        }
        return f"homeassistant/{component}/{digest(topic)}/config", json.dumps(entity | fields)

    def _of(self, *levels: str) -> str:
        """Brokers cut off a client whose topic holds a control character or a non-character."""
        path = "/".join(map(escaped, levels))
        return f"{self.prefix}/" + "".join(c if c.isprintable() else quote(c) for c in path)
