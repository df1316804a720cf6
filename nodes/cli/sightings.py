"""The commands that work on stored sightings. Their filters reach the work in `context.params`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from engines.colours import COLOURS
from nodes.cli.options import Overwrite

TIMES = "2027-01-02, 2027-01-02T08:00Z, 08:00, yesterday, or 2h for two hours ago"

State = Annotated[
    Path | None, Option(metavar="DIR", help="As given to svp run, and with the same default.")
]
Ids = Annotated[
    list[int] | None, Argument(metavar="[ID]...", help="From svp search, instead of filters.")
]
Camera = Annotated[str | None, Option(metavar="NAME", help="Seen by this camera.")]
Zone = Annotated[str | None, Option(metavar="NAME", help="Stood in this zone.")]
Since = Annotated[str | None, Option(metavar="TIME", help=f"Such as {TIMES}.")]
Until = Annotated[str | None, Option(metavar="TIME", help="As --since. A day counts in full.")]
Upper = Annotated[str | None, Option(metavar="COLOUR", help=f"Of the top: {', '.join(COLOURS)}.")]
Lower = Annotated[str | None, Option(metavar="COLOUR", help="Of the trousers, skirt or dress.")]
Bag = Annotated[bool | None, Option("--bag/--no-bag", help="With a bag, or without.")]
Held = Annotated[bool, Option("--held", help="Only those on hold.")]

app = typer.Typer()
group = typer.Typer(help="Hold, export and delete sightings.", no_args_is_help=True)
app.add_typer(group, name="sightings")


@app.command()
def search(
    context: Context,
    state: State = None,
    upper: Upper = None,
    lower: Lower = None,
    bag: Bag = None,
    camera: Camera = None,
    zone: Zone = None,
    since: Since = None,
    until: Until = None,
    held: Held = False,
    limit: Annotated[
        int | None,
        Option(metavar="N", help="The newest N. The default is 100; for JSON and CSV, 100000."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the thumbnails as one JPEG or PNG.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Find people by clothing, camera, zone and time."""
    from nodes.commands.search import search

    search(state, context.params, json=json, csv=csv, sheet=sheet, overwrite=overwrite)


@group.command("release", help="End a hold, so that retention and deletion apply again.")
@group.command("hold", help="Keep sightings from retention and deletion.")
def hold(
    context: Context,
    ids: Ids = None,
    state: State = None,
    upper: Upper = None,
    lower: Lower = None,
    bag: Bag = None,
    camera: Camera = None,
    zone: Zone = None,
    since: Since = None,
    until: Until = None,
    held: Held = False,
) -> None:
    from nodes.commands.sightings import hold, selection

    hold(state, selection(ids, context.params), held=context.info_name == "hold")


@group.command()
def export(
    context: Context,
    out: Annotated[Path, Option(metavar="FILE", help="The ZIP archive to write.")],
    ids: Ids = None,
    state: State = None,
    upper: Upper = None,
    lower: Lower = None,
    bag: Bag = None,
    camera: Camera = None,
    zone: Zone = None,
    since: Since = None,
    until: Until = None,
    held: Held = False,
    overwrite: Overwrite = False,
) -> None:
    """Write sightings and their thumbnails to an archive."""
    from nodes.commands.sightings import export, selection

    export(state, selection(ids, context.params, everything=True), out, overwrite=overwrite)


@group.command()
def delete(
    context: Context,
    ids: Ids = None,
    state: State = None,
    upper: Upper = None,
    lower: Lower = None,
    bag: Bag = None,
    camera: Camera = None,
    zone: Zone = None,
    since: Since = None,
    until: Until = None,
    everything: Annotated[bool, Option("--all", help="Allow it without any filter.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Erase sightings and their thumbnails, except those on hold."""
    from nodes.commands.sightings import delete, selection

    delete(state, selection(ids, context.params, everything=everything), ask=not yes)


@group.command()
def audit(state: State = None) -> None:
    """Print who searched, held, exported or deleted what, as JSON lines."""
    from nodes.commands.sightings import audit

    audit(state)
