"""Asking before something is erased."""

import sys

import typer

from stream.errors import BadInput


def ask_to_erase(what: str) -> None:
    """Returns only on a yes. A script has nobody to ask."""
    if not sys.stdin.isatty():
        raise BadInput(f"this would erase {what}; add --yes")
    typer.confirm(f"Erase {what}?", abort=True)
