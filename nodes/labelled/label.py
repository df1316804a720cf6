"""One label picture, whatever an editor has done to its palette and channels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from engines.arrays import Array, Size
from engines.scoring import NOT_LABELLED
from engines.training.allowed import ANYTHING, BACKGROUND, PERSON
from engines.training.stills import Allowed
from nodes.labelled.legend import OURS, Colour, Legend, legend_of, meaning
from stream.errors import BadInput

MAX_ID = 31
"""Silhouettes with greys above this are drawn in black and white, and hold no class ids."""


@dataclass(frozen=True)
class Label:
    path: Path
    is_silhouette: bool = False
    """Declared so: whatever is not background is a person."""

    def read(self, size: Size) -> Allowed:
        """`size` is that of the picture that it labels."""
        places, colours, is_indexed = self._decode()
        if places.shape != size:
            raise BadInput(
                f"{self.path} is {places.shape[1]}x{places.shape[0]} and its picture is "
                f"{size.width}x{size.height}; save the label at its picture's size"
            )
        legend = legend_of(self.path.parent)
        if self.is_silhouette and (legend is OURS or not legend.colours):
            names = _silhouette_names(colours)
        else:
            names = _class_names(colours, legend, is_indexed=is_indexed)
        table = np.zeros(max(colours) + 1, np.uint16)
        for index, name in names.items():
            if allowed := self._meaning(name, legend):
                table[index] = allowed
                continue
            y, x = np.argwhere(places == index)[0]
            raise BadInput(
                f"{self.path} has, at x {x}, y {y}, {_unknown(name, colours[index], legend)}"
            )
        return table[places]

    def _decode(self) -> tuple[Array, dict[int, Colour], bool]:
        """Each pixel's index, the colour of each index in use, and whether the file had indices."""
        try:
            with Image.open(self.path) as stored:
                picture = ImageOps.exif_transpose(stored)
        except (OSError, Image.DecompressionBombError) as error:
            raise BadInput(f"cannot read {self.path}: save it again as a PNG") from error
        rgba = np.asarray(picture.convert("RGBA"))
        # A layer that was saved alone is transparent where nothing was painted.
        packed = np.where(rgba[..., 3] < 128, 0, rgba.view("<u4")[..., 0] & 0xFFFFFF)
        if picture.mode in ("P", "L"):
            places = np.asarray(picture)
            values = np.zeros(256, np.uint32)
            values[places] = packed
            used = np.flatnonzero(np.bincount(places.ravel()))
        else:
            values, places = np.unique_inverse(packed)
            used = np.arange(len(values))
        colours = {i: tuple(int(values[i]).to_bytes(3, "little")) for i in used.tolist()}
        return places, colours, picture.mode == "P"

    def _meaning(self, name: str | None, legend: Legend) -> int | None:
        allowed = meaning(name or "")
        if name is None or allowed in (BACKGROUND, ANYTHING):
            return allowed
        if legend.is_of_scene and name in legend.ids:
            return PERSON if allowed == PERSON else BACKGROUND
        return PERSON if self.is_silhouette else allowed


def _greys(colours: dict[int, Colour]) -> dict[int, int]:
    """Each index's grey, or nothing if any is a colour."""
    is_grey = all(len(set(colour)) == 1 for colour in colours.values())
    return {index: colour[0] for index, colour in colours.items() if is_grey}


def _silhouette_names(colours: dict[int, Colour]) -> dict[int, str | None]:
    greys = _greys(colours)
    ids = set(greys.values()) - {0, NOT_LABELLED}
    if ids and max(ids) <= MAX_ID:
        special = {0: "background", NOT_LABELLED: "void"}
        return {index: special.get(grey, "person") for index, grey in greys.items()}
    least = 128 if greys else 1
    return {i: "person" if max(c) >= least else "background" for i, c in colours.items()}


def _class_names(
    colours: dict[int, Colour], legend: Legend, *, is_indexed: bool
) -> dict[int, str | None]:
    """Colours come before indices, because editors renumber a palette when they save."""
    known, greys = dict(legend.colours or OURS.colours), _greys(colours)
    by_colour = {index: known.get(colour) for index, colour in colours.items()}
    if all(by_colour.values()) and (legend.colours or not greys):
        return by_colour
    by_id = dict(enumerate(legend.ids)) | {NOT_LABELLED: "void"}
    if greys:
        return {index: by_id.get(grey) for index, grey in greys.items()}
    is_renumbered = any(
        meaning(name) not in (BACKGROUND, ANYTHING, meaning(by_id.get(index, "")))
        for index, name in by_colour.items()
        if name
    )
    if is_indexed and not (legend.colours or is_renumbered):
        return {index: by_id.get(index) for index in colours}
    return by_colour


def _unknown(name: str | None, colour: Colour, legend: Legend) -> str:
    if name:
        return f"the class {name!r}, which is not known; in {legend.source}, rename it to one of the 13"
    what = f"id {colour[0]}" if len(set(colour)) == 1 else f"colour #{bytes(colour).hex()}"
    return (
        f"the {what}, which is not in {legend.source}; "
        "paint without smoothing and save as PNG, or add --silhouettes for plain masks"
    )
