import csv
import io
import json
import os
import random
import re
import shutil
import sqlite3
import struct
import subprocess
import sys
import time
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

from nodes.commands.query import open_store
from nodes.sightings import formats, rows
from nodes.sightings.database import FILE, connect, writing
from nodes.sightings.query import Deleted, Query
from nodes.sightings.store import Store
from nodes.sightings.times import parse_time
from nodes.state.folder import locked
from stream.errors import BadInput, Failure
from tests.faults_rig import Disk
from tests.rig import ROOT, SVP, assert_refused, svp
from tests.sightings_rig import NOON, ask, at, jpeg, sighting, stored, tracks

ODD = "=<b>\"x'; ../#%\x1b[2J"


@pytest.fixture
def state(tmp_path):
    people = [
        sighting(1, 0, upper="red", lower="blue", bag=True, zones=["mat"]),
        sighting(2, 100, upper="grey", lower="black", bag=False),
        sighting(3, 200),
        sighting(4, 300, camera=ODD, upper="red", lower="black", bag=False, zones=[ODD]),
    ]
    return stored(tmp_path / "state", people).state


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    pick = random.Random(0).choice
    people = [
        sighting(
            track,
            pick([None, *range(0, 3000, 100)]),
            pick([0, 50, 600, 601, 2500]),
            camera=pick(["door", ODD]),
            zones=pick([[], ["mat"], [ODD, "mat"]]),
            upper=pick([None, "red", "blue"]),
            lower=pick([None, "red", "blue"]),
            bag=pick([None, False, True]),
            held=track % 3 == 0,
        )
        for track in range(1, 500)
    ]
    store = stored(tmp_path_factory.mktemp("crowd"), people, lambda _: None)
    store.hold([each.track for each in people if each.held], "a test")
    return store.state, people


@settings(max_examples=200)
@given(
    st.fixed_dictionaries(
        {"limit": st.integers(1, 600), "offset": st.integers(0, 3)},
        optional={
            "camera": st.sampled_from(["door", ODD, "nowhere"]),
            "zone": st.sampled_from(["mat", ODD, "nowhere"]),
            "upper": st.sampled_from(["red", "green"]),
            "lower": st.just("blue"),
            "bag": st.booleans(),
            "held": st.booleans(),
            "since": st.integers(0, 40).map(lambda n: at(50 * n)),
            "until": st.integers(40, 70).map(lambda n: at(50 * n)),
        },
    )
)
def test_any_mix_of_filters_agrees_with_looking_at_everyone(crowd, filters):
    (state, people), query = crowd, Query(**filters)
    asked = {name: filters[name] for name in ("upper", "lower", "bag") if name in filters}
    there = [
        each
        for each in people
        if query.camera in (None, each.camera)
        and query.zone in (None, *each.zones)
        and each.held >= query.held
        and (not query.since or (each.time and each.end_time >= query.since))
        and (not query.until or (each.time and each.time <= query.until))
    ]
    matches = [e for e in there if all(getattr(e, k) == v for k, v in asked.items())]
    possible = [e for e in there if all(getattr(e, k) in (v, None) for k, v in asked.items())]
    matches.sort(key=lambda each: (each.time or at(-1), each.track), reverse=True)

    answer = ask(state, **filters)

    page = matches[query.offset :][: query.limit]
    assert answer.sightings == [replace(each, id=each.track) for each in page]
    assert answer.total == len(matches)
    colourless = sum(not (each.upper and each.lower) for each in matches)
    assert answer.unknown == (len(possible) - len(matches) if asked else colourless)


@pytest.fixture
def oslo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2h", "2026-05-01T10:00"),
        ("1h30m", "2026-05-01T10:30"),
        ("2 days ago", "2026-04-29T12:00"),
        ("now", "2026-05-01T12:00"),
        ("Yesterday", "2026-04-29T22:00"),
        ("8:15", "2026-05-01T06:15"),
        ("24:00", "2026-05-01T22:00"),
        ("2026-01-02", "2026-01-01T23:00"),
        ("2026-01-02 08:00", "2026-01-02T07:00"),
        ("2026-01-02T08:00Z", "2026-01-02T08:00"),
        ("2026-01-02T08:00:00.000-05:00", "2026-01-02T13:00"),
    ],
)
def test_times_as_people_type_them(oslo, text, utc):
    assert parse_time(text, NOON) == datetime.fromisoformat(utc + "Z")


@pytest.mark.parametrize("text", ["6M", "1y 6 M", "02:00-03:00", "2027-01-02+01:00", "2027010208"])
def test_a_time_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match=r"is not a time|minutes or months"):
        parse_time(text, NOON)


def test_until_a_day_includes_the_day(oslo):
    query = Query(since="2026-01-02", until="2026-01-02")
    assert query.until - query.since == timedelta(days=1, microseconds=-1)


@given(st.text("0123456789:-+. TZhdwago") | st.text() | st.datetimes().map(str))
def test_any_text_is_a_time_or_is_refused(text):
    try:
        assert parse_time(text, NOON).tzinfo is UTC
    except ValueError as error:
        assert re.search("is not a time|minutes or months", str(error))


def test_notes_explain_an_empty_answer(state):
    stored(state, [sighting(9, None, upper="red")])
    assert "did you mean 'door'?" in ask(state, camera="dor").notes[-1]
    assert "did you mean 'mat'?" in ask(state, zone="matt").notes[-1]
    answer = ask(state, upper="red", since=at(1000))
    assert answer.notes[-1].startswith("1 left out") and answer.doubts == answer.notes[-1:]


@given(st.text("=+-@;,\"'\t\r\n a\uff1d", min_size=1), st.sampled_from(",;\t"))
def test_no_csv_cell_is_a_formula_whatever_splits_the_cells(name, separator):
    text = formats.csv_file([sighting(1, camera=name, zones=[name, name])]).decode("utf-8-sig")
    for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
        assert not any(cell.lstrip().startswith(tuple("=+-@\uff1d")) for cell in row)
    (row,) = csv.DictReader(io.StringIO(text, newline=""))
    assert row["camera"].replace("'", "") == name.replace("'", "")


@given(st.text(min_size=1))
def test_a_name_is_one_harmless_line_of_the_table(name):
    lines = formats.table([sighting(1, camera=name, zones=[name])]).splitlines()
    assert len(lines) == 2 and lines[1].isprintable()


def test_the_sheet_shows_each_thumbnail_in_order():
    people = [sighting(n, id=n, camera=ODD) for n in range(11)]
    sheet = formats.contact_sheet(people, {0: jpeg("red"), 10: jpeg("blue")}.get)
    assert sheet.getpixel((68, 100)) == pytest.approx((255, 0, 0), abs=5)
    assert sheet.getpixel((68, 356)) == pytest.approx((0, 0, 255), abs=5)
    with pytest.raises(BadInput, match="lower the limit"):
        formats.contact_sheet(people * 50, {}.get)


def test_deletion_leaves_no_trace_in_any_file(tmp_path):
    """Rows that grow and shrink are moved between pages, and copies of them stay behind."""
    chance, people = random.Random(0), []
    with connect(tmp_path, create=True) as service:
        service.execute("PRAGMA secure_delete = OFF")
        with writing(service):
            for track in range(600):
                new = sighting(track, track + 0.123, 0.1)
                people.append(replace(new, id=rows.save(service, new, None, 0)))
                for each in chance.choices(people[-10:], k=3):
                    picture = b"<%04d>" % each.id * chance.randint(90, 1300)
                    rows.save(service, each, picture, 0)
        gone = {each.id for each in chance.sample(people, 300)}

        def traces():
            data = b"".join(path.read_bytes() for path in tmp_path.glob(FILE + "*"))
            # A time is in the sighting's row, and in each of its cards.
            stamps = set(re.findall(rb"(?s)\x41\xda(?=(.{6}))", data))
            times = {s.id for s in people if struct.pack(">d", s.time.timestamp())[2:] in stamps}
            return times | {int(found) for found in re.findall(rb"<(\d{4})>", data)}

        before = traces()
        assert Store(tmp_path).delete(list(gone), "a test") == Deleted(300, 0)
        assert before & gone and traces() == before - gone


def test_holds_outlast_deletion_and_all_is_logged(state):
    store = Store(state)
    assert store.hold([1, 99, 10**30], "ann") == 1
    assert store.delete(Query(camera="door", until=at(100)), "bo") == Deleted(deleted=1, held=1)
    assert store.thumbnail(1) and store.thumbnail(2) is None and store.thumbnail(10**30) is None
    assert tracks(state) == [4, 3, 1]
    assert store.hold(Query(held=True), "ann", held=False) == 1
    with pytest.raises(BadInput, match="say what to delete"):
        store.delete(Query(), "bo")
    assert store.delete(Query(), "bo", everything=True) == Deleted(deleted=3, held=0)

    log = [json.loads(line) for line in store.audit.lines()]
    assert [(each["who"], each["action"], each["count"]) for each in log] == [
        ("ann", "hold", 1),
        ("bo", "delete", 2),
        ("a test", "search", 3),
        ("ann", "release", 1),
        ("bo", "delete", 3),
    ]
    assert log[1]["what"] == {"camera": "door", "until": "2026-05-01T12:01:40Z"}
    assert not any(path.stat().st_mode & 0o077 for path in state.rglob("*"))


def test_what_cannot_be_logged_is_not_done(state):
    (state / "audit").touch()
    with pytest.raises(Failure, match="unlogged"):
        Store(state).delete([1], "a test")
    assert not Store(state).doubts([1])


def test_a_deletion_takes_only_what_was_confirmed(tmp_path):
    store = stored(tmp_path, [sighting(1)])
    store.delete(Query(camera="door"), "a test", confirm=lambda _: stored(tmp_path, [sighting(2)]))
    assert tracks(tmp_path) == [2]


def test_what_a_selection_misses_is_said(tmp_path):
    stored(tmp_path, [sighting(1), sighting(2, None)])
    done = svp("sightings", "hold", 1, 999, "--state", tmp_path)
    assert done.returncode == 1 and "no sighting 999" in done.stderr
    done = svp("sightings", "delete", "--until", "now", "--yes", "--state", tmp_path)
    assert "1 left out for having no time" in done.stderr


def test_root_keeps_out_of_another_users_state(state, monkeypatch):
    (lock := state / "lock").touch()
    if os.geteuid() == 0:
        os.chown(lock, 10001, -1)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(BadInput, match="sudo -u"):
        open_store(state)
    with pytest.raises(BadInput, match="sudo -u"), locked(state):
        pass


def test_a_newer_or_broken_database_is_refused(state):
    with closing(sqlite3.connect(state / FILE)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(BadInput, match="has format 2"):
        ask(state)
    (state / FILE).write_bytes(b"not a database" * 100)
    with pytest.raises(BadInput, match="restore it"):
        ask(state)


def test_the_stored_sample_opens_whole(tmp_path):
    store = Store(shutil.copytree(ROOT / "tests/stored/sightings-1", tmp_path / "state"))
    assert json.loads(next(store.audit.lines()))["action"] == "hold"
    answer = ask(store.state, camera="door", zone="mat", upper="red", lower="blue", bag=True)
    clothes = {"upper": "red", "lower": "blue", "bag": True, "dress": False}
    extras = {"held": True, "has_thumbnail": True, "recorder_url": "http://nvr/door/1777636800"}
    assert answer.sightings == [sighting(7, id=1, zones=["mat"], **clothes, **extras)]
    assert answer.outages[-1].reason == "no answer"
    assert Image.open(io.BytesIO(store.thumbnail(1))).size == (48, 96)
    assert tracks(store.state) == [8, 7, 9]
    assert tracks(store.state, since=at(3000)) == [8]


def test_the_command_searches(state, tmp_path):
    done = svp("search", "--state", state, "--upper", "red", "--bag", "--json")
    assert [json.loads(line)["track"] for line in done.stdout.splitlines()] == [1]
    assert "1 more might match" in done.stderr

    done = svp("search", "--state", state, "--upper", "Gray", "--sheet", tmp_path / "sheet.png")
    assert done.stdout.splitlines()[1].split()[:3] == ["2", "door", "2"]
    assert Image.open(tmp_path / "sheet.png").format == "PNG"

    done = svp("search", "--state", state, "--camera", ODD, "--zone", ODD, "--csv")
    assert [row["track"] for row in csv.DictReader(io.StringIO(done.stdout))] == ["4"]


def test_a_sheet_that_the_disk_refuses_is_a_failure_and_leaves_nothing(state, tmp_path):
    with closing(Disk(tmp_path / "disk", megabytes=1)) as disk:
        disk.fill()
        sheet = ["search", "--state", state, "--sheet", disk.folder / "sheet.png"]
        done = subprocess.run([*disk.prefix, SVP, *sheet], capture_output=True, text=True)
        assert done.returncode == 1 and "no space left" in done.stderr
        assert [each.name for each in disk.inside.iterdir()] == ["filler"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["search", "--upper", "rde"], "did you mean 'red'?"),
        (["search", "--since", "soon"], "--since: 'soon' is not a time"),
        (["search", "--since", "1h", "--until", "2h"], "swap them"),
        (["sightings", "delete", "--yes"], "say which sightings"),
        (["sightings", "delete", "--camera", "", "--all", "--yes"], "--camera: a name is"),
        (["sightings", "delete", "--camera", "door"], "add --yes"),
    ],
)
def test_the_command_refuses_in_one_line(state, arguments, complaint):
    assert_refused(svp(*arguments, "--state", state, stdin=subprocess.DEVNULL), complaint)
    assert len(tracks(state)) == 4


def test_a_wrong_state_folder_is_not_an_empty_answer(tmp_path):
    with pytest.raises(BadInput, match="holds no sightings"):
        ask(tmp_path)
    assert not any(tmp_path.iterdir())


def test_the_commands_hold_export_and_delete(state, tmp_path):
    def run(*arguments):
        return svp("sightings", *arguments, "--state", state)

    out = tmp_path / "case.zip"
    assert run("hold", "--upper", "red").stdout == "Held 2 sightings.\n"
    assert "did you mean 'door'?" in run("hold", "--camera", "dor").stderr
    assert run("release", 4).stdout == "Released 1 sighting.\n"
    assert run("export", "--held", "--out", out).returncode == 0
    assert "add --overwrite" in run("export", "--out", out).stderr
    with zipfile.ZipFile(out) as archive:
        assert json.loads(archive.read("sightings.jsonl"))["track"] == 1
        assert len(archive.read("sightings.csv").splitlines()) == 2
        assert archive.read("thumbnails/1.jpg") == jpeg("red")
    assert out.stat().st_mode & 0o777 == 0o600
    assert "Deleted 3 sightings.\nKept 1 sighting" in run("delete", "--all", "--yes").stdout
    actions = [json.loads(line)["action"] for line in run("audit").stdout.splitlines()]
    assert actions == ["hold", "hold", "release", "export", "delete"]


def test_help_loads_nothing_heavy():
    heavy = "{'numpy', 'pydantic', 'av', 'cv2', 'torch'}"
    code = f"import sys, nodes.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
