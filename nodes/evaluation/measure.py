"""Runs the product on a labelled clip or on a set of pictures, and scores it."""

import math
from dataclasses import dataclass

import cv2

from engines.arrays import Size
from engines.scoring import Flicker
from nodes.config.options import Options
from nodes.evaluation.scores import SetScores
from nodes.evaluation.sheet import Tile
from nodes.evaluation.tally import Case, Tally
from nodes.labelled.boxes import read_yolo
from nodes.labelled.frames import watch
from nodes.labelled.sets import Clip, Photo
from nodes.paint import label_map, paste
from nodes.progress import progress
from nodes.stills import StillParser
from nodes.track import boxes_of
from stream.pictures import read_picture

FLICKER_PIXELS = 640 * 480
"""Larger frames are shrunk to this for DIS, which would take ten times the product's own time."""
SCENE_SECONDS = 2


@dataclass(frozen=True)
class Measured:
    scores: SetScores
    worst: list[list[Tile]]


def measure_clip(clip: Clip, options: Options, *, with_flicker: bool) -> Measured:
    tally, flicker = Tally(clip.name), Flicker()
    for picture, result in progress(watch(clip, options), f"Scoring {clip.name}"):
        size, label = Size(result.height, result.width), clip.labels.get(result.frame)
        case = Case(f"{clip.name} {result.frame}", picture, result.pts_seconds // SCENE_SECONDS)
        if clip.tracks:
            boxes = boxes_of(result.people)
            tracks = (
                [person.track for person in result.people] if clip.tracks.are_numbered else None
            )
            tally.add_boxes(case, boxes, clip.tracks.at(result.frame), tracks)
        if label or with_flicker:
            found = label_map(result.people, size)
        if label:
            tally.add_labels(case, found, label.read(size))
        if with_flicker:
            scale = min(math.sqrt(FLICKER_PIXELS / found.size), 1)
            flicker.add(
                cv2.resize(picture, None, fx=scale, fy=scale),
                cv2.resize(found, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST),
            )
    scores = tally.scores(result.frame + 1)
    scores.flicker = round(flicker.share, 4) if flicker.pixels else None
    return Measured(scores, tally.worst())


def measure_photos(
    name: str, photos: list[Photo], parser: StillParser, *, whole_image: bool
) -> Measured:
    tally = Tally(name)
    for photo in progress(photos, f"Scoring {name}"):
        picture = read_picture(photo.picture)
        size, case = Size(*picture.shape[:2]), Case(photo.picture.name, picture, photo.picture)
        parses = parser.parses(picture, whole_image=whole_image)
        if photo.label:
            found = paste([(each.labels, each.crop.region) for each in parses], size)
            tally.add_labels(case, found, photo.label.read(size))
        if photo.boxes:
            boxes = boxes_of(each.crop.person for each in parses)
            tally.add_boxes(case, boxes, read_yolo(photo.boxes, size))
    return Measured(tally.scores(len(photos)), tally.worst())
