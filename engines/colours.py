"""The eleven basic colour names. The command's help reads them, so nothing heavy is imported."""

from typing import Literal, get_args

type Colour = Literal[
    "black", "grey", "white", "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown"
]
COLOURS: tuple[Colour, ...] = get_args(Colour.__value__)
