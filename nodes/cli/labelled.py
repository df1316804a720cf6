"""The commands that work with true labels."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nodes.cli.options import Backend, Fusion, Overwrite, Switch, WeightsFolder

app = typer.Typer()

Paths = Annotated[
    list[Path],
    Argument(metavar="PATH...", help="Videos and labels, or folders and zip files that hold them."),
]
Silhouettes = Annotated[
    bool, Option("--silhouettes", help="The labels only tell people from background.")
]


@app.command("eval")
def evaluate(
    paths: Paths,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write scores.json and worst.jpg here.")
    ] = None,
    overwrite: Overwrite = False,
    json: Annotated[bool, Option("--json", help="Print what scores.json holds.")] = False,
    silhouettes: Silhouettes = False,
    whole_image: Annotated[
        bool, Option("--whole-image", help="Each still picture is one person's box.")
    ] = False,
    flicker: Annotated[bool, Option(help="Measuring it takes about half of the time.")] = True,
    backend: Backend = "auto",
    weights: WeightsFolder = None,
    fusion: Fusion = Switch.ON,
    adapt: Annotated[Switch, Option(help="Tune to each video while it runs.")] = Switch.OFF,
) -> None:
    """Score parts, silhouettes, boxes, tracks, flicker and flow against true labels."""
    from rich.console import Console

    from nodes.commands.evaluate import evaluate
    from nodes.config.options import Options
    from nodes.evaluation.scores import tables
    from stream.results import to_json

    options = Options(
        out=out,
        overwrite=overwrite,
        backend=backend,
        weights=weights,
        fusion=fusion == Switch.ON,
        adapt=adapt == Switch.ON,
    )
    scores = evaluate(
        paths, options, whole_image=whole_image, silhouettes=silhouettes, flicker=flicker
    )
    if json:
        print(to_json(scores).decode())
    else:
        Console().print(*tables(scores.sets))
