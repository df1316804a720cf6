"""What the ids and colours in a label picture mean: each is a set of the 13 classes."""

import json
import logging
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from engines.arrays import Array, Labels
from engines.parts import NAMES, PALETTE, Part
from engines.scoring import NOT_LABELLED
from engines.training.allowed import ANYTHING, ARM, BACKGROUND, HEAD, LEG, PERSON, SHOE, bits
from engines.training.part_labels import BAG, CCP, DRESS, FACE, PANTS, PASCAL, UPPER
from stream.errors import BadInput

log = logging.getLogger(__name__)

type Colour = tuple[int, ...]

LABEL_FOLDERS = re.compile(r"labels|masks|SegmentationClass(Aug)?|.*_segmentations", re.IGNORECASE)
BODY = HEAD | ARM | LEG
WHITE = (255, 255, 255)
ATR = (
    "background hat hair sunglasses upper-clothes skirt pants dress belt left-shoe right-shoe "
    "face left-leg right-leg left-arm right-arm bag scarf"
)
LIP = (
    "background hat hair glove sunglasses upper-clothes dress coat socks pants jumpsuit scarf "
    "skirt face left-arm right-arm left-leg right-leg left-shoe right-shoe"
)
SYNONYMS = {
    ANYTHING: "ignore ignored unlabeled unlabelled void",
    PERSON: "person people pedestrian human hat",
    UPPER | PANTS | DRESS: "jumpsuit jumpsuits",
    ARM: "arm arms glove",
    LEG: "leg legs",
    SHOE: "shoe",
    FACE: "sunglass",
    PANTS: "trousers",
    BAG: "backpack handbag",
}


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


MEANINGS = {
    plain(word): allowed
    for table in (CCP, PASCAL, SYNONYMS, {bits(part): NAMES[part] for part in Part})
    for allowed, words in table.items()
    for word in words.split()
}


def meaning(name: str) -> int | None:
    """`left-shoe|right-shoe` is either of the two."""
    known = [MEANINGS.get(plain(each), 0) for each in name.split("|")]
    return int(np.bitwise_or.reduce(known)) if all(known) else None


@dataclass(frozen=True)
class Legend:
    source: str
    """Where it comes from, for messages."""
    ids: tuple[str, ...]
    colours: tuple[tuple[Colour, str], ...] = ()
    is_of_one: bool = False
    """Each picture of the set has one labelled person."""

    @property
    def is_of_scene(self) -> bool:
        """People among cars and trees, as in COCO: all but `person` is background."""
        names, meanings = set(map(plain, self.ids)), list(map(meaning, self.ids))
        has_parts = "upperclothes" in names or any(
            each and each | BODY == BODY for each in meanings
        )
        return "person" in names and not has_parts and not all(meanings)


OURS = Legend(
    "the 13 classes",
    NAMES,
    (*zip(map(tuple, PALETTE.tolist()), NAMES, strict=True), (WHITE, "unlabelled")),
)


@cache
def legend_of(folder: Path) -> Legend:
    """For the label pictures in `folder`, from a file near it or from the layout's own names."""
    names = filter(LABEL_FOLDERS.fullmatch, folder.absolute().parts[:-3:-1])
    if next(names, "").casefold() == "masks":
        return Legend("a masks folder (0, 1 and 255)", ("background", "person"))
    for near in (folder, *folder.resolve().parents[:3]):
        for name, read in (("labelmap.txt", _from_cvat), ("classes.json", _from_list)):
            if (path := near / name).is_file():
                try:
                    return read(path)
                except (OSError, ValueError) as error:
                    raise BadInput(f"cannot read {path}: {error}; see docs/training.md") from error
    if folder.name != "SegmentationClassAug" and not folder.name.endswith("_segmentations"):
        return OURS
    # Copies of ATR are often laid out as LIP is, and only a folder's name tells them apart.
    named = re.findall(r"(?<![a-z])(atr|lip)(?![a-z])", str(folder.resolve()).lower())
    is_atr = folder.name == "SegmentationClassAug" or named[-1:] == ["atr"]
    name, ids = ("ATR", ATR) if is_atr else ("LIP", LIP)
    log.info("Reading %s with %s's classes", folder, name)
    return Legend(f"{name}'s classes", tuple(ids.split()), is_of_one=True)


def _from_list(path: Path) -> Legend:
    names = json.loads(path.read_bytes())
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("it is not a list of names")
    return Legend(str(path), tuple(names))


def _from_cvat(path: Path) -> Legend:
    colours = []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if row := re.match(r"\s*([^#:][^:]*):\s*(\d+),\s*(\d+),\s*(\d+)\s*(:|$)", line):
            colours.append((tuple(map(int, row.group(2, 3, 4))), row[1]))
        elif line.strip() and not line.lstrip().startswith("#"):
            raise ValueError(f"line {number} is not NAME:R,G,B::")
    if len(dict(colours)) < len(colours):
        raise ValueError("two labels share a colour")
    return Legend(str(path), tuple(name for _, name in colours), tuple(colours))


_SETS = np.arange(ANYTHING + 1)
_PARTS = np.full(len(_SETS), NOT_LABELLED, np.uint8)
_PARTS[[bits(part) for part in Part]] = list(Part)
_SILHOUETTE = np.select([_SETS == BACKGROUND, _SETS & BACKGROUND == 0], [0, 1], NOT_LABELLED)


def parts_of(allowed: Array) -> Labels:
    """Class ids, with `NOT_LABELLED` wherever the label leaves a choice."""
    return _PARTS[allowed]


def silhouette_of(allowed: Array) -> Labels:
    """0 for background, 1 for a person, and `NOT_LABELLED` where it may be either."""
    return _SILHOUETTE.astype(np.uint8)[allowed]
