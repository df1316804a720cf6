"""Events on their way to a real web server, a real broker and the ZeroMQ feed."""

import json
import logging
import math
import resource
import select
import shutil
import socket
import sqlite3
import ssl
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import jinja2
import psutil
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from paho.mqtt.client import topic_matches_sub

from nodes.commands.run import run
from nodes.config.model import Config
from nodes.config.options import Options
from nodes.events import mqtt, outbox, webhook
from nodes.events.absence import Absence
from nodes.events.event import Event
from nodes.events.hub import Events
from nodes.events.outbox import Outbox
from nodes.events.topics import Topics
from stream.bus import Feed
from stream.errors import BadInput, Failure
from stream.messages import CameraStatus
from tests import rig
from tests.events_rig import GATE, IN, OUT, Listener, Mosquitto, Stage, config
from tests.rig import wait_for
from tests.sightings_rig import sighting, stored

STORED = Path(__file__).with_name("stored")
ENTER = {"in": {"event": "enter"}}
NASTY = '<b>"../#+=\x85'


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def stage(tmp_path, keep):
    def build(**settings):
        built = Stage(tmp_path, **settings)
        keep(built.events)
        return built

    return build


@pytest.fixture
def broker(tmp_path_factory, keep):
    return keep(Mosquitto(tmp_path_factory.mktemp("broker")))


def hooks(**urls):
    return {"webhooks": {name: {"url": url} for name, url in urls.items()}}


def visit(yard, *tracks):
    """The ids of the rule's events."""
    return [e.id for track in tracks for e in yard.show(1, {track: IN}) if e.rule]


def event(frame):
    return Event(event="enter", camera="c", place="p", time=None, frame=frame, pts_seconds=0)


def marks(events):
    return [(each["id"], each["late"]) for each in events]


def test_a_webhook_gets_the_events_it_asked_for(stage, keep):
    some, every = keep(Listener()), keep(Listener())
    outputs = hooks(some=some.url.replace("//", "//me:p%40ss@") + "/a b/é?key=1%2F")
    outputs["webhooks"]["every"] = {"url": every.url, "rules_only": False}
    yard = stage(rules=ENTER, outputs=outputs)
    events = yard.show(1, {1: (*IN, "red")})
    wait_for(lambda: len(every.events) == 3 and some.events)
    assert [each["id"] for each in every.events] == [each.id for each in events]
    expected = {"schema": 1, "rule": "in", "upper": "red", "time": "2026-03-02T12:00:00.600000Z"}
    assert expected.items() <= some.events[0].items()
    [(path, headers)] = some.requests
    assert (path, headers["Authorization"]) == ("/a%20b/%C3%A9?key=1%2F", "Basic bWU6cEBzcw==")
    assert headers["Idempotency-Key"] == events[-1].id


def test_a_receiver_that_hangs_holds_up_no_other(stage, keep):
    stuck, well = keep(Listener()), keep(Listener())
    stuck.free.clear()
    yard = stage(rules=ENTER, outputs=hooks(stuck=stuck.url, well=well.url))
    ids = visit(yard, 1, 2, 3)
    wait_for(lambda: len(well.events) == 3)
    assert stuck.events == []
    stuck.free.set()
    wait_for(lambda: len(stuck.events) >= 3)
    assert list(dict(marks(stuck.events))) == ids


@pytest.mark.parametrize("status", [503, 307])
def test_a_failing_webhook_gets_what_it_missed_and_its_url_stays_secret(
    stage, keep, caplog, status
):
    caplog.set_level(logging.DEBUG)
    hook = keep(Listener())
    hook.status = status
    yard = stage(rules=ENTER, outputs=hooks(h=hook.url.replace("//", "//me:SECRET@") + "/SECRET"))
    missed = visit(yard, 1, 2, 3)
    wait_for(lambda: f"webhook h ({hook.url}) is down" in caplog.text)
    hook.status = 200
    wait_for(lambda: len(hook.events) == 3)
    fresh = visit(yard, 4)
    wait_for(lambda: len(hook.events) == 4)
    assert marks(hook.events) == [*((each, True) for each in missed), (fresh[0], False)]
    assert {path for path, _ in hook.requests} == {"/SECRET"}
    assert "SECRET" not in caplog.text


def test_an_event_that_is_refused_does_not_block_the_next(stage, keep, caplog):
    hook = keep(Listener())
    hook.status = 400
    yard = stage(rules=ENTER, outputs=hooks(h=hook.url))
    visit(yard, 1)
    wait_for(lambda: "refused an event" in caplog.text)
    hook.status = 200
    ids = visit(yard, 2)
    assert wait_for(lambda: hook.events)[0]["id"] == ids[0]


def test_missed_events_outlast_restarts_and_follow_a_corrected_url(stage, keep, tmp_path):
    hook, wrong = keep(Listener()), keep(Listener())
    wrong.status = 404
    first = stage(rules=ENTER, outputs=hooks(h=f"{wrong.url}/SECRET"))
    ids = visit(first, 1, 2)
    first.events.close()
    stage().events.close()
    saved = tmp_path / "outbox.sqlite"
    assert saved.stat().st_mode & 0o777 == 0o600
    assert b"SECRET" not in saved.read_bytes()
    second = stage(rules=ENTER, outputs=hooks(h=wrong.url))
    second.events.configure(config(rules=ENTER, outputs=hooks(h=hook.url)))
    second.events.delivery.drain(60, lambda: False)
    assert marks(hook.events) == [(each, True) for each in ids]
    second.events.close()
    assert ids[0].encode() not in saved.read_bytes()


@pytest.mark.parametrize("running", [True, False])
def test_deleting_sightings_erases_their_waiting_events(stage, keep, tmp_path, running):
    hook, camera = keep(Listener()), 'gård "2"'
    hook.status = 503
    settings = {"camera": camera, "rules": ENTER, "outputs": hooks(h=hook.url)}
    yard, saved = stage(**settings), tmp_path / "outbox.sqlite"
    first, erased, held, last = visit(yard, 1, 2, 3, 4)
    wait_for(lambda: last.encode() in saved.read_bytes())
    people = [sighting(1), sighting(2, camera=camera), sighting(3, camera=camera)]
    (store := stored(tmp_path, people)).hold([3], "a test")
    if not running:
        yard.events.close()
    store.delete([1, 2, 3], "a test")
    assert erased.encode() not in saved.read_bytes()
    yard = yard if running else stage(**settings)
    wait_for(lambda: len(yard.events.delivery.outbox.mailbox("webhook/h")) == 3)
    hook.status = 200
    wait_for(lambda: len(hook.events) == 3)
    assert [each["id"] for each in hook.events] == [first, held, last]
    yard.events.close()
    assert not keep(Outbox(saved)).mailbox("webhook/h")


def test_a_removed_webhook_loses_its_events(stage, keep):
    hook, wrong = keep(Listener()), keep(Listener())
    wrong.status = 500
    yard = stage(rules=ENTER, outputs=hooks(h=wrong.url))
    visit(yard, 1)
    yard.events.configure(config(rules=ENTER))
    yard.events.configure(config(rules=ENTER, outputs=hooks(h=hook.url)))
    ids = visit(yard, 2)
    assert wait_for(lambda: hook.events)[0]["id"] == ids[0]


@given(st.lists(st.sampled_from(["post", "post", "post", "deliver", "restart"]), max_size=14))
def test_the_outbox_is_a_bounded_queue_through_any_restarts(tmp_path_factory, steps):
    path, expected = tmp_path_factory.mktemp("outbox") / "outbox.sqlite", []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outbox, "MAX_EVENTS", 3)
        box = Outbox(path)
        for frame, step in enumerate([*steps, "restart"]):
            if step == "post":
                expected = [*expected, event(frame)][-3:]
                box.mailbox("r").post(expected[-1])
            elif step == "restart":
                box.close()
                box = Outbox(path)
            elif expected:
                box.mailbox("r").remove(box.mailbox("r").oldest(0))
                del expected[0]
            assert [letter.event for letter in box.mailbox("r").letters] == expected
        box.close()


def test_the_outbox_catches_up_once_it_can_write_again(tmp_path, keep, caplog):
    box = keep(Outbox(tmp_path / "outbox.sqlite"))
    other = keep(sqlite3.connect(box.path, timeout=30))
    other.execute("BEGIN EXCLUSIVE")
    box.mailbox("r").post(event(1))
    wait_for(lambda: "cannot write" in caplog.text)
    assert box.mailbox("r").oldest(0).event.frame == 1
    other.rollback()
    wait_for(lambda: other.execute("SELECT * FROM letters").fetchall())


def test_stored_samples_open_and_other_files_are_refused(tmp_path, keep):
    path = Path(shutil.copy(STORED / "outbox-1.sqlite", tmp_path))
    with closing(Outbox(path)) as box:
        assert [each.event.event for each in box.mailbox("mqtt").letters] == [
            "enter",
            "count",
            "enter",
        ]
        assert box.mailbox("webhook/alarm").oldest(0).event.upper == "red"
    keep(sqlite3.connect(path)).execute("PRAGMA user_version = 2")
    with pytest.raises(BadInput, match="format 2"):
        Outbox(path)
    path.write_text("not a database" * 100)
    with pytest.raises(BadInput, match="remove it"):
        Outbox(path)


def entities(watcher):
    found = [json.loads(text) for topic, text in watcher.held.items() if topic.endswith("/config")]
    return {entity["name"]: entity for entity in found}


def test_home_assistant_finds_counts_events_and_a_switch_whatever_the_names(stage, broker):
    broker.start()
    settings = {"camera": NASTY, "lines": {"gate": GATE}, "outputs": {"mqtt": broker.settings}}
    with broker.watched() as watcher:
        watcher.publish(Topics("svp").switch(NASTY), "ON", 1, retain=True).wait_for_publish()
        yard = stage(**settings, rules={NASTY: {"event": "enter"}})
        wait_for(lambda: watcher.held.get("svp/status") == "online")
        found = entities(watcher)

        def state(name):
            return watcher.held[found[name]["state_topic"]]

        assert {entity["device"]["name"] for entity in found.values()} == {NASTY}
        assert len({entity["unique_id"] for entity in found.values()}) == 6
        yard.show(1, {1: OUT})
        yard.show(1, {1: IN})
        wait_for(lambda: state("bay people") == state("gate to the left") == "1")
        assert {watcher.held[a["topic"]] for a in found["bay people"]["availability"]} == {"online"}
        wait_for(lambda: len(watcher.events) == 4)
        fired = dict(watcher.events)[found[NASTY]["state_topic"]]
        rendered = json.loads(
            jinja2.Template(found[NASTY]["value_template"]).render(value_json=fired)
        )
        assert [rendered["event_type"], rendered["rule"]] == [*found[NASTY]["event_types"], NASTY]

        for payload in ("maybe", "OFF"):
            watcher.publish(found[f"{NASTY} armed"]["command_topic"], payload)
        assert wait_for(lambda: yard.orders) == [{NASTY: False}]
        yard.events.configure(config(**settings, rules={NASTY: {"event": "enter", "armed": False}}))
        yard.events.observe(CameraStatus(camera=NASTY, up=False))
        yard.events.tick()
        wait_for(lambda: (state(f"{NASTY} armed"), state("bay people")) == ("OFF", "None"))
        assert state("camera") == found["camera"]["payload_off"]
        yard.events.close()
        wait_for(lambda: watcher.held["svp/status"] == "offline")


def test_what_leaves_the_configuration_leaves_the_broker(stage, broker, tmp_path):
    broker.start()
    outputs = {"mqtt": broker.settings}
    with broker.watched() as watcher:
        yard = stage(lines={"gate": GATE}, rules=ENTER, outputs=outputs)
        wait_for(lambda: len(entities(watcher)) == 6)
        yard.events.configure(config(rules=ENTER, outputs=outputs))
        wait_for(lambda: entities(watcher).keys() == {"camera", "bay people", "in", "in armed"})
        yard.events.close()
        wait_for(lambda: watcher.held["svp/status"] == "offline")
        wait_for(lambda: not yard.events.delivery.couriers["mqtt"].is_alive())
        yard = stage(outputs=outputs)
        wait_for(lambda: entities(watcher).keys() == {"camera", "bay people"})
        yard.events.configure(config(outputs={"mqtt": broker.settings | {"prefix": "a/b"}}))
        wait_for(lambda: {t.split("/")[0] for t in watcher.held} == {"a", "homeassistant"})
        yard.events.configure(Config())
        wait_for(lambda: watcher.held == {})


def test_a_stored_list_of_topics_is_taken_off_the_broker(stage, broker, tmp_path):
    broker.start()
    sample = (STORED / "mqtt-1.json").read_text()
    (tmp_path / "mqtt.json").write_text(sample.replace(":1883", f":{broker.port}"))
    with broker.watched() as watcher:
        watcher.publish("svp/cameras/old/status", "online", 1, retain=True)
        wait_for(lambda: watcher.held)
        stage(outputs={"mqtt": broker.settings})
        wait_for(lambda: "svp/cameras/old/status" not in watcher.held)


def test_a_broker_that_returns_gets_what_it_missed(stage, broker, caplog):
    broker.start()
    with broker.watched() as watcher:
        yard = stage(outputs={"mqtt": broker.settings})
        wait_for(lambda: watcher.held.get("svp/status") == "online")
        broker.close()
        wait_for(lambda: "is down" in caplog.text)
        missed = yard.show(1, {1: IN}) + yard.show(1, {1: OUT, 2: IN, 3: IN})
        broker.start()
        wait_for(lambda: len(watcher.events) >= len(missed))
        assert marks(each for _, each in watcher.events) == [(each.id, True) for each in missed]
        wait_for(lambda: watcher.held["svp/cameras/yard/zones/bay"] == "2")
        wait_for(lambda: watcher.held["svp/status"] == "online")
    assert "Another service" not in caplog.text


def test_home_assistant_gets_again_what_it_was_away_for(stage, broker):
    broker.start()
    with broker.watched() as watcher:
        yard = stage(rules=ENTER, outputs={"mqtt": broker.settings})
        absence = yard.events.delivery.broker.absence

        def fired(count):
            wait_for(lambda: sum(1 for _, each in watcher.events if each["rule"]) >= count)
            return marks(each for _, each in watcher.events if each["rule"])

        (early,) = visit(yard, 1)
        fired(1)
        watcher.publish("homeassistant/status", "online")
        fired(2)
        (heard,) = visit(yard, 2)
        fired(3)
        watcher.publish("homeassistant/status", "offline")
        wait_for(lambda: absence.until == math.inf)
        (missed,) = visit(yard, 3)
        fired(4)
        watcher.publish("homeassistant/status", "online")
        assert fired(5)[1:] == [(early, True), (heard, False), (missed, False), (missed, True)]


@pytest.mark.parametrize(("back_seconds", "repeated"), [(599, 1), (601, 0)])
def test_home_assistant_that_never_left_gets_nothing_twice(back_seconds, repeated):
    (absence := Absence()).suspect(0)
    absence.note(replace(event(1), rule="r"), 1)
    absence.suspect(back_seconds)
    assert len(absence.end(back_seconds + 1)) == repeated and not absence.end(back_seconds + 2)


def test_a_known_absence_outlasts_our_own_reconnection_and_its_failed_start():
    (absence := Absence()).begin()
    absence.note(missed := replace(event(1), rule="r"), 1)
    absence.suspect(2)
    absence.begin()
    assert absence.end(5000) == [missed]


def test_no_event_goes_out_before_a_large_site_is_online(stage, broker, monkeypatch):
    monkeypatch.setattr(mqtt, "BATCH", 1)
    yard = stage(rules=ENTER, outputs={"mqtt": broker.settings | {"port": rig.free_port()}})
    visit(yard, 1)
    broker.start()
    with broker.watched() as watcher:
        statuses = []
        watcher.message_callback_add(
            "svp/events/#", lambda *_: statuses.append(watcher.held.get("svp/status"))
        )
        yard.events.configure(config(rules=ENTER, outputs={"mqtt": broker.settings}))
        assert wait_for(lambda: statuses)[0] == "online"


def test_a_service_stays_online_when_another_with_its_prefix_leaves(stage, broker, caplog):
    broker.start()
    with broker.watched() as watcher:
        stage(outputs={"mqtt": broker.settings})
        wait_for(lambda: watcher.held.get("svp/status") == "online")
        watcher.held = {}
        watcher.publish("svp/status", "offline", 1, retain=True)
        wait_for(lambda: watcher.held.get("svp/status") == "online")
        wait_for(lambda: "give each its own prefix" in caplog.text)


def test_the_broker_is_reached_with_over_a_thousand_files_open(stage, broker):
    broker.start()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with broker.watched() as watcher, ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            stack.enter_context(socket.socket())
        stage(outputs={"mqtt": broker.settings})
        wait_for(lambda: watcher.held.get("svp/status") == "online")


def test_a_wrong_password_is_named_and_not_shown(stage, broker, caplog):
    caplog.set_level(logging.INFO)
    passwords = broker.folder / "passwords"
    subprocess.run(
        [rig.program("mosquitto_passwd"), "-c", "-b", passwords, "me", "right"], check=True
    )
    broker.start(f"password_file {passwords}")
    login = broker.settings | {"user": "me"}
    yard = stage(outputs={"mqtt": login | {"password": "SECRET"}})
    yard.show(1, {1: IN})
    wait_for(lambda: "check the user and password" in caplog.text)
    yard.events.configure(config(outputs={"mqtt": login | {"password": "right"}}))
    wait_for(lambda: not yard.events.delivery.outbox.mailbox("mqtt"))
    assert "SECRET" not in caplog.text


@pytest.mark.parametrize("trusted", [True, False])
def test_tls_needs_a_trusted_certificate(stage, broker, keep, caplog, monkeypatch, trusted):
    certificate, key = rig.self_signed(broker.folder, "IP:127.0.0.1")
    broker.start("allow_anonymous true", f"certfile {certificate}", f"keyfile {key}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    hook = keep(Listener(context))
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    webhook._tls.cache_clear()
    yard = stage(rules=ENTER, outputs=hooks(h=hook.url) | {"mqtt": broker.settings | {"tls": True}})
    visit(yard, 1)
    if trusted:
        wait_for(lambda: hook.events and not yard.events.delivery.outbox.mailbox("mqtt"))
    else:
        wait_for(lambda: caplog.text.count("its certificate is not trusted") == 2)
        assert hook.requests == []


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_name_is_one_level_of_a_topic_and_its_own(name, other):
    topics = Topics("svp")
    topic = topics.switch(name)
    assert topic_matches_sub(topics.switches, topic) and topic.isprintable()
    assert not {"+", "#"} & set(topic)
    assert (topic == topics.switch(other)) == (name == other)


def file_run_config(folder, clip, hook):
    """Everyone in the clip enters a zone, and the webhook gets every event."""
    everywhere = [(0, 0), (1, 0), (1, 1), (0, 1)]
    camera = {"url": str(clip), "start": "2026-03-02T13:00:00+01:00", "zones": {"all": everywhere}}
    outputs = {"webhooks": {"h": {"url": hook.url, "rules_only": False}}}
    (path := folder / "svp.yaml").write_text(
        json.dumps({"cameras": {"a/b": camera}, "outputs": outputs})
    )
    return path


def test_a_feed_with_nothing_to_publish_still_attends_to_its_subscribers(tmp_path, keep):
    feed = keep(Feed(endpoint := f"tcp://127.0.0.1:{rig.free_port()}"))
    events = keep(Events(config(), tmp_path, feed, print))
    (chores := select.poll()).register(feed.socket.FD, select.POLLIN)
    events.tick()
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.connect(endpoint)
        assert chores.poll(20_000)
    wait_for(lambda: events.tick() or not chores.poll(0), 20)


def test_a_file_run_sends_the_same_events_to_the_feed_and_a_webhook(clip, tmp_path, keep):
    hook, feed = keep(Listener()), f"tcp://127.0.0.1:{rig.free_port()}"
    path = file_run_config(tmp_path, clip, hook)
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.rcvtimeo = 30_000
        subscriber.subscribe("events/a%2Fb/")
        subscriber.connect(feed)
        done = rig.svp("run", "--config", path, "--publish", feed, "--duration", 2)
        assert done.returncode == 0, done.stderr
        published = [json.loads(subscriber.recv_multipart()[1]) for _ in hook.events]
        assert not subscriber.poll(100)
    assert [each | {"late": False} for each in hook.events] == published
    assert (published[0]["event"], published[0]["camera"]) == ("enter", "a/b")
    assert published[0]["time"].startswith("2026-03-02T12:00:0") and published[0]["time"][-1] == "Z"


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_file_run_waits_for_a_slow_webhook_until_it_is_stopped(clip, tmp_path, keep, is_stopped):
    hook = keep(Listener())
    hook.free.clear()
    path = file_run_config(tmp_path, clip, hook)
    command = [rig.SVP, "run", "--config", path, "--duration", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: hook.requests and not psutil.Process(process.pid).children(), 90)
        process.terminate() if is_stopped else hook.free.set()
        log = process.stderr.read()
    assert process.returncode == 0 and ("have not reached" in log) == is_stopped
    assert " is down" not in log, "it outwaited the webhook's deadline"


def test_a_file_run_that_loses_events_fails(clip, tmp_path, keep, monkeypatch):
    monkeypatch.setattr("nodes.outputs.EVENTS_SECONDS", 0.5)
    hook = keep(Listener())
    hook.status = 503
    path = file_run_config(tmp_path, clip, hook)
    options = Options(config=path, duration_seconds=1, stoppable=False)
    with pytest.raises(Failure, match="some events were not delivered"):
        run(options)


def test_a_drain_outlasts_a_refusal(stage, keep):
    hook = keep(Listener())
    hook.status = 503
    yard = stage(rules=ENTER, outputs=hooks(h=hook.url))
    ids = visit(yard, 1, 2)
    wait_for(lambda: len(hook.requests) > 1)
    hook.status = 200
    yard.events.delivery.drain(60, lambda: False)
    assert [each["id"] for each in hook.events] == ids


def test_a_service_keeps_a_rule_disarmed_by_mqtt_and_leaves_a_will(clip, broker, tmp_path):
    broker.start()
    camera = {"url": str(clip), "loop": True, "max_fps": 2, "lines": {"gate": GATE}}
    rule = {"camera": "yard", "event": "cross", "place": "gate"}
    site = {"cameras": {"yard": camera}, "rules": {"r": rule}, "outputs": {"mqtt": broker.settings}}
    (path := tmp_path / "svp.yaml").write_text(json.dumps(site))
    arguments = tmp_path, "--config", path, "--adapt", "off"
    with broker.watched() as watcher:
        with rig.Service(*arguments) as service:
            wait_for(lambda: watcher.held.get("svp/cameras/yard/status") == "online")
            watcher.publish("svp/rules/r/armed/set", "OFF")
            wait_for(lambda: watcher.held["svp/rules/r/armed"] == "OFF")
            service.process.kill()
            wait_for(lambda: watcher.held["svp/status"] == "offline")
        with rig.Service(*arguments):
            wait_for(lambda: watcher.held["svp/status"] == "online")
            assert watcher.held["svp/rules/r/armed"] == "OFF"
