import errno
import io
import json
import math
import os
import random
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace
from zipfile import ZipFile

import psutil
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from nodes.config.model import Config
from nodes.events import outbox
from nodes.events.event import Event
from nodes.events.outbox import Outbox
from nodes.sightings import database, keeper, outages, writer
from nodes.sightings.database import FILE, connect, empty_journal, writing
from nodes.sightings.keeper import Keeper
from nodes.sightings.query import Query
from nodes.sightings.store import Store
from nodes.sightings.writer import Changes, Row
from nodes.state import retention
from nodes.state.retention import DAY_SECONDS, Policy, Retention
from nodes.state.segments import SegmentPruner
from stream.errors import Failure
from stream.messages import CameraStatus, Finished, Thumbnail
from stream.results import PartShare, Person, Result
from tests import rig
from tests.rig import wait_for
from tests.sightings_rig import NOON, ask, at, sighting, stored, tracks

LIVE = {"url": "rtsp://127.0.0.1:9/never-opened"}
LEFT_PARKED = (
    "What is in parked/sample.json is left out: the database is busy, or that file unreadable."
)


@pytest.fixture(autouse=True)
def hurry(monkeypatch, short_rounds):
    monkeypatch.setattr(writer, "SWEEP_SECONDS", 0.01)
    monkeypatch.setattr(keeper, "CLOSE_SECONDS", 60)


@pytest.fixture
def clock(monkeypatch):
    """The wall clock and the running time, as retention and spans see them."""
    clock = SimpleNamespace(wall=NOON.timestamp(), running=0.0)
    fake = SimpleNamespace(time=lambda: clock.wall, monotonic=lambda: clock.running)
    for module in (keeper, retention):
        monkeypatch.setattr(module, "time", fake)
    return clock


def wait(clock, seconds):
    clock.wall, clock.running = clock.wall + seconds, clock.running + seconds


@contextmanager
def keeping(state, zones=frozenset(), out=None, **config):
    config = Config.model_validate({"cameras": {"door": LIVE}} | config)
    with closing(Keeper(config, state, lambda camera, track: frozenset(zones), out)) as kept:
        yield kept


def frame(seconds, *numbers, upper="red", camera="door", timed=True):
    parts = {
        "upper-clothes": PartShare(0.4, upper),
        "pants": PartShare(0.3, "blue"),
        "bag": PartShare(0.1),
    }
    box = (0, 0, 40, 100)
    worn = {"parts": parts, "upper_colors": upper and {upper: 1}, "lower_colors": {"blue": 1}}
    people = [
        Person(track=n, box=box, score=1, mask="", mask_box=box, small=False, **worn)
        for n in numbers
    ]
    return Result(
        camera=camera,
        frame=0,
        pts_seconds=seconds,
        time=at(seconds) if timed else None,
        width=640,
        height=480,
        people=people,
    )


def settled(kept, condition):
    return wait_for(lambda: kept.tick() or condition())


def swept(kept):
    """Waits for a whole sweep that starts after this call."""
    for _ in range(2):
        wait_for(lambda before=kept.writer.sweep_at: kept.writer.sweep_at != before)


def test_a_track_is_one_sighting_that_is_found_while_open(tmp_path):
    link = "https://nvr/{camera}?from={start}&to={end_iso}&{other}"
    zones, name = {"mat"}, "a/b #1"
    with keeping(tmp_path, zones, cameras={name: LIVE | {"recorder_url": link}}) as kept:
        kept.observe(frame(0, 1, upper="green", camera=name))
        kept.observe(Thumbnail(name, 1, b"first"))
        (early,) = settled(kept, lambda: ask(tmp_path, upper="green", zone="mat").sightings)
        assert early.open and early.has_thumbnail
        assert {path.stat().st_mode & 0o777 for path in tmp_path.glob(FILE + "*")} == {0o600}

        zones ^= {"mat", "till"}
        kept.observe(frame(1, 1, camera=name))
        kept.observe(Thumbnail(name, 1, b"better"))
        kept.observe(frame(9, camera=name))
        settled(kept, lambda: not ask(tmp_path).sightings[0].open)
        kept.observe(frame(20.5, 1, camera=name))

    (whole,) = ask(tmp_path).sightings
    assert (whole.id, whole.time, whole.end_time, whole.open) == (early.id, at(0), at(20.5), False)
    assert (whole.upper, whole.lower, whole.bag) == ("red", "blue", True)
    assert whole.zones == ["mat", "till"] and not tracks(tmp_path, upper="green")
    assert whole.recorder_url == (
        "https://nvr/a%2Fb%20%231?from=1777636800&to=2026-05-01T12:00:21Z&{other}"
    )
    assert Store(tmp_path).thumbnail(whole.id) == b"better"


def test_a_file_without_a_start_keeps_its_media_seconds(tmp_path):
    with keeping(tmp_path, cameras={"door": {"url": "walk.mp4"}}) as kept:
        for news in (frame(2, 1, timed=False), frame(3, 1, timed=False), Finished(camera="door")):
            kept.observe(news)
    answer = ask(tmp_path)
    assert [(s.time, s.pts_seconds, s.end_pts_seconds) for s in answer.sightings] == [(None, 2, 3)]
    assert not answer.outages


def test_an_open_sighting_keeps_its_hold_and_stays_deleted(tmp_path):
    with keeping(tmp_path) as kept:
        kept.observe(frame(0, 1, 2))
        settled(kept, lambda: tracks(tmp_path))
        Store(tmp_path).hold([1], "a test")
        Store(tmp_path).delete([2], "a test")
        kept.observe(frame(1, 1, 2, 3))
        kept.observe(Thumbnail("door", 2, b"late"))
    assert tracks(tmp_path) == [3, 1] and tracks(tmp_path, held=True, since=at(1)) == [1]
    assert Store(tmp_path).thumbnail(2) is None


def test_sightings_wait_for_a_busy_database(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    with keeping(tmp_path) as kept:
        with connect(tmp_path) as other:
            other.execute("PRAGMA busy_timeout = 60000")
            with writing(other):
                kept.observe(frame(0, 1))
                kept.observe(Thumbnail("door", 1, b"picture"))
                settled(kept, lambda: "locked" in caplog.text)
        kept.observe(frame(1, 1))
    (found,) = ask(tmp_path).sightings
    assert found.has_thumbnail and found.end_time == at(1)


@contextmanager
def stopped_while_locked(state, monkeypatch, other):
    """Track 1 is stored before `other` takes the lock. Its end and all of track 2 come after."""
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    monkeypatch.setattr(keeper, "CLOSE_SECONDS", 0)
    with keeping(state) as kept:
        kept.observe(frame(0, 1))
        kept._hand_over()
        wait_for(lambda: kept.writer.last_id)
        other.executescript("PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE")
        for news in (frame(1, 1, 2), Thumbnail("door", 1, b"one"), Thumbnail("door", 2, b"two")):
            kept.observe(news)
        yield kept
    kept.writer.join()


def test_a_stop_and_a_start_lose_nothing_while_the_database_is_locked(tmp_path, monkeypatch, clock):
    with connect(tmp_path, create=True) as other:
        with stopped_while_locked(tmp_path, monkeypatch, other) as kept:
            wait(clock, 50)
            kept.observe(CameraStatus(camera="door", up=False, problem="no answer"))
            wait(clock, 50)
        assert kept.has_stored_all and tracks(tmp_path) == [1]
        with keeping(tmp_path) as kept:
            kept.observe(frame(200, 3))
            other.rollback()
            wait(clock, 1)
            settled(kept, lambda: 3 in tracks(tmp_path))
        kept.writer.join()
    answer = ask(tmp_path, since=at(0), until=at(100))
    found = [
        (s.track, s.end_time, s.open, Store(tmp_path).thumbnail(s.id)) for s in answer.sightings
    ]
    assert found == [(2, at(1), False, b"two"), (1, at(1), False, b"one")]
    assert [(o.time, o.end_time, o.reason) for o in answer.outages] == [
        (at(0), at(100), "no answer")
    ]


def test_what_is_parked_is_stored_once_though_the_writer_got_its_turn(tmp_path, monkeypatch):
    with connect(tmp_path, create=True) as other:
        with stopped_while_locked(tmp_path, monkeypatch, other) as kept:
            pass
        other.rollback()
        kept.writer.has_parked = False  # As if its transaction had begun before the stop.
        kept.writer._write(other)
        spans = other.execute("SELECT * FROM spans").fetchall()
        assert Store(tmp_path).hold(Query(camera="door"), "me") == 2
        assert other.execute("SELECT * FROM spans").fetchall() == spans
    assert not list(tmp_path.glob("parked/*"))


def test_the_writer_leaves_what_is_parked_to_whoever_stores_it(tmp_path, monkeypatch):
    with connect(tmp_path, create=True) as other:
        with stopped_while_locked(tmp_path, monkeypatch, other) as kept:
            pass
        other.rollback()
        assert Store(tmp_path).delete(Query(camera="door"), "me").deleted == 2
        kept.writer._write(other)
    assert tracks(tmp_path) == []


def test_a_deletion_reaches_what_is_parked_before_it_or_meanwhile(tmp_path, monkeypatch):
    with connect(tmp_path, create=True) as db, stopped_while_locked(tmp_path, monkeypatch, db):
        pass
    (path,) = tmp_path.glob("parked/*")
    assert path.stat().st_mode & 0o777 == 0o600
    store, data = Store(tmp_path), path.read_bytes()
    assert store.delete([1], "me", confirm=lambda _: path.write_bytes(data)).deleted == 1
    assert not path.exists() and tracks(tmp_path) == [2]
    path.write_bytes(data)
    assert store.delete(Query(camera="door"), "me").deleted == 1
    assert not path.exists() and tracks(tmp_path) == []


def test_a_stop_says_how_many_sightings_it_cannot_park(tmp_path, monkeypatch, caplog):
    (tmp_path / "parked").touch()
    with (
        connect(tmp_path, create=True) as db,
        stopped_while_locked(tmp_path, monkeypatch, db) as kept,
    ):
        pass
    assert "stopping without having stored 2 sightings" in caplog.text and not kept.has_stored_all


def parked_sample(state):
    stored(state, [])
    (state / "parked").mkdir()
    return shutil.copyfile(rig.ROOT / "tests/stored/parked-1.json", state / "parked/sample.json")


def test_parked_sightings_of_format_1_are_found_or_said_to_be_left_out(tmp_path):
    path, store = parked_sample(tmp_path), Store(tmp_path)
    with connect(tmp_path) as other, writing(other):
        assert ask(tmp_path).doubts == [LEFT_PARKED]
        assert store.export(Query(), file := io.BytesIO(), "me") == 0
        assert LEFT_PARKED in ZipFile(file).read("notes.txt").decode()
    answer = ask(tmp_path, camera="yard")
    extras = {"id": 1, "has_thumbnail": True, "recorder_url": "http://nvr"}
    assert answer.sightings == [sighting(7, camera="yard", upper="red", **extras)]
    assert store.thumbnail(1) == b"one" and not answer.doubts and not path.exists()


@pytest.mark.parametrize(
    "fault", [(b"}}", b""), (b"yard", b"\xff"), (b'"format": 1', b'"format": 2')]
)
def test_a_parked_file_that_cannot_be_read_holds_nothing_up(tmp_path, caplog, fault):
    path, store = parked_sample(tmp_path), Store(tmp_path)
    path.write_bytes(data := path.read_bytes().replace(*fault))
    with keeping(tmp_path) as kept:
        kept.observe(frame(0, 1))
    assert caplog.text.count(str(path)) == 1 and store.doubts([1]) == [LEFT_PARKED]
    with pytest.raises(Failure, match=r"deleted 1 sighting, but traces .*sample\.json"):
        store.delete([1], "me")
    assert tracks(tmp_path) == [] and path.read_bytes() == data


def test_a_deletion_removes_a_draft_unless_a_stop_is_writing_it(tmp_path):
    path = parked_sample(tmp_path)
    draft = path.rename(path.with_name(".sample.json.partial"))
    shutil.copyfile(draft, path.with_name(".cut-off.json.partial"))
    with ThreadPoolExecutor() as pool, FileLock(tmp_path / "parked.lock"):
        deletion = pool.submit(Store(tmp_path).delete, Query(camera="yard"), "me")
        time.sleep(0.05)
        draft.rename(path)
    assert deletion.result().deleted == 1 and not list(path.parent.iterdir())


def test_a_lost_ledger_catches_up_with_what_was_parked(tmp_path, clock):
    parked_sample(tmp_path)
    with keeping(tmp_path) as kept:
        assert kept.writer.retention.running_seconds == 3


def test_an_export_says_what_it_could_not_see(tmp_path):
    def notes(selection):
        store.export(selection, file := io.BytesIO(), "me")
        return ZipFile(file).read("notes.txt").decode().splitlines()

    store = stored(
        tmp_path, [sighting(1, upper="red"), sighting(2), sighting(3, None, upper="red")]
    )
    with connect(tmp_path) as db:
        outages.save_span(
            db, outages.Span("door", "no answer", at(6).timestamp()), at(9).timestamp()
        )
    assert notes(Query(upper="red", since=at(0))) == [
        "1 more might match: their colours or bag are unknown.",
        "1 left out for having no time: their files were run without --start.",
        "Nothing from door from 2026-05-01T12:00:06Z to 2026-05-01T12:00:09Z: no answer.",
    ]
    assert notes([1, 9]) == ["There is no sighting 9; it may have expired."]


@given(st.lists(st.sets(st.integers(0, 12))))
def test_what_waits_is_bounded_and_the_latest(rounds):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "MAX_WAITING", 5)
        waiting, all_rows, latest = Changes(), [Row() for _ in range(13)], {}
        for step, numbers in enumerate(rounds):
            news = {all_rows[n]: sighting(n, step) for n in sorted(numbers)}
            offered, latest = len(waiting.sightings | news), latest | news
            lost = waiting.add(Changes(news, dict.fromkeys(news, b"jpeg")))
            assert len(waiting.sightings) == offered - lost == min(offered, 5)
            assert waiting.thumbnails.keys() == waiting.sightings.keys()
            assert all(latest[row] == each for row, each in waiting.sightings.items())


def test_an_outage_starts_with_the_last_result_and_not_when_it_is_noticed(tmp_path, clock):
    with keeping(tmp_path) as kept:
        kept.observe(frame(0))
        wait(clock, 8)
        kept.observe(CameraStatus(camera="door", up=False, problem="no answer"))
        wait(clock, 7)
        kept.observe(frame(15))
    (outage,) = ask(tmp_path, since=at(0), until=at(15)).outages
    assert (outage.time, outage.end_time) == (at(0), at(15))


def test_a_deletion_counts_as_held_only_what_is(tmp_path):
    store = stored(tmp_path, [sighting(track) for track in range(3)])
    store.hold([1], "me")
    outcome = store.delete([1, 2, 3], "me", confirm=lambda _: store.delete([2], "another"))
    assert (outcome.deleted, outcome.held) == (1, 1)


def test_a_deletion_clears_what_delivered_events_left_behind(tmp_path):
    Outbox(path := tmp_path / outbox.FILE).close()
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            """PRAGMA secure_delete = OFF;
            INSERT INTO letters VALUES ('mqtt', 0, 0, 'a fragment'); DELETE FROM letters WHERE 1"""
        )
    assert b"a fragment" in path.read_bytes()
    stored(tmp_path, [sighting(1)]).delete([1], "me")
    assert b"a fragment" not in path.read_bytes()


def test_a_hold_counts_only_what_was_still_there(tmp_path, monkeypatch):
    store = stored(tmp_path, [sighting(1), sighting(2)])
    monkeypatch.setattr(store.audit, "record", lambda *_: Store(tmp_path).delete([2], "another"))
    assert store.hold([1, 2], "me") == 1


def test_a_journal_that_another_is_emptying_is_told_from_one_that_is_being_read(tmp_path):
    def empty():
        with connect(tmp_path) as db:
            db.execute("PRAGMA busy_timeout = 60000")
            while empty_journal(db) != "emptied":
                pass

    stored(tmp_path, [sighting(1)])
    with ThreadPoolExecutor() as pool, connect(tmp_path) as db, connect(tmp_path) as reader:
        db.executescript("PRAGMA busy_timeout = 0; UPDATE sightings SET held = 1")
        reader.executescript("BEGIN; SELECT * FROM sightings")
        assert empty_journal(db) == "being read"
        pool.submit(empty)
        wait_for(lambda: empty_journal(db) == "being emptied")


def test_an_export_ends_once_nobody_wants_it(tmp_path):
    store = stored(tmp_path, [sighting(track) for track in range(3)])
    assert store.export([1, 2, 3], io.BytesIO(), "me", iter([True, False]).__next__) == 1


def test_answers_say_when_a_camera_or_the_service_was_down(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(outages, "LATE_SECONDS", 0)
    with keeping(tmp_path, cameras={"door": LIVE, "yard": LIVE}) as kept:
        kept.observe(CameraStatus(camera="door", up=True))
        kept.observe(CameraStatus(camera="yard", up=True))
        wait(clock, 100)
        kept.observe(CameraStatus(camera="door", up=False, problem="no answer"))
        wait(clock, 50)
        kept.observe(CameraStatus(camera="door", up=True))
        wait(clock, 50)
        kept.configure(Config(cameras={"door": LIVE}))
        wait(clock, 100)
    wait(clock, 100)
    with keeping(tmp_path) as kept:
        kept.observe(frame(0))
        wait(clock, 100)

    def down(since, until, **filters):
        found = ask(tmp_path, since=at(since), until=at(until), **filters).outages
        return [(each.camera, each.time, each.end_time, each.reason[:19]) for each in found]

    assert down(-10, 600) == [
        (None, at(500), at(600), "svp was not running"),
        (None, at(300), at(400), "svp was not running"),
        ("door", at(100), at(150), "no answer"),
        (None, at(-10), at(0), "the records start l"),
    ]
    assert down(120, 130) == [("door", at(120), at(130), "no answer")]
    assert down(0, 450, camera="yard") == [("yard", at(200), at(450), "svp was not running")]
    assert down(160, 290) == []
    latest, earlier, *_ = ask(tmp_path).outages
    assert latest.reason == f"{earlier.reason}, or has not stored it yet"


def test_retention_goes_by_the_stored_policy_and_not_by_the_date(tmp_path, clock):
    stored(tmp_path, [sighting(1), sighting(2)]).hold([2], "a test")
    with keeping(tmp_path, retention={"days": 30}):
        wait(clock, 20 * DAY_SECONDS)
    clock.wall += 1000 * DAY_SECONDS
    with keeping(tmp_path) as kept:
        kept.observe(frame(10, 3))
        kept.observe(frame(20))
        settled(kept, lambda: 3 in tracks(tmp_path))
        swept(kept)
        assert tracks(tmp_path) == [3, 2, 1]
        clock.wall -= 2000 * DAY_SECONDS
        wait(clock, 11 * DAY_SECONDS)
        swept(kept)
    assert tracks(tmp_path) == [3, 2] and Store(tmp_path).thumbnail(1) is None


def test_a_lost_ledger_keeps_nothing_longer(tmp_path, clock):
    with keeping(tmp_path) as kept:
        wait(clock, 100 * DAY_SECONDS)
        kept.observe(frame(0, 1))
    (tmp_path / "retention.json").unlink()
    with keeping(tmp_path) as kept:
        swept(kept)
        assert tracks(tmp_path) == [1]
        wait(clock, 15 * DAY_SECONDS)
        swept(kept)
    assert tracks(tmp_path) == []


def test_a_lost_ledger_hurries_nothing(tmp_path, clock):
    kept = Retention(tmp_path, None)
    kept.catch_up(100 * DAY_SECONDS)
    assert kept.date_at(90 * DAY_SECONDS) == clock.wall - 10 * DAY_SECONDS
    assert kept.horizon() == math.inf


def test_retention_goes_on_while_nothing_can_be_written(tmp_path, clock, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    stored(tmp_path, [sighting(1)])
    monkeypatch.setattr(writer.Writer, "_commit", refuse)
    with keeping(tmp_path):
        wait(clock, 15 * DAY_SECONDS)
        wait_for(lambda: not tracks(tmp_path))


def test_sightings_go_on_in_a_database_that_was_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SWEEP_SECONDS", 60)  # A sweep would empty the journal.
    stored(backup := tmp_path / "backup", [sighting(7, -100)])
    with keeping(tmp_path) as kept:
        wait_for((tmp_path / "reserve").exists)
        kept.observe(frame(0, 1))
        settled(kept, lambda: tracks(tmp_path))
        (backup / FILE).replace(tmp_path / FILE)
        kept.observe(frame(1, 1))
    assert [(s.track, s.end_time) for s in ask(tmp_path).sightings] == [(1, at(1)), (7, at(-95))]
    with connect(tmp_path) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_events_that_nobody_takes_expire_with_the_sightings(tmp_path, clock):
    clock.wall = time.time()
    with closing(Outbox(tmp_path / outbox.FILE)) as box, keeping(tmp_path) as kept:
        event = Event(event="enter", camera="c", place="p", time=None, frame=0, pts_seconds=0)
        box.mailbox("dead").post(event)
        wait_for(lambda: event.id.encode() in box.path.read_bytes())
        wait(clock, 13 * DAY_SECONDS)
        swept(kept)
        assert event.id.encode() in box.path.read_bytes()
        wait(clock, 2 * DAY_SECONDS)
        swept(kept)
        wait(clock, 14 * DAY_SECONDS)  # What bears only a date goes by the marks, which were few.
        wait_for(lambda: not box.mailbox("dead"))
        assert event.id.encode() not in box.path.read_bytes()


def test_what_was_dated_by_a_clock_that_was_ahead_expires_on_time(tmp_path, clock):
    (segment := tmp_path / "out/door/2030-01-01T000000.000000Z").mkdir(parents=True)
    clock.wall = time.time() - 300 * DAY_SECONDS
    box = Outbox(tmp_path / outbox.FILE)
    with closing(box), keeping(tmp_path, out=tmp_path / "out") as kept:
        clock.wall += 300 * DAY_SECONDS
        swept(kept)
        event = Event(event="enter", camera="c", place="p", time=None, frame=0, pts_seconds=0)
        box.mailbox("dead").post(event)
        wait_for(lambda: event.id.encode() in box.path.read_bytes())
        clock.wall -= 300 * DAY_SECONDS
        for days in (1, 12):
            wait(clock, days * DAY_SECONDS)
            swept(kept)
        assert segment.exists() and event.id.encode() in box.path.read_bytes()
        wait(clock, 2.5 * DAY_SECONDS)
        wait_for(lambda: not segment.exists() and not box.mailbox("dead"))


def test_over_the_size_the_oldest_go_but_not_the_held(tmp_path):
    people = [sighting(n, n) for n in range(1, 401)]
    stored(tmp_path, people, lambda each: random.Random(each.track).randbytes(8000)).hold([1], "a")
    with keeping(tmp_path, retention={"gigabytes": 0.002}) as kept:
        swept(kept)
    *newest, held = tracks(tmp_path, limit=400)
    assert held == 1 and len(newest) > 100 and newest == list(range(400, 400 - len(newest), -1))
    assert (tmp_path / FILE).stat().st_size <= 2e6


@pytest.mark.parametrize(
    ("policy", "start"), [({"days": 1}, DAY_SECONDS - 100), ({"gigabytes": 1e-6}, 100)]
)
def test_an_answer_says_that_retention_has_taken_the_start_of_a_run(tmp_path, clock, policy, start):
    with keeping(tmp_path, retention=policy) as kept:
        wait(clock, 100)
        for news in (frame(90, 1), frame(100)):
            kept.observe(news)
        settled(kept, lambda: any(isinstance(key, Row) for key in list(kept.writer.ids)))
        wait(clock, 2 * DAY_SECONDS - 200)
        kept.tick()
        swept(kept)
    (outage,) = ask(tmp_path, since=at(0), until=at(DAY_SECONDS)).outages
    assert (outage.end_time, outage.reason) == (at(start), "the records start later")


def test_an_open_span_that_was_forgotten_whole_starts_anew(tmp_path):
    span = outages.Span("door", None, 0)
    with connect(tmp_path, create=True) as db:
        id = outages.save_span(db, span, 10)
        outages.forget_outside(db, 10.5, math.inf)
        for end in (11, 12):
            outages.save_span(db, span, end, id)
        assert db.execute("SELECT time, end_time FROM spans").fetchall() == [(11, 12)]


def test_the_cutoff_for_dated_things_survives_steps_of_the_clock(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # The ledger is saved hundreds of times.
    kept, written = Retention(tmp_path, Policy(days=1)), []
    for minute in range(0, 3 * 1440, 5):
        clock.wall += {500: 9, 1005: -20, 1010: 11}.get(minute, 0) * DAY_SECONDS
        written.append((clock.running, clock.wall))
        cutoff, horizon = kept.cutoff(), kept.horizon()
        young = [wall for ran, wall in written if clock.running - ran < DAY_SECONDS]
        assert cutoff <= min(young) and max(young) <= horizon
        wait(clock, 300)
    assert cutoff > clock.wall - DAY_SECONDS - 1000


def test_segments_go_by_age_and_size_and_nothing_else_does(tmp_path):
    names = [f"2026-05-0{day}T000000.000000Z" for day in (1, 2, 3)]
    for age, name in enumerate([*names, "notes"], 1):
        (folder := tmp_path / "door" / name).mkdir(parents=True)
        (folder / "results.jsonl").write_bytes(bytes(100_000))
        for path in (folder / "results.jsonl", folder):
            os.utime(path, (age, age))
    SegmentPruner(tmp_path).prune(1.5, 1e9)
    assert sorted(path.name for path in tmp_path.glob("door/*")) == [*names[1:], "notes"]
    SegmentPruner(tmp_path).prune(0, 1)
    assert sorted(path.name for path in tmp_path.glob("door/*")) == [names[2], "notes"]


def test_a_segment_from_the_future_goes_by_its_name_and_not_by_the_file_servers_clock(tmp_path):
    names = [f"{year}-01-01T000000.000000Z" for year in (2001, 2003)]
    for name in names:
        (tmp_path / "door" / name).mkdir(parents=True)
    SegmentPruner(tmp_path).prune(0, 1e9, horizon=1e9)  # In September 2001.
    assert [path.name for path in tmp_path.glob("door/*")] == names[:1]


def test_the_audit_log_keeps_its_latest_13_months(tmp_path):
    names = [f"{year}-{month:02}.jsonl" for year in (2001, 2002) for month in range(1, 13)]
    (folder := tmp_path / "audit").mkdir()
    for name in names:
        (folder / name).touch()
    with keeping(tmp_path) as kept:
        swept(kept)
    assert sorted(path.name for path in folder.iterdir()) == names[-13:]


@pytest.mark.parametrize("cameras", [{"door": LIVE}, {}])
def test_a_service_prunes_its_segments(tmp_path, cameras):
    (old := tmp_path / "out/door/2020-01-01T000000.000000Z").mkdir(parents=True)
    os.utime(old, (1, 1))
    with keeping(tmp_path, out=tmp_path / "out", cameras=cameras):
        wait_for(lambda: not old.exists())


def test_a_killed_service_keeps_its_sightings_and_the_next_run_closes_them(tmp_path, clip):
    config, began = tmp_path / "svp.yaml", time.time()
    config.write_text(json.dumps({"cameras": {"door": {"url": str(clip), "loop": True}}}))
    with rig.Service(tmp_path, "--config", config, "--adapt", "off") as service:
        state = service.state
        wait_for(lambda: any(s.open and s.has_thumbnail for s in ask(state).sightings))
        children = psutil.Process(service.process.pid).children()
        service.process.kill()
        service.process.wait()
        psutil.wait_procs(children, 30)
    before = ask(state).sightings
    assert any(each.open for each in before) and began < before[0].time.timestamp() < time.time()

    assert rig.svp("run", clip, "--state", state, "--duration", 1).returncode == 0
    assert not any(each.open for each in ask(state).sightings)
    assert tracks(state, camera="door") == [each.track for each in before]
    assert tracks(state, camera="walk")
