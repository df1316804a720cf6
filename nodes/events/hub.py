"""Where the supervisor meets events: every camera's scene, and every way out."""

import logging
from collections import defaultdict, deque
from datetime import datetime
from pathlib import Path

from nodes.config.model import Config, Rule
from nodes.events.delivery import Delivery
from nodes.events.event import Counts, Event, to_json
from nodes.events.mqtt import Arm, Shown
from nodes.events.scene import Scene
from nodes.state.folder import Stored
from nodes.track import MEMORY_SECONDS
from stream.bus import Feed
from stream.messages import CameraStatus, Finished, Message
from stream.results import Result

log = logging.getLogger(__name__)

RECENT_EVENTS = 500


class Events:
    """An observer. All its methods belong on the supervisor's thread."""

    def __init__(self, config: Config, state: Path, feed: Feed | None, on_arm: Arm) -> None:
        """`on_arm` is called from another thread, and perhaps before this returns."""
        self.feed = feed
        self.scenes: dict[str, Scene] = {}
        self.latest: deque[Event] = deque(maxlen=RECENT_EVENTS)
        self.cooldowns = Stored(state / "cooldowns.json", dict[str, datetime], {})
        """When each rule that has one last went off."""
        self.delivery = Delivery(state, on_arm)
        self.config = config
        self.configure(config)
        for name in filter(self._cools_in_real_time, self.cooldowns.value):
            alarm = self.scenes[config.rules[name].camera].alarms[name]
            alarm.before_restart = self.cooldowns.value[name]

    def configure(self, config: Config) -> None:
        for name, rule in self.config.rules.items():
            if name not in config.rules or config.rules[name].camera != rule.camera:
                self.cooldowns.value.pop(name, None)
        self.config = config
        rules: defaultdict[str, dict[str, Rule]] = defaultdict(dict)
        for name, rule in config.rules.items():
            rules[rule.camera][name] = rule
        self.scenes = {name: self.scenes.get(name) or Scene() for name in config.cameras}
        for name, camera in config.cameras.items():
            self.scenes[name].configure(camera, rules[name], config.timezone)
            is_scheduled = any(rule.schedule for rule in rules[name].values())
            if is_scheduled and not (camera.start or camera.source.is_live):
                log.warning("%s has no start time, so its rules ignore their schedules", name)
            if (camera.zones or camera.lines) and (camera.max_fps or 1) < 1 / MEMORY_SECONDS:
                log.warning("%s has too low a max_fps to follow anyone across its places", name)
        self.delivery.configure(Shown(config, self.counts()))

    def observe(self, news: Result | Message) -> None:
        match news:
            case Result(camera=name) if name in self.scenes:
                self._publish(self.scenes[name].update(news))
            case CameraStatus(camera=name, up=False) if name in self.scenes:
                self._publish(self.scenes[name].interrupt())
            case Finished(camera=name) if name in self.scenes:
                self._publish(self.scenes[name].interrupt(ended=True))

    def tick(self) -> None:
        if self.feed:
            self.feed.tend()
        if self.config.outputs.mqtt:
            self.delivery.show(Shown(self.config, self.counts()))

    def zones_of(self, camera: str, track: int) -> frozenset[str]:
        return self.scenes[camera].zones_of(track) if camera in self.scenes else frozenset()

    def recent(self) -> list[Event]:
        """Newest first."""
        return list(self.latest)

    def counts(self) -> dict[str, Counts]:
        return {name: scene.counts() for name, scene in self.scenes.items()}

    def close(self) -> None:
        self.tick()
        self.delivery.close()
        if self.cooldowns.value or self.cooldowns.path.exists():
            self.cooldowns.try_to_save()

    def _cools_in_real_time(self, name: str) -> bool:
        """A file gives the same events each time that it is run."""
        rule = self.config.rules.get(name)
        return bool(
            rule and rule.cooldown_seconds and self.config.cameras[rule.camera].source.is_live
        )

    def _publish(self, events: list[Event]) -> None:
        for event in events:
            self.latest.appendleft(event)
            if event.rule and event.time and self._cools_in_real_time(event.rule):
                self.cooldowns.value[event.rule] = event.time
            if self.feed:
                self.feed.publish("events", event.camera, to_json(event))
            self.delivery.post(event)
