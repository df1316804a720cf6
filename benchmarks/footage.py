"""Clips of a chosen size, crowd or length, made from the public ones and kept in a folder."""

import itertools
import shutil
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from engines.arrays import Size
from engines.drafts import drafting
from engines.geometry import crop
from nodes.labelled.boxes import Tracks
from stream.recording import read_recording

CELL, COLUMNS, ROWS = Size(144, 64), 20, 5
"""A crowd stands on a grid that fills 1280x720."""
WALKER, WALK_FRAMES = 9, 60
"""Which of pets09's people it is made of, and for how many of their frames."""
NOISE_LEVELS, BITS_PER_PIXEL = 2, 0.065
"""A camera's grain, and its bit rate, which comes to 4 Mbit/s at 1080p30."""


def encode(path, pictures, fps):
    """H.264 as a camera sends it: no B-frames, and a key frame every two seconds."""
    first = next(pictures := iter(pictures))
    options = {"preset": "veryfast", "bf": "0", "g": str(2 * fps)}
    with av.open(path, "w", "mp4") as container:
        stream = container.add_stream("libx264", fps, options)
        stream.cctx.height, stream.cctx.width = first.shape[:2]
        stream.cctx.bit_rate = round(BITS_PER_PIXEL * stream.cctx.height * stream.cctx.width * fps)
        for picture in itertools.chain([first], pictures):
            planes = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode(None))


def repeat(path, clip, times):
    with av.open(clip) as source, av.open(path, "w", "mp4") as sink:
        video = source.streams.video[0]
        stream = sink.add_stream_from_template(video)
        for lap in range(times):
            source.seek(0)
            for packet in filter(lambda each: each.size, source.demux(video)):
                packet.pts += lap * video.duration
                packet.dts += lap * video.duration
                packet.stream = stream
                sink.mux(packet)


@dataclass(frozen=True)
class Footage:
    data: Path
    folder: Path

    def clip(self, name):
        return next((self.data / "clips" / name).glob("video.*"))

    def scaled(self, height):
        """Three seconds of mot16-09."""
        size = height * 16 // 9 // 2 * 2, height
        frames = itertools.islice(read_recording(self.clip("mot16-09")), 90)
        pictures = (cv2.resize(each.picture, size, interpolation=cv2.INTER_AREA) for each in frames)
        return self._kept(f"{height}p", encode, pictures, 30)

    def empty(self, height, fps):
        """A room with nobody in it, and a sensor's noise, for 600 frames."""

        def pictures():
            first = min((self.data / "stills/empty-rooms").rglob("images/*"))
            room = cv2.resize(cv2.imread(first, cv2.IMREAD_COLOR_RGB), (height * 16 // 9, height))
            rng = np.random.default_rng(0)
            grain = rng.normal(0, NOISE_LEVELS, (2 * height, *room.shape[1:])).round().astype("i1")
            for start in rng.integers(0, height, 600):
                yield cv2.add(room, grain[start : start + height], dtype=cv2.CV_8U)

        return self._kept(f"empty-{height}p", encode, pictures(), fps)

    def crowd(self, people):
        """One person of pets09, many times over, each walking on the spot at their own phase."""

        def pictures():
            walk = list(itertools.islice(self._walk(), WALK_FRAMES))
            places = np.random.default_rng(0).permutation(ROWS * COLUMNS)[:people]
            for number in range(WALK_FRAMES):
                cells = np.full((ROWS * COLUMNS, *CELL, 3), 140, np.uint8)
                for place in places:
                    cells[place] = walk[(number + place) % len(walk)]
                yield np.vstack([np.hstack(row) for row in np.split(cells, ROWS)])

        return self._kept(f"crowd-{people}", encode, pictures(), 7)

    def longer(self, clip, times):
        return self._kept(f"{clip.stem}-times-{times}", repeat, clip, times)

    def once_labelled(self):
        """A folder with humanbody2 and the silhouettes of one of its frames."""
        clip, folder = self.clip("humanbody2"), self.folder / "once-labelled"
        (folder / "masks").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(clip, folder / clip.name)
        shutil.copyfile(clip.parent / "masks/000400.png", folder / "masks/000400.png")
        return folder

    def _walk(self):
        """The walker, in the frames where nobody else is near."""
        truth = Tracks.read(self.clip("pets09").with_name("gt.txt"))
        for frame in read_recording(self.clip("pets09")):
            people = truth.at(frame.number)
            centres = (people.boxes[:, :2] + people.boxes[:, 2:]) / 2
            for box, centre, track in zip(people.boxes, centres, people.tracks, strict=True):
                half = 0.6 * (box[3] - box[1]) * np.array([CELL.width / CELL.height, 1])
                is_alone = (np.abs(centres - centre) < 2 * half).all(1).sum() == 1
                if is_alone and track == WALKER:
                    yield crop(frame.picture, np.hstack([centre - half, centre + half]), CELL)

    def _kept(self, name, write, *arguments):
        path = self.folder / f"{name}.mp4"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with drafting(path) as draft:
                write(draft, *arguments)
        return path
