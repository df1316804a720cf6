"""The command that examines a machine."""

import typer

from nodes.cli.options import WeightsFolder

app = typer.Typer()


@app.command()
def doctor(weights: WeightsFolder = None) -> None:
    """Show the driver, versions and decoders, and check each back end against eager torch."""
    from engines.weights import Weights
    from nodes.commands.doctor import examine

    for subject, finding in examine(Weights.at(weights)):
        print(f"{subject:<24}{finding}", flush=True)
