"""The commands that work with true labels."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nodes.cli.options import Backend, Fusion, Overwrite, Switch, WeightsFolder, positive
from nodes.out import writing_to
from stream.errors import BadInput

app = typer.Typer()

Paths = Annotated[
    list[Path],
    Argument(
        metavar="PATH...", description="Videos and labels, or folders and zip files that hold them."
    ),
]
Silhouettes = Annotated[
    bool, Option("--silhouettes", description="The labels only tell people from background.")
]


@app.command()
def train(
    context: typer.Context,
    paths: Paths,
    out: Annotated[
        Path, Option(metavar="DIR", description="Gets the weights, or the suggestions.")
    ],
    suggest: Annotated[
        bool,
        Option(
            "--suggest", description="Only write a frame of each video, and a label to correct."
        ),
    ] = False,
    silhouettes: Silhouettes = False,
    length: Annotated[
        float,
        Option(metavar="X", callback=positive, description="Train for X times as many steps."),
    ] = 1,
    weights: Annotated[
        Path | None,
        Option(metavar="DIR", description="Start from these, and not the shipped ones."),
    ] = None,
    overwrite: Overwrite = False,
    rebuild: Annotated[
        bool,
        Option(
            "--rebuild", description="Train the shipped weights anew. PATH holds the public sets."
        ),
    ] = False,
) -> None:
    """Train on your own videos, from one labelled frame of each. Run it again to resume."""
    # Threads that spin while they wait take ten times as long on a machine that is also serving.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    context.with_resource(writing_to(out))
    if rebuild:
        if suggest or silhouettes or weights or len(paths) > 1:
            raise BadInput("--rebuild takes one folder, --out and --length; remove the rest")
        from nodes.commands.rebuild import rebuild as build

        out = build(paths[0], out, length=length, overwrite=overwrite)
    elif suggest:
        from nodes.commands.suggest import suggest as choose

        print(*choose(paths, out, weights, overwrite=overwrite), sep="\n")
        again = shlex.join(map(str, [*paths, out / "labels"]))
        print(
            f"Correct each over its picture in {out / 'frames'}. Then: svp train {again} --out DIR"
        )
        return
    else:
        from nodes.commands.train import train

        train(paths, out, weights, silhouettes=silhouettes, length=length, overwrite=overwrite)
    print(f"Done. To use them: svp run SOURCE --weights {shlex.quote(str(out))}")


@app.command("eval")
def evaluate(
    context: typer.Context,
    paths: Paths,
    out: Annotated[
        Path | None, Option(metavar="DIR", description="Write scores.json and worst.jpg here.")
    ] = None,
    overwrite: Overwrite = False,
    json: Annotated[bool, Option("--json", description="Print what scores.json holds.")] = False,
    silhouettes: Silhouettes = False,
    whole_image: Annotated[
        bool, Option("--whole-image", description="Each still picture is one person's box.")
    ] = False,
    flicker: Annotated[
        bool, Option(description="Measuring it takes about half of the time.")
    ] = True,
    backend: Backend = "auto",
    weights: WeightsFolder = None,
    fusion: Fusion = Switch.ON,
    adapt: Annotated[Switch, Option(description="Tune to each video while it runs.")] = Switch.OFF,
) -> None:
    """Score parts, silhouettes, boxes, tracks, flicker and flow against true labels."""
    from rich.console import Console

    from nodes.commands.evaluate import evaluate
    from nodes.config.options import Options
    from nodes.evaluation.scores import tables
    from stream.results import to_json

    context.with_resource(writing_to(out))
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
