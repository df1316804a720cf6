"""Video and pictures as users really have them give the picture that a player shows."""

import http.server
import threading
import time
from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image

from stream.errors import BadInput, Failure
from stream.live import LiveReader
from stream.pictures import read_picture
from stream.recording import read_recording
from stream.source import parse_source
from tests import rig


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
        (
            "h265.mp4",
            "libx265",
            "yuv420p",
            {"crf": "16", "preset": "ultrafast", "x265-params": "log-level=none"},
        ),
        ("vp9.webm", "libvpx-vp9", "yuv420p", {"crf": "16", "b": "0", "deadline": "realtime"}),
        ("motion.avi", "mjpeg", "yuvj420p", {"qmax": "3"}),
    ],
)
def test_codecs_and_containers(tmp_path, name, codec, pixels, options):
    path = rig.write_clip(tmp_path / name, pictures(), codec=codec, pixels=pixels, options=options)
    frames = list(read_recording(path))
    assert_alike([frame.picture for frame in frames], pictures())
    assert [frame.number for frame in frames] == list(range(6))
    assert [frame.pts_seconds for frame in frames] == pytest.approx(np.arange(6) / 10, abs=0.002)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_is_obeyed(tmp_path, turns):
    stored = [np.rot90(picture, -turns).copy() for picture in pictures()]
    path = rig.write_clip(
        tmp_path / "phone.mp4",
        stored,
        prepare=lambda stream: stream.set_display_rotation(90 * turns),
    )
    assert_alike(next(read_recording(path)).picture, pictures()[0])


def test_non_square_pixels_are_stretched_and_odd_sizes_kept(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    narrow = [
        cv2.resize(picture, (224, 256), interpolation=cv2.INTER_AREA) for picture in pictures()
    ]
    assert_alike(
        next(read_recording(rig.write_clip(tmp_path / "a.mp4", narrow, prepare=widen))).picture,
        pictures()[0],
        6,
    )
    odd = [picture[:255, :445].copy() for picture in pictures()]
    assert_alike(
        next(read_recording(rig.write_clip(tmp_path / "b.mp4", odd, pixels="yuv444p"))).picture,
        odd[0],
    )


@pytest.mark.parametrize("suffix", ["mkv", "avi", "mp4"])
def test_a_recording_cut_short_gives_what_it_has_and_says_so(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    if suffix == "mp4":
        path.write_bytes(rig.DEMO.read_bytes()[:200_000])
    else:
        whole = rig.write_clip(path, rig.demo_pictures()).read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
    frames = []
    with pytest.raises(Failure, match=r"breaks off|is damaged"):
        frames.extend(read_recording(path))
    assert len(frames) >= 10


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


class MotionJpeg(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        jpeg = cv2.imencode(".jpg", pictures()[0][..., ::-1])[1].tobytes()
        for _ in range(30):
            self.wfile.write(
                b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n"
                % (len(jpeg), jpeg)
            )
            time.sleep(0.01)

    def log_message(self, *_):
        pass


def test_an_http_camera_keeps_its_newest_frame_counts_the_rest_and_reconnects():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), MotionJpeg) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        reader = LiveReader(
            "yard", parse_source(f"http://127.0.0.1:{server.server_port}/video"), max_fps=None
        )
        thread = threading.Thread(target=reader.run)
        thread.start()
        rig.wait_for(lambda: reader.number > 40)
        reader.stop()
        thread.join()
        server.shutdown()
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
