"""What users type as a source or a name, and the clocks that repair what cameras send."""

import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodes.config.model import MAX_CAMERAS
from nodes.config.options import Options
from stream.clock import Lag, MediaClock, Pace, RateLimit, Slack
from stream.errors import BadInput
from stream.names import distinct, escaped
from stream.source import parse_source, split_name

typed = st.text("abcXYZ019@:/#?= é%", min_size=1, max_size=12).filter(
    lambda text: unquote(text) == text and not re.search(r"/.*\?.*=", text)
)
hosts = st.sampled_from(["10.0.0.5", "cam.example:8554", "camera", "[::1]:554"])


@given(typed, hosts, st.sampled_from(["", "/live", "/cam?channel=1&password=hunter2"]))
def test_a_password_is_encoded_once_however_it_is_given_and_never_shown(password, host, path):
    forms = [
        parse_source(f"rtsp://admin:{password}@{host}{path}"),
        parse_source(f"RTSP://admin:{quote(password, safe='')}@{host}{path}"),
        parse_source(f"rtsp://{host}{path}", "admin", password),
    ]
    for source in forms:
        assert unquote(urlsplit(source.location).password) == password
        assert source.location.endswith(f"@{host}{path}")
        assert str(source) == repr(source) == f"rtsp://{host}"


def test_a_password_that_looks_like_a_host_is_not_taken_for_it():
    assert parse_source("rtsp://admin:My@pass.word/1@10.0.0.5/s").label == "rtsp://10.0.0.5"


def test_a_paced_source_does_not_sleep_through_a_jump():
    pace = Pace()
    assert [pace.wait_seconds(100, media) for media in (0, 0.5, 500, 500.25)] == [0, 0.5, 0, 0.25]


@pytest.mark.parametrize(
    "url",
    [
        "http://10.0.0.5:80/video?user=me@example.org",
        "rtsp://a:hunter2@camera/live?user=me@example.org",
        "http://nvr.example/stream?src=rtsp://a:hunter2@10.0.0.5/live",
    ],
)
def test_an_at_sign_in_a_query_is_no_login(url):
    assert parse_source(url).location == url


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://",
        "rtsp://a:hunter2@",
        "rtsp://a:hunter2",
        "rtsp://h:99999/x",
        "rtsp:/a:hunter2@h",
        "ftp://a:hunter2@h",
        "a:hunter2@h/x",
        "10.0.0.5/flv?password=hunter2",
    ],
)
def test_a_malformed_url_is_refused_without_being_repeated(text):
    with pytest.raises(BadInput) as refusal:
        parse_source(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "kind"),
    [("0", "webcam"), ("/dev/video2", "webcam"), ("a:b.mp4", "file"), ("https://h/x", "http")],
)
def test_kinds_of_source(text, kind):
    assert parse_source(text).kind == kind


@given(st.text("rtsp:/@[]?=.%1 \0\n²", max_size=30), st.sampled_from(["", "rtsp://", "x" * 300]))
def test_any_text_is_a_source_or_is_refused(text, start):
    with suppress(BadInput):
        assert parse_source(start + text).kind in ("file", "webcam", "rtsp")


def test_a_name_counts_only_before_any_slash_or_colon():
    assert split_name("door=rtsp://h/x?a=b") == ("door", "rtsp://h/x?a=b")
    assert split_name("rtsp://h/x?a=b") == (None, "rtsp://h/x?a=b")
    assert split_name("./a=b.mp4") == (None, "./a=b.mp4")


def test_default_names():
    sources = ["a/x.mp4", "b/x.mp4", "rtsp://h/1"]
    assert set(Options(sources=sources).read().cameras) == {"x", "x-2", "camera"}
    with pytest.raises(BadInput, match="needs a name"):
        Options(sources=["rtsp://h/1", "b=rtsp://h/2"]).read()
    with pytest.raises(BadInput, match="two cameras are named"):
        Options(sources=["a=x.mp4", "a=y.mp4"]).read()


@given(st.text(min_size=1) | st.sampled_from([".", "..", "../x", "summary.json"]))
def test_an_escaped_name_is_one_folder_and_can_be_read_back(name):
    assert Path("/out", escaped(name)).resolve().parent == Path("/out")
    assert escaped(name) != "summary.json"
    assert unquote(escaped(name)) == name


@given(st.lists(st.sampled_from(["a", "A", "a-2", "b"]), max_size=8))
def test_distinct_names_differ_in_more_than_case(names):
    assert len({name.casefold() for name in distinct(names)}) == len(names)


@given(st.lists(st.none() | st.floats(-1e6, 1e6), min_size=2, max_size=50))
def test_media_time_rises_whatever_the_timestamps(stamps):
    clock = MediaClock()
    times = [clock.tick(stamp) for stamp in stamps]
    assert times[0] == 0
    assert all(later > earlier for earlier, later in pairwise(times))


def test_media_time_keeps_the_pace_across_a_wrap_and_ignores_an_absurd_rate():
    clock = MediaClock()
    clock.restart(90_000)
    times = [clock.tick(stamp) for stamp in (None, 95443.5, 95443.6, 0.0, 0.1, 0.1, 0.4)]
    assert times == pytest.approx([0, 0.04, 0.14, 0.24, 0.34, 0.44, 0.64])


@given(st.sampled_from([5, 10, 25, 30]), st.integers(1, 25))
def test_frames_that_share_a_stamp_do_not_hurry_media_time(fps, sharing):
    clock = MediaClock()
    clock.restart(25)
    times = [clock.tick(frame // sharing * sharing / fps) for frame in range(300)]
    assert times[-1] == pytest.approx(299 / fps)


@pytest.mark.parametrize(
    "stamp_of",
    [lambda n: round(n / 25, 1), lambda n: n // 50 / 25],
    ids=["in tenths", "mostly frozen"],
)
def test_media_time_keeps_up_with_frames_whose_stamps_are_coarse(stamp_of):
    clock = MediaClock()
    *_, last = (clock.tick(stamp_of(frame)) for frame in range(1001))
    assert last == pytest.approx(40, abs=1)


def test_a_reader_has_time_to_spare_between_bursts_and_not_on_a_busy_machine():
    bursts, crowded = Slack(), Slack()
    for index in range(100):
        bursts.note(0.1 * (index % 3 == 0), 0.02)
        crowded.note(0.005, 0.04)
        assert bursts.is_spare and not crowded.is_spare


def test_lag_shows_a_backlog_and_not_a_slow_clock():
    lag = Lag()
    assert max(lag.measure(second, second * 0.9999) for second in range(100_000)) < 1e-6
    assert lag.measure(100_003, 100_000 * 0.9999) == pytest.approx(3, abs=0.01)


@given(st.sampled_from([7, 25, 29.97, 30]), st.sampled_from([0.5, 2, 5, 10, 30]))
def test_max_fps_is_met_on_average(fps, limit):
    rate = RateLimit(limit)
    admitted = sum(rate.admits(round(frame / fps, 3)) for frame in range(round(60 * fps)))
    assert admitted == pytest.approx(60 * min(fps, limit), abs=1)


def test_the_limit_on_cameras_counts_the_file_and_the_command_line_together(tmp_path):
    (config := tmp_path / "svp.yaml").write_text("cameras: {door: {url: a.mp4}}")
    sources = [f"{number}.mp4" for number in range(MAX_CAMERAS)]
    assert len(Options(sources=sources).read().cameras) == MAX_CAMERAS
    with pytest.raises(BadInput, match="over 1,000 cameras"):
        Options(sources=sources, config=config).read()
