"""What cheap cameras and bad networks do to a reader. It is mostly waiting, so all run at once."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
import pytest

from stream.connecting import PATIENCE, Patience, retry_seconds
from stream.source import Source
from tests import rig
from tests.faults_rig import Watched, Wire, http_camera, serving

SHORT = Patience(open=2, read=2, picture=3, key_frame=1)
H265 = {"codec": "libx265", "options": rig.H265}
CASES = {}


def case(*variants):
    def register(function):
        for variant in variants or [None]:
            name = "-".join(filter(None, [function.__name__, variant]))
            CASES[name] = function, *filter(None, [variant])

    return register


@cache
def pictures():
    return [cv2.resize(p, (224, 128), interpolation=cv2.INTER_AREA) for p in rig.demo_pictures()]


class Bench(NamedTuple):
    relay: rig.Relay
    folder: Path

    def clip(self, name="clip.mp4", shown=None, **options):
        return rig.write_clip(self.folder / name, shown or pictures(), **{"fps": 20} | options)

    def playing(self, clip=None):
        return self.relay.playing(clip or self.clip(), self.folder.name)

    @contextmanager
    def wired(self, patience=PATIENCE):
        with (
            self.playing() as url,
            serving(Wire(url)) as wire,
            Watched(wire.url, patience=patience) as reader,
        ):
            reader.more(5)
            yield wire, reader


def assert_whole(frames):
    """Each is one of the clip's pictures, and numbers and times rise."""
    known = np.array(pictures(), np.int16)[:, ::4, ::4]
    for frame in frames:
        assert np.abs(known - frame.picture[::4, ::4]).mean((1, 2, 3)).min() < 9
    for earlier, later in itertools.pairwise(frames):
        assert later.number > earlier.number and later.pts_seconds > earlier.pts_seconds


def trickle(path, seconds, start=0):
    """An MPEG-TS file's bytes from the packet `start` on, over this long."""
    data = path.read_bytes()[188 * start :]
    for offset in range(0, len(data), 940):
        yield from (data[offset : offset + 940], seconds * 940 / len(data))


@case("stall", "cut", "garbage")
def a_broken_connection_is_made_again(bench, fault):
    with bench.wired(SHORT) as (wire, reader):
        wire.fault = fault
        reader.until(lambda: wire.harmed > 10 if fault == "garbage" else reader.problems)
        wire.fault = None
        assert_whole(reader.frames[:5] + reader.more(45)[-5:])
    assert fault != "stall" or "it stopped answering; check its network" in reader.problems


@case("noise", "loss")
def bad_packets_cost_frames_and_not_the_connection(bench, fault):
    with bench.wired() as (wire, reader):
        wire.fault = fault
        reader.until(lambda: wire.harmed > 10)
        wire.fault = None
        assert_whole(reader.more(45)[-5:])
    assert not reader.totals["reconnects"]


@case("libx264", "libx265", "mpeg4")
def a_stream_joined_mid_way_waits_for_a_key_frame_past_the_read_deadline(bench, codec):
    rare = {"libx265": rig.H265 | {"g": "40"}}.get(codec, {"g": "40", "qmax": "3", "bf": "0"})
    with bench.playing(bench.clip(codec=codec, options=rare, fps=10)) as url:
        time.sleep(0.3)
        with Watched(url, patience=replace(SHORT, picture=30)) as reader:
            assert_whole(reader.more(3))
    assert reader.frames[0].number == 0 and not reader.totals


@case()
def a_stream_with_no_header_gets_its_pixels_shape_from_the_first_key_frame(bench):
    narrow = [cv2.resize(each, (112, 128), interpolation=cv2.INTER_AREA) for each in pictures()]
    clip = bench.clip("a.ts", narrow, options={"g": "30"}, prepare=rig.with_pixel_aspect(2))
    with http_camera(lambda _: trickle(clip, 2, start=8)) as url, Watched(url) as reader:
        assert reader.more(1)[0].size == (128, 224)


@case("h265", "h264-10-bit", "b-frames", "mjpeg")
def any_codec_gives_the_same_pictures(bench, kind):
    options = {
        "h265": H265,
        "h264-10-bit": {"pixels": "yuv420p10le"},
        "b-frames": {"options": {"bf": "3", "x264-params": "b-adapt=0"}},
        "mjpeg": {
            "codec": "mjpeg",
            "pixels": "yuvj420p",
            "options": {
                "threads": "1",
                "huffman": "default",
                "force_duplicated_matrix": "1",
                "qmax": "3",
            },
        },
    }[kind]
    with bench.playing(bench.clip(**options)) as url, Watched(url) as reader:
        assert_whole(frames := reader.more(25))
    assert np.median(np.diff([f.pts_seconds for f in frames])) == pytest.approx(0.05, abs=0.002)


def restamped(bench, stamp, pause=lambda index: 0):
    """A script for `http_camera`: FLV at 20 fps, with `stamp` of each frame's true seconds."""
    with av.open(bench.clip("a.flv", options={"bf": "0"})) as clip:
        tags = [p.pos for p in clip.demux() if p.size]
    data = (bench.folder / "a.flv").read_bytes()

    def script(_):
        """In bursts of two, as over Wi-Fi. An FLV tag has its milliseconds in bytes 4 to 7."""
        yield data[: tags[0]].replace(b"duration", b"whatever").replace(b"filesize", b"whatever")
        for index, (start, end) in enumerate(itertools.cycle(itertools.pairwise(tags))):
            milliseconds = round(1000 * stamp(index / 20)).to_bytes(4)
            yield (
                data[start : start + 4]
                + milliseconds[1:]
                + milliseconds[:1]
                + data[start + 8 : end]
            )
            yield 0.1 * (index % 2) + pause(index)

    return script


@case()
def a_real_pause_keeps_its_length_though_frames_are_held_up(bench):
    script = restamped(bench, lambda t: t + 5 * (t > 1.12), lambda index: 5 * (index == 19))
    with http_camera(script) as url, Watched(url) as reader:
        assert reader.more(40)[-1].pts_seconds > 6.5


@case("frozen", "backwards", "leaping", "hopping", "slow")
def wrong_timestamps_lose_no_frame(bench, kind):
    stamp = {
        "frozen": lambda seconds: min(seconds, 1),
        "backwards": lambda seconds: seconds % 1,
        "leaping": lambda seconds: seconds + 5000 * int(seconds),
        "hopping": lambda seconds: seconds + 9 * int(seconds),
        "slow": lambda seconds: seconds / 4,
    }[kind]
    script = restamped(bench, stamp)
    with http_camera(script) as url, Watched(url, patience=replace(PATIENCE, lag=1)) as reader:
        assert_whole(frames := reader.more(90))
    assert frames[-1].pts_seconds < 5 and not reader.totals


class Slow(Watched):
    def _offer(self, *frame):
        time.sleep(0.15)
        super()._offer(*frame)


@case("mpjpeg", "matroska")
def motion_jpeg_that_falls_behind_is_skipped_too(bench, kind):
    muxing = {"live": "1", "cluster_size_limit": "1"} if kind == "matroska" else {}
    suffix = {"mpjpeg": "mjpg", "matroska": "mkv"}[kind]
    clip = bench.clip(
        f"a.{suffix}",
        pictures() * 6,
        codec="mjpeg",
        pixels="yuvj420p",
        options={"qmax": "3"},
        muxing=muxing,
    )
    with (
        http_camera(lambda _: trickle(clip, 6)) as url,
        Slow(url, patience=replace(PATIENCE, lag=0.5)) as reader,
    ):
        reader.until(lambda: reader.totals["lag"])
        assert_whole(reader.more(3))


@case()
def a_reader_that_falls_behind_skips_to_a_key_frame_and_counts_it(bench):
    with bench.playing() as url, Slow(url, patience=replace(PATIENCE, lag=0.5)) as reader:
        reader.more(25)
    assert_whole(reader.frames)
    assert reader.totals["lag"] >= reader.frames[-1].number + 1 - len(reader.frames) > 20
    assert not reader.totals["reconnects"]


@case()
def a_looped_file_whose_decoder_is_slow_to_start_loses_nothing(bench):
    class SlowToStart(Watched):
        def _decode(self, decoder):
            for decoded, received in super()._decode(decoder):
                time.sleep(0 if self.number else 1.5 * PATIENCE.lag)
                yield decoded, received

    reader = SlowToStart(str(bench.clip()))
    reader.source = Source("loop", reader.source.location, "clip")
    with reader:
        assert [frame.number for frame in reader.more(30)] == list(range(30))


@case()
def a_looped_file_keeps_its_pace_from_lap_to_lap(bench):
    reader = Watched(str(bench.clip(shown=pictures()[:1])))
    reader.source = Source("loop", reader.source.location, "clip")
    with reader:
        first, *_, last = reader.more(21)
    assert last.received - first.received > 0.9
    assert last.pts_seconds - first.pts_seconds < last.received - first.received + 0.5


@case()
def frames_that_max_fps_skips_are_not_drops(bench):
    with bench.playing() as url, Watched(url, max_fps=5) as reader:
        first, *_, last = reader.more(6)
    assert last.number - first.number == pytest.approx(20, abs=3) and not reader.totals


@case("size", "codec", "stream")
def a_change_mid_stream_is_followed(bench, what):
    first = bench.clip("first.ts")
    options = {"codec": H265, "stream": {"muxing": {"mpegts_start_pid": "300"}}}.get(what, {})
    second = bench.clip("second.ts", [each[:96].copy() for each in pictures()], **options)
    clips = itertools.chain([first], itertools.repeat(second))

    def script(_):
        return itertools.chain.from_iterable(trickle(clip, 2) for clip in clips)

    patience = replace(PATIENCE, picture=90, key_frame=1)
    with http_camera(script) as url, Watched(url, patience=patience) as reader:
        reader.until(lambda: {frame.size for frame in reader.frames} == {(128, 224), (96, 224)})
    assert what == "codec" or not reader.totals["reconnects"]


@case()
def a_read_that_would_never_return_is_ended(bench):
    """An encoder that restarts as another service gives a stream that PyAV hides."""
    old, new = bench.clip("old.ts"), bench.clip("new.ts", muxing=rig.ANOTHER_SERVICE)
    clips = itertools.chain([old], itertools.repeat(new))

    def script(_):
        return itertools.chain.from_iterable(trickle(clip, 2) for clip in clips)

    with http_camera(script) as url, Watched(url, patience=replace(PATIENCE, read=2)) as reader:
        reader.complains("stopped answering")
        reader.more(30)
    assert reader.totals["reconnects"] == 1


@case()
def data_without_a_picture_has_a_deadline(bench):
    keyless = rig.remux(bench.clip(options={"g": "99"}), bench.folder / "keyless.ts", skip=1)

    def script(_):
        return itertools.chain.from_iterable(trickle(keyless, 1) for _ in itertools.count())

    with http_camera(script) as url, Watched(url, patience=replace(PATIENCE, picture=1)) as reader:
        reader.complains("no picture that can be decoded")


@case()
def sound_does_not_keep_a_camera_up_whose_picture_has_ended(bench):
    clip = rig.remux(bench.clip(), bench.folder / "a.ts", sound_seconds=60)
    with (
        http_camera(lambda _: trickle(clip, 30)) as url,
        Watched(url, patience=replace(PATIENCE, picture=1)) as reader,
    ):
        assert_whole(reader.more(30))
        reader.until(lambda: reader.totals["reconnects"])
        reader.more(1)


@case()
def a_web_page_is_said_to_be_no_video(bench):
    page = b"<html><body>Please log in</body></html>"
    with http_camera(lambda _: [page], "", "text/html") as url, Watched(url) as reader:
        reader.complains("gave no stream")


@case()
def a_login_is_sent_whole_or_not_at_all(bench):
    password = "@#" + "!" * 115
    with (
        closing(rig.Relay(bench.folder, login=("admin", password))) as relay,
        relay.playing(bench.clip()),
    ):
        with Watched(f"rtsp://admin:{password}@127.0.0.1:{relay.port}/door") as reader:
            assert_whole(reader.more(2))
        with Watched(f"rtsp://admin:{password}!@127.0.0.1:{relay.port}/door") as reader:
            reader.complains("too long")


@case("picture", "snapshot.jpg", "unmeasured", "unmeasured.jpg")
def a_snapshot_is_said_to_be_one_and_never_comes_up(bench, path):
    jpeg = cv2.imencode(".jpg", pictures()[0])[1].tobytes()
    length = None if "unmeasured" in path else len(jpeg)
    with (
        http_camera(lambda _: [jpeg], path, "image/jpeg", length=length) as url,
        Watched(url) as reader,
    ):
        reader.complains("one still picture")
    assert not reader.frames


@case()
def bare_jpegs_in_a_row_are_video_and_are_timed_as_they_come(bench):
    jpegs = [cv2.imencode(".jpg", each[..., ::-1])[1].tobytes() for each in pictures()]
    script = [step for jpeg in jpegs for step in (jpeg, 0.2)]
    with http_camera(lambda _: script) as url, Watched(url) as reader:
        assert_whole(frames := reader.more(25))
    assert frames[-1].pts_seconds - frames[-11].pts_seconds > 1


@case("hls", "concat")
def a_camera_cannot_make_ffmpeg_open_a_file(bench, kind):
    private = f"file:{bench.clip('private.ts')}"
    playlist = {
        "hls": f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{private}\n#EXT-X-ENDLIST\n",
        "concat": f"ffconcat version 1.0\nfile {private}\n",
    }[kind]
    with http_camera(lambda _: [playlist.encode()], "a.m3u8") as url, Watched(url) as reader:
        reader.until(lambda: reader.problems)
    assert not reader.frames


@case()
def hls_plays_at_its_own_pace(bench):
    segment = bench.clip("a.ts").read_bytes()
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n"
    with (
        http_camera(lambda path: [segment if path == "/a.ts" else playlist], "a.m3u8") as url,
        Watched(url) as reader,
    ):
        assert_whole(frames := reader.more(30))
    assert frames[-1].received - frames[0].received > 1


@case()
def hls_plays_on_while_a_smaller_variant_stalls(bench):
    small = [each[:64, :112].copy() for each in pictures()]
    clips = bench.clip("a.ts", pictures() * 4), bench.clip("b.ts", small)
    files = {f"/{clip.name}": clip.read_bytes() for clip in clips}
    for name in "ab":
        listed = f"#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\n{name}.ts\n"
        files[f"/{name}.m3u8"] = listed.encode()
    variants = "".join(f"#EXT-X-STREAM-INF:BANDWIDTH=1\n{name}.m3u8\n" for name in "ba")
    files["/all.m3u8"] = f"#EXTM3U\n{variants}".encode()
    with http_camera(lambda path: [files[path]], "all.m3u8") as url, Watched(url) as reader:
        assert {frame.size for frame in reader.more(3 * len(small))} == {(128, 224)}
    assert not reader.problems


@case()
def a_playlist_that_has_stopped_is_not_played_again(bench):
    segments = {"/0.ts": bench.clip("0.ts").read_bytes()}

    def script(path):
        listed = "".join(f"#EXTINF:2,\n{name}\n" for name in segments)
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n{listed}#EXT-X-ENDLIST\n"
        return [segments.get(path) or playlist.encode()]

    with http_camera(script, "a.m3u8") as url, Watched(url) as reader:
        reader.complains("repeats video")
        assert 30 < len(reader.frames) <= len(pictures())  # The decoder holds the last few.
        segments = segments | {"/1.ts": bench.clip("1.ts", pictures()[::-1]).read_bytes()}
        assert_whole(reader.more(10))


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    chosen = [item.callspec.id for item in request.session.items if "outcomes" in item.fixturenames]
    pictures()
    with (
        closing(rig.Relay(tmp_path_factory.mktemp("relay"))) as relay,
        ThreadPoolExecutor(len(CASES)) as pool,
    ):
        yield {
            name: pool.submit(function, Bench(relay, tmp_path_factory.mktemp("camera")), *variant)
            for name, (function, *variant) in CASES.items()
            if name in chosen
        }


@pytest.mark.parametrize("name", CASES)
def test_camera(outcomes, name):
    outcomes[name].result()


def test_a_camera_is_tried_again_soon_unless_it_refused_the_password():
    assert retry_seconds(ConnectionRefusedError(), 99, 0) < 5
    assert PATIENCE.open + retry_seconds(TimeoutError(), 99, PATIENCE.open) < 9
    assert retry_seconds(av.error.HTTPUnauthorizedError(401, ""), 1, 0) > 45
