"""Finds what belongs together among videos, pictures and labels, and refuses what does not."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from engines.arrays import Size
from engines.training.allowed import ANYTHING, BACKGROUND
from nodes.batches import grouped
from nodes.labelled.boxes import Tracks, starts_as_yolo, yolo_rows
from nodes.labelled.label import Label
from nodes.labelled.layout import (
    FRAME_NAME,
    Kind,
    are_of_other_splits,
    kind_of,
    nearest,
    set_name,
    video_names,
)
from nodes.labelled.legend import legend_of
from nodes.labelled.sets import Clip, Labelled, Photo
from stream.errors import BadInput
from stream.names import distinct
from stream.pictures import read_picture
from stream.recording import probe

log = logging.getLogger(__name__)

MAX_PROBLEMS = 10


class Finder:
    def __init__(self, files: Iterable[Path], *, silhouettes: bool) -> None:
        self.silhouettes, self.problems = silhouettes, list[str]()
        self.files: dict[Kind | None, list[Path]] = defaultdict(list)
        for path in {path.absolute(): path for path in files}.values():
            self.files[kind_of(path)].append(path)
        self.unread = {*self.files[None], *self.files["zip"], *self.files["text"]}
        self.with_other_classes: list[Path] = []
        self.clips = [Clip(video) for video in self.files["video"]]
        self.photos: dict[str, list[Photo]] = defaultdict(list)
        for picture in self.files["picture"]:
            self.photos[picture.stem].append(Photo(picture))

    def find(self) -> Labelled:
        self._each(self._add_label, self.files["label"])
        self._each(self._add_boxes, self.files["boxes"])
        self._each(self._add_yolo_boxes, sorted(self.files["text"], key=_is_beside_pictures))
        self._each(self._add_tracks, self.files["tracks"])
        self._each(self._check_clip, self.clips)
        self._each(self._check_set, self._sets().values())
        if extra := self.problems[MAX_PROBLEMS:]:
            self.problems[MAX_PROBLEMS:] = [f"and {len(extra)} more files like these"]
        if self.problems:
            raise BadInput("\n".join(self.problems))
        flows, sets = [path.parent for path in self.files["flow"]], self._sets()
        used = {photo.picture for photo in chain(*sets.values())}
        _warn(
            "Pictures that have no PNG label or boxes are left out",
            [p for p in self.files["picture"] if p not in used and p.parent not in flows],
        )
        _warn(
            "Only class 0 is taken for people, and some files of boxes have other classes",
            self.with_other_classes,
        )
        _warn(
            "Files of boxes are left out where their picture is missing or has other labels",
            [p for p in self.files["text"] if p in self.unread and starts_as_yolo(p)],
        )
        _warn("Zip files are read only if given by name, and these are left out", self.files["zip"])
        return Labelled(self.clips, sets, flows)

    def _sets(self) -> dict[str, list[Photo]]:
        """One for each folder of pictures."""
        photos = [p for named in self.photos.values() for p in named if p.label or p.boxes]
        sets = grouped(sorted(photos, key=lambda p: p.picture), lambda p: p.picture.parent)
        return dict(zip(distinct(map(set_name, sets)), sets.values(), strict=True))

    def _each[T](self, step: Callable[[T], None], items: Iterable[T]) -> None:
        for item in items:
            try:
                step(item)
            except BadInput as error:
                if str(error) not in self.problems:
                    self.problems.append(str(error))

    def _photo(self, path: Path) -> Photo | None:
        """Splits may share names, so where a picture is missing another split's must not stand in."""
        named = self.photos.get(path.stem, [])
        fitting = [photo for photo in named if not are_of_other_splits(path, photo.picture)]
        return nearest(path, fitting, lambda photo: photo.picture)

    def _clip(self, path: Path, name: str | None, *, may_be_unnamed: bool) -> Clip | None:
        """The video that the file's name, or else one of its folders, is named after."""
        for wanted in [name] if name else path.absolute().parts[-2:-5:-1]:
            named = [
                c
                for c in self.clips
                if wanted.casefold() in map(str.casefold, (c.name, c.video.name))
            ]
            if clip := nearest(path, named, lambda clip: clip.video):
                return clip
        return self.clips[0] if may_be_unnamed and not name and len(self.clips) == 1 else None

    def _add_label(self, path: Path) -> None:
        label, named = Label(path, self.silhouettes), FRAME_NAME.fullmatch(path.stem)
        photo = self._photo(path)
        alone = photo is None or path.stem.startswith("frame_")
        names = video_names(named) if named else []
        clips = (self._clip(path, name, may_be_unnamed=alone) for name in names)
        if named and (clip := next(filter(None, clips), None)):
            if (first := clip.labels.setdefault(int(named["frame"]), label)) is not label:
                raise BadInput(f"{path} and {first.path} label the same frame; give only one")
        elif photo and photo.label:
            raise BadInput(f"{path} and {photo.label.path} label the same picture; give only one")
        elif photo:
            photo.label = label
        else:
            raise BadInput(
                f"{path} has no video or picture; give its video too, "
                "and name the label VIDEO-FRAME.png, as in door-000120.png"
            )

    def _add_boxes(self, path: Path) -> None:
        if not (photo := self._photo(path)):
            raise BadInput(f"{path} has no picture; put one of the same name in images/")
        if photo.boxes:
            raise BadInput(f"{path} and {photo.boxes} label the same picture; give only one")
        photo.boxes = path

    def _add_yolo_boxes(self, path: Path) -> None:
        """YOLO keeps its boxes in labels/ or beside the pictures, among text of other kinds."""
        if _is_beside_pictures(path):
            named = self.photos.get(path.stem, []) if starts_as_yolo(path) else []
            photo = next((each for each in named if each.picture.parent == path.parent), None)
        else:
            photo = self._photo(path)
        if photo and not (photo.label or photo.boxes):
            photo.boxes = path
            self.unread.remove(path)

    def _add_tracks(self, path: Path) -> None:
        if not (clip := self._clip(path, None, may_be_unnamed=True)):
            raise BadInput(f"{path} has no video; put video.mp4 beside it")
        if clip.tracks:
            raise BadInput(f"{path} and {clip.tracks.path} both fit {clip.video}; give only one")
        clip.tracks = Tracks.read(path)

    def _check_clip(self, clip: Clip) -> None:
        found, peopled = probe(clip.video), list[int]()
        self._each(
            partial(_check_frame, clip, Size(found.height, found.width), peopled), list(clip.labels)
        )
        if clip.labels and not peopled and not self.problems:
            raise _nobody(next(iter(clip.labels.values())), clip.video)

    def _check_set(self, photos: list[Photo]) -> None:
        """A set of empty scenes is fine, unless its people were painted as not labelled."""
        shown: dict[int, Label] = {}
        self._each(partial(self._check_photo, shown), photos)
        if shown.keys() - {BACKGROUND} == {ANYTHING} and not self.problems:
            raise _nobody(shown[ANYTHING], set_name(photos[0].picture.parent))

    def _check_photo(self, shown: dict[int, Label], photo: Photo) -> None:
        """Adds the label's sets of classes to `shown`, and drops a label that nobody has drawn on."""
        size = Size(*read_picture(photo.picture).shape[:2])
        if photo.boxes and yolo_rows(photo.boxes)[:, 0].any():
            self.with_other_classes.append(photo.boxes)
        if photo.label:
            classes = np.unique_values(photo.label.read(size)).tolist()
            shown |= dict.fromkeys(classes, photo.label)
            if classes == [BACKGROUND] and _is_cvats(photo.label) and not _is_pascals(photo.label):
                photo.label = None


def _is_beside_pictures(text: Path) -> bool:
    return "labels" not in map(str.lower, text.absolute().parts[-3:-1])


def _nobody(label: Label, owner: Path | str) -> BadInput:
    return BadInput(
        f"{label.path} and any other labels of {owner} show nobody; "
        "white means not labelled, so add --silhouettes for black and white masks"
    )


def _is_cvats(label: Label) -> bool:
    """CVAT also exports the frames and pictures that nobody has labelled."""
    return "SegmentationClass" in label.path.parts


def _is_pascals(label: Label) -> bool:
    """Its folders are CVAT's, and its empty scenes are true."""
    return not legend_of(label.path.parent).source.endswith("labelmap.txt")


def _check_frame(clip: Clip, size: Size, peopled: list[int], frame: int) -> None:
    label = clip.labels[frame]
    if (label.read(size) & BACKGROUND == 0).any():
        peopled.append(frame)
    elif _is_cvats(label):
        del clip.labels[frame]


def _warn(what: str, paths: list[Path]) -> None:
    if paths:
        log.warning("%s: %d, such as %s", what, len(paths), paths[0])
