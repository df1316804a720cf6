"""Video and pictures as users really have them give the picture that a player shows."""

import io
import os
import random
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from stream.errors import BadInput, Failure
from stream.live import LiveReader
from stream.pictures import read_picture
from stream.recording import probe, read_recording
from stream.source import parse_source
from stream.video import VideoWriter
from tests import rig
from tests.faults_rig import http_camera

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.TiffImagePlugin")


def pictures():
    return rig.demo_pictures()[:6]


def assert_alike(found, expected, levels=4):
    assert np.shape(found) == np.shape(expected)
    assert np.abs(np.subtract(found, expected, dtype=int)).mean() < levels


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "options"),
    [
        ("a b: 門.MP4", "libx264", "yuv420p", {}),
        ("ten-bit.mkv", "libx264", "yuv420p10le", {}),
        ("full-range.mov", "libx264", "yuvj420p", {}),
        ("interlaced.ts", "libx264", "yuv420p", {"flags": "+ildct"}),
        ("b-frames.avi", "libx264", "yuv420p", {"bf": "3", "x264-params": "b-adapt=0"}),
        ("bare.h264", "libx264", "yuv420p", {}),
        ("h265.mp4", "libx265", "yuv420p", rig.H265),
        ("bare.hevc", "libx265", "yuv420p", rig.H265),
        ("av1.mkv", "libsvtav1", "yuv420p", {"crf": "16", "preset": "12"}),
        ("recorder.vob", "libx264", "yuv420p", {}),
        ("flash.flv", "libx264", "yuv420p", {}),
        ("old.asf", "mpeg4", "yuv420p", {"qmax": "3"}),
        ("screen.avi", "rawvideo", "bgr24", {}),
        ("vp9.webm", "libvpx-vp9", "yuv420p", {"crf": "16", "b": "0", "deadline": "realtime"}),
        ("motion.avi", "mjpeg", "yuvj420p", {"qmax": "3"}),
    ],
)
def test_codecs_and_containers(tmp_path, name, codec, pixels, options):
    path, encoding = tmp_path / name, {"codec": codec, "pixels": pixels, "options": options}
    # SVT-AV1 leaves root's calling thread at real-time priority, which later children would inherit.
    with ThreadPoolExecutor() as aside:
        aside.submit(rig.write_clip, path, pictures(), **encoding).result()
    assert os.sched_getscheduler(0) != os.SCHED_FIFO
    frames = list(read_recording(path))
    assert_alike([frame.picture for frame in frames], pictures())
    assert [frame.number for frame in frames] == list(range(6))
    assert [frame.pts_seconds for frame in frames] == pytest.approx(np.arange(6) / 10, abs=0.002)


def hlg(light):
    scene = 0.265 * light ** (1 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def pq(light):
    level = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * level) / (1 + 18.6875 * level)) ** 78.84375


@pytest.mark.parametrize(("name", "curve"), [("arib-std-b67", hlg), ("smpte2084", pq)])
def test_hdr_keeps_its_colours_and_its_rotation(tmp_path, name, curve):
    """The curves are those of BT.2100, with white at 203 nits."""
    red = np.full((32, 64, 3), (190, 30, 40), np.uint8)
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    stored = (255 * curve((red / 255) ** 2.4 @ np.transpose(to_bt2020))).astype(np.uint8)
    path = rig.write_clip(
        tmp_path / "phone.mov",
        [stored] * 2,
        pixels="yuv420p10le",
        options={"color_trc": name, "color_primaries": "bt2020"},
        prepare=lambda stream: stream.set_display_rotation(90),
    )
    unmapped_error = np.abs(np.subtract(stored, red, dtype=int)).mean()
    assert_alike(next(read_recording(path)).picture, np.rot90(red), 0.6 * unmapped_error)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_rotation_or_mirror_tag_is_obeyed(tmp_path, turns, mirrored):
    unmirrored = [picture[:, ::-1] if mirrored else picture for picture in pictures()]
    stored = [np.rot90(picture, -turns).copy() for picture in unmirrored]
    path = rig.write_clip(
        tmp_path / "phone.mp4",
        stored,
        prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored),
    )
    assert_alike(next(read_recording(path)).picture, pictures()[0])


def test_non_square_pixels_are_stretched_and_odd_sizes_kept(tmp_path):
    narrow = [
        cv2.resize(picture, (224, 256), interpolation=cv2.INTER_AREA) for picture in pictures()
    ]
    assert_alike(
        next(
            read_recording(
                rig.write_clip(tmp_path / "a.mp4", narrow, prepare=rig.with_pixel_aspect(2))
            )
        ).picture,
        pictures()[0],
        6,
    )
    odd = [picture[:255, :445].copy() for picture in pictures()]
    assert_alike(
        next(read_recording(rig.write_clip(tmp_path / "b.mp4", odd, pixels="yuv444p"))).picture,
        odd[0],
    )


@pytest.mark.parametrize("suffix", ["mkv", "avi", "mp4", "ts", "flv", "vob", "h264"])
def test_a_recording_cut_short_gives_what_it_has_and_says_so(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    if suffix == "mp4":
        path.write_bytes(rig.DEMO.read_bytes()[:200_000])
    else:
        whole = rig.write_clip(path, rig.demo_pictures()).read_bytes()
        with av.open(path) as clip:
            key = [packet for packet in clip.demux() if packet.is_keyframe][2]
        path.write_bytes(whole[: key.pos + key.size // 2])
    frames = []
    with pytest.raises(Failure, match=r"breaks off|is damaged"):
        frames.extend(read_recording(path))
    assert len(frames) >= 10


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        *((f"a.{kind}", "libx264", {}) for kind in ("ts", "mkv", "flv", "vob", "avi")),
        ("a.ts", "libx265", rig.H265),
        ("a.webm", "libvpx", {"deadline": "realtime", "b": "500k"}),
    ],
)
def test_frames_lost_to_a_zeroed_stretch_are_not_passed_over(tmp_path, name, codec, options):
    options = options | {"g": "5"}
    path = rig.write_clip(tmp_path / name, rig.demo_pictures(), codec=codec, options=options)
    with av.open(path) as clip:
        first, *_, last = [each for each in clip.demux() if each.pos is not None][15:21]
    start, data = first.pos + first.size // 2, bytearray(path.read_bytes())
    data[start : last.pos - 32] = bytes(last.pos - 32 - start)
    path.write_bytes(data)
    frames = []
    with pytest.raises(Failure, match="is damaged"):
        frames.extend(read_recording(path))
    assert 20 < len(frames) < len(rig.demo_pictures())


def test_a_padded_pause_is_no_damage(tmp_path):
    plain = rig.write_clip(tmp_path / "a.mp4", pictures(), options={"bf": "0"})
    path = rig.remux(
        plain,
        tmp_path / "a.ts",
        retime=lambda seconds: seconds + (seconds > 0.25),
        muxing={"muxrate": "4000000"},
    )
    assert len(list(read_recording(path))) == len(pictures())


def test_a_cut_is_noticed_where_the_header_counts_from_the_first_frame(tmp_path):
    clip = rig.write_clip(tmp_path / "clip.mp4", rig.demo_pictures(), fps=10)
    data = bytearray(
        rig.remux(clip, path := tmp_path / "late.mkv", retime=lambda t: t + 60).read_bytes()
    )
    place = data.index(b"\x44\x89\x88") + 3  # Matroska's duration, in milliseconds.
    struct.pack_into(">d", data, place, struct.unpack_from(">d", data, place)[0] - 60_000)
    path.write_bytes(data)
    assert list(read_recording(path))
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(Failure, match="breaks off at"):
        list(read_recording(path))


@pytest.mark.parametrize(
    ("name", "options", "seconds"),
    [
        ("sound-first.mkv", {"sound_seconds": 3}, lambda t: t),
        ("wrap.ts", {"retime": lambda t: t + (2**33 - 27_000) / 90_000}, lambda t: t),
        ("variable.mkv", {"retime": lambda t: 10 * t**2}, lambda t: 10 * t**2),
        ("time-lapse.mp4", {"retime": lambda t: 100 * t}, lambda t: 100 * t),
        (
            "on-motion.mkv",
            {"retime": lambda t: t + 900 * (t > 0.25)},
            lambda t: t + 900 * (t > 0.25),
        ),
        ("spliced.ts", {"retime": lambda t: t + 900 * (t > 0.25)}, lambda t: t),
    ],
)
def test_timestamps(tmp_path, name, options, seconds):
    plain = rig.write_clip(tmp_path / "plain.mp4", pictures(), options={"bf": "0"})
    frames = list(read_recording(rig.remux(plain, tmp_path / name, **options)))
    assert_alike([frame.picture for frame in frames], pictures())
    times = [frame.pts_seconds for frame in frames]
    assert times == pytest.approx(seconds(np.arange(6) / 10), abs=0.002)


@pytest.mark.parametrize(
    ("codec", "options"), [("libx264", {}), ("libx265", rig.H265), ("mpeg4", {"qmax": "3"})]
)
def test_a_recording_that_begins_mid_way_starts_at_its_first_key_frame(tmp_path, codec, options):
    whole = rig.write_clip(
        tmp_path / "whole.ts",
        rig.demo_pictures()[:9],
        codec=codec,
        options=options | {"g": "5", "bf": "0"},
    )
    frames = read_recording(rig.remux(whole, tmp_path / "part.ts", skip=2))
    assert_alike([frame.picture for frame in frames], rig.demo_pictures()[5:9])


def test_a_trimmed_mp4_is_whole(tmp_path):
    """A lossless trim shortens the edit list, and leaves the packets."""
    small = [each[:64, :64].copy() for each in rig.demo_pictures()] * 4
    path = rig.write_clip(tmp_path / "a.mp4", small, options={"g": "250"})
    data = bytearray(path.read_bytes())
    for box, offset in ((b"elst", 12), (b"mvhd", 20), (b"tkhd", 24)):
        at = data.index(box) + offset
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) // 4).to_bytes(4)
    path.write_bytes(data)
    assert len(list(read_recording(path))) == len(small) // 4


def test_a_live_overlay_is_playable_before_it_is_closed(tmp_path):
    with closing(VideoWriter(tmp_path / "a.mp4", fragmented=True)) as writer:
        for number in range(10):
            writer.write(pictures()[0], number / 2)
        assert len(list(read_recording(tmp_path / "a.mp4"))) >= 7


def test_an_overlay_outlasts_a_gap_of_days(tmp_path):
    with closing(VideoWriter(tmp_path / "a.mp4", fragmented=False)) as writer:
        for seconds in (0, 1, 200_000, 200_001):
            writer.write(pictures()[0], seconds)
    times = [frame.pts_seconds for frame in read_recording(tmp_path / "a.mp4")]
    assert times == pytest.approx([0, 1, 3601, 3602])


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def test_joined_recordings_may_differ_in_size_and_pixel_shape(tmp_path):
    narrow = [cv2.resize(each, (224, 256), interpolation=cv2.INTER_AREA) for each in pictures()]
    first = rig.write_clip(tmp_path / "a.ts", pictures())
    second = rig.write_clip(
        tmp_path / "b.ts",
        narrow,
        prepare=rig.with_pixel_aspect(2),
    )
    frames = read_recording(joined(tmp_path / "both.ts", first, second))
    assert_alike([frame.picture for frame in frames], pictures() * 2, 6)


def test_a_change_of_codec_in_a_file_is_not_passed_over(tmp_path):
    small = [each[:64, :64].copy() for each in rig.demo_pictures()]
    first = rig.write_clip(tmp_path / "a.ts", small * 3)
    second = rig.write_clip(tmp_path / "b.ts", small, codec="libx265", options=rig.H265)
    with pytest.raises(Failure, match="damaged after frame 11"):
        list(read_recording(joined(tmp_path / "both.ts", first, second)))


@pytest.mark.parametrize("laps", [1, 30])
def test_a_change_of_service_in_a_file_is_not_passed_over_and_one_of_stream_is_read(tmp_path, laps):
    small = [each[:64, :64].copy() for each in pictures()] * laps
    first = rig.write_clip(tmp_path / "a.ts", small)
    stream = rig.write_clip(tmp_path / "b.ts", small, muxing={"mpegts_start_pid": "300"})
    service = rig.write_clip(tmp_path / "c.ts", small, muxing=rig.ANOTHER_SERVICE)
    renamed = rig.write_clip(tmp_path / "d.ts", small, muxing={"mpegts_service_id": "7"})
    for second in (stream, renamed):
        frames = list(read_recording(joined(tmp_path / "a+.ts", first, second)))
        assert len(frames) == 2 * len(small)
    with pytest.raises(Failure, match="another MPEG-TS service"):
        list(read_recording(joined(tmp_path / "ac.ts", first, service)))


@pytest.mark.parametrize("suffix", ["mp4", "flv"])
def test_a_file_joined_to_one_that_ends_the_reading_is_not_passed_over(tmp_path, suffix):
    part = rig.write_clip(tmp_path / f"a.{suffix}", pictures())
    with pytest.raises(Failure, match="another file joined"):
        list(read_recording(joined(tmp_path / f"both.{suffix}", part, part)))


def test_the_fragment_that_a_join_loses_is_not_passed_over(tmp_path):
    fragments = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
    part = rig.write_clip(tmp_path / "a.mp4", rig.demo_pictures(), muxing=fragments)
    with pytest.raises(Failure, match="at each join"):
        list(read_recording(joined(tmp_path / "both.mp4", part, part)))


def test_a_file_that_is_removed_while_it_is_read_is_read_to_its_end(tmp_path):
    frames = read_recording(path := rig.write_clip(tmp_path / "a.mp4", pictures()))
    next(frames)
    path.unlink()
    assert len(list(frames)) == len(pictures()) - 1


def test_an_avi_is_held_to_its_count_of_frames_unless_a_pipe_left_that_open(tmp_path):
    path = rig.write_clip(tmp_path / "a.avi", rig.demo_pictures(), codec="mpeg4")
    with av.open(path) as clip:
        middle = list(clip.demux())[20]
    path.write_bytes(half := path.read_bytes()[: middle.pos - 8])
    with pytest.raises(Failure, match=r"breaks off at 2\.0 s of 4\.0 s"):
        list(read_recording(path))
    count = half.index(b"strh") + 40
    path.write_bytes(half[:count] + struct.pack("<I", 1 << 30) + half[count + 4 :])
    assert len(list(read_recording(path))) == 20


def two_tracks(path, other_frames):
    """Twenty frames, and a larger track with frames of these numbers."""
    with av.open(path, "w") as container:
        tracks = [container.add_stream("mpeg4", 10, width=side, height=side) for side in (64, 96)]
        for track, numbers in zip(tracks, (range(20), other_frames), strict=True):
            for number in numbers:
                frame = av.VideoFrame.from_ndarray(pictures()[0], "rgb24")
                frame.pts = number
                container.mux(track.encode(frame))
            container.mux(track.encode(None))
    return path


def test_of_two_tracks_the_larger_is_read_unless_it_is_a_snapshot(tmp_path, caplog):
    assert probe(two_tracks(tmp_path / "a.mp4", range(20))).width == 96
    assert "has 2 video tracks" in caplog.text
    assert len(list(read_recording(two_tracks(tmp_path / "b.mp4", [0])))) == 20
    with pytest.raises(Failure, match="another video track"):
        list(read_recording(two_tracks(tmp_path / "c.mkv", range(20, 40))))


def test_grey_video(tmp_path):
    grey = [np.dstack([cv2.cvtColor(each, cv2.COLOR_RGB2GRAY)] * 3) for each in pictures()]
    path = rig.write_clip(tmp_path / "night.avi", grey, codec="ffv1", pixels="gray")
    assert_alike([frame.picture for frame in read_recording(path)], grey)


def test_a_frame_over_the_limit_is_refused_from_its_header(tmp_path):
    (video := tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W9000 H9000 F25:1\nFRAME\n")
    with pytest.raises(BadInput, match="over 67,108,864 pixels"):
        next(read_recording(video))
    for side in (9000, 10_000, 90_000):
        (picture := tmp_path / "a.ppm").write_bytes(b"P6 %d %d 255 " % (side, side))
        with pytest.raises(BadInput, match="over 67,108,864 pixels"):
            read_picture(picture)


@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff", "webp", "gif", "bmp"])
def test_a_damaged_picture_is_read_or_refused(tmp_path, kind):
    Image.fromarray(pictures()[0][:16, :16]).save(whole := io.BytesIO(), kind)
    chance = random.Random(0)
    for _ in range(60):
        (path := tmp_path / "picture").write_bytes(rig.mutated(whole.getvalue(), chance))
        with suppress(BadInput):
            assert read_picture(path).shape[2] == 3


def test_a_playlist_cannot_make_ffmpeg_open_another_file(tmp_path):
    rig.write_clip(tmp_path / "private.ts", pictures())
    (tmp_path / "a.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nprivate.ts\n#EXT-X-ENDLIST\n"
    )
    (tmp_path / "b.mp4").write_text("ffconcat version 1.0\nfile private.ts\n")
    for name in ("a.m3u8", "b.mp4"):
        with pytest.raises(BadInput):
            next(read_recording(tmp_path / name))


def test_pictures(tmp_path):
    plain = pictures()[0]
    grey = cv2.cvtColor(plain, cv2.COLOR_RGB2GRAY)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(plain)).save(tmp_path / "turned.JPG", exif=turned, quality=95)
    Image.fromarray(plain).convert("CMYK").save(tmp_path / "print.jpg", quality=95)
    Image.fromarray(plain).convert("RGBA").save(tmp_path / "alpha.png")
    cv2.imwrite(str(tmp_path / "deep.png"), plain[..., ::-1].astype(np.uint16) * 257)
    for path in tmp_path.iterdir():
        assert_alike(read_picture(path), plain)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "grey.png")
    assert_alike(read_picture(tmp_path / "grey.png"), np.dstack([grey] * 3))


def test_an_http_camera_keeps_its_newest_frame_counts_the_rest_and_reconnects():
    jpeg = cv2.imencode(".jpg", pictures()[0][..., ::-1])[1].tobytes()
    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
    kind = "multipart/x-mixed-replace; boundary=frame"
    with http_camera(lambda _: [head + jpeg + b"\r\n", 0.01] * 30, kind=kind) as url:
        reader = LiveReader("yard", parse_source(url), max_fps=None)
        thread = threading.Thread(target=reader.run)
        thread.start()
        rig.wait_for(lambda: reader.number > 40)
        reader.stop()
        thread.join()
    (frame,), status = reader.take(), reader.status()
    assert_alike(frame.picture, pictures()[0])
    assert status.dropped == {"busy": frame.number} == {"busy": reader.number - 1}
    assert status.reconnects >= 1


def test_a_missing_webcam_is_a_camera_that_is_down():
    reader = LiveReader("desk", parse_source("/dev/video63"), max_fps=None)
    threading.Thread(target=reader.run).start()
    problem = rig.wait_for(lambda: reader.status().problem)
    reader.stop()
    assert "no such device" in problem
