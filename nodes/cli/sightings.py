"""The commands that work on stored sightings."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

from engines.colours import COLOURS
from nodes.cli.options import Overwrite

TIMES = "2027-01-02, 2027-01-02T08:00Z, 08:00, yesterday, or 2h for two hours ago"

State = Annotated[
    Path | None,
    Option(metavar="DIR", description="As given to svp run, and with the same default."),
]
Ids = Annotated[
    list[int] | None,
    Argument(metavar="[ID]...", description="From svp search, instead of filters."),
]
FILTERS = {
    "upper": Annotated[
        str | None, Option(metavar="COLOUR", description=f"Of the top: {', '.join(COLOURS)}.")
    ],
    "lower": Annotated[
        str | None, Option(metavar="COLOUR", description="Of the trousers, skirt or dress.")
    ],
    "bag": Annotated[bool | None, Option("--bag/--no-bag", description="With a bag, or without.")],
    "camera": Annotated[str | None, Option(metavar="NAME", description="Seen by this camera.")],
    "zone": Annotated[str | None, Option(metavar="NAME", description="Stood in this zone.")],
    "since": Annotated[str | None, Option(metavar="TIME", description=f"Such as {TIMES}.")],
    "until": Annotated[
        str | None, Option(metavar="TIME", description="As --since. A day counts in full.")
    ],
    "held": Annotated[bool | None, Option("--held", description="Only those on hold.")],
}


def filtered[C: Callable[..., None]](command: C) -> C:
    """Shows typer an option for each filter, in the place of the command's `**filters`."""
    *own, _ = signature(command).parameters.values()
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in FILTERS.items()
    ]
    command.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
    return command


app = typer.Typer()
group = typer.Typer(description="Hold, export and delete sightings.", no_args_is_help=True)
app.add_typer(group, name="sightings")


@app.command()
@filtered
def search(
    state: State = None,
    limit: Annotated[
        int | None,
        Option(
            metavar="N", description="The newest N. The default is 100; for JSON and CSV, 100000."
        ),
    ] = None,
    json: Annotated[bool, Option("--json", description="Print one JSON object a line.")] = False,
    csv: Annotated[bool, Option("--csv", description="Print CSV.")] = False,
    sheet: Annotated[
        Path | None,
        Option(metavar="FILE", description="Also write the thumbnails as one JPEG or PNG."),
    ] = None,
    overwrite: Overwrite = False,
    **filters: Any,
) -> None:
    """Find people by clothing, camera, zone and time."""
    from nodes.commands.search import search

    search(state, filters | {"limit": limit}, json=json, csv=csv, sheet=sheet, overwrite=overwrite)


@group.command("release", description="End a hold, so that retention and deletion apply again.")
@group.command("hold", description="Keep sightings from retention and deletion.")
@filtered
def hold(
    context: Context,
    ids: Ids = None,
    state: State = None,
    **filters: Any,
) -> None:
    from nodes.commands.sightings import hold, selection

    hold(state, selection(ids, filters), held=context.info_name == "hold")


@group.command()
@filtered
def export(
    out: Annotated[Path, Option(metavar="FILE", description="The ZIP archive to write.")],
    ids: Ids = None,
    state: State = None,
    overwrite: Overwrite = False,
    **filters: Any,
) -> None:
    """Write sightings and their thumbnails to an archive."""
    from nodes.commands.sightings import export, selection

    export(state, selection(ids, filters, everything=True), out, overwrite=overwrite)


@group.command()
@filtered
def delete(
    ids: Ids = None,
    state: State = None,
    everything: Annotated[
        bool, Option("--all", description="Allow it without any filter.")
    ] = False,
    yes: Annotated[bool, Option("--yes", description="Do not ask first.")] = False,
    **filters: Any,
) -> None:
    """Erase sightings and their thumbnails, except those on hold."""
    from nodes.commands.sightings import delete, selection

    delete(state, selection(ids, filters, everything=everything), ask=not yes)


@group.command()
def audit(state: State = None) -> None:
    """Print who searched, held, exported or deleted what, as JSON lines."""
    from nodes.commands.sightings import audit

    audit(state)
