"""`svp adapt`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from nodes.cli.options import Backend, Overwrite, Switch, WeightsFolder

app = typer.Typer()


@app.command()
def adapt(
    video: Annotated[Path, Argument(metavar="VIDEO")],
    out: Annotated[
        Path, Option(metavar="DIR", description="Gets labels/NNNNNN.png and classes.json.")
    ],
    mode: Annotated[
        Literal["none", "online", "batch", "combined"],
        Option(description="Learn not at all, on the way, from the whole video first, or both."),
    ] = "combined",
    crf: Annotated[
        bool, Option("--crf", description="Fit the outlines to the picture's edges.")
    ] = False,
    model: Annotated[
        Literal["people", "objects"],
        Option(description="People's 13 parts, or PASCAL VOC's 20 objects (an 88 MB download)."),
    ] = "people",
    classes: Annotated[
        list[str] | None,
        Option(metavar="NAME,...", description="Weak labels: the classes that the video shows."),
    ] = None,
    layers: Annotated[
        Literal["head", "all"],
        Option(description="What is tuned. The paper tunes all, which is slower."),
    ] = "head",
    additions: Annotated[
        Switch, Option(description="Off is the paper's method alone.")
    ] = Switch.ON,
    overwrite: Overwrite = False,
    backend: Backend = "auto",
    weights: WeightsFolder = None,
) -> None:
    """Label each pixel of a recorded video, with a model that adapts itself to that video."""
    from nodes.commands.adapt import Job, adapt

    adapt(
        Job(
            video=video,
            out=out,
            mode=mode,
            crf=crf,
            model=model,
            classes=",".join(classes) if classes else None,
            all_layers=layers == "all",
            additions=additions == Switch.ON,
            overwrite=overwrite,
            backend=backend,
            weights=weights,
        )
    )
