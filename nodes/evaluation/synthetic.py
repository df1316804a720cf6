"""Writes the synthetic video of a set of labelled stills, as a clip that `svp eval` reads."""

import json
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from engines.arrays import Size
from engines.parts import NAMES, Part
from engines.training.allowed import BACKGROUND, bits
from engines.training.cutouts import pick
from engines.walks import DAMAGE, EMPTY_FRAMES, walk
from nodes.labelled.folders import Photo
from nodes.progress import progress
from stream.pictures import read_picture
from stream.video import VideoWriter

SETTLING_FRAMES = 5
"""A person appears in mid-scene, so their first frames, with no window yet, go unlabelled."""


def write_synthetic(photos: list[Photo], scenes: list[Path], out: Path, seed: int) -> None:
    """One walk after another, with a cut to a new scene before each."""
    (out / "labels").mkdir()
    sets, numbers = [bits(part) for part in Part], count()
    with closing(VideoWriter(out / "video.mp4", fragmented=False)) as video:
        video.stream.codec_context.options |= {
            "preset": "veryfast",
            "crf": str(DAMAGE.crf),
            "bf": "0",
        }
        for index, photo in enumerate(progress(photos, "Filming")):
            rng, picture = np.random.default_rng([seed, index]), read_picture(photo.picture)
            allowed = photo.label.read(Size(*picture.shape[:2])) if photo.label else None
            if allowed is None or (allowed & BACKGROUND).all():
                continue
            sets += sorted(set(np.unique(allowed).tolist()) - set(sets))
            ids = np.zeros(max(sets) + 1, np.uint8)
            ids[sets] = range(len(sets))
            scene, texture = (read_picture(pick(rng, scenes)) for _ in range(2))
            for step, (frame, labels) in enumerate(walk(rng, picture, allowed, scene, texture)):
                video.write(frame, (number := next(numbers)) / DAMAGE.fps)
                if step >= EMPTY_FRAMES + SETTLING_FRAMES:
                    Image.fromarray(ids[labels]).save(out / f"labels/{number:06}.png")
    names = ["|".join(NAMES[part] for part in Part if each & bits(part)) for each in sets]
    (out / "classes.json").write_text(json.dumps(names))
