"""`svp train --rebuild`: the shipped weights again, from the public sets."""

from pathlib import Path

import torch

from engines import training
from engines.training.box_labels import label_boxes
from engines.training.garment_labels import STEPS, label_garments
from engines.training.part_labels import label_parts
from engines.training.shipped import (
    DETECTOR,
    QUICK,
    SVP,
    rebuild_detector,
    rebuild_quick,
    rebuild_svp,
)
from engines.training.stills import BOXED_SETS, PARSED_SETS
from nodes import machine
from nodes.out import prepare
from nodes.plots import plot_curves
from stream.errors import BadInput

POSE_SCRIPT = Path(training.__file__).with_name("pose_labels.py")


def rebuild(data: Path, work: Path, *, length: float, overwrite: bool) -> Path:
    """Each stage that has left its result in `work` is skipped. Returns the weights' folder."""
    for name in (*PARSED_SETS, *BOXED_SETS):
        if not (folder := data / "stills" / name / "train/images").is_dir():
            raise BadInput(
                f"{folder} is missing; docs/weights.md lists the sets that a rebuild needs"
            )
    prepare(work, [work / "curves.png"], overwrite=overwrite)
    torch.set_num_threads(machine.cores())
    if not (work / "boxes.json").exists():
        label_boxes(data, work)
    if not (work / "poses.json").exists():
        raise BadInput(
            f"{work / 'poses.json'} is missing; with mediapipe==0.10.21 in an environment of its "
            f"own, run python -P {POSE_SCRIPT} {data} {work}, and then this again"
        )
    if not (work / "dressed/index.json").exists():
        label_parts(data, work)
        label_garments(data, work, STEPS)
    curves = {"detector": rebuild_detector(data, work, DETECTOR.scaled(length).steps)}
    curves |= rebuild_svp(data, work, SVP.scaled(length))
    curves["quick"] = rebuild_quick(data, work, QUICK.scaled(length).steps)
    plot_curves(curves, work / "curves.png")
    return work / "weights"
