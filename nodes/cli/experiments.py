"""`svp experiment`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nodes.cli.labelled import Paths
from nodes.cli.options import Overwrite, WeightsFolder
from nodes.out import writing_to

app = typer.Typer(description="Repeat the SVP paper's experiments.", no_args_is_help=True)

FitOn = Annotated[
    list[Path],
    Option(
        metavar="PATH", description="Other labelled videos, to fit each variant's fusion layer on."
    ),
]
PictureOut = Annotated[
    Path, Option("--out", metavar="FILE.png", description="The picture to write.")
]


@app.command()
def synthesise(
    paths: Paths,
    scenes: Annotated[
        Path, Option(metavar="DIR", description="Pictures of places with nobody in them.")
    ],
    out: Annotated[Path, Option(metavar="DIR", description="Gets video.mp4 and its labels.")],
    people: Annotated[
        int | None, Option(metavar="N", ge=1, description="Use the first N pictures.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", ge=0, description="Another gives other walks.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Put labelled stills in motion, as a video with part labels for svp eval."""
    from nodes.commands.experiments import synthesise

    with writing_to(out):
        synthesise(paths, scenes, out, people=people, seed=seed, overwrite=overwrite)


@app.command()
def ablation(paths: Paths, fit_on: FitOn, weights: WeightsFolder = None) -> None:
    """Score the parser alone, and SVP with each of its parts added."""
    from rich.console import Console

    from nodes.commands.experiments import ablate

    Console().print(*ablate(paths, fit_on, weights))


@app.command()
def flow(paths: Paths, fit_on: FitOn, weights: WeightsFolder = None) -> None:
    """Compare the learned flow with OpenCV's DIS, for accuracy and time."""
    from rich.console import Console

    from nodes.commands.experiments import compare_flows

    Console().print(*compare_flows(paths, fit_on, weights))


@app.command()
def fusion(out: PictureOut, overwrite: Overwrite = False, weights: WeightsFolder = None) -> None:
    """Plot the fusion layer's weights."""
    from nodes.commands.experiments import plot_weights

    with writing_to(out):
        plot_weights(weights, out, overwrite=overwrite)


@app.command()
def maps(
    video: Annotated[Path, Argument(metavar="VIDEO")],
    frame: Annotated[int, Argument(metavar="FRAME", ge=0, description="Counted from 0.")],
    out: PictureOut,
    overwrite: Overwrite = False,
    weights: WeightsFolder = None,
) -> None:
    """Draw one frame's rough, warped, confidence and fused maps."""
    from nodes.commands.experiments import show_maps

    with writing_to(out):
        show_maps(video, frame, weights, out, overwrite=overwrite)
