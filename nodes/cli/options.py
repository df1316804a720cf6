"""Options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option


class Switch(StrEnum):
    ON = "on"
    OFF = "off"


def positive(number: float | None) -> float | None:
    if number is not None and not 0 < number < float("inf"):
        raise typer.BadParameter("it must be above 0")
    return number


Backend = Annotated[
    Literal["auto", "openvino", "torch", "cuda", "tensorrt"],
    Option(description="What runs the networks."),
]
WeightsFolder = Annotated[
    Path | None,
    Option("--weights", metavar="DIR", description="Weights to use instead of the shipped ones."),
]
EveryFrame = Annotated[
    bool,
    Option("--detect-every-frame", description="Even on still scenes, and at high frame rates."),
]
Overwrite = Annotated[
    bool, Option("--overwrite", description="Replace earlier results in the folder.")
]
Fusion = Annotated[Switch, Option(description="Off is the parser alone, without its window.")]
Duration = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        callback=positive,
        description="Stop after this long, or this far into a file.",
    ),
]
