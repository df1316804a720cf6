"""`svp experiment`: the paper's experiments, and the synthetic videos that they are run on."""

import shutil
from pathlib import Path

from nodes.evaluation.synthetic import write_synthetic
from nodes.labelled.folders import PICTURES, open_labelled
from nodes.out import keep_inputs, prepare
from stream.errors import BadInput


def synthesise(
    paths: list[Path], scenes: Path, out: Path, *, people: int | None, seed: int, overwrite: bool
) -> None:
    pictures = sorted(path for path in scenes.rglob("*") if PICTURES.fullmatch(path.suffix.lower()))
    if not pictures:
        raise BadInput(f"{scenes} holds no pictures; give a folder of scenes with nobody in them")
    outputs = [out / name for name in ("video.mp4", "labels", "classes.json")]
    keep_inputs([*paths, scenes], [out, *outputs])
    with open_labelled(paths) as labelled:
        photos = [photo for named in labelled.photos.values() for photo in named if photo.label]
        if not photos:
            raise BadInput(f"{paths[0]} holds no labelled pictures; see docs/evaluation.md")
        prepare(out, outputs, overwrite=overwrite)
        shutil.rmtree(out / "labels", ignore_errors=True)
        write_synthetic(photos[:people], pictures, out, seed)
