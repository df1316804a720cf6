"""Keeps the receivers that are served in step with the receivers that are configured."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path

from nodes.config.model import Mqtt, Outputs, Webhook
from nodes.events.courier import Courier, Receiver
from nodes.events.event import Event
from nodes.events.mqtt import Arm, Broker, Shown
from nodes.events.outbox import FILE, Outbox
from nodes.events.webhook import Hook

log = logging.getLogger(__name__)

DRAIN_SECONDS, GOODBYE_SECONDS = 0.25, 0.15


def _receivers(outputs: Outputs) -> dict[str, Mqtt | Webhook]:
    """By the names that the outbox knows them by."""
    hooks: dict[str, Mqtt | Webhook] = {f"webhook/{n}": w for n, w in outputs.webhooks.items()}
    return hooks | ({"mqtt": outputs.mqtt} if outputs.mqtt else {})


class Delivery:
    def __init__(self, state: Path, on_arm: Arm) -> None:
        self.state, self.on_arm = state, on_arm
        self.outbox = Outbox(state / FILE)
        self.settings: dict[str, Mqtt | Webhook] = {}
        self.couriers: dict[str, Courier] = {}
        """A removed receiver's stays while it winds up."""
        self.broker: Broker | None = None

    def configure(self, shown: Shown) -> None:
        """A receiver that is changed keeps its waiting events, and one that is removed loses them."""
        outputs = shown.config.outputs
        before, self.settings = self.settings, _receivers(outputs)
        if self.broker and self.broker.settings != outputs.mqtt:
            old, new = self.broker.settings, outputs.mqtt
            self.broker.is_retired = new is None or new.address != old.address
            self.broker = None
        for name, settings in before.items():
            if settings != self.settings.get(name):
                self.couriers[name].stop()
            if name not in self.settings:
                if waiting := len(mailbox := self.outbox.mailbox(name)):
                    log.warning(
                        "%s is removed, with %d events that had not reached it", name, waiting
                    )
                mailbox.clear()
        self.couriers = {name: each for name, each in self.couriers.items() if each.is_alive()}
        for name, settings in self.settings.items():
            if settings != before.get(name):
                receiver, mailbox = self._open(name, settings, shown), self.outbox.mailbox(name)
                self.couriers[name] = Courier(receiver, mailbox, self.couriers.get(name))
        self.show(shown)

    def post(self, event: Event) -> None:
        for name, settings in self.settings.items():
            if event.rule or not (isinstance(settings, Webhook) and settings.rules_only):
                self.couriers[name].mailbox.post(event)

    def show(self, shown: Shown) -> None:
        if self.broker:
            self.broker.shown = shown

    @property
    def waiting(self) -> int:
        return sum(len(each.mailbox) for each in self.couriers.values())

    def drain(self, patience_seconds: float, is_stopped: Callable[[], bool]) -> None:
        """Until no event waits, or none has got through for that long."""
        fewest, deadline = math.inf, 0.0
        while (waiting := self.waiting) and not is_stopped():
            if waiting < fewest:
                fewest, deadline = waiting, time.monotonic() + patience_seconds
            if time.monotonic() > deadline:
                return
            time.sleep(0.01)

    def close(self) -> None:
        last_call = time.monotonic() + DRAIN_SECONDS
        self.drain(DRAIN_SECONDS, lambda: time.monotonic() > last_call)
        for courier in self.couriers.values():
            courier.stop()
        deadline = time.monotonic() + GOODBYE_SECONDS
        for courier in self.couriers.values():
            courier.join(max(deadline - time.monotonic(), 0))
            if waiting := len(courier.mailbox):
                log.warning("%d events have not reached %s", waiting, courier.receiver.label)
        self.outbox.close()

    def _open(self, name: str, settings: Mqtt | Webhook, shown: Shown) -> Receiver:
        if isinstance(settings, Webhook):
            return Hook(name.removeprefix("webhook/"), settings)
        self.broker = Broker(settings, shown, self.state, self.on_arm)
        return self.broker
