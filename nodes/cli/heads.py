"""The commands that work on cameras' stored heads."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nodes.cli.sightings import State

Camera = Annotated[
    str, Argument(metavar="CAMERA", description="Its name, as svp heads list gives it.")
]
BaseWeights = Annotated[Path | None, Option(metavar="DIR", description="As given to svp run.")]

app = typer.Typer(
    description="List, freeze, reset and roll back what cameras have learnt.", no_args_is_help=True
)


@app.command("list")
def show(
    state: State = None,
    weights: BaseWeights = None,
    json: Annotated[bool, Option("--json", description="Print one JSON object a camera.")] = False,
) -> None:
    """Show each camera's heads."""
    from nodes.commands.heads import show

    show(state, weights, json=json)


@app.command()
def freeze(camera: Camera, state: State = None, weights: BaseWeights = None) -> None:
    """Keep the heads that serve now."""
    from nodes.commands.heads import changing

    with changing(state, camera, weights) as heads:
        heads.freeze(True)


@app.command()
def unfreeze(camera: Camera, state: State = None, weights: BaseWeights = None) -> None:
    """Let the heads change again."""
    from nodes.commands.heads import changing

    with changing(state, camera, weights) as heads:
        heads.freeze(False)


@app.command()
def roll_back(camera: Camera, state: State = None, weights: BaseWeights = None) -> None:
    """Drop the newest heads, and serve those before them."""
    from nodes.commands.heads import changing

    with changing(state, camera, weights) as heads:
        heads.roll_back()


@app.command()
def reset(
    camera: Camera,
    state: State = None,
    weights: BaseWeights = None,
    yes: Annotated[bool, Option("--yes", description="Do not ask first.")] = False,
) -> None:
    """Erase all that the camera has learnt."""
    from nodes.commands.heads import reset

    reset(state, camera, weights, ask=not yes)
