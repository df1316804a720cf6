"""The configuration file, and the API's edits on top of it."""

import json
import re
import shutil
from datetime import UTC, datetime, time
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodes.config.checks import models_in, validate
from nodes.config.edits import edits_between, merge, put
from nodes.config.file import read_config
from nodes.config.model import Config
from nodes.config.options import Options
from nodes.site import Site
from stream.errors import BadInput
from tests import rig
from tests.web_rig import SQUARE

MANUAL = (rig.ROOT / "docs/configuration.md").read_text()
EXAMPLE = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
URL = "rtsp://127.0.0.1:1/main"
CAMERA = f"cameras:\n  door:\n    url: {URL}\n"
DOOR = {"url": URL, "user": "viewer", "password": {"env": "DOOR_PASSWORD"}, "zones": {"z": SQUARE}}
RULE = {"camera": "door", "event": "enter", "place": "z"}


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("DOOR_PASSWORD", "hunter2")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "svp.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(tmp_path / "svp.yaml")

    return read


@pytest.fixture
def start(tmp_path):
    """A new start on the same state, with the file as given."""

    def start(rules=None, **cameras):
        options = Options(config=tmp_path / "svp.yaml")
        options.config.write_text(json.dumps({"cameras": cameras, "rules": rules or {}}))
        return Site(options, options.read(), tmp_path)

    return start


def edit(site, *key_and_value):
    with site.editing() as fields:
        put(fields, key_and_value[:-1], key_and_value[-1])


def keys_of(model):
    for name, field in model.model_fields.items():
        yield name
        for inner in models_in(field.annotation):
            yield from keys_of(inner)


def test_the_manual_names_every_key():
    assert {key for key in keys_of(Config) if f"`{key}`" not in MANUAL} == set()


def test_the_manuals_example_means_what_it_says(read):
    config = read(EXAMPLE)
    door, rule = config.cameras["door"], config.rules["no vest"]
    assert door.source.location == "rtsp://viewer:hunter2@192.0.2.7:554/Streaming/Channels/102"
    assert door.lines == {"threshold": ((0.7, 0.3), (0.7, 1))}
    assert (rule.not_wearing.upper, rule.schedule[0].end) == ("orange", time(18))
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(read, encoding):
    text = EXAMPLE.replace("door", "Tür")
    assert read(text.replace("\n", "\r\n").encode(encoding)) == read(text)


@pytest.mark.parametrize("text", ["012345", "no", "1e3", "18:00", "0x1F", "a#b", "p@ss/w:rd"])
def test_a_password_stays_as_typed(read, text):
    camera = read(f"{CAMERA}    password: {text}\n").cameras["door"]
    assert camera.password.get_secret_value() == text


def test_paths_count_from_the_file(read, tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    config = read(f"state: kept\n{CAMERA}    password: {{file: secret}}\n  old: {{url: old.mp4}}")
    assert config.cameras["door"].password.get_secret_value() == "s3cret"
    assert config.cameras["old"].source.location == str(tmp_path / "old.mp4")
    assert config.state == tmp_path / "kept"


def test_cameras_can_share_settings(read):
    text = f"cameras:\n  a: &usual {{url: '{URL}', max_fps: 5, redact: heads}}\n"
    second = read(text + "  b:\n    max_fps: 2\n    <<: *usual").cameras["b"]
    assert (second.max_fps, second.redact) == (2, "heads")


def test_an_accent_may_be_spelt_either_way(read):
    config = read(
        EXAMPLE.replace("place: loading bay", "place: su\u0308d").replace("loading bay", "süd")
    )
    assert config.rules["no vest"].place == "süd"


def test_a_name_pasted_from_a_page_is_the_one_typed(read):
    assert read(EXAMPLE.replace("place: loading bay", "place: loading\xa0bay")) == read(EXAMPLE)


@pytest.mark.parametrize(
    ("keys", "address"),
    [
        ("host: a.test", ("a.test", 1883)),
        ("host: '::1', tls: true", ("::1", 8883)),
        ("host: 127.0.0.1, tls: true, port: 1883", ("127.0.0.1", 1883)),
    ],
)
def test_a_brokers_usual_port_follows_tls(read, keys, address):
    assert read(f"outputs:\n  mqtt: {{{keys}}}").outputs.mqtt.address == address


def test_hours_as_people_write_them(read):
    rule = read(EXAMPLE.replace("06:00", "6:00").replace("18:00", "24:00")).rules["no vest"]
    assert (rule.schedule[0].start, rule.schedule[0].end) == (time(6), time(0))


BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefg", "bcdefgh", strict=True)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            CAMERA + "    pasword: hunter2",
            "line 4: cameras.door.pasword: unknown key; did you mean 'password'",
        ),
        ("cameras:\n  a: {rtsp://me:hunter2@x/}", "line 2: cameras.a: put a space after"),
        ("outputs:\n  mqtt: {host: x, password:hunter2}", "line 2: .* space after each colon"),
        ("outputs:\n  mqtt: {host: x, password: a,hunter2}", "line 2: .* single quotes"),
        ("outputs:\n  mqtt: {host: x, prot: }", "line 2: .* did you mean 'port'"),
        (CAMERA + "    pasword:", "line 4: cameras.door.pasword: unknown key"),
        (CAMERA + "    user: a\n    user: b", "line 5: cameras.door.user: it is given twice"),
        (CAMERA + "    password: {env: UNSET_}", "line 4: .* UNSET_ is not set"),
        (CAMERA + "    password: {file: absent}", "line 4: .* cannot read absent"),
        (CAMERA + "    password: @hunter2", "line 4: this is not valid YAML"),
        (CAMERA + "    password: !hunter2", "line 4: .* single quotes"),
        (CAMERA + "    password: &hunter2", "line 4: .* single quotes"),
        (CAMERA + "    password: #hunter2", "line 4: .* single quotes"),
        (CAMERA + "    zones:\n      z: [[0, 0], [640, 0], [1, 1]]", "line 5: .* equal to 1"),
        (CAMERA + "    threshold: 0,5", "line 4: cameras.door.threshold"),
        (CAMERA + "  yard:\n", "line 4: cameras.yard"),
        (CAMERA + "  DOOR: {url: a.mp4}", "two cameras are named"),
        ("cameras:\n  - url: x", "line 1: cameras: it must hold keys"),
        ("cameras:\n  a: {url: 'rtsp:/me:hunter2@x'}", "line 2: .* SCHEME://"),
        ("cameras:\n  a: {url: 'ftp://me:hunter2@x'}", "line 2: .* not a kind of source"),
        (EXAMPLE.replace("place: loading bay", "place: loading"), "line 16: .* 'loading bay'"),
        (EXAMPLE.replace("upper: orange", "uper: orange"), "line 17: .* did you mean 'upper'"),
        (EXAMPLE.replace("start: 06", "strat: 06"), "line 20: .* did you mean 'start'"),
        ("outputs:\n  webhooks: {a: {url: 'http://x:hunter2/'}}", "line 2: .* host and port"),
        (EXAMPLE.replace("cooldown_seconds", "seconds"), "line 13: .* only for the event dwell"),
        (EXAMPLE.replace("mon, tue, wed, thu, fri", ""), "line 20: .* at least 1 item"),
        ("outputs:\n  mqtt: {host: 'mqtt://me:hunter2@x'}", "line 2: .* without a scheme"),
        ("outputs:\n  mqtt: {host: x, password: hunter2}", "line 2: .* add user"),
        ('outputs:\n  mqtt: {host: x, prefix: "a\\tb"}', "line 2: .* control character"),
        ("access:\n  hosts: ['svp.test:443']", "line 2: .* or port"),
        ("timezone:\xa0UTC\ncameras:", "no-break spaces"),
        ("cameras:\n  door:\n    url:\xa0a.mp4", "no-break space after"),
        *((blank, "is empty") for blank in ("", "\n", "\ufeff", "# cameras:\n", "---\n")),
        ("[]", "it must hold keys"),
        ("state: ~nobody-here/state", "line 1: .* nobody's home folder"),
        ("cameras:\n  a: {url: a.mp4, start: 202701020800}", "line 2: .* like 2027-01-02T"),
        ("cameras:\n  a: {url: a.mp4, start: 2027}", "line 2: .* like 2027-01-02T"),
        (EXAMPLE.replace("start: 06", "start: 24"), "line 20: .*start"),
        ("outputs:\n  webhooks: {a: {url: 'http://me:1#hunter2@x/'}}", "line 2: .* percent-encode"),
        ("timezone: Mars/Olympus", "line 1: timezone"),
        ("timezone: Europe", "line 1: timezone"),
        ("access:\n  admin_tokens: [hunter2]", "line 2: .* 16 to 512"),
        ("just words", "line 1: the top level: it must hold keys"),
        (b"cameras:\n  T\xfcr:", "save it as UTF-8"),
        ("a: &a [*a]", "more than 12 levels"),
        ("a: &a {<<: *a}", "levels"),
        ("[" * 5000, "levels"),
        (BOMB, "300,000 values"),
        ("#" * (3 << 20), "over 2 MB"),
    ],
    ids=lambda value: str(value[-24:]),
)
def test_a_fault_gets_one_line_that_places_it(tmp_path, text, words):
    (tmp_path / "svp.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(BadInput, match=words) as caught:
        Options(config=tmp_path / "svp.yaml").read()
    assert not re.search("hunter2|\n", str(caught.value))


def test_edits_survive_a_restart_and_secrets_stay_references(start, tmp_path, monkeypatch):
    site = start({"r": RULE}, door=DOOR)
    edit(site, "cameras", "door", "url", "rtsp://127.0.0.1:1/sub")
    edit(site, "cameras", "yard", {"url": URL})
    site.arm({"r": False})
    stored = tmp_path / "edits.json"
    assert "hunter2" not in stored.read_text() and stored.stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("DOOR_PASSWORD", "new")
    config = start({"r": RULE}, door=DOOR).config
    assert config.cameras["door"].source.location == "rtsp://viewer:new@127.0.0.1:1/sub"
    assert list(config.cameras) == ["door", "yard"] and not config.rules["r"].armed


def test_the_later_change_of_each_key_wins(start):
    site = start(door=DOOR)
    edit(site, "cameras", "door", "max_fps", 5)
    edit(site, "cameras", "door", "threshold", 0.5)
    edit(site, "cameras", "door", "zones", "drawn", SQUARE)
    door = start(door=DOOR | {"max_fps": 2, "zones": {"typed": SQUARE}}).config.cameras["door"]
    assert (door.max_fps, door.threshold, set(door.zones)) == (2, 0.5, {"typed", "drawn"})
    assert start(door=DOOR).config.cameras["door"].max_fps is None


def test_the_files_password_never_reaches_the_apis_host(start, monkeypatch):
    edit(start(door={"url": URL}), "cameras", "door", "url", "rtsp://127.0.0.1:2/")
    for password in ("hunter2", "rotated"):
        monkeypatch.setenv("DOOR_PASSWORD", password)
        assert start(door=DOOR).config.cameras["door"].source.location == "rtsp://127.0.0.1:2/"


def test_the_apis_login_stays_with_its_host(start):
    moved = {"url": "rtsp://127.0.0.1:2/", "user": "viewer", "password": "other"}
    edit(start(door=DOOR), "cameras", "door", moved)
    door = start(door=DOOR).config.cameras["door"]
    assert door.source.location == "rtsp://viewer:other@127.0.0.1:2/"
    door = start(door={"url": "rtsp://127.0.0.1:3/"}).config.cameras["door"]
    assert door.source.location == "rtsp://127.0.0.1:3/"


def test_the_apis_login_never_reaches_the_files_host(start):
    moved = {"url": "rtsp://127.0.0.1:2/", "user": "me", "password": "pw"}
    edit(start(door={"url": URL}), "cameras", "door", moved)
    door = start(door={"url": "rtsp://127.0.0.1:1/sub"}).config.cameras["door"]
    assert door.source.location == "rtsp://127.0.0.1:1/sub"


def test_the_apis_login_outlasts_a_new_path_in_the_file(start):
    edit(start(door={"url": URL, "user": "me"}), "cameras", "door", "password", "pw")
    door = start(door={"url": "rtsp://127.0.0.1:1/sub", "user": "me"}).config.cameras["door"]
    assert door.source.location == "rtsp://me:pw@127.0.0.1:1/sub"


def test_a_removed_camera_returns_only_with_a_new_address(start):
    edit(start(door=DOOR), "cameras", "door", None)
    assert not start(door=DOOR | {"password": "new", "max_fps": 1}).config.cameras
    assert start(door={"url": "rtsp://127.0.0.1:2/"}).config.cameras


def test_edits_wait_for_their_camera(start):
    site = start(door=DOOR)
    edit(site, "cameras", "door", "redact", "people")
    edit(site, "rules", "r", RULE)
    site = start()
    assert not site.config.cameras and not site.config.rules
    edit(site, "cameras", "yard", {"url": URL})
    config = start(door=DOOR).config
    assert config.cameras["door"].redact == "people" and "r" in config.rules


def test_an_edit_that_clashes_with_the_file_gives_way(start):
    site = start(door=DOOR)
    edit(site, "cameras", "door", "zones", {"x": SQUARE, "y": SQUARE})
    edit(site, "cameras", "door", "redact", "people")
    door = start(door=DOOR | {"lines": {"x": SQUARE[:2]}}).config.cameras["door"]
    assert (list(door.zones), list(door.lines), door.redact) == (["y"], ["x"], "people")


def test_a_zone_may_take_a_lines_name(start):
    door = {"url": URL, "lines": {"x": SQUARE[:2]}}
    edit(start(door=door), "cameras", "door", {"url": URL, "zones": {"x": SQUARE}})
    assert list(start(door=door).config.cameras["door"].zones) == ["x"]


@pytest.mark.parametrize(("port", "login"), [(1, "me:pw@"), (2, "")])
def test_a_camera_that_moves_into_the_file_keeps_what_the_file_leaves_out(start, port, login):
    added = {"url": URL, "user": "me", "password": "pw", "redact": "people", "thumbnails": "clear"}
    edit(start(), "cameras", "yard", added | {"zones": {"z": SQUARE}})
    typed = {"url": f"rtsp://127.0.0.1:{port}/sub", "thumbnails": "blurred"}
    for _ in range(2):
        yard = start(yard=typed).config.cameras["yard"]
        assert (yard.redact, yard.thumbnails, list(yard.zones)) == ("people", "blurred", ["z"])
        assert yard.source.location == f"rtsp://{login}127.0.0.1:{port}/sub"


def test_a_default_that_the_file_comes_to_write_wins(start):
    start({"r": RULE}, door=DOOR).arm({"r": False})
    site = start({"r": RULE | {"armed": True}}, door=DOOR)
    assert site.config.rules["r"].armed
    site.arm({"r": False})
    assert not start({"r": RULE | {"armed": True}}, door=DOOR).config.rules["r"].armed


@pytest.mark.parametrize(
    "act", [Site.reload, lambda site: edit(site, "cameras", "door", "max_fps", 5)]
)
def test_a_run_without_the_file_keeps_the_edits_of_the_file(start, tmp_path, act):
    cameras = {"door": DOOR | {"redact": "heads"}, "office": {"url": URL}}
    edit(site := start(**cameras), "cameras", "door", "redact", "people")
    edit(site, "cameras", "office", None)
    options = Options(sources=[f"door={URL}"])
    act(Site(options, options.read(), tmp_path))
    running = start(**cameras).config.cameras
    assert list(running) == ["door"] and running["door"].redact == "people"


@pytest.mark.parametrize(
    "act", [Site.forget_edits, lambda site: edit(site, "cameras", "door", "redact", "heads")]
)
def test_a_change_that_cannot_be_saved_leaves_the_edits_of_the_file(start, tmp_path, act):
    cameras = {"door": DOOR | {"redact": "heads"}}
    edit(start(**cameras), "cameras", "door", "redact", "people")
    options = Options(sources=[f"door={URL}"])
    site = Site(options, options.read(), tmp_path)
    (obstacle := tmp_path / ".edits.json.partial").mkdir()
    with pytest.raises(OSError):
        act(site)
    obstacle.rmdir()
    edit(site, "cameras", "door", "max_fps", 5)
    assert start(**cameras).config.cameras["door"].redact == "people"


def test_an_edit_and_a_later_file_never_mix_into_a_third_rule(start):
    door = DOOR | {"zones": {"z": SQUARE, "y": SQUARE}, "lines": {"gate": SQUARE[:2]}}
    site = start({"r": RULE | {"wearing": {"upper": "red"}}}, door=door)
    crossing = {"event": "cross", "place": "gate", "wearing": {"lower": "blue"}}
    edit(site, "rules", "r", RULE | crossing)
    later = RULE | {"place": "y", "wearing": {"upper": "orange"}}
    site = start({"r": later}, door=door)
    assert site.config.rules == site.file.rules


def test_a_rule_that_the_file_moves_to_another_camera_leaves_the_apis_place(start):
    both = dict.fromkeys(("door", "yard"), DOOR | {"zones": {"z": SQUARE, "y": SQUARE}})
    edit(start({"r": RULE}, **both), "rules", "r", "place", "y")
    site = start({"r": RULE | {"camera": "yard"}}, **both)
    assert site.config.rules == site.file.rules


def test_a_run_without_the_file_takes_no_login_to_another_server(start, tmp_path):
    moved = {"url": "rtsp://127.0.0.1:2/", "user": "me", "password": "pw"}
    edit(start(door={"url": URL}), "cameras", "door", moved)
    options = Options(sources=["door=rtsp://127.0.0.1:3/"])
    edit(Site(options, options.read(), tmp_path), "cameras", "door", "url", URL + "/other")
    assert "pw" not in start(door={"url": URL}).config.cameras["door"].source.location


def test_a_rule_that_was_left_out_returns_with_its_zone(start):
    edit(start(door=DOOR), "cameras", "door", "zones", "z", None)
    site = start({"r": RULE}, door=DOOR)
    edit(site, "cameras", "door", "max_fps", 5)
    assert not site.config.rules
    edit(site, "cameras", "door", "zones", "z", SQUARE)
    assert list(site.config.rules) == ["r"]


def test_the_apis_camera_waits_while_the_file_has_its_name_in_another_case(start):
    edit(start(), "cameras", "Gate", {"url": URL})
    site = start(gate={"url": URL})
    edit(site, "cameras", "gate", "max_fps", 5)
    assert list(site.config.cameras) == ["gate"] and list(start().config.cameras) == ["Gate"]


def test_the_command_lines_start_is_the_default_for_the_files_recordings(read, tmp_path):
    read("cameras: {a: {url: a.mp4}, b: {url: b.mp4, start: 2020-01-01T00:00Z}}")
    options = Options(config=tmp_path / "svp.yaml", start=datetime(2027, 1, 2, tzinfo=UTC))
    assert [each.start.year for each in options.read().cameras.values()] == [2027, 2020]


def test_an_edit_that_cannot_be_stored_is_not_made(start, tmp_path):
    site = start(door=DOOR)
    (tmp_path / "edits.json").mkdir()
    with pytest.raises(OSError):
        edit(site, "cameras", "door", None)
    assert "door" in site.config.cameras and site.edits.value == []


def test_a_camera_whose_history_is_damaged_is_not_added(start, tmp_path):
    site = start(door=DOOR)
    (folder := site.state / "heads/yard").mkdir(parents=True)
    (folder / "history.json").touch()
    with pytest.raises(BadInput, match=r"history\.json"):
        edit(site, "cameras", "yard", {"url": "rtsp://127.0.0.1:9/yard"})
    assert list(site.config.cameras) == ["door"] and not site.edits.value


def test_a_run_of_files_takes_no_edits(start):
    edit(start(), "cameras", "yard", {"url": URL})
    site = start(old={"url": "old.mp4"})
    assert list(site.config.cameras) == ["old"]
    with pytest.raises(BadInput, match="read once"):
        edit(site, "cameras", "gate", {"url": URL})


def test_stored_edits_of_format_1_open_whole(start, tmp_path):
    shutil.copy(rig.ROOT / "tests/stored/edits-1.json", tmp_path / "edits.json")
    config = start({"r": RULE}, door=DOOR, gone={"url": URL}).config
    assert list(config.cameras) == ["door", "yard"] and not config.rules["r"].armed
    assert config.cameras["door"].source.location == "rtsp://other:@127.0.0.1:2/"


cameras = st.fixed_dictionaries(
    {"url": st.sampled_from([URL, "rtsp://127.0.0.1:1/sub", "http://127.0.0.1:2/"])},
    optional={
        "user": st.sampled_from("ab"),
        "password": st.sampled_from("ab"),
        "threshold": st.sampled_from([0.35, 0.5]),
        "zones": st.dictionaries(st.sampled_from(["url", "z"]), st.just(SQUARE)),
        "ignore": st.lists(st.just(SQUARE), max_size=2),
    },
)
configs = st.dictionaries(st.sampled_from(["url", "a.b", "c"]), cameras).map(
    lambda cameras: validate({"cameras": cameras})
)


@given(configs, configs)
def test_the_file_and_the_edits_give_back_what_was_wanted(file, wanted):
    edits = edits_between(file, file, wanted, [])
    assert merge(file, edits) == (wanted, edits)


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.booleans(), st.sampled_from("12"), st.sampled_from("ab"), st.booleans()),
        max_size=5,
    )
)
def test_a_password_goes_only_to_the_server_that_it_was_given_for(steps):
    running = file = Config()
    edits = []
    for is_in_file, port, path, has_password in steps:
        door = {"url": f"rtsp://127.0.0.1:{port}/{path}"}
        door |= {"password": f"{port}-{is_in_file}"} if has_password else {}
        wanted = validate({"cameras": {"door": door}})
        if is_in_file:
            file = wanted
        else:
            edits = edits_between(file, running, wanted, edits)
        running, edits = merge(file, edits)
        sent = urlsplit(running.cameras["door"].source.location)
        assert not sent.password or sent.password.startswith(str(sent.port))
