"""Rebuild the shipped weights: `python -m engines.training --help`, and docs/weights.md."""

import logging
from pathlib import Path

import typer

from engines.training.box_labels import label_boxes
from engines.training.colours import rebuild_namer
from engines.training.garment_labels import STEPS, label_garments
from engines.training.object_labels import label_objects
from engines.training.objects import train_objects
from engines.training.part_labels import label_parts
from engines.training.shipped import (
    DETECTOR,
    QUICK,
    SVP,
    rebuild_detector,
    rebuild_quick,
    rebuild_svp,
)

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.command()
def boxes(data: Path, work: Path) -> None:
    """Label people's boxes with DETR."""
    work.mkdir(parents=True, exist_ok=True)
    label_boxes(data, work)


@app.command()
def parts(data: Path, work: Path, steps: int = STEPS) -> None:
    """Label parts from the sets' own labels, the poses and DINOv2."""
    label_parts(data, work)
    label_garments(data, work, steps)


@app.command()
def detector(data: Path, work: Path, steps: int = DETECTOR.steps) -> None:
    """Train the detector into WORK/weights."""
    rebuild_detector(data, work, steps)


@app.command()
def svp(data: Path, work: Path, length: float = 1) -> None:
    """Train the parser, the flow head and the fusion into WORK/weights. LENGTH scales the steps."""
    rebuild_svp(data, work, SVP.scaled(length))


@app.command()
def quick(data: Path, work: Path, steps: int = QUICK.steps) -> None:
    """Give the parser in WORK/weights its quick trunk."""
    rebuild_quick(data, work, steps)


@app.command()
def colours(data: Path, work: Path) -> None:
    """Train the colour namer into WORK/weights, on the shipped parser's garments."""
    rebuild_namer(data, work)


@app.command()
def objects(data: Path, work: Path, steps: int = 1500) -> None:
    """Label PASCAL VOC's classes with DETR and SAM, and train their head into WORK/weights."""
    label_objects(data, work)
    train_objects(data, work, steps)


logging.basicConfig(format="%(asctime)s %(message)s")
logging.getLogger("engines").setLevel(logging.INFO)
app()
