"""`svp experiment`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from nodes.cli.labelled import Paths
from nodes.cli.options import Overwrite

app = typer.Typer(help="Repeat the SVP paper's experiments.", no_args_is_help=True)


@app.command()
def synthesise(
    paths: Paths,
    scenes: Annotated[Path, Option(metavar="DIR", help="Pictures of places with nobody in them.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets video.mp4 and its labels.")],
    people: Annotated[
        int | None, Option(metavar="N", min=1, help="Use the first N pictures.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Another gives other walks.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Put labelled stills in motion, as a video with part labels for svp eval."""
    from nodes.commands.experiments import synthesise

    synthesise(paths, scenes, out, people=people, seed=seed, overwrite=overwrite)
