"""The figures of `svp eval`, as JSON and as tables."""

import numpy as np
from msgspec import Struct
from rich import box
from rich.table import Table
from rich.text import Text

from engines.parts import NAMES
from engines.scoring import PartScore

SCHEMA = 1


class ClassScores(Struct):
    f1: float
    iou: float
    precision: float
    recall: float


class PartScores(ClassScores):
    """The first four are means over the classes that the labels hold."""

    accuracy: float
    foreground_accuracy: float
    classes: dict[str, ClassScores]

    @classmethod
    def of(cls, score: PartScore) -> PartScores:
        rows = np.transpose(
            [score.f1_by_class, score.iou_by_class, score.precision_by_class, score.recall_by_class]
        )
        figures = np.round([*np.nanmean(rows, 0), score.accuracy, score.foreground_accuracy], 4)
        classes = zip(NAMES, rows.round(4).tolist(), strict=True)
        return cls(*figures.tolist(), classes={n: ClassScores(*r) for n, r in classes if r[0] >= 0})  # type: ignore[misc]


class SetScores(Struct, omit_defaults=True):
    """A figure is left out where the set has no labels for it."""

    name: str
    pictures: int
    parts: PartScores | None = None
    silhouette_iou: float | None = None
    box_f1: float | None = None
    idf1: float | None = None
    flicker: float | None = None
    end_point_error: float | None = None
    dis_end_point_error: float | None = None


class Scores(Struct, kw_only=True):
    schema: int = SCHEMA
    weights: str
    fusion: bool
    adapt: bool
    whole_image: bool
    sets: list[SetScores]


def table(corner: str, rows: list[tuple[str, dict[str, float | None]]]) -> Table:
    """Columns with nothing in them are left out."""
    columns = [key for key in rows[0][1] if any(row[key] is not None for _, row in rows)]
    shown = Table(corner, *columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for name, row in rows:
        shown.add_row(
            Text(name), *("" if row[key] is None else f"{row[key]:.4f}" for key in columns)
        )
    return shown


def overview(scores: SetScores) -> dict[str, float | None]:
    return {
        "part F1": scores.parts.f1 if scores.parts else None,
        "silhouette IoU": scores.silhouette_iou,
        "box F1": scores.box_f1,
        "IDF1": scores.idf1,
        "flicker": scores.flicker,
        "flow error": scores.end_point_error,
        "DIS error": scores.dis_end_point_error,
    }


def tables(sets: list[SetScores]) -> list[Table]:
    by_class = [_class_table(each.name, each.parts) for each in sets if each.parts]
    return [table("set", [(each.name, overview(each)) for each in sets]), *by_class]


def _class_table(title: str, parts: PartScores) -> Table:
    rows: list[tuple[str, dict[str, float | None]]] = [
        (name, {"F1": s.f1, "IoU": s.iou, "precision": s.precision, "recall": s.recall})
        for name, s in (*parts.classes.items(), ("mean", parts))
    ]
    shown = table("class", rows)
    shown.title = Text(title)
    shown.caption = (
        f"accuracy {parts.accuracy:.4f}, foreground accuracy {parts.foreground_accuracy:.4f}"
    )
    return shown
