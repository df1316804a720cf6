"""Sightings as a table, JSON lines, CSV, a contact sheet or an archive."""

import csv
import io
import math
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

import msgspec
from PIL import Image, ImageDraw, ImageFont, ImageOps
from rich.cells import cell_len, set_cell_size

from nodes.sightings.query import Sighting
from stream.errors import BadInput

type Thumbnails = Callable[[int], bytes | None]
"""A sighting's JPEG, by its id."""

HEADINGS = ["ID", "CAMERA", "TRACK", "TIME", "SECONDS", "UPPER", "LOWER", "BAG", "ZONES", "NOTE"]
CSV_HEAD = ("\N{BYTE ORDER MARK}" + ",".join(Sighting.__struct_fields__) + "\r\n").encode()
"""Without the mark, Excel does not read it as UTF-8."""
FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
"""Where a formula could start. In much of the world a spreadsheet also splits cells at `;`."""

MAX_SHEET, SHEET_COLUMNS = 500, 10
CELL_WIDTH, PICTURE_HEIGHT, CAPTION_HEIGHT, MARGIN = 136, 192, 78, 4


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def local(moment: datetime) -> str:
    return moment.astimezone().replace(tzinfo=None).isoformat(" ", "seconds")


def utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def table(sightings: Iterable[Sighting]) -> str:
    lines = [HEADINGS, *([printable(cell) for cell in _cells(each)] for each in sightings)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (map(set_cell_size, line, widths, strict=True) for line in lines)
    return "".join("  ".join(line).rstrip() + "\n" for line in padded)


def json_lines(sightings: Iterable[Sighting]) -> bytes:
    return msgspec.json.Encoder().encode_lines(sightings)


def csv_file(sightings: Iterable[Sighting]) -> bytes:
    return CSV_HEAD + b"".join(map(_csv_line, sightings))


def contact_sheet(sightings: Sequence[Sighting], thumbnails: Thumbnails) -> Image.Image:
    if len(sightings) > MAX_SHEET:
        raise BadInput(f"a contact sheet holds {MAX_SHEET} sightings; lower the limit")
    count, height = max(len(sightings), 1), PICTURE_HEIGHT + CAPTION_HEIGHT
    size = min(count, SHEET_COLUMNS) * CELL_WIDTH, math.ceil(count / SHEET_COLUMNS) * height
    sheet, font = Image.new("RGB", size, "white"), ImageFont.load_default(11)
    for index, sighting in enumerate(sightings):
        row, column = divmod(index, SHEET_COLUMNS)
        cell = Image.new("RGB", (CELL_WIDTH - 2 * MARGIN, height - MARGIN), "white")
        cell.paste(_picture(thumbnails(sighting.id), (cell.width, PICTURE_HEIGHT)))
        ImageDraw.Draw(cell).text((0, PICTURE_HEIGHT + 2), _caption(sighting), "black", font)
        sheet.paste(cell, (column * CELL_WIDTH + MARGIN, row * height + MARGIN))
    return sheet


def sheet_file(sightings: Sequence[Sighting], thumbnails: Thumbnails, kind: str = "JPEG") -> bytes:
    contact_sheet(sightings, thumbnails).save(file := io.BytesIO(), kind, quality=90)
    return file.getvalue()


def write_archive(
    file: IO[bytes], sightings: Iterable[Sighting], thumbnails: Thumbnails, notes: Iterable[str]
) -> int:
    """A ZIP of sightings.jsonl and .csv, thumbnails/ID.jpg and notes.txt. Returns their count."""
    count = 0
    with ZipFile(file, "w") as archive, TemporaryFile() as lines, TemporaryFile() as cells:
        archive.writestr("notes.txt", "".join(f"{note}\n" for note in notes))
        cells.write(CSV_HEAD)
        for sighting in sightings:
            count += 1
            lines.write(json_lines([sighting]))
            cells.write(_csv_line(sighting))
            if jpeg := thumbnails(sighting.id):
                archive.writestr(f"thumbnails/{sighting.id}.jpg", jpeg)
        for name, source in (("sightings.jsonl", lines), ("sightings.csv", cells)):
            source.seek(0)
            with archive.open(name, "w", force_zip64=True) as member:
                shutil.copyfileobj(source, member)
    return count


def _when(sighting: Sighting) -> str:
    return local(sighting.time) if sighting.time else f"{sighting.pts_seconds:.1f} s into the file"


def _cells(sighting: Sighting) -> list[str]:
    flags = {"dress": sighting.dress, "in view": sighting.open, "held": sighting.held}
    return [
        str(sighting.id),
        sighting.camera,
        str(sighting.track),
        _when(sighting),
        f"{sighting.end_pts_seconds - sighting.pts_seconds:.1f}",
        sighting.upper or "?",
        sighting.lower or "?",
        {None: "?", False: "no", True: "yes"}[sighting.bag],
        ", ".join(sighting.zones),
        ", ".join(name for name, is_set in flags.items() if is_set),
    ]


def _csv_line(sighting: Sighting) -> bytes:
    values = msgspec.to_builtins(sighting) | {"zones": " | ".join(sighting.zones)}
    line = io.StringIO()
    csv.writer(line).writerow(
        FORMULA.sub(r"\1'", value) if isinstance(value, str) else value for value in values.values()
    )
    return line.getvalue().encode()


def _picture(jpeg: bytes | None, size: tuple[int, int]) -> Image.Image:
    if jpeg is None:
        return Image.new("RGB", size, "gainsboro")
    return ImageOps.pad(Image.open(io.BytesIO(jpeg)).convert("RGB"), size, color="gainsboro")


def _caption(sighting: Sighting) -> str:
    clothes = f"{sighting.upper or '?'} / {sighting.lower or '?'}{', bag' if sighting.bag else ''}"
    # A sheet is passed on, to readers who cannot tell whose clock it was.
    offset = [f"UTC{sighting.time.astimezone():%:z}"] if sighting.time else []
    lines = f"#{sighting.id}", printable(sighting.camera), clothes, _when(sighting), *offset
    return "\n".join(lines)
