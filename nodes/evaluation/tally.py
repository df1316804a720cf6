"""The running scores of one set, and its worst cases."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from engines.arrays import Boxes, Labels, Picture
from engines.geometry import bounds, enlarge
from engines.scoring import BoxScore, PartScore, TrackScore, match
from engines.training.stills import Allowed
from nodes.evaluation.scores import PartScores, SetScores
from nodes.evaluation.sheet import SILHOUETTE, Tile, tinted
from nodes.labelled.boxes import TrueBoxes
from nodes.labelled.legend import parts_of, silhouette_of

WORST = 4
MATCHED, MISSED, INVENTED = (255, 255, 255), (255, 60, 60), (255, 220, 0)


@dataclass(frozen=True)
class Case:
    name: str
    picture: Picture
    scene: Hashable
    """The sheet shows one case of a scene, or it would be filled by neighbouring frames."""


@dataclass
class Worst:
    kept: dict[Hashable, tuple[float, Tile]] = field(default_factory=dict)

    def offer(self, case: Case, error: float, draw: Callable[[], Tile]) -> None:
        rival = case.scene
        if rival not in self.kept and len(self.kept) == WORST:
            rival = min(self.kept, key=lambda scene: self.kept[scene][0])
        if error > self.kept.get(rival, (0,))[0]:
            self.kept.pop(rival, None)
            self.kept[case.scene] = error, draw()

    def tiles(self) -> list[Tile]:
        return [tile for _, tile in sorted(self.kept.values(), key=lambda each: -each[0])]


class Tally:
    def __init__(self, name: str) -> None:
        self.name, self.parts, self.silhouettes = name, PartScore(), PartScore()
        self.boxes, self.tracks = BoxScore(), TrackScore()
        self.worst_labels, self.worst_boxes = Worst(), Worst()

    def count(self, found: Labels, allowed: Allowed) -> None:
        self.parts.add(found, parts_of(allowed))
        self.silhouettes.add(found, silhouette_of(allowed))

    def add_labels(self, case: Case, found: Labels, allowed: Allowed) -> None:
        self.count(found, allowed)
        wrong = int(np.count_nonzero(allowed >> found & 1 == 0))

        def draw() -> Tile:
            parts, silhouette = parts_of(allowed), silhouette_of(allowed)
            either = (found > 0) | (silhouette == 1)
            truth = np.where((silhouette == 1) & (parts > SILHOUETTE), SILHOUETTE, parts)
            left, top, right, bottom = enlarge(bounds(either)).clip(0).astype(int)
            views = (case.picture, tinted(case.picture, truth), tinted(case.picture, found))
            caption = f"{case.name}: {wrong / either.sum():.0%} wrong"
            return Tile.of(caption, *(view[top : bottom + 1, left : right + 1] for view in views))

        self.worst_labels.offer(case, wrong, draw)

    def add_boxes(
        self, case: Case, found: Boxes, truth: TrueBoxes, tracks: Sequence[int] | None = None
    ) -> None:
        self.boxes.add(found, truth.boxes, truth.required)
        if tracks is not None:
            self.tracks.add(found, tracks, truth.boxes, truth.tracks, truth.required)
        rows, columns = match(found, truth.boxes, truth.required)
        invented = np.delete(found, rows, 0)
        missed = truth.boxes[np.setdiff1d(np.flatnonzero(truth.required), columns)]

        def draw() -> Tile:
            shown = case.picture.copy()
            for boxes, colour in ((found[rows], MATCHED), (missed, MISSED), (invented, INVENTED)):
                for left, top, right, bottom in boxes.astype(int).tolist():
                    cv2.rectangle(
                        shown, (left, top), (right, bottom), colour, len(shown) // 240 + 1
                    )
            return Tile.of(f"{case.name}: {len(missed)} missed, {len(invented)} false", shown)

        self.worst_boxes.offer(case, len(missed) + len(invented), draw)

    def scores(self, pictures: int) -> SetScores:
        has_parts, has_people = (s.confusion[1:].any() for s in (self.parts, self.silhouettes))
        return SetScores(
            self.name,
            pictures,
            parts=PartScores.of(self.parts) if has_parts else None,
            silhouette_iou=round(self.silhouettes.silhouette_iou, 4) if has_people else None,
            box_f1=round(self.boxes.f1, 4) if self.boxes != BoxScore() else None,
            idf1=round(self.tracks.idf1, 4) if self.tracks.boxes else None,
        )

    def worst(self) -> list[list[Tile]]:
        return [row for each in (self.worst_labels, self.worst_boxes) if (row := each.tiles())]
